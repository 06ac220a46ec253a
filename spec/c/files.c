/* Files under failing allocations and a deadline. */
#include "spec.h"

#include <stdio.h>
#include <unistd.h>

static ty_file_options writing;

static bool is_sound(const ty_scope *s) { return s->status == TY_OK; }

/* A view, so that saving has to pack it. */
static ty_tensor *saved_and_loaded(ty_scope *s) {
  ty_tensor *x = OP("transpose", VARIED(2, 3)), *y = VARIED(4), *result = NULL;
  ty_contents contents = {.tensors = TY_LIST(ty_named_tensor, {"x", x}, {"y", y})}, *loaded = NULL;
  const ty_metadata metadata = {"key", "value"};
  const char *names[] = {"a", "b \"quoted\""};
  if (strcmp(writing.format, "safetensors") == 0) contents.metadata = &metadata, contents.metadata_count = 1;
  if (strcmp(writing.format, "npy") == 0) contents = (ty_contents){.tensor = x};
  if (strcmp(writing.format, "csv") == 0) contents = (ty_contents){x, .column_names = names, .column_count = 2};
  void *bytes = NULL;
  size_t size;
  if (is_sound(s) && ty_scope_check(s, ty_encode(s->runtime, &bytes, &size, &contents, &writing)) &&
      ty_scope_check(s, ty_decode(s->runtime, &loaded, bytes, size, &(ty_file_options){.format = writing.format})))
    result = ty_tensor_retain(loaded->tensor ? loaded->tensor : ty_contents_find(loaded, "x"));
  ty_encoded_release(bytes);
  ty_contents_release(loaded);
  return ty_scope_adopt(s, result);
}

SPEC("every format is written and read, whichever allocation fails") {
  const ty_file_options all[] = {{.format = "safetensors"},
                                 {.format = "npy"},
                                 {.format = "npz"},
                                 {.format = "npz", .compress = true},
                                 {.format = "csv"}};
  for (int i = 0; i < LENGTH(all); i++) {
    writing = all[i];
    assert_close(AS(TY_FLOAT32, saved_and_loaded(s)), OP("transpose", VARIED(2, 3)));
    fail_each_allocation(rt, s, saved_and_loaded);
  }
}

/* printf '\0\0\10\1\0\0\0\2\7\11' | gzip -n */
static const char gzipped_idx[] =
    "\37\213\10\0\0\0\0\0\0\3\143\140\340\140\144\140\140\140\142\347\4\0\172\202\1\243\12\0\0\0";

static ty_tensor *idx_from_a_pipe(ty_scope *s) {
  int ends[2];
  char path[32];
  assert_int_equal(0, pipe(ends));
  assert_int_equal(sizeof gzipped_idx - 1, write(ends[1], gzipped_idx, sizeof gzipped_idx - 1));
  close(ends[1]);
  snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
  ty_contents *loaded = NULL;
  ty_scope_check(s, ty_load(s->runtime, &loaded, path, &(ty_file_options){.format = "idx"}));
  ty_tensor *result = loaded ? ty_tensor_retain(loaded->tensor) : NULL;
  ty_contents_release(loaded);
  close(ends[0]);
  return ty_scope_adopt(s, result);
}

SPEC("IDX is read from a pipe and through gzip, whichever allocation fails") {
  assert_values(idx_from_a_pipe(s), 7, 9);
  fail_each_allocation(rt, s, idx_from_a_pipe);
}

SPEC("a pipe that stays silent is given up at the deadline") {
  int ends[2];
  char path[32];
  assert_int_equal(0, pipe(ends));
  snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
  ty_contents *loaded;
  ty_runtime_set_deadline(rt, ty_now() + 0.02);
  assert_status(TY_DEADLINE_EXCEEDED, "deadline exceeded",
                ty_load(rt, &loaded, path, &(ty_file_options){.format = "csv"}));
  close(ends[0]);
  close(ends[1]);
}

SPEC("every format stops when the runtime is cancelled") {
  const char *const formats[] = {"safetensors", "npy", "npz", "csv"};
  ty_tensor *x = VARIED(2, 3);
  for (int i = 0; i < LENGTH(formats); i++) {
    ty_contents contents =
                    i % 2 ? (ty_contents){.tensor = x} : (ty_contents){.tensors = TY_LIST(ty_named_tensor, {"x", x})},
                *loaded;
    ty_file_options options = {.format = formats[i]};
    void *bytes, *unused;
    size_t size;
    assert_ok(ty_encode(rt, &bytes, &size, &contents, &options));
    ty_runtime_set_cancelled(rt, true);
    assert_status(TY_CANCELLED, "cancelled", ty_decode(rt, &loaded, bytes, size, &options));
    assert_status(TY_CANCELLED, "cancelled", ty_encode(rt, &unused, &size, &contents, &options));
    ty_runtime_set_cancelled(rt, false);
    ty_encoded_release(bytes);
  }
}

/* ---- ONNX ---- */

static bool is_imported;

static void is_small(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  (void)context;
  results[0] = OP("lt", OP("sum", values[0]), REAL(100));
}

static void grow(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("add", values[0], OP("exp", (ty_tensor *)context));
}

/* Its weight is large enough to be left in the file until it is needed. */
static void encode_model(ty_scope *s, void **bytes, size_t *size) {
  ty_graph *graph = NULL;
  ty_tensor *weight = VARIED(2, 40), *y = NULL;
  if (is_sound(s) && ty_scope_check(s, ty_graph_new(s->runtime, &graph)) && ty_scope_check(s, ty_graph_begin(graph))) {
    ty_tensor *hidden = OP("softmax", OP("matmul", ty_placeholder(s, "x", TY_FLOAT32, TY_SHAPE(-1, 2)), weight));
    ty_while_loop(s, &(ty_loop_def){is_small, grow, hidden, &hidden, .count = 1}, &y);
    ty_graph_end(graph);
  }
  if (is_sound(s)) ty_scope_check(s, ty_graph_encode(graph, bytes, size, &(ty_graph_part){&y, .output_count = 1}));
  ty_graph_release(graph);
}

static void hide_key(void *bytes, size_t size, const char *key) {
  for (char *found; (found = memmem(bytes, size, key, strlen(key)));) *found = '_';
}

static ty_tensor *model_saved_and_run(ty_scope *s) {
  void *bytes = NULL;
  size_t size = 0;
  ty_graph_file *file = NULL;
  ty_session *session = NULL;
  ty_tensor *x = VARIED(1, 2), *y = NULL;
  encode_model(s, &bytes, &size);
  if (bytes && is_imported) hide_key(bytes, size, "tycho.version"), hide_key(bytes, size, "tycho.graph");
  if (is_sound(s) && ty_scope_check(s, ty_graph_decode(s->runtime, &file, bytes, size)) &&
      ty_scope_check(s, ty_session_new(file->graph, &session, NULL)))
    ty_scope_check(
        s, ty_session_run(session, &y, &(ty_request){file->inputs, 1, file->outputs, .fetch_count = 1}, &x, NULL));
  ty_session_release(session);
  ty_graph_file_release(file);
  ty_encoded_release(bytes);
  return ty_scope_adopt(s, y);
}

SPEC("a model is not loaded once the deadline has passed") {
  void *bytes = NULL;
  size_t size = 0;
  ty_graph_file *file;
  encode_model(s, &bytes, &size);
  ty_runtime_set_deadline(rt, ty_now());
  assert_status(TY_DEADLINE_EXCEEDED, "deadline exceeded", ty_graph_decode(rt, &file, bytes, size));
  ty_encoded_release(bytes);
}

SPEC("a graph is saved and loaded, whichever allocation fails") { fail_each_allocation(rt, s, model_saved_and_run); }

SPEC("a model is imported, whichever allocation fails") {
  ty_tensor *as_saved = model_saved_and_run(s);
  is_imported = true;
  assert_close(model_saved_and_run(s), as_saved);
  fail_each_allocation(rt, s, model_saved_and_run);
}
