/* From one node to its rule: finding its row, and holding it to all that the row says. */
#include "formats/onnx/import/rules.h"

enum { SPARE_SLOTS = 10, MAX_GRAPH_NODES = 1 << 21 };

static bool is_standard(const char *domain) { return !domain || !*domain || strcmp(domain, "ai.onnx") == 0; }

static int64_t opset_of(const ty_onnx_frame *frame) {
  for (size_t i = 0; i < frame->opset_count; i++)
    if (is_standard(frame->opsets[i]->domain)) return frame->opsets[i]->version;
  return 0;
}

static void find_row(ty_scope *s, ty_onnx_node *n) {
#define AS_TABLE(family) ty_onnx_##family##_operators,
  static const ty_onnx_operator *const families[] = {TY_ONNX_FAMILIES(AS_TABLE)};
  const char *name = n->proto->op_type;
  int64_t opset = opset_of(n->frame);
  bool is_known = false;
  for (int family = 0; family < TY_LENGTH(families) && is_standard(n->proto->domain); family++) {
    for (const ty_onnx_operator *row = families[family]; row->name; row++) {
      if (*row->name != *name || strcmp(row->name, name) != 0) continue;
      is_known = true;
      if (opset < row->first || opset > row->last) continue;
      n->row = row;
      n->opset = (int)opset;
      return;
    }
  }
  if (!is_standard(n->proto->domain)) LACK("%s.%s", n->proto->domain, name);
  else if (opset > NEWEST) LACK("opset %" PRId64, opset);
  else if (is_known) LACK("%s of opset %" PRId64, name, opset);
  else LACK("%s", name);
}

/* ---- Attributes ---- */

static void resolve_attributes(ty_scope *s, ty_onnx_node *n) {
  const ty_onnx_node *caller = n->frame->caller;
  ty_scope_check(s, ty_reserve(s->runtime, &n->attributes, n->proto->n_attribute, sizeof *n->attributes));
  for (size_t i = 0; i < n->proto->n_attribute && ty_scope_check(s, ty_runtime_check(s->runtime)); i++) {
    const Onnx__AttributeProto *value = n->proto->attribute[i];
    const char *name = ty_onnx_text(value->name), *reference = ty_onnx_text(value->ref_attr_name);
    if (*reference && EXPECT(caller, "'%s' refers to a function's attribute outside a function", name))
      value = ty_onnx_find_attribute(caller, reference);
    if (value) n->attributes[n->attribute_count++] = (ty_onnx_attribute){name, value};
  }
}

static bool understands_attributes(ty_scope *s, const ty_onnx_node *n) {
  bool understands = true;
  for (int i = 0; i < n->attribute_count && s->status == TY_OK; i++) {
    const ty_onnx_attribute *attribute = &n->attributes[i];
    if (ty_onnx_word_place(n->row->attributes, attribute->name, strlen(attribute->name)) >= 0) {
      if (ty_onnx_find_attribute(n, attribute->name) == attribute->value) continue;
      s->status = TY_DAMAGED("the attribute '%s' is given twice", attribute->name);
    } else {
      s->status = ty_onnx_note_lack(
          n->frame->importer, ty_fail(TY_UNIMPLEMENTED, "%s with the attribute %s", n->row->name, attribute->name));
    }
    understands = false;
  }
  return understands;
}

/* ---- Signatures ---- */

static bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }

static bool suits(char letter, ty_dtype dtype) {
  switch (letter | ' ') {
  case 'n': return dtype != TY_BOOL;
  case 'f':
  case 'w': return ty_is_float(dtype);
  case 'i':
  case 'l': return ty_is_integer(dtype);
  case 'b': return dtype == TY_BOOL;
  default: return true;
  }
}

static ty_tensor *admit(ty_scope *s, ty_onnx_node *n, char letter, ty_tensor *input) {
  ty_dtype dtype = ty_tensor_dtype(input);
  if (!suits(letter, dtype)) return LACK("%s", ty_dtype_name(dtype));
  if (is_capital(letter) && n->dtype == TY_NO_DTYPE) n->dtype = dtype;
  if (is_capital(letter) &&
      !EXPECT(dtype == n->dtype, "its inputs mix %s and %s", ty_dtype_name(n->dtype), ty_dtype_name(dtype)))
    return NULL;
  return letter == 'l'                                ? CAST(input, TY_INT64)
         : (letter | ' ') == 'w' && ty_is_half(dtype) ? CAST(input, TY_FLOAT32)
                                                      : input;
}

static void admit_inputs(ty_scope *s, ty_onnx_node *n) {
  const char *letter = n->row->signature;
  bool is_optional = false;
  for (int slot = 0; s->status == TY_OK; slot++) {
    if (*letter == '|') is_optional = true, letter++;
    if (slot >= n->input_count && (is_optional || *letter == '>' || *letter == '*')) return;
    bool repeats = *letter == '*';
    if (!EXPECT(*letter != '>', "it takes at most %d inputs", slot)) return;
    if (IN(slot)) IN(slot) = admit(s, n, letter[-repeats], IN(slot));
    else if (!is_optional || repeats) s->status = TY_DAMAGED("input %d is missing", slot + 1);
    letter += !repeats;
  }
}

static void settle_outputs(ty_scope *s, const ty_onnx_node *n) {
  const char *letter = strchr(n->row->signature, '>') + 1;
  for (int slot = 0; slot < n->output_count && s->status == TY_OK; slot++) {
    bool repeats = *letter == '*';
    ty_tensor **output = &n->outputs[slot];
    if (WANTS(slot) && (!*letter || !*output)) LACK("output %d", slot + 1);
    else if (WANTS(slot)) *output = CAST(*output, letter[-repeats] == 'T' ? n->dtype : ty_tensor_dtype(*output));
    letter += *letter && !repeats;
  }
}

/* ---- Nodes ---- */

/* Whether none is lacking. In a function, a parameter that its caller left out stays left out. */
static bool fetch_inputs(ty_scope *s, ty_onnx_node *n) {
  bool are_whole = true;
  for (int slot = 0; slot < n->input_count && s->status == TY_OK; slot++) {
    const char *name = n->proto->input[slot];
    if (*name && !(IN(slot) = ty_onnx_fetch(s, n->frame, name)) && n->frame->importer->lacks.length) are_whole = false;
  }
  return are_whole && s->status == TY_OK;
}

static void apply_rule(ty_scope *s, ty_onnx_node *n) {
  admit_inputs(s, n);
  if (s->status == TY_OK) n->outputs[0] = ty_onnx_recognize(s, n->row->rule(s, n));
  settle_outputs(s, n);
  if (s->status == TY_UNIMPLEMENTED && *ty_error_message())
    s->status = ty_fail(TY_UNIMPLEMENTED, "%s with %s", n->row->name, ty_error_message());
}

/* Looks for what else is lacking in the graphs of a node that could not be imported. */
static void survey_children(ty_scope *s, const ty_onnx_node *n) {
  for (int i = 0; i < n->attribute_count; i++)
    if (n->attributes[i].value->g) ty_onnx_import_child(s, n, n->attributes[i].value->g, NULL, NULL);
}

/* Leaves the outputs null if something is lacking. */
static void import_node(ty_scope *s, ty_onnx_node *n) {
  resolve_attributes(s, n);
  bool is_whole = fetch_inputs(s, n);
  if (!EXPECT(n->proto->op_type, "it has no operator")) return;
  const Onnx__FunctionProto *function = ty_onnx_find_function(n);
  if (function) {
    ty_onnx_call_function(s, n, function);
    return;
  }
  find_row(s, n);
  is_whole = n->row && understands_attributes(s, n) && is_whole;
  if (is_whole) apply_rule(s, n);
  if (is_whole && s->status != TY_UNIMPLEMENTED) return;
  s->status = ty_onnx_note_lack(n->frame->importer, s->status);
  memset(n->outputs, 0, (size_t)n->output_count * sizeof(ty_tensor *));
  survey_children(s, n);
}

static ty_status bind_node(ty_onnx_frame *frame, const Onnx__NodeProto *proto) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, frame->importer->source->stream->rt);
  ty_onnx_node node = {frame, proto, .input_count = (int)proto->n_input, .output_count = (int)proto->n_output,
                       .dtype = TY_NO_DTYPE};
  node.inputs = ty_scope_slots(s, node.input_count + SPARE_SLOTS);
  node.outputs = ty_scope_slots(s, node.output_count + SPARE_SLOTS);
  if (s->status == TY_OK) import_node(s, &node);
  for (int slot = 0; slot < node.output_count && s->status == TY_OK; slot++)
    s->status = ty_onnx_bind(frame, proto->output[slot], node.outputs[slot]);
  ty_free(node.attributes);
  ty_status status = ty_scope_close(s, NULL, NULL);
  if (status == TY_OK || (status == TY_DATA_LOSS && frame->depth > 2)) return status; /* or the path hides the cause */
  const char *name = *ty_onnx_text(proto->name) || !proto->n_output ? ty_onnx_text(proto->name) : proto->output[0];
  return ty_fail(status, "%.40s '%.80s': %s", ty_onnx_text(proto->op_type), name, ty_error_message());
}

ty_status ty_onnx_import_nodes(ty_onnx_frame *frame, ty_onnx_body body) {
  ty_onnx_folder folder;
  ty_onnx_begin_folding(&folder, frame->importer);
  ty_status status = TY_OK;
  for (size_t i = 0; i < body.node_count && status == TY_OK; i++) {
    status = ty_runtime_check(frame->importer->source->stream->rt);
    if (status == TY_OK) status = bind_node(frame, body.nodes[i]);
    if (status == TY_OK && ty_graph_current()->nodes_made > MAX_GRAPH_NODES)
      status = TY_DAMAGED("it expands to more than %d nodes", MAX_GRAPH_NODES);
  }
  ty_onnx_end_folding(&folder);
  return status;
}
