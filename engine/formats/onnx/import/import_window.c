#include "formats/onnx/import/import_window.h"

/* Keeps products of these numbers from overflowing. */
enum { LARGEST = 1 << 20 };

static ty_ints read_list(ty_scope *s, ty_ints list, const char *name, int count, int64_t least) {
  bool is_given = list.count != TY_UNKNOWN, fits = !is_given || list.count == count;
  for (int i = 0; i < count; i++) {
    if (!is_given) list.values[i] = least;
    fits = fits && list.values[i] >= least && list.values[i] <= LARGEST;
  }
  return EXPECT(fits, "%s must be %d numbers from %" PRId64 " to %d", name, count, least, LARGEST) ? list
                                                                                                   : (ty_ints){0};
}

bool ty_onnx_read_window(ty_scope *s, const ty_onnx_node *n, ty_onnx_window *window, int rank, const ty_ints *kernel) {
  *window = (ty_onnx_window){rank, .padding = CHOICE("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")};
  if (!EXPECT(rank >= 1, "its input needs a batch, channels and another axis") ||
      (!kernel && !REQUIRED("kernel_shape")))
    return false;
  ty_ints sizes = HAS("kernel_shape") || !kernel ? LIST("kernel_shape") : *kernel;
  for (int i = 0; kernel && i < ty_min(rank, ty_min(sizes.count, kernel->count)); i++) {
    if (sizes.values[i] == TY_UNKNOWN) LACK("a kernel of unknown size");
    if (!EXPECT(ty_may_equal(sizes.values[i], kernel->values[i]), "kernel_shape does not suit the weight"))
      return false;
  }
  sizes = read_list(s, sizes, "the kernel", rank, 1);
  ty_ints strides = read_list(s, LIST("strides"), "strides", rank, 1),
          pads = read_list(s, LIST("pads"), "pads", 2 * rank, 0);
  ty_ints dilations = read_list(s, LIST("dilations"), "dilations", rank, 1);
  for (int i = 0; i < rank; i++) {
    window->axes[i] = (ty_window_axis){sizes.values[i], strides.values[i], dilations.values[i], pads.values[i],
                                       pads.values[rank + i]};
    if (window->padding != TY_ONNX_PADS_GIVEN && (pads.values[i] || pads.values[rank + i]))
      LACK("both auto_pad and pads");
  }
  return s->status == TY_OK;
}

void ty_onnx_share_padding(ty_scope *s, const ty_onnx_window *window, ty_tensor *total, ty_tensor *ends[2]) {
  bool is_upper = window->padding == TY_ONNX_PADS_SAME_UPPER;
  ends[!is_upper] = OP("floor_div", total, WHOLE(2));
  ends[is_upper] = SUB(total, ends[!is_upper]);
}

void ty_onnx_padding(ty_scope *s, const ty_onnx_window *window, ty_tensor *x, int axis, ty_tensor *ends[2]) {
  const ty_window_axis *along = &window->axes[axis];
  if (window->padding < TY_ONNX_PADS_SAME_UPPER) {
    ends[0] = INT64(along->before), ends[1] = INT64(along->after);
    return;
  }
  ty_tensor *last_start =
      along->stride == 1 ? INT64(0) : OP("mod", SUB(DIM(x, 2 + axis), WHOLE(1)), WHOLE(along->stride));
  ty_onnx_share_padding(s, window, OP("relu", SUB(WHOLE(ty_window_span(along) - 1), last_start)), ends);
}

bool ty_onnx_fix_padding(ty_scope *s, ty_onnx_window *window, ty_tensor *x) {
  ty_onnx_window fixed = *window;
  fixed.padding = TY_ONNX_PADS_GIVEN;
  for (int axis = 0; axis < window->rank; axis++) {
    ty_tensor *ends[2];
    ty_ints pair;
    ty_onnx_padding(s, window, x, axis, ends);
    if (!ty_onnx_fixed_ints(s, ty_onnx_shape(s, ends, 2), &pair)) return false;
    fixed.axes[axis].before = pair.values[0];
    fixed.axes[axis].after = pair.values[1];
  }
  *window = fixed;
  return true;
}

ty_tensor *ty_onnx_taps(ty_scope *s, const ty_window_axis *axis, ty_tensor *count) {
  return ADD(ty_unsqueeze(s, MUL(ty_count_to(s, count), WHOLE(axis->stride)), 1),
             MUL(ty_count_to(s, WHOLE(axis->size)), WHOLE(axis->dilation)));
}
