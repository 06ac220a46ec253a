-- busted under whichever interpreter runs this file; the installed command may belong to another version of Lua.
require "busted.runner" { standalone = false }
