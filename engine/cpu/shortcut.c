/* Small float arithmetic, straight to its loop. The dispatcher's checks and a kernel's preparation take ten times as
 * long as such an op. This gives what they would, or declines, and then they give the result or the error. */
#include "core/runtime.h"
#include "core/tensor.h"
#include "cpu/cpu.h"
#include "cpu/kernels.h"

enum { MOST_ELEMENTS = 16384, TEST_BLOCK = 512 };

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

static void run_test(const ty_loops *loops, ty_dtype dtype, ty_element_loop *loop, uint8_t *out, const void **operands,
                     unsigned scalars, int64_t count) {
  double block[TEST_BLOCK];
  for (int64_t done = 0; done < count; done += TEST_BLOCK) {
    loop(block, operands, scalars, ty_min(TEST_BLOCK, count - done));
    loops->convert[dtype][TY_BOOL](out + done, block, ty_min(TEST_BLOCK, count - done));
    for (int slot = 0; slot < 2 && done + TEST_BLOCK < count; slot++)
      if (operands[slot] && !(scalars >> slot & 1))
        operands[slot] = (char *)operands[slot] + TEST_BLOCK * ty_width(dtype);
  }
}

bool ty_cpu_shortcut(const ty_call *call, ty_tensor **out) {
  const ty_element_row *row = (const ty_element_row *)call->op->element;
  ty_device *cpu = ty_runtime_cpu(call->runtime);
  if (row->domain > TY_TEST || call->input_count != call->op->input_count || call->output_count != 1 || call->donated ||
      (call->device && call->device != cpu))
    return false;
  const ty_layout *layout = common_layout(call, cpu);
  if (!layout || (layout->dtype != TY_FLOAT32 && layout->dtype != TY_FLOAT64)) return false;
  int64_t count = dense_count(layout);
  ty_buffer *buffer;
  if (count == 0 || count > MOST_ELEMENTS || ty_runtime_check(call->runtime) != TY_OK ||
      ty_buffer_new(cpu, &buffer, (size_t)(count * (row->domain == TY_TEST ? 1 : ty_width(layout->dtype)))) != TY_OK)
    return false;
  *out = ty_first_tensor(buffer, layout);

  const ty_loops *loops = &((const ty_cpu *)cpu->context)->loops;
  const void *operands[3] = {NULL};
  double numbers[3];
  unsigned scalars = 0;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    operands[slot] = input->is_number ? &numbers[slot] : input->layout.data;
    if (input->is_number) loops->convert[input->layout.dtype][layout->dtype](&numbers[slot], input->layout.data, 1);
    scalars |= (unsigned)input->is_number << slot;
  }
  ty_element_loop *loop = loops->typed[layout->dtype].element[row->described.code];
  if (row->domain == TY_TEST) {
    (*out)->layout.dtype = TY_BOOL;
    run_test(loops, layout->dtype, loop, buffer->data, operands, scalars, count);
  } else {
    loop(buffer->data, operands, scalars, count);
  }
  return true;
}
