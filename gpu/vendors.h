/* cuBLAS and cuDNN. Each is opened, and its handle made, when a kernel first prepares to use it. */
#ifndef GPU_VENDORS_H
#define GPU_VENDORS_H

#include "gpu.h"

/* ---- vendors.c ---- */

typedef struct gpu_vendors {
  bool allows_tf32, allows_cudnn; /* from the environment */
  struct gpu_cublas *cublas;
  struct gpu_cudnn *cudnn;
} gpu_vendors;

/* Takes the device's vendor_lock, unless it fails; and gives it back, passing a status through. */
ty_status gpu_lock_vendors(const ty_launch *launch, gpu_vendors **out);
ty_status gpu_unlock_vendors(const ty_launch *launch, ty_status status);

/* What both libraries multiply by: a double for float64, and otherwise a float. */
const void *gpu_vendor_factor(ty_dtype dtype, bool is_one);

/* ---- cublas.c ---- */

/* Rows are `leading` elements apart, or columns are if it is transposed. The next of its batch is `batch_stride` on. */
typedef struct gpu_matrix {
  void *data;
  int64_t leading, batch_stride;
  bool is_transposed;
} gpu_matrix;

/* c = a b, or c += a b, for each of a batch. No length is 0 or past INT32_MAX, and c is not transposed. */
typedef struct gpu_product {
  ty_dtype dtype;
  int64_t rows, columns, depth, batch;
  gpu_matrix a, b, c;
  bool accumulates;
} gpu_product;

ty_status gpu_prepare_cublas(const ty_launch *launch);
ty_status gpu_multiply(const ty_launch *launch, const gpu_product *product);
void gpu_free_cublas(struct gpu_cublas *blas);

/* ---- cudnn.c ---- */

/* A convolution takes the large image and the weight to the small image. Each op solves for one of the three. */
typedef enum gpu_conv_operand { GPU_LARGE, GPU_WEIGHT, GPU_SMALL } gpu_conv_operand;

/* It is compared as bytes, so it has no padding. */
typedef struct gpu_conv {
  ty_dtype dtype;
  gpu_conv_operand unknown;
  int64_t groups, dims[3][4];
  ty_window_axis window[2];
} gpu_conv;

struct gpu_cudnn_plan;

/* Claims scratch space for a plan that lasts as long as the device. It is null if cuDNN is absent or declines. */
ty_status gpu_prepare_cudnn(ty_launch *launch, const gpu_conv *conv, const struct gpu_cudnn_plan **out);
ty_status gpu_run_cudnn(const ty_launch *launch, const struct gpu_cudnn_plan *plan, void *const operands[3],
                        bool accumulates);
void gpu_free_cudnn(struct gpu_cudnn *dnn);

#endif
