/* What the binding's C needs on LuaJIT; the build puts it before each file. lua-compat-5.3 supplies Lua 5.3's API,
 * and this mends the parts of that which would give a wrong answer.
 *
 * Every number is a double, so an integer is a whole number up to 2^53. A larger one may have been rounded already. */
#ifndef TY_LUA_COMPAT_LUAJIT_H
#define TY_LUA_COMPAT_LUAJIT_H

#include <compat-5.3.h>
#include <math.h>

#define TY_LUA_MOST_EXACT (1LL << 53)

static inline lua_Integer ty_luajit_to_integer(lua_State *L, int index, int *is_integer) {
  lua_Number number = lua_tonumber(L, index);
  int is_exact = lua_isnumber(L, index) && fabs(number) <= TY_LUA_MOST_EXACT && number == (lua_Integer)number;
  if (is_integer) *is_integer = is_exact;
  return is_exact ? (lua_Integer)number : 0;
}

/* -0 stays a float, which keeps its sign. */
static inline int ty_luajit_is_integer(lua_State *L, int index) {
  int is_integer = 0;
  if (lua_type(L, index) != LUA_TNUMBER) return 0;
  return ty_luajit_to_integer(L, index, &is_integer) || (is_integer && !signbit(lua_tonumber(L, index)));
}

/* LuaJIT's own truncates. */
static inline lua_Integer ty_luajit_check_integer(lua_State *L, int index) {
  int is_integer = 0;
  lua_Integer integer = ty_luajit_to_integer(L, index, &is_integer);
  luaL_checknumber(L, index);
  luaL_argcheck(L, is_integer, index, "number has no integer representation");
  return integer;
}

/* lua_objlen turns a number into a string. */
static inline size_t ty_luajit_raw_length(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TNUMBER ? 0 : lua_objlen(L, index);
}

#undef lua_tointegerx
#undef lua_isinteger
#undef lua_rawlen
#define lua_tointegerx ty_luajit_to_integer
#define lua_isinteger ty_luajit_is_integer
#define lua_rawlen ty_luajit_raw_length
#define luaL_checkinteger ty_luajit_check_integer
#define luaL_optinteger(L, index, otherwise) luaL_opt(L, luaL_checkinteger, index, otherwise)

#endif
