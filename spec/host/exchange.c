/* Tensors between a host and its scripts, and between states. */
#include "host.h"

static int sum_rows_of_two(lua_State *L) {
  ty_shape shape = {2, {TY_UNKNOWN, 2}};
  const int32_t *values = ty_lua_check_data(L, 1, TY_INT32, &shape);
  if (lua_isfunction(L, 2)) lua_call(L, 0, 0);
  lua_Integer sum = 0;
  for (int64_t row = 0; row < shape.dims[0]; row++) sum += 10 * values[2 * row] + values[2 * row + 1];
  lua_pushinteger(L, sum);
  return 1;
}

SPEC("a host's function takes row-major data from any operand, on any device") {
  lua_State *L = open_state(rt, true);
  lua_register(L, "sum", sum_rows_of_two);
  assert_runs(L, "x = ty.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, { dtype = 'int32' }):transpose()\n"
                 "assert(sum(x) == 75 and sum(ty.variable(x)) == 75 and sum { { 1, 2 } } == 12)\n"
                 "assert(sum(x:to(ty.register_device('plain', { copy_from = function(self, t)\n"
                 "  return self:unwrap(t) * 2 end }))) == 150)");
  assert_raises(L, "script:1: bad argument #1: the value is int32 [2, 3], but must be int32 [-1, 2]",
                "sum(x:transpose())");
  assert_raises(L, "the value is float32 [3, 2], but must be int32", "sum(x:astype 'float32')");
  assert_raises(L, "must be a tensor", "sum 'text'");
  assert_raises(L, "value expected", "sum()");
  assert_runs(L, "local y = x:clone(); assert(sum(y, function() y:free(); ty.trim(); collectgarbage() end) == 75)");
  assert_raises(L, "freed", "x:free(); sum(x)");
  lua_close(L);
}

static int echo_variable(lua_State *L) {
  ty_lua_push_variable(L, ty_lua_check_variable(L, 1));
  return 1;
}

static int push_null(lua_State *L) {
  ty_lua_push_tensor(L, NULL);
  return 1;
}

SPEC("a variable that a host takes and pushes is the same variable, and null is an error") {
  lua_State *L = open_state(rt, true);
  lua_register(L, "echo", echo_variable);
  lua_register(L, "null", push_null);
  assert_runs(L, "local v = ty.variable { 1, 2 }; echo(v):assign_add(10); assert(v:item(2) == 12)");
  assert_raises(L, "must be a variable", "echo(ty.ones {})");
  assert_raises(L, "ty_lua_push_tensor", "null()");
  lua_close(L);
  L = luaL_newstate();
  lua_register(L, "null", push_null);
  assert_raises(L, "is not open in this state", "null()");
  lua_close(L);
}

static void hand_over(lua_State *from, const char *script, lua_State *to) {
  assert_runs(from, script);
  ty_lua_push_tensor(to, ty_lua_check_tensor(from, -1));
  lua_setglobal(to, "given");
  lua_pop(from, 1);
}

SPEC("a tensor passes without a copy to a state on the same runtime or another, and outlives the first") {
  for (int shares = 0; shares <= 1; shares++) {
    lua_State *first = open_state(rt, true), *second = open_state(shares ? rt : NULL, true);
    hand_over(first, "x = ty.range(1, 4); return x", second);
    assert_runs(first, "return x");
    assert_runs(second, "return given");
    assert_ptr_equal(address_of(ty_lua_check_tensor(first, -1)), address_of(ty_lua_check_tensor(second, -1)));
    assert_runs(second, "given[1] = 100; assert(given:sum():item() == 109)");
    assert_runs(first, "assert(x:sum():item() == 10)");
    hand_over(first, "return x", second);
    lua_close(first);
    assert_runs(second, "assert(ty.compile(function(y) return (y * given):sum() end)(given):item() == 30)\n"
                        "assert(ty.grad(function(y) return (y * y):sum() end)(given):item(4) == 8)\n"
                        "local v = ty.variable(given); v:assign_add(1); assert(v:item(1) == 2 and given:item(1) == 1)");
    lua_close(second);
  }
}

SPEC("a tensor on one state's Lua device is an error to use in another, before and after the first closes") {
  for (int shares = 0; shares <= 1; shares++) {
    lua_State *first = open_state(rt, true), *second = open_state(shares ? rt : NULL, true);
    hand_over(first,
              "return ty.ones { 2 }:to(ty.register_device('own', {\n"
              "  execute = function(self, op) return self:forward(op) end }))",
              second);
    assert_raises(second, "own:0", "return given + 1");
    lua_close(first);
    assert_raises(second, "own:0", "return given + 1");
    lua_close(second);
  }
}
