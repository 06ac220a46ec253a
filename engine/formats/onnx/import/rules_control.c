/* If, Loop and Scan. */
#include "formats/onnx/import/rules.h"

static const Onnx__GraphProto *child_of(ty_scope *s, const ty_onnx_node *n, const char *name, int inputs, int outputs) {
  const Onnx__AttributeProto *child = REQUIRED(name) ? ATTRIBUTE(name, GRAPH) : NULL;
  return child && EXPECT(child->g->n_input == (size_t)inputs && child->g->n_output >= (size_t)outputs,
                         "its %s needs %d inputs and %d outputs", name, inputs, outputs)
             ? child->g
             : NULL;
}

/* ---- If ---- */

static void import_branch(ty_scope *s, const ty_onnx_node *n, const char *name, ty_tensor **results) {
  const Onnx__GraphProto *branch = child_of(s, n, name, 0, n->output_count);
  if (!branch || !EXPECT(branch->n_output == (size_t)n->output_count, "its %s has too many outputs", name)) return;
  if (n->output_count > TY_MAX_BRANCH_RESULTS) LACK("more than %d outputs", TY_MAX_BRANCH_RESULTS);
  ty_onnx_import_child(s, n, branch, NULL, results);
}

static void if_true(ty_scope *s, void *n, ty_tensor *const *parameters, ty_tensor **results) {
  (void)parameters;
  import_branch(s, n, "then_branch", results);
}

static void if_false(ty_scope *s, void *n, ty_tensor *const *parameters, ty_tensor **results) {
  (void)parameters;
  import_branch(s, n, "else_branch", results);
}

static ty_tensor *branch(ty_scope *s, const ty_onnx_node *n) {
  ty_tensor **results;
  if (ty_onnx_equals(IN(0), 0) || ty_onnx_equals(IN(0), 1))
    (ty_onnx_equals(IN(0), 1) ? if_true : if_false)(s, (void *)n, NULL, n->outputs);
  else if (ty_cond(s, IN(0), if_true, if_false, (void *)n, &results))
    memcpy(n->outputs, results, (size_t)n->output_count * sizeof(ty_tensor *));
  return n->outputs[0];
}

/* ---- What the two loops share. Their values are a count, the states, and the collected outputs. ---- */

typedef struct loop {
  const ty_onnx_node *node;
  const Onnx__GraphProto *body;
  int states, collected, count;
  ty_tensor **initial, **scanned;
  ty_shape *shapes;
  bool has_widened;
} loop;

/* Forgets whatever the next value's shape does not share. */
static void widen(loop *l, int index, const ty_tensor *next) {
  ty_shape before = l->shapes[index];
  l->shapes[index] = ty_common_shape(&before, ty_tensor_shape(next));
  l->has_widened |= !ty_shape_equal(&before, &l->shapes[index]);
}

/* Abandons the loop being built if a value has outgrown its shape. */
static void check_shapes(ty_scope *s, loop *l, ty_tensor *const *next) {
  for (int i = 0; i < l->count && s->status == TY_OK; i++) widen(l, i, next[i]);
  if (l->has_widened) s->status = TY_CANCELLED;
}

/* Builds the loop until the shapes hold in every iteration. */
static ty_tensor **build_loop(ty_scope *s, loop *l, ty_graph_body *condition, ty_graph_body *body) {
  ty_tensor **results = ty_scope_slots(s, l->count);
  ty_scope_check(s, ty_reserve(s->runtime, &l->shapes, (size_t)l->count, sizeof *l->shapes));
  for (int i = 0; i < l->count && s->status == TY_OK; i++) l->shapes[i] = *ty_tensor_shape(l->initial[i]);
  for (bool is_done = false; !is_done && s->status == TY_OK; l->has_widened = false) {
    ty_while_loop(s, &(ty_loop_def){condition, body, l, l->initial, l->count, l->shapes}, results);
    if (l->has_widened) s->status = TY_OK;
    else is_done = true;
  }
  ty_free(l->shapes);
  return s->status == TY_OK ? results : NULL;
}

static ty_tensor **run_body(ty_scope *s, const loop *l, ty_tensor *const *inputs) {
  ty_tensor **outputs = ty_scope_slots(s, (int)l->body->n_output);
  ty_onnx_import_child(s, l->node, l->body, inputs, outputs);
  return s->status == TY_OK ? outputs : NULL;
}

/* ---- Loop. Its first state is the condition. ---- */

/* The values for each collected output: room for its elements, how many are there so far, and one iteration's shape. */
enum { ROOM, USED, ITEM_SHAPE, VALUES_TO_COLLECT };

static void goes_on(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  const ty_onnx_node *n = ((const loop *)context)->node;
  ty_tensor *is_asked = IN(1) ? values[1] : CAST(WHOLE(1), TY_BOOL);
  results[0] = IN(0) ? OP("band", is_asked, OP("lt", values[0], SCALAR(IN(0)))) : is_asked;
}

/* The room at least doubles, so that all the copying takes time in proportion to the elements. */
static ty_tensor *enlarged(ty_scope *s, const ty_onnx_node *n, ty_tensor *room, int axis, const void *needed) {
  (void)n;
  ty_tensor *more = ty_unsqueeze(s, (ty_tensor *)needed, 0);
  return JOIN(axis, room, OP_WITH("zeros", (more), TY_INT("dtype", ty_tensor_dtype(room))));
}

static void collect(ty_scope *s, const ty_onnx_node *n, ty_tensor *item, ty_tensor *const *old, ty_tensor **next) {
  ty_tensor *elements = OP("flatten", item), *count = DIM(elements, 0);
  next[USED] = ADD(old[USED], count);
  ty_tensor *room = ty_onnx_when(s, n, OP("gt", next[USED], DIM(old[ROOM], 0)), enlarged, old[ROOM], 0, next[USED]);
  next[ROOM] = OP("update_slice", room, elements, old[USED], count);
  next[ITEM_SHAPE] = ty_shape_of(s, item);
}

static void iterate(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  loop *l = context;
  ty_tensor **outputs = run_body(s, l, values);
  if (!outputs) return;
  results[0] = ADD(values[0], WHOLE(1));
  for (int i = 0; i < l->states; i++) results[1 + i] = i ? outputs[i] : SCALAR(outputs[0]);
  for (int i = 0, at = 1 + l->states; i < l->collected; i++, at += VALUES_TO_COLLECT)
    collect(s, l->node, outputs[l->states + i], values + at, results + at);
  check_shapes(s, l, results);
}

/* What is known of a shape, with 0 for the rest, which is how an output of no iterations is shaped. */
static ty_tensor *least_shape(ty_scope *s, const ty_tensor *x) {
  ty_shape shape = *ty_tensor_shape(x);
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = ty_max(shape.dims[axis], 0);
  return ty_scope_ints(s, shape.dims, (int)ty_max(shape.rank, 0));
}

static ty_tensor *loop_rule(ty_scope *s, const ty_onnx_node *n) {
  loop l = {n, .states = (int)ty_max(n->input_count, 2) - 1};
  if (!IN(0) && !IN(1)) return LACK("neither a count nor a condition");
  if (!(l.body = child_of(s, n, "body", 1 + l.states, (int)ty_max(l.states, 1 + n->output_count)))) return NULL;
  l.collected = (int)ty_max(1 + n->output_count - l.states, 0);
  l.count = 1 + l.states + VALUES_TO_COLLECT * l.collected;
  if (!(l.initial = ty_scope_slots(s, l.count))) return NULL;
  l.initial[0] = INT64(0);
  l.initial[1] = IN(1) ? SCALAR(IN(1)) : CAST(WHOLE(1), TY_BOOL);
  for (int i = 2; i <= l.states; i++) l.initial[i] = IN(i);
  /* A trial of the first iteration tells the dtypes. Nothing reads it, so it never runs. */
  ty_tensor **trial = l.collected ? run_body(s, &l, l.initial) : NULL;
  for (int i = 0, at = 1 + l.states; trial && i < l.collected; i++, at += VALUES_TO_COLLECT) {
    l.initial[at + ROOM] = OP_WITH("zeros", (INT_LIST(0)), TY_INT("dtype", ty_tensor_dtype(trial[l.states + i])));
    l.initial[at + USED] = INT64(0);
    l.initial[at + ITEM_SHAPE] = least_shape(s, trial[l.states + i]);
  }
  ty_tensor **last = build_loop(s, &l, goes_on, iterate);
  for (int i = 0; last && i < ty_min(l.states - 1, n->output_count); i++) n->outputs[i] = last[2 + i];
  for (int i = 0, at = 1 + l.states; last && i < l.collected; i++, at += VALUES_TO_COLLECT)
    n->outputs[l.states - 1 + i] =
        RESHAPE(SLICE(last[at + ROOM], WHOLE(0), last[at + USED], 0), last[0], last[at + ITEM_SHAPE]);
  return n->outputs[0];
}

/* ---- Scan. Its inputs are turned so that each is read forward along its first axis, and its outputs turned back. */

static int64_t setting(ty_scope *s, const ty_onnx_node *n, const char *name, int index) {
  const Onnx__AttributeProto *list = ATTRIBUTE(name, INTS);
  return list && EXPECT((size_t)index < list->n_ints, "%s is too short", name) ? list->ints[index] : 0;
}

/* Brings an axis to the front, or the front to an axis. */
static ty_tensor *turned(ty_scope *s, ty_tensor *x, int64_t axis, bool to_front) {
  if (axis == 0) return x;
  int rank = RANK(x), at = ty_onnx_axis(s, axis, rank);
  ty_ints order = ty_axes_between(0, rank);
  for (int i = 0; i <= at; i++) order.values[i] = (i + (to_front ? at : 1)) % (at + 1);
  return OP_WITH("permute", (x), ty_list_option("axes", &order));
}

static void has_slice(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("lt", values[0], DIM(((const loop *)context)->scanned[0], 0));
}

static ty_tensor **scan_once(ty_scope *s, const loop *l, ty_tensor *const *values) {
  ty_tensor **inputs = ty_scope_slots(s, l->node->input_count);
  for (int i = 0; inputs && i < l->node->input_count; i++)
    inputs[i] = i < l->states ? values[1 + i] : ty_take(s, l->scanned[i - l->states], values[0], 0);
  return run_body(s, l, inputs);
}

static void scan_step(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  loop *l = context;
  ty_tensor **outputs = scan_once(s, l, values);
  if (!outputs) return;
  results[0] = ADD(values[0], WHOLE(1));
  for (int i = 1; i < l->count; i++)
    results[i] = i <= l->states ? outputs[i - 1] : OP("put", values[i], values[0], outputs[i - 1]);
  check_shapes(s, l, results);
}

static ty_tensor *scan(ty_scope *s, const ty_onnx_node *n) {
  int64_t scanned = INT("num_scan_inputs", 0);
  if (!EXPECT(scanned > 0 && scanned <= n->input_count, "num_scan_inputs does not suit its inputs")) return NULL;
  loop l = {n, .states = n->input_count - (int)scanned};
  l.count = 1 + (int)ty_max(l.states, n->output_count);
  l.body = child_of(s, n, "body", n->input_count, l.count - 1);
  l.initial = ty_scope_slots(s, l.count);
  l.scanned = ty_scope_slots(s, (int)scanned);
  if (s->status != TY_OK) return NULL;
  for (int i = 0; i < scanned; i++) {
    ty_tensor *x = turned(s, IN(l.states + i), setting(s, n, "scan_input_axes", i), true);
    l.scanned[i] = setting(s, n, n->opset < 9 ? "directions" : "scan_input_directions", i) ? OVER("flip", x, 0) : x;
  }
  l.initial[0] = INT64(0);
  for (int i = 0; i < l.states; i++) l.initial[1 + i] = IN(i);
  /* Only the shapes of this trial are read, so it runs only if they depend on its data. */
  ty_tensor **trial = scan_once(s, &l, l.initial);
  for (int i = l.states; trial && i < n->output_count; i++)
    l.initial[1 + i] = OP_WITH("zeros", (ty_onnx_shape(s, TY_IN(DIM(l.scanned[0], 0), ty_shape_of(s, trial[i])))),
                               TY_INT("dtype", ty_tensor_dtype(trial[i])));
  ty_tensor **last = build_loop(s, &l, has_slice, scan_step);
  for (int i = 0; last && i < n->output_count; i++) {
    ty_tensor *y = last[1 + i];
    if (i >= l.states && setting(s, n, "scan_output_directions", i - l.states)) y = OVER("flip", y, 0);
    n->outputs[i] = i < l.states ? y : turned(s, y, setting(s, n, "scan_output_axes", i - l.states), false);
  }
  return n->outputs[0];
}

/* In opset 8 everything has a batch axis first, and each item is scanned by itself. */
static ty_tensor *scan_batch(ty_scope *s, const ty_onnx_node *n) {
  enum { MAX_BATCH = 256 };
  int64_t batch = ty_onnx_has_rank(s, IN(1), 1, TY_MAX_RANK) ? IN(1)->layout.shape.dims[0] : 0;
  if (IN(0)) return LACK("sequence_lens");
  if (batch < 1 || batch > MAX_BATCH) return LACK("a batch that is not known to be from 1 to %d", MAX_BATCH);
  ty_onnx_node item = *n;
  item.inputs = ty_scope_slots(s, --item.input_count);
  ty_tensor **results = ty_scope_slots(s, n->output_count + 1);
  item.outputs = results;
  for (int at = 0; at < batch && s->status == TY_OK; at++) {
    for (int i = 0; i < item.input_count; i++) item.inputs[i] = ty_take(s, IN(1 + i), WHOLE(at), 0);
    scan(s, &item);
    for (int i = 0; i < n->output_count; i++) {
      ty_tensor *row = ty_unsqueeze(s, results[i], 0);
      n->outputs[i] = at ? JOIN(0, n->outputs[i], row) : row;
    }
  }
  return n->outputs[0];
}

const ty_onnx_operator ty_onnx_control_operators[] = {
    {"If", 1, NEWEST, "b>.*", "then_branch else_branch", .rule = branch},
    {"Loop", 1, NEWEST, "|lbt*>.*", "body", .rule = loop_rule},
    {"Scan", 8, 8, "|lt*>.*", "body directions num_scan_inputs", .rule = scan_batch},
    {"Scan", 9, NEWEST, "t*>.*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     .rule = scan},
    {0},
};
