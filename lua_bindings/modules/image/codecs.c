/* PNG and JPEG, through stb. Pixels are rows of interleaved channels. A failure gives nil and its cause. */
#include "image.h"

#include <errno.h>
#include <limits.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* stb's writer counts in int, and doubles its buffers. */
enum { MOST_BYTES_TO_WRITE = 1 << 29, PERMISSIONS = 0777 };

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

/* decode(bytes, channels): the pixels. */
static int decode(lua_State *L) {
  int size, width, height, stored, channels = (int)luaL_checkinteger(L, 2);
  const stbi_uc *bytes = check_file(L, &size);
  stbi_uc *pixels = stbi_load_from_memory(bytes, size, &width, &height, &stored, channels);
  if (!pixels) return fail(L, stbi_failure_reason());
  lua_pushcfunction(L, push_bytes);
  lua_pushlightuserdata(L, pixels);
  lua_pushinteger(L, (lua_Integer)width * height * channels);
  int status = lua_pcall(L, 2, 1, 0);
  stbi_image_free(pixels);
  return status == LUA_OK ? 1 : lua_error(L);
}

typedef struct draft {
  char path[PATH_MAX];
  FILE *file;
} draft;

static bool open_draft(draft *d, const char *target) {
  static atomic_uint drafts;
  const char *slash = strrchr(target, '/');
  int folder = slash ? (int)(slash + 1 - target) : 0;
  do {
    int length = snprintf(d->path, sizeof d->path, "%.*s.tycho-%ld-%u.png.tmp", folder, target, (long)getpid(),
                          atomic_fetch_add(&drafts, 1));
    if (length >= PATH_MAX) return errno = ENAMETOOLONG, false;
    d->file = fopen(d->path, "wbxe");
  } while (!d->file && errno == EEXIST);
  return d->file != NULL;
}

static void write_to_draft(void *file, void *bytes, int size) { (void)fwrite(bytes, 1, (size_t)size, file); }

/* Puts the draft in the target's place, or else removes it. Gives 0 or an errno. */
static int close_draft(draft *d, const char *target, bool is_encoded) {
  int problem = is_encoded ? 0 : ENOMEM;
  if (!problem && (ferror(d->file) || fflush(d->file) != 0 || fsync(fileno(d->file)) != 0)) problem = errno;
  if (fclose(d->file) != 0 && !problem) problem = errno;
  if (!problem && rename(d->path, target) != 0) problem = errno;
  if (problem) unlink(d->path);
  return problem;
}

/* save_png(path, pixels, height, width, channels): a reader finds the old file or the new, never part of one. */
static int save_png(lua_State *L) {
  size_t size;
  const char *path = luaL_checkstring(L, 1), *pixels = luaL_checklstring(L, 2, &size);
  int height = (int)luaL_checkinteger(L, 3), width = (int)luaL_checkinteger(L, 4),
      channels = (int)luaL_checkinteger(L, 5);
  if (size > MOST_BYTES_TO_WRITE) return fail(L, "the image is larger than 512 MiB");
  luaL_argcheck(L, size == (size_t)height * (size_t)width * (size_t)channels, 2, "not of that shape");
  char resolved[PATH_MAX];
  const char *target = realpath(path, resolved) ? resolved : path;
  struct stat old;
  bool replaces = stat(target, &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) return fail(L, "not a regular file");
  draft d;
  if ((replaces && access(target, W_OK) != 0) || !open_draft(&d, target)) return fail(L, strerror(errno));
  if (replaces) fchmod(fileno(d.file), old.st_mode & PERMISSIONS);
  int problem =
      close_draft(&d, target, stbi_write_png_to_func(write_to_draft, d.file, width, height, channels, pixels, 0));
  if (problem) return fail(L, strerror(problem));
  lua_pushboolean(L, true);
  return 1;
}

__attribute__((visibility("default"))) int luaopen_tycho_image(lua_State *L);

int luaopen_tycho_image(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"measure", measure}, {"decode", decode}, {"save_png", save_png}, {"resample", ty_image_resample}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
