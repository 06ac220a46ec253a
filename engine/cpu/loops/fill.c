#include "cpu/loops/isa.h"

static void lend_signless(ty_loops *loops, ty_dtype lender, ty_dtype borrower) {
  for (int code = 0; code < TY_ELEMENT_LOOPS; code++) {
    if (!ignores_sign(code)) continue;
    loops->typed[borrower].element[code] = loops->typed[lender].element[code];
    loops->typed[borrower].test[code] = loops->typed[lender].test[code];
  }
}

FILL(loops) {
#define CALL_FILL(file) FOR_ISA(ty_fill_##file)(loops);
  LOOP_FILES(CALL_FILL)
  lend_signless(loops, TY_UINT8, TY_INT8);
  lend_signless(loops, TY_INT16, TY_UINT16);
  lend_signless(loops, TY_INT32, TY_UINT32);
  lend_signless(loops, TY_INT64, TY_UINT64);
}
