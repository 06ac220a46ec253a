/* Recognising what exporters write for layer norm, GELU and attention. A pattern is matched backwards from its last
 * node among Tycho's own, and the nodes that it replaces stay for whatever else reads them. */
#include "formats/onnx/import/rules.h"

/* The call that gives a tensor, if it is of that op. */
static const ty_call *made_by(const ty_tensor *tensor, const char *op) {
  const ty_node *node = ty_node_of(tensor);
  return node && strcmp(node->record.call.op->name, op) == 0 ? &node->record.call : NULL;
}

static bool is_constant(const ty_tensor *tensor) { return tensor && tensor->buffer; }
static bool is_near(double value, double wanted) { return fabs(value - wanted) <= 1e-6 * fabs(wanted); }

/* Whether `scalar` is a constant float that adds no axis to `other`. */
static bool is_scalar_beside(const ty_tensor *scalar, const ty_tensor *other, double *value) {
  ty_number number;
  int rank = scalar->layout.shape.rank;
  if (!is_constant(scalar) || (rank && rank > other->layout.shape.rank) || !ty_tensor_known_number(scalar, &number))
    return false;
  *value = ty_number_real(number);
  return ty_is_float(other->layout.dtype) && isfinite(*value);
}

/* The other operand of an add or a mul that has a scalar on either side; or null. */
static ty_tensor *beside_scalar(const ty_call *call, double *value) {
  for (int side = 0; call && side < 2; side++)
    if (is_scalar_beside(call->inputs[side], call->inputs[!side], value)) return call->inputs[!side];
  return NULL;
}

/* What a tensor is a multiple of. *factor is multiplied to match. */
static ty_tensor *unscaled(ty_tensor *x, double *factor) {
  for (int i = 0; i < 3; i++) {
    double value;
    const ty_call *quotient = made_by(x, "div");
    ty_tensor *rest = beside_scalar(made_by(x, "mul"), &value);
    if (rest) *factor *= value, x = rest;
    else if (quotient && is_scalar_beside(quotient->inputs[1], quotient->inputs[0], &value) && value != 0)
      *factor /= value, x = quotient->inputs[0];
  }
  return x;
}

static bool is_square_of(const ty_tensor *square, const ty_tensor *x) {
  const ty_call *product = made_by(square, "mul");
  return product && product->inputs[0] == x && product->inputs[1] == x;
}

/* The same op and attributes on other inputs. */
static ty_tensor *repeat(ty_scope *s, const ty_call *call, ty_tensor **inputs) {
  ty_call again = *call;
  ty_tensor *result;
  again.inputs = inputs;
  ty_scope_dispatch(s, &again, &result);
  return result;
}

/* ---- GELU: x / 2 * (1 + erf(x / sqrt 2)), or with tanh(sqrt(2 / pi) * (x + 0.044715 x^3)) ---- */

static bool is_cubic_term(ty_tensor *term, const ty_tensor *x) {
  double factor = 1;
  const ty_call *cube = made_by(unscaled(term, &factor), "mul");
  for (int side = 0; cube && side < 2; side++)
    if (cube->inputs[side] == x && is_square_of(cube->inputs[!side], x)) return is_near(factor, 0.044715);
  return false;
}

/* The op that x / 2 times the gate is, or null. */
static const char *gated_op(const ty_tensor *gate, const ty_tensor *x) {
  double one, factor = 1;
  const ty_tensor *curve = beside_scalar(made_by(gate, "add"), &one);
  const ty_call *erf = made_by(curve, "erf"), *tanh = made_by(curve, "tanh");
  if ((!erf && !tanh) || one != 1) return NULL;
  const ty_tensor *argument = unscaled((erf ? erf : tanh)->inputs[0], &factor);
  if (erf) return argument == x && is_near(factor, M_SQRT1_2) ? "gelu" : NULL;
  const ty_call *sum = made_by(argument, "add");
  for (int side = 0; sum && side < 2 && is_near(factor, M_2_SQRTPI * M_SQRT1_2); side++)
    if (sum->inputs[side] == x && is_cubic_term(sum->inputs[!side], x)) return "gelu_tanh";
  return NULL;
}

static ty_tensor *as_gelu(ty_scope *s, ty_tensor *y) {
  double factor = 1;
  const ty_call *product = made_by(unscaled(y, &factor), "mul");
  if (!product) return NULL;
  ty_tensor *sides[] = {unscaled(product->inputs[0], &factor), unscaled(product->inputs[1], &factor)};
  for (int side = 0; side < 2 && factor == 0.5; side++) {
    const char *op = gated_op(sides[!side], sides[side]);
    if (op) return OP(op, sides[side]);
  }
  return NULL;
}

static ty_tensor *as_silu(ty_scope *s, ty_tensor *y) {
  const ty_call *product = made_by(y, "mul");
  for (int side = 0; product && side < 2; side++) {
    const ty_call *gate = made_by(product->inputs[!side], "sigmoid");
    if (gate && gate->inputs[0] == product->inputs[side]) return OP("silu", gate->inputs[0]);
  }
  return NULL;
}

/* ---- Layer norm: d / sqrt(mean(d * d) + eps) with d = x - mean(x). Without the subtraction it is rms_norm. ---- */

static bool is_last_axis(int64_t axis, const ty_tensor *x) {
  return axis == -1 || (axis >= 0 && axis == x->layout.shape.rank - 1);
}

/* What a tensor is the mean of, over a last axis that it keeps; or null. */
static ty_tensor *averaged(const ty_tensor *tensor) {
  const ty_call *mean = made_by(tensor, "mean");
  if (!mean || !TY_ATTR(mean, "keepdims").integer) return NULL;
  const ty_ints *axes = &TY_ATTR(mean, "axes").list;
  return axes->count == 1 && is_last_axis(axes->values[0], tensor) ? mean->inputs[0] : NULL;
}

static ty_tensor *as_norm(ty_scope *s, ty_tensor *y) {
  const ty_call *quotient = made_by(y, "div"), *product = made_by(y, "mul");
  const ty_call *inverse = product ? made_by(product->inputs[1], "div") : NULL;
  double one = 0, eps;
  if (!quotient && !(inverse && is_scalar_beside(inverse->inputs[0], inverse->inputs[1], &one) && one == 1))
    return NULL;
  ty_tensor *deviations = (quotient ? quotient : product)->inputs[0];
  const ty_call *root = made_by((quotient ? quotient : inverse)->inputs[1], "sqrt"),
                *centered = made_by(deviations, "sub");
  const ty_tensor *variance = root ? beside_scalar(made_by(root->inputs[0], "add"), &eps) : NULL;
  if (!variance || eps < 0 || !is_square_of(averaged(variance), deviations)) return NULL;
  if (centered && averaged(centered->inputs[1]) == centered->inputs[0])
    return OP_WITH("layer_norm", (centered->inputs[0]), TY_FLOAT("eps", eps));
  return OP_WITH("rms_norm", (deviations), TY_FLOAT("eps", eps));
}

/* A norm takes in the constant vector that multiplies it as its weight, and then one that is added as its bias. */
static ty_tensor *as_affine_norm(ty_scope *s, ty_tensor *y) {
  int slot = made_by(y, "mul") ? 1 : 2;
  const ty_call *last = made_by(y, slot == 1 ? "mul" : "add");
  for (int side = 0; last && side < 2; side++) {
    ty_tensor *normal = last->inputs[side], *vector = last->inputs[!side];
    const ty_call *norm = made_by(normal, "layer_norm") ? made_by(normal, "layer_norm") : made_by(normal, "rms_norm");
    if (!norm || slot >= norm->input_count || norm->inputs[slot] || norm->inputs[norm->input_count - 1] ||
        !is_constant(vector) || vector->layout.shape.rank != 1 ||
        !ty_shape_fits(&vector->layout.shape, &normal->layout.shape))
      continue;
    ty_tensor *inputs[] = {norm->inputs[0], norm->inputs[1], NULL};
    inputs[slot] = vector;
    return repeat(s, norm, inputs);
  }
  return NULL;
}

/* ---- Attention: softmax(q kT * scale + mask) v, with the scale on any of the three ---- */

/* Some exporters replace weights that are NaN with zeros. */
static const ty_call *softmax_of(const ty_tensor *weights) {
  const ty_call *choice = made_by(weights, "where"), *test = choice ? made_by(choice->inputs[0], "isnan") : NULL;
  double zero;
  if (test && test->inputs[0] == choice->inputs[2] && is_scalar_beside(choice->inputs[1], weights, &zero) && zero == 0)
    weights = choice->inputs[2];
  const ty_call *softmax = made_by(weights, "softmax");
  return softmax && is_last_axis(TY_ATTR(softmax, "axis").integer, weights) ? softmax : NULL;
}

static ty_tensor *attend(ty_scope *s, ty_tensor *scores, ty_tensor *mask, ty_tensor *v) {
  double scale = 1;
  const ty_call *product = made_by(unscaled(scores, &scale), "matmul");
  if (!product) return NULL;
  ty_tensor *q = unscaled(product->inputs[0], &scale), *keys = unscaled(product->inputs[1], &scale);
  int rank = scores->layout.shape.rank;
  if (rank < 3 || q->layout.shape.rank != rank || keys->layout.shape.rank != rank || v->layout.shape.rank != rank ||
      (mask && (mask->layout.shape.rank == TY_UNKNOWN || !ty_shape_fits(&mask->layout.shape, &scores->layout.shape))))
    return NULL;
  return OP_WITH("attention", (q, OP("transpose", keys), v, mask), TY_FLOAT("scale", scale));
}

static ty_tensor *as_attention(ty_scope *s, ty_tensor *y) {
  const ty_call *product = made_by(y, "matmul"), *softmax = product ? softmax_of(product->inputs[0]) : NULL;
  if (!softmax) return NULL;
  const ty_call *sum = made_by(softmax->inputs[0], "add");
  ty_tensor *v = product->inputs[1];
  ty_tensor *attended = attend(s, sum ? sum->inputs[0] : softmax->inputs[0], sum ? sum->inputs[1] : NULL, v);
  if (!attended && sum) attended = attend(s, sum->inputs[1], sum->inputs[0], v);
  if (!attended || made_by(product->inputs[0], "softmax")) return attended;
  /* What weights of zero give: zero, unless the values themselves are not finite. */
  ty_tensor *unweighted = OP_WITH("sum", (MUL(v, WHOLE(0))), TY_INT("axes", -2), TY_INT("keepdims", true));
  return WHERE(OP("isnan", attended), unweighted, attended);
}

ty_tensor *ty_onnx_recognize(ty_scope *s, ty_tensor *y) {
  static ty_tensor *(*const patterns[])(ty_scope *, ty_tensor *) = {as_gelu, as_silu, as_norm, as_affine_norm,
                                                                    as_attention};
  for (int i = 0; i < TY_LENGTH(patterns) && ty_node_of(y) && s->status == TY_OK; i++) {
    ty_tensor *simpler = patterns[i](s, y);
    if (simpler) return simpler;
  }
  return y;
}

ty_tensor *ty_onnx_fold_into_convolution(ty_scope *s, ty_tensor *y, ty_tensor *scale, ty_tensor *shift) {
  const ty_call *conv = made_by(y, "conv2d") ? made_by(y, "conv2d") : made_by(y, "conv1d");
  if (!conv || !is_constant(conv->inputs[1]) || !is_constant(scale) || !is_constant(shift)) return NULL;
  ty_tensor *weight = conv->inputs[1], *bias = conv->inputs[2];
  ty_dtype dtype = ty_tensor_dtype(weight);
  if (dtype == TY_FLOAT16) return NULL; /* a scaled weight could leave its narrow range where no result does */
  ty_tensor *inputs[] = {conv->inputs[0], CAST(MUL(weight, ty_onnx_trail(s, scale, RANK(weight) - 1)), dtype),
                         CAST(bias ? ADD(MUL(bias, scale), shift) : shift, dtype)};
  return repeat(s, conv, inputs);
}
