/* Reading a model without its weights. Protobuf would copy them out of the file's bytes, and tensors out of that. So
 * the bytes are first copied without the raw data of large initializers, which is then read straight into place. */
#include "formats/onnx/onnx.h"

/* The fields that lead from a model to that data, and one of Tycho's own that says where in the file it was. */
static const uint64_t path_to_data[] = {7, 5, 9};
enum { PLACE_FIELD = 1 << 20, LARGE = 256 };

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, LENGTH_BYTES = 5, MAX_VARINT_BYTES = 10 };

typedef struct place {
  uint64_t offset, size;
} place;

/* Gives how many bytes it takes, or 0 if it does not end. */
static size_t parse_varint(const uint8_t *bytes, size_t size, uint64_t *out) {
  *out = 0;
  for (size_t i = 0; i < size && i < MAX_VARINT_BYTES; i++) {
    *out |= (uint64_t)(bytes[i] & 127) << 7 * i;
    if (bytes[i] < 128) return i + 1;
  }
  return 0;
}

/* Always in the same number of bytes, so that a length can be filled in afterwards. */
static ty_status write_varint(ty_stream *to, uint64_t value) {
  uint8_t bytes[LENGTH_BYTES];
  for (int i = 0; i < LENGTH_BYTES; i++)
    bytes[i] = (uint8_t)((value >> 7 * i & 127) | (i < LENGTH_BYTES - 1 ? 128 : 0));
  return ty_stream_write(to, bytes, sizeof bytes);
}

/* Reads a field's tag, and finds where its contents lie. */
static ty_status read_field(ty_stream *from, uint64_t end, uint64_t *tag, place *contents) {
  uint8_t bytes[2 * MAX_VARINT_BYTES];
  size_t got;
  uint64_t start = from->position, number;
  TY_TRY(ty_stream_read(from, bytes, sizeof bytes, &got));
  size_t tag_size = parse_varint(bytes, got, tag),
         number_size = parse_varint(bytes + tag_size, got - tag_size, &number);
  int type = (int)(*tag & 7);
  bool is_sound = type == FIXED64 || type == FIXED32 || ((type == VARINT || type == DELIMITED) && number_size);
  contents->offset = start + tag_size + (type == DELIMITED ? number_size : 0);
  contents->size = type == DELIMITED ? number : type == VARINT ? number_size : type == FIXED64 ? 8 : 4;
  return tag_size && is_sound && contents->offset <= end && contents->size <= end - contents->offset ? TY_OK
                                                                                                     : TY_NOT_ONNX;
}

static ty_status copy_span(ty_stream *to, ty_stream *from, uint64_t start, uint64_t end) {
  char chunk[1 << 14];
  size_t got;
  for (from->position = start; from->position < end;) {
    TY_TRY(ty_stream_read(from, chunk, (size_t)ty_min((int64_t)(end - from->position), sizeof chunk), &got));
    TY_TRY(got ? ty_stream_write(to, chunk, got) : TY_NOT_ONNX);
  }
  return TY_OK;
}

static ty_status copy_message(ty_stream *to, ty_stream *from, place message, int depth);

static ty_status copy_large_field(ty_stream *to, ty_stream *from, place contents, int depth) {
  bool is_data = depth == TY_LENGTH(path_to_data) - 1;
  TY_TRY(write_varint(to, (is_data ? PLACE_FIELD : path_to_data[depth]) << 3 | DELIMITED));
  uint64_t start = to->position;
  TY_TRY(write_varint(to, 0));
  TY_TRY(is_data ? ty_stream_write(to, &contents, sizeof contents) : copy_message(to, from, contents, depth + 1));
  to->position = start;
  TY_TRY(write_varint(to, to->size - start - LENGTH_BYTES));
  to->position = to->size;
  return TY_OK;
}

static ty_status copy_message(ty_stream *to, ty_stream *from, place message, int depth) {
  uint64_t copied = message.offset, end = message.offset + message.size, tag;
  place contents;
  for (uint64_t next = copied; next < end; next = contents.offset + contents.size) {
    from->position = next;
    TY_TRY(read_field(from, end, &tag, &contents));
    if (tag != (path_to_data[depth] << 3 | DELIMITED) || contents.size < LARGE) continue;
    TY_TRY(copy_span(to, from, copied, next));
    TY_TRY(copy_large_field(to, from, contents, depth));
    copied = contents.offset + contents.size;
  }
  return copy_span(to, from, copied, end);
}

ty_status ty_onnx_read_outline(ty_stream *file, Onnx__ModelProto **out) {
  TY_TRY(ty_onnx_check_size(file->size));
  ty_stream outline = ty_stream_of_bytes(file->rt, NULL, 0);
  ProtobufCMessage *model = NULL;
  ty_status status = copy_message(&outline, file, (place){0, file->size}, 0);
  if (status == TY_OK)
    status = ty_onnx_unpack(file->rt, &model, &onnx__model_proto__descriptor, outline.bytes, (size_t)outline.size);
  ty_stream_close(&outline);
  *out = (Onnx__ModelProto *)model;
  return status;
}

ty_span ty_onnx_newer_field(const ProtobufCMessage *message, uint32_t number, int index) {
  for (unsigned i = 0; i < message->n_unknown_fields; i++) {
    const ProtobufCMessageUnknownField *field = &message->unknown_fields[i];
    if (field->tag != number || field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || index-- > 0) continue;
    uint64_t size;
    size_t prefix = parse_varint(field->data, field->len, &size);
    return (ty_span){field->data + prefix, field->len - prefix};
  }
  return (ty_span){0};
}

ty_stream ty_onnx_raw_data(const ty_stream *file, const Onnx__TensorProto *tensor, uint64_t *size) {
  ty_span field = ty_onnx_newer_field(&tensor->base, PLACE_FIELD, 0);
  place data = {0, tensor->raw_data.len};
  ty_stream stream = ty_stream_of_bytes(file->rt, tensor->raw_data.data, tensor->raw_data.len);
  if (field.size == sizeof data) {
    memcpy(&data, field.data, sizeof data);
    stream = *file;
  }
  stream.position = data.offset;
  *size = data.size;
  return stream;
}
