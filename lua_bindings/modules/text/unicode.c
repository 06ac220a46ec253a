/* Valid UTF-8, lower case and the normal forms. */
#include "text.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { LONGEST_CHARACTER = 4, LONGEST_DECOMPOSITION = 18, CAPITAL_I_WITH_DOT = 0x130, DOT_ABOVE = 0x307 };

/* How many bytes at `text` could begin a character; *is_whole says that they are all of it. Unicode's table 3-7. */
static size_t valid_start(const uint8_t *text, size_t size, bool *is_whole) {
  uint8_t lead = text[0];
  size_t needed = lead < 0x80 ? 1 : lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  size_t count = needed > 0;
  for (; count < needed && count < size && text[count] >= low && text[count] <= high; count++) low = 0x80, high = 0xbf;
  *is_whole = needed > 0 && count == needed;
  return count;
}

/* repair(bytes, more_may_come): the text with U+FFFD for each broken sequence, and the unfinished character that was
 * held back from its end if more may come. */
int ty_text_repair(lua_State *L) {
  size_t size, at = 0, copied = 0;
  const char *text = luaL_checklstring(L, 1, &size);
  bool more_may_come = lua_toboolean(L, 2), is_whole;
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  while (at < size) {
    size_t count = valid_start((const uint8_t *)text + at, size - at, &is_whole);
    if (!is_whole && more_may_come && at + count == size) break;
    if (!is_whole) {
      luaL_addlstring(&out, text + copied, at - copied);
      luaL_addstring(&out, "\xef\xbf\xbd");
    }
    at += count ? count : 1;
    if (!is_whole) copied = at;
  }
  luaL_addlstring(&out, text + copied, at - copied);
  luaL_pushresult(&out);
  lua_pushlstring(L, text + at, size - at);
  return 2;
}

static int32_t read_character(lua_State *L, const char *text, size_t size, size_t *at) {
  int32_t character;
  utf8proc_ssize_t count = utf8proc_iterate((const uint8_t *)text + *at, (utf8proc_ssize_t)(size - *at), &character);
  luaL_argcheck(L, count > 0, 1, "not UTF-8");
  *at += (size_t)count;
  return character;
}

static void add_character(luaL_Buffer *out, int32_t character) {
  uint8_t *room = (uint8_t *)luaL_prepbuffsize(out, LONGEST_CHARACTER);
  size_t count = (size_t)utf8proc_encode_char(character, room);
  luaL_addsize(out, count);
}

/* lower(text): each character by itself, so a final sigma is like any other. */
int ty_text_lower(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  for (size_t at = 0, turn = 0; at < size; turn++) {
    ty_watch_turn(L, turn);
    int32_t character = read_character(L, text, size, &at);
    add_character(&out, utf8proc_tolower(character));
    if (character == CAPITAL_I_WITH_DOT) add_character(&out, DOT_ABOVE);
  }
  luaL_pushresult(&out);
  return 1;
}

/* Gives the count, and writes the characters unless `out` is NULL. */
static size_t decompose(lua_State *L, const char *text, size_t size, utf8proc_option_t options, int32_t *out) {
  size_t count = 0;
  int32_t unused[LONGEST_DECOMPOSITION];
  for (size_t at = 0, turn = 0; at < size; turn++) {
    ty_watch_turn(L, turn);
    int32_t character = read_character(L, text, size, &at);
    count +=
        (size_t)utf8proc_decompose_char(character, out ? out + count : unused, LONGEST_DECOMPOSITION, options, NULL);
  }
  return count;
}

typedef struct mark {
  int32_t combining_class, character;
  size_t position;
} mark;

static int32_t class_of(int32_t character) { return utf8proc_get_property(character)->combining_class; }

static int compare_marks(const void *left, const void *right) {
  const mark *a = left, *b = right;
  if (a->combining_class != b->combining_class) return a->combining_class - b->combining_class;
  return (a->position > b->position) - (a->position < b->position);
}

static void sort_run(lua_State *L, int32_t *run, size_t count) {
  mark *marks = lua_newuserdata(L, count * sizeof *marks);
  for (size_t i = 0; i < count; i++) marks[i] = (mark){class_of(run[i]), run[i], i};
  qsort(marks, count, sizeof *marks, compare_marks);
  for (size_t i = 0; i < count; i++) run[i] = marks[i].character;
  lua_pop(L, 1);
}

/* utf8proc_map would do this too, but in time quadratic in the length of a run of marks. */
static void order_marks(lua_State *L, int32_t *characters, size_t count) {
  for (size_t start = 0, end = 0; start < count; start = ++end) {
    while (end < count && class_of(characters[end]) != 0) end++;
    if (end - start > 1) sort_run(L, characters + start, end - start);
  }
}

/* normalize(text, form) */
int ty_text_normalize(lua_State *L) {
  enum { COMPOSED = 1, COMPATIBLE = 2 };
  static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC", NULL};
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  int form = luaL_checkoption(L, 2, NULL, forms);
  utf8proc_option_t options = UTF8PROC_STABLE | (form & COMPOSED ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                              (form & COMPATIBLE ? UTF8PROC_COMPAT : 0);
  size_t count = decompose(L, text, size, options, NULL);
  int32_t *characters = lua_newuserdata(L, (count + 1) * sizeof *characters);
  decompose(L, text, size, options, characters);
  order_marks(L, characters, count);
  size = (size_t)utf8proc_reencode(characters, (utf8proc_ssize_t)count, options); /* composes, in place */
  lua_pushlstring(L, (const char *)characters, size);
  return 1;
}
