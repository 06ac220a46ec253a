/* PROGRAM add|session COUNT: checks the row's answer, and prints the seconds that one call takes. */
#include "rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double seconds_each(void (*row)(float *), long count) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (long i = 0; i < count; i++) row(NULL);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return ((double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9) / (double)count;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  void (*row)(float *) = strcmp(argv[1], "add") == 0 ? eager_add : session_run;
  long count = atol(argv[2]);
  float x[LENGTH], answer[LENGTH] = {0};
  for (int i = 0; i < LENGTH; i++) x[i] = (float)(i + 1);
  prepare(x);
  row(answer);
  for (int i = 0; i < LENGTH; i++)
    if (answer[i] != 2 * x[i]) return fprintf(stderr, "element %d is %g\n", i, answer[i]), 1;
  seconds_each(row, count / 10 + 1);
  printf("%g\n", seconds_each(row, count));
  return 0;
}
