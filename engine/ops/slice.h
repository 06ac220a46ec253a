#ifndef TY_OPS_SLICE_H
#define TY_OPS_SLICE_H

#include "ops/rules.h"

/* Narrows *window, which starts as a whole tensor, to the part that a checked slice or update_slice names. */
void ty_slice_window(const ty_op *op, const ty_attr *attrs, const ty_layout *start, const ty_layout *length,
                     ty_layout *window);

#endif
