/* The time that a run spent in each instruction. */
#include "core/text.h"
#include "session/session.h"

#include <jansson.h>

enum { MAX_EVENTS = 100000 };

typedef struct event {
  int position;
  double start, end;
} event;

struct ty_profile {
  ty_session *session;
  ty_plan *plan;
  event *events;
  int event_count, timing_count;
  int *timing_at; /* by position */
  ty_timing timings[];
};

TY_OUTLINED ty_status ty_profile_new(ty_profile **out, ty_session *session, ty_plan *plan) {
  ty_profile *profile =
      ty_allocate(session->graph->runtime, sizeof *profile + (size_t)plan->count * (sizeof(ty_timing) + sizeof(int)));
  if (!profile) return TY_OUT_OF_MEMORY;
  *profile = (ty_profile){ty_session_retain(session), plan, .timing_at = (int *)(profile->timings + plan->count)};
  for (int i = 0; i < plan->count; i++) {
    const ty_instruction *instruction = plan->instructions[i];
    if (instruction->kind >= TY_LABEL) continue;
    profile->timing_at[i] = profile->timing_count;
    profile->timings[profile->timing_count++] =
        (ty_timing){instruction->node ? instruction->node->name : "", ty_instruction_label(instruction), 0, 0};
  }
  pthread_mutex_lock(&session->lock);
  plan->references++;
  pthread_mutex_unlock(&session->lock);
  *out = profile;
  return TY_OK;
}

void ty_profile_record(ty_profile *profile, int position, double start, double end) {
  ty_timing *timing = &profile->timings[profile->timing_at[position]];
  timing->calls++;
  timing->seconds += end - start;
  if (profile->event_count < MAX_EVENTS && ty_reserve(profile->plan->memory.runtime, &profile->events,
                                                      (size_t)profile->event_count + 1, sizeof(event)) == TY_OK)
    profile->events[profile->event_count++] = (event){position, start, end};
}

bool ty_profile_at(const ty_profile *profile, int index, ty_timing *out) {
  if (!profile || !out || index < 0 || index >= profile->timing_count) return false;
  *out = profile->timings[index];
  return true;
}

static int print_json(const char *bytes, size_t size, void *printer) {
  ty_print(printer, "%.*s", (int)size, bytes);
  return ((ty_printer *)printer)->status != TY_OK;
}

ty_status ty_profile_trace(const ty_profile *profile, char **out) {
  TY_REQUIRE(profile && out);
  ty_printer printer = {.runtime = profile->plan->memory.runtime};
  ty_print(&printer, "{\"traceEvents\": [");
  for (int i = 0; i < profile->event_count && printer.status == TY_OK; i++) {
    const event *e = &profile->events[i];
    const ty_timing *timing = &profile->timings[profile->timing_at[e->position]];
    json_t *entry = json_pack("{ss ss si si sf sf s{so*}}", "name", timing->kernel, "ph", "X", "pid", 1, "tid", 1, "ts",
                              1e6 * (e->start - profile->events->start), "dur", 1e6 * (e->end - e->start), "args",
                              "node", json_string(timing->node));
    ty_print(&printer, "%s\n", i ? "," : "");
    if (!entry || json_dump_callback(entry, print_json, &printer, JSON_REAL_PRECISION(10)) != 0)
      printer.status = ty_fail(TY_OUT_OF_MEMORY, "out of memory");
    json_decref(entry);
  }
  ty_print(&printer, "\n]}\n");
  return ty_printer_end(&printer, out);
}

TY_OUTLINED void ty_profile_release(ty_profile *profile) {
  if (!profile) return;
  ty_plan_release(profile->session, profile->plan);
  ty_session_release(profile->session);
  ty_free(profile->events);
  ty_free(profile);
}
