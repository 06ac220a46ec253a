/* Matrix products. */
#include "formats/onnx/import/rules.h"

static ty_tensor *scaled(ty_scope *s, ty_tensor *x, double factor) {
  if (factor == 1 || !x) return x;
  return MUL(ty_is_float(x->layout.dtype) ? x : CAST(x, TY_FLOAT64), NUMBER(factor));
}

static ty_tensor *gemm(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *a = INT("transA", 0) && IN(0)->layout.shape.rank != 1 ? OP("transpose", IN(0)) : IN(0);
  ty_tensor *product = scaled(s, OP("matmul", a, INT("transB", 0) ? OP("transpose", IN(1)) : IN(1)), REAL("alpha", 1));
  return IN(2) && REAL("beta", 1) != 0 ? ADD(product, scaled(s, IN(2), REAL("beta", 1))) : product;
}

static ty_tensor *einsum(ty_scope *s, const ty_onnx_node *n) {
  const Onnx__AttributeProto *equation = ATTRIBUTE("equation", STRING);
  ty_text text = {""};
  if (!EXPECT(equation && equation->s.len, "it has no equation")) return NULL;
  if (equation->s.len >= sizeof text.chars) return LACK("so long an equation");
  memcpy(text.chars, equation->s.data, equation->s.len);
  return ty_apply(s, "einsum", n->inputs, n->input_count, TY_WITH(TY_TEXT("equation", text.chars)));
}

/* ---- Determinants, by elimination with the largest pivot. The values are the column, the matrices and the product. */

static void has_column(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  (void)context;
  results[0] = OP("lt", values[0], DIM(values[1], -1));
}

static ty_tensor *chosen_row(ty_scope *s, ty_tensor *matrices, ty_tensor *is_chosen) {
  return OVER_KEEPING("sum", WHERE(is_chosen, matrices, WHOLE(0)), -2);
}

static void eliminate(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  (void)context;
  ty_tensor *step = values[0], *matrices = values[1], *at = ty_unsqueeze(s, step, 0);
  ty_tensor *rows = ty_unsqueeze(s, ty_count_to(s, DIM(matrices, -1)), 1), *is_current = OP("eq", rows, step);
  ty_tensor *sizes = WHERE(OP("lt", rows, step), WHOLE(-1), OP("abs", ty_take(s, matrices, at, -1)));
  ty_tensor *best = OP_WITH("argmax", (sizes), TY_INT("axis", -2), TY_INT("keepdims", true)),
            *is_best = OP("eq", rows, best);
  ty_tensor *pivot_row = chosen_row(s, matrices, is_best), *pivot = ty_take(s, pivot_row, at, -1);
  matrices = WHERE(is_best, chosen_row(s, matrices, is_current), matrices);
  ty_tensor *factors = DIV(ty_take(s, matrices, at, -1), WHERE(OP("eq", pivot, WHOLE(0)), WHOLE(1), pivot));
  results[0] = ADD(step, WHOLE(1));
  results[1] = SUB(matrices, MUL(factors, pivot_row));
  results[2] =
      MUL(values[2], OP_WITH("squeeze", (WHERE(OP("eq", best, step), pivot, NEG(pivot))), TY_INTS("axes", -2, -1)));
}

static ty_tensor *determinant(ty_scope *s, const ty_onnx_node *n) {
  if (!ty_onnx_has_rank(s, IN(0), 2, TY_MAX_RANK)) return NULL;
  ty_tensor *ones = OP_WITH("ones", (ty_onnx_dims(s, IN(0), 0, RANK(IN(0)) - 2)), TY_INT("dtype", TY_FLOAT64));
  ty_tensor *initial[] = {INT64(0), CAST(IN(0), TY_FLOAT64), ones}, *results[3] = {0};
  WHILE(has_column, eliminate, NULL, initial, 3, results);
  return results[2];
}

const ty_onnx_operator ty_onnx_product_operators[] = {
    {"MatMul", 1, NEWEST, "NN>T", "", .rule = ty_onnx_same_op, .op = "matmul"},
    {"Gemm", 1, NEWEST, "NN|N>T", "alpha beta transA transB", .rule = gemm},
    {"Einsum", 12, NEWEST, "N*>T", "equation", .rule = einsum},
    {"Det", 11, NEWEST, "F>T", "", .rule = determinant},
    {0},
};
