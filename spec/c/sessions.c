/* Running graphs. cmocka's assertions belong to the main thread, so the others only report. */
#include "building.h"

#include <pthread.h>
#include <stdatomic.h>

SPEC("R1, R2: sessions share a graph, see new nodes, and feed and fetch any tensor") {
  ty_tensor *x, *middle = NULL, *y = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN), &x);
  ty_session *first = session_of(graph), *second = session_of(graph);
  BUILD(graph) middle = OP("neg", x);
  assert_values(run_in(s, first, x, FLOATS(1, 2), middle), -1, -2);
  BUILD(graph) y = OP("mul", middle, REAL(3));
  assert_values(run_in(s, first, x, FLOATS(1), y), -3);
  ty_session_release(first);
  assert_values(run_in(s, second, middle, FLOATS(5), y), 15);
  assert_refused("'x'", run_in(s, second, y, FLOATS(5), middle));
  assert_refused("'x' must be float32 [-1], not int64 [1]", run_in(s, second, x, INTS(5), y));
  assert_refused("not float32 [1, 1]", run_in(s, second, x, VARIED(1, 1), y));
  ty_session_release(second);
}

SPEC("S2: sessions take no harm from nulls") {
  ty_tensor *x, *result, *value = FLOATS(1), *none = NULL;
  ty_session *session = session_of(graph_of_x(s, TY_SHAPE(1), &x));
  assert_invalid("", ty_session_new(NULL, &session, NULL));
  assert_invalid("", ty_session_run(NULL, &result, REQUEST(x, x), &value, NULL));
  assert_invalid("", ty_session_run(session, NULL, REQUEST(x, x), &value, NULL));
  assert_invalid("", ty_session_run(session, &result, NULL, &value, NULL));
  assert_invalid("", ty_session_run(session, &result, REQUEST(x, x), NULL, NULL));
  assert_invalid("", ty_session_run(session, &result, REQUEST(x, x), &none, NULL));
  assert_invalid("feed", ty_session_run(session, &result, REQUEST(none, x), &value, NULL));
  assert_invalid("fetch", ty_session_run(session, &result, REQUEST(x, value), &value, NULL));
  assert_status(TY_FAILED_PRECONDITION, "symbolic", ty_session_run(session, &result, REQUEST(x, x), &x, NULL));
  assert_invalid("timeout", ty_session_run(session, &result, REQUEST(x, x), &value, &(ty_run_options){.timeout = NAN}));
  assert_invalid("", ty_run_step(NULL, &(bool){false}, 0));
  ty_session_cancel(NULL), ty_session_close(NULL), ty_session_release(NULL), ty_run_release(NULL);
  ty_session_release(session);
}

SPEC("R2, R3: only targets write, and in the order in which they were built") {
  ty_tensor *x, *reads[2] = {NULL}, *results[2], *value = FLOATS(10);
  ty_graph *graph = graph_of_x(s, TY_SHAPE(1), &x);
  ty_variable *variable = variable_of(rt, FLOATS(1));
  ty_node *writes[2] = {NULL};
  BUILD(graph) {
    ON_VARIABLE("assign", variable, OP("mul", reads[0] = READ(variable), REAL(2)));
    writes[1] = ty_graph_last_node();
    reads[1] = READ(variable);
    ON_VARIABLE("assign_add", variable, x);
    writes[0] = ty_graph_last_node();
  }
  ty_session *session = session_of(graph);
  assert_values(run_in(s, session, x, value, reads[1]), 1);
  assert_ok(ty_session_run(session, results, &(ty_request){&x, 1, reads, 2, writes, 2}, &value, NULL));
  assert_values(ty_scope_adopt(s, results[0]), 1);
  assert_values(ty_scope_adopt(s, results[1]), 2);
  assert_values(READ(variable), 12);
  ty_session_release(session);
  ty_variable_release(variable);
}

SPEC("R5, G8: a prepared run into the caller's buffers allocates nothing, with a loop, weights and a write") {
  ty_tensor *x, *y = NULL, *value = OP("abs", VARIED(8, 32));
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN, 32), &x);
  ty_variable *weight = variable_of(rt, OP("eye", WHOLE(32))), *count = variable_of(rt, INTS(0));
  ty_node *write = NULL;
  BUILD(graph) {
    y = OP("sum", grow_until(s, OP("relu", OP("matmul", x, READ(weight))), REAL(1.01), REAL(1000)));
    ON_VARIABLE("assign_add", count, WHOLE(1));
    write = ty_graph_last_node();
  }
  ty_session *session = session_of(graph);
  float sum = 0;
  ty_request request = {&x, 1, &y, 1, &write, 1};
  ty_run_options options = {.buffers = &(ty_span){&sum, sizeof sum}};
  assert_ok(ty_session_run(session, NULL, &request, &value, &options));
  long requests = host.requests;
  uint64_t allocations = cpu_memory(rt).allocations;
  for (int i = 0; i < 10; i++) assert_ok(ty_session_run(session, NULL, &request, &value, &options));
  assert_int_equal(requests, host.requests);
  assert_int_equal(allocations, cpu_memory(rt).allocations);
  assert_true(sum >= 1000 && sum < 1010);
  options.buffers = &(ty_span){&sum, 1};
  assert_invalid("4 bytes", ty_session_run(session, NULL, &request, &value, &options));
  assert_values(READ(count), 11);
  ty_session_release(session);
  ty_variable_release(weight);
  ty_variable_release(count);
}

SPEC("a transposed feed fills the caller's buffer row-major, and asks for no memory once a variable is written") {
  enum { SIDE = 80, COUNT = SIDE * SIDE };
  ty_tensor *x, *y = NULL, *counting = OP("range", REAL(0), REAL(COUNT - 1));
  ty_tensor *value = OP("transpose", OP("reshape", counting, INTS(SIDE, SIDE)));
  ty_graph *graph = graph_of_x(s, TY_SHAPE(SIDE, SIDE), &x);
  ty_variable *count = variable_of(rt, INTS(0));
  ty_node *write = NULL;
  BUILD(graph) {
    y = OP("neg", x);
    ON_VARIABLE("assign_add", count, WHOLE(1));
    write = ty_graph_last_node();
  }
  ty_session *session = session_of(graph);
  for (int writes = 0; writes <= 1; writes++) {
    float negated[SIDE][SIDE] = {0};
    ty_request request = {&x, 1, &y, 1, &write, writes};
    ty_run_options options = {.buffers = &(ty_span){negated, sizeof negated}};
    assert_ok(ty_session_run(session, NULL, &request, &value, &options));
    for (int i = 0; i < COUNT; i++) assert_int_equal(i, (int)-negated[i % SIDE][i / SIDE]);
    uint64_t allocations = cpu_memory(rt).allocations;
    assert_ok(ty_session_run(session, NULL, &request, &value, &options));
    if (writes) assert_int_equal(allocations, cpu_memory(rt).allocations);
  }
  ty_session_release(session);
  ty_variable_release(count);
}

SPEC("R5: the plan cache is bounded, and a run outlasts its plan's place in it") {
  ty_tensor *x, *y = NULL, *value = FLOATS(1, 2), *result;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN), &x);
  BUILD(graph) y = OP("sum", OP("cumsum", x));
  ty_session *session = session_of(graph);
  ty_run *run;
  assert_ok(ty_session_start(session, &run, REQUEST(x, y), &value, NULL));
  long blocks[2];
  for (int length = 3, round = 0; round < 2; round++) {
    for (int i = 0; i < 2 * TY_MAX_PLANS; i++, length++) {
      ty_tensor *shaped;
      assert_ok(ty_tensor_symbolic(rt, &shaped, TY_FLOAT32, TY_SHAPE(length), NULL));
      assert_ok(ty_session_prepare(session, NULL, REQUEST(x, y), &shaped));
      ty_tensor_release(shaped);
    }
    blocks[round] = host.blocks;
  }
  assert_int_equal(blocks[0], blocks[1]);
  assert_ok(ty_run_step(run, &(bool){false}, INFINITY));
  assert_ok(ty_run_results(run, &result));
  assert_values(ty_scope_adopt(s, result), 4);
  ty_run_release(run);
  ty_session_release(session);
}

/* ---- Long runs and threads ---- */

/* The run is endless if x is 1. */
static ty_session *session_of_powers(ty_scope *s, ty_tensor **x, ty_tensor **y) {
  ty_graph *graph = graph_of_x(s, TY_SHAPE(1), x);
  BUILD(graph) *y = grow_until(s, *x, *x, REAL(1000));
  return session_of(graph);
}

SPEC("R6: a run stops at its deadline or goes a slice at a time, and a closed session refuses") {
  ty_tensor *x, *y = NULL, *one = FLOATS(1), *two = FLOATS(2), *result;
  ty_session *session = session_of_powers(s, &x, &y);
  assert_status(TY_DEADLINE_EXCEEDED, "deadline",
                ty_session_run(session, &result, REQUEST(x, y), &one, &(ty_run_options){.timeout = 0.01}));
  ty_run *run;
  int slices = 0;
  assert_ok(ty_session_start(session, &run, REQUEST(x, y), &two, NULL));
  for (bool is_done = false; !is_done; slices++) {
    assert_status(TY_FAILED_PRECONDITION, "not finished", ty_run_results(run, &result));
    assert_ok(ty_run_step(run, &is_done, 0));
  }
  assert_in_range(slices, 10, 100);
  assert_ok(ty_run_results(run, &result));
  ty_run_release(run);
  ty_session_close(session);
  assert_values(ty_scope_adopt(s, result), 1024);
  assert_fails(TY_FAILED_PRECONDITION, "closed", run_in(s, session, x, two, y));
  ty_session_release(session);
}

static void *cancel(void *session) {
  ty_session_cancel(session);
  return NULL;
}

SPEC("R6, G8: another thread can cancel an endless loop, and the session works afterwards") {
  ty_tensor *x, *y = NULL, *one = FLOATS(1);
  ty_session *session = session_of_powers(s, &x, &y);
  ty_run *run;
  pthread_t thread;
  assert_ok(ty_session_start(session, &run, REQUEST(x, y), &one, NULL));
  assert_int_equal(0, pthread_create(&thread, NULL, cancel, session));
  assert_status(TY_CANCELLED, "cancelled", ty_run_step(run, &(bool){false}, INFINITY));
  pthread_join(thread, NULL);
  ty_run_release(run);
  assert_values(run_in(s, session, x, FLOATS(10), y), 1000);
  ty_session_release(session);
}

enum { WORKERS = 4, ROUNDS = 200, WIDTH = 32 };

typedef struct worker {
  pthread_t thread;
  ty_runtime *rt;
  ty_session *session;
  const ty_request *request;
  ty_variable *weight;
  int number, wrong_answers;
  ty_status status;
} worker;

/* Each round has more rows than the last, so plans come and go; and it packs the weight again. */
static void *work(void *context) {
  worker *w = context;
  for (int round = 0; round < ROUNDS && w->status == TY_OK; round++) {
    ty_scope scope, *s = &scope;
    ty_scope_open(s, w->rt);
    int rows = 1 + round / 4 + w->number;
    float sum = 0;
    ty_tensor *value = OP("full", INTS(rows, WIDTH), REAL(w->number));
    ON_VARIABLE("assign", w->weight, OP("eye", WHOLE(WIDTH)));
    ty_run_options options = {.buffers = &(ty_span){&sum, sizeof sum}};
    ty_scope_check(s, ty_session_run(w->session, NULL, w->request, &value, &options));
    w->wrong_answers += sum != (float)(rows * WIDTH * w->number);
    w->status = ty_scope_close(s, NULL, NULL);
  }
  return NULL;
}

SPEC("R6: threads run one session at once while its graph grows, and lose no write") {
  CONFIGURE(threads, 2);
  ty_tensor *x, *y = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN, WIDTH), &x);
  ty_variable *weight = variable_of(rt, OP("eye", WHOLE(WIDTH))), *count = variable_of(rt, INTS(0));
  ty_node *write = NULL;
  BUILD(graph) {
    y = OP("sum", OP("matmul", x, READ(weight)));
    ON_VARIABLE("assign_add", count, WHOLE(1));
    write = ty_graph_last_node();
  }
  ty_session *session = session_of(graph);
  ty_request request = {&x, 1, &y, 1, &write, 1};
  worker workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) {
    workers[i] = (worker){.rt = rt, session, &request, weight, i + 1};
    assert_int_equal(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
  }
  for (int i = 0; i < ROUNDS; i++) BUILD(graph) OP("neg", x);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < WORKERS; i++) {
    assert_ok(workers[i].status);
    assert_int_equal(0, workers[i].wrong_answers);
  }
  assert_values(READ(count), WORKERS * ROUNDS);
  ty_session_release(session);
  ty_variable_release(weight);
  ty_variable_release(count);
}

static atomic_int runs_finished;

/* The same request many times over, so that it takes the latest run, and then one of another shape. */
static void *work_until_refused(void *context) {
  worker *w = context;
  for (int round = 0; w->status == TY_OK; round++, runs_finished++) {
    ty_scope scope, *s = &scope;
    ty_scope_open(s, w->rt);
    int rows = 1 + round / 16 % (2 * TY_MAX_PLANS);
    float sum = 0;
    ty_tensor *value = OP("full", INTS(rows, WIDTH), REAL(w->number));
    ty_run_options options = {.buffers = &(ty_span){&sum, sizeof sum}};
    if (s->status == TY_OK && ty_scope_check(s, ty_session_run(w->session, NULL, w->request, &value, &options)))
      w->wrong_answers += sum != (float)(rows * WIDTH * w->number);
    w->status = ty_scope_close(s, NULL, NULL);
  }
  runs_finished += 1 << 20;
  return NULL;
}

SPEC("threads repeat a run while another is refused memory, which takes their arenas, and then closes the session") {
  enum { LIMIT = 16 << 20, RUNS = 20000 };
  CONFIGURE(memory_limit, LIMIT);
  ty_tensor *x, *y = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN, WIDTH), &x);
  BUILD(graph) y = OP("sum", OP("matmul", x, OP("eye", WHOLE(WIDTH))));
  ty_session *session = session_of(graph);
  ty_request request = {&x, 1, &y, 1, NULL, 0};
  worker workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) {
    workers[i] = (worker){.rt = rt, session, &request, .number = i + 1};
    assert_int_equal(0, pthread_create(&workers[i].thread, NULL, work_until_refused, &workers[i]));
  }
  while (runs_finished < RUNS) assert_null(ty_allocate(rt, LIMIT - 1024));
  ty_session_close(session);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < WORKERS; i++) {
    assert_true(workers[i].status == TY_FAILED_PRECONDITION || workers[i].status == TY_CANCELLED);
    assert_int_equal(0, workers[i].wrong_answers);
  }
  ty_session_release(session);
}
