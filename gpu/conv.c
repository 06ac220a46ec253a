/* The three convolution ops, by cuDNN if it takes them. Otherwise a stretch of pixels at a time is laid out as a matrix
 * of patches and a matrix of pixels, which the weight relates by a product for each group: pixels = weight patches. */
#include "math_ops.h"
#include "vendors.h"

#include "kernels/conv.h"

enum { BIAS = 2, SCRATCH_PER_PROCESSOR = 512 << 10, CUDNN_ALIGNMENT = 4 };

typedef struct state {
  gpu_conv conv;
  enum { BIAS_ALONE, CUDNN, PATCHES } method;
  const struct gpu_cudnn_plan *plan;
  CUfunction spread_bias, on_patches, on_pixels;
  int64_t patch_rows, columns, stretch; /* how many columns there are, and how many are taken at once */
  size_t pixels_offset, copy_offsets[BIAS];
} state;

static const ty_layout *layout_of(const ty_launch *launch, gpu_conv_operand unknown, gpu_conv_operand operand) {
  if (operand == unknown) return launch->outputs;
  return &launch->inputs[operand == GPU_WEIGHT || (operand == GPU_SMALL && unknown == GPU_WEIGHT)];
}

static ty_status find_kernel(const ty_launch *launch, CUfunction *out, const char *name) {
  return gpu_kernel(launch, out, "conv.cu", name, "T=%s", ty_dtype_name(launch->outputs->dtype));
}

/* ---- Preparing ---- */

static ty_status describe(ty_launch *launch, gpu_conv *conv) {
  conv->unknown = gpu_launch_is(launch, "conv2d")             ? GPU_SMALL
                  : gpu_launch_is(launch, "conv_transpose2d") ? GPU_LARGE
                                                              : GPU_WEIGHT;
  int operands = conv->unknown == GPU_WEIGHT ? BIAS : BIAS + 1;
  conv->dtype = gpu_unify_dtypes(launch, operands);
  for (int slot = 0; slot < operands; slot++) ty_layout_pack(&launch->inputs[slot]);
  conv->groups = TY_ATTR(launch, "groups").integer;
  for (gpu_conv_operand i = GPU_LARGE; i <= GPU_SMALL; i++)
    memcpy(conv->dims[i], layout_of(launch, conv->unknown, i)->shape.dims, sizeof conv->dims[i]);
  TY_TRY(ty_window_read(launch->op, launch->attrs, conv->window));
  for (int axis = 0; axis < 2; axis++) conv->window[axis].size = conv->dims[GPU_WEIGHT][2 + axis];
  return TY_OK;
}

/* Sums go on from one stretch to the next, so 16-bit floats are widened, and rounded once at the end. */
static ty_status prepare_patches(ty_launch *launch, state *s) {
  gpu_conv *conv = &s->conv;
  const int64_t *small = conv->dims[GPU_SMALL];
  if (conv->dtype != TY_FLOAT64) launch->outputs->dtype = TY_FLOAT32;
  conv->dtype = gpu_unify_dtypes(launch, conv->unknown == GPU_WEIGHT ? BIAS : BIAS + 1);
  s->patch_rows = conv->dims[GPU_LARGE][1] * conv->window[0].size * conv->window[1].size;
  if ((s->patch_rows | small[1]) > INT32_MAX) return TY_INVALID("the weight is too large for cuBLAS");
  size_t width = ty_dtype_size(conv->dtype);
  s->columns = small[0] * small[2] * small[3];
  int64_t room = (int64_t)(SCRATCH_PER_PROCESSOR / width) * ((const gpu *)launch->device)->processors;
  s->stretch = gpu_clamp(room / (s->patch_rows + small[1]), 1, s->columns);
  gpu_claim_scratch(launch, s->patch_rows * s->stretch, width);
  s->pixels_offset = gpu_claim_scratch(launch, small[1] * s->stretch, width);
  TY_TRY(find_kernel(launch, &s->on_patches, conv->unknown == GPU_LARGE ? "add_patches" : "gather_patches"));
  TY_TRY(find_kernel(launch, &s->on_pixels, conv->unknown == GPU_SMALL ? "scatter_pixels" : "gather_pixels"));
  return gpu_prepare_cublas(launch);
}

/* A view of 16-bit floats may start where cuDNN cannot read, which only a run can tell. */
static void claim_aligned_copies(ty_launch *launch, state *s) {
  size_t width = ty_dtype_size(s->conv.dtype);
  for (int slot = 0; slot < BIAS && width < CUDNN_ALIGNMENT; slot++)
    s->copy_offsets[slot] = gpu_claim_scratch(launch, ty_shape_count(&launch->inputs[slot].shape), width);
}

static const ty_layout *bias_of(const ty_launch *launch, const state *s) {
  return s->conv.unknown != GPU_WEIGHT && launch->inputs[BIAS].dtype != TY_NO_DTYPE ? &launch->inputs[BIAS] : NULL;
}

/* Whether the result is filled with the bias, or with zeros, and then added to. */
static bool starts_as_bias(const ty_launch *launch, const state *s) {
  return s->method == CUDNN ? bias_of(launch, s) != NULL : s->method == BIAS_ALONE || s->conv.unknown == GPU_LARGE;
}

static ty_status prepare(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  TY_TRY(describe(launch, &s->conv));
  s->method = BIAS_ALONE;
  if (ty_shape_count(&launch->inputs[0].shape) && ty_shape_count(&launch->inputs[1].shape) &&
      ty_shape_count(&launch->outputs->shape)) {
    TY_TRY(gpu_prepare_cudnn(launch, &s->conv, &s->plan));
    s->method = s->plan ? CUDNN : PATCHES;
  }
  if (s->method == CUDNN) claim_aligned_copies(launch, s);
  if (s->method == PATCHES) TY_TRY(prepare_patches(launch, s));
  return starts_as_bias(launch, s) ? find_kernel(launch, &s->spread_bias, "spread_bias") : TY_OK;
}

/* ---- Running ---- */

static conv_axis axis_of(const gpu_conv *conv, int axis) {
  const ty_window_axis *window = &conv->window[axis];
  return (conv_axis){gpu_divider_of(conv->dims[GPU_LARGE][2 + axis]),
                     gpu_divider_of(conv->dims[GPU_SMALL][2 + axis]),
                     gpu_divider_of(window->size),
                     gpu_divider_of(window->stride),
                     window->dilation,
                     window->before};
}

/* Finds the part of the large images that a stretch touches, and gives its count of elements. */
static int64_t find_reach(conv_params *p) {
  const conv_axis *y = &p->y;
  int64_t first = p->first_column / p->x.small.value,
          last = (p->first_column + p->columns.value - 1) / p->x.small.value;
  p->first_image = first / y->small.value;
  int64_t images = last / y->small.value - p->first_image + 1, bottom = y->large.value;
  p->top = 0;
  if (images == 1) {
    int64_t span = (y->size.value - 1) * y->dilation + 1;
    p->top = gpu_clamp(first % y->small.value * y->stride.value - y->before, 0, bottom);
    bottom = gpu_clamp(last % y->small.value * y->stride.value - y->before + span, p->top, bottom);
  }
  p->rows = gpu_divider_of(bottom - p->top);
  return images * p->channels.value * (bottom - p->top) * p->x.large.value;
}

static ty_status move_patches(const ty_launch *launch, const state *s, conv_params p, void *large) {
  p.image = large, p.matrix = launch->scratch, p.channels = gpu_divider_of(s->conv.dims[GPU_LARGE][1]);
  p.count = s->conv.unknown == GPU_LARGE ? find_reach(&p) : s->patch_rows * p.columns.value;
  return GPU_LAUNCH(launch, s->on_patches, gpu_blocks_for(p.count), p);
}

static ty_status move_pixels(const ty_launch *launch, const state *s, conv_params p, void *small) {
  p.image = small, p.matrix = (char *)launch->scratch + s->pixels_offset;
  p.channels = gpu_divider_of(s->conv.dims[GPU_SMALL][1]);
  p.count = p.channels.value * p.columns.value;
  return GPU_LAUNCH(launch, s->on_pixels, gpu_blocks_for(p.count), p);
}

static gpu_matrix transposed(gpu_matrix matrix) {
  matrix.is_transposed = true;
  return matrix;
}

static gpu_product product_of(const ty_launch *launch, const state *s, const conv_params *p, void *weight_data) {
  ty_dtype dtype = s->conv.dtype;
  int64_t groups = s->conv.groups, columns = p->columns.value;
  int64_t taps = s->patch_rows / groups, channels = s->conv.dims[GPU_SMALL][1] / groups;
  gpu_matrix weight = {weight_data, taps, channels * taps, false},
             patches = {launch->scratch, columns, taps * columns, false};
  gpu_matrix pixels = {(char *)launch->scratch + s->pixels_offset, columns, channels * columns, false};
  if (s->conv.unknown == GPU_SMALL)
    return (gpu_product){dtype, channels, columns, taps, groups, weight, patches, pixels, false};
  if (s->conv.unknown == GPU_LARGE)
    return (gpu_product){dtype, taps, columns, channels, groups, transposed(weight), pixels, patches, false};
  return (gpu_product){dtype,  channels,           taps, columns, groups, pixels, transposed(patches),
                       weight, p->first_column > 0};
}

static ty_status run_patches(const ty_launch *launch, const state *s, void *const *operands, const void *bias) {
  gpu_conv_operand unknown = s->conv.unknown;
  conv_params p = {.bias = bias, .y = axis_of(&s->conv, 0), .x = axis_of(&s->conv, 1)};
  for (; p.first_column < s->columns; p.first_column += s->stretch) {
    p.columns = gpu_divider_of(gpu_min(s->columns - p.first_column, s->stretch));
    if (unknown != GPU_LARGE) TY_TRY(move_patches(launch, s, p, operands[GPU_LARGE]));
    if (unknown != GPU_SMALL) TY_TRY(move_pixels(launch, s, p, operands[GPU_SMALL]));
    gpu_product product = product_of(launch, s, &p, operands[GPU_WEIGHT]);
    TY_TRY(gpu_multiply(launch, &product));
    if (unknown == GPU_LARGE) TY_TRY(move_patches(launch, s, p, operands[GPU_LARGE]));
    if (unknown == GPU_SMALL) TY_TRY(move_pixels(launch, s, p, operands[GPU_SMALL]));
  }
  return TY_OK;
}

static ty_status run_cudnn(const ty_launch *launch, const state *s, void **operands, bool accumulates) {
  for (gpu_conv_operand i = GPU_LARGE; i <= GPU_SMALL; i++) {
    if (i == s->conv.unknown || (uintptr_t)operands[i] % CUDNN_ALIGNMENT == 0) continue;
    const ty_layout *input = layout_of(launch, s->conv.unknown, i);
    size_t size = (size_t)ty_shape_count(&input->shape) * ty_dtype_size(input->dtype);
    operands[i] = (char *)launch->scratch + s->copy_offsets[input - launch->inputs];
    TY_TRY(CUDA(cuMemcpyDtoDAsync, (CUdeviceptr)operands[i], (CUdeviceptr)input->data, size, launch->stream));
  }
  return gpu_run_cudnn(launch, s->plan, operands, accumulates);
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  const ty_layout *out = launch->outputs;
  const void *bias = bias_of(launch, s) ? launch->inputs[BIAS].data : NULL;
  if (starts_as_bias(launch, s)) {
    const int64_t *dims = out->shape.dims;
    bias_params p = {out->data, bias, ty_shape_count(&out->shape), gpu_divider_of(dims[2] * dims[3]),
                     gpu_divider_of(dims[1])};
    TY_TRY(GPU_LAUNCH(launch, s->spread_bias, gpu_blocks_for(p.count), p));
  }
  void *operands[3];
  for (gpu_conv_operand i = GPU_LARGE; i <= GPU_SMALL; i++) operands[i] = layout_of(launch, s->conv.unknown, i)->data;
  if (s->method == CUDNN) return run_cudnn(launch, s, operands, bias != NULL);
  return s->method == PATCHES ? run_patches(launch, s, operands, bias) : TY_OK;
}

GPU_DEFINE_KERNEL(conv, prepare, run);
