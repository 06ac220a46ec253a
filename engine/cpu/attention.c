/* Attention. A task is a block of one head's queries, whose scores stay in cache from the first product to the second.
 * It touches only the keys that those queries can see, so a key-value cache costs what is filled and not its room. */
#include "cpu/product.h"
#include "cpu/walk.h"

#include <math.h>

enum { Q, K, V, MASK, KEY_LENGTH, OUT, OPERANDS };
enum { BLOCK_QUERIES = 22 * TY_TILE_ROWS, CAUSAL_BLOCK_QUERIES = 8 * TY_TILE_ROWS, WIDEST_HEAD = 8192 };

typedef struct state {
  ty_walk batches;
  ty_matrix matrices[OPERANDS]; /* without data */
  int64_t queries, keys, width, value_width, block, blocks, key_block;
  bool is_causal;
  union {
    float narrow;
    double wide;
  } scale;
  ty_workspace_plan workspace;
  size_t queries_offset, scores_offset, worker_size;
} state;

static const ty_layout *operand(const ty_launch *launch, int slot) {
  return slot == OUT ? launch->outputs : &launch->inputs[slot];
}

/* Splits each operand into its batch axes and a matrix. key_length goes with the first batch axis. */
static void describe(const ty_launch *launch, state *st) {
  ty_shape shape = launch->outputs->shape;
  ty_layout batched[OPERANDS];
  shape.rank -= 2;
  for (int slot = 0; slot < OPERANDS; slot++) {
    ty_layout *own = &batched[slot];
    *own = *operand(launch, slot);
    int rank = own->shape.rank;
    if (slot == KEY_LENGTH) {
      own->shape.rank = ty_count(&own->shape) == 1 ? 0 : shape.rank;
      for (int axis = 1; axis < own->shape.rank; axis++) own->shape.dims[axis] = 1;
      continue;
    }
    bool has_rows = rank > 1 && (slot != MASK || own->shape.dims[rank - 2] > 1);
    bool has_columns = rank > 0 && (slot != MASK || own->shape.dims[rank - 1] > 1);
    st->matrices[slot] =
        (ty_matrix){NULL, own->dtype, has_rows ? own->strides[rank - 2] : 0, has_columns ? own->strides[rank - 1] : 0};
    own->shape.rank = (int)ty_max(rank - 2, 0);
  }
  ty_walk_over(&st->batches, &shape, NULL, batched, OPERANDS);
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_layout *in = launch->inputs, *out = launch->outputs;
  ty_dtype dtype = out->dtype = ty_arithmetic_dtype(out->dtype);
  st->queries = out->shape.dims[out->shape.rank - 2], st->value_width = out->shape.dims[out->shape.rank - 1];
  st->keys = in[K].shape.dims[in[K].shape.rank - 2], st->width = in[K].shape.dims[in[K].shape.rank - 1];
  if (st->width == 0 || st->keys == 0 || ty_count(&out->shape) == 0)
    return ty_fail(TY_UNIMPLEMENTED, "takes no empty tensor");
  TY_TRY(ty_check_row(st->keys, TY_LONGEST_ROW));
  TY_TRY(ty_check_row(ty_max(st->width, st->value_width), WIDEST_HEAD));
  for (int slot = Q; slot <= MASK; slot++)
    if (in[slot].dtype != TY_BOOL) ty_want_dtype(&in[slot], dtype);
  if (in[Q].strides[in[Q].shape.rank - 1] != 1) ty_layout_pack(&in[Q]);
  ty_layout_pack_like(out, &in[Q]); /* so split heads merge by a view */
  describe(launch, st);

  double scale = isnan(TY_ATTR(launch, "scale").real) ? 1 / sqrt((double)st->width) : TY_ATTR(launch, "scale").real;
  if (dtype == TY_FLOAT32) st->scale.narrow = (float)scale;
  else st->scale.wide = scale;
  st->is_causal = TY_ATTR(launch, "causal").integer;
  st->blocks = ty_ceil_div(st->queries, st->is_causal ? CAUSAL_BLOCK_QUERIES : BLOCK_QUERIES);
  st->block = ty_ceil_div(st->queries, st->blocks);

  int64_t panel = ty_panel_of(launch, dtype), width = ty_width(dtype);
  ty_matrix plain = {NULL, dtype, 0, 1};
  ty_product largest = {plain, plain, plain, st->block, st->value_width, .depth = ty_max(st->keys, st->width)};
  st->key_block = ty_round_up(ty_max(st->value_width, 4 * panel), panel);
  ty_plan_workspace(&st->workspace, &largest, st->key_block);
  st->worker_size = st->workspace.size;
  st->queries_offset = ty_scratch_take(&st->worker_size, st->block * st->width, width);
  st->scores_offset = ty_scratch_take(&st->worker_size, st->block * st->keys, width);
  ty_scratch_take(&launch->scratch_size, ty_workers(launch, ty_walk_count(&st->batches, 0) * st->blocks),
                  (int64_t)st->worker_size);
  return TY_OK;
}

/* One task's matrices, each from its first query. */
typedef struct block {
  ty_matrix at[OPERANDS], scaled, scores;
  int64_t rows, visible; /* the keys that the last query sees */
} block;

static int64_t key_limit(const ty_launch *launch, int64_t offset) {
  const ty_layout *lengths = &launch->inputs[KEY_LENGTH];
  if (lengths->dtype == TY_NO_DTYPE) return ((const state *)launch->state)->keys;
  return ty_number_load(lengths->dtype, ty_element_at(lengths, offset)).integer;
}

static void find_scores(const state *st, const ty_workspace *w, const block *b) {
  w->loops->moving[ty_width(w->dtype)].copy((ty_block){b->scaled.data, st->width, 1},
                                            (ty_block){b->at[Q].data, b->at[Q].row_stride, 1}, b->rows, st->width);
  w->loops->typed[w->dtype].element[TY_ELEMENT_mul](b->scaled.data, (const void *[3]){b->scaled.data, &st->scale},
                                                    1U << 1, b->rows * st->width);
  ty_matrix keys = ty_transposed(b->at[K]);
  ty_product p = {b->scaled, keys, b->scores, b->rows, b->visible, .depth = st->width};
  ty_method method = ty_choose_method(&p, w->panel);
  for (int64_t first = 0; first < b->visible && w->poller->reason == TY_OK; first += p.columns) {
    p.b = ty_matrix_from(keys, 0, first), p.c = ty_matrix_from(b->scores, 0, first);
    p.columns = method == TY_PACKED_TILE ? ty_min(st->key_block, b->visible - first) : b->visible;
    ty_multiply(w, &p, method);
  }
}

static void weigh_scores(const state *st, const ty_workspace *w, const block *b) {
  const ty_typed_loops *loops = &w->loops->typed[w->dtype];
  bool hides = st->is_causal || b->at[MASK].data;
  for (int64_t row = 0; hides && row < b->rows && !ty_poll(w->poller, (double)b->visible); row++) {
    int64_t seen = st->is_causal ? ty_max(b->visible - (b->rows - 1 - row), 0) : b->visible;
    if (b->at[MASK].data)
      loops->mask(ty_matrix_from(b->scores, row, 0).data, ty_matrix_from(b->at[MASK], row, 0).data,
                  b->at[MASK].dtype == TY_BOOL, b->at[MASK].step, seen);
    if (seen < b->visible)
      loops->mask(ty_matrix_from(b->scores, row, seen).data, &(uint8_t){0}, true, 0, b->visible - seen);
  }
  TY_EACH_PIECE (w->poller, first, end, b->rows, (double)b->visible) {
    char *scores = ty_matrix_from(b->scores, first, 0).data;
    loops->softmax(scores, scores, end - first, b->visible, TY_MASKED_SOFTMAX);
  }
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  char *scratch = (char *)launch->scratch + worker->number * st->worker_size;
  ty_workspace w = ty_workspace_at(launch, launch->outputs->dtype, &st->workspace, scratch, &worker->poller);
  double least_time = (double)(st->block * (st->width + st->value_width));
  for (int64_t task = begin; task < end && !ty_poll(w.poller, least_time); task++) {
    int64_t offsets[TY_MAX_PROGRAM_INPUTS] = {0}, first = task % st->blocks * st->block;
    ty_walk_offsets(&st->batches, 0, task / st->blocks, offsets);
    block b = {.rows = ty_min(st->block, st->queries - first), key_limit(launch, offsets[KEY_LENGTH])};
    if (st->is_causal) b.visible = ty_max(b.visible - (st->queries - first - b.rows), 0);
    for (int slot = 0; slot < OPERANDS; slot++) {
      if (slot == KEY_LENGTH || operand(launch, slot)->dtype == TY_NO_DTYPE) continue;
      b.at[slot] = st->matrices[slot], b.at[slot].data = ty_element_at(operand(launch, slot), offsets[slot]);
      if (slot != K && slot != V) b.at[slot] = ty_matrix_from(b.at[slot], first, 0);
    }
    b.scaled = (ty_matrix){scratch + st->queries_offset, w.dtype, st->width, 1};
    b.scores = (ty_matrix){scratch + st->scores_offset, w.dtype, b.visible, 1};
    for (int64_t row = 0; row < b.rows && b.visible == 0; row++)
      memset(ty_matrix_from(b.at[OUT], row, 0).data, 0, (size_t)(st->value_width * ty_width(w.dtype)));
    if (b.visible == 0 || b.rows <= 0) continue;
    find_scores(st, &w, &b);
    weigh_scores(st, &w, &b);
    ty_product p = {b.scores, b.at[V], b.at[OUT], b.rows, st->value_width, .depth = b.visible};
    ty_multiply(&w, &p, ty_choose_method(&p, w.panel));
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  double pairs = (double)key_limit(launch, 0) * (double)(st->width + st->value_width);
  return ty_parallel(launch, ty_walk_count(&st->batches, 0) * st->blocks,
                     200 + pairs * (0.1 + 0.03 * (double)st->block), run_tasks, launch);
}

const ty_kernel ty_cpu_attention_kernel = {.prepare = prepare, .run = run};
