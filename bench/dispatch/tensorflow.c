/* TensorFlow at its fastest for so small an op: on the calling thread, with the eager op's object used again. */
#include "rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorflow/c/c_api.h>
#include <tensorflow/c/eager/c_api.h>

/* From eager/c_api_experimental.h, which only C++ can read. */
void TFE_OpReset(TFE_Op *op, const char *name, const char *device, TF_Status *status);

/* A ConfigProto with intra_op_parallelism_threads (2) at 1 and inter_op_parallelism_threads (5) at -1. */
static const char on_caller[] = "\x10\x01\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";

static TF_Status *status;
static TF_Tensor *value;
static TFE_TensorHandle *handle;
static TFE_Op *op;
static TF_Session *session;
static TF_Output feed, fetch;

static void check(void) {
  if (TF_GetCode(status) != TF_OK) fprintf(stderr, "%s\n", TF_Message(status)), exit(1);
}

static void finish(TF_Tensor *result, float *answer) {
  check();
  if (answer) memcpy(answer, TF_TensorData(result), LENGTH * sizeof *answer);
  TF_DeleteTensor(result);
}

static void prepare_session(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_OperationDescription *node = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  feed.oper = TF_FinishOperation(node, status), check();
  node = TF_NewOperation(graph, "AddV2", "y");
  TF_AddInput(node, feed), TF_AddInput(node, feed);
  fetch.oper = TF_FinishOperation(node, status), check();
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, on_caller, sizeof on_caller - 1, status), check();
  session = TF_NewSession(graph, options, status), check();
}

void prepare(const float x[LENGTH]) {
  status = TF_NewStatus();
  value = TF_AllocateTensor(TF_FLOAT, &(int64_t){LENGTH}, 1, LENGTH * sizeof *x);
  memcpy(TF_TensorData(value), x, LENGTH * sizeof *x);
  prepare_session();
  TFE_Context *context = TFE_NewContext(TFE_NewContextOptions(), status);
  check();
  handle = TFE_NewTensorHandle(value, status), check();
  op = TFE_NewOp(context, "AddV2", status), check();
}

void eager_add(float *answer) {
  TFE_TensorHandle *result;
  TFE_OpAddInput(op, handle, status), TFE_OpAddInput(op, handle, status);
  TFE_Execute(op, &result, &(int){1}, status), check();
  if (answer) finish(TFE_TensorHandleResolve(result, status), answer);
  TFE_DeleteTensorHandle(result);
  TFE_OpReset(op, "AddV2", NULL, status);
}

void session_run(float *answer) {
  TF_Tensor *result = NULL;
  TF_SessionRun(session, NULL, &feed, &value, 1, &fetch, &result, 1, NULL, 0, NULL, status);
  finish(result, answer);
}
