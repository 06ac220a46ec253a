/* A team is the threads of a block that share a line of elements, such as a row to sum. */
#ifndef GPU_TEAMS_H
#define GPU_TEAMS_H

/* How many loads a thread starts before it uses any, which keeps the memory busy. */
enum { GPU_ITEMS = 8 };

/* A team has `size` threads, `spacing` apart, both powers of two. Either its members are neighbours or the teams are,
 * whichever makes neighbours read neighbours. A block takes a group of lines, or one of the parts of each of them. */
typedef struct gpu_teams {
  int64_t count, length, groups, parts;
  int32_t size, spacing;
} gpu_teams;

/* The lines of a packed tensor, whose elements are `step` apart. */
typedef struct gpu_lines {
  gpu_teams teams;
  gpu_divider step;
} gpu_lines;

#ifdef GPU_PRELUDE_H

/* The block's own share of `count` tasks. */
#define EACH_TASK(task, count) for (int64_t task = blockIdx.x; task < (count); task += gridDim.x)
#define EACH_ITEM(count) UNROLLED for (int item = 0; item < (count); item++)

/* After a step at each of these distances, every member has heard from all of the others. */
#define EACH_DISTANCE(size, spacing) for (int distance = (spacing); distance < (size) * (spacing); distance *= 2)

/* Defines name(value, distance), which gives the value of the thread at that distance. The whole warp must call it, and
 * the whole block if the distance leaves the warp. */
#define DEFINE_EXCHANGE(name, type)                                               \
  FUNCTION type name(type value, int distance) {                                  \
    __shared__ type posted[GPU_BLOCK];                                            \
    if (distance < GPU_WARP) return __shfl_xor_sync(0xffffffff, value, distance); \
    posted[threadIdx.x] = value;                                                  \
    __syncthreads();                                                              \
    value = posted[threadIdx.x ^ distance];                                       \
    __syncthreads();                                                              \
    return value;                                                                 \
  }

FUNCTION int log_of(int power_of_two) { return __ffs(power_of_two) - 1; }
FUNCTION int own_member(const gpu_teams *teams) { return threadIdx.x >> log_of(teams->spacing) & (teams->size - 1); }

/* In the last group it may be past the count. Such a team has no elements, but takes part in exchanges. */
FUNCTION int64_t own_line(const gpu_teams *teams, int64_t group) {
  int team = teams->spacing == 1 ? threadIdx.x >> log_of(teams->size) : threadIdx.x & (teams->spacing - 1);
  return group * (GPU_BLOCK >> log_of(teams->size)) + team;
}

FUNCTION int64_t start_of_line(const gpu_lines *lines, int64_t line) {
  return line + quotient(line, lines->step) * (lines->teams.length - 1) * lines->step.value;
}

#endif
#endif
