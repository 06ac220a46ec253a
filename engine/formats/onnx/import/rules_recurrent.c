/* RNN, GRU and LSTM. Each direction multiplies all its inputs at once, and then loops over the steps. */
#include "formats/onnx/import/rules.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { STEP, HISTORY, H, C }; /* the loop's values */
enum { FORWARD, REVERSE, BOTH };

typedef struct activation {
  int kind;
  double alpha, beta;
} activation;

typedef struct pass pass;

typedef struct cell {
  int gates, states;
  const char *activations[3]; /* the defaults */
  void (*advance)(ty_scope *s, const pass *p, ty_tensor *input, ty_tensor *const *old, ty_tensor **next);
} cell;

/* One direction. */
struct pass {
  const ty_onnx_node *node;
  const cell *cell;
  bool is_reversed;
  activation activations[3];
  ty_tensor *width, *inputs, *weight, *bias, *peepholes; /* the weight and bias are the recurrent ones */
};

/* ---- Activations ---- */

enum { RELU, TANH, SIGMOID, SOFTPLUS, SOFTSIGN, LEAKY, THRESHOLDED, ELU, HARD_SIGMOID, AFFINE, SCALED_TANH };
#define ACTIVATIONS "Relu Tanh Sigmoid Softplus Softsign LeakyRelu ThresholdedRelu Elu HardSigmoid Affine ScaledTanh"

static double next_parameter(const Onnx__AttributeProto *list, size_t *used, double otherwise) {
  return list && *used < list->n_floats ? list->floats[(*used)++] : otherwise;
}

/* The lists of alphas and betas have entries only for the activations that take them. */
static void read_activations(ty_scope *s, const ty_onnx_node *n, pass *p, int direction, size_t used[2]) {
  static const float alphas[] = {[LEAKY] = 0.01F, 1, 1, 0.2F, 1, 1}, betas[] = {[HARD_SIGMOID] = 0.5F, 0, 1};
  const Onnx__AttributeProto *names = ATTRIBUTE("activations", STRINGS);
  size_t count = 1 + (p->cell->gates > 1) + (p->cell->gates > 3), first = (size_t)direction * count;
  for (size_t i = 0; i < count && EXPECT(!names || first + i < names->n_strings, "it has too few activations"); i++) {
    const char *usual = p->cell->activations[i];
    ProtobufCBinaryData name =
        names ? names->strings[first + i] : (ProtobufCBinaryData){strlen(usual), (uint8_t *)usual};
    activation *f = &p->activations[i];
    f->kind = ty_onnx_word_place(ACTIVATIONS, name.data, name.len);
    if (f->kind < 0)
      LACK("the activation '%.*s'", (int)ty_min((int64_t)name.len, 40), name.len ? (char *)name.data : "");
    if (f->kind >= LEAKY) f->alpha = next_parameter(ATTRIBUTE("activation_alpha", FLOATS), &used[0], alphas[f->kind]);
    if (f->kind >= HARD_SIGMOID)
      f->beta = next_parameter(ATTRIBUTE("activation_beta", FLOATS), &used[1], betas[f->kind]);
  }
}

static ty_tensor *activate(ty_scope *s, const activation *f, ty_tensor *x) {
  static const char *const ops[] = {"relu", "tanh", "sigmoid", "softplus"};
  switch (f->kind) {
  case SOFTSIGN: return ty_onnx_softsign(s, x);
  case LEAKY: return ty_onnx_leaky_relu(s, x, NUMBER(f->alpha));
  case THRESHOLDED: return ty_onnx_thresholded_relu(s, x, f->alpha);
  case ELU: return ty_onnx_elu(s, x, f->alpha, 1);
  case HARD_SIGMOID: return ty_onnx_ramp(s, x, f->alpha, f->beta);
  case AFFINE: return ADD(MUL(x, NUMBER(f->alpha)), NUMBER(f->beta));
  case SCALED_TANH: return MUL(OP("tanh", MUL(x, NUMBER(f->beta))), NUMBER(f->alpha));
  default: return OP(ops[f->kind], x);
  }
}

static ty_tensor *gate(ty_scope *s, const pass *p, int which, ty_tensor *x) {
  const ty_onnx_node *n = p->node;
  if (HAS("clip")) x = OP("clamp", x, NUMBER(-REAL("clip", 0)), NUMBER(REAL("clip", 0)));
  return activate(s, &p->activations[which], x);
}

/* ---- Cells ---- */

static ty_tensor *part(ty_scope *s, const pass *p, ty_tensor *x, int first, int count, int axis) {
  return SLICE(x, MUL(p->width, WHOLE(first)), MUL(p->width, WHOLE(count)), axis);
}

/* The recurrent product for some of the gates. */
static ty_tensor *recur(ty_scope *s, const pass *p, ty_tensor *h, int first, int count) {
  return OP("linear", h, part(s, p, p->weight, first, count, 0), p->bias ? part(s, p, p->bias, first, count, 0) : NULL);
}

static void advance_rnn(ty_scope *s, const pass *p, ty_tensor *input, ty_tensor *const *old, ty_tensor **next) {
  next[H] = gate(s, p, 0, ADD(recur(s, p, old[H], 0, 1), input));
}

static void advance_gru(ty_scope *s, const pass *p, ty_tensor *input, ty_tensor *const *old, ty_tensor **next) {
  const ty_onnx_node *n = p->node;
  ty_tensor *gates = gate(s, p, 0, ADD(recur(s, p, old[H], 0, 2), part(s, p, input, 0, 2, 1)));
  ty_tensor *update = part(s, p, gates, 0, 1, 1), *reset = part(s, p, gates, 1, 1, 1);
  ty_tensor *recalled =
      INT("linear_before_reset", 0) ? MUL(recur(s, p, old[H], 2, 1), reset) : recur(s, p, MUL(old[H], reset), 2, 1);
  ty_tensor *fresh = gate(s, p, 1, ADD(recalled, part(s, p, input, 2, 1, 1)));
  next[H] = ADD(MUL(SUB(WHOLE(1), update), fresh), MUL(update, old[H]));
}

static ty_tensor *peeping_gate(ty_scope *s, const pass *p, ty_tensor *sums, int which, ty_tensor *c) {
  ty_tensor *x = part(s, p, sums, which, 1, 1);
  return gate(s, p, 0, p->peepholes ? ADD(x, MUL(c, part(s, p, p->peepholes, which, 1, 0))) : x);
}

static void advance_lstm(ty_scope *s, const pass *p, ty_tensor *input, ty_tensor *const *old, ty_tensor **next) {
  enum { INPUT, OUTPUT, FORGET, CELL };
  const ty_onnx_node *n = p->node;
  ty_tensor *sums = ADD(recur(s, p, old[H], 0, 4), input), *admitted = peeping_gate(s, p, sums, INPUT, old[C]);
  ty_tensor *kept = INT("input_forget", 0) ? SUB(WHOLE(1), admitted) : peeping_gate(s, p, sums, FORGET, old[C]);
  next[C] = ADD(MUL(kept, old[C]), MUL(admitted, gate(s, p, 1, part(s, p, sums, CELL, 1, 1))));
  next[H] = MUL(peeping_gate(s, p, sums, OUTPUT, next[C]), activate(s, &p->activations[2], next[C]));
}

/* ---- The loop ---- */

static void has_step(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("lt", values[STEP], DIM(((const pass *)context)->inputs, 0));
}

/* Past its length, an item keeps its state and gives zeros. */
static void take_step(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  const pass *p = context;
  const ty_onnx_node *n = p->node;
  ty_onnx_folder folder;
  ty_onnx_begin_folding(&folder, n->frame->importer);
  ty_tensor *time = p->is_reversed ? SUB(SUB(DIM(p->inputs, 0), WHOLE(1)), values[STEP]) : values[STEP];
  p->cell->advance(s, p, ty_take(s, p->inputs, time, 0), values, results);
  ty_tensor *shown = results[H];
  if (IN(LENGTHS)) {
    ty_tensor *is_live = OP("lt", time, ty_unsqueeze(s, IN(LENGTHS), 1));
    shown = WHERE(is_live, shown, WHOLE(0));
    for (int i = H; i < H + p->cell->states; i++) results[i] = WHERE(is_live, results[i], values[i]);
  }
  results[STEP] = ADD(values[STEP], WHOLE(1));
  results[HISTORY] = WANTS(0) ? OP("put", values[HISTORY], time, shown) : values[HISTORY];
  ty_onnx_end_folding(&folder);
}

static ty_tensor *time_first(ty_scope *s, const ty_onnx_node *n, ty_tensor *x) {
  return x && INT("layout", 0) ? PERMUTE(x, 1, 0, 2) : x;
}

static ty_tensor *for_direction(ty_scope *s, ty_tensor *x, int direction) {
  return x ? OVER("squeeze", SLICE(x, WHOLE(direction), WHOLE(1), 0), 0) : NULL;
}

static void run_pass(ty_scope *s, pass *p, int direction, ty_tensor **last) {
  const ty_onnx_node *n = p->node;
  int gates = p->cell->gates;
  ty_tensor *x = time_first(s, n, IN(X)), *biases = for_direction(s, IN(B), direction);
  p->weight = for_direction(s, IN(R), direction);
  p->bias = biases ? part(s, p, biases, gates, gates, 0) : NULL;
  p->peepholes = for_direction(s, IN(PEEPHOLES), direction);
  p->inputs = OP("linear", x, for_direction(s, IN(W), direction), biases ? part(s, p, biases, 0, gates, 0) : NULL);
  ty_option dtype = TY_INT("dtype", ty_tensor_dtype(IN(X)));
  ty_tensor *shape = ty_onnx_shape(s, TY_IN(DIM(x, 1), p->width));
  ty_tensor *initial[] = {
      INT64(0), OP_WITH("zeros", (ty_onnx_shape(s, TY_IN(WANTS(0) ? DIM(x, 0) : WHOLE(0), shape))), dtype), NULL, NULL};
  for (int i = 0; i < p->cell->states; i++) {
    ty_tensor *given = for_direction(s, time_first(s, n, IN(INITIAL_H + i)), direction);
    initial[H + i] = given ? OP("broadcast_to", given, shape) : OP_WITH("zeros", (shape), dtype);
  }
  WHILE(has_step, take_step, p, initial, H + p->cell->states, last);
}

static ty_tensor *recurrent(ty_scope *s, const ty_onnx_node *n, const cell *kind) {
  int way = CHOICE("direction", "forward reverse bidirectional"), directions = way == BOTH ? 2 : 1;
  if (!ty_onnx_has_rank(s, IN(R), 3, 3)) return NULL;
  const int64_t *dims = IN(R)->layout.shape.dims;
  if (!EXPECT(ty_may_equal(dims[0], directions) && ty_may_equal(dims[2], INT("hidden_size", TY_UNKNOWN)),
              "its weights do not suit its direction and hidden_size"))
    return NULL;
  ty_tensor *last[2][4] = {0};
  size_t used[2] = {0};
  for (int direction = 0; direction < directions; direction++) {
    pass p = {n, kind, way == REVERSE || direction == 1, .width = DIM(IN(R), 2)};
    read_activations(s, n, &p, direction, used);
    if (s->status == TY_OK) run_pass(s, &p, direction, last[direction]);
  }
  for (int i = 0; i <= kind->states; i++)
    n->outputs[i] = ty_apply(s, "stack", (ty_tensor *[]){last[0][HISTORY + i], last[1][HISTORY + i]}, directions,
                             TY_WITH(TY_INT("axis", i == 0 || INT("layout", 0))));
  return INT("layout", 0) ? PERMUTE(n->outputs[0], 2, 0, 1, 3) : n->outputs[0];
}

static ty_tensor *rnn(ty_scope *s, const ty_onnx_node *n) {
  return recurrent(s, n, &(cell){1, 1, {"Tanh"}, advance_rnn});
}

static ty_tensor *gru(ty_scope *s, const ty_onnx_node *n) {
  return recurrent(s, n, &(cell){3, 1, {"Sigmoid", "Tanh"}, advance_gru});
}

static ty_tensor *lstm(ty_scope *s, const ty_onnx_node *n) {
  return recurrent(s, n, &(cell){4, 2, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm});
}

#define SHARED "activation_alpha activation_beta activations clip direction hidden_size layout"

const ty_onnx_operator ty_onnx_recurrent_operators[] = {
    {"RNN", 7, NEWEST, "WWW|WlW>TT", SHARED, .rule = rnn},
    {"GRU", 7, NEWEST, "WWW|WlW>TT", SHARED " linear_before_reset", .rule = gru},
    {"LSTM", 7, NEWEST, "WWW|WlWWW>TTT", SHARED " input_forget", .rule = lstm},
    {0},
};
