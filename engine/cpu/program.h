/* An elementwise program as the CPU runs it: calls to precompiled loops, over blocks that fit the first cache. */
#ifndef TY_CPU_PROGRAM_H
#define TY_CPU_PROGRAM_H

#include "cpu/kernels.h"
#include "cpu/walk.h"

enum { TY_MAX_INSTRUCTIONS = 176, TY_MAX_VALUES = TY_MAX_PROGRAM_INPUTS + TY_MAX_INSTRUCTIONS, TY_MAX_BLOCKS = 64 };

/* Values are numbered as registers are: the inputs, then one for each instruction. */
typedef struct ty_loop_call {
  ty_element_loop *loop; /* null for a conversion from the operand's dtype */
  uint8_t from, dtype, arity;
  int8_t output; /* where the value goes, or -1 for its block */
  int8_t block;  /* -1 if nothing needs the value */
  uint8_t operands[3];
  uint8_t element;        /* the op's code */
  uint8_t native_end;     /* with `native`: the index after the last call that it does */
  ty_native_loop *native; /* does this call and the next few, but for their last few elements */
} ty_loop_call;

typedef struct ty_code {
  int input_count, count;
  int block_count, widest;
  bool may_refuse;
  uint8_t last_use[TY_MAX_VALUES]; /* the instruction that last reads each value */
  uint8_t producer[TY_MAX_PROGRAM_OUTPUTS];
  ty_loop_call instructions[TY_MAX_INSTRUCTIONS];
} ty_code;

/* Small eager ops cannot afford to be compiled, so the commonest programs have shortcuts. */
typedef enum ty_program_form { TY_GENERAL, TY_ONE_LOOP, TY_ONE_COPY } ty_program_form;

enum { TY_PROGRAM_ARENA = 32768 };

typedef struct ty_program_state {
  ty_program_form form;
  unsigned scalars; /* this and the next two are for TY_ONE_LOOP */
  ty_element_loop *loop;
  int64_t count;
  int8_t gathered[TY_MAX_PROGRAM_INPUTS]; /* each input's block, or -1 */
  int block_size;
  ty_native_loop *past_cache; /* null, or the whole program with its results sent straight to memory */
  ty_tiling tiling;
  ty_walk walk;
  ty_code code;
} ty_program_state;

_Static_assert(sizeof(ty_program_state) + 2048 <= TY_KERNEL_STATE_SIZE, "an epilogue must fit beside its kernel");

void ty_add_native_loops(const ty_launch *launch, ty_program_state *st);
ty_status ty_prepare_program(ty_launch *launch);
ty_status ty_compile_program(const ty_launch *launch, ty_code *code);

#endif
