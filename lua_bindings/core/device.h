/* Devices written in Lua: what device.c and device_callbacks.c offer. */
#ifndef TY_LUA_DEVICE_H
#define TY_LUA_DEVICE_H

#include "binding.h"

/* While it exists the registry has its callbacks under its address, and it under its object. */
typedef struct ty_scripted {
  ty_link link;
  ty_lua *lua; /* null once the state has closed */
  ty_device *device;
  bool wants_lines, has_release;
  char description[];
} ty_scripted;

/* The places in a device's table of callbacks. */
enum { TY_OBJECT = 1, TY_COPY_TO, TY_COPY_FROM, TY_EXECUTE, TY_SYNCHRONIZE, TY_RELEASE, TY_DELETE };

/* The device whose object is at that index, or null. */
ty_scripted *ty_lua_scripted(lua_State *L, int index);

/* The C definition for the table of callbacks at that index. */
ty_custom_def ty_lua_define_device(lua_State *L, int callbacks);
void ty_lua_prepare_devices(lua_State *L);

/* Fills the empty handle at the top of the stack, or replaces it with a payload that is no tensor. */
void ty_lua_push_payload(lua_State *L, const ty_device *device, const ty_tensor *tensor);

/* For the end of a state: the first closes them all, and the second cuts off those whose tensors a host still has,
 * and tells whether there were any. */
void ty_lua_close_devices(ty_lua *lua, lua_State *L);
bool ty_lua_detach_devices(ty_lua *lua, lua_State *L);

#endif
