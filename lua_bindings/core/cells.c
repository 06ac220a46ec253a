/* The memory of handles and boxes. Lua frees a userdata without finalizing it if the finalizer cannot be called, for
 * want of memory or of C stack. So a userdata is only a pointer to a cell, and cells last as long as the state: one
 * whose finalizer was missed stays on its ring, and is emptied when the state closes. */
#include "binding.h"

typedef union cell {
  ty_handle handle;
  ty_box box;
  union cell *next_spare;
} cell;

enum { CELLS_PER_BLOCK = 64 };

/* What a userdata that has been finalized points to: an empty handle and an empty box, which nothing writes. */
static const cell no_cell;

void ty_lua_return_cell(ty_lua *lua, void *memory) {
  cell *spare = memory;
  if (spare == &no_cell) return;
  *spare = no_cell;
  spare->next_spare = lua->spare_cells;
  lua->spare_cells = spare;
}

static void add_block(ty_lua *lua, lua_State *L) {
  cell *block = lua_newuserdata(L, CELLS_PER_BLOCK * sizeof *block);
  lua_rawsetp(L, LUA_REGISTRYINDEX, block);
  lua->pacing.cell_bytes += CELLS_PER_BLOCK * sizeof *block;
  for (int i = 0; i < CELLS_PER_BLOCK; i++) ty_lua_return_cell(lua, &block[i]);
}

void *ty_lua_push_cell(ty_lua *lua, lua_State *L) {
#if LUA_VERSION_NUM >= 504
  cell **pointer = lua_newuserdatauv(L, sizeof(cell *), 0);
#else
  cell **pointer = lua_newuserdata(L, sizeof(cell *));
#endif
  if (!lua->spare_cells) add_block(lua, L);
  *pointer = lua->spare_cells;
  lua->spare_cells = (*pointer)->next_spare;
  return *pointer;
}

void *ty_lua_detach_cell(void *userdata) {
  void *memory = *(void **)userdata;
  *(const cell **)userdata = &no_cell;
  return memory;
}
