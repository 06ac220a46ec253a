/* What the files of the op table share: ways to write a row, and pieces of shape rules. */
#ifndef TY_OPS_TABLE_H
#define TY_OPS_TABLE_H

#include "ops/compose.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <math.h>

/* clang-format off */
#define TY_OP_FAMILIES(X) \
  X(elementwise) X(make) X(random) X(view) X(slice) X(join) X(reduce) X(index) X(sort) X(matmul) X(einsum) X(conv) \
  X(pool) X(resize) X(normalize) X(attention) X(state) X(transfer) X(pin) X(gradient)
/* clang-format on */

#define TY_DECLARE_FAMILY(family) ty_status ty_register_##family##_ops(ty_runtime *rt);
TY_OP_FAMILIES(TY_DECLARE_FAMILY)

/* Ends a family's file, after its array `rows`. */
#define TY_DEFINE_FAMILY(family) \
  ty_status ty_register_##family##_ops(ty_runtime *rt) { return ty_op_register(rt, rows, TY_LENGTH(rows)); }

/* clang-format off */
#define INPUTS TY_INPUT_DEFS
#define ATTRS TY_ATTR_DEFS
#define TENSOR(name) {name, 0}
#define HOST_INTS(name) {name, TY_ON_HOST | TY_INTEGERS}

/* A script gives these in order, after the inputs. */
#define AXIS(name, value) {name, TY_ATTR_AXIS, 0, {.integer = (value)}, NULL}
#define AXES(name, flags) {name, TY_ATTR_AXES, flags, {.list = {TY_UNKNOWN, {0}}}, NULL}
#define AXES_OR(name, flags, axis) {name, TY_ATTR_AXES, flags, {.list = {1, {axis}}}, NULL}

/* A script gives these among the options. */
#define FLAG(name, value) {name, TY_ATTR_BOOL, TY_BY_NAME, {.integer = (value)}, NULL}
#define INTEGER(name, value) {name, TY_ATTR_INT, TY_BY_NAME, {.integer = (value)}, NULL}
#define REAL(name, value) {name, TY_ATTR_REAL, TY_BY_NAME, {.real = (value)}, NULL}
#define INTS_OR(name, value) {name, TY_ATTR_INTS, TY_BY_NAME, {.list = {1, {value}}}, NULL}
#define DTYPE(value) {"dtype", TY_ATTR_DTYPE, TY_BY_NAME, {.integer = (value)}, NULL}
#define ORIGIN {"origin", TY_ATTR_ORIGIN, TY_BY_NAME, {0}, NULL}
#define CHOICE(name, ...) {name, TY_ATTR_CHOICE, TY_BY_NAME, {0}, (const char *const[]){__VA_ARGS__, NULL}}
/* clang-format on */

#define SHAPE_TEXT(tensor) ty_shape_text(ty_tensor_shape(tensor)).chars

#endif
