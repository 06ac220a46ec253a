/* Convolution of any rank. Tycho convolves lines and planes, so each further axis joins the batch, and its taps join
 * the channels. */
#include "formats/onnx/import/import_window.h"

static bool read_window(ty_scope *s, const ty_onnx_node *n, ty_onnx_window *window, ty_tensor *x, ty_tensor *weight) {
  int rank = RANK(weight);
  ty_ints kernel = {.count = rank - 2};
  for (int i = 0; i < kernel.count; i++) kernel.values[i] = weight->layout.shape.dims[2 + i];
  return EXPECT(ty_may_equal(ty_tensor_shape(x)->rank, rank), "its input and weight differ in rank") &&
         ty_onnx_read_window(s, n, window, rank - 2, &kernel);
}

/* Pads the first `count` of the window's axes by pairs of amounts, which may be negative. */
static ty_tensor *pad_axes(ty_scope *s, ty_tensor *x, ty_tensor *(*ends)[2], int count) {
  ty_tensor *sides[2][TY_MAX_RANK];
  int rank = RANK(x);
  for (int side = 0; side < 2; side++)
    for (int axis = 0; axis < rank; axis++)
      sides[side][axis] = axis >= 2 && axis < 2 + count ? ends[axis - 2][side] : WHOLE(0);
  return ty_onnx_pad(s, x, ty_onnx_shape(s, sides[0], rank), ty_onnx_shape(s, sides[1], rank), NULL, "constant");
}

static ty_tensor *swap(ty_scope *s, ty_tensor *x, int first, int second) {
  return OP_WITH("transpose", (x), TY_INT("first", first), TY_INT("second", second));
}

static ty_tensor *merge_pair(ty_scope *s, ty_tensor *x, int first) {
  return OP_WITH("flatten", (x), TY_INT("first", first), TY_INT("last", first + 1));
}

/* [N * D, C, ...] as [N, C, D, ...]. */
static ty_tensor *out_of_batch(ty_scope *s, ty_tensor *y, ty_tensor *batch, ty_tensor *depth) {
  return swap(s, RESHAPE(y, batch, depth, ty_onnx_dims(s, y, 1, RANK(y))), 1, 2);
}

static ty_tensor *convolve(ty_scope *s, const ty_window_axis *axes, int rank, ty_tensor *const operands[3],
                           int64_t groups) {
  ty_tensor *x = operands[0], *weight = operands[1], *bias = operands[2];
  if (rank == 1)
    return OP_WITH("conv1d", (x, weight, bias), TY_INT("stride", axes->stride), TY_INT("dilation", axes->dilation),
                   TY_INTS("padding", axes->before, axes->after), TY_INT("groups", groups));
  if (rank == 2)
    return OP_WITH("conv2d", (x, weight, bias), PLANE_OPTIONS(axes[0], axes[1]), PLANE_DILATION(axes[0], axes[1]),
                   TY_INT("groups", groups));
  x = pad_axes(s, x, (ty_tensor *[][2]){{WHOLE(axes->before), WHOLE(axes->after)}}, 1);
  ty_tensor *depth = ADD(OP("floor_div", SUB(DIM(x, 2), WHOLE(ty_window_span(axes))), WHOLE(axes->stride)), WHOLE(1));
  ty_tensor *taps = swap(s, ty_take(s, x, ty_onnx_taps(s, axes, depth), 2), 1, 2); /* [N, D, C, K, ...] */
  ty_tensor *inner[] = {merge_pair(s, merge_pair(s, taps, 2), 0), merge_pair(s, weight, 1), bias};
  return out_of_batch(s, convolve(s, axes + 1, rank - 1, inner, groups), DIM(x, 0), depth);
}

ty_tensor *ty_onnx_convolve(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, ty_tensor *weight, ty_tensor *bias) {
  ty_onnx_window window;
  if (!read_window(s, n, &window, x, weight)) return NULL;
  if (!ty_onnx_fix_padding(s, &window, x)) {
    ty_tensor *ends[TY_MAX_RANK][2];
    for (int axis = 0; axis < window.rank; axis++) ty_onnx_padding(s, &window, x, axis, ends[axis]);
    x = pad_axes(s, x, ends, window.rank);
  }
  return convolve(s, window.axes, window.rank, (ty_tensor *[]){x, weight, bias}, INT("group", 1));
}

static ty_tensor *conv(ty_scope *s, const ty_onnx_node *n) { return ty_onnx_convolve(s, n, IN(0), IN(1), IN(2)); }

/* ---- The transpose, whole and then cut to size ---- */

static ty_tensor *whole_length(ty_scope *s, const ty_window_axis *axis, ty_tensor *length) {
  return ADD(MUL(SUB(length, WHOLE(1)), WHOLE(axis->stride)), WHOLE(ty_window_span(axis)));
}

/* Adds [N, C, windows, taps, ...] into an axis of the given length. */
static ty_tensor *overlap(ty_scope *s, ty_tensor *taps, int axis, const ty_window_axis *window, ty_tensor *length) {
  ty_tensor *shape =
      ty_onnx_shape(s, TY_IN(ty_onnx_dims(s, taps, 0, axis), length, ty_onnx_dims(s, taps, axis + 2, RANK(taps))));
  ty_tensor *zeros = OP_WITH("zeros", (shape), TY_INT("dtype", ty_tensor_dtype(taps)));
  return OP_WITH("put_add", (zeros, ty_onnx_taps(s, window, DIM(taps, axis)), taps), TY_INT("axis", axis));
}

static ty_tensor *spread(ty_scope *s, const ty_window_axis *axes, int rank, ty_tensor *x, ty_tensor *weight,
                         int64_t groups) {
  if (rank == 1)
    return OVER(
        "squeeze",
        spread(s, (ty_window_axis[]){FLAT_AXIS, *axes}, 2, ty_unsqueeze(s, x, 2), ty_unsqueeze(s, weight, 2), groups),
        2);
  if (rank == 2)
    return OP_WITH("conv_transpose2d", (x, weight), TY_INTS("stride", axes[0].stride, axes[1].stride),
                   PLANE_DILATION(axes[0], axes[1]), TY_INT("groups", groups));
  ty_tensor *y = spread(s, axes + 1, rank - 1, merge_pair(s, swap(s, x, 1, 2), 0), merge_pair(s, weight, 1), groups);
  ty_tensor *size = WHOLE(axes->size);
  y = RESHAPE(y, DIM(y, 0), OP("floor_div", DIM(y, 1), size), size, ty_onnx_dims(s, y, 2, RANK(y)));
  return overlap(s, out_of_batch(s, y, DIM(x, 0), DIM(x, 2)), 2, axes, whole_length(s, axes, DIM(x, 2)));
}

static ty_tensor *conv_transpose(ty_scope *s, const ty_onnx_node *n) {
  ty_onnx_window window;
  ty_ints extra = LIST("output_padding"), size = LIST("output_shape");
  if (!read_window(s, n, &window, IN(0), IN(1)) ||
      !EXPECT(ty_may_equal(extra.count, window.rank) && (size.count == TY_UNKNOWN || size.count >= window.rank),
              "it needs an output length or padding for each axis"))
    return NULL;
  ty_tensor *y = spread(s, window.axes, window.rank, IN(0), IN(1), INT("group", 1)), *ends[TY_MAX_RANK][2];
  for (int i = 0; i < window.rank; i++) {
    const ty_window_axis *axis = &window.axes[i];
    ty_tensor *added = INT64(extra.count > 0 ? extra.values[i] : 0),
              *cuts[] = {INT64(axis->before), INT64(axis->after)};
    if (size.count > 0 || window.padding >= TY_ONNX_PADS_SAME_UPPER) {
      ty_tensor *length = DIM(IN(0), 2 + i);
      ty_tensor *wanted =
          size.count > 0 ? WHOLE(size.values[size.count - window.rank + i]) : MUL(length, WHOLE(axis->stride));
      ty_tensor *excess = SUB(ADD(whole_length(s, axis, length), added), wanted);
      ty_onnx_share_padding(s, &window, OP("relu", excess), cuts);
      added = ADD(added, OP("relu", NEG(excess)));
    }
    ends[i][0] = NEG(cuts[0]);
    ends[i][1] = SUB(added, cuts[1]);
  }
  y = pad_axes(s, y, ends, window.rank);
  return IN(2) ? ADD(y, ty_onnx_trail(s, IN(2), window.rank)) : y;
}

static ty_tensor *columns_to_image(ty_scope *s, const ty_onnx_node *n) {
  ty_onnx_window window;
  ty_ints block;
  if (!ty_onnx_fixed_ints(s, IN(2), &block)) return LACK("a block_shape that is not a constant");
  if (!EXPECT(block.count < TY_MAX_RANK - 2, "its blocks have too many axes") ||
      !ty_onnx_read_window(s, n, &window, block.count, &block))
    return NULL;
  /* The place in the padded image of each tap of each block, as [taps, blocks]. */
  ty_tensor *places = RESHAPE(WHOLE(0), WHOLE(1), WHOLE(1)), *lengths[TY_MAX_RANK], *ends[TY_MAX_RANK][2];
  for (int i = 0; i < window.rank; i++) {
    const ty_window_axis *axis = &window.axes[i];
    lengths[i] = ADD(ITEM(IN(1), i), WHOLE(axis->before + axis->after));
    ty_tensor *count =
        ADD(OP("floor_div", SUB(lengths[i], WHOLE(ty_window_span(axis))), WHOLE(axis->stride)), WHOLE(1));
    places = ADD(OP_WITH("unsqueeze", (MUL(places, lengths[i])), TY_INTS("axes", 1, 3)),
                 ty_unsqueeze(s, OP("transpose", ty_onnx_taps(s, axis, count)), 1));
    places = merge_pair(s, merge_pair(s, places, 2), 0);
    ends[i][0] = WHOLE(-axis->before), ends[i][1] = WHOLE(-axis->after);
  }
  ty_tensor *size = ty_onnx_shape(s, lengths, window.rank), *batch = DIM(IN(0), 0);
  ty_tensor *channels = OP("floor_div", DIM(IN(0), 1), DIM(places, 0));
  ty_tensor *zeros =
      OP_WITH("zeros", (ty_onnx_shape(s, TY_IN(batch, channels, OP("prod", size)))), TY_INT("dtype", n->dtype));
  ty_tensor *image =
      OP_WITH("put_add", (zeros, places, RESHAPE(IN(0), batch, channels, ty_shape_of(s, places))), TY_INT("axis", 2));
  return pad_axes(s, RESHAPE(image, batch, channels, size), ends, window.rank);
}

const ty_onnx_operator ty_onnx_conv_operators[] = {
    {"Conv", 1, NEWEST, "FF|F>T", WINDOW_ATTRIBUTES " group", .rule = conv},
    {"ConvTranspose", 1, NEWEST, "WW|W>T", WINDOW_ATTRIBUTES " group output_padding output_shape",
     .rule = conv_transpose},
    {"Col2Im", 18, NEWEST, "Nll>T", "dilations pads strides", .rule = columns_to_image},
    {0},
};
