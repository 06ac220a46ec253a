/* What the handles and descriptors of the double of cuDNN hold. A descriptor that has not been set is all zeros. */
#ifndef DOUBLE_CUDNN_OBJECTS_H
#define DOUBLE_CUDNN_OBJECTS_H

#include "elements.h"

#include <cudnn.h>

struct cudnnContext {
  cudaStream_t stream;
};

/* Packed, as NCHW or KCRS. */
typedef struct array {
  cudaDataType type;
  int64_t dims[4];
} array;

struct cudnnTensorStruct {
  array array;
};

struct cudnnFilterStruct {
  array array;
};

typedef struct cudnnConvolutionStruct {
  int64_t pad[2], stride[2], dilation[2], groups;
  cudnnConvolutionMode_t mode;
  cudnnDataType_t compute;
  cudnnMathType_t math;
} window;

static inline int64_t count_of(const array *a) { return a->dims[0] * a->dims[1] * a->dims[2] * a->dims[3]; }

#endif
