/* NumPy's npy: a magic string, a version, the length of a header, the header, then the data. The header is a Python
 * literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#include "formats/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = 6, PREFIX_SIZE = 10 /* of version 1 */, ALIGNMENT = 64, LONGEST_HEADER = 1 << 20 };

/* As "f4". NumPy has no bfloat16. */
static ty_text type_code(ty_dtype dtype) {
  static const char kinds[] = {
      [TY_KIND_BOOL] = 'b', [TY_KIND_UNSIGNED] = 'u', [TY_KIND_SIGNED] = 'i', [TY_KIND_FLOAT] = 'f'};
  return (ty_text){{kinds[ty_dtype_kind(dtype)], (char)('0' + ty_width(dtype))}};
}

/* ---- The header's literal. Each function moves *at past what it reads. ---- */

static void skip_spaces(const char **at) { *at += strspn(*at, " \t\r\n"); }

static bool take(const char **at, const char *token) {
  skip_spaces(at);
  bool is_next = strncmp(*at, token, strlen(token)) == 0;
  if (is_next) *at += strlen(token);
  return is_next;
}

static ty_status expected(const char *at, const char *what) {
  return TY_DAMAGED("the header is damaged: expected %s at \"%.*s\"", what, (int)ty_min(20, (int64_t)strcspn(at, "\n")),
                    at);
}

static ty_status parse_string(const char **at, ty_text *out) {
  skip_spaces(at);
  const char *end = **at == '\'' || **at == '"' ? strchr(*at + 1, **at) : NULL;
  if (!end) return expected(*at, "a string");
  snprintf(out->chars, sizeof out->chars, "%.*s", (int)(end - *at - 1), *at + 1);
  *at = end + 1;
  return TY_OK;
}

static ty_status parse_descr(const char **at, ty_stored *stored) {
  ty_text descr = {""};
  if (take(at, "[")) return ty_fail(TY_UNIMPLEMENTED, "Tycho has no structured dtypes; save each field as an array");
  TY_TRY(parse_string(at, &descr));
  stored->is_big_endian = descr.chars[0] == '>';
  const char *code = descr.chars + (strspn(descr.chars, "<>|=") > 0);
  for (stored->dtype = 0; stored->dtype < TY_DTYPE_COUNT; stored->dtype++)
    if (stored->dtype != TY_BFLOAT16 && strcmp(code, type_code(stored->dtype).chars) == 0) return TY_OK;
  return ty_fail(TY_UNIMPLEMENTED, "Tycho has no dtype for NumPy's '%s'; it reads real numbers and booleans",
                 descr.chars);
}

static ty_status parse_order(const char **at, ty_stored *stored) {
  stored->is_column_major = take(at, "True");
  return stored->is_column_major || take(at, "False") ? TY_OK : expected(*at, "True or False");
}

static ty_status parse_shape(const char **at, ty_stored *stored) {
  if (!take(at, "(")) return expected(*at, "a shape");
  for (size_t rank = 0; !take(at, ")"); rank++) {
    if (rank && !take(at, ",")) return expected(*at, "a comma");
    if (rank && take(at, ")")) break;
    skip_spaces(at);
    if (**at < '0' || **at > '9') return expected(*at, "a dimension");
    TY_TRY(ty_stored_set_rank(stored, rank + 1));
    char *end;
    stored->shape.dims[rank] = strtoll(*at, &end, 10);
    *at = end + (*end == 'L'); /* Python 2 marks its long integers */
  }
  return TY_OK;
}

static const struct {
  const char *key;
  ty_status (*parse)(const char **at, ty_stored *stored);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static ty_status parse_field(const char **at, ty_stored *stored, bool *is_seen) {
  ty_text key = {""};
  TY_TRY(parse_string(at, &key));
  if (!take(at, ":")) return expected(*at, "a colon");
  for (int i = 0; i < TY_LENGTH(fields); i++) {
    if (is_seen[i] || strcmp(key.chars, fields[i].key) != 0) continue;
    is_seen[i] = true;
    return fields[i].parse(at, stored);
  }
  return TY_DAMAGED("the header has the unknown or repeated key '%s'", key.chars);
}

static ty_status parse_header(const char *at, const char *end, ty_stored *stored) {
  bool is_seen[TY_LENGTH(fields)] = {false};
  if (!take(&at, "{")) return expected(at, "a dictionary");
  while (!take(&at, "}")) {
    TY_TRY(parse_field(&at, stored, is_seen));
    if (!take(&at, ",") && *at != '}') return expected(at, "a comma");
  }
  for (int i = 0; i < TY_LENGTH(fields); i++)
    if (!is_seen[i]) return TY_DAMAGED("the header lacks '%s'", fields[i].key);
  skip_spaces(&at);
  return at == end ? TY_OK : expected(at, "its end");
}

/* ---- Reading ---- */

/* Version 2 widened the length, and version 3 allows UTF-8, which only structured dtypes need. */
static ty_status read_header_length(ty_reader *reader, uint32_t *length) {
  uint8_t start[MAGIC_SIZE + 2];
  TY_TRY(ty_read(reader, start, sizeof start, "the npy signature"));
  if (memcmp(start, MAGIC, MAGIC_SIZE) != 0) return TY_DAMAGED("not an npy file: it does not start with \\x93NUMPY");
  int major = start[MAGIC_SIZE], minor = start[MAGIC_SIZE + 1];
  if (major < 1 || major > 3 || minor != 0)
    return ty_fail(TY_UNIMPLEMENTED, "npy version %d.%d is not one of 1.0, 2.0 and 3.0", major, minor);
  *length = 0;
  TY_TRY(ty_read(reader, length, major == 1 ? 2 : 4, "the length of the header"));
  return *length <= LONGEST_HEADER ? TY_OK : TY_DAMAGED("it claims a header of %" PRIu32 " bytes", *length);
}

ty_status ty_npy_read(ty_reader *reader, ty_tensor **out) {
  uint32_t length = 0;
  char *text;
  ty_stored stored = {0};
  TY_TRY(read_header_length(reader, &length));
  TY_TRY(ty_read_text(reader, &text, length, "the header"));
  ty_status status = parse_header(text, text + length, &stored);
  ty_free(text);
  TY_TRY(status);
  TY_TRY(ty_read_tensor(reader, out, &stored));
  return ty_read_end(reader);
}

static ty_status scan_npy(ty_reader *reader, void *out) { return ty_npy_read(reader, out); }

static ty_status read_npy(ty_stream *stream, ty_loaded *loaded, const ty_file_options *options) {
  (void)options;
  return ty_scan_inflated(stream, scan_npy, (void *)&loaded->contents.tensor);
}

/* ---- Writing ---- */

ty_status ty_npy_describe(ty_npy_header *header, const ty_tensor *tensor) {
  ty_dtype dtype = ty_tensor_dtype(tensor);
  if (dtype == TY_BFLOAT16) return TY_INVALID("NumPy has no bfloat16; convert to float32, or use safetensors");
  const ty_shape *shape = ty_tensor_shape(tensor);
  ty_text dims = ty_shape_text(shape);
  int length =
      snprintf(header->bytes + PREFIX_SIZE, sizeof header->bytes - PREFIX_SIZE,
               "{'descr': '%c%.2s', 'fortran_order': False, 'shape': (%.*s%s), }", ty_width(dtype) > 1 ? '<' : '|',
               type_code(dtype).chars, (int)strlen(dims.chars) - 2, dims.chars + 1, shape->rank == 1 ? "," : "");
  size_t used = PREFIX_SIZE + (size_t)length;
  header->size = (size_t)ty_round_up((int64_t)used + 1, ALIGNMENT);
  memset(header->bytes + used, ' ', header->size - used);
  header->bytes[header->size - 1] = '\n';
  uint16_t padded_length = (uint16_t)(header->size - PREFIX_SIZE);
  memcpy(header->bytes, MAGIC "\1\0", MAGIC_SIZE + 2);
  memcpy(header->bytes + MAGIC_SIZE + 2, &padded_length, sizeof padded_length);
  return TY_OK;
}

static ty_status write_npy(ty_stream *stream, const ty_contents *contents, const ty_file_options *options) {
  (void)options;
  ty_npy_header header = {0};
  TY_TRY(ty_npy_describe(&header, contents->tensor));
  TY_TRY(ty_stream_write(stream, header.bytes, header.size));
  return ty_stream_write_tensor(stream, contents->tensor);
}

const ty_format ty_npy_format = {.name = "npy", .read = read_npy, .write = write_npy};
