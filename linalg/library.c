/* Linear algebra as an op library: its rows. */
#include "linalg.h"

#include <math.h>

/* LAPACK reports a bad argument here, as well as in its answer. Its own version prints and ends the process. */
TY_API void xerbla_(const char *name, const lapack_int *argument, size_t name_length);
void xerbla_(const char *name, const lapack_int *argument, size_t name_length) {
  (void)name, (void)argument, (void)name_length;
}

#define AS_PREPARE(name) \
  static ty_status prepare_##name(ty_launch *launch) { return prepare_batch(launch, ROUTINE_##name); }
ROUTINES(AS_PREPARE)

#define KERNEL(name) TY_KERNEL_DEFS({"cpu", {.prepare = prepare_##name, .run = run_batch}})
#define MATRIX TY_INPUT_DEFS({"a", 0})
#define SYSTEM TY_INPUT_DEFS({"a", 0}, {"b", 0})

static const char *const qr_modes[] = {[QR_REDUCED] = "reduced", [QR_COMPLETE] = "complete", [QR_R_ONLY] = "r", NULL};
static const char *const triangles[] = {[LOWER_TRIANGLE] = "L", [UPPER_TRIANGLE] = "U", NULL};

static const ty_op rows[] = {
    {"solve", "The x for which a x = b.", SYSTEM, .output_count = 1, .infer = infer_solve, .gradient = solve_gradient,
     KERNEL(solve)},
    {"inv", "The inverse.", MATRIX, .output_count = 1, .infer = infer_square, .gradient = inv_gradient, KERNEL(inv)},
    {"det", "The determinant.", MATRIX, .output_count = 1, .infer = infer_det, .gradient = det_gradient, KERNEL(det)},
    {"lstsq", "The shortest x that brings a x nearest to b.", SYSTEM,
     TY_ATTR_DEFS({"rcond", TY_ATTR_REAL, .fallback = {.real = NAN}}), .output_count = 1, .infer = infer_lstsq,
     .gradient = lstsq_gradient, KERNEL(lstsq)},
    {"cholesky", "The lower triangular l for which a is l times its transpose.", MATRIX,
     TY_ATTR_DEFS({.name = "upper", .type = TY_ATTR_BOOL}), .output_count = 1, .infer = infer_square,
     .gradient = cholesky_gradient, KERNEL(cholesky)},
    {"qr", "q with orthonormal columns and upper triangular r, whose product is a.", MATRIX,
     TY_ATTR_DEFS({"mode", TY_ATTR_CHOICE, .choices = qr_modes}), .output_count = 2, .infer = infer_qr, KERNEL(qr)},
    {"svd", "u, the singular values in descending order, and vh.", MATRIX,
     TY_ATTR_DEFS({"full_matrices", TY_ATTR_BOOL, .fallback = {.integer = true}}), .output_count = 3,
     .infer = infer_svd, KERNEL(svd)},
    {"eigh", "The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns.", MATRIX,
     TY_ATTR_DEFS({"uplo", TY_ATTR_CHOICE, .choices = triangles}), .output_count = 2, .infer = infer_eigh,
     KERNEL(eigh)},
    {"adjugate", "The transpose of the matrix of cofactors.", MATRIX, .output_count = 1, .flags = TY_OP_INTERNAL,
     .infer = infer_square, .gradient = adjugate_gradient, KERNEL(adjugate)},
    {"well_conditioned_inv", "inv, which also refuses a matrix that is singular to within rounding.", MATRIX,
     .output_count = 1, .flags = TY_OP_INTERNAL, .infer = infer_square, .gradient = inv_gradient,
     KERNEL(well_conditioned_inv)},
};

const ty_library_def ty_this_library = {TY_PLUGIN_VERSION, rows, .op_count = sizeof rows / sizeof *rows};
