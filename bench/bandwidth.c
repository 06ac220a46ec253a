/* bandwidth BYTES THREADS: prints the bytes a second at which a plain loop reads a buffer of that size. Each thread
 * reads its share as 1, 2, 4 or 8 streams, and the figure is the median of whichever does best. */
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ROUNDS = 7, MOST_STREAMS = 8, HUGE_PAGE = 2 << 20 };

typedef uint64_t half_line __attribute__((vector_size(32)));

static volatile uint64_t sink;

static double seconds_to_read(const half_line *buffer, size_t count, int threads, size_t streams) {
  size_t length = count / (size_t)threads / streams;
  double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
  {
    const half_line *share = buffer + (size_t)omp_get_thread_num() * streams * length;
    half_line sum = {0};
    for (size_t i = 0; i + 1 < length; i += 2)
      for (size_t stream = 0; stream < streams; stream++)
        sum += share[stream * length + i] + share[stream * length + i + 1];
    sink = sum[0] + sum[1] + sum[2] + sum[3];
  }
  return omp_get_wtime() - start;
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **arguments) {
  size_t size = count == 3 ? strtoull(arguments[1], NULL, 10) : 0;
  int threads = count == 3 ? (int)strtol(arguments[2], NULL, 10) : 0;
  void *buffer;
  if (size == 0 || threads < 1 || posix_memalign(&buffer, HUGE_PAGE, size) != 0) return EXIT_FAILURE;
  madvise(buffer, size, MADV_HUGEPAGE);
  memset(buffer, 1, size);
  double best = 0;
  for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
    double rates[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
      rates[round] = (double)size / seconds_to_read(buffer, size / sizeof(half_line), threads, streams);
    qsort(rates, ROUNDS, sizeof *rates, by_value);
    if (rates[ROUNDS / 2] > best) best = rates[ROUNDS / 2];
  }
  printf("%.0f\n", best);
  free(buffer);
  return EXIT_SUCCESS;
}
