/* Reading headers and tensors in order. Every size that a file claims is checked before it is allocated. */
#include "core/tensor.h"
#include "formats/stream.h"

#include <inttypes.h>

static ty_status pull_from_stream(void *stream, void *into, size_t size, size_t *got) {
  return ty_stream_read(stream, into, size, got);
}

ty_reader ty_reader_from_position(ty_stream *stream) {
  uint64_t left = stream->position < stream->size ? stream->size - stream->position : 0;
  return (ty_reader){stream->rt, pull_from_stream, stream, left};
}

ty_reader ty_reader_of_stream(ty_stream *stream) {
  stream->position = 0;
  return ty_reader_from_position(stream);
}

static ty_status cut_short(const char *what, uint64_t size, uint64_t left) {
  return TY_DAMAGED("cut short: %s takes %" PRIu64 " bytes, but no more than %" PRIu64 " are left", what, size, left);
}

ty_status ty_reader_require(const ty_reader *reader, uint64_t size, const char *what) {
  return size <= reader->limit ? TY_OK : cut_short(what, size, reader->limit);
}

ty_status ty_read(ty_reader *reader, void *into, size_t size, const char *what) {
  size_t got;
  TY_TRY(ty_reader_require(reader, size, what));
  TY_TRY(reader->pull(reader->source, into, size, &got));
  reader->limit -= got;
  return got == size ? TY_OK : cut_short(what, size, got);
}

ty_status ty_read_text(ty_reader *reader, char **out, uint64_t size, const char *what) {
  TY_TRY(ty_reader_require(reader, size, what));
  char *text = ty_allocate(reader->rt, size + 1);
  if (!text) return TY_OUT_OF_MEMORY;
  text[size] = '\0';
  ty_status status = ty_read(reader, text, size, what);
  if (status == TY_OK) *out = text;
  else ty_free(text);
  return status;
}

ty_status ty_read_end(ty_reader *reader) {
  char byte;
  size_t got;
  TY_TRY(reader->pull(reader->source, &byte, 1, &got));
  return got ? TY_DAMAGED("there are more bytes than the header accounts for") : TY_OK;
}

ty_status ty_stored_set_rank(ty_stored *stored, size_t rank) {
  if (rank > TY_MAX_RANK) return ty_fail(TY_UNIMPLEMENTED, "the rank is above the greatest, %d", TY_MAX_RANK);
  stored->shape.rank = (int)rank;
  return TY_OK;
}

static void swap_bytes(void *data, int64_t count, int64_t width) {
  uint16_t *twos = data;
  uint32_t *fours = data;
  uint64_t *eights = data;
  for (int64_t i = 0; width == 2 && i < count; i++) twos[i] = __builtin_bswap16(twos[i]);
  for (int64_t i = 0; width == 4 && i < count; i++) fours[i] = __builtin_bswap32(fours[i]);
  for (int64_t i = 0; width == 8 && i < count; i++) eights[i] = __builtin_bswap64(eights[i]);
}

/* A step at a time, so that what needs converting is still in the cache. */
static ty_status fill(ty_reader *reader, const ty_layout *layout, bool is_big_endian) {
  size_t size = ty_layout_size(layout), got;
  for (size_t done = 0; done < size; done += got) {
    uint8_t *bytes = (uint8_t *)layout->data + done;
    size_t step = (size_t)ty_min((int64_t)(size - done), TY_STREAM_STEP);
    TY_TRY(reader->pull(reader->source, bytes, step, &got));
    reader->limit -= got;
    if (got < step) return cut_short("the data", size, done + got);
    if (is_big_endian) swap_bytes(bytes, (int64_t)step / ty_width(layout->dtype), ty_width(layout->dtype));
    if (layout->dtype == TY_BOOL)
      for (size_t i = 0; i < step; i++) bytes[i] = bytes[i] != 0;
  }
  return TY_OK;
}

/* Column-major data keeps its order, and the tensor gets the strides to match. */
ty_status ty_read_tensor(ty_reader *reader, ty_tensor **out, const ty_stored *stored) {
  if (ty_shape_check(&stored->shape) != TY_OK) return TY_DAMAGED("%s", ty_error_message());
  ty_layout layout = {.dtype = stored->dtype, .shape = stored->shape};
  int order[TY_MAX_RANK] = {0}, rank = layout.shape.rank;
  for (int axis = 0; axis < rank; axis++) order[axis] = stored->is_column_major ? rank - 1 - axis : axis;
  ty_layout_pack_in_order(&layout, order);
  TY_TRY(ty_reader_require(reader, ty_layout_size(&layout), "the data"));
  ty_tensor *tensor;
  TY_TRY(ty_tensor_allocate(ty_device_at(reader->rt, 0), &tensor, &layout));
  ty_status status = fill(reader, &tensor->layout, stored->is_big_endian);
  if (status == TY_OK) *out = tensor;
  else ty_tensor_release(tensor);
  return status;
}
