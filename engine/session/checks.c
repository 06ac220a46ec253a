/* A kernel trusts its shape rule to have seen values such as the start of a slice. Where the planner did not know them,
 * the run applies the rule, as soon as it has them: before it has written to a variable, if it can. */
#include "session/planner.h"
#include "session/session.h"

static bool is_checked(const ty_instruction *kernel, int slot) {
  const ty_value *input = kernel->inputs[slot];
  return input && !kernel->launch.program &&
         ty_input_def_at(kernel->call.op, slot)->flags & (TY_ON_HOST | TY_CHECKED) &&
         ty_device_is_host(ty_device_of(input));
}

/* Null if the planner has seen all that the rule would. Otherwise *ready rises to where the last of them is made. */
static ty_status make_check(ty_planner *p, ty_instruction **out, ty_instruction *kernel, int *ready) {
  int count = kernel->call.input_count;
  bool has_news = false;
  *out = NULL;
  if (kernel->kind != TY_KERNEL || count > TY_FEW || kernel->call.output_count > TY_FEW) return TY_OK;
  for (int slot = 0; slot < count; slot++)
    has_news |= is_checked(kernel, slot) && !kernel->inputs[slot]->tensor->buffer;
  if (!has_news) return TY_OK;
  p->node = kernel->node, p->block = kernel->block;
  TY_TRY(ty_new_instruction(p, out, TY_CHECK, count, 0));
  (*out)->target = kernel;
  for (int slot = 0; slot < count; slot++) {
    if (!is_checked(kernel, slot)) continue;
    (*out)->inputs[slot] = kernel->inputs[slot];
    *ready = (int)ty_max(*ready, kernel->inputs[slot]->storage->latest);
  }
  return TY_OK;
}

static ty_status append_after_its_checks(ty_planner *p, ty_instruction *instruction) {
  for (ty_instruction *check = instruction->next_check; check; check = check->next_check) TY_TRY(ty_append(p, check));
  return ty_append(p, instruction);
}

ty_status ty_add_checks(ty_planner *p) {
  ty_instruction **list = p->plan->instructions;
  for (int i = 0, after_jumps = 0; i < p->plan->count; i++) {
    ty_instruction *check;
    int ready = after_jumps;
    TY_TRY(make_check(p, &check, list[i], &ready));
    if (check) check->next_check = list[ready]->next_check, list[ready]->next_check = check;
    if (list[i]->kind >= TY_LABEL) after_jumps = i + 1;
    for (int k = 0; k < list[i]->call.output_count; k++) list[i]->outputs[k]->storage->latest = i + 1;
  }
  return ty_rewrite(p, append_after_its_checks);
}

/* The rule only looks at these tensors, so they can be on the stack. The other inputs are just shapes. */
TY_OUTLINED ty_status ty_run_check(const ty_run *run, const ty_instruction *check) {
  ty_symbolic tensors[TY_FEW];
  ty_tensor *inputs[TY_FEW];
  ty_layout inferred[TY_FEW];
  ty_buffer on_host = {.device = ty_runtime_cpu(run->memory.runtime)};
  ty_call call = check->target->call;
  for (int slot = 0; slot < call.input_count; slot++) {
    const ty_value *value = check->target->inputs[slot];
    inputs[slot] = value ? &tensors[slot].tensor : NULL;
    if (!value) continue;
    tensors[slot] =
        (ty_symbolic){{value->layout, .buffer = check->inputs[slot] ? &on_host : NULL}, .known.count = TY_UNKNOWN};
    inputs[slot]->layout.data = check->inputs[slot] ? ty_run_address(run, value) : NULL;
  }
  call.inputs = inputs;
  return ty_infer(&call, inferred);
}
