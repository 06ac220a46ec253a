/* What the loops of every dtype start from. The including file defines the types scalar and scalar_mask (a signed
 * integer as wide), and whichever of the flags below apply. */
#ifndef IS_FLOAT
#define IS_FLOAT 0
#endif
#ifndef IS_SIGNED
#define IS_SIGNED IS_FLOAT
#endif
#ifndef IS_BOOL
#define IS_BOOL 0
#endif
#ifndef BORROWS_SIGNLESS /* fill.c gives it the loops that ignore the sign, from the other dtype of its width */
#define BORROWS_SIGNLESS 0
#endif

#include "cpu/loops/vector.h"

#include "cpu/loops/functions.h"
