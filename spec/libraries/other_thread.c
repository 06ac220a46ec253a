/* neg_on_another_thread(x): what a host's second thread would do with a script's tensor. */
#include "tycho_plugin.h"

#include <pthread.h>
#include <stdio.h>

typedef struct job {
  const ty_call *call;
  ty_tensor **result;
  ty_status status;
  char message[256]; /* each thread has its own */
} job;

static void *negate(void *context) {
  job *j = context;
  ty_scope scope;
  ty_scope_open(&scope, j->call->runtime);
  j->status = ty_scope_close(&scope, j->result, ty_apply(&scope, "neg", j->call->inputs, 1, TY_NONE));
  snprintf(j->message, sizeof j->message, "%s", ty_error_message());
  return NULL;
}

static ty_status perform(const ty_call *call, ty_tensor **outputs) {
  job j = {.call = call, .result = outputs};
  pthread_t thread;
  if (pthread_create(&thread, NULL, negate, &j) != 0) return ty_fail(TY_INTERNAL, "no thread could be started");
  pthread_join(thread, NULL);
  return j.status == TY_OK ? TY_OK : ty_fail(j.status, "%s", j.message);
}

static ty_status infer(const ty_call *call, ty_layout *out) {
  *out = (ty_layout){.dtype = ty_tensor_dtype(call->inputs[0]), .shape = *ty_tensor_shape(call->inputs[0])};
  return TY_OK;
}

static const ty_op op = {"neg_on_another_thread", "-x, from a thread of its own.",
                         TY_INPUT_DEFS({"x", 0}), .output_count = 1,
                         .infer = infer,          .perform = perform};

const ty_library_def ty_this_library = {TY_PLUGIN_VERSION, .ops = &op, .op_count = 1};
