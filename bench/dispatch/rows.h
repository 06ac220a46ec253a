/* What each engine's C program defines. Both rows compute x + x and release the result. */
#ifndef ROWS_H
#define ROWS_H

enum { LENGTH = 16 };

void prepare(const float x[LENGTH]);

/* `answer` is null while they are timed. */
void eager_add(float *answer);
void session_run(float *answer);

#endif
