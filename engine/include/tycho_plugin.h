/* Tycho's API for those who extend it: ops, interceptors, kernels and devices. */
#ifndef TYCHO_PLUGIN_H
#define TYCHO_PLUGIN_H

#include "tycho.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TY_PLUGIN_VERSION 3

/* ---- Failing and allocating ---- */

/* ty_fail(status, format, ...) sets this thread's error message and gives `status`. The arguments may include the
 * present message. It is a macro so that compilers can see which status it gives. */
#define ty_fail(status, ...) ty_failed(status, ty_set_error(__VA_ARGS__))
TY_API const char *ty_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline ty_status ty_failed(ty_status status, const char *message) {
  (void)message;
  return status;
}

/* Puts "context: " before the present message. */
static inline ty_status ty_fail_within(ty_status status, const char *context) {
  return status == TY_OK || !context ? status : ty_fail(status, "%s: %s", context, ty_error_message());
}

/* For a failure of an op that the caller never named: takes that name off a message about arguments or memory. */
TY_API ty_status ty_fail_unnamed(ty_status status);

/* Refuses a position, counted from `origin`, that is not on an axis of that length. */
TY_API ty_status ty_fail_position(int64_t position, int64_t length, int64_t origin);

#define TY_TRY(expression)                  \
  do {                                      \
    ty_status ty_tried = (expression);      \
    if (ty_tried != TY_OK) return ty_tried; \
  } while (0)

/* Host memory that counts against the runtime's limit. Null means TY_OUT_OF_MEMORY, with the message set. */
TY_API void *ty_allocate(ty_runtime *rt, size_t size);
TY_API void ty_free(void *block);

/* Makes *items, null or from here, hold at least `needed` items, keeping its contents. `items` points to a pointer. */
TY_API ty_status ty_reserve(ty_runtime *rt, void *items, size_t needed, size_t item_size);

/* ---- For a binding whose scripts are guests of a host ---- */

/* As ty_runtime_configure, but refuses more threads or memory than that last set. No memory limit means that one. */
TY_API ty_status ty_runtime_configure_within(ty_runtime *rt, const ty_settings *settings);

/* From now on naming a GPU does not load the plug-in. Call while no other thread uses the runtime. */
TY_API void ty_runtime_seal(ty_runtime *rt);

/* A variable's value as an input for the scope's ops, and for nothing else: the host's memory comes without a copy. */
TY_API ty_tensor *ty_variable_peek(ty_scope *scope, ty_variable *variable);

/* FNV-1a, continuing from an earlier hash. */
#define TY_HASH_START UINT64_C(0xcbf29ce484222325)
static inline uint64_t ty_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
  return hash;
}

/* ---- Stopping ---- */

/* The cancel flags and deadlines that apply to some work. Null never stops. */
typedef struct ty_stop ty_stop;

/* Those for this thread's work: the runtime's, and inside a run also the run's. */
TY_API const ty_stop *ty_stop_of(const ty_runtime *rt);

/* Whether a deadline or the runtime's cancel flag is in use, so that a slower way that can stop is the better one. */
TY_API bool ty_stop_is_expected(const ty_stop *stop);

/* Before work that cannot stop: refuses it if so many seconds would take it past a deadline. */
TY_API ty_status ty_stop_admit(const ty_stop *stop, double seconds);

/* How a long loop on one thread learns that it must stop. Start it as {.stop = launch->stop}. */
typedef struct ty_poller {
  const ty_stop *stop;
  double unpolled;  /* nanoseconds of work since it last looked */
  ty_status reason; /* once this is not TY_OK it stays so */
} ty_poller;

#define TY_POLLING_INTERVAL 1e5

TY_API bool ty_poll_now(ty_poller *poller);

/* True if the loop must stop, and not do the next work of roughly that many nanoseconds. Most calls only count. */
static inline bool ty_poll(ty_poller *poller, double nanoseconds) {
  return (poller->unpolled += nanoseconds) >= TY_POLLING_INTERVAL && ty_poll_now(poller);
}

/* What to return after the loop. Sets the message. */
static inline ty_status ty_poller_status(const ty_poller *poller) {
  return poller->reason == TY_OK ? TY_OK : ty_fail(poller->reason, "%s", ty_status_name(poller->reason));
}

/* Where the piece from `first` ends, which is at `first` if no item is left or the poller has stopped. */
static inline int64_t ty_piece_end(ty_poller *poller, int64_t first, int64_t count, double nanoseconds) {
  int64_t length = count - first;
  if (length <= 0) return first;
  if ((double)length * nanoseconds > TY_POLLING_INTERVAL) length = 1 + (int64_t)(TY_POLLING_INTERVAL / nanoseconds);
  return ty_poll(poller, (double)length * nanoseconds) ? first : first + length;
}

/* Loops over `count` items of `each` nanoseconds, in pieces from `first` up to `end`, until it must stop. */
#define TY_EACH_PIECE(poller, first, end, count, each) \
  for (int64_t first = 0, end; (end = ty_piece_end(poller, first, count, each)) > first; first = end) /* NOLINT */

/* ---- Files ---- */

/* Makes these bytes a file's contents as ty_save does: in one step, or not at all. */
TY_API ty_status ty_save_bytes(ty_runtime *rt, const char *path, const void *bytes, size_t size);

/* Jansson takes no allocator for one call, so a memory cap counts the most that it could: this much for a value, and
 * the next for parsing any piece of a text, in which each value but the first follows one of four marks. */
#define TY_JSON_VALUE_ROOM 256
static inline size_t ty_json_room(const char *text, size_t size) {
  size_t values = 0, copies_of_text = 4;
  for (size_t i = 0; i < size; i++) values += text[i] == '{' || text[i] == '[' || text[i] == ',' || text[i] == ':';
  return values * TY_JSON_VALUE_ROOM + size * copies_of_text;
}

/* ---- Shapes, layouts and symbolic tensors ---- */

/* Broadcasts `other` into *shape. Either may be partly or wholly unknown. False on a provable mismatch. */
TY_API bool ty_shape_broadcast(ty_shape *shape, const ty_shape *other);

/* Adds what `other` knows to *shape. False if they cannot be the same. */
TY_API bool ty_shape_merge(ty_shape *shape, const ty_shape *other);

/* Strides count elements, and may be zero or negative. `data` points to the first element, in its device's memory. */
typedef struct ty_layout {
  ty_dtype dtype;
  ty_shape shape;
  int64_t strides[TY_MAX_RANK];
  void *data;
} ty_layout;

/* Gives a layout row-major strides. */
TY_API void ty_layout_pack(ty_layout *layout);
TY_API bool ty_layout_is_packed(const ty_layout *layout);

/* Packs a layout with its axes in the order of a model of its rank whose last axis is innermost, or else row-major. */
TY_API void ty_layout_pack_like(ty_layout *layout, const ty_layout *model);

/* Whether the elements fill one stretch of memory that starts at `data`, in any order of axes. */
TY_API bool ty_layout_is_dense(const ty_layout *layout);

/* Strides that read `layout` as if broadcast to `shape`. */
TY_API void ty_layout_broadcast_strides(const ty_layout *layout, const ty_shape *shape, int64_t *strides);

/* Fails for a tensor that has no data: null, symbolic or revoked. */
TY_API ty_status ty_tensor_layout(const ty_tensor *tensor, const ty_layout **out);

/* Stands in ty_ints for an element whose value is not known. */
#define TY_UNKNOWN_VALUE INT64_MIN

/* A tensor with no data, for interceptors that do not run ops. `known`, if not null, is what is known of its values. */
TY_API ty_status ty_tensor_symbolic(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                                    const ty_ints *known);

/* The device of a tensor; for a symbolic one, where it is expected to be, or null if that is not known. */
TY_API ty_device *ty_tensor_home(const ty_tensor *tensor);

/* What is known of the values of a short integer tensor; the count too may be TY_UNKNOWN. */
TY_API ty_status ty_tensor_known_ints(const ty_tensor *tensor, ty_ints *out);

/* ---- Ops ---- */

typedef struct ty_op ty_op;
typedef struct ty_kernel_def ty_kernel_def;

/* One use of an op. Nothing in it is owned. */
typedef struct ty_call {
  ty_runtime *runtime;
  const ty_op *op;
  ty_tensor *const *inputs; /* one for each of the op's inputs, null if optional and absent; a list takes the rest */
  int input_count;
  int output_count;
  const ty_attr *attrs; /* one for each of the op's attributes */
  ty_device *device;    /* where it was asked to run, or null */
  uint32_t donated;     /* a bit for each input that the caller will not read again if the op succeeds */
  int first_axis;       /* what messages call the first axis: 0, or 1 for a script */
  ty_site site;
} ty_call;

enum {
  TY_OPTIONAL = 1,
  TY_VARIADIC = 2,    /* the last input only: one or more tensors */
  TY_ON_HOST = 4,     /* a few values that the shape rule or the kernel reads on the host */
  TY_INTEGERS = 8,    /* must have an integer dtype, which is also what Lua numbers become */
  TY_RANDOM_KEY = 16, /* when absent, the dispatcher draws it from the runtime's random state */
  TY_BY_NAME = 32,    /* a script gives it among the options, not in order */
  TY_NUMBERS = 64,    /* takes ty_tensor_from_number's tensors; elsewhere a script's number becomes float32 */
  TY_REQUIRED = 128,  /* an attribute with no default */
  TY_CHECKED = 256    /* the shape rule checks its values where the host can read them, so a kernel there need not */
};

typedef struct ty_input_def {
  const char *name;
  unsigned flags;
} ty_input_def;

/* A list with the count TY_UNKNOWN, and TY_NO_DTYPE, are defaults that stand for "not given". */
typedef struct ty_attr_def {
  const char *name;
  ty_attr_type type;
  unsigned flags;
  ty_attr fallback;
  const char *const *choices; /* ends with null */
} ty_attr_def;

#define TY_MAX_ATTRS 8

/* What a gradient rule works with. It sets gradients[i] for each wanted input, to a tensor of its scope or to null for
 * zero. The caller sums each one over broadcast axes and converts its dtype. A rule may not assume known shapes. */
typedef struct ty_backward {
  ty_scope *scope;
  const ty_call *call;
  ty_tensor *const *outputs;
  ty_tensor *const *seeds; /* the gradient of each output, null for zero; never all null */
  const bool *wanted;
  ty_tensor **gradients;
} ty_backward;

/* An elementwise op's arithmetic as C expressions in a, b and c, null for a kind of dtype that it never computes in. */
typedef struct ty_element {
  int code;
  const char *real, *integer;
} ty_element;

enum {
  TY_OP_CONSTANT = 1, /* its gradient is zero */
  TY_OP_STATEFUL = 2, /* reads or writes the variable that is its first attribute */
  TY_OP_WIDENS = 4,   /* its decomposition sees float16 and bfloat16 inputs as float32 */
  TY_OP_INTERNAL = 8  /* serves gradient rules and decompositions; no function of its own in scripts */
};

#define TY_ANY_OUTPUTS (-1)

/* A row of the op table. */
struct ty_op {
  const char *name, *summary;
  const ty_input_def *inputs;
  int input_count;
  const ty_attr_def *attrs;
  int attr_count;
  int output_count; /* TY_ANY_OUTPUTS leaves it to the call */
  unsigned flags;

  /* Sets each output's dtype and shape, as far as the inputs' are known. */
  ty_status (*infer)(const ty_call *call, ty_layout *outputs);
  void (*gradient)(const ty_backward *backward);

  /* The op in terms of others. It serves a device with no kernel, and a tape when there is no gradient rule. */
  void (*decompose)(ty_scope *scope, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);

  /* For an op that only rearranges its first input: sets the strides and moves `data`, which starts as the input's.
   * False means that it can do so only for a packed input. */
  bool (*view)(const ty_call *call, const ty_layout *input, ty_layout *output);

  /* For an op that the engine carries out itself, on any device. */
  ty_status (*perform)(const ty_call *call, ty_tensor **outputs);

  const ty_element *element;
  int id; /* set on registration */

  /* For an op that devices do not know: its own kernels. */
  const ty_kernel_def *kernels;
  int kernel_count;
};

/* C only. In C++ a row points to arrays that have names. */
#ifndef __cplusplus
#define TY_INPUT_DEFS(...) .inputs = TY_LIST(const ty_input_def, __VA_ARGS__)
#define TY_ATTR_DEFS(...) .attrs = TY_LIST(const ty_attr_def, __VA_ARGS__)
#define TY_KERNEL_DEFS(...) .kernels = TY_LIST(const ty_kernel_def, __VA_ARGS__)
#endif

/* Adds all of the rows or none, while no other thread uses the runtime. What they point to must outlive it. */
TY_API ty_status ty_op_register(ty_runtime *rt, const ty_op *rows, int count);

/* Null if there is no such op. */
TY_API const ty_op *ty_op_find(const ty_runtime *rt, const char *name);
TY_API const ty_op *ty_op_at(const ty_runtime *rt, int index);

/* Fills `attrs` from options and defaults, and *device from the option "device". */
TY_API ty_status ty_op_bind(const ty_op *op, const ty_option *options, int count, ty_attr *attrs, ty_device **device);

/* Sets an attribute of the type TY_ATTR_CHOICE from its text. */
TY_API ty_status ty_attr_choose(const ty_attr_def *def, const char *text, ty_attr *attr);

/* The attribute of that name, or null. TY_ATTR reads one from a call or a launch. */
TY_API const ty_attr *ty_op_attr(const ty_op *op, const ty_attr *attrs, const char *name);
#define TY_ATTR(use, name) (*ty_op_attr((use)->op, (use)->attrs, name))

/* ---- The dispatcher ---- */

/* Checks a call, infers its outputs and hands it down this thread's interceptors to a device. */
TY_API ty_status ty_dispatch(const ty_call *call, ty_tensor **outputs);

/* The checks and the inference alone. */
TY_API ty_status ty_infer(const ty_call *call, ty_layout *outputs);

/* Dispatches the op's decomposition in its place. */
TY_API ty_status ty_decompose(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);

/* Ops dispatched from inside `intercept` start at the same interceptor. */
typedef struct ty_interceptor ty_interceptor;
struct ty_interceptor {
  ty_status (*intercept)(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);
  ty_interceptor *below; /* private */
};

TY_API void ty_interceptor_push(ty_interceptor *interceptor);
TY_API void ty_interceptor_remove(ty_interceptor *interceptor);

/* Replaces this thread's whole stack, which null empties, and gives the one that it had. */
TY_API ty_interceptor *ty_interceptor_swap(ty_interceptor *stack);
TY_API ty_status ty_interceptor_pass(ty_interceptor *self, const ty_call *call, const ty_layout *inferred,
                                     ty_tensor **outputs);

/* The "rule" attribute of the op custom_gradient. `release` runs once: on failure, or with the last reference. */
typedef struct ty_gradient ty_gradient;
TY_API ty_status ty_gradient_new(ty_runtime *rt, ty_gradient **out,
                                 void (*rule)(void *context, const ty_backward *backward),
                                 void (*release)(void *context), void *context);
TY_API void ty_gradient_release(ty_gradient *gradient);

/* A node's op, inputs and attributes. */
TY_API const ty_call *ty_node_call(const ty_node *node);

/* Adds a node as ty_graph_add does, from a call in place of the op, inputs and options of `def`. */
TY_API ty_status ty_graph_add_call(ty_graph *graph, ty_node **out, const ty_call *call, const ty_node_def *def);

/* ---- The elementwise program ---- */

#define TY_MAX_PROGRAM_INPUTS 16
#define TY_MAX_PROGRAM_OUTPUTS 8
#define TY_MAX_PROGRAM_STEPS 48

/* Converts its operands to `operand_dtype`, applies the op and converts the result to `dtype`. */
typedef struct ty_step {
  const ty_op *op;
  ty_dtype operand_dtype, dtype;
  uint8_t operands[3];
} ty_step;

/* Registers are written once: the inputs come first, then one for each step. Inputs broadcast to one shape, which every
 * output has. A step names its op, so a row reduction fits here; a kernel declines the steps it cannot run. */
typedef struct ty_program {
  int input_count, step_count, output_count;
  const ty_step *steps;
  uint8_t outputs[TY_MAX_PROGRAM_OUTPUTS];
} ty_program;

/* The step that does an elementwise call, with the operands 0, 1 and 2. */
TY_API ty_status ty_step_of_call(const ty_call *call, ty_step *out);

/* ---- Kernels ---- */

#define TY_KERNEL_STATE_SIZE 12288

/* One kernel call. `prepare` fills in its answers once; `run` may then be called many times with other data. */
typedef struct ty_launch {
  const ty_op *op;
  const ty_attr *attrs;

  /* For elementwise ops and "fused". For another op it is an epilogue, whose inputs follow the op's own: first the
   * result itself, which it replaces. */
  const ty_program *program;

  void *device;        /* the device's context */
  void *stream;        /* the queue to run on, for a device that has one */
  const ty_stop *stop; /* for a ty_poller; null while stopping would leave a value half written */
  int threads;
  bool may_allocate_outside; /* false if the host caps or supplies memory: no library may then allocate its own */
  bool runs_often;           /* it is prepared for a plan, so preparing may take longer */
  uint32_t constant;         /* a bit for each input that is the same in every run */
  uint32_t host_scalars;     /* and for each of rank 0 that is on the host, where `host_inputs` keeps it at no cost */

  /* An absent input has TY_NO_DTYPE. Outputs start packed. In `prepare` only TY_ON_HOST inputs have data, and it may
   * ask for an input in another dtype or order, or give an output one, by changing these; the engine converts. */
  ty_layout *inputs, *outputs;
  int input_count, output_count;

  /* The answers of `prepare`, all zero at first. */
  size_t scratch_size;
  size_t state_size;                         /* how much of `state` it has used */
  uint32_t reusable[TY_MAX_PROGRAM_OUTPUTS]; /* the inputs whose buffer each output may take over */
  uint32_t reusable_as_scratch;
  int64_t in_place_work;              /* the elements that it then writes, if that is not each of the output's once */
  uint32_t host_inputs, host_outputs; /* slots that stay in host memory, besides TY_ON_HOST inputs */
  uint32_t packed_input;              /* the bit of a constant input that `run` reads only from `packed` */
  size_t packed_size;                 /* how many bytes `pack` fills from it */
  void *state;                        /* TY_KERNEL_STATE_SIZE bytes for the kernel, with no pointer into themselves */

  /* For `run`. */
  void *scratch, *packed;
} ty_launch;

/* TY_UNIMPLEMENTED from `prepare` sends the op to its decomposition. `run` allocates nothing, and when it refuses its
 * input it has not yet written to a buffer that it took over. */
typedef struct ty_kernel {
  ty_status (*prepare)(ty_launch *launch);
  ty_status (*run)(const ty_launch *launch);
  ty_status (*pack)(const ty_launch *launch);
  bool takes_epilogue; /* on a float32 or float64 result */
} ty_kernel;

struct ty_kernel_def {
  const char *device_kind; /* such as "cpu" */
  ty_kernel kernel;
};

/* Lays out scratch space: gives the offset of `count` elements and moves *size past them. It stops at an impossible
 * size. */
TY_API size_t ty_scratch_take(size_t *size, int64_t count, int64_t width);

/* Narrows *window, which starts as a whole tensor, to the part that a checked slice or update_slice names. */
TY_API void ty_slice_window(const ty_op *op, const ty_attr *attrs, const ty_layout *start, const ty_layout *length,
                            ty_layout *window);

/* How the window of a convolution or a pooling slides along one of the last two axes. */
typedef struct ty_window_axis {
  int64_t size, stride, dilation, before, after;
} ty_window_axis;

/* Reads the attributes stride, padding and, if the op has them, dilation and kernel. Otherwise sizes start unknown. */
TY_API ty_status ty_window_read(const ty_op *op, const ty_attr *attrs, ty_window_axis window[2]);

/* ---- Devices ---- */

typedef enum ty_direction { TY_TO_DEVICE, TY_TO_HOST, TY_WITHIN_DEVICE } ty_direction;

/* A physical device. The engine caches and counts its buffers. */
typedef struct ty_device_def {
  int version; /* TY_PLUGIN_VERSION */
  const char *description;

  /* All three are null for a device that computes in host memory. When `allocate` gives null it may set a message. */
  void *(*allocate)(void *context, size_t size);
  void (*release)(void *context, void *block, size_t size);
  ty_status (*copy)(void *context, ty_direction direction, void *to, const void *from, size_t size);

  /* Null if the device has no kernel for the op. */
  const ty_kernel *(*find_kernel)(void *context, const ty_op *op);

  /* Optional: the queue that work is ordered on, and a wait for it. */
  void *(*stream)(void *context);
  ty_status (*synchronize)(void *context);

  /* Optional: begin gives a stream that records the kernels run on it until end, to replay them as one. */
  ty_status (*begin_capture)(void *context, void **stream);
  ty_status (*end_capture)(void *context, void **capture);
  ty_status (*replay)(void *context, void *capture);
  void (*release_capture)(void *context, void *capture);

  /* Runs once: when registration fails, or when the runtime and the device's last buffer are gone. */
  void (*destroy)(void *context);

  /* Optional: makes the stream `later` wait for what is queued on `earlier`. */
  ty_status (*order)(void *context, void *earlier, void *later);

  /* Optional: host memory that the device copies from directly. Nothing writes to it after it is first filled. */
  ty_status (*allocate_pinned)(void *context, void **out, size_t size);
  void (*release_pinned)(void *context, void *block);
} ty_device_def;

/* Call while no other thread uses the runtime. */
TY_API ty_status ty_device_register(ty_runtime *rt, const char *name, const ty_device_def *def, void *context);

/* The kernel that a device would use for an op, or null, and the launch fields that come from the device and runtime.
 */
TY_API const ty_kernel *ty_device_kernel(ty_device *device, const ty_op *op);
TY_API void ty_launch_init(ty_launch *launch, const ty_call *call, ty_device *device);

/* ---- Custom devices ---- */

/* A custom device gets whole ops, on tensors whose payloads only it reads. A payload is a tensor or a pointer. */
typedef struct ty_custom {
  ty_runtime *runtime;
  ty_device *device;
  void *context;
} ty_custom;

#define TY_MAX_CUSTOM_DEPTH 32

/* Every callback is optional: by default payloads are tensors on `over`, and ops are forwarded there. No tape or graph
 * sees what a callback does. The engine owns the results that it sets, checks them, and moves them where they belong.
 */
typedef struct ty_custom_def {
  int version; /* TY_PLUGIN_VERSION */
  const char *description;
  ty_device *over; /* null is the CPU */

  ty_status (*copy_to)(const ty_custom *self, ty_tensor **out, ty_tensor *tensor);
  ty_status (*copy_from)(const ty_custom *self, ty_tensor **out, ty_tensor *tensor);

  /* call->device is null unless the placement was explicit. TY_UNIMPLEMENTED sends the op to its decomposition. */
  ty_status (*execute)(const ty_custom *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);
  ty_status (*synchronize)(void *context);

  /* Runs once for each payload. The tensor can still be asked for its payload, dtype and shape, but not retained. */
  void (*release)(void *context, const ty_tensor *tensor);

  /* Runs once: when registration fails, or when the device is closed and its last tensor is gone. */
  void (*destroy)(void *context);

  /* Whether the last two wait for ty_custom_collect. Otherwise they run in whatever call gives up the last reference.
   */
  bool defers;
} ty_custom_def;

/* Call while no other thread uses the runtime. `out` may be null. The end of the runtime closes the device. */
TY_API ty_status ty_custom_register(ty_runtime *rt, ty_device **out, const char *name, const ty_custom_def *def,
                                    void *context);
TY_API void ty_custom_close(ty_device *device);

/* Runs the deferred callbacks, and tells whether there were any. After `is_last`, none is deferred again. */
TY_API bool ty_custom_collect(ty_device *device, bool is_last);

/* A tensor on the device whose payload is another tensor, or a pointer. After a failure that is still the caller's. */
TY_API ty_status ty_custom_wrap(ty_device *device, ty_tensor **out, ty_tensor *payload);
TY_API ty_status ty_custom_new(ty_device *device, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                               void *payload);

/* The payload if it is a tensor, and null if it is a pointer. Another device's tensor comes back as it is. */
TY_API ty_tensor *ty_custom_unwrap(const ty_device *device, const ty_tensor *tensor);

/* The payload if it is one of that device's pointers, or null. */
TY_API void *ty_custom_payload(const ty_device *device, const ty_tensor *tensor);

/* Runs a call on the device beneath, unwrapping the inputs and wrapping the outputs. */
TY_API ty_status ty_custom_forward(ty_device *device, const ty_call *call, ty_tensor **outputs);

/* Runs a composite as the ops that it is made of, on this device. */
TY_API ty_status ty_custom_decompose(ty_device *device, const ty_call *call, ty_tensor **outputs);

/* ---- Libraries ---- */

struct ty_library_def {
  int version; /* TY_PLUGIN_VERSION */
  const ty_op *ops;
  int op_count;
  ty_status (*add_devices)(ty_runtime *rt); /* optional: registers them */
};

/* The first half of ty_library_load: finds a shared library's definition and checks its version. */
TY_API ty_status ty_library_open(const ty_library_def **out, const char *path);

/* What a shared library defines, for ty_library_load to find. */
TY_API extern const ty_library_def ty_this_library;

#ifdef __cplusplus
}
#endif
#endif
