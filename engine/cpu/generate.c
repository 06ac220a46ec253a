/* Kernels whose elements depend only on their place: ranges and random numbers. Both fill a batch at a time in a wide
 * dtype and convert it. */
#include "core/tensor.h"
#include "cpu/kernels.h"

#include <inttypes.h>
#include <math.h>

enum { BATCH = 512, BLOCK_BYTES = 16 };

typedef union batch {
  uint32_t words[BLOCK_BYTES / sizeof(uint32_t) * BATCH];
  uint64_t naturals[BLOCK_BYTES / sizeof(uint64_t) * BATCH];
  double reals[BATCH];
} batch;

typedef struct job job;
struct job {
  const ty_launch *launch;
  ty_dtype dtype; /* of the batch */
  void (*fill)(const job *j, batch *values, int64_t first, int64_t count);
  ty_number start, step;
  ty_ints key;
  int precision;
};

static void fill_batches(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const job *j = context;
  const ty_layout *out = j->launch->outputs;
  batch values;
  for (int64_t first = begin * BATCH; first < end * BATCH && !ty_poll(&worker->poller, 2 * BATCH); first += BATCH) {
    int64_t count = ty_min(BATCH, ty_count(&out->shape) - first);
    j->fill(j, &values, first, count);
    ty_loops_of(j->launch)->convert[j->dtype][out->dtype](ty_element_at(out, first), &values, count);
  }
}

static ty_status generate(const job *j, double nanoseconds_per_element) {
  return ty_parallel(j->launch, ty_ceil_div(ty_count(&j->launch->outputs->shape), BATCH),
                     BATCH * nanoseconds_per_element, fill_batches, j);
}

static ty_status prepare_wide(ty_launch *launch) {
  if (ty_is_half(launch->outputs->dtype)) launch->outputs->dtype = TY_FLOAT32;
  return TY_OK;
}

static ty_number scalar_input(const ty_launch *launch, int slot) {
  return ty_number_load(launch->inputs[slot].dtype, launch->inputs[slot].data);
}

/* ---- range and linspace ---- */

/* These go a few elements at a time, for which a batch always has room. */
#define PAIR __attribute__((vector_size(16), aligned(8), may_alias))
typedef uint64_t natural_pair PAIR;
typedef double real_pair PAIR;

static void fill_whole_range(const job *j, batch *values, int64_t first, int64_t count) {
  uint64_t step = j->step.natural;
  natural_pair pair = j->start.natural + (uint64_t)first * step + (natural_pair){0, step};
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += 2, pair += 2 * step) *(natural_pair *)&values->naturals[i] = pair;
}

static void fill_real_range(const job *j, batch *values, int64_t first, int64_t count) {
  double start = ty_number_real(j->start), step = ty_number_real(j->step);
  for (int64_t group = 0; group < count; group += 8) {
    double place = (double)(first + group);
#pragma GCC unroll 4
    for (int i = 0; i < 8; i += 2)
      *(real_pair *)&values->reals[group + i] = start + (place + (real_pair){i, i + 1}) * step;
  }
}

static ty_status run_range(const ty_launch *launch) {
  job j = {launch, TY_FLOAT64, fill_real_range, scalar_input(launch, 0), .step = TY_INTEGER(1)};
  if (launch->inputs[2].dtype != TY_NO_DTYPE) j.step = scalar_input(launch, 2);
  if (j.start.kind != TY_KIND_FLOAT && j.step.kind != TY_KIND_FLOAT && !ty_is_float(launch->outputs->dtype))
    j.dtype = TY_INT64, j.fill = fill_whole_range;
  return generate(&j, 0.3);
}

const ty_kernel ty_cpu_range_kernel = {.prepare = prepare_wide, .run = run_range};

/* The last value is the one given, whatever rounding would make of it. */
static ty_status run_linspace(const ty_launch *launch) {
  const ty_layout *out = launch->outputs;
  int64_t steps = out->shape.dims[0] - 1;
  double first = ty_number_real(scalar_input(launch, 0)), last = ty_number_real(scalar_input(launch, 1));
  double step = (last - first) / (double)ty_max(steps, 1);
  TY_TRY(generate(&(job){launch, TY_FLOAT64, fill_real_range, TY_REAL(first), .step = TY_REAL(step)}, 0.3));
  if (steps > 0) ty_loops_of(launch)->convert[TY_FLOAT64][out->dtype](ty_element_at(out, steps), &last, 1);
  return TY_OK;
}

const ty_kernel ty_cpu_linspace_kernel = {.prepare = prepare_wide, .run = run_linspace};

/* ---- rand, randn and randint ---- */

static ty_status prepare_random(ty_launch *launch) {
  launch->host_inputs = 1U << (launch->input_count - 1);
  return prepare_wide(launch);
}

static job random_job(const ty_launch *launch, ty_dtype dtype) {
  job j = {.launch = launch, .dtype = dtype};
  const ty_layout *key = &launch->inputs[launch->input_count - 1];
  ty_layout_read_ints(key, &j.key);
  return j;
}

/* `width` random bytes for each element; gives the count rounded up to whole groups. */
static int64_t fill_bits(const job *j, batch *values, int64_t first, int64_t count, int64_t width) {
  count = ty_round_up(count, TY_RANDOM_GROUP);
  ty_loops_of(j->launch)->random_blocks(values->words, (uint64_t)j->key.values[0], (uint64_t)j->key.values[1],
                                        (uint64_t)(first * width / BLOCK_BYTES), count * width / BLOCK_BYTES);
  return count;
}

static void fill_uniform(const job *j, batch *values, int64_t first, int64_t count) {
  ty_loops_of(j->launch)->typed[j->dtype].uniform(values, fill_bits(j, values, first, count, ty_width(j->dtype)),
                                                  j->precision);
}

static void fill_normal(const job *j, batch *values, int64_t first, int64_t count) {
  ty_loops_of(j->launch)->typed[j->dtype].normal(values, fill_bits(j, values, first, count, ty_width(j->dtype)));
}

/* Scales a random fraction by the count of choices, `step`, of which 0 stands for 2^64. The fraction has at least 32
 * bits more than the count, which leaves no bias that could be measured. */
static void fill_integers(const job *j, batch *values, int64_t first, int64_t count) {
  __extension__ typedef unsigned __int128 product;
  uint64_t choices = j->step.natural, *bits = values->naturals;
  int64_t words = choices > UINT32_MAX ? 2 : 1;
  fill_bits(j, values, first, count, words * (int64_t)sizeof *bits);
  for (int64_t i = 0; i < count; i++) {
    product scaled = (product)bits[words * i] * choices + (words == 2 ? (product)bits[2 * i + 1] * choices >> 64 : 0);
    bits[i] = j->start.natural + (choices ? (uint64_t)(scaled >> 64) : bits[i]);
  }
}

static ty_status run_random(const ty_launch *launch) {
  static const int precisions[] = {[TY_FLOAT32] = 24, [TY_FLOAT64] = 53, [TY_FLOAT16] = 11, [TY_BFLOAT16] = 8};
  bool gives_integers = ty_launch_is(launch, "randint");
  job j = random_job(launch, gives_integers ? TY_INT64 : launch->outputs->dtype);
  if (gives_integers) {
    j.fill = fill_integers;
    j.start = scalar_input(launch, 0);
    j.step.natural = scalar_input(launch, 1).natural - j.start.natural + 1;
  } else {
    j.fill = ty_launch_is(launch, "rand") ? fill_uniform : fill_normal;
    j.precision = precisions[TY_ATTR(launch, "dtype").integer]; /* so that none rounds up to 1 */
  }
  return generate(&j, 2);
}

const ty_kernel ty_cpu_random_kernel = {.prepare = prepare_random, .run = run_random};

/* ---- multinomial: a binary tree of sums, whose leaves tree[choices] on are the weights ---- */

static int64_t last_dim(const ty_layout *layout) { return layout->shape.dims[layout->shape.rank - 1]; }

static ty_status prepare_multinomial(ty_launch *launch) {
  ty_want_packed(launch->inputs, launch->inputs->dtype == TY_FLOAT32 ? TY_FLOAT32 : TY_FLOAT64);
  ty_scratch_take(&launch->scratch_size, 2 * last_dim(launch->inputs), sizeof(double));
  return prepare_random(launch);
}

static ty_status plant_tree(const ty_launch *launch, int64_t row, ty_poller *poller) {
  int64_t choices = last_dim(launch->inputs);
  double *tree = launch->scratch, *leaves = tree + choices;
  TY_EACH_PIECE (poller, first, end, choices, 3) {
    ty_loops_of(launch)->convert[launch->inputs->dtype][TY_FLOAT64](
        leaves + first, ty_element_at(launch->inputs, row * choices + first), end - first);
    for (int64_t i = first; i < end; i++)
      if (!(leaves[i] >= 0)) return TY_INVALID("a weight is %g, but none may be negative or NaN", leaves[i]);
  }
  TY_EACH_PIECE (poller, first, end, choices - 1, 3)
    for (int64_t node = choices - 1 - first; node > choices - 1 - end; node--)
      tree[node] = tree[2 * node] + tree[2 * node + 1];
  TY_TRY(ty_poller_status(poller));
  return isfinite(tree[1]) ? TY_OK : TY_INVALID("the weights' sum is infinite");
}

static int64_t draw(double *tree, int64_t choices, double fraction, bool replaces) {
  int64_t node = 1;
  for (double target = fraction * tree[1]; node < choices;) {
    node *= 2;
    if (target >= tree[node] && tree[node + 1] > 0) target -= tree[node++];
  }
  if (replaces) return node - choices;
  tree[node] = 0;
  for (int64_t above = node / 2; above > 0; above /= 2) tree[above] = tree[2 * above] + tree[2 * above + 1];
  return node - choices;
}

static ty_status run_multinomial(const ty_launch *launch) {
  job j = random_job(launch, TY_FLOAT64);
  j.precision = 53;
  int64_t *out = launch->outputs->data, total = ty_count(&launch->outputs->shape), per_row = last_dim(launch->outputs);
  int64_t origin = TY_ATTR(launch, "origin").integer, replaces = TY_ATTR(launch, "replacement").integer;
  double *tree = launch->scratch;
  batch fractions;
  ty_poller poller = {.stop = launch->stop};
  for (int64_t i = 0; i < total && !ty_poll(&poller, 100); i++) {
    if (i % BATCH == 0) fill_uniform(&j, &fractions, i, ty_min(BATCH, total - i));
    if (i % per_row == 0) TY_TRY(plant_tree(launch, i / per_row, &poller));
    if (tree[1] == 0) return TY_INVALID("only %" PRId64 " of a row's weights are above zero", i % per_row);
    out[i] = draw(tree, last_dim(launch->inputs), fractions.reals[i % BATCH], replaces) + origin;
  }
  return ty_poller_status(&poller);
}

const ty_kernel ty_cpu_multinomial_kernel = {.prepare = prepare_multinomial, .run = run_multinomial};
