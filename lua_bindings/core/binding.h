/* The Lua binding. No Lua error may jump over an engine resource, so a function does its engine work in a `body` that
 * only returns statuses: it reads tables raw and makes no Lua object. The handles for its results exist beforehand. */
#ifndef TY_LUA_BINDING_H
#define TY_LUA_BINDING_H

#include "pacing.h"
#include "ring.h"
#include "tycho_plugin.h"

#include <lauxlib.h>
#include <lua.h>
#include <pthread.h>

#define TY_INVALID(...) ty_fail(TY_INVALID_ARGUMENT, __VA_ARGS__)

/* One for each Lua state: the first upvalue of every function. */
struct ty_lua {
  ty_runtime *runtime;
  bool is_guest, is_sandboxed; /* whether the limits are the host's; and whether files are out of reach */
  const void *metatable;
  ty_pacing pacing;
  void *spare_cells;
  ty_link handles, boxes; /* rings, because Lua does not finalize them all; the second also keys a weak table of them */
  ty_link rules;          /* gradient rules that the engine holds */
  ty_link kept, devices;  /* handles that were emptied while in use, and the devices written in Lua */

  lua_State *caller; /* the coroutine that is calling the engine, where callbacks run; or null */
  pthread_t thread;  /* and its thread */

  /* The address of each of these is also a key in the registry, for the value named. */
  uint8_t depth;              /* how many callbacks are running; the function that calls a gradient rule */
  bool has_raised_value;      /* the error that a callback raised */
  bool is_collecting_devices; /* the function that calls a device */
  int line_readers;           /* devices that want each op's line; those lines by id, and their ids */
  lua_State *idle_thread;     /* a stack for reaching the registry when no coroutine is at hand; itself */

  bool payloads_released;    /* since the last collection */
  ty_device *default_device; /* ty.with_device's */
  const ty_site *site;       /* of the op whose device is running */
  int open_tapes;
  int open_traces; /* of ty.compile */
  uint64_t epoch;  /* goes up whenever something changes that a trace may have read */
  uint64_t moves;  /* of variables, to another dtype or device */

  char package[256]; /* how the source of each of the package's own Lua files begins */
};

enum { TY_BINDING_UPVALUE = 1, TY_METATABLE_UPVALUE, TY_OWN_UPVALUE };

static inline ty_lua *ty_lua_of(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(TY_BINDING_UPVALUE)); }

/* ---- module.c ---- */

/* Both push the table tycho_core. The second needs a state that has none yet, and makes a runtime if given null. */
TY_API int luaopen_tycho_core(lua_State *L);
void ty_lua_open_core(lua_State *L, ty_runtime *runtime, bool sandbox);

/* Pushes a function that has the binding's upvalues, and the top `own` values of the stack after them. */
void ty_lua_push_function(lua_State *L, lua_CFunction function, int own);

/* Adds such functions to the table at the top of the stack. */
void ty_lua_add_functions(lua_State *L, const luaL_Reg *functions);

/* ---- cells.c ---- */

/* Pushes a userdata that points to memory for a handle or a box, which the caller fills. */
void *ty_lua_push_cell(ty_lua *lua, lua_State *L);

/* For a finalizer: the first takes its memory from a userdata, and the second keeps that for another. */
void *ty_lua_detach_cell(void *userdata);
void ty_lua_return_cell(ty_lua *lua, void *memory);

/* Of a value that is known to be a handle or a box. */
static inline void *ty_lua_cell(lua_State *L, int index) { return *(void **)lua_touserdata(L, index); }

/* ---- handle.c ---- */

/* It holds a tensor, a variable, or neither once it is freed or donated. */
typedef struct ty_handle {
  ty_link link; /* while it holds something */
  ty_tensor *tensor;
  ty_variable *variable;
  ty_node *node;     /* in their place, a node with no output; it holds the graph */
  bool is_read_only; /* the result of a subscript */
  bool is_donated;   /* with a tensor: offered to the next op */

  /* The least depth of callbacks at which a function has looked at it. That function may be using what it holds, so
   * emptying it any deeper only moves that to `kept`. */
  uint8_t depth;
  bool keeps_variable, is_finalized;
  void *kept;
} ty_handle;

ty_handle *ty_lua_push_handle(lua_State *L);

/* Null if the value is not a handle. */
ty_handle *ty_lua_handle(const ty_lua *lua, lua_State *L, int index);

/* Gives an empty handle the caller's reference. */
void ty_lua_fill(ty_lua *lua, ty_handle *handle, ty_tensor *tensor);
void ty_lua_fill_variable(ty_lua *lua, ty_handle *handle, ty_variable *variable);
void ty_lua_empty(ty_lua *lua, ty_handle *handle);

/* Releases what was kept for functions that have since returned. */
void ty_lua_release_kept(ty_lua *lua);

/* Lets a callback give a handle another tensor while its present one is in use. */
void ty_lua_keep_tensor(lua_State *L, int index);

/* Each pushes a new handle with a reference of its own. */
void ty_lua_push_retained(lua_State *L, ty_tensor *tensor);
void ty_lua_push_retained_variable(lua_State *L, ty_variable *variable);

/* A node's first output stands for it, if it has one. */
void ty_lua_push_node(lua_State *L, ty_node *node);

/* Makes an empty handle hold a node, and so its graph. */
void ty_lua_fill_node(ty_lua *lua, ty_handle *handle, ty_node *node);

/* The node that a handle holds or whose output it is, or null. */
ty_node *ty_lua_node(const ty_handle *handle);
ty_status ty_lua_check_alive(const ty_handle *handle);

/* The first argument's handle. Both raise if there is none, and the second also if it holds no value. */
ty_handle *ty_lua_check_handle(lua_State *L, const char *function);
ty_handle *ty_lua_check_live_handle(lua_State *L, const char *function);

/* ---- properties.c ---- */

/* Pushes shape, dtype, device, ndim or size, by its place in ty_lua_properties. */
int ty_lua_push_property(lua_State *L, lua_Integer property);
extern const char *const ty_lua_properties[];

/* ---- run.c ---- */

enum { TY_LUA_MAX_RESULTS = 8 };

typedef struct ty_frame {
  ty_lua *lua;
  lua_State *L;
  int arguments;
  const void *context;
  ty_scope scope;
  ty_tensor *results[TY_LUA_MAX_RESULTS]; /* of the scope */
} ty_frame;

typedef ty_status ty_lua_body(ty_frame *f);

/* These go around engine work that may call back. Leaving after a success may run Lua code. */
static inline lua_State *ty_lua_enter(ty_lua *lua, lua_State *L) {
  lua_State *outer = lua->caller;
  lua->caller = L;
  lua->thread = pthread_self();
  return outer;
}

/* Runs the releases and deletions that the state's devices are owed. */
void ty_lua_collect_devices(ty_lua *lua, lua_State *L);

static inline ty_status ty_lua_leave(ty_lua *lua, lua_State *L, lua_State *outer, ty_status status) {
  lua->caller = outer;
  if (!ty_ring_is_empty(&lua->kept)) ty_lua_release_kept(lua);
  if (status == TY_OK && !ty_ring_is_empty(&lua->devices)) ty_lua_collect_devices(lua, L);
  return status;
}

/* "file:line" of the nearest Lua function that is not the package's own, or nothing. Tells which. */
bool ty_lua_push_line(const ty_lua *lua, lua_State *L);

/* Where an op that is called now comes from, for the devices that ask. May raise. */
ty_site ty_lua_site(ty_lua *lua, lua_State *L);

/* Runs a body, again after a collection if memory ran out, and pushes its results or raises. A name, if not null, goes
 * before the message. */
int ty_lua_run(lua_State *L, const char *name, ty_lua_body *body, const void *context, int result_count);

/* The same for a function with that many arguments: it refuses more, and the body sees nil for any left off. */
int ty_lua_run_as(lua_State *L, const char *name, int arguments, ty_lua_body *body, int result_count);

/* For any number of results: the function pushes their handles as its last arguments, and the body fills them. */
void ty_lua_push_empty_handles(lua_State *L, int count);
void ty_lua_fill_results(ty_frame *f, ty_tensor *const *tensors, int count);

/* Raises the engine's last error at the script's position, or the value that a callback raised. */
int ty_lua_raise(lua_State *L);

/* Memory of the runtime's, zeroed, for a function to put in a box at once. Collects if it must, and may raise. */
void *ty_lua_allocate(lua_State *L, const char *name, size_t size);

static inline void ty_lua_check(lua_State *L, ty_status status) {
  if (status != TY_OK) ty_lua_raise(L);
}

/* From inside a body: calls a function of the binding that is at that stack index, with a pointer and then the value at
 * the index `argument`. An error that it raises becomes the body's. */
ty_status ty_lua_call_back(ty_lua *lua, lua_State *L, int function, void *pointer, int argument);

/* ---- box.c: the userdata of graphs, sessions and the like ---- */

typedef struct ty_box_kind {
  const char *name;
  void (*release)(void *object);
} ty_box_kind;

typedef struct ty_box {
  ty_link link; /* until it is emptied */
  const ty_box_kind *kind;
  void *object;
  bool is_reprieved; /* used since the collector gave it up, so its next finalizer leaves it be */
} ty_box;

ty_box *ty_lua_push_box(lua_State *L, const ty_box_kind *kind);
ty_box *ty_lua_check_box(lua_State *L, int index, const ty_box_kind *kind);

static inline void **ty_lua_box_content(lua_State *L, int index) { return &((ty_box *)ty_lua_cell(L, index))->object; }

/* A box's object, or null. No finalizer takes it while the box stays on the stack. */
void *ty_lua_use_box(lua_State *L, int index);

/* The same, but raises unless the value is a box of that kind with something in it. */
void *ty_lua_unbox(lua_State *L, int index, const ty_box_kind *kind);
void ty_box_empty(ty_box *box);

extern const ty_box_kind ty_lua_text_kind;

/* Pushes the engine's text that a call leaves in the box at the top of the stack, or raises. */
int ty_lua_push_text(lua_State *L, ty_status status);

/* ---- arguments.c. Each takes a stack index, and `what` is the argument's name for messages. ---- */

static inline ty_number ty_lua_number(lua_State *L, int index) {
  return lua_isinteger(L, index) ? TY_INTEGER(lua_tointeger(L, index)) : TY_REAL(lua_tonumber(L, index));
}

ty_status ty_lua_wrong_type(lua_State *L, int index, const char *what, const char *wanted);
ty_status ty_lua_integer(lua_State *L, int index, const char *what, int64_t *out);
ty_status ty_lua_text(lua_State *L, int index, const char *what, const char **out);

/* Every path comes through here, because a sandbox has none. */
ty_status ty_lua_path(const ty_lua *lua, lua_State *L, int index, const char **out);
ty_status ty_lua_dtype(lua_State *L, int index, ty_dtype *out);
ty_status ty_lua_device(const ty_lua *lua, lua_State *L, int index, ty_device **out);

/* An integer, or a list of them. */
ty_status ty_lua_ints(lua_State *L, int index, const char *what, ty_ints *out);

/* A list's length, which a table with holes can make any number. */
ty_status ty_lua_count(lua_State *L, int index, const char *what, int *count);

/* Replaces a list with a copy that no callback or finalizer can change, and gives its length. Raises at a hole. */
int ty_lua_own_list(lua_State *L, int index);

/* Refuses a table that has keys besides 1 to its length. */
ty_status ty_lua_check_list(lua_State *L, int index, const char *what);

/* A list of lengths with -1 for any, or nil or false for any rank. */
ty_status ty_lua_shape(lua_State *L, int index, ty_shape *shape);

/* A list's items, in arrays that last as long as the body. Among tensors a boolean stands for none. */
ty_status ty_lua_nodes(ty_frame *f, int list, const char *what, ty_node *const **out, int *count);
ty_status ty_lua_tensors(ty_frame *f, int list, const char *what, ty_tensor ***out, int *count);

/* Leaves *out alone if the value is nil. */
ty_status ty_lua_optional_flag(lua_State *L, int index, const char *what, bool *out);

/* Pushes the value of each of the null-terminated names, or nil, and refuses any other key. The options may be nil. */
ty_status ty_lua_push_options(lua_State *L, int index, const char *const *names);

/* ---- values.c ---- */

enum { TY_FOR_OPS = 1 << 16 }; /* among an input's flags: the tensor goes only to ops of the frame's scope */

/* A handle's tensor, a variable's value, or a tensor made from a number, a boolean or nested tables. `flags` are an
 * input's. A table takes the dtype `hint`, if there is one and it holds the numbers. The scope or a handle owns it. */
ty_status ty_lua_tensor(ty_frame *f, int index, const char *what, unsigned flags, ty_dtype hint, ty_tensor **out);

/* A tensor of the scope from a number, a boolean or nested tables. TY_NO_DTYPE asks for the default. */
ty_status ty_lua_from_values(ty_frame *f, int index, ty_dtype dtype, ty_tensor **out);

/* A body ends with the first of these to give a tensor of one element, and then the second pushes that element. */
ty_status ty_lua_resolve_item(ty_frame *f, ty_tensor *tensor);
int ty_lua_push_item(lua_State *L);

/* ---- subscript.c ---- */

/* Reads the first argument at the second, which is a subscript, or at the positions that all the others give. */
ty_status ty_lua_pick(ty_frame *f);

/* ---- call.c ---- */

/* The body that calls the op in the frame's context with the frame's arguments. */
ty_status ty_lua_call_op(ty_frame *f);

/* Makes a call from a list of inputs and a table of options, and hands it to a function that adopts any outputs. */
typedef ty_status ty_lua_taker(ty_frame *f, ty_call *call, void *context);
ty_status ty_lua_call_listed(ty_frame *f, const ty_op *op, int inputs, int options, ty_lua_taker *take, void *context);

/* ---- op_functions.c ---- */

/* Whether a script can take all of an op's results. */
static inline bool ty_lua_can_call(const ty_op *op) {
  return op->output_count >= 0 && op->output_count <= TY_LUA_MAX_RESULTS;
}

void ty_lua_push_op(lua_State *L, const ty_op *op);

/* ---- describe.c ---- */

/* Each sets a field of the table at the top of the stack. */
void ty_lua_set_text(lua_State *L, const char *key, const char *text);
void ty_lua_set_flag(lua_State *L, const char *key, bool flag);

void ty_lua_push_texts(lua_State *L, const char *const *texts, int count);
void ty_lua_push_shape(lua_State *L, const ty_shape *shape);

/* Nil for one that is not given, or that is no Lua value. */
void ty_lua_push_attr(lua_State *L, const ty_attr_def *def, const ty_attr *value);

#endif
