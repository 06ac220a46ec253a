/* Loops and branches as jumps. What a loop carries, and what a branch gives, is moved into storages made beforehand;
 * the variables that they write are carried and given in the same way. */
#include "session/planner.h"

ty_status ty_move_together(ty_planner *p, ty_value *const *to, ty_value **from, int count) {
  for (int i = 0; i < count; i++) to[i]->storage->writes = to[i] != from[i]; /* marks what is about to change */
  for (int i = 0; i < count; i++) {
    if (to[i] == from[i] || !ty_viewed_storage(from[i])->writes) continue;
    ty_value *saved;
    TY_TRY(ty_new_value_like(p, &saved, from[i]));
    TY_TRY(ty_append_move(p, saved, from[i]));
    from[i] = saved;
  }
  for (int i = 0; i < count; i++) {
    to[i]->storage->writes = 0;
    if (to[i] != from[i]) TY_TRY(ty_append_move(p, to[i], from[i]));
  }
  return TY_OK;
}

static ty_status open_block(ty_planner *p, bool is_loop) {
  ty_plan_block *block;
  TY_TAKE(&p->plan->memory, block, 1);
  *block = (ty_plan_block){p->block, is_loop, true, NULL, NULL};
  p->block = block;
  TY_TRY(ty_new_instruction(p, &block->start, TY_LABEL, 0, 0));
  TY_TRY(ty_new_instruction(p, &block->end, TY_LABEL, 0, 0));
  return ty_append(p, block->start);
}

static ty_status close_block(ty_planner *p) {
  ty_plan_block *block = p->block;
  block->is_open = false;
  p->block = block->outer;
  return ty_append(p, block->end);
}

/* Always, if the condition is null. */
static ty_status jump_unless(ty_planner *p, ty_value *condition, ty_instruction *label) {
  ty_instruction *jump;
  TY_TRY(ty_new_instruction(p, &jump, condition ? TY_JUMP_UNLESS : TY_JUMP, condition != NULL, 0));
  if (condition) jump->inputs[0] = condition;
  jump->target = label;
  return ty_append(p, jump);
}

/* The values that pass through a node: its outputs, and then each variable that it writes. */
typedef struct passage {
  const ty_node *node;
  int outputs, count;
  ty_variable **variables; /* indexed as the values are */
} passage;

static ty_status list_passage(ty_planner *p, const ty_node *node, passage *pass) {
  int outputs = node->record.call.output_count - 1;
  *pass = (passage){node, outputs, outputs, NULL};
  TY_TAKE(&p->transient, pass->variables,
          outputs + ty_node_child(node, 0)->variable_count + ty_node_child(node, 1)->variable_count);
  for (int which = 0; which < 2; which++) {
    const ty_graph *child = ty_node_child(node, which);
    for (int i = 0; i < child->variable_count; i++) {
      ty_variable_state *state;
      if (!child->variables[i].is_written) continue;
      TY_TRY(ty_variable_state_of(p, &state, child->variables[i].variable));
      if (state->listed_in != pass->variables) pass->variables[pass->count++] = child->variables[i].variable;
      state->listed_in = pass->variables;
    }
  }
  return TY_OK;
}

/* The values of `tensors`, null for those of a branch that nothing needs, and of the variables as they are now. */
static ty_status gather(ty_planner *p, const passage *pass, ty_tensor *const *tensors, ty_value ***out) {
  ty_value **values;
  TY_TAKE(&p->transient, values, pass->count + 1);
  for (int i = 0; i < pass->count; i++) {
    ty_variable_state *state;
    if (i >= pass->outputs) {
      TY_TRY(ty_variable_state_of(p, &state, pass->variables[i]));
      values[i] = state->current;
    } else if (tensors &&
               (pass->node->kind == TY_WHILE_NODE || ty_note_of(p, pass->node->record.outputs[i])->is_needed)) {
      TY_TRY(ty_value_of(p, &values[i], tensors[i]));
    }
  }
  *out = values;
  return TY_OK;
}

static ty_status set_variables(ty_planner *p, const passage *pass, ty_value *const *values) {
  for (int i = pass->outputs; i < pass->count; i++) {
    ty_variable_state *state;
    TY_TRY(ty_variable_state_of(p, &state, pass->variables[i]));
    state->current = values[i];
  }
  return TY_OK;
}

static ty_status set_outputs(ty_planner *p, const passage *pass, ty_value *const *values, ty_value *what_ran) {
  for (int i = 0; i <= pass->outputs; i++) {
    ty_tensor_note *note = ty_note_of(p, pass->node->record.outputs[i]);
    if (!note->is_fed) note->value = i < pass->outputs ? values[i] : what_ran;
  }
  return set_variables(p, pass, values);
}

/* ---- Loops ---- */

static ty_status lower_child(ty_planner *p, const ty_graph *child, ty_value *const *parameters) {
  for (int i = 0; i < child->parameter_count; i++) ty_note_of(p, ty_parameter(child, i))->value = parameters[i];
  return ty_lower_nodes(p, child);
}

/* counter + 1, or 0 if there is no counter yet. */
static ty_status next_count(ty_planner *p, ty_value **out, const ty_value *counter) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, p->runtime);
  ty_tensor *next = ty_scope_number(s, TY_INTEGER(counter != NULL));
  if (counter) next = ty_apply(s, "add", TY_IN(counter->tensor, next), TY_NONE);
  if (s->status == TY_OK) s->status = ty_value_of(p, out, next);
  return ty_scope_close(s, NULL, NULL);
}

/* What the condition writes holds also when it ends the loop, so it is put aside before the way out. */
static ty_status lower_condition(ty_planner *p, const passage *pass, ty_value **carried, int count, ty_value **last) {
  const ty_graph *condition = ty_node_child(pass->node, TY_FIRST_CHILD);
  ty_value *test, **written;
  TY_TRY(lower_child(p, condition, carried));
  TY_TRY(ty_value_of(p, &test, condition->results[0]));
  TY_TRY(ty_bring_to(p, &test, p->cpu));
  TY_TRY(gather(p, pass, NULL, &written));
  for (int i = 0; i < count; i++) {
    last[i] = carried[i];
    if (!written[i] || written[i] == carried[i]) continue;
    TY_TRY(ty_new_value_like(p, &last[i], carried[i]));
    TY_TRY(ty_append_move(p, last[i], written[i]));
  }
  return jump_unless(p, test, p->block->end);
}

/* A loop's value starts with the shape and on the device of its initial one, unless an earlier try has seen it change.
 * That outlasts a try of an outer loop, or each level of nesting would double the tries. */
static ty_status new_carried(ty_planner *p, ty_value **out, const passage *pass, int index, const ty_value *initial) {
  if (index >= pass->outputs) return ty_new_value_like(p, out, initial);
  const ty_tensor *output = pass->node->record.outputs[index];
  const ty_tensor_note *note = ty_note_of(p, output);
  ty_shape shape = initial->layout.shape;
  if (!ty_shape_merge(&shape, &output->layout.shape))
    return TY_INVALID("value %d starts as %s, not %s", index + 1, ty_shape_text(&initial->layout.shape).chars,
                      ty_shape_text(&output->layout.shape).chars);
  ty_device *device = note->moves_to && ty_device_of(initial) == p->cpu ? note->moves_to : ty_device_of(initial);
  return ty_new_value(p, out, initial->layout.dtype, note->changes_shape ? &output->layout.shape : &shape, device);
}

/* For another try, a value whose shape changes gets its declared shape, and one that leaves the CPU is carried where it
 * goes. */
static ty_status note_changes(ty_planner *p, const passage *pass, ty_value *const *carried, ty_value *const *next,
                              bool *has_changed) {
  for (int i = 0; i < pass->outputs; i++) {
    const ty_tensor *output = pass->node->record.outputs[i];
    const ty_shape *declared = &output->layout.shape, *assumed = &carried[i]->layout.shape;
    ty_tensor_note *note = ty_note_of(p, output);
    ty_shape merged = *declared;
    if (!ty_shape_merge(&merged, &next[i]->layout.shape))
      return TY_INVALID("the body changes value %d from %s to %s", i + 1, ty_shape_text(declared).chars,
                        ty_shape_text(&next[i]->layout.shape).chars);
    if (ty_device_of(carried[i]) == p->cpu && ty_device_of(next[i]) != p->cpu)
      note->moves_to = ty_device_of(next[i]), *has_changed = true;
    if (!ty_shape_equal(assumed, &next[i]->layout.shape) && !ty_shape_equal(assumed, declared))
      note->changes_shape = *has_changed = true;
  }
  return TY_OK;
}

/* Lowers the loop as if each value kept the shape and the device that it starts with. */
static ty_status try_loop(ty_planner *p, const passage *pass, ty_value **initial, int count, ty_value **last,
                          bool *has_changed) {
  const ty_graph *body = ty_node_child(pass->node, TY_SECOND_CHILD);
  ty_value **carried, **next;
  TY_TAKE(&p->transient, carried, count);
  for (int i = 0; i < count; i++) {
    TY_TRY(new_carried(p, &carried[i], pass, i, initial[i]));
    TY_TRY(ty_append_move(p, carried[i], initial[i]));
  }
  TY_TRY(open_block(p, true));
  for (int i = 0; i < count; i++) carried[i]->block = p->block;
  TY_TRY(set_variables(p, pass, carried));
  TY_TRY(lower_condition(p, pass, carried, count, last));
  TY_TRY(lower_child(p, body, carried));
  TY_TRY(gather(p, pass, body->results, &next));
  if (count > pass->count) TY_TRY(next_count(p, &next[pass->count], carried[pass->count]));
  TY_TRY(note_changes(p, pass, carried, next, has_changed));
  TY_TRY(ty_move_together(p, carried, next, count));
  TY_TRY(jump_unless(p, NULL, p->block->start));
  return close_block(p);
}

ty_status ty_lower_while(ty_planner *p, const ty_node *node) {
  passage pass;
  ty_value **initial, **last;
  TY_TRY(list_passage(p, node, &pass));
  TY_TRY(gather(p, &pass, node->record.call.inputs, &initial));
  int count = pass.count + ty_note_of(p, node->record.outputs[pass.outputs])->is_needed, start = p->plan->count;
  if (count > pass.count) TY_TRY(next_count(p, &initial[pass.count], NULL));
  TY_TAKE(&p->transient, last, pass.count + 1);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    p->plan->count = start;
    TY_TRY(try_loop(p, &pass, initial, count, last, &has_changed));
  }
  for (int i = 0; i < count; i++) last[i]->block = p->block;
  return set_outputs(p, &pass, last, last[pass.count]);
}

/* ---- Branches ---- */

/* Leaves a place for each move, since where they go depends on the other branch too. */
static ty_status lower_branch(ty_planner *p, const passage *pass, int which, ty_value ***given, int *first_move) {
  const ty_graph *branch = ty_node_child(pass->node, which);
  TY_TRY(ty_lower_nodes(p, branch));
  TY_TRY(gather(p, pass, branch->results, given));
  *first_move = p->plan->count;
  for (int i = 0; i < pass->count; i++)
    if ((*given)[i]) TY_TRY(ty_append_move(p, (*given)[i], (*given)[i]));
  return TY_OK;
}

static ty_status join_branches(ty_planner *p, const passage *pass, ty_value **given[2], int moves[2],
                               ty_value **joined) {
  for (int i = 0; i < pass->count; i++) {
    if (!given[0][i]) continue;
    const ty_layout *a = &given[0][i]->layout;
    bool agree = ty_shape_equal(&a->shape, &given[1][i]->layout.shape);
    ty_device *device = ty_device_of(given[ty_device_of(given[0][i]) == p->cpu][i]);
    const ty_shape *declared =
        i < pass->outputs ? &pass->node->record.outputs[i]->layout.shape : &pass->variables[i]->shape;
    TY_TRY(ty_new_value(p, &joined[i], a->dtype, agree ? &a->shape : declared, device));
    for (int which = 0; which < 2; which++) {
      ty_instruction *move = p->plan->instructions[moves[which]++];
      move->outputs[0] = joined[i];
      move->device = device;
      if (ty_is_dynamic(joined[i])) move->kind = TY_EAGER;
    }
  }
  return TY_OK;
}

ty_status ty_lower_cond(ty_planner *p, const ty_node *node) {
  passage pass;
  ty_value *predicate, **before, **given[2], **joined;
  ty_instruction *second, *after;
  int moves[2];
  TY_TRY(list_passage(p, node, &pass));
  TY_TRY(ty_value_of(p, &predicate, node->record.call.inputs[0]));
  TY_TRY(ty_bring_to(p, &predicate, p->cpu));
  ty_number constant;
  if (ty_tensor_known_number(predicate->tensor, &constant)) {
    const ty_graph *taken = ty_node_child(node, !constant.integer);
    TY_TRY(ty_lower_nodes(p, taken));
    TY_TRY(gather(p, &pass, taken->results, &joined));
    return set_outputs(p, &pass, joined, predicate);
  }
  TY_TRY(gather(p, &pass, NULL, &before));
  TY_TRY(ty_new_instruction(p, &second, TY_LABEL, 0, 0));
  TY_TRY(ty_new_instruction(p, &after, TY_LABEL, 0, 0));
  TY_TRY(jump_unless(p, predicate, second));
  for (int which = 0; which < 2; which++) {
    TY_TRY(set_variables(p, &pass, before));
    TY_TRY(open_block(p, false));
    TY_TRY(lower_branch(p, &pass, which, &given[which], &moves[which]));
    TY_TRY(close_block(p));
    if (which == 0) TY_TRY(jump_unless(p, NULL, after));
    TY_TRY(ty_append(p, which == 0 ? second : after));
  }
  TY_TAKE(&p->transient, joined, pass.count);
  TY_TRY(join_branches(p, &pass, given, moves, joined));
  return set_outputs(p, &pass, joined, predicate);
}
