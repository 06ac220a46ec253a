/* A library of three ops and two devices. premake5.lua builds it as it is, and once with each of these defined wrongly.
 */
#include "tycho_plugin.h"

#ifndef VERSION
#define VERSION TY_PLUGIN_VERSION
#endif
#ifndef LAST_OP
#define LAST_OP fixture_last
#endif
#ifndef LAST_DEVICE
#define LAST_DEVICE fixture_spare
#endif
#ifndef SYMBOL
#define SYMBOL ty_this_library
#endif

#define QUOTED(word) #word
#define TEXT_OF(macro) QUOTED(macro)

static ty_status infer_same(const ty_call *call, ty_layout *out) {
  out->dtype = ty_tensor_dtype(call->inputs[0]);
  out->shape = *ty_tensor_shape(call->inputs[0]);
  return TY_OK;
}

static void double_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  outputs[0] = ty_apply(s, "add", TY_IN(call->inputs[0], call->inputs[0]), TY_NONE);
}

#define DOUBLES TY_INPUT_DEFS({"x", 0}), .output_count = 1, .infer = infer_same, .decompose = double_parts

static const ty_op rows[] = {
    {"fixture_twice", "x + x.", DOUBLES},
    {"fixture_hidden", "x + x.", DOUBLES, .flags = TY_OP_INTERNAL},
    {TEXT_OF(LAST_OP), "x + x.", DOUBLES},
};

static const ty_kernel *find_no_kernel(void *context, const ty_op *op) {
  (void)context, (void)op;
  return NULL;
}

static ty_status add_devices(ty_runtime *rt) {
  static const ty_device_def def = {TY_PLUGIN_VERSION, "holds tensors", .find_kernel = find_no_kernel};
  TY_TRY(ty_device_register(rt, "fixture", &def, NULL));
  return ty_device_register(rt, TEXT_OF(LAST_DEVICE), &def, NULL);
}

TY_API const ty_library_def SYMBOL = {VERSION, rows, sizeof rows / sizeof *rows, add_devices};
