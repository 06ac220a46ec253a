/* Gives each storage its memory. A move disappears if its source could have been written in the destination to begin
 * with, which is how results and variables are made in place. A kernel's output takes over an input that dies there.
 * What is left shares its device's arena by liveness. */
#include "ops/elementwise.h"
#include "session/journal.h"
#include "session/planner.h"

enum { WORTH_WRITING_EARLY = 64 << 10, BRIEF_WORK = 1 << 20, WORK_PER_WRITTEN_ELEMENT = 12 };

/* ---- Liveness ---- */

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

/* Its inputs, then its outputs, then its scratch space; null for one that is absent. */
static int slot_count(const ty_instruction *instruction) {
  return instruction->call.input_count + instruction->call.output_count + 1;
}

static ty_storage *storage_at(const ty_instruction *instruction, int slot) {
  const ty_value *value = slot < slot_count(instruction) - 1 ? instruction->inputs[slot] : instruction->scratch;
  return value ? ty_storage_of(value) : NULL;
}

#define EACH_STORAGE(storage, instruction)                   \
  for (int slot = 0; slot < slot_count(instruction); slot++) \
    for (ty_storage * (storage) = storage_at(instruction, slot); (storage); (storage) = NULL)

static ty_status find_lifetimes(ty_planner *p) {
  const ty_plan *plan = p->plan;
  for (int i = 0; i < plan->count; i++) {
    TY_TRY(ty_poll_planning(p));
    EACH_STORAGE(storage, plan->instructions[i]) {
      storage->first = storage->last = storage->latest = -1;
      storage->writes = 0;
      storage->writer = NULL;
    }
  }
  for (int i = 0; i < plan->count; i++) {
    ty_instruction *instruction = plan->instructions[i];
    TY_TRY(ty_poll_planning(p));
    EACH_STORAGE(storage, instruction) {
      note_access(storage, instruction);
      if (slot >= instruction->call.input_count && storage->writes++ == 0) storage->writer = instruction;
    }
  }
  return TY_OK;
}

/* ---- Writing in place ---- */

/* Whether an instruction may write that output over everything that it reads from a storage. */
static bool may_overwrite(const ty_instruction *instruction, int output, const ty_storage *storage) {
  for (int slot = 0; slot < instruction->call.input_count; slot++) {
    const ty_value *input = instruction->inputs[slot];
    if (!input || ty_storage_of(input) != storage) continue;
    if (!ty_runs_kernel(instruction) || output >= TY_MAX_PROGRAM_OUTPUTS ||
        !ty_has_bit(instruction->launch.reusable[output], slot) || ty_value_offset(input) != 0 ||
        input->layout.dtype != instruction->outputs[output]->layout.dtype)
      return false;
  }
  for (int other = 0; other < instruction->call.output_count; other++)
    if (ty_storage_of(instruction->outputs[other]) == storage) return false;
  return true;
}

static int output_in(const ty_instruction *instruction, const ty_storage *storage) {
  int output = 0;
  while (ty_storage_of(instruction->outputs[output]) != storage) output++;
  return output;
}

/* The positions of the latest instructions that take long, that may refuse their input or be stopped, and that may call
 * a script back. */
typedef struct hazards {
  int heavy, fallible, calling_back;
} hazards;

static bool divides_integers(const ty_program *program) {
  for (int i = 0; program && i < program->step_count; i++)
    if (ty_step_may_refuse(&program->steps[i])) return true;
  return false;
}

/* A device that queues its work cannot say so in time. Nothing is known of a library's kernels. */
static bool may_refuse(const ty_instruction *instruction) {
  const ty_op *op = instruction->call.op;
  if (instruction->kind != TY_KERNEL) return instruction->kind == TY_CHECK || (instruction->kind == TY_EAGER && op);
  if (instruction->device->def.stream) return false;
  if (op->kernel_count || divides_integers(instruction->launch.program) || strcmp(op->name, "multinomial") == 0)
    return true;
  for (int slot = 0; slot < op->input_count && !op->element && slot < instruction->call.input_count; slot++)
    if (instruction->inputs[slot] &&
        (op->inputs[slot].flags & (TY_INTEGERS | TY_ON_HOST | TY_RANDOM_KEY | TY_CHECKED)) == TY_INTEGERS)
      return true;
  return false;
}

static bool may_call_back(const ty_instruction *instruction) {
  if (instruction->kind != TY_EAGER || !instruction->call.op) return false;
  EACH_STORAGE(storage, instruction) {
    if (ty_device_is_custom(storage->device)) return true;
  }
  return ty_device_is_custom(instruction->device);
}

/* In operations on one element; infinite for a kernel whose work its result does not show. */
static double work_of(const ty_instruction *instruction) {
  const ty_launch *launch = &instruction->launch;
  if (!ty_runs_kernel(instruction) || instruction->device->def.stream) return 0;
  double count = (double)ty_count(&launch->outputs->shape);
  if (launch->in_place_work) return count + (double)launch->in_place_work;
  return launch->program && !instruction->kernel->takes_epilogue ? count * launch->program->step_count : INFINITY;
}

/* Where a stop is expected, what follows the first write to a variable may take little longer than copying the
 * variables at the end would. Gives the first position from which that holds. */
static int earliest_write(const ty_planner *p) {
  if (!ty_stop_is_expected(p->poller.stop)) return -1;
  double allowance = BRIEF_WORK;
  for (int i = 0; i < p->plan->variable_count; i++)
    if (p->variables[i].binding.is_written)
      allowance += WORK_PER_WRITTEN_ELEMENT * (double)ty_count(&p->variables[i].initial->layout.shape);
  int position = p->plan->count;
  while (position > 0 && (allowance -= work_of(p->plan->instructions[position - 1])) >= 0) position--;
  return position;
}

static bool can_be_undone(const ty_instruction *write, const ty_storage *variable) {
  return write->kind == TY_KERNEL && write->device == ty_runtime_cpu(write->call.runtime) &&
         ty_journal_takes(&write->launch) && ty_storage_of(write->inputs[0]) == variable;
}

static bool can_vanish(const ty_instruction *move, int end_of_moves, hazards latest) {
  const ty_value *from = move->inputs[0], *to = move->outputs[0];
  const ty_storage *source = ty_storage_of(from), *destination = ty_storage_of(to);
  const ty_instruction *writer = source->writer;
  if (source->kind != TY_IN_ARENA || source->writes != 1 || writer->block != move->block ||
      source->last >= end_of_moves || source->size != destination->size || ty_value_offset(from) != 0 ||
      !ty_layout_same_strides(&from->layout, &to->layout))
    return false;
  /* A run cannot stop once it has written a variable, so counters and the like wait for the end. */
  if (destination->kind == TY_VARIABLE_STORAGE &&
      (writer->position < (can_be_undone(writer, destination) ? latest.calling_back : latest.fallible) ||
       (destination->size < WORTH_WRITING_EARLY && writer->position < latest.heavy)))
    return false;
  /* A loop's test is written before its way out, and the destination must survive that. */
  if (writer->stretch != move->stretch) return false;
  return destination->latest < writer->position ||
         (destination->latest == writer->position && may_overwrite(writer, output_in(writer, source), destination));
}

/* The destination may be moved on in turn, and must then be known by the instruction that really writes it. */
static void vanish(const ty_instruction *move, hazards latest) {
  ty_storage *source = ty_storage_of(move->inputs[0]), *destination = ty_storage_of(move->outputs[0]);
  source->writer->is_journaled = destination->kind == TY_VARIABLE_STORAGE && source->writer->position < latest.fallible;
  if (destination->writer == move) destination->writer = source->writer;
  source->merged = destination;
}

static ty_status remove_moves(ty_planner *p) {
  ty_plan *plan = p->plan;
  hazards latest = {-1, earliest_write(p), -1};
  for (int i = 0, end_of_moves = 0, stretch = 0; i < plan->count; i++) {
    ty_instruction *instruction = plan->instructions[i];
    instruction->stretch = stretch += instruction->kind >= TY_LABEL;
    if (instruction->kind == TY_KERNEL && instruction->kernel->takes_epilogue) latest.heavy = i;
    if (may_refuse(instruction) && i > latest.fallible) latest.fallible = i;
    if (may_call_back(instruction)) latest.calling_back = i;
    TY_TRY(ty_poll_planning(p));
    while (end_of_moves <= i || (end_of_moves < plan->count && plan->instructions[end_of_moves]->kind == TY_MOVE))
      end_of_moves++;
    instruction->is_needed = instruction->kind != TY_MOVE || !can_vanish(instruction, end_of_moves, latest);
    if (!instruction->is_needed) vanish(instruction, latest);
    EACH_STORAGE(storage, instruction) storage->latest = i;
  }
  int kept = 0;
  for (int i = 0; i < plan->count; i++)
    if (plan->instructions[i]->is_needed) (plan->instructions[kept] = plan->instructions[i])->position = kept, kept++;
  plan->count = kept;
  return TY_OK;
}

static void forward_buffers(const ty_instruction *instruction) {
  for (int output = 0; output < instruction->call.output_count && ty_runs_kernel(instruction); output++) {
    ty_storage *made = ty_storage_of(instruction->outputs[output]);
    for (int slot = 0;
         slot < instruction->call.input_count && made->kind == TY_IN_ARENA && made->first == instruction->position;
         slot++) {
      ty_storage *spent = storage_at(instruction, slot);
      if (!spent || spent->kind != TY_IN_ARENA || spent->last != instruction->position || spent->size != made->size ||
          spent->device != made->device || !may_overwrite(instruction, output, spent))
        continue;
      made->merged = spent;
      spent->last = made->last;
      break;
    }
  }
}

/* ---- The arena ---- */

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

static ty_status fill_arenas(ty_planner *p) {
  ty_plan *plan = p->plan;
  ty_storage **born, **dying;
  TY_TAKE(&p->transient, born, plan->count);
  TY_TAKE(&p->transient, dying, plan->count);
  TY_TRY(find_arena(p, &(int){0}, p->cpu));
  for (int i = 0; i < plan->count; i++) {
    TY_TRY(ty_poll_planning(p));
    EACH_STORAGE(storage, plan->instructions[i]) {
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

ty_status ty_assign_memory(ty_planner *p) {
  bool forwards = ty_optimizes(p, TY_FORWARDING) && p->runtime->forwarding;
  TY_TRY(find_lifetimes(p));
  if (forwards) {
    TY_TRY(remove_moves(p));
    TY_TRY(find_lifetimes(p));
    for (int i = 0; i < p->plan->count && ty_poll_planning(p) == TY_OK; i++) forward_buffers(p->plan->instructions[i]);
  }
  return fill_arenas(p);
}
