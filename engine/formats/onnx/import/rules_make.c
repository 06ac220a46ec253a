/* Operators that make tensors: constants, shapes, ranges and random numbers. */
#include "formats/onnx/import/rules.h"

static ty_tensor *value_of(ty_scope *s, const ty_onnx_node *n) {
  const Onnx__AttributeProto *value = ATTRIBUTE("value", TENSOR);
  return value ? ty_onnx_tensor(s, n->frame->importer, value->t) : NULL;
}

static ty_tensor *constant(ty_scope *s, const ty_onnx_node *n) {
  const Onnx__AttributeProto *list = ATTRIBUTE("value_floats", FLOATS);
  if (!EXPECT(n->attribute_count == 1, "it needs one value")) return NULL;
  if (list) return ty_onnx_floats(s, list);
  if (HAS("value_float")) return CAST(NUMBER(REAL("value_float", 0)), TY_FLOAT32);
  if (HAS("value_int")) return INT64(INT("value_int", 0));
  return HAS("value") ? value_of(s, n) : ty_onnx_input_or_list(s, n, 0, "value_ints");
}

static ty_tensor *constant_of_shape(ty_scope *s, const ty_onnx_node *n) {
  return OP("broadcast_to", HAS("value") ? SCALAR(value_of(s, n)) : CAST(NUMBER(0), TY_FLOAT32), IN(0));
}

static int within_rank(int64_t axis, int rank) { return (int)ty_min(ty_max(axis < 0 ? axis + rank : axis, 0), rank); }

static ty_tensor *shape(ty_scope *s, const ty_onnx_node *n) {
  if (!n->attribute_count) return ty_shape_of(s, IN(0));
  int rank = RANK(IN(0));
  return ty_onnx_dims(s, IN(0), within_rank(INT("start", 0), rank), within_rank(INT("end", rank), rank));
}

static ty_tensor *size(ty_scope *s, const ty_onnx_node *n) { return OP("prod", ty_shape_of(s, IN(0))); }

/* It computes in 64 bits, which satisfies any stash_type. */
static ty_tensor *range(ty_scope *s, const ty_onnx_node *n) {
  ty_dtype dtype = ty_is_float(n->dtype) ? TY_FLOAT64 : TY_INT64;
  ty_tensor *start = CAST(SCALAR(IN(0)), dtype), *step = CAST(SCALAR(IN(2)), dtype);
  ty_tensor *span =
      ty_is_float(dtype) ? CAST(SCALAR(SUB(IN(1), IN(0))), dtype) : SUB(CAST(SCALAR(IN(1)), dtype), start);
  ty_tensor *count = CAST(ty_onnx_divide_up(s, span, step), TY_INT64);
  return ADD(MUL(CAST(ty_count_to(s, OP("maximum", count, WHOLE(0))), dtype), step), start);
}

static ty_tensor *eye_like(ty_scope *s, const ty_onnx_node *n) {
  if (!ty_onnx_has_rank(s, IN(0), 2, 2)) return NULL;
  ty_tensor *offsets = SUB(ty_count_to(s, DIM(IN(0), 1)), ty_unsqueeze(s, ty_count_to(s, DIM(IN(0), 0)), 1));
  return CAST(OP("eq", offsets, WHOLE(INT("k", 0))), DTYPE("dtype", n->dtype));
}

/* ---- Random numbers. ONNX fixes no generator, so a seed could not give another program's numbers; all of them come
 * from the runtime's state. ---- */

static ty_tensor *draw(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *dims = IN(0) ? ty_shape_of(s, IN(0)) : ty_onnx_input_or_list(s, n, 0, "shape");
  return OP_WITH(n->row->op, (dims), TY_INT("dtype", DTYPE("dtype", IN(0) ? n->dtype : TY_FLOAT32)));
}

static ty_tensor *uniform(ty_scope *s, const ty_onnx_node *n) {
  return ADD(MUL(draw(s, n), NUMBER(REAL("high", 1) - REAL("low", 0))), NUMBER(REAL("low", 0)));
}

static ty_tensor *normal(ty_scope *s, const ty_onnx_node *n) {
  return ADD(MUL(draw(s, n), NUMBER(REAL("scale", 1))), NUMBER(REAL("mean", 0)));
}

static ty_tensor *bernoulli(ty_scope *s, const ty_onnx_node *n) {
  return CAST(OP("lt", OP("rand", ty_shape_of(s, IN(0))), IN(0)), DTYPE("dtype", n->dtype));
}

static ty_tensor *multinomial(ty_scope *s, const ty_onnx_node *n) {
  return CAST(OP_WITH("multinomial", (OP("softmax", IN(0)), WHOLE(INT("sample_size", 1))), TY_INT("replacement", true)),
              DTYPE("dtype", TY_INT32));
}

const ty_onnx_operator ty_onnx_make_operators[] = {
    {"Constant", 1, NEWEST, ">.", "value value_float value_floats value_int value_ints", .rule = constant},
    {"ConstantOfShape", 9, NEWEST, "l>.", "value", .rule = constant_of_shape},
    {"Shape", 1, NEWEST, "t>.", "start end", .rule = shape},
    {"Size", 1, NEWEST, "t>.", "", .rule = size},
    {"Range", 11, NEWEST, "NNN>T", "stash_type", .rule = range},
    {"EyeLike", 9, NEWEST, "T>.", "dtype k", .rule = eye_like},
    {"RandomUniform", 1, NEWEST, ">.", "dtype high low seed shape", .rule = uniform, .op = "rand"},
    {"RandomUniformLike", 1, NEWEST, "T>.", "dtype high low seed", .rule = uniform, .op = "rand"},
    {"RandomNormal", 1, NEWEST, ">.", "dtype mean scale seed shape", .rule = normal, .op = "randn"},
    {"RandomNormalLike", 1, NEWEST, "T>.", "dtype mean scale seed", .rule = normal, .op = "randn"},
    {"Bernoulli", 15, NEWEST, "F>.", "dtype seed", .rule = bernoulli},
    {"Multinomial", 7, NEWEST, "W>.", "dtype sample_size seed", .rule = multinomial},
    {0},
};
