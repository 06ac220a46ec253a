/* The routines in float32. */
#include "linalg.h"

#include <float.h>

typedef float real;
#define EPSILON FLT_EPSILON
#define TINY FLT_MIN
#define LAPACK(name, ...) LAPACKE_s##name##_work(LAPACK_COL_MAJOR, __VA_ARGS__)
#define TYPED_ROUTINES float32_routines

#include "routines.h"
