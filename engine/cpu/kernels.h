/* What the CPU's kernels share. */
#ifndef TY_CPU_KERNELS_H
#define TY_CPU_KERNELS_H

#include "core/shape.h"
#include "cpu/loops.h"
#include "cpu/native.h"
#include "cpu/threads.h"

#include <string.h>

typedef struct ty_cpu {
  ty_loops loops;
  ty_threads threads;
  ty_native_pages native;
} ty_cpu;

/* A kernel that cannot stop within a row leaves a longer one to the op's decomposition. */
enum { TY_LONGEST_ROW = 1 << 19 };

static inline ty_status ty_check_row(int64_t length, int64_t longest) {
  return length <= longest ? TY_OK : ty_fail(TY_UNIMPLEMENTED, "the kernel takes no rows that long");
}

/* The kernel's name, and the ops that it runs. */
/* clang-format off */
#define TY_CPU_KERNELS(X) \
  X(program, "fused") \
  X(update_slice, "update_slice") \
  X(concat, "concat") \
  X(full, "full") \
  X(zeros, "zeros", "zeros_like") \
  X(ones, "ones", "ones_like") \
  X(pad, "pad") \
  X(eye, "eye") \
  X(triangle, "tril", "triu") \
  X(tile, "tile") \
  X(range, "range") \
  X(linspace, "linspace") \
  X(random, "rand", "randn", "randint") \
  X(multinomial, "multinomial") \
  X(reduce, "sum", "prod", "mean", "min", "max", "argmin", "argmax", "var", "std", "norm", "any", "all") \
  X(cumsum, "cumsum") \
  X(take, "take", "put", "put_add") \
  X(gather, "gather", "scatter", "scatter_add") \
  X(find, "find") \
  X(topk, "topk") \
  X(matmul, "matmul") \
  X(linear, "linear") \
  X(quantized_linear, "quantized_linear") \
  X(attention, "attention") \
  X(conv, "conv2d") \
  X(conv_transpose, "conv_transpose2d") \
  X(conv_weight, "conv2d_weight_gradient") \
  X(pool, "max_pool2d", "max_pool2d_positions", "avg_pool2d", "max_pool2d_gradient", "avg_pool2d_gradient") \
  X(softmax, "softmax", "log_softmax") \
  X(normalize, "layer_norm", "rms_norm")
/* clang-format on */

#define TY_DECLARE_KERNEL(name, ...) extern const ty_kernel ty_cpu_##name##_kernel;
TY_CPU_KERNELS(TY_DECLARE_KERNEL)

static inline const ty_loops *ty_loops_of(const ty_launch *launch) { return &((const ty_cpu *)launch->device)->loops; }

static inline const ty_moving_loops *ty_moving(const ty_launch *launch, ty_dtype dtype) {
  return &ty_loops_of(launch)->moving[ty_width(dtype)];
}

static inline void *ty_claim_state(ty_launch *launch, size_t size) {
  launch->state_size = size;
  return launch->state;
}

static inline bool ty_launch_is(const ty_launch *launch, const char *op) { return strcmp(launch->op->name, op) == 0; }

/* The dtype whose loops serve this one where it has none of its own. */
static inline ty_dtype ty_arithmetic_dtype(ty_dtype dtype) {
  if (dtype == TY_INT8 || dtype == TY_INT16 || dtype == TY_UINT16) return TY_INT32;
  return ty_is_half(dtype) ? TY_FLOAT32 : dtype == TY_UINT32 ? TY_INT64 : dtype;
}

static inline char *ty_element_at(const ty_layout *layout, int64_t offset) {
  return (char *)layout->data + offset * ty_width(layout->dtype);
}

/* Asks for a slot, if it is present, in a dtype and with its axes in row-major order. */
static inline void ty_want_packed(ty_layout *slot, ty_dtype dtype) {
  if (slot->dtype == TY_NO_DTYPE) return;
  slot->dtype = dtype;
  ty_layout_pack(slot);
}

/* Asks for a slot in a dtype, in whatever order. */
static inline void ty_want_dtype(ty_layout *slot, ty_dtype dtype) {
  if (slot->dtype != dtype) ty_want_packed(slot, dtype);
}

/* Asks for a slot with one axis innermost and the others in order. */
void ty_want_rows(ty_layout *slot, ty_dtype dtype, int axis);

/* The order of an image's axes in which the channels of a pixel lie together. */
#define TY_CHANNELS_LAST ((const int[]){0, 2, 3, 1})

/* The length of the fewest pieces of about one size, and at most `longest`, that a length is cut into. */
static inline int64_t ty_even_piece(int64_t length, int64_t longest) {
  return length <= longest ? length : ty_ceil_div(length, ty_ceil_div(length, longest));
}

/* Prepares the launch's epilogue, if it has one, in the state after what the kernel has claimed. */
ty_status ty_prepare_epilogue(ty_launch *launch);

/* Runs it on rows of the result, in its own order, that start at the element `first`. `own_size` is what the kernel
 * claimed. */
void ty_run_epilogue(const ty_launch *launch, size_t own_size, int64_t first, int64_t rows, int64_t row_stride,
                     int64_t columns, ty_poller *poller);

/* The moving loops' copy, for a rectangle of any size. */
void ty_copy_block(const ty_launch *launch, ty_dtype dtype, ty_block to, ty_block from, int64_t rows, int64_t columns,
                   ty_poller *poller);

static inline void ty_clear(void *bytes, size_t size, ty_poller *poller) {
  TY_EACH_PIECE (poller, first, end, (int64_t)size, 0.1) memset((char *)bytes + first, 0, (size_t)(end - first));
}

enum { TY_FEW_TO_COPY = 1024 };

/* The next for that few elements on at most two axes, which need no plan. False if they are more. */
bool ty_copy_few(const ty_loops *loops, const ty_layout *to, const ty_layout *from);

/* Copies between layouts of one dtype, broadcasting `from`. */
ty_status ty_cpu_copy(const ty_launch *launch, const ty_layout *to, const ty_layout *from);

/* Lays output 0 out in the order of axes that the first `count` inputs have, if they fill their memory in the same one.
 */
void ty_follow_inputs(ty_launch *launch, int count);

/* Starts output 0 as input 0, unless it has taken over that buffer. */
ty_status ty_cpu_copy_first_input(const ty_launch *launch);

#endif
