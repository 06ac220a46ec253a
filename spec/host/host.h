/* What the specs of hosts share. */
#ifndef SPEC_HOST_H
#define SPEC_HOST_H

#include "spec.h"
#include "tycho_lua.h"

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

/* A state with every standard library, no search path and Tycho open, with the global `ty`. The caller closes it. */
lua_State *open_state(ty_runtime *rt, bool sandbox);

/* Runs a script and keeps its results. With `words` it must instead raise an error that has them. */
void check_script(place at, lua_State *L, const char *script, const char *words);
#define assert_runs(L, script) check_script(HERE, L, script, NULL)
#define assert_raises(L, words, script) check_script(HERE, L, script, words)

#endif
