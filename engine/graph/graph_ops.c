/* The ops that mean something only in a graph. */
#include "graph/graph.h"
#include "ops/table.h"

static ty_status read_declared(const ty_call *call, ty_shape *shape) {
  const ty_ints *dims = &TY_ATTR(call, "shape").list;
  shape->rank = dims->count;
  memcpy(shape->dims, dims->values, sizeof shape->dims);
  return ty_shape_check_partial(shape);
}

static ty_status infer_placeholder(const ty_call *call, ty_layout *out) {
  out->dtype = (ty_dtype)TY_ATTR(call, "dtype").integer;
  return read_declared(call, &out->shape);
}

static ty_status infer_assert_shape(const ty_call *call, ty_layout *out) {
  ty_shape declared;
  TY_TRY(read_declared(call, &declared));
  ty_infer_same(call, out);
  if (ty_shape_merge(&out->shape, &declared)) return TY_OK;
  return TY_INVALID("the shape is %s, not %s", SHAPE_TEXT(call->inputs[0]), ty_shape_text(&declared).chars);
}

static ty_status infer_while(const ty_call *call, ty_layout *outputs) {
  const ty_graph *body = call->attrs[TY_SECOND_CHILD].object;
  if (call->output_count != body->parameter_count + 1) return TY_INVALID("is made by ty_while_loop");
  for (int i = 0; i < body->parameter_count; i++) outputs[i] = ty_parameter(body, i)->layout;
  outputs[body->parameter_count] = (ty_layout){.dtype = TY_INT64};
  return TY_OK;
}

ty_shape ty_common_shape(const ty_shape *a, const ty_shape *b) {
  ty_shape shape = ty_unknown_dims(a->rank == b->rank ? a->rank : TY_UNKNOWN);
  for (int axis = 0; axis < shape.rank; axis++)
    if (a->dims[axis] == b->dims[axis]) shape.dims[axis] = a->dims[axis];
  return shape;
}

static ty_status infer_cond(const ty_call *call, ty_layout *outputs) {
  const ty_graph *yes = call->attrs[TY_FIRST_CHILD].object, *no = call->attrs[TY_SECOND_CHILD].object;
  if (yes->result_count != no->result_count)
    return TY_INVALID("the branches give %d and %d tensors", yes->result_count, no->result_count);
  if (call->output_count != yes->result_count + 1) return TY_INVALID("is made by ty_cond");
  for (int i = 0; i < yes->result_count; i++) {
    const ty_layout *a = &yes->results[i]->layout, *b = &no->results[i]->layout;
    if (a->dtype != b->dtype)
      return TY_INVALID("the branches give %s and %s", ty_dtype_name(a->dtype), ty_dtype_name(b->dtype));
    outputs[i] = (ty_layout){.dtype = a->dtype, .shape = ty_common_shape(&a->shape, &b->shape)};
  }
  outputs[yes->result_count] = (ty_layout){.dtype = TY_BOOL};
  return TY_OK;
}

#define SHAPE(flags) \
  { "shape", TY_ATTR_INTS, flags, {.list = {TY_UNKNOWN, {0}}}, NULL }
#define CHILD(name) \
  { name, TY_ATTR_GRAPH, TY_REQUIRED, {0}, NULL }
#define CONTROL(first, second)                                                                  \
  INPUTS({"inputs", TY_VARIADIC}), ATTRS(CHILD(first), CHILD(second), INTEGER("variables", 0)), \
      .output_count = TY_ANY_OUTPUTS, .flags = TY_OP_INTERNAL

static const ty_op rows[] = {
    {"assert_shape",
     "x, if its shape matches; -1 matches any length. In a graph it adds to what is known of the shape.",
     INPUTS(TENSOR("x")), ATTRS(SHAPE(TY_REQUIRED)), .output_count = 1, .infer = infer_assert_shape,
     .view = ty_view_same, .gradient = ty_pass_gradient},
    {"placeholder", "An input of a graph.", ATTRS(DTYPE(TY_FLOAT32), SHAPE(TY_BY_NAME)), .output_count = 1,
     .flags = TY_OP_INTERNAL, .infer = infer_placeholder},
    {"recall", "In the gradient of a loop or branch: what x was on the way forward.", INPUTS(TENSOR("x")),
     .output_count = 1, .flags = TY_OP_INTERNAL, .infer = ty_infer_same},
    {"while_loop", "Runs a body while a condition holds.", CONTROL("condition", "body"), .infer = infer_while,
     .gradient = ty_while_gradient},
    {"cond", "Runs one of two branches.", CONTROL("if_true", "if_false"), .infer = infer_cond,
     .gradient = ty_cond_gradient},
};

TY_DEFINE_FAMILY(graph)
