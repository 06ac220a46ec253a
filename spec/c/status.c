/* Failures: their codes, their messages, and what bad arguments do. */
#include "spec.h"

#include <pthread.h>

#define assert_null_refused(status) assert_invalid("null", status)

SPEC("S1: every status has a name") {
  const char *names[] = {
      "ok",        "invalid argument",  "not found",           "already exists", "out of memory", "unimplemented",
      "cancelled", "deadline exceeded", "failed precondition", "data loss",      "internal"};
  for (int status = 0; status < LENGTH(names); status++) assert_string_equal(names[status], ty_status_name(status));
  assert_string_equal("unknown status", ty_status_name((ty_status)LENGTH(names)));
  assert_string_equal("unknown status", ty_status_name((ty_status)-1));
}

SPEC("S1: a failure names the op, the values and the device, and leaves the runtime usable") {
  assert_refused("matmul: ", OP("matmul", VARIED(2, 3), VARIED(4, 5)));
  assert_non_null(strstr(ty_error_message(), "[2, 3]"));
  assert_non_null(strstr(ty_error_message(), "[4, 5]"));
  assert_refused("cpu:0", OP("floor_div", INTS(1), INTS(0)));
  assert_fails(TY_NOT_FOUND, "'teleport'", OP("teleport", FLOATS(1)));
  assert_values(OP("add", FLOATS(1, 2), REAL(1)), 2, 3);
}

SPEC("S1: a failure leaves its result untouched and nothing to free") {
  ty_tensor *x = FLOATS(1, 2, 3), *result = x;
  size_t buffers = cpu_memory(rt).buffers;
  ty_scope inner;
  s = &inner;
  ty_scope_open(s, rt);
  assert_invalid("position 7", ty_scope_close(s, &result, OP("exp", OP("take", OP("neg", x), INTS(7)))));
  assert_invalid("bytes", ty_tensor_from_bytes(rt, &result, TY_INT8, TY_SHAPE(3), "ab", 2));
  assert_ptr_equal(x, result);
  assert_int_equal(buffers, cpu_memory(rt).buffers);
}

SPEC("S1: a scope keeps its first failure and does nothing after it") {
  ty_tensor *x = FLOATS(1, 2, 3), *y = FLOATS(1, 2);
  uint64_t allocations = cpu_memory(rt).allocations;
  assert_refused("add: ", OP("add", x, y), OP("teleport", x), assert_null(OP("exp", x)), assert_null(WHOLE(1)));
  assert_int_equal(allocations, cpu_memory(rt).allocations);
}

static void *fail_elsewhere(void *unused) {
  ty_fail(TY_INTERNAL, "another thread's");
  return unused;
}

SPEC("S1: each thread has its own message, which can be given a context") {
  ty_fail(TY_DATA_LOSS, "block %d", 3);
  pthread_t thread;
  assert_int_equal(0, pthread_create(&thread, NULL, fail_elsewhere, NULL));
  pthread_join(thread, NULL);
  assert_status(TY_DATA_LOSS, "file: block 3", ty_fail_within(TY_DATA_LOSS, "file"));
  assert_invalid("start at 1", ty_fail_position(0, 3, 1));
}

SPEC("S2: releasing null does nothing, and asking about null gives an empty answer") {
  ty_runtime_release(NULL), ty_tensor_release(NULL), ty_variable_release(NULL), ty_tape_release(NULL);
  ty_gradient_release(NULL), ty_free(NULL), ty_device_trim(NULL), ty_runtime_set_cancelled(NULL, true);
  ty_interceptor_push(NULL), ty_interceptor_push(&(ty_interceptor){0}), ty_interceptor_remove(NULL);
  ty_scope_open(NULL, rt), ty_layout_pack(NULL), ty_launch_init(NULL, NULL, NULL);
  ty_launch_init(&(ty_launch){0}, &(ty_call){0}, ty_device_at(rt, 0));
  assert_false(ty_runtime_retain(NULL) || ty_tensor_retain(NULL) || ty_variable_retain(NULL));
  assert_false(ty_runtime_random_state(NULL) || ty_runtime_settings(NULL).threads || ty_allocate(NULL, 1));
  assert_false(ty_device_at(NULL, 0) || ty_tensor_device(NULL) || ty_variable_device(NULL));
  assert_false(*ty_device_name(NULL) || *ty_device_kind(NULL) || *ty_device_description(NULL));
  assert_false(ty_device_memory(NULL).buffers || ty_device_kernel(NULL, NULL) || ty_layout_is_packed(NULL));
  assert_false(ty_shape_merge(NULL, TY_SHAPE(1)) || ty_shape_broadcast(TY_SHAPE(1), NULL));
  assert_false(ty_op_find(NULL, "add") || ty_op_find(rt, NULL) || ty_op_at(NULL, 0) || ty_op_attr(NULL, NULL, NULL));
  assert_true(ty_tensor_dtype(NULL) == TY_NO_DTYPE && ty_variable_dtype(NULL) == TY_NO_DTYPE);
  assert_true(ty_tensor_shape(NULL)->rank == TY_UNKNOWN && ty_variable_shape(NULL)->rank == TY_UNKNOWN);
  assert_int_equal(TY_UNKNOWN, ty_shape_count(NULL));
  assert_string_equal("[unknown rank]", ty_shape_text(NULL).chars);
  assert_true(isnan(ty_number_load(TY_INT8, NULL).real));
  assert_values(OP("neg", FLOATS(1)), -1);
}

/* Each calls a function with one argument at a time replaced by null. */
#define EACH_1(function, a) assert_null_refused(function(NULL))
#define EACH_2(function, a, b) assert_null_refused(function(NULL, b)), assert_null_refused(function(a, NULL))
#define EACH_3(function, a, b, c)                                                       \
  assert_null_refused(function(NULL, b, c)), assert_null_refused(function(a, NULL, c)), \
      assert_null_refused(function(a, b, NULL))

SPEC("S2: the runtime's and devices' functions refuse null") {
  ty_settings settings = ty_runtime_settings(rt);
  ty_device *device;
  ty_dtype dtype;
  ty_runtime *other;
  assert_null_refused(ty_runtime_new(NULL, NULL));
  assert_invalid("allocator", ty_runtime_new(&other, &(ty_allocator){0}));
  assert_null_refused(ty_runtime_seed(NULL, 1));
  assert_null_refused(ty_number_store(TY_REAL(1), TY_FLOAT32, NULL));
  assert_null_refused(ty_reserve(NULL, &device, 1, 1));
  assert_null_refused(ty_reserve(rt, NULL, 1, 1));
  assert_null_refused(ty_device_register(rt, "new", NULL, NULL));
  assert_null_refused(ty_device_register(rt, "new", &(ty_device_def){.version = TY_PLUGIN_VERSION}, NULL));
  EACH_1(ty_device_synchronize, device);
  EACH_2(ty_runtime_configure, rt, &settings);
  EACH_2(ty_dtype_find, &dtype, "bool");
  EACH_3(ty_device_find, rt, &device, "cpu");
}

SPEC("S2: the tensors' functions refuse null") {
  ty_tensor *x = FLOATS(1), *out = NULL;
  const ty_shape *one = TY_SHAPE(1);
  const ty_layout *layout;
  const void *seen;
  void *data;
  ty_ints known;
  float value = 0;
  for (int absent = 0; absent < 4; absent++) {
    ty_runtime *runtime = absent == 0 ? NULL : rt;
    ty_tensor **result = absent == 1 ? NULL : &out;
    const ty_shape *shape = absent == 2 ? NULL : one;
    float *bytes = absent == 3 ? NULL : &value;
    assert_null_refused(ty_tensor_new(runtime, result, TY_FLOAT32, shape, bytes ? &data : NULL));
    assert_null_refused(ty_tensor_from_bytes(runtime, result, TY_FLOAT32, shape, bytes, 4));
    assert_null_refused(ty_tensor_wrap(runtime, result, TY_FLOAT32, shape, bytes, 4, NULL, NULL));
    assert_null_refused(ty_tensor_resolve(runtime, result, shape ? x : NULL, bytes ? &seen : NULL));
    if (absent < 3) assert_null_refused(ty_tensor_symbolic(runtime, result, TY_FLOAT32, shape, NULL));
    if (absent < 2) assert_null_refused(ty_tensor_from_number(runtime, result, TY_REAL(1)));
    if (absent != 1) assert_null_refused(ty_tensor_read(runtime, shape ? x : NULL, bytes, 4));
  }
  EACH_1(ty_tensor_revoke, x);
  EACH_2(ty_tensor_layout, x, &layout);
  EACH_2(ty_tensor_known_ints, x, &known);
  assert_null(out);
}

SPEC("S2: the variables' and tapes' functions refuse null") {
  ty_tensor *x = FLOATS(1), *out;
  ty_variable *variable = variable_of(rt, x), *another;
  ty_tape *tape;
  EACH_3(ty_variable_new, rt, &another, x);
  assert_null_refused(ty_variable_read(NULL, &out, variable));
  assert_null_refused(ty_variable_read(rt, NULL, variable));
  assert_invalid("'variable'", ty_variable_read(rt, &out, NULL));
  assert_null_refused(ty_variable_assign(NULL, variable, x));
  assert_invalid("'variable'", ty_variable_assign(rt, NULL, x));
  assert_invalid("'value'", ty_variable_assign(rt, variable, NULL));
  assert_null_refused(ty_variable_move(NULL, variable, NULL, TY_FLOAT64));
  assert_null_refused(ty_variable_move(rt, NULL, NULL, TY_FLOAT64));
  EACH_2(ty_tape_begin, rt, &tape);
  assert_ok(ty_tape_begin(rt, &tape));
  EACH_2(ty_tape_watch, tape, x);
  EACH_2(ty_tape_watch_variable, tape, variable);
  assert_null_refused(ty_tape_gradients(NULL, &out, 1, x, NULL));
  assert_null_refused(ty_tape_gradients(tape, NULL, 1, x, NULL));
  assert_null_refused(ty_tape_gradients(tape, &out, 1, NULL, NULL));
  ty_tape_release(tape);
  ty_variable_release(variable);
}

SPEC("S2: scopes and the dispatcher refuse null and half-built calls") {
  ty_tensor *x = FLOATS(1), *out;
  assert_false(ty_scope_check(NULL, TY_OK) || ty_scope_slots(NULL, 1) || ty_scope_adopt(NULL, ty_tensor_retain(x)));
  assert_false(ty_scope_number(NULL, TY_REAL(1)) || ty_scope_ints(NULL, NULL, 0) || ty_scope_donate(NULL, NULL));
  assert_null(ty_apply(NULL, "neg", TY_IN(x), TY_NONE));
  assert_null_refused(ty_scope_close(NULL, NULL, NULL));
  assert_refused("null", ty_apply(s, NULL, TY_IN(x), TY_NONE));
  assert_refused("null", ty_apply(s, "neg", NULL, 1, TY_NONE));
  assert_refused("null", ty_apply(s, "neg", TY_IN(x), NULL, 1));
  assert_refused("null", ty_apply_many(s, "sort", TY_IN(x), TY_NONE, NULL, 2));
  assert_refused("null", ty_scope_ints(s, NULL, 2));
  assert_refused("null", OP_WITH("sum", (x), TY_INT(NULL, 1)));
  assert_refused("null", OP_WITH("pad", (x, INTS(1, 1)), TY_TEXT("mode", NULL)));

  const ty_op *sum = ty_op_find(rt, "sum");
  ty_attr attrs[TY_MAX_ATTRS] = {0};
  ty_layout inferred = {0};
  const ty_call calls[] = {{NULL, sum, &x, 1, 1, .attrs = attrs},
                           {rt, NULL, &x, 1, 1, .attrs = attrs},
                           {rt, sum, NULL, 1, 1, .attrs = attrs},
                           {rt, sum, &x, 1, 1, .attrs = NULL}};
  for (int i = 0; i <= LENGTH(calls); i++) {
    const ty_call *call = i < LENGTH(calls) ? &calls[i] : NULL;
    assert_null_refused(ty_dispatch(call, &out));
    assert_null_refused(ty_infer(call, &inferred));
    assert_null_refused(ty_decompose(call, &inferred, &out));
    assert_null_refused(ty_interceptor_pass(&(ty_interceptor){0}, call, &inferred, &out));
    assert_int_equal(TY_INVALID_ARGUMENT, ty_step_of_call(call, &(ty_step){0}));
  }
  assert_null_refused(ty_op_register(rt, NULL, 1));
  assert_null_refused(ty_op_register(NULL, sum, 1));
  assert_null_refused(ty_op_bind(NULL, TY_NONE, attrs, &(ty_device *){0}));
  assert_null_refused(ty_op_bind(sum, TY_NONE, NULL, NULL));
  assert_null_refused(ty_attr_choose(sum->attrs, "a", attrs));
}

SPEC("S2: bad indices, dtypes, names and settings are errors") {
  ty_tensor *x = FLOATS(1, 2), *out;
  ty_device *device;
  ty_dtype dtype;
  void *data;
  assert_false(ty_device_at(rt, -1) || ty_device_at(rt, 1) || ty_op_at(rt, -1) || ty_op_at(rt, 1 << 20));
  assert_false(ty_dtype_size(TY_DTYPE_COUNT) || ty_dtype_size(TY_NO_DTYPE));
  assert_invalid("not a dtype", ty_tensor_new(rt, &out, TY_DTYPE_COUNT, TY_SHAPE(1), &data));
  assert_status(TY_NOT_FOUND, "'float8'", ty_dtype_find(&dtype, "float8"));
  assert_status(TY_NOT_FOUND, "cpu:0", ty_device_find(rt, &device, "tpu"));
  assert_invalid("not a device name", ty_device_find(rt, &device, "cpu:"));
  assert_invalid("threads", ty_runtime_configure(rt, &(ty_settings){.threads = 0}));
  assert_invalid("threads", ty_runtime_configure(rt, &(ty_settings){.threads = TY_MAX_THREADS + 1}));
  assert_invalid("placement", ty_runtime_configure(rt, &(ty_settings){.threads = 1, .placement = 3}));
  assert_invalid("8 bytes, not 4", ty_tensor_read(rt, x, &(float){0}, 4));
  assert_invalid("wrapped", ty_tensor_revoke(x));
  assert_refused("axis 1", OP_WITH("sum", (x), TY_INT("axes", 1)));
  assert_refused("unknown option 'axis'", OP_WITH("sum", (x), TY_INT("axis", 0)));
  assert_refused("wrong type", OP_WITH("sum", (x), TY_TEXT("axes", "all")));
  assert_refused("'dtype'", AS(TY_DTYPE_COUNT, x));
  assert_refused("'dtype'", AS(INT64_C(1) << 32, x));
  assert_refused("'dtype' is missing", OP("astype", x));
  assert_refused("'b' is missing", OP("add", x));
  assert_refused("inputs", OP("neg", x, x));
  assert_refused("outputs", OP("sort", x));
  assert_refused("integer dtype", OP("take", x, x));
}

/* Inputs of many kinds, in every place of every op. Most such calls fail; none may crash or leak. */
SPEC("S2: no op aborts on inputs that make no sense") {
  ty_tensor *symbolic;
  assert_ok(ty_tensor_symbolic(rt, &symbolic, TY_INT64, &(ty_shape){.rank = TY_UNKNOWN}, NULL));
  ty_tensor *pool[] = {NULL,
                       ty_scope_adopt(s, symbolic),
                       VARIED(2, 3),
                       VARIED(0),
                       VARIED(1, 2, 3, 3),
                       REAL(NAN),
                       WHOLE(2),
                       INTS(1, 0),
                       INTS(-1),
                       INTS(INT64_MIN, INT64_MAX),
                       AS(TY_BOOL, VARIED(3))};
  const int kinds = LENGTH(pool);
  int successes = 0;
  const ty_op *op;
  for (int index = 0; (op = ty_op_at(rt, index)); index++) {
    int count = op->input_count < 3 ? op->input_count : 3;
    for (int choice = 0; choice < (int)pow(kinds, count); choice++) {
      ty_tensor *inputs[] = {pool[choice % kinds], pool[choice / kinds % kinds], pool[choice / kinds / kinds]}, *out[2];
      ty_scope inner;
      ty_scope_open(&inner, rt);
      ty_apply_many(&inner, op->name, inputs, count, TY_NONE, out, op->output_count);
      ty_status status = ty_scope_close(&inner, NULL, NULL);
      if (status == TY_OK) successes++;
      else assert_status(status, op->name, status);
    }
  }
  assert_in_range(successes, 100, INT32_MAX);
}
