#ifndef TY_CPU_CPU_H
#define TY_CPU_CPU_H

#include "tycho_plugin.h"

/* Adds the device cpu:0. */
ty_status ty_cpu_register(ty_runtime *rt);

#endif
