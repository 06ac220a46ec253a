/* ty_lua_open, with each allocation failing in turn. */
#include "host.h"

#include <limits.h>

static void *reallocate(void *context, void *block, size_t old_size, size_t size) {
  ledger *counts = context;
  long request = size > (block ? old_size : 0) ? counts->requests++ : -1;
  if (request >= counts->refuse_from && request < counts->refuse_until) return NULL;
  if (size) return realloc(block, size);
  free(block);
  return NULL;
}

/* Tells whether anything was refused. Lua asks twice before it gives up. */
static bool open_starved(ty_runtime *rt, bool starves_lua, long nth, bool onward) {
  ledger for_lua = {0}, *counts = starves_lua ? &for_lua : &host;
  lua_State *L = lua_newstate(reallocate, &for_lua);
  luaL_openlibs(L);
  counts->refuse_from = counts->requests + nth;
  counts->refuse_until = onward ? LONG_MAX : counts->refuse_from + 1 + starves_lua;
  ty_lua_options options = {rt, .sandbox = true};
  ty_status status = ty_lua_open(L, &options);
  bool has_refused = counts->requests > counts->refuse_from;
  counts->refuse_until = 0;
  assert_int_equal(0, lua_gettop(L));
  if (status != TY_OK) assert_status(TY_OUT_OF_MEMORY, "out of memory", status);
  if (status != TY_OK) assert_true(has_refused);
  else assert_runs(L, "assert(require 'tycho'.ones { 3 }:sum():item() == 3)");
  lua_close(L);
  return has_refused;
}

/* Most of Lua's allocations are its parser's, so past the first only some are tried unless TYCHO_SEEDS asks for more.
 */
SPEC("opening gives a clean error and leaks nothing, whichever allocation fails") {
  enum { TRIED_WHOLE = 100, STRIDE = 29 };
  for (int mode = 0; mode < 4; mode++) {
    long nth = 0;
    while (open_starved(rt, mode & 1, nth, mode & 2)) nth += nth < TRIED_WHOLE || getenv("TYCHO_SEEDS") ? 1 : STRIDE;
    if (mode & 1) assert_true(nth > TRIED_WHOLE);
  }
}
