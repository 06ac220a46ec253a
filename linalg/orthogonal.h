/* The routines that rotate and reflect: QR, the SVD and what rests on it, and eigenvalues. Part of routines.h.
 * Each asks LAPACK for the size of its work space by making its call with a size of -1. */

enum { QUERY = -1 };

/* LAPACK adds up that size in its own integers. This is a bound on the sums, in which a block is at most 64 wide. */
static ty_status check_work_space(const problem *p) {
  double longest = fmax(p->m, p->n), sides = p->sides;
  if (8.0 * p->least * p->least + (64 + sides) * longest + 64 * sides < INT_MAX) return TY_OK;
  return INVALID("a matrix of %d by %d needs more work space than LAPACK can count", (int)p->m, (int)p->n);
}

/* LAPACK cannot be interrupted, so what might run past a deadline is not begun. `cubic` is the nanoseconds for each of
 * m n min(m, n) steps, about twice what was measured; the other terms are for thin matrices. */
static ty_status admit(const problem *p, double cubic) {
  double elements = (double)p->m * p->n, results = 0;
  for (int i = 0; i < MAX_RESULTS; i++) results += (double)p->results[i].rows * (double)p->results[i].columns;
  double others = results + fmax(p->m, p->n) * p->sides;
  return ty_stop_admit(p->poller->stop, 1e-9 * (elements * (cubic * p->least + 30) + others * (0.2 * p->least + 10)));
}

/* The size comes back as a real, which may have been rounded down. */
static void need_work(problem *p, real answer) {
  lapack_int count = (lapack_int)fmin(ceil((double)answer * (1 + EPSILON)), INT_MAX);
  if (count > p->work_count) p->work_count = count;
}

/* With no branch for each, so that the loop vectorizes. */
static bool are_finite(const problem *p, const real *values, int64_t count) {
  int misfits = 0;
  TY_EACH_PIECE (p->poller, first, end, count, 1)
    for (int64_t i = first; i < end; i++) misfits |= values[i] - values[i] != 0;
  return !misfits;
}

/* The iterations would not converge on anything else. */
static ty_status check_finite(const problem *p, const real *values, int64_t count, const char *name) {
  return are_finite(p, values, count) ? ty_poller_status(p->poller) : INVALID("'%s' holds a NaN or an infinity", name);
}

static ty_status copy_finite_a(const problem *p) {
  copy(p, p->copies, p->m, &p->a);
  return check_finite(p, p->copies, (int64_t)p->m * p->n, "a");
}

/* ---- qr: the copies are the factors' scales, and then the matrix ---- */

static ty_status measure_qr(problem *p) {
  TY_TRY(check_work_space(p));
  real answer = 0;
  p->copy_count = p->least + (int64_t)p->m * p->n;
  TY_TRY(checked(LAPACK(geqrf, p->m, p->n, NULL, p->m, NULL, &answer, QUERY)));
  need_work(p, answer);
  lapack_int columns = (lapack_int)p->results[0].columns;
  if (columns) TY_TRY(checked(LAPACK(orgqr, p->m, columns, p->least, NULL, p->m, NULL, &answer, QUERY)));
  need_work(p, answer);
  return TY_OK;
}

static ty_status qr(const problem *p) {
  real *scales = p->copies, *a = scales + p->least, *q = p->results[0].data, *r = p->results[1].data;
  TY_TRY(admit(p, 0.2));
  copy(p, a, p->m, &p->a);
  TY_TRY(ty_poller_status(p->poller));
  TY_TRY(checked(LAPACK(geqrf, p->m, p->n, a, p->m, scales, p->work, p->work_count)));
  int64_t rows = p->results[1].rows;
  for (int64_t j = 0; j < p->n; j++)
    for (int64_t i = 0; i < rows; i++) r[i + j * rows] = i <= j ? a[i + j * p->m] : 0;
  lapack_int columns = (lapack_int)p->results[0].columns;
  if (!columns) return TY_OK;
  memcpy(q, a, (size_t)p->m * (size_t)p->least * sizeof *q);
  return checked(LAPACK(orgqr, p->m, columns, p->least, q, p->m, scales, p->work, p->work_count));
}

/* ---- svd ---- */

static ty_status call_gesdd(const problem *p, real *work, lapack_int work_count) {
  const matrix *u = &p->results[0], *values = &p->results[1], *vh = &p->results[2];
  return checked(LAPACK(gesdd, TY_ATTR(p, "full_matrices").integer ? 'A' : 'S', p->m, p->n, p->copies, p->m,
                        values->data, u->data, p->m, vh->data, (lapack_int)vh->rows, work, work_count, p->integers));
}

static ty_status measure_svd(problem *p) {
  TY_TRY(check_work_space(p));
  real answer = 0;
  TY_TRY(call_gesdd(p, &answer, QUERY));
  need_work(p, answer);
  p->copy_count = (int64_t)p->m * p->n;
  p->integer_count = 8 * p->least;
  return TY_OK;
}

static ty_status svd(const problem *p) {
  TY_TRY(admit(p, 1.2));
  TY_TRY(copy_finite_a(p));
  return call_gesdd(p, p->work, p->work_count);
}

/* ---- lstsq: the copies are a, then b with room for x, then the factors' scales or the singular values ---- */

static lapack_int longest_side(const problem *p) { return p->m > p->n ? p->m : p->n; }

static ty_status measure_lstsq(problem *p) {
  TY_TRY(check_work_space(p));
  real answer = 0;
  lapack_int rank = 0;
  TY_TRY(checked(LAPACK(gelsd, p->m, p->n, p->sides, NULL, p->m, NULL, longest_side(p), NULL, 0, &rank, &answer, QUERY,
                        &p->integer_count)));
  need_work(p, answer);
  TY_TRY(checked(LAPACK(geqrf, longest_side(p), p->least, NULL, longest_side(p), NULL, &answer, QUERY)));
  need_work(p, answer);
  TY_TRY(checked(LAPACK(ormqr, 'L', 'T', longest_side(p), p->sides, p->least, NULL, longest_side(p), NULL, NULL,
                        longest_side(p), &answer, QUERY)));
  need_work(p, answer);
  p->copy_count = (int64_t)p->m * p->n + (int64_t)longest_side(p) * p->sides + p->least;
  return TY_OK;
}

static ty_status copy_system(const problem *p, matrix a, real *b) {
  int64_t count = (int64_t)longest_side(p) * p->sides;
  copy(p, p->copies, a.rows, &a);
  TY_TRY(check_finite(p, p->copies, a.rows * a.columns, "a"));
  clear(p, b, count);
  copy(p, b, longest_side(p), &p->b);
  return check_finite(p, b, count, "b");
}

/* Multiplies b by Q, or with 'T' by its transpose. Given the least work space LAPACK takes one reflection at a time,
 * which for a few columns is several times as fast as forming blocks of them. */
static bool reflects(const problem *p, char form, const real *a, const real *scales, real *b) {
  enum { FEW_SIDES = 8 };
  lapack_int height = longest_side(p), room = p->sides <= FEW_SIDES ? p->sides : p->work_count;
  return LAPACK(ormqr, 'L', form, height, p->sides, p->least, a, height, scales, b, height, p->work, room) == 0;
}

/* Solves by QR of a, or of its transpose if that is the tall one, which is several times as fast as the SVD. That is
 * the answer if nothing has left the dtype's range and no singular value is near the cutoff. The norms of the triangle
 * and of its inverse bound their ratio. */
static bool solves_at_full_rank(const problem *p, real *a, real *b, real *scales, real rcond) {
  lapack_int height = longest_side(p), n = p->least;
  bool is_tall = p->m >= p->n;
  if (LAPACK(geqrf, height, n, a, height, scales, p->work, p->work_count)) return false;
  if (is_tall && !reflects(p, 'T', a, scales, b)) return false;
  if (LAPACK(trtrs, 'U', is_tall ? 'N' : 'T', 'N', n, p->sides, a, height, b, height)) return false;
  if (!is_tall && !reflects(p, 'N', a, scales, b)) return false;
  real norm = LAPACK(lantr, 'F', 'U', 'N', n, n, a, height, p->work);
  if (norm < TINY / EPSILON || !are_finite(p, b, (int64_t)height * p->sides) || LAPACK(trtri, 'U', 'N', n, a, height))
    return false;
  return norm * LAPACK(lantr, 'F', 'U', 'N', n, n, a, height, p->work) * fmax(rcond, EPSILON) < 0.5;
}

static ty_status lstsq(const problem *p) {
  lapack_int height = longest_side(p), rank = 0;
  real *a = p->copies, *b = a + (int64_t)p->m * p->n, *values = b + (int64_t)height * p->sides;
  double given = TY_ATTR(p, "rcond").real;
  real rcond = isnan(given) ? EPSILON * (real)height : (real)given;
  rcond = fmin(fmax(rcond, TINY), 1 - EPSILON); /* LAPACK would take 0 and 1 to mean its own default */
  TY_TRY(admit(p, 0.3));
  TY_TRY(copy_system(p, p->m >= p->n ? p->a : transposed(p->a), b));
  if (!solves_at_full_rank(p, a, b, values, rcond)) {
    TY_TRY(admit(p, 0.8));
    TY_TRY(copy_system(p, p->a, b));
    TY_TRY(checked(LAPACK(gelsd, p->m, p->n, p->sides, a, p->m, b, height, values, rcond, &rank, p->work, p->work_count,
                          p->integers)));
  }
  copy(p, p->results[0].data, p->n, &(matrix){b, p->n, p->sides, 1, height});
  return TY_OK;
}

/* ---- eigh ---- */

static ty_status measure_eigh(problem *p) {
  TY_TRY(check_work_space(p));
  real answer = 0;
  TY_TRY(checked(LAPACK(syevd, 'V', 'L', p->n, NULL, p->n, NULL, &answer, QUERY, &p->integer_count, QUERY)));
  need_work(p, answer);
  return TY_OK;
}

static ty_status eigh(const problem *p) {
  real *values = p->results[0].data, *vectors = p->results[1].data;
  matrix a = TY_ATTR(p, "uplo").integer == UPPER_TRIANGLE ? transposed(p->a) : p->a;
  TY_TRY(admit(p, 0.6));
  copy_lower(p, vectors, &a);
  TY_TRY(check_finite(p, vectors, (int64_t)p->n * p->n, "a"));
  return checked(
      LAPACK(syevd, 'V', 'L', p->n, vectors, p->n, values, p->work, p->work_count, p->integers, p->integer_count));
}
