/* When a result may take over an input's buffer. */
#include "spec.h"

#define assert_takes(x, result) assert_ptr_equal(address_of(x), address_of(result))
#define assert_spares(x, result) assert_ptr_not_equal(address_of(x), address_of(result))

SPEC("F1: a donated input that is held once gives its buffer to the result") {
  ty_tensor *x = FLOATS(1, 2, 3), *negated = OP("neg", DONATED(x));
  assert_takes(x, negated);
  assert_values(negated, -1, -2, -3);
  assert_int_equal(1, cpu_memory(rt).forwarded);
}

SPEC("F1: an input is spared if it has another holder, a view, another dtype or another count") {
  ty_tensor *held = ty_scope_adopt(s, ty_tensor_retain(VARIED(4))), *viewed = VARIED(4), *view = SHAPED(viewed, 2, 2);
  ty_tensor *integers = AS(TY_INT32, INTS(1, 4)), *row = VARIED(4);
  assert_spares(held, OP("neg", DONATED(held)));
  assert_spares(viewed, OP("neg", DONATED(viewed)));
  assert_spares(view, OP("neg", DONATED(view)));
  assert_spares(integers, OP("sqrt", DONATED(integers)));
  assert_spares(row, OP("add", DONATED(row), VARIED(2, 4)));
  assert_int_equal(0, cpu_memory(rt).forwarded);
}

SPEC("F1: a variable's buffer is never taken through a read or through the tensor it was given") {
  ty_tensor *first = FLOATS(1, 2), *second = FLOATS(3, 4);
  ty_variable *variable = variable_of(rt, first);
  OP("neg", DONATED(first));
  OP("neg", DONATED(READ(variable)));
  assert_values(READ(variable), 1, 2);
  assert_ok(ty_variable_assign(rt, variable, second));
  OP("neg", DONATED(second));
  assert_values(READ(variable), 3, 4);
  ty_variable_release(variable);
}

static ty_tensor *square_of_donated(ty_scope *s, ty_tensor *x) {
  ty_tensor *doubled = OP("add", x, x);
  return OP("mul", DONATED(doubled), doubled);
}

SPEC("F2: wrapped memory, an input that was not donated, and what a tape needs are never overwritten") {
  float values[] = {1, 2};
  ty_tensor *wrapped, *kept = FLOATS(1, 2);
  assert_ok(ty_tensor_wrap(rt, &wrapped, TY_FLOAT32, TY_SHAPE(2), values, sizeof values, NULL, NULL));
  assert_values(OP("neg", DONATED(wrapped)), -1, -2);
  assert_values(OP("update_slice", DONATED(wrapped), REAL(9), INTS(0), INTS(1)), 9, 2);
  assert_true(values[0] == 1 && values[1] == 2);
  ty_tensor_release(wrapped);
  assert_spares(kept, OP("neg", kept));
  assert_values(gradient_at(s, square_of_donated, kept), 8, 16);
}

SPEC("F2: a donated input keeps its values when the op fails") {
  ty_tensor *x = INTS(8, 6, 4), *y = FLOATS(1, 2, 3);
  assert_refused("zero", OP("floor_div", DONATED(x), INTS(2, 2, 0)));
  assert_refused("out of range", OP("put", DONATED(y), INTS(0, 1, 5), REAL(0)));
  assert_values(x, 8, 6, 4);
  assert_values(y, 1, 2, 3);
}

static const void *buffer_of(ty_runtime *rt, ty_variable *variable) {
  ty_tensor *value;
  assert_ok(ty_variable_read(rt, &value, variable));
  const void *address = address_of(value);
  ty_tensor_release(value);
  return address;
}

SPEC("F3: an assignment reuses its variable's buffer, unless a read still holds it") {
  ty_variable *variable = variable_of(rt, OP("broadcast_to", FLOATS(1), INTS(3)));
  const void *own = buffer_of(rt, variable);
  ON_VARIABLE("assign", variable, REAL(2));
  ON_VARIABLE("assign_add", variable, FLOATS(1, 2, 3));
  ON_VARIABLE("assign_slice", variable, FLOATS(0), INTS(2));
  ty_tensor *read = READ(variable);
  assert_ptr_equal(own, address_of(read));
  ON_VARIABLE("assign_add", variable, OP("flip", read));
  assert_ptr_not_equal(own, buffer_of(rt, variable));
  assert_values(read, 3, 4, 0);
  assert_values(READ(variable), 3, 8, 3);
  ty_variable_release(variable);
}

SPEC("F4: every op gives the same bits with forwarding on and off, also with one tensor passed twice") {
  const ty_op *op;
  for (int index = 0; (op = ty_op_at(rt, index)); index++) {
    for (int count = 1; count <= 3; count++) {
      ty_tensor *results[2] = {NULL};
      for (int forwarding = 0; forwarding < 2; forwarding++) {
        CONFIGURE(forwarding, forwarding);
        assert_ok(ty_runtime_seed(rt, 1));
        ty_scope inner;
        ty_scope_open(&inner, rt);
        ty_tensor *x = ty_scope_donate(&inner, varied(&inner, TY_SHAPE(37, 37)));
        ty_scope_close(&inner, &results[forwarding],
                       ty_apply(&inner, op->name, (ty_tensor *[]){x, x, x}, count, TY_NONE));
      }
      if (results[0] || results[1]) assert_same_bits(results[1], results[0]);
      ty_tensor_release(results[0]);
      ty_tensor_release(results[1]);
    }
  }
  assert_in_range(cpu_memory(rt).forwarded, 30, 1000);
}

SPEC("F4: with forwarding off, nothing is forwarded") {
  CONFIGURE(forwarding, false);
  ty_tensor *x = FLOATS(1, 2);
  assert_spares(x, OP("neg", DONATED(x)));
  assert_int_equal(0, cpu_memory(rt).forwarded);
}
