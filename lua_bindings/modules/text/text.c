#include "text.h"

__attribute__((visibility("default"))) int luaopen_tycho_text(lua_State *L);

int luaopen_tycho_text(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"repair", ty_text_repair}, {"normalize", ty_text_normalize},   {"lower", ty_text_lower},
      {"regex", ty_text_regex},   {"split", ty_text_split},           {"replace", ty_text_replace},
      {"bpe", ty_text_bpe},       {"word_piece", ty_text_word_piece}, {NULL, NULL}};
  ty_text_prepare_regexes(L);
  luaL_newlib(L, functions);
  return 1;
}
