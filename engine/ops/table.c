#include "ops/table.h"

ty_status ty_register_builtin_ops(ty_runtime *rt) {
#define REGISTER(family) TY_TRY(ty_register_##family##_ops(rt));
  TY_OP_FAMILIES(REGISTER)
  return TY_OK;
}
