/* Filling and padding with one value, eagerly. A plan takes their decompositions, which it can fold and fuse. */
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

static ty_status prepare_pad(ty_launch *launch) {
  if (TY_ATTR(launch, "mode").integer != TY_PAD_CONSTANT)
    return ty_fail(TY_UNIMPLEMENTED, "the kernel pads only with a constant");
  return prepare(launch, &launch->inputs[2]);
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
