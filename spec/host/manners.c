/* What Tycho leaves alone in its host. cmocka's assertions belong to the main thread, so the others only report. */
#include "host.h"

#include <dirent.h>
#include <fenv.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Uses helpers, tapes, plans, random numbers and a device, and checks each answer. */
static const char work[] =
    "local ty, nn, optim = require 'tycho', require 'tycho.nn', require 'tycho.optim'\n"
    "local device <close> = ty.register_device('own:' .. ..., { execute = function(self, op)\n"
    "  return self:forward(op) end })\n"
    "local weight, large = ty.variable(0), ty.ones { 1 << 17 }\n"
    "local sgd = optim.SGD(weight, { lr = 0.25 })\n"
    "local step = ty.compile(function(x) return sgd:minimize(function() return nn.mse(weight + 0, x:mean()) end) end)\n"
    "for round = 1, 4 do\n"
    "  assert(step(large):item() == 4 ^ (1 - round))\n"
    "  assert(ty.grad(function(x) return (x * x):sum() end)(large):sum():item() == 1 << 18)\n"
    "  assert(ty.rand { 8 }:to(device):floor():sum():item() == 0)\n"
    "end\n";

typedef struct guest {
  pthread_t thread;
  ty_runtime *rt; /* null for one of its own */
  int number;
  char problem[256];
  atomic_int rounds, most_rounds;
} guest;

static void work_in_new_state(guest *g) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  if (ty_lua_open(L, &(ty_lua_options){.runtime = g->rt}) != TY_OK)
    snprintf(g->problem, sizeof g->problem, "%s", ty_error_message());
  else if ((!g->rt && luaL_dostring(L, "require 'tycho'.configure { threads = 2 }")) || luaL_loadstring(L, work) ||
           (lua_pushinteger(L, g->number), lua_pcall(L, 1, 0, 0)))
    snprintf(g->problem, sizeof g->problem, "%s", lua_tostring(L, -1));
  lua_close(L);
}

static void *keep_working(void *context) {
  guest *g = context;
  for (; g->rounds < g->most_rounds; g->rounds++) work_in_new_state(g);
  return NULL;
}

static void work_side_by_side(ty_runtime *rt) {
  enum { GUESTS = 6, ROUNDS = 3 };
  guest guests[GUESTS];
  for (int i = 0; i < GUESTS; i++) {
    guests[i] = (guest){.rt = rt, .number = i, .most_rounds = ROUNDS};
    assert_int_equal(0, pthread_create(&guests[i].thread, NULL, keep_working, &guests[i]));
  }
  for (int i = 0; i < GUESTS; i++) pthread_join(guests[i].thread, NULL);
  for (int i = 0; i < GUESTS; i++) assert_string_equal("", guests[i].problem);
}

SPEC("states on many threads each have a runtime") { work_side_by_side(NULL); }

SPEC("states on many threads share one runtime") {
  CONFIGURE(threads, 2);
  work_side_by_side(rt);
}

/* ---- fork ---- */

static void assert_child_works(lua_State *inherited) {
  enum { SECONDS_UNTIL_HUNG = 120 };
  pid_t child = fork();
  if (child == 0) {
    alarm(SECONDS_UNTIL_HUNG);
    guest own = {0};
    bool has_failed = inherited && luaL_dostring(inherited, "assert(total(x):item() == 1 << 20)");
    if (inherited) lua_close(inherited);
    work_in_new_state(&own);
    _exit(has_failed || *own.problem);
  }
  int status = -1;
  assert_int_equal(child, waitpid(child, &status, 0));
  assert_int_equal(0, status);
}

static lua_State *state_after_threaded_work(ty_runtime *rt) {
  CONFIGURE(threads, 3);
  lua_State *L = open_state(rt, false);
  assert_runs(L, "x, total = ty.zeros { 1 << 20 }, ty.compile(function(u) return u:exp():sum() end) total(x)");
  return L;
}

SPEC("after a fork the child can use and close a state whose helpers had started, and open another") {
  lua_State *L = state_after_threaded_work(rt);
  assert_child_works(L);
  assert_runs(L, "assert(total(x):item() == 1 << 20)");
  lua_close(L);
}

#ifndef __SANITIZE_ADDRESS__ /* whose own allocator stays locked in such a child */
SPEC("after a fork while another thread is inside Tycho, the child can work on a new runtime") {
  enum { FORKS = 10 };
  CONFIGURE(threads, 2);
  guest busy = {.rt = rt, .most_rounds = INT_MAX};
  assert_int_equal(0, pthread_create(&busy.thread, NULL, keep_working, &busy));
  while (busy.rounds == 0) sched_yield();
  for (int i = 0; i < FORKS; i++) assert_child_works(NULL);
  busy.most_rounds = 0;
  pthread_join(busy.thread, NULL);
  assert_string_equal("", busy.problem);
}
#endif

/* ---- Idleness ---- */

typedef struct census {
  int threads, awake;
  long switches;
} census;

static void count_in(census *all, const char *task) {
  static const char state[] = "State:\t", switches[] = "ctxt_switches:";
  char line[PATH_MAX];
  snprintf(line, sizeof line, "/proc/self/task/%s/status", task);
  FILE *status = fopen(line, "re");
  assert_non_null(status);
  all->threads++;
  while (fgets(line, sizeof line, status)) {
    if (strstr(line, state)) all->awake += line[strlen(state)] != 'S';
    if (strstr(line, switches)) all->switches += strtol(strstr(line, switches) + strlen(switches), NULL, 10);
  }
  (void)fclose(status);
}

static census census_of_others(void) {
  census all = {0};
  DIR *tasks = opendir("/proc/self/task");
  assert_non_null(tasks);
  for (const struct dirent *task; (task = readdir(tasks));)
    if (task->d_name[0] != '.' && strtol(task->d_name, NULL, 10) != getpid()) count_in(&all, task->d_name);
  closedir(tasks);
  return all;
}

SPEC("an idle runtime's helpers fall asleep, and never wake") {
  enum { PAUSE_MICROSECONDS = 10000, MOST_PAUSES = 3000, QUIET_PAUSES = 30 };
  lua_State *L = state_after_threaded_work(rt);
  census last = census_of_others();
  int quiet = 0;
  for (int pauses = 0; quiet < QUIET_PAUSES && pauses < MOST_PAUSES; pauses++) {
    usleep(PAUSE_MICROSECONDS);
    census now = census_of_others();
    quiet = !now.awake && now.switches == last.switches ? quiet + 1 : 0;
    last = now;
  }
  assert_int_equal(2, last.threads);
  assert_int_equal(QUIET_PAUSES, quiet);
  lua_close(L);
}

/* ---- The floating-point mode ---- */

SPEC("the host's rounding mode is left as it was, and its denormals are not flushed") {
  assert_int_equal(0, fesetround(FE_UPWARD));
  lua_close(state_after_threaded_work(rt));
  assert_int_equal(FE_UPWARD, fegetround());
  volatile float tiny = 0x1p-140F, one = 1;
  assert_true(one + tiny > one);
  assert_true(tiny / 2 > 0);
  fesetround(FE_TONEAREST);
}

/* ---- What outlives a state that loaded Tycho from files ---- */

static int take_tensor(lua_State *L) {
  lua_pushlightuserdata(L, ty_tensor_retain(ty_lua_check_tensor(L, 1)));
  return 1;
}

static ty_tensor *left_by(const char *script) {
  char program[PATH_MAX] = "";
  assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_pushstring(L, dirname(program)), lua_setglobal(L, "build");
  assert_runs(L, "package.path, package.cpath = 'lua_bindings/?.lua;lua_bindings/?/init.lua', build .. '/?.so'\n"
                 "ty = require 'tycho'");
  lua_pushcfunction(L, take_tensor);
  assert_runs(L, script);
  lua_call(L, 1, 1);
  ty_tensor *kept = lua_touserdata(L, -1);
  lua_close(L);
  return kept;
}

SPEC("a tensor can be read and released after its state has closed and unloaded the module") {
  assert_values(ty_scope_adopt(s, left_by("return ty.tensor { 1, 2 } * 2")), 2, 4);
}

SPEC("a tensor of a script's device can be released after its state has closed") {
  ty_tensor *kept = left_by("return ty.register_device('own', { release = print }):wrap({}, 'int8', { 3 })");
  assert_shape("[3]", kept);
  ty_tensor_release(kept);
}

SPEC("a graph with a script's gradient rule can be released after its state has closed") {
  ty_tensor *kept = left_by("return ty.graph():build(ty.custom_gradient(ty.neg, ty.neg), { 1, 2 })");
  assert_shape("[2]", kept);
  ty_tensor_release(kept);
}
