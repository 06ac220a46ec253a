/* Turns elementwise.def into rows, and adds the elementwise ops whose dtype rules are their own. */
#include "ops/elementwise.h"
#include "ops/table.h"

/* ---- dtypes and shapes ---- */

/* A scalar beside a narrower integer tensor is not cut down to size before the arithmetic: uint8 < 300 is true. */
static ty_status widen_for_scalars(ty_tensor *const *operands, int count, ty_dtype *dtype) {
  for (int i = 0; i < count; i++) {
    ty_number number;
    ty_dtype own = operands[i]->layout.dtype;
    if (own == *dtype || (ty_tensor_known_number(operands[i], &number) && ty_dtype_holds(*dtype, number))) continue;
    ty_dtype both = ty_dtype_promote(*dtype, own);
    if (both == TY_NO_DTYPE)
      return TY_INVALID("%s and this %s have no common dtype", ty_dtype_name(*dtype), ty_dtype_name(own));
    *dtype = both;
  }
  return TY_OK;
}

static ty_status find_step(const ty_call *call, ty_step *out) {
  ty_domain domain = ((const ty_element_row *)call->op->element)->domain;
  ty_dtype dtype = ty_input_dtype(call, 0);
  if (domain == TY_CONVERT) {
    if (call->attrs[0].integer != TY_NO_DTYPE) dtype = (ty_dtype)call->attrs[0].integer;
    *out = (ty_step){call->op, dtype, dtype, {0}};
    return TY_OK;
  }
  if (domain == TY_SELECT && dtype != TY_BOOL)
    return TY_INVALID("the condition must be bool, not %s", ty_dtype_name(dtype));

  ty_tensor *const *operands = call->inputs + (domain == TY_SELECT);
  int count = call->input_count - (domain == TY_SELECT);
  dtype = operands[0]->layout.dtype;
  bool keeps_first = ty_is_float(dtype) && !operands[0]->is_number; /* by far the commonest case */
  for (int i = 1; i < count; i++) keeps_first &= operands[i]->layout.dtype == dtype || operands[i]->is_number;
  if (!keeps_first) TY_TRY(ty_promote(operands, count, &dtype));
  if (domain == TY_REALS) dtype = ty_real_dtype(dtype);
  if (domain == TY_NUMERIC && dtype == TY_BOOL) return TY_INVALID("does not take bool; convert it with astype");
  if (domain == TY_BITS && ty_is_float(dtype))
    return TY_INVALID("takes integers or bool, not %s", ty_dtype_name(dtype));

  *out = (ty_step){call->op, dtype, domain == TY_TEST ? TY_BOOL : dtype, {0, 1, 2}};
  if (ty_is_half(dtype) && domain != TY_TEST) out->operand_dtype = TY_FLOAT32;
  return ty_is_integer(dtype) ? widen_for_scalars(operands, count, &out->operand_dtype) : TY_OK;
}

ty_status ty_step_of_call(const ty_call *call, ty_step *out) {
  TY_REQUIRE(call && out && call->op && call->op->element && call->inputs &&
             call->input_count == call->op->input_count);
  for (int slot = 0; slot < call->input_count; slot++) TY_REQUIRE(call->inputs[slot]);
  return find_step(call, out);
}

static ty_status broadcast_inputs(const ty_call *call, ty_shape *shape) {
  ty_shape_copy(shape, ty_input_shape(call, 0));
  for (int slot = 1; slot < call->input_count; slot++) {
    if (!call->inputs[slot] || ty_shape_equal(shape, ty_input_shape(call, slot)) ||
        ty_shape_broadcast(shape, ty_input_shape(call, slot)))
      continue;
    TY_INVALID("cannot broadcast %s", SHAPE_TEXT(call->inputs[0]));
    for (int other = 1; other <= slot; other++)
      if (call->inputs[other]) TY_INVALID("%s with %s", ty_error_message(), SHAPE_TEXT(call->inputs[other]));
    return TY_INVALID_ARGUMENT;
  }
  return TY_OK;
}

static ty_status infer_elementwise(const ty_call *call, ty_layout *out) {
  ty_step step;
  TY_TRY(find_step(call, &step));
  out->dtype = step.dtype;
  return broadcast_inputs(call, &out->shape);
}

static ty_status infer_clamp(const ty_call *call, ty_layout *out) {
  if (!call->inputs[1] && !call->inputs[2]) return TY_INVALID("needs a min, a max or both");
  TY_TRY(ty_promote(call->inputs, call->input_count, &out->dtype));
  return broadcast_inputs(call, &out->shape);
}

static ty_status check_step(const ty_step *step, int registers) {
  if (!step->op || !step->op->element || !ty_dtype_is_valid(step->dtype) || !ty_dtype_is_valid(step->operand_dtype))
    return TY_INVALID("a step needs an elementwise op and two dtypes");
  if (!(ty_is_float(step->operand_dtype) ? step->op->element->real : step->op->element->integer))
    return TY_INVALID("%s does not compute in %s", step->op->name, ty_dtype_name(step->operand_dtype));
  for (int i = 0; i < step->op->input_count; i++)
    if (step->operands[i] >= registers) return TY_INVALID("%s reads a register before it is written", step->op->name);
  return TY_OK;
}

static ty_status infer_fused(const ty_call *call, ty_layout *outputs) {
  const ty_program *program = call->attrs[0].object;
  if (program->input_count > TY_MAX_PROGRAM_INPUTS || program->step_count > TY_MAX_PROGRAM_STEPS || !program->steps ||
      program->output_count > TY_MAX_PROGRAM_OUTPUTS || program->output_count < 1)
    return TY_INVALID("a program has at most %d inputs, %d steps and %d outputs", TY_MAX_PROGRAM_INPUTS,
                      TY_MAX_PROGRAM_STEPS, TY_MAX_PROGRAM_OUTPUTS);
  if (program->input_count != call->input_count || program->output_count != call->output_count)
    return TY_INVALID("the program has %d inputs and %d outputs", program->input_count, program->output_count);
  for (int i = 0; i < program->step_count; i++) TY_TRY(check_step(&program->steps[i], program->input_count + i));
  for (int i = 0; i < program->output_count; i++) {
    int step = program->outputs[i] - program->input_count;
    if (step < 0 || step >= program->step_count) return TY_INVALID("an output must be the result of a step");
    outputs[i].dtype = program->steps[step].dtype;
    TY_TRY(broadcast_inputs(call, &outputs[i].shape));
  }
  return TY_OK;
}

/* ---- Pieces of the gradients and decompositions in elementwise.def ---- */

/* x times a gate that falls to zero faster than x grows. */
static ty_tensor *gated(ty_scope *s, ty_tensor *x, ty_tensor *gate) {
  return MUL(WHERE(OP("eq", gate, WHOLE(0)), WHOLE(0), x), gate);
}

static ty_tensor *base_slope(ty_scope *s, ty_tensor *base, ty_tensor *exponent, ty_tensor *y) {
  exponent = ty_cast(s, exponent, ty_tensor_dtype(y));
  ty_tensor *lowered = WHERE(OP("eq", exponent, WHOLE(0)), WHOLE(0), SUB(exponent, WHOLE(1)));
  return MUL(exponent, OP("pow", base, lowered));
}

static ty_tensor *exponent_slope(ty_scope *s, ty_tensor *base, ty_tensor *y) {
  base = ty_cast(s, base, ty_tensor_dtype(y));
  return MUL(y, OP("log", WHERE(OP("eq", base, WHOLE(0)), WHOLE(1), base)));
}

static ty_tensor *squared_length(ty_scope *s, ty_tensor *a, ty_tensor *b, ty_tensor *y) {
  a = ty_cast(s, a, ty_tensor_dtype(y));
  b = ty_cast(s, b, ty_tensor_dtype(y));
  return ADD(MUL(a, a), MUL(b, b));
}

/* A tie splits the gradient. */
static ty_tensor *share_of_larger(ty_scope *s, ty_tensor *g, ty_tensor *own, ty_tensor *other) {
  return WHERE(OP("lt", own, other), WHOLE(0), WHERE(OP("eq", own, other), MUL(g, NUMBER(0.5)), g));
}

static ty_tensor *normal_cdf(ty_scope *s, ty_tensor *x) {
  return MUL(ADD(OP("erf", MUL(x, NUMBER(M_SQRT1_2))), WHOLE(1)), NUMBER(0.5));
}

static ty_tensor *normal_density(ty_scope *s, ty_tensor *x) {
  return MUL(OP("exp", MUL(MUL(x, x), NUMBER(-0.5))), NUMBER(M_2_SQRTPI * M_SQRT1_2 / 2));
}

static ty_tensor *gelu_slope(ty_scope *s, ty_tensor *x) {
  return ADD(normal_cdf(s, x), gated(s, x, normal_density(s, x)));
}

/* The slope of x * sigmoid(u), given the sigmoid and x times the slope of u. */
static ty_tensor *gate_slope(ty_scope *s, ty_tensor *gate, ty_tensor *x_du) {
  return ADD(gate, gated(s, x_du, MUL(gate, SUB(WHOLE(1), gate))));
}

static ty_tensor *silu_slope(ty_scope *s, ty_tensor *x) { return gate_slope(s, OP("sigmoid", x), x); }

/* 2 sqrt(2 / pi) (x + cubic x^3) */
static ty_tensor *gelu_tanh_cubic(ty_scope *s, ty_tensor *x, double cubic) {
  return MUL(MUL(x, NUMBER(M_2_SQRTPI * M_SQRT2)), ADD(MUL(MUL(x, x), NUMBER(cubic)), WHOLE(1)));
}

static const double gelu_tanh_coefficient = 0.044715;

static ty_tensor *gelu_tanh_gate(ty_scope *s, ty_tensor *x) {
  return OP("sigmoid", gelu_tanh_cubic(s, x, gelu_tanh_coefficient));
}

static ty_tensor *gelu_tanh_slope(ty_scope *s, ty_tensor *x) {
  return gate_slope(s, gelu_tanh_gate(s, x), gelu_tanh_cubic(s, x, 3 * gelu_tanh_coefficient));
}

/* ---- A gradient rule and a decomposition for each row ---- */

#define NONE NULL
#define OPERANDS(call)                                                            \
  ty_tensor *a = (call)->inputs[0], *b = (call)->inputs[(call)->input_count > 1], \
            *c = (call)->inputs[(call)->input_count - 1];                         \
  (void)s, (void)a, (void)b, (void)c
#define REAL_A ty_cast(s, a, ty_real_dtype(ty_tensor_dtype(a)))

#define DEFINE_RULES(name, arity, decomposition, da, db, dc)                                                   \
  static void name##_rule(const ty_backward *back) {                                                           \
    ty_scope *s = back->scope;                                                                                 \
    OPERANDS(back->call);                                                                                      \
    ty_tensor *y = back->outputs[0], *g = back->seeds[0];                                                      \
    (void)y, (void)g;                                                                                          \
    if (back->wanted[0]) back->gradients[0] = da;                                                              \
    if ((arity) > 1 && back->wanted[1]) back->gradients[1] = db;                                               \
    if ((arity) > 2 && back->wanted[2]) back->gradients[2] = dc;                                               \
  }                                                                                                            \
  static void name##_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) { \
    OPERANDS(call);                                                                                            \
    (void)inferred;                                                                                            \
    outputs[0] = decomposition;                                                                                \
  }

#define REAL_OP(name, arity, flags, summary, real, ...) DEFINE_RULES(name, arity, __VA_ARGS__)
#define NUMERIC_OP(name, arity, flags, summary, real, integer, ...) DEFINE_RULES(name, arity, __VA_ARGS__)
#define GENERAL_OP NUMERIC_OP
#define TEST_OP(...)
#define BIT_OP(...)
#include "ops/elementwise.def"

static void where_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *condition = back->call->inputs[0], *g = back->seeds[0];
  if (back->wanted[1]) back->gradients[1] = WHERE(condition, g, WHOLE(0));
  if (back->wanted[2]) back->gradients[2] = WHERE(condition, WHOLE(0), g);
}

static void clamp_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *low = call->inputs[1], *high = call->inputs[2];
  if (ty_is_float(inferred->dtype) || (low && high))
    outputs[0] = OP("bound", x, low ? low : NUMBER(-INFINITY), high ? high : NUMBER(INFINITY));
  else outputs[0] = low ? OP("maximum", x, low) : OP("minimum", x, high);
}

/* ---- The rows ---- */

static const ty_input_def operands_1[] = {{"x", TY_NUMBERS}};
static const ty_input_def operands_2[] = {{"a", TY_NUMBERS}, {"b", TY_NUMBERS}};
static const ty_input_def operands_3[] = {{"a", TY_NUMBERS}, {"b", TY_NUMBERS}, {"c", TY_NUMBERS}};

#define ELEMENT(name, domain, real, integer)     \
  .output_count = 1, .infer = infer_elementwise, \
  .element = &((const ty_element_row[]){{{TY_ELEMENT_##name, real, integer}, domain}})->described

#define ROW(text, arity, op_flags, op_summary, ...) \
  {.name = (text),                                  \
   .summary = (op_summary),                         \
   .inputs = operands_##arity,                      \
   .input_count = (arity),                          \
   .flags = (op_flags),                             \
   __VA_ARGS__},

/* Every decomposition is spelled longer than NONE. */
#define RULES(name, decomposition_text) \
  .gradient = name##_rule, .decompose = sizeof(decomposition_text) > sizeof "NONE" ? name##_parts : NULL

static const ty_op rows[] = {
#define REAL_OP(name, arity, flags, summary, real, decomposition, ...) \
  ROW(#name, arity, (flags) | TY_OP_WIDENS, summary, ELEMENT(name, TY_REALS, #real, NULL), RULES(name, #decomposition))
#define NUMERIC_OP(name, arity, flags, summary, real, integer, decomposition, ...) \
  ROW(#name, arity, flags, summary, ELEMENT(name, TY_NUMERIC, #real, #integer), RULES(name, #decomposition))
#define GENERAL_OP(name, arity, flags, summary, real, integer, decomposition, ...) \
  ROW(#name, arity, flags, summary, ELEMENT(name, TY_GENERAL_VALUES, #real, #integer), RULES(name, #decomposition))
#define TEST_OP(name, arity, summary, test) ROW(#name, arity, 0, summary, ELEMENT(name, TY_TEST, #test, #test))
#define BIT_OP(name, arity, summary, bits) ROW(#name, arity, 0, summary, ELEMENT(name, TY_BITS, NULL, #bits))
#include "ops/elementwise.def"
    {"where", "a where the condition is true, and b elsewhere.",
     INPUTS({"condition", TY_NUMBERS}, {"a", TY_NUMBERS}, {"b", TY_NUMBERS}),
     ELEMENT(where, TY_SELECT, "pick(a != K(0), b, c)", "pick(a != K(0), b, c)"), .gradient = where_gradient},
    {"astype", "Converts to a dtype. Integers wrap; floats saturate on the way to integers, and NaN gives 0.",
     INPUTS({"x", TY_NUMBERS}), ATTRS({"dtype", TY_ATTR_DTYPE, TY_REQUIRED, {0}, NULL}),
     ELEMENT(astype, TY_CONVERT, "a", "a"), .gradient = ty_pass_gradient},
    {"clone", "A row-major copy in a buffer of its own.", INPUTS(TENSOR("x")), ATTRS(DTYPE(TY_NO_DTYPE)),
     ELEMENT(clone, TY_CONVERT, "a", "a"), .gradient = ty_pass_gradient},
    {"clamp", "Limits x to lie between min and max, either of which may be left out.",
     INPUTS(TENSOR("x"), {"min", TY_OPTIONAL | TY_NUMBERS}, {"max", TY_OPTIONAL | TY_NUMBERS}), .output_count = 1,
     .infer = infer_clamp, .decompose = clamp_parts},
    {"fused", "Runs an elementwise program.", INPUTS({"inputs", TY_VARIADIC}),
     ATTRS({"program", TY_ATTR_PROGRAM, TY_REQUIRED, {0}, NULL}), .output_count = TY_ANY_OUTPUTS,
     .flags = TY_OP_INTERNAL, .infer = infer_fused},
};

TY_DEFINE_FAMILY(elementwise)
