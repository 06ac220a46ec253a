/* Reading and writing at positions that a tensor holds. take and put move whole slices; gather and scatter move
 * single elements. */
#include "ops/table.h"

static ty_status infer_take(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0), *positions = ty_input_shape(call, 1);
  TY_TRY(ty_check_axis(call, call->attrs[0].integer, x->rank, x));
  out->dtype = ty_input_dtype(call, 0);
  out->shape.rank = x->rank == TY_UNKNOWN || positions->rank == TY_UNKNOWN ? TY_UNKNOWN : x->rank - 1 + positions->rank;
  if (out->shape.rank > TY_MAX_RANK) return ty_shape_check(&out->shape);
  for (int axis = 0, at = ty_axis(call->attrs[0].integer, x->rank); axis < out->shape.rank; axis++) {
    bool is_position = axis >= at && axis < at + positions->rank;
    out->shape.dims[axis] =
        is_position ? positions->dims[axis - at] : x->dims[axis < at ? axis : axis + 1 - positions->rank];
  }
  return TY_OK;
}

static ty_status infer_gather(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0), *positions = ty_input_shape(call, 1);
  TY_TRY(ty_check_axis(call, call->attrs[0].integer, x->rank, x));
  bool fits = ty_may_equal(x->rank, positions->rank);
  for (int axis = 0; fits && axis < ty_min(x->rank, positions->rank); axis++)
    fits = axis == ty_axis(call->attrs[0].integer, x->rank) || x->dims[axis] == TY_UNKNOWN ||
           positions->dims[axis] <= x->dims[axis];
  if (!fits)
    return TY_INVALID("positions %s need the rank of %s, and no longer axes but the one they index",
                      ty_shape_text(positions).chars, ty_shape_text(x).chars);
  out->dtype = ty_input_dtype(call, 0);
  out->shape = *positions;
  return TY_OK;
}

/* `out` comes in as what the matching read would give. */
static ty_status infer_write(const ty_call *call, ty_layout *out) {
  if (!ty_shape_fits(ty_input_shape(call, 2), &out->shape))
    return TY_INVALID("cannot write %s into %s", SHAPE_TEXT(call->inputs[2]), ty_shape_text(&out->shape).chars);
  TY_TRY(ty_check_storable(call->inputs[2], out->dtype));
  return ty_infer_same(call, out);
}

static ty_status infer_put(const ty_call *call, ty_layout *out) {
  TY_TRY(infer_take(call, out));
  TY_TRY(ty_shape_check_partial(&out->shape));
  return infer_write(call, out);
}

static ty_status infer_scatter(const ty_call *call, ty_layout *out) {
  TY_TRY(infer_gather(call, out));
  return infer_write(call, out);
}

#define SAME_PLACES SAME("axis"), SAME("origin"), SAME("from_end")

static void read_gradient(const ty_backward *back, const char *add) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  back->gradients[0] =
      OP_WITH(add, (SPENT(OP("zeros_like", call->inputs[0])), call->inputs[1], back->seeds[0]), SAME_PLACES);
}

static void add_gradient(const ty_backward *back, const char *read) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  if (back->wanted[0]) back->gradients[0] = back->seeds[0];
  if (back->wanted[2]) back->gradients[2] = OP_WITH(read, (back->seeds[0], call->inputs[1]), SAME_PLACES);
}

static void write_gradient(const ty_backward *back, const char *read) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  ty_tensor *g = back->seeds[0], *positions = call->inputs[1];
  if (back->wanted[0]) back->gradients[0] = OP_WITH(call->op->name, (g, positions, WHOLE(0)), SAME_PLACES);
  if (!back->wanted[2]) return;
  /* Of the values written to one place only the last counts. Writing serial numbers finds it. */
  ty_tensor *each = OP_WITH(read, (g, positions), SAME_PLACES), *shape = ty_shape_of(s, each);
  ty_tensor *serials = OP("reshape", ty_count_to(s, OP("prod", shape)), shape);
  ty_tensor *blank = OP_WITH("zeros_like", (g), TY_INT("dtype", TY_INT64));
  ty_tensor *written = OP_WITH(call->op->name, (SPENT(blank), positions, serials), SAME_PLACES);
  back->gradients[2] = WHERE(OP("eq", OP_WITH(read, (written, positions), SAME_PLACES), serials), each, WHOLE(0));
}

static void take_gradient(const ty_backward *back) { read_gradient(back, "put_add"); }
static void put_gradient(const ty_backward *back) { write_gradient(back, "take"); }
static void put_add_gradient(const ty_backward *back) { add_gradient(back, "take"); }
static void gather_gradient(const ty_backward *back) { read_gradient(back, "scatter_add"); }
static void scatter_gradient(const ty_backward *back) { write_gradient(back, "gather"); }
static void scatter_add_gradient(const ty_backward *back) { add_gradient(back, "gather"); }

static ty_status infer_one_hot(const ty_call *call, ty_layout *out) {
  TY_TRY(ty_check_rank(call, 0, 0, TY_MAX_RANK - 1));
  int64_t classes;
  TY_TRY(ty_read_count(call, 1, &classes));
  out->dtype = (ty_dtype)TY_ATTR(call, "dtype").integer;
  out->shape = *ty_input_shape(call, 0);
  if (out->shape.rank != TY_UNKNOWN) out->shape.dims[out->shape.rank++] = classes;
  return TY_OK;
}

static void one_hot_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *positions = call->inputs[0];
  ty_tensor *shape = OP("concat", ty_shape_of(s, positions), ty_unsqueeze(s, ty_element_of(s, call->inputs[1], 0), 0));
  ty_tensor *zeros = OP_WITH("zeros", (shape), TY_INT("dtype", inferred->dtype), TY_DEVICE(ty_tensor_home(positions)));
  outputs[0] = OP_WITH("scatter", (SPENT(zeros), ty_unsqueeze(s, positions, -1), WHOLE(1)), TY_INT("axis", -1),
                       SAME("origin"), TY_INT("from_end", false));
}

static ty_status infer_nonzero(const ty_call *call, ty_layout *out) {
  out->dtype = TY_INT64;
  out->shape = *TY_SHAPE(TY_UNKNOWN, ty_input_shape(call, 0)->rank);
  return call->input_count > 1 ? ty_read_count(call, 1, &out->shape.dims[0]) : TY_OK;
}

/* Counting first means that no kernel's output has a size that depends on its data. */
static void nonzero_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *mask = ty_cast(s, call->inputs[0], TY_BOOL);
  outputs[0] = OP_WITH("find", (mask, OP("sum", mask)), SAME("origin"));
}

#define PLACES(axis_flags) \
  ATTRS({"axis", TY_ATTR_AXIS, axis_flags, {0}, NULL}, ORIGIN, FLAG("from_end", true)), .output_count = 1
#define READS INPUTS(TENSOR("x"), {"positions", TY_INTEGERS})
#define WRITES INPUTS(TENSOR("x"), {"positions", TY_INTEGERS}, {"values", TY_NUMBERS})

static const ty_op rows[] = {
    {"take", "The slices at the given positions of an axis, whose place the axes of positions take.", READS, PLACES(0),
     .infer = infer_take, .gradient = take_gradient},
    {"put", "x with the slices that take would give replaced by values. The last write to a place wins.", WRITES,
     PLACES(0), .infer = infer_put, .gradient = put_gradient},
    {"put_add", "x with values added to the slices that take would give.", WRITES, PLACES(0), .infer = infer_put,
     .gradient = put_add_gradient},
    {"gather",
     "For each element of positions, the element of x at the same subscript but for that position on the axis.", READS,
     PLACES(TY_REQUIRED), .infer = infer_gather, .gradient = gather_gradient},
    {"scatter", "x with the elements that gather would give replaced by values. The last write to a place wins.",
     WRITES, PLACES(TY_REQUIRED), .infer = infer_scatter, .gradient = scatter_gradient},
    {"scatter_add", "x with values added to the elements that gather would give.", WRITES, PLACES(TY_REQUIRED),
     .infer = infer_scatter, .gradient = scatter_add_gradient},
    {"one_hot", "Adds a last axis of length classes that is 1 at each position and 0 elsewhere.",
     INPUTS({"positions", TY_INTEGERS}, HOST_INTS("classes")), ATTRS(DTYPE(TY_INT64), ORIGIN), .output_count = 1,
     .infer = infer_one_hot, .decompose = one_hot_parts},
    {"nonzero", "The subscripts of the elements that are not zero, one to a row.", INPUTS(TENSOR("x")), ATTRS(ORIGIN),
     .output_count = 1, .infer = infer_nonzero, .decompose = nonzero_parts},
    {"find", "nonzero, given how many there are.", INPUTS(TENSOR("mask"), HOST_INTS("count")), ATTRS(ORIGIN),
     .output_count = 1, .flags = TY_OP_INTERNAL, .infer = infer_nonzero},
};

TY_DEFINE_FAMILY(index)
