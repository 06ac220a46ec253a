/* Activations, and dropout. */
#include "formats/onnx/import/rules.h"

static ty_tensor *is_positive(ty_scope *s, ty_tensor *x) { return OP("gt", x, WHOLE(0)); }

ty_tensor *ty_onnx_leaky_relu(ty_scope *s, ty_tensor *x, ty_tensor *slope) {
  return WHERE(OP("lt", x, WHOLE(0)), MUL(x, slope), x);
}

static ty_tensor *leaky_relu(ty_scope *s, const ty_onnx_node *n) {
  return ty_onnx_leaky_relu(s, IN(0), IN(1) ? IN(1) : NUMBER(REAL("alpha", 0.01F)));
}

/* x where it is positive, and alpha * (exp(x / width) - 1) elsewhere. */
ty_tensor *ty_onnx_elu(ty_scope *s, ty_tensor *x, double alpha, double width) {
  ty_tensor *below = WHERE(is_positive(s, x), WHOLE(0), width == 1 ? x : DIV(x, NUMBER(width)));
  return WHERE(is_positive(s, x), x, MUL(OP("expm1", below), NUMBER(alpha)));
}

static ty_tensor *elu(ty_scope *s, const ty_onnx_node *n) { return ty_onnx_elu(s, IN(0), REAL("alpha", 1), 1); }
static ty_tensor *celu(ty_scope *s, const ty_onnx_node *n) {
  return ty_onnx_elu(s, IN(0), REAL("alpha", 1), REAL("alpha", 1));
}

static ty_tensor *selu(ty_scope *s, const ty_onnx_node *n) {
  return MUL(ty_onnx_elu(s, IN(0), REAL("alpha", 1.6732632F), 1), NUMBER(REAL("gamma", 1.050701F)));
}

ty_tensor *ty_onnx_ramp(ty_scope *s, ty_tensor *x, double slope, double middle) {
  return OP("clamp", ADD(MUL(x, NUMBER(slope)), NUMBER(middle)), WHOLE(0), WHOLE(1));
}

static ty_tensor *hard_sigmoid(ty_scope *s, const ty_onnx_node *n) {
  return ty_onnx_ramp(s, IN(0), REAL("alpha", 0.2F), REAL("beta", 0.5));
}
static ty_tensor *hard_swish(ty_scope *s, const ty_onnx_node *n) {
  return MUL(IN(0), ty_onnx_ramp(s, IN(0), 1.0 / 6, 0.5));
}
static ty_tensor *mish(ty_scope *s, const ty_onnx_node *n) { return MUL(IN(0), OP("tanh", OP("softplus", IN(0)))); }

ty_tensor *ty_onnx_softsign(ty_scope *s, ty_tensor *x) { return DIV(x, ADD(OP("abs", x), WHOLE(1))); }
static ty_tensor *softsign(ty_scope *s, const ty_onnx_node *n) { return ty_onnx_softsign(s, IN(0)); }

ty_tensor *ty_onnx_thresholded_relu(ty_scope *s, ty_tensor *x, double threshold) {
  return WHERE(OP("gt", x, NUMBER(threshold)), x, WHOLE(0));
}

static ty_tensor *thresholded_relu(ty_scope *s, const ty_onnx_node *n) {
  return ty_onnx_thresholded_relu(s, IN(0), REAL("alpha", 1));
}

static ty_tensor *shrink(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = ty_is_float(n->dtype) ? IN(0) : CAST(IN(0), TY_FLOAT64);
  ty_tensor *limit = NUMBER(REAL("lambd", 0.5)), *bias = NUMBER(REAL("bias", 0));
  return WHERE(OP("lt", x, NEG(limit)), ADD(x, bias), WHERE(OP("gt", x, limit), SUB(x, bias), WHOLE(0)));
}

/* The gated forms have a second input. */
static ty_tensor *gated(ty_scope *s, const ty_onnx_node *n, ty_tensor *gate) { return IN(1) ? MUL(gate, IN(1)) : gate; }

static ty_tensor *gelu(ty_scope *s, const ty_onnx_node *n) {
  return gated(s, n, OP(CHOICE("approximate", "none tanh") ? "gelu_tanh" : "gelu", IN(0)));
}

static ty_tensor *swish(ty_scope *s, const ty_onnx_node *n) {
  double alpha = REAL("alpha", 1);
  return gated(s, n, alpha == 1 ? OP("silu", IN(0)) : MUL(IN(0), OP("sigmoid", MUL(IN(0), NUMBER(alpha)))));
}

/* Before opset 12 only the runtime could ask for training, and a loaded model is for inference. */
static ty_tensor *dropout(ty_scope *s, const ty_onnx_node *n) {
  if (n->opset < 7 && !INT("is_test", 0)) return LACK("is_test off");
  if (!IN(2) || ty_onnx_equals(IN(2), 0)) {
    n->outputs[1] = OP_WITH("ones_like", (IN(0)), TY_INT("dtype", n->opset < 10 ? n->dtype : TY_BOOL));
    return IN(0);
  }
  ty_tensor *ratio = WHERE(SCALAR(IN(2)), IN(1) ? SCALAR(IN(1)) : NUMBER(0.5), WHOLE(0));
  n->outputs[1] = OP("ge", OP("rand", ty_shape_of(s, IN(0))), ratio);
  return WHERE(n->outputs[1], DIV(IN(0), SUB(WHOLE(1), ratio)), WHOLE(0));
}

const ty_onnx_operator ty_onnx_activation_operators[] = {
    {"Relu", 1, NEWEST, "N>T", "", .rule = ty_onnx_same_op, .op = "relu"},
    {"Sigmoid", 1, NEWEST, "F>T", "", .rule = ty_onnx_same_op, .op = "sigmoid"},
    {"Softplus", 1, NEWEST, "F>T", "", .rule = ty_onnx_same_op, .op = "softplus"},
    {"LeakyRelu", 1, NEWEST, "F>T", "alpha", .rule = leaky_relu},
    {"PRelu", 7, NEWEST, "NN>T", "", .rule = leaky_relu},
    {"Elu", 1, NEWEST, "W>T", "alpha", .rule = elu},
    {"Celu", 12, NEWEST, "W>T", "alpha", .rule = celu},
    {"Selu", 6, NEWEST, "W>T", "alpha gamma", .rule = selu},
    {"HardSigmoid", 1, NEWEST, "W>T", "alpha beta", .rule = hard_sigmoid},
    {"HardSwish", 14, NEWEST, "W>T", "", .rule = hard_swish},
    {"Mish", 18, NEWEST, "W>T", "", .rule = mish},
    {"Softsign", 1, NEWEST, "W>T", "", .rule = softsign},
    {"ThresholdedRelu", 10, NEWEST, "F>T", "alpha", .rule = thresholded_relu},
    {"Shrink", 9, NEWEST, "N>T", "bias lambd", .rule = shrink},
    {"Gelu", 20, NEWEST, "F>T", "approximate", .rule = gelu},
    {"GeGLU", 29, NEWEST, "WW>T", "approximate", .rule = gelu},
    {"Swish", 24, NEWEST, "W>T", "alpha", .rule = swish},
    {"SwiGLU", 28, NEWEST, "WW>T", "alpha", .rule = swish},
    {"Dropout", 1, 6, "F>T.", "is_test ratio", .rule = dropout},
    {"Dropout", 7, 11, "F>T.", "ratio", .rule = dropout},
    {"Dropout", 12, NEWEST, "F|fb>T.", "seed", .rule = dropout},
    {0},
};
