/* A custom device in C that prints each op, and then runs it on the CPU. */
#include "tycho_plugin.h"

#include <inttypes.h>
#include <stdio.h>

static void print_type(ty_dtype dtype, const ty_shape *shape) {
  printf(" %s[", ty_dtype_name(dtype));
  for (int axis = 0; axis < shape->rank; axis++) printf("%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
  printf("]");
}

static ty_status execute(const ty_custom *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  int *op_count = self->context;
  printf("%d: %s", ++*op_count, call->op->name);
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot]) print_type(ty_tensor_dtype(call->inputs[slot]), ty_tensor_shape(call->inputs[slot]));
  printf(" ->");
  for (int i = 0; i < call->output_count; i++) print_type(inferred[i].dtype, &inferred[i].shape);
  printf("\n");
  return ty_custom_forward(self->device, call, outputs);
}

/* Only the first op names the device. The others follow their inputs there. */
static ty_status compute(ty_runtime *rt, ty_device *device, float *total) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_tensor *x = ty_apply(s, "ones", TY_IN(ty_scope_ints(s, TY_LIST(int64_t, 2, 3))), TY_WITH(TY_DEVICE(device)));
  ty_tensor *product = ty_apply(s, "matmul", TY_IN(x, ty_apply(s, "transpose", TY_IN(x), TY_NONE)), TY_NONE);
  ty_tensor *sum = ty_apply(s, "sum", TY_IN(product), TY_NONE);
  if (sum) ty_scope_check(s, ty_tensor_read(rt, sum, total, sizeof *total));
  return ty_scope_close(s, NULL, NULL);
}

int main(void) {
  static const ty_custom_def logging = {.version = TY_PLUGIN_VERSION, .description = "logs ops", .execute = execute};
  ty_runtime *rt = NULL;
  ty_device *device = NULL;
  int op_count = 0;
  float total = 0;
  ty_status status = ty_runtime_new(&rt, NULL);
  if (status == TY_OK) status = ty_custom_register(rt, &device, "log:0", &logging, &op_count);
  if (status == TY_OK) status = compute(rt, device, &total);
  ty_runtime_release(rt);
  if (status == TY_OK) printf("total %g\n", total);
  else fprintf(stderr, "%s: %s\n", ty_status_name(status), ty_error_message());
  return status != TY_OK;
}
