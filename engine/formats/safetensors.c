/* safetensors: the length of a JSON header in 8 bytes, the header, then little-endian data. The header gives each
 * tensor a range of the data, and the ranges cover it with no gap or overlap. */
#include "formats/format.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define METADATA "__metadata__"

enum { LONGEST_HEADER = 100 * 1000 * 1000 /* as in the reference implementation */, WIDEST = 8 };

static const char *const dtype_codes[TY_DTYPE_COUNT] = {
    [TY_FLOAT32] = "F32", [TY_FLOAT64] = "F64", [TY_FLOAT16] = "F16", [TY_BFLOAT16] = "BF16", [TY_INT8] = "I8",
    [TY_INT16] = "I16",   [TY_INT32] = "I32",   [TY_INT64] = "I64",   [TY_UINT8] = "U8",      [TY_UINT16] = "U16",
    [TY_UINT32] = "U32",  [TY_UINT64] = "U64",  [TY_BOOL] = "BOOL"};

/* ---- Reading ---- */

typedef struct entry {
  const char *name;
  ty_stored stored;
  json_int_t begin, end;
} entry;

static ty_status json_failure(const json_error_t *error, ty_status status, const char *what) {
  /* Jansson leaves some failed allocations unexplained. */
  if (!error->text[0] || json_error_code(error) == json_error_out_of_memory)
    return ty_fail(TY_OUT_OF_MEMORY, "out of memory");
  return ty_fail(status, "%s: %s", what, error->text);
}

typedef struct header_text {
  ty_reader *reader;
  ty_allowance *allowance;
  uint64_t left;
  ty_status status;
} header_text;

/* Jansson asks for a kilobyte at a time, so a header stops at the cap or the deadline. */
static size_t give_text(void *into, size_t room, void *context) {
  header_text *text = context;
  size_t size = text->left < room ? (size_t)text->left : room;
  if (text->status == TY_OK) text->status = ty_read(text->reader, into, size, "the header");
  if (text->status == TY_OK) text->status = ty_allow(text->allowance, ty_json_room(into, size));
  text->left -= size;
  return text->status == TY_OK ? size : 0;
}

static ty_status read_header(ty_reader *reader, ty_allowance *allowance, json_t **header) {
  header_text text = {reader, .allowance = allowance};
  json_error_t error;
  TY_TRY(ty_read(reader, &text.left, sizeof text.left, "the length of the header"));
  if (text.left > LONGEST_HEADER)
    return TY_DAMAGED("not a safetensors file: it claims a header of %" PRIu64 " bytes", text.left);
  TY_TRY(ty_reader_require(reader, text.left, "the header"));
  *header = json_load_callback(give_text, &text, JSON_REJECT_DUPLICATES, &error);
  TY_TRY(text.status);
  if (!*header) return json_failure(&error, TY_DATA_LOSS, "the header is not valid JSON");
  return json_is_object(*header) ? TY_OK : TY_DAMAGED("the header is not a JSON object");
}

static ty_status take_metadata(json_t *header, ty_loaded *loaded) {
  json_t *metadata = json_object_get(header, METADATA), *value;
  const char *key;
  if (metadata && !json_is_null(metadata) && !json_is_object(metadata)) return TY_DAMAGED(METADATA " is not an object");
  json_object_foreach(metadata, key, value) {
    if (!json_is_string(value)) return TY_DAMAGED("the metadata '%.200s' is not a string", key);
    TY_TRY(ty_loaded_add_metadata(loaded, key, json_string_value(value)));
  }
  json_object_del(header, METADATA);
  return TY_OK;
}

static ty_status parse_dtype(ty_dtype *out, const char *code) {
  for (*out = 0; *out < TY_DTYPE_COUNT; ++*out)
    if (strcmp(dtype_codes[*out], code) == 0) return TY_OK;
  return ty_fail(TY_UNIMPLEMENTED, "Tycho has no dtype for %.40s", code);
}

static ty_status parse_shape(ty_stored *stored, const json_t *dims) {
  if (!json_is_array(dims)) return TY_DAMAGED("the shape is not a list");
  TY_TRY(ty_stored_set_rank(stored, json_array_size(dims)));
  for (int axis = 0; axis < stored->shape.rank; axis++) {
    const json_t *dim = json_array_get(dims, (size_t)axis);
    if (!json_is_integer(dim)) return TY_DAMAGED("the shape is not a list of integers");
    stored->shape.dims[axis] = json_integer_value(dim);
  }
  return ty_shape_check(&stored->shape) == TY_OK ? TY_OK : TY_DAMAGED("%s", ty_error_message());
}

static ty_status parse_entry(entry *e, json_t *fields) {
  const char *code;
  json_t *dims;
  json_error_t error;
  if (json_unpack_ex(fields, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &code, "shape", &dims, "data_offsets",
                     &e->begin, &e->end) != 0)
    return json_failure(&error, TY_DATA_LOSS, "it needs a dtype, a shape and two data_offsets");
  TY_TRY(parse_dtype(&e->stored.dtype, code));
  TY_TRY(parse_shape(&e->stored, dims));
  size_t size = ty_size_of(e->stored.dtype, &e->stored.shape);
  if (e->begin >= 0 && e->end >= e->begin && (uint64_t)(e->end - e->begin) == size) return TY_OK;
  return TY_DAMAGED("%s %s takes %zu bytes, but its data_offsets are [%lld, %lld]", code,
                    ty_shape_text(&e->stored.shape).chars, size, e->begin, e->end);
}

static int by_range(const void *left, const void *right) {
  const entry *a = left, *b = right;
  return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin) : (a->end > b->end) - (a->end < b->end);
}

/* Leaves the entries in the order of their data. */
static ty_status parse_entries(const ty_reader *reader, entry *entries, json_t *header) {
  const char *name;
  json_t *fields;
  size_t count = 0;
  json_object_foreach(header, name, fields) {
    TY_TRY(ty_runtime_check(reader->rt));
    entries[count] = (entry){.name = name};
    TY_TRY(ty_fail_in_tensor(parse_entry(&entries[count++], fields), name));
  }
  qsort(entries, count, sizeof *entries, by_range);
  json_int_t covered = 0;
  for (size_t i = 0; i < count; covered = entries[i++].end)
    if (entries[i].begin != covered)
      return ty_fail_in_tensor(
          TY_DAMAGED("its data %s", entries[i].begin < covered ? "overlaps another's" : "follows a gap"),
          entries[i].name);
  return ty_reader_require(reader, (uint64_t)covered, "the data");
}

static ty_status read_entry(ty_reader *reader, ty_loaded *loaded, const entry *e) {
  ty_tensor **place;
  TY_TRY(ty_loaded_add_tensor(loaded, &place, e->name, strlen(e->name)));
  return ty_fail_in_tensor(ty_read_tensor(reader, place, &e->stored), e->name);
}

static ty_status read_tensors(ty_reader *reader, ty_loaded *loaded, json_t *header) {
  size_t count = json_object_size(header);
  entry *entries = ty_allocate(reader->rt, count * sizeof *entries);
  if (!entries) return TY_OUT_OF_MEMORY;
  ty_status status = parse_entries(reader, entries, header);
  for (size_t i = 0; status == TY_OK && i < count; i++) status = read_entry(reader, loaded, &entries[i]);
  ty_free(entries);
  return status;
}

static ty_status read_safetensors(ty_stream *stream, ty_loaded *loaded, const ty_file_options *options) {
  (void)options;
  ty_reader reader = ty_reader_of_stream(stream);
  json_t *header = NULL;
  ty_allowance allowance = {.rt = stream->rt};
  ty_status status = read_header(&reader, &allowance, &header);
  if (status == TY_OK) status = take_metadata(header, loaded);
  if (status == TY_OK) status = read_tensors(&reader, loaded, header);
  json_decref(header);
  ty_allowance_end(&allowance);
  return status == TY_OK ? ty_read_end(&reader) : status;
}

/* ---- Writing ---- */

/* Takes over `value`, which may be null. Jansson refuses text that is not UTF-8. */
static ty_status put(json_t *object, const char *key, json_t *value) {
  if (json_object_get(object, key)) {
    json_decref(value);
    return TY_INVALID("'%.200s' is given twice", key);
  }
  if (json_object_set_new(object, key, value) == 0) return TY_OK;
  return TY_INVALID("'%.200s': names and metadata must be UTF-8", key);
}

static ty_status describe_metadata(json_t *header, const ty_contents *contents) {
  if (!contents->metadata_count) return TY_OK;
  json_t *metadata = json_object();
  TY_TRY(put(header, METADATA, metadata));
  for (int i = 0; i < contents->metadata_count; i++)
    TY_TRY(put(metadata, contents->metadata[i].key, json_string(contents->metadata[i].value)));
  return TY_OK;
}

static ty_status describe_tensor(json_t *header, const ty_named_tensor *named, json_int_t *offset) {
  if (strcmp(named->name, METADATA) == 0) return TY_INVALID("a tensor may not be named " METADATA);
  const ty_shape *shape = ty_tensor_shape(named->tensor);
  ty_dtype dtype = ty_tensor_dtype(named->tensor);
  json_t *dims = json_array();
  for (int axis = 0; axis < shape->rank; axis++) {
    if (json_array_append_new(dims, json_integer(shape->dims[axis])) == 0) continue;
    json_decref(dims);
    return ty_fail(TY_OUT_OF_MEMORY, "out of memory");
  }
  json_int_t begin = *offset;
  if (__builtin_add_overflow(begin, ty_size_of(dtype, shape), offset)) return TY_INVALID("the tensors are too large");
  return put(
      header, named->name,
      json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_codes[dtype], "shape", dims, "data_offsets", begin, *offset));
}

static ty_status write_header(ty_stream *stream, const json_t *header) {
  size_t flags = JSON_COMPACT | JSON_SORT_KEYS, length = json_dumpb(header, NULL, 0, flags);
  uint64_t padded = (uint64_t)ty_round_up((int64_t)length, WIDEST);
  if (padded > LONGEST_HEADER) return TY_INVALID("the names and metadata take more than %d bytes", LONGEST_HEADER);
  char *text = ty_allocate(stream->rt, padded);
  if (!text) return TY_OUT_OF_MEMORY;
  memset(text, ' ', padded);
  bool is_dumped = length && json_dumpb(header, text, length, flags) == length;
  ty_status status =
      is_dumped ? ty_stream_write(stream, &padded, sizeof padded) : ty_fail(TY_OUT_OF_MEMORY, "out of memory");
  if (status == TY_OK) status = ty_stream_write(stream, text, padded);
  ty_free(text);
  return status;
}

/* The data goes widest first, which aligns every tensor for readers that map the file. Start with *turn at 0. */
static const ty_named_tensor *next_in_file(const ty_contents *contents, int64_t *turn) {
  for (int count = contents->tensor_count; count && WIDEST >> (*turn / count);) {
    const ty_named_tensor *named = &contents->tensors[*turn % count];
    if (ty_width(ty_tensor_dtype(named->tensor)) == WIDEST >> ((*turn)++ / count)) return named;
  }
  return NULL;
}

static ty_status describe(json_t *header, const ty_contents *contents) {
  const ty_named_tensor *named;
  json_int_t offset = 0;
  for (int64_t turn = 0; (named = next_in_file(contents, &turn));) TY_TRY(describe_tensor(header, named, &offset));
  return describe_metadata(header, contents);
}

static size_t room_to_describe(const ty_contents *contents) {
  enum { VALUES_OF_A_TENSOR = 6 + TY_MAX_RANK };
  size_t text = 0, values = (size_t)contents->tensor_count * VALUES_OF_A_TENSOR + (size_t)contents->metadata_count;
  for (int i = 0; i < contents->tensor_count; i++) text += strlen(contents->tensors[i].name);
  for (int i = 0; i < contents->metadata_count; i++)
    text += strlen(contents->metadata[i].key) + strlen(contents->metadata[i].value);
  return values * TY_JSON_VALUE_ROOM + text;
}

static ty_status write_safetensors(ty_stream *stream, const ty_contents *contents, const ty_file_options *options) {
  (void)options;
  ty_allowance allowance = {.rt = stream->rt};
  TY_TRY(ty_allow(&allowance, room_to_describe(contents)));
  json_t *header = json_object();
  ty_status status = describe(header, contents);
  if (status == TY_OK) status = write_header(stream, header);
  json_decref(header);
  ty_allowance_end(&allowance);
  const ty_named_tensor *named;
  for (int64_t turn = 0; status == TY_OK && (named = next_in_file(contents, &turn));)
    status = ty_stream_write_tensor(stream, named->tensor);
  return status;
}

const ty_format ty_safetensors_format = {
    .name = "safetensors", .has_names = true, .read = read_safetensors, .write = write_safetensors};
