/* Each chunk starts with a pointer to the one before. */
#include "core/region.h"

#include <string.h>

/* The largest chunks are large enough for the heap to back them with huge pages. */
enum { UNIT = _Alignof(max_align_t), LEAST_CHUNK = 4096, LARGEST_CHUNK = 16 << 20 };

void *ty_region_take(ty_region *region, size_t size) {
  size = (size_t)ty_round_up((int64_t)size + !size, UNIT);
  if (!region->next || size > (size_t)(region->end - region->next)) {
    size_t room = (size_t)ty_max((int64_t)size, ty_min(LEAST_CHUNK + (int64_t)region->total / 2, LARGEST_CHUNK));
    void **chunk = ty_allocate(region->runtime, UNIT + room);
    if (!chunk) return NULL;
    *chunk = region->chunks;
    region->chunks = chunk;
    region->next = (char *)chunk + UNIT;
    region->end = region->next + room;
    region->total += room;
  }
  region->next += size;
  return memset(region->next - size, 0, size);
}

ty_status ty_region_copy(ty_region *region, void *copy, const void *bytes, size_t size) {
  void *taken = bytes && size ? ty_region_take(region, size) : NULL;
  if (taken) memcpy(taken, bytes, size);
  memcpy(copy, &taken, sizeof taken);
  return taken || !bytes || !size ? TY_OK : TY_OUT_OF_MEMORY;
}

void ty_region_free(ty_region *region) {
  while (region->chunks) {
    void **chunk = region->chunks;
    region->chunks = *chunk;
    ty_free(chunk);
  }
  *region = (ty_region){.runtime = region->runtime};
}
