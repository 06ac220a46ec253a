/* What each file gives module.c to put together: functions for tycho_core, metamethods, and work for the two ends of a
 * state's life. */
#ifndef TY_LUA_MODULE_H
#define TY_LUA_MODULE_H

#include "binding.h"

extern const luaL_Reg ty_lua_handle_functions[], ty_lua_value_functions[], ty_lua_gradient_functions[],
    ty_lua_runtime_functions[], ty_lua_system_functions[], ty_lua_graph_functions[], ty_lua_graph_file_functions[],
    ty_lua_control_functions[], ty_lua_session_functions[], ty_lua_compile_functions[], ty_lua_file_functions[],
    ty_lua_device_functions[], ty_lua_library_functions[];

int ty_lua_describe_ops(lua_State *L);

int ty_lua_finalize(lua_State *L);
int ty_lua_free(lua_State *L);
int ty_lua_length(lua_State *L);
int ty_lua_is_same(lua_State *L);
int ty_lua_index(lua_State *L);
int ty_lua_new_index(lua_State *L);

/* Adds the arithmetic metamethods to the table at the top of the stack. */
void ty_lua_add_operators(lua_State *L);

/* Gives a new runtime the settings of a script. */
ty_status ty_lua_set_defaults(ty_runtime *rt);

void ty_lua_prepare_boxes(lua_State *L);
void ty_lua_prepare_callbacks(lua_State *L);

/* Cuts off the gradient rules of graphs that a host still has, and tells whether there were any. */
bool ty_lua_detach_rules(ty_lua *lua);

#endif
