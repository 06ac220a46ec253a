/* The public file functions: they choose a format, check what it is given, and put the file's name in its errors. */
#include "formats/format.h"

#include <fnmatch.h>
#include <string.h>

static const ty_format *const formats[] = {&ty_safetensors_format, &ty_npy_format, &ty_npz_format, &ty_idx_format,
                                           &ty_csv_format};

#define FORMAT_NAMES "safetensors, npy, npz, idx or csv"

/* The first match wins. IDX files have names like train-images-idx3-ubyte.gz and t10k-labels.idx1-ubyte. */
static const struct {
  const char *pattern, *format;
  char delimiter; /* to write */
} file_names[] = {
    {"*.safetensors", "safetensors", 0},
    {"*.npy?(.gz)", "npy", 0},
    {"*.npz", "npz", 0},
    {"*.csv?(.gz)", "csv", 0},
    {"*.tsv?(.gz)", "csv", '\t'},
    {"*.idx?(.gz)", "idx", 0},
    {"*[-._]idx[0-9]?(-+([a-z]))?(.gz)", "idx", 0},
};

typedef struct request {
  ty_file_options options;
  const ty_format *format;
  char usual_delimiter;
  const ty_contents *contents; /* to write */
} request;

static bool matches(const char *pattern, const char *path) {
  return fnmatch(pattern, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* The path is null for bytes in memory. */
static ty_status choose_format(request *r, const char *path, const ty_file_options *options) {
  if (options) r->options = *options;
  const char *name = r->options.format;
  for (int i = 0; path && !name && i < TY_LENGTH(file_names); i++) {
    if (!matches(file_names[i].pattern, path)) continue;
    name = file_names[i].format;
    r->usual_delimiter = file_names[i].delimiter;
  }
  for (int i = 0; name && i < TY_LENGTH(formats); i++)
    if (strcmp(formats[i]->name, name) == 0) r->format = formats[i];
  if (r->format) return TY_OK;
  if (name) TY_INVALID("unknown format '%s'; use " FORMAT_NAMES, name);
  else TY_INVALID("%sgive the option format: " FORMAT_NAMES, path ? "the name tells no format; " : "");
  return TY_INVALID_ARGUMENT;
}

/* Whatever does not apply is refused, so that nothing is dropped unnoticed. */
static ty_status check_applicable(const request *r) {
  const ty_file_options *options = &r->options;
  const ty_contents *written = r->contents;
  bool is_csv = r->format == &ty_csv_format, reads_csv = is_csv && !written;
  const struct {
    const char *name;
    bool is_given, applies;
  } rules[] = {
      {"compress", options->compress, written && r->format == &ty_npz_format},
      {"delimiter", options->delimiter != 0, is_csv},
      {"decimal", options->decimal != 0, reads_csv},
      {"thousands", options->thousands != 0, reads_csv},
      {"header", options->header != TY_HEADER_DETECT, reads_csv},
      {"skip", options->skip != 0, reads_csv},
      {"dtype", options->dtype != NULL, reads_csv},
      {"columns", options->column_count != 0, reads_csv},
      {"names", written && written->column_count, is_csv},
      {"metadata", written && written->metadata_count, r->format == &ty_safetensors_format},
  };
  for (int i = 0; i < TY_LENGTH(rules); i++)
    if (rules[i].is_given && !rules[i].applies)
      return TY_INVALID("'%s' does not apply to %s %s", rules[i].name, written ? "writing" : "reading",
                        r->format->name);
  return TY_OK;
}

/* ---- Reading ---- */

static ty_status read_contents(ty_stream *stream, ty_contents **out, const char *path, const ty_file_options *options) {
  request r = {0};
  TY_TRY(choose_format(&r, path, options));
  TY_TRY(check_applicable(&r));
  ty_loaded *loaded = ty_allocate(stream->rt, sizeof *loaded);
  if (!loaded) return TY_OUT_OF_MEMORY;
  *loaded = (ty_loaded){.rt = stream->rt};
  ty_status status = r.format->read(stream, loaded, &r.options);
  if (status == TY_OK) status = ty_sort_by_name(loaded->tensors, loaded->contents.tensor_count, TY_DATA_LOSS);
  if (status == TY_OK) *out = &loaded->contents;
  else ty_contents_release(&loaded->contents);
  return status;
}

ty_status ty_load(ty_runtime *rt, ty_contents **out, const char *path, const ty_file_options *options) {
  TY_REQUIRE(rt && out && path);
  ty_stream stream;
  ty_status status = ty_stream_open(rt, &stream, path);
  if (status == TY_OK) status = read_contents(&stream, out, path, options);
  ty_stream_close(&stream);
  return ty_fail_within(status, path);
}

ty_status ty_decode(ty_runtime *rt, ty_contents **out, const void *bytes, size_t size, const ty_file_options *options) {
  TY_REQUIRE(rt && out && (bytes || !size));
  ty_stream stream = ty_stream_of_bytes(rt, bytes, size);
  return read_contents(&stream, out, NULL, options);
}

/* ---- Writing ---- */

static bool is_list(const void *items, int count) { return count == 0 || (count > 0 && items); }

static bool is_complete(const ty_contents *c) {
  bool is_sound = is_list(c->tensors, c->tensor_count) && is_list(c->metadata, c->metadata_count) &&
                  is_list((const void *)c->column_names, c->column_count);
  for (int i = 0; is_sound && i < c->tensor_count; i++) is_sound = c->tensors[i].name && c->tensors[i].tensor;
  for (int i = 0; is_sound && i < c->metadata_count; i++) is_sound = c->metadata[i].key && c->metadata[i].value;
  for (int i = 0; is_sound && i < c->column_count; i++) is_sound = c->column_names[i] != NULL;
  return is_sound;
}

static ty_status check_contents(const ty_format *format, const ty_contents *contents) {
  const ty_layout *layout;
  if (!is_complete(contents)) return TY_INVALID("a part of the contents is null");
  if (format->has_names && contents->tensor)
    return TY_INVALID("%s holds named tensors, so give this one a name, or use npy", format->name);
  if (!format->has_names && (!contents->tensor || contents->tensor_count))
    return TY_INVALID("%s holds one tensor; safetensors and npz hold named ones", format->name);
  for (int i = 0; i < contents->tensor_count; i++)
    TY_TRY(ty_fail_in_tensor(ty_tensor_layout(contents->tensors[i].tensor, &layout), contents->tensors[i].name));
  return contents->tensor ? ty_tensor_layout(contents->tensor, &layout) : TY_OK;
}

static ty_status prepare_to_write(request *r, const char *path, const ty_file_options *options) {
  TY_TRY(choose_format(r, path, options));
  if (!r->format->write) return ty_fail(TY_UNIMPLEMENTED, "%s is only read; save as npy", r->format->name);
  if (path && matches("*.gz", path)) return ty_fail(TY_UNIMPLEMENTED, "gzip is only read; npz can be compressed");
  if (!r->options.delimiter) r->options.delimiter = r->usual_delimiter;
  TY_TRY(check_applicable(r));
  return check_contents(r->format, r->contents);
}

/* Sorted, so that the same tensors give the same bytes in whatever order they come. */
static ty_status write_contents(ty_stream *stream, const void *context) {
  const request *r = context;
  ty_contents sorted = *r->contents;
  ty_named_tensor *tensors = ty_allocate(stream->rt, (size_t)sorted.tensor_count * sizeof *tensors);
  if (!tensors) return TY_OUT_OF_MEMORY;
  for (int i = 0; i < sorted.tensor_count; i++) tensors[i] = sorted.tensors[i];
  sorted.tensors = tensors;
  ty_status status = ty_sort_by_name(tensors, sorted.tensor_count, TY_INVALID_ARGUMENT);
  if (status == TY_OK) status = r->format->write(stream, &sorted, &r->options);
  ty_free(tensors);
  return status;
}

ty_status ty_save(ty_runtime *rt, const char *path, const ty_contents *contents, const ty_file_options *options) {
  TY_REQUIRE(rt && path && contents);
  request r = {.contents = contents};
  ty_status status = prepare_to_write(&r, path, options);
  if (status == TY_OK) status = ty_replace_file(rt, path, write_contents, &r);
  return ty_fail_within(status, path);
}

ty_status ty_encode(ty_runtime *rt, void **bytes, size_t *size, const ty_contents *contents,
                    const ty_file_options *options) {
  TY_REQUIRE(rt && bytes && size && contents);
  request r = {.contents = contents};
  TY_TRY(prepare_to_write(&r, NULL, options));
  ty_stream stream = ty_stream_of_bytes(rt, NULL, 0);
  ty_status status = write_contents(&stream, &r);
  if (status != TY_OK) {
    ty_stream_close(&stream);
    return status;
  }
  *bytes = stream.owned;
  *size = (size_t)stream.size;
  return TY_OK;
}

void ty_encoded_release(void *bytes) { ty_free(bytes); }
