/* Numeric CSV to a matrix, in two passes. The first settles the header, the columns, the number of rows and the
 * notation; the second fills the tensor. What the text leaves open is an error that names the option to settle it. */
#include "formats/csv_parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* 1,234.5 and 1.234,5 */
enum { POINT, COMMA, NOTATIONS, UNDECIDED = NOTATIONS };

/* A misfit among this many rows at the top may be the real start of a table that has a title. */
enum { TITLE_ROWS = 10 };

typedef struct sighting {
  int64_t line; /* 0 if there has been none */
  int64_t column;
  char text[64];
} sighting;

typedef struct table {
  ty_csv csv;
  const ty_file_options *options;
  ty_loaded *loaded;
  ty_dtype dtype; /* TY_NO_DTYPE for the default */

  int64_t first_line, first_texts, width;
  bool has_header;
  sighting first_text; /* in the first row */
  int64_t *chosen;     /* for each column of the matrix, its place in a row */
  int64_t row_count, column_count;

  ty_notation notations[NOTATIONS];
  int notation;
  sighting proof; /* the first number that suits only one notation */
  sighting doubt; /* the first that has a different value in each */

  char *next; /* element of the matrix */
} table;

static sighting sight(const ty_row *row, int64_t column) {
  sighting s = {.line = row->line, .column = column};
  snprintf(s.text, sizeof s.text, "%s", row->cells[column].text);
  return s;
}

/* Adds to the present message. */
static ty_status suggest_skip(const ty_row *row) {
  return TY_DAMAGED("%s; if the table starts at line %" PRId64 " give skip = %" PRId64 ", or else check the delimiter",
                    ty_error_message(), row->line, row->line - 1);
}

static ty_status fail_at(ty_status status, int64_t line, int64_t column) {
  return ty_fail(status, "line %" PRId64 ", column %" PRId64 ": %s", line, column + 1, ty_error_message());
}

/* ---- The header and the columns ---- */

static bool is_number(const table *t, const ty_cell *cell) {
  return ty_cell_is_number(cell, t->notations[POINT]) || ty_cell_is_number(cell, t->notations[COMMA]);
}

typedef struct census {
  int64_t numbers, texts;
  int64_t a_text; /* the column of one, if there are any */
} census;

/* Of the given columns, or of the first `count` if they are null. */
static census count_kinds(const table *t, const ty_row *row, const int64_t *columns, int64_t count) {
  census found = {0};
  for (int64_t i = 0; i < count; i++) {
    int64_t column = columns ? columns[i] : i;
    if (is_number(t, &row->cells[column])) found.numbers++;
    else if (!ty_cell_is_missing(&row->cells[column]) && found.texts++ == 0) found.a_text = column;
  }
  return found;
}

static ty_status find_by_name(const table *t, const ty_row *header, const char *name, int64_t *out) {
  if (t->options->header == TY_HEADER_ABSENT) return TY_INVALID("with no header, no column is named '%s'", name);
  int matches = 0;
  for (int64_t i = 0; i < t->width; i++)
    if (strcmp(header->cells[i].text, name) == 0) *out = i, matches++;
  if (matches > 1) return TY_INVALID("%d columns are named '%s'; choose by position", matches, name);
  if (matches) return TY_OK;
  ty_fail(TY_NOT_FOUND, "no column is named '%s'; line %" PRId64 " has", name, header->line);
  for (int64_t i = 0; i < t->width; i++) ty_fail(TY_NOT_FOUND, "%s '%s'", ty_error_message(), header->cells[i].text);
  return TY_NOT_FOUND;
}

static ty_status find_column(const table *t, const ty_row *first, ty_column column, int64_t *out) {
  if (column.name) return find_by_name(t, first, column.name, out);
  *out = column.position < 0 ? column.position + t->width : column.position;
  if (*out >= 0 && *out < t->width) return TY_OK;
  return TY_INVALID("a chosen column is outside the %" PRId64 " of line %" PRId64, t->width, first->line);
}

static ty_status choose_columns(table *t, const ty_row *first) {
  const ty_file_options *options = t->options;
  t->column_count = options->column_count ? options->column_count : t->width;
  TY_TRY(ty_reserve(t->loaded->rt, (void *)&t->chosen, (size_t)t->column_count, sizeof *t->chosen));
  for (int64_t i = 0; i < t->column_count; i++) {
    t->chosen[i] = i;
    if (options->column_count) TY_TRY(find_column(t, first, options->columns[i], &t->chosen[i]));
  }
  return TY_OK;
}

static bool is_header_open(const table *t) {
  for (int i = 0; i < t->options->column_count; i++)
    if (t->options->columns[i].name) return false;
  return t->options->header == TY_HEADER_DETECT;
}

static ty_status unclear_header(const sighting *text) {
  TY_DAMAGED("'%s' is text in a row of numbers; if the row names the columns give header = true, and if not, correct "
             "the cell or give header = false and the option columns",
             text->text);
  return fail_at(TY_DATA_LOSS, text->line, text->column);
}

static ty_status read_first_row(table *t, const ty_row *row) {
  census all = count_kinds(t, row, NULL, row->count);
  bool is_open = is_header_open(t);
  t->first_line = row->line;
  t->first_texts = all.texts;
  t->has_header = is_open ? all.texts && !all.numbers : t->options->header != TY_HEADER_ABSENT;
  t->width = t->has_header && row->used ? row->used : row->count;
  TY_TRY(choose_columns(t, row));
  census chosen = count_kinds(t, row, t->chosen, t->column_count);
  t->first_text = sight(row, chosen.texts ? chosen.a_text : all.a_text);
  if (is_open && !t->has_header && chosen.texts) return unclear_header(&t->first_text);
  for (int64_t i = 0; t->has_header && i < t->column_count; i++)
    TY_TRY(ty_loaded_add_column(t->loaded, row->cells[t->chosen[i]].text));
  return TY_OK;
}

/* Text in an unchosen column of the first row is data only if that column has no number below it. */
static ty_status confirm_no_header(const table *t, const ty_row *second) {
  if (t->has_header || !is_header_open(t)) return TY_OK;
  return t->first_texts + count_kinds(t, second, NULL, t->width).numbers > t->width ? unclear_header(&t->first_text)
                                                                                    : TY_OK;
}

/* Empty cells past the last column are a spreadsheet's padding. */
static ty_status check_width(const table *t, const ty_row *row) {
  if (row->used <= t->width && row->count >= t->width) return TY_OK;
  ty_fail(TY_DATA_LOSS, "line %" PRId64 " has %" PRId64 " cell%s, but line %" PRId64 " has %" PRId64, row->line,
          row->count, row->count == 1 ? "" : "s", t->first_line, t->width);
  return row->index < TITLE_ROWS && row->count > t->width ? suggest_skip(row) : TY_DATA_LOSS;
}

/* ---- The notation ---- */

static void weigh_notation(table *t, const ty_row *row, int64_t column) {
  const ty_cell *cell = &row->cells[column];
  const char *mark = strpbrk(cell->text, ".,");
  if (!mark) return;
  bool suits_point = ty_cell_is_number(cell, t->notations[POINT]);
  bool suits_comma = ty_cell_is_number(cell, t->notations[COMMA]);
  if (suits_point != suits_comma) {
    t->notation = suits_point ? POINT : COMMA;
    t->proof = sight(row, column);
  } else if (suits_point && !t->doubt.line && (*mark == ',' || t->csv.delimiter == ';')) {
    t->doubt = sight(row, column); /* semicolons are the sign of a place where 1.234 may be a thousand and more */
  }
}

static ty_status settle_notation(table *t) {
  if (t->notation != UNDECIDED) return TY_OK;
  t->notation = POINT;
  if (!t->doubt.line) return TY_OK;
  TY_DAMAGED("'%s' may have a decimal mark or a thousands separator; give decimal = \".\" or decimal = \",\"",
             t->doubt.text);
  return fail_at(TY_DATA_LOSS, t->doubt.line, t->doubt.column);
}

/* ---- The passes ---- */

/* Rows of nothing but delimiters at the end are padding too. Higher up they stay, and so every row keeps its place. */
static ty_status survey_row(void *context, const ty_row *row) {
  table *t = context;
  if (row->index == 0) TY_TRY(read_first_row(t, row));
  if (row->index == 0 && t->has_header) return TY_OK;
  TY_TRY(check_width(t, row));
  if (row->index == 1) TY_TRY(confirm_no_header(t, row));
  for (int64_t i = 0; t->notation == UNDECIDED && i < t->column_count; i++) weigh_notation(t, row, t->chosen[i]);
  if (row->used || t->width == 1) t->row_count = row->index + !t->has_header;
  return TY_OK;
}

static ty_status not_a_number(const table *t, const ty_row *row, const ty_cell *cell) {
  if (t->proof.line && is_number(t, cell))
    return TY_DAMAGED("'%.60s' has another decimal mark than '%s' on line %" PRId64, cell->text, t->proof.text,
                      t->proof.line);
  if (is_number(t, cell))
    return TY_DAMAGED("'%.60s' is not a number with the decimal mark '%c'", cell->text,
                      t->notations[t->notation].decimal);
  TY_DAMAGED("'%.60s' is not a number", cell->text);
  if (ty_cell_may_be_grouped(cell)) return TY_DAMAGED("%s; give the option thousands or delimiter", ty_error_message());
  if (row->index > 0 && row->index < TITLE_ROWS && t->width > 1 && !count_kinds(t, row, NULL, t->width).numbers)
    return suggest_skip(row);
  return TY_DAMAGED("%s; correct it, or leave its column out with the option columns", ty_error_message());
}

static ty_status changed(void) { return TY_DAMAGED("the file changed while it was read"); }

static ty_status fill_row(void *context, const ty_row *row) {
  table *t = context;
  if (row->index == 0 && t->has_header) return TY_OK;
  if (row->count < t->width) return changed();
  int64_t step = ty_width(ty_tensor_dtype(t->loaded->contents.tensor));
  for (int64_t i = 0; i < t->column_count; i++, t->next += step) {
    const ty_cell *cell = &row->cells[t->chosen[i]];
    ty_status status = ty_cell_store(cell, t->notations[t->notation], t->dtype, t->next);
    if (status == TY_NOT_FOUND) status = not_a_number(t, row, cell);
    if (status != TY_OK) return fail_at(status, row->line, t->chosen[i]);
  }
  return TY_OK;
}

static ty_status read_table(void *context) {
  table *t = context;
  TY_TRY(t->csv.delimiter ? ty_csv_check_delimiter(t->csv.delimiter) : ty_csv_detect_delimiter(&t->csv));
  TY_TRY(ty_csv_scan(&t->csv, INT64_MAX, survey_row, t));
  if (!t->first_line) return TY_DAMAGED("there are no rows");
  TY_TRY(settle_notation(t));

  ty_dtype dtype = t->dtype == TY_NO_DTYPE ? TY_FLOAT64 : t->dtype;
  const ty_shape *shape = TY_SHAPE(t->row_count, t->column_count);
  void *data;
  TY_TRY(ty_tensor_new(t->loaded->rt, &t->loaded->contents.tensor, dtype, shape, &data));
  t->next = data;
  TY_TRY(ty_csv_scan(&t->csv, t->has_header + t->row_count, fill_row, t));
  return t->next == (char *)data + ty_size_of(dtype, shape) ? TY_OK : changed();
}

/* ---- Options ---- */

static ty_status choose_notations(table *t, char decimal, char thousands) {
  if (decimal && !strchr(".,", decimal)) return TY_INVALID("decimal must be '.' or ','");
  if (thousands && !strchr(".,' _", thousands)) return TY_INVALID("thousands must be one of . , ' _ and a space");
  if (decimal && decimal == thousands) return TY_INVALID("decimal and thousands must differ");
  t->notation = decimal == '.' || thousands == ',' ? POINT : decimal == ',' || thousands == '.' ? COMMA : UNDECIDED;
  t->notations[POINT] = (ty_notation){'.', ','};
  t->notations[COMMA] = (ty_notation){',', '.'};
  for (int i = 0; thousands && i < NOTATIONS; i++)
    if (thousands != t->notations[i].decimal) t->notations[i].thousands = thousands;
  return TY_OK;
}

static ty_status read_csv(ty_stream *stream, ty_loaded *loaded, const ty_file_options *options) {
  table t = {
      .csv = {stream, options->delimiter, options->skip}, .options = options, .loaded = loaded, .dtype = TY_NO_DTYPE};
  if (options->skip < 0) return TY_INVALID("skip may not be negative");
  if (options->column_count < 0 || (options->column_count && !options->columns))
    return TY_INVALID("the columns are null");
  if (options->dtype) TY_TRY(ty_dtype_find(&t.dtype, options->dtype));
  TY_TRY(choose_notations(&t, options->decimal, options->thousands));
  ty_status status = ty_in_c_locale(read_table, &t);
  ty_free(t.chosen);
  return status;
}

const ty_format ty_csv_format = {.name = "csv", .read = read_csv, .write = ty_csv_write};
