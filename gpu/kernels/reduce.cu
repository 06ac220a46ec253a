/* Reductions of the dtype T to OUT, by FOLD in the dtype WIDE. Where lines have several parts, `reduce` leaves a
 * partial result for each and `merge_parts` folds those. The order depends on the shape and the device alone. */
#include "reduce.h"

typedef VALUE(WIDE) wide;
#if FOLD == FOLD_POSITION
typedef int64_t companion;
#else
typedef double companion;
#endif

/* `other` is a position or a sum of squares. */
typedef struct partial {
  wide value;
  companion other;
} partial;

#define HAS_OTHER (FOLD == FOLD_POSITION || FOLD == FOLD_MOMENTS)
#define SEEKS (FOLD == FOLD_POSITION || FOLD == FOLD_EXTREME)

DEFINE_EXCHANGE(exchange_value, wide)
DEFINE_EXCHANGE(exchange_other, companion)

FUNCTION int beats(const reduce_params *p, wide a, wide b) { return b == b && !(p->seeks_least ? a >= b : a <= b); }

FUNCTION partial merged(const reduce_params *p, partial a, partial b) {
#if SEEKS
  if (FOLD == FOLD_POSITION && b.other < a.other ? !beats(p, a.value, b.value) : beats(p, b.value, a.value)) a = b;
#else
  a.value = FOLD == FOLD_PRODUCT ? a.value * b.value : a.value + b.value;
  if (HAS_OTHER) a.other += b.other;
#endif
  return a;
}

FUNCTION partial partial_of(wide x, int64_t position, wide first) {
  partial one = {x, 0};
  if (FOLD == FOLD_POSITION) one.other = (companion)position;
  if (FOLD == FOLD_SQUARES) one.value = x * x;
  if (FOLD == FOLD_MOMENTS) one.value = x - first, one.other = (companion)(one.value * one.value);
  return one;
}

FUNCTION int64_t offset_in_line(const gpu_walk *reduced, int64_t position) {
  int64_t offsets[3] = {0, 0, 0};
  locate(reduced, position, offsets);
  return offsets[0];
}

/* Folds every `step`th element, from `at` on. */
FUNCTION partial fold_elements(const reduce_params *p, const STORED(T) * x, int64_t at, int64_t step) {
  int64_t length = p->teams.length, stride = p->reduced.strides[0][0];
  wide first = (SEEKS || FOLD == FOLD_MOMENTS) && length ? (wide)LOAD(T, *x) : (wide)(FOLD == FOLD_PRODUCT);
  partial total = {FOLD == FOLD_MOMENTS ? 0 : first, 0};
  for (; at < length; at += GPU_ITEMS * step) {
    STORED(T) items[GPU_ITEMS];
    if (p->reduced.rank == 1 && at + (GPU_ITEMS - 1) * step < length) {
      EACH_ITEM(GPU_ITEMS) items[item] = x[(at + item * step) * stride];
    } else {
      EACH_ITEM(GPU_ITEMS) {
        items[item] = at + item * step < length ? x[offset_in_line(&p->reduced, at + item * step)] : 0;
      }
    }
    EACH_ITEM(GPU_ITEMS) {
      if (at + item * step < length)
        total = merged(p, total, partial_of((wide)LOAD(T, items[item]), at + item * step, first));
    }
  }
  return total;
}

FUNCTION partial fold_team(const reduce_params *p, partial total) {
  EACH_DISTANCE(p->teams.size, p->teams.spacing) {
    partial theirs = {exchange_value(total.value, distance), 0};
    if (HAS_OTHER) theirs.other = exchange_other(total.other, distance);
    total = merged(p, total, theirs);
  }
  return total;
}

FUNCTION STORED(OUT) finished(const reduce_params *p, partial total, int64_t length) {
  if (FOLD == FOLD_POSITION) return STORE(OUT, total.other + p->origin);
  if (SEEKS || !IS_REAL(wide)) return STORE(OUT, total.value);
  double result = (double)total.value;
  if (FOLD == FOLD_MOMENTS && length) {
    result = (double)total.other - result * result / (double)length;
    if (result < 0) result = 0;
  }
  if (p->divisor != 1) result /= p->divisor;
  if (p->takes_root) result = sqrt(result);
  return STORE(OUT, result);
}

KERNEL(reduce, reduce_params) {
  const gpu_teams *teams = &p.teams;
  int member = own_member(teams);
  EACH_TASK(task, teams->groups * teams->parts) {
    int64_t part = teams->parts > 1 ? task / teams->groups : 0, line = own_line(teams, task - part * teams->groups);
    int64_t offsets[3] = {0, 0, 0};
    partial total = {0, 0};
    if (line < teams->count) {
      locate(&p.kept, line, offsets);
      total = fold_elements(&p, (const STORED(T) *)p.x + offsets[0], part * teams->size + member,
                            teams->parts * teams->size);
    }
    total = fold_team(&p, total);
    if (line >= teams->count || member != 0) continue;
    if (teams->parts > 1) ((partial *)p.partials)[line * teams->parts + part] = total;
    else ((STORED(OUT) *)p.out)[offsets[1]] = finished(&p, total, teams->length);
  }
}

/* A team has no more members than a line has parts. */
KERNEL(merge_parts, reduce_params) {
  const gpu_teams *teams = &p.teams;
  int member = own_member(teams);
  EACH_TASK(group, teams->groups) {
    int64_t line = own_line(teams, group), offsets[3] = {0, 0, 0};
    const partial *partials = (const partial *)p.partials + (line < teams->count ? line : 0) * teams->parts;
    partial total = partials[member];
    for (int64_t part = member + teams->size; part < teams->parts; part += teams->size)
      total = merged(&p, total, partials[part]);
    total = fold_team(&p, total);
    if (line >= teams->count || member != 0) continue;
    locate(&p.kept, line, offsets);
    ((STORED(OUT) *)p.out)[offsets[1]] = finished(&p, total, teams->length);
  }
}
