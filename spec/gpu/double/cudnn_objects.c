/* The handles and descriptors of the double of cuDNN. */
#include "cudnn_objects.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */
#define DEFINE_LIFETIME(Name, type)                                 \
  cudnnStatus_t cudnnCreate##Name(type *out) {                      \
    REQUIRE(out);                                                   \
    *out = calloc(1, sizeof **out);                                 \
    return *out ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_ALLOC_FAILED; \
  }                                                                 \
  cudnnStatus_t cudnnDestroy##Name(type object) {                   \
    REQUIRE(object);                                                \
    free(object);                                                   \
    return CUDNN_STATUS_SUCCESS;                                    \
  }
DEFINE_LIFETIME(, cudnnHandle_t)
DEFINE_LIFETIME(TensorDescriptor, cudnnTensorDescriptor_t)
DEFINE_LIFETIME(FilterDescriptor, cudnnFilterDescriptor_t)
DEFINE_LIFETIME(ConvolutionDescriptor, cudnnConvolutionDescriptor_t)
/* NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */

const char *cudnnGetErrorString(cudnnStatus_t status) { return status ? "a failure of the double" : "success"; }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  REQUIRE(handle);
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

/* The manual limits a tensor to 2 Giga-elements. */
static cudnnStatus_t set_array(array *a, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  REQUIRE(format == CUDNN_TENSOR_NCHW && n > 0 && c > 0 && h > 0 && w > 0);
  REQUIRE(type == CUDNN_DATA_DOUBLE || type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF ||
          type == CUDNN_DATA_BFLOAT16);
  if ((double)n * c * h * w > INT32_MAX) return CUDNN_STATUS_NOT_SUPPORTED;
  static const cudaDataType types[] = {[CUDNN_DATA_DOUBLE] = CUDA_R_64F,
                                       [CUDNN_DATA_FLOAT] = CUDA_R_32F,
                                       [CUDNN_DATA_HALF] = CUDA_R_16F,
                                       [CUDNN_DATA_BFLOAT16] = CUDA_R_16BF};
  *a = (array){types[type], {n, c, h, w}};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensorDesc, cudnnTensorFormat_t format,
                                         cudnnDataType_t dataType, int n, int c, int h, int w) {
  REQUIRE(tensorDesc);
  return set_array(&tensorDesc->array, format, dataType, n, c, h, w);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filterDesc, cudnnDataType_t dataType,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  REQUIRE(filterDesc);
  return set_array(&filterDesc->array, format, dataType, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convDesc, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
  REQUIRE(convDesc && pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0 && dilation_h > 0 && dilation_w > 0);
  REQUIRE(mode == CUDNN_CONVOLUTION || mode == CUDNN_CROSS_CORRELATION);
  *convDesc = (window){{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, 1, mode, computeType, CUDNN_DEFAULT_MATH};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
  REQUIRE(convDesc && groupCount > 0);
  convDesc->groups = groupCount;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc, cudnnMathType_t mathType) {
  REQUIRE(convDesc && mathType <= CUDNN_FMA_MATH);
  convDesc->math = mathType;
  return CUDNN_STATUS_SUCCESS;
}
