/* take and gather, and the check that comes before every write at positions. */
#include "index.h"
#include "item.h"
#include "move.h"

/* Where a position falls on the axis. One that is outside is reported, and gives -1. */
FUNCTION int64_t place_at(const index_positions *p, int64_t offset) {
  uint64_t bits = load_bits(first_byte(&p->source) + offset, p->width), sign = 1ULL << (8 * p->width - 1);
  int64_t position = (int64_t)(p->is_signed ? (bits ^ sign) - sign : bits);
  if (!p->is_signed && position < 0) position = MOST(int64_t);
  int64_t place = position >= 0 ? position - p->origin : p->from_end ? position + p->length : -1;
  if (place >= 0 && place < p->length) return place;
  report_position(p->reporter, position, p->length, (int)p->origin);
  return -1;
}

KERNEL(read_at, read_params) {
  EACH_INDEX(index, p.count) {
    int64_t offsets[3] = {0, 0, 0};
    locate(&p.walk, index, offsets);
    int64_t place = place_at(&p.positions, offsets[INDEX_POSITIONS]);
    if (place < 0) clear_unit(p.out + offsets[INDEX_TAKEN], p.width);
    else move_unit(p.out + offsets[INDEX_TAKEN], p.x + offsets[INDEX_X] + place * p.axis_stride, p.width);
  }
}

KERNEL(check_positions, check_params) {
  if (threadIdx.x == 0) p.verdicts[blockIdx.x] = 0;
  __syncthreads();
  int is_bad = 0;
  EACH_INDEX(index, p.count) {
    int64_t offsets[3] = {0, 0, 0};
    locate(&p.walk, index, offsets);
    int64_t place = place_at(&p.positions, offsets[INDEX_POSITIONS]);
    is_bad |= place < 0;
    ((item *)p.items)[index] = item_of((uint64_t)place, index - quotient(index, p.line_length) * p.line_length.value);
  }
  if (is_bad) atomicOr(&p.verdicts[blockIdx.x], 1);
}
