#ifndef TY_EAGER_EXECUTE_H
#define TY_EAGER_EXECUTE_H

#include "ops/dispatch.h"

/* Runs a checked call at once, on the device where it belongs. */
ty_status ty_execute_eagerly(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);

/* Prepares and runs a kernel on inputs that are already in place. TY_UNIMPLEMENTED if the kernel declines. */
ty_status ty_run_kernel(const ty_call *call, ty_device *device, const ty_kernel *kernel, const ty_layout *inferred,
                        ty_tensor **outputs);

#endif
