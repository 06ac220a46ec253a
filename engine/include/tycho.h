/* Tycho's API for host applications.
 *
 * A function that can fail returns a ty_status and sets the calling thread's error message. Results leave through a
 * pointer, which is untouched on failure. The caller owns each result and gives it up with the matching release
 * function; releasing null does nothing, and objects can be released in any order. Positions and axes count from 0. */
#ifndef TYCHO_H
#define TYCHO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TY_VERSION "0.1.0"
#define TY_API __attribute__((visibility("default")))

/* Expands to an array of the given items and its length. */
#define TY_LIST(type, ...) (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))

typedef struct ty_runtime ty_runtime;
typedef struct ty_device ty_device;
typedef struct ty_tensor ty_tensor;
typedef struct ty_variable ty_variable;
typedef struct ty_tape ty_tape;

/* ---- Status ---- */

#define TY_STATUSES(X)                             \
  X(TY_OK, "ok")                                   \
  X(TY_INVALID_ARGUMENT, "invalid argument")       \
  X(TY_NOT_FOUND, "not found")                     \
  X(TY_ALREADY_EXISTS, "already exists")           \
  X(TY_OUT_OF_MEMORY, "out of memory")             \
  X(TY_UNIMPLEMENTED, "unimplemented")             \
  X(TY_CANCELLED, "cancelled")                     \
  X(TY_DEADLINE_EXCEEDED, "deadline exceeded")     \
  X(TY_FAILED_PRECONDITION, "failed precondition") \
  X(TY_DATA_LOSS, "data loss")                     \
  X(TY_INTERNAL, "internal")

#define TY_AS_ENUM(id, ...) id,
typedef enum ty_status { TY_STATUSES(TY_AS_ENUM) } ty_status;

TY_API const char *ty_status_name(ty_status status);

/* The message of this thread's latest failure, valid until its next one. */
TY_API const char *ty_error_message(void);

/* ---- Types and shapes ---- */

typedef enum ty_kind { TY_KIND_BOOL, TY_KIND_UNSIGNED, TY_KIND_SIGNED, TY_KIND_FLOAT } ty_kind;

/* id, name, storage type, kind. A bool is the byte 0 or 1. */
#define TY_DTYPES(X)                                  \
  X(TY_FLOAT32, "float32", float, TY_KIND_FLOAT)      \
  X(TY_FLOAT64, "float64", double, TY_KIND_FLOAT)     \
  X(TY_FLOAT16, "float16", uint16_t, TY_KIND_FLOAT)   \
  X(TY_BFLOAT16, "bfloat16", uint16_t, TY_KIND_FLOAT) \
  X(TY_INT8, "int8", int8_t, TY_KIND_SIGNED)          \
  X(TY_INT16, "int16", int16_t, TY_KIND_SIGNED)       \
  X(TY_INT32, "int32", int32_t, TY_KIND_SIGNED)       \
  X(TY_INT64, "int64", int64_t, TY_KIND_SIGNED)       \
  X(TY_UINT8, "uint8", uint8_t, TY_KIND_UNSIGNED)     \
  X(TY_UINT16, "uint16", uint16_t, TY_KIND_UNSIGNED)  \
  X(TY_UINT32, "uint32", uint32_t, TY_KIND_UNSIGNED)  \
  X(TY_UINT64, "uint64", uint64_t, TY_KIND_UNSIGNED)  \
  X(TY_BOOL, "bool", uint8_t, TY_KIND_BOOL)

typedef enum ty_dtype { TY_NO_DTYPE = -1, TY_DTYPES(TY_AS_ENUM) TY_DTYPE_COUNT } ty_dtype;

TY_API const char *ty_dtype_name(ty_dtype dtype);
TY_API size_t ty_dtype_size(ty_dtype dtype);
TY_API ty_kind ty_dtype_kind(ty_dtype dtype);
TY_API ty_status ty_dtype_find(ty_dtype *out, const char *name);

/* One element of any dtype, held exactly. A bool is the integer 0 or 1. */
typedef struct ty_number {
  ty_kind kind;
  union {
    double real;
    int64_t integer;
    uint64_t natural;
  };
} ty_number;

#define TY_REAL(value) ((ty_number){.kind = TY_KIND_FLOAT, .real = (value)})
#define TY_INTEGER(value) ((ty_number){.kind = TY_KIND_SIGNED, .integer = (value)})

TY_API ty_number ty_number_load(ty_dtype dtype, const void *element);
TY_API double ty_number_real(ty_number number);

/* Floats round. A number that an integer or bool dtype cannot hold exactly is an error. */
TY_API ty_status ty_number_store(ty_number number, ty_dtype dtype, void *element);

/* Refuses an integer that float32, the dtype of numbers that come without one, would round. */
TY_API ty_status ty_number_check_default(ty_number number);

#define TY_MAX_RANK 8

/* Only a symbolic tensor has an unknown rank or dimension. */
#define TY_UNKNOWN (-1)

typedef struct ty_shape {
  int rank;
  int64_t dims[TY_MAX_RANK];
} ty_shape;

#define TY_COUNT_INTS(...) (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#define TY_SHAPE(...) (&(ty_shape){TY_COUNT_INTS(__VA_ARGS__), {__VA_ARGS__}})
#define TY_SCALAR_SHAPE (&(ty_shape){0, {0}})

/* The number of elements, or TY_UNKNOWN if the shape is not fully known or the count overflows. */
TY_API int64_t ty_shape_count(const ty_shape *shape);

/* Text returned by value, for messages: ty_shape_text(shape).chars is "[2, 3]". */
typedef struct ty_text {
  char chars[192];
} ty_text;
TY_API ty_text ty_shape_text(const ty_shape *shape);

/* ---- Runtime ---- */

/* Called from any thread that uses the runtime, until its last tensor is released. Blocks are aligned to `alignment`.
 */
typedef struct ty_allocator {
  void *(*allocate)(void *context, size_t size, size_t alignment);
  void (*release)(void *context, void *block, size_t size);
  void *context;
} ty_allocator;

/* What happens to an input that is not on the device where its op runs. */
typedef enum ty_placement { TY_PLACEMENT_COPY, TY_PLACEMENT_WARN, TY_PLACEMENT_ERROR } ty_placement;

#define TY_MAX_THREADS 256

typedef struct ty_settings {
  int threads;            /* 1 at first */
  size_t memory_limit;    /* bytes of host memory; 0, as at first, is no limit */
  ty_placement placement; /* TY_PLACEMENT_COPY at first */
  bool forwarding;        /* whether a result may take over a donated input's buffer; true at first */
  void (*warn)(const char *message);
  bool soft_placement; /* an op that its device cannot run goes to the CPU; false at first */
} ty_settings;

/* A null allocator means the C library's. Fails if TYCHO_ISA names an instruction set that this machine lacks. */
TY_API ty_status ty_runtime_new(ty_runtime **out, const ty_allocator *allocator);
TY_API ty_runtime *ty_runtime_retain(ty_runtime *rt);
TY_API void ty_runtime_release(ty_runtime *rt);
TY_API ty_settings ty_runtime_settings(const ty_runtime *rt);
TY_API ty_status ty_runtime_configure(ty_runtime *rt, const ty_settings *settings);

/* While set, from any thread, running and new kernels end with TY_CANCELLED. After the first call of this or the next
 * function, with any value, the runtime does no large work in place, since that could not stop halfway. */
TY_API void ty_runtime_set_cancelled(ty_runtime *rt, bool cancelled);

/* From any thread: once ty_now() reaches `when`, running and new kernels end with TY_DEADLINE_EXCEEDED, until another
 * is set. INFINITY, as at first, is none, and NaN has already passed. */
TY_API void ty_runtime_set_deadline(ty_runtime *rt, double when);

/* TY_CANCELLED or TY_DEADLINE_EXCEEDED if work should stop now, for loops that run no kernel. In a device's callback
 * it answers for the run too. */
TY_API ty_status ty_runtime_check(const ty_runtime *rt);

/* Restarts the random numbers. The seed of a new runtime is 0. */
TY_API ty_status ty_runtime_seed(ty_runtime *rt, uint64_t seed);

/* The int64 variable [seed, counter] that random ops read and advance. The runtime owns it. */
TY_API ty_variable *ty_runtime_random_state(const ty_runtime *rt);

/* Seconds on a monotonic clock. */
TY_API double ty_now(void);

/* ---- Devices ---- */

typedef struct ty_memory {
  size_t live, peak, cached; /* bytes */
  size_t buffers;            /* outstanding */
  uint64_t allocations;      /* buffers handed out so far, from the cache or not */
  uint64_t forwarded;        /* buffers passed from an input to a result so far */
} ty_memory;

/* Devices belong to the runtime, and a pointer to one is good for as long as that is. Device 0 is the CPU, and an index
 * past the last gives null. */
TY_API ty_device *ty_device_at(const ty_runtime *rt, int index);

/* Names are "kind:index", and "kind" means index 0. */
TY_API ty_status ty_device_find(const ty_runtime *rt, ty_device **out, const char *name);
TY_API const char *ty_device_name(const ty_device *device);
TY_API const char *ty_device_kind(const ty_device *device);

/* The hardware in use: for the CPU, its instruction set. */
TY_API const char *ty_device_description(const ty_device *device);
TY_API ty_memory ty_device_memory(ty_device *device);
TY_API ty_status ty_device_synchronize(ty_device *device);

/* Gives cached buffers back to the allocator. */
TY_API void ty_device_trim(ty_device *device);

/* ---- Libraries of ops and devices ---- */

typedef struct ty_library_def ty_library_def;

/* The names of what a library added. The runtime owns it. */
typedef struct ty_library {
  const char *const *ops, *const *devices;
  int op_count, device_count;
} ty_library;

/* Registers all that a shared library defines, or nothing, while no other thread uses the runtime. Loading it again
 * gives the same list. Its code stays loaded, because its devices may outlive the runtime. */
TY_API ty_status ty_library_load(ty_runtime *rt, const ty_library **out, const char *path);

/* The same for a library that the host links. */
TY_API ty_status ty_library_add(ty_runtime *rt, const ty_library **out, const ty_library_def *def);

/* ---- Tensors ---- */

/* A row-major CPU tensor that the caller fills through *data before any other use. */
TY_API ty_status ty_tensor_new(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape, void **data);

/* Copies row-major elements; `size` must be exactly their size in bytes. */
TY_API ty_status ty_tensor_from_bytes(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                                      const void *bytes, size_t size);

/* A rank-0 tensor that promotes as a Lua number does: it keeps the dtype of a tensor of its kind beside it. */
TY_API ty_status ty_tensor_from_number(ty_runtime *rt, ty_tensor **out, ty_number number);

/* Shares the caller's row-major memory, which Tycho never writes. `release`, if not null, runs exactly once: when
 * this call fails, when the memory is revoked, or when its last tensor is released. */
TY_API ty_status ty_tensor_wrap(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                                const void *data, size_t size, void (*release)(void *context), void *context);

/* The same for a device's memory. `stream` is the caller's queue on that device: Tycho's work waits for what is queued
 * there now, and before `release` runs the stream is made to wait for Tycho's work. */
TY_API ty_status ty_tensor_wrap_on(ty_device *device, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                                   const void *data, size_t size, void *stream, void (*release)(void *context),
                                   void *context);

/* Lends the row-major values where they are, to be read by work that is queued on `stream` before *out is released. */
TY_API ty_status ty_tensor_borrow(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, const void **data, void *stream);

/* Takes wrapped memory back while no op is reading it. Later use of the tensor or its views is an error. */
TY_API ty_status ty_tensor_revoke(ty_tensor *tensor);

/* Shares a DLPack tensor's memory, on the CPU or a GPU, and never writes it. Its deleter runs once, when wrapped
 * memory's `release` would. `stream` is as for ty_tensor_wrap_on, and unused on the CPU. */
struct DLManagedTensor;
TY_API ty_status ty_tensor_from_dlpack(ty_runtime *rt, ty_tensor **out, struct DLManagedTensor *managed, void *stream);

/* Gives row-major values that the consumer may write, ready for `stream`. On success it has taken over the caller's
 * reference, and made no copy if that was the only one to the buffer. */
TY_API ty_status ty_tensor_to_dlpack(ty_runtime *rt, struct DLManagedTensor **out, ty_tensor *tensor, void *stream);

TY_API ty_tensor *ty_tensor_retain(ty_tensor *tensor);
TY_API void ty_tensor_release(ty_tensor *tensor);

/* For null these give TY_NO_DTYPE, a shape of unknown rank, and null. */
TY_API ty_dtype ty_tensor_dtype(const ty_tensor *tensor);
TY_API const ty_shape *ty_tensor_shape(const ty_tensor *tensor);
TY_API ty_device *ty_tensor_device(const ty_tensor *tensor);

/* Gives the same values in row-major host memory, without a copy where they already are. *data lasts as long as *out.
 */
TY_API ty_status ty_tensor_resolve(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, const void **data);

/* Copies the values out in row-major order; `size` must be exactly their size in bytes. */
TY_API ty_status ty_tensor_read(ty_runtime *rt, ty_tensor *tensor, void *bytes, size_t size);

/* ---- Variables ---- */

/* A variable keeps the dtype and shape of its first value. The ops read, assign, assign_add and assign_slice take it as
 * their "variable" option; the two functions below are short for the first two. */
TY_API ty_status ty_variable_new(ty_runtime *rt, ty_variable **out, ty_tensor *value);
TY_API ty_variable *ty_variable_retain(ty_variable *variable);
TY_API void ty_variable_release(ty_variable *variable);
TY_API ty_status ty_variable_read(ty_runtime *rt, ty_tensor **out, ty_variable *variable);
TY_API ty_status ty_variable_assign(ty_runtime *rt, ty_variable *variable, ty_tensor *value);
TY_API ty_dtype ty_variable_dtype(const ty_variable *variable);
TY_API const ty_shape *ty_variable_shape(const ty_variable *variable);
TY_API ty_device *ty_variable_device(ty_variable *variable);

/* Moves the value to a device, in a dtype; null and TY_NO_DTYPE keep the present ones. No other thread may be using it.
 */
TY_API ty_status ty_variable_move(ty_runtime *rt, ty_variable *variable, ty_device *device, ty_dtype dtype);

typedef enum ty_access { TY_READ_ONLY, TY_WRITABLE } ty_access;

/* A variable on the caller's row-major memory. Every read, in a plan too, sees what is there then, and every write
 * lands there. The caller may change the memory while no call is using it, and no other variable's may overlap it. */
TY_API ty_status ty_variable_wrap(ty_runtime *rt, ty_variable **out, ty_dtype dtype, const ty_shape *shape, void *data,
                                  size_t size, ty_access access);

/* Takes that memory back, unless a call is using it. Later use of the variable is an error; what was read stays. */
TY_API ty_status ty_variable_revoke(ty_variable *variable);

/* ---- Running ops ---- */

typedef struct ty_ints {
  int count;
  int64_t values[2 * TY_MAX_RANK];
} ty_ints;

typedef enum ty_attr_type {
  TY_ATTR_INT,
  TY_ATTR_REAL,
  TY_ATTR_BOOL,
  TY_ATTR_DTYPE,
  TY_ATTR_AXIS,   /* an integer; negative counts from the end */
  TY_ATTR_ORIGIN, /* 0 or 1: the first position, in the op's position inputs and outputs */
  TY_ATTR_CHOICE, /* given as text, held as its place among the choices */
  TY_ATTR_INTS,
  TY_ATTR_AXES,
  TY_ATTR_TEXT,
  TY_ATTR_VARIABLE,
  TY_ATTR_GRAPH,
  TY_ATTR_GRADIENT,
  TY_ATTR_PROGRAM,
  TY_ATTR_DEVICE /* only the option "device", which every op takes */
} ty_attr_type;

typedef union ty_attr {
  int64_t integer; /* also a bool, dtype, axis, origin or choice */
  double real;
  const char *text;
  void *object;
  ty_ints list;
} ty_attr;

/* An attribute given by name. TY_INT serves any attribute that is an integer, a real or a list of one integer. */
typedef struct ty_option {
  const char *name;
  ty_attr_type type;
  ty_attr value;
} ty_option;

/* clang-format off */
#define TY_INT(name, value) {name, TY_ATTR_INT, {.integer = (value)}}
#define TY_FLOAT(name, value) {name, TY_ATTR_REAL, {.real = (value)}}
#define TY_TEXT(name, value) {name, TY_ATTR_TEXT, {.text = (value)}}
#define TY_INTS(name, ...) {name, TY_ATTR_INTS, {.list = {TY_COUNT_INTS(__VA_ARGS__), {__VA_ARGS__}}}}
#define TY_VARIABLE(value) {"variable", TY_ATTR_VARIABLE, {.object = (value)}}
#define TY_DEVICE(value) {"device", TY_ATTR_DEVICE, {.object = (value)}}
/* clang-format on */

/* Where a call comes from. Decompositions, gradients and plans pass it on, so that a custom device can report it. */
typedef struct ty_site {
  int id;          /* the caller's own number, such as that of a script's line; or 0 */
  bool is_derived; /* by a decomposition or a gradient rule, whose tensors the placement policy lets travel */
  const struct ty_op *gradient_of; /* in a backward pass, the op being differentiated */
} ty_site;

/* A scope owns the tensors made in it and remembers its first failure, after which its functions do nothing and give
 * null. So ops nest like arithmetic, and one check at the end covers them all. The caller may set `device` and
 * `site`, and the other fields are private. */
typedef struct ty_scope {
  ty_runtime *runtime;
  ty_status status;
  int count;
  ty_device *device; /* where its ops run, but for arithmetic on a few of the host's integers */
  ty_site site;
  const ty_tensor *donated;
  ty_tensor **spilled;
  ty_tensor *held[32];
  int slots_used;
  void *blocks;
  ty_tensor *slots[16];
} ty_scope;

TY_API void ty_scope_open(ty_scope *scope, ty_runtime *rt);

/* Releases the scope's tensors and returns its first failure. On success *out, if wanted, owns `result`. */
TY_API ty_status ty_scope_close(ty_scope *scope, ty_tensor **out, ty_tensor *result);

/* Records a failure from outside the scope, and tells whether the scope is still sound. */
TY_API bool ty_scope_check(ty_scope *scope, ty_status status);

/* Hands the caller's reference to the scope. */
TY_API ty_tensor *ty_scope_adopt(ty_scope *scope, ty_tensor *tensor);

/* An array of null tensor pointers that lasts as long as the scope and owns nothing. */
TY_API ty_tensor **ty_scope_slots(ty_scope *scope, int count);

/* Promises that the next op to read `tensor` is the last, so that its result may take the buffer. */
TY_API ty_tensor *ty_scope_donate(ty_scope *scope, ty_tensor *tensor);

TY_API ty_tensor *ty_scope_number(ty_scope *scope, ty_number number);
TY_API ty_tensor *ty_scope_ints(ty_scope *scope, const int64_t *values, int count);

/* Runs an op and gives its output, if it has one. Optional inputs are null or left off the end. */
TY_API ty_tensor *ty_apply(ty_scope *scope, const char *op, ty_tensor *const *inputs, int input_count,
                           const ty_option *options, int option_count);

/* The same for an op with any number of outputs, which must be `output_count`. */
TY_API void ty_apply_many(ty_scope *scope, const char *op, ty_tensor *const *inputs, int input_count,
                          const ty_option *options, int option_count, ty_tensor **outputs, int output_count);

/* Assigns what `update` makes of a variable's value, as one atomic write. It may donate `value` to its last op, which
 * then writes in place unless an earlier read holds the buffer. */
typedef ty_tensor *ty_update(ty_scope *scope, void *context, ty_tensor *value);
TY_API ty_status ty_variable_update(ty_runtime *rt, ty_variable *variable, ty_update *update, void *context);

#define TY_IN(...) TY_LIST(ty_tensor *, __VA_ARGS__)
#define TY_WITH(...) TY_LIST(ty_option, __VA_ARGS__)
#define TY_NONE NULL, 0

/* ---- Gradients ---- */

/* A tape records the ops that the calling thread runs on what it watches. Tapes nest, and an outer one records the
 * gradients of an inner one, which gives any order. A tape stays on the thread that began it. */
TY_API ty_status ty_tape_begin(ty_runtime *rt, ty_tape **out);
TY_API ty_status ty_tape_watch(ty_tape *tape, ty_tensor *tensor);
TY_API ty_status ty_tape_watch_variable(ty_tape *tape, ty_variable *variable);

/* Ends the recording and gives the gradient of `result` for each watch, in order; zeros where there is no dependence.
 * A null seed means ones. A tape does this once. */
TY_API ty_status ty_tape_gradients(ty_tape *tape, ty_tensor **gradients, int count, ty_tensor *result, ty_tensor *seed);
TY_API void ty_tape_release(ty_tape *tape);

/* ---- Graphs ---- */

/* A graph owns its nodes. Their outputs are symbolic tensors, and a reference to one keeps the graph alive. */
typedef struct ty_graph ty_graph;
typedef struct ty_node ty_node;

TY_API ty_status ty_graph_new(ty_runtime *rt, ty_graph **out);
TY_API ty_graph *ty_graph_retain(ty_graph *graph);
TY_API void ty_graph_release(ty_graph *graph);

/* Between these two, every op that the calling thread dispatches adds a node and does not run. Other threads that need
 * the graph wait. Tensors with values become constants. */
TY_API ty_status ty_graph_begin(ty_graph *graph);
TY_API void ty_graph_end(ty_graph *graph);

/* The graph that this thread is building, and the node that it added last; or null. */
TY_API ty_graph *ty_graph_current(void);
TY_API ty_node *ty_graph_last_node(void);

/* An input of the graph being built. Dimensions and the rank may be TY_UNKNOWN. */
TY_API ty_tensor *ty_placeholder(ty_scope *scope, const char *name, ty_dtype dtype, const ty_shape *shape);

typedef struct ty_node_def {
  const char *op, *name, *device; /* the last two may be null */
  ty_tensor *const *inputs;
  int input_count;
  const ty_option *options;
  int option_count;
  ty_node *const *controls; /* run whenever this node does, before it */
  int control_count;
  ty_node *const *colocated;
  int colocated_count;
} ty_node_def;

/* Adds one node, or leaves the graph as it was. */
TY_API ty_status ty_graph_add(ty_graph *graph, ty_node **out, const ty_node_def *def);

/* Nodes are in the order in which they were added. Null if there is no such node. */
TY_API int ty_graph_node_count(ty_graph *graph);
TY_API ty_node *ty_graph_node_at(ty_graph *graph, int index);
TY_API ty_node *ty_graph_find(ty_graph *graph, const char *name);

/* Finds "name" or "name:index" among the outputs of nodes. The graph owns the result. */
TY_API ty_status ty_graph_find_tensor(ty_graph *graph, ty_tensor **out, const char *name);

/* A node as it was described, with its options left out; tycho_plugin.h has its attributes. */
TY_API ty_node_def ty_node_describe(const ty_node *node);
TY_API ty_graph *ty_node_graph(const ty_node *node);

/* Whether running it changes a variable. */
TY_API bool ty_node_writes(const ty_node *node);

/* Null past the last. */
TY_API ty_tensor *ty_node_output(const ty_node *node, int index);

/* The first node after `previous`, or from the start if that is null, that reads an output of `node`. */
TY_API ty_node *ty_node_next_consumer(const ty_node *node, const ty_node *previous);

/* The node that gives a symbolic tensor, or null, and in *index, if wanted, which of its outputs that is. */
TY_API ty_node *ty_tensor_node(const ty_tensor *tensor, int *index);

/* Builds a child graph from its parameters, setting `results` to tensors of the scope. */
typedef void ty_graph_body(ty_scope *scope, void *context, ty_tensor *const *parameters, ty_tensor **results);

typedef struct ty_loop_def {
  ty_graph_body *condition; /* gives one bool */
  ty_graph_body *body;      /* gives the next values */
  void *context;
  ty_tensor *const *initial;
  int count;
  const ty_shape *shapes; /* what holds of each value's shape in every iteration; null for the initial shapes */
} ty_loop_def;

/* Both add to the graph being built, which is unchanged if they fail. */
TY_API void ty_while_loop(ty_scope *scope, const ty_loop_def *loop, ty_tensor **outputs);

/* Each branch has TY_MAX_BRANCH_RESULTS null results and sets the first few. Gives how many. */
#define TY_MAX_BRANCH_RESULTS 4096
TY_API int ty_cond(ty_scope *scope, ty_tensor *predicate, ty_graph_body *if_true, ty_graph_body *if_false,
                   void *context, ty_tensor ***outputs);

/* One of the two is set. */
typedef struct ty_source {
  ty_tensor *tensor;
  ty_variable *variable;
} ty_source;

/* Adds the gradients of the sum of `results` to the graph being built, as tensors of the scope. `seeds` or any one of
 * them may be null, for ones. */
TY_API void ty_graph_gradients(ty_scope *scope, ty_tensor *const *results, ty_tensor *const *seeds, int result_count,
                               const ty_source *sources, int source_count, ty_tensor **gradients);

typedef struct ty_mapping {
  const char *name;
  ty_tensor *tensor;
} ty_mapping;

typedef struct ty_import_options {
  const char *prefix;       /* names become "prefix/name" */
  const char *device;       /* for nodes that name none */
  const ty_mapping *inputs; /* tensors of the source, and what stands in for them */
  int input_count;
  ty_node *const *controls; /* for each imported node that depends on no other */
  int control_count;
  const char *const *outputs; /* tensors of the source to give back */
  int output_count;
} ty_import_options;

/* Copies every node of `source`, sharing its variables, or leaves the graph as it was. The graph owns the outputs. */
TY_API ty_status ty_graph_import(ty_graph *graph, ty_tensor **outputs, ty_graph *source,
                                 const ty_import_options *options);

/* Text from these functions ends with a zero and is released by ty_text_free. */
TY_API ty_status ty_graph_to_dot(ty_graph *graph, char **out);
TY_API void ty_text_free(char *text);

/* ---- Sessions ---- */

typedef struct ty_session ty_session;
typedef struct ty_run ty_run;
typedef struct ty_profile ty_profile;

#define TY_OPTIMIZATIONS(X)            \
  X(TY_FOLDING, "folding")             \
  X(TY_MERGING, "merging")             \
  X(TY_FUSION, "fusion")               \
  X(TY_EPILOGUES, "epilogues")         \
  X(TY_LAYOUTS, "layouts")             \
  X(TY_PACKING, "packing")             \
  X(TY_FORWARDING, "forwarding")       \
  X(TY_ARENA_SHARING, "arena_sharing") \
  X(TY_CAPTURE, "capture")

typedef enum ty_optimization { TY_OPTIMIZATIONS(TY_AS_ENUM) TY_OPTIMIZATION_COUNT } ty_optimization;

/* All zero is the default. */
typedef struct ty_session_options {
  int threads;         /* 0 follows the runtime */
  bool soft_placement; /* a node whose device is absent, or cannot run it, runs on the CPU */
  bool disabled[TY_OPTIMIZATION_COUNT];
  bool within_runtime; /* `threads` counts only where it is fewer than the runtime's */
} ty_session_options;

TY_API ty_status ty_session_new(ty_graph *graph, ty_session **out, const ty_session_options *options);
TY_API ty_session *ty_session_retain(ty_session *session);
TY_API void ty_session_release(ty_session *session);
TY_API ty_graph *ty_session_graph(const ty_session *session);

/* Both may be called from any thread. The first ends the runs in progress; the second also refuses new ones. */
TY_API void ty_session_cancel(ty_session *session);
TY_API void ty_session_close(ty_session *session);

/* What a run is given and asked for, as tensors and nodes of the graph. */
typedef struct ty_request {
  ty_tensor *const *feeds;
  int feed_count;
  ty_tensor *const *fetches;
  int fetch_count;
  ty_node *const *targets; /* run for their effects */
  int target_count;
} ty_request;

typedef struct ty_span {
  void *data;
  size_t size;
} ty_span;

typedef struct ty_run_options {
  double timeout; /* seconds from the start; 0 is none */
  const ty_span
      *buffers; /* if not null, one for each fetch, which is written there row-major and not given as a tensor */
  ty_profile **profile; /* if not null, gets the time of each kernel when the run ends well */
} ty_run_options;

/* `values` has one tensor for each feed, and `results` room for each fetch. A plan is made for each new request and set
 * of shapes, and the latest TY_MAX_PLANS are kept. Any number of threads may run one session. A tape does not
 * record a run, so one is refused if that would lose a gradient. */
#define TY_MAX_PLANS 32
TY_API ty_status ty_session_run(ty_session *session, ty_tensor **results, const ty_request *request,
                                ty_tensor *const *values, const ty_run_options *options);

/* Plans without running. The values may be symbolic, since only their shapes count. *plan, if wanted, describes it. */
TY_API ty_status ty_session_prepare(ty_session *session, char **plan, const ty_request *request,
                                    ty_tensor *const *values);

/* A run in slices. Each step runs at least one kernel, and goes on until about that many seconds have passed. */
TY_API ty_status ty_session_start(ty_session *session, ty_run **out, const ty_request *request,
                                  ty_tensor *const *values, const ty_run_options *options);
TY_API ty_status ty_run_step(ty_run *run, bool *is_done, double seconds);
TY_API int ty_run_result_count(const ty_run *run);
TY_API ty_status ty_run_results(ty_run *run, ty_tensor **results);
TY_API void ty_run_release(ty_run *run);

/* A kernel of the plan. One that does the work of several nodes is named for the last. */
typedef struct ty_timing {
  const char *node, *kernel;
  int64_t calls;
  double seconds;
} ty_timing;

/* False past the last. */
TY_API bool ty_profile_at(const ty_profile *profile, int index, ty_timing *out);

/* The first 100,000 kernel calls as JSON in Chrome's trace format. */
TY_API ty_status ty_profile_trace(const ty_profile *profile, char **out);
TY_API void ty_profile_release(ty_profile *profile);

/* ---- Files ---- */

typedef struct ty_named_tensor {
  const char *name;
  ty_tensor *tensor;
} ty_named_tensor;

typedef struct ty_metadata {
  const char *key, *value;
} ty_metadata;

/* What a file holds. Loading makes one, which owns its tensors and text. To save, fill in one of your own:
 * `&(ty_contents){.tensor = x}`. */
typedef struct ty_contents {
  ty_tensor *tensor;              /* npy, idx and csv */
  const ty_named_tensor *tensors; /* safetensors and npz */
  int tensor_count;
  const ty_metadata *metadata; /* safetensors */
  int metadata_count;
  const char *const *column_names; /* csv with a header */
  int column_count;
} ty_contents;

/* A column of a CSV file: by name or, if that is null, by position. Negative positions count from the end. */
typedef struct ty_column {
  const char *name;
  int64_t position;
} ty_column;

typedef enum ty_header { TY_HEADER_DETECT, TY_HEADER_PRESENT, TY_HEADER_ABSENT } ty_header;

/* A zero field, like a null pointer to the whole, asks for the default. */
typedef struct ty_file_options {
  const char *format; /* "safetensors", "npy", "npz", "idx" or "csv"; by default the path tells */
  bool compress;      /* writing npz: deflate */
  char delimiter;     /* csv: detected when reading, and a comma when writing */

  /* Reading csv. */
  char decimal, thousands;  /* the marks within numbers */
  ty_header header;         /* whether the first row names the columns */
  int64_t skip;             /* lines to pass over at the start */
  const char *dtype;        /* "float64" by default */
  const ty_column *columns; /* all by default */
  int column_count;
} ty_file_options;

/* Tensors load onto the CPU and do not depend on the file afterwards. A damaged file is TY_DATA_LOSS. */
TY_API ty_status ty_load(ty_runtime *rt, ty_contents **out, const char *path, const ty_file_options *options);

/* Replaces the file in one step, or leaves it as it was. */
TY_API ty_status ty_save(ty_runtime *rt, const char *path, const ty_contents *contents, const ty_file_options *options);

/* The same from and to memory, where the options must name the format. */
TY_API ty_status ty_decode(ty_runtime *rt, ty_contents **out, const void *bytes, size_t size,
                           const ty_file_options *options);
TY_API ty_status ty_encode(ty_runtime *rt, void **bytes, size_t *size, const ty_contents *contents,
                           const ty_file_options *options);
TY_API void ty_encoded_release(void *bytes);

/* The tensor of that name, which the contents still own, or null. */
TY_API ty_tensor *ty_contents_find(const ty_contents *contents, const char *name);

/* Only for contents from ty_load or ty_decode. */
TY_API void ty_contents_release(ty_contents *contents);

/* ---- Graphs as ONNX files ---- */

/* What to save of a graph: these, and the nodes that they need. */
typedef struct ty_graph_part {
  ty_tensor *const *outputs;
  int output_count;
  ty_node *const *targets;
  int target_count;
} ty_graph_part;

/* A null part means every node, with the tensors that no node reads as the outputs. Saving replaces the file in one
 * step, or leaves it as it was. ty_encoded_release frees the bytes. */
TY_API ty_status ty_graph_save(ty_graph *graph, const char *path, const ty_graph_part *part);
TY_API ty_status ty_graph_encode(ty_graph *graph, void **bytes, size_t *size, const ty_graph_part *part);

/* A loaded graph, which has variables of its own. Retain the graph to keep it and its tensors past this. */
typedef struct ty_graph_file {
  ty_graph *graph;
  ty_tensor *const *inputs;
  int input_count;
  ty_tensor *const *outputs;
  int output_count;
} ty_graph_file;

/* A damaged file is TY_DATA_LOSS. One that needs what Tycho lacks, or a later release, is TY_UNIMPLEMENTED. */
TY_API ty_status ty_graph_load(ty_runtime *rt, ty_graph_file **out, const char *path);
TY_API ty_status ty_graph_decode(ty_runtime *rt, ty_graph_file **out, const void *bytes, size_t size);
TY_API void ty_graph_file_release(ty_graph_file *file);

#ifdef __cplusplus
}
#include "tycho_cxx.h"
#endif
#endif
