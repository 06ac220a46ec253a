/* Placement, transfers and forwarding on a device with memory of its own. */
#include "mock_device.h"

static mock first, second;

SPEC("D1: a device is listed after the CPU, with its name, kind and description, and can be waited for") {
  add_mock(rt, "mock", &first);
  assert_ptr_equal(first.device, ty_device_at(rt, 1));
  assert_string_equal("mock:0", ty_device_name(first.device));
  assert_string_equal("mock", ty_device_kind(first.device));
  assert_string_equal("inverted memory", ty_device_description(first.device));
  assert_ok(ty_device_synchronize(first.device));
  assert_int_equal(1, first.waits);
}

SPEC("S1: a device that cannot be registered is destroyed once, unless its table is of another version") {
  ty_device_def partial = mock_def, newer = mock_def;
  partial.copy = NULL;
  newer.version++;
  assert_status(TY_ALREADY_EXISTS, "cpu:0", ty_device_register(rt, "cpu", &mock_def, &second));
  assert_invalid("not a device name", ty_device_register(rt, "Mock 1", &mock_def, &second));
  assert_invalid("copy", ty_device_register(rt, "mock", &partial, &second));
  assert_status(TY_FAILED_PRECONDITION, "version", ty_device_register(rt, "mock", &newer, &second));
  assert_null(ty_device_at(rt, 1));
  assert_int_equal(3, second.destructions);
}

SPEC("T8: a tensor keeps its device alive after the runtime, and the last release destroys it") {
  ty_runtime *own;
  ty_tensor *kept;
  assert_ok(ty_runtime_new(&own, NULL));
  add_mock(own, "mock", &first);
  ty_scope inner;
  s = &inner;
  ty_scope_open(s, own);
  assert_ok(ty_scope_close(s, &kept, OP("add", ON(first, FLOATS(1, 2)), REAL(1))));
  ty_runtime_release(own);
  assert_values(kept, 2, 3);
  assert_int_equal(0, first.destructions);
  ty_tensor_release(kept);
  assert_int_equal(1, first.destructions);
}

SPEC("D2: a buffer counts against its device until released, and a copy to the same device shares it") {
  add_mock(rt, "mock", &first);
  ty_tensor *x = ON(first, VARIED(100));
  assert_ptr_equal(address_of(x), address_of(ON(first, x)));
  assert_int_equal(400, ty_device_memory(first.device).live);
  assert_int_equal(1, ty_device_memory(first.device).buffers);
  assert_ok(ty_scope_close(s, NULL, NULL));
  assert_int_equal(0, ty_device_memory(first.device).live);
  assert_int_equal(1, first.blocks);
  ty_device_trim(first.device);
  assert_int_equal(0, first.blocks);
}

SPEC("D3: values survive transfers between the host and two devices, whatever their dtype and layout") {
  add_mock(rt, "mock:0", &first);
  add_mock(rt, "mock:1", &second);
  ty_tensor *x = VARIED(3, 4),
            *originals[] = {x, OP("transpose", x), OP("flip", x), VARIED(0), INTS(INT64_MIN), OP("gt", x, REAL(0))};
  for (int i = 0; i < LENGTH(originals); i++) {
    ty_tensor *far = ON(second, ON(first, originals[i]));
    assert_on("mock:1", far);
    assert_same_bits(far, originals[i]);
  }
  assert_same_bits(ON(second, OP("flip", ON(first, x))), OP("flip", x));
}

SPEC("D4: an op runs where its variable is, else where it was asked to, else where its inputs are") {
  add_mock(rt, "mock", &first);
  ty_device *cpu = ty_device_at(rt, 0);
  ty_tensor *near = FLOATS(1, 2), *far = ON(first, FLOATS(10, 20));
  assert_on("cpu:0", OP("add", near, near));
  assert_on("mock:0", OP("add", near, far));
  assert_on("mock:0", OP_WITH("add", (near, near), TY_DEVICE(first.device)));
  assert_on("cpu:0", OP_WITH("add", (far, far), TY_DEVICE(cpu)));
  assert_on("cpu:0", OP("reshape", near, ON(first, INTS(2, 1))));
  ty_variable *variable = variable_of(rt, near);
  assert_ok(ty_variable_move(rt, variable, first.device, TY_NO_DTYPE));
  OP_WITH("assign_add", (near), TY_VARIABLE(variable), TY_DEVICE(cpu));
  assert_ptr_equal(first.device, ty_variable_device(variable));
  assert_values(OP("add", READ(variable), far), 12, 24);
  assert_int_equal(4, first.runs);
  ty_variable_release(variable);
}

static int warnings;

static void count_warning(const char *message) {
  assert_string_equal("'a' is on cpu:0, but add runs on mock:0", message);
  warnings++;
}

SPEC("D4: an input on the wrong device is copied, warned about or refused, by the policy; a number always travels") {
  add_mock(rt, "mock", &first);
  ty_tensor *near = FLOATS(1, 2), *far = ON(first, FLOATS(10, 20));
  CONFIGURE(warn, count_warning);
  assert_values(OP("add", near, far), 11, 22);
  assert_int_equal(0, warnings);
  CONFIGURE(placement, TY_PLACEMENT_WARN);
  assert_values(OP("add", near, far), 11, 22);
  assert_int_equal(1, warnings);
  CONFIGURE(placement, TY_PLACEMENT_ERROR);
  assert_fails(TY_FAILED_PRECONDITION, "'a' is on cpu:0", OP("add", near, far));
  assert_values(OP("mul", far, REAL(2)), 20, 40);
  assert_shape("[2, 1]", SHAPED(far, 2, 1));
}

static ty_tensor *squared_far(ty_scope *s, ty_tensor *x) {
  ty_tensor *far = ON(first, x);
  return OP("mul", far, far);
}

SPEC("a gradient comes back to the device of its tensor") {
  add_mock(rt, "mock", &first);
  ty_tensor *x = FLOATS(1, 2), *gradient;
  ty_tape *tape;
  assert_ok(ty_tape_begin(rt, &tape));
  assert_ok(ty_tape_watch(tape, x));
  assert_ok(ty_tape_gradients(tape, &gradient, 1, squared_far(s, x), ON(first, FLOATS(1, 1))));
  ty_tape_release(tape);
  assert_on("cpu:0", ty_scope_adopt(s, gradient));
  assert_values(gradient, 2, 4);
}

static ty_status infer_same(const ty_call *call, ty_layout *out) {
  *out = (ty_layout){.dtype = ty_tensor_dtype(call->inputs[0]), .shape = *ty_tensor_shape(call->inputs[0])};
  return TY_OK;
}

static void successor_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  outputs[0] = OP("add", call->inputs[0], WHOLE(1));
}

static const ty_op successor = {
    "successor", "", TY_INPUT_DEFS({"x", 0}), .output_count = 1, .infer = infer_same, .decompose = successor_parts};

SPEC("D4: a device without a kernel runs the op's decomposition, and failing that names the op and itself") {
  add_mock(rt, "mock", &first);
  assert_ok(ty_op_register(rt, &successor, 1));
  ty_tensor *far = ON(first, FLOATS(1, 2)), *next = OP("successor", far);
  assert_int_equal(0, first.downloads);
  assert_on("mock:0", next);
  assert_values(next, 2, 3);
  assert_on("mock:0", OP_WITH("successor", (FLOATS(1)), TY_DEVICE(first.device)));
  assert_fails(TY_UNIMPLEMENTED, "exp: mock:0 has no kernel", OP("exp", far));
  assert_fails(TY_UNIMPLEMENTED, "only float32 (on mock:0)", OP("successor", ON(first, INTS(1))));
}

SPEC("S1: a device's refusal to allocate or copy reaches the caller and leaks nothing") {
  add_mock(rt, "mock", &first);
  ty_tensor *far = ON(first, FLOATS(1, 2));
  first.is_full = true;
  assert_fails(TY_OUT_OF_MEMORY, "mock:0", OP("add", far, far));
  first.is_full = false;
  first.refuses_copies = true;
  assert_fails(TY_DATA_LOSS, "the link is down", OP("add", far, FLOATS(1, 2)));
  assert_status(TY_DATA_LOSS, "the link is down", ty_tensor_read(rt, far, (float[2]){0}, sizeof(float[2])));
  assert_int_equal(1, ty_device_memory(first.device).buffers);
}

SPEC("F1: an output takes a donated buffer of its own device, even of another shape, and never another device's") {
  add_mock(rt, "mock", &first);
  ty_tensor *far = ON(first, FLOATS(1, 2)), *near = FLOATS(5, 5),
            *sum = OP("add", DONATED(far), ON(first, SHAPED(near, 1, 2)));
  assert_ptr_equal(address_of(far), address_of(sum));
  assert_shape("[1, 2]", sum);
  ty_tensor *donor = FLOATS(1, 1);
  assert_values(OP("add", DONATED(donor), sum), 7, 8);
  assert_values(donor, 1, 1);
  assert_int_equal(0, cpu_memory(rt).forwarded);
}

SPEC("F1: scratch space takes a donated buffer, and leaves any other alone") {
  add_mock(rt, "mock", &first);
  ty_tensor *x = ON(first, FLOATS(1, 2, 3)), *factor = ON(first, FLOATS(10)), *outputs[2];
  for (int donates = 0; donates < 2; donates++) {
    uint64_t allocations = ty_device_memory(first.device).allocations;
    ty_apply_many(s, "mirror", TY_IN(donates ? DONATED(x) : x, factor), TY_NONE, outputs, 2);
    assert_values(outputs[0], 30, 20, 10);
    assert_int_equal(donates, ty_device_memory(first.device).forwarded);
    assert_int_equal(2 - donates, ty_device_memory(first.device).allocations - allocations);
  }
}

SPEC("D6: a kernel gets its host slots in host memory and its inputs in the order it asks for") {
  add_mock(rt, "mock", &first);
  ty_tensor *x = OP("transpose", ON(first, SHAPED(FLOATS(1, 2, 3, 4), 2, 2))), *outputs[2];
  ty_apply_many(s, "mirror", TY_IN(x, ON(first, FLOATS(10))), TY_NONE, outputs, 2);
  assert_on("mock:0", outputs[0]);
  assert_on("cpu:0", outputs[1]);
  assert_values(outputs[0], 40, 20, 30, 10);
  assert_values(outputs[1], 100);
}

SPEC("D4: with soft placement, an op that the device cannot run goes to the CPU") {
  add_mock(rt, "mock", &first);
  CONFIGURE(soft_placement, true);
  ty_tensor *negated = OP("neg", ON(first, INTS(1, 2)));
  assert_on("cpu:0", negated);
  assert_values(negated, -1, -2);
}

SPEC("D6: a host's scalar is copied only for a kernel that does not take it where it is") {
  add_mock(rt, "mock", &first);
  ty_tensor *far = ON(first, FLOATS(1, 2));
  assert_values(OP("mul", far, REAL(3)), 3, 6);
  assert_int_equal(1, first.uploads);
  assert_values(OP("add", far, REAL(3)), 4, 5);
  assert_int_equal(2, first.uploads);
}

SPEC("D5: a device's memory becomes a tensor that no op overwrites, ordered against the host's stream both ways") {
  add_mock(rt, "mock", &first);
  int stream, releases = 0;
  ty_tensor *owner = ON(first, FLOATS(1, 2)), *wrapped, *sum;
  assert_ok(ty_tensor_wrap_on(first.device, &wrapped, TY_FLOAT32, TY_SHAPE(2), address_of(owner), sizeof(float[2]),
                              &stream, count_call, &releases));
  assert_true(first.earlier == &stream && first.later == &first);
  assert_on("mock:0", wrapped);
  sum = OP("add", DONATED(wrapped), REAL(1));
  assert_values(sum, 2, 3);
  assert_values(owner, 1, 2);
  ty_tensor_release(wrapped);
  assert_true(first.earlier == &first && first.later == &stream);
  assert_int_equal(1, releases);
  assert_invalid("bytes", ty_tensor_wrap_on(first.device, &wrapped, TY_FLOAT32, TY_SHAPE(3), address_of(owner),
                                            sizeof(float[2]), &stream, count_call, &releases));
  assert_int_equal(2, releases);
}

SPEC("D5: a tensor lends its device pointer, row-major, and the device then waits for the borrower") {
  add_mock(rt, "mock", &first);
  int stream;
  const void *data;
  ty_tensor *x = ON(first, FLOATS(1, 2)), *loan;
  assert_ok(ty_tensor_borrow(rt, &loan, x, &data, &stream));
  assert_ptr_equal(address_of(x), data);
  assert_true(first.earlier == &first && first.later == &stream);
  assert_ptr_not_equal(data, address_of(OP("add", DONATED(x), REAL(1))));
  ty_tensor_release(loan);
  assert_true(first.earlier == &stream && first.later == &first);

  float values[2];
  assert_ok(ty_tensor_borrow(rt, &loan, OP("flip", x), &data, &stream));
  assert_ok(mock_def.copy(&first, TY_TO_HOST, values, data, sizeof values));
  assert_true(values[0] == 2 && values[1] == 1);
  ty_tensor_release(loan);
}
