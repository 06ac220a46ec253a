/* Fits a line to noisy points by gradient descent, through the C API alone. */
#include "tycho.h"

#include <stdio.h>

#define OP(name, ...) ty_apply(s, name, TY_IN(__VA_ARGS__), TY_NONE)
#define NUMBER(value) ty_scope_number(s, TY_REAL(value))

enum { POINTS = 200, STEPS = 300 };
static const double learning_rate = 0.1;

/* Points near y = 3x - 2. */
static void make_points(ty_scope *s, ty_tensor **x, ty_tensor **y) {
  ty_tensor *shape = ty_scope_ints(s, TY_LIST(int64_t, POINTS));
  *x = OP("randn", shape);
  *y = OP("add", OP("sub", OP("mul", *x, NUMBER(3)), NUMBER(2)), OP("mul", OP("randn", shape), NUMBER(0.01)));
}

/* The line is [slope, intercept]. */
static ty_tensor *mean_squared_error(ty_scope *s, ty_variable *line, ty_tensor *x, ty_tensor *y) {
  ty_tensor *both = ty_apply(s, "read", TY_NONE, TY_WITH(TY_VARIABLE(line)));
  ty_tensor *slope = OP("take", both, ty_scope_number(s, TY_INTEGER(0)));
  ty_tensor *intercept = OP("take", both, ty_scope_number(s, TY_INTEGER(1)));
  ty_tensor *error = OP("sub", OP("add", OP("mul", x, slope), intercept), y);
  return OP("mean", OP("mul", error, error));
}

static ty_status descend(ty_runtime *rt, ty_variable *line, ty_tensor *x, ty_tensor *y) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_tape *tape = NULL;
  ty_tensor *gradient = NULL;
  if (ty_scope_check(s, ty_tape_begin(rt, &tape))) ty_scope_check(s, ty_tape_watch_variable(tape, line));
  ty_tensor *loss = mean_squared_error(s, line, x, y);
  if (loss) ty_scope_check(s, ty_tape_gradients(tape, &gradient, 1, loss, NULL));
  ty_tape_release(tape);
  ty_tensor *step = OP("mul", ty_scope_adopt(s, gradient), NUMBER(-learning_rate));
  ty_apply(s, "assign_add", TY_IN(step), TY_WITH(TY_VARIABLE(line)));
  return ty_scope_close(s, NULL, NULL);
}

static ty_status fit(ty_runtime *rt, float fitted[2]) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_tensor *x, *y, *zeros = OP("zeros", ty_scope_ints(s, TY_LIST(int64_t, 2)));
  make_points(s, &x, &y);
  ty_variable *line = NULL;
  bool is_sound = y && ty_scope_check(s, ty_variable_new(rt, &line, zeros));
  for (int step = 0; step < STEPS && is_sound; step++) is_sound = ty_scope_check(s, descend(rt, line, x, y));
  ty_tensor *result = ty_apply(s, "read", TY_NONE, TY_WITH(TY_VARIABLE(line)));
  if (result) ty_scope_check(s, ty_tensor_read(rt, result, fitted, sizeof(float[2])));
  ty_variable_release(line);
  return ty_scope_close(s, NULL, NULL);
}

int main(void) {
  ty_runtime *rt = NULL;
  float line[2] = {0};
  ty_status status = ty_runtime_new(&rt, NULL);
  if (status == TY_OK) status = fit(rt, line);
  ty_runtime_release(rt);
  if (status == TY_OK) printf("slope %.2f, intercept %.2f\n", line[0], line[1]);
  else fprintf(stderr, "%s: %s\n", ty_status_name(status), ty_error_message());
  return status != TY_OK;
}
