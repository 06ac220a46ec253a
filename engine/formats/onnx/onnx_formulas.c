/* Conversions and elementwise ops as ONNX operators. ONNX never promotes, so every operand is converted first. */
#include "formats/onnx/onnx_writer.h"

#include <ctype.h>
#include <stdlib.h>

/* ---- Formulas, which are this program's own text and so are not checked ---- */

typedef struct formula {
  ty_onnx_writer *writer;
  const char *next;
  ty_dtype dtype;
  const char *letters['z' - 'a' + 1];
} formula;

static const char *term(formula *f);

static const char *operation(formula *f) {
  ty_onnx_writer *w = f->writer;
  char type[32] = "";
  const char *inputs[3];
  int count = 0;
  for (char *end = type; *f->next != '(';) *end++ = *f->next++;
  while (*f->next++ != ')') inputs[count++] = term(f);
  if (strcmp(type, "Fmod") == 0) return ty_onnx_emit(w, "Mod", inputs, count, TY_WITH(TY_INT("fmod", 1)));
  return ty_onnx_emit(w, ty_onnx_keep_text(w, type), inputs, count, TY_NONE);
}

static const char *term(formula *f) {
  if (isupper((unsigned char)*f->next)) return operation(f);
  if (islower((unsigned char)*f->next)) return f->letters[*f->next++ - 'a'];
  char *end;
  ty_number number = TY_INTEGER(strtol(f->next, &end, 10));
  f->next = end;
  return ty_onnx_scalar(f->writer, number, f->dtype);
}

const char *ty_onnx_formula(ty_onnx_writer *w, const char *text, ty_dtype dtype, const char *const *operands,
                            int count) {
  formula f = {w, text, dtype, {0}};
  for (int i = 0; i < count; i++) f.letters[i] = operands[i];
  for (; f.next[1] == '='; f.next++) {
    int letter = *f.next - 'a';
    f.next += 2;
    f.letters[letter] = term(&f);
  }
  return term(&f);
}

/* ---- dtypes ---- */

ty_dtype ty_onnx_working_dtype(ty_dtype dtype, ty_onnx_arithmetic arithmetic) {
  if (arithmetic == TY_ONNX_MOVES) return dtype;
  if (ty_is_float(dtype)) return ty_is_half(dtype) ? TY_FLOAT32 : dtype;
  if (dtype == TY_UINT64 && arithmetic == TY_ONNX_ORDERS) return TY_NO_DTYPE;
  return ty_width(dtype) < 4 || dtype == TY_INT32 ? TY_INT32 : TY_INT64;
}

static const char *cast(ty_onnx_writer *w, const char *value, ty_dtype from, ty_dtype to) {
  return from == to ? value : EMIT_WITH("Cast", (value), TY_INT("to", ty_onnx_data_type(to)));
}

/* Cast is undefined for NaN and for floats out of range. */
static const char *saturated(ty_onnx_writer *w, const char *value, ty_dtype from, ty_dtype to) {
  bool is_signed = ty_dtype_kind(to) == TY_KIND_SIGNED;
  int64_t most = (int64_t)(UINT64_MAX >> (64 - 8 * ty_width(to) + is_signed)), least = is_signed ? -most - 1 : 0;
  const char *operands[6] = {cast(w, value, from, TY_FLOAT64)};
  operands[1] = cast(w, operands[0], TY_FLOAT64, TY_INT64);
  for (int i = 0; i < 4; i++)
    operands[2 + i] = ty_onnx_scalar(w, TY_INTEGER(i % 2 ? most : least), i < 2 ? TY_FLOAT64 : TY_INT64);
  const char *text = "Where(IsNaN(a),0,Where(Greater(a,c),Where(Less(a,d),b,f),e))";
  return cast(w, ty_onnx_formula(w, text, TY_INT64, operands, TY_LENGTH(operands)), TY_INT64, to);
}

const char *ty_onnx_convert(ty_onnx_writer *w, const char *value, ty_dtype from, ty_dtype to) {
  return (ty_is_float(from) && ty_is_integer(to) ? saturated : cast)(w, value, from, to);
}

const char *ty_onnx_operand(ty_onnx_writer *w, ty_tensor *tensor, ty_dtype dtype) {
  if (!tensor || tensor->layout.dtype == dtype) return ty_onnx_value(w, tensor);
  if (!tensor->buffer || !ty_onnx_is_small(&tensor->layout.shape))
    return ty_onnx_convert(w, ty_onnx_value(w, tensor), tensor->layout.dtype, dtype);
  ty_tensor *converted = NULL;
  ty_interceptor *lowering = ty_interceptor_swap(NULL);
  if (ty_onnx_is_sound(w)) w->scope.status = ty_copy(w->graph->runtime, &converted, tensor, dtype);
  ty_interceptor_swap(lowering);
  const char *value = converted ? ty_onnx_value(w, converted) : "";
  ty_tensor_release(converted);
  return value;
}

/* ---- The ops. One that is not here, or has no formula for a kind of dtype, goes through its decomposition. ---- */

#define ALIKE(text) text, text
#define SIGNS_DIFFER "And(Not(Equal(r,0)),Xor(Less(r,0),Less(b,0)))"
#define SIGN_BIT(x) "Where(Less(Add(" x ",Reciprocal(" x ")),0),-1,1)"

static const struct element_rule {
  const char *op;
  ty_onnx_arithmetic arithmetic;
  enum { COMPUTES, TESTS, SELECTS } kind;
  const char *real, *integer, *logical; /* bool is an integer unless it has a formula of its own */
} element_rules[] = {
    {"add", TY_ONNX_WRAPS, COMPUTES, ALIKE("Add(a,b)"), NULL},
    {"sub", TY_ONNX_WRAPS, COMPUTES, ALIKE("Sub(a,b)"), NULL},
    {"mul", TY_ONNX_WRAPS, COMPUTES, ALIKE("Mul(a,b)"), NULL},
    {"div", TY_ONNX_WRAPS, COMPUTES, "Div(a,b)", NULL, NULL},
    /* Dividing the least integer by -1 traps. */
    {"floor_div", TY_ONNX_ORDERS, COMPUTES, "Floor(Div(a,b))",
     "n=Equal(b,-1);q=Where(n,Neg(a),Div(a,Where(n,1,b)));r=Sub(a,Mul(q,b));Where(" SIGNS_DIFFER ",Sub(q,1),q)", NULL},
    {"mod", TY_ONNX_ORDERS, COMPUTES, "r=Fmod(a,b);Where(" SIGNS_DIFFER ",Add(r,b),r)", "Mod(a,Where(Equal(b,-1),1,b))",
     NULL},
    {"pow", TY_ONNX_ORDERS, COMPUTES, "Pow(a,b)", NULL, NULL},
    {"neg", TY_ONNX_WRAPS, COMPUTES, ALIKE("Neg(a)"), NULL},
    {"abs", TY_ONNX_ORDERS, COMPUTES, ALIKE("Abs(a)"), NULL},
    {"sign", TY_ONNX_ORDERS, COMPUTES, "Where(IsNaN(a),a,Sign(a))", "Sign(a)", NULL},
    {"floor", TY_ONNX_WRAPS, COMPUTES, "Floor(a)", "a", NULL},
    {"ceil", TY_ONNX_WRAPS, COMPUTES, "Ceil(a)", "a", NULL},
    {"round", TY_ONNX_WRAPS, COMPUTES, "Round(a)", "a", NULL},
    {"exp", TY_ONNX_WRAPS, COMPUTES, "Exp(a)", NULL, NULL},
    {"log", TY_ONNX_WRAPS, COMPUTES, "Log(a)", NULL, NULL},
    /* Kahan's forms, in which the rounding of u cancels. */
    {"expm1", TY_ONNX_WRAPS, COMPUTES,
     "u=Exp(a);d=Sub(u,1);Where(Equal(d,0),a,Where(Less(Abs(a),1),Mul(d,Div(a,Log(u))),d))", NULL, NULL},
    {"log1p", TY_ONNX_WRAPS, COMPUTES,
     "u=Add(a,1);l=Log(u);Where(Equal(u,1),a,Where(Less(Abs(a),1),Mul(l,Div(a,Sub(u,1))),l))", NULL, NULL},
    {"sqrt", TY_ONNX_WRAPS, COMPUTES, "Sqrt(a)", NULL, NULL},
    {"rsqrt", TY_ONNX_WRAPS, COMPUTES, "Reciprocal(Sqrt(a))", NULL, NULL},
    {"sin", TY_ONNX_WRAPS, COMPUTES, "Sin(a)", NULL, NULL},
    {"cos", TY_ONNX_WRAPS, COMPUTES, "Cos(a)", NULL, NULL},
    {"tan", TY_ONNX_WRAPS, COMPUTES, "Tan(a)", NULL, NULL},
    {"atan2", TY_ONNX_WRAPS, COMPUTES,
     "s=" SIGN_BIT("a") ";t=" SIGN_BIT(
         "b") ";q=Where(And(Equal(a,0),Equal(b,0)),Mul(a,t),Div(a,b));"
              "r=Atan(Where(And(IsInf(a),IsInf(b)),Mul(s,t),q));Where(Less(t,0),Add(r,Mul(s,Mul(4,Atan(1)))),r)",
     NULL, NULL},
    {"tanh", TY_ONNX_WRAPS, COMPUTES, "Tanh(a)", NULL, NULL},
    {"erf", TY_ONNX_WRAPS, COMPUTES, "Erf(a)", NULL, NULL},
    {"minimum", TY_ONNX_ORDERS, COMPUTES, ALIKE("Min(a,b)"), NULL},
    {"maximum", TY_ONNX_ORDERS, COMPUTES, ALIKE("Max(a,b)"), NULL},
    {"relu", TY_ONNX_ORDERS, COMPUTES, "Relu(a)", NULL, NULL},
    {"sigmoid", TY_ONNX_WRAPS, COMPUTES, "Sigmoid(a)", NULL, NULL},
    {"softplus", TY_ONNX_WRAPS, COMPUTES, "Add(Relu(a),Softplus(Neg(Abs(a))))", NULL, NULL},
    {"eq", TY_ONNX_WRAPS, TESTS, ALIKE("Equal(a,b)"), NULL},
    {"ne", TY_ONNX_WRAPS, TESTS, ALIKE("Not(Equal(a,b))"), NULL},
    {"lt", TY_ONNX_ORDERS, TESTS, ALIKE("Less(a,b)"), NULL},
    {"le", TY_ONNX_ORDERS, TESTS, ALIKE("LessOrEqual(a,b)"), NULL},
    {"gt", TY_ONNX_ORDERS, TESTS, ALIKE("Greater(a,b)"), NULL},
    {"ge", TY_ONNX_ORDERS, TESTS, ALIKE("GreaterOrEqual(a,b)"), NULL},
    {"isnan", TY_ONNX_WRAPS, TESTS, "IsNaN(a)", "Less(a,a)", NULL},
    {"isinf", TY_ONNX_WRAPS, TESTS, "IsInf(a)", "Less(a,a)", NULL},
    {"band", TY_ONNX_WRAPS, COMPUTES, NULL, "BitwiseAnd(a,b)", "And(a,b)"},
    {"bor", TY_ONNX_WRAPS, COMPUTES, NULL, "BitwiseOr(a,b)", "Or(a,b)"},
    {"bxor", TY_ONNX_WRAPS, COMPUTES, NULL, "BitwiseXor(a,b)", "Xor(a,b)"},
    {"bnot", TY_ONNX_WRAPS, COMPUTES, NULL, "BitwiseNot(a)", "Not(a)"},
    {"where", TY_ONNX_WRAPS, SELECTS, ALIKE("Where(a,b,c)"), NULL},
};

static const char *write_element(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const struct element_rule *rule = element_rules, *end = rule + TY_LENGTH(element_rules);
  while (rule < end && strcmp(rule->op, call->op->name) != 0) rule++;
  ty_step step;
  if (rule == end || ty_step_of_call(call, &step) != TY_OK) return NULL;
  bool is_logical = step.operand_dtype == TY_BOOL && rule->logical;
  ty_dtype dtype = is_logical ? TY_BOOL : ty_onnx_working_dtype(step.operand_dtype, rule->arithmetic);
  const char *text = is_logical ? rule->logical : ty_is_float(step.operand_dtype) ? rule->real : rule->integer;
  if (!text || dtype == TY_NO_DTYPE) return NULL;
  const char *operands[3];
  for (int slot = 0; slot < call->input_count; slot++)
    operands[slot] =
        rule->kind == SELECTS && slot == 0
            ? ty_onnx_value(w, call->inputs[slot])
            : cast(w, ty_onnx_operand(w, call->inputs[slot], step.operand_dtype), step.operand_dtype, dtype);
  use->dtype = rule->kind == TESTS ? TY_BOOL : dtype;
  return ty_onnx_formula(w, text, dtype, operands, call->input_count);
}

const ty_onnx_rule ty_onnx_elementwise_rule = {NULL, write_element, TY_ONNX_MOVES, NULL};
