/* topk, and with it sorting. Items compare by key and then by index, which makes every method here stable. */
#include "cpu/kernels.h"

enum { FEW_ITEMS = 40, KEY_BATCH = 256, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, SMALL_SHARE = 16 };
enum { PASS_TIME = 4, SIFT_TIME = 100 }; /* nanoseconds an item, for polling */

typedef struct state {
  int64_t length, k, rows;
  bool selects; /* keeps a heap of k items, and does not sort them all */
  size_t worker_size;
} state;

static bool precedes(ty_sort_item a, ty_sort_item b) { return a.key < b.key || (a.key == b.key && a.index < b.index); }

static void insertion_sort(ty_sort_item *items, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    ty_sort_item item = items[i];
    int64_t place = i;
    for (; place > 0 && item.key < items[place - 1].key; place--) items[place] = items[place - 1];
    items[place] = item;
  }
}

/* Orders the items by one digit of their distance from `least`, and gives where each digit's items end. */
static void distribute(ty_sort_item *items, ty_sort_item *spare, int64_t count, uint64_t least, int shift,
                       int64_t ends[DIGITS], ty_poller *poller) {
  TY_EACH_PIECE (poller, first, end, count, PASS_TIME)
    for (int64_t i = first; i < end; i++) ends[(items[i].key - least) >> shift]++;
  for (int64_t digit = 0, start = 0; digit < DIGITS; digit++) {
    start += ends[digit];
    ends[digit] = start - ends[digit];
  }
  TY_EACH_PIECE (poller, first, end, count, PASS_TIME)
    for (int64_t i = first; i < end; i++) spare[ends[(items[i].key - least) >> shift]++] = items[i];
  TY_EACH_PIECE (poller, first, end, count, PASS_TIME)
    memcpy(items + first, spare + first, (size_t)(end - first) * sizeof *items);
}

/* Splits on the highest bits in which the keys differ, so that it soon works within the cache. The result is in
 * `items`. */
static void radix_sort(ty_sort_item *items, ty_sort_item *spare, int64_t count, ty_poller *poller) {
  if (count <= FEW_ITEMS) {
    if (poller->reason == TY_OK) insertion_sort(items, count);
    return;
  }
  uint64_t least = UINT64_MAX, most = 0;
  TY_EACH_PIECE (poller, first, end, count, PASS_TIME) {
    for (int64_t i = first; i < end; i++) {
      least = items[i].key < least ? items[i].key : least;
      most = items[i].key > most ? items[i].key : most;
    }
  }
  if (least >= most) return;
  int shift = (int)ty_max(0, 64 - __builtin_clzll(most - least) - DIGIT_BITS);
  int64_t ends[DIGITS] = {0};
  distribute(items, spare, count, least, shift, ends, poller);
  for (int64_t digit = 0, start = 0; digit < DIGITS && shift > 0 && poller->reason == TY_OK; start = ends[digit++])
    if (ends[digit] - start > 1) radix_sort(items + start, spare, ends[digit] - start, poller);
}

/* Puts an item at `place` or below in a heap whose root is the last item in order. */
static void sift_down(ty_sort_item *heap, int64_t count, int64_t place, ty_sort_item item) {
  for (int64_t child; (child = 2 * place + 1) < count; place = child) {
    child += child + 1 < count && precedes(heap[child], heap[child + 1]);
    if (!precedes(item, heap[child])) break;
    heap[place] = heap[child];
  }
  heap[place] = item;
}

static void load_keys(const ty_typed_loops *loops, ty_sort_item *items, const void *row, int64_t count, bool reversed,
                      ty_poller *poller) {
  TY_EACH_PIECE (poller, first, end, count, PASS_TIME)
    loops->sort_keys(items + first, row, first, end - first, reversed);
}

static void select_first(const state *st, const ty_typed_loops *loops, ty_sort_item *heap, const void *row,
                         bool reversed, ty_poller *poller) {
  load_keys(loops, heap, row, st->k, reversed, poller);
  for (int64_t place = st->k / 2; place-- > 0 && !ty_poll(poller, SIFT_TIME);)
    sift_down(heap, st->k, place, heap[place]);
  for (int64_t first = st->k; first < st->length && !ty_poll(poller, KEY_BATCH * PASS_TIME); first += KEY_BATCH) {
    ty_sort_item batch[KEY_BATCH];
    int64_t count = ty_min(KEY_BATCH, st->length - first);
    loops->sort_keys(batch, row, first, count, reversed);
    for (int64_t i = 0; i < count; i++)
      if (batch[i].key < heap->key && !ty_poll(poller, SIFT_TIME)) sift_down(heap, st->k, 0, batch[i]);
  }
  for (int64_t end = st->k - 1; end > 0 && !ty_poll(poller, SIFT_TIME); end--) {
    ty_sort_item displaced = heap[end];
    heap[end] = *heap;
    sift_down(heap, end, 0, displaced);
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
  st->selects = st->k <= st->length / SMALL_SHARE;
  ty_scratch_take(&st->worker_size, st->selects ? st->k : 2 * st->length, sizeof(ty_sort_item));
  if (st->rows) ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->rows), (int64_t)st->worker_size);
  return TY_OK;
}

static void order_rows(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[launch->inputs->dtype];
  ty_sort_item *items = (ty_sort_item *)((char *)launch->scratch + worker->number * st->worker_size);
  bool reversed = TY_ATTR(launch, "largest").integer;
  int64_t origin = TY_ATTR(launch, "origin").integer;
  ty_poller *poller = &worker->poller;
  for (int64_t number = begin; number < end && poller->reason == TY_OK; number++) {
    const char *row = ty_element_at(launch->inputs, number * st->length);
    if (st->selects) {
      select_first(st, loops, items, row, reversed, poller);
    } else {
      load_keys(loops, items, row, st->length, reversed, poller);
      radix_sort(items, items + st->length, st->length, poller);
    }
    int64_t *positions = (int64_t *)launch->outputs[1].data + number * st->k;
    TY_EACH_PIECE (poller, first, last, st->k, PASS_TIME) {
      for (int64_t i = first; i < last; i++) positions[i] = items[i].index;
      ty_moving(launch, launch->inputs->dtype)
          ->read_at(ty_element_at(launch->outputs, number * st->k + first), row, positions + first, last - first);
      for (int64_t i = first; i < last; i++) positions[i] += origin;
    }
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  return ty_parallel(launch, st->rows, (double)st->length * (st->selects ? 2 : 15), order_rows, launch);
}

const ty_kernel ty_cpu_topk_kernel = {.prepare = prepare, .run = run};
