/* Plans on a device with memory of its own: what is copied, and when. */
#include "building.h"
#include "mock_device.h"

static mock far;

SPEC("R4: a run on a device copies its constants once, and its feeds and fetches not at all") {
  add_mock(rt, "mock", &far);
  ty_tensor *x, *y = NULL, *shift = FLOATS(10, 20), *value = ON(far, FLOATS(1, 2));
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  BUILD(graph) y = OP("add", OP("mul", OP("add", x, shift), REAL(2)), shift);
  ty_session *session = session_of(graph);
  run_in(s, session, x, value, y);
  assert_int_equal(2, far.uploads);
  ty_tensor *result = run_in(s, session, x, value, y);
  assert_int_equal(2, far.uploads);
  assert_int_equal(0, far.downloads);
  assert_on("mock:0", result);
  assert_values(result, 32, 64);
  ty_session_release(session);
}

SPEC("R5: a result on a device reaches the caller's buffer, and the run asks the device for no new memory") {
  add_mock(rt, "mock", &far);
  ty_tensor *x, *y = NULL, *value = FLOATS(1, 2);
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  BUILD(graph) y = OP("mul", ON(far, x), x);
  ty_session *session = session_of(graph);
  float squares[2];
  ty_run_options options = {.buffers = &(ty_span){squares, sizeof squares}};
  assert_ok(ty_session_run(session, NULL, REQUEST(x, y), &value, &options));
  int blocks = far.blocks;
  value = FLOATS(3, 4);
  assert_ok(ty_session_run(session, NULL, REQUEST(x, y), &value, &options));
  assert_true(squares[0] == 9 && squares[1] == 16);
  assert_int_equal(blocks, far.blocks);
  assert_int_equal(2, far.uploads);
  ty_session_release(session);
}

SPEC("D6: in a plan a kernel gets its host slots on the host, and the next kernel gets them where it runs") {
  add_mock(rt, "mock", &far);
  ty_tensor *x, *y = NULL, *outputs[2] = {0};
  ty_graph *graph = graph_of_x(s, TY_SHAPE(3), &x);
  BUILD(graph) {
    ty_apply_many(s, "mirror", TY_IN(x, OP_WITH("slice", (x, INTS(1), INTS(1)), TY_INT("origin", 0))), TY_NONE, outputs,
                  2);
    y = OP("add", outputs[0], outputs[1]);
  }
  ty_tensor *value = ON(far, FLOATS(1, 2, 3));
  assert_values(run_once(s, x, value, y), 18, 16, 14);
  assert_values(run_once(s, x, value, outputs[1]), 12);
}

SPEC("a value that an op makes as the run goes is put in its place without leaving the device") {
  add_mock(rt, "mock", &far);
  ty_tensor *x, *y = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  ty_variable *start = variable_of(rt, INTS(1));
  BUILD(graph) y = OP("mul", OP_WITH("slice", (x, READ(start), INTS(1)), TY_INT("origin", 0)), x);
  ty_tensor *result = run_once(s, x, ON(far, FLOATS(2, 3)), y);
  assert_int_equal(1, far.inner_copies);
  assert_int_equal(0, far.downloads);
  assert_values(result, 6, 9);
  ty_variable_release(start);
}

SPEC("S1: a copy that fails in a run reaches the caller, and the session works afterwards") {
  add_mock(rt, "mock", &far);
  ty_tensor *x, *y = NULL, *value = FLOATS(1, 2), *result;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  BUILD(graph) y = OP("add", ON(far, x), x);
  ty_session *session = session_of(graph);
  far.refuses_copies = true;
  assert_status(TY_DATA_LOSS, "the link is down", ty_session_run(session, &result, REQUEST(x, y), &value, NULL));
  far.refuses_copies = false;
  assert_values(run_in(s, session, x, value, y), 2, 4);
  ty_session_release(session);
}
