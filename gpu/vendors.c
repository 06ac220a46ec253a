#include "gpu.h"

void gpu_free_vendors(gpu *g) { ty_free(g->vendors); }
