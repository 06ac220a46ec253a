/* A userdata that owns one engine object. Scripts see only the Lua tables that hold these. */
#include "binding.h"

static const char metatable_name[] = "tycho.box";

void ty_box_empty(ty_box *box) {
  ty_box held = *box;
  *box = (ty_box){.kind = held.kind};
  if (held.link.next) ty_link_remove(held.link);
  if (held.object) held.kind->release(held.object);
}

int ty_lua_empty_box(lua_State *L) {
  ty_box_empty(luaL_checkudata(L, 1, metatable_name));
  return 0;
}

ty_box *ty_lua_push_box(lua_State *L, const ty_box_kind *kind) {
  ty_box *box = lua_newuserdata(L, sizeof *box);
  *box = (ty_box){.kind = kind};
  if (luaL_newmetatable(L, metatable_name)) {
    lua_pushcfunction(L, ty_lua_empty_box);
    lua_setfield(L, -2, "__gc");
    lua_pushboolean(L, false);
    lua_setfield(L, -2, "__metatable");
  }
  lua_setmetatable(L, -2);
  ty_link_insert(&ty_lua_of(L)->boxes, &box->link);
  return box;
}

void *ty_lua_unbox(lua_State *L, int index, const ty_box_kind *kind) {
  const ty_box *box = luaL_testudata(L, index, metatable_name);
  if (box && box->kind == kind && box->object) return box->object;
  TY_INVALID(box && box->kind == kind ? "the %s is closed" : "expected a %s", kind->name);
  ty_lua_raise(L);
  return NULL;
}

static void release_text(void *text) { ty_text_free(text); }

const ty_box_kind ty_lua_text_kind = {"text", release_text};

int ty_lua_push_text(lua_State *L, ty_status status) {
  ty_lua_check(L, status);
  lua_pushstring(L, ((const ty_box *)lua_touserdata(L, -1))->object);
  return 1;
}
