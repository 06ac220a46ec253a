/* tycho_image: codecs and resampling for tycho/image/. Pixels come and go as Lua strings. */
#pragma once

#include "host_limits.h"

#include <stdbool.h>

int ty_image_measure(lua_State *L);
int ty_image_decode(lua_State *L);
int ty_image_resample(lua_State *L);

/* Gives nil and the cause. */
int ty_image_fail(lua_State *L, const char *cause);

/* Pushes a copy of stb's bytes and true, or else an error and false. Once they are freed, the second returns the one
 * or raises the other. */
void ty_image_push_copy(void *L, void *bytes, int size);
int ty_image_return_copy(lua_State *L);
