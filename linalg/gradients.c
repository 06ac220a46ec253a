/* Gradient rules. They are made of ops that have gradients themselves, which gives any order. */
#include "linalg.h"

#define OP(name, ...) ty_apply(s, name, TY_IN(__VA_ARGS__), TY_NONE)
#define OP_WITH(name, inputs, ...) ty_apply(s, name, TY_IN inputs, TY_WITH(__VA_ARGS__))
#define T(x) OP("transpose", x)
#define TIMES(a, b) OP("matmul", a, b)

static int rank_of(const ty_tensor *x) { return ty_tensor_shape(x)->rank; }

static ty_tensor *list_of(ty_scope *s, int64_t value) { return ty_scope_ints(s, &value, 1); }

/* The first `count` lengths of a shape. */
static ty_tensor *leading(ty_scope *s, ty_tensor *shape, ty_tensor *count) {
  return OP("slice", shape, list_of(s, 0), count);
}

/* ---- Systems of equations ---- */

/* The rules for a x = b are in terms of matrices, so vectors become columns. In a graph it may take until the run to
 * tell which x is; `like_x` has its form. */
static ty_tensor *as_matrices(const ty_backward *back, ty_tensor *like_x) {
  ty_scope *s = back->scope;
  int a_rank = rank_of(back->call->inputs[0]), b_rank = rank_of(back->call->inputs[1]);
  int x_rank = rank_of(back->outputs[0]);
  if (a_rank == TY_UNKNOWN || b_rank == TY_UNKNOWN) ty_scope_check(s, INVALID("needs the ranks of 'a' and 'b'"));
  if (x_rank != TY_UNKNOWN) return x_rank < a_rank ? OP_WITH("unsqueeze", (like_x), TY_INT("axes", -1)) : like_x;
  return OP("reshape", like_x, leading(s, OP("concat", OP("shape_of", like_x), list_of(s, 1)), list_of(s, a_rank)));
}

static ty_tensor *in_form_of_x(const ty_backward *back, ty_tensor *matrices) {
  ty_scope *s = back->scope;
  ty_tensor *x = back->outputs[0];
  if (rank_of(x) == TY_UNKNOWN)
    return OP("reshape", matrices, leading(s, OP("shape_of", matrices), OP("shape_of", OP("shape_of", x))));
  return rank_of(x) < rank_of(back->call->inputs[0]) ? OP_WITH("squeeze", (matrices), TY_INT("axes", -1)) : matrices;
}

void solve_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *db = OP("solve", T(back->call->inputs[0]), as_matrices(back, back->seeds[0]));
  if (back->wanted[0]) back->gradients[0] = TIMES(OP("neg", db), T(as_matrices(back, back->outputs[0])));
  if (back->wanted[1]) back->gradients[1] = in_form_of_x(back, db);
}

static ty_tensor *pseudo_solve(const ty_backward *back, ty_tensor *a, ty_tensor *b) {
  ty_scope *s = back->scope;
  return OP_WITH("lstsq", (a, b), TY_FLOAT("rcond", TY_ATTR(back->call, "rcond").real));
}

/* The derivative of the pseudoinverse among matrices of one rank. To solve's term it adds one for the part of b that
 * a cannot reach, and one for the part of the seed in a's null space. */
void lstsq_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *a = back->call->inputs[0], *g = as_matrices(back, back->seeds[0]), *db = pseudo_solve(back, T(a), g);
  back->gradients[1] = in_form_of_x(back, db);
  if (!back->wanted[0]) return;
  ty_tensor *x = as_matrices(back, back->outputs[0]);
  ty_tensor *residual = as_matrices(back, OP("sub", back->call->inputs[1], in_form_of_x(back, TIMES(a, x))));
  ty_tensor *unreached = TIMES(residual, T(pseudo_solve(back, a, db)));
  ty_tensor *unseen = TIMES(pseudo_solve(back, T(a), x), T(OP("sub", g, TIMES(T(a), db))));
  back->gradients[0] = OP("sub", OP("add", unreached, unseen), TIMES(db, T(x)));
}

/* ---- Functions of one matrix ---- */

void inv_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *transposed = T(back->outputs[0]);
  back->gradients[0] = OP("neg", TIMES(TIMES(transposed, back->seeds[0]), transposed));
}

/* The adjugate is det(a) inv(a), but exists for singular matrices too. */
void det_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *g = OP_WITH("unsqueeze", (back->seeds[0]), TY_INTS("axes", -2, -1));
  back->gradients[0] = OP("mul", g, T(OP("adjugate", back->call->inputs[0])));
}

/* Near a singular matrix the two terms are huge and cancel, so the inverse refuses one. */
void adjugate_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *g = back->seeds[0], *y = back->outputs[0], *inverse = T(OP("well_conditioned_inv", back->call->inputs[0]));
  ty_tensor *overlap = OP_WITH("sum", (OP("mul", g, y)), TY_INTS("axes", -2, -1), TY_INT("keepdims", true));
  back->gradients[0] = OP("sub", OP("mul", overlap, inverse), TIMES(TIMES(inverse, g), T(y)));
}

/* The input stands for a symmetric matrix, so its gradient is symmetric. */
void cholesky_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  bool is_upper = TY_ATTR(back->call, "upper").integer;
  ty_tensor *upper = is_upper ? back->outputs[0] : T(back->outputs[0]);
  ty_tensor *product = TIMES(upper, is_upper ? T(back->seeds[0]) : back->seeds[0]);
  ty_tensor *mirrored = OP("add", OP("tril", product), T(OP_WITH("tril", (product), TY_INT("diagonal", -1))));
  ty_tensor *middle = OP("mul", mirrored, ty_scope_number(s, TY_REAL(0.5)));
  back->gradients[0] = OP("solve", upper, T(OP("solve", upper, middle)));
}
