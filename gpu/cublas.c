/* Products by cuBLAS. Eager work and replayed graphs all run in turn on the device's stream, so they share a workspace.
 */
#include "vendors.h"

#include <cublas_v2.h>

/* clang-format off */
#define CUBLAS_FUNCTIONS(X) \
  X(cublasCreate) X(cublasDestroy) X(cublasGetStatusString) X(cublasSetMathMode) X(cublasSetStream) \
  X(cublasSetWorkspace) X(cublasGemmEx) X(cublasGemmStridedBatchedEx)
/* clang-format on */

struct cublas {
  CUBLAS_FUNCTIONS(GPU_AS_FIELD)
};
GPU_DEFINE_LIBRARY(cublas, CUBLAS_FUNCTIONS, "cuBLAS, from the CUDA Toolkit,",
                   "libcublas.so." GPU_TEXT(CUBLAS_VER_MAJOR));

#define CUBLAS(function, ...) check(cublas.function(__VA_ARGS__), #function)

static ty_status check(cublasStatus_t result, const char *function) {
  if (result == CUBLAS_STATUS_SUCCESS) return TY_OK;
  return ty_fail(result == CUBLAS_STATUS_ALLOC_FAILED ? TY_OUT_OF_MEMORY : TY_INTERNAL, "%s: %s", function,
                 cublas.cublasGetStatusString(result));
}

typedef struct gpu_cublas {
  cublasHandle_t handle;
  void *workspace, *stream; /* the stream that the handle was last given */
  size_t workspace_size;
} gpu_cublas;

void gpu_free_cublas(gpu_cublas *blas) {
  if (!blas) return;
  if (blas->handle) cublas.cublasDestroy(blas->handle);
  if (blas->workspace) driver.cuMemFree((CUdeviceptr)blas->workspace);
  ty_free(blas);
}

/* Without the flag, partial sums of a 16-bit product may be rounded to 16 bits. */
static ty_status make_handle(gpu_cublas *blas) {
  TY_TRY(CUDA(cuMemAlloc, (CUdeviceptr *)&blas->workspace, blas->workspace_size));
  cublasHandle_t handle;
  TY_TRY(CUBLAS(cublasCreate, &handle));
  return CUBLAS(cublasSetMathMode, blas->handle = handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

/* The workspace has the size that the manual recommends. */
static ty_status open_cublas(const gpu *g, gpu_cublas **out) {
  TY_TRY(gpu_library_open(&cublas_library));
  gpu_cublas *blas = ty_allocate(g->runtime, sizeof *blas);
  if (!blas) return TY_OUT_OF_MEMORY;
  *blas = (gpu_cublas){.workspace_size = g->architecture >= 90 ? 32 << 20 : 4 << 20};
  ty_status status = make_handle(blas);
  if (status == TY_OK) *out = blas;
  else gpu_free_cublas(blas);
  return status;
}

ty_status gpu_prepare_cublas(const ty_launch *launch) {
  gpu_vendors *vendors;
  TY_TRY(gpu_lock_vendors(launch, &vendors));
  ty_status status = vendors->cublas ? TY_OK : open_cublas(launch->device, &vendors->cublas);
  if (gpu_makes_room(launch->device, status)) status = open_cublas(launch->device, &vendors->cublas);
  return gpu_unlock_vendors(launch, status);
}

/* Setting the stream resets the workspace. */
static ty_status use_stream(gpu_cublas *blas, void *stream) {
  if (blas->stream == stream) return TY_OK;
  blas->stream = NULL;
  TY_TRY(CUBLAS(cublasSetStream, blas->handle, stream));
  TY_TRY(CUBLAS(cublasSetWorkspace, blas->handle, blas->workspace, blas->workspace_size));
  blas->stream = stream;
  return TY_OK;
}

static cudaDataType data_type(ty_dtype dtype) {
  return dtype == TY_FLOAT64   ? CUDA_R_64F
         : dtype == TY_FLOAT32 ? CUDA_R_32F
         : dtype == TY_FLOAT16 ? CUDA_R_16F
                               : CUDA_R_16BF;
}

/* cuBLAS is column-major, so it sees each matrix's transpose, and is asked for cT = bT aT. */
static ty_status multiply(const gpu_vendors *vendors, void *stream, const gpu_product *p) {
  TY_TRY(use_stream(vendors->cublas, stream));
  cublasHandle_t handle = vendors->cublas->handle;
  const gpu_matrix *a = &p->a, *b = &p->b, *c = &p->c;
  cublasOperation_t on_a = a->is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    on_b = b->is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const void *alpha = gpu_vendor_factor(p->dtype, true), *beta = gpu_vendor_factor(p->dtype, p->accumulates);
  cudaDataType type = data_type(p->dtype);
  cublasComputeType_t compute = p->dtype == TY_FLOAT64                           ? CUBLAS_COMPUTE_64F
                                : p->dtype == TY_FLOAT32 && vendors->allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                                 : CUBLAS_COMPUTE_32F;
  int m = (int)p->columns, n = (int)p->rows, k = (int)p->depth;
  if (p->batch == 1)
    return CUBLAS(cublasGemmEx, handle, on_b, on_a, m, n, k, alpha, b->data, type, (int)b->leading, a->data, type,
                  (int)a->leading, beta, c->data, type, (int)c->leading, compute, CUBLAS_GEMM_DEFAULT);
  return CUBLAS(cublasGemmStridedBatchedEx, handle, on_b, on_a, m, n, k, alpha, b->data, type, (int)b->leading,
                b->batch_stride, a->data, type, (int)a->leading, a->batch_stride, beta, c->data, type, (int)c->leading,
                c->batch_stride, (int)p->batch, compute, CUBLAS_GEMM_DEFAULT);
}

ty_status gpu_multiply(const ty_launch *launch, const gpu_product *product) {
  gpu_vendors *vendors;
  TY_TRY(gpu_lock_vendors(launch, &vendors));
  return gpu_unlock_vendors(launch, multiply(vendors, launch->stream, product));
}
