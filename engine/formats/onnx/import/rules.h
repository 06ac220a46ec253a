/* What the files of rules share. A rule is written in the words of ops/compose.h, with a scope s and a node n, and runs
 * while a graph is built: lengths may be unknown, and arithmetic on constants folds by itself. */
#ifndef TY_FORMATS_ONNX_RULES_H
#define TY_FORMATS_ONNX_RULES_H

#include "formats/onnx/import/import.h"

/* Gives the first output, and sets any others. */
typedef ty_tensor *ty_onnx_import_rule(ty_scope *s, const ty_onnx_node *n);

/* A signature such as "WW|Wi>T." has a letter for each input, of which those after | are optional, and for each output.
 * A * repeats the letter before it. The inputs in capitals share one dtype.
 *
 *   t any    n a number    f a float    w a float, with halves widened to float32    i an integer    b bool
 *   l an integer, made int64
 *
 * An output is T, converted to the shared dtype, or a dot, as the rule gives it. */
typedef struct ty_onnx_operator {
  const char *name;
  int first, last; /* opsets */
  const char *signature;
  const char *attributes; /* all that the rule understands */
  ty_onnx_import_rule *rule;
  const char *op; /* for a rule that serves several rows */
} ty_onnx_operator;

#define NEWEST TY_ONNX_NEWEST_OPSET

/* clang-format off */
#define TY_ONNX_FAMILIES(X) \
  X(arithmetic) X(activation) X(make) X(view) X(cut) X(index) X(reduce) X(product) X(attention) X(conv) X(pool) \
  X(resize) X(sample) X(normalize) X(loss) X(quantize) X(control) X(recurrent) X(select) X(signal)
/* clang-format on */

/* Each ends with an empty row. */
#define TY_ONNX_DECLARE_FAMILY(family) extern const ty_onnx_operator ty_onnx_##family##_operators[];
TY_ONNX_FAMILIES(TY_ONNX_DECLARE_FAMILY)

#define IN(slot) (n->inputs[slot])
#define WANTS(slot) ((slot) < n->output_count && *n->proto->output[slot])

/* Both fail the scope. The first gives null, and the second whether the scope is still sound. */
#define LACK(...) ty_onnx_failed(s, s->status == TY_OK ? ty_fail(TY_UNIMPLEMENTED, __VA_ARGS__) : TY_OK)
#define EXPECT(condition, ...) \
  (s->status == TY_OK && ((condition) || (ty_onnx_failed(s, TY_INVALID(__VA_ARGS__)), false)))

static inline ty_tensor *ty_onnx_failed(ty_scope *s, ty_status status) {
  ty_scope_check(s, status);
  return NULL;
}

/* ---- import_attributes.c. An attribute of the wrong type fails the scope. ---- */

#define ATTRIBUTE(name, type) ty_onnx_attribute_of(s, n, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type)
#define HAS(name) (ty_onnx_find_attribute(n, name) != NULL)
#define INT(name, otherwise) ty_onnx_int(s, n, name, otherwise)
#define REAL(name, otherwise) ty_onnx_real(s, n, name, otherwise)
#define LIST(name) ty_onnx_list(s, n, name)
#define CHOICE(name, choices) ty_onnx_choice(s, n, name, choices)
#define DTYPE(name, otherwise) (HAS(name) ? ty_onnx_dtype(s, INT(name, 0)) : (otherwise))
#define REQUIRED(name) EXPECT(HAS(name), "the attribute '%s' is missing", name)

const Onnx__AttributeProto *ty_onnx_find_attribute(const ty_onnx_node *n, const char *name);
const Onnx__AttributeProto *ty_onnx_attribute_of(ty_scope *s, const ty_onnx_node *n, const char *name,
                                                 Onnx__AttributeProto__AttributeType type);
int64_t ty_onnx_int(ty_scope *s, const ty_onnx_node *n, const char *name, int64_t otherwise);
double ty_onnx_real(ty_scope *s, const ty_onnx_node *n, const char *name, double otherwise);

/* Its count is TY_UNKNOWN if it is absent. */
ty_ints ty_onnx_list(ty_scope *s, const ty_onnx_node *n, const char *name);

/* The place of a word among some with spaces between them, or -1. */
int ty_onnx_word_place(const char *words, const void *word, size_t length);

/* The same for a text attribute, whose default is the first word. Any other text is lacking. */
int ty_onnx_choice(ty_scope *s, const ty_onnx_node *n, const char *name, const char *choices);

/* Integers that later opsets take as an input, and earlier ones as an attribute. Null if neither is given. */
ty_tensor *ty_onnx_input_or_list(ty_scope *s, const ty_onnx_node *n, int slot, const char *name);

ty_tensor *ty_onnx_floats(ty_scope *s, const Onnx__AttributeProto *list);

/* ---- import_pieces.c ---- */

#define RANK(x) ty_onnx_rank(s, x)
#define DIM(x, axis) ty_onnx_dim(s, x, axis)
#define ITEM(list, index) ty_onnx_item(s, list, index)
#define INT64(value) CAST(WHOLE(value), TY_INT64) /* arithmetic on WHOLE numbers alone would give float32 */
#define CAST(x, dtype) ty_cast(s, x, dtype)
#define SCALAR(x) ty_onnx_as_scalar(s, x)
#define OVER(op, x, axis) OP_WITH(op, (x), TY_INT("axes", axis))
#define OVER_KEEPING(op, x, axis) OP_WITH(op, (x), TY_INT("axes", axis), TY_INT("keepdims", true))
#define JOIN(axis, ...) OP_WITH("concat", (__VA_ARGS__), TY_INT("axis", axis))
#define SLICE(x, start, length, axis) OP_WITH("slice", (x, start, length), TY_INT("axis", axis))
#define RESHAPE(x, ...) OP("reshape", x, ty_onnx_shape(s, TY_IN(__VA_ARGS__)))
#define WHILE(condition, body, context, initial, count, results) \
  ty_while_loop(s, &(ty_loop_def){condition, body, context, initial, count, NULL}, results)
#define PERMUTE(x, ...) OP_WITH("permute", (x), TY_INTS("axes", __VA_ARGS__))

/* An unknown rank, or an unknown count of a list's items, is lacking. After a failure these give 0. */
int ty_onnx_rank(ty_scope *s, const ty_tensor *x);
int ty_onnx_item_count(ty_scope *s, const ty_tensor *list);
int ty_onnx_axis(ty_scope *s, int64_t axis, int rank);
bool ty_onnx_has_rank(ty_scope *s, const ty_tensor *x, int least, int most);

/* int64 scalars, which are constants where they are known. */
ty_tensor *ty_onnx_dim(ty_scope *s, ty_tensor *x, int64_t axis);
ty_tensor *ty_onnx_item(ty_scope *s, ty_tensor *list, int index);
ty_tensor *ty_onnx_divide_up(ty_scope *s, ty_tensor *a, ty_tensor *b);

/* A tensor of one element, as a scalar. Null stays null. */
ty_tensor *ty_onnx_as_scalar(ty_scope *s, ty_tensor *x);

/* The lengths of the axes from first up to end, as a list and multiplied. */
ty_tensor *ty_onnx_dims(ty_scope *s, ty_tensor *x, int first, int end);
ty_tensor *ty_onnx_volume(ty_scope *s, ty_tensor *x, int first, int end);

/* Joins scalars and lists into one int64 list. */
ty_tensor *ty_onnx_shape(ty_scope *s, ty_tensor *const *parts, int count);

/* Whether the values are constants, which it then gives. */
bool ty_onnx_fixed_ints(ty_scope *s, ty_tensor *list, ty_ints *out);
bool ty_onnx_equals(const ty_tensor *x, int64_t value);

/* Adds axes of length 1 after the last. */
ty_tensor *ty_onnx_trail(ty_scope *s, ty_tensor *x, int count);

/* For each of `rank` axes, whether a list has it. */
ty_tensor *ty_onnx_axis_mask(ty_scope *s, ty_tensor *axes, int rank);

/* `otherwise`, a list with an item for each axis, with `values` at the listed axes or, if null, the first ones. */
ty_tensor *ty_onnx_by_axis(ty_scope *s, ty_tensor *values, ty_tensor *axes, ty_tensor *otherwise);

/* The least or greatest value of a dtype, which for floats is infinite. */
ty_tensor *ty_onnx_extreme(ty_scope *s, ty_dtype dtype, bool is_greatest);

/* What `change` makes of x if the condition holds, and otherwise x. It adds a branch unless that is known. */
typedef ty_tensor *ty_onnx_change(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, int axis, const void *context);
ty_tensor *ty_onnx_when(ty_scope *s, const ty_onnx_node *n, ty_tensor *condition, ty_onnx_change *change, ty_tensor *x,
                        int axis, const void *context);

/* The same along an axis that a tensor holds. */
ty_tensor *ty_onnx_along(ty_scope *s, const ty_onnx_node *n, ty_tensor *axis, ty_onnx_change *change, ty_tensor *x);

/* ---- Rules that other families build on ---- */

/* The row's op on the inputs as they are. */
ty_onnx_import_rule ty_onnx_same_op;

/* Pads every axis by a list of amounts at each end. Negative ones cut. */
ty_tensor *ty_onnx_pad(ty_scope *s, ty_tensor *x, ty_tensor *before, ty_tensor *after, ty_tensor *value,
                       const char *mode);

/* Removes axes of length 1, which need not be constants. */
ty_tensor *ty_onnx_squeeze(ty_scope *s, ty_tensor *x, ty_tensor *axes);

/* The activations that recurrent cells can name too. */
ty_tensor *ty_onnx_leaky_relu(ty_scope *s, ty_tensor *x, ty_tensor *slope);
ty_tensor *ty_onnx_thresholded_relu(ty_scope *s, ty_tensor *x, double threshold);
ty_tensor *ty_onnx_elu(ty_scope *s, ty_tensor *x, double alpha, double width);
ty_tensor *ty_onnx_ramp(ty_scope *s, ty_tensor *x, double slope, double middle);
ty_tensor *ty_onnx_softsign(ty_scope *s, ty_tensor *x);

/* Keys' cubic filter. */
ty_tensor *ty_onnx_cubic_weight(ty_scope *s, ty_tensor *distance, double a);

/* Convolves as the node's attributes say. */
ty_tensor *ty_onnx_convolve(ty_scope *s, const ty_onnx_node *n, ty_tensor *x, ty_tensor *weight, ty_tensor *bias);

#endif
