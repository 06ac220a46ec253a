/* Accuracy, NaN, integers, positions and random numbers. */
#include "spec.h"

#define assert_integers(tensor, ...) assert_same_bits(tensor, INTS(__VA_ARGS__))

SPEC("N1: sums, means and variances keep their accuracy along any axis, at length and far from zero") {
  enum { ROWS = 1 << 20 };
  ty_tensor *tall = OP("tile", SHAPED(FLOATS(10000.5F, 0.1F, 10001.5F, 0.1F), 2, 2), INTS(ROWS / 2, 1));
  ty_tensor *layouts[] = {tall, OP("clone", OP("transpose", tall))};
  for (int axis = 0; axis < 2; axis++) {
    assert_values(OP_WITH("sum", (layouts[axis]), TY_INT("axes", axis)), 10001.0 * ROWS, 0.1 * ROWS);
    assert_values(OP_WITH("mean", (layouts[axis]), TY_INT("axes", axis)), 10001, 0.1);
    assert_values(OP_WITH("var", (layouts[axis]), TY_INT("axes", axis), TY_INT("correction", 0)), 0.25, 0);
  }
}

SPEC("N2: NaN goes through min, max, clamp, relu and pooling from any place, and sorts last") {
  for (int at = 0; at < 4; at++) {
    float values[] = {3, -1, 2, 0};
    values[at] = NAN;
    ty_tensor *x = floats(s, values, 4), *sorted[2];
    ty_tensor *kept[] = {x, OP("relu", x), OP("clamp", x, REAL(0), REAL(1)), OP("minimum", x, REAL(0)),
                         OP("maximum", REAL(0), x)};
    for (int i = 0; i < LENGTH(kept); i++) assert_values(OP("take", kept[i], WHOLE(at)), NAN);
    assert_values(OP("min", x), NAN);
    assert_values(OP("max", x), NAN);
    assert_values(OP_WITH("max_pool2d", (SHAPED(x, 1, 1, 2, 2)), TY_INT("kernel", 2)), NAN);
    ty_apply_many(s, "sort", TY_IN(x), TY_NONE, sorted, 2);
    assert_values(OP("take", sorted[1], WHOLE(3)), at);
  }
}

SPEC("N3: integers wrap, division by zero is an error, and the least divided by -1 does not trap") {
  assert_integers(OP("add", INTS(INT64_MAX), WHOLE(1)), INT64_MIN);
  assert_values(OP("mul", AS(TY_INT8, INTS(100)), WHOLE(2)), -56);
  assert_integers(OP("floor_div", INTS(INT64_MIN, -7), INTS(-1, 2)), INT64_MIN, -4);
  assert_integers(OP("mod", INTS(INT64_MIN, -7), INTS(-1, 2)), 0, 1);
  assert_values(OP("floor_div", AS(TY_INT32, INTS(INT32_MIN)), WHOLE(-1)), INT32_MIN);
  assert_refused("zero", OP("floor_div", INTS(1, 2), INTS(1, 0)));
  assert_refused("zero", OP("mod", INTS(1, 2), WHOLE(0)));
}

SPEC("N3: int64 never passes through a double, and floats saturate on the way to integers") {
  const int64_t odd = (INT64_C(1) << 60) + 1;
  assert_integers(OP("cumsum", INTS(odd, 2)), odd, odd + 2);
  assert_integers(OP("maximum", INTS(odd - 1), WHOLE(odd)), odd);
  assert_integers(AS(TY_INT64, FLOATS(1e30F, -INFINITY, NAN, -2.9F)), INT64_MAX, INT64_MIN, 0, -2);
  assert_values(AS(TY_UINT8, FLOATS(300, -5, NAN)), 255, 0, 0);
}

SPEC("N3: a number is stored exactly or refused, and rounds only once") {
  int8_t small = 0;
  assert_ok(ty_number_store(TY_REAL(-128), TY_INT8, &small));
  assert_invalid("cannot hold 128", ty_number_store(TY_INTEGER(128), TY_INT8, &small));
  assert_invalid("cannot hold 0.5", ty_number_store(TY_REAL(0.5), TY_INT8, &small));
  assert_true(ty_number_load(TY_INT8, &small).integer == -128);
  assert_ok(ty_number_check_default(TY_INTEGER(1 << 24)));
  assert_invalid("dtype", ty_number_check_default(TY_INTEGER((1 << 24) + 1)));
  float rounded; /* just past a tie between two floats, by less than a double can tell */
  assert_ok(ty_number_store(TY_INTEGER((INT64_C(1) << 60) + (INT64_C(1) << 36) + 1), TY_FLOAT32, &rounded));
  assert_true(rounded == 0x1p60F + 0x1p37F);
}

SPEC("N4: activations and softmax stay finite, and a fully masked attention row gives zeros") {
  ty_tensor *extremes = FLOATS(-3e38F, 3e38F);
  assert_values(OP("sigmoid", extremes), 0, 1);
  assert_values(OP("tanh", extremes), -1, 1);
  assert_values(OP("softmax", extremes), 0, 1);
  assert_values(OP("log_softmax", FLOATS(-1e4F, 1e4F)), -2e4, 0);
  const char *ramps[] = {"gelu", "silu", "softplus"};
  for (int i = 0; i < LENGTH(ramps); i++) assert_values(OP(ramps[i], extremes), 0, 3e38);
  ty_tensor *v = SHAPED(FLOATS(5, 7), 2, 1), *mask = AS(TY_BOOL, SHAPED(INTS(0, 0, 0, 1), 2, 2));
  assert_values(OP("attention", VARIED(2, 3), VARIED(2, 3), v, mask), 0, 7);
}

SPEC("N5: an index out of range is an error, counted from the origin") {
  ty_tensor *x = FLOATS(1, 2, 3);
  assert_values(OP("take", x, INTS(0, -1)), 1, 3);
  assert_values(OP_WITH("take", (x, INTS(1, 3)), TY_INT("origin", 1)), 1, 3);
  const int64_t outside[] = {3, -4, INT64_MAX, INT64_MIN};
  for (int i = 0; i < LENGTH(outside); i++) {
    ty_tensor *position = INTS(outside[i]);
    assert_refused("out of range", OP("take", x, position));
    assert_refused("out of range", OP("put", x, position, REAL(0)));
    assert_refused("out of range", OP_WITH("gather", (x, position), TY_INT("axis", 0)));
    assert_refused("out of range", OP_WITH("scatter_add", (x, position, FLOATS(1)), TY_INT("axis", 0)));
    assert_refused("out of range", OP("one_hot", position, WHOLE(3)));
  }
}

SPEC("N6: a seed gives the same numbers in every runtime and at every thread count") {
  ty_tensor *shape = INTS(100003), *first = OP("randn", shape), *second = OP("randn", shape);
  assert_values(OP("all", OP("eq", first, second)), 0);
  assert_values(READ(ty_runtime_random_state(rt)), 0, 2);
  CONFIGURE(threads, 3);
  assert_ok(ty_runtime_seed(rt, 0));
  assert_same_bits(OP("randn", shape), first);
  assert_same_bits(OP("randn", shape), second);
  assert_ok(ty_runtime_seed(rt, 1));
  assert_values(OP("all", OP("eq", first, OP("randn", shape))), 0);

  ty_runtime *other;
  assert_ok(ty_runtime_new(&other, NULL));
  ty_scope elsewhere;
  ty_scope_open(&elsewhere, other);
  assert_same_bits(ty_apply(&elsewhere, "randn", TY_IN(shape), TY_NONE), first);
  assert_ok(ty_scope_close(&elsewhere, NULL, NULL));
  ty_runtime_release(other);
}
