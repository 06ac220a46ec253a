/* Filling a tensor, its margins or a triangle of it, eagerly. A plan takes the decompositions, which it folds and
 * fuses.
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

static int64_t pad_mode(const ty_launch *launch) { return TY_ATTR(launch, "mode").integer; }

static ty_status prepare_pad(ty_launch *launch) {
  if (pad_mode(launch) == TY_PAD_CIRCULAR) return ty_fail(TY_UNIMPLEMENTED, "the kernel does not wrap around");
  TY_TRY(prepare(launch, &launch->inputs[2]));
  ty_follow_inputs(launch, 1);
  return TY_OK;
}

static ty_layout cut(ty_layout layout, int axis, int64_t first, int64_t length) {
  layout.shape.dims[axis] = length;
  layout.data = ty_element_at(&layout, first * layout.strides[axis]);
  return layout;
}

/* Fills `length` slices of a window from `first` on. `edge` is the nearest that x has. */
static ty_status fill_margin(const ty_launch *launch, const ty_layout *window, int axis, int64_t first, int64_t length,
                             int64_t edge) {
  if (length == 0) return TY_OK;
  ty_layout margin = cut(*window, axis, first, length);
  const ty_layout *value = &launch->inputs[2];
  if (pad_mode(launch) == TY_PAD_CONSTANT)
    return value->data ? ty_cpu_copy(launch, &margin, value) : fill_with(launch, &margin, 0);
  bool reflects = pad_mode(launch) == TY_PAD_REFLECT;
  ty_layout source = cut(*window, axis, reflects ? 2 * edge - first : edge, length);
  source.strides[axis] *= reflects ? -1 : 0;
  return ty_cpu_copy(launch, &margin, &source);
}

/* Each axis is cut down to the place of x. Then each in turn, from the last, grows back by its two margins. */
static ty_status run_pad(const ty_launch *launch) {
  ty_ints pads;
  ty_layout_read_ints(&launch->inputs[1], &pads);
  const int64_t *lengths = launch->inputs->shape.dims;
  ty_layout window = *launch->outputs;
  for (int64_t axis = 0; axis < pads.count / 2; axis++)
    window = cut(window, (int)axis, pads.values[2 * axis], lengths[axis]);
  TY_TRY(ty_cpu_copy(launch, &window, launch->inputs));
  for (int axis = pads.count / 2 - 1, place = 2 * axis; axis >= 0; axis--, place -= 2) {
    int64_t before = pads.values[place], after = pads.values[place + 1], end = before + lengths[axis];
    window = cut(window, axis, -before, end + after);
    TY_TRY(fill_margin(launch, &window, axis, 0, before, before));
    TY_TRY(fill_margin(launch, &window, axis, end, after, end - 1));
  }
  return TY_OK;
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
    int64_t split = ty_max(0, ty_min(row + diagonal + is_lower, columns)) * width;
    int64_t kept = is_lower ? split : size - split, start = is_lower ? 0 : split;
    if (out != x) memcpy(out + start, x + start, (size_t)kept);
    memset(out + (is_lower ? split : 0), 0, (size_t)(size - kept));
    if (++row == rows) row = 0;
  }
}

static ty_status run_triangle(const ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  int64_t columns = shape->dims[shape->rank - 1];
  return ty_parallel(launch, columns ? ty_count(shape) / columns : 0, 10 + 0.1 * (double)columns, cut_rows, launch);
}

const ty_kernel ty_cpu_triangle_kernel = {.prepare = prepare_triangle, .run = run_triangle};
