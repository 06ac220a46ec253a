/* faulty_host SCRIPT [ARGS] runs a script as an application would, with a module "host" through which the script can
 * starve itself of memory and time. It fails if the script raises, hangs or leaves a block of the runtime's behind. */
#include "tycho_lua.h"

#include <lauxlib.h>
#include <limits.h>
#include <lualib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { RUNTIME_CAP = 48 << 20, LUA_CAP = 64 << 20, HOOK_INTERVAL = 1000 };

/* Time is counted in ticks of the process's own CPU time, so a busy machine changes nothing. */
enum { TICK_MICROSECONDS = 50000, TICKS_UNTIL_OVERDUE = 3, TICKS_UNTIL_HUNG = 100 };

typedef struct supply {
  atomic_long requests, held;
  long refuse_from, refuse_until; /* requests numbered in this half-open range get null */
} supply;

static supply for_runtime, for_lua;
static ty_runtime *runtime;
static volatile sig_atomic_t ticks, is_timed;
static char note[2048];

/* ---- Memory ---- */

static bool refuses(supply *from) {
  long request = from->requests++;
  return request >= from->refuse_from && request < from->refuse_until;
}

static void *allocate(void *context, size_t size, size_t alignment) {
  (void)context;
  void *block;
  if (refuses(&for_runtime) || posix_memalign(&block, alignment, size)) return NULL;
  for_runtime.held++;
  return block;
}

static void release(void *context, void *block, size_t size) {
  (void)context, (void)size;
  for_runtime.held--;
  free(block);
}

static void *reallocate(void *context, void *block, size_t old_size, size_t size) {
  (void)context;
  if (!block) old_size = 0;
  if (size > old_size && (refuses(&for_lua) || size - old_size > (size_t)(LUA_CAP - for_lua.held))) return NULL;
  void *resized = size ? realloc(block, size) : (free(block), NULL);
  if (resized || !size) for_lua.held += (long)size - (long)old_size;
  return resized;
}

/* refusing("runtime" or "lua", first, count or nil, fn): pcall's first two results, and whether any was refused. */
static int refusing(lua_State *L) {
  supply *from = luaL_checkoption(L, 1, NULL, (const char *[]){"runtime", "lua", NULL}) ? &for_lua : &for_runtime;
  ty_device_trim(ty_device_at(runtime, 0));
  lua_settop(L, 4);
  from->refuse_from = from->requests + luaL_checkinteger(L, 2) - 1;
  from->refuse_until = lua_isnil(L, 3) ? LONG_MAX : from->refuse_from + luaL_checkinteger(L, 3);
  int status = lua_pcall(L, 0, 1, 0);
  from->refuse_until = 0;
  lua_pushboolean(L, status == LUA_OK);
  lua_insert(L, -2);
  lua_pushboolean(L, from->requests > from->refuse_from);
  return 3;
}

/* ---- Time ---- */

static void tick(int signal) {
  (void)signal;
  if (!is_timed) return;
  /* NOLINTNEXTLINE(bugprone-signal-handler): it is one atomic store */
  if (++ticks >= TICKS_UNTIL_OVERDUE) ty_runtime_set_cancelled(runtime, true);
  if (ticks == TICKS_UNTIL_HUNG) abort();
}

static void stop_if_overdue(lua_State *L, lua_Debug *unused) {
  (void)unused;
  if (is_timed && ticks >= TICKS_UNTIL_OVERDUE) luaL_error(L, "out of time");
}

/* briefly(fn): pcall's first result. The function is stopped if it takes long. */
static int briefly(lua_State *L) {
  lua_sethook(L, stop_if_overdue, LUA_MASKCOUNT, HOOK_INTERVAL);
  ticks = 0, is_timed = true;
  int status = lua_pcall(L, 0, 0, 0);
  is_timed = false;
  ty_runtime_set_cancelled(runtime, false);
  lua_pushboolean(L, status == LUA_OK);
  return 1;
}

/* ---- Crashes ---- */

/* note(text): what to say if the process aborts. */
static int set_note(lua_State *L) {
  snprintf(note, sizeof note, "%s\n", luaL_checkstring(L, 1));
  return 0;
}

static void say_note(int signal) {
  const char *verdict = ticks == TICKS_UNTIL_HUNG ? "Hung in " : "Crashed in ";
  _exit(write(STDERR_FILENO, verdict, strlen(verdict)) > 0 && write(STDERR_FILENO, note, strlen(note)) ? signal : 1);
}

/* ---- The script ---- */

static int open_host(lua_State *L) {
  static const luaL_Reg functions[] = {{"refusing", refusing}, {"briefly", briefly}, {"note", set_note}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}

static bool run_script(lua_State *L, char **words, int count) {
  luaL_openlibs(L);
  luaL_requiref(L, "host", open_host, false);
  if (ty_lua_open(L, &(ty_lua_options){.runtime = runtime}) != TY_OK) return fputs(ty_error_message(), stderr), false;
  bool is_loaded = luaL_loadfile(L, words[0]) == LUA_OK;
  for (int i = 1; is_loaded && i < count; i++) lua_pushstring(L, words[i]);
  if (is_loaded && lua_pcall(L, count - 1, 0, 0) == LUA_OK) return true;
  return fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL)), false;
}

int main(int argc, char **argv) {
  if (argc < 2 || ty_runtime_new(&runtime, &(ty_allocator){allocate, release, NULL}) != TY_OK) return 2;
  ty_settings settings = ty_runtime_settings(runtime);
  settings.memory_limit = RUNTIME_CAP, settings.threads = 2;
  ty_runtime_configure(runtime, &settings);
  signal(SIGABRT, say_note);
  signal(SIGPROF, tick);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}}, NULL);

  lua_State *L = lua_newstate(reallocate, NULL);
  bool has_run = run_script(L, argv + 1, argc - 1);
  lua_close(L);
  ty_runtime_release(runtime);
  if (for_runtime.held) fprintf(stderr, "%ld of the runtime's blocks were never released\n", (long)for_runtime.held);
  return !has_run || for_runtime.held;
}
