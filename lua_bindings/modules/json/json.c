/* tycho_json: JSON text as Lua values. */
#include "host_limits.h"
#include "tycho_plugin.h"

#include <jansson.h>
#include <string.h>

#define EXACT_INTEGERS 0x1p53

static void push_value(lua_State *L, json_t *value);

/* Every number is parsed as a real, since Hugging Face's files hold integers of 31 digits. */
static void push_number(lua_State *L, double number) {
  if (number >= -EXACT_INTEGERS && number <= EXACT_INTEGERS && number == (double)(lua_Integer)number)
    lua_pushinteger(L, (lua_Integer)number);
  else lua_pushnumber(L, number);
}

static void push_array(lua_State *L, json_t *array) {
  lua_createtable(L, (int)json_array_size(array), 0);
  for (size_t i = 0; i < json_array_size(array); i++) {
    ty_watch_turn(L, i + 1);
    push_value(L, json_array_get(array, i));
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}

static void push_object(lua_State *L, json_t *object) {
  const char *key;
  json_t *member;
  size_t count = 0;
  lua_createtable(L, 0, (int)json_object_size(object));
  json_object_foreach(object, key, member) {
    ty_watch_turn(L, ++count);
    if (json_is_null(member)) continue;
    push_value(L, member);
    lua_setfield(L, -2, key);
  }
}

/* Jansson limits the depth. */
static void push_value(lua_State *L, json_t *value) {
  luaL_checkstack(L, 2, "JSON is nested too deeply");
  switch (json_typeof(value)) {
  case JSON_OBJECT: push_object(L, value); break;
  case JSON_ARRAY: push_array(L, value); break;
  case JSON_STRING: lua_pushlstring(L, json_string_value(value), json_string_length(value)); break;
  case JSON_NULL: lua_pushlightuserdata(L, NULL); break;
  case JSON_TRUE:
  case JSON_FALSE: lua_pushboolean(L, json_is_true(value)); break;
  default: push_number(L, json_number_value(value));
  }
}

static int convert(lua_State *L) {
  push_value(L, lua_touserdata(L, 1));
  return 1;
}

static size_t room_to_parse(lua_State *L, const char *text, size_t size) {
  enum { BYTES_A_TURN = 1024 };
  size_t room = TY_JSON_VALUE_ROOM;
  for (size_t done = 0; done < size; done += BYTES_A_TURN) {
    ty_watch_turn(L, done / BYTES_A_TURN);
    room += ty_json_room(text + done, size - done < BYTES_A_TURN ? size - done : BYTES_A_TURN);
  }
  return room;
}

typedef struct source {
  const char *text;
  size_t left;
  const ty_watch *watch;
  const char *stopped;
} source;

static size_t give_text(void *into, size_t room, void *context) {
  source *from = context;
  if (!from->stopped) from->stopped = ty_watch_ask(from->watch);
  size_t size = from->stopped ? 0 : from->left < room ? from->left : room;
  memcpy(into, from->text, size);
  from->text += size, from->left -= size;
  return size;
}

/* decode(text): the value, or nil and what is wrong. */
static int decode(lua_State *L) {
  source from = {.watch = ty_watch_of(L)};
  from.text = luaL_checklstring(L, 1, &from.left);
  lua_pushcfunction(L, convert);
  ty_lua_heap heap = ty_lua_heap_of(L);
  void *room = ty_lua_heap_reserve(L, &heap, room_to_parse(L, from.text, from.left));
  json_error_t error;
  json_t *root =
      json_load_callback(give_text, &from, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
  lua_pushlightuserdata(L, root);
  int status = root && !from.stopped ? lua_pcall(L, 1, 1, 0) : LUA_OK;
  json_decref(root);
  ty_lua_heap_resize(&heap, room, 0);
  if (from.stopped) return luaL_error(L, "%s", from.stopped);
  if (root) return status == LUA_OK ? 1 : lua_error(L);
  lua_pushnil(L);
  lua_pushfstring(L, "line %d, column %d: %s", error.line, error.column, error.text);
  return 2;
}

__attribute__((visibility("default"))) int luaopen_tycho_json(lua_State *L);

int luaopen_tycho_json(lua_State *L) {
  lua_newtable(L);
  lua_pushcfunction(L, decode);
  lua_setfield(L, -2, "decode");
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
  return 1;
}
