/* softmax and normalization of the dtype T. A team holds a piece of its row in registers, ITEMS to a thread. A row of
 * one piece is read once, and a longer one once for each pass. A thread writes only what it has read, so `out` may be
 * `x`. */
#include "rows.h"

typedef VALUE(T) real;
typedef struct __attribute__((aligned(BUNDLE * sizeof(STORED(T)) < 16 ? BUNDLE * sizeof(STORED(T)) : 16))) bundle {
  STORED(T) items[BUNDLE];
} bundle;

DEFINE_EXCHANGE(exchange_real, real)
DEFINE_EXCHANGE(exchange_double, double)

FUNCTION double sum_team(const gpu_teams *teams, double sum) {
  EACH_DISTANCE(teams->size, teams->spacing) sum += exchange_double(sum, distance);
  return sum;
}

/* A thread's share of a piece: how many items it has, and where the first is in the row. */
typedef struct share {
  int64_t at;
  int count;
} share;

FUNCTION share own_share(const rows_params *p, int64_t row, int64_t piece) {
  const gpu_teams *teams = &p->lines.teams;
  int width = p->is_bundled ? BUNDLE : 1;
  share s = {piece + own_member(teams) * width, 0};
  int64_t left = row < teams->count ? teams->length - s.at : 0;
  if (left >= ITEMS * teams->size) s.count = ITEMS;
  else if (left > 0) s.count = ((((int)left - 1) >> log_of(teams->size * width)) + 1) * width;
  return s;
}

/* How far the bundle that starts with an item, or else the item itself, is from the share's first. */
#define PLACE(item) ((item)*p->lines.teams.size * step)
#define EACH_BUNDLE UNROLLED for (int first = 0; first < ITEMS; first += BUNDLE)

FUNCTION void read_share(const rows_params *p, const void *tensor, int64_t start, share s, real *items, real filler) {
  int64_t step = p->lines.step.value;
  const STORED(T) *from = (const STORED(T) *)tensor + start + s.at * step;
  if (p->is_bundled) {
    EACH_BUNDLE {
      bundle b = {{0}};
      if (first < s.count) b = *(const bundle *)(from + PLACE(first));
      EACH_ITEM(BUNDLE) items[first + item] = first < s.count ? LOAD(T, b.items[item]) : filler;
    }
  } else {
    EACH_ITEM(ITEMS) items[item] = item < s.count ? LOAD(T, from[PLACE(item)]) : filler;
  }
}

FUNCTION void write_share(const rows_params *p, int64_t start, share s, const real *items) {
  int64_t step = p->lines.step.value;
  STORED(T) *to = (STORED(T) *)p->out + start + s.at * step;
  if (p->is_bundled) {
    EACH_BUNDLE {
      bundle b;
      EACH_ITEM(BUNDLE) b.items[item] = STORE(T, items[first + item]);
      if (first < s.count) *(bundle *)(to + PLACE(first)) = b;
    }
  } else {
    EACH_ITEM(ITEMS) if (item < s.count) to[PLACE(item)] = STORE(T, items[item]);
  }
}

#define EACH_PIECE for (int64_t piece = 0; piece < teams->length; piece += ITEMS * teams->size)

KERNEL(softmax, rows_params) {
  const gpu_teams *teams = &p.lines.teams;
  int is_long = teams->length > ITEMS * teams->size;
  EACH_TASK(group, teams->groups) {
    int64_t row = own_line(teams, group), start = start_of_line(&p.lines, row);
    real items[ITEMS], most = -INFINITY;
    EACH_PIECE {
      read_share(&p, p.x, start, own_share(&p, row, piece), items, -INFINITY);
      EACH_ITEM(ITEMS) most = MATH(real, fmax, most, items[item]);
    }
    EACH_DISTANCE(teams->size, teams->spacing) {
      real theirs = exchange_real(most, distance);
      most = MATH(real, fmax, most, theirs);
    }
    if (p.is_masked && most == -INFINITY) most = 0;

    double sum = 0;
    EACH_PIECE {
      if (is_long) read_share(&p, p.x, start, own_share(&p, row, piece), items, -INFINITY);
      EACH_ITEM(ITEMS) {
        real power = MATH(real, exp, items[item] - most);
        sum += power;
        if (!p.is_log) items[item] = power;
      }
    }
    sum = sum_team(teams, sum);

    real adjustment = (real)(p.is_log ? log(sum) : sum == 0 ? 0 : 1 / sum);
    EACH_PIECE {
      share s = own_share(&p, row, piece);
      if (is_long) read_share(&p, p.x, start, s, items, -INFINITY);
      if (is_long && !p.is_log) {
        EACH_ITEM(ITEMS) items[item] = MATH(real, exp, items[item] - most);
      }
      EACH_ITEM(ITEMS) items[item] = p.is_log ? items[item] - most - adjustment : items[item] * adjustment;
      write_share(&p, start, s, items);
    }
  }
}

FUNCTION void apply_weight_and_bias(const rows_params *p, share s, real *items) {
  real others[ITEMS];
  if (p->weight) {
    read_share(p, p->weight, 0, s, others, 0);
    EACH_ITEM(ITEMS) items[item] *= others[item];
  }
  if (p->bias) {
    read_share(p, p->bias, 0, s, others, 0);
    EACH_ITEM(ITEMS) items[item] += others[item];
  }
}

KERNEL(normalize, rows_params) {
  const gpu_teams *teams = &p.lines.teams;
  int is_long = teams->length > ITEMS * teams->size;
  EACH_TASK(group, teams->groups) {
    int64_t row = own_line(teams, group), start = start_of_line(&p.lines, row);
    real items[ITEMS];
    double mean = 0, squares = 0;
    if (p.is_centered) {
      EACH_PIECE {
        read_share(&p, p.x, start, own_share(&p, row, piece), items, 0);
        EACH_ITEM(ITEMS) mean += items[item];
      }
      mean = sum_team(teams, mean) / (double)teams->length;
    }
    EACH_PIECE {
      share s = own_share(&p, row, piece);
      if (is_long || !p.is_centered) read_share(&p, p.x, start, s, items, 0);
      EACH_ITEM(ITEMS) if (item < s.count) squares = fma(items[item] - mean, items[item] - mean, squares);
    }
    real scale = (real)rsqrt(sum_team(teams, squares) / (double)teams->length + p.eps);

    /* The mean in two parts keeps its precision far from zero. */
    real high = (real)mean, low = (real)(mean - high);
    EACH_PIECE {
      share s = own_share(&p, row, piece);
      if (is_long) read_share(&p, p.x, start, s, items, 0);
      EACH_ITEM(ITEMS) items[item] = (items[item] - high - low) * scale;
      apply_weight_and_bias(&p, s, items);
      write_share(&p, start, s, items);
    }
  }
}
