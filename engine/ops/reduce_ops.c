/* Reductions. All but sum_to and cumsum have the attributes axes and keepdims first. */
#include "ops/table.h"

static const ty_ints *axes_of(const ty_call *call) { return &call->attrs[0].list; }
static bool keeps_dims(const ty_call *call) { return call->attrs[1].integer; }

static ty_status infer_reduced(const ty_call *call, ty_layout *out, ty_dtype dtype) {
  const ty_shape *x = ty_input_shape(call, 0);
  TY_TRY(ty_check_axes(call, axes_of(call), x->rank, x));
  out->dtype = dtype;
  out->shape.rank = x->rank == TY_UNKNOWN && (keeps_dims(call) || axes_of(call)->count != TY_UNKNOWN) ? TY_UNKNOWN : 0;
  uint32_t reduced = x->rank == TY_UNKNOWN ? 0 : ty_axes_mask(axes_of(call), x->rank);
  for (int axis = 0; axis < x->rank; axis++)
    if (!ty_has_bit(reduced, axis) || keeps_dims(call))
      out->shape.dims[out->shape.rank++] = ty_has_bit(reduced, axis) ? 1 : x->dims[axis];
  return TY_OK;
}

static bool reduces_nothing(const ty_call *call) {
  const ty_shape *x = ty_input_shape(call, 0);
  for (int axis = 0; axis < x->rank; axis++)
    if (x->dims[axis] == 0 && ty_has_bit(ty_axes_mask(axes_of(call), x->rank), axis)) return true;
  return false;
}

static ty_dtype total_dtype(ty_dtype dtype) { return ty_is_float(dtype) || dtype == TY_UINT64 ? dtype : TY_INT64; }

static ty_status infer_total(const ty_call *call, ty_layout *out) {
  return infer_reduced(call, out, total_dtype(ty_input_dtype(call, 0)));
}

static ty_status infer_real(const ty_call *call, ty_layout *out) {
  return infer_reduced(call, out, ty_real_dtype(ty_input_dtype(call, 0)));
}

static ty_status infer_test(const ty_call *call, ty_layout *out) { return infer_reduced(call, out, TY_BOOL); }

static ty_status infer_extreme(const ty_call *call, ty_layout *out) {
  TY_TRY(infer_reduced(call, out, ty_input_dtype(call, 0)));
  return reduces_nothing(call) ? TY_INVALID("an empty axis of %s has no extreme", SHAPE_TEXT(call->inputs[0])) : TY_OK;
}

static ty_status infer_position(const ty_call *call, ty_layout *out) {
  if (axes_of(call)->count > 1 || axes_of(call)->count == 0)
    return TY_INVALID("takes one axis, or none for the whole tensor");
  TY_TRY(infer_extreme(call, out));
  out->dtype = TY_INT64;
  return TY_OK;
}

/* ---- Pieces of rules ---- */

/* The same reduction by another op, leaving axes of length 1. */
static ty_tensor *along(ty_scope *s, const ty_call *call, const char *op, ty_tensor *x) {
  return OP_WITH(op, (x), ty_list_option("axes", axes_of(call)), TY_INT("keepdims", true));
}

/* The same reduction by another op, giving the call's own shape. */
static ty_tensor *alike(ty_scope *s, const ty_call *call, const char *op, ty_tensor *x) {
  return OP_WITH(op, (x), SAME("axes"), SAME("keepdims"));
}

/* Gives something of the result's shape the axes that let it broadcast against the input. */
static ty_tensor *restored(ty_scope *s, const ty_call *call, ty_tensor *reduced) {
  if (keeps_dims(call) || axes_of(call)->count == TY_UNKNOWN) return reduced;
  return OP_WITH("unsqueeze", (reduced), SAME("axes"));
}

static ty_tensor *removed(ty_scope *s, const ty_call *call, ty_tensor *kept) {
  return keeps_dims(call) ? kept : OP_WITH("squeeze", (kept), SAME("axes"));
}

/* How many elements go into each result, as a float64 scalar. */
static ty_tensor *population(ty_scope *s, const ty_call *call) {
  return ty_cast(s, OP("prod", ty_dims_of(s, call->inputs[0], axes_of(call))), TY_FLOAT64);
}

/* A scalar's dtype would win over a reduced tensor's when both have rank 0, so it is put back. */
static ty_tensor *divided(ty_scope *s, ty_tensor *x, ty_tensor *scalar) {
  return ty_cast(s, DIV(x, scalar), ty_tensor_dtype(x));
}

static ty_tensor *degrees_of_freedom(ty_scope *s, const ty_call *call) {
  return OP("maximum", SUB(population(s, call), NUMBER(TY_ATTR(call, "correction").real)), WHOLE(0));
}

static ty_tensor *as_real(ty_scope *s, ty_tensor *x) {
  return ty_is_float(x->layout.dtype) ? x : ty_cast(s, x, TY_FLOAT64);
}

/* The second subtraction removes what rounding the mean left, which matters far from zero. */
static ty_tensor *centered(ty_scope *s, const ty_call *call, ty_tensor *x) {
  ty_tensor *roughly = SUB(x, along(s, call, "mean", x));
  return SUB(roughly, along(s, call, "mean", roughly));
}

/* Zero where the divisor is, as the gradient of a norm is at the origin. */
static ty_tensor *divided_unless_zero(ty_scope *s, ty_tensor *x, ty_tensor *divisor) {
  return DIV(x, WHERE(OP("eq", divisor, WHOLE(0)), NUMBER(INFINITY), divisor));
}

#define REDUCTION_RULE              \
  ty_scope *s = back->scope;        \
  const ty_call *call = back->call; \
  ty_tensor *x = call->inputs[0], *g = restored(s, call, back->seeds[0])

/* ---- Gradients ---- */

static void sum_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  back->gradients[0] = OP("broadcast_to", g, ty_shape_of(s, x));
}

static void mean_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  back->gradients[0] = OP("broadcast_to", divided(s, g, population(s, call)), ty_shape_of(s, x));
}

/* The product of the others, without dividing by zero. A lone other zero is kept as a factor, for second derivatives.
 */
static void prod_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  ty_tensor *is_zero = OP("eq", x, WHOLE(0)), *nonzero = WHERE(is_zero, WHOLE(1), x),
            *zeros = WHERE(is_zero, x, WHOLE(0));
  ty_tensor *other_zeros = SUB(along(s, call, "sum", is_zero), ty_cast(s, is_zero, TY_INT64));
  ty_tensor *lone_zero = WHERE(OP("eq", other_zeros, WHOLE(1)), SUB(along(s, call, "sum", zeros), zeros), WHOLE(0));
  ty_tensor *zero_factor = WHERE(OP("eq", other_zeros, WHOLE(0)), WHOLE(1), lone_zero);
  back->gradients[0] = MUL(MUL(g, zero_factor), DIV(along(s, call, "prod", nonzero), nonzero));
}

/* Ties share the gradient. */
static void extreme_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  ty_tensor *is_extreme = OP("bor", OP("eq", x, restored(s, call, back->outputs[0])), OP("isnan", x));
  back->gradients[0] = WHERE(is_extreme, DIV(g, along(s, call, "sum", is_extreme)), WHOLE(0));
}

static void var_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  back->gradients[0] = MUL(centered(s, call, x), divided(s, ADD(g, g), degrees_of_freedom(s, call)));
}

static void std_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  ty_tensor *scale = divided_unless_zero(s, g, restored(s, call, back->outputs[0]));
  back->gradients[0] = MUL(centered(s, call, x), divided(s, scale, degrees_of_freedom(s, call)));
}

static void logsumexp_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  ty_tensor *y = restored(s, call, back->outputs[0]);
  back->gradients[0] = MUL(g, OP("exp", SUB(x, WHERE(OP("isinf", y), WHOLE(0), y))));
}

static void norm_gradient(const ty_backward *back) {
  REDUCTION_RULE;
  double p = TY_ATTR(call, "p").real;
  ty_tensor *y = restored(s, call, back->outputs[0]);
  if (p == 2) {
    back->gradients[0] = MUL(divided_unless_zero(s, x, y), g);
  } else if (isinf(p)) {
    ty_tensor *is_extreme = OP("eq", OP("abs", x), y);
    back->gradients[0] = MUL(WHERE(is_extreme, OP("sign", x), WHOLE(0)), DIV(g, along(s, call, "sum", is_extreme)));
  } else if (p != 0) {
    ty_tensor *ratio = WHERE(OP("eq", x, WHOLE(0)), WHOLE(1), divided_unless_zero(s, OP("abs", x), y));
    back->gradients[0] = MUL(MUL(OP("sign", x), OP("pow", ratio, NUMBER(p - 1))), g);
  }
}

/* ---- Decompositions ---- */

#define REDUCTION_PARTS(name)                                                                                  \
  static ty_tensor *name##_of(ty_scope *s, const ty_call *call, ty_tensor *x);                                 \
  static void name##_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) { \
    (void)inferred;                                                                                            \
    outputs[0] = name##_of(s, call, call->inputs[0]);                                                          \
  }                                                                                                            \
  static ty_tensor *name##_of(ty_scope *s, const ty_call *call, ty_tensor *x)

REDUCTION_PARTS(mean) { return DIV(alike(s, call, "sum", as_real(s, x)), population(s, call)); }

REDUCTION_PARTS(var) {
  ty_tensor *deviations = centered(s, call, as_real(s, x));
  return DIV(alike(s, call, "sum", MUL(deviations, deviations)), degrees_of_freedom(s, call));
}

REDUCTION_PARTS(std) { return OP("sqrt", var_of(s, call, x)); }

REDUCTION_PARTS(any) { return OP("ne", alike(s, call, "sum", ty_cast(s, x, TY_BOOL)), WHOLE(0)); }

REDUCTION_PARTS(all) { return OP("eq", alike(s, call, "sum", OP("bnot", ty_cast(s, x, TY_BOOL))), WHOLE(0)); }

/* The greatest element, or `otherwise` where that is infinite or there is none. */
static ty_tensor *finite_max(ty_scope *s, const ty_call *call, ty_tensor *x, int otherwise) {
  if (reduces_nothing(call)) return ADD(along(s, call, "sum", x), WHOLE(otherwise));
  ty_tensor *most = along(s, call, "max", x);
  return WHERE(OP("isinf", most), WHOLE(otherwise), most);
}

REDUCTION_PARTS(logsumexp) {
  x = as_real(s, x);
  ty_tensor *shift = finite_max(s, call, x, 0);
  return removed(s, call, ADD(OP("log", along(s, call, "sum", OP("exp", SPENT(SUB(x, shift))))), shift));
}

REDUCTION_PARTS(norm) {
  double p = TY_ATTR(call, "p").real;
  ty_tensor *sizes = OP("abs", as_real(s, x));
  if (p == 0) return alike(s, call, "sum", OP("ne", sizes, WHOLE(0)));
  if (p == 1 || (p == INFINITY && reduces_nothing(call))) return alike(s, call, "sum", sizes);
  if (isinf(p)) return alike(s, call, p > 0 ? "max" : "min", sizes);
  /* Scaling keeps the powers from overflowing. */
  ty_tensor *most = finite_max(s, call, sizes, 1), *scale = WHERE(OP("eq", most, WHOLE(0)), WHOLE(1), most);
  ty_tensor *total = along(s, call, "sum", OP("pow", SPENT(DIV(sizes, scale)), NUMBER(p)));
  return removed(s, call, MUL(OP("pow", total, NUMBER(1 / p)), scale));
}

/* ---- sum_to and cumsum ---- */

static ty_status infer_sum_to(const ty_call *call, ty_layout *out) {
  out->dtype = ty_input_dtype(call, 0);
  TY_TRY(ty_read_shape(call->inputs[1], &out->shape));
  if (ty_shape_fits(&out->shape, ty_input_shape(call, 0))) return TY_OK;
  return TY_INVALID("cannot sum %s down to %s", SHAPE_TEXT(call->inputs[0]), ty_shape_text(&out->shape).chars);
}

/* Which axes were broadcast depends on the lengths, so this waits until they are known. */
static void sum_to_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  const ty_shape *from = &x->layout.shape, *to = &inferred->shape;
  if (!ty_shape_is_known(from) || !ty_shape_is_known(to)) {
    ty_scope_check(s, ty_fail(TY_FAILED_PRECONDITION, "needs its shapes to be known"));
    return;
  }
  ty_ints axes = {0};
  for (int axis = 0, missing = from->rank - to->rank; axis < from->rank; axis++)
    if (axis < missing || to->dims[axis - missing] != from->dims[axis]) axes.values[axes.count++] = axis;
  outputs[0] = OP("reshape", axes.count ? OP_WITH("sum", (x), ty_list_option("axes", &axes)) : x, call->inputs[1]);
}

static void sum_to_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  back->gradients[0] = OP("broadcast_to", back->seeds[0], ty_shape_of(s, back->call->inputs[0]));
}

static ty_status infer_cumsum(const ty_call *call, ty_layout *out) {
  out->dtype = total_dtype(ty_input_dtype(call, 0));
  out->shape = *ty_input_shape(call, 0);
  return ty_check_axis(call, call->attrs[0].integer, out->shape.rank, &out->shape);
}

static void cumsum_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  ty_option axis = ty_option_from(call, "axis", "axes");
  back->gradients[0] =
      OP_WITH("flip", (OP_WITH("cumsum", (OP_WITH("flip", (back->seeds[0]), axis)), SAME("axis"))), axis);
}

#define REDUCES INPUTS(TENSOR("x")), .output_count = 1
#define OVER_AXES AXES("axes", 0), FLAG("keepdims", false)
#define SPREAD ATTRS(OVER_AXES, REAL("correction", 1)), .flags = TY_OP_WIDENS, .infer = infer_real
#define POSITION ATTRS(AXES("axis", 0), FLAG("keepdims", false), ORIGIN), .infer = infer_position

static const ty_op rows[] = {
    {"sum", "The sum over the given axes, or over all. Integers and bool give int64.", REDUCES, ATTRS(OVER_AXES),
     .infer = infer_total, .gradient = sum_gradient},
    {"prod", "The product.", REDUCES, ATTRS(OVER_AXES), .infer = infer_total, .gradient = prod_gradient},
    {"mean", "The mean. Integers and bool give float32.", REDUCES, ATTRS(OVER_AXES), .flags = TY_OP_WIDENS,
     .infer = infer_real, .gradient = mean_gradient, .decompose = mean_parts},
    {"min", "The least value, or NaN if there is one.", REDUCES, ATTRS(OVER_AXES), .infer = infer_extreme,
     .gradient = extreme_gradient},
    {"max", "The greatest value, or NaN if there is one.", REDUCES, ATTRS(OVER_AXES), .infer = infer_extreme,
     .gradient = extreme_gradient},
    {"argmin", "The position of the first least value or NaN, along an axis or in the flattened tensor.", REDUCES,
     POSITION},
    {"argmax", "The position of the first greatest value or NaN, along an axis or in the flattened tensor.", REDUCES,
     POSITION},
    {"var", "The variance, dividing by the count less the correction.", REDUCES, SPREAD, .gradient = var_gradient,
     .decompose = var_parts},
    {"std", "The square root of var.", REDUCES, SPREAD, .gradient = std_gradient, .decompose = std_parts},
    {"any", "Whether any element is not zero.", REDUCES, ATTRS(OVER_AXES), .infer = infer_test, .decompose = any_parts},
    {"all", "Whether no element is zero.", REDUCES, ATTRS(OVER_AXES), .infer = infer_test, .decompose = all_parts},
    {"logsumexp", "log(sum(exp(x))), without overflow.", REDUCES, ATTRS(OVER_AXES), .flags = TY_OP_WIDENS,
     .infer = infer_real, .gradient = logsumexp_gradient, .decompose = logsumexp_parts},
    {"norm", "The vector p-norm; p may be 0 or infinite.", REDUCES, ATTRS(OVER_AXES, REAL("p", 2)),
     .flags = TY_OP_WIDENS, .infer = infer_real, .gradient = norm_gradient, .decompose = norm_parts},
    {"cumsum", "Running sums along an axis.", REDUCES, ATTRS(AXIS("axis", -1)), .infer = infer_cumsum,
     .gradient = cumsum_gradient},
    {"sum_to", "Undoes a broadcast from shape, by summing.", INPUTS(TENSOR("x"), HOST_INTS("shape")), .output_count = 1,
     .flags = TY_OP_INTERNAL, .infer = infer_sum_to, .gradient = sum_to_gradient, .decompose = sum_to_parts},
};

TY_DEFINE_FAMILY(reduce)
