/* Cutting, joining and padding. */
#include "formats/onnx/import/rules.h"

static ty_tensor *zeros_by_axis(ty_scope *s, int rank) {
  return OP_WITH("zeros", (INT_LIST(rank)), TY_INT("dtype", TY_INT64));
}

/* ---- Slice ---- */

static ty_tensor *bounded(ty_scope *s, ty_tensor *position, ty_tensor *length, ty_tensor *least, ty_tensor *most) {
  return OP("clamp", WHERE(OP("lt", position, WHOLE(0)), ADD(position, length), position), least, most);
}

static ty_tensor *slice_axis(ty_scope *s, ty_tensor *x, int64_t axis, ty_tensor *start, ty_tensor *end,
                             ty_tensor *step) {
  ty_tensor *length = DIM(x, axis), *back = CAST(OP("lt", step, WHOLE(0)), TY_INT64), *most = SUB(length, back);
  start = bounded(s, start, length, WHOLE(0), most);
  end = bounded(s, end, length, NEG(back), most);
  ty_tensor *count = OP("maximum", ty_onnx_divide_up(s, SUB(end, start), step), WHOLE(0));
  ty_ints fixed;
  if (!ty_onnx_fixed_ints(s, step, &fixed)) return ty_take(s, x, ADD(MUL(ty_count_to(s, count), step), start), axis);
  return OP_WITH("slice", (x, OP("maximum", start, WHOLE(0)), count), TY_INT("axis", axis),
                 ty_list_option("step", &fixed));
}

static ty_tensor *slice(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *starts = ty_onnx_input_or_list(s, n, 1, "starts"),
            *ends = ty_onnx_input_or_list(s, n, 2, "ends");
  ty_tensor *axes = ty_onnx_input_or_list(s, n, 3, "axes"), *steps = IN(4);
  if (!EXPECT(starts && ends, "it needs starts and ends")) return NULL;
  ty_ints fixed = ty_axes_between(0, ty_onnx_item_count(s, starts));
  if (axes && !ty_onnx_fixed_ints(s, axes, &fixed)) {
    ty_tensor *zeros = zeros_by_axis(s, RANK(x));
    fixed = ty_axes_between(0, RANK(x));
    starts = ty_onnx_by_axis(s, starts, axes, zeros);
    ends = ty_onnx_by_axis(s, ends, axes, ty_shape_of(s, x));
    if (steps) steps = ty_onnx_by_axis(s, steps, axes, ADD(zeros, WHOLE(1)));
  }
  for (int i = 0; i < fixed.count; i++)
    x = slice_axis(s, x, fixed.values[i], ITEM(starts, i), ITEM(ends, i), steps ? ITEM(steps, i) : WHOLE(1));
  return x;
}

/* Without sizes, the last part may be shorter than the others. */
static ty_tensor *split(ty_scope *s, const ty_onnx_node *n) {
  int64_t axis = INT("axis", 0), count = n->output_count;
  ty_tensor *sizes = ty_onnx_input_or_list(s, n, 1, "split"), *length = DIM(IN(0), axis), *start = WHOLE(0);
  if (!EXPECT(count > 0 && INT("num_outputs", count) == count &&
                  ty_may_equal(ty_shape_count(ty_tensor_shape(sizes)), count),
              "its parts do not suit its %d outputs", n->output_count))
    return NULL;
  ty_tensor *even = ty_onnx_divide_up(s, length, WHOLE(count));
  for (int i = 0; i < count; i++) {
    ty_tensor *size = sizes ? ty_take(s, sizes, WHOLE(i), 0) : OP("minimum", even, SUB(length, start));
    n->outputs[i] = SLICE(IN(0), start, size, axis);
    start = ADD(start, size);
  }
  return n->outputs[0];
}

static ty_tensor *concat(ty_scope *s, const ty_onnx_node *n) {
  return REQUIRED("axis") ? ty_apply(s, "concat", n->inputs, n->input_count, TY_WITH(TY_INT("axis", INT("axis", 0))))
                          : NULL;
}

/* ---- Pad ---- */

static ty_tensor *cut_ends(ty_scope *s, ty_tensor *x, ty_tensor *before, ty_tensor *after) {
  for (int axis = 0, rank = RANK(x); axis < rank; axis++) {
    ty_tensor *start = OP("relu", NEG(ITEM(before, axis))), *cut = ADD(start, OP("relu", NEG(ITEM(after, axis))));
    if (!ty_onnx_equals(cut, 0)) x = SLICE(x, start, SUB(DIM(x, axis), cut), axis);
  }
  return x;
}

/* A cut may reach into a constant at the other end. The other modes copy only from what the cuts leave. */
ty_tensor *ty_onnx_pad(ty_scope *s, ty_tensor *x, ty_tensor *before, ty_tensor *after, ty_tensor *value,
                       const char *mode) {
  bool is_constant = strcmp(mode, "constant") == 0;
  ty_tensor *pads = OP_WITH("stack", (OP("relu", before), OP("relu", after)), TY_INT("axis", 1));
  if (!is_constant) x = cut_ends(s, x, before, after);
  if (!ty_onnx_equals(OP("any", pads), 0)) x = OP_WITH("pad", (x, pads, value), TY_TEXT("mode", mode));
  return is_constant ? cut_ends(s, x, before, after) : x;
}

static ty_tensor *pad(ty_scope *s, const ty_onnx_node *n) {
  static const char *const modes[] = {"constant", "reflect", "replicate", "circular"};
  ty_tensor *pads = ty_onnx_input_or_list(s, n, 1, "pads"), *zeros = zeros_by_axis(s, RANK(IN(0))), *ends[2];
  if (!EXPECT(pads, "it has no pads")) return NULL;
  int count = IN(3) ? ty_onnx_item_count(s, IN(3)) : RANK(IN(0));
  if (!EXPECT(ty_may_equal(ty_shape_count(&pads->layout.shape), 2L * count), "it needs two pads for each axis"))
    return NULL;
  for (int side = 0; side < 2; side++)
    ends[side] = ty_onnx_by_axis(s, SLICE(pads, WHOLE(side ? count : 0), WHOLE(count), 0), IN(3), zeros);
  ty_tensor *value = HAS("value") ? CAST(NUMBER(REAL("value", 0)), n->dtype) : SCALAR(IN(2));
  return ty_onnx_pad(s, IN(0), ends[0], ends[1], value, modes[CHOICE("mode", "constant reflect edge wrap")]);
}

/* The odd element goes at the end, whether it is added or cut. */
static ty_tensor *center_crop_pad(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *own = ty_shape_of(s, IN(0));
  ty_tensor *extra = SUB(ty_onnx_by_axis(s, IN(1), ty_onnx_input_or_list(s, n, 2, "axes"), own), own);
  ty_tensor *before = MUL(OP("sign", extra), OP("floor_div", OP("abs", extra), WHOLE(2)));
  return ty_onnx_pad(s, IN(0), before, SUB(extra, before), NULL, "constant");
}

static ty_tensor *triangle(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *rows = ty_unsqueeze(s, ty_count_to(s, DIM(x, -2)), 1);
  ty_tensor *diagonals = SUB(ty_count_to(s, DIM(x, -1)), rows);
  return WHERE(OP(INT("upper", 1) ? "ge" : "le", diagonals, IN(1) ? SCALAR(IN(1)) : WHOLE(0)), x,
               CAST(WHOLE(0), n->dtype));
}

const ty_onnx_operator ty_onnx_cut_operators[] = {
    {"Slice", 1, 9, "T>T", "starts ends axes", .rule = slice},
    {"Slice", 10, NEWEST, "Tll|ll>T", "", .rule = slice},
    {"Split", 2, 12, "T>T*", "axis split", .rule = split},
    {"Split", 13, NEWEST, "T|l>T*", "axis num_outputs", .rule = split},
    {"Concat", 4, NEWEST, "T*>T", "axis", .rule = concat},
    {"Tile", 6, NEWEST, "Tl>T", "", .rule = ty_onnx_same_op, .op = "tile"},
    {"Pad", 2, 10, "T>T", "mode pads value", .rule = pad},
    {"Pad", 11, NEWEST, "Tl|Tl>T", "mode", .rule = pad},
    {"CenterCropPad", 18, NEWEST, "Tl>T", "axes", .rule = center_crop_pad},
    {"Trilu", 14, NEWEST, "T|l>T", "upper", .rule = triangle},
    {0},
};
