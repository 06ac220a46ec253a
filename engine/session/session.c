/* A session and its cache of plans. */
#include "session/session.h"

#include "session/planner.h"

/* Older plans give up their arenas when a new one is made, so that a stream of new shapes does not keep one each. */
enum { PLANS_WITH_ARENAS = 4 };

static void free_idle_runs(ty_plan *plan) {
  while (plan->idle_runs) {
    ty_run *run = plan->idle_runs;
    plan->idle_runs = run->next;
    ty_run_free(run);
  }
}

TY_OUTLINED static void return_to_plan(ty_session *session, ty_run *run) {
  if (!run) return;
  pthread_mutex_lock(&session->lock);
  run->next = run->plan->idle_runs;
  run->plan->idle_runs = run;
  ty_plan_release(session, run->plan);
  pthread_mutex_unlock(&session->lock);
}

static void evict_spare(ty_session *session) {
  session->evictions++;
  return_to_plan(session, atomic_exchange(&session->spare, NULL));
}

/* The next run makes its arena and its packed operands again. One in progress holds its own. */
static void shed(void *context) {
  ty_session *session = context;
  if (pthread_mutex_trylock(&session->lock) != 0) return;
  if (!session->is_sharing) evict_spare(session); /* it may be the last holder of a plan, and so of packed operands */
  for (int i = 0; i < session->plan_count; i++) free_idle_runs(session->plans[i]);
  for (ty_packed *packed = session->packed; packed; packed = packed->next) {
    if (!packed->buffer || !ty_is_held_once(&packed->buffer->references)) continue;
    ty_buffer_release(packed->buffer);
    packed->buffer = NULL;
  }
  pthread_mutex_unlock(&session->lock);
}

ty_status ty_session_new(ty_graph *graph, ty_session **out, const ty_session_options *options) {
  TY_REQUIRE(graph && out);
  if (options && (options->threads < 0 || options->threads > TY_MAX_THREADS))
    return TY_INVALID("threads is %d, but must be from 1 to %d", options->threads, TY_MAX_THREADS);
  ty_session *session = ty_allocate(graph->runtime, sizeof *session);
  if (!session) return TY_OUT_OF_MEMORY;
  *session = (ty_session){1, ty_graph_retain(graph), .options = options ? *options : (ty_session_options){0}};
  ty_recursive_mutex_init(&session->lock);
  session->keeper = (ty_keeper){.shed = shed, session};
  ty_heap_add_keeper(graph->runtime->heap, &session->keeper);
  *out = session;
  return TY_OK;
}

ty_session *ty_session_retain(ty_session *session) {
  if (session) ty_count_up(&session->references);
  return session;
}

ty_graph *ty_session_graph(const ty_session *session) { return session ? session->graph : NULL; }

void ty_plan_release(ty_session *session, ty_plan *plan) {
  pthread_mutex_lock(&session->lock);
  if (--plan->references == 0) {
    free_idle_runs(plan);
    ty_unshare_packed(session, plan);
    ty_plan_free(plan);
  }
  pthread_mutex_unlock(&session->lock);
}

void ty_session_cancel(ty_session *session) {
  if (session) session->cancellations++;
}

static void drop_plans(ty_session *session) {
  evict_spare(session);
  while (session->plan_count) {
    ty_plan *plan = session->plans[--session->plan_count];
    free_idle_runs(plan);
    ty_plan_release(session, plan);
  }
}

void ty_session_close(ty_session *session) {
  if (!session) return;
  pthread_mutex_lock(&session->lock);
  session->is_closed = true;
  ty_session_cancel(session);
  drop_plans(session);
  pthread_mutex_unlock(&session->lock);
}

void ty_session_release(ty_session *session) {
  if (!session || !ty_count_down(&session->references)) return;
  ty_heap_remove_keeper(session->graph->runtime->heap, &session->keeper);
  ty_session_close(session);
  pthread_mutex_destroy(&session->lock);
  ty_graph_release(session->graph);
  ty_free(session);
}

/* ---- The cache ---- */

static int present_settings(const ty_session *session) { return ty_key_settings(session->graph->runtime, NULL); }

/* With the lock held. Moves the plan to the front. */
static ty_plan *find_plan(ty_session *session, const ty_request *request, ty_tensor *const *values) {
  for (int i = 0; i < session->plan_count; i++) {
    ty_plan *plan = session->plans[i];
    if (!ty_key_matches(&plan->key, present_settings(session), request, values)) continue;
    for (; i > 0; i--) session->plans[i] = session->plans[i - 1];
    return session->plans[0] = plan;
  }
  return NULL;
}

/* With the lock held. Takes over the plan. */
static ty_status cache_plan(ty_session *session, ty_plan *plan, const ty_request *request, ty_tensor *const *values) {
  ty_status status = ty_key_make(&plan->key, &plan->memory, present_settings(session), request, values);
  session->is_sharing = true;
  if (status == TY_OK) status = ty_share_packed(session, plan);
  session->is_sharing = false;
  if (status == TY_OK && session->is_closed) status = ty_fail(TY_FAILED_PRECONDITION, "the session is closed");
  if (status != TY_OK) {
    ty_plan_release(session, plan);
    return status;
  }
  evict_spare(session);
  if (session->plan_count == TY_MAX_PLANS) ty_plan_release(session, session->plans[--session->plan_count]);
  for (int i = session->plan_count++; i > 0; i--) {
    session->plans[i] = session->plans[i - 1];
    if (i >= PLANS_WITH_ARENAS) free_idle_runs(session->plans[i]);
  }
  session->plans[0] = plan;
  return TY_OK;
}

ty_status ty_session_check_request(const ty_session *session, const ty_request *request, ty_tensor *const *values) {
  TY_REQUIRE(session && request && request->feed_count >= 0 && request->fetch_count >= 0 && request->target_count >= 0);
  TY_REQUIRE((!request->feed_count || (request->feeds && values)) && (request->fetches || !request->fetch_count) &&
             (request->targets || !request->target_count));
  for (int i = 0; i < request->feed_count; i++) TY_REQUIRE(values[i]);
  return TY_OK;
}

/* With the lock held, which it lets go while it plans. */
static ty_status plan_for(ty_session *session, ty_plan **out, const ty_request *request, ty_tensor *const *values) {
  if (session->is_closed) return ty_fail(TY_FAILED_PRECONDITION, "the session is closed");
  uint64_t epoch = session->graph->runtime->heap->placement_epoch;
  if (session->placement_epoch != epoch) drop_plans(session);
  session->placement_epoch = epoch;
  if ((*out = find_plan(session, request, values))) return TY_OK;
  pthread_mutex_unlock(&session->lock);
  ty_status status = ty_make_plan(out, session->graph, &session->options, request, values);
  pthread_mutex_lock(&session->lock);
  return status == TY_OK ? cache_plan(session, *out, request, values) : status;
}

ty_status ty_session_prepare(ty_session *session, char **text, const ty_request *request, ty_tensor *const *values) {
  TY_TRY(ty_session_check_request(session, request, values));
  ty_plan *plan;
  pthread_mutex_lock(&session->lock);
  ty_status status = plan_for(session, &plan, request, values);
  if (status == TY_OK && text) status = ty_plan_explain(plan, text);
  pthread_mutex_unlock(&session->lock);
  return status;
}

ty_status ty_session_take_run(ty_session *session, ty_run **out, const ty_request *request, ty_tensor *const *values) {
  ty_plan *plan;
  ty_run *run = NULL;
  pthread_mutex_lock(&session->lock);
  return_to_plan(session, atomic_exchange(&session->spare, NULL));
  ty_status status = plan_for(session, &plan, request, values);
  if (status == TY_OK && (run = plan->idle_runs)) plan->idle_runs = run->next;
  else if (status == TY_OK) status = ty_run_new(&run, plan);
  if (status == TY_OK) {
    plan->references++;
    run->session = session;
    run->evictions = session->evictions;
    *out = run;
  }
  pthread_mutex_unlock(&session->lock);
  return status;
}

ty_run *ty_session_take_spare(ty_session *session, const ty_stop *stop, const ty_request *request,
                              ty_tensor *const *values) {
  const ty_runtime *rt = session->graph->runtime;
  ty_run *run = atomic_exchange(&session->spare, NULL);
  if (run && session->placement_epoch == rt->heap->placement_epoch && run->evictions == session->evictions &&
      ty_key_matches(&run->plan->key, ty_key_settings(rt, stop), request, values))
    return run;
  return_to_plan(session, run);
  return NULL;
}

void ty_session_return_run(ty_run *run) {
  ty_session *session = run->session;
  unsigned evictions = run->evictions;
  ty_run *displaced = atomic_exchange(&session->spare, run);
  if (displaced) return_to_plan(session, displaced);
  if (evictions != session->evictions) return_to_plan(session, atomic_exchange(&session->spare, NULL));
}
