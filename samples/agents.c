/* A game's loop at 60 Hz. A sandboxed script steers the agents through the game's own arrays, and whenever it fails or
 * hangs it is read again from its file while the game goes on.
 *
 *   agents samples/agents.lua [FRAMES] */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include "tycho_lua.h"

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { AGENTS = 256, RATE = 60, FRAMES_BETWEEN_RELOADS = 10, TENSOR_BYTES = 32 << 20, LUA_BYTES = 16 << 20 };
static const double spare_seconds = 0.004, hung_seconds = 0.5;

typedef struct game {
  float positions[AGENTS][2], velocities[AGENTS][2], target[2];
  const char *script;
  ty_runtime *runtime; /* a new one each time, because a script can change its settings and its random state */
  lua_State *L;        /* null while no script is running */
  size_t lua_bytes;
  ty_variable *loans[3];
} game;

/* ---- Tycho limits tensors and ops. Plain Lua is the host's to limit. ---- */

static void *allocate_for_lua(void *context, void *block, size_t old_size, size_t size) {
  game *g = context;
  size_t total = g->lua_bytes - (block ? old_size : 0) + size;
  void *moved = size && total <= LUA_BYTES ? realloc(block, size) : NULL;
  if (!size) free(block);
  if (moved || !size) g->lua_bytes = total;
  return moved;
}

static void check_deadline(lua_State *L, lua_Debug *where) {
  (void)where;
  if (ty_runtime_check(ty_lua_runtime(L)) == TY_OK) return;
  lua_sethook(L, check_deadline, LUA_MASKCOUNT, 1); /* so that no pcall can carry on */
  luaL_error(L, "%s", ty_error_message());
}

/* Lua runs no hook in a finalizer, nor in xpcall's handler for an error that a hook raised. */
static int set_metatable_without_finalizer(lua_State *L) {
  lua_settop(L, 2);
  lua_pushliteral(L, "__gc");
  luaL_argcheck(L, !lua_istable(L, 2) || lua_rawget(L, 2) == LUA_TNIL, 2, "a script may not have finalizers");
  lua_settop(L, 2);
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

static void open_safe_libraries(lua_State *L) {
  static const luaL_Reg libraries[] = {
      {"_G", luaopen_base}, {"string", luaopen_string}, {"table", luaopen_table}, {"math", luaopen_math}, {NULL, NULL}};
  for (const luaL_Reg *library = libraries; library->name; library++) luaL_requiref(L, library->name, library->func, 1);
  for (const char *const *name = (const char *[]){"dofile", "loadfile", "load", "xpcall", NULL}; *name; name++)
    lua_pushnil(L), lua_setglobal(L, *name);
  lua_getglobal(L, "setmetatable");
  lua_pushcclosure(L, set_metatable_without_finalizer, 1);
  lua_setglobal(L, "setmetatable");
}

/* ---- The script ---- */

static ty_status limit_runtime(game *g) {
  if (ty_runtime_new(&g->runtime, NULL) != TY_OK) return TY_OUT_OF_MEMORY;
  ty_settings settings = ty_runtime_settings(g->runtime);
  settings.memory_limit = TENSOR_BYTES;
  return ty_runtime_configure(g->runtime, &settings);
}

static int load_script(lua_State *L) {
  game *g = lua_touserdata(L, 1);
  open_safe_libraries(L);
  if (ty_lua_open(L, &(ty_lua_options){g->runtime, .sandbox = true}) != TY_OK) luaL_error(L, "%s", ty_error_message());
  if (luaL_loadfilex(L, g->script, "t") != LUA_OK) lua_error(L);
  g->loans[0] = ty_lua_lend(L, TY_FLOAT32, TY_SHAPE(AGENTS, 2), g->positions, sizeof g->positions, TY_READ_ONLY);
  g->loans[1] = ty_lua_lend(L, TY_FLOAT32, TY_SHAPE(2), g->target, sizeof g->target, TY_READ_ONLY);
  g->loans[2] = ty_lua_lend(L, TY_FLOAT32, TY_SHAPE(AGENTS, 2), g->velocities, sizeof g->velocities, TY_WRITABLE);
  lua_call(L, 3, 1);
  return 1;
}

static void unload(game *g) {
  for (int i = 0; i < 3; i++) ty_lua_revoke(g->loans[i]), g->loans[i] = NULL;
  if (g->L) lua_close(g->L);
  ty_runtime_release(g->runtime);
  g->L = NULL, g->runtime = NULL;
}

/* Calls the function beneath the one argument. */
static void call(game *g, int results, long frame) {
  ty_runtime_set_deadline(g->runtime, ty_now() + hung_seconds);
  if (lua_pcall(g->L, 1, results, 0) == LUA_OK) return;
  printf("frame %ld: %s\n", frame, lua_type(g->L, -1) == LUA_TSTRING ? lua_tostring(g->L, -1) : "the script failed");
  unload(g);
}

/* The script's own function stays at the bottom of the stack. */
static void load(game *g, long frame) {
  printf("frame %ld: loading the script\n", frame);
  if (limit_runtime(g) != TY_OK || !(g->L = lua_newstate(allocate_for_lua, g))) {
    unload(g);
    return;
  }
  lua_sethook(g->L, check_deadline, LUA_MASKCOUNT, 10000);
  lua_pushcfunction(g->L, load_script);
  lua_pushlightuserdata(g->L, g);
  call(g, 1, frame);
}

static void run_script(game *g, long frame) {
  if (!g->L && frame % FRAMES_BETWEEN_RELOADS == 0) load(g, frame);
  if (!g->L) return;
  lua_pushvalue(g->L, 1);
  lua_pushnumber(g->L, spare_seconds);
  call(g, 0, frame);
}

/* ---- The game ---- */

/* Gives the share of the agents that are at the target. */
static double move_agents(game *g) {
  int arrived = 0;
  for (int i = 0; i < AGENTS; i++) {
    float squared_distance = 0;
    for (int axis = 0; axis < 2; axis++) {
      g->positions[i][axis] += g->velocities[i][axis] / RATE;
      float offset = g->positions[i][axis] - g->target[axis];
      squared_distance += offset * offset;
    }
    arrived += squared_distance < 0.1F * 0.1F;
  }
  return (double)arrived / AGENTS;
}

static void sleep_until(double when) {
  double seconds = when - ty_now();
  if (seconds > 0) nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

int main(int argc, char **argv) {
  static game g = {.target = {0.25F, -0.5F}};
  long frames = argc > 2 ? strtol(argv[2], NULL, 10) : 3L * RATE;
  if (argc < 2 || frames < 1) return fputs("usage: agents SCRIPT [FRAMES]\n", stderr), 2;
  g.script = argv[1];
  for (int i = 0; i < AGENTS; i++) g.positions[i][0] = (float)(i % 16) / 8 - 1, g.positions[i][1] = (float)i / 128 - 1;

  for (long frame = 0; frame < frames; frame++) {
    double next = ty_now() + 1.0 / RATE;
    run_script(&g, frame);
    double arrived = move_agents(&g);
    if (frame % RATE == 0 || frame == frames - 1) printf("frame %ld: %.0f%% have arrived\n", frame, 100 * arrived);
    sleep_until(next);
  }
  unload(&g);
  return 0;
}
