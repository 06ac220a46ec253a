/* A userdata that owns one engine object. The package's Lua tables hold these, but any script can get at them. */
#include "module.h"

static const char metatable_name[] = "tycho.box";

void ty_box_empty(ty_box *box) {
  ty_box held = *box;
  if (!held.link.next) return;
  *box = (ty_box){.kind = held.kind};
  ty_link_remove(held.link);
  if (held.object) held.kind->release(held.object);
}

static int finalize(lua_State *L) {
  ty_box *box = ty_lua_cell(L, 1);
  if (box->is_reprieved) {
    box->is_reprieved = false;
    if (lua_getmetatable(L, 1)) lua_setmetatable(L, 1); /* so that it is finalized again */
    return 0;
  }
  ty_box_empty(box);
  ty_lua_detach_cell(lua_touserdata(L, 1));
  ty_lua_return_cell(ty_lua_of(L), box);
  return 0;
}

void ty_lua_prepare_boxes(lua_State *L) {
  luaL_newmetatable(L, metatable_name);
  ty_lua_push_function(L, finalize, 0);
  lua_setfield(L, -2, "__gc");
  lua_pushboolean(L, false);
  lua_setfield(L, -2, "__metatable");
  lua_newtable(L);
  lua_newtable(L);
  lua_pushliteral(L, "v");
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &ty_lua_of(L)->boxes);
  lua_pop(L, 1);
}

ty_box *ty_lua_push_box(lua_State *L, const ty_box_kind *kind) {
  ty_lua *lua = ty_lua_of(L);
  ty_box *box = ty_lua_push_cell(lua, L);
  *box = (ty_box){.kind = kind};
  luaL_setmetatable(L, metatable_name);
  ty_link_insert(&lua->boxes, &box->link);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &lua->boxes);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, box);
  lua_pop(L, 1);
  return box;
}

/* Another finalizer may have handed a script a box whose own is still to come. Such a box has left the weak table. */
void *ty_lua_use_box(lua_State *L, int index) {
  ty_box *box = ty_lua_cell(L, index);
  if (!box->object) return NULL;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &ty_lua_of(L)->boxes);
  box->is_reprieved = lua_rawgetp(L, -1, box) == LUA_TNIL;
  lua_pop(L, 2);
  return box->object;
}

ty_box *ty_lua_check_box(lua_State *L, int index, const ty_box_kind *kind) {
  ty_box *box = luaL_testudata(L, index, metatable_name) ? ty_lua_cell(L, index) : NULL;
  if (!box || (box->kind && box->kind != kind)) ty_lua_check(L, TY_INVALID("expected a %s", kind->name));
  return box;
}

void *ty_lua_unbox(lua_State *L, int index, const ty_box_kind *kind) {
  ty_lua_check_box(L, index, kind);
  void *object = ty_lua_use_box(L, index);
  if (!object) ty_lua_check(L, TY_INVALID("the %s is closed", kind->name));
  return object;
}

static void release_text(void *text) { ty_text_free(text); }

const ty_box_kind ty_lua_text_kind = {"text", release_text};

int ty_lua_push_text(lua_State *L, ty_status status) {
  ty_lua_check(L, status);
  lua_pushstring(L, *ty_lua_box_content(L, -1));
  return 1;
}
