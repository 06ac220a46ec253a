/* The geometry that convolution and pooling share, over the axes after the batch and the channels. */
#ifndef TY_FORMATS_ONNX_WINDOW_H
#define TY_FORMATS_ONNX_WINDOW_H

#include "formats/onnx/import/rules.h"
#include "ops/window.h"

#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

enum { TY_ONNX_PADS_GIVEN, TY_ONNX_PADS_NONE, TY_ONNX_PADS_SAME_UPPER, TY_ONNX_PADS_SAME_LOWER };

typedef struct ty_onnx_window {
  int rank, padding;
  ty_window_axis axes[TY_MAX_RANK];
} ty_onnx_window;

/* `kernel` is the window's size where the node's attribute need not give it, or null. False after a failure. */
bool ty_onnx_read_window(ty_scope *s, const ty_onnx_node *n, ty_onnx_window *window, int rank, const ty_ints *kernel);

/* Shares out an axis's padding between its ends as the node says. */
void ty_onnx_share_padding(ty_scope *s, const ty_onnx_window *window, ty_tensor *total, ty_tensor *ends[2]);

/* The padding at both ends of one of the window's axes of x. */
void ty_onnx_padding(ty_scope *s, const ty_onnx_window *window, ty_tensor *x, int axis, ty_tensor *ends[2]);

/* Makes automatic padding explicit, unless it depends on a length that is not known. */
bool ty_onnx_fix_padding(ty_scope *s, ty_onnx_window *window, ty_tensor *x);

/* Where the taps of each of `count` windows fall, as [count, size], before padding is allowed for. */
ty_tensor *ty_onnx_taps(ty_scope *s, const ty_window_axis *axis, ty_tensor *count);

/* The options stride, padding and dilation of Tycho's ops, for two axes. */
#define PLANE_OPTIONS(y, x) \
  TY_INTS("stride", (y).stride, (x).stride), TY_INTS("padding", (y).before, (x).before, (y).after, (x).after)
#define PLANE_DILATION(y, x) TY_INTS("dilation", (y).dilation, (x).dilation)

/* What a line has in place of a first axis. */
#define FLAT_AXIS ((ty_window_axis){1, 1, 1, 0, 0})

#endif
