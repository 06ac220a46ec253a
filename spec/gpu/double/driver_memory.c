/* Device and pinned memory, and copies. Both come from one arena whose addresses are never reused, with unmapped pages
 * between allocations, so an access to freed memory or past an end faults. */
#include "driver.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, GAP = 1 << 20, LARGEST_FILLED = 64 << 20 };
#define ARENA_SIZE ((size_t)1 << 42)
#define LAZY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* It ends as near to the end of its pages as alignment lets it. */
typedef struct allocation {
  handle handle;
  char *pages, *start;
  size_t pages_size, size;
  struct allocation *next_opened;
} allocation;

static char *arena, *arena_next;
static allocation **allocations; /* in order of address */
static size_t allocation_count;
static struct sigaction earlier_handler;

/* Queued work opens each allocation by faulting on it. These are the ones to close again. */
static _Thread_local bool is_exposed;
static allocation *opened;

static char *as_pointer(CUdeviceptr address) { return (char *)address; /* NOLINT(performance-no-int-to-ptr) */ }

static bool is_in_arena(const void *address) { return arena && (uintptr_t)address - (uintptr_t)arena < ARENA_SIZE; }

/* The allocation, live or not, that is nearest to an address. */
static allocation *nearest(const void *address) {
  if (!allocation_count || !is_in_arena(address)) return NULL;
  size_t low = 0, high = allocation_count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(allocations[middle]->pages - GAP / 2 <= (const char *)address ? &low : &high) = middle;
  }
  return allocations[low];
}

static allocation *holder(kind of, const void *start, size_t size) {
  allocation *a = nearest(start);
  if (!a || !a->handle.is_live || a->handle.kind != of) return NULL;
  size_t offset = (uintptr_t)start - (uintptr_t)a->start;
  return offset <= a->size && size <= a->size - offset ? a : NULL;
}

bool double_is_device_range(const void *start, size_t size) {
  ENTER_CONTEXT();
  const allocation *a = holder(ALLOCATION, start, size);
  return a && a->handle.context == context;
}

bool is_device_address(const void *address) { return is_in_arena(address) && holder(ALLOCATION, address, 1); }

/* A library's own constants do not count, since kernels pass on the addresses of messages. */
bool is_out_of_reach(CUcontext context, const void *word) {
  const allocation *a = nearest(word);
  if (a) return a->handle.kind == ALLOCATION && a->handle.context != context;
  if ((uintptr_t)word >> 46 != 1 || _dl_find_object((void *)word, &(struct dl_find_object){0}) == 0) return false;
  return mincore((char *)word - (uintptr_t)word % (uintptr_t)getpagesize(), 1, &(unsigned char){0}) == 0;
}

/* ---- Protection ---- */

void expose_device_memory(void) { is_exposed = true; }

void hide_device_memory(void) {
  is_exposed = false;
  for (; opened; opened = opened->next_opened) mprotect(opened->pages, opened->pages_size, PROT_NONE);
}

static bool open_for_work(const void *address) {
  allocation *a = is_exposed ? holder(ALLOCATION, address, 1) : NULL;
  if (!a) return false;
  REQUIRE(mprotect(a->pages, a->pages_size, PROT_READ | PROT_WRITE) == 0);
  a->next_opened = opened;
  opened = a;
  return true;
}

static void handle_fault(int signal, siginfo_t *fault, void *machine) {
  (void)machine;
  if (open_for_work(fault->si_addr)) return;
  const allocation *a = nearest(fault->si_addr);
  const char *thread = running_thread(), *who = thread ? thread : "the host";
  if (a && !a->handle.is_live) double_refuse("%s touched freed memory", who);
  if (a && !thread && is_device_address(fault->si_addr)) double_refuse("the host touched device memory");
  if (a) double_refuse("%s touched byte %td of an allocation of %zu", who, (char *)fault->si_addr - a->start, a->size);
  if (thread) double_refuse("%s touched memory that is not its device's", thread);
  sigaction(signal, &earlier_handler, NULL);
}

static void open_arena(void) {
  arena = mmap(NULL, ARENA_SIZE, PROT_NONE, LAZY, -1, 0);
  REQUIRE(arena != MAP_FAILED);
  arena_next = arena + GAP;
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            &earlier_handler);
}

/* ---- Allocation ---- */

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* Of a large one only the last page is filled with garbage, so the rest takes no memory until it is written. */
static char *allocate(kind of, CUcontext context, size_t size) {
  if (!arena) open_arena();
  size_t page = (size_t)getpagesize(), pages_size = round_up(size, page);
  REQUIRE(is_in_arena(arena_next + pages_size + GAP) && mprotect(arena_next, pages_size, PROT_READ | PROT_WRITE) == 0);
  allocation *a = new_handle(of, context, sizeof *a);
  *a = (allocation){a->handle, arena_next, arena_next + pages_size - round_up(size, ALIGNMENT), pages_size, size, NULL};
  arena_next += pages_size + GAP;
  size_t filled = size > LARGEST_FILLED ? page : pages_size;
  memset(a->pages + pages_size - filled, GARBAGE, filled);
  if (of == ALLOCATION) mprotect(a->pages, pages_size, PROT_NONE);
  allocations = reallocarray(allocations, allocation_count + 1, sizeof(allocation *));
  REQUIRE(allocations);
  allocations[allocation_count++] = a;
  return a->start;
}

static void release(allocation *a) {
  mprotect(a->pages, a->pages_size, PROT_READ);
  for (const char *byte = a->start + a->size; byte < a->pages + a->pages_size; byte++)
    if (*byte != (char)GARBAGE) double_refuse("byte %td of an allocation of %zu was written", byte - a->start, a->size);
  REQUIRE(mmap(a->pages, a->pages_size, PROT_NONE, LAZY | MAP_FIXED, -1, 0) != MAP_FAILED);
  retire(&a->handle);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  ENTER_CONTEXT();
  REQUIRE(bytesize > 0);
  require_no_strict_capture(__func__);
  size_t total = (size_t)double_settings.memory;
  if (bytesize > total || context->memory_used > total - bytesize) return CUDA_ERROR_OUT_OF_MEMORY;
  context->memory_used += bytesize;
  double_counts.allocations++;
  *dptr = (CUdeviceptr)allocate(ALLOCATION, context, bytesize);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  ENTER_CONTEXT();
  allocation *live = holder(ALLOCATION, as_pointer(dptr), 0);
  REQUIRE(live && live->start == as_pointer(dptr));
  require_no_strict_capture(__func__);
  live->handle.context->memory_used -= live->size;
  release(live);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
  ENTER_CONTEXT();
  REQUIRE(bytesize > 0);
  REQUIRE(!(Flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED)));
  require_no_strict_capture(__func__);
  if (bytesize > ARENA_SIZE / 256) return CUDA_ERROR_OUT_OF_MEMORY;
  double_counts.pinned_allocations++;
  *pp = allocate(PINNED, context, bytesize);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
  ENTER_CONTEXT();
  allocation *live = holder(PINNED, p, 0);
  REQUIRE(live && live->start == p);
  require_no_strict_capture(__func__);
  release(live);
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags) {
  ENTER_CONTEXT();
  REQUIRE(holder(PINNED, p, 1) && Flags == 0);
  *pdptr = (CUdeviceptr)p;
  return CUDA_SUCCESS;
}

/* ---- Copies ---- */

/* With no source, it copies the bytes that follow. */
typedef struct copy {
  void *to;
  const void *from;
  size_t size;
  unsigned char bytes[];
} copy;

static void run_copy(const void *arguments) {
  const copy *c = arguments;
  if (c->size) memcpy(c->to, c->from ? c->from : c->bytes, c->size);
}

static bool is_pageable(const void *memory, CUstream stream) {
  CUstreamCaptureStatus capture;
  cuStreamIsCapturing(stream, &capture);
  if (is_in_arena(memory)) return false;
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) double_refuse("a graph would hold the address of pageable memory");
  return memory != NULL;
}

/* Pageable memory is read before the call returns. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream) {
  ENTER_CONTEXT();
  REQUIRE(holder(ALLOCATION, as_pointer(dstDevice), ByteCount));
  REQUIRE(holder(PINNED, srcHost, ByteCount) || is_pageable(srcHost, hStream));
  size_t staged = is_in_arena(srcHost) ? 0 : ByteCount;
  copy *c = zeroed(sizeof *c + staged);
  *c = (copy){as_pointer(dstDevice), staged ? NULL : srcHost, ByteCount};
  if (staged) memcpy(c->bytes, srcHost, staged);
  double_counts.uploads++;
  double_enqueue(hStream, run_copy, c, sizeof *c + staged);
  free(c);
  return CUDA_SUCCESS;
}

/* CUDA says only that a copy to pageable memory might be synchronous, so here it is not. */
CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  ENTER_CONTEXT();
  REQUIRE(holder(ALLOCATION, as_pointer(srcDevice), ByteCount));
  REQUIRE(holder(PINNED, dstHost, ByteCount) || is_pageable(dstHost, hStream));
  double_counts.downloads++;
  double_enqueue(hStream, run_copy, &(copy){dstHost, as_pointer(srcDevice), ByteCount}, sizeof(copy));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  ENTER_CONTEXT();
  REQUIRE(holder(ALLOCATION, as_pointer(dstDevice), ByteCount) && holder(ALLOCATION, as_pointer(srcDevice), ByteCount));
  REQUIRE(dstDevice + ByteCount <= srcDevice || srcDevice + ByteCount <= dstDevice);
  double_counts.device_copies++;
  double_enqueue(hStream, run_copy, &(copy){as_pointer(dstDevice), as_pointer(srcDevice), ByteCount}, sizeof(copy));
  return CUDA_SUCCESS;
}

typedef struct fill {
  void *to;
  size_t size;
  unsigned char value;
} fill;

static void run_fill(const void *arguments) {
  const fill *f = arguments;
  memset(f->to, f->value, f->size);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  ENTER_CONTEXT();
  REQUIRE(double_is_device_range(as_pointer(dstDevice), N));
  double_enqueue(hStream, run_fill, &(fill){as_pointer(dstDevice), N, uc}, sizeof(fill));
  return CUDA_SUCCESS;
}
