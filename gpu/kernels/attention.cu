/* Attention on the dtype T with a mask of MASK, in one pass over the keys: Milakov and Gimelshein, "Online normalizer
 * calculation for softmax" (2018). Keys that are hidden are not read. */
#include "attention.h"

typedef VALUE(T) real;
DEFINE_EXCHANGE(exchange, real)

/* Over some keys: the greatest score, the sum of exp(score - most), and a thread's columns of values so weighted. */
typedef struct tally {
  real most, weight, values[GPU_ITEMS];
} tally;

FUNCTION void clear(tally *t) {
  t->most = -INFINITY, t->weight = 0;
  EACH_ITEM(GPU_ITEMS) t->values[item] = 0;
}

FUNCTION void absorb(tally *t, const tally *other) {
  real most = MATH(real, fmax, t->most, other->most), base = most == -INFINITY ? 0 : most;
  real own = MATH(real, exp, t->most - base), theirs = MATH(real, exp, other->most - base);
  t->most = most;
  t->weight = MATH(real, fma, t->weight, own, other->weight * theirs);
  EACH_ITEM(GPU_ITEMS) t->values[item] = MATH(real, fma, t->values[item], own, other->values[item] * theirs);
}

FUNCTION void absorb_other_walkers(const attention_params *p, tally *t) {
  EACH_DISTANCE(p->walkers, p->lanes) {
    tally other;
    other.most = exchange(t->most, distance);
    other.weight = exchange(t->weight, distance);
    EACH_ITEM(GPU_ITEMS) other.values[item] = exchange(t->values[item], distance);
    absorb(t, &other);
  }
}

FUNCTION int own_lane(const attention_params *p) { return threadIdx.x & (p->lanes - 1); }
FUNCTION int own_walker(const attention_params *p) { return own_member(&p->teams) >> log_of(p->lanes); }

FUNCTION void read_columns(const attention_params *p, const void *tensor, int64_t offset, int64_t step, int width,
                           real *items) {
  EACH_ITEM(GPU_ITEMS) {
    int column = own_lane(p) + item * p->lanes;
    items[item] = column < width ? LOAD(T, ((const STORED(T) *)tensor)[offset + column * step]) : 0;
  }
}

/* How many keys, from the first, a row may see. It can be negative. */
FUNCTION int64_t visible_keys(const attention_params *p, int64_t row, int64_t length_offset) {
  int64_t keys = p->key_length ? p->key_length[length_offset] : p->teams.length;
  if (keys < 0 || keys > p->teams.length) report(p->bad_length), keys = 0;
  return p->is_causal ? keys + row + 1 - (quotient(row, p->queries) + 1) * p->queries.value : keys;
}

FUNCTION void attend_to_keys(const attention_params *p, int64_t row, int64_t key, tally *t) {
  int64_t at[3] = {0, 0, 0}, limits[3] = {0, 0, 0}, visible = 0;
  if (row < p->teams.count) {
    locate(&p->operands, row, at);
    locate(&p->limits, row, limits);
    visible = visible_keys(p, row, limits[1]);
  }
  real query[GPU_ITEMS], columns[GPU_ITEMS];
  read_columns(p, p->q, at[0], p->q_step, visible > 0 ? p->width : 0, query);
  EACH_ITEM(GPU_ITEMS) query[item] *= (real)p->scale;

  for (; __any_sync(0xffffffff, key < visible); key += p->teams.parts * p->walkers) {
    int is_seen = key < visible;
    real mask = is_seen && p->mask ? (real)LOAD(MASK, ((const STORED(MASK) *)p->mask)[limits[0] + key * p->mask_stride])
                                   : (real)!IS_REAL(VALUE(MASK));
    if (!IS_REAL(VALUE(MASK))) is_seen = is_seen && mask != 0, mask = 0;
    tally one;
    one.most = 0, one.weight = 1;
    read_columns(p, p->k, at[1] + key * p->k_stride, p->k_step, is_seen ? p->width : 0, columns);
    read_columns(p, p->v, at[2] + key * p->v_stride, p->v_step, is_seen ? p->value_width : 0, one.values);
    EACH_ITEM(GPU_ITEMS) one.most = MATH(real, fma, query[item], columns[item], one.most);
    EACH_DISTANCE(p->lanes, 1) one.most += __shfl_xor_sync(0xffffffff, one.most, distance);
    one.most += mask;
    if (is_seen) absorb(t, &one);
  }
}

FUNCTION void write_row(const attention_params *p, int64_t row, const tally *t) {
  int64_t limits[3] = {0, 0, 0};
  locate(&p->limits, row, limits);
  EACH_ITEM(GPU_ITEMS) {
    int column = own_lane(p) + item * p->lanes;
    if (column < p->value_width)
      ((STORED(T) *)p->out)[limits[2] + column] = STORE(T, t->weight == 0 ? 0 : t->values[item] / t->weight);
  }
}

FUNCTION tally *tally_of_part(const attention_params *p, int64_t row, int64_t part) {
  return (tally *)p->tallies + (row * p->teams.parts + part) * p->lanes + own_lane(p);
}

KERNEL(attention, attention_params) {
  EACH_TASK(task, p.teams.groups * p.teams.parts) {
    int64_t part = p.teams.parts > 1 ? task / p.teams.groups : 0,
            row = own_line(&p.teams, task - part * p.teams.groups);
    tally t;
    clear(&t);
    attend_to_keys(&p, row, part * p.walkers + own_walker(&p), &t);
    absorb_other_walkers(&p, &t);
    if (row >= p.teams.count || own_walker(&p) != 0) continue;
    if (p.teams.parts > 1) *tally_of_part(&p, row, part) = t;
    else write_row(&p, row, &t);
  }
}

KERNEL(merge_parts, attention_params) {
  EACH_TASK(group, p.teams.groups) {
    int64_t row = own_line(&p.teams, group);
    tally t;
    clear(&t);
    for (int64_t part = own_walker(&p); part < p.teams.parts && row < p.teams.count; part += p.walkers)
      absorb(&t, tally_of_part(&p, row, part));
    absorb_other_walkers(&p, &t);
    if (row < p.teams.count && own_walker(&p) == 0) write_row(&p, row, &t);
  }
}
