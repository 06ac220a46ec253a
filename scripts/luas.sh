# shellcheck disable=SC2034 # the scripts that source this read its variables
# TYCHO_LUA picks the Lua that the binding is for: 5.4, which is the default, luajit, 5.5,
# or the path of one's interpreter. This sets lua_program, and lua_version as it is in the names of Lua's folders.
lua_home=${XDG_CACHE_HOME:-$HOME/.cache}/tycho/lua-5.5
lua_name=${TYCHO_LUA:-5.4}
if [[ $lua_name == */* ]]; then
  lua_name=$("$TYCHO_LUA" -e 'print(jit and "luajit" or _VERSION:sub(5))')
  lua_home=$(dirname "$(dirname "$TYCHO_LUA")")
fi
case $lua_name in
  5.4) lua_version=5.4 lua_program=lua5.4 ;;
  luajit) lua_version=5.1 lua_program=luajit ;;
  5.5) lua_version=5.5 lua_program=$lua_home/bin/lua ;;
  *) echo "Tycho is for Lua 5.4, luajit or 5.5, not $lua_name." >&2; exit 2 ;;
esac
[[ ${TYCHO_LUA:-} != */* ]] || lua_program=$TYCHO_LUA

# Where the binding is, under build/CONFIGURATION. All Luas share the engine that is at the top.
if [ "$lua_name" = 5.4 ]; then lua_folder=.; else lua_folder=lua/$lua_version; fi

# Installs that Lua if it is missing, and sets lua_cflags and lua_libs. Debian has no 5.5, so it comes from conda-forge.
need_lua() {
  local module=lua5.4
  if [ "$lua_name" = 5.5 ]; then
    [ -x "$lua_program" ] || micromamba create -q -y -p "$lua_home" --override-channels -c conda-forge lua=5.5 >&2
    lua_cflags=-I$lua_home/include lua_libs="-L$lua_home/lib -Wl,-rpath,$lua_home/lib -llua"
    return
  elif [ "$lua_name" = luajit ]; then
    need_packages luajit libluajit-5.1-dev lua-compat53-dev
    module=luajit
  fi
  lua_cflags=$(pkg-config --cflags $module) lua_libs=$(pkg-config --libs $module)
}
