/* Reading PNG and JPEG. stb is compiled here, since that is the only way to give it an allocator. */
#include "image.h"

#include <limits.h>
#include <string.h>

/* Each scan of a JPEG passes over the whole picture and may take ten bytes. Real files have a few dozen at most. */
enum { MOST_SCANS = 256, START_OF_SCAN = 0xffda };

typedef struct decoding {
  const uint8_t *next, *end;
  ty_lua_heap heap;
  size_t largest_block;
  const ty_watch *watch;
  bool is_jpeg;
  uint16_t last_two;
  int scans;
  const char *stopped; /* our reason, which stb's would hide */
} decoding;

/* stb's allocator has no context. */
static _Thread_local decoding *current;

static void *resize(void *block, size_t size) {
  if (size > current->largest_block) current->stopped = "it holds more data than its size needs";
  if (!current->stopped) current->stopped = ty_watch_ask(current->watch);
  if (current->stopped) return NULL;
  void *resized = ty_lua_heap_resize(&current->heap, block, size ? size : 1);
  if (!resized) current->stopped = "not enough memory";
  return resized;
}

#define STBI_MALLOC(size) resize(NULL, size)
#define STBI_REALLOC resize
#define STBI_FREE(block) ty_lua_heap_resize(&current->heap, block, 0)
#define STBI_ASSERT(condition) ((void)0)
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC /* a host may have its own */
#define STB_IMAGE_IMPLEMENTATION
#endif
#pragma GCC diagnostic ignored "-Wunused-function" /* it declares those of the other formats too */
#include <stb/stb_image.h>

static int is_at_end(void *context) {
  const decoding *d = context;
  return d->stopped || d->next == d->end;
}

static void skip(void *context, int count) {
  decoding *d = context;
  d->next += count < d->end - d->next ? count : d->end - d->next;
}

static int give_bytes(void *context, char *into, int room) {
  decoding *d = context;
  if (!d->stopped) d->stopped = ty_watch_ask(d->watch);
  const uint8_t *start = d->next;
  if (!d->stopped) skip(d, room);
  for (const uint8_t *at = start; d->is_jpeg && at < d->next; at++) {
    d->last_two = (uint16_t)(d->last_two << 8 | *at);
    if (d->last_two == START_OF_SCAN && ++d->scans > MOST_SCANS) d->stopped = "it has more than 256 scans";
  }
  if (d->next > start) memcpy(into, start, (size_t)(d->next - start));
  return (int)(d->next - start);
}

static decoding decoding_of_argument(lua_State *L) {
  size_t size;
  const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 1, &size);
  return (decoding){bytes,          bytes + (size < INT_MAX ? size : INT_MAX), ty_lua_heap_of(L), SIZE_MAX,
                    ty_watch_of(L), .is_jpeg = bytes[0] == UINT8_MAX};
}

static bool measure(decoding *d, int *width, int *height) {
  current = d;
  bool is_read = stbi_info_from_memory(d->next, (int)(d->end - d->next), width, height, NULL);
  current = NULL;
  return is_read;
}

/* measure(bytes): the height and the width, from the header alone. */
int ty_image_measure(lua_State *L) {
  int width, height;
  decoding d = decoding_of_argument(L);
  if (!measure(&d, &width, &height)) return d.stopped ? luaL_error(L, "%s", d.stopped) : ty_image_fail(L, NULL);
  lua_pushinteger(L, height);
  lua_pushinteger(L, width);
  return 2;
}

/* A PNG's data may inflate far past its picture. Pixels take 8 bytes at most, JPEG pads them, and buffers double. */
static size_t largest_block_for(const decoding *d, int width, int height) {
  enum { PADDING = 32, BYTES_FOR_A_PIXEL = 2 * 8, TABLES = 1 << 16 };
  size_t pixels = ((size_t)width + PADDING) * ((size_t)height + PADDING);
  return pixels * BYTES_FOR_A_PIXEL + 2 * (size_t)(d->end - d->next) + TABLES;
}

/* decode(bytes, channels): the pixels. */
int ty_image_decode(lua_State *L) {
  int width, height, stored;
  lua_Integer channels = luaL_checkinteger(L, 2);
  luaL_argcheck(L, channels >= 1 && channels <= 4, 2, "not 1 to 4 channels");
  decoding d = decoding_of_argument(L);
  if (!measure(&d, &width, &height)) return ty_image_fail(L, d.stopped);
  d.largest_block = largest_block_for(&d, width, height);
  current = &d;
  stbi_uc *pixels = stbi_load_from_callbacks(&(stbi_io_callbacks){give_bytes, skip, is_at_end}, &d, &width, &height,
                                             &stored, (int)channels);
  current = NULL;
  bool is_decoded = pixels && !d.stopped;
  if (is_decoded)
    ty_image_push_copy(L, pixels, width * height * (int)channels); /* stb refuses more than an int counts */
  ty_lua_heap_resize(&d.heap, pixels, 0);
  if (is_decoded) return ty_image_return_copy(L);
  return ty_image_fail(L, d.stopped ? d.stopped : stbi_failure_reason());
}
