/* Resize and Upsample, an axis at a time. Places and weights are worked out in float64. */
#include "formats/onnx/import/rules.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, PYTORCH, SYMMETRIC, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, TF_CROP };
enum { HALF_DOWN, HALF_UP, DOWN, UP };

#define MODE CHOICE("mode", "nearest linear cubic")
#define REALS(x) CAST(x, TY_FLOAT64)

/* One axis. Its scale is grown / given, which is exact where sizes set it. */
typedef struct stretch {
  ty_tensor *old_length, *new_length, *grown, *given;
  ty_tensor *first, *last; /* of the region, as fractions */
} stretch;

static int mapping_of(ty_scope *s, const ty_onnx_node *n) {
  if (n->opset < 11) return ASYMMETRIC;
  return CHOICE("coordinate_transformation_mode", "half_pixel pytorch_half_pixel half_pixel_symmetric align_corners "
                                                  "asymmetric tf_half_pixel_for_nn tf_crop_and_resize");
}

/* Where each new element lies among the old ones. */
static ty_tensor *places_of(ty_scope *s, int mapping, const stretch *axis) {
  ty_tensor *places = REALS(ty_count_to(s, axis->new_length)), *is_single = OP("eq", axis->new_length, WHOLE(1));
  ty_tensor *old_span = REALS(SUB(axis->old_length, WHOLE(1)));
  ty_tensor *new_span = REALS(OP("maximum", SUB(axis->new_length, WHOLE(1)), WHOLE(1)));
  ty_tensor *middles = DIV(MUL(ADD(places, NUMBER(0.5)), axis->given), axis->grown),
            *centered = SUB(middles, NUMBER(0.5));
  ty_tensor *covered = DIV(MUL(REALS(axis->new_length), axis->given), axis->grown);
  switch (mapping) {
  case PYTORCH: return WHERE(is_single, WHOLE(0), centered);
  case SYMMETRIC: return ADD(centered, MUL(SUB(axis->old_length, covered), NUMBER(0.5)));
  case ALIGN_CORNERS: return DIV(MUL(places, old_span), new_span);
  case ASYMMETRIC: return DIV(MUL(places, axis->given), axis->grown);
  case TF_NEAREST: return middles;
  case TF_CROP:
    places = WHERE(is_single, NUMBER(0.5), DIV(places, new_span));
    return MUL(ADD(MUL(places, SUB(axis->last, axis->first)), axis->first), old_span);
  default: return centered;
  }
}

static ty_tensor *take_within(ty_scope *s, ty_tensor *x, ty_tensor *places, int axis) {
  return ty_take(s, x, OP("clamp", CAST(places, TY_INT64), WHOLE(0), SUB(DIM(x, axis), WHOLE(1))), axis);
}

/* A scale is a float32, so a place that only its last bits keep from a whole or a half counts as that. */
static ty_tensor *nearest_places(ty_scope *s, const ty_onnx_node *n, ty_tensor *places, const stretch *axis) {
  places = REALS(CAST(places, TY_FLOAT32));
  if (n->opset < 11) return WHERE(OP("lt", axis->grown, axis->given), OP("ceil", places), OP("floor", places));
  switch (CHOICE("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")) {
  case HALF_DOWN: return OP("ceil", SUB(places, NUMBER(0.5)));
  case HALF_UP: return OP("floor", ADD(places, NUMBER(0.5)));
  case DOWN: return OP("floor", places);
  default: return OP("ceil", places);
  }
}

ty_tensor *ty_onnx_cubic_weight(ty_scope *s, ty_tensor *distance, double a) {
  ty_tensor *square = MUL(distance, distance), *past = SUB(distance, WHOLE(2));
  ty_tensor *inner = ADD(MUL(SUB(MUL(distance, NUMBER(a + 2)), NUMBER(a + 3)), square), WHOLE(1));
  ty_tensor *outer = MUL(MUL(SUB(distance, WHOLE(1)), MUL(past, past)), NUMBER(a));
  return WHERE(OP("le", distance, WHOLE(1)), inner, WHERE(OP("lt", past, WHOLE(0)), outer, WHOLE(0)));
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static ty_tensor *interpolate(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int axis, ty_tensor *places,
                              const stretch *along) {
  int radius = MODE == CUBIC ? 2 : 1, later = RANK(x) - 1 - axis;
  ty_tensor *squeeze = INT("antialias", 0) ? OP("minimum", DIV(along->grown, along->given), WHOLE(1)) : REALS(WHOLE(1));
  ty_tensor *reach = CAST(OP("ceil", DIV(WHOLE(radius), squeeze)), TY_INT64);
  ty_tensor *offsets = SUB(ty_count_to(s, ADD(reach, reach)), SUB(reach, WHOLE(1)));
  ty_tensor *neighbours = ADD(OP("floor", places), ty_unsqueeze(s, offsets, 1)); /* [taps, new length] */
  ty_tensor *distances = MUL(OP("abs", SUB(neighbours, places)), squeeze);
  ty_tensor *weights = radius == 2 ? ty_onnx_cubic_weight(s, distances, REAL("cubic_coeff_a", -0.75))
                                   : OP("relu", SUB(WHOLE(1), distances));
  if (INT("exclude_outside", 0))
    weights =
        WHERE(OP("band", OP("ge", neighbours, WHOLE(0)), OP("lt", neighbours, along->old_length)), weights, WHOLE(0));
  weights = ty_onnx_trail(s, CAST(DIV(weights, OVER("sum", weights, 0)), ty_tensor_dtype(x)), later);
  if (INT("antialias", 0)) return OVER("sum", MUL(take_within(s, x, neighbours, axis), weights), axis);
  ty_tensor *total = NULL;
  for (int tap = 0; tap < 2 * radius; tap++) {
    ty_tensor *share =
        MUL(take_within(s, x, ty_take(s, neighbours, WHOLE(tap), 0), axis), ty_take(s, weights, WHOLE(tap), 0));
    total = total ? ADD(total, share) : share;
  }
  return total;
}

static ty_tensor *resize_axis(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int axis, const void *context) {
  const stretch *along = context;
  ty_tensor *places = places_of(s, mapping_of(s, n), along);
  return MODE == NEAREST ? take_within(s, x, nearest_places(s, n, places, along), axis)
                         : interpolate(s, n, x, axis, places, along);
}

/* ---- What each axis is to become ---- */

static ty_tensor *unless_empty(ty_tensor *list) { return ty_shape_count(ty_tensor_shape(list)) == 0 ? NULL : list; }

static ty_tensor *scales_of(ty_scope *s, const ty_onnx_node *n) {
  const Onnx__AttributeProto *list = ATTRIBUTE("scales", FLOATS);
  return list ? ty_onnx_floats(s, list) : unless_empty(IN(n->opset < 11 ? 1 : 2));
}

/* The one scale that brings the listed axes within their sizes, or makes them cover those; or null to stretch. */
static ty_tensor *common_scale(ty_scope *s, const ty_onnx_node *n, ty_tensor *sizes, const ty_ints *axes) {
  int policy = CHOICE("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  if (!policy || !sizes) return NULL;
  return OP(policy == 1 ? "min" : "max", DIV(REALS(sizes), ty_dims_of(s, IN(0), axes)));
}

static stretch stretch_of(ty_scope *s, const ty_onnx_node *n, const ty_ints *axes, int i) {
  ty_tensor *sizes = unless_empty(IN(3)), *common = common_scale(s, n, sizes, axes), *old = DIM(IN(0), axes->values[i]);
  stretch along = {old, .given = REALS(WHOLE(1)), .first = REALS(WHOLE(0)), .last = REALS(WHOLE(1))};
  if (n->opset >= 11 && unless_empty(IN(1))) {
    along.first = REALS(ty_take(s, IN(1), WHOLE(i), 0));
    along.last = REALS(ty_take(s, IN(1), WHOLE(axes->count + i), 0));
  }
  if (common) {
    along.grown = common;
    along.new_length = CAST(ADD(MUL(common, old), NUMBER(0.5)), TY_INT64);
  } else if (sizes) {
    along.new_length = ITEM(sizes, i);
    along.grown = REALS(along.new_length);
    along.given = REALS(old);
  } else {
    ty_tensor *scale = ty_take(s, scales_of(s, n), WHOLE(i), 0);
    along.grown = REALS(scale);
    along.new_length = ty_onnx_equals(scale, 1) ? old : CAST(MUL(scale, old), TY_INT64);
  }
  return along;
}

static ty_tensor *fill_outside(ty_scope *s, const ty_onnx_node *n, ty_tensor *y, int axis, const stretch *along) {
  ty_tensor *places = places_of(s, TF_CROP, along);
  ty_tensor *is_outside = OP("bor", OP("lt", places, WHOLE(0)), OP("gt", places, SUB(along->old_length, WHOLE(1))));
  ty_tensor *value = CAST(NUMBER(REAL("extrapolation_value", 0)), ty_tensor_dtype(y));
  return WHERE(ty_onnx_trail(s, is_outside, RANK(y) - 1 - axis), value, y);
}

static ty_tensor *resize(ty_scope *s, const ty_onnx_node *n) {
  int rank = RANK(IN(0));
  ty_ints axes = HAS("axes") ? LIST("axes") : ty_axes_between(0, rank);
  ty_tensor *scales = scales_of(s, n), *sizes = unless_empty(IN(3)), *y = IN(0);
  bool crops = mapping_of(s, n) == TF_CROP;
  if (MODE != NEAREST && !ty_is_float(n->dtype)) return LACK("interpolation of %s", ty_dtype_name(n->dtype));
  if (crops && !sizes) return LACK("both tf_crop_and_resize and scales");
  if (!EXPECT(!scales != !sizes && ty_may_equal(ty_shape_count(ty_tensor_shape(sizes ? sizes : scales)), axes.count),
              "it needs a scale or a size for each axis"))
    return NULL;
  if (MODE != NEAREST && ty_is_half(n->dtype)) y = CAST(y, TY_FLOAT32);
  for (int i = 0; i < axes.count; i++) axes.values[i] = ty_onnx_axis(s, axes.values[i], rank);
  for (int i = axes.count - 1; i >= 0 && s->status == TY_OK; i--) {
    stretch along = stretch_of(s, n, &axes, i);
    int axis = (int)axes.values[i];
    y = crops ? fill_outside(s, n, resize_axis(s, n, y, axis, &along), axis, &along)
              : ty_onnx_when(s, n, OP("ne", along.grown, along.given), resize_axis, y, axis, &along);
  }
  return y;
}

const ty_onnx_operator ty_onnx_resize_operators[] = {
    {"Upsample", 7, 8, "T>T", "mode scales", .rule = resize},
    {"Upsample", 9, 9, "Tf>T", "mode", .rule = resize},
    {"Resize", 10, 10, "Tf>T", "mode", .rule = resize},
    {"Resize", 11, NEWEST, "T|ffl>T",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     .rule = resize},
    {0},
};
