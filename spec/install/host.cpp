// A host in C++, for scripts/check-install. It uses each of the headers' macros, and then runs a script: host SCRIPT.
#include "tycho_lua.h"
#include "tycho_plugin.h"

#include <cstdio>
#include <lua.hpp>

// libtycho.a has a function of this name, from protobuf-c. So may a host that reads ONNX files itself.
extern "C" void onnx__model_proto__init() {}

// Ten times the sums of the columns of [[1, 2], [3, 4]], with a half added, and then the 1 of a second term.
static ty_status compute(ty_runtime *rt, float (&sums)[2]) {
  const float values[] = {1, 2, 3, 4};
  size_t rows = 2;
  ty_tensor *x = nullptr, *one = nullptr;
  ty_variable *variable = nullptr;
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_scope_check(s, ty_tensor_from_bytes(rt, &x, TY_FLOAT32, TY_SHAPE(rows, 2), values, sizeof values));
  ty_scope_check(s, ty_tensor_from_bytes(rt, &one, TY_FLOAT32, TY_SCALAR_SHAPE, values, sizeof *values));
  if (ty_scope_adopt(s, one)) ty_scope_check(s, ty_variable_new(rt, &variable, one));

  x = ty_apply(s, "einsum", TY_IN(ty_scope_adopt(s, x)), TY_WITH(TY_TEXT("equation", "ij->ij")));
  x = ty_apply(s, "sum", TY_IN(x), TY_WITH(TY_INTS("axes", 0), TY_INT("keepdims", 1), TY_DEVICE(ty_device_at(rt, 0))));
  x = ty_apply(s, "mul", TY_IN(x, ty_scope_number(s, TY_INTEGER(10))), TY_NONE);
  x = ty_apply(s, "add", TY_IN(x, ty_scope_number(s, TY_REAL(0.5))), TY_NONE);
  ty_tensor *term = ty_apply(s, "read", TY_NONE, TY_WITH(TY_VARIABLE(variable)));
  x = ty_apply(s, "add", TY_IN(x, ty_apply(s, "norm", TY_IN(term), TY_WITH(TY_FLOAT("p", 1)))), TY_NONE);
  if (x) ty_scope_check(s, ty_tensor_read(rt, x, sums, sizeof sums));
  ty_variable_release(variable);
  return ty_scope_close(s, nullptr, nullptr);
}

static ty_status run(lua_State *L, const char *script) {
  float sums[2];
  TY_TRY(ty_lua_open(L, nullptr));
  TY_TRY(compute(ty_lua_runtime(L), sums));
  if (sums[0] != 41.5F || sums[1] != 61.5F) return ty_fail(TY_INTERNAL, "the sums are %g and %g", sums[0], sums[1]);
  return luaL_dofile(L, script) ? ty_fail(TY_INTERNAL, "%s", lua_tostring(L, -1)) : TY_OK;
}

int main(int, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  ty_status status = run(L, argv[1]);
  if (status != TY_OK) std::fprintf(stderr, "%s\n", ty_error_message());
  lua_close(L);
  return status != TY_OK;
}
