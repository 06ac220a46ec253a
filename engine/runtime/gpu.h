#ifndef TY_RUNTIME_GPU_H
#define TY_RUNTIME_GPU_H

#include "tycho_plugin.h"

/* Registers every GPU, or says why there is none. Doing it again changes nothing. */
ty_status ty_load_gpus(ty_runtime *rt);

#endif
