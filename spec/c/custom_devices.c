/* Custom devices written in C. */
#include "building.h"
#include "mock_device.h"

typedef struct probe {
  ty_device *device;
  int executions, releases, waits, destructions;
  const char *last_op;
  bool was_explicit, refuses_copies;
  ty_tensor *kept, *answer; /* the last op's first input, if `keeps`; and what to give in place of forwarding */
  bool keeps;
} probe;

static probe lower, upper;
static mock physical;

static ty_status execute(const ty_custom *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  probe *p = self->context;
  (void)inferred;
  p->executions++, p->last_op = call->op->name, p->was_explicit = call->device;
  if (p->keeps) p->kept = ty_tensor_retain(call->inputs[0]);
  if (strcmp(call->op->name, "relu") == 0) return ty_fail(TY_UNIMPLEMENTED, "not here");
  if (strcmp(call->op->name, "linear") == 0) return ty_custom_decompose(self->device, call, outputs);
  if (strcmp(call->op->name, "cos") == 0) return ty_dispatch(call, outputs);
  if (strcmp(call->op->name, "sin") != 0) return ty_custom_forward(self->device, call, outputs);
  outputs[0] = ty_tensor_retain(p->answer);
  return TY_OK;
}

static void release(void *context, const ty_tensor *tensor) {
  ((probe *)context)->releases += ty_tensor_dtype(tensor) != TY_NO_DTYPE;
}

static ty_status synchronize(void *context) {
  ((probe *)context)->waits++;
  return TY_OK;
}

static void destroy(void *context) { ((probe *)context)->destructions++; }

static const ty_custom_def probe_def = {TY_PLUGIN_VERSION, .execute = execute, synchronize, release, destroy};

static void add_probe(ty_runtime *rt, const char *name, probe *p, ty_custom_def def, ty_device *over) {
  *p = (probe){0};
  def.over = over;
  assert_ok(ty_custom_register(rt, &p->device, name, &def, p));
}

SPEC("C1, C2: a malformed name or one in use is refused and destroys the device; another version is only refused") {
  add_probe(rt, "probe", &lower, probe_def, NULL);
  upper = (probe){0};
  ty_custom_def newer = probe_def;
  newer.version++;
  assert_invalid("not a device name", ty_custom_register(rt, NULL, "probe:", &probe_def, &upper));
  assert_status(TY_ALREADY_EXISTS, "probe:0", ty_custom_register(rt, NULL, "probe:0", &probe_def, &upper));
  assert_status(TY_FAILED_PRECONDITION, "version", ty_custom_register(rt, NULL, "newer", &newer, &upper));
  assert_int_equal(2, upper.destructions);
}

SPEC("C2: a closed device resolves until its last tensor is gone, and is then destroyed once") {
  add_probe(rt, "probe", &lower, probe_def, NULL);
  ty_device *found;
  ty_tensor *x = ON(lower, FLOATS(1));
  ty_custom_close(lower.device);
  assert_ok(ty_device_find(rt, &found, "probe"));
  assert_values(OP("neg", x), -1);
  assert_int_equal(0, lower.destructions);
  assert_ok(ty_scope_close(s, NULL, NULL));
  ty_custom_close(lower.device);
  assert_int_equal(1, lower.destructions);
  assert_status(TY_NOT_FOUND, "probe:0", ty_device_find(rt, &found, "probe"));
  assert_fails(TY_FAILED_PRECONDITION, "probe:0 has been closed", ON(lower, FLOATS(1)));
}

SPEC("C2: the end of the runtime closes its devices, and a tensor keeps all that are beneath it") {
  ty_runtime *own;
  ty_tensor *kept;
  ty_scope inner;
  assert_ok(ty_runtime_new(&own, NULL));
  add_probe(own, "lower", &lower, probe_def, NULL);
  add_probe(own, "upper", &upper, probe_def, lower.device);
  ty_scope_open(s = &inner, own);
  assert_ok(ty_scope_close(s, &kept, ON(upper, FLOATS(1))));
  ty_runtime_release(own);
  assert_int_equal(0, lower.destructions + upper.destructions);
  assert_fails(TY_INVALID_ARGUMENT, "another runtime", OP("neg", kept));
  ty_tensor_release(kept);
  assert_true(lower.destructions == 1 && upper.destructions == 1 && lower.releases == 1 && upper.releases == 1);
}

SPEC("C3: a payload counts as a buffer, is read by its device alone, and is released once") {
  add_probe(rt, "lower", &lower, probe_def, NULL);
  add_probe(rt, "upper", &upper, probe_def, NULL);
  ty_tensor *x;
  assert_ok(ty_custom_new(lower.device, &x, TY_INT16, TY_SHAPE(2, 3), &physical));
  assert_ptr_equal(&physical, ty_custom_payload(lower.device, ON(lower, x)));
  assert_null(ty_custom_payload(upper.device, x));
  assert_int_equal(1, ty_device_memory(lower.device).buffers);
  assert_int_equal(12, ty_device_memory(lower.device).live);
  ty_tensor_release(x);
  assert_int_equal(0, lower.releases);
  assert_ok(ty_scope_close(s, NULL, NULL));
  assert_int_equal(1, lower.releases);
  assert_ok(ty_device_synchronize(lower.device));
  assert_int_equal(1, lower.waits);
  assert_invalid("not a custom device", ty_custom_new(ty_device_at(rt, 0), &x, TY_INT16, TY_SHAPE(1), NULL));
}

SPEC("C3: a device that defers gets its releases and its end when it collects") {
  ty_custom_def def = probe_def;
  def.defers = true;
  add_probe(rt, "probe", &lower, def, NULL);
  ON(lower, FLOATS(1));
  ty_custom_close(lower.device);
  assert_ok(ty_scope_close(s, NULL, NULL));
  assert_int_equal(0, lower.releases);
  while (ty_custom_collect(lower.device, false)) continue;
  assert_true(lower.releases == 1 && lower.destructions == 1);
}

/* The payload is the value negated, which shows that both callbacks ran. */
static ty_status copy_negated(const ty_custom *self, ty_tensor **out, ty_tensor *tensor) {
  if (((probe *)self->context)->refuses_copies) return ty_fail(TY_DATA_LOSS, "sealed");
  ty_scope scope, *s = &scope;
  ty_scope_open(s, self->runtime);
  ty_tensor *negated = OP("neg", ty_custom_unwrap(self->device, tensor));
  if (ty_tensor_device(tensor) == self->device) return ty_scope_close(s, out, negated);
  if (negated) ty_scope_check(s, ty_custom_wrap(self->device, out, negated));
  return ty_scope_close(s, NULL, NULL);
}

SPEC("C4: copies call copy_to and copy_from, whose refusal reaches the caller") {
  add_probe(rt, "probe", &lower, (ty_custom_def){TY_PLUGIN_VERSION, .copy_to = copy_negated, copy_negated}, NULL);
  add_mock(rt, "mock", &physical);
  ty_tensor *x = ON(lower, FLOATS(1, 2));
  assert_values(ty_custom_unwrap(lower.device, x), -1, -2);
  assert_on("mock:0", ON(physical, x));
  assert_values(ON(physical, x), 1, 2);
  lower.refuses_copies = true;
  assert_fails(TY_DATA_LOSS, "sealed (on probe:0)", ON(physical, x));
  assert_fails(TY_DATA_LOSS, "sealed (on probe:0)", ON(lower, FLOATS(1)));
}

SPEC("C5, C6: an op follows a custom input, with the others as they are, unless a physical device is asked for") {
  add_probe(rt, "lower", &lower, probe_def, NULL);
  add_probe(rt, "upper", &upper, probe_def, NULL);
  ty_tensor *near = FLOATS(1), *a = ON(lower, near), *b = ON(upper, near);
  lower.keeps = true;
  assert_on("lower:0", OP("add", DONATED(near), a));
  lower.keeps = false;
  assert_on("cpu:0", ty_scope_adopt(s, lower.kept));
  assert_values(lower.kept, 1);
  assert_false(lower.was_explicit);
  OP_WITH("neg", (near), TY_DEVICE(lower.device));
  assert_true(lower.was_explicit);
  assert_refused("lower:0 and upper:0", OP("add", a, b));
  assert_values(OP_WITH("add", (a, b), TY_DEVICE(ty_device_at(rt, 0))), 2);
  assert_int_equal(2, lower.executions + upper.executions);
}

SPEC("C6: a composite that the device declines or decomposes comes back to it as other ops") {
  add_probe(rt, "probe", &lower, probe_def, NULL);
  ty_tensor *x = ON(lower, SHAPED(FLOATS(1, 2), 1, 2));
  assert_values(OP("relu", OP("neg", x)), 0, 0);
  assert_string_not_equal("relu", lower.last_op);
  assert_values(OP("linear", x, x, FLOATS(1)), 6);
  assert_string_not_equal("linear", lower.last_op);
}

SPEC("C7: results are checked, and a device that keeps dispatching to itself is stopped") {
  add_probe(rt, "probe", &lower, probe_def, NULL);
  ty_tensor *x = ON(lower, FLOATS(1, 2));
  assert_refused("probe:0 gave too few results", OP("sin", x));
  lower.answer = FLOATS(1);
  assert_refused("probe:0 gave float32 [1] in place of float32 [2]", OP("sin", x));
  lower.answer = INTS(1, 2);
  assert_refused("probe:0 gave int64 [2] in place of float32 [2]", OP("sin", x));
  lower.executions = 0;
  assert_fails(TY_FAILED_PRECONDITION, "probe:0 keeps calling itself", OP("cos", x));
  assert_int_equal(TY_MAX_CUSTOM_DEPTH, lower.executions);
}

SPEC("D5: a custom device has no memory to lend or to wrap") {
  add_probe(rt, "probe", &lower, probe_def, NULL);
  ty_tensor *out;
  assert_invalid("has no memory", ty_tensor_borrow(rt, &out, ON(lower, FLOATS(1)), &(const void *){NULL}, NULL));
  assert_invalid("has no memory",
                 ty_tensor_wrap_on(lower.device, &out, TY_FLOAT32, TY_SHAPE(1), &(float){1}, 4, NULL, NULL, NULL));
}

static ty_tensor *cube(ty_scope *s, ty_tensor *x) { return OP("mul", OP("mul", x, x), x); }

/* The slope of the cube by the tape, and then in a session its square plus a variable that holds it. */
static ty_tensor *work_on_upper(ty_scope *s) {
  ty_tensor *x, *y = NULL, *slope = gradient_at(s, cube, ON(upper, FLOATS(1, 2)));
  ty_variable *total = NULL;
  if (slope) ty_scope_check(s, ty_variable_new(s->runtime, &total, slope));
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  BUILD(graph) y = OP("add", square_or_negate(s, x), READ(total));
  ty_tensor *result = run_once(s, x, slope, y);
  ty_variable_release(total);
  return result;
}

SPEC("C9: gradients, variables and sessions work through two devices, and leak nothing whichever allocation fails") {
  add_probe(rt, "lower", &lower, probe_def, NULL);
  add_probe(rt, "upper", &upper, probe_def, lower.device);
  assert_values(work_on_upper(s), 12, 156);
  assert_true(lower.executions > 0);
  fail_each_allocation(rt, s, work_on_upper);
}

SPEC("C9: a device may be over a physical one") {
  add_mock(rt, "mock", &physical);
  add_probe(rt, "probe", &lower, probe_def, physical.device);
  ty_tensor *cubed = cube(s, ON(lower, FLOATS(1, 2)));
  assert_on("mock:0", ty_custom_unwrap(lower.device, cubed));
  assert_true(physical.runs == 2 && physical.downloads == 0);
  assert_values(cubed, 1, 8);
}
