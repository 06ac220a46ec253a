/* Shapes, caller memory, views, writes and variables. */
#include "spec.h"

SPEC("T1: rank 0 holds one element, and the greatest rank is 8") {
  ty_tensor *out;
  void *data;
  assert_int_equal(1, ty_shape_count(TY_SCALAR_SHAPE));
  assert_shape("[]", OP("sum", FLOATS(1, 2)));
  assert_values(OP("sum", FLOATS(1, 2)), 3);
  ty_tensor *deepest = VARIED(1, 2, 1, 2, 1, 2, 1, 2);
  assert_shape("[1, 2, 1, 2, 1, 2, 1, 2]", OP("add", deepest, deepest));
  assert_refused("rank", OP_WITH("unsqueeze", (deepest), TY_INT("axes", 0)));
  assert_invalid("rank 9", ty_tensor_new(rt, &out, TY_FLOAT32, &(ty_shape){.rank = 9}, &data));
}

SPEC("T1: a zero dimension is legal, but min, max, argmin and argmax refuse an empty axis") {
  ty_tensor *empty = VARIED(2, 0);
  assert_shape("[2, 0]", OP("exp", empty));
  assert_values(OP_WITH("sum", (empty), TY_INT("axes", 1)), 0, 0);
  assert_values(OP("prod", empty), 1);
  assert_shape("[0]", OP_WITH("max", (empty), TY_INT("axes", 0)));
  const char *refusing[] = {"min", "max", "argmin", "argmax"};
  for (int i = 0; i < LENGTH(refusing); i++) assert_refused("empty", OP(refusing[i], empty));
}

SPEC("T2: a negative dimension, an overflowing count or too few bytes fails before anything is allocated") {
  ty_tensor *out, *huge = INTS(INT64_C(1) << 32, INT64_C(1) << 32), *negative = INTS(2, -3);
  void *data;
  float two[2] = {0};
  long requests = host.requests;
  assert_invalid("negative", ty_tensor_new(rt, &out, TY_FLOAT32, TY_SHAPE(2, -1), &data));
  assert_invalid("too many", ty_tensor_new(rt, &out, TY_FLOAT64, TY_SHAPE(INT64_MAX / 4), &data));
  assert_invalid("too many", ty_tensor_new(rt, &out, TY_INT8, TY_SHAPE(0, INT64_MAX, 2), &data));
  assert_invalid("12 bytes, not 8", ty_tensor_from_bytes(rt, &out, TY_FLOAT32, TY_SHAPE(3), two, sizeof two));
  assert_invalid("12 bytes, not 8", ty_tensor_wrap(rt, &out, TY_FLOAT32, TY_SHAPE(3), two, sizeof two, NULL, NULL));
  assert_refused("too many", OP("zeros", huge));
  assert_refused("negative", OP("zeros", negative));
  assert_int_equal(requests, host.requests);
}

static ty_tensor *wrap_floats(ty_runtime *rt, const float *values, int count, int *releases) {
  ty_tensor *tensor;
  assert_ok(
      ty_tensor_wrap(rt, &tensor, TY_FLOAT32, TY_SHAPE(count), values, count * sizeof(float), count_call, releases));
  return tensor;
}

SPEC("T3: caller memory is wrapped without a copy, at any alignment that suits its dtype") {
  enum { COUNT = 67, OFFSETS = 16 };
  _Alignas(64) float values[COUNT + OFFSETS];
  for (int i = 0; i < LENGTH(values); i++) values[i] = (float)i;
  for (int offset = 0, releases = 0; offset < OFFSETS; offset++) {
    ty_tensor *x = wrap_floats(rt, values + offset, COUNT, &releases);
    assert_ptr_equal(values + offset, address_of(x));
    assert_values(OP("sum", OP("add", x, x)), COUNT * (COUNT - 1 + 2.0 * offset));
    ty_tensor_release(x);
    assert_int_equal(offset + 1, releases);
  }
}

SPEC("T3: the release callback runs once: with the last view, or when wrapping fails") {
  float values[] = {1, 2, 3, 4};
  int releases = 0;
  ty_tensor *x = wrap_floats(rt, values, 4, &releases), *view;
  ty_scope inner;
  s = &inner;
  ty_scope_open(s, rt);
  assert_ok(ty_scope_close(s, &view, SHAPED(x, 2, 2)));
  ty_tensor_release(x);
  assert_int_equal(0, releases);
  ty_tensor_release(view);
  assert_int_equal(1, releases);
  assert_invalid("aligned",
                 ty_tensor_wrap(rt, &x, TY_FLOAT32, TY_SHAPE(1), (char *)values + 1, 4, count_call, &releases));
  assert_int_equal(2, releases);
}

SPEC("T3: a host can revoke its memory, and later use of it or its views is an error") {
  float values[] = {1, 2, 3, 4};
  int releases = 0;
  ty_tensor *x = wrap_floats(rt, values, 4, &releases), *view = SHAPED(x, 2, 2), *negated = OP("neg", x);
  ty_variable *variable = variable_of(rt, x), *late;
  assert_ok(ty_tensor_revoke(x));
  assert_ok(ty_tensor_revoke(view));
  assert_int_equal(1, releases);
  memset(values, 0, sizeof values);
  assert_fails(TY_FAILED_PRECONDITION, "revoked", OP("neg", x));
  assert_fails(TY_FAILED_PRECONDITION, "revoked", OP("transpose", view));
  assert_status(TY_FAILED_PRECONDITION, "revoked", ty_tensor_read(rt, view, values, sizeof values));
  assert_status(TY_FAILED_PRECONDITION, "revoked", ty_variable_new(rt, &late, x));
  assert_status(TY_FAILED_PRECONDITION, "revoked", ty_variable_assign(rt, variable, x));
  assert_values(negated, -1, -2, -3, -4);
  assert_values(READ(variable), 1, 2, 3, 4);
  ty_variable_release(variable);
  ty_tensor_release(x);
  assert_ok(ty_scope_close(s, NULL, NULL));
  assert_int_equal(1, releases);
}

SPEC("T4: reshape, transpose, large slices and broadcast share the buffer; a small slice does not") {
  ty_tensor *x = VARIED(16, 8);
  const float *data = address_of(x);
  assert_ptr_equal(data, address_of(SHAPED(x, 4, -1)));
  assert_ptr_equal(data, address_of(OP("transpose", x)));
  assert_ptr_equal(data, address_of(OP("broadcast_to", x, INTS(5, 16, 8))));
  assert_ptr_equal(data + 16, address_of(OP("slice", x, INTS(2), INTS(12))));
  assert_ptr_not_equal(data + 16, address_of(OP("slice", x, INTS(2), INTS(1))));
}

SPEC("T4: an op gives the same answer on a view as on a contiguous copy") {
  ty_tensor *views[] = {OP("transpose", VARIED(9, 9)), OP("flip", VARIED(9, 9)),
                        OP("broadcast_to", VARIED(9), INTS(9, 9)),
                        OP_WITH("slice", (VARIED(9, 18), INTS(1), INTS(9)), TY_INT("axis", 1), TY_INT("step", 2))};
  const char *unary[] = {"tanh",    "sum",     "var",        "cumsum",  "argmax",
                         "argsort", "softmax", "layer_norm", "flatten", "tril"};
  for (int v = 0; v < LENGTH(views); v++) {
    ty_tensor *view = views[v], *copy = OP("clone", view);
    for (int i = 0; i < LENGTH(unary); i++) assert_close(OP(unary[i], view), OP(unary[i], copy));
    assert_close(OP("matmul", view, view), OP("matmul", copy, copy));
    assert_same_bits(OP("take", view, INTS(8, 0)), OP("take", copy, INTS(8, 0)));
  }
}

SPEC("T4: reading a row and writing a row costs the rows and not the whole") {
  ty_tensor *x = VARIED(256, 256), *row = OP("slice", x, INTS(3), INTS(1));
  size_t peak = cpu_memory(rt).peak;
  ty_tensor *written = OP("update_slice", DONATED(x), row, INTS(4), INTS(1));
  assert_same_bits(OP("slice", written, INTS(4), INTS(1)), row);
  assert_in_range(cpu_memory(rt).peak - peak, 0, 2048);
}

SPEC("T5: a write reaches only its result, and reads an overlapping source whole first") {
  ty_tensor *x = FLOATS(1, 2, 3, 4, 5), *front = OP("slice", x, INTS(0), INTS(4));
  assert_values(OP("update_slice", DONATED(x), front, INTS(1), INTS(4)), 1, 1, 2, 3, 4);
  assert_values(front, 1, 2, 3, 4);
  ty_tensor *y = FLOATS(1, 2, 3);
  assert_values(OP("put", DONATED(y), INTS(2, 1, 0), y), 3, 2, 1);
}

SPEC("T9: a value read from a variable does not change when the variable does") {
  ty_tensor *first = FLOATS(1, 2, 3);
  ty_variable *variable = variable_of(rt, first);
  ON_VARIABLE("assign_add", variable, REAL(10));
  ty_tensor *added = READ(variable);
  ON_VARIABLE("assign_slice", variable, FLOATS(0), INTS(1));
  ty_tensor *sliced = READ(variable);
  assert_ok(ty_variable_assign(rt, variable, REAL(7)));
  assert_values(first, 1, 2, 3);
  assert_values(added, 11, 12, 13);
  assert_values(sliced, 11, 0, 13);
  assert_values(READ(variable), 7, 7, 7);
  ty_variable_release(variable);
}

SPEC("a variable keeps its dtype and shape until it is moved, and a refused write changes nothing") {
  ty_variable *variable = variable_of(rt, INTS(1, 2));
  assert_invalid("[3]", ty_variable_assign(rt, variable, INTS(1, 2, 3)));
  assert_invalid("astype", ty_variable_assign(rt, variable, FLOATS(1, 2)));
  assert_refused("out of range", ON_VARIABLE("assign_slice", variable, INTS(9), INTS(2)));
  assert_invalid("dtype", ty_variable_move(rt, variable, NULL, TY_DTYPE_COUNT));
  assert_ok(ty_variable_move(rt, variable, NULL, TY_FLOAT16));
  assert_int_equal(TY_FLOAT16, ty_variable_dtype(variable));
  assert_string_equal("[2]", ty_shape_text(ty_variable_shape(variable)).chars);
  assert_values(READ(variable), 1, 2);
  ty_variable_release(variable);
}

SPEC("resolving gives row-major host data, without a copy where it is so already") {
  ty_tensor *x = SHAPED(FLOATS(1, 2, 3, 4), 2, 2), *resolved;
  const void *data;
  assert_ok(ty_tensor_resolve(rt, &resolved, x, &data));
  assert_ptr_equal(address_of(ty_scope_adopt(s, resolved)), address_of(x));
  assert_ok(ty_tensor_resolve(rt, &resolved, OP("transpose", x), &data));
  assert_memory_equal(data, ((float[]){1, 3, 2, 4}), 4 * sizeof(float));
  ty_tensor_release(resolved);
}
