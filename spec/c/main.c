/* c_specs runs every spec; c_specs --list prints each one's file and promise; c_specs N runs the Nth of that list. */
#include "spec.h"

#include <stdio.h>

enum { MAX_SPECS = 512 };

static struct spec {
  const char *file, *promise;
  spec_body *body;
} specs[MAX_SPECS];
static int spec_count;

void add_spec(const char *file, const char *promise, spec_body *body) {
  if (spec_count == MAX_SPECS) abort();
  specs[spec_count++] = (struct spec){file, promise, body};
}

static void run_spec(void **state) {
  const struct spec *spec = *state;
  host = (ledger){0};
  ty_allocator allocator = allocator_on(&host);
  ty_runtime *rt;
  assert_ok(ty_runtime_new(&rt, &allocator));
  ty_scope scope;
  ty_scope_open(&scope, rt);
  spec->body(rt, &scope);
  assert_ok(ty_scope_close(&scope, NULL, NULL));
  ty_runtime_release(rt);
  assert_int_equal(0, host.blocks);
  assert_int_equal(0, host.bytes);
}

int main(int argc, char **argv) {
  if (argc == 2 && strcmp(argv[1], "--list") == 0) {
    for (int i = 0; i < spec_count; i++) printf("%s\t%s\n", specs[i].file, specs[i].promise);
    return 0;
  }
  static struct CMUnitTest tests[MAX_SPECS];
  size_t count = 0;
  for (int i = 0; i < spec_count; i++)
    if (argc == 1 || strtol(argv[1], NULL, 10) == i + 1)
      tests[count++] = (struct CMUnitTest){specs[i].promise, run_spec, .initial_state = &specs[i]};
  if (count) return _cmocka_run_group_tests("tycho", tests, count, NULL, NULL) != 0;
  fprintf(stderr, "usage: c_specs [--list | a number from 1 to %d]\n", spec_count);
  return 2;
}
