/* Host threads, cancellation and fork. cmocka's assertions belong to the main thread, so the others only report. */
#include "spec.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, ROUNDS = 50, LARGE = 1 << 18 };

typedef struct worker {
  pthread_t thread;
  ty_runtime *rt;
  ty_tensor *shared, *gradient, *random;
  ty_variable *total;
  ty_status status;
} worker;

static ty_tensor *squared(ty_scope *s, ty_tensor *x) { return OP("mul", x, x); }

static ty_tensor *incremented(ty_scope *s, void *context, ty_tensor *count) {
  (void)context;
  return OP("add", ty_scope_donate(s, count), WHOLE(1));
}

static void *work(void *context) {
  worker *w = context;
  for (int round = 0; round < ROUNDS && w->status == TY_OK; round++) {
    ty_scope scope, *s = &scope;
    ty_scope_open(s, w->rt);
    ON_VARIABLE("assign_add", w->total, WHOLE(1));
    ty_scope_check(s, ty_variable_update(w->rt, w->total, incremented, NULL));
    if (round == 0) w->random = ty_tensor_retain(OP("rand", INTS(4)));
    ty_tensor_release(w->gradient);
    w->gradient = NULL;
    w->status = ty_scope_close(s, &w->gradient, gradient_at(s, squared, w->shared));
  }
  return NULL;
}

SPEC("several threads share a runtime, its tensors, its variables and its random numbers, each with its own tapes") {
  CONFIGURE(threads, 2);
  ty_tensor *shared = VARIED(LARGE);
  ty_variable *total = variable_of(rt, INTS(0));
  worker workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) {
    workers[i] = (worker){.rt = rt, .shared = shared, .total = total};
    assert_int_equal(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
  }
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < WORKERS; i++) {
    assert_ok(workers[i].status);
    assert_same_bits(ty_scope_adopt(s, workers[i].gradient), OP("add", shared, shared));
    ty_scope_adopt(s, workers[i].random);
    for (int j = 0; j < i; j++) assert_values(OP("all", OP("eq", workers[i].random, workers[j].random)), 0);
  }
  assert_values(READ(total), 2 * WORKERS * ROUNDS);
  ty_variable_release(total);
}

SPEC("S1: kernels end as cancelled while the flag is set, change no variable, and run again once it is cleared") {
  ty_tensor *x = FLOATS(1, 2);
  ty_variable *variable = variable_of(rt, x);
  ty_runtime_set_cancelled(rt, true);
  assert_fails(TY_CANCELLED, "exp: cancelled", OP("exp", x));
  assert_fails(TY_CANCELLED, "cancelled", ON_VARIABLE("assign_add", variable, x));
  ty_runtime_set_cancelled(rt, false);
  assert_values(OP("add", READ(variable), x), 2, 4);
  ty_variable_release(variable);
}

static void *cancel(void *rt) {
  ty_runtime_set_cancelled(rt, true);
  return NULL;
}

SPEC("S1: another thread can cancel an endless run of ops") {
  CONFIGURE(threads, 2);
  ty_tensor *x = VARIED(256, 256);
  pthread_t thread;
  assert_int_equal(0, pthread_create(&thread, NULL, cancel, rt));
  ty_status status = TY_OK;
  while (status == TY_OK) {
    ty_scope inner;
    ty_scope_open(&inner, rt);
    ty_apply(&inner, "matmul", TY_IN(x, x), TY_NONE);
    status = ty_scope_close(&inner, NULL, NULL);
  }
  pthread_join(thread, NULL);
  assert_status(TY_CANCELLED, "matmul", status);
}

SPEC("a forked child can use and release a runtime whose threads have started") {
  enum { SECONDS_UNTIL_HUNG = 60 };
  CONFIGURE(threads, 2);
  ty_tensor *x = VARIED(LARGE), *expected = OP("tanh", x);
  pid_t child = fork();
  if (child == 0) {
    alarm(SECONDS_UNTIL_HUNG);
    ty_tensor *again = OP("tanh", x);
    bool agrees = again && memcmp(address_of(again), address_of(expected), LARGE * sizeof(float)) == 0;
    ty_scope_close(s, NULL, NULL);
    ty_runtime_release(rt);
    _exit(agrees && host.blocks == 0 ? 0 : 1);
  }
  int status = -1;
  assert_int_equal(child, waitpid(child, &status, 0));
  assert_int_equal(0, status);
  assert_same_bits(OP("tanh", x), expected);
}
