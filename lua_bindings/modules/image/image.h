/* tycho_image: codecs and resampling for tycho/image/. Pixels come and go as Lua strings. */
#pragma once

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int ty_image_resample(lua_State *L);
