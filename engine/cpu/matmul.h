#ifndef TY_CPU_MATMUL_H
#define TY_CPU_MATMUL_H

#include "cpu/kernels.h"

/* Strides count elements. */
typedef struct ty_matrix {
  char *data;
  ty_dtype dtype;
  int64_t row_stride, step;
} ty_matrix;

static inline ty_matrix ty_matrix_from(ty_matrix matrix, int64_t row, int64_t column) {
  matrix.data += (row * matrix.row_stride + column * matrix.step) * ty_width(matrix.dtype);
  return matrix;
}

/* c = a b, where a has `rows` rows of `depth` and c's rows are contiguous. */
typedef struct ty_product {
  ty_matrix a, b, c;
  int64_t rows, columns, depth;
} ty_product;

/* Whether this build has CBLAS, and it takes these dtypes, strides and sizes. */
bool ty_blas_takes(const ty_product *product);
void ty_blas_multiply(const ty_product *product);

#endif
