/* Splits a product's epilogue into the first steps, which the tile does in its registers, and the rest. */
#include "cpu/product.h"

static int reads_of(const ty_program *program, int value) {
  int reads = 0;
  for (const ty_step *step = program->steps; step < program->steps + program->step_count; step++)
    for (int i = 0; i < step->op->input_count; i++) reads += step->operands[i] == value;
  return reads;
}

static bool is_row(const ty_layout *x, int64_t columns) {
  int last = x->shape.rank - 1;
  return last >= 0 && x->shape.dims[last] == columns && ty_count(&x->shape) == columns && x->strides[last] == 1;
}

/* Adds a step to the plan, if it is the only one to read `value` and comes in the tile's order. */
static bool take_step(const ty_launch *launch, ty_finish_plan *plan, const ty_step *step, int value, int64_t columns) {
  const ty_layout *out = launch->outputs;
  int code = step->op->element ? (int)step->op->element->code : -1;
  if (plan->rectifies || step->operand_dtype != out->dtype || step->dtype != out->dtype ||
      reads_of(launch->program, value) != 1)
    return false;
  if (code == TY_ELEMENT_relu) return plan->rectifies = step->operands[0] == value;
  if (code != TY_ELEMENT_add || plan->addend_slot || (step->operands[0] != value && step->operands[1] != value))
    return false;
  int other = step->operands[step->operands[0] == value], slot = launch->op->input_count + other;
  if (other >= launch->program->input_count || reads_of(launch->program, other) != 1) return false;
  const ty_layout *x = &launch->inputs[slot];
  if (x->dtype != out->dtype) return false;
  if (!plan->bias_slot && is_row(x, columns)) plan->bias_slot = slot;
  else if (ty_shape_equal(&x->shape, &out->shape) && ty_layout_is_packed(x)) plan->addend_slot = slot;
  else return false;
  return true;
}

/* The number of a value once the first `taken` steps are gone, and the last of them has become the first input. */
static uint8_t renumbered(const ty_program *program, int value, int taken) {
  return (uint8_t)(value < program->input_count ? value : value < program->input_count + taken ? 0 : value - taken);
}

/* The bias passes for a scalar meanwhile, so that rows can still be run as one stretch. */
static ty_status prepare_rest(ty_launch *launch, int taken, int bias_slot) {
  const ty_program *whole = launch->program;
  ty_step steps[TY_MAX_PROGRAM_STEPS];
  ty_program rest = {
      whole->input_count, whole->step_count - taken, 1, steps, {renumbered(whole, *whole->outputs, taken)}};
  for (int i = 0; i < rest.step_count; i++) {
    steps[i] = whole->steps[taken + i];
    for (int k = 0; k < steps[i].op->input_count; k++)
      steps[i].operands[k] = renumbered(whole, steps[i].operands[k], taken);
  }
  int *rank = &launch->inputs[bias_slot].shape.rank, given_rank = *rank;
  if (bias_slot) *rank = 0;
  launch->program = &rest;
  ty_status status = ty_prepare_epilogue(launch);
  launch->program = whole, *rank = given_rank;
  return status;
}

ty_status ty_prepare_finish(ty_launch *launch, ty_finish_plan *plan, int64_t columns) {
  const ty_program *program = launch->program;
  *plan = (ty_finish_plan){0};
  if (!program) return TY_OK;
  int taken = 0;
  while (columns && taken < program->step_count &&
         take_step(launch, plan, &program->steps[taken], taken ? program->input_count + taken - 1 : 0, columns))
    taken++;
  plan->leaves_steps = taken < program->step_count;
  return plan->leaves_steps ? prepare_rest(launch, taken, plan->bias_slot) : TY_OK;
}
