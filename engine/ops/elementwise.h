/* The codes of the elementwise ops, which index a back end's loops. */
#ifndef TY_OPS_ELEMENTWISE_H
#define TY_OPS_ELEMENTWISE_H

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

#endif
