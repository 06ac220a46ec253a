/* A plan as text: a line for each instruction. */
#include "core/text.h"
#include "session/plan.h"

const char *ty_instruction_label(const ty_instruction *instruction) {
  static const char *const kinds[] = {[TY_MOVE] = "move",
                                      [TY_EAGER] = "move",
                                      [TY_PUSH] = "push",
                                      [TY_POP] = "pop",
                                      [TY_LABEL] = "label",
                                      [TY_JUMP] = "jump",
                                      [TY_JUMP_UNLESS] = "jump unless"};
  if (instruction->label) return instruction->label;
  return instruction->call.op && instruction->kind != TY_MOVE ? instruction->call.op->name : kinds[instruction->kind];
}

static void print_value(ty_printer *out, const ty_value *value) {
  const ty_storage *storage = ty_storage_of(value);
  switch (storage->kind) {
  case TY_IN_ARENA: ty_print(out, "arena+%zu", storage->offset + ty_value_offset(value)); break;
  case TY_CONSTANT: ty_print(out, "constant"); break;
  case TY_FEED: ty_print(out, "feed %d", storage->index + 1); break;
  case TY_VARIABLE_STORAGE: ty_print(out, "variable %d", storage->number + 1); break;
  case TY_RESULT: ty_print(out, "result %d", storage->index + 1); break;
  case TY_DYNAMIC: ty_print(out, "dynamic %d", storage->index + 1); break;
  }
}

static void print_instruction(ty_printer *out, const ty_instruction *instruction) {
  const ty_call *call = &instruction->call;
  ty_print(out, "%4d  %s%s", instruction->position + 1, instruction->kind == TY_EAGER && call->op ? "eager " : "",
           ty_instruction_label(instruction));
  for (int slot = 0, shown = 0; slot < call->input_count; slot++) {
    if (!instruction->inputs[slot]) continue;
    ty_print(out, "%s%s", shown++ ? ", " : " of ", ty_is_packed_input(instruction, slot) ? "packed " : "");
    print_value(out, instruction->inputs[slot]);
  }
  for (int i = 0; i < call->output_count; i++) {
    const ty_layout *layout = &instruction->outputs[i]->layout;
    ty_print(out, "%s%s %s in ", i ? ", " : " -> ", ty_dtype_name(layout->dtype), ty_shape_text(&layout->shape).chars);
    print_value(out, instruction->outputs[i]);
  }
  if (instruction->kind > TY_LABEL) ty_print(out, " to %d", instruction->target->position + 1);
  if (instruction->node && instruction->kind < TY_LABEL) {
    ty_print(out, "  \"");
    ty_print_escaped(out, instruction->node->name);
    ty_print(out, "\"");
  }
  ty_print(out, "\n");
}

ty_status ty_plan_explain(const ty_plan *plan, char **out) {
  ty_printer printer = {.runtime = plan->memory.runtime};
  int kernels = 0;
  for (int i = 0; i < plan->count; i++) kernels += ty_runs_kernel(plan->instructions[i]);
  ty_print(&printer, "%d kernel%s on %s, arena %zu bytes\n", kernels, kernels == 1 ? "" : "s",
           ty_runtime_cpu(printer.runtime)->name, plan->arena_size);
  for (int i = 0; i < plan->count; i++) print_instruction(&printer, plan->instructions[i]);
  return ty_printer_end(&printer, out);
}
