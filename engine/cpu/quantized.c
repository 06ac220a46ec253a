/* quantized_linear for a few rows, which reads each weight once as a byte. More rows repay the decomposition. */
#include "cpu/kernels.h"

enum { X, WEIGHT, SCALES, BIAS, MOST_ROWS = 12, TASK_COLUMNS = 32 };

static int64_t rows_of(const ty_layout *x) { return ty_count_between(&x->shape, 0, x->shape.rank - 1); }

static ty_status prepare(ty_launch *launch) {
  ty_layout *in = launch->inputs;
  if (launch->outputs->dtype == TY_FLOAT64 || rows_of(&in[X]) > MOST_ROWS ||
      in[WEIGHT].shape.dims[1] != in[SCALES].shape.dims[1] * TY_SCALED_GROUP)
    return ty_fail(TY_UNIMPLEMENTED, "takes a few rows of float32, in groups of %d", TY_SCALED_GROUP);
  for (int slot = X; slot <= BIAS; slot++) ty_want_packed(&in[slot], slot == WEIGHT ? TY_INT8 : TY_FLOAT32);
  launch->outputs->dtype = TY_FLOAT32;
  return TY_OK;
}

static void run_tasks(const void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const ty_launch *launch = context;
  const ty_layout *in = launch->inputs;
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[TY_FLOAT32];
  int64_t columns = in[WEIGHT].shape.dims[0], depth = in[WEIGHT].shape.dims[1], rows = rows_of(&in[X]);
  bool has_one_bias = ty_count(&in[BIAS].shape) == 1;
  for (int64_t first = begin * TASK_COLUMNS; first < end * TASK_COLUMNS; first += TASK_COLUMNS) {
    ty_dots dots = {.others = ty_element_at(&in[WEIGHT], first * depth),
                    TY_INT8,
                    depth,
                    ty_min(TASK_COLUMNS, columns - first),
                    depth,
                    (const float *)in[SCALES].data + first * depth / TY_SCALED_GROUP};
    for (int64_t row = 0; row < rows; row++) {
      dots.out = ty_element_at(launch->outputs, row * columns + first), dots.row = ty_element_at(&in[X], row * depth);
      loops->dots(&dots);
      if (in[BIAS].dtype == TY_NO_DTYPE) continue;
      const void *operands[3] = {dots.out, ty_element_at(&in[BIAS], has_one_bias ? 0 : first)};
      loops->element[TY_ELEMENT_add](dots.out, operands, has_one_bias << 1, dots.count);
    }
  }
}

static ty_status run(const ty_launch *launch) {
  const ty_shape *weight = &launch->inputs[WEIGHT].shape;
  double task_time = 0.05 * TASK_COLUMNS * (double)(weight->dims[1] * rows_of(&launch->inputs[X]));
  return ty_parallel(launch, ty_ceil_div(weight->dims[0], TASK_COLUMNS), task_time, run_tasks, launch);
}

const ty_kernel ty_cpu_quantized_linear_kernel = {.prepare = prepare, .run = run};
