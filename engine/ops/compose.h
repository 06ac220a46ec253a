/* The vocabulary of gradient rules and decompositions. The macros use a scope named s. Nothing here needs a known
 * shape, and after a failure every function accepts and gives null. */
#ifndef TY_OPS_COMPOSE_H
#define TY_OPS_COMPOSE_H

#include "ops/dispatch.h"

#define OP(name, ...) ty_apply(s, name, TY_IN(__VA_ARGS__), TY_NONE)

/* OP_WITH("sum", (x), TY_INT("axes", 0)) */
#define OP_WITH(name, inputs, ...) ty_apply(s, name, TY_IN inputs, TY_WITH(__VA_ARGS__))

#define ADD(a, b) OP("add", a, b)
#define SUB(a, b) OP("sub", a, b)
#define MUL(a, b) OP("mul", a, b)
#define DIV(a, b) OP("div", a, b)
#define NEG(a) OP("neg", a)
#define WHERE(condition, a, b) OP("where", condition, a, b)
#define NUMBER(value) ty_scope_number(s, TY_REAL(value))
#define WHOLE(value) ty_scope_number(s, TY_INTEGER(value))
#define INT_LIST(...) ty_scope_ints(s, TY_LIST(int64_t, __VA_ARGS__))
#define SPENT(tensor) ty_scope_donate(s, tensor)

/* The option that passes one of the call's attributes on. */
#define SAME(name) ty_option_from(call, name, name)
ty_option ty_option_from(const ty_call *call, const char *attr, const char *name);

static inline ty_option ty_list_option(const char *name, const ty_ints *list) {
  return (ty_option){name, TY_ATTR_INTS, {.list = *list}};
}

/* A zeroed array that lasts as long as the scope. */
#define ARRAY_OF(type, count) \
  ((type *)ty_scope_slots(s, (int)ty_ceil_div((int64_t)(count) * (int64_t)sizeof(type), sizeof(ty_tensor *))))

static inline ty_tensor *ty_value_in(ty_scope *s, ty_variable *variable) {
  return ty_apply(s, "read", TY_NONE, TY_WITH(TY_VARIABLE(variable)));
}

/* The tensor itself if it has the dtype. */
ty_tensor *ty_cast(ty_scope *s, ty_tensor *x, ty_dtype dtype);

/* The tensor itself if it is on the device, or if either is not known. */
ty_tensor *ty_moved(ty_scope *s, ty_tensor *x, ty_device *device);

/* Dimensions as int64 tensors, constant where they are known: all of them, those of some axes, and one as a scalar. */
ty_tensor *ty_shape_of(ty_scope *s, ty_tensor *x);
ty_tensor *ty_dims_of(ty_scope *s, ty_tensor *x, const ty_ints *axes);
ty_tensor *ty_dim_of(ty_scope *s, ty_tensor *x, int64_t axis);

/* One element of a list, as a scalar. */
ty_tensor *ty_element_of(ty_scope *s, ty_tensor *list, int index);

/* The int64 tensor 0, 1, ... count - 1. */
ty_tensor *ty_count_to(ty_scope *s, ty_tensor *count);

ty_tensor *ty_unsqueeze(ty_scope *s, ty_tensor *x, int64_t axis);
ty_tensor *ty_take(ty_scope *s, ty_tensor *x, ty_tensor *positions, int64_t axis);

/* The rank of x; fails the scope and gives 0 if it is unknown. */
int ty_known_rank(ty_scope *s, const ty_tensor *x);

/* The gradient rule of an op that passes its first input through, broadcast or converted. */
void ty_pass_gradient(const ty_backward *back);

/* The gradient rule of an op that moves its input to another device. */
void ty_transfer_gradient(const ty_backward *back);

/* The gradient rule of a linear op of one input that is its own transpose. */
void ty_self_adjoint_gradient(const ty_backward *back);

/* A list of the axes first, first + 1, ... end - 1. */
ty_ints ty_axes_between(int first, int end);

#endif
