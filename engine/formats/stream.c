/* Files and memory behind one interface. Nothing is buffered or mapped: data goes straight to and from its tensor. */
#include "formats/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ty_status ty_fail_errno(void) {
  int code = errno;
  char text[128];
  ty_status status = code == ENOENT ? TY_NOT_FOUND : code == ENOMEM ? TY_OUT_OF_MEMORY : TY_FAILED_PRECONDITION;
  return ty_fail(status, "%s", strerror_r(code, text, sizeof text));
}

static size_t step_of(size_t left) { return left < TY_STREAM_STEP ? left : TY_STREAM_STEP; }

static ty_status await_input(const ty_runtime *rt, int file) {
  enum { MILLISECONDS = 5 };
  int ready;
  do {
    TY_TRY(ty_runtime_check(rt));
    ready = poll(&(struct pollfd){.fd = file, .events = POLLIN}, 1, MILLISECONDS);
  } while (ready == 0 || (ready < 0 && errno == EINTR));
  return ready > 0 ? TY_OK : ty_fail_errno();
}

/* A pipe has no size and cannot be read twice, so it moves to memory. */
static ty_status copy_to_memory(ty_stream *stream, int file) {
  char chunk[1 << 14];
  for (ssize_t got = 1; got != 0;) {
    TY_TRY(await_input(stream->rt, file));
    got = read(file, chunk, sizeof chunk);
    if (got > 0) TY_TRY(ty_stream_write(stream, chunk, (size_t)got));
    else if (got < 0 && errno != EINTR && errno != EAGAIN) return ty_fail_errno();
  }
  stream->position = 0;
  return TY_OK;
}

ty_status ty_stream_open(ty_runtime *rt, ty_stream *stream, const char *path) {
  *stream = ty_stream_of_bytes(rt, NULL, 0);
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe may never get a writer */
  if (file < 0) return ty_fail_errno();
  struct stat about;
  ty_status status = fstat(file, &about) == 0 ? TY_OK : ty_fail_errno();
  if (status == TY_OK && S_ISREG(about.st_mode)) {
    stream->file = file;
    stream->size = (uint64_t)about.st_size;
    return TY_OK;
  }
  if (status == TY_OK) status = S_ISFIFO(about.st_mode) ? copy_to_memory(stream, file) : TY_INVALID("not a file");
  close(file);
  return status;
}

void ty_stream_close(ty_stream *stream) {
  if (stream->file != TY_IN_MEMORY) close(stream->file);
  ty_free(stream->owned);
}

ty_status ty_stream_read(ty_stream *stream, void *into, size_t size, size_t *got) {
  uint64_t left = stream->position < stream->size ? stream->size - stream->position : 0;
  if (size > left) size = (size_t)left;
  for (*got = 0; *got < size;) {
    TY_TRY(ty_runtime_check(stream->rt));
    ssize_t step = (ssize_t)step_of(size - *got);
    if (stream->file == TY_IN_MEMORY) memcpy((char *)into + *got, stream->bytes + stream->position, (size_t)step);
    else step = pread(stream->file, (char *)into + *got, (size_t)step, (off_t)stream->position);
    if (step == 0) break;
    if (step < 0 && errno == EINTR) continue;
    if (step < 0) return ty_fail_errno();
    *got += (size_t)step;
    stream->position += (uint64_t)step;
  }
  return TY_OK;
}

ty_status ty_stream_write(ty_stream *stream, const void *bytes, size_t size) {
  if (stream->file == TY_IN_MEMORY) {
    TY_TRY(ty_reserve(stream->rt, (void *)&stream->owned, stream->position + size, 1));
    stream->bytes = stream->owned;
  }
  for (size_t done = 0; done < size;) {
    TY_TRY(ty_runtime_check(stream->rt));
    ssize_t step = (ssize_t)step_of(size - done);
    if (stream->file == TY_IN_MEMORY)
      memcpy(stream->owned + stream->position, (const char *)bytes + done, (size_t)step);
    else step = pwrite(stream->file, (const char *)bytes + done, (size_t)step, (off_t)stream->position);
    if (step < 0 && errno == EINTR) continue;
    if (step < 0) return ty_fail_errno();
    done += (size_t)step;
    stream->position += (uint64_t)step;
  }
  if (stream->position > stream->size) stream->size = stream->position;
  return TY_OK;
}

ty_status ty_stream_write_tensor(ty_stream *stream, ty_tensor *tensor) {
  ty_tensor *resolved;
  const void *data;
  TY_TRY(ty_tensor_resolve(stream->rt, &resolved, tensor, &data));
  ty_status status = ty_stream_write(stream, data, ty_size_of(ty_tensor_dtype(tensor), ty_tensor_shape(tensor)));
  ty_tensor_release(resolved);
  return status;
}
