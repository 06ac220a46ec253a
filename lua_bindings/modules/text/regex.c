/* Splitting and replacing by regular expression. The text is not checked again at each match, which would be quadratic.
 */
#include "text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define REGEX_TYPE "tycho.regex"

typedef struct regex {
  pcre2_code *code;
  pcre2_match_data *match;
} regex;

static int release(lua_State *L) {
  regex *r = luaL_checkudata(L, 1, REGEX_TYPE);
  pcre2_match_data_free(r->match);
  pcre2_code_free(r->code);
  *r = (regex){0};
  return 0;
}

static const char *push_problem(lua_State *L, int code) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(code, message, sizeof message);
  return lua_pushstring(L, (const char *)message);
}

static int give_up(lua_State *L, int code) {
  return luaL_error(L, "the tokenizer's pattern cannot be matched on this text: %s", push_problem(L, code));
}

/* regex(pattern): the compiled pattern, or nil and what is wrong. */
int ty_text_regex(lua_State *L) {
  size_t size, place;
  int problem;
  PCRE2_SPTR pattern = (PCRE2_SPTR)luaL_checklstring(L, 1, &size);
  regex *r = lua_newuserdata(L, sizeof *r);
  *r = (regex){0};
  if (luaL_newmetatable(L, REGEX_TYPE)) {
    lua_pushcfunction(L, release);
    lua_setfield(L, -2, "__gc");
  }
  lua_setmetatable(L, -2);
  r->code = pcre2_compile(pattern, size, PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &problem,
                          &place, NULL);
  if (r->code) r->match = pcre2_match_data_create_from_pattern(r->code, NULL);
  if (r->match) {
    pcre2_jit_compile(r->code, PCRE2_JIT_COMPLETE); /* where this fails, PCRE2 interprets the pattern */
    return 1;
  }
  lua_pushnil(L);
  push_problem(L, r->code ? PCRE2_ERROR_NOMEMORY : problem);
  return 2;
}

typedef enum behavior { REMOVED, ISOLATED, CONTIGUOUS, MERGED_WITH_PREVIOUS, MERGED_WITH_NEXT } behavior;

/* A text is a row of spans, each a delimiter or not. A piece is one span, or several that the behavior joins. */
typedef struct splitter {
  lua_State *L;
  behavior behavior;
  bool is_inverted;
  int list;
  lua_Integer count;

  const char *text;
  size_t start, end; /* of the piece so far */
  bool ends_in_delimiter;
} splitter;

static bool joins(behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  if (left_is_delimiter == right_is_delimiter) return behavior == CONTIGUOUS;
  return behavior == (right_is_delimiter ? MERGED_WITH_PREVIOUS : MERGED_WITH_NEXT);
}

static void end_piece(splitter *s) {
  if (s->end > s->start && !(s->behavior == REMOVED && s->ends_in_delimiter)) {
    lua_pushlstring(s->L, s->text + s->start, s->end - s->start);
    ty_text_append(s->L, s->list, &s->count);
  }
  s->start = s->end;
}

static void add_span(splitter *s, size_t end, bool is_match) {
  bool is_delimiter = is_match != s->is_inverted;
  if (!joins(s->behavior, s->ends_in_delimiter, is_delimiter)) end_piece(s);
  s->end = end, s->ends_in_delimiter = is_delimiter;
}

static void split_text(splitter *s, const regex *r, const char *text, size_t size) {
  const size_t *found = pcre2_get_ovector_pointer(r->match);
  s->text = text, s->start = s->end = 0;
  for (uint32_t options = PCRE2_NO_UTF_CHECK;; options |= PCRE2_NOTEMPTY_ATSTART) {
    int result = pcre2_match(r->code, (PCRE2_SPTR)text, size, s->end, options, r->match, NULL);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) give_up(s->L, result);
    size_t start = found[0], end = found[1]; /* a finalizer may use this pattern while a piece is made */
    if (start > s->end) add_span(s, start, false);
    add_span(s, end, true);
  }
  if (s->end < size) add_span(s, size, false);
  end_piece(s);
}

/* split(regex, texts, behavior, invert): the pieces of all the texts, in one list. None is empty. */
int ty_text_split(lua_State *L) {
  static const char *const behaviors[] = {"Removed",        "Isolated", "Contiguous", "MergedWithPrevious",
                                          "MergedWithNext", NULL};
  const regex *r = luaL_checkudata(L, 1, REGEX_TYPE);
  luaL_checktype(L, 2, LUA_TTABLE);
  splitter s = {.L = L, .behavior = luaL_checkoption(L, 3, NULL, behaviors), .is_inverted = lua_toboolean(L, 4)};
  lua_newtable(L);
  s.list = lua_gettop(L);
  for (lua_Integer i = 1; lua_rawgeti(L, 2, i) == LUA_TSTRING; i++, lua_pop(L, 1)) {
    size_t size;
    const char *text = lua_tolstring(L, -1, &size);
    split_text(&s, r, text, size);
  }
  lua_pop(L, 1);
  return 1;
}

/* replace(regex, text, replacement): in the replacement, $0 is the match and $$ a dollar sign. */
int ty_text_replace(lua_State *L) {
  const uint32_t options = PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_NO_UTF_CHECK;
  const regex *r = luaL_checkudata(L, 1, REGEX_TYPE);
  size_t size, replacement_size;
  PCRE2_SPTR text = (PCRE2_SPTR)luaL_checklstring(L, 2, &size);
  PCRE2_SPTR replacement = (PCRE2_SPTR)luaL_checklstring(L, 3, &replacement_size);
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  size_t room = size + 1; /* an attempt that overflows says how much it needs */
  int result = PCRE2_ERROR_NOMEMORY;
  for (int attempt = 0; attempt < 2 && result == PCRE2_ERROR_NOMEMORY; attempt++) {
    PCRE2_UCHAR *bytes = (PCRE2_UCHAR *)luaL_prepbuffsize(&out, room);
    result =
        pcre2_substitute(r->code, text, size, 0, options, r->match, NULL, replacement, replacement_size, bytes, &room);
  }
  if (result < 0) return give_up(L, result);
  luaL_pushresultsize(&out, room);
  return 1;
}
