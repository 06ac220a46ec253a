/* The geometry of a window that slides over the last two axes, as in convolution and pooling. */
#ifndef TY_OPS_WINDOW_H
#define TY_OPS_WINDOW_H

#include "ops/rules.h"

/* Reads an attribute that gives one value for both axes, or one each. */
ty_status ty_window_pair(const char *name, const ty_ints *list, int64_t least, int64_t pair[2]);

static inline int64_t ty_window_span(const ty_window_axis *axis) { return (axis->size - 1) * axis->dilation + 1; }

/* How many places the window has on an axis of that length. */
ty_status ty_window_places(const ty_window_axis *axis, int64_t length, bool rounds_up, int64_t *out);

#endif
