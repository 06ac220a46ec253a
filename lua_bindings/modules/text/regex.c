/* Splitting and replacing by regular expression. A text is checked at its first match only, or that would be quadratic.
 */
#include "text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define REGEX_TYPE "tycho.regex"

/* A pattern from a file may backtrack without end, and PCRE2's own limit starts afresh at each position. So such a
 * pattern calls back at every step, and a call of split or replace has this many steps in all. */
enum { FREE_STEPS = 1 << 24, STEPS_FOR_A_BYTE = 1 << 10, STEPS_BETWEEN_LOOKS = 1 << 14 };

/* Lua may free a userdata without finalizing it. So patterns are on a ring, whose head frees what is left on it when
 * the state closes. */
typedef struct regex {
  struct regex *previous, *next;
  pcre2_code *code;
  pcre2_match_data *match;
  pcre2_match_context *context;
  void *machine_code; /* stands for it in Lua's heap */
  ty_lua_heap heap;
} regex;

/* The userdata. */
typedef struct holder {
  regex *pattern;
  const regex *head; /* has no `next` once it has freed the rest */
} holder;

typedef struct effort {
  const ty_watch *watch;
  const char *stopped;
  size_t steps, most, next_look, position;
} effort;

static effort begin_effort(lua_State *L) {
  ty_watch_turn(L, 0);
  return (effort){.watch = ty_watch_of(L), .most = FREE_STEPS, .next_look = STEPS_BETWEEN_LOOKS};
}

static void allow_for_text(effort *e, size_t size) { e->most += size * STEPS_FOR_A_BYTE, e->position = 0; }

/* One step may pass over much of the text, and counts for as much. */
static int take_step(pcre2_callout_block *at, void *context) {
  effort *e = context;
  size_t now = at->current_position;
  e->steps += 1 + (now > e->position ? now - e->position : 0);
  e->position = now;
  if (e->steps < e->next_look) return 0;
  e->next_look = e->steps + STEPS_BETWEEN_LOOKS;
  e->stopped = ty_watch_ask(e->watch);
  return e->stopped || e->steps > e->most ? PCRE2_ERROR_MATCHLIMIT : 0;
}

/* Just before each match, since a finalizer may have used the pattern. */
static pcre2_match_context *counting(const regex *r, effort *e) {
  pcre2_set_callout(r->context, take_step, e);
  return r->context;
}

static void free_regex(regex *r) {
  ty_lua_heap heap = r->heap;
  r->previous->next = r->next, r->next->previous = r->previous;
  pcre2_match_context_free(r->context);
  pcre2_match_data_free(r->match);
  pcre2_code_free(r->code);
  ty_lua_heap_resize(&heap, r->machine_code, 0);
  ty_lua_heap_resize(&heap, r, 0);
}

static int release(lua_State *L) {
  holder *h = lua_touserdata(L, 1);
  if (h->pattern && h->head->next) free_regex(h->pattern);
  h->pattern = NULL;
  return 0;
}

static int release_all(lua_State *L) {
  regex *head = lua_touserdata(L, 1);
  while (head->next != head) free_regex(head->next);
  head->next = NULL;
  return 0;
}

/* The metatable is also the registry's way to the head. */
void ty_text_prepare_regexes(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, REGEX_TYPE) == LUA_TNIL) {
    lua_newtable(L);
    lua_pushcfunction(L, release), lua_setfield(L, -2, "__gc");
    lua_pushboolean(L, false), lua_setfield(L, -2, "__metatable");
    regex *head = lua_newuserdata(L, sizeof *head);
    *head = (regex){.previous = head, .next = head};
    lua_newtable(L);
    lua_pushcfunction(L, release_all), lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_setfield(L, -2, "head");
    lua_setfield(L, LUA_REGISTRYINDEX, REGEX_TYPE);
  }
  lua_pop(L, 1);
}

static regex *push_regex(lua_State *L) {
  holder *h = lua_newuserdata(L, sizeof *h);
  luaL_getmetatable(L, REGEX_TYPE);
  lua_getfield(L, -1, "head");
  regex *head = lua_touserdata(L, -1);
  *h = (holder){.head = head};
  lua_pop(L, 1);
  lua_setmetatable(L, -2);
  if (!head->next) luaL_error(L, "tycho has been closed"), __builtin_unreachable();
  ty_lua_heap heap = ty_lua_heap_of(L);
  regex *r = h->pattern = ty_lua_heap_reserve(L, &heap, sizeof *r);
  *r = (regex){head, head->next, .heap = heap};
  r->next->previous = r, head->next = r;
  return r;
}

/* A finalizer can get hold of one that has been finalized, even in the middle of a function. */
static const regex *check_regex(lua_State *L) {
  const holder *h = luaL_checkudata(L, 1, REGEX_TYPE);
  luaL_argcheck(L, h->pattern && h->head->next, 1, "the pattern has been collected");
  return h->pattern;
}

static const char *push_problem(lua_State *L, int code) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(code, message, sizeof message);
  return lua_pushstring(L, (const char *)message);
}

static int give_up(lua_State *L, const effort *e, int code) {
  if (e->stopped) return luaL_error(L, "%s", e->stopped);
  if (code == PCRE2_ERROR_NOMEMORY) return luaL_error(L, "not enough memory");
  return luaL_error(L, "the tokenizer's pattern cannot be matched on this text: %s", push_problem(L, code));
}

static void *allocate(size_t size, void *heap) { return ty_lua_heap_resize(heap, NULL, size); }
static void take_back(void *block, void *heap) { ty_lua_heap_resize(heap, block, 0); }

/* Gives 0 or PCRE2's error. */
static int compile(regex *r, PCRE2_SPTR pattern, size_t size, uint32_t options) {
  size_t place;
  int problem = PCRE2_ERROR_HEAP_FAILED;
  pcre2_general_context *memory = pcre2_general_context_create(allocate, take_back, &r->heap);
  pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
  if (context) r->code = pcre2_compile(pattern, size, options, &problem, &place, context);
  if (r->code) r->match = pcre2_match_data_create_from_pattern(r->code, memory);
  if (r->match) r->context = pcre2_match_context_create(memory);
  pcre2_compile_context_free(context);
  pcre2_general_context_free(memory);
  return r->context ? 0 : r->code ? PCRE2_ERROR_HEAP_FAILED : problem;
}

/* Where this fails, PCRE2 interprets the pattern. */
static void make_machine_code(lua_State *L, regex *r) {
  size_t size = 0;
  pcre2_jit_compile(r->code, PCRE2_JIT_COMPLETE);
  pcre2_pattern_info(r->code, PCRE2_INFO_JITSIZE, &size);
  if (size) r->machine_code = ty_lua_heap_reserve(L, &r->heap, size);
}

/* regex(pattern, is_linear): the compiled pattern, or nil and what is wrong. One that is known to take time in
 * proportion to the text is not counted, which is faster. */
int ty_text_regex(lua_State *L) {
  size_t size;
  PCRE2_SPTR pattern = (PCRE2_SPTR)luaL_checklstring(L, 1, &size);
  uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  if (!lua_toboolean(L, 2)) options |= PCRE2_AUTO_CALLOUT;
  ty_watch_turn(L, 0);
  regex *r = push_regex(L);
  int problem = compile(r, pattern, size, options);
  if (problem == PCRE2_ERROR_HEAP_FAILED) return luaL_error(L, "not enough memory");
  if (!problem) return make_machine_code(L, r), 1;
  lua_pushnil(L);
  push_problem(L, problem);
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
  effort effort;
  size_t matches;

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

static void split_text(splitter *s, const char *text, size_t size) {
  s->text = text, s->start = s->end = 0;
  allow_for_text(&s->effort, size);
  for (uint32_t options = 0;; options = PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART) {
    ty_watch_turn(s->L, ++s->matches);
    const regex *r = check_regex(s->L);
    const size_t *found = pcre2_get_ovector_pointer(r->match);
    int result = pcre2_match(r->code, (PCRE2_SPTR)text, size, s->end, options, r->match, counting(r, &s->effort));
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) give_up(s->L, &s->effort, result);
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
  check_regex(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  splitter s = {.L = L, .behavior = luaL_checkoption(L, 3, NULL, behaviors), .is_inverted = lua_toboolean(L, 4)};
  s.effort = begin_effort(L);
  lua_newtable(L);
  s.list = lua_gettop(L);
  for (lua_Integer i = 1; lua_rawgeti(L, 2, i) == LUA_TSTRING; i++, lua_pop(L, 1)) {
    size_t size;
    const char *text = lua_tolstring(L, -1, &size);
    split_text(&s, text, size);
  }
  lua_pop(L, 1);
  return 1;
}

/* replace(regex, text, replacement): in the replacement, $0 is the match and $$ a dollar sign. */
int ty_text_replace(lua_State *L) {
  const uint32_t options = PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH;
  size_t size, replacement_size;
  PCRE2_SPTR text = (PCRE2_SPTR)luaL_checklstring(L, 2, &size);
  PCRE2_SPTR replacement = (PCRE2_SPTR)luaL_checklstring(L, 3, &replacement_size);
  effort e = begin_effort(L);
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  size_t room = size + 1; /* an attempt that overflows says how much it needs */
  int result = PCRE2_ERROR_NOMEMORY;
  for (int attempt = 0; attempt < 2 && result == PCRE2_ERROR_NOMEMORY; attempt++) {
    PCRE2_UCHAR *bytes = (PCRE2_UCHAR *)luaL_prepbuffsize(&out, room);
    const regex *r = check_regex(L);
    allow_for_text(&e, size);
    result = pcre2_substitute(r->code, text, size, 0, options, r->match, counting(r, &e), replacement, replacement_size,
                              bytes, &room);
  }
  if (result < 0) return give_up(L, &e, result);
  luaL_pushresultsize(&out, room);
  return 1;
}
