/* Random ops. Each is a pure function of its key, [seed, counter], and of an element's place in the result. */
#include "ops/table.h"

ty_tensor *ty_next_random_key(ty_scope *s) {
  ty_variable *state = s->runtime->random_state;
  return ty_apply(s, "next_random_key", TY_NONE, TY_WITH(TY_VARIABLE(state)));
}

static ty_status check_key(const ty_call *call) {
  const ty_tensor *key = call->inputs[call->input_count - 1];
  if (!key || ty_may_equal(ty_shape_count(&key->layout.shape), 2)) return TY_OK;
  return TY_INVALID("the key must be a seed and a counter, not %s", SHAPE_TEXT(key));
}

static ty_status infer_real(const ty_call *call, ty_layout *out) {
  TY_TRY(check_key(call));
  out->dtype = (ty_dtype)TY_ATTR(call, "dtype").integer;
  if (!ty_is_float(out->dtype)) return TY_INVALID("gives floats, not %s", ty_dtype_name(out->dtype));
  return ty_read_shape(call->inputs[0], &out->shape);
}

static ty_status infer_randint(const ty_call *call, ty_layout *out) {
  TY_TRY(check_key(call));
  out->dtype = (ty_dtype)TY_ATTR(call, "dtype").integer;
  ty_number ends[2];
  int known = 0;
  for (int slot = 0; slot < 2; slot++) {
    uint64_t element;
    TY_TRY(ty_check_rank(call, slot, 0, 0));
    if (!ty_tensor_known_number(call->inputs[slot], &ends[slot])) continue;
    TY_TRY(ty_number_store(ends[slot], TY_INT64, &element));
    TY_TRY(ty_number_store(ends[slot], out->dtype, &element));
    known++;
  }
  if (known == 2 && ends[0].integer > ends[1].integer)
    return TY_INVALID("there is no integer from %" PRId64 " to %" PRId64, ends[0].integer, ends[1].integer);
  return ty_read_shape(call->inputs[2], &out->shape);
}

static ty_status infer_randperm(const ty_call *call, ty_layout *out) {
  TY_TRY(check_key(call));
  out->dtype = TY_INT64;
  out->shape.rank = 1;
  return ty_read_count(call, 0, out->shape.dims);
}

static void randperm_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *shape = OP("flatten", call->inputs[0]);
  outputs[0] =
      OP_WITH("argsort", (OP("randint", WHOLE(INT64_MIN), WHOLE(INT64_MAX), shape, call->inputs[1])), SAME("origin"));
}

static ty_status infer_multinomial(const ty_call *call, ty_layout *out) {
  TY_TRY(check_key(call));
  TY_TRY(ty_check_rank(call, 0, 1, TY_MAX_RANK));
  int64_t count = 1, choices = ty_dim_at(ty_input_shape(call, 0), -1);
  if (call->inputs[1]) TY_TRY(ty_read_count(call, 1, &count));
  if (choices != TY_UNKNOWN && count > choices && (choices == 0 || !TY_ATTR(call, "replacement").integer))
    return TY_INVALID("cannot draw %" PRId64 " of %" PRId64 " choices%s", count, choices,
                      choices ? " without replacement" : "");
  out->dtype = TY_INT64;
  out->shape = *ty_input_shape(call, 0);
  if (out->shape.rank != TY_UNKNOWN) out->shape.dims[out->shape.rank - 1] = count;
  return TY_OK;
}

#define KEY \
  { "key", TY_RANDOM_KEY | TY_INTEGERS | TY_BY_NAME }

static const ty_op rows[] = {
    {"rand", "Uniform random numbers, at least 0 and less than 1.", INPUTS(HOST_INTS("shape"), KEY),
     ATTRS(DTYPE(TY_FLOAT32)), .output_count = 1, .infer = infer_real},
    {"randn", "Normal random numbers with mean 0 and variance 1.", INPUTS(HOST_INTS("shape"), KEY),
     ATTRS(DTYPE(TY_FLOAT32)), .output_count = 1, .infer = infer_real},
    {"randint", "Uniform random integers from low to high, both included.",
     INPUTS(HOST_INTS("low"), HOST_INTS("high"), HOST_INTS("shape"), KEY), ATTRS(DTYPE(TY_INT64)), .output_count = 1,
     .flags = TY_OP_CONSTANT, .infer = infer_randint},
    {"randperm", "The first count positions in random order.", INPUTS(HOST_INTS("count"), KEY), ATTRS(ORIGIN),
     .output_count = 1, .infer = infer_randperm, .decompose = randperm_parts},
    {"multinomial", "Draws count positions, 1 unless given, along the last axis in proportion to their weights.",
     INPUTS(TENSOR("weights"), {"count", TY_ON_HOST | TY_INTEGERS | TY_OPTIONAL}, KEY),
     ATTRS(FLAG("replacement", false), ORIGIN), .output_count = 1, .infer = infer_multinomial},
};

TY_DEFINE_FAMILY(random)
