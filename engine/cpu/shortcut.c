/* Small arithmetic, copies and conversions, straight to their loops. The dispatcher's checks and a kernel's
 * preparation take ten times as long as such an op. This gives what they would, or declines, and then they give the
 * result or the error. */
#include "core/runtime.h"
#include "core/tensor.h"
#include "cpu/cpu.h"
#include "cpu/kernels.h"

enum { MOST_ELEMENTS = 16384 };

/* The input whose layout all that are not numbers have. */
static const ty_layout *common_layout(const ty_call *call, const ty_device *cpu) {
  const ty_layout *common = NULL;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    if (!input || !input->buffer || input->buffer->device != cpu || input->buffer->is_revoked) return NULL;
    const ty_layout *own = &input->layout;
    if (input->is_number || own == common) continue;
    if (!common) common = own;
    else if (own->dtype != common->dtype || !ty_shape_equal(&own->shape, &common->shape) ||
             !ty_layout_same_strides(own, common))
      return NULL;
  }
  return common;
}

/* 0 unless the elements fill one stretch of memory. */
static int64_t dense_count(const ty_layout *layout) {
  int64_t count = 1;
  bool is_packed = true;
  for (int axis = layout->shape.rank - 1; axis >= 0; count *= layout->shape.dims[axis--])
    is_packed &= layout->strides[axis] == count;
  return is_packed || ty_layout_is_dense(layout) ? count : 0;
}

static const ty_loops *loops_of(const ty_device *cpu) { return &((const ty_cpu *)cpu->context)->loops; }

/* A tensor with the shape and strides of a dense layout, or null. */
static ty_tensor *allocate_like(const ty_call *call, const ty_layout *layout, int64_t count, ty_dtype dtype) {
  ty_buffer *buffer;
  if (count == 0 || count > MOST_ELEMENTS || ty_runtime_check(call->runtime) != TY_OK ||
      ty_buffer_new(ty_runtime_cpu(call->runtime), &buffer, (size_t)(count * ty_width(dtype))) != TY_OK)
    return NULL;
  ty_tensor *tensor = ty_first_tensor(buffer, layout);
  tensor->layout.dtype = dtype;
  return tensor;
}

static ty_tensor *copy(const ty_call *call, const ty_loops *loops, const ty_layout *layout) {
  int64_t count = ty_count(&layout->shape);
  bool is_packed = ty_layout_is_packed(layout), is_few = layout->shape.rank <= 2 && count <= TY_FEW_TO_COPY;
  ty_tensor *out = is_packed || is_few ? allocate_like(call, layout, count, layout->dtype) : NULL;
  if (!out) return NULL;
  ty_layout_pack(&out->layout);
  if (is_packed) memcpy(out->layout.data, layout->data, ty_layout_size(layout));
  else ty_copy_few(loops, &out->layout, layout);
  return out;
}

/* clone's result is row-major, and astype's lies as its input does. */
static ty_tensor *convert(const ty_call *call, const ty_loops *loops, const ty_layout *layout) {
  int64_t dtype = call->attrs[0].integer;
  bool is_clone = call->op->element->code == TY_ELEMENT_clone;
  if (is_clone && (dtype == TY_NO_DTYPE || dtype == layout->dtype)) return copy(call, loops, layout);
  if (!ty_dtype_is_valid(dtype) || (is_clone && !ty_layout_is_packed(layout))) return NULL;
  ty_convert_loop *loop = loops->convert[layout->dtype][dtype];
  int64_t count = dense_count(layout);
  ty_tensor *out = loop ? allocate_like(call, layout, count, (ty_dtype)dtype) : NULL;
  if (out) loop(out->layout.data, layout->data, count);
  return out;
}

/* Whether a number leaves the dtype of the arithmetic as it is. */
static bool fits(const ty_layout *number, ty_dtype dtype) {
  if (ty_is_float(dtype)) return true;
  return dtype != TY_BOOL && !ty_is_float(number->dtype) &&
         ty_dtype_holds(dtype, ty_number_load(number->dtype, number->data));
}

static ty_tensor *compute(const ty_call *call, const ty_loops *loops, const ty_layout *layout, ty_domain domain) {
  const ty_typed_loops *typed = &loops->typed[layout->dtype];
  ty_element_loop *loop = (domain == TY_TEST ? typed->test : typed->element)[call->op->element->code];
  if (!loop || (domain == TY_NUMERIC && layout->dtype == TY_BOOL)) return NULL;
  const void *operands[3] = {NULL};
  double numbers[3];
  unsigned scalars = 0;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_layout *input = &call->inputs[slot]->layout;
    operands[slot] = input->data;
    if (!call->inputs[slot]->is_number) continue;
    if (!fits(input, layout->dtype)) return NULL;
    loops->convert[input->dtype][layout->dtype](&numbers[slot], input->data, 1);
    operands[slot] = &numbers[slot];
    scalars |= 1U << slot;
  }
  int64_t count = dense_count(layout);
  ty_tensor *out = allocate_like(call, layout, count, domain == TY_TEST ? TY_BOOL : layout->dtype);
  if (!out || !loop(out->layout.data, operands, scalars, count)) return out;
  ty_tensor_release(out); /* the loop refused a value */
  return NULL;
}

bool ty_cpu_shortcut(const ty_call *call, ty_tensor **out) {
  ty_domain domain = ((const ty_element_row *)call->op->element)->domain;
  const ty_device *cpu = ty_runtime_cpu(call->runtime);
  if (domain == TY_SELECT || call->input_count != call->op->input_count || call->output_count != 1 || call->donated ||
      (call->device && call->device != cpu))
    return false;
  const ty_layout *layout = common_layout(call, cpu);
  ty_tensor *result = !layout                ? NULL
                      : domain == TY_CONVERT ? convert(call, loops_of(cpu), layout)
                                             : compute(call, loops_of(cpu), layout, domain);
  if (result) *out = result;
  return result != NULL;
}
