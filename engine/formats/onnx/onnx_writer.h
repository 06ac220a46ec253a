/* What the parts of the ONNX writer share. An ONNX value is known by its name. The writer remembers its first failure,
 * after which its functions add nothing and give names that mean nothing, so only its end needs checking. */
#ifndef TY_FORMATS_ONNX_WRITER_H
#define TY_FORMATS_ONNX_WRITER_H

#include "formats/onnx/onnx.h"
#include "ops/compose.h"
#include "ops/rules.h"

/* What the writer knows of a tensor, a variable or a child graph. */
typedef struct ty_onnx_note {
  const char *name; /* of its value or initializer */
  int line;         /* in the description; 0 until it is there */
  bool is_used;     /* a tensor, by a node; a variable, by one that writes it */
} ty_onnx_note;

typedef struct ty_onnx_writer {
  ty_interceptor lowering;
  ty_graph *graph;
  ty_scope scope; /* has the status, and holds the initializers' tensors */
  ty_region memory;
  ty_map notes;
  ty_onnx_note spare_note;
  bool *is_kept; /* by node id */
  ty_tensor *const *outputs;
  int output_count, names_made;
  uint64_t initializer_bytes;
  Onnx__GraphProto *root, *open;
} ty_onnx_writer;

static inline bool ty_onnx_is_sound(const ty_onnx_writer *w) { return w->scope.status == TY_OK; }

/* Constants of few elements are written where they are used. The others are initializers. */
static inline bool ty_onnx_is_small(const ty_shape *shape) { return ty_shape_is_known(shape) && ty_count(shape) <= 16; }

/* ---- onnx_emit.c ---- */

/* Memory that lasts as long as the writer: a copy of `bytes`, or zeros if that is null. Null after a failure. */
void *ty_onnx_keep(ty_onnx_writer *w, const void *bytes, size_t size);
char *ty_onnx_keep_text(ty_onnx_writer *w, const char *text);

/* Appends to a repeated field of messages. */
void ty_onnx_push(ty_onnx_writer *w, void *items, size_t *count, void *item);
#define TY_ONNX_PUSH(w, message, field, item) ty_onnx_push(w, &(message)->field, &(message)->n_##field, item)

ty_onnx_note *ty_onnx_note_of(ty_onnx_writer *w, const void *object);

/* A name that nothing else has. */
const char *ty_onnx_new_name(ty_onnx_writer *w);
Onnx__ValueInfoProto *ty_onnx_declare(ty_onnx_writer *w, const char *name, const ty_layout *layout);

/* Adds a node to the open graph, with new names for its outputs. A null input is an absent one. Null after a failure.
 */
Onnx__NodeProto *ty_onnx_add_node(ty_onnx_writer *w, const char *type, const char *const *inputs, int input_count,
                                  int output_count);

/* Takes integers, reals, text, lists, and as TY_ATTR_GRAPH a GraphProto. */
void ty_onnx_set(ty_onnx_writer *w, Onnx__NodeProto *node, ty_option attribute);

/* Both of those, for an operator of one output. */
const char *ty_onnx_emit(ty_onnx_writer *w, const char *type, const char *const *inputs, int input_count,
                         const ty_option *attributes, int attribute_count);

/* These use a writer named w: EMIT_WITH("Concat", (a, b), TY_INT("axis", 0)) */
#define NAMES(...) TY_LIST(const char *, __VA_ARGS__)
#define EMIT(type, ...) ty_onnx_emit(w, type, NAMES(__VA_ARGS__), TY_NONE)
#define EMIT_WITH(type, inputs, ...) ty_onnx_emit(w, type, NAMES inputs, TY_WITH(__VA_ARGS__))

const char *ty_onnx_scalar(ty_onnx_writer *w, ty_number number, ty_dtype dtype);
const char *ty_onnx_ints(ty_onnx_writer *w, const ty_ints *list);

/* Row-major host bytes that last as long as the writer. */
const void *ty_onnx_bytes_of(ty_onnx_writer *w, ty_tensor *constant);

/* The value of a tensor, and the initializer of a variable. A null tensor gives null. */
const char *ty_onnx_value(ty_onnx_writer *w, ty_tensor *tensor);
const char *ty_onnx_variable(ty_onnx_writer *w, ty_variable *variable);

/* ---- onnx_formulas.c ---- */

/* Converts as astype does; floats may not go to uint64. */
const char *ty_onnx_convert(ty_onnx_writer *w, const char *value, ty_dtype from, ty_dtype to);
const char *ty_onnx_operand(ty_onnx_writer *w, ty_tensor *tensor, ty_dtype dtype);

/* Emits text such as "t=Exp(a);Div(t,Add(t,1))". The operands are a, b, c..., and integers take the dtype. */
const char *ty_onnx_formula(ty_onnx_writer *w, const char *text, ty_dtype dtype, const char *const *operands,
                            int count);

/* ---- The rules, from Tycho's ops to standard operators ---- */

/* One call to write. A rule may also run ops in the scope, which are written in their turn. */
typedef struct ty_onnx_use {
  ty_onnx_writer *writer;
  ty_scope *scope;
  const ty_call *call;
  const ty_layout *result;
  const char *type;   /* from the rule's row */
  ty_dtype dtype;     /* what the rule computes in; its value is then converted to the result's */
  const char *second; /* the value of a second output */
} ty_onnx_use;

/* ONNX defines, and runtimes implement, arithmetic on few dtypes, so most of it is done in the next wider of those. */
typedef enum ty_onnx_arithmetic {
  TY_ONNX_MOVES, /* none: the dtype stays */
  TY_ONNX_WRAPS, /* the same bits result if uint64 is taken for int64 */
  TY_ONNX_ORDERS /* they do not, so uint64 has no standard form */
} ty_onnx_arithmetic;

/* TY_NO_DTYPE if there is none. */
ty_dtype ty_onnx_working_dtype(ty_dtype dtype, ty_onnx_arithmetic arithmetic);

/* A rule gives null where it has no operator with the same answer. Tables end with a row of nulls. */
typedef struct ty_onnx_rule {
  const char *op;
  const char *(*write)(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call);
  ty_onnx_arithmetic arithmetic;
  const char *type; /* the operator, where ops share a function */
} ty_onnx_rule;

extern const ty_onnx_rule ty_onnx_elementwise_rule, ty_onnx_moving_rules[], ty_onnx_computing_rules[];

/* An input in the dtype that the rule computes in. */
static inline const char *ty_onnx_input(const ty_onnx_use *use, int slot) {
  return ty_onnx_operand(use->writer, use->call->inputs[slot], use->dtype);
}

/* ---- onnx_lower.c ---- */

/* Writes the kept nodes into the root. */
void ty_onnx_lower(ty_onnx_writer *w);

/* ---- onnx_describe.c ---- */

/* The description of the kept nodes, for ty_free; null after a failure. */
char *ty_onnx_describe(ty_onnx_writer *w);

#endif
