#ifndef TY_CPU_CPU_H
#define TY_CPU_CPU_H

#include "tycho_plugin.h"

/* Adds the device cpu:0. */
ty_status ty_cpu_register(ty_runtime *rt);

/* Runs an unchecked elementwise call, if it is of the commonest kind. */
bool ty_cpu_shortcut(const ty_call *call, ty_tensor **out);

#endif
