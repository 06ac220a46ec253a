/* Running sums of the dtype T as OUT, kept in WIDE. A thread writes only what it has read, so `out` may be `x`. */
#include "cumsum.h"

typedef VALUE(WIDE) wide;
DEFINE_EXCHANGE(exchange, wide)

/* Gives the team's sum, and adds to *before that of the earlier members. */
FUNCTION wide scan_team(const gpu_teams *teams, wide sum, wide *before) {
  EACH_DISTANCE(teams->size, teams->spacing) {
    wide theirs = exchange(sum, distance);
    if (threadIdx.x & distance) *before += theirs;
    sum += theirs;
  }
  return sum;
}

FUNCTION wide sum_team(const gpu_teams *teams, wide sum) {
  wide before = 0;
  return scan_team(teams, sum, &before);
}

/* A team's part of a line, from `begin` to `end`. That is empty for a team with no line. */
typedef struct stretch {
  int64_t line, part, start, begin, end;
} stretch;

FUNCTION stretch own_stretch(const cumsum_params *p, int64_t task) {
  const gpu_teams *teams = &p->lines.teams;
  stretch s;
  s.part = teams->parts > 1 ? task / teams->groups : 0;
  s.line = own_line(teams, task - s.part * teams->groups);
  s.start = start_of_line(&p->lines, s.line);
  s.begin = s.part * p->span;
  s.end = s.line >= teams->count ? 0 : s.begin + p->span < teams->length ? s.begin + p->span : teams->length;
  return s;
}

FUNCTION wide element(const cumsum_params *p, const stretch *s, int64_t at) {
  return at < s->end ? (wide)LOAD(T, ((const STORED(T) *)p->x)[s->start + at * p->lines.step.value]) : (wide)0;
}

KERNEL(sum_parts, cumsum_params) {
  const gpu_teams *teams = &p.lines.teams;
  int member = own_member(teams);
  EACH_TASK(task, teams->groups * teams->parts) {
    stretch s = own_stretch(&p, task);
    wide sum = 0;
    for (int64_t at = s.begin + member; at < s.end; at += GPU_ITEMS * teams->size) {
      EACH_ITEM(GPU_ITEMS) sum += element(&p, &s, at + item * teams->size);
    }
    sum = sum_team(teams, sum);
    if (member == 0 && s.line < teams->count) ((wide *)p.totals)[s.line * teams->parts + s.part] = sum;
  }
}

FUNCTION wide sum_earlier_parts(const cumsum_params *p, const stretch *s) {
  const gpu_teams *teams = &p->lines.teams;
  wide sum = 0;
  for (int64_t part = own_member(teams); part < s->part && s->line < teams->count; part += teams->size)
    sum += ((const wide *)p->totals)[s->line * teams->parts + part];
  return s->part ? sum_team(teams, sum) : sum;
}

KERNEL(cumsum, cumsum_params) {
  const gpu_teams *teams = &p.lines.teams;
  EACH_TASK(task, teams->groups * teams->parts) {
    stretch s = own_stretch(&p, task);
    wide carried = sum_earlier_parts(&p, &s);
    for (int64_t done = 0; done < p.span; done += GPU_ITEMS * teams->size) {
      int64_t at = s.begin + done + own_member(teams) * GPU_ITEMS;
      wide sums[GPU_ITEMS], before = carried;
      EACH_ITEM(GPU_ITEMS) sums[item] = element(&p, &s, at + item);
      EACH_ITEM(GPU_ITEMS - 1) sums[item + 1] += sums[item];
      carried += scan_team(teams, sums[GPU_ITEMS - 1], &before);
      EACH_ITEM(GPU_ITEMS) {
        if (at + item < s.end)
          ((STORED(OUT) *)p.out)[s.start + (at + item) * p.lines.step.value] = STORE(OUT, before + sums[item]);
      }
    }
  }
}
