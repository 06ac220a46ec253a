/* Several strided copies at once. None of them writes what another reads or writes. */
#include "copy.h"
#include "move.h"

KERNEL(copy, copy_params) {
  for (int i = 0; i < p.count; i++) {
    const copy_piece *piece = &p.pieces[i];
    EACH_INDEX(index, piece->count) {
      int64_t offsets[3] = {0, 0, 0};
      locate(&piece->walk, index, offsets);
      move_unit(piece->to + offsets[COPY_TO], first_byte(&piece->from) + offsets[COPY_FROM], piece->width);
    }
  }
}
