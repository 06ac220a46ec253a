/* put and scatter; or, given the dtypes T of x and V of the values and the type SUM, put_add and scatter_add. The items
 * that name one place are neighbours, in the order that they were given. One thread acts for all of them, so the result
 * is the CPU's in every run. */
#include "index.h"
#include "item.h"
#include "move.h"

FUNCTION const char *value_of(const write_params *p, int64_t offset, item x) {
  int64_t offsets[3] = {0, 0, 0};
  locate(&p->line, item_index(x), offsets);
  return first_byte(&p->values) + offset + offsets[INDEX_TAKEN];
}

#ifdef SUM

/* So many loads are under way at once, which is what a place with many values waits for. */
enum { BATCH = 8 };

FUNCTION SUM addend(const write_params *p, int64_t offset, item x) {
  return (SUM)LOAD(V, *(const STORED(V) *)value_of(p, offset, x));
}

/* The first item of a place adds them all. */
FUNCTION void write_place(const write_params *p, char *to, int64_t offset, const item *at, int64_t before,
                          int64_t after) {
  uint64_t place = item_key(*at);
  if (before && item_key(at[-1]) == place) return;
  SUM sum = (SUM)LOAD(T, *(STORED(T) *)to) + addend(p, offset, *at);
  for (; after > 0 && item_key(at[1]) == place; at += BATCH, after -= BATCH) {
    item batch[BATCH];
    SUM addends[BATCH];
    UNROLLED for (int i = 0; i < BATCH; i++) batch[i] = at[i < after ? i + 1 : 1];
    UNROLLED for (int i = 0; i < BATCH; i++) addends[i] = addend(p, offset, batch[i]);
    UNROLLED for (int i = 0; i < BATCH; i++) if (i < after && item_key(batch[i]) == place) sum += addends[i];
  }
  *(STORED(T) *)to = STORE(T, sum);
}

#else

/* The last item of a place wins. */
FUNCTION void write_place(const write_params *p, char *to, int64_t offset, const item *at, int64_t before,
                          int64_t after) {
  if (!after || item_key(at[1]) != item_key(*at)) move_unit(to, value_of(p, offset, *at), p->width);
}

#endif

KERNEL(write_at, write_params) {
  int is_bad = 0;
  for (int i = threadIdx.x % GPU_WARP; i < p.verdict_count; i += GPU_WARP) is_bad |= p.verdicts[i];
  if (__any_sync(~0U, is_bad)) return;
  EACH_INDEX(index, p.count) {
    int64_t offsets[3] = {0, 0, 0};
    locate(&p.walk, index, offsets);
    int64_t number = offsets[INDEX_POSITIONS], before = number - quotient(number, p.line_length) * p.line_length.value;
    const item *at = (const item *)p.items + number;
    char *to = p.out + offsets[INDEX_X] + (int64_t)item_key(*at) * p.axis_stride;
    write_place(&p, to, offsets[INDEX_TAKEN], at, before, p.line_length.value - 1 - before);
  }
}
