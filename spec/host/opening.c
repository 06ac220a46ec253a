/* Opening the package in a host's state, and the limits that come with it. */
#include "host.h"

static lua_State *bare_state(void) {
  static const luaL_Reg libraries[] = {
      {"_G", luaopen_base}, {"string", luaopen_string}, {"table", luaopen_table}, {"math", luaopen_math}};
  lua_State *L = luaL_newstate();
  for (int i = 0; i < LENGTH(libraries); i++) luaL_requiref(L, libraries[i].name, libraries[i].func, 1), lua_pop(L, 1);
  return L;
}

SPEC("every module loads with no files, into a state with four libraries, on the host's runtime") {
  lua_State *L = bare_state();
  assert_null(ty_lua_runtime(L));
  assert_ok(ty_lua_open(L, &(ty_lua_options){.runtime = rt}));
  assert_int_equal(0, lua_gettop(L));
  assert_ptr_equal(rt, ty_lua_runtime(L));
  size_t before = cpu_memory(rt).live;
  assert_runs(L, "for name in ('nn optim data devices models text image json'):gmatch '%S+' do\n"
                 "  assert(type(require('tycho.' .. name)) == 'table') end\n"
                 "kept = require('tycho').ones { 1000 }\n"
                 "assert(tostring(kept:sum()):find '1000' and ty == nil)");
  assert_true(cpu_memory(rt).live >= before + 4000);
  assert_raises(L, "module 'string' not found", "require 'string'");
  assert_raises(L, "module 'tycho.absent' not found", "require 'tycho.absent'");
  lua_close(L);
}

SPEC("with no options a state has a runtime of its own, which its scripts configure") {
  lua_State *L = bare_state();
  assert_ok(ty_lua_open(L, NULL));
  assert_runs(L, "require('tycho').configure { threads = 7 }");
  assert_int_equal(7, ty_runtime_settings(ty_lua_runtime(L)).threads);
  lua_close(L);
}

SPEC("a sandbox cannot raise the limits that the host sets on the state's own runtime") {
  lua_State *L = open_state(NULL, true);
  ty_settings settings = ty_runtime_settings(ty_lua_runtime(L));
  settings.threads = 1, settings.memory_limit = 1 << 20;
  assert_ok(ty_runtime_configure(ty_lua_runtime(L), &settings));
  assert_raises(L, "the host allows 1", "ty.configure { threads = 2 }");
  assert_raises(L, "out of memory", "ty.configure { memory_limit = false }; ty.ones { 1 << 20 }");
  lua_close(L);
}

static int interruptions;

static void interrupt(lua_State *L, lua_Debug *where) {
  (void)where;
  interruptions++;
  luaL_error(L, "interrupted");
}

SPEC("the host's hook reaches a sandbox's devices when their tensors are collected, and when the state closes") {
  lua_State *L = open_state(rt, true);
  assert_runs(L, "local function spin() for _ = 1, 1e6 do end end\n"
                 "device = ty.register_device('slow', { release = spin, delete = spin })\n"
                 "x = ty.ones {}:to(device)");
  lua_sethook(L, interrupt, LUA_MASKCOUNT, 100000);
  assert_runs(L, "x = nil; collectgarbage(); ty.memory()");
  assert_int_equal(1, interruptions);
  lua_close(L);
  assert_int_equal(2, interruptions);
}

SPEC("opening refuses a null state, one that lacks a library, and one where Tycho is open") {
  assert_invalid("null", ty_lua_open(NULL, NULL));
  lua_State *L = luaL_newstate();
  assert_status(TY_FAILED_PRECONDITION, "lacks the standard global 'pairs'", ty_lua_open(L, NULL));
  lua_close(L);
  L = open_state(rt, true);
  assert_status(TY_FAILED_PRECONDITION, "already open", ty_lua_open(L, NULL));
  assert_raises(L, "no access to files", "require('tycho').load 'a.npy'");
  lua_close(L);
}

SPEC("an error from a built-in module has the script's position") {
  lua_State *L = open_state(rt, true);
  assert_raises(L, "script:2: Linear", "local nn = require 'tycho.nn'\nnn.Linear(-1, 2)");
  lua_close(L);
}

SPEC("a script can lower the host's limits and put them back, but not raise them") {
  CONFIGURE(threads, 2);
  CONFIGURE(memory_limit, 8 << 20);
  lua_State *L = open_state(rt, false);
  assert_raises(L, "threads is 3, but the host allows 2", "ty.configure { threads = 3 }");
  assert_raises(L, "but the host allows 8388608", "ty.configure { memory_limit = 8388609 }");
  assert_runs(L, "old = ty.configure { threads = 1, memory_limit = 1 << 20 }");
  assert_raises(L, "out of memory", "ty.ones { 1 << 19 }");
  assert_runs(L, "ty.configure(old); assert(ty.ones({ 1 << 19 }):sum():item() == 1 << 19)");
  assert_runs(L, "ty.configure { memory_limit = math.huge }");
  assert_raises(L, "out of memory", "ty.ones { 1 << 21 }");
  assert_raises(L, "out of memory", "ty.compile(function(x) return x:broadcast_to({ 1 << 21 }):exp() end)(ty.ones {})");
  CONFIGURE(threads, 1);
  assert_raises(L, "the host allows 1", "ty.configure(old)");
  lua_close(L);
}

static int threads_seen;

static ty_status note_threads(ty_launch *launch) {
  threads_seen = launch->threads;
  return TY_OK;
}

static ty_status fill_nothing(const ty_launch *launch) {
  memset(launch->outputs->data, 0, sizeof(float));
  return TY_OK;
}

static ty_status infer_scalar(const ty_call *call, ty_layout *out) {
  (void)call;
  *out = (ty_layout){.dtype = TY_FLOAT32};
  return TY_OK;
}

SPEC("a script's session has no more threads than the host allows, and sees the host's own ops") {
  const ty_op probe = {"probe",
                       "",
                       TY_INPUT_DEFS({"x", 0}),
                       .output_count = 1,
                       .infer = infer_scalar,
                       TY_KERNEL_DEFS({"cpu", {.prepare = note_threads, .run = fill_nothing}})};
  assert_ok(ty_op_register(rt, &probe, 1));
  CONFIGURE(threads, 3);
  lua_State *L = open_state(rt, true);
  assert_runs(L, "ty.compile(ty.probe, { threads = 64 })(ty.ones {})");
  assert_int_equal(3, threads_seen);
  assert_runs(L, "ty.compile(ty.probe, { threads = 2 })(ty.ones {})");
  assert_int_equal(2, threads_seen);
  assert_runs(L, "ty.configure { threads = 1 }; probe = ty.compile(ty.probe, { threads = 3 }); probe(ty.ones {})");
  CONFIGURE(threads, 1);
  assert_runs(L, "probe(ty.ones {})");
  assert_int_equal(1, threads_seen);
  lua_close(L);
}

SPEC("the host's deadline and cancel flag stop a script's ops, until it lifts them") {
  lua_State *L = open_state(rt, true);
  ty_runtime_set_deadline(rt, ty_now() + 0.01);
  assert_raises(L, "deadline", "ty.ones({}):broadcast_to({ 1 << 16, 1 << 16 }):sum()");
  ty_runtime_set_deadline(rt, INFINITY);
  ty_runtime_set_cancelled(rt, true);
  assert_raises(L, "cancelled", "ty.ones({ 3 }):sum()");
  ty_runtime_set_cancelled(rt, false);
  assert_runs(L, "assert(ty.ones({ 3 }):sum():item() == 3)");
  lua_close(L);
}

SPEC("a sandbox reaches no file, library or GPU, though the state has io, os and package") {
  lua_State *L = open_state(rt, true);
  assert_runs(L, "core, x, g = require 'tycho_core', ty.ones { 2, 2 }, ty.graph()");
  static const char *const attempts[] = {"ty.load 'README.md'",
                                         "ty.save('sandbox.npy', x)",
                                         "ty.load_graph 'README.md'",
                                         "g:save 'sandbox.onnx'",
                                         "ty.load_library 'sandbox.so'",
                                         "core.save_bytes('sandbox.txt', '')",
                                         "core.make_folder 'sandbox'",
                                         "require('tycho.json').load 'README.md'",
                                         "require('tycho.text').load 'docs'",
                                         "require('tycho.image').load 'README.md'",
                                         "require('tycho.image').save('sandbox.png', x)",
                                         "require('tycho.models').load 'docs'",
                                         "require('tycho.hub').folder('docs', {})"};
  for (int i = 0; i < LENGTH(attempts); i++) assert_raises(L, "the host allows no access to files", attempts[i]);
  assert_raises(L, "allows no native library", "x:to 'gpu'");
  assert_raises(L, "has not loaded its op library", "require 'tycho.linalg'");
  assert_raises(L, "allows no images to be decoded", "require('tycho.image').decode '\\137PNG\\r\\n\\26\\n'");
  assert_runs(L, "assert(require('tycho_image').decode == nil)");
  assert_raises(L, "global 'io'",
                "local paths = require 'tycho.paths'; paths.check = function() end; paths.read('', 'README.md')");
  lua_close(L);
}

SPEC("a sandbox trains, and loads tensors and graphs from bytes") {
  lua_State *L = open_state(rt, true);
  assert_runs(L, "local nn, optim = require 'tycho.nn', require 'tycho.optim'\n"
                 "local line, x = nn.Linear(1, 1), ty.tensor { { 0 }, { 1 }, { 2 } }\n"
                 "local sgd = optim.SGD(line:parameters(), { lr = 0.2 })\n"
                 "local step = ty.compile(function()\n"
                 "  return sgd:minimize(function() return nn.mse(line(x), 3 * x - 1) end) end)\n"
                 "for _ = 1, 200 do step() end\n"
                 "local copy = nn.Linear(1, 1)\n"
                 "copy:load_state(ty.decode(ty.encode(line:state(), 'safetensors'), 'safetensors'))\n"
                 "local g = ty.graph()\n"
                 "g:build(function() return copy(ty.placeholder('x', 'float32', { 1, 1 })):named 'y' end)\n"
                 "local y = ty.session((ty.decode(ty.encode(g, 'onnx'), 'onnx'))):run({ x = { { 10 } } }, 'y')\n"
                 "assert(math.abs(y:item() - 29) < 1e-3)");
  lua_close(L);
}
