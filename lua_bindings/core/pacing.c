/* Lua's collector cannot see tensor memory, and its finalizers fall behind. So the binding has it go over the whole
 * heap whenever handles or tensor bytes have grown by an allowance, which is in proportion to that heap as the work is.
 * Where it can it does better than one long pause: a generational collector is asked for young collections meanwhile,
 * and on a large heap an incremental one is taken through its cycle in steps. */
#include "binding.h"

#include <math.h>

enum {
  LEAST_HANDLES = 1000,
  HEAP_BYTES_PER_HANDLE = 640, /* about what the least tensor takes, with its handle */
  CHECK_INTERVAL = 128 << 10,  /* roughly how many bytes of results may pass between looks at the devices */
  LEAST_BYTES = 1 << 20,
  SMALL_HEAP = 4 << 20,
  SMALL_HEAP_FACTOR = 16, /* this and the next allow more for the heap's first part, where it costs little memory */
  SMALL_HEAP_BYTES_PER_HANDLE = 160,
  HEAP_FACTOR = 2,
  GROWN_HEAP = 4 * SMALL_HEAP, /* more than a small heap and its garbage */
  LIVE_DIVISOR = 16,
  WORK_PER_YOUNG_COLLECTION = 8, /* times as long as the shorter of the last two took */
  NANOSECONDS_PER_HANDLE = 500,
  HEAP_BYTES_PER_STEP = 1 << 20, /* a first guess */
  MOST_ALLOWANCES = 2            /* by then the steps have fallen behind */
};

#define FIRST_STEP 0.8 /* the share of the allowance at which a cycle is begun */

static ty_amount amount_in_use(const ty_lua *lua) {
  ty_amount amount = {lua->pacing.handles, 0};
  ty_device *device;
  for (int i = 0; (device = ty_device_at(lua->runtime, i)); i++) amount.bytes += ty_device_memory(device).live;
  return amount;
}

static double share_of_allowance(const ty_pacing *pacing, ty_amount from, ty_amount to) {
  double handles = ((double)to.handles - (double)from.handles) / (double)pacing->allowance.handles;
  double bytes =
      ((double)to.bytes - (double)from.bytes) / ((double)pacing->allowance.bytes + (double)from.bytes / LIVE_DIVISOR);
  return handles > bytes ? handles : bytes;
}

static void plan_next_look(ty_lua *lua) {
  ty_pacing *pacing = &lua->pacing;
  pacing->at_last_look = amount_in_use(lua);
  pacing->handle_limit = pacing->handles + (pacing->is_heap_large ? LEAST_HANDLES : pacing->allowance.handles);
  pacing->unchecked_bytes = 0;
}

static size_t heap_size(const ty_pacing *pacing, lua_State *L) {
  int kilobytes = lua_gc(L, LUA_GCCOUNT, 0);
  size_t heap = kilobytes > 0 ? (size_t)kilobytes << 10 : 0;
  return heap > pacing->cell_bytes ? heap - pacing->cell_bytes : 0;
}

static void reset(ty_lua *lua, lua_State *L) {
  ty_pacing *pacing = &lua->pacing;
  size_t heap = heap_size(pacing, L);
  pacing->is_heap_large = heap > SMALL_HEAP;
  size_t small_part = heap < SMALL_HEAP ? heap : SMALL_HEAP;
  pacing->allowance.handles = LEAST_HANDLES + small_part / SMALL_HEAP_BYTES_PER_HANDLE + heap / HEAP_BYTES_PER_HANDLE;
  pacing->allowance.bytes = LEAST_BYTES + SMALL_HEAP_FACTOR * small_part + HEAP_FACTOR * heap;
  pacing->steps_per_cycle =
      1 + (pacing->steps > heap / HEAP_BYTES_PER_STEP ? pacing->steps : heap / HEAP_BYTES_PER_STEP);
  pacing->steps = 0, pacing->has_cycle_ended = false;
  plan_next_look(lua);
  pacing->settled = pacing->at_last_look;
}

/* The finalizer of an object that is always garbage. It is older than the cycle's other garbage, so it comes last. */
static int note_end_of_cycle(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  lua->pacing.has_cycle_ended = true;
  if (lua->runtime && lua_getmetatable(L, 1)) lua_setmetatable(L, 1); /* so that it is finalized again */
  return 0;
}

void ty_lua_prepare_pacing(ty_lua *lua, lua_State *L) {
  reset(lua, L);
  lua_newuserdata(L, 0);
  lua_newtable(L);
  ty_lua_push_function(L, note_end_of_cycle, 0);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
}

/* Lua tells its mode only when it is set. That costs an incremental collector nothing, and going back to the
 * generational one is a full collection. */
static bool collect_if_generational(lua_State *L) {
#ifdef LUA_GCGEN
  if (lua_gc(L, LUA_GCINC, 0, 0, 0) == LUA_GCGEN) return lua_gc(L, LUA_GCGEN, 0, 0), true;
#endif
  (void)L;
  return false;
}

static bool may_collect(lua_State *L) {
  return lua_gc(L, LUA_GCISRUNNING, 0) == 1; /* not if the host has stopped it, or inside a finalizer */
}

bool ty_lua_collect(ty_lua *lua, lua_State *L) {
  if (!may_collect(L)) return false;
  lua->pacing.collector = collect_if_generational(L) ? TY_GENERATIONAL : TY_INCREMENTAL;
  if (lua->pacing.collector == TY_INCREMENTAL) lua_gc(L, LUA_GCCOLLECT, 0);
  ty_lua_collect_devices(lua, L);
  if (lua->payloads_released) lua_gc(L, LUA_GCCOLLECT, 0); /* they may have held tensors */
  lua->payloads_released = false;
  reset(lua, L);
  return true;
}

/* Each of these two is false if it has not kept the growth within bounds. */
static bool collect_young(ty_lua *lua, lua_State *L) {
  ty_pacing *pacing = &lua->pacing;
  double start = ty_now(), handles = (double)pacing->handles;
  if (start >= pacing->next_young_collection) {
    lua_gc(L, LUA_GCSTEP, (size_t)0);
    /* A host that has gone over to the incremental collector would have each step begin a cycle. */
    if (pacing->has_cycle_ended && (double)pacing->handles >= handles) return false;
    pacing->has_cycle_ended = false;
    /* Waiting saves only the part of its time that does not go on the dead handles themselves. */
    double end = ty_now(), fixed = end - start - 1e-9 * NANOSECONDS_PER_HANDLE * (handles - (double)pacing->handles);
    pacing->next_young_collection = end + WORK_PER_YOUNG_COLLECTION * fmin(fixed, pacing->last_young_seconds);
    pacing->last_young_seconds = fixed;
  }
  return share_of_allowance(pacing, pacing->settled, amount_in_use(lua)) < 1;
}

/* What dies after a cycle's marking waits for the next, so the steps come late. Once a cycle has begun Lua also takes
 * steps of its own, and may be the one to end it. */
static bool collect_in_steps(ty_lua *lua, lua_State *L) {
  ty_pacing *pacing = &lua->pacing;
  if (collect_if_generational(L)) pacing->collector = TY_GENERATIONAL, pacing->has_cycle_ended = true;
  double share = share_of_allowance(pacing, pacing->settled, amount_in_use(lua));
  if (share >= MOST_ALLOWANCES && !pacing->has_cycle_ended) return false;
  double progress = fmax(share - FIRST_STEP, 0) / (1 - FIRST_STEP);
  double owed = pow(progress, 3) * (double)pacing->steps_per_cycle; /* which speeds up if their number was put low */
  for (; !pacing->has_cycle_ended && (double)pacing->steps < owed; pacing->steps++)
    if (lua_gc(L, LUA_GCSTEP, (size_t)0) == 1) pacing->has_cycle_ended = true;
  if (pacing->has_cycle_ended) reset(lua, L);
  return true;
}

/* On a small heap, many dead handles go sooner in a full collection. */
static bool works_in_parts(const ty_pacing *pacing) {
  return pacing->is_heap_large || (pacing->collector == TY_GENERATIONAL && pacing->handles <= pacing->handle_limit);
}

static bool has_outgrown_bytes(ty_lua *lua) {
  ty_pacing *pacing = &lua->pacing;
  size_t live = amount_in_use(lua).bytes, *before = &pacing->at_last_look.bytes;
  pacing->unchecked_bytes = 0;
  if (live < *before) *before = live;
  if (live < pacing->settled.bytes) pacing->settled.bytes = live;
  if (!works_in_parts(pacing)) return live - *before > pacing->allowance.bytes + *before / LIVE_DIVISOR;
  return live - *before > LEAST_BYTES;
}

static void look(ty_lua *lua, lua_State *L) {
  const ty_pacing *pacing = &lua->pacing;
  if (!may_collect(L)) return;
  if (!pacing->is_heap_large && heap_size(pacing, L) > GROWN_HEAP) reset(lua, L);
  bool is_kept_down =
      works_in_parts(pacing) && (pacing->collector == TY_GENERATIONAL ? collect_young : collect_in_steps)(lua, L);
  if (is_kept_down) plan_next_look(lua);
  else ty_lua_collect(lua, L);
}

void ty_lua_collect_if_due(ty_lua *lua, lua_State *L) {
  const ty_pacing *pacing = &lua->pacing;
  if (pacing->handles > pacing->handle_limit || (pacing->unchecked_bytes > CHECK_INTERVAL && has_outgrown_bytes(lua)))
    look(lua, L);
}
