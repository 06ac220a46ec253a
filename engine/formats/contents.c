/* The contents of a loaded file. Every string and array in them is a block of its own. */
#include "core/runtime.h"
#include "formats/format.h"

#include <stdlib.h>
#include <string.h>

static ty_status copy_text(ty_runtime *rt, const char **out, const char *text, size_t length) {
  char *copy = ty_allocate(rt, length + 1);
  if (!copy) return TY_OUT_OF_MEMORY;
  memcpy(copy, text, length);
  copy[length] = '\0';
  *out = copy;
  return TY_OK;
}

ty_status ty_loaded_add_tensor(ty_loaded *loaded, ty_tensor ***place, const char *name, size_t length) {
  ty_contents *contents = &loaded->contents;
  TY_TRY(ty_reserve(loaded->rt, &loaded->tensors, (size_t)contents->tensor_count + 1, sizeof *loaded->tensors));
  contents->tensors = loaded->tensors;
  ty_named_tensor *added = &loaded->tensors[contents->tensor_count++];
  *added = (ty_named_tensor){0};
  *place = &added->tensor;
  return copy_text(loaded->rt, &added->name, name, length);
}

ty_status ty_loaded_add_metadata(ty_loaded *loaded, const char *key, const char *value) {
  ty_contents *contents = &loaded->contents;
  TY_TRY(ty_reserve(loaded->rt, &loaded->metadata, (size_t)contents->metadata_count + 1, sizeof *loaded->metadata));
  contents->metadata = loaded->metadata;
  ty_metadata *added = &loaded->metadata[contents->metadata_count++];
  *added = (ty_metadata){0};
  TY_TRY(copy_text(loaded->rt, &added->key, key, strlen(key)));
  return copy_text(loaded->rt, &added->value, value, strlen(value));
}

ty_status ty_loaded_add_column(ty_loaded *loaded, const char *name) {
  ty_contents *contents = &loaded->contents;
  TY_TRY(ty_reserve(loaded->rt, &loaded->column_names, (size_t)contents->column_count + 1, sizeof name));
  contents->column_names = loaded->column_names;
  TY_TRY(copy_text(loaded->rt, &loaded->column_names[contents->column_count], name, strlen(name)));
  contents->column_count++;
  return TY_OK;
}

void ty_contents_release(ty_contents *contents) {
  if (!contents) return;
  ty_loaded *loaded = (ty_loaded *)contents;
  ty_tensor_release(contents->tensor);
  for (int i = 0; i < contents->tensor_count; i++) {
    ty_free((void *)loaded->tensors[i].name);
    ty_tensor_release(loaded->tensors[i].tensor);
  }
  for (int i = 0; i < contents->metadata_count; i++) {
    ty_free((void *)loaded->metadata[i].key);
    ty_free((void *)loaded->metadata[i].value);
  }
  for (int i = 0; i < contents->column_count; i++) ty_free((void *)loaded->column_names[i]);
  ty_free(loaded->tensors);
  ty_free(loaded->metadata);
  ty_free((void *)loaded->column_names);
  ty_free(loaded);
}

ty_tensor *ty_contents_find(const ty_contents *contents, const char *name) {
  for (int i = 0; contents && contents->tensors && name && i < contents->tensor_count; i++)
    if (contents->tensors[i].name && strcmp(contents->tensors[i].name, name) == 0) return contents->tensors[i].tensor;
  return NULL;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const ty_named_tensor *)a)->name, ((const ty_named_tensor *)b)->name);
}

ty_status ty_sort_by_name(ty_named_tensor *tensors, int count, ty_status status) {
  if (count) qsort(tensors, (size_t)count, sizeof *tensors, by_name);
  for (int i = 1; i < count; i++)
    if (by_name(&tensors[i - 1], &tensors[i]) == 0)
      return ty_fail(status, "two tensors are named '%.200s'", tensors[i].name);
  return TY_OK;
}

ty_status ty_fail_in_tensor(ty_status status, const char *name) {
  return status == TY_OK ? TY_OK : ty_fail(status, "tensor '%.200s': %s", name, ty_error_message());
}

ty_status ty_allow(ty_allowance *allowance, size_t more) {
  TY_TRY(ty_heap_charge(allowance->rt->heap, more));
  allowance->size += more;
  return TY_OK;
}

void ty_allowance_end(ty_allowance *allowance) { ty_heap_refund(allowance->rt->heap, allowance->size); }
