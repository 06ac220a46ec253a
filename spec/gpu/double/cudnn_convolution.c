/* The convolutions of the double of cuDNN. Its heuristics rank the least welcome algorithms first: one that is not
 * deterministic gives different last bits on each call, and one that works by a transform loses precision. */
#include "cudnn_objects.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The operands of y = conv(x, w). Each of the three functions computes one of them, or its gradient. */
typedef enum role { X, W, Y } role;

typedef struct algorithm {
  int number;
  bool varies, transforms, dilates;
  size_t workspace_size;
} algorithm;

enum { RANKED = 3 };
static const algorithm algorithms[3][RANKED] = {
    [Y] = {{CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, .transforms = true, .workspace_size = 3000},
           {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, .workspace_size = 1000},
           {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, .dilates = true}},
    [X] = {{CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, .transforms = true, .workspace_size = 3000},
           {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, .varies = true, .dilates = true},
           {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, .workspace_size = 1000}},
    [W] = {{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, .transforms = true, .workspace_size = 3000},
           {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, .varies = true, .dilates = true},
           {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, .workspace_size = 1000}},
};

typedef struct job {
  role result;
  array arrays[3];
  window window;
  const algorithm *algorithm;
  const void *data[3];
  void *workspace;
  double alpha, beta;
} job;

static job describe(cudnnHandle_t handle, role result, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
                    cudnnTensorDescriptor_t yDesc, const window *conv) {
  REQUIRE(handle && xDesc && wDesc && yDesc && conv && conv->groups > 0);
  const array *x = &xDesc->array, *w = &wDesc->array, *y = &yDesc->array;
  REQUIRE(count_of(x) && count_of(w) && count_of(y) && x->type == w->type && x->type == y->type);
  REQUIRE(conv->compute == (x->type == CUDA_R_64F ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
  REQUIRE(x->dims[0] == y->dims[0] && x->dims[1] == w->dims[1] * conv->groups);
  REQUIRE(y->dims[1] == w->dims[0] && w->dims[0] % conv->groups == 0);
  for (int i = 0; i < 2; i++) {
    int64_t room = x->dims[2 + i] + 2 * conv->pad[i] - ((w->dims[2 + i] - 1) * conv->dilation[i] + 1);
    REQUIRE(room >= 0 && y->dims[2 + i] == 1 + room / conv->stride[i]);
  }
  return (job){result, {*x, *w, *y}, .window = *conv};
}

static cudnnStatus_t choose(job *j, int number) {
  bool is_dilated = j->window.dilation[0] > 1 || j->window.dilation[1] > 1;
  for (const algorithm *a = algorithms[j->result]; a < algorithms[j->result] + RANKED; a++)
    if (a->number == number && (a->dilates || !is_dilated)) return j->algorithm = a, CUDNN_STATUS_SUCCESS;
  return CUDNN_STATUS_NOT_SUPPORTED;
}

/* ---- The arithmetic ---- */

static int64_t offset_of(const array *a, int64_t i, int64_t j, int64_t k, int64_t l) {
  return ((i * a->dims[1] + j) * a->dims[2] + k) * a->dims[3] + l;
}

/* Adds the terms x[n, c, p u + r d - pad, q v + s e - pad] w[k, c, r, s] y[n, k, p, q] that one element of y has, each
 * without the result's factor, to that factor's sum. */
static void add_terms(const job *j, double *sums, int64_t n, int64_t k, int64_t p, int64_t q) {
  const array *x = &j->arrays[X], *w = &j->arrays[W];
  const window *conv = &j->window;
  role first = (j->result + 1) % 3, second = (j->result + 2) % 3;
  bool as_tf32 = conv->math != CUDNN_FMA_MATH || j->algorithm->transforms;
  int64_t first_channel = k / (w->dims[0] / conv->groups) * w->dims[1], taps = w->dims[2] * w->dims[3];
  for (int64_t tap = 0; tap < taps; tap++) {
    int64_t place = conv->mode == CUDNN_CONVOLUTION ? taps - 1 - tap : tap;
    int64_t row = p * conv->stride[0] + place / w->dims[3] * conv->dilation[0] - conv->pad[0];
    int64_t column = q * conv->stride[1] + place % w->dims[3] * conv->dilation[1] - conv->pad[1];
    if (row < 0 || row >= x->dims[2] || column < 0 || column >= x->dims[3]) continue;
    for (int64_t c = 0; c < w->dims[1]; c++) {
      int64_t at[] = {offset_of(x, n, first_channel + c, row, column), offset_of(w, k, c, 0, tap),
                      offset_of(&j->arrays[Y], n, k, p, q)};
      sums[at[j->result]] += load_element(j->data[first], x->type, at[first], as_tf32) *
                             load_element(j->data[second], x->type, at[second], as_tf32);
    }
  }
}

static void run_job(const void *arguments) {
  static atomic_int runs;
  const job *j = arguments;
  const array *y = &j->arrays[Y], *result = &j->arrays[j->result];
  double *sums = calloc((size_t)count_of(result), sizeof *sums);
  REQUIRE(sums);
  if (j->algorithm->workspace_size) memset(j->workspace, 0xff, j->algorithm->workspace_size);
  for (int64_t plane = 0; plane < y->dims[0] * y->dims[1]; plane++)
    for (int64_t p = 0; p < y->dims[2]; p++)
      for (int64_t q = 0; q < y->dims[3]; q++) add_terms(j, sums, plane / y->dims[1], plane % y->dims[1], p, q);
  double alpha = j->alpha * (j->algorithm->varies ? 1 + 1e-7 * (runs++ % 7) : 1);
  for (int64_t i = 0; i < count_of(result); i++)
    blend_element((void *)j->data[j->result], result->type, i, alpha * sums[i], j->beta);
  free(sums);
}

static cudnnStatus_t enqueue(cudnnHandle_t handle, job j, int number, const void *const data[3], const void *alpha,
                             const void *beta, void *workspace, size_t workspace_size) {
  if (choose(&j, number) != CUDNN_STATUS_SUCCESS) return CUDNN_STATUS_NOT_SUPPORTED;
  REQUIRE(alpha && beta && workspace_size >= j.algorithm->workspace_size);
  REQUIRE(workspace_size == 0 || ((uintptr_t)workspace % 16 == 0 && double_is_device_range(workspace, workspace_size)));
  for (role i = X; i <= Y; i++) {
    REQUIRE(holds_elements(data[i], j.arrays[i].type, count_of(&j.arrays[i])));
    REQUIRE((uintptr_t)data[i] % 4 == 0); /* even for 16-bit floats, say the release notes */
    REQUIRE(i == j.result || data[i] != data[j.result]);
    j.data[i] = data[i];
  }
  bool is_double = j.arrays->type == CUDA_R_64F;
  j.workspace = workspace, j.alpha = load_factor(alpha, is_double), j.beta = load_factor(beta, is_double);
  double_counts.cudnn_calls++;
  double_enqueue(handle->stream, run_job, &j, sizeof j);
  return CUDNN_STATUS_SUCCESS;
}

/* ---- The functions ---- */

/* The two questions about a family of algorithms. The last arguments are its descriptors x, w, y and conv, in order. */
#define DEFINE_QUERIES(Family, Short, result, ...)                                                                    \
  cudnnStatus_t cudnnGetConvolution##Family##Algorithm_v7(                                                            \
      cudnnHandle_t handle, __VA_ARGS__, int requested, int *returned, cudnnConvolution##Short##AlgoPerf_t *ranked) { \
    job j = describe(handle, result, x, w, y, conv);                                                                  \
    REQUIRE(requested > 0 && returned && ranked);                                                                     \
    for (*returned = 0; *returned < requested && *returned < RANKED; ++*returned) {                                   \
      const algorithm *a = &algorithms[result][*returned];                                                            \
      ranked[*returned] = (cudnnConvolution##Short##AlgoPerf_t){                                                      \
          a->number, choose(&j, a->number), -1, a->workspace_size, !a->varies, conv->math, {0}};                      \
    }                                                                                                                 \
    return CUDNN_STATUS_SUCCESS;                                                                                      \
  }                                                                                                                   \
  cudnnStatus_t cudnnGetConvolution##Family##WorkspaceSize(cudnnHandle_t handle, __VA_ARGS__,                         \
                                                           cudnnConvolution##Short##Algo_t algo, size_t *size) {      \
    job j = describe(handle, result, x, w, y, conv);                                                                  \
    REQUIRE(size);                                                                                                    \
    if (choose(&j, (int)algo) != CUDNN_STATUS_SUCCESS) return CUDNN_STATUS_NOT_SUPPORTED;                             \
    *size = j.algorithm->workspace_size;                                                                              \
    return CUDNN_STATUS_SUCCESS;                                                                                      \
  }
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
DEFINE_QUERIES(Forward, Fwd, Y, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, window *conv,
               cudnnTensorDescriptor_t y)
DEFINE_QUERIES(BackwardData, BwdData, X, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y, window *conv,
               cudnnTensorDescriptor_t x)
DEFINE_QUERIES(BackwardFilter, BwdFilter, W, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y, window *conv,
               cudnnFilterDescriptor_t w)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xDesc,
                                      const void *x, cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void *workSpace, size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
  return enqueue(handle, describe(handle, Y, xDesc, wDesc, yDesc, convDesc), (int)algo, (const void *[]){x, w, y},
                 alpha, beta, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, cudnnFilterDescriptor_t wDesc,
                                           const void *w, cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionBwdDataAlgo_t algo,
                                           void *workSpace, size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
  return enqueue(handle, describe(handle, X, dxDesc, wDesc, dyDesc, convDesc), (int)algo, (const void *[]){dx, w, dy},
                 alpha, beta, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xDesc,
                                             const void *x, cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
  return enqueue(handle, describe(handle, W, xDesc, dwDesc, dyDesc, convDesc), (int)algo, (const void *[]){x, dw, dy},
                 alpha, beta, workSpace, workSpaceSizeInBytes);
}
