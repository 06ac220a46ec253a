/* The executor: a loop over a plan's instructions that can stop after any of them and go on later. */
#include "session/session.h"

#include <math.h>

static ty_status transfer(const ty_run *run, const ty_value *to, const ty_value *from) {
  return ty_copy_bytes(ty_device_of(to), ty_run_address(run, to), ty_device_of(from), ty_run_address(run, from),
                       ty_layout_size(&to->layout));
}

static ty_status execute(ty_run *run, const ty_instruction *instruction) {
  switch (instruction->kind) {
  case TY_KERNEL:
  case TY_MOVE:
    if (instruction->recorded_count && !run->profile) return ty_run_recorded(run, instruction);
    if (instruction->is_journaled) TY_TRY(ty_journal_record(&run->journal));
    return instruction->kernel->run(&run->launches[instruction->position]);
  case TY_TRANSFER: return transfer(run, instruction->outputs[0], instruction->inputs[0]);
  case TY_JUMP_UNLESS:
    if (*ty_run_address(run, instruction->inputs[0])) return TY_OK;
    /* fallthrough */
  case TY_JUMP: run->position = instruction->target->position + 1; return TY_OK;
  case TY_CHECK: return ty_run_check(run, instruction);
  case TY_LABEL: return TY_OK;
  default: return ty_run_dynamic(run, instruction);
  }
}

TY_OUTLINED static ty_status explain_failure(ty_status status, const ty_instruction *instruction) {
  if (instruction->kind == TY_KERNEL)
    ty_fail(status, "%s: %s (on %s)", ty_instruction_label(instruction), ty_error_message(), instruction->device->name);
  return instruction->node ? ty_fail(status, "node '%s': %s", instruction->node->name, ty_error_message()) : status;
}

static ty_status check_stop(const ty_run *run) {
  ty_status reason = ty_stop_reason(&run->stop);
  if (reason == TY_OK) return TY_OK;
  return ty_fail(reason, "the run %s", reason == TY_CANCELLED ? "was cancelled" : "passed its deadline");
}

/* Once a run has begun to write variables it goes on to the end, so that they never hold half of a step. */
static ty_status advance(ty_run *run, double seconds) {
  const ty_plan *plan = run->plan;
  bool is_timed = seconds < INFINITY || run->profile;
  double now = is_timed ? ty_now() : 0, pause = now + seconds;
  while (run->position < plan->count) {
    const ty_instruction *instruction = plan->instructions[run->position++];
    if (instruction->position <= plan->first_write && instruction->kind != TY_LABEL) TY_TRY(check_stop(run));
    if (!run->only_computes && instruction->position >= plan->first_write && !ty_runs_kernel(instruction))
      ty_stop_swap((ty_stop_in_force){run->memory.runtime, NULL});
    ty_status status = execute(run, instruction);
    if (status == TY_OK && run->profile && !ty_device_is_host(instruction->device))
      status = ty_device_synchronize(instruction->device);
    if (status != TY_OK) return explain_failure(status, instruction);
    if (!is_timed || instruction->kind >= TY_LABEL) {
      if (is_timed && instruction->kind == TY_JUMP && (now = ty_now()) >= pause) break; /* a loop may hold no kernel */
      continue;
    }
    double before = now;
    now = ty_now();
    if (run->profile) ty_profile_record(run->profile, instruction->position, before, now);
    if (now >= pause && run->position <= plan->first_write) break;
  }
  return TY_OK;
}

static void finish(ty_run *run) {
  ty_run_unbind(run);
  if (run->profile) ty_profile_release(run->profile);
  run->profile = NULL;
  ty_session_return_run(run);
}

void ty_run_release(ty_run *run) {
  if (!run) return;
  run->is_released = run->is_stepping;
  if (run->is_stepping) { /* the step releases it when it has stopped */
    run->stop.is_cancelled = true;
    return;
  }
  ty_session *session = run->session;
  finish(run);
  ty_session_release(session);
}

/* Assigning a whole struct that was just written would stall on reading it back. */
static inline void set_stop(ty_stop *stop, const ty_session *session, double deadline, const ty_stop *outer,
                            unsigned cancellations) {
  atomic_init(&stop->deadline, deadline);
  atomic_init(&stop->is_cancelled, false);
  atomic_init(&stop->is_expected, deadline < INFINITY);
  stop->outer = outer;
  stop->cancellations = &session->cancellations;
  stop->earlier_cancellations = cancellations;
}

/* The caller has a stop of its own, because planning comes before there is a run to hold one. */
static inline ty_status describe_stop(ty_stop *stop, ty_session *session, const ty_run_options *options) {
  if (options && !(options->timeout >= 0)) return TY_INVALID("the timeout may not be negative");
  double deadline = options && options->timeout > 0 ? ty_now() + options->timeout : INFINITY;
  set_stop(stop, session, deadline, ty_stop_of(session->graph->runtime), session->cancellations);
  return TY_OK;
}

static inline ty_status begin(ty_run *run, const ty_stop *stop, ty_tensor *const *values, const ty_run_options *options,
                              bool is_sliced) {
  run->position = run->journal.count = 0;
  run->is_sliced = is_sliced;
  run->failure = TY_OK;
  set_stop(&run->stop, run->session, TY_RELAXED(&stop->deadline), stop->outer, stop->earlier_cancellations);
  run->buffers = options ? options->buffers : NULL;
  run->wanted_profile = options ? options->profile : NULL;
  TY_TRY(ty_graph_check_untracked(run->session->graph, &run->plan->key.request, values));
  TY_TRY(ty_run_bind(run, values));
  return run->wanted_profile ? ty_profile_new(&run->profile, run->session, run->plan) : TY_OK;
}

/* Gives a run that holds its session. Planning and binding are under `stop` too. */
static ty_status start(const ty_stop *stop, ty_session *session, ty_run **run, const ty_request *request,
                       ty_tensor *const *values, const ty_run_options *options, bool is_sliced) {
  ty_stop_in_force around = ty_stop_swap((ty_stop_in_force){session->graph->runtime, stop});
  ty_status status = *run ? TY_OK : ty_session_take_run(session, run, request, values);
  if (status == TY_OK) {
    ty_session_retain(session);
    status = begin(*run, stop, values, options, is_sliced);
    if (status != TY_OK) ty_run_release(*run);
  }
  ty_stop_swap(around);
  return status;
}

ty_status ty_session_start(ty_session *session, ty_run **out, const ty_request *request, ty_tensor *const *values,
                           const ty_run_options *options) {
  TY_REQUIRE(out);
  ty_stop stop;
  TY_TRY(ty_session_check_request(session, request, values));
  TY_TRY(describe_stop(&stop, session, options));
  ty_run *run = ty_session_take_spare(session, &stop, request, values);
  TY_TRY(start(&stop, session, &run, request, values, options, true));
  *out = run;
  return TY_OK;
}

static inline ty_status run_slice(ty_run *run, double seconds) {
  TY_TRY(ty_run_lock_variables(run));
  run->is_stepping = true;
  if (run->journal.count) ty_journal_redo(&run->journal);
  run->failure = advance(run, seconds == seconds ? seconds : 0);
  if (run->failure != TY_OK || run->position < run->plan->count) ty_journal_undo(&run->journal, run->failure == TY_OK);
  run->is_stepping = false;
  ty_run_unlock_variables(run);
  return run->failure;
}

ty_status ty_run_step(ty_run *run, bool *is_done, double seconds) {
  TY_REQUIRE(run && is_done);
  if (run->is_stepping) return ty_fail(TY_FAILED_PRECONDITION, "a run cannot be stepped from its own callback");
  if (run->failure != TY_OK)
    return ty_fail(run->failure, "the run has already failed: %s", ty_status_name(run->failure));
  const ty_layout *layout;
  for (int i = 0; i < run->plan->feed_count; i++) TY_TRY(ty_tensor_layout(run->feeds[i], &layout));
  run->stop.outer = ty_stop_of(run->memory.runtime);
  ty_stop_in_force around = ty_stop_swap((ty_stop_in_force){run->memory.runtime, &run->stop});
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  ty_status status = run->position < run->plan->count ? run_slice(run, seconds) : TY_OK;
  ty_interceptor_swap(interceptors);
  ty_stop_swap(around);
  *is_done = status == TY_OK && run->position == run->plan->count;
  if (run->is_released) ty_run_release(run);
  return status;
}

static ty_tensor *result_at(const ty_run *run, int index) {
  const ty_value *result = run->plan->results[index];
  return ty_is_dynamic(result) ? run->dynamic[result->storage->index] : run->results[index];
}

int ty_run_result_count(const ty_run *run) { return run ? run->plan->result_count : 0; }

TY_OUTLINED ty_status ty_run_results(ty_run *run, ty_tensor **results) {
  TY_REQUIRE(run && (results || run->buffers || !run->plan->result_count));
  if (run->failure != TY_OK || run->is_stepping || run->position < run->plan->count)
    return ty_fail(TY_FAILED_PRECONDITION, "the run has not finished");
  for (int i = 0; i < run->plan->result_count; i++) {
    ty_tensor *result = result_at(run, i);
    if (!run->buffers) results[i] = ty_tensor_retain(result);
    if (!run->buffers || !result) continue;
    TY_TRY(ty_check_span(&run->buffers[i], &result->layout));
    /* A run that has written its variables must not then fail for being late. */
    TY_TRY((run->writes_variables ? ty_tensor_read_whole : ty_tensor_read)(run->memory.runtime, result,
                                                                           run->buffers[i].data, run->buffers[i].size));
  }
  if (run->profile) *run->wanted_profile = run->profile;
  run->profile = NULL;
  return TY_OK;
}

/* A small plan takes less time than setting this thread up for what it might dispatch, so one that cannot goes without.
 */
static ty_status compute(ty_run *run, ty_tensor **results, const ty_stop *stop, ty_tensor *const *values,
                         const ty_run_options *options) {
  ty_status status = begin(run, stop, values, options, false);
  if (status == TY_OK) status = run_slice(run, INFINITY);
  if (status == TY_OK && options) status = ty_run_results(run, results);
  for (int i = 0; i < run->plan->result_count && status == TY_OK && !options; i++)
    results[i] = run->results[i], run->results[i] = NULL;
  finish(run);
  return status;
}

TY_OUTLINED static ty_status run_in_full(ty_run *run, ty_tensor **results, const ty_stop *stop, ty_session *session,
                                         const ty_request *request, ty_tensor *const *values,
                                         const ty_run_options *options) {
  TY_TRY(start(stop, session, &run, request, values, options, false));
  ty_status status = ty_run_step(run, &(bool){false}, INFINITY);
  if (status == TY_OK) status = ty_run_results(run, results);
  ty_run_release(run);
  return status;
}

/* The calls on the way through a small plan cost a good part of its run, so all but the TY_OUTLINED are inlined. */
__attribute__((flatten)) ty_status ty_session_run(ty_session *session, ty_tensor **results, const ty_request *request,
                                                  ty_tensor *const *values, const ty_run_options *options) {
  ty_stop stop;
  TY_TRY(ty_session_check_request(session, request, values));
  TY_REQUIRE(results || (options && options->buffers) || request->fetch_count == 0);
  TY_TRY(describe_stop(&stop, session, options));
  ty_run *run = ty_session_take_spare(session, &stop, request, values);
  if (run && run->only_computes && stop.deadline == INFINITY) return compute(run, results, &stop, values, options);
  return run_in_full(run, results, &stop, session, request, values, options);
}
