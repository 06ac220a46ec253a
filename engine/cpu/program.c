/* The kernel of every elementwise op. It walks the outputs in memory order, a block at a time. An input is read where
 * it lies if it is contiguous or constant over the block, and is gathered into a block of its own otherwise. */
#include "cpu/program.h"

enum {
  ARENA_SIZE = 32768,
  LINE = 16,
  LONGEST_BLOCK = 1024,
  LONGEST_RUN = 16384, /* for a program with nothing to keep in cache */
  SHORT_ROW = 128,     /* rows shorter than this share a block */
  WORTH_TRANSPOSING = 2048
};

/* Small eager ops cannot afford to be compiled, so the commonest programs have shortcuts. */
typedef enum form { GENERAL, ONE_LOOP, ONE_COPY } form;

typedef struct state {
  form form;
  unsigned scalars; /* for ONE_LOOP */
  int block_size;
  int8_t gathered[TY_MAX_PROGRAM_INPUTS]; /* each input's block, or -1 */
  ty_tiling tiling;
  ty_walk walk;
  ty_code code;
} state;

_Static_assert(sizeof(state) <= TY_KERNEL_STATE_SIZE, "the state must fit");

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

static void plan_blocks(const ty_launch *launch, state *st) {
  const ty_walk *walk = &st->walk;
  bool spans_rows = walk->dims[0] < SHORT_ROW && walk->dims[1] > 1;
  int blocks = st->code.block_count, widest = st->code.widest;
  for (int slot = 0; slot < launch->input_count; slot++) {
    int64_t step = walk->strides[slot][0];
    bool is_direct = (step == 0 || step == 1) && (!spans_rows || walk->strides[slot][1] == step * walk->dims[0]);
    st->gathered[slot] = (int8_t)(is_direct ? -1 : blocks++);
    if (!is_direct) widest = (int)ty_max(widest, ty_width(launch->inputs[slot].dtype));
  }
  int64_t length = blocks || st->code.count > 1 ? LONGEST_BLOCK : LONGEST_RUN;
  while (length * widest * blocks > ARENA_SIZE) length /= 2;
  st->block_size = (int)length * widest;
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

static bool is_one_loop(ty_launch *launch, state *st) {
  const ty_step *step = launch->program->steps;
  const ty_layout *out = launch->outputs;
  if (out->dtype != step->operand_dtype || (out->dtype != TY_FLOAT32 && out->dtype != TY_FLOAT64) ||
      step->op->element->code >= TY_ELEMENT_LOOPS || step->op->input_count != launch->input_count)
    return false;
  st->scalars = 0;
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    if (step->operands[slot] != slot) return false;
    if (input->shape.rank == 0 && !ty_is_half(input->dtype)) st->scalars |= 1U << slot;
    else if (input->dtype != out->dtype || !fills(input, out) || !ty_layout_same_strides(input, out)) return false;
  }
  launch->reusable[0] = ((1U << launch->input_count) - 1) & ~st->scalars;
  return true;
}

static form form_of(ty_launch *launch, state *st) {
  const ty_program *program = launch->program;
  if (program->step_count != 1 || program->output_count != 1) return GENERAL;
  if (is_one_loop(launch, st)) return ONE_LOOP;
  bool is_clone = program->input_count == 1 && program->steps->op->element->code == TY_ELEMENT_clone;
  return is_clone && launch->inputs->dtype == launch->outputs->dtype ? ONE_COPY : GENERAL;
}

static ty_status prepare(ty_launch *launch) {
  state *st = launch->state;
  st->form = form_of(launch, st);
  if (st->form != GENERAL) return TY_OK;
  TY_TRY(ty_compile_program(launch, &st->code));
  int space[TY_MAX_RANK];
  const int *order = choose_order(launch, space);
  align_inputs(launch);
  ty_walk_over(&st->walk, &launch->outputs->shape, order, launch->inputs, launch->input_count);
  plan_blocks(launch, st);
  offer_buffers(launch, &st->code);
  return TY_OK;
}

typedef struct job {
  const ty_launch *launch;
  _Atomic(const char *) *refusal;
} job;

/* Where each value of the present block is, and whether it is a single element. */
typedef struct values {
  const void *data[TY_MAX_VALUES];
  bool is_scalar[TY_MAX_VALUES];
} values;

static void load_inputs(const ty_launch *launch, ty_patch patch, const int64_t *offsets, char *arena, values *v) {
  const state *st = launch->state;
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    const int64_t *strides = st->walk.strides[slot];
    char *source = ty_element_at(input, offsets[slot]);
    char *block = st->gathered[slot] < 0 ? NULL : arena + (ptrdiff_t)st->gathered[slot] * st->block_size;
    if (block)
      ty_moving(launch, input->dtype)
          ->copy((ty_block){block, patch.columns, 1}, (ty_block){source, strides[1], strides[0]}, patch.rows,
                 patch.columns);
    v->data[slot] = block ? block : source;
    v->is_scalar[slot] = !block && strides[0] == 0;
  }
}

static const char *run_block(const ty_launch *launch, int64_t index, int64_t count, char *arena, values *v) {
  const state *st = launch->state;
  for (int i = 0; i < st->code.count; i++) {
    const ty_instruction *instruction = &st->code.instructions[i];
    if (instruction->output < 0 && instruction->block < 0) continue;
    const void *operands[3] = {NULL};
    unsigned scalars = 0;
    for (int k = 0; k < instruction->arity; k++) {
      operands[k] = v->data[instruction->operands[k]];
      scalars |= (unsigned)v->is_scalar[instruction->operands[k]] << k;
    }
    bool is_scalar = scalars == (1U << instruction->arity) - 1;
    char *out = instruction->output >= 0 ? ty_element_at(&launch->outputs[instruction->output], index)
                                         : arena + (ptrdiff_t)instruction->block * st->block_size;
    if (instruction->loop) {
      const char *refusal = instruction->loop(out, operands, scalars, is_scalar ? 1 : count);
      if (refusal) return refusal;
    } else {
      ty_loops_of(launch)->convert[instruction->from][instruction->dtype](out, operands[0], is_scalar ? 1 : count);
    }
    if (is_scalar && instruction->output >= 0 && count > 1)
      ty_moving(launch, instruction->dtype)
          ->copy((ty_block){out + ty_width(instruction->dtype), 0, 1}, (ty_block){out, 0, 0}, 1, count - 1);
    v->data[launch->input_count + i] = out;
    v->is_scalar[launch->input_count + i] = is_scalar;
  }
  return NULL;
}

static void run_blocks(const void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const job *j = context;
  const state *st = j->launch->state;
  _Alignas(TY_ALIGNMENT) char arena[ARENA_SIZE];
  values v;
  for (int64_t number = begin; number < end; number++) {
    int64_t offsets[TY_MAX_PROGRAM_INPUTS];
    ty_patch patch = ty_walk_patch(&st->walk, &st->tiling, number, offsets);
    load_inputs(j->launch, patch, offsets, arena, &v);
    const char *refusal = run_block(j->launch, patch.index, patch.rows * patch.columns, arena, &v);
    if (refusal) *j->refusal = refusal;
  }
}

/* Items are cache lines, so that no two threads write to one. */
static void run_one_loop(const void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const ty_launch *launch = context;
  const ty_loops *loops = ty_loops_of(launch);
  const ty_layout *out = launch->outputs;
  unsigned scalars = ((const state *)launch->state)->scalars;
  const void *operands[3];
  double converted[3];
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    if (scalars >> slot & 1) loops->convert[input->dtype][out->dtype](&converted[slot], input->data, 1);
    operands[slot] = scalars >> slot & 1 ? (char *)&converted[slot] : ty_element_at(input, begin * LINE);
  }
  loops->typed[out->dtype].element[launch->program->steps->op->element->code](
      ty_element_at(out, begin * LINE), operands, scalars, ty_min(end * LINE, ty_count(&out->shape)) - begin * LINE);
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  if (st->form == ONE_LOOP)
    return ty_parallel(launch, ty_ceil_div(ty_count(&launch->outputs->shape), LINE), 0.2 * LINE, run_one_loop, launch);
  if (st->form == ONE_COPY) return ty_cpu_copy(launch, launch->outputs, launch->inputs);
  _Atomic(const char *) refusal = NULL;
  double elements = (double)(ty_min(st->tiling.rows, st->walk.dims[1]) * st->tiling.columns);
  TY_TRY(ty_parallel(launch, st->tiling.count, 20 + elements * (0.1 + 0.1 * st->code.count), run_blocks,
                     &(job){launch, &refusal}));
  return refusal ? TY_INVALID("%s", refusal) : TY_OK;
}

const ty_kernel ty_cpu_program_kernel = {.prepare = prepare, .run = run, .state_size = sizeof(state)};
