/* What the parts of the pass that assigns memory share. */
#ifndef TY_SESSION_MEMORY_H
#define TY_SESSION_MEMORY_H

#include "session/planner.h"

/* An instruction's inputs, then its outputs, then its scratch space; null for one that is absent. */
static inline int ty_slot_count(const ty_instruction *instruction) {
  return instruction->call.input_count + instruction->call.output_count + 1;
}

static inline ty_storage *ty_storage_at(const ty_instruction *instruction, int slot) {
  const ty_value *value = slot < ty_slot_count(instruction) - 1 ? instruction->inputs[slot] : instruction->scratch;
  return value ? ty_storage_of(value) : NULL;
}

#define TY_EACH_STORAGE(storage, instruction)                   \
  for (int slot = 0; slot < ty_slot_count(instruction); slot++) \
    for (ty_storage * (storage) = ty_storage_at(instruction, slot); (storage); (storage) = NULL)

/* ---- liveness.c ---- */

/* Sets each storage's first and last access, its writes and its writer. */
ty_status ty_find_lifetimes(ty_planner *p);

/* Marks as donated the dynamic inputs that nothing reads again. */
ty_status ty_donate_spent(ty_planner *p);

/* ---- arena.c ---- */

ty_status ty_fill_arenas(ty_planner *p);

#endif
