/* Ops that make a tensor from a description. */
#include "ops/table.h"

static ty_dtype asked_dtype(const ty_call *call, ty_dtype otherwise) {
  ty_dtype asked = (ty_dtype)TY_ATTR(call, "dtype").integer;
  return asked == TY_NO_DTYPE ? otherwise : asked;
}

static ty_status infer_full(const ty_call *call, ty_layout *out) {
  const ty_tensor *value = call->inputs[1];
  out->dtype = asked_dtype(call, TY_NO_DTYPE);
  if (out->dtype == TY_NO_DTYPE) TY_TRY(ty_promote(call->inputs + 1, 1, &out->dtype));
  if (value->is_number) TY_TRY(ty_check_storable(value, out->dtype));
  TY_TRY(ty_read_shape(call->inputs[0], &out->shape));
  if (ty_shape_fits(&value->layout.shape, &out->shape)) return TY_OK;
  return TY_INVALID("cannot fill %s with %s", ty_shape_text(&out->shape).chars, SHAPE_TEXT(value));
}

static void full_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  outputs[0] = OP("clone", OP("broadcast_to", ty_cast(s, call->inputs[1], inferred->dtype), call->inputs[0]));
}

static ty_status infer_from_shape(const ty_call *call, ty_layout *out) {
  out->dtype = asked_dtype(call, TY_FLOAT32);
  return ty_read_shape(call->inputs[0], &out->shape);
}

static void zeros_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  outputs[0] = OP_WITH("full", (call->inputs[0], WHOLE(0)), TY_INT("dtype", inferred->dtype));
}

static void ones_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  outputs[0] = OP_WITH("full", (call->inputs[0], WHOLE(1)), TY_INT("dtype", inferred->dtype));
}

static ty_status infer_like(const ty_call *call, ty_layout *out) {
  out->dtype = asked_dtype(call, ty_input_dtype(call, 0));
  out->shape = *ty_input_shape(call, 0);
  return TY_OK;
}

static ty_tensor *full_like(ty_scope *s, const ty_call *call, int value, ty_dtype dtype) {
  ty_device *device = call->device ? call->device : ty_tensor_home(call->inputs[0]);
  return OP_WITH("full", (ty_shape_of(s, call->inputs[0]), WHOLE(value)), TY_INT("dtype", dtype), TY_DEVICE(device));
}

static void zeros_like_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  outputs[0] = full_like(s, call, 0, inferred->dtype);
}

static void ones_like_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  outputs[0] = full_like(s, call, 1, inferred->dtype);
}

static ty_status check_scalars(const ty_call *call, int count) {
  for (int slot = 0; slot < count; slot++)
    if (call->inputs[slot]) TY_TRY(ty_check_rank(call, slot, 0, 0));
  return TY_OK;
}

static int64_t whole_range_count(int64_t first, int64_t last, int64_t step) {
  if (step > 0 ? last < first : last > first) return 0;
  uint64_t span = step > 0 ? (uint64_t)last - (uint64_t)first : (uint64_t)first - (uint64_t)last;
  uint64_t steps = span / (step > 0 ? (uint64_t)step : -(uint64_t)step);
  return steps < INT64_MAX ? (int64_t)steps + 1 : INT64_MAX;
}

/* An end that rounding alone puts out of reach, as 0.3 is from 0 by 0.1, is still included. */
static int64_t real_range_count(double first, double last, double step) {
  double slack = 0x1p-50 * fmax(fabs(first), fabs(last)) / fabs(step);
  double steps = floor((last - first) / step + fmin(slack, 0.25));
  return steps < 0 ? 0 : steps < 0x1p62 ? (int64_t)steps + 1 : INT64_MAX;
}

/* The first and last values bound the rest. */
static ty_status check_range_ends(const ty_call *call, ty_number first, ty_number step, int64_t count, ty_dtype dtype) {
  bool is_whole = first.kind != TY_KIND_FLOAT && step.kind != TY_KIND_FLOAT;
  ty_number last = is_whole ? TY_INTEGER((int64_t)(first.natural + (uint64_t)(count - 1) * step.natural))
                            : TY_REAL(ty_number_real(first) + (double)(count - 1) * ty_number_real(step));
  uint64_t element;
  if (!ty_is_float(dtype) && count > 1) TY_TRY(ty_number_store(step, TY_INT64, &element));
  TY_TRY(ty_number_store(first, dtype, &element));
  TY_TRY(ty_number_store(last, dtype, &element));
  if (!is_whole || asked_dtype(call, TY_NO_DTYPE) != TY_NO_DTYPE) return TY_OK;
  for (uint64_t i = 0; i < (uint64_t)ty_min(count, 2); i++) {
    TY_TRY(ty_number_check_default(TY_INTEGER((int64_t)(first.natural + i * step.natural))));
    TY_TRY(ty_number_check_default(TY_INTEGER((int64_t)(last.natural - i * step.natural))));
  }
  return TY_OK;
}

static ty_status infer_range(const ty_call *call, ty_layout *out) {
  TY_TRY(check_scalars(call, 3));
  out->dtype = asked_dtype(call, TY_FLOAT32);
  out->shape = ty_unknown_dims(1);
  ty_number first, last, step = TY_INTEGER(1);
  if (!ty_tensor_known_number(call->inputs[0], &first) || !ty_tensor_known_number(call->inputs[1], &last) ||
      (call->inputs[2] && !ty_tensor_known_number(call->inputs[2], &step)))
    return TY_OK;
  double reals[] = {ty_number_real(first), ty_number_real(last), ty_number_real(step)};
  if (!isfinite(reals[0]) || !isfinite(reals[1]) || !isfinite(reals[2]) || reals[2] == 0)
    return TY_INVALID("cannot go from %g to %g in steps of %g", reals[0], reals[1], reals[2]);
  bool is_whole = first.kind != TY_KIND_FLOAT && last.kind != TY_KIND_FLOAT && step.kind != TY_KIND_FLOAT;
  int64_t count = out->shape.dims[0] = is_whole ? whole_range_count(first.integer, last.integer, step.integer)
                                                : real_range_count(reals[0], reals[1], reals[2]);
  TY_TRY(ty_shape_check(&out->shape));
  return count ? check_range_ends(call, first, step, count, out->dtype) : TY_OK;
}

static ty_status infer_linspace(const ty_call *call, ty_layout *out) {
  TY_TRY(check_scalars(call, 2));
  out->dtype = asked_dtype(call, TY_FLOAT32);
  out->shape.rank = 1;
  return ty_read_count(call, 2, out->shape.dims);
}

static void linspace_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *first = ty_cast(s, call->inputs[0], TY_FLOAT64), *last = ty_cast(s, call->inputs[1], TY_FLOAT64);
  ty_tensor *count = ty_element_of(s, call->inputs[2], 0), *steps = OP("maximum", SUB(count, WHOLE(1)), WHOLE(1));
  ty_tensor *places = ty_cast(s, ty_count_to(s, count), TY_FLOAT64);
  ty_tensor *values = ADD(SPENT(MUL(places, DIV(SUB(last, first), steps))), first);
  outputs[0] = WHERE(OP("eq", places, steps), last, values);
}

static ty_status infer_eye(const ty_call *call, ty_layout *out) {
  out->dtype = asked_dtype(call, TY_FLOAT32);
  out->shape.rank = 2;
  TY_TRY(ty_read_count(call, 0, &out->shape.dims[0]));
  return ty_read_count(call, call->inputs[1] != NULL, &out->shape.dims[1]);
}

static void eye_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *rows = ty_count_to(s, ty_element_of(s, call->inputs[0], 0));
  ty_tensor *columns = call->inputs[1] ? ty_count_to(s, ty_element_of(s, call->inputs[1], 0)) : rows;
  outputs[0] = OP("eq", ty_unsqueeze(s, rows, 1), columns);
}

#define HOST_NUMBER(name, flags) \
  { name, TY_ON_HOST | TY_NUMBERS | (flags) }
#define MAKES ATTRS(DTYPE(TY_NO_DTYPE)), .output_count = 1

static const ty_op rows[] = {
    {"full", "A tensor of one value.", INPUTS(HOST_INTS("shape"), {"value", TY_NUMBERS}), MAKES, .infer = infer_full,
     .decompose = full_parts},
    {"zeros", "A tensor of zeros.", INPUTS(HOST_INTS("shape")), MAKES, .infer = infer_from_shape,
     .decompose = zeros_parts},
    {"ones", "A tensor of ones.", INPUTS(HOST_INTS("shape")), MAKES, .infer = infer_from_shape,
     .decompose = ones_parts},
    {"zeros_like", "Zeros with the shape, dtype and device of x.", INPUTS(TENSOR("x")), MAKES, .flags = TY_OP_CONSTANT,
     .infer = infer_like, .decompose = zeros_like_parts},
    {"ones_like", "Ones with the shape, dtype and device of x.", INPUTS(TENSOR("x")), MAKES, .flags = TY_OP_CONSTANT,
     .infer = infer_like, .decompose = ones_like_parts},
    {"range", "first, first + step, ... up to and including last. The step is 1 unless given.",
     INPUTS(HOST_NUMBER("first", 0), HOST_NUMBER("last", 0), HOST_NUMBER("step", TY_OPTIONAL)), MAKES,
     .flags = TY_OP_CONSTANT, .infer = infer_range},
    {"linspace", "count evenly spaced values from first to last.",
     INPUTS({"first", TY_NUMBERS}, {"last", TY_NUMBERS}, HOST_INTS("count")), MAKES, .infer = infer_linspace,
     .decompose = linspace_parts},
    {"eye", "A matrix with ones on its diagonal, square unless columns is given.",
     INPUTS(HOST_INTS("rows"), {"columns", TY_ON_HOST | TY_INTEGERS | TY_OPTIONAL}), MAKES, .infer = infer_eye,
     .decompose = eye_parts},
};

TY_DEFINE_FAMILY(make)
