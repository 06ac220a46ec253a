/* The module, and writing PNG through stb. Pixels are rows of interleaved channels. A failure gives nil and its cause.
 */
#include "image.h"

#include <stb/stb_image_write.h>

/* stb's writer counts in int, and doubles its buffers. */
enum { MOST_BYTES_TO_WRITE = 1 << 29, COPIES_TO_WRITE = 6, HASH_ROOM = 3 << 20 };

int ty_image_fail(lua_State *L, const char *cause) {
  lua_pushnil(L);
  lua_pushstring(L, cause && *cause ? cause : "damaged");
  return 2;
}

static int push_bytes(lua_State *L) {
  lua_pushlstring(L, lua_touserdata(L, 1), (size_t)lua_tointeger(L, 2));
  return 1;
}

void ty_image_push_copy(void *L, void *bytes, int size) {
  lua_pushcfunction(L, push_bytes);
  lua_pushlightuserdata(L, bytes);
  lua_pushinteger(L, size);
  lua_pushboolean(L, lua_pcall(L, 2, 1, 0) == LUA_OK);
}

int ty_image_return_copy(lua_State *L) {
  bool is_copied = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_copied ? 1 : lua_error(L);
}

static int check_range(lua_State *L, int index, lua_Integer most) {
  lua_Integer number = luaL_checkinteger(L, index);
  luaL_argcheck(L, number >= 1 && number <= most, index, "out of range");
  return (int)number;
}

/* encode_png(pixels, height, width, channels): the bytes of the file, which stb hands over in one piece. */
static int encode_png(lua_State *L) {
  size_t size;
  const char *pixels = luaL_checklstring(L, 1, &size);
  int height = check_range(L, 2, INT_MAX), width = check_range(L, 3, INT_MAX), channels = check_range(L, 4, 4);
  if (size > MOST_BYTES_TO_WRITE) return ty_image_fail(L, "the image is larger than 512 MiB");
  luaL_argcheck(L, size == (size_t)height * (size_t)width * (size_t)channels, 1, "not of that shape");
  ty_lua_heap heap = ty_lua_heap_of(L);
  void *room = ty_lua_heap_reserve(L, &heap, COPIES_TO_WRITE * (size + (size_t)height) + HASH_ROOM);
  bool is_written = stbi_write_png_to_func(ty_image_push_copy, L, width, height, channels, pixels, 0);
  ty_lua_heap_resize(&heap, room, 0);
  if (!is_written) return ty_image_fail(L, "out of memory");
  return ty_image_return_copy(L);
}

__attribute__((visibility("default"))) int luaopen_tycho_image(lua_State *L);

int luaopen_tycho_image(lua_State *L) {
  static const luaL_Reg functions[] = {{"measure", ty_image_measure},
                                       {"decode", ty_image_decode},
                                       {"encode_png", encode_png},
                                       {"resample", ty_image_resample},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
