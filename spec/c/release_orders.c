/* Objects of every kind, made from one another and released in seeded random orders. */
#include "building.h"

enum { RUNTIME, DEVICE, TENSOR, VARIABLE, GRAPH, SYMBOL, SESSION, RUN, TAPE, PROFILE };
enum { SEEDS = 300, MOST_OBJECTS = 32 };

typedef struct world {
  ledger counts;
  struct {
    int kind;
    void *object;
  } held[MOST_OBJECTS];
  int count, destructions;
  uint64_t random;
} world;

static int below(world *w, int limit) {
  w->random = w->random * 6364136223846793005U + 1442695040888963407U;
  return (int)(w->random >> 33) % limit;
}

static void *hold(world *w, int kind, void *object) {
  assert_non_null(object);
  w->held[w->count].kind = kind, w->held[w->count++].object = object;
  return object;
}

static ty_status forward(const ty_custom *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  return ty_custom_forward(self->device, call, outputs);
}

/* A pointer to a device is good only as long as its runtime, so each has a reference to that beside it. */
typedef struct held_device {
  ty_runtime *runtime;
  ty_device *device;
} held_device;

static ty_device *add_device(world *w, ty_runtime *rt, const char *name, ty_device *over) {
  held_device *held = hold(w, DEVICE, malloc(sizeof *held));
  ty_custom_def def = {TY_PLUGIN_VERSION, .over = over, .execute = forward, .destroy = count_call};
  held->runtime = ty_runtime_retain(rt);
  assert_ok(ty_custom_register(rt, &held->device, name, &def, &w->destructions));
  return held->device;
}

static void add_runs(world *w, ty_graph *graph, ty_tensor *x, ty_tensor *y, ty_tensor *value) {
  ty_session *session = hold(w, SESSION, session_of(graph));
  ty_tensor *result;
  ty_profile *profile;
  assert_ok(ty_session_run(session, &result, REQUEST(x, y), &value, &(ty_run_options){.profile = &profile}));
  hold(w, TENSOR, result), hold(w, PROFILE, profile);
  for (int i = 0; i < 2; i++) {
    ty_run *run;
    assert_ok(ty_session_start(session, &run, REQUEST(x, y), &value, NULL));
    hold(w, RUN, run);
  }
}

static void populate(world *w) {
  ty_allocator allocator = allocator_on(&w->counts);
  ty_runtime *rt;
  assert_ok(ty_runtime_new(&rt, &allocator));
  hold(w, RUNTIME, rt);
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_device *lower = add_device(w, rt, "lower", NULL);
  ty_device *devices[] = {ty_device_at(rt, 0), lower, add_device(w, rt, "upper", lower)};
  ty_tensor *x, *y = NULL, *value = OP_WITH("to", (FLOATS(1, 2)), TY_DEVICE(devices[below(w, LENGTH(devices))]));
  ty_variable *factor = hold(w, VARIABLE, variable_of(rt, OP("add", value, WHOLE(1))));
  hold(w, TENSOR, ty_tensor_retain(OP("flip", value)));
  ty_graph *graph = hold(w, GRAPH, ty_graph_retain(graph_of_x(s, TY_SHAPE(2), &x)));
  BUILD(graph) y = gradient_in_graph(s, grow_until(s, OP("mul", x, value), READ(factor), REAL(50)), x);
  hold(w, SYMBOL, ty_tensor_retain(y));
  add_runs(w, graph, x, y, value);
  for (int i = 0; i < 2; i++) {
    ty_tape *tape;
    assert_ok(ty_tape_begin(rt, &tape));
    assert_ok(ty_tape_watch_variable(hold(w, TAPE, tape), factor));
    hold(w, TENSOR, ty_tensor_retain(OP("exp", READ(factor))));
  }
  assert_ok(ty_scope_close(s, NULL, NULL));
}

static void use(int kind, void *object) {
  ty_timing timing;
  bool is_done;
  switch (kind) {
  case TENSOR: assert_non_null(strchr(ty_device_name(ty_tensor_device(object)), ':')); break;
  case VARIABLE: assert_non_null(strchr(ty_device_name(ty_variable_device(object)), ':')); break;
  case GRAPH: assert_non_null(ty_graph_find(object, "x")); break;
  case SYMBOL: assert_non_null(ty_graph_find(ty_node_graph(NODE(object)), "x")); break;
  case SESSION: assert_non_null(ty_graph_find(ty_session_graph(object), "x")); break;
  case RUN: assert_ok(ty_run_step(object, &is_done, 0)); break;
  case PROFILE: assert_true(ty_profile_at(object, 0, &timing) && *timing.kernel); break;
  default: break;
  }
}

static void release(int kind, void *object) {
  held_device *held = object;
  switch (kind) {
  case RUNTIME: ty_runtime_release(object); break;
  case DEVICE: ty_custom_close(held->device), ty_runtime_release(held->runtime), free(held); break;
  case VARIABLE: ty_variable_release(object); break;
  case GRAPH: ty_graph_release(object); break;
  case SESSION: ty_session_release(object); break;
  case RUN: ty_run_release(object); break;
  case TAPE: ty_tape_release(object); break;
  case PROFILE: ty_profile_release(object); break;
  default: ty_tensor_release(object);
  }
}

SPEC("T8: objects of every kind can be released in random orders, while the rest stay usable") {
  for (int seed = 1; seed <= SEEDS; seed++) {
    world w = {.random = seed};
    populate(&w);
    while (w.count) {
      for (int i = 0; i < w.count; i++) use(w.held[i].kind, w.held[i].object);
      int chosen = below(&w, w.count);
      release(w.held[chosen].kind, w.held[chosen].object);
      w.held[chosen] = w.held[--w.count];
    }
    assert_int_equal(2, w.destructions);
    assert_int_equal(0, w.counts.blocks);
  }
}
