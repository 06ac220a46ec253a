/* PNG and JPEG, through stb. Pixels are rows of interleaved channels. A failure gives nil and its cause. */
#include "image.h"

#include <limits.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

/* stb's writer counts in int, and doubles its buffers. */
enum { MOST_BYTES_TO_WRITE = 1 << 29 };

static int fail(lua_State *L, const char *cause) {
  lua_pushnil(L);
  lua_pushstring(L, cause && *cause ? cause : "damaged");
  return 2;
}

static const stbi_uc *check_file(lua_State *L, int *size) {
  size_t length;
  const char *bytes = luaL_checklstring(L, 1, &length);
  *size = length < INT_MAX ? (int)length : INT_MAX;
  return (const stbi_uc *)bytes;
}

/* measure(bytes): the height and the width, from the header alone. */
static int measure(lua_State *L) {
  int size, width, height;
  const stbi_uc *bytes = check_file(L, &size);
  if (!stbi_info_from_memory(bytes, size, &width, &height, NULL)) return fail(L, NULL);
  lua_pushinteger(L, height);
  lua_pushinteger(L, width);
  return 2;
}

static int push_bytes(lua_State *L) {
  lua_pushlstring(L, lua_touserdata(L, 1), (size_t)lua_tointeger(L, 2));
  return 1;
}

/* Pushes a copy of stb's bytes and true, or else an error, to raise once they are freed, and false. */
static void push_copy(void *L, void *bytes, int size) {
  lua_pushcfunction(L, push_bytes);
  lua_pushlightuserdata(L, bytes);
  lua_pushinteger(L, size);
  lua_pushboolean(L, lua_pcall(L, 2, 1, 0) == LUA_OK);
}

static int return_copy(lua_State *L) {
  bool is_copied = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_copied ? 1 : lua_error(L);
}

/* decode(bytes, channels): the pixels. */
static int decode(lua_State *L) {
  int size, width, height, stored, channels = (int)luaL_checkinteger(L, 2);
  const stbi_uc *bytes = check_file(L, &size);
  stbi_uc *pixels = stbi_load_from_memory(bytes, size, &width, &height, &stored, channels);
  if (!pixels) return fail(L, stbi_failure_reason());
  push_copy(L, pixels, width * height * channels); /* stb refuses more than an int counts */
  stbi_image_free(pixels);
  return return_copy(L);
}

/* encode_png(pixels, height, width, channels): the bytes of the file, which stb hands over in one piece. */
static int encode_png(lua_State *L) {
  size_t size;
  const char *pixels = luaL_checklstring(L, 1, &size);
  int height = (int)luaL_checkinteger(L, 2), width = (int)luaL_checkinteger(L, 3),
      channels = (int)luaL_checkinteger(L, 4);
  if (size > MOST_BYTES_TO_WRITE) return fail(L, "the image is larger than 512 MiB");
  luaL_argcheck(L, size == (size_t)height * (size_t)width * (size_t)channels, 1, "not of that shape");
  if (!stbi_write_png_to_func(push_copy, L, width, height, channels, pixels, 0)) return fail(L, "out of memory");
  return return_copy(L);
}

__attribute__((visibility("default"))) int luaopen_tycho_image(lua_State *L);

int luaopen_tycho_image(lua_State *L) {
  static const luaL_Reg functions[] = {{"measure", measure},
                                       {"decode", decode},
                                       {"encode_png", encode_png},
                                       {"resample", ty_image_resample},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
