/* Splits an epilogue into the first steps, which a tile does while its sums are at hand, and the rest. */
#ifndef TY_CPU_FINISH_H
#define TY_CPU_FINISH_H

#include "cpu/kernels.h"

/* The start of an epilogue that the tile does itself. A slot is 0 for none. */
typedef struct ty_finish_plan {
  int bias_slot, addend_slot;
  bool rectifies, leaves_steps;

  /* Only for channels: these come before the bias, and the bounds after the addend. */
  int center_slot, scale_slot;
  double lowest, highest;
} ty_finish_plan;

/* In place of ty_prepare_epilogue, which is given the steps that are left. A row of the result is `columns` long, or
 * that is 0 if the kernel cannot finish. */
ty_status ty_prepare_finish(ty_launch *launch, ty_finish_plan *plan, int64_t columns);

/* The same for an image whose channels are the tile's columns. */
ty_status ty_prepare_channel_finish(ty_launch *launch, ty_finish_plan *plan, bool takes_addend);

#endif
