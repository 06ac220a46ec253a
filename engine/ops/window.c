#include "ops/window.h"

#include <inttypes.h>

/* Keeps every product of two of these numbers, or of one with a dimension that fits in memory, from overflowing. */
enum { MAX_WINDOW_NUMBER = 1 << 20 };

ty_status ty_window_pair(const char *name, const ty_ints *list, int64_t least, int64_t pair[2]) {
  if (list->count != 1 && list->count != 2)
    return TY_INVALID("%s must be one integer or two, not %d", name, list->count);
  for (int i = 0; i < 2; i++) {
    pair[i] = list->values[i % list->count];
    if (pair[i] < least || pair[i] > MAX_WINDOW_NUMBER)
      return TY_INVALID("%s is %" PRId64 ", but must be from %" PRId64 " to %d", name, pair[i], least,
                        MAX_WINDOW_NUMBER);
  }
  return TY_OK;
}

ty_status ty_window_read(const ty_op *op, const ty_attr *attrs, ty_window_axis window[2]) {
  int64_t size[2] = {TY_UNKNOWN, TY_UNKNOWN}, dilation[2] = {1, 1}, stride[2], before[2], after[2];
  const ty_attr *kernel = ty_op_attr(op, attrs, "kernel"), *spread = ty_op_attr(op, attrs, "dilation");
  const ty_ints *steps = &ty_op_attr(op, attrs, "stride")->list, *padding = &ty_op_attr(op, attrs, "padding")->list;
  if (kernel) TY_TRY(ty_window_pair("kernel", &kernel->list, 1, size));
  if (spread) TY_TRY(ty_window_pair("dilation", &spread->list, 1, dilation));
  TY_TRY(ty_window_pair("stride", kernel && steps->count == TY_UNKNOWN ? &kernel->list : steps, 1, stride));
  bool is_uneven = padding->count == 4; /* top, left, bottom, right */
  TY_TRY(ty_window_pair("padding", is_uneven ? &(ty_ints){2, {padding->values[0], padding->values[1]}} : padding, 0,
                        before));
  TY_TRY(ty_window_pair("padding", is_uneven ? &(ty_ints){2, {padding->values[2], padding->values[3]}} : padding, 0,
                        after));
  for (int i = 0; i < 2; i++) window[i] = (ty_window_axis){size[i], stride[i], dilation[i], before[i], after[i]};
  return TY_OK;
}

ty_status ty_window_places(const ty_window_axis *axis, int64_t length, bool rounds_up, int64_t *out) {
  *out = TY_UNKNOWN;
  if (axis->size == 0 || axis->size > INT32_MAX) return TY_INVALID("a kernel may not have length %" PRId64, axis->size);
  if (length == TY_UNKNOWN || axis->size == TY_UNKNOWN) return TY_OK;
  int64_t room = length + axis->before + axis->after - ty_window_span(axis);
  *out = (rounds_up ? ty_ceil_div(room, axis->stride) : ty_floor_div(room, axis->stride)) + 1;
  if (rounds_up && (*out - 1) * axis->stride >= length + axis->before) --*out; /* none starts in the padding after */
  if (*out > 0) return TY_OK;
  return TY_INVALID("a window that spans %" PRId64 " does not fit an axis of length %" PRId64 " with its padding",
                    ty_window_span(axis), length);
}
