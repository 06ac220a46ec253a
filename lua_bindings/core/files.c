/* load, save, decode and encode. Each first puts a box below its arguments. The box owns whatever the call allocates,
 * so that making the Lua results afterwards may raise. */
#include "module.h"

#include <string.h>

/* The stack. SUBJECT is the path for load and save, the bytes for decode, and the value for encode. */
enum { BOX = 1, SUBJECT, SECOND, THIRD };

typedef struct box {
  ty_file_options options;
  ty_column *columns;

  ty_contents *loaded;
  bool wants_metadata;

  ty_contents to_write; /* its text stays on the Lua stack, and its tensors in the scope */
  ty_named_tensor *tensors;
  ty_metadata *metadata;
  const char **names;
  void *encoded;
  size_t encoded_size;
} box;

static void release_box(void *object) {
  box *b = object;
  ty_free(b->columns);
  ty_contents_release(b->loaded);
  ty_free(b->tensors);
  ty_free(b->metadata);
  ty_free((void *)b->names);
  ty_encoded_release(b->encoded);
  ty_free(b);
}

static int empty_box(lua_State *L) {
  ty_box_empty(ty_lua_cell(L, BOX));
  return 0;
}

static box *run_with_box(lua_State *L, const char *name, int arguments, ty_lua_body *body) {
  static const ty_box_kind kind = {"file", release_box};
  ty_box *owner = ty_lua_push_box(L, &kind);
  owner->object = ty_lua_allocate(L, name, sizeof(box));
  lua_insert(L, BOX);
  ty_lua_run_as(L, name, BOX + arguments, body, 0);
  return owner->object;
}

/* ---- Options. Each of these leaves *out alone if the value is nil. ---- */

static ty_status optional_text(lua_State *L, int index, const char *what, const char **out) {
  return lua_isnil(L, index) ? TY_OK : ty_lua_text(L, index, what, out);
}

static ty_status optional_character(lua_State *L, int index, const char *what, char *out) {
  const char *text = NULL;
  TY_TRY(optional_text(L, index, what, &text));
  if (text && strlen(text) != 1) return TY_INVALID("%s must be one ASCII character, not '%s'", what, text);
  if (text) *out = text[0];
  return TY_OK;
}

/* Makes room in *items, which points to a pointer, for a list that is nil or not empty. */
static ty_status reserve_for_list(ty_frame *f, int index, const char *what, void *items, size_t size, int *count) {
  if (lua_isnil(f->L, index)) return TY_OK;
  if (!lua_istable(f->L, index)) return ty_lua_wrong_type(f->L, index, what, "a list");
  TY_TRY(ty_lua_check_list(f->L, index, what));
  TY_TRY(ty_lua_count(f->L, index, what, count));
  return *count ? ty_reserve(f->lua->runtime, items, (size_t)*count, size) : TY_INVALID("%s is empty", what);
}

/* ---- Reading ---- */

static ty_status read_column(lua_State *L, ty_column *column) {
  *column = (ty_column){0};
  if (lua_type(L, -1) == LUA_TSTRING) return ty_lua_text(L, -1, "a column", &column->name);
  if (ty_lua_integer(L, -1, "a column", &column->position) != TY_OK)
    return ty_lua_wrong_type(L, -1, "a column", "a name or a position");
  if (column->position == 0) return TY_INVALID("there is no column 0: positions start at 1");
  column->position -= column->position > 0;
  return TY_OK;
}

static ty_status read_columns(ty_frame *f, int index, box *b) {
  TY_TRY(reserve_for_list(f, index, "columns", (void *)&b->columns, sizeof *b->columns, &b->options.column_count));
  b->options.columns = b->columns;
  for (int i = 0; i < b->options.column_count; i++, lua_pop(f->L, 1)) {
    lua_rawgeti(f->L, index, i + 1);
    TY_TRY(read_column(f->L, &b->columns[i]));
  }
  return TY_OK;
}

/* The format is an option only beside a path. */
static ty_status read_load_options(ty_frame *f, int index, box *b, bool has_path) {
  enum { FORMAT, METADATA, COLUMNS, DTYPE, HEADER, SKIP, DELIMITER, DECIMAL, THOUSANDS };
  static const char *const names[] = {"format", "metadata",  "columns", "dtype",     "header",
                                      "skip",   "delimiter", "decimal", "thousands", NULL};
  lua_State *L = f->L;
  ty_file_options *options = &b->options;
  int first = lua_gettop(L) + has_path;
  bool has_header = false;
  TY_TRY(ty_lua_push_options(L, index, names + !has_path));
  if (has_path) TY_TRY(optional_text(L, first + FORMAT, "format", &options->format));
  TY_TRY(ty_lua_optional_flag(L, first + METADATA, "metadata", &b->wants_metadata));
  TY_TRY(optional_text(L, first + DTYPE, "dtype", &options->dtype));
  TY_TRY(ty_lua_optional_flag(L, first + HEADER, "header", &has_header));
  if (!lua_isnil(L, first + HEADER)) options->header = has_header ? TY_HEADER_PRESENT : TY_HEADER_ABSENT;
  if (!lua_isnil(L, first + SKIP)) TY_TRY(ty_lua_integer(L, first + SKIP, "skip", &options->skip));
  TY_TRY(optional_character(L, first + DELIMITER, "delimiter", &options->delimiter));
  TY_TRY(optional_character(L, first + DECIMAL, "decimal", &options->decimal));
  TY_TRY(optional_character(L, first + THOUSANDS, "thousands", &options->thousands));
  return read_columns(f, first + COLUMNS, b);
}

static ty_status load_body(ty_frame *f) {
  box *b = *ty_lua_box_content(f->L, BOX);
  const char *path;
  TY_TRY(ty_lua_path(f->lua, f->L, SUBJECT, &path));
  TY_TRY(read_load_options(f, SECOND, b, true));
  return ty_load(f->lua->runtime, &b->loaded, path, &b->options);
}

static ty_status decode_body(ty_frame *f) {
  box *b = *ty_lua_box_content(f->L, BOX);
  size_t size;
  if (lua_type(f->L, SUBJECT) != LUA_TSTRING) return ty_lua_wrong_type(f->L, SUBJECT, "the bytes", "a string");
  const char *bytes = lua_tolstring(f->L, SUBJECT, &size);
  TY_TRY(ty_lua_text(f->L, SECOND, "the format", &b->options.format));
  TY_TRY(read_load_options(f, THIRD, b, false));
  return ty_decode(f->lua->runtime, &b->loaded, bytes, size, &b->options);
}

static void push_named_tensors(lua_State *L, const ty_contents *contents) {
  lua_createtable(L, 0, contents->tensor_count);
  for (int i = 0; i < contents->tensor_count; i++) {
    ty_lua_push_retained(L, contents->tensors[i].tensor);
    lua_setfield(L, -2, contents->tensors[i].name);
  }
}

static void push_metadata(lua_State *L, const ty_contents *contents) {
  lua_createtable(L, 0, contents->metadata_count);
  for (int i = 0; i < contents->metadata_count; i++)
    ty_lua_set_text(L, contents->metadata[i].key, contents->metadata[i].value);
}

/* Metadata comes only on request: unasked, it would become the options in f(ty.load(path)). */
static int push_loaded(lua_State *L, const box *b) {
  int top = lua_gettop(L);
  if (b->loaded->tensor) ty_lua_push_retained(L, b->loaded->tensor);
  else push_named_tensors(L, b->loaded);
  if (b->loaded->column_count) ty_lua_push_texts(L, b->loaded->column_names, b->loaded->column_count);
  else if (b->wants_metadata) push_metadata(L, b->loaded);
  empty_box(L);
  return lua_gettop(L) - top;
}

static int load(lua_State *L) { return push_loaded(L, run_with_box(L, "load", 2, load_body)); }
static int decode(lua_State *L) { return push_loaded(L, run_with_box(L, "decode", 3, decode_body)); }

/* ---- Writing. A device's callback may run meanwhile and change the script's tables, so nothing is borrowed from
 * them. ---- */

/* Reads a string that the caller leaves on the stack, and makes room for the next. */
static ty_status kept_text(lua_State *L, int index, const char *what, const char **out) {
  return lua_checkstack(L, LUA_MINSTACK) ? ty_lua_text(L, index, what, out) : TY_INVALID("there are too many names");
}

static ty_status kept_tensor(ty_frame *f, int index, ty_tensor **out) {
  TY_TRY(ty_lua_tensor(f, index, "the value", 0, TY_NO_DTYPE, out));
  ty_scope_adopt(&f->scope, ty_tensor_retain(*out));
  return f->scope.status;
}

static ty_status read_named_tensor(ty_frame *f, ty_named_tensor *named) {
  if (lua_type(f->L, -2) == LUA_TNUMBER)
    return TY_INVALID("the value must be a tensor or a table of them by name, not a list");
  TY_TRY(kept_text(f->L, -2, "a tensor's name", &named->name));
  if (ty_lua_handle(f->lua, f->L, -1)) return ty_fail_within(kept_tensor(f, -1, &named->tensor), named->name);
  return ty_lua_wrong_type(f->L, -1, named->name, "a tensor or a variable");
}

static ty_status read_value(ty_frame *f, int index, box *b) {
  lua_State *L = f->L;
  if (ty_lua_handle(f->lua, L, index)) return kept_tensor(f, index, &b->to_write.tensor);
  if (!lua_istable(L, index)) return ty_lua_wrong_type(L, index, "the value", "a tensor or a table of them by name");
  if (lua_getmetatable(L, index))
    return TY_INVALID("the value must be a plain table of tensors; for a module or an optimizer that is its :state()");
  int *count = &b->to_write.tensor_count;
  for (lua_pushnil(L); lua_next(L, index); lua_pushvalue(L, -2)) {
    TY_TRY(ty_reserve(f->lua->runtime, (void *)&b->tensors, (size_t)*count + 1, sizeof *b->tensors));
    TY_TRY(read_named_tensor(f, &b->tensors[(*count)++]));
  }
  b->to_write.tensors = b->tensors;
  return TY_OK;
}

static ty_status read_metadata(ty_frame *f, int index, box *b) {
  lua_State *L = f->L;
  if (lua_isnil(L, index)) return TY_OK;
  if (!lua_istable(L, index)) return ty_lua_wrong_type(L, index, "metadata", "a table of strings");
  int *count = &b->to_write.metadata_count;
  for (lua_pushnil(L); lua_next(L, index); lua_pushvalue(L, -2)) {
    TY_TRY(ty_reserve(f->lua->runtime, (void *)&b->metadata, (size_t)*count + 1, sizeof *b->metadata));
    ty_metadata *pair = &b->metadata[(*count)++];
    TY_TRY(kept_text(L, -2, "a key of the metadata", &pair->key));
    TY_TRY(ty_fail_within(kept_text(L, -1, pair->key, &pair->value), "metadata"));
  }
  b->to_write.metadata = b->metadata;
  return TY_OK;
}

static ty_status read_names(ty_frame *f, int index, box *b) {
  TY_TRY(reserve_for_list(f, index, "names", (void *)&b->names, sizeof *b->names, &b->to_write.column_count));
  b->to_write.column_names = b->names;
  for (int i = 0; i < b->to_write.column_count; i++) {
    lua_rawgeti(f->L, index, i + 1);
    TY_TRY(kept_text(f->L, -1, "a column's name", &b->names[i]));
  }
  return TY_OK;
}

static ty_status read_save_arguments(ty_frame *f, int value, box *b, bool has_path) {
  enum { FORMAT, METADATA, NAMES, COMPRESS, DELIMITER };
  static const char *const names[] = {"format", "metadata", "names", "compress", "delimiter", NULL};
  lua_State *L = f->L;
  int first = lua_gettop(L) + has_path;
  b->to_write = (ty_contents){0};
  TY_TRY(ty_lua_push_options(L, THIRD, names + !has_path));
  if (has_path) TY_TRY(optional_text(L, first + FORMAT, "format", &b->options.format));
  TY_TRY(ty_lua_optional_flag(L, first + COMPRESS, "compress", &b->options.compress));
  TY_TRY(optional_character(L, first + DELIMITER, "delimiter", &b->options.delimiter));
  TY_TRY(read_metadata(f, first + METADATA, b));
  TY_TRY(read_names(f, first + NAMES, b));
  return read_value(f, value, b);
}

static ty_status save_body(ty_frame *f) {
  box *b = *ty_lua_box_content(f->L, BOX);
  const char *path;
  TY_TRY(ty_lua_path(f->lua, f->L, SUBJECT, &path));
  TY_TRY(read_save_arguments(f, SECOND, b, true));
  return ty_save(f->lua->runtime, path, &b->to_write, &b->options);
}

static ty_status encode_body(ty_frame *f) {
  box *b = *ty_lua_box_content(f->L, BOX);
  TY_TRY(ty_lua_text(f->L, SECOND, "the format", &b->options.format));
  TY_TRY(read_save_arguments(f, SUBJECT, b, false));
  return ty_encode(f->lua->runtime, &b->encoded, &b->encoded_size, &b->to_write, &b->options);
}

static int save(lua_State *L) {
  run_with_box(L, "save", 3, save_body);
  return empty_box(L);
}

static int encode(lua_State *L) {
  const box *b = run_with_box(L, "encode", 3, encode_body);
  lua_pushlstring(L, b->encoded, b->encoded_size);
  empty_box(L);
  return 1;
}

const luaL_Reg ty_lua_file_functions[] = {
    {"load", load}, {"save", save}, {"decode", decode}, {"encode", encode}, {NULL, NULL}};
