/* Reading and writing at positions that a tensor holds. */
#include "formats/onnx/import/rules.h"

static ty_tensor *gather(ty_scope *s, const ty_onnx_node *n) {
  ty_ints position;
  int64_t axis = INT("axis", 0);
  /* One fixed position is a view. Not so in a constant, whose whole buffer that would keep. */
  if (IN(0)->buffer || IN(1)->layout.shape.rank != 0 || !ty_onnx_fixed_ints(s, IN(1), &position))
    return ty_take(s, IN(0), IN(1), axis);
  return OVER("squeeze", SLICE(IN(0), IN(1), WHOLE(1), axis), axis);
}

static ty_tensor *gather_elements(ty_scope *s, const ty_onnx_node *n) {
  return OP_WITH("gather", (IN(0), IN(1)), TY_INT("axis", INT("axis", 0)));
}

/* Where a position falls on an axis. One that is outside goes so far that no sum of such comes back. */
static ty_tensor *placed(ty_scope *s, ty_tensor *position, ty_tensor *length) {
  ty_tensor *place = WHERE(OP("lt", position, WHOLE(0)), ADD(position, length), position);
  return WHERE(OP("band", OP("ge", place, WHOLE(0)), OP("lt", place, length)), place, WHOLE(INT64_MAX / 16));
}

static ty_tensor *flat_place(ty_scope *s, ty_tensor *outer, ty_tensor *position, ty_tensor *length) {
  ty_tensor *far = WHOLE(INT64_MAX / 16);
  return ADD(WHERE(OP("lt", outer, far), MUL(outer, length), far), placed(s, position, length));
}

/* Merges the axes of x that the subscripts and the batch cover, and gives the subscripts as positions there. */
static ty_tensor *flat_positions(ty_scope *s, ty_tensor **x, ty_tensor *subscripts, int64_t batch_rank) {
  int rank = RANK(*x), given = RANK(subscripts);
  if (!EXPECT(batch_rank >= 0 && batch_rank < ty_min(rank, given), "its inputs have too few axes")) return NULL;
  int64_t depth = subscripts->layout.shape.dims[given - 1];
  if (depth == TY_UNKNOWN) return LACK("subscripts of unknown length");
  if (!EXPECT(depth <= rank - batch_rank, "its subscripts are too long")) return NULL;
  int first = (int)batch_rank, end = first + (int)depth;
  ty_tensor *batch = OP("reshape", ty_count_to(s, ty_onnx_volume(s, *x, 0, first)), ty_onnx_dims(s, *x, 0, first));
  ty_tensor *positions =
      OP("broadcast_to", ty_onnx_trail(s, batch, given - 1 - first), ty_onnx_dims(s, subscripts, 0, given - 1));
  for (int axis = first; axis < end; axis++)
    positions = flat_place(s, positions, ty_take(s, subscripts, WHOLE(axis - first), -1), DIM(*x, axis));
  *x = RESHAPE(*x, ty_onnx_volume(s, *x, 0, end), ty_onnx_dims(s, *x, end, rank));
  return positions;
}

static ty_tensor *gather_nd(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *positions = flat_positions(s, &x, IN(1), INT("batch_dims", 0));
  return ty_take(s, x, positions, 0);
}

/* ---- Scattering ---- */

enum { REPLACE, BY_ADDING, BY_MULTIPLYING, BY_MAXIMUM, BY_MINIMUM };
#define REDUCTION CHOICE("reduction", "none add mul max min")

typedef struct scattering {
  const char *op;
  ty_tensor *positions, *updates;
} scattering;

static void has_update(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("lt", values[0], DIM(((const scattering *)context)->positions, 0));
}

static void apply_update(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  const scattering *job = context;
  ty_tensor *position = ty_take(s, job->positions, values[0], 0), *update = ty_take(s, job->updates, values[0], 0);
  results[0] = ADD(values[0], WHOLE(1));
  results[1] = OP("put", values[1], position, OP(job->op, ty_take(s, values[1], position, 0), update));
}

/* Writes slices of the first axis. No op multiplies or compares as it writes, so those go one at a time. */
static ty_tensor *put_slices(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, ty_tensor *positions,
                             ty_tensor *updates) {
  int reduction = REDUCTION;
  if (reduction <= BY_ADDING) return OP(reduction == REPLACE ? "put" : "put_add", x, positions, updates);
  positions = OP("flatten", positions);
  scattering job = {reduction == BY_MULTIPLYING ? "mul"
                    : reduction == BY_MAXIMUM   ? "maximum"
                                                : "minimum",
                    positions, RESHAPE(updates, DIM(positions, 0), ty_onnx_dims(s, x, 1, RANK(x)))};
  ty_tensor *initial[] = {INT64(0), x}, *results[2] = {0};
  WHILE(has_update, apply_update, &job, initial, 2, results);
  return results[1];
}

static ty_tensor *scatter_nd(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor *x = IN(0), *positions = flat_positions(s, &x, IN(1), 0);
  return OP("reshape", put_slices(s, n, x, positions, IN(2)), ty_shape_of(s, IN(0)));
}

static ty_tensor *scatter_elements(ty_scope *s, const ty_onnx_node *n) {
  ty_option axis = TY_INT("axis", INT("axis", 0));
  if (REDUCTION <= BY_ADDING)
    return OP_WITH(REDUCTION == REPLACE ? "scatter" : "scatter_add", (IN(0), IN(1), IN(2)), axis);
  ty_tensor *shape = ty_shape_of(s, IN(0)), *serials = OP("reshape", ty_count_to(s, OP("prod", shape)), shape);
  return OP("reshape", put_slices(s, n, OP("flatten", IN(0)), OP_WITH("gather", (serials, IN(1)), axis), IN(2)), shape);
}

/* Writes each item's update into its cache, from its own position on. */
static ty_tensor *tensor_scatter(ty_scope *s, const ty_onnx_node *n) {
  int rank = RANK(IN(0)), axis = ty_onnx_axis(s, INT("axis", -2), rank);
  ty_tensor *positions = ty_onnx_trail(s, ty_count_to(s, DIM(IN(1), axis)), rank - 1 - axis);
  if (IN(2)) positions = ADD(positions, ty_onnx_trail(s, IN(2), rank - 1));
  if (CHOICE("mode", "linear circular")) positions = OP("mod", positions, DIM(IN(0), axis));
  return OP_WITH("scatter", (IN(0), OP("broadcast_to", positions, ty_shape_of(s, IN(1))), IN(1)), TY_INT("axis", axis));
}

static ty_tensor *one_hot(ty_scope *s, const ty_onnx_node *n) {
  int rank = RANK(IN(0)) + 1, axis = ty_onnx_axis(s, INT("axis", -1), rank);
  ty_tensor *depth = CAST(SCALAR(IN(1)), TY_INT64), *positions = CAST(IN(0), TY_INT64);
  if (n->opset >= 11) positions = placed(s, positions, depth);
  ty_tensor *is_hot =
      OP("eq", ty_unsqueeze(s, positions, axis), ty_onnx_trail(s, ty_count_to(s, depth), rank - 1 - axis));
  return WHERE(is_hot, ty_take(s, IN(2), WHOLE(1), 0), ty_take(s, IN(2), WHOLE(0), 0));
}

static ty_tensor *reverse_sequence(ty_scope *s, const ty_onnx_node *n) {
  int64_t time = INT("time_axis", 0), batch = INT("batch_axis", 1);
  int rank = RANK(IN(0));
  if (!EXPECT(rank >= 2 && (time == 0 || time == 1) && batch == 1 - time, "its axes must be the first two"))
    return NULL;
  ty_tensor *steps = ty_onnx_trail(s, ty_count_to(s, DIM(IN(0), time)), rank - 1 - (int)time);
  ty_tensor *lengths = ty_onnx_trail(s, IN(1), rank - 1 - (int)batch);
  ty_tensor *positions = WHERE(OP("lt", steps, lengths), SUB(SUB(lengths, steps), WHOLE(1)), steps);
  return OP_WITH("gather", (IN(0), OP("broadcast_to", positions, ty_shape_of(s, IN(0)))), TY_INT("axis", time));
}

const ty_onnx_operator ty_onnx_index_operators[] = {
    {"Gather", 1, NEWEST, "Ti>T", "axis", .rule = gather},
    {"GatherElements", 11, NEWEST, "Ti>T", "axis", .rule = gather_elements},
    {"GatherND", 11, NEWEST, "Tl>T", "batch_dims", .rule = gather_nd},
    {"Scatter", 9, 10, "TiT>T", "axis", .rule = scatter_elements},
    {"ScatterElements", 11, NEWEST, "TiT>T", "axis reduction", .rule = scatter_elements},
    {"ScatterND", 11, NEWEST, "TlT>T", "reduction", .rule = scatter_nd},
    {"TensorScatter", 24, NEWEST, "TT|l>T", "axis mode", .rule = tensor_scatter},
    {"OneHot", 9, NEWEST, "nnT>T", "axis", .rule = one_hot},
    {"ReverseSequence", 10, NEWEST, "Tl>T", "batch_axis time_axis", .rule = reverse_sequence},
    {0},
};
