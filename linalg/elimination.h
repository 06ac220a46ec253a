/* The routines that eliminate: LU and Cholesky. Part of routines.h. */

/* LAPACK's recursive factorizations call BLAS for every column, at about 3 microseconds a time, so plain loops are
 * faster up to this order (30 times at 24), and for a substitution of up to this many multiplications. */
enum { SMALL_ORDER = 192, SMALL_SUBSTITUTION = 1 << 15 };

/* LAPACK cannot be interrupted, so where a stop is expected the plain loops also take more multiplications than this.
 */
#define BRIEF_MULTIPLICATIONS 2e7

static bool is_too_long_for_lapack(const problem *p, double multiplications) {
  return multiplications > BRIEF_MULTIPLICATIONS && ty_stop_is_expected(p->poller->stop);
}

static bool factors_plainly(const problem *p) {
  return p->n <= SMALL_ORDER || is_too_long_for_lapack(p, (double)p->n * p->n * p->n / 3);
}

static void swap(real *a, real *b) {
  real kept = *a;
  *a = *b, *b = kept;
}

static void subtract_multiple(real *restrict to, const real *restrict from, real factor, int64_t count) {
  for (int64_t i = 0; i < count; i++) to[i] -= factor * from[i];
}

/* Loops over the columns from `from` up to `to`, each with about `height` operations, until the work must stop. */
#define EACH_COLUMN(k, from, to, height)                              \
  TY_EACH_PIECE (poller, first, end, (to) - (from), (double)(height)) \
    for (int64_t k = (from) + first; (k) < (from) + end; (k)++)

/* What getrf does. */
static bool factor_plainly(real *lu, lapack_int *pivots, int64_t n, ty_poller *poller) {
  bool is_regular = true;
  for (int64_t j = 0; j < n && !ty_poll(poller, (double)n); j++) {
    real *column = lu + j * n;
    int64_t pivot = j;
    for (int64_t i = j + 1; i < n; i++)
      if (fabs(column[i]) > fabs(column[pivot]) || isnan(column[i])) pivot = i;
    pivots[j] = (lapack_int)pivot + 1;
    if (column[pivot] == 0) {
      is_regular = false;
      continue;
    }
    for (int64_t k = 0; k < n; k++) swap(&lu[j + k * n], &lu[pivot + k * n]);
    for (int64_t i = j + 1; i < n; i++) column[i] /= column[j];
    EACH_COLUMN(k, j + 1, n, n - j) subtract_multiple(lu + k * n + j + 1, column + j + 1, lu[j + k * n], n - j - 1);
  }
  return is_regular && poller->reason == TY_OK;
}

/* What getrs does for one column. */
static void substitute_plainly(const real *lu, const lapack_int *pivots, int64_t n, real *x, ty_poller *poller) {
  for (int64_t j = 0; j < n; j++) swap(&x[j], &x[pivots[j] - 1]);
  EACH_COLUMN(j, 0, n, n) subtract_multiple(x + j + 1, lu + j * n + j + 1, x[j], n - j - 1);
  EACH_COLUMN(done, 0, n, n) {
    int64_t j = n - 1 - done;
    x[j] /= lu[j + j * n];
    subtract_multiple(x, lu + j * n, x[j], j);
  }
}

static ty_status measure_lu(problem *p) {
  p->copy_count = (int64_t)p->n * p->n;
  p->integer_count = p->n;
  return TY_OK;
}

/* Leaves the factors in `copies` and the pivots in `integers`. False if a pivot is zero, or it has stopped. */
static bool factor(const problem *p) {
  copy(p, p->copies, p->n, &p->a);
  if (factors_plainly(p)) return factor_plainly(p->copies, p->integers, p->n, p->poller);
  return p->poller->reason == TY_OK && LAPACK(getrf, p->n, p->n, p->copies, p->n, p->integers) == 0;
}

static real diagonal_of_u(const problem *p, int64_t j) { return ((const real *)p->copies)[j + j * p->n]; }

static real sign_of_pivoting(const problem *p) {
  bool is_odd = false;
  for (lapack_int j = 0; j < p->n; j++) is_odd ^= p->integers[j] != j + 1;
  return is_odd ? -1 : 1;
}

/* Replaces the right-hand sides, which are in the result, with the solutions. */
static ty_status solve_in_place(const problem *p) {
  if (!p->has_same_a && !factor(p)) return INVALID("the matrix is singular");
  real *x = p->results[0].data;
  lapack_int count = (lapack_int)p->results[0].columns;
  if (p->copy_count * count > SMALL_SUBSTITUTION && !is_too_long_for_lapack(p, (double)p->copy_count * count))
    return checked(LAPACK(getrs, 'N', p->n, count, p->copies, p->n, p->integers, x, p->n));
  for (int64_t k = 0; k < count && p->poller->reason == TY_OK; k++)
    substitute_plainly(p->copies, p->integers, p->n, x + k * p->n, p->poller);
  return TY_OK;
}

static ty_status solve(const problem *p) {
  copy(p, p->results[0].data, p->n, &p->b);
  return solve_in_place(p);
}

static ty_status inv(const problem *p) {
  real *x = p->results[0].data;
  clear(p, x, p->copy_count);
  TY_TRY(ty_poller_status(p->poller));
  for (int64_t j = 0; j < p->n; j++) x[j + j * p->n] = 1;
  return solve_in_place(p);
}

static ty_status well_conditioned_inv(const problem *p) {
  TY_TRY(inv(p));
  real least = INFINITY, greatest = 0;
  for (int64_t j = 0; j < p->n; j++) {
    least = fmin(least, fabs(diagonal_of_u(p, j)));
    greatest = fmax(greatest, fabs(diagonal_of_u(p, j)));
  }
  return least <= greatest * EPSILON * (real)p->n ? INVALID("the matrix is singular to within rounding") : TY_OK;
}

/* The exponent is kept apart, so that only a result that is itself out of range overflows or vanishes. */
static ty_status det(const problem *p) {
  bool is_regular = factor(p);
  TY_TRY(ty_poller_status(p->poller));
  double fraction = sign_of_pivoting(p);
  int exponent = 0;
  for (int64_t j = 0; j < p->n; j++) {
    int more = 0;
    fraction = frexp(fraction * diagonal_of_u(p, j), &more);
    exponent += more;
  }
  *(real *)p->results[0].data = is_regular || isnan(fraction) ? (real)ldexp(fraction, exponent) : 0;
  return TY_OK;
}

/* Grows it a column at a time, with no division: adj [[U, u], [0, d]] = [[d adj U, -adj(U) u], [0, det U]]. */
static void adjugate_of_u(real *x, const real *lu, int64_t n, real sign, ty_poller *poller) {
  real minor = sign;
  for (int64_t j = 0; j < n && poller->reason == TY_OK; j++) {
    real diagonal = lu[j + j * n];
    EACH_COLUMN(k, 0, j, j) {
      subtract_multiple(x + j * n, x + k * n, lu[k + j * n], k + 1);
      for (int64_t i = 0; i <= k; i++) x[i + k * n] *= diagonal;
    }
    x[j + j * n] = minor;
    minor *= diagonal;
  }
}

/* adj(P L U) = det(P) adj(U) inv(L) inv(P). */
static ty_status adjugate(const problem *p) {
  ty_poller *poller = p->poller;
  factor(p);
  TY_TRY(ty_poller_status(poller));
  const real *lu = p->copies;
  real *x = p->results[0].data;
  int64_t n = p->n;
  clear(p, x, n * n);
  adjugate_of_u(x, lu, n, sign_of_pivoting(p), poller);
  for (int64_t j = n - 1; j >= 0; j--)
    EACH_COLUMN(k, j + 1, n, n) subtract_multiple(x + j * n, x + k * n, lu[k + j * n], n);
  for (int64_t j = n - 1; j >= 0 && !ty_poll(poller, (double)n); j--)
    for (int64_t i = 0; i < n; i++) swap(&x[i + j * n], &x[i + (p->integers[j] - 1) * n]);
  return TY_OK;
}

/* What potrf does for the lower triangle. */
static lapack_int cholesky_plainly(real *l, int64_t n, ty_poller *poller) {
  for (int64_t j = 0; j < n && poller->reason == TY_OK; j++) {
    real *column = l + j * n;
    EACH_COLUMN(k, 0, j, n - j) subtract_multiple(column + j, l + k * n + j, l[j + k * n], n - j);
    if (!(column[j] > 0)) return (lapack_int)j + 1;
    column[j] = sqrt(column[j]);
    for (int64_t i = j + 1; i < n; i++) column[i] /= column[j];
  }
  return 0;
}

/* The upper factor is the transpose of the lower factor of the transpose. */
static ty_status cholesky(const problem *p) {
  bool is_upper = TY_ATTR(p, "upper").integer;
  real *l = p->results[0].data;
  int64_t n = p->n;
  matrix a = is_upper ? transposed(p->a) : p->a;
  copy_lower(p, l, &a);
  TY_TRY(ty_poller_status(p->poller));
  lapack_int order = factors_plainly(p) ? cholesky_plainly(l, n, p->poller) : LAPACK(potrf, 'L', p->n, l, p->n);
  if (order) return INVALID("the matrix is not positive definite: its leading minor of order %d is not", (int)order);
  for (int64_t j = 0; j < n && is_upper && !ty_poll(p->poller, 4 * (double)n); j++)
    for (int64_t i = j + 1; i < n; i++) swap(&l[i + j * n], &l[j + i * n]);
  return TY_OK;
}
