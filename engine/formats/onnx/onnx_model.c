/* Models to and from bytes, through protobuf-c. */
#include "formats/onnx/onnx.h"

#include <stdio.h>
#include <zlib.h>

int32_t ty_onnx_data_type(ty_dtype dtype) {
#define TYPE(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
  static const int32_t types[TY_DTYPE_COUNT] = {
      [TY_FLOAT32] = TYPE(FLOAT),     [TY_FLOAT64] = TYPE(DOUBLE), [TY_FLOAT16] = TYPE(FLOAT16),
      [TY_BFLOAT16] = TYPE(BFLOAT16), [TY_INT8] = TYPE(INT8),      [TY_INT16] = TYPE(INT16),
      [TY_INT32] = TYPE(INT32),       [TY_INT64] = TYPE(INT64),    [TY_UINT8] = TYPE(UINT8),
      [TY_UINT16] = TYPE(UINT16),     [TY_UINT32] = TYPE(UINT32),  [TY_UINT64] = TYPE(UINT64),
      [TY_BOOL] = TYPE(BOOL)};
  return types[dtype];
}

ty_status ty_onnx_check_size(uint64_t size) {
  return size <= INT32_MAX ? TY_OK : ty_fail(TY_UNIMPLEMENTED, "the graph passes the 2 GB that an ONNX file can hold");
}

const char *ty_onnx_metadata(const Onnx__ModelProto *model, const char *key) {
  for (size_t i = 0; i < model->n_metadata_props; i++)
    if (model->metadata_props[i]->key && strcmp(model->metadata_props[i]->key, key) == 0)
      return model->metadata_props[i]->value;
  return NULL;
}

/* ---- Packing. The library hands over a few bytes at a time, so they are gathered. ---- */

typedef struct sink {
  ProtobufCBuffer buffer;
  ty_stream *stream;
  ty_status status;
  size_t used;
  uint8_t gathered[1 << 14];
} sink;

static void pass_on(sink *to, const uint8_t *bytes, size_t size) {
  if (to->status == TY_OK && size) to->status = ty_stream_write(to->stream, bytes, size);
}

static void gather(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  sink *to = (sink *)buffer;
  if (to->used + size > sizeof to->gathered) {
    pass_on(to, to->gathered, to->used);
    to->used = 0;
  }
  if (size > sizeof to->gathered) {
    pass_on(to, bytes, size);
  } else if (size) {
    memcpy(to->gathered + to->used, bytes, size);
    to->used += size;
  }
}

ty_status ty_onnx_pack(ty_stream *stream, const Onnx__ModelProto *model) {
  TY_TRY(ty_onnx_check_size(onnx__model_proto__get_packed_size(model)));
  sink to = {{gather}, .stream = stream};
  onnx__model_proto__pack_to_buffer(model, &to.buffer);
  pass_on(&to, to.gathered, to.used);
  return to.status;
}

/* ---- Unpacking. The library recurses without limit, but allocates at each level, and stops when that fails. ---- */

enum { STACK_ALLOWANCE = 192 << 10 };

typedef struct supplier {
  ty_runtime *rt;
  uintptr_t stack_start;
  ty_status status;
} supplier;

static void *supply(void *context, size_t size) {
  supplier *from = context;
  if (ty_abs((int64_t)(from->stack_start - (uintptr_t)__builtin_frame_address(0))) > STACK_ALLOWANCE) {
    from->status = TY_DAMAGED("its graphs nest too deeply");
    return NULL;
  }
  if (from->status == TY_OK) from->status = ty_runtime_check(from->rt);
  if (from->status != TY_OK) return NULL;
  void *block = ty_allocate(from->rt, size);
  if (!block) from->status = TY_OUT_OF_MEMORY;
  return block;
}

static void take_back(void *context, void *block) {
  (void)context;
  ty_free(block);
}

ty_status ty_onnx_unpack(ty_runtime *rt, ProtobufCMessage **out, const ProtobufCMessageDescriptor *type,
                         const void *bytes, size_t size) {
  supplier from = {rt, (uintptr_t)__builtin_frame_address(0), TY_OK};
  *out = protobuf_c_message_unpack(type, &(ProtobufCAllocator){supply, take_back, &from}, size, bytes);
  if (*out) return TY_OK;
  return from.status != TY_OK ? from.status : TY_NOT_ONNX;
}

void ty_onnx_release(const ProtobufCMessage *message) {
  protobuf_c_message_free_unpacked((ProtobufCMessage *)message, &(ProtobufCAllocator){.free = take_back});
}

/* ---- Checksums ---- */

typedef struct checksum {
  ProtobufCBuffer buffer;
  unsigned long value;
} checksum;

static void add_bytes(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  checksum *sum = (checksum *)buffer;
  if (size) sum->value = crc32_z(sum->value, bytes, size);
}

static void add_text(checksum *sum, const char *text) {
  if (text) add_bytes(&sum->buffer, strlen(text), (const uint8_t *)text);
}

static ty_text spell(const checksum *sum) {
  ty_text text;
  snprintf(text.chars, sizeof text.chars, "%08lx", sum->value);
  return text;
}

ty_text ty_onnx_sum_text(const char *text) {
  checksum sum = {{add_bytes}, 0};
  add_text(&sum, text);
  return spell(&sum);
}

ty_text ty_onnx_sum_operators(const Onnx__GraphProto *graph) {
  checksum sum = {{add_bytes}, 0};
  for (size_t i = 0; i < graph->n_node; i++) protobuf_c_message_pack_to_buffer(&graph->node[i]->base, &sum.buffer);
  for (size_t i = 0; i < graph->n_input; i++) add_text(&sum, graph->input[i]->name);
  for (size_t i = 0; i < graph->n_output; i++) add_text(&sum, graph->output[i]->name);
  return spell(&sum);
}
