/* Buffers and each device's cache of them. A buffer is either on one free list or held by tensors, never both. */
#include "core/tensor.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum { CLASSES_PER_DOUBLING = 8, LINEAR_LIMIT = CLASSES_PER_DOUBLING * TY_ALIGNMENT, NOT_CACHED = -1 };

/* The cache may hold this much more than is live; or than has been, on a device that must stop to free memory. */
#define CACHE_ALLOWANCE ((size_t)256 << 20)

/* In host memory the data follows its buffer in one block. */
#define HEADER_SIZE ((sizeof(ty_buffer) + TY_ALIGNMENT - 1) / TY_ALIGNMENT * TY_ALIGNMENT)

static int size_class_of(size_t size, size_t *capacity) {
  size_t last = size ? size - 1 : 0;
  int doublings = last < LINEAR_LIMIT ? 0 : 63 - __builtin_clzll(last / LINEAR_LIMIT);
  int shift = __builtin_ctz(TY_ALIGNMENT) + doublings;
  *capacity = ((last >> shift) + 1) << shift;
  return doublings * CLASSES_PER_DOUBLING + (int)(last >> shift);
}

static void destroy(ty_buffer *buffer) {
  const ty_device *device = buffer->device;
  if (ty_device_is_custom(device)) ty_custom_release(buffer);
  else if (buffer->is_wrapped) ty_buffer_revoke(buffer);
  else if (ty_device_is_host(device)) ASAN_UNPOISON_MEMORY_REGION(buffer->data, buffer->capacity);
  else device->def.release(device->context, buffer->data, buffer->capacity);
  ty_free(buffer);
}

TY_OUTLINED void ty_device_trim(ty_device *device) {
  if (!device) return;
  ty_buffer *taken = NULL;
  ty_device_lock(device);
  for (int size_class = 0; size_class < TY_SIZE_CLASSES; size_class++) {
    while (device->cache[size_class]) {
      ty_buffer *buffer = device->cache[size_class];
      device->cache[size_class] = buffer->next_cached;
      buffer->next_cached = taken;
      taken = buffer;
    }
  }
  device->memory.cached = 0;
  ty_device_unlock(device);
  while (taken) {
    ty_buffer *next = taken->next_cached;
    destroy(taken);
    taken = next;
  }
}

static ty_buffer *create(ty_device *device, size_t capacity, int size_class) {
  bool is_host = ty_device_is_host(device);
  ty_buffer *buffer = ty_heap_allocate(device->heap, HEADER_SIZE + (is_host ? capacity : 0), is_host);
  if (!buffer) return NULL;
  *buffer = (ty_buffer){.device = device, .capacity = capacity, .size_class = size_class};
  buffer->data = is_host ? (char *)buffer + HEADER_SIZE : device->def.allocate(device->context, capacity);
  if (buffer->data) return buffer;
  ty_free(buffer);
  return NULL;
}

/* What fits only without the cache and without rounding up still fits. A device may say why it has failed. */
static ty_buffer *create_exactly(ty_device *device, size_t size) {
  ty_device_trim(device);
  ty_set_error("%s", "");
  ty_buffer *buffer = create(device, size ? size : 1, NOT_CACHED);
  if (buffer || ty_device_is_host(device)) return buffer;
  if (*ty_error_message()) ty_set_error("cannot allocate on %s: %s", device->name, ty_error_message());
  else ty_set_error("out of memory on %s: %zu bytes wanted", device->name, size);
  return NULL;
}

/* Called with the lock held. */
static void hand_out(ty_buffer *buffer, size_t size) {
  ty_memory *memory = &buffer->device->memory;
  atomic_init(&buffer->references, 1);
  buffer->size = size;
  memory->buffers++;
  memory->live += size;
  if (memory->live > memory->peak) memory->peak = memory->live;
  memory->allocations++; /* not beside `buffers`, or the two become one vector, whose load stalls */
}

ty_status ty_buffer_new(ty_device *device, ty_buffer **out, size_t size) {
  size_t capacity;
  int size_class = size_class_of(size, &capacity);
  ty_device_lock(device);
  ty_buffer *buffer = device->cache[size_class];
  if (buffer) {
    device->cache[size_class] = buffer->next_cached;
    device->memory.cached -= capacity;
  } else {
    ty_device_unlock(device);
    buffer = create(device, capacity, size_class);
    if (!buffer && (size > LINEAR_LIMIT || !ty_device_is_host(device))) buffer = create_exactly(device, size);
    if (!buffer) return TY_OUT_OF_MEMORY;
    ty_device_lock(device);
  }
  hand_out(buffer, size);
  ty_device_unlock(device);
  if (ty_device_is_host(device)) {
    ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
    ASAN_UNPOISON_MEMORY_REGION(buffer->data, size);
  }
  *out = buffer;
  return TY_OK;
}

ty_status ty_buffer_touch(ty_buffer *buffer, const ty_stop *stop) {
  enum { FEW_PAGES = 2 << 20, PAGE = 4096, FAULT_TIME = 1000 };
  if (buffer->size <= FEW_PAGES || !ty_device_is_host(buffer->device) || !ty_stop_is_expected(stop)) return TY_OK;
  ty_poller poller = {.stop = stop};
  for (; buffer->touched < buffer->size && !ty_poll(&poller, FAULT_TIME); buffer->touched += PAGE)
    ((volatile char *)buffer->data)[buffer->touched] = 0;
  return ty_poller_status(&poller);
}

ty_status ty_buffer_wrap(ty_device *device, ty_buffer **out, void *data, size_t size, void (*release)(void *),
                         void *context) {
  ty_buffer *buffer = ty_heap_allocate(device->heap, sizeof *buffer, false);
  if (!buffer) return TY_OUT_OF_MEMORY;
  *buffer = (ty_buffer){.device = device,
                        .data = data,
                        .size_class = NOT_CACHED,
                        .is_wrapped = !ty_device_is_custom(device),
                        .release = release,
                        .context = context};
  ty_device_lock(device);
  hand_out(buffer, size);
  ty_device_unlock(device);
  *out = buffer;
  return TY_OK;
}

void ty_buffer_revoke(ty_buffer *buffer) {
  if (!atomic_exchange(&buffer->is_revoked, true) && buffer->release) buffer->release(buffer->context);
}

/* Called with the lock held. */
static bool has_room_for(const ty_buffer *buffer) {
  const ty_memory *memory = &buffer->device->memory;
  size_t in_use = ty_device_is_host(buffer->device) ? memory->live : memory->peak;
  return memory->cached + buffer->capacity <= in_use + CACHE_ALLOWANCE;
}

void ty_buffer_release(ty_buffer *buffer) {
  if (!buffer || !ty_count_down(&buffer->references)) return;
  if (!buffer->device->custom.release || !ty_custom_defer(buffer)) ty_buffer_return(buffer);
}

void ty_buffer_return(ty_buffer *buffer) {
  ty_device *device = buffer->device;
  ty_device_lock(device);
  device->memory.live -= buffer->size;
  bool is_cached = buffer->size_class != NOT_CACHED && device->state == TY_OPEN;
  if (is_cached && !has_room_for(buffer)) { /* the sizes in use now matter more than those in the cache */
    ty_device_unlock(device);
    ty_device_trim(device);
    ty_device_lock(device);
    is_cached = has_room_for(buffer);
  }
  if (is_cached) {
    if (ty_device_is_host(device)) ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
    buffer->next_cached = device->cache[buffer->size_class];
    device->cache[buffer->size_class] = buffer;
    device->memory.cached += buffer->capacity;
  } else {
    ty_device_unlock(device);
    destroy(buffer);
    ty_device_lock(device);
  }
  device->memory.buffers--;
  if (device->state == TY_OPEN) ty_device_unlock(device);
  else ty_device_settle(device);
}

void ty_buffer_note_forwarded(ty_buffer *buffer) {
  ty_device_lock(buffer->device);
  buffer->device->memory.forwarded++;
  ty_device_unlock(buffer->device);
}

ty_memory ty_device_memory(ty_device *device) {
  if (!device) return (ty_memory){0};
  ty_device_lock(device);
  ty_memory memory = device->memory;
  ty_device_unlock(device);
  return memory;
}
