/* The GPU beside a host that has CUDA code, contexts and threads of its own. */
#include "building.h"

#include <cuda.h>
#include <pthread.h>

#define assert_cuda(call) assert_int_equal(CUDA_SUCCESS, call)
#define ON(device, x) OP_WITH("to", (x), TY_DEVICE(device))

/* As bits these are the float32 numbers 0x40404040 and 0x41414141. */
#define FILLED_40 3.00392151
#define FILLED_41 12.0784311

enum { COUNT = 3, SIZE = COUNT * sizeof(float) };

/* The host's side: the primary context of a GPU, current throughout, with a stream and a buffer. */
typedef struct host_side {
  CUdevice device;
  CUcontext context;
  CUstream stream;
  CUdeviceptr buffer;
  int releases;
} host_side;

static ty_device *gpu_of(ty_runtime *rt) {
  ty_device *gpu = NULL;
  assert_ok(ty_device_find(rt, &gpu, "gpu"));
  return gpu;
}

static host_side arrive(int ordinal) {
  host_side own = {0};
  assert_cuda(cuInit(0));
  assert_cuda(cuDeviceGet(&own.device, ordinal));
  assert_cuda(cuDevicePrimaryCtxRetain(&own.context, own.device));
  assert_cuda(cuCtxPushCurrent(own.context));
  assert_cuda(cuStreamCreate(&own.stream, CU_STREAM_NON_BLOCKING));
  assert_cuda(cuMemAlloc(&own.buffer, SIZE));
  return own;
}

static void depart(const host_side *own) {
  assert_cuda(cuStreamSynchronize(own->stream));
  assert_cuda(cuMemFree(own->buffer));
  assert_cuda(cuStreamDestroy(own->stream));
  assert_cuda(cuCtxPopCurrent(&(CUcontext){NULL}));
  assert_cuda(cuDevicePrimaryCtxRelease(own->device));
}

static CUcontext current(void) {
  CUcontext context;
  assert_cuda(cuCtxGetCurrent(&context));
  return context;
}

static ty_tensor *read_buffer(ty_scope *s, const host_side *own) {
  float values[COUNT];
  assert_cuda(cuMemcpyDtoHAsync(values, own->buffer, SIZE, own->stream));
  assert_cuda(cuStreamSynchronize(own->stream));
  return floats(s, values, COUNT);
}

static ty_tensor *wrap(ty_runtime *rt, host_side *own, CUstream stream) {
  ty_tensor *wrapped = NULL;
  const void *data = (const void *)own->buffer; /* NOLINT(performance-no-int-to-ptr) */
  assert_ok(ty_tensor_wrap_on(gpu_of(rt), &wrapped, TY_FLOAT32, TY_SHAPE(COUNT), data, SIZE, stream, count_call,
                              &own->releases));
  return wrapped;
}

/* Nothing here waits on the host until the last line of each turn. */
SPEC("D5: wrapped memory is read after the host's earlier work and before its later work, on any of its streams") {
  host_side own = arrive(0);
  CUstream streams[] = {own.stream, NULL};
  for (int i = 0; i < LENGTH(streams); i++) {
    assert_cuda(cuMemsetD8Async(own.buffer, 0x40, SIZE, streams[i]));
    ty_tensor *wrapped = wrap(rt, &own, streams[i]), *doubled = OP("add", wrapped, wrapped);
    assert_int_equal(i, own.releases);
    ty_tensor_release(wrapped);
    assert_int_equal(i + 1, own.releases);
    assert_cuda(cuMemsetD8Async(own.buffer, 0x41, SIZE, streams[i]));
    assert_cuda(cuStreamSynchronize(streams[i]));
    assert_values(doubled, 2 * FILLED_40, 2 * FILLED_40, 2 * FILLED_40);
  }
  depart(&own);
}

SPEC("F2: wrapped memory is not overwritten even when it is donated, and cannot be used once it is revoked") {
  host_side own = arrive(0);
  assert_cuda(cuMemsetD8Async(own.buffer, 0x41, SIZE, own.stream));
  ty_tensor *wrapped = ty_scope_adopt(s, wrap(rt, &own, own.stream));
  assert_values(OP("neg", DONATED(wrapped)), -FILLED_41, -FILLED_41, -FILLED_41);
  assert_values(read_buffer(s, &own), FILLED_41, FILLED_41, FILLED_41);
  assert_ok(ty_tensor_revoke(wrapped));
  assert_int_equal(1, own.releases);
  assert_fails(TY_FAILED_PRECONDITION, "revoked", OP("neg", wrapped));
  depart(&own);
}

SPEC("D5: a borrowed pointer is ready for the host's stream, and its buffer is not reused before that has read it") {
  host_side own = arrive(0);
  ty_tensor *x = ON(gpu_of(rt), FLOATS(1, 2, 3)), *squares = NULL, *loan;
  ty_scope inner;
  ty_scope_open(&inner, rt);
  assert_ok(ty_scope_close(&inner, &squares, ty_apply(&inner, "mul", TY_IN(x, x), TY_NONE)));
  const void *data;
  assert_ok(ty_tensor_borrow(rt, &loan, squares, &data, own.stream));
  assert_ptr_equal(address_of(squares), data);
  assert_cuda(cuMemcpyDtoDAsync(own.buffer, (CUdeviceptr)data, SIZE, own.stream));
  ty_tensor_release(squares);
  ty_tensor_release(loan);
  ty_tensor *successor = OP("neg", x);
  assert_ptr_equal(data, address_of(successor));
  assert_values(successor, -1, -2, -3);
  assert_values(read_buffer(s, &own), 1, 4, 9);
  depart(&own);
}

SPEC("D5: a view is lent in row-major order") {
  host_side own = arrive(0);
  ty_tensor *loan;
  const void *data;
  assert_ok(ty_tensor_borrow(rt, &loan, OP("flip", ON(gpu_of(rt), FLOATS(1, 2, 3))), &data, own.stream));
  assert_cuda(cuMemcpyDtoDAsync(own.buffer, (CUdeviceptr)data, SIZE, own.stream));
  ty_tensor_release(loan);
  assert_values(read_buffer(s, &own), 3, 2, 1);
  depart(&own);
}

static void square_in_own_runtime(void) {
  ty_runtime *rt;
  ty_scope scope, *s = &scope;
  assert_ok(ty_runtime_new(&rt, NULL));
  ty_scope_open(s, rt);
  CUcontext before = (gpu_of(rt), current());
  ty_tensor *x = ON(gpu_of(rt), OP("pin", FLOATS(1, 2, 3)));
  assert_values(OP("mul", x, x), 1, 4, 9);
  assert_ptr_equal(before, current());
  assert_ok(ty_scope_close(s, NULL, NULL));
  ty_runtime_release(rt);
  assert_ptr_equal(before, current());
}

SPEC("the host's current context stays current, or none does, and its memory outlasts a runtime") {
  int count;
  square_in_own_runtime();
  assert_null(current());
  assert_cuda(cuDeviceGetCount(&count));
  for (int ordinal = 0; ordinal < count && ordinal < 2; ordinal++) {
    host_side own = arrive(ordinal);
    assert_cuda(cuMemsetD8Async(own.buffer, 0x40, SIZE, own.stream));
    square_in_own_runtime();
    assert_values(read_buffer(s, &own), FILLED_40, FILLED_40, FILLED_40);
    depart(&own);
  }
}

SPEC("T8: tensors on the GPU and in pinned memory outlive their runtime") {
  ty_runtime *brief;
  ty_scope scope;
  ty_tensor *pinned = NULL, *moved = NULL;
  assert_ok(ty_runtime_new(&brief, NULL));
  ty_scope_open(&scope, brief);
  pinned = ty_tensor_retain(ty_apply(&scope, "pin", TY_IN(floats(&scope, (float[]){1, 2}, 2)), TY_NONE));
  assert_ok(ty_scope_close(&scope, &moved, ty_apply(&scope, "to", TY_IN(pinned), TY_WITH(TY_DEVICE(gpu_of(brief))))));
  ty_runtime_release(brief);
  assert_string_equal("gpu:0", ty_device_name(ty_tensor_device(moved)));
  ty_tensor_release(moved);
  assert_true(((const float *)address_of(pinned))[1] == 2);
  ty_tensor_release(pinned);
}

/* ---- Threads ---- */

enum { THREADS = 4, TURNS = 25, DOUBLINGS = 8 };

typedef struct worker {
  pthread_t thread;
  ty_runtime *rt;
  ty_session *session;
  ty_tensor *x, *y;
  int number, right;
} worker;

/* Gives [v, v + 1] times 2 to the DOUBLINGS, eagerly or from the session. */
static bool is_right(const worker *w, float v) {
  ty_scope scope, *s = &scope;
  ty_device *gpu = NULL;
  ty_scope_open(s, w->rt);
  ty_scope_check(s, ty_device_find(w->rt, &gpu, "gpu"));
  ty_tensor *value = ON(gpu, FLOATS(v, v + 1));
  if (w->session) value = run_in(s, w->session, w->x, value, w->y);
  for (int i = 0; i < DOUBLINGS && !w->session; i++) value = OP("add", value, value);
  float got[2] = {0};
  if (s->status == TY_OK) ty_scope_check(s, ty_tensor_read(w->rt, value, got, sizeof got));
  return ty_scope_close(s, NULL, NULL) == TY_OK && got[0] == ldexpf(v, DOUBLINGS) && got[1] == ldexpf(v + 1, DOUBLINGS);
}

static void *work(void *context) {
  worker *w = context;
  for (int turn = 0; turn < TURNS; turn++) w->right += is_right(w, (float)(100 * w->number + turn));
  return NULL;
}

static void run_workers(worker *workers) {
  for (int i = 0; i < THREADS; i++) {
    workers[i].number = i;
    assert_int_equal(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
  }
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < THREADS; i++) assert_int_equal(TURNS, workers[i].right);
}

SPEC("threads find, open and use the GPU at once") {
  worker workers[THREADS];
  for (int i = 0; i < THREADS; i++) workers[i] = (worker){.rt = rt};
  run_workers(workers);
}

SPEC("R6: threads record and replay one session while others run ops") {
  ty_tensor *x, *y = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  BUILD(graph) {
    y = x;
    for (int i = 0; i < DOUBLINGS; i++) y = OP("flip", OP("add", y, y));
  }
  ty_session *session;
  assert_ok(ty_session_new(graph, &session, &(ty_session_options){.disabled[TY_FUSION] = true}));
  worker workers[THREADS];
  for (int i = 0; i < THREADS; i++) workers[i] = (worker){.rt = rt, .session = i ? session : NULL, .x = x, .y = y};
  run_workers(workers);
  ty_session_release(session);
}
