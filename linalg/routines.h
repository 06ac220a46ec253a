/* The routines for one dtype. The file that includes this names it: real, EPSILON, TINY, LAPACK and TYPED_ROUTINES.
 * Every matrix that a routine writes is column-major, so LAPACKE passes it on and allocates nothing. */
#include <limits.h>
#include <string.h>
#include <tgmath.h>

/* A negative answer is a fault in the call. A positive one, unless the caller has seen to it, is from an iteration. */
static ty_status checked(lapack_int answer) {
  if (answer < 0) return ty_fail(TY_INTERNAL, "LAPACK refused argument %d", (int)-answer);
  return answer ? INVALID("the iteration did not converge") : TY_OK;
}

static matrix transposed(matrix x) { return (matrix){x.data, x.columns, x.rows, x.column_stride, x.row_stride}; }

/* Into columns that are `height` apart. A band of rows at a time keeps a row-major source in the cache. */
static void copy(const problem *p, real *to, int64_t height, const matrix *from) {
  enum { BAND = 16 };
  const real *values = from->data;
  for (int64_t top = 0; top < from->rows && p->poller->reason == TY_OK; top += BAND) {
    int64_t end = top + BAND < from->rows ? top + BAND : from->rows;
    for (int64_t j = 0; j < from->columns && !ty_poll(p->poller, 2 * BAND); j++)
      for (int64_t i = top; i < end; i++) to[i + j * height] = values[i * from->row_stride + j * from->column_stride];
  }
}

static void clear(const problem *p, real *values, int64_t count) {
  TY_EACH_PIECE (p->poller, first, end, count, 1) memset(values + first, 0, (size_t)(end - first) * sizeof *values);
}

/* A square matrix, with zeros above its diagonal. */
static void copy_lower(const problem *p, real *to, const matrix *from) {
  copy(p, to, from->rows, from);
  for (int64_t j = 1; j < from->columns; j++) clear(p, to + j * from->rows, j);
}

#include "elimination.h"
#include "orthogonal.h"

const routine TYPED_ROUTINES[ROUTINE_COUNT] = {
    [ROUTINE_solve] = {measure_lu, solve},
    [ROUTINE_inv] = {measure_lu, inv},
    [ROUTINE_well_conditioned_inv] = {measure_lu, well_conditioned_inv},
    [ROUTINE_det] = {measure_lu, det},
    [ROUTINE_adjugate] = {measure_lu, adjugate},
    [ROUTINE_lstsq] = {measure_lstsq, lstsq},
    [ROUTINE_cholesky] = {NULL, cholesky},
    [ROUTINE_qr] = {measure_qr, qr},
    [ROUTINE_svd] = {measure_svd, svd},
    [ROUTINE_eigh] = {measure_eigh, eigh},
};
