/* The op "fused", which runs several elementwise steps as one kernel. */
#include "spec.h"

#define STEP(name, operand_dtype, dtype, ...)                   \
  {                                                             \
    ty_op_find(rt, name), operand_dtype, dtype, { __VA_ARGS__ } \
  }
#define FLOAT_STEP(name, ...) STEP(name, TY_FLOAT32, TY_FLOAT32, __VA_ARGS__)
#define FUSE(program, outputs, ...)                                                                            \
  ty_apply_many(s, "fused", TY_IN(__VA_ARGS__), TY_WITH({"program", TY_ATTR_PROGRAM, {.object = &(program)}}), \
                outputs, (program).output_count)

/* A step of momentum: velocity = velocity * decay + gradient, and weight = weight - tanh(velocity). */
static void check_momentum(ty_runtime *rt, ty_scope *s, ty_tensor *weight, ty_tensor *gradient) {
  const ty_step steps[] = {FLOAT_STEP("mul", 1, 3), FLOAT_STEP("add", 4, 2), FLOAT_STEP("tanh", 5),
                           FLOAT_STEP("sub", 0, 6)};
  ty_program program = {4, LENGTH(steps), 2, steps, {7, 5}};
  ty_tensor *velocity = OP("cos", weight), *decay = FLOATS(0.9F), *outputs[2];
  ty_tensor *next_velocity = OP("add", OP("mul", velocity, decay), gradient);
  ty_tensor *next_weight = OP("sub", weight, OP("tanh", next_velocity));
  FUSE(program, outputs, weight, DONATED(velocity), gradient, decay);
  assert_same_bits(outputs[0], next_weight);
  assert_same_bits(outputs[1], next_velocity);
}

SPEC("F4: a program of several steps and outputs gives the bits of the separate ops, however it is laid out or run") {
  for (int threads = 1; threads <= 2; threads++) {
    CONFIGURE(threads, threads);
    CONFIGURE(forwarding, threads == 1);
    check_momentum(rt, s, VARIED(1), VARIED(1));
    check_momentum(rt, s, VARIED(0, 3), VARIED(3));
    check_momentum(rt, s, VARIED(100003), OP("flip", VARIED(100003)));
    check_momentum(rt, s, VARIED(301, 7), VARIED(301, 1));
    check_momentum(rt, s, OP("transpose", VARIED(70, 90)), VARIED(90, 70));
  }
  assert_int_not_equal(0, cpu_memory(rt).forwarded);
}

SPEC("a program converts between dtypes, and rounds after each step as the separate ops do") {
  const ty_step steps[] = {STEP("mul", TY_FLOAT32, TY_FLOAT16, 0, 0), STEP("add", TY_FLOAT64, TY_FLOAT64, 3, 1),
                           STEP("gt", TY_FLOAT64, TY_BOOL, 4, 2), STEP("where", TY_FLOAT64, TY_FLOAT64, 5, 4, 2),
                           STEP("astype", TY_FLOAT64, TY_INT8, 6)};
  ty_program program = {3, LENGTH(steps), 4, steps, {3, 5, 6, 7}};
  ty_tensor *half = AS(TY_FLOAT16, OP("mul", VARIED(3001), REAL(15))), *wide = AS(TY_FLOAT64, VARIED(3001));
  ty_tensor *whole = AS(TY_INT32, INTS(20)), *outputs[4];
  FUSE(program, outputs, half, wide, whole);
  ty_tensor *square = OP("mul", half, half), *total = OP("add", square, wide), *is_large = OP("gt", total, whole);
  assert_same_bits(outputs[0], square);
  assert_same_bits(outputs[1], is_large);
  assert_same_bits(outputs[2], OP("where", is_large, total, whole));
  assert_same_bits(outputs[3], AS(TY_INT8, outputs[2]));
}

SPEC("F1: an output takes a donated input only once no later step reads it") {
  const ty_step steps[] = {FLOAT_STEP("neg", 0), FLOAT_STEP("mul", 0, 1)};
  ty_program program = {1, 2, 2, steps, {1, 2}};
  ty_tensor *x = FLOATS(2, 3), *outputs[2];
  FUSE(program, outputs, DONATED(x));
  assert_values(outputs[0], -2, -3);
  assert_values(outputs[1], -4, -9);
  assert_ptr_equal(address_of(x), address_of(outputs[1]));
}

SPEC("the longest program runs, and one result can be two outputs") {
  ty_step steps[TY_MAX_PROGRAM_STEPS];
  for (int i = 0; i < LENGTH(steps); i++) steps[i] = (ty_step)FLOAT_STEP("add", i, 0);
  ty_program program = {1, LENGTH(steps), 2, steps, {LENGTH(steps), LENGTH(steps)}};
  ty_tensor *outputs[2];
  FUSE(program, outputs, FLOATS(1, 2));
  assert_values(outputs[0], 49, 98);
  assert_values(outputs[1], 49, 98);
}

SPEC("N2: NaN goes through a fused minimum, maximum and relu") {
  const ty_step steps[] = {FLOAT_STEP("minimum", 1, 0), FLOAT_STEP("maximum", 2, 1), FLOAT_STEP("relu", 3)};
  ty_program program = {2, 3, 1, steps, {4}};
  ty_tensor *output;
  FUSE(program, &output, FLOATS(NAN, 1, 1), FLOATS(1, NAN, 2));
  assert_values(output, NAN, NAN, 2);
}

SPEC("S2: a malformed program is an error") {
  const ty_step good[] = {FLOAT_STEP("neg", 0)}, faulty[] = {FLOAT_STEP("neg", 1),
                                                             FLOAT_STEP("matmul", 0, 0),
                                                             FLOAT_STEP("nothing", 0),
                                                             FLOAT_STEP("band", 0, 0),
                                                             STEP("exp", TY_INT32, TY_INT32, 0),
                                                             STEP("neg", TY_FLOAT32, TY_DTYPE_COUNT, 0)};
  ty_program programs[6 + LENGTH(faulty)] = {{2, 1, 1, good, {2}},  {1, 1, 1, NULL, {1}},
                                             {1, 1, 1, good, {0}},  {1, 1, 1, good, {2}},
                                             {1, -1, 1, good, {1}}, {1, TY_MAX_PROGRAM_STEPS + 1, 1, good, {1}}};
  for (int i = 0; i < LENGTH(faulty); i++) programs[6 + i] = (ty_program){1, 1, 1, &faulty[i], {1}};
  for (int i = 0; i < LENGTH(programs); i++) {
    ty_scope inner;
    ty_tensor *output;
    s = &inner;
    ty_scope_open(s, rt);
    FUSE(programs[i], &output, FLOATS(1));
    assert_int_not_equal(TY_OK, ty_scope_close(s, NULL, NULL));
    assert_non_null(strstr(ty_error_message(), "fused: "));
  }
}
