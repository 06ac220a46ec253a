/* Libraries of ops and devices. Devices go first, because they can be taken back if an op is refused. */
#include "core/device.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
  struct entry *next;
  const ty_library_def *def;
  ty_library library;
  const char *devices[TY_MAX_DEVICES];
  char device_names[TY_MAX_DEVICES][TY_MAX_DEVICE_NAME];
  const char *ops[];
} entry;

static ty_status register_all(ty_runtime *rt, entry *e) {
  const ty_library_def *def = e->def;
  uint64_t before = rt->registrations;
  ty_status status = def->add_devices ? def->add_devices(rt) : TY_OK;
  if (status == TY_OK && def->op_count) status = ty_op_register(rt, def->ops, def->op_count);
  if (status != TY_OK) {
    ty_device_remove_newest(rt, before);
    return status;
  }
  e->library = (ty_library){e->ops, e->devices, def->op_count, 0};
  for (int i = 0; i < def->op_count; i++) e->ops[i] = def->ops[i].name;
  const ty_device *device;
  for (int i = 0; (device = ty_device_at(rt, i)); i++) {
    if (device->registration <= before) continue;
    int place = e->library.device_count++;
    e->devices[place] = memcpy(e->device_names[place], device->name, TY_MAX_DEVICE_NAME);
  }
  return TY_OK;
}

static ty_status check_def(const ty_library_def *def) {
  if (def->version != TY_PLUGIN_VERSION)
    return ty_fail(TY_FAILED_PRECONDITION, "the library has plug-in version %d, not %d", def->version,
                   TY_PLUGIN_VERSION);
  if (def->op_count < 0 || (def->op_count && !def->ops)) return TY_INVALID("the library's ops are missing");
  return def->op_count <= TY_MAX_OPS ? TY_OK : TY_INVALID("a runtime has at most %d ops", TY_MAX_OPS);
}

ty_status ty_library_add(ty_runtime *rt, const ty_library **out, const ty_library_def *def) {
  TY_REQUIRE(rt && out && def);
  TY_TRY(check_def(def));
  entry *e = (entry *)rt->libraries;
  while (e && e->def != def) e = e->next;
  if (!e) {
    if (!(e = ty_allocate(rt, sizeof *e + (size_t)def->op_count * sizeof *e->ops))) return TY_OUT_OF_MEMORY;
    e->def = def;
    ty_status status = register_all(rt, e);
    if (status != TY_OK) {
      ty_free(e);
      return status;
    }
    e->next = (entry *)rt->libraries;
    rt->libraries = (void **)e;
  }
  *out = &e->library;
  return TY_OK;
}

/* A library binds to the process's global symbols first, and then to what it links. If that is another copy of the
 * engine, the two would each have their own tapes and error messages. */
static bool binds_to_this_engine(void *code) {
  void *process = dlopen(NULL, RTLD_LAZY), *bound = process ? dlsym(process, "ty_library_open") : NULL;
  if (process) dlclose(process);
  if (!bound) bound = dlsym(code, "ty_library_open");
  return !bound || bound == (void *)ty_library_open;
}

/* dlopen gets an absolute path. It would seek a bare name among the system's libraries, and take a relative path for
 * the library that it once meant in another folder. A library that is sound is never closed. */
static ty_status open_file(const ty_library_def **out, const char *path) {
  char absolute[PATH_MAX];
  if (!realpath(path, absolute)) return ty_fail(TY_NOT_FOUND, "%s", strerror(errno));
  void *code = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
  if (!code) return TY_INVALID("cannot be loaded as a shared library (%s)", dlerror());
  const ty_library_def *def = dlsym(code, "ty_this_library");
  ty_status status = def ? check_def(def) : TY_INVALID("is not an op library: it does not define ty_this_library");
  if (status == TY_OK && !binds_to_this_engine(code))
    status = ty_fail(TY_FAILED_PRECONDITION,
                     "would use another copy of Tycho; a program that links libtycho.a must link with -rdynamic");
  if (status == TY_OK) *out = def;
  else dlclose(code);
  return status;
}

ty_status ty_library_open(const ty_library_def **out, const char *path) {
  TY_REQUIRE(out && path);
  return ty_fail_within(open_file(out, path), path);
}

ty_status ty_library_load(ty_runtime *rt, const ty_library **out, const char *path) {
  TY_REQUIRE(rt && out);
  const ty_library_def *def = NULL;
  TY_TRY(ty_library_open(&def, path));
  return ty_fail_within(ty_library_add(rt, out, def), path);
}
