/* Tapes and gradient rules. */
#include "spec.h"

static ty_tape *watching(ty_runtime *rt, ty_tensor *x) {
  ty_tape *tape;
  assert_ok(ty_tape_begin(rt, &tape));
  assert_ok(ty_tape_watch(tape, x));
  return tape;
}

SPEC("a tape gives a gradient for each watch: summed over uses and broadcasts, and zeros without dependence") {
  ty_tensor *x = FLOATS(1, 2, 3), *unused = FLOATS(1, 1), *gradients[3];
  ty_variable *scale = variable_of(rt, AS(TY_FLOAT64, FLOATS(10)));
  ty_tape *tape = watching(rt, x);
  assert_ok(ty_tape_watch_variable(tape, scale));
  assert_ok(ty_tape_watch(tape, unused));
  ty_tensor *y = OP("add", OP("mul", x, READ(scale)), OP("mul", x, x));
  ON_VARIABLE("assign", scale, REAL(0)); /* too late to matter */
  assert_ok(ty_tape_gradients(tape, gradients, 3, y, NULL));
  assert_same_bits(ty_scope_adopt(s, gradients[0]), FLOATS(12, 14, 16));
  assert_same_bits(ty_scope_adopt(s, gradients[1]), AS(TY_FLOAT64, FLOATS(6)));
  assert_same_bits(ty_scope_adopt(s, gradients[2]), FLOATS(0, 0));
  ty_tape_release(tape);
  ty_variable_release(scale);
}

SPEC("a seed weighs the result; a tape survives a refused request, and gives its gradients once") {
  ty_tensor *x = FLOATS(1, 2), *gradient;
  ty_tape *tape = watching(rt, x);
  ty_tensor *y = OP("mul", x, x);
  assert_invalid("int64", ty_tape_watch(tape, INTS(1)));
  assert_invalid("already watches", ty_tape_watch(tape, y));
  assert_invalid("1 gradients, not 2", ty_tape_gradients(tape, &gradient, 2, y, NULL));
  assert_invalid("float result", ty_tape_gradients(tape, &gradient, 1, INTS(1), NULL));
  assert_invalid("[3]", ty_tape_gradients(tape, &gradient, 1, y, FLOATS(1, 2, 3)));
  assert_ok(ty_tape_gradients(tape, &gradient, 1, y, FLOATS(1, 10)));
  assert_values(ty_scope_adopt(s, gradient), 2, 40);
  assert_status(TY_FAILED_PRECONDITION, "already", ty_tape_gradients(tape, &gradient, 1, y, NULL));
  assert_status(TY_FAILED_PRECONDITION, "already", ty_tape_watch(tape, FLOATS(1)));
  ty_tape_release(tape);
}

static ty_tensor *fourth_power(ty_scope *s, ty_tensor *x) { return OP("pow", x, WHOLE(4)); }
static ty_tensor *first_derivative(ty_scope *s, ty_tensor *x) { return gradient_at(s, fourth_power, x); }
static ty_tensor *second_derivative(ty_scope *s, ty_tensor *x) { return gradient_at(s, first_derivative, x); }

SPEC("nested tapes give derivatives of any order") {
  assert_values(second_derivative(s, FLOATS(1, 3)), 12, 108);
  assert_values(gradient_at(s, second_derivative, FLOATS(1, 3)), 24, 72);
}

SPEC("T8: an outer tape can be released while an inner one records") {
  ty_tensor *x = FLOATS(3), *gradient;
  ty_tape *outer = watching(rt, x), *inner = watching(rt, x);
  ty_tensor *square = OP("mul", x, x);
  ty_tape_release(outer);
  assert_ok(ty_tape_gradients(inner, &gradient, 1, OP("mul", square, x), NULL));
  assert_values(ty_scope_adopt(s, gradient), 27);
  ty_tape_release(inner);
}

static void straight_through(void *context, const ty_backward *back) {
  (void)context;
  back->gradients[1] = back->seeds[0];
}

SPEC("a custom gradient replaces an op's, and is released once: with its last holder, or on failure") {
  int releases = 0;
  ty_gradient *rule;
  assert_ok(ty_gradient_new(rt, &rule, straight_through, count_call, &releases));
  ty_tensor *x = FLOATS(1.5F, -0.5F), *gradient;
  ty_tape *tape = watching(rt, x);
  ty_tensor *y = OP_WITH("custom_gradient", (OP("floor", x), x), {"rule", TY_ATTR_GRADIENT, {.object = rule}});
  ty_gradient_release(rule);
  assert_int_equal(0, releases);
  assert_ok(ty_tape_gradients(tape, &gradient, 1, OP("mul", y, y), NULL));
  assert_values(ty_scope_adopt(s, gradient), 2, -2);
  ty_tape_release(tape);
  assert_int_equal(1, releases);
  assert_invalid("null", ty_gradient_new(rt, &rule, NULL, count_call, &releases));
  assert_int_equal(2, releases);
}
