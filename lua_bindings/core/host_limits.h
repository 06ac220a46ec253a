/* How the native modules, which do not link the engine, keep to a host's limits. A library's memory comes from Lua's
 * allocator, and the core leaves a way to ask for the runtime's deadline in the registry. */
#pragma once

#include <lauxlib.h>
#include <lua.h>
#include <stddef.h>
#include <stdint.h>

#define TY_WATCH_KEY "tycho.watch"

typedef struct ty_watch {
  const char *(*ask)(void *context); /* why work should stop now, or null; never raises */
  void *context;
} ty_watch;

/* Null if the core is not open. */
static inline const ty_watch *ty_watch_of(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, TY_WATCH_KEY);
  const ty_watch *watch = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return watch;
}

static inline const char *ty_watch_ask(const ty_watch *watch) { return watch ? watch->ask(watch->context) : NULL; }

/* For a loop of short turns, counted from 0. Raises if work should stop. */
static inline void ty_watch_turn(lua_State *L, size_t turn) {
  const char *reason = turn % 1024 ? NULL : ty_watch_ask(ty_watch_of(L));
  if (reason) luaL_error(L, "%s", reason);
}

typedef struct ty_lua_heap {
  lua_Alloc allocate;
  void *context;
} ty_lua_heap;

static inline ty_lua_heap ty_lua_heap_of(lua_State *L) {
  ty_lua_heap heap;
  heap.allocate = lua_getallocf(L, &heap.context);
  return heap;
}

/* As realloc, and a size of 0 frees. Each block is preceded by its size, which Lua's allocator wants back. */
static inline void *ty_lua_heap_resize(const ty_lua_heap *heap, void *block, size_t size) {
  enum { HEADER = 16 };
  size_t *old = block ? (size_t *)((char *)block - HEADER) : NULL;
  if (size > SIZE_MAX / 2 || (!old && !size)) return NULL;
  size_t *start = heap->allocate(heap->context, old, old ? *old : 0, size ? size + HEADER : 0);
  if (!start) return NULL;
  *start = size + HEADER;
  return (char *)start + HEADER;
}

/* For a library that takes no allocator: a block, never touched, that stands for the most that it could use. Raises if
 * there is no room. */
static inline void *ty_lua_heap_reserve(lua_State *L, const ty_lua_heap *heap, size_t size) {
  void *block = ty_lua_heap_resize(heap, NULL, size);
  if (!block) lua_gc(L, LUA_GCCOLLECT, 0), block = ty_lua_heap_resize(heap, NULL, size);
  if (!block) luaL_error(L, "not enough memory"), __builtin_unreachable();
  return block;
}
