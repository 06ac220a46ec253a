/* The runtime as a script sees it: settings, memory, devices, time and the seed. */
#include "module.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_warning(const char *message) { fprintf(stderr, "tycho: %s\n", message); }

/* The cores that this process may use, and no more than its control group's quota fills. */
static long allowed_cores(void) {
  cpu_set_t allowed;
  long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  char line[64] = "", *rest;
  FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
  if (file && !fgets(line, sizeof line, file)) line[0] = 0;
  if (file) fclose(file);
  long quota = strtol(line, &rest, 10), period = strtol(rest, NULL, 10);
  if (quota > 0 && period > 0 && (quota + period - 1) / period < cores) cores = (quota + period - 1) / period;
  return cores < TY_MAX_THREADS ? cores : TY_MAX_THREADS;
}

ty_status ty_lua_set_defaults(ty_runtime *rt) {
  const char *asked = getenv("TYCHO_THREADS");
  char *rest = "";
  long threads = asked && *asked ? strtol(asked, &rest, 10) : allowed_cores();
  if (*rest || threads < 1 || threads > TY_MAX_THREADS)
    return TY_INVALID("TYCHO_THREADS is '%s', but must be from 1 to %d", asked, TY_MAX_THREADS);
  ty_settings settings = ty_runtime_settings(rt);
  settings.threads = (int)threads;
  settings.warn = print_warning;
  return ty_runtime_configure(rt, &settings);
}

static void set_integer(lua_State *L, const char *key, uint64_t value) {
  lua_pushinteger(L, (lua_Integer)value);
  lua_setfield(L, -2, key);
}

static const char *const placements[] = {"copy", "warn", "error", NULL};

static ty_status read_memory_limit(lua_State *L, int index, size_t *limit) {
  int64_t bytes = 0;
  bool is_none = !lua_toboolean(L, index) || (lua_type(L, index) == LUA_TNUMBER && lua_tonumber(L, index) == INFINITY);
  if (!is_none) TY_TRY(ty_lua_integer(L, index, "memory_limit", &bytes));
  *limit = (size_t)bytes;
  return bytes >= 0 ? TY_OK : TY_INVALID("memory_limit may not be negative");
}

static ty_status change_settings(ty_frame *f) {
  enum { THREADS = -5, MEMORY_LIMIT, PLACEMENT, FORWARDING, SOFT_PLACEMENT };
  lua_State *L = f->L;
  ty_settings settings = ty_runtime_settings(f->lua->runtime);
  TY_TRY(ty_lua_push_options(
      L, 1, (const char *[]){"threads", "memory_limit", "placement", "forwarding", "soft_placement", NULL}));
  if (!lua_isnil(L, THREADS)) {
    int64_t threads;
    TY_TRY(ty_lua_integer(L, THREADS, "threads", &threads));
    settings.threads = threads < INT32_MIN ? INT32_MIN : threads > INT32_MAX ? INT32_MAX : (int)threads;
  }
  if (!lua_isnil(L, MEMORY_LIMIT)) TY_TRY(read_memory_limit(L, MEMORY_LIMIT, &settings.memory_limit));
  if (!lua_isnil(L, PLACEMENT)) {
    ty_attr choice;
    TY_TRY(ty_lua_text(L, PLACEMENT, "placement", &choice.text));
    TY_TRY(ty_attr_choose(&(ty_attr_def){.name = "placement", .choices = placements}, choice.text, &choice));
    settings.placement = (ty_placement)choice.integer;
  }
  TY_TRY(ty_lua_optional_flag(L, FORWARDING, "forwarding", &settings.forwarding));
  TY_TRY(ty_lua_optional_flag(L, SOFT_PLACEMENT, "soft_placement", &settings.soft_placement));
  return (f->lua->is_guest ? ty_runtime_configure_within : ty_runtime_configure)(f->lua->runtime, &settings);
}

/* Gives the settings as they were, so that a script can put them back. */
static int configure(lua_State *L) {
  ty_settings before = ty_runtime_settings(ty_lua_of(L)->runtime);
  ty_lua_run_as(L, "configure", 1, change_settings, 0);
  lua_createtable(L, 0, 4);
  set_integer(L, "threads", (uint64_t)before.threads);
  set_integer(L, "memory_limit", before.memory_limit);
  ty_lua_set_text(L, "placement", placements[before.placement]);
  ty_lua_set_flag(L, "forwarding", before.forwarding);
  ty_lua_set_flag(L, "soft_placement", before.soft_placement);
  return 1;
}

static ty_device *device_or_cpu(lua_State *L, const char *function) {
  ty_lua_collect_devices(ty_lua_of(L), L);
  ty_device *device = ty_device_at(ty_lua_of(L)->runtime, 0);
  if (!lua_isnoneornil(L, 1)) ty_lua_check(L, ty_fail_within(ty_lua_device(ty_lua_of(L), L, 1, &device), function));
  return device;
}

static void push_memory(lua_State *L, ty_device *device) {
  ty_memory memory = ty_device_memory(device);
  lua_createtable(L, 0, 6);
  set_integer(L, "live", memory.live);
  set_integer(L, "peak", memory.peak);
  set_integer(L, "cached", memory.cached);
  set_integer(L, "buffers", memory.buffers);
  set_integer(L, "allocations", memory.allocations);
  set_integer(L, "forwarded", memory.forwarded);
}

static int memory(lua_State *L) {
  push_memory(L, device_or_cpu(L, "memory"));
  return 1;
}

static int trim(lua_State *L) {
  ty_device_trim(device_or_cpu(L, "trim"));
  return 0;
}

static int devices(lua_State *L) {
  ty_device *device;
  ty_lua_collect_devices(ty_lua_of(L), L);
  ty_device_find(ty_lua_of(L)->runtime, &device, "gpu"); /* which loads any that there are */
  lua_newtable(L);
  for (int i = 0; (device = ty_device_at(ty_lua_of(L)->runtime, i)); i++) {
    lua_newtable(L);
    ty_lua_set_text(L, "name", ty_device_name(device));
    ty_lua_set_text(L, "kind", ty_device_kind(device));
    ty_lua_set_text(L, "description", ty_device_description(device));
    push_memory(L, device);
    lua_setfield(L, -2, "memory");
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static ty_status wait_for_devices(ty_frame *f) {
  ty_device *device;
  if (!lua_isnil(f->L, 1)) {
    TY_TRY(ty_lua_device(f->lua, f->L, 1, &device));
    return ty_device_synchronize(device);
  }
  for (int i = 0; (device = ty_device_at(f->lua->runtime, i)); i++) TY_TRY(ty_device_synchronize(device));
  return TY_OK;
}

static int synchronize(lua_State *L) { return ty_lua_run_as(L, "synchronize", 1, wait_for_devices, 0); }

/* with_device(device, fn, ...) */
static int with_device(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  ty_device *outer = lua->default_device;
  luaL_checkany(L, 2);
  ty_lua_check(L, ty_fail_within(ty_lua_device(lua, L, 1, &lua->default_device), "with_device"));
  bool has_raised = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0) != LUA_OK;
  lua->default_device = outer;
  return has_raised ? lua_error(L) : lua_gettop(L) - 1;
}

static int now(lua_State *L) {
  lua_pushnumber(L, ty_now());
  return 1;
}

static ty_status set_seed(ty_frame *f) {
  int64_t seed;
  TY_TRY(ty_lua_integer(f->L, 1, "the seed", &seed));
  return ty_runtime_seed(f->lua->runtime, (uint64_t)seed);
}

static int seed(lua_State *L) { return ty_lua_run_as(L, "seed", 1, set_seed, 0); }

static int random_state(lua_State *L) {
  ty_lua_push_retained_variable(L, ty_runtime_random_state(ty_lua_of(L)->runtime));
  return 1;
}

const luaL_Reg ty_lua_runtime_functions[] = {{"configure", configure},
                                             {"memory", memory},
                                             {"trim", trim},
                                             {"devices", devices},
                                             {"synchronize", synchronize},
                                             {"with_device", with_device},
                                             {"now", now},
                                             {"seed", seed},
                                             {"random_state", random_state},
                                             {NULL, NULL}};
