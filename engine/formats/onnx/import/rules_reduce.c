/* Reductions and running totals. */
#include "formats/onnx/import/rules.h"

/* The least or greatest of no elements is the dtype's other extreme, where Tycho's ops fail. */
static ty_tensor *make_room(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int axis, const void *context) {
  (void)context;
  ty_tensor *shape = OP("put", ty_shape_of(s, x), WHOLE(axis), WHOLE(1));
  bool wants_least = strcmp(n->row->op, "min") == 0;
  return OP("broadcast_to", ty_onnx_extreme(s, ty_tensor_dtype(x), wants_least), shape);
}

static ty_tensor *over_axes(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, const ty_ints *axes, bool keeps) {
  const char *op = n->row->op;
  const ty_shape *shape = ty_tensor_shape(x);
  bool needs_elements = strcmp(op, "min") == 0 || strcmp(op, "max") == 0 || strcmp(op, "logsumexp") == 0;
  for (int i = 0; needs_elements && i < (axes->count == TY_UNKNOWN ? shape->rank : axes->count); i++) {
    int axis =
        shape->rank == TY_UNKNOWN || axes->count == TY_UNKNOWN ? i : ty_onnx_axis(s, axes->values[i], shape->rank);
    if (shape->rank != TY_UNKNOWN && shape->dims[axis] == 0) x = make_room(s, n, x, axis, NULL);
  }
  return OP_WITH(op, (x), ty_list_option("axes", axes), TY_INT("keepdims", keeps));
}

static ty_tensor *over_one_axis(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int axis, const void *context) {
  (void)context;
  return over_axes(s, n, x, &(ty_ints){1, {axis}}, true);
}

/* Applies the row's op. Axes that only a run knows are reduced one by one, each in a branch. */
static ty_tensor *reduced(ty_scope *s, const ty_onnx_node *n, ty_tensor *x) {
  ty_tensor *axes = ty_onnx_input_or_list(s, n, 1, "axes");
  ty_ints fixed = {0};
  if (axes && !ty_onnx_fixed_ints(s, axes, &fixed)) {
    ty_onnx_item_count(s, axes); /* a list of unknown length could be empty, which means something else */
    x = ty_onnx_along(s, n, axes, over_one_axis, x);
    return INT("keepdims", 1) ? x : ty_onnx_squeeze(s, x, axes);
  }
  if (!fixed.count && INT("noop_with_empty_axes", 0)) return x;
  if (!fixed.count) fixed.count = TY_UNKNOWN;
  return over_axes(s, n, x, &fixed, INT("keepdims", 1));
}

static ty_tensor *as_real(ty_scope *s, const ty_onnx_node *n) {
  return CAST(IN(0), ty_is_half(n->dtype) ? TY_FLOAT32 : ty_is_float(n->dtype) ? n->dtype : TY_FLOAT64);
}

static ty_tensor *plain(ty_scope *s, const ty_onnx_node *n) { return reduced(s, n, IN(0)); }
static ty_tensor *of_reals(ty_scope *s, const ty_onnx_node *n) { return reduced(s, n, as_real(s, n)); }
static ty_tensor *of_sizes(ty_scope *s, const ty_onnx_node *n) { return reduced(s, n, OP("abs", IN(0))); }
static ty_tensor *logarithm(ty_scope *s, const ty_onnx_node *n) { return OP("log", of_reals(s, n)); }

static ty_tensor *of_squares(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = ty_is_float(n->dtype) ? as_real(s, n) : IN(0);
  return reduced(s, n, MUL(x, x));
}

static ty_tensor *length(ty_scope *s, const ty_onnx_node *n) { return reduced(s, n, OP("abs", as_real(s, n))); }

static ty_tensor *position(ty_scope *s, const ty_onnx_node *n) {
  int64_t axis = INT("axis", 0);
  bool takes_last = INT("select_last_index", 0);
  ty_tensor *found = OP_WITH(n->row->op, (takes_last ? OVER("flip", IN(0), axis) : IN(0)), TY_INT("axis", axis),
                             TY_INT("keepdims", INT("keepdims", 1) != 0));
  return takes_last ? SUB(SUB(DIM(IN(0), axis), WHOLE(1)), found) : found;
}

/* ---- Running totals ---- */

/* Moves the elements later along an axis, and fills in with a value. */
static ty_tensor *delayed(ty_scope *s, ty_tensor *x, int axis, ty_tensor *distance, ty_tensor *fill) {
  ty_tensor *sources = SUB(ty_count_to(s, DIM(x, axis)), distance);
  return WHERE(ty_onnx_trail(s, OP("lt", sources, WHOLE(0)), RANK(x) - 1 - axis), fill,
               ty_take(s, x, OP("relu", sources), axis));
}

static void is_within_reach(ty_scope *s, void *axis, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("lt", values[0], DIM(values[1], *(int *)axis));
}

static void double_reach(ty_scope *s, void *axis, ty_tensor *const *values, ty_tensor **results) {
  results[0] = ADD(values[0], values[0]);
  results[1] = MUL(values[1], delayed(s, values[1], *(int *)axis, values[0], WHOLE(1)));
}

/* Each element holds the product of those within a reach before it, which doubles. */
static ty_tensor *running_product(ty_scope *s, ty_tensor *x, int axis) {
  ty_tensor *initial[] = {INT64(1), x}, *results[2] = {0};
  WHILE(is_within_reach, double_reach, &axis, initial, 2, results);
  return results[1];
}

static ty_tensor *accumulate(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int axis, const void *context) {
  (void)context;
  bool multiplies = strcmp(n->row->name, "CumProd") == 0;
  if (INT("reverse", 0)) x = OVER("flip", x, axis);
  if (INT("exclusive", 0)) x = delayed(s, x, axis, WHOLE(1), WHOLE(multiplies));
  x = multiplies ? running_product(s, x, axis) : OP_WITH("cumsum", (x), TY_INT("axis", axis));
  return INT("reverse", 0) ? OVER("flip", x, axis) : x;
}

static ty_tensor *running(ty_scope *s, const ty_onnx_node *n) {
  return ty_onnx_along(s, n, SCALAR(IN(1)), accumulate, IN(0));
}

/* The axes were an attribute before they became an input. */
#define REDUCTION(name, opset, letter, rule, op)                                  \
  {name, 1, (opset)-1, letter ">T", "axes keepdims", rule, op}, {                 \
    name, opset, NEWEST, letter "|l>T", "keepdims noop_with_empty_axes", rule, op \
  }

const ty_onnx_operator ty_onnx_reduce_operators[] = {
    REDUCTION("ReduceSum", 13, "N", plain, "sum"),
    REDUCTION("ReduceProd", 18, "N", plain, "prod"),
    REDUCTION("ReduceMin", 18, "T", plain, "min"),
    REDUCTION("ReduceMax", 18, "T", plain, "max"),
    REDUCTION("ReduceMean", 18, "N", of_reals, "mean"),
    REDUCTION("ReduceLogSumExp", 18, "N", of_reals, "logsumexp"),
    REDUCTION("ReduceLogSum", 18, "N", logarithm, "sum"),
    REDUCTION("ReduceL1", 18, "N", of_sizes, "sum"),
    REDUCTION("ReduceL2", 18, "N", length, "norm"),
    REDUCTION("ReduceSumSquare", 18, "N", of_squares, "sum"),
    {"ArgMin", 1, NEWEST, "n>.", "axis keepdims select_last_index", .rule = position, .op = "argmin"},
    {"ArgMax", 1, NEWEST, "n>.", "axis keepdims select_last_index", .rule = position, .op = "argmax"},
    {"CumSum", 11, NEWEST, "Nl>T", "exclusive reverse", .rule = running},
    {"CumProd", 26, NEWEST, "Nl>T", "exclusive reverse", .rule = running},
    {0},
};
