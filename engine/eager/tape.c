/* The tape. The keys of `tracked` are what it watches and what has been computed from that; it holds each of them, so
 * no address is reused while it records. In the reverse walk the same map carries the gradients. */
#include "eager/tape.h"

#include "ops/backward.h"

struct ty_tape {
  ty_interceptor interceptor;
  ty_runtime *runtime;
  bool is_recording;
  ty_map tracked;
  ty_source *sources;
  ty_record **records;
  size_t source_count, record_count;
};

static ty_status record(ty_tape *tape, const ty_call *call, ty_tensor *const *outputs) {
  TY_TRY(ty_reserve(tape->runtime, &tape->records, tape->record_count + 1, sizeof(ty_record *)));
  TY_TRY(ty_record_new(&tape->records[tape->record_count], call, outputs));
  tape->record_count++;
  for (int i = 0; i < call->output_count; i++)
    if (ty_is_float(outputs[i]->layout.dtype)) TY_TRY(ty_map_add(tape->runtime, &tape->tracked, outputs[i]));
  return TY_OK;
}

static ty_status intercept(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tape *tape = (ty_tape *)self;
  bool gives_floats = false;
  for (int i = 0; i < call->output_count; i++) gives_floats |= ty_is_float(inferred[i].dtype);
  if (!gives_floats || !ty_call_reads_tracked(call, &tape->tracked))
    return ty_interceptor_pass(self, call, inferred, outputs);
  if (!call->op->gradient && call->op->decompose) return ty_decompose(call, inferred, outputs);
  ty_call kept = *call;
  kept.donated = 0; /* the gradient rule may read any input */
  TY_TRY(ty_interceptor_pass(self, &kept, inferred, outputs));
  ty_status status = record(tape, call, outputs);
  for (int i = 0; i < call->output_count && status != TY_OK; i++) {
    ty_tensor_release(outputs[i]);
    outputs[i] = NULL;
  }
  return status;
}

static const ty_tape *first_tape_from(const ty_interceptor *interceptor) {
  while (interceptor && interceptor->intercept != intercept) interceptor = interceptor->below;
  return (const ty_tape *)interceptor;
}

static const ty_tape *innermost_tape(void) {
  ty_interceptor *top = ty_interceptor_swap(NULL);
  ty_interceptor_swap(top);
  return first_tape_from(top);
}

bool ty_has_open_tape(void) { return innermost_tape() != NULL; }

bool ty_is_tracked(const void *source) {
  for (const ty_tape *tape = innermost_tape(); tape; tape = first_tape_from(tape->interceptor.below))
    if (ty_map_find(&tape->tracked, source)) return true;
  return false;
}

ty_status ty_tape_begin(ty_runtime *rt, ty_tape **out) {
  TY_REQUIRE(rt && out);
  ty_tape *tape = ty_allocate(rt, sizeof *tape);
  if (!tape) return TY_OUT_OF_MEMORY;
  *tape = (ty_tape){.interceptor = {intercept, NULL}, .runtime = ty_runtime_retain(rt), .is_recording = true};
  ty_interceptor_push(&tape->interceptor);
  *out = tape;
  return TY_OK;
}

static ty_status check_recording(const ty_tape *tape) {
  return tape->is_recording ? TY_OK : ty_fail(TY_FAILED_PRECONDITION, "the tape has already given its gradients");
}

static ty_status watch(ty_tape *tape, ty_source watched, ty_dtype dtype) {
  TY_TRY(check_recording(tape));
  if (!ty_is_float(dtype)) return TY_INVALID("only floats have gradients, not %s", ty_dtype_name(dtype));
  if (watched.tensor && ty_map_find(&tape->tracked, watched.tensor))
    return TY_INVALID("the tape already watches that tensor, or one that it was computed from");
  TY_TRY(ty_reserve(tape->runtime, &tape->sources, tape->source_count + 1, sizeof(ty_source)));
  TY_TRY(ty_map_add(tape->runtime, &tape->tracked, ty_source_key(watched)));
  tape->sources[tape->source_count++] =
      (ty_source){ty_tensor_retain(watched.tensor), ty_variable_retain(watched.variable)};
  return TY_OK;
}

ty_status ty_tape_watch(ty_tape *tape, ty_tensor *tensor) {
  TY_REQUIRE(tape && tensor);
  return watch(tape, (ty_source){tensor, NULL}, ty_tensor_dtype(tensor));
}

ty_status ty_tape_watch_variable(ty_tape *tape, ty_variable *variable) {
  TY_REQUIRE(tape && variable);
  return watch(tape, (ty_source){NULL, variable}, ty_variable_dtype(variable));
}

static void stop(ty_tape *tape) {
  if (tape->is_recording) ty_interceptor_remove(&tape->interceptor);
  tape->is_recording = false;
}

static ty_status check_result(const ty_tensor *result, const ty_tensor *seed) {
  if (!ty_is_float(result->layout.dtype))
    return TY_INVALID("only a float result has gradients, not %s", ty_dtype_name(result->layout.dtype));
  if (!seed || ty_shape_fits(&seed->layout.shape, &result->layout.shape)) return TY_OK;
  return TY_INVALID("the seed %s does not suit the result %s", ty_shape_text(&seed->layout.shape).chars,
                    ty_shape_text(&result->layout.shape).chars);
}

static ty_status plant_seed(ty_tape *tape, ty_tensor *result, ty_tensor *seed) {
  if (!ty_map_find(&tape->tracked, result)) return TY_OK;
  ty_scope scope, *s = &scope;
  ty_scope_open(s, tape->runtime);
  ty_gradient_add(s, &tape->tracked, result, result, ty_seed_for(s, result, seed));
  return ty_scope_close(s, NULL, NULL);
}

static ty_status collect(ty_tape *tape, ty_tensor **gradients) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, tape->runtime);
  ty_tensor **found = ty_scope_slots(s, (int)tape->source_count);
  for (size_t i = 0; found && i < tape->source_count; i++) {
    found[i] = ty_map_get(&tape->tracked, ty_source_key(tape->sources[i]));
    if (!found[i]) found[i] = ty_zeros_for(s, tape->sources[i]);
  }
  for (size_t i = 0; found && i < tape->source_count && s->status == TY_OK; i++)
    gradients[i] = ty_tensor_retain(found[i]);
  return ty_scope_close(s, NULL, NULL);
}

ty_status ty_tape_gradients(ty_tape *tape, ty_tensor **gradients, int count, ty_tensor *result, ty_tensor *seed) {
  TY_REQUIRE(tape && result && (gradients || !count));
  TY_TRY(check_recording(tape));
  if ((size_t)count != tape->source_count)
    return TY_INVALID("the tape has %zu gradients, not %d", tape->source_count, count);
  TY_TRY(check_result(result, seed));
  stop(tape);
  TY_TRY(plant_seed(tape, result, seed));
  /* Releasing each record as it is passed lets the gradients reuse its buffers. Those before it cannot name its
   * outputs, so a reused address is never looked up. */
  for (; tape->record_count; ty_record_release(tape->records[--tape->record_count]))
    TY_TRY(ty_record_backward(tape->records[tape->record_count - 1], &tape->tracked));
  return collect(tape, gradients);
}

void ty_tape_release(ty_tape *tape) {
  if (!tape) return;
  stop(tape);
  while (tape->record_count) ty_record_release(tape->records[--tape->record_count]);
  for (size_t i = 0; i < tape->tracked.capacity; i++) ty_tensor_release(tape->tracked.entries[i].value);
  for (size_t i = 0; i < tape->source_count; i++) {
    ty_tensor_release(tape->sources[i].tensor);
    ty_variable_release(tape->sources[i].variable);
  }
  ty_runtime_release(tape->runtime);
  ty_free(tape->tracked.entries);
  ty_free(tape->records);
  ty_free(tape->sources);
  ty_free(tape);
}
