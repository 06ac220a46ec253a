/* What the parts of the linear algebra library share. An op's first input is a batch of matrices `a`, and its second,
 * if it has one, the right-hand sides `b`. */
#ifndef LINALG_H
#define LINALG_H

#include "tycho_plugin.h"

#include <lapacke.h>

#define INVALID(...) ty_fail(TY_INVALID_ARGUMENT, __VA_ARGS__)

enum { QR_REDUCED, QR_COMPLETE, QR_R_ONLY };
enum { LOWER_TRIANGLE, UPPER_TRIANGLE };

/* ---- shapes.c ---- */

ty_status infer_solve(const ty_call *call, ty_layout *out);
ty_status infer_lstsq(const ty_call *call, ty_layout *out);
ty_status infer_square(const ty_call *call, ty_layout *out);
ty_status infer_det(const ty_call *call, ty_layout *out);
ty_status infer_qr(const ty_call *call, ty_layout *out);
ty_status infer_svd(const ty_call *call, ty_layout *out);
ty_status infer_eigh(const ty_call *call, ty_layout *out);

/* ---- gradients.c ---- */

void solve_gradient(const ty_backward *back);
void lstsq_gradient(const ty_backward *back);
void inv_gradient(const ty_backward *back);
void det_gradient(const ty_backward *back);
void adjugate_gradient(const ty_backward *back);
void cholesky_gradient(const ty_backward *back);

/* ---- routines.h: the work on one matrix of a batch ---- */

/* A vector is one column, and a scalar one element. */
typedef struct matrix {
  void *data;
  int64_t rows, columns, row_stride, column_stride;
} matrix;

enum { MAX_RESULTS = 3 };

typedef struct problem {
  const ty_op *op;
  const ty_attr *attrs;
  lapack_int m, n, least, sides; /* a's rows, its columns, the lesser of the two, and b's columns */
  matrix a, b;
  matrix results[MAX_RESULTS]; /* packed by columns */
  bool has_same_a;             /* as the problem before, whose scratch space is as it was left */

  /* Once it has stopped, a routine may end with any results and any status. */
  ty_poller *poller;

  /* Scratch space: for copies that LAPACK may overwrite, and for its own use. */
  int64_t copy_count;
  lapack_int work_count, integer_count;
  void *copies, *work;
  lapack_int *integers;
} problem;

/* Neither sees an `a` with no elements. `measure`, if there is one, sets the sizes of the scratch space. */
typedef struct routine {
  ty_status (*measure)(problem *p);
  ty_status (*compute)(const problem *p);
} routine;

#define ROUTINES(X) X(solve) X(inv) X(well_conditioned_inv) X(det) X(adjugate) X(lstsq) X(cholesky) X(qr) X(svd) X(eigh)

#define AS_ROUTINE_ID(name) ROUTINE_##name,
typedef enum routine_id { ROUTINES(AS_ROUTINE_ID) ROUTINE_COUNT } routine_id;

extern const routine float32_routines[ROUTINE_COUNT], float64_routines[ROUTINE_COUNT];

/* ---- batch.c: the kernel of every op ---- */

ty_status prepare_batch(ty_launch *launch, routine_id id);
ty_status run_batch(const ty_launch *launch);

#endif
