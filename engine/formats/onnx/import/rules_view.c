/* Operators that change only a shape or the order of axes. */
#include "formats/onnx/import/rules.h"

static ty_tensor *identity(ty_scope *s, const ty_onnx_node *n) {
  (void)s;
  return IN(0);
}

/* No value is optional, so only one that is left out is empty. */
static ty_tensor *has_element(ty_scope *s, const ty_onnx_node *n) { return CAST(WHOLE(IN(0) != NULL), TY_BOOL); }

/* A zero stands for the input's own length. */
static ty_tensor *reshape(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *wanted = IN(1), *dims[2 * TY_MAX_RANK];
  int rank = x->layout.shape.rank;
  if (INT("allowzero", 0)) return OP("reshape", x, wanted);
  if (rank == TY_UNKNOWN || !ty_shape_is_known(&wanted->layout.shape)) {
    ty_tensor *own = SLICE(JOIN(0, ty_shape_of(s, x), wanted), WHOLE(0), DIM(wanted, 0), 0);
    return OP("reshape", x, WHERE(OP("eq", wanted, WHOLE(0)), own, wanted));
  }
  int count = ty_onnx_item_count(s, wanted);
  for (int axis = 0; axis < count; axis++) {
    ty_tensor *dim = dims[axis] = ITEM(wanted, axis);
    if (axis < rank && ty_onnx_equals(dim, 0)) dims[axis] = DIM(x, axis);
    else if (axis < rank && dim && !dim->buffer) dims[axis] = WHERE(OP("eq", dim, WHOLE(0)), DIM(x, axis), dim);
  }
  return OP("reshape", x, ty_onnx_shape(s, dims, count));
}

static ty_tensor *flatten(ty_scope *s, const ty_onnx_node *n) {
  int rank = RANK(IN(0)), axis = INT("axis", 1) == rank ? rank : ty_onnx_axis(s, INT("axis", 1), rank);
  return RESHAPE(IN(0), ty_onnx_volume(s, IN(0), 0, axis), ty_onnx_volume(s, IN(0), axis, rank));
}

/* Which of `rank` axes are not listed, in order. */
static ty_tensor *other_axes(ty_scope *s, ty_tensor *axes, int rank) {
  return SLICE(OP("argsort", CAST(ty_onnx_axis_mask(s, axes, rank), TY_INT64)), WHOLE(0),
               WHOLE(rank - ty_onnx_item_count(s, axes)), 0);
}

ty_tensor *ty_onnx_squeeze(ty_scope *s, ty_tensor *x, ty_tensor *axes) {
  ty_ints fixed;
  if (ty_onnx_fixed_ints(s, axes, &fixed) && fixed.count)
    return OP_WITH("squeeze", (x), ty_list_option("axes", &fixed));
  if (!axes || ty_shape_count(&axes->layout.shape) == 0) return OP("squeeze", x);
  return OP("reshape", x, ty_take(s, ty_shape_of(s, x), other_axes(s, axes, RANK(x)), 0));
}

static ty_tensor *squeeze(ty_scope *s, const ty_onnx_node *n) {
  return ty_onnx_squeeze(s, IN(0), ty_onnx_input_or_list(s, n, 1, "axes"));
}

static ty_tensor *unsqueeze(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *axes = ty_onnx_input_or_list(s, n, 1, "axes");
  ty_ints fixed;
  if (!EXPECT(axes, "it has no axes")) return NULL;
  if (ty_onnx_fixed_ints(s, axes, &fixed)) return OP_WITH("unsqueeze", (x), ty_list_option("axes", &fixed));
  int rank = RANK(x) + ty_onnx_item_count(s, axes);
  ty_tensor *ones = OP_WITH("ones", (INT_LIST(rank)), TY_INT("dtype", TY_INT64));
  return OP("reshape", x, OP("put", ones, other_axes(s, axes, rank), ty_shape_of(s, x)));
}

static ty_tensor *transpose(ty_scope *s, const ty_onnx_node *n) {
  ty_ints order = LIST("perm");
  if (order.count == TY_UNKNOWN) {
    order.count = RANK(IN(0));
    for (int axis = 0; axis < order.count; axis++) order.values[axis] = order.count - 1 - axis;
  }
  return OP_WITH("permute", (IN(0)), ty_list_option("axes", &order));
}

/* The input and the shape broadcast against each other. */
static ty_tensor *expand(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *dims[2 * TY_MAX_RANK];
  if (x->layout.shape.rank == TY_UNKNOWN || !ty_shape_is_known(&IN(1)->layout.shape))
    return WHERE(OP("broadcast_to", CAST(WHOLE(1), TY_BOOL), IN(1)), x, x);
  int rank = RANK(x), count = ty_onnx_item_count(s, IN(1)), total = (int)ty_max(rank, count);
  for (int back = 1; back <= total; back++) {
    ty_tensor *own = back <= rank ? DIM(x, -back) : WHOLE(1),
              *wanted = back <= count ? ITEM(IN(1), count - back) : WHOLE(1);
    if (ty_onnx_equals(own, 1)) dims[total - back] = wanted;
    else dims[total - back] = WHERE(OP("eq", wanted, WHOLE(1)), own, wanted);
  }
  return OP("broadcast_to", x, ty_onnx_shape(s, dims, total));
}

static ty_tensor *block_size(ty_scope *s, const ty_onnx_node *n) {
  bool fits = ty_onnx_has_rank(s, IN(0), 4, 4) && EXPECT(INT("blocksize", 0) > 0, "blocksize must be positive");
  return fits ? INT64(INT("blocksize", 0)) : NULL;
}

static ty_tensor *depth_to_space(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *block = block_size(s, n), *batch = DIM(x, 0), *height = DIM(x, 2), *width = DIM(x, 3);
  ty_tensor *depth = OP("floor_div", DIM(x, 1), MUL(block, block));
  ty_tensor *spread = CHOICE("mode", "DCR CRD")
                          ? PERMUTE(RESHAPE(x, batch, depth, block, block, height, width), 0, 1, 4, 2, 5, 3)
                          : PERMUTE(RESHAPE(x, batch, block, block, depth, height, width), 0, 3, 4, 1, 5, 2);
  return RESHAPE(spread, batch, depth, MUL(height, block), MUL(width, block));
}

static ty_tensor *space_to_depth(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *block = block_size(s, n), *batch = DIM(x, 0), *depth = DIM(x, 1);
  ty_tensor *height = OP("floor_div", DIM(x, 2), block), *width = OP("floor_div", DIM(x, 3), block);
  ty_tensor *blocks = RESHAPE(x, batch, depth, height, block, width, block);
  blocks = CHOICE("mode", "DCR CRD") ? PERMUTE(blocks, 0, 1, 3, 5, 2, 4) : PERMUTE(blocks, 0, 3, 5, 1, 2, 4);
  return RESHAPE(blocks, batch, MUL(depth, MUL(block, block)), height, width);
}

const ty_onnx_operator ty_onnx_view_operators[] = {
    {"Identity", 1, NEWEST, "T>T", "", .rule = identity},
    {"OptionalGetElement", 18, NEWEST, "T>T", "", .rule = identity},
    {"OptionalHasElement", 18, NEWEST, "|t>.", "", .rule = has_element},
    {"Reshape", 5, NEWEST, "Tl>T", "allowzero", .rule = reshape},
    {"Flatten", 1, NEWEST, "T>T", "axis", .rule = flatten},
    {"Squeeze", 1, 12, "T>T", "axes", .rule = squeeze},
    {"Squeeze", 13, NEWEST, "T|l>T", "", .rule = squeeze},
    {"Unsqueeze", 1, 12, "T>T", "axes", .rule = unsqueeze},
    {"Unsqueeze", 13, NEWEST, "Tl>T", "", .rule = unsqueeze},
    {"Transpose", 1, NEWEST, "T>T", "perm", .rule = transpose},
    {"Expand", 8, NEWEST, "Tl>T", "", .rule = expand},
    {"DepthToSpace", 1, NEWEST, "T>T", "blocksize mode", .rule = depth_to_space},
    {"SpaceToDepth", 1, NEWEST, "T>T", "blocksize mode", .rule = space_to_depth},
    {0},
};
