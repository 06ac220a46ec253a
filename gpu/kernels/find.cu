/* The subscripts of a mask's true elements, in order. One launch counts each chunk's, and the next writes them. */
#include "find.h"

FUNCTION int64_t sum_of_warp(int64_t x) {
  UNROLLED for (int distance = GPU_WARP / 2; distance > 0; distance /= 2) x += __shfl_xor_sync(~0U, x, distance);
  return x;
}

FUNCTION int is_true(const find_params *p, int64_t index) { return index < p->length && p->mask[index]; }

FUNCTION void write_subscript(const find_params *p, int64_t row, int64_t index) {
  for (int axis = (int)p->rank - 1; axis >= 0; axis--) {
    int64_t outer = quotient(index, p->dims[axis]);
    p->out[row * p->rank + axis] = index - outer * p->dims[axis].value + p->origin;
    index = outer;
  }
}

KERNEL(count_true, find_params) {
  EACH_INDEX(thread, p.chunks * GPU_WARP) {
    int64_t chunk = thread / GPU_WARP, lane = thread % GPU_WARP, count = 0;
    for (int64_t i = lane; i < p.chunk_length; i += GPU_WARP) count += is_true(&p, chunk * p.chunk_length + i);
    count = sum_of_warp(count);
    if (lane == 0) p.counts[chunk] = count;
  }
}

KERNEL(write_true, find_params) {
  EACH_INDEX(thread, p.chunks * GPU_WARP) {
    int64_t chunk = thread / GPU_WARP, lane = thread % GPU_WARP, found = 0;
    for (int64_t earlier = lane; earlier < chunk; earlier += GPU_WARP) found += p.counts[earlier];
    found = sum_of_warp(found);
    for (int64_t index = chunk * p.chunk_length + lane; index < (chunk + 1) * p.chunk_length; index += GPU_WARP) {
      uint32_t votes = __ballot_sync(~0U, is_true(&p, index));
      int64_t row = found + __popc(votes & ((1U << lane) - 1));
      if ((votes >> lane & 1) && row < p.wanted) write_subscript(&p, row, index);
      found += __popc(votes);
    }
    for (int64_t row = found + lane; row < p.wanted && chunk == p.chunks - 1; row += GPU_WARP) {
      report(p.wrong_count);
      write_subscript(&p, row, 0);
    }
  }
}
