/* How an elementwise program will walk its operands: in which order, in blocks of what size, and over which buffers. */
#include "cpu/program.h"

enum {
  LONGEST_BLOCK = 2048,
  LONGEST_RUN = 16384, /* for a program with nothing to keep in cache */
  SHORT_ROW = 128,     /* rows shorter than this share a block */
  SHORT_ODD_ROW = 512, /* and these, if each would end with a part of a loop's step */
  LOOP_STEP = 16,
  WORTH_TRANSPOSING = 2048
};

static bool fills(const ty_layout *input, const ty_layout *output) {
  return ty_shape_equal(&input->shape, &output->shape);
}

/* The outputs follow the first input that has their shape, so that a transposed one is not walked against its grain. */
static const int *choose_order(ty_launch *launch, int *order) {
  if (launch->outputs->shape.rank < 2 || launch->program->steps[0].op->element->code == TY_ELEMENT_clone) return NULL;
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    if (!fills(input, launch->outputs) || !ty_layout_is_dense(input)) continue;
    if (ty_layout_is_packed(input)) return NULL;
    ty_layout_order(input, order);
    for (int i = 0; i < launch->output_count; i++) ty_layout_pack_in_order(&launch->outputs[i], order);
    return order;
  }
  return NULL;
}

/* A large input in another order is better transposed in tiles beforehand. */
static void align_inputs(ty_launch *launch) {
  const ty_layout *out = launch->outputs;
  if (out->shape.rank < 2 || ty_count(&out->shape) < WORTH_TRANSPOSING) return;
  int inner = out->shape.rank - 1;
  while (inner > 0 && (out->strides[inner] != 1 || out->shape.dims[inner] == 1)) inner--;
  for (int slot = 0; slot < launch->input_count; slot++) {
    ty_layout *input = &launch->inputs[slot];
    if (fills(input, out) && input->strides[inner] > 1 && ty_layout_is_dense(input))
      memcpy(input->strides, out->strides, sizeof out->strides);
  }
}

/* Whether every call but the last only converts a scalar input, and so needs one element of its block. */
static bool is_one_call(const ty_program_state *st) {
  for (const ty_loop_call *call = st->code.instructions; call < &st->code.instructions[st->code.count - 1]; call++)
    if (call->loop || call->operands[0] >= st->code.input_count || st->walk.strides[call->operands[0]][0]) return false;
  return true;
}

static void plan_blocks(const ty_launch *launch, ty_program_state *st, bool is_epilogue) {
  const ty_walk *walk = &st->walk;
  bool spans_rows = walk->dims[0] < (walk->dims[0] % LOOP_STEP ? SHORT_ODD_ROW : SHORT_ROW) && walk->dims[1] > 1;
  int blocks = st->code.block_count, widest = st->code.widest;
  for (int slot = 0; slot < launch->input_count; slot++) {
    int64_t step = walk->strides[slot][0];
    bool is_direct = (step == 0 || step == 1) && (!spans_rows || walk->strides[slot][1] == step * walk->dims[0]);
    st->gathered[slot] = (int8_t)(is_direct ? -1 : blocks++);
    if (!is_direct) widest = (int)ty_max(widest, ty_width(launch->inputs[slot].dtype));
  }
  st->past_cache = NULL;
  if (st->code.count > 1) ty_add_native_loops(launch, st);
  /* One native loop over whole vectors keeps nothing in blocks either. */
  bool is_one_pass =
      is_one_call(st) || (st->code.instructions->native && st->code.instructions->native_end == st->code.count &&
                          (!blocks || walk->dims[0] % TY_NATIVE_BYTES == 0));
  int64_t length = LONGEST_BLOCK;
  while (length * widest * blocks > TY_PROGRAM_ARENA) length /= 2;
  st->block_size = (int)length * widest;
  if (is_one_pass && blocks == st->code.block_count && !is_epilogue) length = LONGEST_RUN;
  int64_t columns = ty_max(1, ty_min(walk->dims[0], length));
  st->tiling = ty_walk_tiling(walk, spans_rows ? length / columns : 1, columns);
}

/* An output may overwrite an input that lies as it does and that no later instruction reads. */
static void offer_buffers(ty_launch *launch, const ty_code *code) {
  for (int slot = 0; slot < launch->input_count && !code->may_refuse; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    if (!fills(input, launch->outputs) || !ty_layout_same_strides(input, launch->outputs)) continue;
    for (int i = 0; i < launch->output_count; i++)
      if (code->last_use[slot] <= code->producer[i]) launch->reusable[i] |= 1U << slot;
  }
}

static bool is_one_loop(ty_launch *launch, ty_program_state *st) {
  const ty_step *step = launch->program->steps;
  const ty_layout *out = launch->outputs;
  if (out->dtype != step->operand_dtype || (out->dtype != TY_FLOAT32 && out->dtype != TY_FLOAT64) ||
      step->op->element->code >= TY_ELEMENT_LOOPS || step->op->input_count != launch->input_count)
    return false;
  st->scalars = 0;
  int order[TY_MAX_RANK];
  choose_order(launch, order);
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    if (step->operands[slot] != slot) return false;
    if (input->shape.rank == 0 && !ty_is_half(input->dtype)) st->scalars |= 1U << slot;
    else if (input->dtype != out->dtype || !fills(input, out) || !ty_layout_same_strides(input, out)) return false;
  }
  st->loop = ty_loops_of(launch)->typed[out->dtype].element[step->op->element->code];
  st->count = ty_count(&out->shape);
  launch->reusable[0] = ((1U << launch->input_count) - 1) & ~st->scalars;
  return true;
}

static ty_program_form form_of(ty_launch *launch, ty_program_state *st) {
  const ty_program *program = launch->program;
  if (program->step_count != 1 || program->output_count != 1) return TY_GENERAL;
  if (is_one_loop(launch, st)) return TY_ONE_LOOP;
  bool is_clone = program->input_count == 1 && program->steps->op->element->code == TY_ELEMENT_clone;
  return is_clone && launch->inputs->dtype == launch->outputs->dtype ? TY_ONE_COPY : TY_GENERAL;
}

static ty_status plan_walk(ty_launch *launch, ty_program_state *st, bool is_epilogue) {
  TY_TRY(ty_compile_program(launch, &st->code));
  int space[TY_MAX_RANK];
  if (is_epilogue) ty_layout_order(launch->outputs, space);
  const int *order = is_epilogue ? space : choose_order(launch, space);
  align_inputs(launch);
  ty_walk_over(&st->walk, &launch->outputs->shape, order, launch->inputs, launch->input_count);
  plan_blocks(launch, st, is_epilogue);
  return TY_OK;
}

static size_t used_size(const ty_program_state *st) {
  return offsetof(ty_program_state, code.instructions) + (size_t)st->code.count * sizeof(ty_loop_call);
}

ty_status ty_prepare_program(ty_launch *launch) {
  ty_program_state *st = ty_claim_state(launch, offsetof(ty_program_state, gathered));
  st->form = form_of(launch, st);
  if (st->form != TY_GENERAL) return TY_OK;
  TY_TRY(plan_walk(launch, st, false));
  offer_buffers(launch, &st->code);
  launch->state_size = used_size(st);
  return TY_OK;
}

ty_status ty_prepare_epilogue(ty_launch *launch) {
  if (!launch->program) return TY_OK;
  ty_launch own = *launch;
  own.inputs += launch->op->input_count;
  own.input_count -= launch->op->input_count;
  memcpy(own.inputs->strides, own.outputs->strides, sizeof own.outputs->strides);
  ty_program_state *st = (ty_program_state *)((char *)launch->state + launch->state_size);
  TY_TRY(plan_walk(&own, st, true));
  launch->state_size += used_size(st);
  return TY_OK;
}
