/* The allocator, the cap, the cache, and who keeps whom alive. */
#include "spec.h"

#include <limits.h>

enum { MEGABYTE = 1 << 20 };

static ty_status make_and_drop(ty_runtime *rt, int64_t bytes) {
  ty_tensor *tensor = NULL;
  void *data;
  ty_status status = ty_tensor_new(rt, &tensor, TY_UINT8, TY_SHAPE(bytes), &data);
  ty_tensor_release(tensor);
  return status;
}

SPEC("T6: a loop of throwaway tensors reuses one cached buffer") {
  assert_ok(make_and_drop(rt, MEGABYTE));
  ty_memory before = cpu_memory(rt);
  long requests = host.requests;
  for (int i = 0; i < 100; i++) assert_ok(make_and_drop(rt, MEGABYTE - i));
  assert_int_equal(requests, host.requests);
  assert_int_equal(before.allocations + 100, cpu_memory(rt).allocations);
  assert_int_equal(before.peak, cpu_memory(rt).peak);
}

SPEC("T7: releasing a tensor moves its bytes from live to cached, and trimming gives them to the host") {
  ty_memory before = cpu_memory(rt);
  long bytes = host.bytes;
  VARIED(MEGABYTE / 4);
  assert_int_equal(before.live + MEGABYTE, cpu_memory(rt).live);
  assert_int_equal(before.buffers + 1, cpu_memory(rt).buffers);
  assert_ok(ty_scope_close(s, NULL, NULL));
  assert_int_equal(before.live, cpu_memory(rt).live);
  assert_int_equal(MEGABYTE, cpu_memory(rt).cached);
  ty_device_trim(ty_device_at(rt, 0));
  assert_int_equal(0, cpu_memory(rt).cached);
  assert_int_equal(bytes, host.bytes);
}

SPEC("the cap bounds what the host lends, the cache gives way to it, and a refusal leaves the runtime usable") {
  CONFIGURE(memory_limit, 8 * (size_t)MEGABYTE);
  for (int64_t size = 1; size <= 7; size++) {
    assert_ok(make_and_drop(rt, size * MEGABYTE));
    assert_in_range(host.bytes, 0, 8 * MEGABYTE);
  }
  assert_status(TY_OUT_OF_MEMORY, "out of memory", make_and_drop(rt, 8 * (int64_t)MEGABYTE));
  assert_fails(TY_OUT_OF_MEMORY, "ones: ", OP("ones", INTS(2, MEGABYTE)));
  assert_null(ty_allocate(rt, SIZE_MAX));
  assert_values(OP("sum", OP("ones", INTS(MEGABYTE))), MEGABYTE);
  CONFIGURE(memory_limit, 0);
  assert_ok(make_and_drop(rt, 8 * (int64_t)MEGABYTE));
}

SPEC("a reserved array keeps its items as it grows, and when it cannot") {
  int *items = NULL;
  for (int i = 0; i < 100; i++) {
    assert_ok(ty_reserve(rt, &items, i + 1, sizeof *items));
    items[i] = i;
  }
  assert_status(TY_OUT_OF_MEMORY, "out of memory", ty_reserve(rt, &items, SIZE_MAX / 2, sizeof *items));
  for (int i = 0; i < 100; i++) assert_int_equal(i, items[i]);
  ty_free(items);
}

SPEC("T8: runtime, tensor, view, variable and tape can be released in any order") {
  enum { RUNTIME, TENSOR, VIEW, VARIABLE, TAPE, KINDS, ORDERS = 120 };
  for (int order = 0; order < ORDERS; order++) {
    ledger counts = {0};
    ty_allocator allocator = allocator_on(&counts);
    ty_runtime *own;
    ty_tape *tape;
    assert_ok(ty_runtime_new(&own, &allocator));
    ty_scope inner;
    s = &inner;
    ty_scope_open(s, own);
    ty_tensor *tensor = ty_tensor_retain(FLOATS(1, 2, 3)), *view;
    ty_variable *variable = variable_of(own, tensor);
    assert_ok(ty_tape_begin(own, &tape));
    assert_ok(ty_tape_watch_variable(tape, variable));
    assert_ok(ty_scope_close(s, &view, OP("flip", OP("mul", READ(variable), tensor))));

    int left[] = {RUNTIME, TENSOR, VIEW, VARIABLE, TAPE};
    for (int count = KINDS, digits = order; count > 0; digits /= count--) {
      assert_int_not_equal(0, counts.blocks);
      if (view) assert_values(view, 9, 4, 1); /* read through another runtime, as its own may be gone */
      switch (left[digits % count]) {
      case RUNTIME: ty_runtime_release(own); break;
      case TENSOR: ty_tensor_release(tensor); break;
      case VIEW: ty_tensor_release(view), view = NULL; break;
      case VARIABLE: ty_variable_release(variable); break;
      default: ty_tape_release(tape);
      }
      left[digits % count] = left[count - 1];
    }
    assert_int_equal(0, counts.blocks);
  }
}

/* ---- Failing each allocation in turn ---- */

SPEC("S1: making a runtime leaks nothing, whichever allocation fails") {
  for (int onward = 0; onward < 2; onward++) {
    ty_runtime *made = NULL;
    for (long nth = 0; !made; nth++) {
      ledger counts = {.refuse_from = nth, .refuse_until = onward ? LONG_MAX : nth + 1};
      ty_allocator allocator = allocator_on(&counts);
      ty_status status = ty_runtime_new(&made, &allocator);
      assert_status(counts.requests > nth ? TY_OUT_OF_MEMORY : TY_OK, "out of memory", status);
      ty_runtime_release(made);
      assert_int_equal(0, counts.blocks);
    }
  }
}

static ty_tensor *many_ops(ty_scope *s) {
  ty_tensor *x = VARIED(4, 6), *sorted[2];
  ty_apply_many(s, "sort", TY_IN(OP("transpose", x)), TY_NONE, sorted, 2);
  ty_tensor *half = AS(TY_FLOAT16, sorted[0]), *mixed = OP("matmul", OP("softmax", half), AS(TY_FLOAT16, x));
  ty_tensor *joined = OP("stack", mixed, mixed, mixed, mixed, mixed, mixed, mixed, mixed, mixed, mixed);
  ty_tensor *picked =
      OP("take", OP("pad", joined, SHAPED(INTS(0, 0, 1, 1), 2, 2)), OP("flatten", OP("nonzero", INTS(0, 3, 1))));
  ty_tensor *noise = OP("randn", INTS(6), INTS(1, 2));
  return OP_WITH("einsum", (OP("add", picked, noise), OP("linspace", REAL(0), REAL(1), WHOLE(6))),
                 TY_TEXT("equation", "abc,c->b"));
}

static ty_tensor *network(ty_scope *s, ty_tensor *image) {
  ty_tensor *features = OP_WITH("conv2d", (image, VARIED(3, 2, 3, 3), VARIED(3)), TY_INT("padding", 1));
  ty_tensor *pooled = OP_WITH("max_pool2d", (OP("gelu", features)), TY_INT("kernel", 2));
  return OP("logsumexp", OP("attention", pooled, OP("layer_norm", pooled), pooled));
}

static ty_tensor *network_gradient(ty_scope *s) { return gradient_at(s, network, VARIED(1, 2, 4, 4)); }

static ty_tensor *sine_squared(ty_scope *s, ty_tensor *x) { return OP("mul", OP("sin", x), OP("sin", x)); }
static ty_tensor *its_slope(ty_scope *s, ty_tensor *x) { return gradient_at(s, sine_squared, x); }
static ty_tensor *second_gradient(ty_scope *s) { return gradient_at(s, its_slope, VARIED(3)); }

static ty_tensor *variable_writes(ty_scope *s) {
  static const float values[] = {1, 2, 3, 4};
  ty_tensor *wrapped = NULL;
  ty_variable *variable = NULL;
  int releases = 0;
  ty_scope_check(
      s, ty_tensor_wrap(s->runtime, &wrapped, TY_FLOAT32, TY_SHAPE(4), values, sizeof values, count_call, &releases));
  if (wrapped) ty_scope_check(s, ty_variable_new(s->runtime, &variable, wrapped));
  ty_tensor_release(wrapped);
  assert_int_equal(1, releases);
  ON_VARIABLE("assign_add", variable, VARIED(4));
  ty_tensor *before = READ(variable);
  ON_VARIABLE("assign_slice", variable, INTS(7, 8), INTS(1));
  if (s->status == TY_OK) ty_scope_check(s, ty_variable_move(s->runtime, variable, NULL, TY_FLOAT64));
  ON_VARIABLE("assign", variable, OP("mul", before, READ(variable)));
  ty_tensor *result = READ(variable);
  ty_variable_release(variable);
  return result;
}

SPEC("S1: ops leak nothing, whichever allocation fails") { fail_each_allocation(rt, s, many_ops); }
SPEC("S1: a network's gradient leaks nothing, whichever allocation fails") {
  fail_each_allocation(rt, s, network_gradient);
}
SPEC("S1: nested tapes leak nothing, whichever allocation fails") { fail_each_allocation(rt, s, second_gradient); }
SPEC("S1: variables leak nothing, whichever allocation fails") { fail_each_allocation(rt, s, variable_writes); }

SPEC("S1: a write that runs out of memory leaves its variable as it was") {
  const char *writes[] = {"assign", "assign_add"};
  for (int i = 0; i < LENGTH(writes); i++) {
    ty_status status = TY_OUT_OF_MEMORY;
    for (long nth = 0; status != TY_OK; nth++) {
      ty_variable *variable = variable_of(rt, OP("flip", FLOATS(2, 1)));
      ty_tensor *value = INTS(5);
      ty_scope inner;
      ty_scope_open(&inner, rt);
      ty_device_trim(ty_device_at(rt, 0));
      host.refuse_from = host.requests + nth, host.refuse_until = LONG_MAX;
      ty_apply(&inner, writes[i], TY_IN(value), TY_WITH(TY_VARIABLE(variable)));
      status = ty_scope_close(&inner, NULL, NULL);
      host.refuse_until = 0;
      if (status != TY_OK) assert_values(READ(variable), 1, 2);
      ty_variable_release(variable);
    }
  }
}
