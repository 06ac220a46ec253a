/* Convolution by cuDNN. An algorithm comes from its heuristics and not from timing, so every run makes the same choice.
 */
#include "vendors.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>

/* clang-format off */
#define CUDNN_FUNCTIONS(X) \
  X(cudnnCreate) X(cudnnDestroy) X(cudnnGetErrorString) X(cudnnSetStream) \
  X(cudnnCreateTensorDescriptor) X(cudnnSetTensor4dDescriptor) X(cudnnDestroyTensorDescriptor) \
  X(cudnnCreateFilterDescriptor) X(cudnnSetFilter4dDescriptor) X(cudnnDestroyFilterDescriptor) \
  X(cudnnCreateConvolutionDescriptor) X(cudnnSetConvolution2dDescriptor) X(cudnnSetConvolutionGroupCount) \
  X(cudnnSetConvolutionMathType) X(cudnnDestroyConvolutionDescriptor) \
  X(cudnnGetConvolutionForwardAlgorithm_v7) X(cudnnGetConvolutionForwardWorkspaceSize) X(cudnnConvolutionForward) \
  X(cudnnGetConvolutionBackwardDataAlgorithm_v7) X(cudnnGetConvolutionBackwardDataWorkspaceSize) \
  X(cudnnConvolutionBackwardData) \
  X(cudnnGetConvolutionBackwardFilterAlgorithm_v7) X(cudnnGetConvolutionBackwardFilterWorkspaceSize) \
  X(cudnnConvolutionBackwardFilter)
/* clang-format on */

struct cudnn {
  CUDNN_FUNCTIONS(GPU_AS_FIELD)
};
GPU_DEFINE_LIBRARY(cudnn, CUDNN_FUNCTIONS, "cuDNN", "libcudnn.so." GPU_TEXT(CUDNN_MAJOR));

#define CUDNN(function, ...) check(cudnn.function(__VA_ARGS__), #function)

static ty_status check(cudnnStatus_t result, const char *function) {
  return result == CUDNN_STATUS_SUCCESS ? TY_OK
                                        : ty_fail(TY_INTERNAL, "%s: %s", function, cudnn.cudnnGetErrorString(result));
}

enum { PLAN_CHAINS = 256, MOST_RANKED = 16, MOST_WORKSPACE = 256 << 20, DECLINED = -1 };

/* The algorithms that add up the products themselves, in a fixed order. The others use atomics, or transforms
 * (Fourier's and Winograd's) that lose precision and spread a NaN to its neighbours. */
static const unsigned acceptable[] = {
    [GPU_SMALL] = 1 << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM |
                  1 << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM | 1 << CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
    [GPU_LARGE] = 1 << CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
    [GPU_WEIGHT] = 1 << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
};

typedef struct gpu_cudnn_plan {
  struct gpu_cudnn_plan *next;
  gpu_conv conv;
  cudnnTensorDescriptor_t large, small;
  cudnnFilterDescriptor_t weight;
  cudnnConvolutionDescriptor_t window;
  int algorithm;
  size_t workspace_size;
} plan;

typedef struct gpu_cudnn {
  cudnnHandle_t handle;
  void *stream; /* the one that the handle was last given */
  plan *plans[PLAN_CHAINS];
} gpu_cudnn;

_Static_assert(sizeof(gpu_conv) == 2 * sizeof(int) + 13 * sizeof(int64_t) + 2 * sizeof(ty_window_axis), "no padding");

/* ---- Planning ---- */

/* cuDNN counts in int, and pads both ends alike. That will do for other padding if the window has the same places. */
static bool is_expressible(const gpu_conv *conv) {
  for (int i = 0; i < 3; i++)
    if (conv->dims[i][0] * conv->dims[i][1] * conv->dims[i][2] * conv->dims[i][3] > INT32_MAX) return false;
  for (int axis = 0; axis < 2; axis++) {
    const ty_window_axis *w = &conv->window[axis];
    int64_t padded = conv->dims[GPU_LARGE][2 + axis] + 2 * w->before, room = padded - (w->size - 1) * w->dilation - 1;
    if (padded > INT32_MAX || room < 0 || room / w->stride + 1 != conv->dims[GPU_SMALL][2 + axis]) return false;
  }
  return true;
}

#define FOUR(dims) (int)(dims)[0], (int)(dims)[1], (int)(dims)[2], (int)(dims)[3]

static ty_status describe_operands(plan *p) {
  ty_dtype dtype = p->conv.dtype;
  cudnnDataType_t type = dtype == TY_FLOAT64   ? CUDNN_DATA_DOUBLE
                         : dtype == TY_FLOAT32 ? CUDNN_DATA_FLOAT
                         : dtype == TY_FLOAT16 ? CUDNN_DATA_HALF
                                               : CUDNN_DATA_BFLOAT16;
  TY_TRY(CUDNN(cudnnCreateTensorDescriptor, &p->large));
  TY_TRY(CUDNN(cudnnCreateTensorDescriptor, &p->small));
  TY_TRY(CUDNN(cudnnCreateFilterDescriptor, &p->weight));
  TY_TRY(CUDNN(cudnnSetTensor4dDescriptor, p->large, CUDNN_TENSOR_NCHW, type, FOUR(p->conv.dims[GPU_LARGE])));
  TY_TRY(CUDNN(cudnnSetTensor4dDescriptor, p->small, CUDNN_TENSOR_NCHW, type, FOUR(p->conv.dims[GPU_SMALL])));
  return CUDNN(cudnnSetFilter4dDescriptor, p->weight, type, CUDNN_TENSOR_NCHW, FOUR(p->conv.dims[GPU_WEIGHT]));
}

/* The default kind of math would let float32 be TF32. */
static ty_status describe_window(plan *p, bool allows_tf32) {
  const ty_window_axis *y = &p->conv.window[0], *x = &p->conv.window[1];
  ty_dtype dtype = p->conv.dtype;
  TY_TRY(CUDNN(cudnnCreateConvolutionDescriptor, &p->window));
  TY_TRY(CUDNN(cudnnSetConvolution2dDescriptor, p->window, (int)y->before, (int)x->before, (int)y->stride,
               (int)x->stride, (int)y->dilation, (int)x->dilation, CUDNN_CROSS_CORRELATION,
               dtype == TY_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
  TY_TRY(CUDNN(cudnnSetConvolutionGroupCount, p->window, (int)p->conv.groups));
  return CUDNN(cudnnSetConvolutionMathType, p->window,
               ty_dtype_size(dtype) < sizeof(float)  ? CUDNN_TENSOR_OP_MATH
               : dtype == TY_FLOAT32 && !allows_tf32 ? CUDNN_FMA_MATH
                                                     : CUDNN_DEFAULT_MATH);
}

/* The three families of functions differ only in their names and in the order of the descriptors. */
#define DEFINE_CHOOSER(name, Family, ranking, ...)                                                                   \
  static void name(cudnnHandle_t handle, plan *p) {                                                                  \
    ranking ranked[MOST_RANKED];                                                                                     \
    int count = 0;                                                                                                   \
    if (cudnn.cudnnGetConvolution##Family##Algorithm_v7(handle, __VA_ARGS__, MOST_RANKED, &count, ranked)) return;   \
    for (int i = 0; i < count && p->algorithm == DECLINED; i++) {                                                    \
      if (ranked[i].status || !(acceptable[p->conv.unknown] >> ranked[i].algo & 1)) continue;                        \
      if (cudnn.cudnnGetConvolution##Family##WorkspaceSize(handle, __VA_ARGS__, ranked[i].algo, &p->workspace_size)) \
        continue;                                                                                                    \
      if (p->workspace_size <= MOST_WORKSPACE) p->algorithm = (int)ranked[i].algo;                                   \
    }                                                                                                                \
  }
DEFINE_CHOOSER(choose_for_small, Forward, cudnnConvolutionFwdAlgoPerf_t, p->large, p->weight, p->window, p->small)
DEFINE_CHOOSER(choose_for_large, BackwardData, cudnnConvolutionBwdDataAlgoPerf_t, p->weight, p->small, p->window,
               p->large)
DEFINE_CHOOSER(choose_for_weight, BackwardFilter, cudnnConvolutionBwdFilterAlgoPerf_t, p->large, p->small, p->window,
               p->weight)

static ty_status find_plan(ty_runtime *rt, const gpu_vendors *vendors, const gpu_conv *conv, const plan **out) {
  plan **chain = &vendors->cudnn->plans[ty_hash_bytes(TY_HASH_START, conv, sizeof *conv) % PLAN_CHAINS], *p = *chain;
  while (p && memcmp(&p->conv, conv, sizeof *conv) != 0) p = p->next;
  if (!p) {
    if (!(p = ty_allocate(rt, sizeof *p))) return TY_OUT_OF_MEMORY;
    *p = (plan){*chain, *conv, .algorithm = DECLINED};
    *chain = p;
    void (*const choosers[])(cudnnHandle_t, plan *) = {choose_for_large, choose_for_weight, choose_for_small};
    if (describe_operands(p) == TY_OK && describe_window(p, vendors->allows_tf32) == TY_OK)
      choosers[conv->unknown](vendors->cudnn->handle, p);
  }
  if (p->algorithm != DECLINED) *out = p;
  return TY_OK;
}

/* A cuDNN that is missing, or cannot work with this device, is not tried again. */
static ty_status open_cudnn(ty_runtime *rt, gpu_vendors *vendors) {
  gpu_cudnn *dnn = ty_allocate(rt, sizeof *dnn);
  if (!dnn) return TY_OUT_OF_MEMORY;
  *dnn = (gpu_cudnn){0};
  vendors->allows_cudnn = gpu_library_open(&cudnn_library) == TY_OK && CUDNN(cudnnCreate, &dnn->handle) == TY_OK;
  if (vendors->allows_cudnn) vendors->cudnn = dnn;
  else ty_free(dnn);
  return TY_OK;
}

ty_status gpu_prepare_cudnn(ty_launch *launch, const gpu_conv *conv, const plan **out) {
  ty_runtime *rt = ((const gpu *)launch->device)->runtime;
  gpu_vendors *vendors;
  *out = NULL;
  if (!is_expressible(conv)) return TY_OK;
  TY_TRY(gpu_lock_vendors(launch, &vendors));
  ty_status status = vendors->allows_cudnn && !vendors->cudnn ? open_cudnn(rt, vendors) : TY_OK;
  if (vendors->cudnn) status = find_plan(rt, vendors, conv, out);
  if (*out) gpu_claim_scratch(launch, (int64_t)(*out)->workspace_size, 1);
  return gpu_unlock_vendors(launch, status);
}

/* ---- Running ---- */

static ty_status convolve(gpu_cudnn *dnn, const ty_launch *launch, const plan *p, void *const *data, bool accumulates) {
  if (dnn->stream != launch->stream) TY_TRY(CUDNN(cudnnSetStream, dnn->handle, launch->stream));
  dnn->stream = launch->stream;
  const void *alpha = gpu_vendor_factor(p->conv.dtype, true), *beta = gpu_vendor_factor(p->conv.dtype, accumulates);
  if (p->conv.unknown == GPU_SMALL)
    return CUDNN(cudnnConvolutionForward, dnn->handle, alpha, p->large, data[GPU_LARGE], p->weight, data[GPU_WEIGHT],
                 p->window, p->algorithm, launch->scratch, p->workspace_size, beta, p->small, data[GPU_SMALL]);
  if (p->conv.unknown == GPU_LARGE)
    return CUDNN(cudnnConvolutionBackwardData, dnn->handle, alpha, p->weight, data[GPU_WEIGHT], p->small,
                 data[GPU_SMALL], p->window, p->algorithm, launch->scratch, p->workspace_size, beta, p->large,
                 data[GPU_LARGE]);
  return CUDNN(cudnnConvolutionBackwardFilter, dnn->handle, alpha, p->large, data[GPU_LARGE], p->small, data[GPU_SMALL],
               p->window, p->algorithm, launch->scratch, p->workspace_size, beta, p->weight, data[GPU_WEIGHT]);
}

ty_status gpu_run_cudnn(const ty_launch *launch, const plan *p, void *const operands[3], bool accumulates) {
  gpu_vendors *vendors;
  TY_TRY(gpu_lock_vendors(launch, &vendors));
  return gpu_unlock_vendors(launch, convolve(vendors->cudnn, launch, p, operands, accumulates));
}

void gpu_free_cudnn(gpu_cudnn *dnn) {
  if (!dnn) return;
  for (int i = 0; i < PLAN_CHAINS; i++) {
    for (plan *p = dnn->plans[i], *next; p; p = next) {
      next = p->next;
      if (p->window) cudnn.cudnnDestroyConvolutionDescriptor(p->window);
      if (p->weight) cudnn.cudnnDestroyFilterDescriptor(p->weight);
      if (p->small) cudnn.cudnnDestroyTensorDescriptor(p->small);
      if (p->large) cudnn.cudnnDestroyTensorDescriptor(p->large);
      ty_free(p);
    }
  }
  cudnn.cudnnDestroy(dnn->handle);
  ty_free(dnn);
}

#else /* Without cuDNN's header there is never a plan. */

ty_status gpu_prepare_cudnn(ty_launch *launch, const gpu_conv *conv, const struct gpu_cudnn_plan **out) {
  (void)launch, (void)conv;
  *out = NULL;
  return TY_OK;
}

ty_status gpu_run_cudnn(const ty_launch *launch, const struct gpu_cudnn_plan *plan, void *const operands[3],
                        bool accumulates) {
  (void)launch, (void)plan, (void)operands, (void)accumulates;
  return ty_fail(TY_INTERNAL, "this build has no cuDNN");
}

void gpu_free_cudnn(struct gpu_cudnn *dnn) { (void)dnn; }

#endif
