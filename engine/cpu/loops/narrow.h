/* The loops of a narrow integer dtype: only those that would spend most of their time converting it to int32. */
#include "cpu/loops/scalar.h"

#include "cpu/loops/element.h"
#include "cpu/loops/extremes.h"

/* These give no positions, which a signed byte could not count. */
static void fold_least(const ty_fold *fold) { find_extremes(false, false, fold); }
static void fold_greatest(const ty_fold *fold) { find_extremes(true, false, fold); }

static void fill_narrow(ty_typed_loops *typed) {
  fill_elements(typed);
  typed->lanes = LANES;
  typed->start_fold = start_extremes;
  typed->fold[TY_REDUCE_MIN] = fold_least;
  typed->fold[TY_REDUCE_MAX] = fold_greatest;
}
