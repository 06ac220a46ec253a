/* Attention and rotary positions. Both work on [batch, heads, length, width], and split a last axis into heads. */
#include "formats/onnx/import/rules.h"

enum { Q, K, V, MASK, PAST_K, PAST_V, KEY_COUNTS };

static ty_tensor *with_heads(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, const char *heads) {
  if (!ty_onnx_has_rank(s, x, 3, 4) || RANK(x) == 4) return x;
  if (!EXPECT(INT(heads, 0) > 0, "%s must be positive", heads)) return NULL;
  ty_tensor *count = WHOLE(INT(heads, 0));
  return PERMUTE(RESHAPE(x, DIM(x, 0), DIM(x, 1), count, OP("floor_div", DIM(x, 2), count)), 0, 2, 1, 3);
}

static ty_tensor *shaped_as_input(ty_scope *s, const ty_onnx_node *n, ty_tensor *y) {
  return RANK(IN(0)) == 4 ? y : OP_WITH("flatten", (PERMUTE(y, 0, 2, 1, 3)), TY_INT("first", 2));
}

/* Repeats each head for the queries' heads that share it. */
static ty_tensor *for_each_head(ty_scope *s, ty_tensor *x, ty_tensor *heads) {
  ty_tensor *sharers = OP("floor_div", heads, DIM(x, 1));
  return ty_onnx_equals(sharers, 1) ? x : ty_take(s, x, OP("floor_div", ty_count_to(s, heads), sharers), 1);
}

static ty_tensor *hide_unless(ty_scope *s, ty_tensor *bias, ty_tensor *is_seen) {
  return WHERE(is_seen, bias ? bias : NUMBER(0), NUMBER(-INFINITY));
}

/* A mask that is too short hides the keys past its end. */
static ty_tensor *given_bias(ty_scope *s, ty_tensor *mask, ty_tensor *keys) {
  if (mask->layout.dtype == TY_BOOL) mask = hide_unless(s, NULL, mask);
  else if (!ty_is_float(mask->layout.dtype)) mask = CAST(mask, TY_FLOAT32);
  ty_tensor *missing = SUB(keys, DIM(mask, -1));
  if (ty_onnx_equals(missing, 0)) return mask;
  ty_tensor *filler = CAST(NUMBER(-INFINITY), ty_tensor_dtype(mask));
  return JOIN(-1, mask,
              OP("broadcast_to", filler, ty_onnx_shape(s, TY_IN(ty_onnx_dims(s, mask, 0, RANK(mask) - 1), missing))));
}

/* What is added to the scores, or null. */
static ty_tensor *bias_of(ty_scope *s, const ty_onnx_node *n, ty_tensor *queries, ty_tensor *keys) {
  ty_tensor *bias = IN(MASK) ? given_bias(s, IN(MASK), keys) : NULL;
  ty_tensor *counts = IN(KEY_COUNTS) ? ty_onnx_trail(s, IN(KEY_COUNTS), 3) : NULL;
  ty_tensor *offset = IN(PAST_K) ? DIM(IN(PAST_K), 2) : counts ? SUB(counts, queries) : WHOLE(0);
  ty_tensor *ahead = SUB(ty_count_to(s, keys), ADD(ty_unsqueeze(s, ty_count_to(s, queries), 1), offset));
  int64_t left = INT("left_window_size", -1), right = INT("is_causal", 0) ? 0 : INT("right_window_size", -1);
  if (left >= 0) bias = hide_unless(s, bias, OP("ge", ahead, WHOLE(-left)));
  if (right >= 0) bias = hide_unless(s, bias, OP("le", ahead, WHOLE(right)));
  return counts ? hide_unless(s, bias, OP("lt", ty_count_to(s, keys), counts)) : bias;
}

/* Step by step, for what the op attention does not do. */
static ty_tensor *attend_in_stages(ty_scope *s, const ty_onnx_node *n, ty_tensor *q, ty_tensor *k, ty_tensor *v,
                                   ty_tensor *bias) {
  double cap = REAL("softcap", 0);
  int64_t shown = INT("qk_matmul_output_mode", 0);
  ty_tensor *scale = HAS("scale") ? NUMBER(REAL("scale", 0)) : OP("rsqrt", CAST(DIM(q, 3), TY_FLOAT64)), *stages[4];
  stages[0] = OP("matmul", MUL(q, scale), OP("transpose", k));
  stages[1] = cap > 0 ? MUL(OP("tanh", DIV(stages[0], NUMBER(cap))), NUMBER(cap)) : stages[0];
  stages[2] = bias ? ADD(stages[1], bias) : stages[1];
  stages[3] =
      OP_WITH("softmax", (CAST(stages[2], DTYPE("softmax_precision", ty_tensor_dtype(q)))), TY_INT("masked", true));
  if (EXPECT(shown >= 0 && shown < 4, "there is no output mode %" PRId64, shown)) n->outputs[3] = stages[shown];
  return OP("matmul", CAST(stages[3], ty_tensor_dtype(q)), v);
}

static ty_tensor *attention(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *q = with_heads(s, n, IN(Q), "q_num_heads"), *k = with_heads(s, n, IN(K), "kv_num_heads"),
            *v = with_heads(s, n, IN(V), "kv_num_heads");
  if (!EXPECT(!IN(PAST_K) == !IN(PAST_V) && !(IN(PAST_K) && IN(KEY_COUNTS)), "its caches do not go together"))
    return NULL;
  k = n->outputs[1] = IN(PAST_K) ? JOIN(2, IN(PAST_K), k) : k;
  v = n->outputs[2] = IN(PAST_V) ? JOIN(2, IN(PAST_V), v) : v;
  ty_tensor *bias = bias_of(s, n, DIM(q, 2), DIM(k, 2));
  k = for_each_head(s, k, DIM(q, 1));
  v = for_each_head(s, v, DIM(q, 1));
  bool is_plain = !WANTS(3) && REAL("softcap", 0) <= 0 && DTYPE("softmax_precision", TY_FLOAT32) == TY_FLOAT32;
  return shaped_as_input(s, n,
                         is_plain ? OP_WITH("attention", (q, k, v, bias), TY_FLOAT("scale", REAL("scale", NAN)))
                                  : attend_in_stages(s, n, q, k, v, bias));
}

static ty_tensor *rotary_embedding(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = with_heads(s, n, IN(0), "num_heads"), *turns[2], *parts[2];
  ty_tensor *width = INT("rotary_embedding_dim", 0) ? INT64(INT("rotary_embedding_dim", 0)) : DIM(x, 3);
  ty_tensor *half = OP("floor_div", width, WHOLE(2));
  bool interleaves = INT("interleaved", 0);
  for (int i = 0; i < 2; i++) {
    turns[i] = SLICE(ty_unsqueeze(s, IN(3) ? ty_take(s, IN(1 + i), IN(3), 0) : IN(1 + i), 1), WHOLE(0), half, -1);
    parts[i] = OP_WITH("slice", (x, interleaves || !i ? WHOLE(i) : half, half), TY_INT("axis", 3),
                       TY_INT("step", 1 + interleaves));
  }
  ty_tensor *real = SUB(MUL(parts[0], turns[0]), MUL(parts[1], turns[1]));
  ty_tensor *imaginary = ADD(MUL(parts[0], turns[1]), MUL(parts[1], turns[0]));
  ty_tensor *turned =
      OP_WITH("flatten", (OP_WITH("stack", (real, imaginary), TY_INT("axis", 3 + interleaves))), TY_INT("first", 3));
  if (HAS("rotary_embedding_dim")) turned = JOIN(3, turned, SLICE(x, width, SUB(DIM(x, 3), width), 3));
  return shaped_as_input(s, n, turned);
}

const ty_onnx_operator ty_onnx_attention_operators[] = {
    {"Attention", 23, NEWEST, "WWW|tWWl>TTTT",
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision left_window_size "
     "right_window_size",
     .rule = attention},
    {"RotaryEmbedding", 23, NEWEST, "WWW|l>T", "interleaved num_heads rotary_embedding_dim", .rule = rotary_embedding},
    {0},
};
