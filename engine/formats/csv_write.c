/* A matrix as CSV, and a vector as one column. Each number reads back exactly in its own dtype. */
#include "formats/csv_parts.h"

#include <csv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 1 << 15, LONGEST_CELL = 32, HALF_DIGITS = 3 };

typedef struct matrix {
  ty_stream *stream;
  char delimiter;
  ty_dtype dtype;
  int64_t count, width;
  const char *data;
} matrix;

static char after_cell(const matrix *m, int64_t index) { return (char)((index + 1) % m->width ? m->delimiter : '\n'); }

static ty_status write_name(ty_stream *stream, const char *name) {
  size_t length = strlen(name), size = csv_write(NULL, 0, name, length);
  if (length && !strpbrk(name, ",;\t |:\"\r\n")) return ty_stream_write(stream, name, length);
  char *quoted = ty_allocate(stream->rt, size);
  if (!quoted) return TY_OUT_OF_MEMORY;
  csv_write(quoted, size, name, length);
  ty_status status = ty_stream_write(stream, quoted, size);
  ty_free(quoted);
  return status;
}

/* Adds digits until the text means the same element, so 0.1 stays 0.1. */
static int print_real(char *text, ty_dtype dtype, double value) {
  if (isnan(value)) return snprintf(text, LONGEST_CELL, "nan");
  for (int digits = dtype == TY_FLOAT64 ? DBL_DIG : dtype == TY_FLOAT32 ? FLT_DIG : HALF_DIGITS;; digits++) {
    int length = snprintf(text, LONGEST_CELL, "%.*g", digits, value);
    union {
      double float64;
      float float32;
      uint16_t half;
    } element;
    ty_number_store(TY_REAL(strtod(text, NULL)), dtype, &element);
    if (digits == DBL_DECIMAL_DIG || ty_number_load(dtype, &element).real == value) return length;
  }
}

static int print_element(char *text, ty_dtype dtype, const void *element) {
  ty_number number = ty_number_load(dtype, element);
  if (number.kind == TY_KIND_FLOAT) return print_real(text, dtype, number.real);
  if (number.kind == TY_KIND_SIGNED) return snprintf(text, LONGEST_CELL, "%" PRId64, number.integer);
  return snprintf(text, LONGEST_CELL, "%" PRIu64, number.natural);
}

static ty_status write_cells(void *context) {
  const matrix *m = context;
  char chunk[CHUNK];
  size_t used = 0;
  for (int64_t i = 0; i < m->count; i++) {
    used += (size_t)print_element(chunk + used, m->dtype, m->data + i * ty_width(m->dtype));
    chunk[used++] = after_cell(m, i);
    if (used + LONGEST_CELL < CHUNK) continue;
    TY_TRY(ty_stream_write(m->stream, chunk, used));
    used = 0;
  }
  return ty_stream_write(m->stream, chunk, used);
}

static ty_status measure(matrix *m, const ty_shape *shape, int name_count) {
  if (shape->rank != 1 && shape->rank != 2)
    return TY_INVALID("csv holds a matrix or a vector, not the shape %s", ty_shape_text(shape).chars);
  m->count = ty_count(shape);
  if (shape->rank == 2) m->width = shape->dims[1];
  if (name_count && name_count != m->width)
    return TY_INVALID("there are %d names for %" PRId64 " columns", name_count, m->width);
  if (m->count || name_count) return TY_OK;
  return TY_INVALID("csv cannot hold the empty shape %s without names", ty_shape_text(shape).chars);
}

ty_status ty_csv_write(ty_stream *stream, const ty_contents *contents, const ty_file_options *options) {
  matrix m = {.stream = stream, .delimiter = ',', .width = 1, .dtype = ty_tensor_dtype(contents->tensor)};
  if (options->delimiter) m.delimiter = options->delimiter;
  TY_TRY(ty_csv_check_delimiter(m.delimiter));
  TY_TRY(measure(&m, ty_tensor_shape(contents->tensor), contents->column_count));
  for (int i = 0; i < contents->column_count; i++) {
    TY_TRY(write_name(stream, contents->column_names[i]));
    TY_TRY(ty_stream_write(stream, &(char){after_cell(&m, i)}, 1));
  }
  ty_tensor *resolved;
  const void *data;
  TY_TRY(ty_tensor_resolve(stream->rt, &resolved, contents->tensor, &data));
  m.data = data;
  ty_status status = ty_in_c_locale(write_cells, &m);
  ty_tensor_release(resolved);
  return status;
}
