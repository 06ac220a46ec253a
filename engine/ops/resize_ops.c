/* Resizing the last two axes, one at a time, as weighted sums of slices. */
#include "ops/table.h"

enum { NEAREST, BILINEAR, BICUBIC };

static ty_status infer_resize(const ty_call *call, ty_layout *out) {
  ty_shape size;
  TY_TRY(ty_check_rank(call, 0, 2, TY_MAX_RANK));
  TY_TRY(ty_read_shape(call->inputs[1], &size));
  if (!ty_may_equal(size.rank, 2)) return TY_INVALID("the size must be a height and a width");
  ty_infer_same(call, out);
  if (TY_ATTR(call, "mode").integer != NEAREST) out->dtype = ty_real_dtype(out->dtype);
  else if (TY_ATTR(call, "align_corners").integer)
    return TY_INVALID("align_corners is for the bilinear and bicubic modes");
  for (int axis = -2; axis < 0 && out->shape.rank != TY_UNKNOWN; axis++) {
    if (ty_dim_at(&out->shape, axis) == 0) return TY_INVALID("cannot resize the empty %s", SHAPE_TEXT(call->inputs[0]));
    out->shape.dims[out->shape.rank + axis] = ty_dim_at(&size, axis);
  }
  return TY_OK;
}

/* Where each new element lies among the old ones, in float64. */
static ty_tensor *source_places(ty_scope *s, const ty_call *call, ty_tensor *old_length, ty_tensor *new_length) {
  ty_tensor *places = ty_cast(s, ty_count_to(s, new_length), TY_FLOAT64);
  if (TY_ATTR(call, "align_corners").integer)
    return DIV(MUL(places, SUB(old_length, WHOLE(1))), OP("maximum", SUB(new_length, WHOLE(1)), WHOLE(1)));
  return SUB(DIV(MUL(ADD(places, NUMBER(0.5)), old_length), new_length), NUMBER(0.5));
}

/* Keys' cubic with a = -0.75. The two nearest neighbours lie on its inner piece. */
static ty_tensor *cubic_weight(ty_scope *s, ty_tensor *distance, bool is_inner) {
  static const double inner[] = {1.25, -2.25, 0, 1}, outer[] = {-0.75, 3.75, -6, 3};
  const double *coefficients = is_inner ? inner : outer;
  ty_tensor *weight = NUMBER(coefficients[0]);
  for (int i = 1; i < 4; i++) weight = ADD(MUL(weight, distance), NUMBER(coefficients[i]));
  return weight;
}

static ty_tensor *resize_axis(ty_scope *s, const ty_call *call, ty_tensor *x, int axis) {
  ty_tensor *old_length = ty_dim_of(s, x, axis), *new_length = ty_element_of(s, call->inputs[1], axis + 2);
  int64_t mode = TY_ATTR(call, "mode").integer;
  if (mode == NEAREST)
    return ty_take(s, x, OP("floor_div", MUL(ty_count_to(s, new_length), old_length), new_length), axis);

  ty_tensor *places = source_places(s, call, old_length, new_length), *total = NULL;
  for (int offset = mode == BICUBIC ? -1 : 0; offset <= (mode == BICUBIC ? 2 : 1); offset++) {
    ty_tensor *neighbours = ADD(OP("floor", places), WHOLE(offset)), *distance = OP("abs", SUB(places, neighbours));
    ty_tensor *weight =
        mode == BICUBIC ? cubic_weight(s, distance, offset == 0 || offset == 1) : SUB(WHOLE(1), distance);
    weight = ty_cast(s, axis == -2 ? ty_unsqueeze(s, weight, 1) : weight, ty_tensor_dtype(x));
    ty_tensor *positions = OP("clamp", ty_cast(s, neighbours, TY_INT64), WHOLE(0), SUB(old_length, WHOLE(1)));
    ty_tensor *share = MUL(SPENT(ty_take(s, x, positions, axis)), weight);
    total = total ? ADD(SPENT(total), share) : share;
  }
  return total;
}

static void resize_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  bool widens = ty_is_half(inferred->dtype) && TY_ATTR(call, "mode").integer != NEAREST;
  ty_tensor *x = ty_cast(s, call->inputs[0], widens ? TY_FLOAT32 : inferred->dtype);
  /* Rows are cheaper to take than columns, so the columns are taken where there are fewer rows. */
  int first = ty_dim_at(&inferred->shape, -2) < ty_dim_at(ty_tensor_shape(x), -2) ? -2 : -1;
  outputs[0] = resize_axis(s, call, resize_axis(s, call, x, first), -3 - first);
}

static const ty_op rows[] = {
    {"resize", "Resamples the last two axes to size {height, width}, as PyTorch's interpolate does.",
     INPUTS(TENSOR("x"), HOST_INTS("size")),
     ATTRS(CHOICE("mode", "nearest", "bilinear", "bicubic"), FLAG("align_corners", false)), .output_count = 1,
     .infer = infer_resize, .decompose = resize_parts},
};

TY_DEFINE_FAMILY(resize)
