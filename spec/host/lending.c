/* The host's own arrays in a script. */
#include "host.h"

static ty_variable *lend(lua_State *L, const char *name, const ty_shape *shape, float *data, ty_access access) {
  ty_variable *loan = ty_lua_lend(L, TY_FLOAT32, shape, data, (size_t)ty_shape_count(shape) * sizeof *data, access);
  lua_setglobal(L, name);
  return loan;
}

#define assert_array(array, ...) assert_memory_equal(((float[]){__VA_ARGS__}), array, sizeof(array))

static const struct {
  const char *script;
  float result[4];
} writes[] = {
    {"v:assign { { 5, 6 }, { 7, 8 } }", {5, 6, 7, 8}},
    {"v:assign(9)", {9, 9, 9, 9}},
    {"v:assign(v)", {1, 2, 3, 4}},
    {"v:assign(v:transpose())", {1, 3, 2, 4}},
    {"v:assign(v:flip(1))", {3, 4, 1, 2}},
    {"v:assign(ty.range(5, 8):astype('int32'):reshape { 2, 2 })", {5, 6, 7, 8}},
    {"v:assign_add(1)", {2, 3, 4, 5}},
    {"v:assign_add(v)", {2, 4, 6, 8}},
    {"v:assign_add(v:transpose())", {2, 5, 5, 8}},
    {"v:assign_slice({ { 0 }, { 0 } }, 2, 2)", {1, 0, 3, 0}},
    {"v[{ 2, 1 }] = 0", {1, 2, 0, 4}},
    {"v[1] = v[2]", {3, 4, 3, 4}},
    {"v[v:gt(2)] = -1", {1, 2, -1, -1}},
    {"local old = v:read(); v:assign(0); v:assign(old * 2)", {2, 4, 6, 8}},
    {"local old = v:reshape { 4 }; v:assign(0); v:assign_add(old:reshape { 2, 2 })", {1, 2, 3, 4}},
    {"local old = v[{}]; v:assign(0); v:assign_add(old)", {1, 2, 3, 4}},
    {"v:assign(v:matmul(v))", {7, 10, 15, 22}},
    {"sgd:minimize(function() return (v * v):sum() end)", {0.5F, 1, 1.5F, 2}},
};

SPEC("every kind of write lands in the host's array, eagerly and compiled, with forwarding and without") {
  float array[4];
  lua_State *L = open_state(rt, true);
  ty_variable *loan = lend(L, "v", TY_SHAPE(2, 2), array, TY_WRITABLE);
  assert_runs(L, "sgd = require('tycho.optim').SGD({ v }, { lr = 0.25 })");
  for (int way = 0; way < 4; way++) {
    CONFIGURE(forwarding, way % 2);
    for (int i = 0; i < LENGTH(writes); i++) {
      if (way >= 2 && strstr(writes[i].script, "v:gt")) continue; /* its shape depends on the data */
      assert_runs(L, lua_pushfstring(L, "f = %s(function() %s end)", way >= 2 ? "ty.compile" : "", writes[i].script));
      for (int call = 0; call < 2; call++) {
        memcpy(array, (float[]){1, 2, 3, 4}, sizeof array);
        assert_runs(L, "f()");
        assert_memory_equal(writes[i].result, array, sizeof array);
      }
      lua_settop(L, 0);
    }
  }
  assert_ok(ty_lua_revoke(loan));
  lua_close(L);
}

SPEC("eager ops and compiled functions see what the host has last put there, as weights too") {
  static float weights[64 * 64];
  for (ty_access access = TY_READ_ONLY; access <= TY_WRITABLE; access++) {
    lua_State *L = open_state(rt, true);
    ty_variable *loan = lend(L, "w", TY_SHAPE(64, 64), weights, access);
    assert_runs(L, "function plain() return ty.ones({ 8, 64 }):matmul(w):sum() end\n"
                   "captures, takes = ty.compile(plain), ty.compile(function(x) return x:sum() * 8 end)");
    for (int frame = 1; frame <= 3; frame++) {
      for (int i = 0; i < LENGTH(weights); i++) weights[i] = (float)frame;
      assert_runs(L, "return plain():item(), captures():item(), takes(w):item()");
      for (int i = 1; i <= 3; i++) assert_true(lua_tonumber(L, -i) == 8 * 64 * 64 * frame);
    }
    assert_ok(ty_lua_revoke(loan));
    lua_close(L);
  }
}

SPEC("reading and writing rows of lent memory, and computing from it, copies none of the rest") {
  static float array[256 * 1024];
  lua_State *L = open_state(rt, true);
  ty_variable *loan = lend(L, "v", TY_SHAPE(256, 1024), array, TY_WRITABLE);
  assert_runs(L, "for i = 1, 8 do v[i] = v[i] + i end; v:assign_add(1); assert(v:sum():item() == (36 + 256) * 1024)");
  assert_true(cpu_memory(rt).peak < sizeof array * 3 / 2);
  assert_ok(ty_lua_revoke(loan));
  lua_close(L);
}

SPEC("nothing that a script keeps points into lent memory, which can be freed once it is revoked") {
  for (ty_access access = TY_READ_ONLY; access <= TY_WRITABLE; access++) {
    float *array = memcpy(malloc(4 * sizeof(float)), (float[]){1, 2, 3, 4}, 4 * sizeof(float));
    lua_State *L = open_state(rt, true);
    ty_variable *loan = lend(L, "v", TY_SHAPE(4), array, access);
    assert_runs(L, "kept = { v:read(), v:reshape { 2, 2 }, v[{}], v:to 'cpu', v:astype 'float32', ty.tensor(v),\n"
                   "  ty.variable(v), v:stop_gradient(), ty.concat { v }, v:split(4)[1], v:sum {} }\n"
                   "local keeper = ty.register_device('keeper', {\n"
                   "  copy_to = function(self, t) kept[#kept + 1] = t; return self:wrap(t) end,\n"
                   "  execute = function(self, op) kept[#kept + 1] = op.inputs[1]; return self:forward(op) end })\n"
                   "local _ = v + v:to(keeper)\n"
                   "compiled = ty.compile(function() return v:read(), v:flatten() end)\n"
                   "kept[#kept + 1], kept[#kept + 2] = compiled()");
    assert_ok(ty_lua_revoke(loan));
    memset(array, 0, 4 * sizeof(float));
    free(array);
    assert_runs(L, "assert(#kept == 15); for _, t in ipairs(kept) do assert(t:sum():item() == 10) end");
    static const char *const uses[] = {"v:read()", "v + 1", "v[1]", "compiled()", "v:totable()", "v:to 'cpu'"};
    for (int i = 0; i < LENGTH(uses); i++) assert_raises(L, "revoked", lua_pushfstring(L, "return %s", uses[i]));
    assert_raises(L, access == TY_WRITABLE ? "revoked" : "reading only", "v:assign(ty.ones { 4 })");
    lua_close(L);
  }
}

SPEC("read-only memory refuses every write, and no lent memory moves") {
  float array[] = {1, 2, 3, 4};
  lua_State *L = open_state(rt, true);
  ty_variable *loan = lend(L, "v", TY_SHAPE(2, 2), array, TY_READ_ONLY);
  assert_runs(L, "sgd = require('tycho.optim').SGD({ v }, { lr = 0.25 })");
  for (int i = 0; i < LENGTH(writes); i++) {
    assert_raises(L, "reading only", writes[i].script);
    assert_raises(L, "reading only", lua_pushfstring(L, "ty.compile(function() %s end)()", writes[i].script));
    lua_settop(L, 0);
  }
  assert_raises(L, "cannot be moved", "v:move 'float64'");
  assert_array(array, 1, 2, 3, 4);
  lua_close(L);
  assert_ok(ty_lua_revoke(loan));
}

SPEC("a run in slices reads the memory as it was at the start, and stops writing when it is revoked") {
  float in[] = {1, 2}, out[] = {0, 0};
  lua_State *L = open_state(rt, true);
  ty_variable *input = lend(L, "input", TY_SHAPE(2), in, TY_READ_ONLY);
  ty_variable *output = lend(L, "output", TY_SHAPE(2), out, TY_WRITABLE);
  assert_runs(L, "local g = ty.graph()\n"
                 "write = g:build(function() return output:assign(input:cumsum(1):flip(1):cumsum(1) + input) end)\n"
                 "session = ty.session(g); run = session:start({}, g:writes()); assert(not run:step(0))");
  in[0] = 100;
  assert_runs(L, "repeat until run:step(0)");
  assert_array(out, 4, 6);
  assert_runs(L, "run = session:start({}, session.graph:writes()); assert(not run:step(0))");
  assert_ok(ty_lua_revoke(input));
  assert_ok(ty_lua_revoke(output));
  assert_raises(L, "revoked", "repeat until run:step(0)");
  assert_array(out, 4, 6);
  lua_close(L);
}

static int try_to_revoke(lua_State *L) {
  lua_pushinteger(L, ty_lua_revoke(lua_touserdata(L, lua_upvalueindex(1))));
  return 1;
}

SPEC("memory cannot be revoked from a callback of the run that is using it") {
  for (ty_access access = TY_READ_ONLY; access <= TY_WRITABLE; access++) {
    float array[] = {1, 2};
    lua_State *L = open_state(rt, true);
    ty_variable *loan = lend(L, "v", TY_SHAPE(2), array, access);
    lua_pushlightuserdata(L, loan);
    lua_pushcclosure(L, try_to_revoke, 1);
    lua_setglobal(L, "revoke");
    assert_runs(L, access == TY_WRITABLE ? "function use(y) v:assign_add(y) end" : "function use(y) return v + y end");
    assert_runs(L, "local status\n"
                   "local far = ty.register_device('far', {\n"
                   "  execute = function(self, op) status = revoke(); return self:forward(op) end })\n"
                   "ty.compile(function(x) return use(x:exp():to 'cpu') end)(ty.ones { 2 }:to(far))\n"
                   "return status");
    assert_int_equal(TY_FAILED_PRECONDITION, lua_tointeger(L, -1));
    assert_ok(ty_lua_revoke(loan));
    lua_close(L);
  }
}
