/* The libraries behind JSON, tokenizers and images keep to the limit on Lua's memory, and to the deadline. */
#include "host.h"

static size_t largest_block;

static void *allocate_small(void *context, void *block, size_t old_size, size_t size) {
  (void)context, (void)old_size;
  if (size) return size > largest_block ? NULL : realloc(block, size);
  free(block);
  return NULL;
}

static void limit_blocks(lua_State *L, size_t largest) {
  largest_block = largest;
  lua_setallocf(L, allocate_small, NULL);
}

SPEC("JSON is refused before it is parsed if Lua has no room for the parser") {
  lua_State *L = open_state(rt, true);
  assert_runs(L, "json = require 'tycho.json' text = '[' .. ('{},'):rep(20000) .. '0]'");
  limit_blocks(L, 1 << 20);
  assert_raises(L, "not enough memory", "json.decode(text)");
  limit_blocks(L, 1 << 24);
  assert_runs(L, "assert(#json.decode(text) == 20001)");
  lua_close(L);
}

SPEC("a picture is decoded in Lua's memory") {
  lua_State *L = open_state(rt, false);
  assert_runs(L, "image = require 'tycho.image'"
                 "png = require('tycho_image').encode_png(('x'):rep(400 * 1000), 400, 250, 4)");
  limit_blocks(L, 200 << 10); /* enough for the result */
  assert_raises(L, "not enough memory", "image.decode(png, { channels = 1 })");
  limit_blocks(L, 1 << 20);
  assert_runs(L, "assert(image.decode(png, { channels = 1 }).size == 400 * 250)");
  lua_close(L);
}

SPEC("a pattern is compiled in Lua's memory") {
  lua_State *L = open_state(rt, true);
  assert_runs(L, "regex, pattern = require('tycho_text').regex, ('[ab]'):rep(1000)");
  limit_blocks(L, 16 << 10);
  assert_raises(L, "not enough memory", "regex(pattern)");
  assert_runs(L, "assert(regex 'a')");
  lua_close(L);
}

SPEC("JSON, tokenizers and pictures stop at the deadline") {
  lua_State *L = open_state(rt, false);
  assert_runs(L, "json, image = require 'tycho.json', require 'tycho.image'"
                 "png = require('tycho_image').encode_png('x', 1, 1, 1)"
                 "tokenizer = require('tycho.text').load { ['tokenizer.json'] = [[{"
                 "  \"pre_tokenizer\": {\"type\": \"Split\", \"pattern\": {\"Regex\": \"(a|aa){1,9}b\"}, \"behavior\": "
                 "\"Removed\"},"
                 "  \"model\": {\"vocab\": {\"a\": 0}, \"merges\": []}}]] }");
  ty_runtime_set_deadline(rt, ty_now() + 0.01);
  assert_raises(L, "deadline exceeded", "tokenizer:encode(('a'):rep(1 << 20) .. ' b')");
  assert_raises(L, "deadline exceeded", "json.decode '[]'");
  assert_raises(L, "deadline exceeded", "image.decode(png)");
  ty_runtime_set_deadline(rt, INFINITY);
  assert_runs(L, "assert(#tokenizer:encode 'aa' == 2)");
  lua_close(L);
}
