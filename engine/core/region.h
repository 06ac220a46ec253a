/* Memory for many small things that all end together. */
#ifndef TY_CORE_REGION_H
#define TY_CORE_REGION_H

#include "core/base.h"

typedef struct ty_region {
  ty_runtime *runtime;
  void *chunks;
  char *next, *end;
  size_t total;
} ty_region;

/* Zeroed. Null means TY_OUT_OF_MEMORY. */
void *ty_region_take(ty_region *region, size_t size);

/* Makes `copy` hold the same bytes, with null for none. */
ty_status ty_region_copy(ty_region *region, void *copy, const void *bytes, size_t size);
void ty_region_free(ty_region *region);

/* Points `pointer` at that many new items, or returns from the calling function. */
#define TY_TAKE(region, pointer, count)                                                   \
  do {                                                                                    \
    (pointer) = ty_region_take(region, (size_t)(count) * sizeof(__typeof__(*(pointer)))); \
    if (!(pointer)) return TY_OUT_OF_MEMORY;                                              \
  } while (0)

#endif
