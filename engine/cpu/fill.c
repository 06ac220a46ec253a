/* Filling all or part of a tensor with one value, eagerly. A plan takes the decompositions, which it folds and fuses.
 */
#include "core/tensor.h"
#include "cpu/kernels.h"
#include "ops/rules.h"

/* The value is null for an op that has none. */
static ty_status prepare(ty_launch *launch, ty_layout *value) {
  if (launch->runs_often) return ty_fail(TY_UNIMPLEMENTED, "a plan takes the decomposition");
  if (value && value->shape.rank > 0) return ty_fail(TY_UNIMPLEMENTED, "the kernel fills only with a scalar");
  if (value) ty_want_dtype(value, launch->outputs->dtype);
  return TY_OK;
}

static ty_status fill_with(const ty_launch *launch, const ty_layout *window, int number) {
  uint64_t element;
  TY_TRY(ty_number_store(TY_INTEGER(number), window->dtype, &element));
  return ty_cpu_copy(launch, window, &(ty_layout){.dtype = window->dtype, .data = &element});
}

static ty_status prepare_full(ty_launch *launch) { return prepare(launch, &launch->inputs[1]); }
static ty_status prepare_number(ty_launch *launch) { return prepare(launch, NULL); }
static ty_status run_full(const ty_launch *launch) { return ty_cpu_copy(launch, launch->outputs, &launch->inputs[1]); }
static ty_status run_zeros(const ty_launch *launch) { return fill_with(launch, launch->outputs, 0); }
static ty_status run_ones(const ty_launch *launch) { return fill_with(launch, launch->outputs, 1); }

const ty_kernel ty_cpu_full_kernel = {.prepare = prepare_full, .run = run_full};
const ty_kernel ty_cpu_zeros_kernel = {.prepare = prepare_number, .run = run_zeros};
const ty_kernel ty_cpu_ones_kernel = {.prepare = prepare_number, .run = run_ones};

static ty_status run_eye(const ty_launch *launch) {
  const ty_layout *out = launch->outputs;
  ty_layout diagonal = {.dtype = out->dtype, .data = out->data, .strides = {out->shape.dims[1] + 1}};
  diagonal.shape = (ty_shape){1, {ty_min(out->shape.dims[0], out->shape.dims[1])}};
  TY_TRY(fill_with(launch, out, 0));
  return fill_with(launch, &diagonal, 1);
}

const ty_kernel ty_cpu_eye_kernel = {.prepare = prepare_number, .run = run_eye};

/* ---- pad ---- */

static ty_status prepare_pad(ty_launch *launch) {
  if (TY_ATTR(launch, "mode").integer != TY_PAD_CONSTANT)
    return ty_fail(TY_UNIMPLEMENTED, "the kernel pads only with a constant");
  TY_TRY(prepare(launch, &launch->inputs[2]));
  ty_follow_inputs(launch, 1);
  return TY_OK;
}

static ty_status fill_margin(const ty_launch *launch, const ty_layout *margin) {
  const ty_layout *value = &launch->inputs[2];
  return value->data ? ty_cpu_copy(launch, margin, value) : fill_with(launch, margin, 0);
}

/* Each axis in turn has its two margins filled and cut off, which leaves the place of x. */
static ty_status run_pad(const ty_launch *launch) {
  ty_layout window = *launch->outputs;
  ty_ints pads;
  ty_layout_read_ints(&launch->inputs[1], &pads);
  for (int axis = 0, place = 0; place < pads.count; axis++, place += 2) {
    int64_t before = pads.values[place], length = launch->inputs->shape.dims[axis];
    ty_layout margin = window;
    margin.shape.dims[axis] = before;
    if (before) TY_TRY(fill_margin(launch, &margin));
    margin.shape.dims[axis] = pads.values[place + 1];
    margin.data = ty_element_at(&window, (before + length) * window.strides[axis]);
    if (pads.values[place + 1]) TY_TRY(fill_margin(launch, &margin));
    window.shape.dims[axis] = length;
    window.data = ty_element_at(&window, before * window.strides[axis]);
  }
  return ty_cpu_copy(launch, &window, launch->inputs);
}

const ty_kernel ty_cpu_pad_kernel = {.prepare = prepare_pad, .run = run_pad};

/* ---- tril and triu ---- */

static ty_status prepare_triangle(ty_launch *launch) {
  TY_TRY(prepare(launch, NULL));
  TY_TRY(ty_check_row(launch->inputs->shape.dims[launch->inputs->shape.rank - 1], TY_LONGEST_ROW));
  ty_layout_pack(launch->inputs);
  launch->reusable[0] = 1;
  return TY_OK;
}

/* Each row is cut in two, of which one part is kept and the other cleared. */
static void cut_rows(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const ty_shape *shape = &launch->inputs->shape;
  int64_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
  int64_t diagonal = ty_max(-rows, ty_min(TY_ATTR(launch, "diagonal").integer, columns));
  int64_t width = ty_width(launch->inputs->dtype), size = columns * width, row = begin % rows;
  bool is_lower = ty_launch_is(launch, "tril");
  for (int64_t number = begin; number < end && !ty_poll(&worker->poller, 10 + (double)columns); number++) {
    char *out = (char *)launch->outputs->data + number * size, *x = (char *)launch->inputs->data + number * size;
    int64_t cut = ty_max(0, ty_min(row + diagonal + is_lower, columns)) * width;
    int64_t kept = is_lower ? cut : size - cut, start = is_lower ? 0 : cut;
    if (out != x) memcpy(out + start, x + start, (size_t)kept);
    memset(out + (is_lower ? cut : 0), 0, (size_t)(size - kept));
    if (++row == rows) row = 0;
  }
}

static ty_status run_triangle(const ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  int64_t columns = shape->dims[shape->rank - 1];
  return ty_parallel(launch, columns ? ty_count(shape) / columns : 0, 10 + 0.1 * (double)columns, cut_rows, launch);
}

const ty_kernel ty_cpu_triangle_kernel = {.prepare = prepare_triangle, .run = run_triangle};
