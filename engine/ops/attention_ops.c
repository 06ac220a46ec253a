/* Scaled dot-product attention. */
#include "ops/table.h"

enum { Q, K, V, MASK, KEY_LENGTH };

static ty_status check_key_length(const ty_call *call, const ty_shape *batch, int64_t keys) {
  const ty_tensor *lengths = call->inputs[KEY_LENGTH];
  int64_t count = ty_shape_count(&lengths->layout.shape);
  TY_TRY(ty_check_rank(call, KEY_LENGTH, 0, 1));
  if (count != 1 && (batch->rank == 0 || !ty_may_equal(count, ty_dim_at(batch, 0))))
    return TY_INVALID("key_length %s must be one number, or one for each item of the batch", SHAPE_TEXT(lengths));
  const ty_layout *layout = &lengths->layout;
  ty_poller poller = {.stop = ty_stop_of(call->runtime)};
  for (int64_t i = 0; ty_tensor_is_readable(lengths) && keys != TY_UNKNOWN && i < count && !ty_poll(&poller, 5); i++) {
    int64_t offset = i ? i * layout->strides[0] * ty_width(layout->dtype) : 0;
    int64_t length = ty_number_load(layout->dtype, (char *)layout->data + offset).integer;
    if (length < 0 || length > keys)
      return TY_INVALID("key_length is %" PRId64 ", but there are %" PRId64 " keys", length, keys);
  }
  return ty_poller_status(&poller);
}

static ty_status infer_attention(const ty_call *call, ty_layout *out) {
  const ty_shape *q = ty_input_shape(call, Q), *k = ty_input_shape(call, K), *v = ty_input_shape(call, V);
  bool fits = true;
  out->shape.rank = 0;
  for (int slot = Q; slot <= V; slot++) {
    TY_TRY(ty_check_rank(call, slot, 2, TY_MAX_RANK));
    TY_TRY(ty_check_float(call, slot));
    ty_shape batch = *ty_input_shape(call, slot);
    if (batch.rank != TY_UNKNOWN) batch.rank -= 2;
    fits = fits && ty_shape_broadcast(&out->shape, &batch);
  }
  if (!fits || !ty_may_equal(ty_dim_at(q, -1), ty_dim_at(k, -1)) || !ty_may_equal(ty_dim_at(k, -2), ty_dim_at(v, -2)))
    return TY_INVALID("q %s, k %s and v %s do not suit each other", ty_shape_text(q).chars, ty_shape_text(k).chars,
                      ty_shape_text(v).chars);
  TY_TRY(ty_promote(call->inputs, V + 1, &out->dtype));
  if (call->inputs[KEY_LENGTH]) TY_TRY(check_key_length(call, &out->shape, ty_dim_at(k, -2)));
  if (call->inputs[MASK] && ty_is_integer(ty_input_dtype(call, MASK)))
    return TY_INVALID("the mask must be bool, or floats to add, not %s", ty_dtype_name(ty_input_dtype(call, MASK)));
  if (out->shape.rank == TY_UNKNOWN) return TY_OK;

  out->shape.dims[out->shape.rank++] = ty_dim_at(q, -2);
  out->shape.dims[out->shape.rank++] = ty_dim_at(k, -2);
  if (!ty_shape_fits(ty_tensor_shape(call->inputs[MASK]), &out->shape))
    return TY_INVALID("the mask %s does not suit the scores %s", SHAPE_TEXT(call->inputs[MASK]),
                      ty_shape_text(&out->shape).chars);
  out->shape.dims[out->shape.rank - 1] = ty_dim_at(v, -1);
  return TY_OK;
}

static ty_tensor *both(ty_scope *s, ty_tensor *mask, ty_tensor *other) {
  return mask ? OP("band", mask, other) : other;
}

/* key_length, shaped to broadcast against the scores. */
static ty_tensor *key_limit(ty_scope *s, const ty_call *call, int rank) {
  ty_tensor *lengths = ty_cast(s, call->inputs[KEY_LENGTH], TY_INT64);
  if (ty_known_rank(s, lengths) == 0) return lengths;
  if (rank == TY_UNKNOWN) ty_known_rank(s, NULL);
  ty_ints rest = ty_axes_between(1, rank);
  return OP_WITH("unsqueeze", (lengths), ty_list_option("axes", &rest));
}

static void attention_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *q = call->inputs[Q], *k = call->inputs[K], *v = call->inputs[V], *mask = call->inputs[MASK];
  bool is_additive = mask && ty_tensor_dtype(mask) != TY_BOOL, is_causal = TY_ATTR(call, "causal").integer;
  ty_tensor *allowed = is_additive ? NULL : mask, *limit = ty_dim_of(s, k, -2);
  ty_tensor *keys = is_causal || call->inputs[KEY_LENGTH] ? ty_count_to(s, limit) : NULL;
  if (call->inputs[KEY_LENGTH]) {
    limit = key_limit(s, call, inferred->shape.rank);
    allowed = both(s, allowed, OP("lt", keys, limit));
    /* What lies past the length may be anything, NaN included, which a zero weight would not cancel. */
    ty_tensor *is_filled = OP("lt", ty_unsqueeze(s, keys, 1), limit);
    k = WHERE(is_filled, k, WHOLE(0));
    v = WHERE(is_filled, v, WHOLE(0));
  }
  if (is_causal) {
    ty_tensor *queries = ty_dim_of(s, q, -2);
    allowed = both(s, allowed, OP("le", keys, ADD(ty_unsqueeze(s, ty_count_to(s, queries), 1), SUB(limit, queries))));
  }
  double scale = TY_ATTR(call, "scale").real;
  q = MUL(q, isnan(scale) ? OP("rsqrt", ty_cast(s, ty_dim_of(s, q, -1), TY_FLOAT64)) : NUMBER(scale));
  ty_tensor *scores = OP("matmul", q, OP("transpose", k));
  if (is_additive) scores = ADD(SPENT(scores), mask);
  if (allowed) scores = WHERE(allowed, SPENT(scores), NUMBER(-INFINITY));
  outputs[0] = OP("matmul", OP_WITH("softmax", (SPENT(scores)), TY_INT("masked", true)), v);
}

static const ty_op rows[] = {
    {"attention",
     "softmax(q kT * scale) v over the last two axes. A true mask means attend, and a float mask is added. causal "
     "aligns "
     "the last query with the last key, key_length hides the keys after it, and scale is 1 / sqrt(width) unless given.",
     INPUTS(TENSOR("q"), TENSOR("k"), TENSOR("v"), {"mask", TY_OPTIONAL | TY_BY_NAME},
            {"key_length", TY_OPTIONAL | TY_BY_NAME | TY_INTEGERS | TY_CHECKED}),
     ATTRS(FLAG("causal", false), REAL("scale", NAN)), .output_count = 1, .flags = TY_OP_WIDENS,
     .infer = infer_attention, .decompose = attention_parts},
};

TY_DEFINE_FAMILY(attention)
