/* The op that attaches a user's gradient rule to a value. */
#include "ops/table.h"

struct ty_gradient {
  ty_object object;
  void (*rule)(void *context, const ty_backward *backward);
  void (*release)(void *context);
  void *context;
};

static void destroy(ty_object *object) {
  ty_gradient *gradient = (ty_gradient *)object;
  if (gradient->release) gradient->release(gradient->context);
  ty_free(gradient);
}

ty_status ty_gradient_new(ty_runtime *rt, ty_gradient **out, void (*rule)(void *context, const ty_backward *backward),
                          void (*release)(void *context), void *context) {
  ty_gradient *gradient = rt && out && rule ? ty_allocate(rt, sizeof *gradient) : NULL;
  if (!gradient) {
    if (release) release(context);
    return rt && out && rule ? TY_OUT_OF_MEMORY : ty_fail_null(__func__);
  }
  *gradient = (ty_gradient){{1, destroy}, rule, release, context};
  *out = gradient;
  return TY_OK;
}

void ty_gradient_release(ty_gradient *gradient) { ty_object_release((ty_object *)gradient); }

/* The value's own gradient goes on to whatever else it was made from. The rule gives those of the arguments. */
static void custom_rule(const ty_backward *back) {
  const ty_gradient *gradient = back->call->attrs[0].object;
  back->gradients[0] = back->seeds[0];
  for (int slot = 1; slot < back->call->input_count; slot++) {
    if (!back->wanted[slot]) continue;
    gradient->rule(gradient->context, back);
    return;
  }
}

static const ty_op rows[] = {
    {"custom_gradient", "value, with a rule for the gradients of the arguments that it was made from.",
     INPUTS(TENSOR("value"), {"arguments", TY_VARIADIC}), ATTRS({"rule", TY_ATTR_GRADIENT, TY_REQUIRED, {0}, NULL}),
     .output_count = 1, .flags = TY_OP_INTERNAL, .infer = ty_infer_same, .view = ty_view_same, .gradient = custom_rule},
};

TY_DEFINE_FAMILY(gradient)
