/* Elementwise programs, printed from the op table's own expressions. The source depends only on the steps and the
 * dtypes: shapes, strides and the host's scalars are parameters. */
#include "gpu.h"

enum { SLOTS = TY_MAX_PROGRAM_INPUTS + TY_MAX_PROGRAM_OUTPUTS };
#include "kernels/elementwise.h"

typedef struct state {
  CUfunction function;
  elementwise_params params; /* only as far as the slots in use */
} state;

static size_t params_size(const ty_launch *launch) {
  return offsetof(elementwise_params, slots) +
         (size_t)(launch->input_count + launch->output_count) * sizeof(elementwise_slot);
}

/* ---- The source ---- */

/* Signed overflow is undefined, so arithmetic that neither orders nor calls anything is done without a sign. */
static const char *arithmetic_type(ty_dtype dtype, const char *expression) {
  if (ty_dtype_kind(dtype) == TY_KIND_FLOAT) return dtype == TY_FLOAT64 ? "double" : "float";
  bool is_wide = ty_dtype_size(dtype) == sizeof(int64_t);
  bool has_sign = ty_dtype_kind(dtype) == TY_KIND_SIGNED && strpbrk(expression, "<>(");
  return has_sign ? is_wide ? "int64_t" : "int32_t" : is_wide ? "uint64_t" : "uint32_t";
}

static void print_step(gpu_text *text, const ty_step *step, int result) {
  const ty_element *element = step->op->element;
  const char *expression = ty_dtype_kind(step->operand_dtype) == TY_KIND_FLOAT ? element->real : element->integer;
  gpu_print(text, " \\\n  /* %s of %s */", step->op->name, ty_dtype_name(step->operand_dtype));
  gpu_print(text, " VALUE(%s) r%d; { typedef %s T; const T ALL_BITS = (T)%d", ty_dtype_name(step->dtype), result,
            arithmetic_type(step->operand_dtype, expression), step->operand_dtype == TY_BOOL ? 1 : -1);
  for (int i = 0; i < step->op->input_count; i++)
    gpu_print(text, ", %c = CONVERT(%s, r%d)", 'a' + i, ty_dtype_name(step->operand_dtype), step->operands[i]);
  gpu_print(text, ", y = (T)(%s); r%d = CONVERT(%s, y); }", expression, result, ty_dtype_name(step->dtype));
}

static void print_program(gpu_text *text, const void *context) {
  const ty_launch *launch = context;
  const ty_program *program = launch->program;
  int inputs = launch->input_count;
  gpu_print(text, "#define SLOTS %d\n#define INPUTS(X)", inputs + launch->output_count);
  for (int slot = 0; slot < inputs; slot++)
    gpu_print(text, " X(%d, %s)", slot, ty_dtype_name(launch->inputs[slot].dtype));
  gpu_print(text, "\n#define OUTPUTS(X)");
  for (int i = 0; i < launch->output_count; i++)
    gpu_print(text, " X(%d, %s, r%d)", inputs + i, ty_dtype_name(launch->outputs[i].dtype), program->outputs[i]);
  gpu_print(text, "\n#define STEPS");
  for (int i = 0; i < program->step_count; i++) print_step(text, &program->steps[i], inputs + i);
  gpu_print(text, "\n");
}

/* The key has all that the source does, and is much quicker to write. */
static ty_status find_function(const ty_launch *launch, CUfunction *out) {
  const ty_program *program = launch->program;
  uint8_t key[2 + SLOTS + TY_MAX_PROGRAM_OUTPUTS + 7 * TY_MAX_PROGRAM_STEPS], *end = key;
  *end++ = (uint8_t)launch->input_count, *end++ = (uint8_t)launch->output_count;
  for (int slot = 0; slot < launch->input_count; slot++) *end++ = (uint8_t)launch->inputs[slot].dtype;
  for (int i = 0; i < launch->output_count; i++)
    *end++ = (uint8_t)launch->outputs[i].dtype, *end++ = program->outputs[i];
  for (const ty_step *step = program->steps; step < program->steps + program->step_count; step++) {
    if (!step->op->element) return ty_fail(TY_UNIMPLEMENTED, "cannot fuse %s", step->op->name);
    *end++ = (uint8_t)step->op->id, *end++ = (uint8_t)(step->op->id >> 8);
    *end++ = (uint8_t)step->operand_dtype, *end++ = (uint8_t)step->dtype;
    for (int i = 0; i < step->op->input_count; i++) *end++ = step->operands[i];
  }
  return gpu_printed_kernel(launch->device, out, "elementwise.cu", "elementwise", (ty_span){key, (size_t)(end - key)},
                            print_program, launch);
}

/* ---- The kernel ---- */

static bool is_laid_out_as_output(const elementwise_params *p, int slot, int output) {
  return memcmp(p->slots[slot].strides, p->slots[output].strides, sizeof p->slots->strides) == 0;
}

static ty_status prepare(ty_launch *launch) {
  state *s = gpu_claim_state(launch, offsetof(state, params) + params_size(launch));
  elementwise_params *p = &s->params;
  int inputs = launch->input_count, slots = inputs + launch->output_count;
  ty_shape shape = launch->outputs->shape;
  int64_t *strides[SLOTS], count = ty_shape_count(&shape);
  for (int slot = 0; slot < slots; slot++) {
    strides[slot] = p->slots[slot].strides;
    ty_layout_broadcast_strides(slot < inputs ? &launch->inputs[slot] : &launch->outputs[slot - inputs], &shape,
                                strides[slot]);
  }
  gpu_merge_axes(&shape, strides, slots);
  p->rank = shape.rank;
  p->row_length = shape.dims[0];
  shape.dims[0] = gpu_ceil_div(shape.dims[0], GPU_LANES);
  p->groups = count ? ty_shape_count(&shape) : 0;
  for (int axis = 0; axis < shape.rank; axis++) p->dims[axis] = gpu_divider_of(shape.dims[axis]);
  p->zero_divisor = gpu_reporter_of(launch, "integer division by zero");
  p->negative_power =
      gpu_reporter_of(launch, "a negative power of an integer is not an integer; convert it with astype");

  launch->host_inputs = launch->host_scalars;
  for (int slot = 0; slot < inputs; slot++)
    for (int i = 0; i < launch->output_count && is_laid_out_as_output(p, slot, inputs); i++)
      launch->reusable[i] |= 1U << slot;
  return find_function(launch, &s->function);
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  elementwise_params p;
  memcpy(&p, &s->params, params_size(launch));
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    bool is_on_host = launch->host_inputs >> slot & 1;
    p.slots[slot].data = is_on_host ? NULL : input->data;
    p.slots[slot].value = 0;
    if (is_on_host) memcpy(&p.slots[slot].value, input->data, ty_dtype_size(input->dtype));
  }
  for (int i = 0; i < launch->output_count; i++) p.slots[launch->input_count + i].data = launch->outputs[i].data;
  return gpu_launch(launch, s->function, gpu_blocks_for(p.groups), &p, params_size(launch));
}

GPU_DEFINE_KERNEL(elementwise, prepare, run);
