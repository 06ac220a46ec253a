/* Whether someone is watching, which Lua's own library cannot tell. */
#include "binding.h"

#include <unistd.h>

/* Of the standard error stream, where progress goes. */
static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty(STDERR_FILENO));
  return 1;
}

const luaL_Reg ty_lua_terminal_functions[] = {{"is_terminal", is_terminal}, {NULL, NULL}};
