/* What is known of the values of short integer tensors, so that shapes computed in a graph can still be inferred. Such
 * an op is simply run. One that only moves elements can move unknown ones too. */
#include "graph/graph.h"
#include "ops/rules.h"

static bool only_moves_elements(const ty_op *op) {
  return op->view || strcmp(op->name, "concat") == 0 || strcmp(op->name, "stack") == 0 || strcmp(op->name, "take") == 0;
}

static bool is_few(const ty_shape *shape) { return ty_shape_is_known(shape) && ty_count(shape) <= 2L * TY_MAX_RANK; }

/* A tensor of what is known, or null if that is not enough. */
static ty_tensor *stand_in(ty_scope *scope, ty_tensor *input, bool may_be_partial) {
  if (!is_few(&input->layout.shape)) return NULL;
  if (input->buffer) return ty_tensor_is_readable(input) ? input : NULL;
  ty_ints known;
  if (input->layout.dtype != TY_INT64 || ty_tensor_known_ints(input, &known) != TY_OK) return NULL;
  for (int i = 0; i < known.count; i++)
    if (known.values[i] == TY_UNKNOWN_VALUE && !may_be_partial) return NULL;
  ty_tensor *values = NULL;
  ty_tensor_from_bytes(scope->runtime, &values, TY_INT64, &input->layout.shape, known.values,
                       (size_t)known.count * sizeof(int64_t));
  return ty_scope_adopt(scope, values);
}

static void read_dims(const ty_call *call, ty_ints *known) {
  const ty_shape *shape = &call->inputs[0]->layout.shape;
  const ty_ints *axes = &call->attrs[0].list;
  for (int i = 0; i < known->count; i++) {
    int64_t dim = ty_dim_at(shape, axes->count == TY_UNKNOWN ? i : axes->values[i]);
    known->values[i] = dim == TY_UNKNOWN ? TY_UNKNOWN_VALUE : dim;
  }
}

void ty_infer_known_values(const ty_call *call, ty_symbolic *output) {
  const ty_op *op = call->op;
  const ty_layout *layout = &output->tensor.layout;
  if (layout->dtype != TY_INT64 || !is_few(&layout->shape) || call->input_count == 0 || op->flags & TY_OP_STATEFUL)
    return;
  if (strcmp(op->name, "shape_of") == 0) {
    output->known.count = (int)ty_count(&layout->shape);
    read_dims(call, &output->known);
    return;
  }
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  ty_call run = *call;
  ty_tensor **inputs = ty_scope_slots(&scope, call->input_count), *result = NULL;
  bool is_enough = inputs != NULL;
  for (int slot = 0; slot < call->input_count && is_enough; slot++) {
    bool is_moved = only_moves_elements(op) && !(ty_input_def_at(op, slot)->flags & TY_INTEGERS);
    if (call->inputs[slot]) is_enough = (inputs[slot] = stand_in(&scope, call->inputs[slot], is_moved)) != NULL;
  }
  run.inputs = inputs;
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  if (is_enough) ty_scope_dispatch(&scope, &run, &result);
  /* As bytes, which keeps the mark of an unknown element. A failure here is one for the run to report. */
  if (result && ty_tensor_read(call->runtime, result, output->known.values, ty_layout_size(layout)) == TY_OK)
    output->known.count = (int)ty_count(&layout->shape);
  ty_interceptor_swap(interceptors);
  ty_scope_close(&scope, NULL, NULL);
}
