/* topk, and with it sorting. Items start in the order of their indices, and every method here is stable. */
#include "cpu/kernels.h"

enum { FEW_ITEMS = 128, CACHED_ITEMS = 4096, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, CACHED_PASSES = 3 };
enum { SMALL_SHARE = 4, LEAST_ROOM = 256, LEAST_GROUPS = 16 };
enum { TINY_ROW = 7, TINY_ROWS = 32 };
enum { PASS_TIME = 4 }; /* nanoseconds an item, for polling */

typedef struct state {
  int64_t length, k, rows;
  int64_t room; /* items held at once */
  bool selects; /* sorts only those that may be among the first k */
  size_t worker_size;
} state;

typedef struct sorter {
  const ty_loops *loops;
  ty_sort_item *spare;
  ty_poller *poller;
  int64_t key_width; /* in bytes */
} sorter;

/* Each item's distance from the least key, without its lowest `shift` bits. */
typedef struct scale {
  int64_t least;
  int shift;
} scale;

static uint64_t scaled(scale by, ty_sort_item item) { return ((uint64_t)item.key - (uint64_t)by.least) >> by.shift; }

/* Puts each item after as many as are less than it. That is more comparisons than needed, but none is a branch. */
static void sort_few(const sorter *s, ty_sort_item *sorted, const ty_sort_item *items, int64_t count, scale by) {
  int32_t keys[FEW_ITEMS], ranks[FEW_ITEMS];
  if (count <= 0) return;
  uint8_t ties[FEW_ITEMS] = {0};
  for (int64_t i = 0; i < count; i++) keys[i] = (int32_t)scaled(by, items[i]);
  s->loops->rank(ranks, keys, count);
  for (int64_t i = 0; i < count; i++) sorted[ranks[i] + ties[ranks[i]]++] = items[i];
}

/* A radix sort from the lowest digit, which moves only the items' numbers until its last pass. Its arrays are too large
 * for the frame of a recursion. */
__attribute__((noinline)) static void sort_in_cache(ty_sort_item *sorted, const ty_sort_item *items, int64_t count,
                                                    scale by) {
  uint32_t first[CACHED_ITEMS], second[CACHED_ITEMS], starts[CACHED_PASSES][DIGITS] = {0};
  for (int64_t i = 0; i < count; i++) {
    uint32_t key = second[i] = (uint32_t)scaled(by, items[i]);
    starts[0][key % DIGITS]++, starts[1][key / DIGITS % DIGITS]++, starts[2][key / DIGITS / DIGITS]++;
  }
  uint32_t sums[CACHED_PASSES] = {0};
  for (int digit = 0; digit < DIGITS; digit++) {
#pragma GCC unroll 3
    for (int pass = 0; pass < CACHED_PASSES; pass++) {
      sums[pass] += starts[pass][digit];
      starts[pass][digit] = sums[pass] - starts[pass][digit];
    }
  }
  /* A word is now an item's number above its two higher digits. */
  for (uint32_t i = 0; i < count; i++) first[starts[0][second[i] % DIGITS]++] = i << 16 | second[i] / DIGITS;
  for (int64_t i = 0; i < count; i++) second[starts[1][first[i] % DIGITS]++] = first[i];
  for (int64_t i = 0; i < count; i++) sorted[starts[2][second[i] / DIGITS % DIGITS]++] = items[second[i] >> 16];
}

static void distribute(const sorter *s, ty_sort_item *sorted, const ty_sort_item *items, int64_t count, scale by) {
  int64_t starts[DIGITS] = {0};
  TY_EACH_PIECE (s->poller, first, end, count, PASS_TIME)
    for (int64_t i = first; i < end; i++) starts[scaled(by, items[i])]++;
  for (int64_t digit = 0, sum = 0; digit < DIGITS; digit++) {
    sum += starts[digit];
    starts[digit] = sum - starts[digit];
  }
  TY_EACH_PIECE (s->poller, first, end, count, PASS_TIME)
    for (int64_t i = first; i < end; i++) sorted[starts[scaled(by, items[i])]++] = items[i];
}

/* Keeps the highest `bits` bits in which the keys differ. False if they are in order already. */
static bool find_scale(const sorter *s, const ty_sort_item *items, int64_t count, int bits, scale *by) {
  int64_t least = INT64_MAX, most = INT64_MIN, falls = 0;
  TY_EACH_PIECE (s->poller, first, end, count, PASS_TIME) {
    for (int64_t i = first; i < end; i++) {
      falls += items[i].key < most;
      least = ty_min(least, items[i].key), most = ty_max(most, items[i].key);
    }
  }
  if (!falls || s->poller->reason != TY_OK) return false;
  *by = (scale){least, (int)ty_max(0, 64 - __builtin_clzll((uint64_t)most - (uint64_t)least) - bits)};
  return true;
}

/* Where the run of items that a scale does not tell from the one at `start` ends. */
static int64_t end_of_ties(const ty_sort_item *items, int64_t start, int64_t count, scale by) {
  uint64_t key = scaled(by, items[start]);
  int64_t last = start, reach = 1;
  for (; last + reach < count && scaled(by, items[last + reach]) == key; reach *= 2) last += reach;
  while (reach /= 2) last += last + reach < count && scaled(by, items[last + reach]) == key ? reach : 0;
  return last + 1;
}

/* Orders the items by as many of their highest bits as the method for that count takes, and then what still ties. */
static void sort(const sorter *s, ty_sort_item *items, int64_t count) {
  scale by = {0, 0};
  bool is_in_passes = count <= CACHED_ITEMS && s->key_width > 1;
  int bits = count <= FEW_ITEMS ? 31 : is_in_passes ? CACHED_PASSES * DIGIT_BITS : DIGIT_BITS;
  if (!(count <= FEW_ITEMS && s->key_width <= 4) && !find_scale(s, items, count, bits, &by)) return;
  if (ty_poll(s->poller, PASS_TIME * (double)ty_min(count, CACHED_ITEMS))) return;
  if (count <= FEW_ITEMS) sort_few(s, s->spare, items, count, by);
  else if (is_in_passes) sort_in_cache(s->spare, items, count, by);
  else distribute(s, s->spare, items, count, by);
  TY_EACH_PIECE (s->poller, first, end, count, PASS_TIME)
    memcpy(items + first, s->spare + first, (size_t)(end - first) * sizeof *items);
  for (int64_t start = 0; by.shift && start + 1 < count; start++) {
    if (scaled(by, items[start]) != scaled(by, items[start + 1])) continue;
    if (s->poller->reason != TY_OK) return;
    int64_t end = end_of_ties(items, start, count, by);
    sort(s, items + start, end - start);
    start = end - 1;
  }
}

/* A row, and what it is read with. */
typedef struct source {
  const ty_typed_loops *loops;
  const char *row;
  int64_t width;
  bool reversed;
} source;

/* A key that at least k elements reach, and usually few more: the kth among the extremes of interleaved groups. */
static int64_t estimate_last_key(const state *st, const sorter *s, const source *from, ty_sort_item *items) {
  int64_t groups = ty_max(2 * st->k, LEAST_GROUPS);
  if (groups > CACHED_ITEMS) return INT64_MAX;
  ty_reducer reducer = from->reversed ? TY_REDUCE_MAX : TY_REDUCE_MIN;
  from->loops->start_fold(reducer, s->spare, groups);
  TY_EACH_PIECE (s->poller, first, end, st->length / groups, (double)groups)
    from->loops->fold[reducer](&(ty_fold){s->spare, NULL, from->row + first * groups * from->width, groups, 1,
                                          end - first, groups, NULL, 0, false});
  from->loops->sort_keys(items, s->spare, 0, groups, from->reversed, INT64_MAX);
  sort(s, items, groups);
  return items[st->k - 1].key;
}

/* Leaves the first k items in order. Whenever half of the room is taken, only those k stay. */
static void order_row(const state *st, const sorter *s, const source *from, ty_sort_item *items) {
  int64_t last_key = st->selects ? estimate_last_key(st, s, from, items) : INT64_MAX, held = 0;
  for (int64_t first = 0, end; first < st->length; first = end) {
    end = ty_piece_end(s->poller, first, ty_min(st->length, first + st->room - held), PASS_TIME);
    if (end == first) return;
    held += from->loops->sort_keys(items + held, from->row, first, end, from->reversed, last_key);
    if (end < st->length && (st->room == st->length || held <= st->room / 2)) continue;
    sort(s, items, held);
    held = st->k;
    if (items[held - 1].key == INT64_MIN) return;
    last_key = items[held - 1].key - 1;
  }
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_layout *x = launch->inputs;
  int axis = ty_axis(TY_ATTR(launch, "axis").integer, x->shape.rank);
  ty_want_rows(x, ty_arithmetic_dtype(x->dtype), axis);
  ty_want_rows(&launch->outputs[0], x->dtype, axis);
  ty_want_rows(&launch->outputs[1], TY_INT64, axis);
  *st = (state){.length = x->shape.dims[axis], .k = launch->outputs->shape.dims[axis]};
  st->rows = st->k ? ty_count(&x->shape) / st->length : 0;
  st->selects = st->k <= st->length / SMALL_SHARE && st->length / 2 >= LEAST_GROUPS;
  st->room = st->selects ? ty_min(st->length, ty_max(SMALL_SHARE * st->k, LEAST_ROOM)) : st->length;
  if (st->length <= TINY_ROW) st->room = TINY_ROWS * st->length;
  ty_scratch_take(&st->worker_size, 2 * st->room, sizeof(ty_sort_item));
  if (st->rows) ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->rows), (int64_t)st->worker_size);
  return TY_OK;
}

/* Several whole rows at once, which would otherwise cost more to set up than to sort. Each item is put after those
 * that precede it. */
static void order_tiny_rows(const state *st, const source *from, int64_t rows, ty_sort_item *sorted) {
  ty_sort_item items[TINY_ROWS * TINY_ROW];
  int64_t length = st->length;
  from->loops->sort_keys(items, from->row, 0, rows * length, from->reversed, INT64_MAX);
  for (int64_t start = 0; start < rows * length; start += length) {
    uint8_t ranks[TINY_ROW] = {0};
#pragma GCC unroll 8
    for (int i = 1; i < TINY_ROW; i++) {
      if (i >= length) break;
#pragma GCC unroll 8
      for (int j = 0; j < i; j++) {
        bool precedes = items[start + i].key < items[start + j].key;
        ranks[j] += precedes, ranks[i] += !precedes;
      }
    }
    for (int i = 0; i < length; i++) sorted[start + ranks[i]].index = i;
  }
}

static void order_rows(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  ty_dtype dtype = launch->inputs->dtype;
  ty_sort_item *items = (ty_sort_item *)((char *)launch->scratch + worker->number * st->worker_size);
  sorter s = {ty_loops_of(launch), items + st->room, &worker->poller, ty_width(dtype)};
  source from = {&s.loops->typed[dtype], NULL, ty_width(dtype), TY_ATTR(launch, "largest").integer};
  int64_t origin = TY_ATTR(launch, "origin").integer, k = st->k;
  for (int64_t number = begin, rows; number < end && s.poller->reason == TY_OK; number += rows) {
    from.row = ty_element_at(launch->inputs, number * st->length);
    rows = st->length <= TINY_ROW ? ty_min(TINY_ROWS, end - number) : 1;
    if (st->length <= TINY_ROW) order_tiny_rows(st, &from, rows, items);
    else order_row(st, &s, &from, items);
    int64_t *positions = (int64_t *)launch->outputs[1].data + number * k;
    TY_EACH_PIECE (s.poller, first, last, k, PASS_TIME * (double)rows) {
      for (int64_t row = 0; row < rows; row++)
        for (int64_t i = first; i < last; i++) positions[row * k + i] = items[row * st->length + i].index + origin;
      ty_block values = {ty_element_at(launch->outputs, number * k + first), k, 1};
      s.loops->moving[from.width].read_at(&(ty_indexed){
          {(char *)from.row, st->length, 0}, {positions + first, k, 1}, values, origin, 1, rows, last - first});
    }
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  return ty_parallel(launch, st->rows, 30 + (double)st->length * (st->selects ? 0.5 : 8), order_rows, launch);
}

const ty_kernel ty_cpu_topk_kernel = {.prepare = prepare, .run = run};
