/* Any elementwise program. The plug-in prints SLOTS, the lists INPUTS and OUTPUTS, and STEPS before this. A thread
 * reads all of its inputs before it writes, so an output may be an input's buffer. */
#include "elementwise.h"
#include "expressions.h"

#define GROUP_ALIGNMENT(dtype) (sizeof(STORED(dtype)) < 4 ? GPU_LANES * sizeof(STORED(dtype)) : 16)

#define DECLARE(slot, dtype, ...)                                               \
  typedef struct __attribute__((aligned(GROUP_ALIGNMENT(dtype)))) group##slot { \
    STORED(dtype) lanes[GPU_LANES];                                             \
  } group##slot;
INPUTS(DECLARE)
OUTPUTS(DECLARE)

#define ADDRESS(slot, dtype) ((STORED(dtype) *)p.slots[slot].data + offsets[slot])
#define IS_WHOLE(slot, dtype) \
  (lanes == GPU_LANES && p.slots[slot].strides[0] == 1 && (uint64_t)ADDRESS(slot, dtype) % GROUP_ALIGNMENT(dtype) == 0)
#define EACH_LANE UNROLLED for (int lane = 0; lane < GPU_LANES; lane++)

/* Lanes past the end of a row repeat the first, so they refuse nothing that it does not. */
#define READ(slot, dtype)                                                                                 \
  group##slot in##slot;                                                                                   \
  if (!p.slots[slot].data) EACH_LANE in##slot.lanes[lane] = *(const STORED(dtype) *)&p.slots[slot].value; \
  else if (IS_WHOLE(slot, dtype)) in##slot = *(const group##slot *)ADDRESS(slot, dtype);                  \
  else EACH_LANE in##slot.lanes[lane] = ADDRESS(slot, dtype)[lane < lanes ? lane * p.slots[slot].strides[0] : 0];

#define PREPARE(slot, dtype, source) group##slot out##slot;
#define TAKE(slot, dtype) VALUE(dtype) r##slot = LOAD(dtype, in##slot.lanes[lane]);
#define GIVE(slot, dtype, source) out##slot.lanes[lane] = STORE(dtype, source);

#define WRITE(slot, dtype, source)                                             \
  if (IS_WHOLE(slot, dtype)) *(group##slot *)ADDRESS(slot, dtype) = out##slot; \
  else EACH_LANE if (lane < lanes) ADDRESS(slot, dtype)[lane] = out##slot.lanes[lane];

KERNEL(elementwise, elementwise_params) {
  EACH_INDEX(index, p.groups) {
    int64_t offsets[SLOTS] = {0}, rest = index, lanes = 0;
    for (int axis = 0; axis < p.rank; axis++) {
      int64_t outer = axis + 1 < p.rank ? quotient(rest, p.dims[axis]) : 0, place = rest - outer * p.dims[axis].value;
      if (axis == 0) place *= GPU_LANES, lanes = p.row_length - place < GPU_LANES ? p.row_length - place : GPU_LANES;
      UNROLLED for (int slot = 0; slot < SLOTS; slot++) offsets[slot] += place * p.slots[slot].strides[axis];
      rest = outer;
    }
    INPUTS(READ)
    OUTPUTS(PREPARE)
    EACH_LANE {
      INPUTS(TAKE)
      STEPS
      OUTPUTS(GIVE);
    }
    OUTPUTS(WRITE)
  }
}
