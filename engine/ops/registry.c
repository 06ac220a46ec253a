/* A runtime's ops by name, and their attributes by name. */
#include "core/dtype.h"
#include "core/runtime.h"

#include <string.h>

static const ty_op *const *slot_for(const ty_runtime *rt, const char *name) {
  size_t hash = 0;
  for (const char *c = name; *c; c++) hash = hash * 31 + (unsigned char)*c;
  for (;; hash++) {
    const ty_op *const *slot = &rt->ops_by_hash[hash % TY_LENGTH(rt->ops_by_hash)];
    if (!*slot || strcmp((*slot)->name, name) == 0) return slot;
  }
}

const ty_op *ty_op_find(const ty_runtime *rt, const char *name) { return rt && name ? *slot_for(rt, name) : NULL; }

const ty_op *ty_op_at(const ty_runtime *rt, int index) {
  return rt && index >= 0 && index < rt->op_count ? rt->ops[index] : NULL;
}

static ty_status check_inputs(const ty_op *row) {
  if (row->input_count < 0 || (row->input_count && !row->inputs)) return TY_INVALID("its inputs are missing");
  if (row->view && !row->input_count) return TY_INVALID("a view needs an input");
  for (int i = 0; i < row->input_count; i++) {
    if (!row->inputs[i].name) return TY_INVALID("input %d has no name", i);
    if (row->inputs[i].flags & (TY_VARIADIC | TY_RANDOM_KEY) && i != row->input_count - 1)
      return TY_INVALID("'%s' must be the last input", row->inputs[i].name);
  }
  return TY_OK;
}

static ty_status check_attrs(const ty_op *row) {
  if (row->attr_count < 0 || (row->attr_count && !row->attrs)) return TY_INVALID("its attributes are missing");
  if (row->attr_count > TY_MAX_ATTRS) return TY_INVALID("an op has at most %d attributes", TY_MAX_ATTRS);
  if (row->flags & TY_OP_STATEFUL && (!row->attr_count || row->attrs[0].type != TY_ATTR_VARIABLE))
    return TY_INVALID("a stateful op's first attribute must be a variable");
  for (int i = 0; i < row->attr_count; i++) {
    const ty_attr_def *def = &row->attrs[i];
    if (!def->name) return TY_INVALID("attribute %d has no name", i);
    if ((unsigned)def->type >= TY_ATTR_DEVICE) return TY_INVALID("'%s' has no valid type", def->name);
    if (def->type == TY_ATTR_CHOICE && !def->choices) return TY_INVALID("'%s' has no choices", def->name);
  }
  return TY_OK;
}

static ty_status check_kernels(const ty_op *row) {
  if (row->kernel_count < 0 || (row->kernel_count && !row->kernels)) return TY_INVALID("its kernels are missing");
  for (int i = 0; i < row->kernel_count; i++) {
    const ty_kernel_def *def = &row->kernels[i];
    if (!def->device_kind || !*def->device_kind || strchr(def->device_kind, ':'))
      return TY_INVALID("kernel %d must name a kind of device, such as 'cpu'", i);
    if (!def->kernel.prepare || !def->kernel.run)
      return TY_INVALID("its kernel for '%s' needs both prepare and run", def->device_kind);
    for (int earlier = 0; earlier < i; earlier++)
      if (strcmp(row->kernels[earlier].device_kind, def->device_kind) == 0)
        return TY_INVALID("it has two kernels for '%s'", def->device_kind);
  }
  return TY_OK;
}

static ty_status add_op(ty_runtime *rt, const ty_op *row) {
  if (!row->name || !row->infer) return TY_INVALID("an op needs a name and a shape rule");
  TY_TRY(ty_fail_within(check_inputs(row), row->name));
  TY_TRY(ty_fail_within(check_attrs(row), row->name));
  TY_TRY(ty_fail_within(check_kernels(row), row->name));
  if (rt->op_count == TY_MAX_OPS) return TY_INVALID("a runtime has at most %d ops", TY_MAX_OPS);
  const ty_op **slot = (const ty_op **)slot_for(rt, row->name);
  if (*slot) return ty_fail(TY_ALREADY_EXISTS, "op '%s' already exists", row->name);
  ty_op *op = ty_allocate(rt, sizeof *op);
  if (!op) return TY_OUT_OF_MEMORY;
  *op = *row;
  op->id = rt->op_count + 1; /* a row that was never registered has 0 */
  *slot = rt->ops[rt->op_count++] = op;
  return TY_OK;
}

ty_status ty_op_register(ty_runtime *rt, const ty_op *rows, int count) {
  TY_REQUIRE(rt && rows);
  int before = rt->op_count;
  ty_status status = TY_OK;
  for (int i = 0; i < count && status == TY_OK; i++) status = add_op(rt, &rows[i]);
  /* Removing the newest first leaves every probe sequence as it was. */
  while (status != TY_OK && rt->op_count > before) {
    ty_op *op = rt->ops[--rt->op_count];
    *(const ty_op **)slot_for(rt, op->name) = NULL;
    ty_free(op);
  }
  return status;
}

static int attr_index(const ty_op *op, const char *name) {
  for (int i = 0; i < op->attr_count; i++)
    if (op->attrs[i].name[0] == name[0] && strcmp(op->attrs[i].name, name) == 0) return i;
  return -1;
}

const ty_attr *ty_op_attr(const ty_op *op, const ty_attr *attrs, const char *name) {
  int index = op && attrs && name ? attr_index(op, name) : -1;
  return index < 0 ? NULL : &attrs[index];
}

ty_status ty_attr_choose(const ty_attr_def *def, const char *text, ty_attr *attr) {
  TY_REQUIRE(def && def->choices && text && attr);
  for (int i = 0; def->choices[i]; i++) {
    if (strcmp(def->choices[i], text) != 0) continue;
    attr->integer = i;
    return TY_OK;
  }
  TY_INVALID("%s is '%s', but must be one of", def->name, text);
  for (int i = 0; def->choices[i]; i++) TY_INVALID("%s%s '%s'", ty_error_message(), i ? "," : "", def->choices[i]);
  return TY_INVALID_ARGUMENT;
}

static ty_status bind_option(const ty_attr_def *def, const ty_option *option, ty_attr *attr) {
  bool is_list = def->type == TY_ATTR_INTS || def->type == TY_ATTR_AXES;
  bool gives_list = option->type == TY_ATTR_INTS || option->type == TY_ATTR_AXES;
  bool gives_integer = option->type == TY_ATTR_INT || option->type == TY_ATTR_AXIS;
  if (option->type == def->type || (is_list && gives_list)) *attr = option->value;
  else if (option->type == TY_ATTR_TEXT && def->type == TY_ATTR_CHOICE)
    return ty_attr_choose(def, option->value.text, attr);
  else if (gives_integer && is_list) attr->list = (ty_ints){1, {option->value.integer}};
  else if (gives_integer && def->type == TY_ATTR_REAL) attr->real = (double)option->value.integer;
  else if (gives_integer && def->type <= TY_ATTR_CHOICE) attr->integer = option->value.integer;
  else return TY_INVALID("the option '%s' has the wrong type", def->name);
  return TY_OK;
}

ty_status ty_op_bind(const ty_op *op, const ty_option *options, int count, ty_attr *attrs, ty_device **device) {
  TY_REQUIRE(op && attrs && device && (options || count <= 0));
  uint32_t given = 0;
  for (const ty_option *option = options; count > 0; count--, option++) {
    TY_REQUIRE(option->name);
    if (option->type == TY_ATTR_DEVICE) {
      *device = option->value.object;
      continue;
    }
    int index = attr_index(op, option->name);
    if (index < 0) return TY_INVALID("%s: unknown option '%s'", op->name, option->name);
    TY_TRY(ty_fail_within(bind_option(&op->attrs[index], option, &attrs[index]), op->name));
    given |= 1U << index;
  }
  for (int i = 0; i < op->attr_count; i++) {
    if (ty_has_bit(given, i)) continue;
    if (op->attrs[i].flags & TY_REQUIRED) return TY_INVALID("%s: '%s' is missing", op->name, op->attrs[i].name);
    attrs[i] = op->attrs[i].fallback;
  }
  return TY_OK;
}
