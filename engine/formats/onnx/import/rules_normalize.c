/* Softmax and the norms. Statistics are in float32 or better, which satisfies any stash_type. */
#include "formats/onnx/import/rules.h"

#define EPSILON REAL("epsilon", 1e-5F)

static ty_tensor *along_axis(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int64_t axis) {
  if (n->row->op) return OP_WITH(n->row->op, (x), TY_INT("axis", axis));
  int rank = RANK(x), at = ty_onnx_axis(s, axis, rank);
  ty_tensor *best = OP_WITH("argmax", (x), TY_INT("axis", at), TY_INT("keepdims", true));
  return OP("eq", best, ty_onnx_trail(s, ty_count_to(s, DIM(x, at)), rank - 1 - at));
}

/* Before opset 13, all the axes from the given one on count as one. */
static ty_tensor *softmax(ty_scope *s, const ty_onnx_node *n) {
  int64_t axis = INT("axis", n->opset < 13 ? 1 : -1);
  if (n->opset >= 13 || axis == -1 || (axis >= 0 && axis == IN(0)->layout.shape.rank - 1))
    return along_axis(s, n, IN(0), axis);
  return OP("reshape", along_axis(s, n, OP_WITH("flatten", (IN(0)), TY_INT("first", axis)), -1), ty_shape_of(s, IN(0)));
}

static ty_tensor *over(ty_scope *s, const char *op, ty_tensor *x, const ty_ints *axes) {
  return OP_WITH(op, (x), ty_list_option("axes", axes), TY_INT("keepdims", true));
}

static ty_tensor *variance(ty_scope *s, ty_tensor *x, const ty_ints *axes) {
  return OP_WITH("var", (x), ty_list_option("axes", axes), TY_INT("keepdims", true), TY_INT("correction", 0));
}

static ty_ints trailing_axes(ty_scope *s, const ty_onnx_node *n) {
  if (INT("axis", -1) == -1) return ty_axes_between(-1, 0);
  int rank = RANK(IN(0));
  return ty_axes_between(ty_onnx_axis(s, INT("axis", -1), rank) - rank, 0);
}

static ty_tensor *layer_norm(ty_scope *s, const ty_onnx_node *n) {
  ty_ints axes = trailing_axes(s, n);
  if (n->output_count > 1) {
    ty_dtype stashed = DTYPE("stash_type", TY_FLOAT32);
    ty_tensor *x = ty_is_half(n->dtype) ? CAST(IN(0), TY_FLOAT32) : IN(0);
    n->outputs[1] = CAST(over(s, "mean", x, &axes), stashed);
    n->outputs[2] = CAST(OP("rsqrt", ADD(variance(s, x, &axes), NUMBER(EPSILON))), stashed);
  }
  return OP_WITH("layer_norm", (IN(0), IN(1), IN(2)), ty_list_option("axes", &axes), TY_FLOAT("eps", EPSILON));
}

static ty_tensor *rms_norm(ty_scope *s, const ty_onnx_node *n) {
  ty_ints axes = trailing_axes(s, n);
  return OP_WITH("rms_norm", (IN(0), IN(1)), ty_list_option("axes", &axes), TY_FLOAT("eps", EPSILON));
}

static ty_tensor *by_channel(ty_scope *s, ty_tensor *x, ty_tensor *scale, ty_tensor *shift) {
  int later = RANK(x) - 2;
  return ADD(MUL(x, ty_onnx_trail(s, scale, later)), ty_onnx_trail(s, shift, later));
}

static ty_tensor *instance_norm(ty_scope *s, const ty_onnx_node *n) {
  if (!ty_onnx_has_rank(s, IN(0), 3, TY_MAX_RANK)) return NULL;
  ty_tensor *normal =
      OP_WITH("layer_norm", (OP_WITH("flatten", (IN(0)), TY_INT("first", 2))), TY_FLOAT("eps", EPSILON));
  return by_channel(s, OP("reshape", normal, ty_shape_of(s, IN(0))), IN(1), IN(2));
}

/* Before opset 21 the scale and bias were by group. */
static ty_tensor *group_norm(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *groups = WHOLE(INT("num_groups", 0)), *shape = ty_shape_of(s, x);
  if (!EXPECT(INT("num_groups", 0) > 0, "num_groups must be positive")) return NULL;
  ty_tensor *rows = RESHAPE(x, DIM(x, 0), groups, OP("floor_div", ty_onnx_volume(s, x, 1, RANK(x)), groups));
  ty_tensor *normal = OP_WITH("layer_norm", (rows), TY_FLOAT("eps", EPSILON));
  return n->opset < 21 ? OP("reshape", by_channel(s, normal, IN(1), IN(2)), shape)
                       : by_channel(s, OP("reshape", normal, shape), IN(1), IN(2));
}

static ty_tensor *moving_average(ty_scope *s, const ty_onnx_node *n, int slot, ty_tensor *value) {
  double momentum = REAL("momentum", 0.9F);
  return CAST(ADD(MUL(IN(slot), NUMBER(momentum)), MUL(value, NUMBER(1 - momentum))), ty_tensor_dtype(IN(slot)));
}

static ty_tensor *batch_norm(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *mean = IN(3), *spread = IN(4);
  if (n->opset < 7 && !INT("is_test", 0)) return LACK("is_test off");
  if (!INT("spatial", 1)) return LACK("spatial off");
  if (INT("training_mode", 0)) {
    ty_ints axes = ty_axes_between(1, (int)ty_max(RANK(x), 2));
    axes.values[0] = 0;
    mean = OP("flatten", over(s, "mean", x, &axes));
    spread = OP("flatten", variance(s, x, &axes));
    n->outputs[1] = moving_average(s, n, 3, mean);
    n->outputs[2] = moving_average(s, n, 4, spread);
  }
  ty_dtype dtype = n->dtype == TY_FLOAT64 ? TY_FLOAT64 : TY_FLOAT32;
  ty_tensor *scale = DIV(CAST(IN(1), dtype), OP("sqrt", ADD(CAST(spread, dtype), NUMBER(EPSILON))));
  ty_tensor *folded = ty_onnx_fold_into_convolution(s, x, scale, SUB(IN(2), MUL(mean, scale)));
  return folded ? folded : by_channel(s, SUB(CAST(x, dtype), ty_onnx_trail(s, mean, RANK(x) - 2)), scale, IN(2));
}

static ty_tensor *mean_variance_norm(ty_scope *s, const ty_onnx_node *n) {
  ty_ints axes = HAS("axes") ? LIST("axes") : (ty_ints){3, {0, 2, 3}};
  if (!axes.count) axes.count = TY_UNKNOWN;
  return DIV(SUB(IN(0), over(s, "mean", IN(0), &axes)),
             ADD(OP("sqrt", variance(s, IN(0), &axes)), NUMBER(REAL("epsilon", 1e-9F))));
}

static ty_tensor *unit_norm(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *norm =
      OP_WITH("norm", (IN(0)), TY_INT("axes", INT("axis", -1)), TY_INT("keepdims", true), TY_INT("p", INT("p", 2)));
  return DIV(IN(0), WHERE(OP("eq", norm, WHOLE(0)), WHOLE(1), norm));
}

/* The mean of the squares of neighbouring channels is a pooling of [batch, channels, everything else]. */
static ty_tensor *local_response_norm(ty_scope *s, const ty_onnx_node *n) {
  int64_t size = INT("size", 0);
  if (!EXPECT(size > 0, "size must be positive")) return NULL;
  ty_tensor *squares = OP_WITH("flatten", (ty_unsqueeze(s, MUL(IN(0), IN(0)), -1)), TY_INT("first", 2));
  ty_tensor *means = OP_WITH("avg_pool2d", (squares), TY_INTS("kernel", size, 1), TY_INT("stride", 1),
                             TY_INTS("padding", (size - 1) / 2, 0, size / 2, 0));
  ty_tensor *base =
      ADD(MUL(OP("reshape", means, ty_shape_of(s, IN(0))), NUMBER(REAL("alpha", 1e-4F))), NUMBER(REAL("bias", 1)));
  return DIV(IN(0), OP("pow", base, NUMBER(REAL("beta", 0.75))));
}

const ty_onnx_operator ty_onnx_normalize_operators[] = {
    {"Softmax", 1, NEWEST, "F>T", "axis", .rule = softmax, .op = "softmax"},
    {"LogSoftmax", 1, NEWEST, "F>T", "axis", .rule = softmax, .op = "log_softmax"},
    {"Hardmax", 1, NEWEST, "F>T", "axis", .rule = softmax},
    {"LayerNormalization", 17, NEWEST, "FF|F>T..", "axis epsilon stash_type", .rule = layer_norm},
    {"RMSNormalization", 23, NEWEST, "fF>T", "axis epsilon stash_type", .rule = rms_norm},
    {"InstanceNormalization", 1, NEWEST, "WWW>T", "epsilon", .rule = instance_norm},
    {"GroupNormalization", 18, NEWEST, "WWW>T", "epsilon num_groups stash_type", .rule = group_norm},
    {"BatchNormalization", 6, 6, "Fffff>T", "epsilon is_test momentum spatial", .rule = batch_norm},
    {"BatchNormalization", 7, 13, "Fffff>T", "epsilon momentum spatial", .rule = batch_norm},
    {"BatchNormalization", 14, NEWEST, "Fffff>T..", "epsilon momentum training_mode", .rule = batch_norm},
    {"MeanVarianceNormalization", 9, NEWEST, "W>T", "axes epsilon", .rule = mean_variance_norm},
    {"LpNormalization", 1, NEWEST, "W>T", "axis p", .rule = unit_norm},
    {"LRN", 1, NEWEST, "W>T", "alpha beta bias size", .rule = local_response_norm},
    {0},
};
