/* Common subexpressions: an op with the inputs and attributes of an earlier one gives that one's values. */
#include "session/planner.h"

static size_t table_size(const ty_planner *p) { return 4 * (size_t)p->id_count + 61; }

size_t ty_hash_slot(const ty_planner *p, uint64_t hash) { return (size_t)(hash % table_size(p)); }

ty_status ty_begin_merging(ty_planner *p) {
  TY_TAKE(&p->transient, p->by_hash, table_size(p));
  TY_TAKE(&p->transient, p->small_constants, table_size(p));
  return TY_OK;
}

/* The bytes of an attribute that are in use. */
static ty_span bytes_of(ty_attr_type type, const ty_attr *attr) {
  if (type == TY_ATTR_TEXT) return (ty_span){(void *)attr->text, strlen(attr->text)};
  if (type != TY_ATTR_INTS && type != TY_ATTR_AXES) return (ty_span){(void *)attr, sizeof attr->integer};
  if (attr->list.count == TY_UNKNOWN) return (ty_span){(void *)&attr->list.count, sizeof attr->list.count};
  return (ty_span){(void *)attr->list.values, (size_t)attr->list.count * sizeof *attr->list.values};
}

static bool does_same(const ty_instruction *a, const ty_instruction *b) {
  const ty_op *op = a->call.op;
  if (a->hash != b->hash || op != b->call.op || a->device != b->device || a->call.input_count != b->call.input_count ||
      memcmp(a->inputs, b->inputs, (size_t)a->call.input_count * sizeof(ty_value *)) != 0)
    return false;
  for (int i = 0; i < op->attr_count; i++) {
    ty_span first = bytes_of(op->attrs[i].type, &a->call.attrs[i]),
            second = bytes_of(op->attrs[i].type, &b->call.attrs[i]);
    if (first.size != second.size || memcmp(first.data, second.data, first.size) != 0) return false;
  }
  return true;
}

const ty_instruction *ty_find_same(ty_planner *p, ty_instruction *instruction) {
  if (!ty_optimizes(p, TY_MERGING)) return NULL;
  const ty_op *op = instruction->call.op;
  uint64_t hash = ty_hash_bytes(TY_HASH_START + (uint64_t)op->id, instruction->inputs,
                                (size_t)instruction->call.input_count * sizeof(ty_value *));
  for (int i = 0; i < op->attr_count; i++) {
    ty_span bytes = bytes_of(op->attrs[i].type, &instruction->call.attrs[i]);
    hash = ty_hash_bytes(hash, bytes.data, bytes.size);
  }
  instruction->hash = hash;
  ty_instruction **chain = &p->by_hash[ty_hash_slot(p, hash)];
  for (ty_instruction **link = chain, *earlier; (earlier = *link);) {
    if (!earlier->block->is_open) *link = earlier->same_hash; /* a block never opens again */
    else if (does_same(earlier, instruction)) return earlier;
    else link = &earlier->same_hash;
  }
  instruction->same_hash = *chain;
  *chain = instruction;
  return NULL;
}
