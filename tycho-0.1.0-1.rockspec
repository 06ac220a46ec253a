rockspec_format = "3.0"
package = "tycho"
version = "0.1.0-1"
source = { url = "file://tycho-0.1.0.tar.gz" } -- from scripts/tarball; `luarocks make` does not read it
description = { summary = "A tensor engine that applications embed and script in Lua" }
supported_platforms = { "linux" }
dependencies = { "lua >= 5.1" } -- LuaJIT counts as 5.1; scripts/build refuses a Lua that Tycho is not for

-- The whole installation stays in the rock's folder, for C programs. LuaRocks deploys the Lua package, and with it
-- the engine and its GPU plug-in, which the package finds beside itself.
build = {
  type = "command",
  build_command = "TYCHO_LUA='$(LUA)' scripts/build release shipped",
  install_command = [[
    TYCHO_LUA='$(LUA)' DESTDIR= scripts/install '$(PREFIX)/c' && cd '$(PREFIX)/c' &&
    mv share/lua/*/tycho '$(LUADIR)' && mv lib/lua/*/*.so '$(LIBDIR)' &&
    find lib '(' -name libtycho.so.0 -o -name libtycho_cuda.so ')' -exec cp '{}' '$(LIBDIR)' ';']],
  copy_directories = { "docs", "samples" },
}
