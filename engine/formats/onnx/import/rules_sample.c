/* Reading images between their pixels. */
#include "formats/onnx/import/rules.h"

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

typedef struct sampler {
  int rank, mode, padding;
  bool aligns_corners;
  ty_tensor *image; /* [batch, channels, pixels] */
  ty_tensor *lengths[TY_MAX_RANK];
  ty_tensor *places[TY_MAX_RANK]; /* in pixels, as [batch, 1, samples] */
} sampler;

static ty_tensor *brought_inside(ty_scope *s, const sampler *p, ty_tensor *place, ty_tensor *length) {
  ty_tensor *last = SUB(length, WHOLE(1));
  if (p->padding == REFLECTION) {
    ty_tensor *edge = NUMBER(p->aligns_corners ? 0 : -0.5),
              *span = OP("maximum", p->aligns_corners ? last : length, WHOLE(1));
    place = ADD(SUB(span, OP("abs", SUB(OP("mod", SUB(place, edge), ADD(span, span)), span))), edge);
  }
  return OP("clamp", place, WHOLE(0), last);
}

/* The weighted sum over the taps of this axis and the later ones, from pixels that are so far at `offset`. */
static ty_tensor *sample(ty_scope *s, const sampler *p, int axis, ty_tensor *offset) {
  if (axis == p->rank) {
    ty_tensor *shape = ty_onnx_shape(s, TY_IN(ty_onnx_dims(s, p->image, 0, 2), DIM(offset, 2)));
    return OP_WITH("gather", (p->image, OP("broadcast_to", offset, shape)), TY_INT("axis", 2));
  }
  ty_tensor *length = p->lengths[axis], *place = p->places[axis], *total = NULL;
  if (p->padding != ZEROS && p->mode != CUBIC) place = brought_inside(s, p, place, length);
  int first = p->mode == CUBIC ? -1 : 0, last = p->mode == CUBIC ? 2 : p->mode == LINEAR;
  for (int tap = first; tap <= last && s->status == TY_OK; tap++) {
    ty_tensor *pixel = p->mode == NEAREST ? OP("round", place) : ADD(OP("floor", place), WHOLE(tap));
    ty_tensor *inside = brought_inside(s, p, pixel, length), *distance = OP("abs", SUB(place, pixel));
    ty_tensor *share = sample(s, p, axis + 1, ADD(MUL(offset, length), CAST(inside, TY_INT64)));
    if (p->mode != NEAREST)
      share = MUL(share, p->mode == CUBIC ? ty_onnx_cubic_weight(s, distance, -0.75) : SUB(WHOLE(1), distance));
    if (p->padding == ZEROS) share = WHERE(OP("eq", inside, pixel), share, WHOLE(0));
    total = total ? ADD(total, share) : share;
  }
  return total;
}

static ty_tensor *grid_sample(ty_scope *s, const ty_onnx_node *n) {
  if (!ty_onnx_has_rank(s, IN(0), 3, 5) || !ty_onnx_has_rank(s, IN(1), RANK(IN(0)), RANK(IN(0)))) return NULL;
  sampler p = {RANK(IN(0)) - 2, CHOICE("mode", n->opset < 20 ? "bilinear nearest bicubic" : "linear nearest cubic"),
               CHOICE("padding_mode", "zeros border reflection"), INT("align_corners", 0),
               .image = OP_WITH("flatten", (IN(0)), TY_INT("first", 2))};
  ty_tensor *grid = ty_unsqueeze(s, OP_WITH("flatten", (IN(1)), TY_INT("first", 1), TY_INT("last", -2)), 1);
  for (int axis = 0; axis < p.rank; axis++) {
    ty_tensor *length = p.lengths[axis] = DIM(IN(0), 2 + axis);
    ty_tensor *fraction = MUL(ADD(ty_take(s, grid, WHOLE(p.rank - 1 - axis), 3), WHOLE(1)), NUMBER(0.5));
    p.places[axis] = p.aligns_corners ? MUL(fraction, SUB(length, WHOLE(1))) : SUB(MUL(fraction, length), NUMBER(0.5));
  }
  return RESHAPE(sample(s, &p, 0, WHOLE(0)), ty_onnx_dims(s, IN(0), 0, 2), ty_onnx_dims(s, IN(1), 1, 1 + p.rank));
}

static ty_tensor *affine_grid(ty_scope *s, const ty_onnx_node *n) {
  int rank = ty_onnx_item_count(s, IN(1)) - 2;
  if (!EXPECT(rank == 2 || rank == 3, "its size must have four or five lengths")) return NULL;
  ty_tensor *grid = NULL;
  for (int column = rank; column >= 0; column--) {
    ty_ints spread = ty_axes_between(1, 1 + rank);
    ty_tensor *term = OP_WITH("unsqueeze", (ty_take(s, IN(0), WHOLE(column), 2)), ty_list_option("axes", &spread));
    if (column < rank) {
      ty_tensor *length = ITEM(IN(1), 1 + rank - column), *last = SUB(length, WHOLE(1));
      ty_tensor *places = CAST(SUB(MUL(ty_count_to(s, length), WHOLE(2)), last), ty_tensor_dtype(IN(0)));
      places = DIV(places, INT("align_corners", 0) ? OP("maximum", last, WHOLE(1)) : length);
      term = MUL(term, ty_onnx_trail(s, places, 1 + column));
    }
    grid = grid ? ADD(grid, term) : term;
  }
  return grid;
}

/* ---- RoiAlign. The mean of bilinear samples is a weighted sum along each axis, so it is two products. ---- */

/* The share of each pixel of an axis in each bin of each region, as [regions, 1, bins, pixels]. */
static ty_tensor *bin_shares(ty_scope *s, const ty_onnx_node *n, int axis, int64_t bins) {
  bool is_centered = n->opset >= 16 && !CHOICE("coordinate_transformation_mode", "half_pixel output_half_pixel");
  ty_tensor *corners = ty_onnx_trail(s, MUL(IN(1), NUMBER(REAL("spatial_scale", 1))), 3), *length = DIM(IN(0), axis);
  ty_tensor *start = ty_take(s, corners, WHOLE(3 - axis), 1),
            *extent = SUB(ty_take(s, corners, WHOLE(5 - axis), 1), start);
  ty_tensor *width = DIV(is_centered ? extent : OP("maximum", extent, WHOLE(1)), WHOLE(bins));
  ty_tensor *counts =
      INT("sampling_ratio", 0) > 0 ? INT64(INT("sampling_ratio", 0)) : CAST(OP("ceil", width), TY_INT64);
  ty_tensor *samples = ty_unsqueeze(s, ty_count_to(s, OP("max", JOIN(0, OP("flatten", counts), INT_LIST(1)))), 1);
  ty_tensor *divisor = OP("maximum", counts, WHOLE(1));
  ty_tensor *steps = ADD(ty_onnx_trail(s, ty_count_to(s, INT64(bins)), 2), DIV(ADD(samples, NUMBER(0.5)), divisor));
  ty_tensor *places =
      SUB(ADD(start, MUL(steps, width)), NUMBER(is_centered ? 0.5 : 0)); /* [regions, bins, samples, 1] */
  ty_tensor *is_taken =
      OP("band", OP("lt", samples, counts), OP("band", OP("ge", places, WHOLE(-1)), OP("le", places, length)));
  ty_tensor *distances = OP("abs", SUB(OP("clamp", places, WHOLE(0), SUB(length, WHOLE(1))), ty_count_to(s, length)));
  ty_tensor *shares = WHERE(is_taken, DIV(OP("relu", SUB(WHOLE(1), distances)), divisor), WHOLE(0));
  return ty_unsqueeze(s, OVER("sum", shares, 2), 1);
}

typedef struct regions {
  const ty_onnx_node *node;
  ty_tensor *rows, *columns;
} regions;

static void has_region(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  (void)context;
  results[0] = OP("lt", values[0], DIM(values[1], 0));
}

/* One at a time, since each reads a whole image. */
static void align_region(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  const regions *job = context;
  const ty_onnx_node *n = job->node;
  ty_tensor *image = ty_take(s, IN(0), ty_take(s, IN(2), values[0], 0), 0);
  ty_tensor *strips = OP("matmul", image, OP("transpose", ty_take(s, job->columns, values[0], 0)));
  results[0] = ADD(values[0], WHOLE(1));
  results[1] = OP("put", values[1], values[0], OP("matmul", ty_take(s, job->rows, values[0], 0), strips));
}

/* Programs disagree on what the mode max means. */
static ty_tensor *roi_align(ty_scope *s, const ty_onnx_node *n) {
  int64_t height = INT("output_height", 1), width = INT("output_width", 1);
  if (CHOICE("mode", "avg") || !ty_onnx_has_rank(s, IN(0), 4, 4) || !ty_onnx_has_rank(s, IN(1), 2, 2)) return NULL;
  regions job = {n, bin_shares(s, n, 2, height), bin_shares(s, n, 3, width)};
  ty_tensor *shape = ty_onnx_shape(s, TY_IN(DIM(IN(1), 0), DIM(IN(0), 1), INT_LIST(height, width)));
  ty_tensor *initial[] = {INT64(0), OP_WITH("zeros", (shape), TY_INT("dtype", ty_tensor_dtype(IN(0))))}, *last[2] = {0};
  WHILE(has_region, align_region, &job, initial, 2, last);
  return last[1];
}

const ty_onnx_operator ty_onnx_sample_operators[] = {
    {"GridSample", 16, NEWEST, "Ww>T", "align_corners mode padding_mode", .rule = grid_sample},
    {"AffineGrid", 20, NEWEST, "Wl>T", "align_corners", .rule = affine_grid},
    {"RoiAlign", 10, NEWEST, "WWl>T",
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale", .rule = roi_align},
    {0},
};
