/* Reading and writing at positions. take is gather with positions that repeat along x's other axes, so one walk over
 * what is taken serves both. A write checks every position, sorts them, and only then writes, if none was bad. */
#include "moving.h"
#include "sorting.h"

#include "kernels/index.h"

enum { X, POSITIONS, VALUES, MOST_VERDICTS = 256 };

/* What is taken, and the strides in bytes of x and the positions over it. Its axes from `first` to before `end` are
 * those of a line: the ones that stand for the axis of x. */
typedef struct geometry {
  ty_shape taken;
  int first, end;
  int64_t x[TY_MAX_RANK], positions[TY_MAX_RANK], axis_stride;
} geometry;

typedef struct state {
  CUfunction move, check, copy;
  gpu_sorter sorter;
  size_t verdicts;
} state;

static bool moves_slices(const ty_launch *launch) {
  return gpu_launch_is(launch, "take") || gpu_launch_is(launch, "put") || gpu_launch_is(launch, "put_add");
}

static geometry geometry_of(const ty_launch *launch, const ty_layout *x) {
  const ty_layout *positions = &launch->inputs[POSITIONS];
  bool slices = moves_slices(launch);
  int axis = gpu_axis(launch, x->shape.rank), line_rank = slices ? positions->shape.rank : 1;
  geometry g = {.taken.rank = x->shape.rank - 1 + line_rank, .first = axis, .end = axis + line_rank};
  g.axis_stride = x->strides[axis] * gpu_width(x->dtype);
  for (int i = 0; i < g.taken.rank; i++) {
    bool is_in_line = i >= g.first && i < g.end;
    int in_x = i < g.first ? i : i + 1 - line_rank, in_positions = slices ? i - g.first : i;
    g.taken.dims[i] = is_in_line || !slices ? positions->shape.dims[in_positions] : x->shape.dims[in_x];
    if (!is_in_line) g.x[i] = x->strides[in_x] * gpu_width(x->dtype);
    if (is_in_line || !slices) g.positions[i] = positions->strides[in_positions] * gpu_width(positions->dtype);
  }
  return g;
}

static int64_t axis_length(const ty_launch *launch) {
  const ty_shape *x = &launch->inputs[X].shape;
  return x->dims[gpu_axis(launch, x->rank)];
}

static index_positions positions_of(const ty_launch *launch) {
  ty_dtype dtype = launch->inputs[POSITIONS].dtype;
  return (index_positions){.source = gpu_source_of(launch, POSITIONS),
                           .width = gpu_width(dtype),
                           .is_signed = ty_dtype_kind(dtype) == TY_KIND_SIGNED,
                           .origin = TY_ATTR(launch, "origin").integer,
                           .from_end = TY_ATTR(launch, "from_end").integer,
                           .length = axis_length(launch),
                           .reporter = gpu_reporter_of(launch, NULL)};
}

/* ---- Checking: the positions become items, one line after another ---- */

/* The items' shape, with the line's axes last, and the positions' strides over it. Along another axis where the
 * positions repeat, one line serves for all. */
static ty_layout lines_of(const ty_launch *launch, const geometry *g) {
  ty_layout lines = {.shape.rank = g->taken.rank};
  bool has_none = ty_shape_count(&launch->inputs[POSITIONS].shape) == 0;
  for (int i = 0; i < g->taken.rank; i++) {
    bool is_in_line = i >= g->first && i < g->end;
    int to = i < g->first ? i : is_in_line ? i + g->taken.rank - g->end : i + g->first - g->end;
    lines.shape.dims[to] = is_in_line || g->positions[i] || has_none ? g->taken.dims[i] : 1;
    lines.strides[to] = g->positions[i];
  }
  return lines;
}

static ty_shape line_shape(const geometry *g) {
  ty_shape line = {.rank = g->end - g->first};
  memcpy(line.dims, g->taken.dims + g->first, (size_t)line.rank * sizeof *line.dims);
  return line;
}

static int64_t verdict_count(const state *s) {
  return gpu_min(gpu_blocks_for(s->sorter.rows * s->sorter.length), MOST_VERDICTS);
}

static ty_status prepare_check(ty_launch *launch, state *s) {
  geometry g = geometry_of(launch, &launch->inputs[X]);
  ty_shape lines = lines_of(launch, &g).shape, line = line_shape(&g);
  int64_t length = ty_shape_count(&line);
  s->sorter = (gpu_sorter){.rows = length ? ty_shape_count(&lines) / length : 0,
                           .length = length,
                           .k = length,
                           .is_wide = gpu_max(length, axis_length(launch)) > UINT32_MAX};
  TY_TRY(gpu_prepare_sorter(launch, &s->sorter));
  s->verdicts = gpu_claim_scratch(launch, MOST_VERDICTS, sizeof(int32_t));
  return gpu_kernel(launch, &s->check, "read_at.cu", "check_positions", "WIDE=%d", s->sorter.is_wide);
}

static ty_status check(const ty_launch *launch, const geometry *g) {
  const state *s = launch->state;
  ty_layout lines = lines_of(launch, g);
  check_params p = {.positions = positions_of(launch),
                    .items = (char *)launch->scratch + s->sorter.unsorted,
                    .verdicts = (int32_t *)((char *)launch->scratch + s->verdicts),
                    .count = ty_shape_count(&lines.shape),
                    .line_length = gpu_divider_of(s->sorter.length),
                    .walk = gpu_walk_of(&lines.shape, NULL, NULL, lines.strides)};
  return GPU_LAUNCH(launch, s->check, verdict_count(s), p);
}

/* ---- take and gather ---- */

/* Reading checks the positions as it goes, unless there is nothing to read. */
static bool reads_nothing(const ty_launch *launch) { return ty_shape_count(&launch->outputs->shape) == 0; }

static ty_status prepare_read(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  launch->host_inputs = launch->host_scalars & 1U << POSITIONS;
  if (reads_nothing(launch)) return prepare_check(launch, s);
  return gpu_kernel(launch, &s->move, "read_at.cu", "read_at", "WIDE=%d", false);
}

static ty_status run_read(const ty_launch *launch) {
  const ty_layout *x = &launch->inputs[X], *out = launch->outputs;
  geometry g = geometry_of(launch, x);
  if (reads_nothing(launch)) return check(launch, &g);
  int64_t taken[TY_MAX_RANK];
  gpu_byte_strides(out, &g.taken, taken);
  read_params p = {positions_of(launch), x->data, out->data, .axis_stride = g.axis_stride,
                   .walk = gpu_walk_of(&g.taken, g.x, taken, g.positions)};
  p.width = gpu_widen_walk(&p.walk, gpu_width(x->dtype), (uintptr_t)p.x | (uintptr_t)p.out | (uint64_t)p.axis_stride);
  p.count = gpu_walk_count(&p.walk);
  return GPU_LAUNCH(launch, ((const state *)launch->state)->move, gpu_blocks_for(p.count), p);
}

GPU_DEFINE_KERNEL(read_at, prepare_read, run_read);

/* ---- put, put_add, scatter and scatter_add ---- */

static bool adds(const ty_launch *launch) { return strstr(launch->op->name, "_add") != NULL; }

/* Halves add in float32, so values of another dtype are not rounded to a half first. */
static ty_status prepare_adding(ty_launch *launch, state *s) {
  ty_layout *values = &launch->inputs[VALUES];
  ty_dtype dtype = launch->outputs->dtype;
  bool is_half = dtype == TY_FLOAT16 || dtype == TY_BFLOAT16;
  gpu_want_dtype(values, is_half && values->dtype != dtype ? TY_FLOAT32 : dtype);
  const char *sum = ty_dtype_kind(dtype) != TY_KIND_FLOAT ? "uint64_t" : dtype == TY_FLOAT64 ? "double" : "float";
  return gpu_kernel(launch, &s->move, "write_at.cu", "write_at", "WIDE=%d T=%s V=%s SUM=%s", s->sorter.is_wide,
                    ty_dtype_name(dtype), ty_dtype_name(values->dtype), sum);
}

static ty_status prepare_write(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  launch->host_inputs = launch->host_scalars & (1U << POSITIONS | 1U << VALUES);
  gpu_want_first_input_reused(launch);
  TY_TRY(gpu_prepare_copy(launch, &s->copy));
  TY_TRY(prepare_check(launch, s));
  if (adds(launch)) return prepare_adding(launch, s);
  gpu_want_dtype(&launch->inputs[VALUES], launch->outputs->dtype);
  return gpu_kernel(launch, &s->move, "write_at.cu", "write_at", "WIDE=%d", s->sorter.is_wide);
}

/* The strides over what is taken of items laid out as lines_of has them. */
static void item_strides(const geometry *g, int64_t *strides) {
  int64_t stride = 1;
  for (int i = g->end - 1; i >= g->first; i--) strides[i] = stride, stride *= g->taken.dims[i];
  for (int i = g->taken.rank - 1; i >= 0; i--) {
    if (i >= g->first && i < g->end) continue;
    strides[i] = g->positions[i] ? stride : 0;
    if (g->positions[i]) stride *= g->taken.dims[i];
  }
}

static ty_status write_sorted(const ty_launch *launch, const geometry *g) {
  const state *s = launch->state;
  ty_shape line = line_shape(g);
  int64_t values[TY_MAX_RANK], items[TY_MAX_RANK];
  gpu_byte_strides(&launch->inputs[VALUES], &g->taken, values);
  item_strides(g, items);
  write_params p = {.items = (char *)launch->scratch + s->sorter.sorted,
                    .verdicts = (int32_t *)((char *)launch->scratch + s->verdicts),
                    .out = launch->outputs->data,
                    .values = gpu_source_of(launch, VALUES),
                    .width = gpu_width(launch->outputs->dtype),
                    .axis_stride = g->axis_stride,
                    .verdict_count = verdict_count(s),
                    .line_length = gpu_divider_of(s->sorter.length),
                    .line = gpu_walk_of(&line, NULL, values + g->first, NULL)};
  uint64_t addresses = (uintptr_t)p.out | (uintptr_t)p.values.data | (uint64_t)p.axis_stride;
  for (int i = g->first; i < g->end; i++) addresses |= (uint64_t)values[i], values[i] = 0;
  p.walk = gpu_walk_of(&g->taken, g->x, values, items);
  if (!adds(launch)) p.width = gpu_widen_walk(&p.walk, p.width, addresses);
  p.count = gpu_walk_count(&p.walk);
  return GPU_LAUNCH(launch, s->move, gpu_blocks_for(p.count), p);
}

static ty_status run_write(const ty_launch *launch) {
  const state *s = launch->state;
  geometry g = geometry_of(launch, launch->outputs);
  TY_TRY(gpu_copy_first_input(launch, s->copy));
  TY_TRY(check(launch, &g));
  if (ty_shape_count(&g.taken) == 0) return TY_OK;
  TY_TRY(gpu_run_sorter(launch, &s->sorter, NULL));
  return write_sorted(launch, &g);
}

GPU_DEFINE_KERNEL(write_at, prepare_write, run_write);
