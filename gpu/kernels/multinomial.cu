/* Draws from weights of the dtype T. The trees and their sums are the CPU's, and so the draws are too. */
#include "philox.h"

FUNCTION double weight_at(const multinomial_params *p, int64_t index) {
  double weight = (double)LOAD(T, ((const STORED(T) *)p->weights)[index]);
  if (weight >= 0) return weight;
  report(p->bad_weight);
  return 0;
}

/* A block fills in what lies under one node of the top level, from the bottom level up. */
KERNEL(plant, multinomial_params) {
  int64_t roots = 1LL << p.top_level;
  for (int64_t task = blockIdx.x; task < p.rows * roots; task += gridDim.x) {
    int64_t row = task >> p.top_level, root = roots + (task & (roots - 1));
    double *tree = p.trees + 2 * p.choices * row;
    for (int64_t depth = p.bottom_level - p.top_level; depth >= 0; depth--) {
      for (int64_t node = (root << depth) + threadIdx.x; node < (root + 1) << depth; node += GPU_BLOCK) {
        if (node < p.choices) tree[node] = tree[2 * node] + tree[2 * node + 1];
        else if (node < 2 * p.choices) tree[node] = weight_at(&p, (row - 1) * p.choices + node);
      }
      __syncthreads();
    }
  }
}

FUNCTION int64_t draw_one(const multinomial_params *p, double *tree, int64_t index) {
  uint32_t words[4];
  random_block(p->key, index / 2, words);
  if (tree[1] == 0) report(p->too_few);
  if (tree[1] == INFINITY) report(p->infinite_sum);
  int64_t node = 1;
  for (double target = double_fraction(half_of_block(words, index % 2)) * tree[1]; node < p->choices;) {
    node *= 2;
    if (target >= tree[node] && tree[node + 1] > 0) target -= tree[node++];
  }
  if (!p->replaces) {
    tree[node] = 0;
    for (int64_t above = node / 2; above > 0; above /= 2) tree[above] = tree[2 * above] + tree[2 * above + 1];
  }
  return node - p->choices;
}

/* Without replacement each draw depends on the last, so one thread makes all of a row's. */
KERNEL(draw, multinomial_params) {
  int64_t per_thread = p.replaces ? 1 : p.per_row;
  EACH_INDEX(thread, p.rows * p.per_row / per_thread) {
    for (int64_t index = thread * per_thread; index < (thread + 1) * per_thread; index++)
      p.out[index] = draw_one(&p, p.trees + 2 * p.choices * (index / p.per_row), index) + p.origin;
  }
}
