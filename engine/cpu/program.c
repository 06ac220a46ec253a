/* The kernel of every elementwise op. It walks the outputs in memory order, a block at a time. An input is read where
 * it lies if it is contiguous or constant over the block, and is gathered into a block of its own otherwise. */
#include "cpu/program.h"

enum { LINE = 16, FEW_LINES = 256, SLOW_STEP = 2 /* nanoseconds an element, for polling */ };

/* A program and its operands, which for an epilogue are only some of the launch's. */
typedef struct job {
  const ty_loops *loops;
  const ty_program_state *st;
  const ty_layout *inputs, *outputs;
  _Atomic(const char *) *refusal;
  bool bypasses_cache;
} job;

/* Where each value of the present block is, and whether it is a single element. */
typedef struct workspace {
  _Alignas(TY_ALIGNMENT) char blocks[TY_PROGRAM_ARENA];
  const void *data[TY_MAX_VALUES];
  bool is_scalar[TY_MAX_VALUES];
} workspace;

static void load_inputs(const job *j, ty_patch patch, const int64_t *offsets, workspace *w) {
  const ty_program_state *st = j->st;
  for (int slot = 0; slot < st->walk.operands; slot++) {
    const ty_layout *input = &j->inputs[slot];
    const int64_t *strides = st->walk.strides[slot];
    char *source = ty_element_at(input, offsets[slot]);
    bool is_gathered = st->gathered[slot] >= 0 && (patch.rows > 1 || strides[0] != 1);
    char *block = is_gathered ? w->blocks + (ptrdiff_t)st->gathered[slot] * st->block_size : NULL;
    if (block)
      j->loops->moving[ty_width(input->dtype)].copy(
          (ty_block){block, patch.columns, 1}, (ty_block){source, strides[1], strides[0]}, patch.rows, patch.columns);
    w->data[slot] = block ? block : source;
    w->is_scalar[slot] = !block && strides[0] == 0;
  }
}

static char *place_of(const job *j, const ty_loop_call *call, int64_t index, workspace *w) {
  return call->output >= 0 ? ty_element_at(&j->outputs[call->output], index)
                           : w->blocks + (ptrdiff_t)call->block * j->st->block_size;
}

/* Runs one call on the elements of a block from `first` on. False if it refused them. */
static bool run_call(const job *j, int i, int64_t index, int64_t first, int64_t count, workspace *w) {
  const ty_loop_call *call = &j->st->code.instructions[i];
  const void *operands[3] = {NULL};
  unsigned scalars = 0;
  int64_t width = ty_width(call->dtype);
  for (int k = 0; k < call->arity; k++) {
    bool is_scalar = w->is_scalar[call->operands[k]];
    operands[k] = (const char *)w->data[call->operands[k]] + (is_scalar ? 0 : first * width);
    scalars |= (unsigned)is_scalar << k;
  }
  int value = j->st->code.input_count + i;
  bool is_scalar = w->is_scalar[value] = scalars == (1U << call->arity) - 1;
  char *out = place_of(j, call, index, w);
  w->data[value] = out;
  const char *refusal =
      call->loop ? call->loop(out + first * width, operands, scalars, is_scalar ? 1 : count - first) : NULL;
  if (!call->loop) j->loops->convert[call->from][call->dtype](out, operands[0], is_scalar ? 1 : count);
  if (refusal && j->refusal) *j->refusal = refusal;
  if (is_scalar && call->output >= 0 && count > 1)
    j->loops->moving[width].copy((ty_block){out + width, 0, 1}, (ty_block){out, 0, 0}, 1, count - 1);
  return !refusal;
}

/* Gives how many of the block's elements it has done. */
static int64_t run_native(const job *j, int first, int64_t index, int64_t count, workspace *w) {
  const ty_code *code = &j->st->code;
  const ty_loop_call *call = &code->instructions[first];
  int64_t width = ty_width(call->dtype), size = count * width & -TY_NATIVE_BYTES;
  for (int i = first; i < call->native_end; i++) {
    w->data[code->input_count + i] = place_of(j, &code->instructions[i], index, w);
    w->is_scalar[code->input_count + i] = false;
  }
  bool bypasses_cache = j->bypasses_cache && index * width % TY_NATIVE_BYTES == 0;
  if (size) (bypasses_cache ? j->st->past_cache : call->native)(w->data, size);
  return width == sizeof(float) ? size / (int64_t)sizeof(float) : size / (int64_t)sizeof(double);
}

static void run_block(const job *j, ty_patch patch, const int64_t *offsets, workspace *w) {
  const ty_code *code = &j->st->code;
  int64_t count = patch.rows * patch.columns;
  load_inputs(j, patch, offsets, w);
  for (int i = 0; i < code->count;) {
    const ty_loop_call *call = &code->instructions[i];
    int end = call->native ? call->native_end : i + 1;
    int64_t done = call->native ? run_native(j, i, patch.index, count, w) : 0;
    for (; i < end && done < count && (call->output >= 0 || call->block >= 0); i++)
      if (!run_call(j, i, patch.index, done, count, w)) return;
    i = end;
  }
}

static bool must_stop(const job *j, ty_patch patch, ty_poller *poller) {
  return ty_poll(poller, (double)(patch.rows * patch.columns * j->st->code.count * SLOW_STEP));
}

static void run_blocks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const job *j = context;
  workspace w;
  for (int64_t number = begin; number < end; number++) {
    int64_t offsets[TY_MAX_PROGRAM_INPUTS];
    ty_patch patch = ty_walk_patch(&j->st->walk, &j->st->tiling, number, offsets);
    if (must_stop(j, patch, &worker->poller)) break;
    run_block(j, patch, offsets, &w);
  }
  if (j->bypasses_cache) atomic_thread_fence(memory_order_seq_cst); /* such stores are not ordered by a release */
}

/* Any stretch of the output, in blocks no larger than the planned ones. */
static void run_stretch(const job *j, int64_t index, int64_t end, workspace *w, ty_poller *poller) {
  const ty_walk *walk = &j->st->walk;
  while (index < end) {
    int64_t offsets[TY_MAX_PROGRAM_INPUTS] = {0}, row = index < walk->dims[0] ? 0 : index / walk->dims[0],
            column = index - row * walk->dims[0];
    ty_patch patch = {1, ty_min(ty_min(walk->dims[0] - column, end - index), j->st->tiling.columns), index};
    if (patch.columns == walk->dims[0] && j->st->tiling.rows > 1)
      patch.rows =
          ty_min(ty_min(j->st->tiling.rows, (end - index) / patch.columns), walk->dims[1] - row % walk->dims[1]);
    if (must_stop(j, patch, poller)) return;
    ty_walk_offsets(walk, 1, row, offsets);
    for (int slot = 0; slot < walk->operands; slot++) offsets[slot] += column * walk->strides[slot][0];
    run_block(j, patch, offsets, w);
    index += patch.rows * patch.columns;
  }
}

void ty_run_epilogue(const ty_launch *launch, size_t own_size, int64_t first, int64_t rows, int64_t row_stride,
                     int64_t columns, ty_poller *poller) {
  job j = {ty_loops_of(launch),
           (const ty_program_state *)((char *)launch->state + own_size),
           launch->inputs + launch->op->input_count,
           launch->outputs,
           NULL,
           false};
  workspace w;
  if (columns == row_stride) columns *= rows, rows = 1;
  for (int64_t row = 0; row < rows; row++)
    run_stretch(&j, first + row * row_stride, first + row * row_stride + columns, &w, poller);
}

/* Items are cache lines, so that no two threads write to one. */
static inline void run_lines(const ty_launch *launch, int64_t begin, int64_t end) {
  const ty_program_state *st = launch->state;
  const ty_layout *out = launch->outputs;
  int64_t offset = begin ? begin * LINE * ty_width(out->dtype) : 0;
  const void *operands[3];
  double converted[3];
  for (int slot = 0; slot < launch->input_count; slot++) {
    const ty_layout *input = &launch->inputs[slot];
    bool is_scalar = st->scalars >> slot & 1;
    if (is_scalar) ty_loops_of(launch)->convert[input->dtype][out->dtype](&converted[slot], input->data, 1);
    operands[slot] = is_scalar ? (char *)&converted[slot] : (char *)input->data + offset;
  }
  st->loop((char *)out->data + offset, operands, st->scalars, ty_min(end * LINE, st->count) - begin * LINE);
}

static void run_one_loop(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  TY_EACH_PIECE (&worker->poller, first, last, end - begin, LINE * SLOW_STEP)
    run_lines(context, begin + first, begin + last);
}

static ty_status run_in_one_loop(const ty_launch *launch) {
  int64_t lines = (((const ty_program_state *)launch->state)->count + LINE - 1) / LINE;
  if (lines > FEW_LINES) return ty_parallel(launch, lines, 0.2 * LINE, run_one_loop, launch);
  if (lines) run_lines(launch, 0, lines);
  return TY_OK;
}

/* Such stores must be aligned, and gain nothing on lines that have just been read. */
static bool may_bypass_cache(const ty_launch *launch) {
  for (const ty_layout *out = launch->outputs; out < launch->outputs + launch->output_count; out++) {
    if ((uintptr_t)out->data % TY_NATIVE_BYTES) return false;
    for (int slot = 0; slot < launch->input_count; slot++)
      if (launch->inputs[slot].data == out->data) return false;
  }
  return true;
}

static ty_status run(const ty_launch *launch) {
  const ty_program_state *st = launch->state;
  if (st->form == TY_ONE_LOOP) return run_in_one_loop(launch);
  if (st->form == TY_ONE_COPY) return ty_cpu_copy(launch, launch->outputs, launch->inputs);
  _Atomic(const char *) refusal = NULL;
  double elements = (double)(ty_min(st->tiling.rows, st->walk.dims[1]) * st->tiling.columns);
  TY_TRY(ty_parallel(launch, st->tiling.count, 20 + elements * (0.1 + 0.1 * st->code.count), run_blocks,
                     &(job){ty_loops_of(launch), st, launch->inputs, launch->outputs, &refusal,
                            st->past_cache && may_bypass_cache(launch)}));
  return refusal ? TY_INVALID("%s", refusal) : TY_OK;
}

const ty_kernel ty_cpu_program_kernel = {.prepare = ty_prepare_program, .run = run};
