/* Large plain products through CBLAS, unless built with TY_NO_BLAS. */
#include "cpu/product.h"

#ifdef TY_NO_BLAS

bool ty_blas_takes(const ty_product *product) {
  (void)product;
  return false;
}

void ty_blas_multiply(const ty_product *product, ty_poller *poller) { (void)product, (void)poller; }

#else

#include <cblas.h>
#include <dlfcn.h>
#include <limits.h>

static int64_t leading_stride(const ty_matrix *matrix) { return matrix->step == 1 ? matrix->row_stride : matrix->step; }

static bool is_plain(const ty_matrix *matrix, int64_t rows, int64_t columns) {
  int64_t leading = leading_stride(matrix);
  return (matrix->step == 1 || matrix->row_stride == 1) && leading >= (matrix->step == 1 ? columns : rows) &&
         leading <= INT_MAX && rows > 0 && rows <= INT_MAX && columns > 0 && columns <= INT_MAX;
}

bool ty_blas_takes(const ty_product *p) {
  return ty_is_float(p->c.dtype) && p->a.dtype == p->c.dtype && p->b.dtype == p->c.dtype &&
         is_plain(&p->a, p->rows, p->depth) && is_plain(&p->b, p->depth, p->columns) &&
         is_plain(&p->c, p->rows, p->columns);
}

static void multiply(const ty_product *p, bool accumulates) {
#define GEMM(function, type)                                                                                      \
  function(CblasRowMajor, p->a.step == 1 ? CblasNoTrans : CblasTrans, p->b.step == 1 ? CblasNoTrans : CblasTrans, \
           (int)p->rows, (int)p->columns, (int)p->depth, 1, (const type *)p->a.data, (int)leading_stride(&p->a),  \
           (const type *)p->b.data, (int)leading_stride(&p->b), accumulates, (type *)p->c.data, (int)p->c.row_stride)
  if (p->c.dtype == TY_FLOAT32) GEMM(cblas_sgemm, float);
  else GEMM(cblas_dgemm, double);
}

/* BLIS keeps its buffers for the next call, and would lose them if it were unloaded along with Tycho. */
static void keep_library_loaded(void) {
  Dl_info library;
  if (dladdr(cblas_sgemm, &library)) (void)dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* A call cannot be interrupted, so each takes only as much of the depth as the library would pack at once. */
void ty_blas_multiply(const ty_product *p, ty_poller *poller) {
  enum { DEPTH_BLOCK = 256 };
  keep_library_loaded();
  for (int64_t first = 0; first < p->depth && !ty_poll_now(poller); first += DEPTH_BLOCK)
    multiply(&(ty_product){ty_matrix_from(p->a, 0, first), ty_matrix_from(p->b, first, 0), p->c, p->rows, p->columns,
                           .depth = ty_min(DEPTH_BLOCK, p->depth - first)},
             first > 0);
}

#endif
