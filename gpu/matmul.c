/* Matrix products. cuBLAS takes floats, one axis of the batch at a time, and reads them in place where it can. */
#include "math_ops.h"
#include "vendors.h"

#include "kernels/matmul.h"

/* Past this many calls of cuBLAS, it is quicker to copy the operands so that their batch axes merge. */
enum { FEW_CALLS = 4 };

/* The lengths and strides of a product, with vectors as matrices. `strides` has those of a, b and the result. */
typedef struct problem {
  ty_shape batch;
  int64_t strides[3][TY_MAX_RANK];
  int64_t rows, columns, depth;
  int64_t a_row, a_depth, b_depth, b_column;
} problem;

typedef struct state {
  enum { ZEROS, INTEGERS, FLOATS } method;
  CUfunction function;
  matmul_params params;
  gpu_product product;
  problem calls; /* its batch is what is left for separate calls, with the innermost axis first */
} state;

static problem problem_of(const ty_launch *launch) {
  const ty_layout *a = &launch->inputs[0], *b = &launch->inputs[1], *out = launch->outputs;
  int a_rank = a->shape.rank, b_rank = b->shape.rank;
  problem p = {out->shape, .rows = 1, .columns = 1, .depth = a->shape.dims[a_rank - 1]};
  p.a_depth = a->strides[a_rank - 1], p.b_depth = b->strides[b_rank > 1 ? b_rank - 2 : 0];
  if (b_rank > 1) p.columns = p.batch.dims[--p.batch.rank], p.b_column = b->strides[b_rank - 1];
  if (a_rank > 1) p.rows = p.batch.dims[--p.batch.rank], p.a_row = a->strides[a_rank - 2];
  for (int slot = 0; slot < 2; slot++) {
    ty_layout batch = launch->inputs[slot];
    batch.shape.rank = batch.shape.rank > 2 ? batch.shape.rank - 2 : 0;
    ty_layout_broadcast_strides(&batch, &p.batch, p.strides[slot]);
  }
  memcpy(p.strides[2], out->strides, (size_t)p.batch.rank * sizeof(int64_t));
  return p;
}

static ty_status prepare_integers(const ty_launch *launch, state *s) {
  problem p = problem_of(launch);
  int axis = p.batch.rank;
  if (launch->inputs[0].shape.rank > 1) p.strides[0][axis++] = p.a_row;
  if (launch->inputs[1].shape.rank > 1) p.strides[1][axis] = p.b_column;
  const ty_layout *out = launch->outputs;
  s->params = (matmul_params){.count = ty_shape_count(&out->shape),
                              p.depth,
                              p.a_depth,
                              p.b_depth,
                              gpu_walk_of(&out->shape, p.strides[0], p.strides[1], NULL)};
  return gpu_kernel(launch, &s->function, "matmul.cu", "matmul", "T=%s WIDE=%s", ty_dtype_name(out->dtype),
                    ty_dtype_size(out->dtype) == sizeof(uint64_t) ? "uint64" : "uint32");
}

/* The distance between lines, if they are contiguous and do not overlap; or 0. */
static int64_t leading_of(int64_t lines, int64_t length, int64_t line_stride, int64_t step) {
  int64_t leading = lines == 1 ? length : line_stride;
  return (step == 1 || length == 1) && leading >= length && leading <= INT32_MAX ? leading : 0;
}

static gpu_matrix matrix_of(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  int64_t leading = leading_of(rows, columns, row_stride, column_stride);
  return (gpu_matrix){.leading = leading ? leading : leading_of(columns, rows, column_stride, row_stride),
                      .is_transposed = !leading};
}

/* Where one b serves a's innermost batch axis, and that goes on where the rows end, it is only more rows. */
static void fold_batch_into_rows(problem *p) {
  int64_t count = p->batch.dims[0], stride = p->strides[0][0];
  if (count == 1 || p->strides[1][0] != 0 || (p->rows > 1 && stride != p->rows * p->a_row)) return;
  int64_t a_row = p->rows > 1 ? p->a_row : stride;
  if (count * p->rows > INT32_MAX || !matrix_of(count * p->rows, p->depth, a_row, p->a_depth).leading) return;
  p->rows *= count, p->a_row = a_row, p->batch.dims[0] = 1;
}

/* Gives a bit for each input that it would rather have packed. */
static unsigned plan_calls(const ty_launch *launch, state *s) {
  problem *p = &s->calls;
  *p = problem_of(launch);
  gpu_merge_axes(&p->batch, (int64_t *[]){p->strides[0], p->strides[1], p->strides[2]}, 3);
  fold_batch_into_rows(p);
  int longest = 0;
  for (int axis = 1; axis < p->batch.rank; axis++)
    if (p->batch.dims[axis] > p->batch.dims[longest]) longest = axis;
  gpu_product *product = &s->product;
  *product = (gpu_product){launch->outputs->dtype,
                           p->rows,
                           p->columns,
                           p->depth,
                           p->batch.dims[longest],
                           matrix_of(p->rows, p->depth, p->a_row, p->a_depth),
                           matrix_of(p->depth, p->columns, p->b_depth, p->b_column),
                           .c.leading = p->columns};
  product->a.batch_stride = p->strides[0][longest];
  product->b.batch_stride = p->strides[1][longest];
  product->c.batch_stride = p->strides[2][longest];
  p->batch.dims[longest] = 1;
  bool is_scattered = ty_shape_count(&p->batch) > FEW_CALLS;
  return (unsigned)(is_scattered || !product->a.leading || product->a.batch_stride < 0) |
         (unsigned)(is_scattered || !product->b.leading || product->b.batch_stride < 0) << 1;
}

/* Packing one input can change which axis cuBLAS takes, and so what it needs of the other. */
static ty_status prepare_floats(ty_launch *launch, state *s) {
  for (unsigned packed = 0, wanted; (wanted = plan_calls(launch, s) & ~packed); packed |= wanted)
    for (int slot = 0; slot < 2; slot++)
      if (wanted >> slot & 1) ty_layout_pack(&launch->inputs[slot]);
  const gpu_product *p = &s->product;
  if ((p->rows | p->columns | p->depth | p->batch) > INT32_MAX)
    return TY_INVALID("cuBLAS takes no axis or batch longer than %d", INT32_MAX);
  return gpu_prepare_cublas(launch);
}

static ty_status prepare(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  bool is_empty = !ty_shape_count(&launch->inputs[0].shape) || !ty_shape_count(&launch->inputs[1].shape);
  s->method = is_empty ? ZEROS : ty_dtype_kind(gpu_unify_dtypes(launch, 2)) == TY_KIND_FLOAT ? FLOATS : INTEGERS;
  return s->method == ZEROS ? TY_OK : s->method == FLOATS ? prepare_floats(launch, s) : prepare_integers(launch, s);
}

static ty_status run_floats(const ty_launch *launch, const state *s) {
  const problem *calls = &s->calls;
  gpu_product p = s->product;
  int64_t width = gpu_width(p.dtype);
  for (int64_t call = 0; call < ty_shape_count(&calls->batch); call++) {
    char *data[] = {launch->inputs[0].data, launch->inputs[1].data, launch->outputs->data};
    for (int64_t axis = 0, rest = call; axis < calls->batch.rank; rest /= calls->batch.dims[axis++])
      for (int i = 0; i < 3; i++) data[i] += rest % calls->batch.dims[axis] * calls->strides[i][axis] * width;
    p.a.data = data[0], p.b.data = data[1], p.c.data = data[2];
    TY_TRY(gpu_multiply(launch, &p));
  }
  return TY_OK;
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  const ty_layout *out = launch->outputs;
  if (s->method == FLOATS) return run_floats(launch, s);
  if (s->method == ZEROS) {
    size_t size = (size_t)ty_shape_count(&out->shape) * ty_dtype_size(out->dtype);
    return size ? CUDA(cuMemsetD8Async, (CUdeviceptr)out->data, 0, size, launch->stream) : TY_OK;
  }
  matmul_params p = s->params;
  p.a = launch->inputs[0].data, p.b = launch->inputs[1].data, p.out = out->data;
  return GPU_LAUNCH(launch, s->function, gpu_blocks_for(p.count), p);
}

GPU_DEFINE_KERNEL(matmul, prepare, run);
