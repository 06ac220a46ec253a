/* t[key] and t[key] = value. Positions and ranges make one window. Tensors among the parts then pick from that window
 * as they do in PyTorch: they broadcast together, and their axes come first unless they were neighbours. */
#include "module.h"

#define OP(name, ...) ty_apply(s, name, TY_IN(__VA_ARGS__), TY_NONE)
#define OP_WITH(name, inputs, ...) ty_apply(s, name, TY_IN inputs, TY_WITH(__VA_ARGS__))
#define LIST(name, ints)                   \
  {                                        \
    name, TY_ATTR_INTS, { .list = (ints) } \
  }
#define WHOLE(value) ty_scope_number(s, TY_INTEGER(value))

/* A tensor part, and the axes that it indexes in the window once the positions' axes are dropped. */
typedef struct picker {
  ty_tensor *tensor;
  int axis, span;
} picker;

typedef struct subscript {
  const ty_shape *shape;
  int next_axis;
  ty_ints axes, starts, lengths, steps; /* the window, in the engine's terms */
  ty_ints dropped;
  picker pickers[TY_MAX_RANK];
  int picker_count;
} subscript;

/* ---- Reading the key ---- */

/* `slack` lets a range start just past the end, where it is empty. */
static ty_status read_place(lua_State *L, int index, int64_t length, int slack, int64_t *place) {
  int64_t position;
  TY_TRY(ty_lua_integer(L, index, "a position", &position));
  *place = position > 0 ? position - 1 : length == TY_UNKNOWN ? position : position + length;
  if (position != 0 && length == TY_UNKNOWN) return TY_OK; /* the run will check it */
  return position != 0 && *place >= 0 && *place < length + slack ? TY_OK : ty_fail_position(position, length, 1);
}

static void add_cut(subscript *sub, int64_t start, int64_t length, int64_t step) {
  sub->axes.values[sub->axes.count++] = sub->next_axis;
  sub->starts.values[sub->starts.count++] = length ? start : 0;
  sub->lengths.values[sub->lengths.count++] = length;
  sub->steps.values[sub->steps.count++] = step;
}

static ty_status read_range(lua_State *L, int index, subscript *sub) {
  TY_TRY(ty_lua_check_list(L, index, "a range"));
  size_t given = lua_rawlen(L, index);
  if (given > 3) return TY_INVALID("a range is {first, last, step}; a list of positions must be an integer tensor");
  if (given == 0) return TY_OK;
  int64_t length = sub->shape->dims[sub->next_axis], first, last = length == TY_UNKNOWN ? -1 : length - 1, step = 1;
  for (int i = 1; i <= 3; i++) lua_rawgeti(L, index, i);
  if (given > 2) TY_TRY(ty_lua_integer(L, -1, "a step", &step));
  if (step == 0) return TY_INVALID("a step may not be 0");
  TY_TRY(read_place(L, -3, length, step > 0, &first));
  if (given > 1) TY_TRY(read_place(L, -2, length, 0, &last));
  lua_pop(L, 3);
  if (length == TY_UNKNOWN && (first < 0) != (last < 0))
    return TY_INVALID(
        "on an axis of unknown length both ends of a range must count from the same side; slice takes tensors");
  add_cut(sub, first, (step > 0 ? last < first : last > first) ? 0 : (last - first) / step + 1, step);
  return TY_OK;
}

static ty_status read_picker(ty_frame *f, int index, subscript *sub) {
  picker *p = &sub->pickers[sub->picker_count++];
  *p = (picker){NULL, sub->next_axis - sub->dropped.count, 1};
  TY_TRY(ty_lua_tensor(f, index, "a subscript", 0, TY_NO_DTYPE, &p->tensor));
  if (ty_tensor_dtype(p->tensor) != TY_BOOL) return TY_OK;
  const ty_shape *mask = ty_tensor_shape(p->tensor);
  bool fits = mask->rank > 0 && sub->next_axis + mask->rank <= sub->shape->rank;
  for (int axis = 0; axis < mask->rank && fits; axis++)
    fits = mask->dims[axis] == sub->shape->dims[sub->next_axis + axis] && (mask->dims[axis] >= 0 || mask->rank == 1);
  if (!fits)
    return TY_INVALID("the mask %s does not match %s", ty_shape_text(mask).chars, ty_shape_text(sub->shape).chars);
  p->span = mask->rank;
  sub->next_axis += p->span - 1;
  return TY_OK;
}

static ty_status read_part(ty_frame *f, int index, subscript *sub) {
  if (sub->next_axis == sub->shape->rank)
    return TY_INVALID("too many parts for the shape %s", ty_shape_text(sub->shape).chars);
  if (lua_istable(f->L, index)) {
    TY_TRY(read_range(f->L, index, sub));
  } else if (ty_lua_handle(f->lua, f->L, index)) {
    TY_TRY(read_picker(f, index, sub));
  } else {
    int64_t place;
    TY_TRY(read_place(f->L, index, sub->shape->dims[sub->next_axis], 0, &place));
    add_cut(sub, place, 1, 1);
    sub->dropped.values[sub->dropped.count++] = sub->next_axis;
  }
  sub->next_axis++;
  return TY_OK;
}

static ty_status begin(const ty_shape *shape, subscript *sub) {
  sub->shape = shape;
  if (sub->shape->rank == TY_UNKNOWN) return TY_INVALID("the rank is not known; assert_shape can give it");
  sub->next_axis = sub->picker_count = 0;
  sub->axes.count = sub->starts.count = sub->lengths.count = sub->steps.count = sub->dropped.count = 0;
  return TY_OK;
}

static ty_status read_key(ty_frame *f, const ty_shape *shape, subscript *sub) {
  TY_TRY(begin(shape, sub));
  if (!lua_istable(f->L, 2)) return read_part(f, 2, sub);
  TY_TRY(ty_lua_check_list(f->L, 2, "a subscript"));
  for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(f->L, 2); i++) {
    lua_rawgeti(f->L, 2, i);
    TY_TRY(read_part(f, lua_gettop(f->L), sub));
    lua_pop(f->L, 1);
  }
  return TY_OK;
}

/* The parts as arguments of their own, as in x:item(i, j). */
static ty_status read_arguments(ty_frame *f, const ty_shape *shape, subscript *sub) {
  TY_TRY(begin(shape, sub));
  for (int index = 2; index <= f->arguments; index++) TY_TRY(read_part(f, index, sub));
  return TY_OK;
}

/* ---- The window ---- */

static ty_tensor *list_of(ty_scope *s, const ty_ints *ints) { return ty_scope_ints(s, ints->values, ints->count); }

static ty_tensor *shape_of(ty_scope *s, ty_tensor *x) { return OP("shape_of", x); }

static ty_tensor *read_window(ty_scope *s, ty_tensor *x, const subscript *sub) {
  if (!sub->axes.count) return x;
  x = OP_WITH("slice", (x, list_of(s, &sub->starts), list_of(s, &sub->lengths)), LIST("axis", sub->axes),
              LIST("step", sub->steps));
  return sub->dropped.count ? OP_WITH("squeeze", (x), LIST("axes", sub->dropped)) : x;
}

static ty_tensor *write_window(ty_scope *s, ty_tensor *x, const subscript *sub, ty_tensor *value) {
  if (sub->dropped.count && ty_tensor_shape(value)->rank > 0) {
    ty_shape window = *sub->shape;
    ty_ints kept = {0};
    for (int i = 0; i < sub->axes.count; i++) window.dims[sub->axes.values[i]] = sub->lengths.values[i];
    for (int axis = 0, next = 0; axis < window.rank; axis++) {
      if (next < sub->dropped.count && sub->dropped.values[next] == axis) next++;
      else kept.values[kept.count++] = window.dims[axis];
    }
    ty_tensor *shape = ty_shape_count(&window) == TY_UNKNOWN ? shape_of(s, read_window(s, x, sub)) : list_of(s, &kept);
    value = OP_WITH("unsqueeze", (OP("broadcast_to", value, shape)), LIST("axes", sub->dropped));
  }
  ty_tensor *starts = list_of(s, &sub->starts), *lengths = list_of(s, &sub->lengths);
  return OP_WITH("update_slice", (ty_scope_donate(s, x), value, starts, lengths), LIST("axis", sub->axes),
                 LIST("step", sub->steps));
}

/* ---- Picking by tensors: their axes are merged into one, and they become positions on it ---- */

typedef struct picking {
  ty_tensor *arranged, *merged, *positions;
  ty_ints order;
  int axis, origin;
} picking;

static ty_tensor *places_of(ty_scope *s, const picker *p, int64_t length) {
  if (ty_tensor_dtype(p->tensor) == TY_BOOL) return OP("flatten", OP("nonzero", OP("flatten", p->tensor)));
  ty_tensor *places = OP_WITH("range", (WHOLE(0), WHOLE(length - 1)), TY_INT("dtype", TY_INT64));
  return OP_WITH("take", (places, p->tensor), TY_INT("origin", 1));
}

static picking plan_picking(ty_scope *s, ty_tensor *window, const subscript *sub) {
  const picker *first = sub->pickers, *last = first + sub->picker_count - 1;
  if (first == last && ty_tensor_dtype(first->tensor) != TY_BOOL)
    return (picking){window, window, first->tensor, .axis = first->axis, .origin = 1};
  const ty_shape *shape = ty_tensor_shape(window);
  picking plan = {0};
  unsigned picked = 0;
  for (const picker *p = first; p <= last && window; p++) {
    int64_t length = 1;
    for (int axis = p->axis; axis < p->axis + p->span; axis++) length *= shape->dims[axis], picked |= 1U << axis;
    if (length < 0 && first != last)
      ty_scope_check(s, TY_INVALID("several tensors in a subscript need axes of known length"));
    plan.positions = p == first ? places_of(s, p, length)
                                : OP("add", OP("mul", plan.positions, WHOLE(length)), places_of(s, p, length));
  }
  int count = __builtin_popcount(picked);
  plan.axis = last->axis + last->span - first->axis == count ? first->axis : 0;
  for (int group = 0; group < 3; group++) /* the axes before, the picked ones, and the rest */
    for (int axis = 0; axis < shape->rank; axis++)
      if (group == (picked >> axis & 1 ? 1 : axis < plan.axis ? 0 : 2)) plan.order.values[plan.order.count++] = axis;
  plan.arranged = OP_WITH("permute", (window), LIST("axes", plan.order));
  plan.merged = OP_WITH("flatten", (plan.arranged), TY_INT("first", plan.axis), TY_INT("last", plan.axis + count - 1));
  return plan;
}

static ty_tensor *read_subscript(ty_scope *s, ty_tensor *x, const subscript *sub) {
  ty_tensor *window = read_window(s, x, sub);
  if (!sub->picker_count) return window;
  picking plan = plan_picking(s, window, sub);
  return OP_WITH("take", (plan.merged, plan.positions), TY_INT("axis", plan.axis), TY_INT("origin", plan.origin));
}

static ty_tensor *write_subscript(ty_scope *s, ty_tensor *x, const subscript *sub, ty_tensor *value) {
  if (!sub->picker_count) return write_window(s, x, sub, value);
  picking plan = plan_picking(s, read_window(s, x, sub), sub);
  ty_tensor *window = OP_WITH("put", (ty_scope_donate(s, plan.merged), plan.positions, value),
                              TY_INT("axis", plan.axis), TY_INT("origin", plan.origin));
  if (plan.merged != plan.arranged) {
    ty_ints inverse = {.count = plan.order.count};
    for (int i = 0; i < inverse.count; i++) inverse.values[plan.order.values[i]] = i;
    window = OP_WITH("permute", (OP("reshape", window, shape_of(s, plan.arranged))), LIST("axes", inverse));
  }
  return sub->axes.count ? write_window(s, x, sub, window) : window;
}

/* ---- The metamethods ---- */

ty_status ty_lua_pick(ty_frame *f) {
  ty_tensor *x;
  subscript sub;
  TY_TRY(ty_lua_tensor(f, 1, "x", TY_FOR_OPS, TY_NO_DTYPE, &x));
  TY_TRY((f->arguments == 2 ? read_key : read_arguments)(f, ty_tensor_shape(x), &sub));
  f->results[0] = read_subscript(&f->scope, x, &sub);
  if (f->results[0] == x) f->results[0] = ty_apply(&f->scope, "identity", TY_IN(x), TY_NONE); /* x is only for ops */
  return ty_fail_unnamed(f->scope.status);
}

/* The own upvalue maps names to methods, and to the numbers of properties. */
int ty_lua_index(lua_State *L) {
  if (lua_type(L, 2) != LUA_TSTRING) {
    ty_lua_run_as(L, "subscript", 2, ty_lua_pick, 1);
    ((ty_handle *)ty_lua_cell(L, -1))->is_read_only = true;
    return 1;
  }
  return lua_rawget(L, lua_upvalueindex(TY_OWN_UPVALUE)) == LUA_TNUMBER ? ty_lua_push_property(L, lua_tointeger(L, -1))
                                                                        : 1;
}

typedef struct assignment {
  subscript sub;
  ty_tensor *value;
} assignment;

static ty_status read_assignment(ty_frame *f, const ty_shape *shape, ty_dtype dtype, assignment *a) {
  TY_TRY(read_key(f, shape, &a->sub));
  if (dtype != TY_UINT64 || !lua_isinteger(f->L, 3))
    return ty_lua_tensor(f, 3, "the value", TY_NUMBERS, dtype, &a->value);
  a->value = ty_scope_number(&f->scope, (ty_number){.kind = TY_KIND_UNSIGNED, .integer = lua_tointeger(f->L, 3)});
  return f->scope.status;
}

static ty_tensor *assigned(ty_scope *s, void *context, ty_tensor *x) {
  const assignment *a = context;
  return write_subscript(s, x, &a->sub, a->value);
}

static ty_status set_in_variable(ty_frame *f, ty_variable *variable) {
  assignment a;
  TY_TRY(read_assignment(f, ty_variable_shape(variable), ty_variable_dtype(variable), &a));
  return ty_fail_unnamed(ty_variable_update(f->lua->runtime, variable, assigned, &a));
}

static ty_status set_in_tensor(ty_frame *f, ty_handle *handle) {
  assignment a;
  TY_TRY(read_assignment(f, ty_tensor_shape(handle->tensor), ty_tensor_dtype(handle->tensor), &a));
  ty_tensor *written = assigned(&f->scope, &a, handle->tensor);
  TY_TRY(ty_fail_unnamed(f->scope.status));
  ty_lua_empty(f->lua, handle);
  ty_lua_fill(f->lua, handle, ty_tensor_retain(written));
  return TY_OK;
}

static ty_status set(ty_frame *f) {
  ty_handle *handle = ty_lua_handle(f->lua, f->L, 1);
  if (!handle) return ty_lua_wrong_type(f->L, 1, "x", "a tensor");
  if (lua_type(f->L, 2) == LUA_TSTRING)
    return TY_INVALID("cannot set the field '%s' of a tensor", lua_tostring(f->L, 2));
  if (handle->is_read_only)
    return TY_INVALID(
        "the result of a subscript is read-only: write t[{ i, j }] = v and not t[i][j] = v, or clone it first");
  if (handle->tensor && ty_tensor_device(handle->tensor) && ty_graph_current())
    return TY_INVALID("a tensor from outside a build or a compiled function cannot be written inside it; use a "
                      "variable, or clone it first");
  TY_TRY(ty_lua_check_alive(handle));
  if (handle->tensor && handle->depth < f->lua->depth) return TY_INVALID("the tensor has been donated to a running op");
  f->scope.device = NULL; /* it stays where it is */
  return handle->variable ? set_in_variable(f, handle->variable) : set_in_tensor(f, handle);
}

int ty_lua_new_index(lua_State *L) {
  ty_lua_keep_tensor(L, 1);
  return ty_lua_run_as(L, "subscript", 3, set, 0);
}
