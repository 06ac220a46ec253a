/* Elementwise fusion. An op joins the groups of its operands that have its shape and are still open. A group closes
 * when anything else reads one of its values, and runs where its last member stood. One that is the only reader of a
 * matrix product or a convolution becomes that kernel's epilogue. */
#include "session/planner.h"

/* Leaves room for the conversions that a back end adds. */
enum { MAX_MEMBERS = 32, MAX_INPUTS = TY_MAX_PROGRAM_INPUTS };

typedef struct group {
  ty_instruction *members[MAX_MEMBERS];
  int count, stretch; /* which stretch between jumps and moves it is in */
  bool is_closed;
} group;

/* What a list of members reads from outside, and what it must write out. */
typedef struct boundary {
  ty_value *inputs[3 * MAX_MEMBERS], *outputs[MAX_MEMBERS];
  int input_count, output_count;
  int reads[3 * MAX_MEMBERS];
} boundary;

static bool is_elementwise(const ty_instruction *instruction) {
  return instruction->kind == TY_KERNEL && instruction->call.op->element;
}

static int member_giving(const group *g, const ty_value *value) {
  for (int i = g->count - 1; i >= 0 && value->producer; i--)
    if (g->members[i] == value->producer) return i;
  return -1;
}

static int input_place(const boundary *b, const ty_value *value) {
  int place = 0;
  while (place < b->input_count && b->inputs[place] != value) place++;
  return place;
}

static void find_boundary(const group *g, boundary *b) {
  int inner_reads[MAX_MEMBERS] = {0};
  b->input_count = b->output_count = 0;
  for (int i = 0; i < g->count; i++) {
    for (int slot = 0; slot < g->members[i]->call.input_count; slot++) {
      ty_value *value = g->members[i]->inputs[slot];
      int member = member_giving(g, value), place = member < 0 ? input_place(b, value) : 0;
      if (member < 0 && place == b->input_count) b->inputs[b->input_count++] = value, b->reads[place] = 0;
      ++*(member < 0 ? &b->reads[place] : &inner_reads[member]);
    }
  }
  for (int i = 0; i < g->count; i++)
    if (inner_reads[i] < g->members[i]->outputs[0]->uses) b->outputs[b->output_count++] = g->members[i]->outputs[0];
}

static group *group_of(const ty_value *value) { return value && value->producer ? value->producer->group : NULL; }

/* Puts `earlier` in front of `g`, if the result is small enough for a program. */
static bool absorb(group *g, const group *earlier) {
  group both = *earlier;
  if (both.count + g->count > MAX_MEMBERS) return false;
  memcpy(both.members + both.count, g->members, (size_t)g->count * sizeof(ty_instruction *));
  both.count += g->count;
  boundary b;
  find_boundary(&both, &b);
  if (b.input_count > MAX_INPUTS || b.output_count > TY_MAX_PROGRAM_OUTPUTS) return false;
  *g = both;
  return true;
}

static ty_status join_operands(ty_planner *p, ty_instruction *instruction, int stretch) {
  group own = {{instruction}, 1, stretch, false}, *home = NULL;
  bool fuses = ty_optimizes(p, TY_FUSION) && ty_device_kernel(instruction->device, ty_op_find(p->runtime, "fused"));
  for (int slot = 0; slot < instruction->call.input_count && fuses; slot++) {
    const ty_value *operand = instruction->inputs[slot];
    group *g = group_of(operand);
    if (!g || g->is_closed || g->stretch != stretch || g->members[0]->device != instruction->device ||
        member_giving(&own, operand) >= 0 ||
        !ty_shape_equal(&operand->layout.shape, &instruction->outputs[0]->layout.shape))
      continue;
    if (absorb(&own, g)) home = g;
  }
  if (!home) TY_TAKE(&p->transient, home, 1);
  *home = own;
  for (int i = 0; i < own.count; i++) own.members[i]->group = home;
  return TY_OK;
}

static ty_status form_groups(ty_planner *p) {
  for (int i = 0, stretch = 0; i < p->plan->count; i++) {
    ty_instruction *instruction = p->plan->instructions[i];
    stretch += instruction->kind == TY_MOVE || instruction->kind >= TY_LABEL ||
               (instruction->kind == TY_EAGER && !instruction->call.op);
    instruction->stretch = stretch;
    TY_TRY(ty_poll_planning(p));
    if (is_elementwise(instruction)) TY_TRY(join_operands(p, instruction, stretch));
    for (int slot = 0; slot < instruction->call.input_count; slot++) {
      group *g = group_of(instruction->inputs[slot]);
      if (g && g != instruction->group) g->is_closed = true;
    }
  }
  return TY_OK;
}

/* ---- One instruction for each group ---- */

/* The kernel whose epilogue the group can be, with its result moved to the front of the inputs; or null. */
static ty_instruction *find_host(const ty_planner *p, const group *g, boundary *b) {
  if (!ty_optimizes(p, TY_EPILOGUES) || b->output_count != 1) return NULL;
  for (int i = 0; i < g->count; i++) /* integer arithmetic can fail, and an epilogue has no way to say so */
    if (!ty_is_float(g->members[i]->launch.program->steps->operand_dtype)) return NULL;
  const ty_layout *out = &b->outputs[0]->layout;
  for (int i = 0; i < b->input_count && (out->dtype == TY_FLOAT32 || out->dtype == TY_FLOAT64); i++) {
    ty_value *input = b->inputs[i];
    ty_instruction *host = input->producer;
    if (!host || host->kind != TY_KERNEL || !host->kernel->takes_epilogue || host->launch.program ||
        host->stretch != g->stretch || host->device != g->members[0]->device || input->uses != b->reads[i] ||
        input->layout.dtype != out->dtype || !ty_shape_equal(&input->layout.shape, &out->shape))
      continue;
    b->inputs[i] = b->inputs[0];
    b->inputs[0] = input;
    return host;
  }
  return NULL;
}

static ty_status write_program(ty_planner *p, const group *g, const boundary *b, ty_program **out) {
  ty_step *steps;
  TY_TAKE(&p->plan->memory, steps, g->count);
  TY_TAKE(&p->plan->memory, *out, 1);
  **out = (ty_program){b->input_count, g->count, b->output_count, steps, {0}};
  for (int i = 0; i < g->count; i++) {
    steps[i] = g->members[i]->launch.program->steps[0];
    for (int slot = 0; slot < g->members[i]->call.input_count; slot++) {
      int member = member_giving(g, g->members[i]->inputs[slot]);
      steps[i].operands[slot] =
          (uint8_t)(member < 0 ? input_place(b, g->members[i]->inputs[slot]) : b->input_count + member);
    }
  }
  for (int i = 0; i < b->output_count; i++)
    (*out)->outputs[i] = (uint8_t)(b->input_count + member_giving(g, b->outputs[i]));
  return TY_OK;
}

static ty_status write_label(ty_planner *p, const group *g, const ty_instruction *host, const char **out) {
  char label[(MAX_MEMBERS + 1) * 32], *end = label;
  for (int i = host ? -1 : 0; i < g->count; i++) {
    const char *name = (i < 0 ? host : g->members[i])->call.op->name;
    if (end != label) *end++ = '+';
    end = (char *)memcpy(end, name, strnlen(name, 30)) + strnlen(name, 30);
  }
  *end++ = 0;
  return ty_region_copy(&p->plan->memory, out, label, (size_t)(end - label));
}

static ty_status emit_group(ty_planner *p, ty_instruction *last) {
  const group *g = last->group;
  if (!g) return ty_append(p, last);
  if (g->members[g->count - 1] != last) return TY_OK;
  boundary b;
  find_boundary(g, &b);
  ty_instruction *host = find_host(p, g, &b), *fused;
  if (g->count == 1 && !host) return ty_append(p, last);

  ty_program *program;
  int own = host ? host->call.input_count : 0;
  TY_TRY(write_program(p, g, &b, &program));
  TY_TRY(ty_new_instruction(p, &fused, TY_KERNEL, own + b.input_count, b.output_count));
  TY_TRY(write_label(p, g, host, &fused->label));
  fused->call.op = host ? host->call.op : ty_op_find(p->runtime, "fused");
  fused->device = last->device;
  fused->kernel = ty_device_kernel(fused->device, fused->call.op);
  fused->launch.program = program;
  fused->stretch = g->stretch;
  memcpy(fused->inputs + own, b.inputs, (size_t)b.input_count * sizeof(ty_value *));
  memcpy(fused->outputs, b.outputs, (size_t)b.output_count * sizeof(ty_value *));
  if (host) {
    memcpy(fused->inputs, host->inputs, (size_t)own * sizeof(ty_value *));
    fused->inputs[own] = NULL; /* the result itself */
    fused->call.attrs = host->call.attrs;
    host->is_needed = false;
  } else {
    TY_TRY(ty_region_copy(&p->plan->memory, &fused->call.attrs, &(ty_attr){.object = program}, sizeof(ty_attr)));
  }
  fused->is_needed = true;
  return ty_append(p, fused);
}

ty_status ty_fuse(ty_planner *p) {
  TY_TRY(form_groups(p));
  TY_TRY(ty_rewrite(p, emit_group));
  ty_keep_needed(p->plan);
  return TY_OK;
}
