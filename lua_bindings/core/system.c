/* What the package's Lua modules need of the system, and Lua's own library lacks. Those that can fail give what went
 * wrong, or nothing, and the module raises. */
#include "module.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int report(lua_State *L, ty_status status) {
  if (status == TY_OK) return 0;
  lua_pushstring(L, ty_error_message());
  return 1;
}

/* save_bytes(path, bytes) */
static int save_bytes(lua_State *L) {
  size_t size;
  const char *path, *bytes = luaL_checklstring(L, 2, &size);
  ty_lua_check(L, ty_lua_path(ty_lua_of(L), L, 1, &path));
  return report(L, ty_save_bytes(ty_lua_of(L)->runtime, path, bytes, size));
}

static ty_status make_each_folder(const char *path) {
  char part[PATH_MAX];
  size_t length = strlen(path);
  if (length >= sizeof part) return TY_INVALID("the path is too long");
  for (size_t end = 1; end <= length; end++) {
    if (path[end] && path[end] != '/') continue;
    snprintf(part, sizeof part, "%.*s", (int)end, path);
    if (mkdir(part, ACCESSPERMS) != 0 && errno != EEXIST)
      return ty_fail(TY_FAILED_PRECONDITION, "cannot make %s: %s", part, strerror(errno));
  }
  return TY_OK;
}

static int make_folder(lua_State *L) {
  const char *path;
  ty_lua_check(L, ty_lua_path(ty_lua_of(L), L, 1, &path));
  return report(L, make_each_folder(path));
}

/* Of the standard error stream, where progress goes. */
static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty(STDERR_FILENO));
  return 1;
}

const luaL_Reg ty_lua_system_functions[] = {
    {"save_bytes", save_bytes}, {"make_folder", make_folder}, {"is_terminal", is_terminal}, {NULL, NULL}};
