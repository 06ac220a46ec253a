/* einsum, as matrix products from left to right. A label is a letter's code, or a small number for an axis under "...",
 * so labels in numeric order are the order of an implicit result. */
#include "ops/table.h"

#include <string.h>

enum { LABEL_COUNT = 128, MAX_OPERANDS = 32 };

typedef struct term {
  int rank;
  char labels[TY_MAX_RANK];
  ty_tensor *tensor;
} term;

typedef struct equation {
  term operands[MAX_OPERANDS], result;
  int64_t lengths[LABEL_COUNT];
  int uses[LABEL_COUNT];
  int dotted; /* how many axes the dots stand for */
} equation;

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static int place_in(const term *t, int label) {
  const char *found = memchr(t->labels, label, (size_t)t->rank);
  return found ? (int)(found - t->labels) : -1;
}

/* Reads up to the next comma or arrow. The dots stand for what is left of `rank`, or if that is -1, for *dotted axes.
 */
static ty_status parse_term(const char **text, int rank, int *dotted, term *out) {
  const char *start = *text, *end = start + strcspn(start, ",-"), *dots = NULL;
  int letters = 0;
  for (const char *c = start; c < end; c++) {
    if (is_letter(*c)) letters++;
    else if (!dots && strncmp(c, "...", 3) == 0) dots = c, c += 2;
    else if (*c != ' ') return TY_INVALID("'%.*s' may hold only letters and one '...'", (int)(end - start), start);
  }
  int spanned = !dots ? 0 : rank < 0 ? *dotted : rank - letters;
  if (spanned < 0 || letters + spanned > TY_MAX_RANK || (rank >= 0 && letters + spanned != rank))
    return TY_INVALID("'%.*s' cannot label %s%d axes", (int)(end - start), start, rank < 0 ? "at most " : "",
                      rank < 0 ? TY_MAX_RANK : rank);
  out->rank = 0;
  for (const char *c = start; c < end; c++) {
    if (is_letter(*c)) out->labels[out->rank++] = *c;
    for (int i = 0; c == dots && i < spanned; i++) out->labels[out->rank++] = (char)(TY_MAX_RANK - spanned + i);
  }
  *dotted = (int)ty_max(*dotted, spanned);
  *text = end;
  return TY_OK;
}

static ty_status note_lengths(equation *e, const term *operand) {
  const ty_shape *shape = &operand->tensor->layout.shape;
  for (int axis = 0; axis < operand->rank; axis++) {
    int label = (unsigned char)operand->labels[axis];
    ty_shape merged = {1, {e->uses[label]++ ? e->lengths[label] : 1}};
    if (!ty_shape_broadcast(&merged, TY_SHAPE(shape->dims[axis])) ||
        !ty_may_equal(shape->dims[axis], shape->dims[place_in(operand, label)]))
      return TY_INVALID("'%c' has the lengths %" PRId64 " and %" PRId64, is_letter((char)label) ? label : '.',
                        e->lengths[label], shape->dims[axis]);
    e->lengths[label] = merged.dims[0];
  }
  return TY_OK;
}

static ty_status parse_result(equation *e, const char *text) {
  if (!*text) {
    for (int label = 0; label < LABEL_COUNT; label++) {
      if (e->uses[label] == 0 || (e->uses[label] > 1 && is_letter((char)label))) continue;
      if (e->result.rank == TY_MAX_RANK) return TY_INVALID("the result has more than %d axes", TY_MAX_RANK);
      e->result.labels[e->result.rank++] = (char)label;
    }
    return TY_OK;
  }
  text += 2;
  TY_TRY(parse_term(&text, -1, &e->dotted, &e->result));
  if (*text) return TY_INVALID("the equation goes on after its result, with '%s'", text);
  for (int axis = 0; axis < e->result.rank; axis++) {
    int label = (unsigned char)e->result.labels[axis];
    if (!e->uses[label] || place_in(&e->result, label) != axis)
      return TY_INVALID("'%c' in the result is %s", label, e->uses[label] ? "repeated" : "in no operand");
  }
  return TY_OK;
}

static ty_status parse(const ty_call *call, equation *e) {
  const char *text = call->attrs[0].text;
  if (call->input_count > MAX_OPERANDS) return TY_INVALID("takes at most %d operands", MAX_OPERANDS);
  memset(e, 0, sizeof *e);
  for (int slot = 0; slot < call->input_count; slot++) {
    term *operand = &e->operands[slot];
    operand->tensor = call->inputs[slot];
    TY_TRY(parse_term(&text, operand->tensor->layout.shape.rank, &e->dotted, operand));
    TY_TRY(note_lengths(e, operand));
    bool is_last = slot == call->input_count - 1;
    if (is_last ? *text && strncmp(text, "->", 2) != 0 : *text++ != ',')
      return TY_INVALID("'%s' is not an equation of %d operands", call->attrs[0].text, call->input_count);
  }
  return parse_result(e, text);
}

static ty_status infer_einsum(const ty_call *call, ty_layout *out) {
  TY_TRY(ty_promote(call->inputs, call->input_count, &out->dtype));
  if (out->dtype == TY_BOOL) return TY_INVALID("does not take bool; convert it with astype");
  out->shape.rank = TY_UNKNOWN;
  for (int slot = 0; slot < call->input_count; slot++)
    if (ty_input_shape(call, slot)->rank == TY_UNKNOWN) return TY_OK;
  equation e;
  TY_TRY(parse(call, &e));
  out->shape.rank = e.result.rank;
  for (int axis = 0; axis < e.result.rank; axis++) out->shape.dims[axis] = e.lengths[(int)e.result.labels[axis]];
  return TY_OK;
}

/* ---- The decomposition. `uses` counts each label's places in the operands that remain. ---- */

static void drop_axis(ty_scope *s, equation *e, term *t, int axis, const char *op) {
  e->uses[(int)t->labels[axis]]--;
  t->tensor = OP_WITH(op, (t->tensor), TY_INT("axes", axis));
  memmove(t->labels + axis, t->labels + axis + 1, (size_t)(--t->rank - axis));
}

/* Drops the axes that only broadcast, takes diagonals, and sums over the labels that nothing else needs. */
static void simplify(ty_scope *s, equation *e, term *t) {
  for (int axis = t->rank - 1; axis >= 0 && s->status == TY_OK; axis--) {
    int label = (unsigned char)t->labels[axis], first = place_in(t, label);
    if (ty_dim_at(ty_tensor_shape(t->tensor), axis) == 1 && e->lengths[label] != 1) {
      drop_axis(s, e, t, axis, "squeeze");
    } else if (first != axis) {
      ty_ints others = {0};
      for (int other = 0; other < t->rank; other++)
        if (other != first && other != axis) others.values[others.count++] = other;
      ty_tensor *diagonal = OP_WITH("eye", (ty_dim_of(s, t->tensor, axis)), TY_INT("dtype", TY_BOOL));
      t->tensor = WHERE(OP_WITH("unsqueeze", (diagonal), ty_list_option("axes", &others)), t->tensor, WHOLE(0));
      drop_axis(s, e, t, axis, "sum");
    } else if (e->uses[label] == 1 && place_in(&e->result, label) < 0) {
      drop_axis(s, e, t, axis, "sum");
    }
  }
}

static void append_places(ty_ints *axes, const term *t, const term *labels) {
  for (int i = 0; i < labels->rank; i++) axes->values[axes->count++] = place_in(t, labels->labels[i]);
}

/* Arranges t as [batch..., rows, columns]. */
static ty_tensor *as_matrices(ty_scope *s, const term *t, const term *batch, const term *rows, const term *columns) {
  ty_ints order = {0};
  append_places(&order, t, batch);
  append_places(&order, t, rows);
  append_places(&order, t, columns);
  ty_tensor *x = OP_WITH("permute", (t->tensor), ty_list_option("axes", &order));
  if (rows->rank)
    x = OP_WITH("flatten", (x), TY_INT("first", batch->rank), TY_INT("last", batch->rank + rows->rank - 1));
  if (columns->rank) x = OP_WITH("flatten", (x), TY_INT("first", -columns->rank));
  else x = ty_unsqueeze(s, x, -1);
  return rows->rank ? x : ty_unsqueeze(s, x, -2);
}

/* A length that is not known yet may turn out to be 1, and a matrix product does not broadcast the axis that it sums.
 */
static void match_length(ty_scope *s, term *t, const term *other, int label) {
  int axis = place_in(t, label);
  if (ty_dim_at(ty_tensor_shape(t->tensor), axis) != TY_UNKNOWN) return;
  ty_tensor *own = ty_dim_of(s, t->tensor, axis);
  ty_tensor *length = WHERE(OP("eq", own, WHOLE(1)), ty_dim_of(s, other->tensor, place_in(other, label)), own);
  t->tensor =
      OP("broadcast_to", t->tensor, OP("update_slice", ty_shape_of(s, t->tensor), length, WHOLE(axis), WHOLE(1)));
}

/* Replaces a with its product with b. */
static void contract(ty_scope *s, equation *e, term *a, term *b) {
  term batch = {0}, left = {0}, summed = {0}, right = {0};
  for (int axis = 0; axis < a->rank; axis++) {
    int label = (unsigned char)a->labels[axis];
    bool is_shared = place_in(b, label) >= 0, is_needed = e->uses[label] > 2 || place_in(&e->result, label) >= 0;
    term *group = !is_shared ? &left : is_needed ? &batch : &summed;
    group->labels[group->rank++] = (char)label;
    e->uses[label] -= is_shared;
    if (group == &summed) match_length(s, a, b, label), match_length(s, b, a, label);
  }
  for (int axis = 0; axis < b->rank; axis++)
    if (place_in(a, b->labels[axis]) < 0) right.labels[right.rank++] = b->labels[axis];
  if (batch.rank + left.rank + right.rank > TY_MAX_RANK) {
    ty_scope_check(s, TY_INVALID("a partial product has more than %d axes; reorder the operands", TY_MAX_RANK));
    return;
  }
  ty_tensor *product =
      OP("matmul", as_matrices(s, a, &batch, &left, &summed), as_matrices(s, b, &batch, &summed, &right));
  ty_ints batch_axes = ty_axes_between(0, batch.rank), left_axes = {0}, right_axes = {0};
  append_places(&left_axes, a, &left);
  append_places(&right_axes, b, &right);
  batch.tensor = OP("reshape", product,
                    OP("concat", ty_dims_of(s, product, &batch_axes), ty_dims_of(s, a->tensor, &left_axes),
                       ty_dims_of(s, b->tensor, &right_axes)));
  for (int i = 0; i < left.rank; i++) batch.labels[batch.rank++] = left.labels[i];
  for (int i = 0; i < right.rank; i++) batch.labels[batch.rank++] = right.labels[i];
  *a = batch;
}

static void einsum_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  equation e;
  for (int slot = 0; slot < call->input_count; slot++) ty_known_rank(s, call->inputs[slot]);
  if (s->status != TY_OK || !ty_scope_check(s, parse(call, &e))) return;
  term *product = &e.operands[0];
  for (int slot = 0; slot < call->input_count; slot++) {
    term *operand = &e.operands[slot];
    operand->tensor = ty_cast(s, operand->tensor, ty_is_half(inferred->dtype) ? TY_FLOAT32 : inferred->dtype);
    simplify(s, &e, operand);
    if (slot > 0 && s->status == TY_OK) contract(s, &e, product, operand);
  }
  simplify(s, &e, product);
  ty_ints order = {0};
  append_places(&order, product, &e.result);
  outputs[0] = OP_WITH("permute", (product->tensor), ty_list_option("axes", &order));
}

static const ty_op rows[] = {
    {"einsum", "Sums of products, as an equation such as \"bij,bjk->bik\" describes. The equation comes first.",
     INPUTS({"operands", TY_VARIADIC}), ATTRS({"equation", TY_ATTR_TEXT, TY_REQUIRED, {0}, NULL}), .output_count = 1,
     .infer = infer_einsum, .decompose = einsum_parts},
};

TY_DEFINE_FAMILY(einsum)
