/* Shares each device's arena among storages by their lifetimes, giving each the smallest gap that holds it. */
#include "session/memory.h"

/* The free stretches below its top, in order. Beyond this many the smallest is given up, to keep planning linear. */
enum { MAX_GAPS = 256 };

typedef struct arena {
  struct gap {
    size_t offset, size;
  } gaps[MAX_GAPS];
  int count;
  size_t top;
} arena;

static size_t padded_size(const ty_storage *storage) {
  return (size_t)ty_round_up((int64_t)storage->size, TY_ALIGNMENT);
}

static void remove_gap(arena *a, int index) {
  memmove(a->gaps + index, a->gaps + index + 1, (size_t)(--a->count - index) * sizeof *a->gaps);
}

static void occupy(arena *a, ty_storage *storage) {
  size_t size = padded_size(storage);
  int best = -1;
  for (int i = 0; i < a->count; i++)
    if (a->gaps[i].size >= size && (best < 0 || a->gaps[i].size < a->gaps[best].size)) best = i;
  if (best < 0 && a->count && a->gaps[a->count - 1].offset + a->gaps[a->count - 1].size == a->top)
    a->top = a->gaps[--a->count].offset;
  storage->offset = best < 0 ? a->top : a->gaps[best].offset;
  if (best < 0) a->top = (size_t)ty_min((int64_t)(a->top + size), INT64_MAX / 4);
  else if (a->gaps[best].size == size) remove_gap(a, best);
  else a->gaps[best] = (struct gap){a->gaps[best].offset + size, a->gaps[best].size - size};
}

static int smallest_gap(const arena *a) {
  int smallest = 0;
  for (int i = 1; i < a->count; i++)
    if (a->gaps[i].size < a->gaps[smallest].size) smallest = i;
  return smallest;
}

static void vacate(arena *a, const ty_storage *storage) {
  if (storage->size == 0) return;
  int place = a->count++;
  for (; place > 0 && a->gaps[place - 1].offset > storage->offset; place--) a->gaps[place] = a->gaps[place - 1];
  a->gaps[place] = (struct gap){storage->offset, padded_size(storage)};
  for (int left = place; left >= place - 1; left--) {
    if (left < 0 || left + 1 >= a->count || a->gaps[left].offset + a->gaps[left].size != a->gaps[left + 1].offset)
      continue;
    a->gaps[left].size += a->gaps[left + 1].size;
    remove_gap(a, left + 1);
  }
  if (a->count == MAX_GAPS) remove_gap(a, smallest_gap(a));
}

static ty_status find_arena(ty_planner *p, int *out, ty_device *device) {
  ty_plan *plan = p->plan;
  for (*out = 0; *out < plan->arena_count; ++*out)
    if (plan->arenas[*out].device == device) return TY_OK;
  TY_TRY(ty_reserve(p->runtime, &plan->arenas, (size_t)plan->arena_count + 1, sizeof *plan->arenas));
  plan->arenas[plan->arena_count++] = (ty_arena_size){device, 0};
  return TY_OK;
}

ty_status ty_fill_arenas(ty_planner *p) {
  ty_plan *plan = p->plan;
  ty_storage **born, **dying;
  TY_TAKE(&p->transient, born, plan->count);
  TY_TAKE(&p->transient, dying, plan->count);
  TY_TRY(find_arena(p, &(int){0}, p->cpu));
  for (int i = 0; i < plan->count; i++) {
    TY_TRY(ty_poll_planning(p));
    TY_EACH_STORAGE(storage, plan->instructions[i]) {
      if (storage->kind != TY_IN_ARENA || storage->latest == plan->count) continue;
      storage->latest = plan->count; /* listed */
      storage->next_born = born[storage->first], born[storage->first] = storage;
      storage->next_dying = dying[storage->last], dying[storage->last] = storage;
      TY_TRY(find_arena(p, &storage->index, storage->device));
    }
  }
  arena *arenas;
  TY_TAKE(&p->transient, arenas, plan->arena_count);
  for (int i = 0; i < plan->count; i++) {
    TY_TRY(ty_poll_planning(p));
    for (ty_storage *storage = born[i]; storage; storage = storage->next_born) {
      size_t *size = &plan->arenas[storage->index].size;
      occupy(&arenas[storage->index], storage);
      if (arenas[storage->index].top > *size) *size = arenas[storage->index].top;
    }
    for (ty_storage *storage = dying[i]; storage && ty_optimizes(p, TY_ARENA_SHARING); storage = storage->next_dying)
      vacate(&arenas[storage->index], storage);
  }
  return TY_OK;
}
