/* A plan: what one request, with one set of shapes, runs. It is a list of instructions over values, and each value is a
 * view of a storage. Only a move writes to a storage a second time, so everything else can be reordered freely between
 * moves and jumps. A finished plan never changes, and any number of runs share it. */
#ifndef TY_SESSION_PLAN_H
#define TY_SESSION_PLAN_H

#include "graph/graph.h"
#include "session/key.h"

typedef struct ty_instruction ty_instruction;

/* The whole plan, one branch, or one loop. */
typedef struct ty_plan_block ty_plan_block;
struct ty_plan_block {
  ty_plan_block *outer;
  bool is_loop, is_open;
  ty_instruction *start, *end; /* labels */
};

typedef enum ty_storage_kind {
  TY_IN_ARENA,
  TY_CONSTANT,
  TY_FEED,
  TY_VARIABLE_STORAGE,
  TY_RESULT,
  TY_DYNAMIC /* a tensor that the run holds, because its shape is not known until then or its device is custom */
} ty_storage_kind;

typedef struct ty_storage ty_storage;
struct ty_storage {
  ty_storage_kind kind;
  size_t size;
  ty_device *device;
  int index;                       /* among the arenas, feeds, variables, results or dynamic tensors */
  int number;                      /* for a variable, in the order of first use */
  ty_tensor *constant;             /* the plan holds it once an instruction uses it */
  ty_storage *merged;              /* the storage that this has become */
  ty_plan_block *block;            /* where it was made */
  ty_instruction *writer;          /* the first */
  int writes, first, last, latest; /* positions of its accesses */
  size_t offset;                   /* in the arena */
  ty_storage *next_born, *next_dying;
};

/* A constant's copies on other devices. */
typedef struct ty_replica {
  ty_tensor *tensor;
  struct ty_replica *next;
} ty_replica;

typedef struct ty_value {
  ty_layout layout; /* `data` is the offset in the storage, in bytes */
  ty_storage *storage;
  ty_tensor *tensor; /* what stands for it while planning: symbolic, or the constant itself */
  ty_plan_block *block;
  ty_instruction *producer;
  ty_storage *viewed;   /* for a view, the storage at the bottom of its chain of views */
  ty_replica *replicas; /* while planning */
  int uses;
} ty_value;

typedef enum ty_instruction_kind {
  TY_KERNEL,
  TY_MOVE,     /* a kernel that copies into a storage that exists already */
  TY_VIEW,     /* gone once layouts are chosen */
  TY_TRANSFER, /* a copy to another physical device */
  TY_EAGER,    /* dispatched as it runs; with no op, it passes its input on */
  TY_CHECK,    /* the shape rule of a kernel, on inputs whose values were not known to the planner */
  TY_PUSH,
  TY_POP,
  TY_LABEL,
  TY_JUMP,
  TY_JUMP_UNLESS
} ty_instruction_kind;

typedef struct ty_packed ty_packed;

struct ty_instruction {
  ty_instruction_kind kind;
  const ty_node *node;
  const char *label; /* what a fused kernel does */
  ty_plan_block *block;
  ty_device *device;
  ty_call call; /* without inputs; its counts are those of `inputs` and `outputs` */
  ty_value **inputs, **outputs;
  int position;

  const ty_kernel *kernel;
  ty_launch launch;
  ty_value *scratch;
  ty_packed *packed;
  bool is_journaled;             /* it writes a variable early, and can be undone */
  int recorded_count, recording; /* for the first of the kernels that are replayed as one */

  ty_instruction *target; /* of a jump; for a pop, its push; for a check, its kernel */
  int stack;

  /* For the passes. */
  uint64_t hash;
  ty_instruction *same_hash;
  ty_instruction *next_check; /* the checks that go in front of it, as a list */
  void *group;
  int stretch;
  bool is_needed;
};

typedef struct ty_bound_variable {
  ty_variable *variable;
  ty_dtype dtype;
  ty_device *device;
  bool is_written, is_read; /* in its own buffer; a packed copy is neither */
} ty_bound_variable;

/* A constant or a variable as a kernel packed it. A session shares these among its plans. */
struct ty_packed {
  int users;
  ty_packed *next, *same_source;
  ty_variable *variable;
  ty_tensor *constant;
  const ty_kernel *kernel;
  ty_layout layout;
  size_t size;
  ty_buffer *buffer; /* null until a run needs it */
  uint64_t version;  /* of the variable */
};

typedef struct ty_arena_size {
  ty_device *device;
  size_t size;
} ty_arena_size;

typedef struct ty_plan ty_plan;
struct ty_plan {
  int references; /* under its session's lock */
  ty_region memory;
  ty_instruction **instructions;
  int count;
  int first_write;       /* from this position on it changes variables for good, with no jump left; or `count` */
  ty_arena_size *arenas; /* the CPU's first */
  int arena_count;
  int feed_count, result_count, dynamic_count, stack_count, variable_count, recording_count;
  ty_value **feeds, **results;
  ty_bound_variable *variables; /* in order of address, which is the order to lock them in */
  ty_tensor **constants;
  int constant_count;

  /* For the session's cache. */
  ty_plan_key key;
  ty_run *idle_runs;
};

static inline ty_storage *ty_storage_of(const ty_value *value) {
  ty_storage *storage = value->storage;
  while (storage->merged) storage = storage->merged;
  return storage;
}

static inline ty_device *ty_device_of(const ty_value *value) { return value->storage->device; }

/* Whether a run has a tensor for it, and no address. */
static inline bool ty_is_dynamic(const ty_value *value) {
  return value->storage->kind == TY_DYNAMIC || ty_device_is_custom(ty_device_of(value));
}

static inline size_t ty_value_offset(const ty_value *value) { return (size_t)(uintptr_t)value->layout.data; }
static inline bool ty_runs_kernel(const ty_instruction *instruction) { return instruction->kind <= TY_MOVE; }

/* Whether a kernel reads that input only through its packed copy. */
static inline bool ty_is_packed_input(const ty_instruction *instruction, int slot) {
  return ty_runs_kernel(instruction) && ty_has_bit(instruction->launch.packed_input, slot);
}

/* The ops that a kernel does, or what another instruction is. */
const char *ty_instruction_label(const ty_instruction *instruction);
ty_status ty_plan_explain(const ty_plan *plan, char **out);

#endif
