/* Windows and Fourier transforms. A transform is a product with its matrix, which suits the short ones that models
 * use. Complex numbers lie along a last axis of length 2. */
#include "formats/onnx/import/rules.h"

static ty_tensor *cosine_window(ty_scope *s, const ty_onnx_node *n, double a0, double a1, double a2) {
  ty_tensor *size = SCALAR(IN(0)), *period = INT("periodic", 1) ? size : SUB(size, WHOLE(1));
  ty_tensor *angles = DIV(MUL(CAST(ty_count_to(s, size), TY_FLOAT64), NUMBER(2 * M_PI)), period);
  ty_tensor *waves = SUB(MUL(OP("cos", ADD(angles, angles)), NUMBER(a2)), MUL(OP("cos", angles), NUMBER(a1)));
  return CAST(ADD(waves, NUMBER(a0)), DTYPE("output_datatype", TY_FLOAT32));
}

static ty_tensor *hann(ty_scope *s, const ty_onnx_node *n) { return cosine_window(s, n, 0.5, 0.5, 0); }
static ty_tensor *blackman(ty_scope *s, const ty_onnx_node *n) { return cosine_window(s, n, 0.42, 0.5, 0.08); }

static ty_tensor *hamming(ty_scope *s, const ty_onnx_node *n) {
  return n->opset < 29 ? cosine_window(s, n, 25.0 / 46, 21.0 / 46, 0)
                       : cosine_window(s, n, REAL("alpha", 0.54), REAL("beta", 0.46), 0);
}

/* Along the axis before the last, which is cut or padded to `length`. It sums in float64. */
static ty_tensor *transform(ty_scope *s, ty_tensor *x, ty_tensor *length, bool is_inverse, bool is_one_sided) {
  int64_t parts = ty_dim_at(ty_tensor_shape(x), -1);
  if (parts != 1 && parts != 2) return LACK("a last axis that is not known to have length 1 or 2");
  if (is_inverse && is_one_sided) return LACK("both inverse and onesided");
  ty_tensor *used = OP("minimum", length, DIM(x, -2));
  ty_tensor *bins = is_one_sided ? ADD(OP("floor_div", length, WHOLE(2)), WHOLE(1)) : length;
  ty_tensor *turns = OP("mod", MUL(ty_unsqueeze(s, ty_count_to(s, used), 1), ty_count_to(s, bins)), length);
  ty_tensor *angles = DIV(MUL(CAST(turns, TY_FLOAT64), NUMBER(is_inverse ? 2 * M_PI : -2 * M_PI)), length);
  ty_tensor *cosines = OP("cos", angles), *sines = OP("sin", angles);
  x = CAST(SLICE(x, WHOLE(0), used, -2), TY_FLOAT64);
  ty_tensor *given = ty_take(s, x, WHOLE(0), -1), *real = OP("matmul", given, cosines),
            *imaginary = OP("matmul", given, sines);
  if (parts == 2) {
    given = ty_take(s, x, WHOLE(1), -1);
    real = SUB(real, OP("matmul", given, sines));
    imaginary = ADD(imaginary, OP("matmul", given, cosines));
  }
  ty_tensor *y = OP_WITH("stack", (real, imaginary), TY_INT("axis", -1));
  return is_inverse ? DIV(y, length) : y;
}

static ty_tensor *dft(ty_scope *s, const ty_onnx_node *n) {
  ty_ints given = {1, {INT("axis", n->opset < 20 ? 1 : -2)}};
  if (IN(2) && (!ty_onnx_fixed_ints(s, IN(2), &given) || given.count != 1))
    return LACK("an axis that is not a constant");
  if (!ty_onnx_has_rank(s, IN(0), 2, TY_MAX_RANK)) return NULL;
  ty_option swapped[] = {TY_INT("first", ty_onnx_axis(s, given.values[0], RANK(IN(0)))), TY_INT("second", -2)};
  ty_tensor *x = ty_apply(s, "transpose", n->inputs, 1, swapped, 2);
  ty_tensor *y = transform(s, x, IN(1) ? SCALAR(IN(1)) : DIM(x, -2), INT("inverse", 0), INT("onesided", 0));
  return ty_apply(s, "transpose", &y, 1, swapped, 2);
}

static ty_tensor *stft(ty_scope *s, const ty_onnx_node *n) {
  if (!ty_onnx_has_rank(s, IN(0), 2, 3) || !EXPECT(IN(2) || IN(3), "it needs a window or a frame_length")) return NULL;
  ty_tensor *x = RANK(IN(0)) == 2 ? ty_unsqueeze(s, IN(0), 2) : IN(0), *step = SCALAR(IN(1));
  ty_tensor *length = IN(3) ? SCALAR(IN(3)) : DIM(IN(2), 0);
  ty_tensor *count = ADD(OP("floor_div", SUB(DIM(x, 1), length), step), WHOLE(1));
  ty_tensor *frames =
      ty_take(s, x, ADD(ty_unsqueeze(s, MUL(ty_count_to(s, count), step), 1), ty_count_to(s, length)), 1);
  return transform(s, IN(2) ? MUL(frames, ty_unsqueeze(s, IN(2), 1)) : frames, length, false, INT("onesided", 1));
}

const ty_onnx_operator ty_onnx_signal_operators[] = {
    {"HannWindow", 17, NEWEST, "l>.", "output_datatype periodic", .rule = hann},
    {"BlackmanWindow", 17, NEWEST, "l>.", "output_datatype periodic", .rule = blackman},
    {"HammingWindow", 17, 28, "l>.", "output_datatype periodic", .rule = hamming},
    {"HammingWindow", 29, NEWEST, "l>.", "alpha beta output_datatype periodic", .rule = hamming},
    {"DFT", 17, 19, "W|l>T", "axis inverse onesided", .rule = dft},
    {"DFT", 20, NEWEST, "W|ll>T", "inverse onesided", .rule = dft},
    {"STFT", 17, NEWEST, "Wl|Wl>T", "onesided", .rule = stft},
    {0},
};
