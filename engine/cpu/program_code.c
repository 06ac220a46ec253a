/* From a program's steps to loop calls, with the conversions between dtypes spelled out and blocks shared by liveness.
 */
#include "cpu/program.h"

typedef struct compiler {
  const ty_loops *loops;
  ty_code *code;
  bool overflowed, is_one_step;
  uint8_t dtypes[TY_MAX_VALUES];
  uint8_t same_as[TY_MAX_VALUES]; /* a value that holds the same numbers in another dtype, or the value itself */
} compiler;

static int emit(compiler *c, ty_loop_call instruction) {
  ty_code *code = c->code;
  c->overflowed |= code->count == TY_MAX_INSTRUCTIONS;
  if (c->overflowed) return 0;
  int value = code->input_count + code->count;
  instruction.output = instruction.block = -1;
  code->instructions[code->count++] = instruction;
  c->dtypes[value] = instruction.dtype;
  c->same_as[value] = (uint8_t)value;
  return value;
}

static int emit_conversion(compiler *c, int value, ty_dtype dtype) {
  return emit(
      c, (ty_loop_call){.from = c->dtypes[value], .dtype = (uint8_t)dtype, .arity = 1, .operands = {(uint8_t)value}});
}

static int convert(compiler *c, int value, ty_dtype dtype) {
  if (c->dtypes[value] == dtype) return value;
  if (c->dtypes[c->same_as[value]] == dtype) return c->same_as[value];
  if (!c->loops->convert[c->dtypes[value]][dtype]) value = convert(c, value, TY_FLOAT32);
  for (int i = 0; i < c->code->count; i++) {
    const ty_loop_call *earlier = &c->code->instructions[i];
    if (!earlier->loop && earlier->operands[0] == value && earlier->dtype == dtype) return c->code->input_count + i;
  }
  return emit_conversion(c, value, dtype);
}

static int compile_step(compiler *c, const ty_step *step, const uint8_t *registers) {
  int code = step->op->element->code;
  if (code == TY_ELEMENT_astype || code == TY_ELEMENT_clone)
    return convert(c, registers[step->operands[0]], step->dtype);
  bool has_own_loop = c->loops->typed[step->operand_dtype].element[code] != NULL;
  ty_dtype arithmetic = has_own_loop ? step->operand_dtype : ty_arithmetic_dtype(step->operand_dtype);
  const ty_typed_loops *typed = &c->loops->typed[arithmetic];
  ty_loop_call instruction = {typed->element[code], .dtype = (uint8_t)arithmetic,
                              .arity = (uint8_t)step->op->input_count, .element = (uint8_t)code};
  for (int i = 0; i < instruction.arity; i++)
    instruction.operands[i] =
        (uint8_t)convert(c, convert(c, registers[step->operands[i]], step->operand_dtype), arithmetic);
  c->code->may_refuse |= ty_step_may_refuse(step);
  /* A lone test has no later step to use its ones and zeros as numbers. */
  ty_element_loop *test = c->is_one_step && step->dtype == TY_BOOL ? typed->test[code] : NULL;
  if (test) instruction.loop = test, instruction.dtype = TY_BOOL;
  int computed = emit(c, instruction), result = convert(c, computed, step->dtype);
  if (step->dtype == TY_BOOL)
    c->same_as[result] = (uint8_t)computed; /* a test's ones and zeros can be used as they are */
  return result;
}

/* Going backward, a value takes a block at its last use and frees it where it is made. A result never shares the block
 * of an operand, whose width may differ. */
static bool assign_blocks(ty_code *code) {
  uint64_t in_use = 0;
  for (int i = code->count - 1; i >= 0; i--) {
    ty_loop_call *instruction = &code->instructions[i];
    if (instruction->block < 0 && instruction->output < 0) continue;
    code->widest = (int)ty_max(code->widest, ty_width(instruction->dtype));
    for (int k = 0; k < instruction->arity; k++) {
      int value = instruction->operands[k];
      if (code->last_use[value] < i) code->last_use[value] = (uint8_t)i;
      ty_loop_call *producer = value < code->input_count ? NULL : &code->instructions[value - code->input_count];
      if (!producer || producer->block >= 0 || producer->output >= 0) continue;
      if (~in_use == 0) return false;
      producer->block = (int8_t)__builtin_ctzll(~in_use);
      in_use |= (uint64_t)1 << producer->block;
      code->block_count = (int)ty_max(code->block_count, producer->block + 1);
    }
    if (instruction->block >= 0) in_use &= ~((uint64_t)1 << instruction->block);
  }
  return true;
}

ty_status ty_compile_program(const ty_launch *launch, ty_code *code) {
  const ty_program *program = launch->program;
  compiler c;
  c.loops = ty_loops_of(launch), c.code = code, c.overflowed = false, c.is_one_step = program->step_count == 1;
  code->input_count = program->input_count;
  code->count = code->block_count = 0;
  code->widest = 1;
  code->may_refuse = false;
  uint8_t registers[TY_MAX_PROGRAM_INPUTS + TY_MAX_PROGRAM_STEPS];
  for (int i = 0; i < program->input_count; i++) {
    registers[i] = c.same_as[i] = (uint8_t)i;
    c.dtypes[i] = (uint8_t)launch->inputs[i].dtype;
  }
  for (int i = 0; i < program->step_count; i++) {
    if (!program->steps[i].op->element) return ty_fail(TY_UNIMPLEMENTED, "cannot fuse %s", program->steps[i].op->name);
    registers[program->input_count + i] = (uint8_t)compile_step(&c, &program->steps[i], registers);
  }
  for (int i = 0; i < program->output_count && !c.overflowed; i++) {
    int value = registers[program->outputs[i]];
    if (value < code->input_count || code->instructions[value - code->input_count].output >= 0)
      value = emit_conversion(&c, value, c.dtypes[value]);
    code->producer[i] = (uint8_t)ty_max(value - code->input_count, 0);
    code->instructions[code->producer[i]].output = (int8_t)i;
  }
  for (int value = 0; value < code->input_count + code->count; value++) code->last_use[value] = 0;
  return !c.overflowed && assign_blocks(code) ? TY_OK : ty_fail(TY_UNIMPLEMENTED, "the program is too large");
}
