#include "cpu/loops/isa.h"

FILL(loops) {
#define CALL_FILL(file) FOR_ISA(ty_fill_##file)(loops);
  LOOP_FILES(CALL_FILL)
}
