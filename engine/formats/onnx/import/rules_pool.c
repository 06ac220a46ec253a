/* Pooling. Lines and planes use Tycho's ops where those count alike; anything else is pooled an axis at a time, by
 * taking the taps of each window. */
#include "formats/onnx/import/import_window.h"

static bool read_window(ty_scope *s, const ty_onnx_node *n, ty_onnx_window *window) {
  return ty_onnx_read_window(s, n, window, RANK(IN(0)) - 2, NULL);
}

/* Automatic padding fixes the count of windows by itself. */
static bool rounds_up(ty_scope *s, const ty_onnx_node *n, const ty_onnx_window *window) {
  return INT("ceil_mode", 0) && window->padding < TY_ONNX_PADS_SAME_UPPER;
}

/* The row's op with one more option, or null if it cannot do this. */
static ty_tensor *pool_directly(ty_scope *s, const ty_onnx_node *n, ty_onnx_window window, bool may_dilate) {
  bool ceil_mode = rounds_up(s, n, &window), is_line = window.rank == 1;
  if (window.rank > 2 || !ty_onnx_fix_padding(s, &window, IN(0))) return NULL;
  for (int i = 0; i < window.rank; i++) {
    const ty_window_axis *axis = &window.axes[i];
    int64_t padding = ty_max(axis->before, axis->after);
    if (padding >= axis->size || (axis->dilation > 1 && (padding || !may_dilate))) return NULL;
  }
  ty_window_axis y = is_line ? FLAT_AXIS : window.axes[0], x = window.axes[!is_line];
  ty_option last = may_dilate ? (ty_option)PLANE_DILATION(y, x)
                              : (ty_option)TY_INT("count_include_pad", INT("count_include_pad", 0) != 0);
  ty_tensor *pooled =
      OP_WITH(n->row->op, (is_line ? ty_unsqueeze(s, IN(0), 2) : IN(0)), TY_INTS("kernel", y.size, x.size),
              PLANE_OPTIONS(y, x), TY_INT("ceil_mode", ceil_mode), last);
  return is_line ? OVER("squeeze", pooled, 2) : pooled;
}

/* Each is [windows, size]. */
typedef struct taps {
  ty_tensor *positions; /* for a tap outside the input, that of its window's first inside */
  ty_tensor *is_inside, *is_within_padding;
} taps;

static taps taps_of(ty_scope *s, const ty_onnx_node *n, const ty_onnx_window *window, int i) {
  const ty_window_axis *axis = &window->axes[i];
  ty_tensor *ends[2], *length = DIM(IN(0), 2 + i), *stride = WHOLE(axis->stride);
  ty_onnx_padding(s, window, IN(0), i, ends);
  ty_tensor *room = SUB(ADD(length, ADD(ends[0], ends[1])), WHOLE(ty_window_span(axis)));
  ty_tensor *count = ADD(OP("floor_div", room, stride), WHOLE(1));
  if (rounds_up(s, n, window)) /* no window starts in the padding after */
    count = OP("minimum", ADD(ty_onnx_divide_up(s, room, stride), WHOLE(1)),
               ty_onnx_divide_up(s, ADD(length, ends[0]), stride));
  ty_tensor *places = SUB(ty_onnx_taps(s, axis, count), ends[0]);
  ty_tensor *is_inside = OP("band", OP("ge", places, WHOLE(0)), OP("lt", places, length));
  ty_tensor *first = OVER_KEEPING("min", WHERE(is_inside, places, length), 1);
  return (taps){WHERE(is_inside, places, first), is_inside, OP("lt", places, ADD(length, ends[1]))};
}

static ty_tensor *max_pool(ty_scope *s, const ty_onnx_node *n) {
  ty_onnx_window window;
  if (!read_window(s, n, &window)) return NULL;
  ty_tensor *x = IN(0), *pooled = WANTS(1) ? NULL : pool_directly(s, n, window, true), *shape = ty_shape_of(s, x);
  if (pooled) return pooled;
  ty_tensor *serials = OP("reshape", ty_count_to(s, OP("prod", shape)), shape);
  if (INT("storage_order", 0)) {
    ty_ints order = ty_axes_between(0, 2 + window.rank);
    for (int i = 0; i < window.rank; i++) order.values[2 + i] = 1 + window.rank - i;
    ty_tensor *reversed = ty_take(s, shape, ty_scope_ints(s, order.values, order.count), 0);
    serials = OP_WITH("permute", (OP("reshape", serials, reversed)), ty_list_option("axes", &order));
  }
  for (int axis = 1 + window.rank; axis >= 2; axis--) {
    ty_tensor *positions = taps_of(s, n, &window, axis - 2).positions, *values = ty_take(s, x, positions, axis);
    ty_tensor *best = OP_WITH("argmax", (values), TY_INT("axis", axis + 1), TY_INT("keepdims", true));
    serials = OVER("squeeze", OP_WITH("gather", (ty_take(s, serials, positions, axis), best), TY_INT("axis", axis + 1)),
                   axis + 1);
    x = OVER("max", values, axis + 1);
  }
  n->outputs[1] = serials;
  return x;
}

static ty_tensor *add_windows(ty_scope *s, const ty_onnx_node *n, const ty_onnx_window *window, ty_tensor *x,
                              bool averages) {
  for (int i = 0; i < window->rank; i++) {
    taps each = taps_of(s, n, window, i);
    int later = window->rank - 1 - i;
    ty_tensor *values = ty_take(s, x, WHERE(each.is_inside, each.positions, WHOLE(0)), 2 + i);
    x = OVER("sum", WHERE(ty_onnx_trail(s, each.is_inside, later), values, WHOLE(0)), 3 + i);
    ty_tensor *counted = INT("count_include_pad", 0) ? each.is_within_padding : each.is_inside;
    if (averages) x = DIV(x, ty_onnx_trail(s, OVER("sum", counted, 1), later));
  }
  return x;
}

static ty_tensor *average_pool(ty_scope *s, const ty_onnx_node *n) {
  ty_onnx_window window;
  if (!read_window(s, n, &window)) return NULL;
  ty_tensor *pooled = pool_directly(s, n, window, false);
  return pooled ? pooled : add_windows(s, n, &window, IN(0), true);
}

static ty_tensor *norm_pool(ty_scope *s, const ty_onnx_node *n) {
  ty_onnx_window window;
  double p = (double)INT("p", 2);
  if (!read_window(s, n, &window)) return NULL;
  return OP("pow", add_windows(s, n, &window, OP("pow", OP("abs", IN(0)), NUMBER(p)), false), NUMBER(1 / p));
}

static ty_tensor *global_pool(ty_scope *s, const ty_onnx_node *n) {
  ty_ints axes = ty_axes_between(2, RANK(IN(0)));
  ty_option options[] = {ty_list_option("axes", &axes), TY_INT("keepdims", true), TY_INT("p", INT("p", 2))};
  return ty_apply(s, n->row->op, n->inputs, 1, options, strcmp(n->row->op, "norm") == 0 ? 3 : 2);
}

/* Programs disagree on whether positions count through an output_shape or through the shape that the window implies. */
static ty_tensor *max_unpool(ty_scope *s, const ty_onnx_node *n) {
  ty_onnx_window window;
  if (IN(2)) return LACK("an output_shape");
  if (!read_window(s, n, &window)) return NULL;
  ty_tensor *dims[TY_MAX_RANK] = {DIM(IN(0), 0), DIM(IN(0), 1)};
  for (int i = 0; i < window.rank; i++) {
    const ty_window_axis *axis = &window.axes[i];
    dims[2 + i] =
        ADD(MUL(DIM(IN(0), 2 + i), WHOLE(axis->stride)), WHOLE(axis->size - axis->stride - axis->before - axis->after));
  }
  ty_tensor *shape = ty_onnx_shape(s, dims, 2 + window.rank);
  ty_tensor *zeros = OP("flatten", OP_WITH("zeros", (shape), TY_INT("dtype", n->dtype)));
  return OP("reshape", OP("put", zeros, IN(1), IN(0)), shape);
}

const ty_onnx_operator ty_onnx_pool_operators[] = {
    {"MaxPool", 1, NEWEST, "N>T.", WINDOW_ATTRIBUTES " ceil_mode storage_order", .rule = max_pool, .op = "max_pool2d"},
    {"AveragePool", 1, NEWEST, "W>T", WINDOW_ATTRIBUTES " ceil_mode count_include_pad", .rule = average_pool,
     .op = "avg_pool2d"},
    {"LpPool", 2, NEWEST, "W>T", WINDOW_ATTRIBUTES " ceil_mode p", .rule = norm_pool},
    {"GlobalMaxPool", 1, NEWEST, "F>T", "", .rule = global_pool, .op = "max"},
    {"GlobalAveragePool", 1, NEWEST, "F>T", "", .rule = global_pool, .op = "mean"},
    {"GlobalLpPool", 2, NEWEST, "F>T", "p", .rule = global_pool, .op = "norm"},
    {"MaxUnpool", 9, NEWEST, "Fl|l>T", "kernel_shape pads strides", .rule = max_unpool},
    {0},
};
