/* Linear quantization. Products of integers are done in float64, which holds their sums exactly. */
#include "formats/onnx/import/import_window.h"

/* A scale or a zero point, shaped to broadcast against x: one for all, one along an axis, or one for each block. */
static ty_tensor *aligned(ty_scope *s, const ty_onnx_node *n, ty_tensor *parameter, ty_tensor *x) {
  int64_t block = INT("block_size", 0);
  if (ty_shape_count(ty_tensor_shape(parameter)) == 1) return SCALAR(parameter);
  int rank = RANK(x), axis = ty_onnx_axis(s, INT("axis", 1), rank);
  if (block > 0) return ty_take(s, parameter, OP("floor_div", ty_count_to(s, DIM(x, axis)), WHOLE(block)), axis);
  return ty_onnx_has_rank(s, parameter, 1, 1) ? ty_onnx_trail(s, parameter, rank - 1 - axis) : NULL;
}

/* Converting to an integer saturates. */
static ty_tensor *rounded(ty_scope *s, ty_tensor *steps, ty_tensor *zero, ty_dtype dtype) {
  steps = OP("round", steps);
  return CAST(zero ? ADD(CAST(steps, TY_FLOAT32), zero) : steps, dtype);
}

/* Zero is an attribute's way to name no dtype. */
static ty_dtype dtype_or(ty_scope *s, const ty_onnx_node *n, const char *name, ty_dtype otherwise) {
  return INT(name, 0) ? DTYPE(name, otherwise) : otherwise;
}

/* saturate concerns only the 8-bit floats, which are lacking. */
static ty_tensor *quantize(ty_scope *s, const ty_onnx_node *n) {
  ty_dtype dtype = dtype_or(s, n, "output_dtype", IN(2) ? ty_tensor_dtype(IN(2)) : TY_UINT8);
  ty_dtype precision = dtype_or(s, n, "precision", ty_tensor_dtype(IN(1)));
  if (!ty_is_integer(dtype) || ty_width(dtype) > 2) return LACK("results of %s", ty_dtype_name(dtype));
  ty_tensor *steps = DIV(CAST(IN(0), precision), CAST(aligned(s, n, IN(1), IN(0)), precision));
  return rounded(s, steps, IN(2) ? aligned(s, n, IN(2), IN(0)) : NULL, dtype);
}

static ty_tensor *dequantize(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *steps = CAST(IN(0), TY_FLOAT32);
  if (IN(2)) steps = SUB(steps, aligned(s, n, IN(2), IN(0)));
  return CAST(MUL(steps, CAST(aligned(s, n, IN(1), IN(0)), TY_FLOAT32)),
              dtype_or(s, n, "output_dtype", ty_tensor_dtype(IN(1))));
}

static ty_tensor *quantize_by_range(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *least = OP("minimum", OP("min", IN(0)), WHOLE(0)), *most = OP("maximum", OP("max", IN(0)), WHOLE(0));
  ty_tensor *scale = n->outputs[1] = WHERE(OP("eq", most, least), WHOLE(1), DIV(SUB(most, least), WHOLE(255)));
  n->outputs[2] = rounded(s, DIV(NEG(least), scale), NULL, TY_UINT8);
  return rounded(s, DIV(IN(0), scale), n->outputs[2], TY_UINT8);
}

/* A vector gets `later` axes after it, so that it goes by row or by output channel. */
static ty_tensor *vector_before(ty_scope *s, ty_tensor *parameter, int later) {
  if (ty_shape_count(&parameter->layout.shape) == 1) return SCALAR(parameter);
  return RANK(parameter) == 1 ? ty_onnx_trail(s, parameter, later) : parameter;
}

static ty_tensor *from_zero(ty_scope *s, ty_tensor *x, ty_tensor *zero, int later) {
  return zero ? SUB(CAST(x, TY_FLOAT64), vector_before(s, zero, later)) : CAST(x, TY_FLOAT64);
}

static ty_tensor *multiply(ty_scope *s, ty_tensor *a, ty_tensor *a_zero, ty_tensor *b, ty_tensor *b_zero) {
  return OP("matmul", from_zero(s, a, a_zero, 1), from_zero(s, b, b_zero, 0));
}

static ty_tensor *convolve(ty_scope *s, const ty_onnx_node *n, ty_tensor *x_zero, ty_tensor *weight,
                           ty_tensor *weight_zero, ty_tensor *bias) {
  return ty_onnx_convolve(s, n, from_zero(s, IN(0), SCALAR(x_zero), 0),
                          from_zero(s, weight, weight_zero, RANK(weight) - 1), bias ? CAST(bias, TY_FLOAT64) : NULL);
}

/* By way of int64, so that a sum wraps. */
static ty_tensor *as_int32(ty_scope *s, ty_tensor *sums) { return CAST(CAST(sums, TY_INT64), TY_INT32); }
static ty_tensor *integer_matmul(ty_scope *s, const ty_onnx_node *n) {
  return as_int32(s, multiply(s, IN(0), IN(2), IN(1), IN(3)));
}
static ty_tensor *integer_conv(ty_scope *s, const ty_onnx_node *n) {
  return as_int32(s, convolve(s, n, IN(2), IN(1), IN(3), NULL));
}

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static ty_tensor *requantize(ty_scope *s, const ty_onnx_node *n, ty_tensor *sums, int after_b) {
  ty_tensor *scale =
      DIV(MUL(vector_before(s, IN(A_SCALE), 1), vector_before(s, IN(B_SCALE), after_b)), SCALAR(IN(Y_SCALE)));
  return rounded(s, MUL(sums, CAST(scale, TY_FLOAT64)), SCALAR(IN(Y_ZERO)), ty_tensor_dtype(IN(Y_ZERO)));
}

static ty_tensor *quantized_matmul(ty_scope *s, const ty_onnx_node *n) {
  return requantize(s, n, multiply(s, IN(A), IN(A_ZERO), IN(B), IN(B_ZERO)), 0);
}

static ty_tensor *quantized_conv(ty_scope *s, const ty_onnx_node *n) {
  return requantize(s, n, convolve(s, n, IN(A_ZERO), IN(B), IN(B_ZERO), IN(BIAS)), RANK(IN(B)) - 2);
}

const ty_onnx_operator ty_onnx_quantize_operators[] = {
    {"QuantizeLinear", 10, NEWEST, "nf|i>.", "axis block_size output_dtype precision saturate", .rule = quantize},
    {"DequantizeLinear", 10, NEWEST, "If|I>.", "axis block_size output_dtype", .rule = dequantize},
    {"DynamicQuantizeLinear", 11, NEWEST, "F>.T.", "", .rule = quantize_by_range},
    {"MatMulInteger", 10, NEWEST, "Ii|Ii>.", "", .rule = integer_matmul},
    {"ConvInteger", 10, NEWEST, "Ii|Ii>.", WINDOW_ATTRIBUTES " group", .rule = integer_conv},
    {"QLinearMatMul", 10, NEWEST, "IfIififi>.", "", .rule = quantized_matmul},
    {"QLinearConv", 10, NEWEST, "IfIififi|i>.", WINDOW_ATTRIBUTES " group", .rule = quantized_conv},
    {0},
};
