#include "mock_device.h"

static void copy_inverted(void *to, const void *from, size_t size) {
  for (size_t i = 0; i < size; i++) ((uint8_t *)to)[i] = (uint8_t) ~((const uint8_t *)from)[i];
}

/* Element `index` of the input as broadcast to `shape`. */
static float load(const ty_layout *input, const ty_shape *shape, int64_t index) {
  int64_t offset = 0, element = 0, size = (int64_t)ty_dtype_size(input->dtype);
  for (int axis = input->shape.rank - 1, outer = shape->rank - 1; axis >= 0; index /= shape->dims[outer--], axis--)
    if (input->shape.dims[axis] != 1) offset += index % shape->dims[outer] * input->strides[axis];
  copy_inverted(&element, (char *)input->data + offset * size, size);
  return (float)ty_number_real(ty_number_load(input->dtype, &element));
}

static void store(void *data, int64_t index, float value) {
  copy_inverted((float *)data + index, &value, sizeof value);
}

/* ---- Kernels ---- */

static ty_status prepare_elementwise(ty_launch *launch) {
  if (launch->outputs->dtype != TY_FLOAT32) return ty_fail(TY_UNIMPLEMENTED, "only float32");
  for (int slot = 0; slot < launch->input_count; slot++)
    if (ty_layout_is_packed(&launch->inputs[slot])) launch->reusable[0] |= 1U << slot;
  if (strcmp(launch->op->name, "mul") == 0) launch->host_inputs = launch->host_scalars;
  return TY_OK;
}

static float operand(const ty_launch *launch, int slot, int64_t index) {
  const ty_layout *input = &launch->inputs[slot];
  if (launch->host_inputs >> slot & 1) return (float)ty_number_real(ty_number_load(input->dtype, input->data));
  return load(input, &launch->outputs->shape, index);
}

static ty_status run_elementwise(const ty_launch *launch) {
  const ty_shape *shape = &launch->outputs->shape;
  ((mock *)launch->device)->runs++;
  for (int64_t i = 0; i < ty_shape_count(shape); i++) {
    float a = operand(launch, 0, i), b = launch->input_count > 1 ? operand(launch, 1, i) : 1;
    store(launch->outputs->data, i, strcmp(launch->op->name, "add") == 0 ? a + b : a * b);
  }
  return TY_OK;
}

static ty_status prepare_mirror(ty_launch *launch) {
  ty_layout_pack(&launch->inputs[0]);
  launch->scratch_size = ty_shape_count(&launch->inputs[0].shape) * sizeof(float);
  launch->reusable_as_scratch = 1U << 0;
  launch->host_inputs = launch->host_outputs = 1U << 1;
  return TY_OK;
}

static ty_status run_mirror(const ty_launch *launch) {
  const ty_layout *x = &launch->inputs[0];
  const float *factor = launch->inputs[1].data;
  float *total = launch->outputs[1].data;
  int64_t count = ty_shape_count(&x->shape);
  ty_layout scaled = *x;
  scaled.data = launch->scratch;
  *total = 0;
  for (int64_t i = 0; i < count; i++) store(scaled.data, i, *factor * load(x, &x->shape, i));
  for (int64_t i = 0; i < count; i++) {
    store(launch->outputs[0].data, count - 1 - i, load(&scaled, &x->shape, i));
    *total += load(&scaled, &x->shape, i);
  }
  return launch->stream == launch->device ? TY_OK : ty_fail(TY_INTERNAL, "not the device's stream");
}

static ty_status infer_mirror(const ty_call *call, ty_layout *outputs) {
  outputs[0] = (ty_layout){.dtype = TY_FLOAT32, .shape = *ty_tensor_shape(call->inputs[0])};
  outputs[1] = (ty_layout){.dtype = TY_FLOAT32};
  return TY_OK;
}

static const ty_op mirror = {"mirror", "", TY_INPUT_DEFS({"x", 0}, {"factor", 0}), .output_count = 2,
                             .infer = infer_mirror};

static const ty_kernel *find_kernel(void *context, const ty_op *op) {
  static const ty_kernel elementwise = {.prepare = prepare_elementwise, .run = run_elementwise};
  static const ty_kernel mirroring = {.prepare = prepare_mirror, .run = run_mirror};
  (void)context;
  if (strcmp(op->name, "mirror") == 0) return &mirroring;
  return strcmp(op->name, "add") == 0 || strcmp(op->name, "mul") == 0 || strcmp(op->name, "clone") == 0 ? &elementwise
                                                                                                        : NULL;
}

/* ---- The device ---- */

static void *allocate(void *context, size_t size) {
  mock *m = context;
  if (m->is_full) return NULL;
  m->blocks++;
  return malloc(size);
}

static void release(void *context, void *block, size_t size) {
  (void)size;
  ((mock *)context)->blocks--;
  free(block);
}

static ty_status copy(void *context, ty_direction direction, void *to, const void *from, size_t size) {
  mock *m = context;
  if (m->refuses_copies) return ty_fail(TY_DATA_LOSS, "the link is down");
  if (direction == TY_WITHIN_DEVICE) memcpy(to, from, size), m->inner_copies++;
  else copy_inverted(to, from, size), ++*(direction == TY_TO_DEVICE ? &m->uploads : &m->downloads);
  return TY_OK;
}

static void *stream(void *context) { return context; }

static ty_status synchronize(void *context) {
  ((mock *)context)->waits++;
  return TY_OK;
}

static ty_status order(void *context, void *earlier, void *later) {
  mock *m = context;
  m->earlier = earlier, m->later = later;
  return TY_OK;
}

static void destroy(void *context) {
  mock *m = context;
  assert_int_equal(0, m->blocks);
  m->destructions++;
}

const ty_device_def mock_def = {TY_PLUGIN_VERSION, "inverted memory",  allocate, release, copy, find_kernel, stream,
                                synchronize,       .destroy = destroy, order};

void add_mock(ty_runtime *rt, const char *name, mock *m) {
  *m = (mock){0};
  if (!ty_op_find(rt, "mirror")) assert_ok(ty_op_register(rt, &mirror, 1));
  assert_ok(ty_device_register(rt, name, &mock_def, m));
  assert_ok(ty_device_find(rt, &m->device, name));
}
