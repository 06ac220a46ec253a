/* NumPy's npz: a zip archive with a member NAME.npy for each tensor. libzip reaches the stream and the tensors through
 * callbacks, so neither the archive nor a member is ever held in memory a second time. */
#include "formats/npy.h"

#include <stdio.h>
#include <string.h>
#include <zip.h>

#define SUFFIX ".npy"

enum {
  SUFFIX_SIZE = sizeof SUFFIX - 1,
  LONGEST_NAME = UINT16_MAX - SUFFIX_SIZE,
  FIRST_DOS_DATE = (1 << 5) | 1, /* 1 January 1980: with no clock in it, a save is repeatable */
  DEFLATE_LEVEL = 6,             /* zlib's default; libzip's own is the far slower 9 */
};

/* The most that libzip takes for a byte of the directory, for a new member, and for zlib. */
enum { DIRECTORY_GROWTH = 32, MEMBER_ROOM = 1024, INFLATE_ROOM = 64 << 10, DEFLATE_ROOM = 512 << 10 };

typedef struct archive {
  ty_stream *stream;
  ty_allowance allowance;
  zip_t *zip;        /* null while its directory is being read */
  uint64_t claimed;  /* bytes of the stream, by the members so far */
  ty_status cause;   /* a failure in a callback, which says more than libzip's account of it */
  zip_error_t error; /* what the callbacks tell libzip */
} archive;

static ty_status fail_as(const archive *a, zip_error_t *error) {
  if (a->cause != TY_OK) return a->cause;
  if (zip_error_code_zip(error) == ZIP_ER_MEMORY) return ty_fail(TY_OUT_OF_MEMORY, "out of memory");
  if (zip_error_code_zip(error) == ZIP_ER_NOZIP) return TY_DAMAGED("not a zip archive, or one that is cut short");
  return TY_DAMAGED("the zip archive is unusable: %s", zip_error_strerror(error));
}

static ty_status zip_failure(const archive *a) { return fail_as(a, zip_get_error(a->zip)); }

/* ---- Callbacks ---- */

static zip_int64_t reply(archive *a, ty_status status, uint64_t result) {
  if (status == TY_OK) return (zip_int64_t)result;
  a->cause = status;
  zip_error_set(&a->error, ZIP_ER_INTERNAL, 0);
  return -1;
}

static zip_int64_t reply_with_size(zip_stat_t *about, uint64_t size) {
  zip_stat_init(about);
  about->size = size;
  about->valid = ZIP_STAT_SIZE;
  return sizeof *about;
}

static zip_int64_t seek(archive *a, void *data, zip_uint64_t length) {
  zip_int64_t position = zip_source_seek_compute_offset(a->stream->position, a->stream->size, data, length, &a->error);
  if (position >= 0) a->stream->position = (uint64_t)position;
  return position < 0 ? -1 : 0;
}

/* An archive is either read or written, so one position serves for both. */
static zip_int64_t serve_stream(void *context, void *data, zip_uint64_t length, zip_source_cmd_t command) {
  archive *a = context;
  size_t got = 0;
  switch (command) {
  case ZIP_SOURCE_READ: {
    ty_status status = ty_stream_read(a->stream, data, length, &got);
    if (status == TY_OK && !a->zip) status = ty_allow(&a->allowance, got * DIRECTORY_GROWTH);
    return reply(a, status, got);
  }
  case ZIP_SOURCE_WRITE: return reply(a, ty_stream_write(a->stream, data, length), length);
  case ZIP_SOURCE_SEEK:
  case ZIP_SOURCE_SEEK_WRITE: return seek(a, data, length);
  case ZIP_SOURCE_TELL:
  case ZIP_SOURCE_TELL_WRITE: return (zip_int64_t)a->stream->position;
  case ZIP_SOURCE_STAT: return reply_with_size(data, a->stream->size);
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&a->error, data, length);
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
  default: return 0;
  }
}

/* libzip makes room for the members that a directory claims before it reads it, which is less than the file's size. */
static ty_status open_archive(archive *a, int flags) {
  ty_allowance for_claims = {.rt = a->stream->rt};
  TY_TRY(ty_allow(&for_claims, (size_t)a->stream->size));
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t *source = zip_source_function_create(serve_stream, a, &error);
  a->zip = source ? zip_open_from_source(source, flags, &error) : NULL;
  ty_allowance_end(&for_claims);
  if (a->zip) return a->cause;
  zip_source_free(source);
  ty_status status = fail_as(a, &error);
  zip_error_fini(&error);
  return status;
}

/* ---- Reading ---- */

typedef struct open_member {
  const archive *archive;
  zip_file_t *file;
} open_member;

static ty_status pull_from_member(void *source, void *into, size_t size, size_t *got) {
  const open_member *member = source;
  for (*got = 0; *got < size;) {
    TY_TRY(ty_runtime_check(member->archive->stream->rt));
    zip_int64_t step =
        zip_fread(member->file, (char *)into + *got, (zip_uint64_t)ty_min((int64_t)(size - *got), TY_STREAM_STEP));
    if (step < 0) return fail_as(member->archive, zip_file_get_error(member->file));
    if (step == 0) break;
    *got += (size_t)step;
  }
  return TY_OK;
}

static ty_status read_member(archive *a, const zip_stat_t *about, ty_tensor **out) {
  if (about->comp_method != ZIP_CM_STORE && about->comp_method != ZIP_CM_DEFLATE)
    return ty_fail(TY_UNIMPLEMENTED, "its compression method, %d, is neither stored nor deflated", about->comp_method);
  if (about->comp_size > a->stream->size - a->claimed) return TY_DAMAGED("it claims more bytes than the archive has");
  a->claimed += about->comp_size; /* members that share their data would multiply the file past any ratio */
  uint64_t most = about->comp_size * (about->comp_method == ZIP_CM_STORE ? 1 : TY_DEFLATE_RATIO);
  open_member member = {a, zip_fopen_index(a->zip, about->index, 0)};
  if (!member.file) return zip_failure(a);
  ty_reader reader = {a->stream->rt, pull_from_member, &member, about->size < most ? about->size : most};
  ty_status status = ty_npy_read(&reader, out);
  zip_fclose(member.file);
  return status;
}

static ty_status load_member(archive *a, zip_uint64_t index, ty_loaded *loaded) {
  zip_stat_t about;
  if (zip_stat_index(a->zip, index, 0, &about) != 0) return zip_failure(a);
  size_t length = strlen(about.name);
  if (length && about.name[length - 1] == '/' && about.size == 0) return TY_OK; /* a folder */
  if (length >= SUFFIX_SIZE && strcmp(about.name + length - SUFFIX_SIZE, SUFFIX) == 0) length -= SUFFIX_SIZE;
  ty_tensor **place;
  TY_TRY(ty_loaded_add_tensor(loaded, &place, about.name, length));
  return ty_fail_within(read_member(a, &about, place), about.name);
}

static ty_status read_npz(ty_stream *stream, ty_loaded *loaded, const ty_file_options *options) {
  (void)options;
  if (stream->size == 0) return TY_DAMAGED("not a zip archive: it is empty");
  archive a = {stream, .allowance.rt = stream->rt};
  ty_status status = open_archive(&a, ZIP_RDONLY);
  if (status == TY_OK) status = ty_allow(&a.allowance, INFLATE_ROOM);
  for (zip_int64_t i = 0; status == TY_OK && i < zip_get_num_entries(a.zip, 0); i++)
    status = load_member(&a, (zip_uint64_t)i, loaded);
  zip_discard(a.zip);
  ty_allowance_end(&a.allowance);
  return status;
}

/* ---- Writing ---- */

/* A tensor is resolved only while libzip reads it, so views are packed one at a time. */
typedef struct new_member {
  archive *archive;
  ty_tensor *tensor, *resolved;
  ty_npy_header header;
  const void *data;
  uint64_t size, position;
} new_member;

static uint64_t give_bytes(new_member *m, void *into, uint64_t length) {
  bool is_in_header = m->position < m->header.size;
  const char *from =
      is_in_header ? m->header.bytes + m->position : (const char *)m->data + (m->position - m->header.size);
  uint64_t left = (is_in_header ? m->header.size : m->size) - m->position, step = length < left ? length : left;
  memcpy(into, from, step);
  m->position += step;
  return step;
}

static zip_int64_t serve_member(void *context, void *data, zip_uint64_t length, zip_source_cmd_t command) {
  new_member *m = context;
  switch (command) {
  case ZIP_SOURCE_OPEN:
    m->position = 0;
    return reply(m->archive, ty_tensor_resolve(m->archive->stream->rt, &m->resolved, m->tensor, &m->data), 0);
  case ZIP_SOURCE_READ: return reply(m->archive, ty_runtime_check(m->archive->stream->rt), give_bytes(m, data, length));
  case ZIP_SOURCE_CLOSE:
  case ZIP_SOURCE_FREE:
    ty_tensor_release(m->resolved);
    m->resolved = NULL;
    return 0;
  case ZIP_SOURCE_STAT: return reply_with_size(data, m->size);
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&m->archive->error, data, length);
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
  default: return 0;
  }
}

static ty_status add_source(archive *a, new_member *m, const char *file_name, bool compress) {
  zip_source_t *source = zip_source_function(a->zip, serve_member, m);
  zip_int64_t index = source ? zip_file_add(a->zip, file_name, source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) {
    zip_source_free(source);
    bool is_bad_name = zip_error_code_zip(zip_get_error(a->zip)) == ZIP_ER_INVAL;
    return is_bad_name ? TY_INVALID("names must be UTF-8") : zip_failure(a);
  }
  bool is_set = zip_file_set_dostime(a->zip, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0) == 0 &&
                zip_set_file_compression(a->zip, (zip_uint64_t)index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                         DEFLATE_LEVEL) == 0;
  return is_set ? TY_OK : zip_failure(a);
}

static ty_status add_member(archive *a, new_member *m, const ty_named_tensor *named, bool compress) {
  *m = (new_member){.archive = a, .tensor = named->tensor};
  TY_TRY(ty_npy_describe(&m->header, m->tensor));
  m->size = m->header.size + ty_size_of(ty_tensor_dtype(m->tensor), ty_tensor_shape(m->tensor));
  size_t length = strlen(named->name);
  if (length > LONGEST_NAME) return TY_INVALID("the name is too long for a zip archive");
  TY_TRY(ty_allow(&a->allowance, MEMBER_ROOM + 2 * length));
  char *file_name = ty_allocate(a->stream->rt, length + sizeof SUFFIX);
  if (!file_name) return TY_OUT_OF_MEMORY;
  snprintf(file_name, length + sizeof SUFFIX, "%s" SUFFIX, named->name);
  ty_status status = add_source(a, m, file_name, compress);
  ty_free(file_name);
  return status;
}

static ty_status write_archive(ty_stream *stream, new_member *members, const ty_contents *contents, bool compress) {
  archive a = {stream, .allowance.rt = stream->rt};
  ty_status status = open_archive(&a, ZIP_CREATE | ZIP_TRUNCATE);
  if (status == TY_OK && compress) status = ty_allow(&a.allowance, DEFLATE_ROOM);
  for (int i = 0; status == TY_OK && i < contents->tensor_count; i++)
    status = ty_fail_in_tensor(add_member(&a, &members[i], &contents->tensors[i], compress), contents->tensors[i].name);
  bool is_closed = status == TY_OK && zip_close(a.zip) == 0;
  if (status == TY_OK) status = is_closed ? a.cause : zip_failure(&a);
  if (!is_closed) zip_discard(a.zip);
  ty_allowance_end(&a.allowance);
  return status;
}

static ty_status write_npz(ty_stream *stream, const ty_contents *contents, const ty_file_options *options) {
  static const char empty_archive[22] = "PK\5\6"; /* which libzip declines to write */
  if (!contents->tensor_count) return ty_stream_write(stream, empty_archive, sizeof empty_archive);
  new_member *members = ty_allocate(stream->rt, (size_t)contents->tensor_count * sizeof *members);
  if (!members) return TY_OUT_OF_MEMORY;
  ty_status status = write_archive(stream, members, contents, options->compress);
  ty_free(members);
  return status;
}

const ty_format ty_npz_format = {.name = "npz", .has_names = true, .read = read_npz, .write = write_npz};
