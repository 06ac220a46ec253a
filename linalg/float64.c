/* The routines in float64. */
#include "linalg.h"

#include <float.h>

typedef double real;
#define EPSILON DBL_EPSILON
#define TINY DBL_MIN
#define LAPACK(name, ...) LAPACKE_d##name##_work(LAPACK_COL_MAJOR, __VA_ARGS__)
#define TYPED_ROUTINES float64_routines

#include "routines.h"
