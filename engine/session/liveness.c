/* When each storage is in use. */
#include "session/memory.h"

static bool is_inside(const ty_plan_block *block, int position) {
  return position >= block->start->position && position <= block->end->position;
}

/* A storage that is used on both sides of a loop's edge lives for the whole loop. */
static void note_access(ty_storage *storage, const ty_instruction *instruction) {
  if (storage->first < 0) storage->first = instruction->position, storage->block = instruction->block;
  storage->last = (int)ty_max(storage->last, instruction->position);
  for (const ty_plan_block *block = instruction->block; block && block->outer; block = block->outer)
    if (block->is_loop && !is_inside(block, storage->first))
      storage->last = (int)ty_max(storage->last, block->end->position);
  for (const ty_plan_block *block = storage->block; block && block->outer; block = block->outer)
    if (block->is_loop && !is_inside(block, instruction->position))
      storage->first = (int)ty_min(storage->first, block->start->position);
}

ty_status ty_find_lifetimes(ty_planner *p) {
  const ty_plan *plan = p->plan;
  for (int i = 0; i < plan->count; i++) {
    TY_TRY(ty_poll_planning(p));
    TY_EACH_STORAGE(storage, plan->instructions[i]) {
      storage->first = storage->last = storage->latest = -1;
      storage->writes = 0;
      storage->writer = NULL;
    }
  }
  for (int i = 0; i < plan->count; i++) {
    ty_instruction *instruction = plan->instructions[i];
    TY_TRY(ty_poll_planning(p));
    TY_EACH_STORAGE(storage, instruction) {
      note_access(storage, instruction);
      if (slot >= instruction->call.input_count && storage->writes++ == 0) storage->writer = instruction;
    }
  }
  return TY_OK;
}

static bool leaves_loop(const ty_instruction *instruction) {
  const ty_plan_block *block = instruction->block;
  return block->is_loop && (instruction == block->end || instruction->target == block->end);
}

/* What a loop carries is spent also where its next access is the move of its next value, with no way out of a loop in
 * between. Going backward, `latest` is the position of that move, or -1 once a read has come first. */
ty_status ty_donate_spent(ty_planner *p) {
  for (int i = p->plan->count - 1, way_out = p->plan->count; i >= 0; i--) {
    ty_instruction *instruction = p->plan->instructions[i];
    int inputs = instruction->call.input_count;
    TY_TRY(ty_poll_planning(p));
    if (leaves_loop(instruction)) way_out = i;
    for (int slot = 0; slot < ty_min(inputs, 32); slot++) {
      const ty_storage *storage = ty_storage_at(instruction, slot);
      if (storage && storage->kind == TY_DYNAMIC &&
          (storage->last == i || (storage->latest > i && storage->latest < way_out)))
        instruction->call.donated |= 1U << slot;
    }
    TY_EACH_STORAGE(storage, instruction) storage->latest = slot < inputs ? -1 : i;
  }
  return TY_OK;
}
