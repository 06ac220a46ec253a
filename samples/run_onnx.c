/* Runs an ONNX model on npy files, with no Lua: run_onnx MODEL.onnx INPUT.npy..., in the order of the model's inputs.
 */
#include "tycho.h"

#include <stdio.h>

enum { MOST_SHOWN = 10 };

static ty_tensor *load_input(ty_scope *s, const char *path) {
  ty_contents *contents = NULL;
  if (s->status != TY_OK ||
      !ty_scope_check(s, ty_load(s->runtime, &contents, path, &(ty_file_options){.format = "npy"})))
    return NULL;
  ty_tensor *input = ty_scope_adopt(s, ty_tensor_retain(contents->tensor));
  ty_contents_release(contents);
  return input;
}

static void print_output(ty_scope *s, const char *name, ty_tensor *output) {
  ty_tensor *on_host = NULL;
  const void *data = NULL;
  if (!ty_scope_check(s, ty_tensor_resolve(s->runtime, &on_host, output, &data))) return;
  ty_dtype dtype = ty_tensor_dtype(output);
  int64_t count = ty_shape_count(ty_tensor_shape(output));
  printf("%s: %s %s =", name, ty_dtype_name(dtype), ty_shape_text(ty_tensor_shape(output)).chars);
  for (int64_t i = 0; i < count && i < MOST_SHOWN; i++)
    printf(" %g", ty_number_real(ty_number_load(dtype, (const char *)data + (size_t)i * ty_dtype_size(dtype))));
  puts(count > MOST_SHOWN ? " ..." : "");
  ty_tensor_release(on_host);
}

static ty_status run(ty_runtime *rt, const ty_graph_file *model, char **paths) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_tensor **inputs = ty_scope_slots(s, model->input_count), **outputs = ty_scope_slots(s, model->output_count);
  for (int i = 0; i < model->input_count && s->status == TY_OK; i++) inputs[i] = load_input(s, paths[i]);

  ty_session *session = NULL;
  ty_request request = {model->inputs, model->input_count, model->outputs, model->output_count, NULL, 0};
  if (s->status == TY_OK && ty_scope_check(s, ty_session_new(model->graph, &session, NULL)) &&
      ty_scope_check(s, ty_session_run(session, outputs, &request, inputs, NULL))) {
    for (int i = 0; i < model->output_count; i++) {
      print_output(s, ty_node_describe(ty_tensor_node(model->outputs[i], NULL)).name, outputs[i]);
      ty_tensor_release(outputs[i]);
    }
  }
  ty_session_release(session);
  return ty_scope_close(s, NULL, NULL);
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fputs("usage: run_onnx MODEL.onnx INPUT.npy...\n", stderr);
    return 2;
  }
  ty_runtime *rt = NULL;
  ty_graph_file *model = NULL;
  ty_status status = ty_runtime_new(&rt, NULL);
  if (status == TY_OK) status = ty_graph_load(rt, &model, argv[1]);
  bool is_miscounted = status == TY_OK && model->input_count != argc - 2;
  if (is_miscounted) fprintf(stderr, "the model needs %d npy files, not %d\n", model->input_count, argc - 2);
  else if (status == TY_OK) status = run(rt, model, argv + 2);
  if (status != TY_OK) fprintf(stderr, "%s: %s\n", ty_status_name(status), ty_error_message());
  ty_graph_file_release(model);
  ty_runtime_release(rt);
  return is_miscounted ? 2 : status != TY_OK;
}
