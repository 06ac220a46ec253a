/* The parts of the CSV format. Messages count lines and columns from 1, as editors and spreadsheets do. */
#ifndef TY_FORMATS_CSV_PARTS_H
#define TY_FORMATS_CSV_PARTS_H

#include "formats/format.h"

/* ---- csv_rows.c ---- */

/* Unquoted and trimmed, with a zero byte after it. */
typedef struct ty_cell {
  char *text;
  size_t length;
} ty_cell;

typedef struct ty_row {
  const ty_cell *cells;
  int64_t count;
  int64_t used;  /* the count without the empty cells at the end */
  int64_t line;  /* where it starts */
  int64_t index; /* among the rows, from 0 */
} ty_row;

typedef struct ty_csv {
  ty_stream *stream;
  char delimiter;
  int64_t skip;
} ty_csv;

typedef ty_status ty_row_visitor(void *context, const ty_row *row);

/* Visits up to `most` rows from the start. A blank line is no row. */
ty_status ty_csv_scan(ty_csv *csv, int64_t most, ty_row_visitor *visit, void *context);
ty_status ty_csv_detect_delimiter(ty_csv *csv);
ty_status ty_csv_check_delimiter(char delimiter);

/* ---- csv_cells.c ---- */

/* A way to write numbers. */
typedef struct ty_notation {
  char decimal, thousands;
} ty_notation;

/* Empty, or a word such as NA. */
bool ty_cell_is_missing(const ty_cell *cell);
bool ty_cell_is_number(const ty_cell *cell, ty_notation notation);

/* Whether it looks like digits split by a mark that is never assumed, as in 1 234 or 1'234. */
bool ty_cell_may_be_grouped(const ty_cell *cell);

/* TY_NO_DTYPE is float64 that refuses to round an integer. A cell with no number is TY_NOT_FOUND, and the message is
 * left to the caller. May change the text. */
ty_status ty_cell_store(const ty_cell *cell, ty_notation notation, ty_dtype dtype, void *element);

/* Runs `work` with the calling thread in the C locale, which ty_cell_store and printf need. */
ty_status ty_in_c_locale(ty_status (*work)(void *context), void *context);

/* ---- csv_write.c ---- */

ty_status ty_csv_write(ty_stream *stream, const ty_contents *contents, const ty_file_options *options);

#endif
