#include "cpu/finish.h"

#include <math.h>

/* What a kernel can do. The columns of its tile are an axis of the result with `inner` others after it. */
typedef struct ability {
  int64_t columns;
  int inner;
  bool takes_addend, normalizes, bounds;
} ability;

static int reads_of(const ty_program *program, int value) {
  int reads = 0;
  for (const ty_step *step = program->steps; step < program->steps + program->step_count; step++)
    for (int i = 0; i < step->op->input_count; i++) reads += step->operands[i] == value;
  return reads;
}

static bool is_row(const ty_layout *x, ability can) {
  int axis = x->shape.rank - 1 - can.inner;
  return axis >= 0 && x->shape.dims[axis] == can.columns && ty_count(&x->shape) == can.columns && x->strides[axis] == 1;
}

/* NaN unless the value is a scalar that is known already. */
static double constant_of(const ty_launch *launch, int value) {
  if (value >= launch->program->input_count) return NAN;
  const ty_layout *x = &launch->inputs[launch->op->input_count + value];
  double number = NAN;
  if (x->data && x->shape.rank == 0 && !ty_is_half(x->dtype) && x->dtype != TY_UINT64)
    ty_loops_of(launch)->convert[x->dtype][TY_FLOAT64](&number, x->data, 1);
  return number;
}

static bool take_bounds(const ty_launch *launch, ty_finish_plan *plan, const ty_step *step) {
  double lowest = constant_of(launch, step->operands[1]), highest = constant_of(launch, step->operands[2]);
  if (lowest <= highest) plan->lowest = lowest, plan->highest = highest;
  return plan->rectifies = lowest <= highest;
}

/* Takes a step whose other operand is that slot. */
static bool take_arithmetic(const ty_launch *launch, ty_finish_plan *plan, int code, int slot, ability can) {
  const ty_layout *x = &launch->inputs[slot], *out = launch->outputs;
  bool is_early_row = !plan->bias_slot && is_row(x, can),
       may_scale = is_early_row && can.normalizes && !plan->scale_slot;
  if (code == TY_ELEMENT_sub && may_scale && !plan->center_slot) plan->center_slot = slot;
  else if (code == TY_ELEMENT_mul && may_scale) plan->scale_slot = slot;
  else if (code == TY_ELEMENT_add && is_early_row) plan->bias_slot = slot;
  else if (code == TY_ELEMENT_add && can.takes_addend && ty_shape_equal(&x->shape, &out->shape) &&
           ty_layout_same_strides(x, out))
    plan->addend_slot = slot;
  else return false;
  return true;
}

/* Adds a step to the plan, if it is the only one to read `value` and comes in the tile's order. */
static bool take_step(const ty_launch *launch, ty_finish_plan *plan, const ty_step *step, int value, ability can) {
  const ty_layout *out = launch->outputs;
  int code = step->op->element ? (int)step->op->element->code : -1;
  bool is_first = step->operands[0] == value;
  if (plan->rectifies || step->operand_dtype != out->dtype || step->dtype != out->dtype ||
      reads_of(launch->program, value) != 1)
    return false;
  if (code == TY_ELEMENT_relu && is_first) return plan->lowest = 0, plan->rectifies = true;
  if (code == TY_ELEMENT_bound) return is_first && can.bounds && take_bounds(launch, plan, step);
  if (step->op->input_count != 2 || plan->addend_slot ||
      !(is_first || (step->operands[1] == value && code != TY_ELEMENT_sub)))
    return false;
  int other = step->operands[is_first], slot = launch->op->input_count + other;
  return other < launch->program->input_count && reads_of(launch->program, other) == 1 &&
         launch->inputs[slot].dtype == out->dtype && take_arithmetic(launch, plan, code, slot, can);
}

/* The number of a value once the first `taken` steps are gone, and the last of them has become the first input. */
static uint8_t renumbered(const ty_program *program, int value, int taken) {
  return (uint8_t)(value < program->input_count ? value : value < program->input_count + taken ? 0 : value - taken);
}

/* Rows that the tile reads pass for scalars meanwhile, so that rows can still be run as one stretch. */
static ty_status prepare_rest(ty_launch *launch, int taken, const ty_finish_plan *plan) {
  const ty_program *whole = launch->program;
  ty_step steps[TY_MAX_PROGRAM_STEPS];
  ty_program rest = {
      whole->input_count, whole->step_count - taken, 1, steps, {renumbered(whole, *whole->outputs, taken)}};
  for (int i = 0; i < rest.step_count; i++) {
    steps[i] = whole->steps[taken + i];
    for (int k = 0; k < steps[i].op->input_count; k++)
      steps[i].operands[k] = renumbered(whole, steps[i].operands[k], taken);
  }
  int slots[] = {plan->center_slot, plan->scale_slot, plan->bias_slot}, ranks[TY_LENGTH(slots)];
  for (int i = 0; i < TY_LENGTH(slots); i++) {
    ranks[i] = launch->inputs[slots[i]].shape.rank;
    if (slots[i]) launch->inputs[slots[i]].shape.rank = 0;
  }
  launch->program = &rest;
  ty_status status = ty_prepare_epilogue(launch);
  launch->program = whole;
  for (int i = 0; i < TY_LENGTH(slots); i++) launch->inputs[slots[i]].shape.rank = ranks[i];
  return status;
}

static ty_status prepare(ty_launch *launch, ty_finish_plan *plan, ability can) {
  const ty_program *program = launch->program;
  *plan = (ty_finish_plan){.lowest = -INFINITY, .highest = INFINITY};
  if (!program) return TY_OK;
  int taken = 0;
  while (can.columns && taken < program->step_count &&
         take_step(launch, plan, &program->steps[taken], taken ? program->input_count + taken - 1 : 0, can))
    taken++;
  plan->leaves_steps = taken < program->step_count;
  return plan->leaves_steps ? prepare_rest(launch, taken, plan) : TY_OK;
}

ty_status ty_prepare_finish(ty_launch *launch, ty_finish_plan *plan, int64_t columns) {
  return prepare(launch, plan, (ability){columns, .takes_addend = true});
}

ty_status ty_prepare_channel_finish(ty_launch *launch, ty_finish_plan *plan, bool takes_addend) {
  return prepare(launch, plan, (ability){launch->outputs->shape.dims[1], 2, takes_addend, true, true});
}
