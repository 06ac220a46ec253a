/* Gives each storage its memory. A move disappears if its source could have been written in the destination to begin
 * with, which is how results and variables are made in place. A kernel's output takes over an input that dies there.
 * What is left shares its device's arena by liveness. */
#include "session/memory.h"
#include "ops/elementwise.h"
#include "session/journal.h"

enum { WORTH_WRITING_EARLY = 64 << 10, BRIEF_WORK = 1 << 20, WORK_PER_WRITTEN_ELEMENT = 12 };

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

/* ---- What a write to a variable must not come before ---- */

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
  TY_EACH_STORAGE(storage, instruction) {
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

/* ---- Moves that vanish ---- */

static bool can_be_undone(const ty_instruction *write) {
  return write->device == ty_runtime_cpu(write->call.runtime) && ty_journal_takes(&write->launch);
}

/* A run cannot stop once it has written a variable, so counters and the like wait for the end. */
static bool is_in_time(const ty_instruction *writer, const ty_storage *destination, hazards latest, bool can_undo) {
  return destination->kind != TY_VARIABLE_STORAGE ||
         (writer->position >= (can_undo ? latest.calling_back : latest.fallible) &&
          (destination->size >= WORTH_WRITING_EARLY || writer->position >= latest.heavy));
}

static int output_in(const ty_instruction *instruction, const ty_storage *storage) {
  int output = 0;
  while (ty_storage_of(instruction->outputs[output]) != storage) output++;
  return output;
}

/* Whether the destination's old contents are done with by the time that the source is written. */
static bool is_free_for(const ty_storage *destination, const ty_storage *source) {
  const ty_instruction *writer = source->writer;
  return destination->latest < writer->position ||
         (destination->latest == writer->position && may_overwrite(writer, output_in(writer, source), destination));
}

/* A loop's test is written before its way out, and the destination must survive that: hence the same stretch. */
static bool could_be_destination(const ty_storage *source, const ty_instruction *move) {
  return source->kind == TY_IN_ARENA && source->writes == 1 && source->writer->block == move->block &&
         source->writer->stretch == move->stretch && source->size == ty_storage_of(move->outputs[0])->size;
}

static ty_storage *changed_by(const ty_instruction *write) { return ty_storage_of(write->inputs[0]); }

/* Where the source comes of changing parts of the destination, one after another: what the first change gives. */
static ty_storage *first_change(const ty_instruction *move, ty_storage *source, hazards latest) {
  const ty_storage *destination = ty_storage_of(move->outputs[0]);
  for (ty_storage *given = source;;) {
    const ty_instruction *write = given->writer;
    if (write->kind != TY_KERNEL || !write->launch.in_place_work ||
        !is_in_time(write, destination, latest, can_be_undone(write)))
      return NULL;
    ty_storage *changed = changed_by(write);
    if (changed == destination) return is_free_for(destination, given) ? given : NULL;
    if (!could_be_destination(changed, move) || changed->last != write->position || !may_overwrite(write, 0, changed))
      return NULL;
    given = changed;
  }
}

/* The earliest of the storages that can be the move's destination from the start, or null if the move must stay. */
static ty_storage *first_to_merge(const ty_instruction *move, int end_of_moves, hazards latest) {
  const ty_value *from = move->inputs[0], *to = move->outputs[0];
  ty_storage *source = ty_storage_of(from), *destination = ty_storage_of(to);
  if (!could_be_destination(source, move) || source->last >= end_of_moves || ty_value_offset(from) != 0 ||
      !ty_layout_same_strides(&from->layout, &to->layout))
    return NULL;
  ty_storage *first = first_change(move, source, latest);
  if (first) return first;
  return is_in_time(source->writer, destination, latest, false) && is_free_for(destination, source) ? source : NULL;
}

/* The destination may be moved on in turn, and must then be known by the instruction that really writes it. */
static void vanish(const ty_instruction *move, const ty_storage *first, hazards latest) {
  ty_storage *destination = ty_storage_of(move->outputs[0]);
  if (destination->writer == move) destination->writer = first->writer;
  for (ty_storage *given = ty_storage_of(move->inputs[0]);; given = changed_by(given->writer)) {
    given->writer->is_journaled = destination->kind == TY_VARIABLE_STORAGE && given->writer->position < latest.fallible;
    given->merged = destination;
    if (given == first) return;
  }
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
    const ty_storage *first = instruction->kind == TY_MOVE ? first_to_merge(instruction, end_of_moves, latest) : NULL;
    if (first) vanish(instruction, first, latest);
    instruction->is_needed = !first;
    TY_EACH_STORAGE(storage, instruction) storage->latest = i;
  }
  ty_keep_needed(plan);
  return TY_OK;
}

/* ---- Buffers that pass from an input to an output ---- */

static void forward_buffers(const ty_instruction *instruction) {
  for (int output = 0; output < instruction->call.output_count && ty_runs_kernel(instruction); output++) {
    ty_storage *made = ty_storage_of(instruction->outputs[output]);
    for (int slot = 0;
         slot < instruction->call.input_count && made->kind == TY_IN_ARENA && made->first == instruction->position;
         slot++) {
      ty_storage *spent = ty_storage_at(instruction, slot);
      if (!spent || spent->kind != TY_IN_ARENA || spent->last != instruction->position || spent->size != made->size ||
          spent->device != made->device || !may_overwrite(instruction, output, spent))
        continue;
      made->merged = spent;
      spent->last = made->last;
      break;
    }
  }
}

ty_status ty_assign_memory(ty_planner *p) {
  bool forwards = ty_optimizes(p, TY_FORWARDING) && p->runtime->forwarding;
  TY_TRY(ty_find_lifetimes(p));
  if (forwards) {
    TY_TRY(remove_moves(p));
    TY_TRY(ty_find_lifetimes(p));
    TY_TRY(ty_donate_spent(p));
    for (int i = 0; i < p->plan->count && ty_poll_planning(p) == TY_OK; i++) forward_buffers(p->plan->instructions[i]);
  }
  return ty_fill_arenas(p);
}
