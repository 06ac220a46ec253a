/* A plan as text: a line for each instruction. */
#include "core/text.h"
#include "session/plan.h"

const char *ty_instruction_label(const ty_instruction *instruction) {
  static const char *const kinds[] = {
      [TY_MOVE] = "move",   [TY_TRANSFER] = "transfer", [TY_EAGER] = "move",
      [TY_CHECK] = "check", [TY_PUSH] = "push",         [TY_POP] = "pop",
      [TY_LABEL] = "label", [TY_JUMP] = "jump",         [TY_JUMP_UNLESS] = "jump unless"};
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
  if (instruction->device != ty_runtime_cpu(out->runtime)) ty_print(out, " on %s", instruction->device->name);
  if (instruction->recorded_count)
    ty_print(out, ", replayed as one up to %d", instruction->position + instruction->recorded_count);
  if (instruction->kind > TY_LABEL) ty_print(out, " to %d", instruction->target->position + 1);
  if (instruction->node && instruction->kind < TY_LABEL) {
    ty_print(out, "  \"");
    ty_print_escaped(out, instruction->node->name);
    ty_print(out, "\"");
  }
  ty_print(out, "\n");
}

static void print_summary(ty_printer *out, const ty_plan *plan, const ty_device *device) {
  int count = 0;
  size_t arena = 0;
  bool is_custom = ty_device_is_custom(device);
  for (int i = 0; i < plan->count; i++) {
    const ty_instruction *instruction = plan->instructions[i];
    count += instruction->device == device && (is_custom ? instruction->call.op != NULL : ty_runs_kernel(instruction));
  }
  for (int i = 0; i < plan->arena_count; i++)
    if (plan->arenas[i].device == device) arena = plan->arenas[i].size;
  if (!count && device != ty_runtime_cpu(out->runtime)) return;
  ty_print(out, "%d %s%s on %s", count, is_custom ? "op" : "kernel", count == 1 ? "" : "s", device->name);
  if (!is_custom) ty_print(out, ", arena %zu bytes", arena);
  ty_print(out, "\n");
}

ty_status ty_plan_explain(const ty_plan *plan, char **out) {
  ty_printer printer = {.runtime = plan->memory.runtime};
  const ty_device *device;
  for (int i = 0; (device = ty_device_at(printer.runtime, i)); i++) print_summary(&printer, plan, device);
  for (int i = 0; i < plan->count; i++) print_instruction(&printer, plan->instructions[i]);
  return ty_printer_end(&printer, out);
}
