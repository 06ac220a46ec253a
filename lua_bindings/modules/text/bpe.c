/* Byte-pair encoding. A word starts as its characters; the neighbours with the earliest merge are joined, leftmost
 * first, until none can be. A heap of candidates keeps that to n log n. */
#include "text.h"

#include <string.h>

#define VOCABULARY lua_upvalueindex(1)
#define MODEL lua_upvalueindex(2)
#define PREFIX lua_upvalueindex(3)
#define SUFFIX lua_upvalueindex(4)

enum { WORDS = 1, IDS };
enum { NONE = -1, SHORT_WORD = 128, LONGEST_WORD = INT32_MAX / 4 };

typedef struct merge {
  int32_t left, right, result;
  uint32_t rank; /* from 1; 0 in an empty slot */
} merge;

typedef struct model {
  int32_t unknown_id;
  bool fuses_unknown, prefers_whole_words, has_affixes;
  int32_t byte_ids[256]; /* to fall back on */
  size_t mask;
  merge merges[]; /* open addressing, at most half full */
} model;

typedef struct symbol {
  int32_t id, previous, next;
} symbol;

/* A candidate is a rank above the position of its left symbol. Each merge takes one and adds at most two. */
typedef struct word {
  symbol *symbols;
  int32_t count;
  uint64_t *heap;
  size_t candidates;
} word;

static merge *slot_of(model *m, int32_t left, int32_t right) {
  uint64_t hash = ((uint64_t)(uint32_t)left << 32 | (uint32_t)right) * 0x9e3779b97f4a7c15;
  for (size_t i = hash >> 32 ^ hash >> 13;; i++) {
    merge *slot = &m->merges[i & m->mask];
    if (!slot->rank || (slot->left == left && slot->right == right)) return slot;
  }
}

static const merge *merge_at(model *m, const word *w, int32_t at) {
  if (at == NONE || w->symbols[at].id == NONE || w->symbols[at].next == w->count) return NULL;
  const merge *found = slot_of(m, w->symbols[at].id, w->symbols[w->symbols[at].next].id);
  return found->rank ? found : NULL;
}

static void offer(model *m, word *w, int32_t at) {
  const merge *found = merge_at(m, w, at);
  if (!found) return;
  uint64_t candidate = (uint64_t)found->rank << 32 | (uint32_t)at;
  size_t i = w->candidates++;
  for (; i > 0 && w->heap[(i - 1) / 2] > candidate; i = (i - 1) / 2) w->heap[i] = w->heap[(i - 1) / 2];
  w->heap[i] = candidate;
}

static uint64_t take_earliest(word *w) {
  uint64_t earliest = w->heap[0], last = w->heap[--w->candidates];
  size_t i = 0;
  for (size_t child = 1; child < w->candidates; i = child, child = 2 * i + 1) {
    child += child + 1 < w->candidates && w->heap[child + 1] < w->heap[child];
    if (last <= w->heap[child]) break;
    w->heap[i] = w->heap[child];
  }
  w->heap[i] = last;
  return earliest;
}

static void merge_all(lua_State *L, model *m, word *w) {
  for (int32_t at = 0; at < w->count; at++) offer(m, w, at), ty_watch_turn(L, (size_t)at + 1);
  for (size_t turn = 1; w->candidates > 0; turn++) {
    ty_watch_turn(L, turn);
    uint64_t candidate = take_earliest(w);
    int32_t at = (int32_t)(candidate & INT32_MAX);
    const merge *found = merge_at(m, w, at);
    if (!found || found->rank != candidate >> 32) continue; /* one of the two has been merged since */
    symbol *left = &w->symbols[at], *right = &w->symbols[left->next];
    left->id = found->result, left->next = right->next, right->id = NONE;
    if (left->next < w->count) w->symbols[left->next].previous = at;
    offer(m, w, left->previous);
    offer(m, w, at);
  }
}

static void add_symbol(word *w, int32_t id) {
  w->symbols[w->count] = (symbol){id, w->count - 1, w->count + 1};
  w->count++;
}

static int32_t id_of_character(lua_State *L, const model *m, const char *text, size_t size, size_t at, size_t end) {
  bool has_prefix = m->has_affixes && at > 0, has_suffix = m->has_affixes && end == size;
  if (has_prefix) lua_pushvalue(L, PREFIX);
  lua_pushlstring(L, text + at, end - at);
  if (has_suffix) lua_pushvalue(L, SUFFIX);
  lua_concat(L, 1 + has_prefix + has_suffix);
  return ty_text_take_id(L, VOCABULARY);
}

static bool add_bytes(const model *m, word *w, const char *bytes, size_t size) {
  for (size_t i = 0; i < size; i++)
    if (m->byte_ids[(uint8_t)bytes[i]] == NONE) return false;
  for (size_t i = 0; i < size; i++) add_symbol(w, m->byte_ids[(uint8_t)bytes[i]]);
  return true;
}

/* Without an unknown token, a character that the vocabulary lacks is dropped. */
static void add_characters(lua_State *L, const model *m, word *w, const char *text, size_t size) {
  bool follows_unknown = false;
  for (size_t at = 0, turn = 1, end; at < size; at = end, turn++) {
    ty_watch_turn(L, turn);
    end = ty_text_next(text, size, at);
    int32_t id = id_of_character(L, m, text, size, at, end);
    if (id != NONE) add_symbol(w, id);
    bool is_unknown = id == NONE && !add_bytes(m, w, text + at, end - at);
    if (is_unknown && m->unknown_id != NONE && !(follows_unknown && m->fuses_unknown)) add_symbol(w, m->unknown_id);
    follows_unknown = is_unknown;
  }
}

/* Of the word on top of the stack. May leave its working memory above that. */
static void add_word(lua_State *L, model *m, lua_Integer *count) {
  size_t size;
  const char *text = lua_tolstring(L, -1, &size);
  symbol symbols[SHORT_WORD];
  uint64_t heap[2 * SHORT_WORD];
  word w = {.symbols = symbols, .heap = heap};
  luaL_argcheck(L, size <= LONGEST_WORD, WORDS, "a word is too long");
  int32_t whole = m->prefers_whole_words ? (lua_pushvalue(L, -1), ty_text_take_id(L, VOCABULARY)) : NONE;
  if (size > SHORT_WORD) {
    w.symbols = lua_newuserdata(L, size * sizeof *w.symbols);
    w.heap = lua_newuserdata(L, 2 * size * sizeof *w.heap);
  }
  if (whole != NONE) add_symbol(&w, whole);
  else add_characters(L, m, &w, text, size);
  merge_all(L, m, &w);
  for (int32_t at = 0; at < w.count; at = w.symbols[at].next) {
    lua_pushinteger(L, w.symbols[at].id);
    ty_text_append(L, IDS, count);
  }
}

/* encode(words, ids): appends to the ids. */
static int encode(lua_State *L) {
  luaL_checktype(L, WORDS, LUA_TTABLE);
  luaL_checktype(L, IDS, LUA_TTABLE);
  lua_Integer count = (lua_Integer)lua_rawlen(L, IDS);
  for (lua_Integer i = 1; lua_rawgeti(L, WORDS, i) == LUA_TSTRING; i++, lua_settop(L, IDS))
    add_word(L, lua_touserdata(L, MODEL), &count);
  return 0;
}

static int32_t id_at(lua_State *L, int list, size_t position) {
  lua_pushinteger(L, (lua_Integer)position);
  return ty_text_take_id(L, list);
}

/* bpe(vocabulary, merges, byte_ids, prefix, suffix, unknown_id, fuses_unknown, prefers_whole_words): the function
 * `encode`. The merges are a flat list of ids: left, right, result, left, ... */
int ty_text_bpe(lua_State *L) {
  enum { TOKENS = 1, MERGES, BYTE_IDS, BEFORE, AFTER, UNKNOWN_ID, FUSES, PREFERS_WHOLE };
  for (int i = TOKENS; i <= AFTER; i++) luaL_checktype(L, i, i < BEFORE ? LUA_TTABLE : LUA_TSTRING);
  size_t count = lua_rawlen(L, MERGES) / 3, slots = 1;
  luaL_argcheck(L, count < INT32_MAX, MERGES, "too long a list");
  while (slots <= 2 * count) slots *= 2;
  lua_settop(L, PREFERS_WHOLE);
  lua_pushvalue(L, TOKENS);
  model *m = lua_newuserdata(L, sizeof *m + slots * sizeof(merge));
  *m = (model){.unknown_id = (int32_t)luaL_optinteger(L, UNKNOWN_ID, NONE),
               .fuses_unknown = lua_toboolean(L, FUSES),
               .prefers_whole_words = lua_toboolean(L, PREFERS_WHOLE),
               .has_affixes = lua_rawlen(L, BEFORE) + lua_rawlen(L, AFTER) > 0,
               .mask = slots - 1};
  memset(m->merges, 0, slots * sizeof(merge));
  for (size_t byte = 0; byte < 256; byte++) m->byte_ids[byte] = id_at(L, BYTE_IDS, byte);
  for (size_t i = 0; i < count; i++) {
    merge rule = {id_at(L, MERGES, 3 * i + 1), id_at(L, MERGES, 3 * i + 2), id_at(L, MERGES, 3 * i + 3),
                  (uint32_t)i + 1};
    *slot_of(m, rule.left, rule.right) = rule;
  }
  lua_pushvalue(L, BEFORE);
  lua_pushvalue(L, AFTER);
  lua_pushcclosure(L, encode, 4);
  return 1;
}
