/* Plans for a device that can record kernels and replay them as one. A recording holds addresses, so it takes in only
 * kernels whose memory stays put, and the fewer things that come between them the better. */
#include "session/planner.h"

/* Copying up to SMALL bytes costs about a launch. Fewer kernels than WORTH_RECORDING are as quick one by one. */
enum { SMALL = 1 << 20, WORTH_RECORDING = 3 };

static bool records(const ty_planner *p, const ty_device *device) {
  return device->def.begin_capture && ty_optimizes(p, TY_CAPTURE);
}

static bool is_worthwhile(const ty_planner *p) {
  int kernels = 0;
  for (int i = 0; i < p->plan->count; i++)
    kernels += ty_runs_kernel(p->plan->instructions[i]) && records(p, p->plan->instructions[i]->device);
  return kernels > 2 * WORTH_RECORDING;
}

/* ---- Small feeds and results pass through the arena, since theirs is a new address in every run ---- */

static ty_status stage(ty_planner *p, ty_value **end) {
  ty_value *inner = *end;
  ty_storage *storage = inner->storage;
  bool is_feed = storage->kind == TY_FEED;
  if (ty_is_dynamic(inner) || !records(p, storage->device) || storage->size > SMALL || (is_feed && !inner->uses))
    return TY_OK;
  ty_instruction *transfer;
  TY_TRY(ty_new_value_like(p, end, inner));
  TY_TRY(ty_new_instruction(p, &transfer, TY_TRANSFER, 1, 1));
  (*end)->storage->kind = storage->kind, (*end)->storage->index = storage->index;
  storage->kind = TY_IN_ARENA;
  transfer->device = storage->device;
  transfer->inputs[0] = is_feed ? *end : inner;
  transfer->outputs[0] = is_feed ? inner : *end;
  return ty_append(p, transfer);
}

/* ---- The host's own work, and its small uploads, go before the device's ---- */

/* Whether instructions may pass each other here: nothing is written twice, and nothing comes back to the host. */
static bool flows_one_way(const ty_instruction *instruction) {
  if (instruction->kind == TY_KERNEL) return !instruction->launch.host_outputs;
  return instruction->kind == TY_TRANSFER && ty_device_is_host(ty_device_of(instruction->inputs[0])) &&
         instruction->outputs[0]->storage->size <= SMALL;
}

static bool is_hosts_work(const ty_instruction *instruction) {
  return instruction->kind == TY_TRANSFER || ty_device_is_host(instruction->device);
}

static ty_status append_reordered(ty_planner *p, ty_instruction *const *list, int count) {
  for (int first = 0, end; first < count; first = end + 1) {
    for (end = first; end < count && flows_one_way(list[end]);) end++;
    for (int i = first; i < end; i++)
      if (is_hosts_work(list[i])) TY_TRY(ty_append(p, list[i]));
    for (int i = first; i < end; i++)
      if (!is_hosts_work(list[i])) TY_TRY(ty_append(p, list[i]));
    if (end < count) TY_TRY(ty_append(p, list[end]));
  }
  return TY_OK;
}

ty_status ty_gather_device_work(ty_planner *p) {
  ty_plan *plan = p->plan;
  ty_instruction **before;
  int count;
  if (!is_worthwhile(p)) return TY_OK;
  TY_TRY(ty_take_instructions(p, &before, &count));
  p->node = NULL;
  for (p->block = before[0]->block; p->block->outer;) p->block = p->block->outer;
  for (int i = 0; i < plan->feed_count; i++) TY_TRY(stage(p, &plan->feeds[i]));
  TY_TRY(append_reordered(p, before, count));
  for (int i = 0; i < plan->result_count; i++) TY_TRY(stage(p, &plan->results[i]));
  return TY_OK;
}

/* ---- Which kernels are recorded ---- */

static bool can_be_recorded(const ty_planner *p, const ty_instruction *instruction) {
  if (!ty_runs_kernel(instruction) || !records(p, instruction->device) || instruction->launch.packed_input)
    return false;
  for (int slot = 0; slot < instruction->call.input_count + instruction->call.output_count; slot++) {
    const ty_storage *storage = instruction->inputs[slot] ? ty_storage_of(instruction->inputs[slot]) : NULL;
    if (!storage || storage->kind == TY_CONSTANT) continue;
    if (storage->device != instruction->device || storage->kind == TY_FEED || storage->kind == TY_RESULT) return false;
  }
  return true;
}

void ty_choose_recordings(const ty_planner *p) {
  ty_plan *plan = p->plan;
  for (int first = 0, end; first < plan->count; first = (int)ty_max(end, first + 1)) {
    ty_instruction *start = plan->instructions[first];
    for (end = first; end < plan->count && plan->instructions[end]->device == start->device &&
                      can_be_recorded(p, plan->instructions[end]);)
      end++;
    if (end - first < WORTH_RECORDING) continue;
    start->recorded_count = end - first;
    start->recording = plan->recording_count++;
  }
}
