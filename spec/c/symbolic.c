/* Shape rules and gradient rules on tensors that have no data and only partly known shapes. */
#include "spec.h"

#define ANY TY_UNKNOWN
#define ANY_VALUE TY_UNKNOWN_VALUE
#define LIKE(...) symbol(s, TY_FLOAT32, TY_SHAPE(__VA_ARGS__), NULL)
#define UNRANKED symbol(s, TY_FLOAT32, &(ty_shape){.rank = TY_UNKNOWN}, NULL)
#define PARTLY(...) \
  symbol(s, TY_INT64, TY_SHAPE(TY_COUNT_INTS(__VA_ARGS__)), &(ty_ints){TY_COUNT_INTS(__VA_ARGS__), {__VA_ARGS__}})

static ty_tensor *symbol(ty_scope *s, ty_dtype dtype, const ty_shape *shape, const ty_ints *known) {
  ty_tensor *tensor = NULL;
  ty_scope_check(s, ty_tensor_symbolic(s->runtime, &tensor, dtype, shape, known));
  return ty_scope_adopt(s, tensor);
}

SPEC("a symbolic tensor has a dtype, a shape and perhaps some values, but cannot be run on or read") {
  ty_ints known;
  ty_tensor *out;
  assert_ok(ty_tensor_known_ints(PARTLY(4, ANY_VALUE), &known));
  assert_true(known.count == 2 && known.values[0] == 4 && known.values[1] == ANY_VALUE);
  assert_null(ty_tensor_device(LIKE(2)));
  assert_fails(TY_FAILED_PRECONDITION, "symbolic", OP("neg", LIKE(2)));
  assert_status(TY_FAILED_PRECONDITION, "symbolic", ty_tensor_read(rt, LIKE(0), NULL, 0));
  assert_invalid("negative", ty_tensor_symbolic(rt, &out, TY_FLOAT32, TY_SHAPE(-2), NULL));
  assert_invalid("known values", ty_tensor_symbolic(rt, &out, TY_INT64, TY_SHAPE(3), &known));
}

/* ---- Inference alone, as when a graph is built ---- */

static ty_status only_infer(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)self;
  for (int i = 0; i < call->output_count; i++)
    TY_TRY(ty_tensor_symbolic(call->runtime, &outputs[i], inferred[i].dtype, &inferred[i].shape, NULL));
  return TY_OK;
}

static ty_interceptor builder = {.intercept = only_infer};

SPEC("shape rules keep what is known beside unknown dimensions") {
  ty_interceptor_push(&builder);
  assert_shape("[2, 3]", OP("add", LIKE(2, ANY), LIKE(ANY, 3)));
  assert_shape("[-1, -1]", OP("add", LIKE(1, ANY), LIKE(ANY, 1)));
  assert_shape("[-1, 4, 7]", OP("matmul", LIKE(ANY, 4, ANY), LIKE(5, 7)));
  assert_shape("[-1, 3]", OP("concat", LIKE(2, ANY), LIKE(ANY, 3)));
  assert_shape("[-1, 1]", OP_WITH("sum", (LIKE(ANY, ANY)), TY_INT("axes", 1), TY_INT("keepdims", 1)));
  assert_shape("[-1, 8, 26, -1]", OP("conv2d", LIKE(ANY, 1, 28, ANY), LIKE(8, 1, 3, 3)));
  assert_shape("[-1, 8, 14, -1]", OP_WITH("max_pool2d", (LIKE(ANY, 8, 28, ANY)), TY_INT("kernel", 2)));
  assert_shape("[2, 5]", OP("take", LIKE(ANY, 5), PARTLY(ANY_VALUE, 0)));
  assert_shape("[-1, 2]", OP("nonzero", LIKE(3, 4)));
  assert_shape("[-1, 3, 6]", OP("attention", LIKE(ANY, 3, 4), LIKE(ANY, ANY, 4), LIKE(ANY, ANY, 6)));
  ty_interceptor_remove(&builder);
}

SPEC("shape rules take an unknown rank, and recover what the op fixes") {
  ty_interceptor_push(&builder);
  assert_shape("[unknown rank]", OP("add", UNRANKED, LIKE(3)));
  assert_shape("[unknown rank]", OP("matmul", UNRANKED, LIKE(3, 3)));
  assert_shape("[unknown rank]", OP_WITH("sum", (UNRANKED), TY_INT("axes", -1)));
  assert_shape("[]", OP("sum", UNRANKED));
  assert_shape("[-1]", OP("flatten", UNRANKED));
  assert_shape("[-1]", OP("shape_of", UNRANKED));
  assert_shape("[2, -1]", SHAPED(UNRANKED, 2, -1));
  assert_shape("[-1, 3]", OP("concat", UNRANKED, LIKE(2, 3)));
  ty_interceptor_remove(&builder);
}

SPEC("shape rules use partly known values") {
  ty_interceptor_push(&builder);
  assert_shape("[-1, 4]", OP("zeros", PARTLY(ANY_VALUE, 4)));
  assert_shape("[6, 4]", OP("reshape", LIKE(2, 12), PARTLY(ANY_VALUE, 4)));
  assert_shape("[-1, 4]", OP("reshape", LIKE(ANY, 12), PARTLY(ANY_VALUE, 4)));
  assert_shape("[3, 5]", OP("slice", LIKE(ANY, 5), PARTLY(ANY_VALUE), PARTLY(3)));
  assert_shape("[-1, 6]", OP("tile", LIKE(2, 3), PARTLY(ANY_VALUE, 2)));
  assert_shape("[unknown rank]", OP("zeros", symbol(s, TY_INT64, TY_SHAPE(ANY), NULL)));
  ty_interceptor_remove(&builder);
}

SPEC("shape rules refuse what is provably wrong") {
  ty_interceptor_push(&builder);
  assert_refused("[-1, 3]", OP("add", LIKE(ANY, 3), LIKE(ANY, 4)));
  assert_refused("[5, -1]", OP("matmul", LIKE(ANY, 4), LIKE(5, ANY)));
  assert_refused("reshape", OP("reshape", LIKE(2, 5), PARTLY(ANY_VALUE, 4)));
  assert_refused("axis 2", OP_WITH("sum", (LIKE(ANY, ANY)), TY_INT("axes", 2)));
  assert_refused("concat", OP("concat", LIKE(ANY, 3), LIKE(ANY, 4)));
  ty_interceptor_remove(&builder);
}

/* ---- Gradients in the dark: each symbol has a concrete shadow, which only this interceptor sees ---- */

enum { MAX_SHADOWS = 2048, MAX_SLOTS = 8 };

static struct { ty_tensor *symbol, *concrete; } shadows[MAX_SHADOWS];
static int shadow_count;

static ty_tensor *shadow_of(ty_tensor *tensor) {
  for (int i = 0; i < shadow_count; i++)
    if (shadows[i].symbol == tensor) return shadows[i].concrete;
  return tensor;
}

/* Takes over `concrete`, and gives a new symbol for it. What the shape claims to know must be true. */
static ty_tensor *conceal(ty_runtime *rt, ty_tensor *concrete, ty_dtype dtype, const ty_shape *shape) {
  const ty_shape *actual = ty_tensor_shape(concrete);
  assert_int_equal(dtype, ty_tensor_dtype(concrete));
  assert_true(shape->rank == ANY || shape->rank == actual->rank);
  for (int axis = 0; axis < shape->rank; axis++)
    assert_true(shape->dims[axis] == ANY || shape->dims[axis] == actual->dims[axis]);
  assert_in_range(shadow_count, 0, MAX_SHADOWS - 1);
  assert_ok(ty_tensor_symbolic(rt, &shadows[shadow_count].symbol, dtype, shape, NULL));
  shadows[shadow_count].concrete = concrete;
  return ty_tensor_retain(shadows[shadow_count++].symbol);
}

static ty_status run_on_shadows(ty_interceptor *self, const ty_call *call, const ty_layout *inferred,
                                ty_tensor **outputs) {
  ty_tensor *inputs[MAX_SLOTS];
  ty_layout actual[MAX_SLOTS];
  ty_call concrete = *call;
  concrete.inputs = inputs;
  concrete.donated = 0;
  bool has_symbols = false;
  for (int slot = 0; slot < call->input_count; slot++) {
    inputs[slot] = shadow_of(call->inputs[slot]);
    has_symbols |= inputs[slot] != call->inputs[slot];
  }
  TY_TRY(ty_infer(&concrete, actual));
  TY_TRY(ty_interceptor_pass(self, &concrete, actual, outputs));
  for (int i = 0; has_symbols && i < call->output_count; i++)
    outputs[i] = conceal(call->runtime, outputs[i], inferred[i].dtype, &inferred[i].shape);
  return TY_OK;
}

/* An op applied to x, of shape [2, 3, 4, 4], and to other tensors made from it. */
#define CASES(X)                                                                                                  \
  X(broadcasting, OP("div", OP("pow", OP("exp", x), ROW),                                                         \
                     OP("exp", OP_WITH("mean", (x), TY_INT("axes", 1), TY_INT("keepdims", 1)))))                  \
  X(selecting, OP("where", OP("gt", x, REAL(0)), OP("clamp", x, REAL(0.2), REAL(0.7)), OP("maximum", x, ROW)))    \
  X(activations, OP("gelu", OP("silu", OP("relu", x))))                                                           \
  X(reshaping, OP("flip", OP_WITH("flatten", (OP("transpose", SHAPED(x, 6, -1, 2))), TY_INT("first", 1))))        \
  X(axes,                                                                                                         \
    OP_WITH("squeeze",                                                                                            \
            (OP_WITH("permute", (OP_WITH("unsqueeze", (x), TY_INT("axes", 0))), TY_INTS("axes", 2, 0, 4, 1, 3))), \
            TY_INT("axes", 1)))                                                                                   \
  X(stretching, OP("broadcast_to", ROW, OP("shape_of", x)))                                                       \
  X(slicing, OP_WITH("slice", (x, INTS(3), INTS(2)), TY_INT("axis", -1), TY_INT("step", -2)))                     \
  X(updating, OP("update_slice", x, ROW, INTS(1), INTS(1)))                                                       \
  X(concatenating, OP_WITH("concat", (x, OP("exp", x), x), TY_INT("axis", 1)))                                    \
  X(stacking, OP_WITH("stack", (x, OP("exp", x)), TY_INT("axis", -1)))                                            \
  X(padding, OP("pad", x, SHAPED(INTS(1, 0, 2, 1), 2, 2)))                                                        \
  X(reflecting, OP_WITH("pad", (x, SHAPED(INTS(1, 0, 2, 1), 2, 2)), TY_TEXT("mode", "reflect")))                  \
  X(tiling, OP("tril", OP("tile", x, INTS(1, 2, 1, 2))))                                                          \
  X(product, OP_WITH("prod", (x), TY_INTS("axes", 0, 2)))                                                         \
  X(extremes, OP("add", OP_WITH("max", (x), TY_INT("axes", 1)), OP("min", x)))                                    \
  X(spread, OP("add", OP_WITH("var", (x), TY_INT("axes", 1)), OP("std", x)))                                      \
  X(lengths, OP("add", OP_WITH("norm", (x), TY_INT("axes", 1)), OP("logsumexp", OP("cumsum", x))))                \
  X(taking, OP_WITH("take", (x, INTS(2, 0, 2)), TY_INT("axis", 1)))                                               \
  X(putting, OP("put_add", OP("put", x, INTS(1), ROW), INTS(0, 0), x))                                            \
  X(gathering, OP_WITH("gather", (x, OP("argsort", x)), TY_INT("axis", -1)))                                      \
  X(scattering, OP_WITH("scatter", (x, OP("argsort", x), OP("exp", x)), TY_INT("axis", -1)))                      \
  X(ranking, OP("mul", first_output(s, "sort", x, NULL), first_output(s, "topk", x, WHOLE(1))))                   \
  X(matrices, OP("matmul", OP("matmul", x, OP_WITH("sum", (x), TY_INTS("axes", 0, 1))), ROW))                     \
  X(linear, OP("linear", x, OP_WITH("sum", (x), TY_INTS("axes", 0, 1)), ROW))                                     \
  X(einsum, OP_WITH("einsum", (x, x), TY_TEXT("equation", "abii,acij->bcj")))                                     \
  X(convolving, OP_WITH("conv2d", (x, x, OP_WITH("sum", (x), TY_INTS("axes", 1, 2, 3))), TY_INT("padding", 2),    \
                        TY_INT("stride", 3)))                                                                     \
  X(convolving_1d, OP("conv1d", OP_WITH("sum", (x), TY_INT("axes", 2)), OP_WITH("sum", (x), TY_INT("axes", 3))))  \
  X(deconvolving,                                                                                                 \
    OP_WITH("conv_transpose2d", (x, OP_WITH("permute", (x), TY_INTS("axes", 1, 0, 2, 3))), TY_INT("stride", 2)))  \
  X(pooling,                                                                                                      \
    OP("mul", OP_WITH("max_pool2d", (x), TY_INT("kernel", 2)), OP_WITH("avg_pool2d", (x), TY_INT("kernel", 2))))  \
  X(resizing, OP_WITH("resize", (OP("resize", x, INTS(5, 3)), INTS(3, 7)), TY_TEXT("mode", "bilinear")))          \
  X(softmaxes, OP("mul", OP("softmax", x), OP_WITH("log_softmax", (x), TY_INT("axis", 1))))                       \
  X(normalizing, OP("rms_norm", OP("layer_norm", x, ROW, ROW), ROW))                                              \
  X(attending, OP_WITH("attention", (x, OP("cos", x), x), TY_INT("causal", 1)))

#define ROW OP_WITH("mean", (x), TY_INTS("axes", 0, 1, 2))

static ty_tensor *first_output(ty_scope *s, const char *op, ty_tensor *x, ty_tensor *k) {
  ty_tensor *outputs[2];
  ty_apply_many(s, op, (ty_tensor *[]){x, k}, k ? 2 : 1, TY_NONE, outputs, 2);
  return outputs[0];
}

/* The sine makes each element's seed differ. */
#define AS_FUNCTIONS(name, expression)                                                \
  static ty_tensor *name(ty_scope *s, ty_tensor *x) { return OP("sin", expression); } \
  static ty_tensor *name##_gradient(ty_scope *s, ty_tensor *x) { return gradient_at(s, name, x); }
CASES(AS_FUNCTIONS)

static void check_in_the_dark(ty_runtime *rt, ty_scope *s, const char *name,
                              ty_tensor *(*fn)(ty_scope *, ty_tensor *)) {
  ty_tensor *x = VARIED(2, 3, 4, 4), *expected = gradient_at(s, fn, x);
  ty_tensor *hidden = ty_scope_adopt(s, conceal(rt, ty_tensor_retain(x), TY_FLOAT32, TY_SHAPE(ANY, ANY, ANY, ANY)));
  ty_interceptor darkness = {.intercept = run_on_shadows};
  ty_interceptor_push(&darkness);
  ty_tensor *gradient = gradient_at(s, fn, hidden);
  ty_interceptor_remove(&darkness);
  assert_ok(ty_fail_within(s->status, name));
  assert_close(shadow_of(gradient), expected);
  for (; shadow_count; shadow_count--) {
    ty_tensor_release(shadows[shadow_count - 1].symbol);
    ty_tensor_release(shadows[shadow_count - 1].concrete);
  }
}

SPEC("gradient rules give the same values when every dimension is unknown") {
#define CHECK_FIRST(name, expression) check_in_the_dark(rt, s, #name, name);
  CASES(CHECK_FIRST)
}

SPEC("second gradients give the same values when every dimension is unknown") {
#define CHECK_SECOND(name, expression) check_in_the_dark(rt, s, #name, name##_gradient);
  CASES(CHECK_SECOND)
}
