/* Pieces of rules, mostly arithmetic on shapes that keeps whatever is known of them. */
#include "formats/onnx/import/rules.h"

int ty_onnx_rank(ty_scope *s, const ty_tensor *x) {
  int rank = ty_tensor_shape(x)->rank;
  if (rank == TY_UNKNOWN) LACK("an input of unknown rank");
  return s->status == TY_OK ? rank : 0;
}

int ty_onnx_item_count(ty_scope *s, const ty_tensor *list) {
  int64_t count = ty_shape_count(ty_tensor_shape(list));
  if (count == TY_UNKNOWN) LACK("a list of unknown length");
  return EXPECT(count <= 2L * TY_MAX_RANK, "a list of %" PRId64 " items is too long", count) ? (int)count : 0;
}

int ty_onnx_axis(ty_scope *s, int64_t axis, int rank) {
  return EXPECT(axis >= -rank && axis < rank, "there is no axis %" PRId64 " among %d", axis, rank) ? ty_axis(axis, rank)
                                                                                                   : 0;
}

bool ty_onnx_has_rank(ty_scope *s, const ty_tensor *x, int least, int most) {
  int rank = RANK(x);
  return EXPECT(rank >= least && rank <= most, "an input has the wrong rank, %d", rank);
}

ty_tensor *ty_onnx_dim(ty_scope *s, ty_tensor *x, int64_t axis) {
  int rank = ty_tensor_shape(x)->rank;
  return ty_dim_of(s, x, rank == TY_UNKNOWN ? axis : ty_onnx_axis(s, axis, rank));
}

ty_tensor *ty_onnx_item(ty_scope *s, ty_tensor *list, int index) {
  return EXPECT(index < ty_onnx_item_count(s, list), "a list has too few items") ? ty_element_of(s, list, index) : NULL;
}

ty_tensor *ty_onnx_divide_up(ty_scope *s, ty_tensor *a, ty_tensor *b) { return NEG(OP("floor_div", NEG(a), b)); }

ty_tensor *ty_onnx_as_scalar(ty_scope *s, ty_tensor *x) {
  return !x || ty_tensor_shape(x)->rank == 0 ? x : OP("reshape", x, ty_scope_ints(s, NULL, 0));
}

ty_tensor *ty_onnx_dims(ty_scope *s, ty_tensor *x, int first, int end) {
  if (!EXPECT(first >= 0 && end <= RANK(x), "an input has too few axes")) return NULL;
  ty_ints axes = ty_axes_between(first, end);
  return ty_dims_of(s, x, &axes);
}

ty_tensor *ty_onnx_volume(ty_scope *s, ty_tensor *x, int first, int end) {
  return OP("prod", ty_onnx_dims(s, x, first, end));
}

ty_tensor *ty_onnx_shape(ty_scope *s, ty_tensor *const *parts, int count) {
  ty_tensor **lists = ty_scope_slots(s, count);
  for (int i = 0; lists && i < count; i++) {
    ty_tensor *part = CAST(parts[i], TY_INT64);
    lists[i] = ty_tensor_shape(part)->rank == 0 ? ty_unsqueeze(s, part, 0) : part;
  }
  return count ? ty_apply(s, "concat", lists, count, TY_NONE) : ty_scope_ints(s, NULL, 0);
}

bool ty_onnx_fixed_ints(ty_scope *s, ty_tensor *list, ty_ints *out) {
  *out = (ty_ints){0};
  if (s->status != TY_OK || !list) return false;
  return ty_shape_count(ty_tensor_shape(list)) == 0 ||
         (list->buffer && ty_scope_check(s, ty_tensor_known_ints(list, out)));
}

bool ty_onnx_equals(const ty_tensor *x, int64_t value) {
  ty_number number;
  return x && ty_tensor_known_number(x, &number) && ty_number_real(number) == (double)value;
}

ty_tensor *ty_onnx_trail(ty_scope *s, ty_tensor *x, int count) {
  if (count <= 0) return x;
  ty_ints axes = ty_axes_between(-count, 0);
  return OP_WITH("unsqueeze", (x), ty_list_option("axes", &axes));
}

ty_tensor *ty_onnx_axis_mask(ty_scope *s, ty_tensor *axes, int rank) {
  return CAST(OP("put", OP_WITH("zeros", (INT_LIST(rank)), TY_INT("dtype", TY_INT64)), axes, WHOLE(1)), TY_BOOL);
}

ty_tensor *ty_onnx_by_axis(ty_scope *s, ty_tensor *values, ty_tensor *axes, ty_tensor *otherwise) {
  int count = ty_onnx_item_count(s, values), rank = ty_onnx_item_count(s, otherwise);
  if (!EXPECT(axes ? count == ty_onnx_item_count(s, axes) : count <= rank, "a list does not suit its axes"))
    return NULL;
  if (!axes && count == rank) return values;
  return OP("put", otherwise, axes ? axes : ty_count_to(s, WHOLE(count)), values);
}

ty_tensor *ty_onnx_extreme(ty_scope *s, ty_dtype dtype, bool is_greatest) {
  if (dtype == TY_BOOL) return CAST(WHOLE(is_greatest), dtype);
  return CAST(NUMBER(is_greatest ? INFINITY : -INFINITY), dtype);
}

ty_tensor *ty_onnx_same_op(ty_scope *s, const ty_onnx_node *n) {
  return ty_apply(s, n->row->op, n->inputs, n->input_count, TY_NONE);
}

/* ---- Branches on what only a plan or a run will know ---- */

typedef struct pending_change {
  const ty_onnx_node *node;
  ty_onnx_change *change;
  ty_tensor *x;
  int axis;
  const void *context;
} pending_change;

static void changed(ty_scope *s, void *context, ty_tensor *const *parameters, ty_tensor **results) {
  (void)parameters;
  const pending_change *pending = context;
  ty_onnx_folder folder;
  ty_onnx_begin_folding(&folder, pending->node->frame->importer);
  results[0] =
      CAST(pending->change(s, pending->node, pending->x, pending->axis, pending->context), ty_tensor_dtype(pending->x));
  ty_onnx_end_folding(&folder);
}

static void unchanged(ty_scope *s, void *context, ty_tensor *const *parameters, ty_tensor **results) {
  (void)s, (void)parameters;
  results[0] = ((const pending_change *)context)->x;
}

ty_tensor *ty_onnx_when(ty_scope *s, const ty_onnx_node *n, ty_tensor *condition, ty_onnx_change *change, ty_tensor *x,
                        int axis, const void *context) {
  if (s->status != TY_OK || ty_onnx_equals(condition, 0)) return x;
  if (ty_onnx_equals(condition, 1)) return CAST(change(s, n, x, axis, context), ty_tensor_dtype(x));
  ty_tensor **results;
  pending_change pending = {n, change, x, axis, context};
  return ty_cond(s, condition, changed, unchanged, &pending, &results) ? results[0] : NULL;
}

ty_tensor *ty_onnx_along(ty_scope *s, const ty_onnx_node *n, ty_tensor *axis, ty_onnx_change *change, ty_tensor *x) {
  int rank = RANK(x);
  ty_tensor *mask = ty_onnx_axis_mask(s, axis, rank);
  for (int i = 0; i < rank; i++) x = ty_onnx_when(s, n, ty_take(s, mask, WHOLE(i), 0), change, x, i, NULL);
  return x;
}
