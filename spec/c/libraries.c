/* Op libraries, which are built beside this program. */
#include "spec.h"

#include <limits.h>
#include <stdio.h>

static ty_status load(ty_runtime *rt, const ty_library **out, const char *name) {
  char program[PATH_MAX], path[2 * PATH_MAX];
  assert_non_null(realpath("/proc/self/exe", program));
  *strrchr(program, '/') = 0;
  snprintf(path, sizeof path, "%s/%s.so", program, name);
  return ty_library_load(rt, out, path);
}

static void assert_has_no_fixture(ty_runtime *rt) {
  ty_device *device;
  assert_null(ty_op_find(rt, "fixture_twice"));
  assert_status(TY_NOT_FOUND, "", ty_device_find(rt, &device, "fixture"));
}

SPEC("L1: loading registers a library's ops and devices and lists them, the same each time") {
  const ty_library *library = NULL, *again = NULL;
  assert_ok(load(rt, &library, "fixture_sound"));
  assert_ok(load(rt, &again, "fixture_sound"));
  assert_ptr_equal(library, again);
  assert_int_equal(3, library->op_count);
  assert_string_equal("fixture_last", library->ops[2]);
  assert_int_equal(2, library->device_count);
  assert_string_equal("fixture_spare:0", library->devices[1]);
  ty_device *device;
  assert_ok(ty_device_find(rt, &device, library->devices[0]));
  assert_values(OP("fixture_twice", FLOATS(1, 2)), 2, 4);
}

SPEC("L1: a library belongs to the runtime that loaded it") {
  const ty_library *library;
  ty_runtime *other;
  assert_ok(ty_runtime_new(&other, NULL));
  assert_ok(load(other, &library, "fixture_sound"));
  assert_has_no_fixture(rt);
  ty_runtime_release(other);
  assert_ok(load(rt, &library, "fixture_sound"));
  assert_values(OP("fixture_twice", FLOATS(3)), 6);
}

SPEC("L2: a missing file, another version or a name in use registers nothing") {
  const ty_library *library = NULL;
  assert_status(TY_NOT_FOUND, "absent.so", load(rt, &library, "absent"));
  assert_invalid("not an op library", load(rt, &library, "fixture_nameless"));
  assert_status(TY_FAILED_PRECONDITION, "version 1000", load(rt, &library, "fixture_future"));
  assert_status(TY_ALREADY_EXISTS, "'add'", load(rt, &library, "fixture_with_add"));
  assert_status(TY_ALREADY_EXISTS, "'cpu:0'", load(rt, &library, "fixture_with_cpu"));
  assert_invalid("ops are missing", ty_library_add(rt, &library, &(ty_library_def){TY_PLUGIN_VERSION, .op_count = 1}));
  assert_null(library);
  assert_has_no_fixture(rt);
  assert_ok(load(rt, &library, "fixture_sound"));
}

SPEC("L2: running out of memory at any point registers nothing") {
  const ty_library *library;
  long refused = 0;
  for (;; refused++) {
    host.refuse_from = host.requests + refused, host.refuse_until = LONG_MAX;
    ty_status status = load(rt, &library, "fixture_sound");
    host.refuse_until = 0;
    if (status == TY_OK) break;
    assert_status(TY_OUT_OF_MEMORY, "", status);
    assert_has_no_fixture(rt);
  }
  assert_true(refused > 3);
}

SPEC("a row's kernels must be whole, and one for each kind of device") {
  const ty_library *library;
  assert_ok(load(rt, &library, "sample_softsign_library"));
  ty_op row = *ty_op_find(rt, "softsign");
  const ty_kernel whole = row.kernels->kernel;
  const struct {
    const char *words;
    const ty_kernel_def *kernels;
    int count;
  } faults[] = {
      {"kernels are missing", NULL, 1},
      {"kind of device", TY_LIST(ty_kernel_def, {NULL, whole})},
      {"kind of device", TY_LIST(ty_kernel_def, {"cpu:0", whole})},
      {"prepare and run", TY_LIST(ty_kernel_def, {"cpu", {.run = whole.run}})},
      {"prepare and run", TY_LIST(ty_kernel_def, {"cpu", {.prepare = whole.prepare}})},
      {"two kernels", TY_LIST(ty_kernel_def, {"cpu", whole}, {"cpu", whole})},
  };
  row.name = "faulty";
  for (int i = 0; i < LENGTH(faults); i++) {
    row.kernels = faults[i].kernels, row.kernel_count = faults[i].count;
    assert_invalid(faults[i].words, ty_op_register(rt, &row, 1));
  }
}

static ty_tensor *determinant(ty_scope *s, ty_tensor *x) { return OP("det", x); }

static ty_tensor *solve_and_differentiate(ty_scope *s) {
  ty_tensor *a = SHAPED(FLOATS(2, 1, 1, 3), 2, 2);
  return OP("lstsq", gradient_at(s, determinant, a), OP("solve", a, FLOATS(3, 5)));
}

SPEC("the linear algebra library serves a C host, and leaks nothing whichever allocation fails") {
  const ty_library *library;
  assert_ok(load(rt, &library, "tycho_linalg"));
  assert_values(solve_and_differentiate(s), 0.6, 1);
  fail_each_allocation(rt, s, solve_and_differentiate);
}
