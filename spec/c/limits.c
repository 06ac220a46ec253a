/* What a host can set, from C. spec/limits stops each kind of work halfway. */
#include "building.h"

#include <pthread.h>
#include <time.h>

SPEC("a deadline stops ops until it is lifted, and cancellation comes first") {
  ty_tensor *x = FLOATS(1, 2);
  ty_runtime_set_deadline(rt, ty_now() + 1e6);
  assert_ok(ty_runtime_check(rt));
  ty_runtime_set_deadline(rt, ty_now());
  assert_status(TY_DEADLINE_EXCEEDED, "deadline exceeded", ty_runtime_check(rt));
  assert_fails(TY_DEADLINE_EXCEEDED, "exp: deadline exceeded", OP("exp", x));
  ty_runtime_set_cancelled(rt, true);
  assert_status(TY_CANCELLED, "cancelled", ty_runtime_check(rt));
  ty_runtime_set_cancelled(rt, false);
  ty_runtime_set_deadline(rt, NAN);
  assert_status(TY_DEADLINE_EXCEEDED, "deadline", ty_runtime_check(rt));
  ty_runtime_set_deadline(rt, INFINITY);
  assert_values(OP("add", x, x), 2, 4);
}

SPEC("a poller stays stopped after the flag is cleared, so abandoned work is never taken for done") {
  ty_poller poller = {.stop = ty_stop_of(rt)};
  int64_t done = 0;
  TY_EACH_PIECE (&poller, first, end, 1000, TY_POLLING_INTERVAL) {
    done = end;
    ty_runtime_set_cancelled(rt, end >= 10);
  }
  ty_runtime_set_cancelled(rt, false);
  assert_int_equal(10, done);
  assert_true(ty_poll(&poller, 0));
  assert_status(TY_CANCELLED, "cancelled", ty_poller_status(&poller));
}

typedef struct canceller {
  ty_session *session;
  atomic_bool is_over;
} canceller;

static void *keep_cancelling(void *context) {
  canceller *c = context;
  while (!c->is_over) nanosleep(&(struct timespec){0, 20000000}, NULL), ty_session_cancel(c->session);
  return NULL;
}

SPEC("cancelling a session stops one endless kernel, in a run or in folding") {
  ty_tensor *x, *one = FLOATS(1), *sums[2] = {NULL}, *length = INTS((int64_t)1 << 50);
  ty_graph *graph = graph_of_x(s, TY_SHAPE(1), &x);
  BUILD(graph) for (int i = 0; i < 2; i++) sums[i] = OP("sum", OP("broadcast_to", i ? x : one, length));
  canceller c = {session_of(graph), false};
  pthread_t thread;
  assert_int_equal(0, pthread_create(&thread, NULL, keep_cancelling, &c));
  for (int i = 0; i < 2; i++) assert_fails(TY_CANCELLED, "cancelled", run_in(s, c.session, x, one, sums[i]));
  c.is_over = true;
  pthread_join(thread, NULL);
  ty_session_release(c.session);
}

SPEC("under the cap an idle session gives up its arena and packed weights, and makes them again") {
  enum { SIDE = 512, MATRIX = sizeof(float) * SIDE * SIDE };
  ty_tensor *x, *y = NULL, *weight = VARIED(SIDE, SIDE), *input = VARIED(SIDE, SIDE), *large;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(SIDE, SIDE), &x);
  BUILD(graph) y = OP("sum", OP("matmul", x, weight));
  ty_session *session = session_of(graph);
  ty_tensor *first = run_in(s, session, x, input, y);
  ty_device_trim(ty_device_at(rt, 0));
  CONFIGURE(memory_limit, (size_t)host.bytes + MATRIX / 4);
  assert_ok(ty_tensor_new(rt, &large, TY_FLOAT32, TY_SHAPE(2, SIDE, SIDE), &(void *){NULL}));
  assert_fails(TY_OUT_OF_MEMORY, "out of memory", run_in(s, session, x, input, y));
  ty_tensor_release(large);
  assert_same_bits(run_in(s, session, x, input, y), first);
  ty_session_release(session);
}

SPEC("ops run on the calling thread when the system will start no other") {
  ty_tensor *x = VARIED(512, 512), *expected = OP("tanh", x);
  pthread_attr_t usual, impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, (size_t)1 << 56);
  assert_int_equal(0, pthread_setattr_default_np(&impossible));
  assert_int_not_equal(0, pthread_create(&(pthread_t){0}, NULL, keep_cancelling, NULL));
  CONFIGURE(threads, 4);
  assert_same_bits(OP("tanh", x), expected);
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&impossible);
  pthread_attr_destroy(&usual);
}
