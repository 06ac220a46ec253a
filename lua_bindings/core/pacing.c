/* Lua's collector cannot see tensor memory, and its finalizers fall behind. So the binding collects when handles or
 * tensor bytes have grown by an allowance since the last time. A collection takes time in proportion to the Lua heap,
 * and so the allowances are in proportion to it too: a small script reuses warm buffers, and a large host pays a
 * bounded share. */
#include "binding.h"

enum {
  LEAST_HANDLES = 1000,
  HEAP_BYTES_PER_HANDLE = 128,
  CHECK_INTERVAL = 128 << 10, /* roughly how many bytes of results may pass between looks at the devices */
  LEAST_BYTES = 1 << 20,
  SMALL_HEAP = 4 << 20,
  SMALL_HEAP_FACTOR = 16, /* more for the first part of the heap, where it costs little memory */
  HEAP_FACTOR = 2,
  LIVE_DIVISOR = 16
};

static size_t live_bytes(const ty_lua *lua) {
  size_t live = 0;
  ty_device *device;
  for (int i = 0; (device = ty_device_at(lua->runtime, i)); i++) live += ty_device_memory(device).live;
  return live;
}

void ty_lua_reset_pacing(ty_lua *lua, lua_State *L) {
  ty_pacing *pacing = &lua->pacing;
  int kilobytes = lua_gc(L, LUA_GCCOUNT, 0);
  size_t heap = kilobytes > 0 ? (size_t)kilobytes << 10 : 0;
  heap -= heap < pacing->cell_bytes ? heap : pacing->cell_bytes;
  pacing->handle_limit = pacing->handles + LEAST_HANDLES + heap / HEAP_BYTES_PER_HANDLE;
  pacing->settled_bytes = live_bytes(lua);
  pacing->byte_allowance =
      LEAST_BYTES + SMALL_HEAP_FACTOR * (heap < SMALL_HEAP ? heap : SMALL_HEAP) + HEAP_FACTOR * heap;
  pacing->unchecked_bytes = 0;
}

bool ty_lua_collect(ty_lua *lua, lua_State *L) {
  if (lua_gc(L, LUA_GCISRUNNING, 0) != 1) return false; /* stopped by the host, or inside a finalizer */
  lua_gc(L, LUA_GCCOLLECT, 0);
  if (lua->payloads_released) lua_gc(L, LUA_GCCOLLECT, 0); /* they may have held tensors */
  lua->payloads_released = false;
  ty_lua_reset_pacing(lua, L);
  return true;
}

static bool has_outgrown_bytes(ty_lua *lua) {
  ty_pacing *pacing = &lua->pacing;
  size_t live = live_bytes(lua);
  pacing->unchecked_bytes = 0;
  if (live < pacing->settled_bytes) pacing->settled_bytes = live;
  return live - pacing->settled_bytes > pacing->byte_allowance + pacing->settled_bytes / LIVE_DIVISOR;
}

void ty_lua_collect_if_due(ty_lua *lua, lua_State *L) {
  const ty_pacing *pacing = &lua->pacing;
  if (pacing->handles > pacing->handle_limit || (pacing->unchecked_bytes > CHECK_INTERVAL && has_outgrown_bytes(lua)))
    ty_lua_collect(lua, L);
}
