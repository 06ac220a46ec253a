/* Kernels whose elements depend only on their place and a key: ranges and random numbers. */
#include "gpu.h"

#include "kernels/generate.h"

static ty_number scalar_input(const ty_launch *launch, int slot) {
  return ty_number_load(launch->inputs[slot].dtype, launch->inputs[slot].data);
}

/* ---- range ---- */

static ty_status prepare_range(ty_launch *launch) {
  return gpu_kernel(launch, gpu_claim_state(launch, sizeof(CUfunction)), "range.cu", "range", "T=%s",
                    ty_dtype_name(launch->outputs->dtype));
}

static ty_status run_range(const ty_launch *launch) {
  const ty_layout *out = launch->outputs;
  ty_number start = scalar_input(launch, 0);
  ty_number step = launch->inputs[2].dtype == TY_NO_DTYPE ? TY_INTEGER(1) : scalar_input(launch, 2);
  range_params p = {
      .out = out->data,
      .count = ty_shape_count(&out->shape),
      .is_whole =
          start.kind != TY_KIND_FLOAT && step.kind != TY_KIND_FLOAT && ty_dtype_kind(out->dtype) != TY_KIND_FLOAT,
      .whole_start = start.natural,
      .whole_step = step.natural,
      .start = ty_number_real(start),
      .step = ty_number_real(step),
  };
  return GPU_LAUNCH(launch, *(CUfunction *)launch->state, gpu_blocks_for(p.count), p);
}

GPU_DEFINE_KERNEL(range, prepare_range, run_range);

/* ---- rand, randn and randint ---- */

static void want_key(ty_launch *launch) {
  ty_layout *key = &launch->inputs[launch->input_count - 1];
  gpu_want_packed(key, key->dtype == TY_UINT64 ? TY_UINT64 : TY_INT64);
}

static random_key key_of(const ty_launch *launch) {
  const ty_layout *key = &launch->inputs[launch->input_count - 1];
  return (random_key){key->data, key->dtype == TY_UINT64};
}

static ty_status prepare_random(ty_launch *launch) {
  want_key(launch);
  const char *kind = gpu_launch_is(launch, "rand") ? "UNIFORM" : gpu_launch_is(launch, "randn") ? "NORMAL" : "INTEGERS";
  return gpu_kernel(launch, gpu_claim_state(launch, sizeof(CUfunction)), "random.cu", "generate", "T=%s %s=1",
                    ty_dtype_name(launch->outputs->dtype), kind);
}

static ty_status run_random(const ty_launch *launch) {
  static const int precisions[] = {[TY_FLOAT32] = 24, [TY_FLOAT64] = 53, [TY_FLOAT16] = 11, [TY_BFLOAT16] = 8};
  const ty_layout *out = launch->outputs;
  random_params p = {out->data, key_of(launch), .count = ty_shape_count(&out->shape)};
  int64_t per_block = RANDOM_BLOCK_SIZE / gpu_max(gpu_width(out->dtype), gpu_width(TY_FLOAT32));
  if (gpu_launch_is(launch, "randint")) {
    p.low = scalar_input(launch, 0).natural;
    p.choices = scalar_input(launch, 1).natural - p.low + 1;
    p.threads = gpu_ceil_div(p.count, p.choices > UINT32_MAX ? 1 : 2);
  } else if (gpu_launch_is(launch, "rand")) {
    p.precision = precisions[out->dtype]; /* so that none rounds up to 1 */
    p.threads = gpu_ceil_div(p.count, per_block);
  } else {
    p.precision = precisions[TY_FLOAT32];
    p.threads = gpu_ceil_div(p.count, NORMAL_GROUP) * (NORMAL_GROUP / 2 / per_block);
  }
  return GPU_LAUNCH(launch, *(CUfunction *)launch->state, gpu_blocks_for(p.threads), p);
}

GPU_DEFINE_KERNEL(random, prepare_random, run_random);

/* ---- multinomial ---- */

enum { LEVELS_AT_ONCE = 11 };

typedef struct multinomial_state {
  CUfunction plant, draw;
} multinomial_state;

static int64_t last_dim(const ty_layout *layout) { return layout->shape.dims[layout->shape.rank - 1]; }

static ty_status prepare_multinomial(ty_launch *launch) {
  multinomial_state *s = gpu_claim_state(launch, sizeof *s);
  const char *dtype = ty_dtype_name(launch->inputs->dtype);
  want_key(launch);
  ty_layout_pack(launch->inputs);
  gpu_claim_scratch(launch, ty_shape_count(&launch->inputs->shape), 2 * sizeof(double));
  TY_TRY(gpu_kernel(launch, &s->plant, "multinomial.cu", "plant", "T=%s", dtype));
  return gpu_kernel(launch, &s->draw, "multinomial.cu", "draw", "T=%s", dtype);
}

static ty_status run_multinomial(const ty_launch *launch) {
  const multinomial_state *s = launch->state;
  int64_t total = ty_shape_count(&launch->outputs->shape);
  if (total == 0) return TY_OK;
  multinomial_params p = {
      .weights = launch->inputs->data,
      .trees = launch->scratch,
      .out = launch->outputs->data,
      .key = key_of(launch),
      .rows = total / last_dim(launch->outputs),
      .choices = last_dim(launch->inputs),
      .per_row = last_dim(launch->outputs),
      .origin = TY_ATTR(launch, "origin").integer,
      .replaces = TY_ATTR(launch, "replacement").integer,
      .bad_weight = gpu_reporter_of(launch, "no weight may be negative or NaN"),
      .infinite_sum = gpu_reporter_of(launch, "the weights' sum is infinite"),
      .too_few = gpu_reporter_of(launch, "too few of a row's weights are above zero"),
  };
  int64_t deepest = 63 - __builtin_clzll((uint64_t)(2 * p.choices - 1));
  for (p.bottom_level = deepest; p.bottom_level >= 0; p.bottom_level = p.top_level - 1) {
    p.top_level = gpu_max(0, p.bottom_level + 1 - LEVELS_AT_ONCE);
    TY_TRY(GPU_LAUNCH(launch, s->plant, p.rows << p.top_level, p));
  }
  return GPU_LAUNCH(launch, s->draw, gpu_blocks_for(p.replaces ? total : p.rows), p);
}

GPU_DEFINE_KERNEL(multinomial, prepare_multinomial, run_multinomial);
