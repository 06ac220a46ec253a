/* The formats of tensors. Whatever loads must come back the same from the format's own writer. */
#include "fuzz.h"

#include <string.h>

static bool is_at_a_limit(ty_status status) { return status == TY_OUT_OF_MEMORY || status == TY_DEADLINE_EXCEEDED; }

static void require_same_bytes(ty_runtime *rt, const void *bytes, size_t size, const ty_file_options *options) {
  ty_contents *contents = NULL;
  void *again = NULL;
  size_t size_again = 0;
  ty_status status = ty_decode(rt, &contents, bytes, size, options);
  if (status == TY_OK)
    status = ty_encode(rt, &again, &size_again, contents, &(ty_file_options){.format = options->format});
  require(status == TY_OK || is_at_a_limit(status), "what was saved loads");
  require(status != TY_OK || (size == size_again && memcmp(bytes, again, size) == 0), "it loads as it was saved");
  ty_encoded_release(again);
  ty_contents_release(contents);
}

static void save_and_reload(ty_runtime *rt, const ty_contents *contents, const ty_file_options *options) {
  void *bytes;
  size_t size;
  if (!accepted(ty_encode(rt, &bytes, &size, contents, &(ty_file_options){.format = options->format}))) return;
  require_same_bytes(rt, bytes, size, options);
  ty_encoded_release(bytes);
}

void fuzz_tensors(ty_runtime *rt, const char *name, const uint8_t *bytes, size_t size) {
  ty_contents *contents;
  if (!accepted(ty_decode(rt, &contents, bytes, size, &(ty_file_options){.format = name}))) return;
  save_and_reload(rt, contents, &(ty_file_options){.format = strcmp(name, "idx") == 0 ? "npy" : name});
  ty_contents_release(contents);
}

/* The first bytes of a CSV input choose the options, and zero is each one's default. */
enum { DELIMITER, DECIMAL, THOUSANDS, HEADER, SKIP, DTYPE, COLUMN_COUNT, COLUMNS, OPTION_BYTES = COLUMNS + 2 };

static char one_of(const char *marks, uint8_t choice) { return marks[choice ? choice % strlen(marks) : strlen(marks)]; }

void fuzz_csv(ty_runtime *rt, const char *name, const uint8_t *bytes, size_t size) {
  if (size < OPTION_BYTES) return;
  ty_column columns[OPTION_BYTES - COLUMNS];
  for (size_t i = 0; i < LENGTH(columns); i++) {
    uint8_t choice = bytes[COLUMNS + i];
    columns[i] = (ty_column){choice == 'a' ? "a" : choice == 'b' ? "b" : NULL, (int8_t)choice};
  }
  ty_file_options options = {
      .format = name,
      .delimiter = one_of(",;\t |:", bytes[DELIMITER]),
      .decimal = one_of(".,", bytes[DECIMAL]),
      .thousands = one_of(".,' _", bytes[THOUSANDS]),
      .header = bytes[HEADER] % (TY_HEADER_ABSENT + 1),
      .skip = bytes[SKIP],
      .dtype = bytes[DTYPE] ? ty_dtype_name(bytes[DTYPE] % TY_DTYPE_COUNT) : NULL,
      .columns = columns,
      .column_count = bytes[COLUMN_COUNT] % (int)(LENGTH(columns) + 1),
  };
  ty_contents *contents;
  if (!accepted(ty_decode(rt, &contents, bytes + OPTION_BYTES, size - OPTION_BYTES, &options))) return;
  const char *dtype = ty_dtype_name(ty_tensor_dtype(contents->tensor));
  if (ty_shape_count(ty_tensor_shape(contents->tensor)))
    save_and_reload(rt, &(ty_contents){.tensor = contents->tensor},
                    &(ty_file_options){.format = name, .delimiter = ',', .header = TY_HEADER_ABSENT, .dtype = dtype});
  ty_contents_release(contents);
}
