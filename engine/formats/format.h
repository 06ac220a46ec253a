/* What each file format provides, and what it has to work with. */
#ifndef TY_FORMATS_FORMAT_H
#define TY_FORMATS_FORMAT_H

#include "formats/stream.h"

/* ---- contents.c ---- */

/* Contents that own what they point to. A format only adds to them; its caller cleans up after a failure. */
typedef struct ty_loaded {
  ty_contents contents;
  ty_runtime *rt;
  ty_named_tensor *tensors;
  ty_metadata *metadata;
  const char **column_names;
} ty_loaded;

/* Each copies its text. The first gives the place for the tensor, which lasts until the next one is added. */
ty_status ty_loaded_add_tensor(ty_loaded *loaded, ty_tensor ***place, const char *name, size_t length);
ty_status ty_loaded_add_metadata(ty_loaded *loaded, const char *key, const char *value);
ty_status ty_loaded_add_column(ty_loaded *loaded, const char *name);

/* Sorts by name, and fails with `status` if one is repeated. */
ty_status ty_sort_by_name(ty_named_tensor *tensors, int count, ty_status status);

/* Puts the tensor's name before the message of a failure. */
ty_status ty_fail_in_tensor(ty_status status, const char *name);

/* Jansson and libzip take no allocator for one call, so the most that they could hold is counted against the cap. */
typedef struct ty_allowance {
  ty_runtime *rt;
  size_t size;
} ty_allowance;

ty_status ty_allow(ty_allowance *allowance, size_t more);
void ty_allowance_end(ty_allowance *allowance);

/* ---- A file for each format ---- */

typedef struct ty_format {
  const char *name;
  bool has_names; /* it holds named tensors, not just one */
  ty_status (*read)(ty_stream *stream, ty_loaded *loaded, const ty_file_options *options);

  /* Null if the format is only read. The contents suit the format, and their tensors are sorted by name. */
  ty_status (*write)(ty_stream *stream, const ty_contents *contents, const ty_file_options *options);
} ty_format;

extern const ty_format ty_safetensors_format, ty_npy_format, ty_npz_format, ty_idx_format, ty_csv_format;

#endif
