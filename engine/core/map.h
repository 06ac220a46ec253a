/* A hash map from addresses to pointers. It owns neither. */
#ifndef TY_CORE_MAP_H
#define TY_CORE_MAP_H

#include "core/base.h"

typedef struct ty_map_entry {
  const void *key;
  void *value;
} ty_map_entry;

/* All zero is empty; ty_free releases `entries`. */
typedef struct ty_map {
  ty_map_entry *entries;
  size_t count, capacity;
} ty_map;

/* Null if the key is absent. The entry moves on the next insertion. */
ty_map_entry *ty_map_find(const ty_map *map, const void *key);

/* Null if the key is absent too. */
static inline void *ty_map_get(const ty_map *map, const void *key) {
  const ty_map_entry *entry = ty_map_find(map, key);
  return entry ? entry->value : NULL;
}

/* Adds the key with a null value, unless it is present. */
ty_status ty_map_add(ty_runtime *rt, ty_map *map, const void *key);

/* Adds the key if it is absent, and sets its value. */
ty_status ty_map_put(ty_runtime *rt, ty_map *map, const void *key, void *value);

#endif
