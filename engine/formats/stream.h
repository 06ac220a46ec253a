/* Where the bytes of a format come from and go to. */
#ifndef TY_FORMATS_STREAM_H
#define TY_FORMATS_STREAM_H

#include "core/shape.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "little-endian data is read and written as it lies");

#define TY_DAMAGED(...) ty_fail(TY_DATA_LOSS, __VA_ARGS__)

/* The bytes that a checked shape takes. */
static inline size_t ty_size_of(ty_dtype dtype, const ty_shape *shape) {
  return (size_t)(ty_count(shape) * ty_width(dtype));
}

/* ---- stream.c ---- */

enum { TY_IN_MEMORY = -1 };

/* Bytes to move or inflate between two looks at the runtime's deadline. */
enum { TY_STREAM_STEP = 1 << 18 };

/* A regular file or a stretch of memory, with a position that may be set at will. */
typedef struct ty_stream {
  ty_runtime *rt;
  int file; /* a descriptor, or TY_IN_MEMORY */
  const char *bytes;
  char *owned; /* `bytes`, if they were written through this stream */
  uint64_t size, position;
} ty_stream;

static inline ty_stream ty_stream_of_bytes(ty_runtime *rt, const void *bytes, size_t size) {
  return (ty_stream){.rt = rt, .file = TY_IN_MEMORY, .bytes = bytes, .size = size};
}

/* For reading. The stream needs closing whether or not this succeeds. */
ty_status ty_stream_open(ty_runtime *rt, ty_stream *stream, const char *path);
void ty_stream_close(ty_stream *stream);

/* Gets fewer than `size` bytes only at the end. */
ty_status ty_stream_read(ty_stream *stream, void *into, size_t size, size_t *got);
ty_status ty_stream_write(ty_stream *stream, const void *bytes, size_t size);

/* Writes the elements in row-major order. */
ty_status ty_stream_write_tensor(ty_stream *stream, ty_tensor *tensor);

/* Fails with what errno says. */
ty_status ty_fail_errno(void);

/* ---- replacement.c ---- */

/* Calls `write` on a new file that then takes the place of `path`. On failure `path` is as it was. */
ty_status ty_replace_file(ty_runtime *rt, const char *path, ty_status (*write)(ty_stream *stream, const void *context),
                          const void *context);

/* ---- reader.c ---- */

/* Bytes in order, perhaps out of a decompressor. */
typedef struct ty_reader {
  ty_runtime *rt;
  ty_status (*pull)(void *source, void *into, size_t size, size_t *got); /* as ty_stream_read */
  void *source;
  uint64_t limit; /* no more than this is left, which bounds what a file can make us allocate */
} ty_reader;

/* Deflate cannot expand its input by more than this factor. */
enum { TY_DEFLATE_RATIO = 1032 };

/* From the start, and from where the stream is. */
ty_reader ty_reader_of_stream(ty_stream *stream);
ty_reader ty_reader_from_position(ty_stream *stream);

/* Each fails as a file cut short in `what`. */
ty_status ty_reader_require(const ty_reader *reader, uint64_t size, const char *what);
ty_status ty_read(ty_reader *reader, void *into, size_t size, const char *what);

/* The caller frees *out, which has a zero byte after the `size` read. */
ty_status ty_read_text(ty_reader *reader, char **out, uint64_t size, const char *what);

/* How a tensor lies in a file. */
typedef struct ty_stored {
  ty_dtype dtype;
  ty_shape shape;
  bool is_big_endian, is_column_major;
} ty_stored;

ty_status ty_stored_set_rank(ty_stored *stored, size_t rank);
ty_status ty_read_tensor(ty_reader *reader, ty_tensor **out, const ty_stored *stored);

/* Refuses further bytes. Reaching the end is also what makes a decompressor verify its checksum. */
ty_status ty_read_end(ty_reader *reader);

/* ---- gzip.c ---- */

/* Calls `scan` with a reader of the whole stream, inflated if it is gzip. */
ty_status ty_scan_inflated(ty_stream *stream, ty_status (*scan)(ty_reader *reader, void *context), void *context);

#endif
