/* New ops, and interceptors. */
#include "spec.h"

static ty_status infer_vector(const ty_call *call, ty_layout *out) {
  out->dtype = ty_tensor_dtype(call->inputs[0]);
  out->shape = *ty_tensor_shape(call->inputs[0]);
  return out->shape.rank <= 1 ? TY_OK : ty_fail(TY_INVALID_ARGUMENT, "needs a vector");
}

static void scale_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  outputs[0] = OP("mul", call->inputs[0], REAL(TY_ATTR(call, "factor").real));
}

/* Not the true gradient, so that the two can be told apart. */
static void reversed_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  back->gradients[0] = OP("neg", back->seeds[0]);
}

static ty_status perform_same(const ty_call *call, ty_tensor **outputs) {
  return ty_tensor_from_bytes(call->runtime, outputs, TY_FLOAT32, ty_tensor_shape(call->inputs[0]),
                              address_of(call->inputs[0]), sizeof(float));
}

#define VECTOR_OP TY_INPUT_DEFS({"x", 0}), .output_count = 1, .infer = infer_vector
#define FACTOR TY_ATTR_DEFS({"factor", TY_ATTR_REAL, .fallback = {.real = 2}})

static const ty_op rows[] = {
    {"scale", "", VECTOR_OP, FACTOR, .decompose = scale_parts},
    {"scale_reversed", "", VECTOR_OP, FACTOR, .decompose = scale_parts, .gradient = reversed_gradient},
    {"opaque", "", VECTOR_OP, .perform = perform_same},
    {"unfinished", "", VECTOR_OP},
};

static ty_tensor *scale(ty_scope *s, ty_tensor *x) { return OP("scale", x); }
static ty_tensor *scale_reversed(ty_scope *s, ty_tensor *x) { return OP("scale_reversed", x); }
static ty_tensor *opaque(ty_scope *s, ty_tensor *x) { return OP("opaque", x); }

SPEC("a registered op runs by name, with its shape rule, its defaults and its options") {
  assert_ok(ty_op_register(rt, rows, LENGTH(rows)));
  assert_values(OP("scale", FLOATS(1, 2)), 2, 4);
  assert_values(OP_WITH("scale", (FLOATS(1, 2)), TY_INT("factor", 3)), 3, 6);
  assert_refused("scale: needs a vector", OP("scale", VARIED(2, 2)));
  assert_fails(TY_UNIMPLEMENTED, "unfinished: cpu:0 has no kernel", OP("unfinished", FLOATS(1)));
}

SPEC("a registered op's gradient is its rule's, else its decomposition's, else an error that names it") {
  assert_ok(ty_op_register(rt, rows, LENGTH(rows)));
  assert_values(gradient_at(s, scale_reversed, FLOATS(5)), -1);
  assert_values(gradient_at(s, scale, FLOATS(5)), 2);
  assert_fails(TY_UNIMPLEMENTED, "gradient of opaque", gradient_at(s, opaque, FLOATS(5)));
}

SPEC("S2: registration takes all of the rows or none, and refuses a half-built one") {
  const ty_op faulty[] = {
      {NULL, "", VECTOR_OP},
      {"no_rule", "", .output_count = 1},
      {"no_inputs", "", .input_count = 1, .infer = infer_vector},
      {"unnamed_input", "", TY_INPUT_DEFS({NULL, 0}), .infer = infer_vector},
      {"early_list", "", TY_INPUT_DEFS({"a", TY_VARIADIC}, {"b", 0}), .infer = infer_vector},
      {"no_attrs", "", VECTOR_OP, .attr_count = 1},
      {"unnamed_attr", "", VECTOR_OP, TY_ATTR_DEFS({.type = TY_ATTR_INT})},
      {"no_choices", "", VECTOR_OP, TY_ATTR_DEFS({.name = "mode", .type = TY_ATTR_CHOICE})},
      {"no_variable", "", VECTOR_OP, .flags = TY_OP_STATEFUL},
  };
  for (int i = 0; i < LENGTH(faulty); i++)
    assert_invalid(i < 2 ? "a name and a shape rule" : faulty[i].name,
                   ty_op_register(rt, TY_LIST(ty_op, rows[0], faulty[i])));
  assert_status(TY_ALREADY_EXISTS, "'add'", ty_op_register(rt, TY_LIST(ty_op, rows[0], {"add", "", VECTOR_OP})));
  assert_null(ty_op_find(rt, "scale"));
  assert_ok(ty_op_register(rt, rows, 1));
}

SPEC("S2: a row that was never registered does not borrow another op's kernel") {
  assert_null(ty_device_kernel(ty_device_at(rt, 0), &rows[0]));
  assert_values(OP("add", FLOATS(1), FLOATS(2)), 3);
  assert_null(ty_device_kernel(ty_device_at(rt, 0), &rows[0]));
}

/* ---- Interceptors ---- */

typedef struct logger {
  ty_interceptor interceptor;
  bool decomposes;
  const char *refused;
  char log[256];
} logger;

static ty_status log_op(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  logger *l = (logger *)self;
  stpcpy(stpcpy(stpcpy(strchr(l->log, 0), call->op->name), ty_shape_text(&inferred->shape).chars), " ");
  if (l->refused && strcmp(l->refused, call->op->name) == 0) return ty_fail(TY_DEADLINE_EXCEEDED, "too late");
  if (l->decomposes && call->op->decompose) return ty_decompose(call, inferred, outputs);
  return ty_interceptor_pass(self, call, inferred, outputs);
}

SPEC("interceptors see each checked op with its inferred shape, newest first, until they are removed") {
  assert_ok(ty_op_register(rt, rows, 1));
  logger lower = {.interceptor.intercept = log_op}, upper = {.interceptor.intercept = log_op, .decomposes = true};
  ty_interceptor_push(&lower.interceptor);
  ty_interceptor_push(&upper.interceptor);
  ty_tensor *total = OP("sum", OP("scale", FLOATS(1, 2)));
  assert_refused("add", OP("add", FLOATS(1, 2), FLOATS(1, 2, 3)));
  ty_interceptor_remove(&lower.interceptor);
  OP("neg", total);
  ty_interceptor_remove(&upper.interceptor);
  assert_values(OP("abs", total), 6);
  assert_string_equal("scale[2] mul[2] sum[] neg[] ", upper.log);
  assert_string_equal("mul[2] sum[] ", lower.log);
}

SPEC("S1: an interceptor's failure reaches the caller under the op's name, and the stack stays as it was") {
  logger lower = {.interceptor.intercept = log_op, .refused = "exp"}, upper = {.interceptor.intercept = log_op};
  ty_interceptor_push(&lower.interceptor);
  ty_interceptor_push(&upper.interceptor);
  assert_fails(TY_DEADLINE_EXCEEDED, "exp: too late", OP("exp", FLOATS(1)));
  OP("neg", FLOATS(1));
  ty_interceptor_remove(&upper.interceptor);
  ty_interceptor_remove(&lower.interceptor);
  assert_string_equal("exp[1] neg[1] ", upper.log);
}
