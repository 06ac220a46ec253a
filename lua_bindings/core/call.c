/* Makes an op's call from a script's arguments, as its row says. They come in this order: a variable or a text that the
 * op requires, its inputs, its attributes, and a table of options, in which any of them may be named instead. Axes and
 * origins are translated here. */
#include "binding.h"

#include <string.h>

enum { MAX_NAMED_INPUTS = 8, MAX_DONORS = 32 };

typedef struct binder {
  ty_frame *f;
  const ty_op *op;
  ty_call call;
  ty_tensor **inputs;
  ty_attr attrs[TY_MAX_ATTRS];

  /* The stack index of each argument, or 0. A variadic input has `listed` values from there on, or a table of them. */
  int input_at[MAX_NAMED_INPUTS], attr_at[TY_MAX_ATTRS], device_at, listed;
  ty_handle *donors[MAX_DONORS];
} binder;

static bool leads(const ty_attr_def *def) {
  return def->flags & TY_REQUIRED && (def->type == TY_ATTR_VARIABLE || def->type == TY_ATTR_TEXT);
}

/* ---- Finding the arguments ---- */

static bool is_empty_table(lua_State *L, int index) {
  if (!lua_istable(L, index)) return false;
  lua_pushnil(L);
  if (!lua_next(L, index)) return true;
  lua_pop(L, 2);
  return false;
}

/* An empty table where nothing is required is a table of no options. */
static int take(lua_State *L, int *next, int last, bool is_required) {
  int index = (*next)++, type = index <= last ? lua_type(L, index) : LUA_TNIL;
  return type == LUA_TNIL || (type == LUA_TTABLE && !is_required && is_empty_table(L, index)) ? 0 : index;
}

static int *place_named(binder *b, const char *name) {
  for (int i = 0; i < b->op->attr_count; i++)
    if (strcmp(b->op->attrs[i].name, name) == 0) return &b->attr_at[i];
  for (int i = 0; i < b->op->input_count; i++)
    if (strcmp(b->op->inputs[i].name, name) == 0 && !(b->op->inputs[i].flags & TY_VARIADIC)) return &b->input_at[i];
  return strcmp(name, "device") == 0 ? &b->device_at : NULL;
}

static ty_status fail_unknown(const ty_op *op, const char *name) {
  TY_INVALID("unknown option '%s'; the options are", name);
  for (int i = 0; i < op->input_count; i++)
    if (op->inputs[i].flags & (TY_OPTIONAL | TY_BY_NAME)) TY_INVALID("%s %s,", ty_error_message(), op->inputs[i].name);
  for (int i = 0; i < op->attr_count; i++)
    if (!leads(&op->attrs[i])) TY_INVALID("%s %s,", ty_error_message(), op->attrs[i].name);
  return TY_INVALID("%s device", ty_error_message());
}

/* Leaves each option's value on the stack. */
static ty_status find_options(binder *b, int table) {
  lua_State *L = b->f->L;
  for (lua_pushnil(L); lua_next(L, table); lua_insert(L, -2)) {
    const char *name;
    TY_TRY(ty_lua_text(L, -2, "an option's name", &name));
    int *place = place_named(b, name);
    if (!place) return fail_unknown(b->op, name);
    if (*place) return TY_INVALID("'%s' is given twice", name);
    *place = lua_gettop(L) - 1;
  }
  return TY_OK;
}

static ty_status find_arguments(binder *b) {
  lua_State *L = b->f->L;
  const ty_op *op = b->op;
  int next = 1, last = b->f->arguments;
  while (last > 0 && lua_isnil(L, last)) last--;
  int options = last > 0 && lua_istable(L, last) && lua_rawlen(L, last) == 0 && !is_empty_table(L, last) ? last-- : 0;
  for (int i = 0; i < op->attr_count; i++) b->attr_at[i] = leads(&op->attrs[i]) ? take(L, &next, last, true) : 0;
  for (int i = 0; i < op->input_count; i++) {
    unsigned flags = op->inputs[i].flags;
    b->input_at[i] = flags & TY_BY_NAME ? 0 : take(L, &next, last, !(flags & TY_OPTIONAL));
    if (!(flags & TY_VARIADIC) || !b->input_at[i] || lua_istable(L, b->input_at[i])) continue;
    for (b->listed = 1; next <= last && lua_isuserdata(L, next); next++) b->listed++;
  }
  for (int i = 0; i < op->attr_count; i++)
    if (!leads(&op->attrs[i]) && !(op->attrs[i].flags & TY_BY_NAME))
      b->attr_at[i] = take(L, &next, last, op->attrs[i].flags & TY_REQUIRED);
  for (; next <= last; next++)
    if (!lua_isnil(L, next) && !is_empty_table(L, next))
      return TY_INVALID("too many arguments; a shape or a list of axes is one table, and options go in another");
  return options ? find_options(b, options) : TY_OK;
}

/* ---- Converting them ---- */

static ty_status translate_axes(int64_t *axes, int count) {
  for (int i = 0; i < count; i++) {
    if (axes[i] == 0) return TY_INVALID("axis 0 is out of range: positions start at 1");
    axes[i] -= axes[i] > 0;
  }
  return TY_OK;
}

static ty_status read_attr(const binder *b, const ty_attr_def *def, int index, ty_attr *attr) {
  lua_State *L = b->f->L;
  const ty_handle *handle;
  ty_dtype dtype = TY_NO_DTYPE;
  switch (def->type) {
  case TY_ATTR_INT:
  case TY_ATTR_ORIGIN: return ty_lua_integer(L, index, def->name, &attr->integer);
  case TY_ATTR_AXIS:
    TY_TRY(ty_lua_integer(L, index, def->name, &attr->integer));
    return translate_axes(&attr->integer, 1);
  case TY_ATTR_INTS: return ty_lua_ints(L, index, def->name, &attr->list);
  case TY_ATTR_AXES:
    TY_TRY(ty_lua_ints(L, index, def->name, &attr->list));
    return translate_axes(attr->list.values, attr->list.count);
  case TY_ATTR_TEXT: return ty_lua_text(L, index, def->name, &attr->text);
  case TY_ATTR_CHOICE:
    TY_TRY(ty_lua_text(L, index, def->name, &attr->text));
    return ty_attr_choose(def, attr->text, attr);
  case TY_ATTR_REAL:
    attr->real = lua_tonumber(L, index);
    return lua_type(L, index) == LUA_TNUMBER ? TY_OK : ty_lua_wrong_type(L, index, def->name, "a number");
  case TY_ATTR_BOOL:
    attr->integer = lua_toboolean(L, index);
    return lua_isboolean(L, index) ? TY_OK : ty_lua_wrong_type(L, index, def->name, "a boolean");
  case TY_ATTR_DTYPE:
    TY_TRY(ty_lua_dtype(L, index, &dtype));
    attr->integer = dtype;
    return TY_OK;
  case TY_ATTR_VARIABLE:
    handle = ty_lua_handle(b->f->lua, L, index);
    if (handle) TY_TRY(ty_lua_check_alive(handle));
    attr->object = handle ? handle->variable : NULL;
    return attr->object ? TY_OK : TY_INVALID("takes a variable first; ty.variable makes one");
  default: return TY_INVALID("a script cannot give '%s'", def->name);
  }
}

static ty_status read_attrs(binder *b, ty_dtype *hint) {
  for (int i = 0; i < b->op->attr_count; i++) {
    const ty_attr_def *def = &b->op->attrs[i];
    if (b->attr_at[i]) TY_TRY(read_attr(b, def, b->attr_at[i], &b->attrs[i]));
    else if (def->flags & TY_REQUIRED) return TY_INVALID("'%s' is missing", def->name);
    else if (def->type == TY_ATTR_ORIGIN) b->attrs[i].integer = 1;
    else b->attrs[i] = def->fallback;
    if (def->type == TY_ATTR_VARIABLE) *hint = ty_variable_dtype(b->attrs[i].object);
  }
  return b->device_at ? ty_lua_device(b->f->lua, b->f->L, b->device_at, &b->call.device) : TY_OK;
}

/* A table takes its dtype from the tensor before it. */
static ty_status read_input(binder *b, int slot, const ty_input_def *def, int index, ty_dtype *hint) {
  ty_handle *handle = ty_lua_handle(b->f->lua, b->f->L, index);
  if (handle && handle->tensor) b->inputs[slot] = handle->tensor;
  else TY_TRY(ty_lua_tensor(b->f, index, def->name, def->flags | TY_FOR_OPS, *hint, &b->inputs[slot]));
  if (handle && *hint == TY_NO_DTYPE) *hint = ty_tensor_dtype(b->inputs[slot]);
  if (handle && handle->is_donated && slot < MAX_DONORS) {
    b->call.donated |= 1U << slot;
    b->donors[slot] = handle;
  }
  return TY_OK;
}

static ty_status read_inputs(binder *b, ty_dtype hint) {
  lua_State *L = b->f->L;
  int last = b->op->input_count - 1,
      list = last >= 0 && b->op->inputs[last].flags & TY_VARIADIC ? b->input_at[last] : 0;
  bool is_table = list && lua_istable(L, list);
  if (is_table) TY_TRY(ty_lua_check_list(L, list, b->op->inputs[last].name));
  if (is_table) TY_TRY(ty_lua_count(L, list, b->op->inputs[last].name, &b->listed));
  b->call.input_count = last + (list ? b->listed : 1);
  b->call.inputs = b->inputs = ty_scope_slots(&b->f->scope, b->call.input_count);
  TY_TRY(b->f->scope.status);
  for (int slot = 0; slot < b->call.input_count; slot++) {
    bool is_listed = list && slot >= last;
    if (is_listed && is_table) lua_rawgeti(L, list, slot - last + 1);
    int index = !is_listed ? b->input_at[slot] : is_table ? lua_gettop(L) : list + slot - last;
    if (index) TY_TRY(read_input(b, slot, &b->op->inputs[is_listed ? last : slot], index, &hint));
    if (is_listed && is_table) lua_pop(L, 1);
  }
  return TY_OK;
}

static ty_status bind(binder *b) {
  ty_dtype hint = TY_NO_DTYPE;
  if (b->op->input_count > MAX_NAMED_INPUTS) return TY_INVALID("has too many inputs for a script");
  TY_TRY(find_arguments(b));
  TY_TRY(read_attrs(b, &hint));
  return read_inputs(b, hint);
}

/* Internal views only give a tensor a new identity, so they leave it where it is. */
static void start_call(binder *b, ty_frame *f, const ty_op *op) {
  b->f = f, b->op = op, b->device_at = b->listed = 0;
  memset(b->input_at, 0, sizeof b->input_at);
  ty_device *device = op->view && op->flags & TY_OP_INTERNAL ? NULL : f->scope.device;
  b->call = (ty_call){f->lua->runtime, op,           .output_count = op->output_count, b->attrs, device,
                      .first_axis = 1, f->scope.site};
}

static ty_status finish_call(const binder *b, ty_status status) {
  for (int slot = 0; slot < MAX_DONORS && b->call.donated >> slot && status == TY_OK; slot++)
    if (b->call.donated >> slot & 1) ty_lua_empty(b->f->lua, b->donors[slot]);
  return status;
}

ty_status ty_lua_call_op(ty_frame *f) {
  binder b;
  start_call(&b, f, f->context);
  ty_status status = bind(&b);
  status = status == TY_OK ? ty_dispatch(&b.call, f->results) : ty_fail_within(status, b.op->name);
  for (int i = 0; i < b.op->output_count && status == TY_OK; i++) ty_scope_adopt(&f->scope, f->results[i]);
  return finish_call(&b, status);
}

/* False holds the place of an optional input that is absent. */
static ty_status place_listed(binder *b, int inputs) {
  lua_State *L = b->f->L;
  const ty_op *op = b->op;
  int count, last = op->input_count - 1;
  TY_TRY(ty_lua_count(L, inputs, "the list of inputs", &count));
  bool is_variadic = last >= 0 && op->inputs[last].flags & TY_VARIADIC;
  if (op->input_count > MAX_NAMED_INPUTS || (!is_variadic && count > op->input_count))
    return TY_INVALID("takes %d inputs, not %d", op->input_count, count);
  if (is_variadic && last == 0) {
    b->input_at[0] = inputs;
    return TY_OK;
  }
  if (!lua_checkstack(L, count + LUA_MINSTACK)) return TY_INVALID("has too many inputs for a script");
  for (int slot = 0; slot <= last; slot++) {
    bool is_nil = lua_rawgeti(L, inputs, slot + 1) == LUA_TNIL;
    b->input_at[slot] = is_nil || (op->inputs[slot].flags & TY_OPTIONAL && !lua_toboolean(L, -1)) ? 0 : lua_gettop(L);
  }
  for (b->listed = 1; last + b->listed < count; b->listed++) lua_rawgeti(L, inputs, last + b->listed + 1);
  return TY_OK;
}

static ty_status bind_listed(binder *b, int inputs, int options) {
  lua_State *L = b->f->L;
  ty_dtype hint = TY_NO_DTYPE;
  memset(b->attr_at, 0, sizeof b->attr_at);
  if (!lua_istable(L, inputs)) return ty_lua_wrong_type(L, inputs, "the inputs", "a list");
  if (!lua_istable(L, options) && !lua_isnil(L, options))
    return ty_lua_wrong_type(L, options, "the attributes", "a table");
  TY_TRY(place_listed(b, inputs));
  if (lua_istable(L, options)) TY_TRY(find_options(b, options));
  TY_TRY(read_attrs(b, &hint));
  return read_inputs(b, hint);
}

ty_status ty_lua_call_listed(ty_frame *f, const ty_op *op, int inputs, int options, ty_lua_taker *take_call,
                             void *context) {
  binder b;
  start_call(&b, f, op);
  TY_TRY(ty_fail_within(bind_listed(&b, inputs, options), op->name));
  return finish_call(&b, take_call(f, &b.call, context));
}
