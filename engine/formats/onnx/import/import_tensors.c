/* Tensors from their messages: raw, typed, or in a file beside the model. */
#include "formats/onnx/import/rules.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Folding may widen bytes to float64 and make a few such results of each. */
enum { FOLD_ROOM_FOR_A_BYTE = 24 };

ty_dtype ty_onnx_dtype(ty_scope *s, int64_t data_type) {
  static const char *const names[] = {[8] = "string",   [14] = "complex64", "complex128",     [17] = "float8e4m3fn",
                                      "float8e4m3fnuz", "float8e5m2",       "float8e5m2fnuz", "uint4",
                                      "int4",           "float4e2m1",       "float8e8m0",     "uint2",
                                      "int2",           "float6e2m3",       "float6e3m2"};
  for (ty_dtype dtype = 0; dtype < TY_DTYPE_COUNT; dtype++)
    if (ty_onnx_data_type(dtype) == data_type) return dtype;
  if (data_type > 0 && data_type < TY_LENGTH(names)) LACK("the dtype %s", names[data_type]);
  else LACK("the dtype numbered %" PRId64, data_type);
  return TY_FLOAT32;
}

/* ---- Typed data ---- */

typedef struct typed_field {
  const void *items;
  size_t count, width;
} typed_field;

static typed_field field_for(const Onnx__TensorProto *proto, ty_dtype dtype) {
  switch (dtype) {
  case TY_FLOAT32: return (typed_field){proto->float_data, proto->n_float_data, 4};
  case TY_FLOAT64: return (typed_field){proto->double_data, proto->n_double_data, 8};
  case TY_INT64: return (typed_field){proto->int64_data, proto->n_int64_data, 8};
  case TY_UINT32:
  case TY_UINT64: return (typed_field){proto->uint64_data, proto->n_uint64_data, 8};
  default: return (typed_field){proto->int32_data, proto->n_int32_data, 4};
  }
}

/* Each element is the low bytes of its item. */
static ty_status read_typed(ty_runtime *rt, ty_tensor **out, const Onnx__TensorProto *proto, const ty_stored *stored) {
  typed_field field = field_for(proto, stored->dtype);
  size_t width = (size_t)ty_width(stored->dtype);
  if (field.count != (size_t)ty_count(&stored->shape))
    return TY_DAMAGED("it has %zu values for the shape %s", field.count, ty_shape_text(&stored->shape).chars);
  void *data;
  TY_TRY(ty_tensor_new(rt, out, stored->dtype, &stored->shape, &data));
  for (size_t i = 0; i < field.count; i++) {
    if (stored->dtype == TY_BOOL) ((uint8_t *)data)[i] = proto->int32_data[i] != 0;
    else memcpy((char *)data + i * width, (const char *)field.items + i * field.width, width);
  }
  return TY_OK;
}

/* ---- Raw data ---- */

static ty_status read_raw(ty_tensor **out, ty_stream stream, uint64_t size, const ty_stored *stored) {
  if (size != ty_size_of(stored->dtype, &stored->shape))
    return TY_DAMAGED("it has %" PRIu64 " bytes for %s %s", size, ty_dtype_name(stored->dtype),
                      ty_shape_text(&stored->shape).chars);
  ty_reader reader = ty_reader_from_position(&stream);
  return ty_read_tensor(&reader, out, stored);
}

/* ---- External data ---- */

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
  for (size_t i = 0; i < proto->n_external_data; i++)
    if (strcmp(ty_onnx_text(proto->external_data[i]->key), key) == 0) return proto->external_data[i]->value;
  return NULL;
}

static ty_status external_number(const Onnx__TensorProto *proto, const char *key, uint64_t *out) {
  const char *text = external_entry(proto, key);
  if (!text) return TY_OK;
  if (!*text || text[strspn(text, "0123456789")]) return TY_DAMAGED("the %s '%s' is not a count of bytes", key, text);
  *out = strtoull(text, NULL, 10);
  return TY_OK;
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* The real path of what a relative one names from the folder of `file`. */
static ty_status resolve_beside(const char *file, const char *relative, char real[PATH_MAX]) {
  char joined[PATH_MAX];
  if (snprintf(joined, sizeof joined, "%.*s%s", folder_length(file), file, relative) >= PATH_MAX)
    return TY_DAMAGED("the path is too long");
  return realpath(joined, real) ? TY_OK : ty_fail_errno();
}

static bool climbs(const char *path) {
  for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
    if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/')) return true;
  return false;
}

/* A model that is itself a link also has its target's folder: download caches link both files into one store. */
static ty_status locate(const char *model, const char *location, char real[PATH_MAX]) {
  char home[PATH_MAX];
  struct stat about;
  if (*location == '/' || climbs(location)) return TY_DAMAGED("is outside the model's folder");
  TY_TRY(resolve_beside(model, location, real));
  TY_TRY(resolve_beside(model, ".", home));
  size_t length = strlen(home);
  bool is_within = strncmp(real, home, length) == 0 && (real[length] == '/' || length == 1);
  if (!is_within && realpath(model, home))
    is_within = folder_length(real) == folder_length(home) && strncmp(real, home, (size_t)folder_length(home)) == 0;
  if (!is_within) return TY_DAMAGED("is outside the model's folder");
  return stat(real, &about) == 0 && S_ISREG(about.st_mode) ? TY_OK : TY_DAMAGED("not a file");
}

static ty_status read_external(const ty_onnx_source *source, ty_tensor **out, const Onnx__TensorProto *proto,
                               const ty_stored *stored) {
  const char *location = external_entry(proto, "location");
  char path[PATH_MAX];
  uint64_t offset = 0, size = ty_size_of(stored->dtype, &stored->shape);
  if (!location) return TY_DAMAGED("its external data has no location");
  if (!source->path) return ty_fail(TY_FAILED_PRECONDITION, "its data is in '%s', so load the model by path", location);
  TY_TRY(external_number(proto, "offset", &offset));
  TY_TRY(external_number(proto, "length", &size));
  TY_TRY(ty_fail_within(locate(source->path, location, path), location));
  ty_stream stream;
  ty_status status = ty_stream_open(source->stream->rt, &stream, path);
  stream.position = offset;
  if (status == TY_OK) status = read_raw(out, stream, size, stored);
  ty_stream_close(&stream);
  return ty_fail_within(status, location);
}

static ty_status read_data(const ty_onnx_source *source, ty_tensor **out, const Onnx__TensorProto *proto,
                           const ty_stored *stored) {
  TY_TRY(ty_runtime_check(source->stream->rt));
  if (ty_shape_check(&stored->shape) != TY_OK) return TY_DATA_LOSS;
  if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    return read_external(source, out, proto, stored);
  uint64_t size;
  ty_stream raw = ty_onnx_raw_data(source->stream, proto, &size);
  return size ? read_raw(out, raw, size, stored) : read_typed(source->stream->rt, out, proto, stored);
}

ty_tensor *ty_onnx_tensor(ty_scope *s, ty_onnx_importer *importer, const Onnx__TensorProto *proto) {
  ty_stored stored = {.dtype = ty_onnx_dtype(s, proto->data_type)};
  if (proto->segment) return LACK("tensors in segments");
  if (proto->n_dims > TY_MAX_RANK) return LACK("ranks above %d", TY_MAX_RANK);
  for (size_t axis = 0; axis < proto->n_dims; axis++) stored.shape.dims[stored.shape.rank++] = proto->dims[axis];
  ty_tensor *tensor = NULL;
  if (s->status != TY_OK || !ty_scope_check(s, read_data(importer->source, &tensor, proto, &stored))) return NULL;
  importer->fold_room += FOLD_ROOM_FOR_A_BYTE * (int64_t)ty_size_of(stored.dtype, &stored.shape);
  return ty_scope_adopt(s, tensor);
}
