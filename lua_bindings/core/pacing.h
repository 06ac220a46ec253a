/* When the binding asks Lua's collector to work. */
#ifndef TY_LUA_PACING_H
#define TY_LUA_PACING_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct ty_lua ty_lua;

typedef struct ty_amount {
  size_t handles, bytes;
} ty_amount;

typedef enum ty_collector { TY_INCREMENTAL, TY_GENERATIONAL } ty_collector;

typedef struct ty_pacing {
  size_t handles, handle_limit, unchecked_bytes;
  ty_amount allowance, settled, at_last_look; /* the second is from when the whole heap was last collected */
  bool is_heap_large;
  bool has_cycle_ended;   /* since then, whoever drove it */
  ty_collector collector; /* as last seen */
  double next_young_collection, last_young_seconds;
  size_t steps, steps_per_cycle;
  size_t cell_bytes; /* part of the Lua heap, but no work for the collector */
} ty_pacing;

void ty_lua_prepare_pacing(ty_lua *lua, lua_State *L);

/* Both run finalizers, so they come before any pointer is borrowed from a handle. The second is false if the collector
 * may not run. */
void ty_lua_collect_if_due(ty_lua *lua, lua_State *L);
bool ty_lua_collect(ty_lua *lua, lua_State *L);

#endif
