#include "vendors.h"

#include <stdlib.h>

static bool is_set_to(const char *name, const char *value) {
  const char *setting = getenv(name);
  return setting && strcmp(setting, value) == 0;
}

ty_status gpu_lock_vendors(const ty_launch *launch, gpu_vendors **out) {
  gpu *g = launch->device;
  pthread_mutex_lock(&g->vendor_lock);
  if (!g->vendors) {
    if (!(g->vendors = ty_allocate(g->runtime, sizeof *g->vendors)))
      return gpu_unlock_vendors(launch, TY_OUT_OF_MEMORY);
    *g->vendors =
        (gpu_vendors){.allows_tf32 = is_set_to("TYCHO_TF32", "1"), .allows_cudnn = !is_set_to("TYCHO_CUDNN", "0")};
  }
  *out = g->vendors;
  return TY_OK;
}

ty_status gpu_unlock_vendors(const ty_launch *launch, ty_status status) {
  pthread_mutex_unlock(&((gpu *)launch->device)->vendor_lock);
  return status;
}

const void *gpu_vendor_factor(ty_dtype dtype, bool is_one) {
  static const float floats[] = {0, 1};
  static const double doubles[] = {0, 1};
  return dtype == TY_FLOAT64 ? (const void *)&doubles[is_one] : &floats[is_one];
}

void gpu_free_vendors(gpu *g) {
  if (!g->vendors) return;
  gpu_free_cudnn(g->vendors->cudnn);
  gpu_free_cublas(g->vendors->cublas);
  ty_free(g->vendors);
}
