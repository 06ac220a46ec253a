/* Elementwise arithmetic, functions, comparisons and conversions. */
#include "formats/onnx/import/rules.h"

#include <float.h>

#define ONE WHOLE(1)

static ty_tensor *is_negative(ty_scope *s, ty_tensor *x) { return OP("lt", x, WHOLE(0)); }
static ty_tensor *with_sign_of(ty_scope *s, ty_tensor *x, ty_tensor *size) {
  return WHERE(is_negative(s, x), NEG(size), size);
}

/* The remainder of a division that rounds toward zero. */
static ty_tensor *remainder_of(ty_scope *s, ty_tensor *a, ty_tensor *b) {
  if (ty_is_float(a->layout.dtype)) return with_sign_of(s, a, OP("mod", OP("abs", a), OP("abs", b)));
  ty_tensor *rest = OP("mod", a, b), *signs_differ = OP("bxor", is_negative(s, a), is_negative(s, b));
  return WHERE(OP("band", signs_differ, OP("ne", rest, WHOLE(0))), SUB(rest, b), rest);
}

static ty_tensor *divide(ty_scope *s, const ty_onnx_node *n) {
  if (ty_is_float(n->dtype)) return DIV(IN(0), IN(1));
  return OP("floor_div", SUB(IN(0), remainder_of(s, IN(0), IN(1))), IN(1));
}

static ty_tensor *modulo(ty_scope *s, const ty_onnx_node *n) {
  return INT("fmod", 0) ? remainder_of(s, IN(0), IN(1)) : OP("mod", IN(0), IN(1));
}

static ty_tensor *power(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *exponent = IN(1);
  bool keeps_shape = exponent->layout.shape.rank <= ty_max(x->layout.shape.rank, 0);
  if (keeps_shape && ty_onnx_equals(exponent, 2)) return MUL(x, x);
  if (keeps_shape && ty_onnx_equals(exponent, 3)) return MUL(MUL(x, x), x);
  ty_dtype dtype = exponent->layout.dtype;
  if (dtype != n->dtype) dtype = ty_is_float(n->dtype) || ty_is_float(dtype) ? TY_FLOAT64 : TY_INT64;
  return OP("pow", CAST(x, dtype), CAST(exponent, dtype));
}

static ty_tensor *fold_inputs(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *total = IN(0);
  for (int slot = 1; slot < n->input_count; slot++) total = OP(n->row->op, total, IN(slot));
  return total;
}

static ty_tensor *mean(ty_scope *s, const ty_onnx_node *n) { return DIV(fold_inputs(s, n), WHOLE(n->input_count)); }
static ty_tensor *reciprocal(ty_scope *s, const ty_onnx_node *n) { return DIV(ONE, IN(0)); }

/* A shift past the width, or by a negative amount, leaves only what the sign fills in. */
static ty_tensor *shift(ty_scope *s, const ty_onnx_node *n) {
  int64_t bits = 8 * ty_width(n->dtype);
  ty_tensor *x = IN(0), *is_within = OP("band", OP("ge", IN(1), WHOLE(0)), OP("lt", IN(1), WHOLE(bits)));
  ty_tensor *amount = WHERE(is_within, IN(1), WHOLE(0)), *half = OP("floor_div", amount, WHOLE(2));
  ty_tensor *two = CAST(WHOLE(2), n->dtype);
  if (!REQUIRED("direction")) return NULL;
  if (CHOICE("direction", "LEFT RIGHT") == 0) return WHERE(is_within, MUL(x, OP("pow", two, amount)), WHOLE(0));
  /* In two steps, since a signed dtype does not hold the largest power. */
  ty_tensor *shifted = OP("floor_div", OP("floor_div", x, OP("pow", two, half)), OP("pow", two, SUB(amount, half)));
  return WHERE(is_within, shifted, NEG(CAST(is_negative(s, x), n->dtype)));
}

/* ---- Inverse and hyperbolic functions, in forms that stay accurate near 0 and 1 ---- */

static ty_tensor *other_side(ty_scope *s, ty_tensor *x) { return OP("sqrt", MUL(SUB(ONE, x), ADD(ONE, x))); }
static ty_tensor *arc_sine(ty_scope *s, const ty_onnx_node *n) { return OP("atan2", IN(0), other_side(s, IN(0))); }
static ty_tensor *arc_cosine(ty_scope *s, const ty_onnx_node *n) { return OP("atan2", other_side(s, IN(0)), IN(0)); }
static ty_tensor *arc_tangent(ty_scope *s, const ty_onnx_node *n) { return OP("atan2", IN(0), ONE); }

/* By half the argument, which does not overflow before the result does. */
static ty_tensor *hyperbolic_cosine(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *up = OP("exp", MUL(IN(0), NUMBER(0.5))), *down = DIV(ONE, up);
  return ADD(MUL(MUL(up, NUMBER(0.5)), up), MUL(MUL(down, NUMBER(0.5)), down));
}

static ty_tensor *hyperbolic_sine(ty_scope *s, const ty_onnx_node *n) {
  return MUL(OP("tanh", IN(0)), hyperbolic_cosine(s, n));
}

/* log(1 + near) where x is small enough to square, and otherwise log(2 x). Each side sees only its own arguments. */
static ty_tensor *area(ty_scope *s, ty_tensor *x, ty_tensor *near(ty_scope *, ty_tensor *)) {
  ty_tensor *is_large = OP("gt", x, NUMBER(1e9));
  return WHERE(is_large, ADD(OP("log", WHERE(is_large, x, ONE)), NUMBER(M_LN2)),
               OP("log1p", near(s, WHERE(is_large, WHOLE(2), x))));
}

static ty_tensor *sine_excess(ty_scope *s, ty_tensor *x) {
  return ADD(x, DIV(MUL(x, x), ADD(OP("sqrt", ADD(MUL(x, x), ONE)), ONE)));
}

static ty_tensor *cosine_excess(ty_scope *s, ty_tensor *x) {
  return ADD(SUB(x, ONE), MUL(OP("sqrt", SUB(x, ONE)), OP("sqrt", ADD(x, ONE))));
}

static ty_tensor *area_sine(ty_scope *s, const ty_onnx_node *n) {
  return with_sign_of(s, IN(0), area(s, with_sign_of(s, IN(0), IN(0)), sine_excess));
}

static ty_tensor *area_cosine(ty_scope *s, const ty_onnx_node *n) { return area(s, IN(0), cosine_excess); }

static ty_tensor *area_tangent(ty_scope *s, const ty_onnx_node *n) {
  return MUL(SUB(OP("log1p", IN(0)), OP("log1p", NEG(IN(0)))), NUMBER(0.5));
}

/* ---- Tests and conversions ---- */

static ty_tensor *is_infinite(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *is_wanted = WHERE(is_negative(s, IN(0)), CAST(WHOLE(INT("detect_negative", 1)), TY_BOOL),
                               CAST(WHOLE(INT("detect_positive", 1)), TY_BOOL));
  return OP("band", OP("isinf", IN(0)), is_wanted);
}

/* saturate and round_mode concern only the 8-bit floats, which are lacking. */
static ty_tensor *cast(ty_scope *s, const ty_onnx_node *n) {
  return IN(1) || REQUIRED("to") ? CAST(IN(0), DTYPE("to", ty_tensor_dtype(IN(1)))) : NULL;
}

static double greatest_finite(ty_dtype dtype) {
  switch (dtype) {
  case TY_FLOAT16: return 0x1.ffcp15;
  case TY_BFLOAT16: return 0x1.fep127;
  case TY_FLOAT32: return FLT_MAX;
  default: return DBL_MAX;
  }
}

/* A bound that is left out is the dtype's last finite value, so infinities are clipped too. */
static ty_tensor *clip(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *least = HAS("min") ? NUMBER(REAL("min", 0)) : IN(1), *most = HAS("max") ? NUMBER(REAL("max", 0)) : IN(2);
  if (!least && ty_is_float(n->dtype)) least = NUMBER(-greatest_finite(n->dtype));
  if (!most && ty_is_float(n->dtype)) most = NUMBER(greatest_finite(n->dtype));
  return least || most ? OP("clamp", IN(0), SCALAR(least), SCALAR(most)) : IN(0);
}

#define SAME_AS(name, first, signature, op) \
  { name, first, NEWEST, signature, "", ty_onnx_same_op, op }

const ty_onnx_operator ty_onnx_arithmetic_operators[] = {
    SAME_AS("Add", 1, "NN>T", "add"),
    SAME_AS("Sub", 1, "NN>T", "sub"),
    SAME_AS("Mul", 1, "NN>T", "mul"),
    SAME_AS("Neg", 1, "N>T", "neg"),
    SAME_AS("Abs", 1, "N>T", "abs"),
    SAME_AS("Sign", 9, "N>T", "sign"),
    SAME_AS("Floor", 1, "F>T", "floor"),
    SAME_AS("Ceil", 1, "F>T", "ceil"),
    SAME_AS("Round", 11, "F>T", "round"),
    SAME_AS("Exp", 1, "F>T", "exp"),
    SAME_AS("Expm1", 29, "F>T", "expm1"),
    SAME_AS("Log", 1, "F>T", "log"),
    SAME_AS("Log1p", 29, "F>T", "log1p"),
    SAME_AS("Sqrt", 1, "F>T", "sqrt"),
    SAME_AS("Sin", 7, "F>T", "sin"),
    SAME_AS("Cos", 7, "F>T", "cos"),
    SAME_AS("Tan", 7, "F>T", "tan"),
    SAME_AS("Tanh", 1, "F>T", "tanh"),
    SAME_AS("Erf", 9, "F>T", "erf"),
    SAME_AS("Equal", 1, "TT>.", "eq"),
    SAME_AS("Less", 1, "NN>.", "lt"),
    SAME_AS("LessOrEqual", 12, "NN>.", "le"),
    SAME_AS("Greater", 1, "NN>.", "gt"),
    SAME_AS("GreaterOrEqual", 12, "NN>.", "ge"),
    SAME_AS("IsNaN", 9, "F>.", "isnan"),
    SAME_AS("And", 1, "BB>T", "band"),
    SAME_AS("Or", 1, "BB>T", "bor"),
    SAME_AS("Xor", 1, "BB>T", "bxor"),
    SAME_AS("Not", 1, "B>T", "bnot"),
    SAME_AS("BitwiseAnd", 18, "II>T", "band"),
    SAME_AS("BitwiseOr", 18, "II>T", "bor"),
    SAME_AS("BitwiseXor", 18, "II>T", "bxor"),
    SAME_AS("BitwiseNot", 18, "I>T", "bnot"),
    SAME_AS("Where", 9, "bTT>T", "where"),
    {"Div", 1, NEWEST, "NN>T", "", .rule = divide},
    {"Mod", 10, NEWEST, "NN>T", "fmod", .rule = modulo},
    {"Pow", 1, NEWEST, "Nn>T", "", .rule = power},
    {"Reciprocal", 1, NEWEST, "F>T", "", .rule = reciprocal},
    {"Sum", 1, NEWEST, "W*>T", "", .rule = fold_inputs, .op = "add"},
    {"Mean", 1, NEWEST, "W*>T", "", .rule = mean, .op = "add"},
    {"Min", 1, NEWEST, "N*>T", "", .rule = fold_inputs, .op = "minimum"},
    {"Max", 1, NEWEST, "N*>T", "", .rule = fold_inputs, .op = "maximum"},
    {"BitShift", 11, NEWEST, "II>T", "direction", .rule = shift},
    {"Asin", 7, NEWEST, "W>T", "", .rule = arc_sine},
    {"Acos", 7, NEWEST, "W>T", "", .rule = arc_cosine},
    {"Atan", 7, NEWEST, "F>T", "", .rule = arc_tangent},
    {"Sinh", 9, NEWEST, "W>T", "", .rule = hyperbolic_sine},
    {"Cosh", 9, NEWEST, "W>T", "", .rule = hyperbolic_cosine},
    {"Asinh", 9, NEWEST, "W>T", "", .rule = area_sine},
    {"Acosh", 9, NEWEST, "W>T", "", .rule = area_cosine},
    {"Atanh", 9, NEWEST, "W>T", "", .rule = area_tangent},
    {"IsInf", 10, NEWEST, "F>.", "detect_negative detect_positive", .rule = is_infinite},
    {"Cast", 6, NEWEST, "t>.", "to saturate round_mode", .rule = cast},
    {"CastLike", 15, NEWEST, "tt>.", "saturate round_mode", .rule = cast},
    {"Clip", 1, 10, "F>T", "min max", .rule = clip},
    {"Clip", 11, NEWEST, "N|NN>T", "", .rule = clip},
    {0},
};
