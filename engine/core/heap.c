/* Counted, capped host memory. `used` includes the heap's own size until its owner lets go, so zero means unreferenced.
 */
#include "core/heap.h"

#include "core/runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Sits just before each block. */
typedef struct header {
  ty_heap *heap;
  uint64_t size : 56, offset : 7, is_aligned : 1; /* the offset is from what the allocator gave */
} header;

enum { PLAIN_ALIGNMENT = sizeof(header), HUGE_PAGE = 2 << 20 };

static void *system_allocate(void *context, size_t size, size_t alignment) {
  (void)context;
  void *block = NULL;
  if (size >= HUGE_PAGE) alignment = HUGE_PAGE;
  if (alignment <= _Alignof(max_align_t)) block = malloc(size);
  else if (posix_memalign(&block, alignment, size) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  /* Faulting a large tensor in page by page takes longer than most ops on it, and small pages are read more slowly. */
  if (block && size >= HUGE_PAGE) madvise(block, size & -(size_t)HUGE_PAGE, MADV_HUGEPAGE);
#endif
  return block;
}

static void system_release(void *context, void *block, size_t size) {
  (void)context, (void)size;
  free(block);
}

ty_status ty_heap_new(ty_heap **out, const ty_allocator *allocator) {
  if (allocator && !(allocator->allocate && allocator->release)) return TY_INVALID("the allocator lacks a function");
  ty_allocator chosen = allocator ? *allocator : (ty_allocator){system_allocate, system_release, NULL};
  ty_heap *heap = chosen.allocate(chosen.context, sizeof *heap, PLAIN_ALIGNMENT);
  if (!heap) return ty_fail(TY_OUT_OF_MEMORY, "out of memory");
  *heap = (ty_heap){.allocator = chosen,
                    .is_hosts = allocator != NULL,
                    .used = sizeof *heap,
                    .keepers_lock = PTHREAD_MUTEX_INITIALIZER};
  *out = heap;
  return TY_OK;
}

void ty_heap_refund(ty_heap *heap, size_t size) {
  if (atomic_fetch_sub(&heap->used, size) == size) heap->allocator.release(heap->allocator.context, heap, sizeof *heap);
}

void ty_heap_release(ty_heap *heap) { ty_heap_refund(heap, sizeof *heap); }

/* A request that does not fit is never counted, or for that moment other threads' would not fit either. */
static bool try_charge(ty_heap *heap, size_t size) {
  size_t used = heap->used, limit = heap->limit;
  do {
    if (limit && used + size > limit) return false;
  } while (!atomic_compare_exchange_weak(&heap->used, &used, used + size));
  return true;
}

static char *try_allocate(ty_heap *heap, size_t size, size_t alignment) {
  if (!try_charge(heap, size)) return NULL;
  char *block = heap->allocator.allocate(heap->allocator.context, size, alignment);
  if (!block) atomic_fetch_sub(&heap->used, size);
  return block;
}

/* False if there was nothing in it. */
static bool empty_cache(ty_heap *heap) {
  ty_device *cache_owner = heap->cache_owner;
  if (!cache_owner || ty_device_memory(cache_owner).cached == 0) return false;
  ty_device_trim(cache_owner);
  return true;
}

void ty_heap_add_keeper(ty_heap *heap, ty_keeper *keeper) {
  pthread_mutex_lock(&heap->keepers_lock);
  keeper->link = &heap->keepers;
  keeper->next = heap->keepers;
  if (keeper->next) keeper->next->link = &keeper->next;
  heap->keepers = keeper;
  pthread_mutex_unlock(&heap->keepers_lock);
}

void ty_heap_remove_keeper(ty_heap *heap, ty_keeper *keeper) {
  pthread_mutex_lock(&heap->keepers_lock);
  *keeper->link = keeper->next;
  if (keeper->next) keeper->next->link = keeper->link;
  pthread_mutex_unlock(&heap->keepers_lock);
}

/* After a request has failed: false if trying again is of no use. */
static bool make_room(ty_heap *heap, size_t size) {
  bool has_freed = empty_cache(heap);
  size_t limit = heap->limit;
  if (size > limit || heap->used <= limit - size) return has_freed;
  pthread_mutex_lock(&heap->keepers_lock);
  for (ty_keeper *keeper = heap->keepers; keeper && heap->used > limit - size; keeper = keeper->next) {
    keeper->shed(keeper->context);
    empty_cache(heap);
  }
  pthread_mutex_unlock(&heap->keepers_lock);
  return heap->used <= limit - size;
}

static ty_status refuse(const ty_heap *heap, size_t size) {
  size_t used = heap->used, limit = heap->limit;
  if (limit) return ty_fail(TY_OUT_OF_MEMORY, "out of memory: %zu bytes wanted, %zu of %zu in use", size, used, limit);
  return ty_fail(TY_OUT_OF_MEMORY, "out of memory: %zu bytes wanted, %zu in use", size, used);
}

ty_status ty_heap_charge(ty_heap *heap, size_t size) {
  return try_charge(heap, size) || (make_room(heap, size) && try_charge(heap, size)) ? TY_OK : refuse(heap, size);
}

/* Blocks are aligned here where that can be, since glibc's memalign cannot reuse a freed block of the same size whose
 * neighbours are in use. ASan wants no slack after a block. */
static size_t alignment_to_ask(const ty_heap *heap, size_t alignment) {
#ifndef __SANITIZE_ADDRESS__
  if (!heap->is_hosts) return PLAIN_ALIGNMENT;
#endif
  return (void)heap, alignment;
}

TY_OUTLINED void *ty_heap_allocate(ty_heap *heap, size_t size, bool aligned) {
  size_t alignment = aligned ? TY_ALIGNMENT : PLAIN_ALIGNMENT, asked = alignment_to_ask(heap, alignment);
  char *block = NULL;
  if (size < SIZE_MAX / 1024) {
    block = try_allocate(heap, size + alignment, asked);
    if (!block && make_room(heap, size + alignment)) block = try_allocate(heap, size + alignment, asked);
  }
  if (!block) {
    refuse(heap, size);
    return NULL;
  }
  size_t offset = alignment - ((uintptr_t)block & (alignment - 1) & -(size_t)PLAIN_ALIGNMENT);
  ((header *)(block + offset))[-1] = (header){heap, size, offset, aligned};
  return block + offset;
}

void *ty_allocate(ty_runtime *rt, size_t size) {
  if (rt) return ty_heap_allocate(rt->heap, size, false);
  ty_fail_null(__func__);
  return NULL;
}

void ty_free(void *block) {
  if (!block) return;
  header about = ((header *)block)[-1];
  size_t size = (size_t)about.size + (about.is_aligned ? TY_ALIGNMENT : PLAIN_ALIGNMENT);
  about.heap->allocator.release(about.heap->allocator.context, (char *)block - about.offset, size);
  ty_heap_refund(about.heap, size);
}

ty_status ty_reserve(ty_runtime *rt, void *items, size_t needed, size_t item_size) {
  TY_REQUIRE(rt && items);
  void *old;
  memcpy(&old, items, sizeof old);
  size_t size, old_size = old ? ((header *)old)[-1].size : 0;
  if (__builtin_mul_overflow(needed, item_size, &size)) size = SIZE_MAX;
  if (size <= old_size) return TY_OK;
  void *grown = ty_allocate(rt, size > 2 * old_size ? size : 2 * old_size);
  if (!grown) return TY_OUT_OF_MEMORY;
  if (old) memcpy(grown, old, old_size);
  ty_free(old);
  memcpy(items, &grown, sizeof grown);
  return TY_OK;
}
