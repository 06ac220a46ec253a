/* Operators that choose some of their input's elements. */
#include "formats/onnx/import/rules.h"

static ty_tensor *places_of(ty_scope *s, ty_tensor *mask) { return OVER("squeeze", OP("nonzero", mask), 1); }

/* The results are always in order, which `sorted` allows either way. */
static ty_tensor *top_k(ty_scope *s, const ty_onnx_node *n) {
  if (!IN(1) && !REQUIRED("k")) return NULL;
  ty_apply_many(s, "topk", TY_IN(IN(0), IN(1) ? SCALAR(IN(1)) : WHOLE(INT("k", 0))),
                TY_WITH(TY_INT("axis", INT("axis", -1)), TY_INT("largest", INT("largest", 1) != 0)), n->outputs, 2);
  return n->outputs[0];
}

static ty_tensor *nonzero(ty_scope *s, const ty_onnx_node *n) { return OP("transpose", OP("nonzero", IN(0))); }

static ty_tensor *compress(ty_scope *s, const ty_onnx_node *n) {
  return ty_take(s, HAS("axis") ? IN(0) : OP("flatten", IN(0)), places_of(s, IN(1)), INT("axis", 0));
}

/* ---- Unique. Rows are put in order by a stable sort on each column, from the last. ---- */

static void has_column(ty_scope *s, void *rows, ty_tensor *const *values, ty_tensor **results) {
  (void)rows;
  results[0] = OP("gt", values[0], WHOLE(0));
}

static void sort_by_column(ty_scope *s, void *rows, ty_tensor *const *values, ty_tensor **results) {
  results[0] = SUB(values[0], WHOLE(1));
  results[1] = ty_take(s, values[1], OP("argsort", ty_take(s, ty_take(s, rows, results[0], 1), values[1], 0)), 0);
}

static ty_tensor *unique(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = HAS("axis") ? IN(0) : OP("flatten", IN(0));
  int axis = ty_onnx_axis(s, INT("axis", 0), RANK(x));
  ty_tensor *grid = RESHAPE(x, ty_onnx_volume(s, x, 0, axis), DIM(x, axis), ty_onnx_volume(s, x, axis + 1, RANK(x)));
  ty_tensor *rows = OP_WITH("flatten", (PERMUTE(grid, 1, 0, 2)), TY_INT("first", 1)),
            *serials = ty_count_to(s, DIM(x, axis));
  ty_tensor *initial[] = {DIM(rows, 1), serials}, *sorted[2] = {0};
  WHILE(has_column, sort_by_column, rows, initial, 2, sorted);
  ty_tensor *order = sorted[1], *earlier = ty_take(s, order, SUB(serials, WHOLE(1)), 0);
  ty_tensor *differs = OVER("any", OP("ne", ty_take(s, rows, order, 0), ty_take(s, rows, earlier, 0)), 1);
  ty_tensor *is_first = OP("bor", differs, OP("eq", serials, WHOLE(0)));
  ty_tensor *firsts = ty_take(s, order, places_of(s, is_first), 0);
  ty_tensor *groups = OP("put", serials, order, SUB(OP("cumsum", is_first), WHOLE(1)));
  if (!INT("sorted", 1)) {
    ty_tensor *by_appearance = OP("argsort", firsts);
    firsts = ty_take(s, firsts, by_appearance, 0);
    groups = ty_take(s, OP("argsort", by_appearance), groups, 0);
  }
  n->outputs[1] = firsts;
  n->outputs[2] = groups;
  n->outputs[3] = OP("put_add", OP("zeros_like", firsts), groups, WHOLE(1));
  return ty_take(s, x, firsts, axis);
}

/* ---- NonMaxSuppression. Each round picks the best box that is left for every item and class at once. ---- */

enum { ROUND, IS_LEFT, PICKS }; /* the last is [batch, classes, rounds], with -1 for none */

typedef struct suppression {
  ty_tensor *low, *high; /* corners, as [batch, 1, boxes, 2] */
  ty_tensor *scores, *rounds, *threshold;
} suppression;

static void has_box(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("band", OP("lt", values[ROUND], ((const suppression *)context)->rounds), OP("any", values[IS_LEFT]));
}

static ty_tensor *area_between(ty_scope *s, ty_tensor *low, ty_tensor *high) {
  return OVER("prod", OP("relu", SUB(high, low)), 3);
}

static ty_tensor *corner_of(ty_scope *s, ty_tensor *corners, ty_tensor *is_best) {
  return OVER_KEEPING("sum", WHERE(ty_unsqueeze(s, is_best, 3), corners, WHOLE(0)), 2);
}

static void pick_boxes(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  const suppression *job = context;
  ty_tensor *top = OVER_KEEPING("max", WHERE(values[IS_LEFT], job->scores, NUMBER(-INFINITY)), 2);
  ty_tensor *best = OP_WITH("argmax", (OP("band", values[IS_LEFT], OP("eq", job->scores, top))), TY_INT("axis", 2));
  ty_tensor *is_best = OP("eq", ty_unsqueeze(s, best, 2), ty_count_to(s, DIM(job->scores, 2)));
  ty_tensor *low = corner_of(s, job->low, is_best), *high = corner_of(s, job->high, is_best);
  ty_tensor *shared = area_between(s, OP("maximum", low, job->low), OP("minimum", high, job->high));
  ty_tensor *overlap = DIV(shared, SUB(ADD(area_between(s, low, high), area_between(s, job->low, job->high)), shared));
  results[ROUND] = ADD(values[ROUND], WHOLE(1));
  results[IS_LEFT] = OP("band", values[IS_LEFT], OP("bnot", OP("bor", is_best, OP("gt", overlap, job->threshold))));
  results[PICKS] =
      OP_WITH("put", (values[PICKS], values[ROUND], WHERE(OVER("any", values[IS_LEFT], 2), best, WHOLE(-1))),
              TY_INT("axis", 2));
}

static ty_tensor *non_max_suppression(ty_scope *s, const ty_onnx_node *n) {
  if (!ty_onnx_has_rank(s, IN(0), 3, 3) || !ty_onnx_has_rank(s, IN(1), 3, 3)) return NULL;
  /* A spare box that is never picked keeps the axis from being empty. */
  ty_tensor *none = INT_LIST(0, 0, 0),
            *scores = ty_onnx_pad(s, IN(1), none, INT_LIST(0, 0, 1), NUMBER(NAN), "constant");
  ty_tensor *boxes = ty_unsqueeze(s, ty_onnx_pad(s, IN(0), none, INT_LIST(0, 1, 0), NULL, "constant"), 1);
  ty_tensor *a = SLICE(boxes, WHOLE(0), WHOLE(2), 3), *b = SLICE(boxes, WHOLE(2), WHOLE(2), 3),
            *half = MUL(b, NUMBER(0.5));
  bool is_centered = INT("center_point_box", 0);
  suppression job = {is_centered ? SUB(a, half) : OP("minimum", a, b), is_centered ? ADD(a, half) : OP("maximum", a, b),
                     scores, OP("clamp", IN(2) ? SCALAR(IN(2)) : INT64(0), WHOLE(0), DIM(IN(1), 2)),
                     IN(3) ? SCALAR(IN(3)) : NUMBER(0)};
  ty_tensor *shape = ty_onnx_shape(s, TY_IN(ty_onnx_dims(s, scores, 0, 2), DIM(scores, 2)));
  ty_tensor *initial[] = {INT64(0), IN(4) ? OP("gt", scores, SCALAR(IN(4))) : OP("eq", scores, scores),
                          OP_WITH("full", (shape, WHOLE(-1)), TY_INT("dtype", TY_INT64))},
            *last[3] = {0};
  WHILE(has_box, pick_boxes, &job, initial, 3, last);
  ty_tensor *is_pick = OP("ge", last[PICKS], WHOLE(0));
  ty_tensor *picks = ty_take(s, OP("flatten", last[PICKS]), OP("nonzero", OP("flatten", is_pick)), 0);
  return JOIN(1, SLICE(OP("nonzero", is_pick), WHOLE(0), WHOLE(2), 1), picks);
}

const ty_onnx_operator ty_onnx_select_operators[] = {
    {"TopK", 1, 9, "N>T.", "axis k", .rule = top_k},
    {"TopK", 10, NEWEST, "Nl>T.", "axis largest sorted", .rule = top_k},
    {"NonZero", 9, NEWEST, "t>.", "", .rule = nonzero},
    {"Compress", 9, NEWEST, "Tb>T", "axis", .rule = compress},
    {"Unique", 11, NEWEST, "T>T...", "axis sorted", .rule = unique},
    {"NonMaxSuppression", 10, NEWEST, "FF|lFF>.", "center_point_box", .rule = non_max_suppression},
    {0},
};
