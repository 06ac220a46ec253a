/* Filling and padding with one value, eagerly. A plan takes their decompositions, which it can fold and fuse. */
#include "core/tensor.h"
#include "cpu/kernels.h"

enum { CONSTANT_MODE = 0 };

/* The value is the last input, if the op has one. */
static ty_status prepare(ty_launch *launch, ty_layout *value) {
  if (launch->runs_often || (value && value->shape.rank > 0)) return ty_fail(TY_UNIMPLEMENTED, "it is not one value");
  if (value) ty_want_dtype(value, launch->outputs->dtype);
  return TY_OK;
}

static ty_status fill(const ty_launch *launch, const ty_layout *window, const ty_layout *value, int otherwise) {
  uint64_t element;
  if (value && value->data) return ty_cpu_copy(launch, window, value);
  TY_TRY(ty_number_store(TY_INTEGER(otherwise), window->dtype, &element));
  return ty_cpu_copy(launch, window, &(ty_layout){.dtype = window->dtype, .data = &element});
}

static ty_layout *value_of_fill(const ty_launch *launch) {
  return launch->input_count == 2 ? &launch->inputs[1] : NULL;
}

static ty_status prepare_fill(ty_launch *launch) { return prepare(launch, value_of_fill(launch)); }

static ty_status run_fill(const ty_launch *launch) {
  bool is_ones = strncmp(launch->op->name, "ones", strlen("ones")) == 0;
  return fill(launch, launch->outputs, value_of_fill(launch), is_ones);
}

const ty_kernel ty_cpu_fill_kernel = {.prepare = prepare_fill, .run = run_fill};

static ty_status prepare_pad(ty_launch *launch) {
  if (TY_ATTR(launch, "mode").integer != CONSTANT_MODE) return ty_fail(TY_UNIMPLEMENTED, "it is not one value");
  return prepare(launch, &launch->inputs[2]);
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
    if (before) TY_TRY(fill(launch, &margin, &launch->inputs[2], 0));
    margin.shape.dims[axis] = pads.values[place + 1];
    margin.data = ty_element_at(&window, (before + length) * window.strides[axis]);
    if (pads.values[place + 1]) TY_TRY(fill(launch, &margin, &launch->inputs[2], 0));
    window.shape.dims[axis] = length;
    window.data = ty_element_at(&window, before * window.strides[axis]);
  }
  return ty_cpu_copy(launch, &window, launch->inputs);
}

const ty_kernel ty_cpu_pad_kernel = {.prepare = prepare_pad, .run = run_pad};
