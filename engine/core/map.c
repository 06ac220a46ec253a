/* Open addressing in a power-of-two table that is at most half full. */
#include "core/map.h"

#include <string.h>

static ty_map_entry *slot_for(const ty_map *map, const void *key) {
  size_t index = (size_t)((uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
  for (;; index++) {
    ty_map_entry *entry = &map->entries[index & (map->capacity - 1)];
    if (!entry->key || entry->key == key) return entry;
  }
}

ty_map_entry *ty_map_find(const ty_map *map, const void *key) {
  ty_map_entry *entry = map->count ? slot_for(map, key) : NULL;
  return entry && entry->key ? entry : NULL;
}

static ty_status grow(ty_runtime *rt, ty_map *map) {
  ty_map grown = {.count = map->count, .capacity = map->capacity ? 4 * map->capacity : 64};
  grown.entries = ty_allocate(rt, grown.capacity * sizeof *grown.entries);
  if (!grown.entries) return TY_OUT_OF_MEMORY;
  memset(grown.entries, 0, grown.capacity * sizeof *grown.entries);
  for (size_t i = 0; i < map->capacity; i++)
    if (map->entries[i].key) *slot_for(&grown, map->entries[i].key) = map->entries[i];
  ty_free(map->entries);
  *map = grown;
  return TY_OK;
}

ty_status ty_map_add(ty_runtime *rt, ty_map *map, const void *key) {
  if (2 * map->count >= map->capacity) TY_TRY(grow(rt, map));
  ty_map_entry *entry = slot_for(map, key);
  map->count += !entry->key;
  entry->key = key;
  return TY_OK;
}

ty_status ty_map_put(ty_runtime *rt, ty_map *map, const void *key, void *value) {
  TY_TRY(ty_map_add(rt, map, key));
  slot_for(map, key)->value = value;
  return TY_OK;
}
