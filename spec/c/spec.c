/* The helpers that spec.h declares. */
#include "spec.h"

#include <limits.h>

ledger host;

static void *allocate(void *context, size_t size, size_t alignment) {
  ledger *counts = context;
  long request = counts->requests++;
  void *block;
  if ((request >= counts->refuse_from && request < counts->refuse_until) || posix_memalign(&block, alignment, size))
    return NULL;
  counts->blocks++;
  counts->bytes += (long)size;
  return block;
}

static void release(void *context, void *block, size_t size) {
  ledger *counts = context;
  counts->blocks--;
  counts->bytes -= (long)size;
  free(block);
}

ty_allocator allocator_on(ledger *counts) { return (ty_allocator){allocate, release, counts}; }

void count_call(void *counter) { ++*(int *)counter; }

ty_tensor *floats(ty_scope *s, const float *values, int count) {
  ty_tensor *tensor = NULL;
  ty_scope_check(s,
                 ty_tensor_from_bytes(s->runtime, &tensor, TY_FLOAT32, TY_SHAPE(count), values, count * sizeof(float)));
  return ty_scope_adopt(s, tensor);
}

ty_tensor *varied(ty_scope *s, const ty_shape *shape) {
  ty_tensor *tensor = NULL;
  void *data = NULL;
  int64_t count = ty_shape_count(shape);
  ty_scope_check(s, ty_tensor_new(s->runtime, &tensor, TY_FLOAT32, shape, &data));
  for (int64_t i = 0; data && i < count; i++) ((float *)data)[i] = (float)sin(1.7 * (double)(i * i % 1009 + i + count));
  return ty_scope_adopt(s, tensor);
}

ty_variable *variable_of(ty_runtime *rt, ty_tensor *value) {
  ty_variable *variable = NULL;
  assert_ok(ty_variable_new(rt, &variable, value));
  return variable;
}

ty_tensor *gradient_at(ty_scope *s, ty_tensor *(*fn)(ty_scope *s, ty_tensor *x), ty_tensor *x) {
  ty_tape *tape = NULL;
  ty_tensor *gradient = NULL;
  if (s->status == TY_OK && ty_scope_check(s, ty_tape_begin(s->runtime, &tape)) &&
      ty_scope_check(s, ty_tape_watch(tape, x))) {
    ty_tensor *result = fn(s, x);
    if (s->status == TY_OK) ty_scope_check(s, ty_tape_gradients(tape, &gradient, 1, result, NULL));
  }
  ty_tape_release(tape);
  return ty_scope_adopt(s, gradient);
}

const void *address_of(const ty_tensor *tensor) {
  const ty_layout *layout;
  assert_ok(ty_tensor_layout(tensor, &layout));
  return layout->data;
}

ty_memory cpu_memory(ty_runtime *rt) { return ty_device_memory(ty_device_at(rt, 0)); }

/* Gives the scenario's result, which outlives its runtime, or null if it ran out of memory. */
static ty_tensor *attempt(ty_runtime *rt, scenario *run) {
  ty_scope scope;
  ty_scope_open(&scope, rt);
  ty_tensor *result = NULL;
  ty_status status = ty_scope_close(&scope, &result, run(&scope));
  if (status != TY_OK) assert_status(TY_OUT_OF_MEMORY, "out of memory", status);
  return result;
}

void fail_each_allocation(ty_runtime *rt, ty_scope *s, scenario *run) {
  ty_tensor *expected = run(s);
  for (int onward = 0; onward < 2; onward++) {
    bool has_refused = true;
    for (long nth = 0; has_refused; nth++) {
      ty_device_trim(ty_device_at(rt, 0));
      long blocks = host.blocks;
      host.refuse_from = host.requests + nth;
      host.refuse_until = onward ? LONG_MAX : host.refuse_from + 1;
      ty_tensor *result = attempt(rt, run);
      has_refused = host.requests > host.refuse_from;
      host.refuse_until = 0;
      if (result || !has_refused) assert_same_bits(result, expected);
      if (nth == 0) assert_null(result);
      ty_tensor_release(result);
      ty_device_trim(ty_device_at(rt, 0));
      assert_int_equal(blocks, host.blocks);
    }
  }
}

#define FAIL_AT(at, ...) (print_error(__VA_ARGS__), _fail((at).file, (at).line))

void check_status(place at, ty_status actual, ty_status expected, const char *words) {
  if (actual != expected || !strstr(ty_error_message(), words))
    FAIL_AT(at, "expected %s \"%s\", got %s \"%s\"\n", ty_status_name(expected), words, ty_status_name(actual),
            ty_error_message());
}

/* A tensor's values on the host; the caller releases `holder`. */
typedef struct elements {
  ty_tensor *holder;
  ty_dtype dtype;
  int64_t count;
  const void *data;
} elements;

static elements elements_of(place at, ty_runtime *rt, ty_tensor *tensor) {
  elements all = {NULL, ty_tensor_dtype(tensor), ty_shape_count(ty_tensor_shape(tensor)), NULL};
  if (!tensor) FAIL_AT(at, "no tensor: %s\n", ty_error_message());
  check_status(at, ty_tensor_resolve(rt, &all.holder, tensor, &all.data), TY_OK, "");
  return all;
}

static double element(const elements *all, int64_t index) {
  return ty_number_real(ty_number_load(all->dtype, (const char *)all->data + index * ty_dtype_size(all->dtype)));
}

static void check_element(place at, int64_t index, double actual, double expected, double tolerance) {
  if (actual == expected || (isnan(actual) && isnan(expected))) return;
  if (!isfinite(expected) || !(fabs(actual - expected) <= tolerance * fmax(1, fabs(expected))))
    FAIL_AT(at, "element %ld is %.9g, not %.9g\n", (long)index, actual, expected);
}

void check_values(place at, ty_runtime *rt, ty_tensor *tensor, const double *expected, int count) {
  elements all = elements_of(at, rt, tensor);
  _assert_int_equal(all.count, count, at.file, at.line);
  for (int i = 0; i < count; i++) check_element(at, i, element(&all, i), expected[i], 1e-5);
  ty_tensor_release(all.holder);
}

void check_alike(place at, ty_runtime *rt, ty_tensor *actual, ty_tensor *expected, double tolerance) {
  elements a = elements_of(at, rt, actual), b = elements_of(at, rt, expected);
  _assert_int_equal(a.dtype, b.dtype, at.file, at.line);
  _assert_string_equal(ty_shape_text(ty_tensor_shape(actual)).chars, ty_shape_text(ty_tensor_shape(expected)).chars,
                       at.file, at.line);
  for (int64_t i = 0; i < a.count; i++) check_element(at, i, element(&a, i), element(&b, i), tolerance);
  if (tolerance == 0) _assert_memory_equal(a.data, b.data, a.count * ty_dtype_size(a.dtype), at.file, at.line);
  ty_tensor_release(a.holder);
  ty_tensor_release(b.holder);
}
