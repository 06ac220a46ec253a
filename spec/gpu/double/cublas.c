/* The double of cuBLAS: its general products as the manual defines them, on column-major matrices. It loses whatever
 * precision the modes allow it to, and scribbles on its workspace. */
#include "elements.h"

#include <cublas_v2.h>
#include <stdlib.h>

enum { SCRIBBLED_BYTES = 4096 };

struct cublasContext {
  cublasMath_t math;
  cudaStream_t stream;
  void *workspace;
  size_t workspace_size;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  REQUIRE(handle);
  *handle = calloc(1, sizeof **handle);
  return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  REQUIRE(handle);
  free(handle);
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) { return status ? "a failure of the double" : "success"; }

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  int kind = (int)mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  REQUIRE(handle &&
          (kind == CUBLAS_DEFAULT_MATH || kind == CUBLAS_PEDANTIC_MATH || kind == CUBLAS_TF32_TENSOR_OP_MATH));
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

/* This goes back to the default workspace, unconditionally. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  REQUIRE(handle);
  *handle = (struct cublasContext){.math = handle->math, .stream = streamId};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
  REQUIRE(handle && (uintptr_t)workspace % 256 == 0 && workspaceSizeInBytes >= 16 << 10);
  REQUIRE(double_is_device_range(workspace, workspaceSizeInBytes));
  handle->workspace = workspace, handle->workspace_size = workspaceSizeInBytes;
  return CUBLAS_STATUS_SUCCESS;
}

/* op(X), which is `rows` by `columns`, for each of a batch. */
typedef struct operand {
  const void *data;
  cudaDataType type;
  cublasOperation_t op;
  int64_t rows, columns, leading, stride;
} operand;

typedef struct gemm {
  operand a, b, c;
  int64_t batch;
  double alpha, beta;
  bool uses_tf32, rounds_partial_sums;
  void *workspace;
} gemm;

static int64_t offset_of(const operand *x, int64_t item, int64_t row, int64_t column) {
  return item * x->stride + (x->op == CUBLAS_OP_N ? row + column * x->leading : column + row * x->leading);
}

static double sum_products(const gemm *g, int64_t item, int64_t row, int64_t column) {
  double sum = 0, rounded;
  for (int64_t i = 0; i < g->a.columns; i++) {
    sum += load_element(g->a.data, g->a.type, offset_of(&g->a, item, row, i), g->uses_tf32) *
           load_element(g->b.data, g->b.type, offset_of(&g->b, item, i, column), g->uses_tf32);
    if (!g->rounds_partial_sums || i != g->a.columns / 2) continue;
    store_element(&rounded, g->c.type, 0, sum);
    sum = load_element(&rounded, g->c.type, 0, false);
  }
  return sum;
}

static void run_gemm(const void *arguments) {
  const gemm *g = arguments;
  memset(g->workspace, 0xff, SCRIBBLED_BYTES);
  for (int64_t item = 0; item < g->batch; item++)
    for (int64_t column = 0; column < g->c.columns; column++)
      for (int64_t row = 0; row < g->c.rows; row++)
        blend_element((void *)g->c.data, g->c.type, offset_of(&g->c, item, row, column),
                      g->alpha * sum_products(g, item, row, column), g->beta);
}

static void check_operand(const operand *x, int64_t batch) {
  REQUIRE(x->op == CUBLAS_OP_N || x->op == CUBLAS_OP_T || x->op == CUBLAS_OP_C);
  REQUIRE(x->rows >= 0 && x->columns >= 0 && batch >= 0 && x->stride >= 0);
  REQUIRE(x->leading >= 1 && x->leading >= (x->op == CUBLAS_OP_N ? x->rows : x->columns));
  if (x->rows && x->columns && batch)
    REQUIRE(holds_elements(x->data, x->type, offset_of(x, batch - 1, x->rows - 1, x->columns - 1) + 1));
}

/* The real rows of the manual's table, but for those that sum in 16 bits or in integers. */
static bool is_supported(cublasComputeType_t compute, cudaDataType ab, cudaDataType c) {
  if (compute == CUBLAS_COMPUTE_64F) return ab == CUDA_R_64F && c == ab;
  if (ab == CUDA_R_32F) return c == ab && (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  return compute == CUBLAS_COMPUTE_32F && (ab == CUDA_R_16F || ab == CUDA_R_16BF) && (c == ab || c == CUDA_R_32F);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                          int m, int n, int k, const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B, cudaDataType Btype, int ldb,
                                          long long strideB, const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount, cublasComputeType_t computeType,
                                          cublasGemmAlgo_t algo) {
  REQUIRE(handle && alpha && beta && algo == CUBLAS_GEMM_DEFAULT && C != A && C != B);
  REQUIRE(Atype == Btype && is_supported(computeType, Atype, Ctype));
  if (!handle->workspace) double_refuse("cuBLAS has no workspace for this stream, so a capture would allocate");
  REQUIRE(double_is_device_range(handle->workspace, handle->workspace_size));
  int kind = (int)handle->math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  gemm g = {{A, Atype, transa, m, k, lda, strideA},
            {B, Btype, transb, k, n, ldb, strideB},
            {C, Ctype, CUBLAS_OP_N, m, n, ldc, strideC},
            batchCount,
            load_factor(alpha, computeType == CUBLAS_COMPUTE_64F),
            load_factor(beta, computeType == CUBLAS_COMPUTE_64F),
            computeType == CUBLAS_COMPUTE_32F_FAST_TF32 || kind == CUBLAS_TF32_TENSOR_OP_MATH,
            element_size(Ctype) == 2 && kind == (int)handle->math,
            handle->workspace};
  check_operand(&g.a, g.batch), check_operand(&g.b, g.batch), check_operand(&g.c, g.batch);
  bool results_are_apart = batchCount <= 1 || strideC > offset_of(&g.c, 0, m - 1, n - 1);
  REQUIRE(results_are_apart);
  double_counts.cublas_calls++;
  double_enqueue(handle->stream, run_gemm, &g, sizeof g);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                            int k, const void *alpha, const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C, cudaDataType Ctype, int ldc,
                            cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta, C,
                                    Ctype, ldc, 0, 1, computeType, algo);
}
