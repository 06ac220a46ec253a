/* Running a stretch of kernels as one recording. It is made when the stretch's variables are where they were the time
 * before, and dropped when they move. */
#include "session/session.h"

static void drop(ty_recording *recording) {
  const ty_device *device = recording->device;
  if (recording->capture) device->def.release_capture(device->context, recording->capture);
  recording->capture = NULL;
}

void ty_drop_recordings(ty_run *run) {
  for (int i = 0; run->recordings && i < run->plan->recording_count; i++) drop(&run->recordings[i]);
}

/* Also notes the present addresses. */
static bool is_steady(ty_run *run, ty_recording *recording) {
  bool is_same = recording->has_run;
  for (ty_patch *patch = run->patches + recording->first_patch; patch < run->patches + recording->end_patch; patch++) {
    is_same &= patch->recorded == *patch->pointer;
    patch->recorded = *patch->pointer;
  }
  recording->has_run = true;
  return is_same;
}

static ty_status record(ty_run *run, const ty_instruction *first, ty_recording *recording) {
  const ty_device *device = first->device;
  void *stream;
  TY_TRY(device->def.begin_capture(device->context, &stream));
  ty_status status = TY_OK;
  for (int position = first->position; position < first->position + first->recorded_count && status == TY_OK;
       position++) {
    ty_launch launch = run->launches[position];
    launch.stream = stream;
    status = run->plan->instructions[position]->kernel->run(&launch);
  }
  void *capture = NULL;
  TY_TRY(device->def.end_capture(device->context, &capture));
  recording->capture = capture;
  if (status != TY_OK) drop(recording);
  return status;
}

/* Kernels that cannot be recorded run one by one from then on, and report their own failures. */
TY_OUTLINED ty_status ty_run_recorded(ty_run *run, const ty_instruction *first) {
  ty_recording *recording = &run->recordings[first->recording];
  if (!is_steady(run, recording)) drop(recording);
  else if (!recording->capture && !recording->has_failed)
    recording->has_failed = record(run, first, recording) != TY_OK;
  if (!recording->capture) return first->kernel->run(&run->launches[first->position]);
  run->position = first->position + first->recorded_count;
  return first->device->def.replay(first->device->context, recording->capture);
}
