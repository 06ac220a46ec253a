/* Tycho's API for a host that has a Lua state. It is in libtycho_lua, which has the Lua package built in.
 *
 * Functions that return no status raise Lua errors, as Lua's own do, so they belong in a C function or under
 * lua_pcall. They also work on a state that has loaded Tycho from files. Include Lua's headers yourself. */
#ifndef TYCHO_LUA_H
#define TYCHO_LUA_H

#include "tycho.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

/* All zero, like a null pointer to the whole, is what `require "tycho"` gives from files. */
typedef struct ty_lua_options {
  /* The state keeps it until it closes. Its threads and memory limit, as the host last set them, are the most that
   * scripts can have. If it is null the state makes one, whose limits bind only a sandbox's scripts. */
  ty_runtime *runtime;

  /* Nothing of Tycho's reaches files, processes, the network or native libraries, or decodes images. That includes the
   * GPU plug-in, for the whole runtime, unless the host has already asked for a GPU. */
  bool sandbox;
} ty_lua_options;

/* Makes `require` find "tycho" and its modules with no files, and defines that function if the state has none. The
 * state needs the base, string, table and math libraries. No global is set otherwise. */
TY_API ty_status ty_lua_open(struct lua_State *L, const ty_lua_options *options);

/* The state's runtime, or null if Tycho is not open there. */
TY_API ty_runtime *ty_lua_runtime(struct lua_State *L);

/* Each gives the state a reference of its own. A tensor in host memory may come from any runtime, but a variable
 * only from the state's. */
TY_API void ty_lua_push_tensor(struct lua_State *L, ty_tensor *tensor);
TY_API void ty_lua_push_variable(struct lua_State *L, ty_variable *variable);

/* Pushes a variable on the host's row-major memory, as ty_variable_wrap makes one. The caller must hand the result to
 * ty_lua_revoke before the memory goes. */
TY_API ty_variable *ty_lua_lend(struct lua_State *L, ty_dtype dtype, const ty_shape *shape, void *data, size_t size,
                                ty_access access);

/* Takes the memory back and releases the loan, before or after the state closes. As with ty_variable_revoke, it fails
 * and does neither while an op is using the memory. */
TY_API ty_status ty_lua_revoke(ty_variable *loan);

/* The tensor for any operand: a tensor, a variable's present value, a number or nested tables. Like luaL_checklstring
 * it changes the value at `index`, and the result is good for as long as that stays on the stack. */
TY_API ty_tensor *ty_lua_check_tensor(struct lua_State *L, int index);

/* The same as row-major elements in host memory, from any device. The operand must have the dtype, unless it is Lua
 * numbers, and agree with *shape, in which the rank and any length may be TY_UNKNOWN; those are filled in. */
TY_API const void *ty_lua_check_data(struct lua_State *L, int index, ty_dtype dtype, ty_shape *shape);

/* The variable at `index`, on the same terms. */
TY_API ty_variable *ty_lua_check_variable(struct lua_State *L, int index);

#ifdef __cplusplus
}
#endif
#endif
