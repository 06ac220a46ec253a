/* clock_host SCRIPT [ARGUMENT]: runs a script on a small stack, under a clock that the script controls. Every poll of a
 * deadline reads that clock, so polls can be counted and timed, and a deadline can pass at exactly the nth. */
#include "tycho_lua.h"

#include <lauxlib.h>
#include <lualib.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
enum { STACK_SIZE = 1 << 20 };
#else
enum { STACK_SIZE = 256 << 10 };
#endif

enum { LEAP_SECONDS = 100000, LENT_COUNT = 1 << 20 };

typedef struct watch {
  lua_Integer polls, most_polls;
  double began, latest, longest_gap, most_seconds; /* of this thread's processor time */
  bool cancels, has_struck;
} watch;

static ty_runtime *runtime;
static _Thread_local watch *watching;
static atomic_long leaps;

static double thread_seconds(void) {
  struct timespec time;
  syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void note_gap(watch *w) {
  double now = thread_seconds();
  w->longest_gap = fmax(w->longest_gap, now - w->latest);
  w->latest = now;
}

static void note_poll(watch *w) {
  if (w->has_struck) return;
  note_gap(w);
  w->has_struck = ++w->polls >= w->most_polls || w->latest - w->began >= w->most_seconds;
  if (w->has_struck && w->cancels) ty_runtime_set_cancelled(runtime, true);
  else if (w->has_struck) leaps++;
}

/* Stands in for the C library's, for the whole process. */
TY_API int clock_gettime(clockid_t clock, struct timespec *time) { /* NOLINT(readability-inconsistent-*) */
  if (clock == CLOCK_MONOTONIC && watching) note_poll(watching);
  int answer = (int)syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_MONOTONIC) time->tv_sec += leaps * LEAP_SECONDS;
  return answer;
}

static double option(lua_State *L, const char *name, double otherwise) {
  lua_getfield(L, 2, name);
  return luaL_optnumber(L, -1, otherwise);
}

/* host.watch(work, { polls, seconds, cancels, within }): calls `work` with a deadline that passes, or a cancellation
 * that comes, after that many polls or that much processor time. `within` is how far off the deadline seems until then.
 * Gives the error or false, the count of polls, and the most processor time between two or after the last. */
static int watch_work(lua_State *L) {
  watch w = {.most_polls = (lua_Integer)option(L, "polls", 1e18), .most_seconds = option(L, "seconds", INFINITY)};
  lua_getfield(L, 2, "cancels");
  w.cancels = lua_toboolean(L, -1);
  ty_runtime_set_deadline(runtime, ty_now() + option(L, "within", LEAP_SECONDS));
  lua_pushvalue(L, 1);
  w.began = w.latest = thread_seconds();
  watching = &w;
  if (lua_pcall(L, 0, 0, 0) == LUA_OK) lua_pushboolean(L, false);
  watching = NULL;
  note_gap(&w);
  ty_runtime_set_deadline(runtime, INFINITY);
  ty_runtime_set_cancelled(runtime, false);
  lua_pushinteger(L, w.polls);
  lua_pushnumber(L, w.longest_gap);
  return 3;
}

/* host.stack_used(): the most bytes so far. A new stack is all zeros. */
__attribute__((no_sanitize_address)) static int stack_used(lua_State *L) {
  pthread_attr_t attributes;
  void *stack;
  size_t size, untouched = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &stack, &size);
  pthread_attr_destroy(&attributes);
  while (!((const char *)stack)[untouched]) untouched++;
  lua_pushinteger(L, (lua_Integer)(size - untouched));
  return 1;
}

/* Gives null if the script succeeds. */
static void *run_script(void *context) {
  char **arguments = context;
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_newlib(L, ((const luaL_Reg[]){{"watch", watch_work}, {"stack_used", stack_used}, {NULL, NULL}}));
  bool has_opened = ty_lua_open(L, &(ty_lua_options){.runtime = runtime}) == TY_OK;
  static float lent[LENT_COUNT];
  if (has_opened) {
    ty_variable_release(ty_lua_lend(L, TY_FLOAT32, TY_SHAPE(LENT_COUNT), lent, sizeof lent, TY_WRITABLE));
    lua_setfield(L, -2, "lent");
    lua_setglobal(L, "host");
  }
  bool has_run = has_opened && luaL_loadfile(L, arguments[1]) == LUA_OK &&
                 (lua_pushstring(L, arguments[2]), lua_pcall(L, 1, 0, 0) == LUA_OK);
  if (!has_run) fprintf(stderr, "%s\n", has_opened ? lua_tostring(L, -1) : ty_error_message());
  lua_close(L);
  return has_run ? NULL : context;
}

int main(int count, char **arguments) {
  if (count < 2 || ty_runtime_new(&runtime, NULL) != TY_OK) return 2;
  ty_settings settings = ty_runtime_settings(runtime);
  settings.threads = 2;
  ty_runtime_configure(runtime, &settings);
  pthread_attr_t attributes;
  pthread_t thread;
  void *failure = arguments;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  if (pthread_create(&thread, &attributes, run_script, arguments) == 0) pthread_join(thread, &failure);
  pthread_attr_destroy(&attributes);
  ty_runtime_release(runtime);
  return failure != NULL;
}
