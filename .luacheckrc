std = "lua54"
max_line_length = 120
include_files = { "**/*.lua", "scripts/reference", "scripts/embed", ".busted" }
exclude_files = { "build" }

files["spec"] = { std = "+busted" }
files["spec/limits/stopping.lua"] = { globals = { "host" } }
files["bench/deadline.lua"] = { read_globals = { "host" } }

-- The package's modules also load in LuaJIT, which has these globals.
files["lua_bindings/tycho"] = { read_globals = { "unpack", "newproxy" } }

-- Definitions have parameters and no bodies.
files["lua_bindings/types"] = { ignore = { "212", "221", "241" } }

files["premake5.lua"] = {
  read_globals = {
    "_OPTIONS", "buildoptions", "configuration", "configurations", "defines", "excludes", "files", "filter", "flags",
    "includedirs", "kind", "language", "linkoptions", "links", "location", "newoption", "objdir", "postbuildcommands",
    "project", "solution", "symbols", "targetdir", "targetname", "targetprefix", "workspace",
    os = { fields = { "matchfiles" } },
  },
}
