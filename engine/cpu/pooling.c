/* Pooling and its gradients. A task interleaves as many planes as a vector has lanes, pools a band of them, and
 * separates them again. Gradients take whole planes, because overlapping windows would cross from band to band.
 * Where the channels of a pixel already lie together, they are pooled there, and the result has the same order. */
#include "cpu/kernels.h"

enum { BAND_PIXELS = 2048 };

typedef struct state {
  ty_pool pool; /* without data or rows */
  int64_t planes, lanes, small_height, band_rows, bands, tasks;
  bool is_in_place;
  size_t small_offset, spread_offset, worker_size;
} state;

static bool unpools(const ty_pool *pool) { return pool->mode >= TY_UNPOOL_MAX; }

static ty_pooling mode_of(const ty_launch *launch) {
  if (launch->input_count == 2) return ty_launch_is(launch, "max_pool2d_gradient") ? TY_UNPOOL_MAX : TY_UNPOOL_AVERAGE;
  return ty_launch_is(launch, "max_pool2d")   ? TY_POOL_MAX
         : ty_launch_is(launch, "avg_pool2d") ? TY_POOL_AVERAGE
                                              : TY_POOL_POSITIONS;
}

static bool has_channels_last(const ty_layout *x, ty_dtype dtype, int64_t lanes) {
  if (x->dtype != dtype || x->shape.rank != 4 || x->shape.dims[1] % lanes) return false;
  ty_layout wanted = *x;
  ty_layout_pack_in_order(&wanted, TY_CHANNELS_LAST);
  return ty_layout_same_strides(x, &wanted);
}

/* Too few planes would leave lanes idle. Where windows divide the height exactly, each row of them can be a plane. */
static void split_planes(state *st) {
  ty_pool *pool = &st->pool;
  const ty_window_axis *down = pool->window;
  if (st->planes >= 2 * st->lanes || st->is_in_place || pool->mode == TY_POOL_POSITIONS || down->before ||
      ty_window_span(down) > down->stride || pool->height % down->stride ||
      pool->height / down->stride != st->small_height)
    return;
  st->planes *= st->small_height, st->small_height = 1, pool->height = down->stride;
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_layout *x = launch->inputs;
  *st = (state){.pool.mode = mode_of(launch)};
  ty_pool *pool = &st->pool;
  TY_TRY(ty_window_read(launch->op, launch->attrs, pool->window));
  const ty_attr *counts_padding = ty_op_attr(launch->op, launch->attrs, "count_include_pad");
  const ty_shape *small = unpools(pool) ? &launch->inputs[1].shape : &launch->outputs->shape;
  pool->counts_padding = counts_padding && counts_padding->integer;
  pool->height = ty_dim_at(&x->shape, -2), pool->width = ty_dim_at(&x->shape, -1);
  st->small_height = ty_dim_at(small, -2), pool->small_width = ty_dim_at(small, -1);

  /* Positions ride in lanes as wide as the values, and float64 holds every integer that pooling takes. */
  bool needs_64_bits = pool->mode == TY_POOL_POSITIONS || pool->height * pool->width > INT32_MAX ||
                       ty_width(x->dtype) == 8 || (ty_is_integer(x->dtype) && ty_width(x->dtype) == 4);
  ty_dtype dtype = needs_64_bits ? TY_FLOAT64 : TY_FLOAT32;
  st->lanes = ty_loops_of(launch)->typed[dtype].lanes;
  st->is_in_place = launch->runs_often && (pool->mode == TY_POOL_MAX || pool->mode == TY_POOL_AVERAGE) &&
                    has_channels_last(x, dtype, st->lanes);
  pool->pixel_step = st->is_in_place ? x->shape.dims[1] / st->lanes : 1;
  if (st->is_in_place) ty_layout_pack_in_order(launch->outputs, TY_CHANNELS_LAST);
  for (int slot = pool->mode == TY_UNPOOL_AVERAGE; slot < launch->input_count && !st->is_in_place; slot++)
    ty_want_packed(&launch->inputs[slot], dtype);
  if (pool->mode != TY_POOL_POSITIONS) launch->outputs->dtype = dtype;

  st->planes = ty_count_between(small, 0, small->rank - 2);
  split_planes(st);
  int64_t row_pixels = pool->width * pool->window[0].stride * ty_max(pool->pixel_step, 1);
  st->band_rows = unpools(pool) ? st->small_height : ty_min(st->small_height, ty_ceil_div(BAND_PIXELS, row_pixels));
  st->bands = ty_ceil_div(st->small_height, st->band_rows);
  st->tasks = ty_ceil_div(st->planes, st->lanes) * st->bands;
  if (st->is_in_place) return TY_OK;
  int64_t reach =
      unpools(pool) ? pool->height : (st->band_rows - 1) * pool->window[0].stride + ty_window_span(pool->window);
  int64_t large_pixels = ty_min(reach, pool->height) * pool->width, pixel_size = st->lanes * ty_width(dtype);
  ty_scratch_take(&st->worker_size, large_pixels, pixel_size);
  st->small_offset = ty_scratch_take(&st->worker_size, st->band_rows * pool->small_width, pixel_size);
  st->spread_offset = ty_scratch_take(&st->worker_size, unpools(pool) ? large_pixels : 0, pixel_size);
  if (st->tasks) ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->worker_size);
  return TY_OK;
}

/* Some rows of some planes of a packed tensor. */
typedef struct band {
  int64_t first_plane, planes, first_row, rows;
} band;

/* Copies a band from a tensor into pixels, or back if it is the result. */
static void exchange(const ty_launch *launch, const ty_layout *tensor, band b, void *pixels, ty_poller *poller) {
  const state *st = launch->state;
  int64_t plane = ty_count(&tensor->shape) / st->planes, width = ty_dim_at(&tensor->shape, -1), count = b.rows * width;
  char *data = ty_element_at(tensor, b.first_plane * plane + b.first_row * width);
  if (tensor == launch->outputs) {
    ty_copy_block(launch, tensor->dtype, (ty_block){data, plane, 1}, (ty_block){pixels, 1, st->lanes}, b.planes, count,
                  poller);
  } else {
    if (b.planes < st->lanes) ty_clear(pixels, (size_t)(count * st->lanes * ty_width(tensor->dtype)), poller);
    ty_copy_block(launch, tensor->dtype, (ty_block){pixels, st->lanes, 1}, (ty_block){data, 1, plane}, count, b.planes,
                  poller);
  }
}

static void choose_band(const state *st, ty_pool *pool, int64_t number) {
  pool->first_row = number * st->band_rows;
  pool->end_row = ty_min(pool->first_row + st->band_rows, st->small_height);
  pool->first_large_row = ty_max(0, pool->first_row * pool->window->stride - pool->window->before);
}

static void run_in_place(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  const ty_layout *x = launch->inputs, *out = launch->outputs;
  ty_pool pool = st->pool;
  pool.poller = &worker->poller;
  for (int64_t task = begin; task < end && pool.poller->reason == TY_OK; task++) {
    int64_t channel = task % pool.pixel_step * st->lanes, image = task / pool.pixel_step / st->bands;
    choose_band(st, &pool, task / pool.pixel_step % st->bands);
    pool.large = ty_element_at(x, image * x->strides[0] + pool.first_large_row * x->strides[2] + channel);
    pool.small = ty_element_at(out, image * out->strides[0] + pool.first_row * out->strides[2] + channel);
    ty_loops_of(launch)->typed[x->dtype].pool(&pool);
  }
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  ty_dtype dtype = launch->inputs[launch->input_count - 1].dtype;
  char *scratch = (char *)launch->scratch + worker->number * st->worker_size;
  ty_pool pool = st->pool;
  pool.large = scratch, pool.small = scratch + st->small_offset, pool.spread = scratch + st->spread_offset;
  pool.poller = &worker->poller;
  for (int64_t task = begin; task < end && pool.poller->reason == TY_OK; task++) {
    int64_t first_plane = task / st->bands * st->lanes, planes = ty_min(st->lanes, st->planes - first_plane);
    choose_band(st, &pool, task % st->bands);
    int64_t reach = (pool.end_row - 1) * pool.window->stride - pool.window->before + ty_window_span(pool.window);
    band small = {first_plane, planes, pool.first_row, pool.end_row - pool.first_row};
    band large = {first_plane, planes, pool.first_large_row,
                  unpools(&pool) ? pool.height : ty_min(reach, pool.height) - pool.first_large_row};

    if (pool.mode != TY_UNPOOL_AVERAGE) exchange(launch, &launch->inputs[0], large, scratch, pool.poller);
    if (unpools(&pool)) {
      exchange(launch, &launch->inputs[1], small, pool.small, pool.poller);
      ty_clear(pool.spread, st->worker_size - st->spread_offset, pool.poller);
    }
    ty_loops_of(launch)->typed[dtype].pool(&pool);
    exchange(launch, launch->outputs, unpools(&pool) ? large : small, unpools(&pool) ? pool.spread : pool.small,
             pool.poller);
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  double taps =
      (double)(st->band_rows * st->pool.small_width) * (double)(st->pool.window[0].size * st->pool.window[1].size);
  return ty_parallel(launch, st->tasks, 100 + 2 * taps, st->is_in_place ? run_in_place : run_tasks, launch);
}

const ty_kernel ty_cpu_pool_kernel = {.prepare = prepare, .run = run};
