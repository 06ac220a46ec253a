/* tycho_text: the inner loops of tokenizers, which tycho/text/ puts together. All memory belongs to a userdata, so
 * any call may raise. Text must be valid UTF-8, which `repair` makes it. */
#pragma once

#include "host_limits.h"

#include <stdbool.h>

int ty_text_repair(lua_State *L);
int ty_text_normalize(lua_State *L);
int ty_text_lower(lua_State *L);

void ty_text_prepare_regexes(lua_State *L);
int ty_text_regex(lua_State *L);
int ty_text_split(lua_State *L);
int ty_text_replace(lua_State *L);

int ty_text_bpe(lua_State *L);
int ty_text_word_piece(lua_State *L);

static inline bool ty_text_continues(char byte) { return (byte & 0xc0) == 0x80; }

/* Where the character that starts at `at` ends. */
static inline size_t ty_text_next(const char *text, size_t size, size_t at) {
  do at++;
  while (at < size && ty_text_continues(text[at]));
  return at;
}

/* Pops a value onto the end of a list. */
static inline void ty_text_append(lua_State *L, int list, lua_Integer *length) {
  lua_rawseti(L, list, ++*length);
  ty_watch_turn(L, (size_t)*length);
}

/* Pops a token and gives its id, or -1. */
static inline int32_t ty_text_take_id(lua_State *L, int vocabulary) {
  int32_t id = lua_rawget(L, vocabulary) == LUA_TNUMBER ? (int32_t)lua_tointeger(L, -1) : -1;
  lua_pop(L, 1);
  return id;
}
