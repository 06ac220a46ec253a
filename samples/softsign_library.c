/* An op library that adds softsign(x, scale = 1), which is scale * x / (1 + |x|).
 *
 *   cc -shared -fPIC -Iengine/include samples/softsign_library.c -Lbuild/release -ltycho -o softsign.so
 *   scripts/lua -e 'local ty = require "tycho"; ty.load_library "softsign.so"; print(ty.softsign { -1, 3 })' */
#include "tycho_plugin.h"

#include <math.h>

/* Copying the shape also passes on whatever is unknown about it. */
static ty_status infer(const ty_call *call, ty_layout *out) {
  out->dtype = ty_tensor_dtype(call->inputs[0]);
  out->shape = *ty_tensor_shape(call->inputs[0]);
  if (ty_dtype_kind(out->dtype) == TY_KIND_FLOAT) return TY_OK;
  return ty_fail(TY_INVALID_ARGUMENT, "takes floats, not %s", ty_dtype_name(out->dtype));
}

/* scale / (1 + |x|)^2. It is made of ops, so it works in graphs and can be differentiated again. */
static void gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *one = ty_scope_number(s, TY_REAL(1));
  ty_tensor *scale = ty_scope_number(s, TY_REAL(TY_ATTR(back->call, "scale").real));
  ty_tensor *divisor =
      ty_apply(s, "add", TY_IN(ty_apply(s, "abs", TY_IN(back->call->inputs[0]), TY_NONE), one), TY_NONE);
  ty_tensor *slope = ty_apply(s, "div", TY_IN(scale, ty_apply(s, "mul", TY_IN(divisor, divisor), TY_NONE)), TY_NONE);
  back->gradients[0] = ty_apply(s, "mul", TY_IN(back->seeds[0], slope), TY_NONE);
}

/* Asks for packed floats or doubles. The engine converts views and 16-bit floats on the way in and out. */
static ty_status prepare(ty_launch *launch) {
  if (launch->inputs->dtype != TY_FLOAT64) launch->inputs->dtype = launch->outputs->dtype = TY_FLOAT32;
  ty_layout_pack(launch->inputs);
  launch->reusable[0] = 1U << 0; /* output 0 may take over the buffer of input 0 */
  return TY_OK;
}

/* The output may be the input, so each element is read before it is written. */
static ty_status run(const ty_launch *launch) {
  int64_t count = ty_shape_count(&launch->inputs->shape);
  double scale = TY_ATTR(launch, "scale").real;
  if (launch->inputs->dtype == TY_FLOAT64) {
    double *x = launch->inputs->data, *y = launch->outputs->data;
    for (int64_t i = 0; i < count; i++) y[i] = scale * x[i] / (1 + fabs(x[i]));
  } else {
    float *x = launch->inputs->data, *y = launch->outputs->data;
    for (int64_t i = 0; i < count; i++) y[i] = (float)scale * x[i] / (1 + fabsf(x[i]));
  }
  return TY_OK;
}

static const ty_op softsign = {
    .name = "softsign",
    .summary = "scale * x / (1 + |x|).",
    TY_INPUT_DEFS({"x", 0}),
    TY_ATTR_DEFS({"scale", TY_ATTR_REAL, .fallback = {.real = 1}}),
    .output_count = 1,
    .infer = infer,
    .gradient = gradient,
    TY_KERNEL_DEFS({"cpu", {.prepare = prepare, .run = run}}),
};

const ty_library_def ty_this_library = {TY_PLUGIN_VERSION, &softsign, .op_count = 1};
