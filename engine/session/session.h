#ifndef TY_SESSION_SESSION_H
#define TY_SESSION_SESSION_H

#include "session/journal.h"
#include "session/plan.h"

struct ty_session {
  atomic_int references;
  ty_graph *graph;
  ty_session_options options;
  atomic_uint cancellations;
  ty_keeper keeper;

  /* The latest run, which still holds its plan, so that the same request again needs no lock. `evictions` goes up
   * before plans leave the cache, and a run that began earlier than that is not left here. */
  _Atomic(ty_run *) spare;
  atomic_uint evictions;

  /* The lock guards the rest, and each plan's idle runs. It is never held while a kernel runs, but for packing. */
  pthread_mutex_t lock;
  bool is_closed;
  bool is_sharing;                  /* the list of packed operands is being walked, by code that allocates */
  _Atomic uint64_t placement_epoch; /* the runtime's, when the plans were made */
  ty_plan *plans[TY_MAX_PLANS];     /* the latest used first */
  int plan_count;
  ty_packed *packed;
};

/* Where a run points a kernel's slot when it starts. */
typedef struct ty_patch {
  void **pointer;
  char *const *base;
  size_t offset;
  void *recorded; /* what it pointed to when its recording last ran */
} ty_patch;

typedef struct ty_recording {
  ty_device *device;
  void *capture;
  int first_patch, end_patch;
  bool has_run, has_failed;
} ty_recording;

typedef struct ty_held_variable {
  ty_tensor *value; /* null for one that is written */
  uint64_t version;
} ty_held_variable;

typedef struct ty_held_packed {
  const ty_instruction *instruction;
  ty_buffer *buffer;
  uint64_t version;
} ty_held_packed;

typedef struct ty_stack {
  ty_tensor **tensors;
  size_t count;
} ty_stack;

/* Everything that one run of a plan changes. It goes back to the plan afterwards, so the next run allocates nothing. */
struct ty_run {
  ty_session *session;
  ty_plan *plan;
  ty_run *next;
  unsigned evictions; /* its session's, when it was taken from the plan */
  ty_region memory;
  ty_buffer **arenas;
  ty_launch *launches; /* one for each instruction */
  ty_patch *patches;
  ty_held_packed *packed;
  int patch_count, packed_count;
  bool writes_variables, is_sliced;
  bool only_computes; /* it dispatches nothing and calls nothing back, so its caller's references will last */
  bool is_stepping, is_released; /* a device's callback may reach the run that called it */

  char **feed_data, **result_data, **variable_data;
  ty_tensor **feeds, **held_feeds, **results, **dynamic; /* a feed is held unless it is borrowed */
  ty_held_variable *variables;
  ty_stack *stacks;
  ty_recording *recordings;
  ty_journal journal;

  int position;
  ty_stop stop;
  ty_status failure;
  const ty_span *buffers;
  ty_profile *profile, **wanted_profile;
};

/* ---- session.c ---- */

ty_status ty_session_check_request(const ty_session *session, const ty_request *request, ty_tensor *const *values);

/* For a checked request: the latest run if it serves, or null; any run of the right plan; and the return of either. */
ty_run *ty_session_take_spare(ty_session *session, const ty_stop *stop, const ty_request *request,
                              ty_tensor *const *values);
ty_status ty_session_take_run(ty_session *session, ty_run **out, const ty_request *request, ty_tensor *const *values);
void ty_session_return_run(ty_run *run);
void ty_plan_release(ty_session *session, ty_plan *plan);

/* ---- bind.c ---- */

ty_status ty_run_new(ty_run **out, ty_plan *plan);
void ty_run_free(ty_run *run);

/* Points the run at its feeds, its results and the variables that it only reads; and lets go of what it holds. */
ty_status ty_run_bind(ty_run *run, ty_tensor *const *values);
void ty_run_unbind(ty_run *run);

/* Around each slice: locks the variables that the run writes, and makes their buffers its own to write. */
ty_status ty_run_lock_variables(ty_run *run);
void ty_run_unlock_variables(ty_run *run);

/* Gives the caller a reference to a variable's value as it is now, in row-major order. */
ty_status ty_hold_variable(const ty_run *run, ty_held_variable *out, const ty_bound_variable *bound);

ty_status ty_check_span(const ty_span *span, const ty_layout *layout);
char *ty_run_address(const ty_run *run, const ty_value *value);

/* ---- packing.c ---- */

/* The first two need the session's lock. */
ty_status ty_share_packed(ty_session *session, ty_plan *plan);
void ty_unshare_packed(ty_session *session, ty_plan *plan);
ty_status ty_refresh_packed(ty_run *run, ty_held_packed *held);

/* ---- dynamic.c ---- */

/* Runs an instruction that works on tensors: an eager op, a push or a pop. */
ty_status ty_run_dynamic(ty_run *run, const ty_instruction *instruction);

/* ---- checks.c ---- */

ty_status ty_run_check(const ty_run *run, const ty_instruction *check);

/* ---- replay.c ---- */

/* Runs all the kernels that begin there, and moves the run past them; or only the first. */
ty_status ty_run_recorded(ty_run *run, const ty_instruction *first);
void ty_drop_recordings(ty_run *run);

/* ---- profile.c ---- */

ty_status ty_profile_new(ty_profile **out, ty_session *session, ty_plan *plan);
void ty_profile_record(ty_profile *profile, int position, double start, double end);

#endif
