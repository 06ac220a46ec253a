/* A merge sort of many rows that drops what can no longer be among the first k. Blocks sort tiles in shared memory;
 * a merge then gives each item the place that binary searches of the other runs find. */
#include "item.h"
#include "move.h"
#include "sort.h"

/* Orders as the element does, with NaN last and the two zeros tied. */
FUNCTION uint64_t key_of(const sort_tensors *t, uint64_t bits) {
  uint64_t magnitude = bits & (t->sign - 1);
  if (!t->infinity) return bits ^ t->sign;
  if (magnitude > t->infinity) return t->sign | (t->sign - 1);
  return bits & t->sign ? t->sign - magnitude : t->sign + magnitude;
}

FUNCTION uint64_t element_bits(const sort_tensors *t, const int64_t *starts, int64_t index) {
  return load_bits(t->x + (starts[SORT_X] + index * t->steps[SORT_X]) * t->width, t->width);
}

FUNCTION item read_item(const sort_params *p, int64_t row, int64_t place) {
  if (p->pass.from) return ((const item *)p->pass.from)[row * p->pass.length.value + place];
  int64_t starts[3] = {0, 0, 0};
  locate(&p->tensors.rows, row, starts);
  return item_of(key_of(&p->tensors, element_bits(&p->tensors, starts, place)) ^ p->tensors.flip, place);
}

FUNCTION void write_item(const sort_params *p, int64_t row, int64_t run, int64_t rank, item x) {
  const sort_tensors *t = &p->tensors;
  int64_t place = run * p->pass.kept + rank, starts[3] = {0, 0, 0};
  if (rank >= p->pass.kept || place >= p->pass.new_length) return;
  if (p->pass.to) {
    ((item *)p->pass.to)[row * p->pass.new_length + place] = x;
    return;
  }
  locate(&t->rows, row, starts);
  int64_t offset = starts[SORT_RESULTS] + place * t->steps[SORT_RESULTS];
  store_bits(t->values + offset * t->width, element_bits(t, starts, item_index(x)), t->width);
  t->positions[offset] = item_index(x) + t->origin;
}

/* ---- Tiles. Every size here is a power of two, given as its logarithm. ---- */

FUNCTION void order_pair(item *tile, int first, int second) {
  item a = tile[first], b = tile[second];
  if (precedes(b, a)) tile[first] = b, tile[second] = a;
}

/* A stage of Batcher's bitonic sort: joins neighbouring runs into ones of `size`. Only the first `kept` items of a run
 * are in order, before and after. */
FUNCTION void join_runs(item *tile, int size, int kept) {
  int half = size - 1 < kept ? size - 1 : kept, live = size < kept ? size : kept;
  for (int pair = threadIdx.x; pair < SORT_TILE >> (size - half); pair += GPU_BLOCK) {
    int start = pair >> half << size, i = pair & ((1 << half) - 1);
    order_pair(tile, start + i, start + (1 << (size - 1)) + (1 << half) - 1 - i);
  }
  __syncthreads();
  for (int gap = 1 << half >> 1; gap > 0; gap /= 2) {
    for (int pair = threadIdx.x; pair < SORT_TILE >> (size - live + 1); pair += GPU_BLOCK) {
      int start = pair >> (live - 1) << size, i = pair & ((1 << (live - 1)) - 1);
      int first = start + 2 * i - (i & (gap - 1));
      order_pair(tile, first, first + gap);
    }
    __syncthreads();
  }
}

/* A tile holds as many runs as fit, each padded to the span. A thread writes out the slots that it reads in. */
KERNEL(sort_tiles, sort_params) {
  __shared__ item tile[SORT_TILE];
  int span = (int)p.pass.span.shift, kept = 32 - __clz((int)p.pass.kept - 1);
  int64_t runs = p.pass.rows * p.pass.runs.value;
  for (int64_t first = blockIdx.x * (int64_t)SORT_TILE; first < runs << span; first += gridDim.x * (int64_t)SORT_TILE) {
    UNROLLED for (int i = 0; i < SORT_TILE / GPU_BLOCK; i++) {
      int slot = i * GPU_BLOCK + threadIdx.x;
      int64_t row = quotient((first + slot) >> span, p.pass.runs);
      int64_t place = first + slot - (row * p.pass.runs.value << span);
      tile[slot] = AFTER_EVERY_ITEM;
      if (row < p.pass.rows && place < p.pass.length.value) tile[slot] = read_item(&p, row, place);
    }
    __syncthreads();
    for (int size = 1; size <= span; size++) join_runs(tile, size, kept);
    for (int slot = threadIdx.x; slot < SORT_TILE; slot += GPU_BLOCK) {
      int64_t run = (first + slot) >> span, row = quotient(run, p.pass.runs);
      if (run < runs) write_item(&p, row, run - row * p.pass.runs.value, slot & ((1 << span) - 1), tile[slot]);
    }
  }
}

/* ---- Merges. A run is made of SORT_FAN_IN parts that are in order. ---- */

FUNCTION int64_t count_before(const item *items, int64_t count, item x) {
  int64_t before = 0;
  while (count > 0) {
    int64_t half = count / 2;
    if (precedes(items[before + half], x)) before += half + 1, count -= half + 1;
    else count = half;
  }
  return before;
}

KERNEL(merge_runs, sort_params) {
  int64_t length = p.pass.length.value, part = p.pass.span.value / SORT_FAN_IN;
  EACH_INDEX(index, p.pass.rows * length) {
    int64_t row = quotient(index, p.pass.length), place = index - row * length, run = quotient(place, p.pass.span);
    const item *items = (const item *)p.pass.from + row * length;
    item x = items[place];
    int64_t rank = 0;
    for (int64_t i = 0, start = run * p.pass.span.value; i < SORT_FAN_IN && start < length; i++, start += part) {
      if (place >= start && place < start + part) rank += place - start;
      else rank += count_before(items + start, length - start < part ? length - start : part, x);
    }
    write_item(&p, row, run, rank, x);
  }
}
