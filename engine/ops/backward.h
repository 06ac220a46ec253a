/* Reverse-mode differentiation over a list of calls in the order in which they were made. */
#ifndef TY_OPS_BACKWARD_H
#define TY_OPS_BACKWARD_H

#include "core/map.h"
#include "ops/dispatch.h"

/* A call and its outputs, all owned, in one block. */
typedef struct ty_record {
  ty_call call;
  ty_tensor **outputs;
} ty_record;

static inline bool ty_attr_is_counted(ty_attr_type type) {
  return type == TY_ATTR_VARIABLE || type == TY_ATTR_GRAPH || type == TY_ATTR_GRADIENT;
}

ty_status ty_record_new(ty_record **out, const ty_call *call, ty_tensor *const *outputs);
void ty_record_release(ty_record *record);

/* What a source's gradient is kept under; and that gradient where nothing depends on the source. */
static inline const void *ty_source_key(ty_source source) {
  return source.tensor ? (void *)source.tensor : (void *)source.variable;
}
ty_tensor *ty_zeros_for(ty_scope *s, ty_source source);

/* The gradient that a result starts with. A null seed means ones. */
ty_tensor *ty_seed_for(ty_scope *s, ty_tensor *result, ty_tensor *seed);

/* Whether a gradient can flow from the call's outputs to a tensor or variable that is a key of `tracked`. */
bool ty_call_reads_tracked(const ty_call *call, const ty_map *tracked);

/* Adds to the gradient under `key`, which the map owns, after giving the addend the shape and dtype of `like`. */
void ty_gradient_add(ty_scope *scope, ty_map *gradients, const void *key, ty_tensor *like, ty_tensor *addend);

/* Moves the gradients of a record's outputs onto its inputs. Only keys of `gradients` get one. */
ty_status ty_record_backward(const ty_record *record, ty_map *gradients);

#endif
