/* The codes of the elementwise ops, which index a back end's loops. */
#ifndef TY_OPS_ELEMENTWISE_H
#define TY_OPS_ELEMENTWISE_H

#include "tycho_plugin.h"

/* The dtypes that an op takes and gives, as elementwise.def describes them. */
typedef enum ty_domain { TY_REALS, TY_NUMERIC, TY_GENERAL_VALUES, TY_TEST, TY_BITS, TY_SELECT, TY_CONVERT } ty_domain;

/* What an op's `element` is the start of. */
typedef struct ty_element_row {
  ty_element described;
  ty_domain domain;
} ty_element_row;

enum {
#define REAL_OP(name, ...) TY_ELEMENT_##name,
#define NUMERIC_OP REAL_OP
#define GENERAL_OP REAL_OP
#define TEST_OP REAL_OP
#define BIT_OP REAL_OP
#include "ops/elementwise.def"
  TY_ELEMENT_where,
  TY_ELEMENT_LOOPS,

  /* These two only convert, so they have no loop of their own. */
  TY_ELEMENT_astype = TY_ELEMENT_LOOPS,
  TY_ELEMENT_clone
};

/* Whether some values are an error: a zero divisor, or a negative power. */
static inline bool ty_step_may_refuse(const ty_step *step) {
  int code = step->op->element->code;
  return (code == TY_ELEMENT_floor_div || code == TY_ELEMENT_mod || code == TY_ELEMENT_pow) &&
         ty_dtype_kind(step->operand_dtype) != TY_KIND_FLOAT;
}

#endif
