/* Reading through gzip. The members of a concatenated file read as one. */
#include "formats/stream.h"

#include <string.h>
#include <zlib.h>

enum { CHUNK = 1 << 15, GZIP_ONLY = 16 + MAX_WBITS };

typedef struct inflater {
  z_stream z;
  ty_stream *stream;
  bool is_between_members;
  Bytef chunk[CHUNK];
} inflater;

static void *allocate(void *rt, uInt count, uInt size) { return ty_allocate(rt, (size_t)count * size); }

static void release(void *rt, void *block) {
  (void)rt;
  ty_free(block);
}

static ty_status refill(inflater *self) {
  size_t got;
  TY_TRY(ty_stream_read(self->stream, self->chunk, CHUNK, &got));
  self->z.next_in = self->chunk;
  self->z.avail_in = (uInt)got;
  return TY_OK;
}

static ty_status pull_inflated(void *source, void *into, size_t size, size_t *got) {
  inflater *self = source;
  z_stream *z = &self->z;
  for (*got = 0; *got < size; *got = (size_t)(z->next_out - (Bytef *)into)) {
    TY_TRY(ty_runtime_check(self->stream->rt));
    if (!z->avail_in) TY_TRY(refill(self));
    if (self->is_between_members && !z->avail_in) break;
    if (self->is_between_members) inflateReset(z);
    z->next_out = (Bytef *)into + *got;
    z->avail_out = (uInt)ty_min((int64_t)(size - *got), TY_STREAM_STEP);
    int result = inflate(z, Z_NO_FLUSH);
    self->is_between_members = result == Z_STREAM_END;
    if (result == Z_MEM_ERROR) return TY_OUT_OF_MEMORY;
    if (result == Z_BUF_ERROR) return TY_DAMAGED("the gzip data is cut short");
    if (result != Z_OK && result != Z_STREAM_END)
      return TY_DAMAGED("the gzip data is damaged: %s", z->msg ? z->msg : zError(result));
  }
  return TY_OK;
}

ty_status ty_scan_inflated(ty_stream *stream, ty_status (*scan)(ty_reader *reader, void *context), void *context) {
  inflater self = {.z = {.zalloc = allocate, .zfree = release, .opaque = stream->rt}, .stream = stream};
  stream->position = 0;
  TY_TRY(refill(&self));
  if (self.z.avail_in < 2 || memcmp(self.chunk, "\x1f\x8b", 2) != 0) {
    ty_reader plain = ty_reader_of_stream(stream);
    return scan(&plain, context);
  }
  if (inflateInit2(&self.z, GZIP_ONLY) != Z_OK) return TY_OUT_OF_MEMORY;
  ty_status status = scan(&(ty_reader){stream->rt, pull_inflated, &self, stream->size * TY_DEFLATE_RATIO}, context);
  inflateEnd(&self.z);
  return status;
}
