/* The importer, which turns the operators of any ONNX model into Tycho's ops. It goes on past whatever it lacks, with
 * null for each value that it could not make, so that one refusal can list it all. rules.h is the operators' side. */
#ifndef TY_FORMATS_ONNX_IMPORT_H
#define TY_FORMATS_ONNX_IMPORT_H

#include "core/text.h"
#include "formats/onnx/onnx.h"
#include "ops/compose.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <math.h>

/* The newest whose changes the rules have been checked against. */
enum { TY_ONNX_NEWEST_IR_VERSION = 14, TY_ONNX_NEWEST_OPSET = 29 };

typedef struct ty_onnx_importer {
  const ty_onnx_source *source;
  const Onnx__ModelProto *model;
  ty_printer lacks;  /* each one once, with a newline before and after */
  int64_t steps;     /* the work done, which functions and nested bodies can multiply */
  int64_t fold_room; /* bytes that folded constants may still take */
} ty_onnx_importer;

typedef struct ty_onnx_node ty_onnx_node;

typedef struct ty_onnx_attribute {
  const char *name;
  const Onnx__AttributeProto *value;
} ty_onnx_attribute;

typedef struct ty_onnx_binding {
  const char *name;
  ty_tensor *tensor;
} ty_onnx_binding;

/* The values of one graph, or of one call of a function. */
typedef struct ty_onnx_frame {
  ty_onnx_importer *importer;
  const struct ty_onnx_frame *outer; /* whose values it can read */
  int depth;
  Onnx__OperatorSetIdProto *const *opsets;
  size_t opset_count;
  const ty_onnx_node *caller; /* inside a function, the node whose attributes it may refer to */
  ty_onnx_binding *values;    /* a hash table that owns its tensors */
  size_t capacity;
} ty_onnx_frame;

struct ty_onnx_node {
  const ty_onnx_frame *frame;
  const Onnx__NodeProto *proto;
  const struct ty_onnx_operator *row;
  int opset;
  ty_onnx_attribute *attributes; /* with references to the caller's resolved */
  int attribute_count;
  ty_tensor **inputs, **outputs; /* both have nulls after their last, as far as any signature goes */
  int input_count, output_count;
  ty_dtype dtype; /* that the signature's capitals share */
};

/* What a graph and a function have in common. */
typedef struct ty_onnx_body {
  Onnx__NodeProto *const *nodes;
  size_t node_count;
} ty_onnx_body;

static inline const char *ty_onnx_text(const char *text) { return text ? text : ""; }

/* ---- import_frames.c ---- */

/* Makes room for the body's values and `more`. The frame needs closing whether or not this succeeds. */
ty_status ty_onnx_open_frame(ty_onnx_frame *frame, ty_onnx_body body, size_t more);
void ty_onnx_close_frame(ty_onnx_frame *frame);
ty_status ty_onnx_bind(ty_onnx_frame *frame, const char *name, ty_tensor *tensor);

/* Null if there is no such value. */
const ty_onnx_binding *ty_onnx_find(const ty_onnx_frame *frame, const char *name);

/* Gives a named value to the scope. It is null if something is lacking. */
ty_tensor *ty_onnx_fetch(ty_scope *s, const ty_onnx_frame *frame, const char *name);

/* If the status is TY_UNIMPLEMENTED, lists its message among what is lacking and gives TY_OK. */
ty_status ty_onnx_note_lack(ty_onnx_importer *importer, ty_status status);

/* ---- import_model.c ---- */

/* Imports a graph that is an attribute of the node. Fails the scope if a result is lacking. */
void ty_onnx_import_child(ty_scope *s, const ty_onnx_node *n, const Onnx__GraphProto *graph, ty_tensor *const *inputs,
                          ty_tensor **results);

/* ---- import_nodes.c ---- */

ty_status ty_onnx_import_nodes(ty_onnx_frame *frame, ty_onnx_body body);

/* ---- import_functions.c ---- */

void ty_onnx_sort_functions(const Onnx__ModelProto *model);

/* Once they are sorted: the model's own function that a node calls, or null. */
const Onnx__FunctionProto *ty_onnx_find_function(const ty_onnx_node *n);
void ty_onnx_call_function(ty_scope *s, const ty_onnx_node *n, const Onnx__FunctionProto *function);

/* ---- import_tensors.c ---- */

/* Fails the scope as lacking if Tycho has no such dtype, and then gives float32. */
ty_dtype ty_onnx_dtype(ty_scope *s, int64_t data_type);
ty_tensor *ty_onnx_tensor(ty_scope *s, ty_onnx_importer *importer, const Onnx__TensorProto *proto);

/* ---- import_folding.c ---- */

/* While it is on top of a graph's builder, ops on constants are run and add no node. */
typedef struct ty_onnx_folder {
  ty_interceptor interceptor;
  ty_onnx_importer *importer;
} ty_onnx_folder;

void ty_onnx_begin_folding(ty_onnx_folder *folder, ty_onnx_importer *importer);
static inline void ty_onnx_end_folding(ty_onnx_folder *folder) { ty_interceptor_remove(&folder->interceptor); }

/* Removes the nodes that no listed tensor needs, but for placeholders. */
ty_status ty_onnx_prune(ty_graph *graph, ty_tensor *const *outputs, int count);

/* ---- import_patterns.c ---- */

/* The same value from one op, if it ends a pattern that exporters write for that op; or else the tensor itself. */
ty_tensor *ty_onnx_recognize(ty_scope *s, ty_tensor *y);

/* y * scale + shift by channel, folded into the convolution that gives y. Null if there is none with fixed weights. */
ty_tensor *ty_onnx_fold_into_convolution(ty_scope *s, ty_tensor *y, ty_tensor *scale, ty_tensor *shift);

#endif
