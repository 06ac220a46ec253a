/* WordPiece: a word is the longest token that it starts with, then the longest that continues it, and so on. */
#include "text.h"

#define STARTS lua_upvalueindex(1)
#define CONTINUATIONS lua_upvalueindex(2)
#define UNKNOWN_ID lua_upvalueindex(3)
#define MOST_CHARACTERS lua_upvalueindex(4)
#define LONGEST_TOKEN lua_upvalueindex(5)

enum { WORDS = 1, IDS };

/* Moves *at past the token and gives its id, or gives -1. */
static int32_t take_longest(lua_State *L, const char *word, size_t size, size_t *at, size_t *tries) {
  size_t longest = (size_t)lua_tointeger(L, LONGEST_TOKEN);
  for (size_t end = size - *at > longest ? *at + longest : size; end > *at; end--) {
    if (ty_text_continues(word[end])) continue;
    ty_watch_turn(L, ++*tries);
    lua_pushlstring(L, word + *at, end - *at);
    int32_t id = ty_text_take_id(L, *at == 0 ? STARTS : CONTINUATIONS);
    if (id >= 0) return *at = end, id;
  }
  return -1;
}

static bool add_pieces(lua_State *L, const char *word, size_t size, lua_Integer *count, size_t *tries) {
  lua_Integer characters = 0;
  for (size_t i = 0; i < size; i++) characters += !ty_text_continues(word[i]);
  if (characters > lua_tointeger(L, MOST_CHARACTERS)) return false;
  for (size_t at = 0; at < size;) {
    int32_t id = take_longest(L, word, size, &at, tries);
    if (id < 0) return false;
    lua_pushinteger(L, id);
    ty_text_append(L, IDS, count);
  }
  return true;
}

/* encode(words, ids): appends to the ids. A word with any part unknown is one unknown token. */
static int encode(lua_State *L) {
  luaL_checktype(L, WORDS, LUA_TTABLE);
  luaL_checktype(L, IDS, LUA_TTABLE);
  lua_Integer count = (lua_Integer)lua_rawlen(L, IDS);
  size_t tries = 0;
  for (lua_Integer i = 1; lua_rawgeti(L, WORDS, i) == LUA_TSTRING; i++, lua_pop(L, 1)) {
    size_t size;
    const char *word = lua_tolstring(L, -1, &size);
    lua_Integer before = count;
    if (add_pieces(L, word, size, &count, &tries)) continue;
    for (; count > before; count--) {
      lua_pushnil(L);
      lua_rawseti(L, IDS, count);
    }
    lua_pushvalue(L, UNKNOWN_ID);
    ty_text_append(L, IDS, &count);
  }
  return 0;
}

/* word_piece(starts, continuations, unknown_id, most_characters, longest_token): the function `encode`. The two tables
 * give ids by token, the second without the tokens' prefix. */
int ty_text_word_piece(lua_State *L) {
  for (int i = 1; i <= 5; i++) luaL_checktype(L, i, i <= 2 ? LUA_TTABLE : LUA_TNUMBER);
  lua_settop(L, 5);
  lua_pushcclosure(L, encode, 5);
  return 1;
}
