/* Splits CSV text into rows of cells, a chunk at a time, so that the text is never in memory whole. */
#include "formats/csv_parts.h"

#include <csv.h>
#include <inttypes.h>
#include <string.h>

enum { CHUNK = 1 << 15, SAMPLE_ROWS = 50 };

typedef struct scanner {
  ty_csv *csv;
  int64_t most;
  ty_row_visitor *visit;
  void *context;

  struct csv_parser parser;
  ty_status status; /* libcsv's callbacks cannot stop it, so they do nothing after a failure */
  int64_t line;
  bool is_after_return; /* a line feed now would end no further line */

  /* The row so far: its cells' texts lie end to end. */
  ty_row row;
  ty_cell *cells;
  char *text;
  size_t text_size;
} scanner;

static bool is_active(const scanner *s) { return s->status == TY_OK && s->row.index < s->most; }

static void count_lines(scanner *s, char c) {
  s->line += c == '\r' || (c == '\n' && !s->is_after_return);
  s->is_after_return = c == '\r';
}

static ty_status add_cell(scanner *s, const char *text, size_t length) {
  if (!s->row.count) s->row.line = s->line;
  for (size_t i = 0; i < length; i++) count_lines(s, text[i]);
  s->is_after_return = false;
  while (length && text[length - 1] == ' ') length--;
  for (; length && text[0] == ' '; length--) text++;

  ty_runtime *rt = s->csv->stream->rt;
  TY_TRY(ty_reserve(rt, (void *)&s->cells, (size_t)s->row.count + 1, sizeof *s->cells));
  TY_TRY(ty_reserve(rt, (void *)&s->text, s->text_size + length + 1, 1));
  if (length) memcpy(s->text + s->text_size, text, length);
  s->text_size += length;
  s->text[s->text_size++] = '\0';
  s->cells[s->row.count++].length = length;
  if (length) s->row.used = s->row.count;
  return TY_OK;
}

static void on_cell(void *text, size_t length, void *context) {
  scanner *s = context;
  if (is_active(s)) s->status = add_cell(s, text, length);
}

static void on_line_end(int terminator, void *context) {
  scanner *s = context;
  if (!is_active(s)) return;
  count_lines(s, (char)terminator);
  if (!s->row.count) return;
  char *text = s->text;
  for (int64_t i = 0; i < s->row.count; text += s->cells[i++].length + 1) s->cells[i].text = text;
  s->row.cells = s->cells;
  s->status = s->visit(s->context, &s->row);
  s->row = (ty_row){.index = s->row.index + 1};
  s->text_size = 0;
}

static ty_status parser_failure(scanner *s, const char *problem) {
  if (!is_active(s)) return s->status;
  if (csv_error(&s->parser) != CSV_EPARSE) return TY_OUT_OF_MEMORY;
  return TY_DAMAGED("line %" PRId64 ", column %" PRId64 ": %s", s->line, s->row.count + 1, problem);
}

static bool starts_with(const char *at, const char *end, const char *prefix) {
  return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

/* Passes a byte-order mark, and obeys the line "sep=;" that Excel knows. */
static ty_status read_preamble(scanner *s, const char **at, const char *end) {
  if (starts_with(*at, end, "\xff\xfe") || starts_with(*at, end, "\xfe\xff"))
    return TY_DAMAGED("the text is UTF-16; save it as UTF-8");
  if (starts_with(*at, end, "\xef\xbb\xbf")) *at += 3;
  if (starts_with(*at, end, "sep=") && end - *at > 5 && ((*at)[5] == '\r' || (*at)[5] == '\n')) {
    s->csv->delimiter = (*at)[4];
    *at += 5;
  }
  csv_set_delim(&s->parser, (unsigned char)s->csv->delimiter);
  return TY_OK;
}

/* libcsv holds a whole cell, and gives its allocator no context. */
static _Thread_local ty_runtime *parsing_runtime;

static void *grow_cell(void *cell, size_t size) {
  return ty_reserve(parsing_runtime, (void *)&cell, size, 1) == TY_OK ? cell : NULL;
}

static ty_status scan_chunks(ty_reader *reader, void *context) {
  scanner *s = context;
  char chunk[CHUNK];
  size_t got = CHUNK;
  for (bool is_first = true; got == CHUNK && is_active(s); is_first = false) {
    TY_TRY(reader->pull(reader->source, chunk, CHUNK, &got));
    const char *at = chunk, *end = chunk + got;
    if (is_first) TY_TRY(read_preamble(s, &at, end));
    while (at < end && s->line <= s->csv->skip) count_lines(s, *at++);
    parsing_runtime = reader->rt;
    if (csv_parse(&s->parser, at, (size_t)(end - at), on_cell, on_line_end, s) != (size_t)(end - at))
      return parser_failure(s, "a stray quote; put the whole cell in quotes, and double those inside it");
  }
  if (csv_fini(&s->parser, on_cell, on_line_end, s) != 0) return parser_failure(s, "a quote is never closed");
  return s->status;
}

ty_status ty_csv_scan(ty_csv *csv, int64_t most, ty_row_visitor *visit, void *context) {
  scanner s = {.csv = csv, .most = most, .visit = visit, .context = context, .line = 1};
  csv_init(&s.parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_blk_size(&s.parser, CHUNK);
  csv_set_realloc_func(&s.parser, grow_cell);
  csv_set_free_func(&s.parser, ty_free);
  ty_status status = ty_scan_inflated(csv->stream, scan_chunks, &s);
  csv_free(&s.parser);
  ty_free(s.cells);
  ty_free(s.text);
  return status;
}

/* ---- The delimiter ---- */

ty_status ty_csv_check_delimiter(char delimiter) {
  if (delimiter && strchr(",;\t |:", delimiter)) return TY_OK;
  return TY_INVALID("the delimiter must be a comma, a semicolon, a tab, a space, '|' or ':'");
}

/* How the first rows look when split at one delimiter. */
typedef struct trial {
  int64_t first_count, first_used;
  bool splits, is_ragged;
} trial;

static ty_status try_row(void *context, const ty_row *row) {
  trial *t = context;
  if (row->index == 0) *t = (trial){.first_count = row->count, .first_used = row->used};
  t->splits |= row->used > 1;
  t->is_ragged |= row->used > t->first_count || row->count < t->first_used;
  return TY_OK;
}

/* A ragged split still counts, so that the error to come is about the right rows. */
static int merit(const trial *t) { return !t->splits ? 0 : !t->is_ragged ? 3 : t->first_count > 1 ? 2 : 1; }

/* The comma loses ties, since it is also a decimal mark. */
ty_status ty_csv_detect_delimiter(ty_csv *csv) {
  int best_merit = 0;
  char best = ',';
  for (const char *candidate = "\t;,"; *candidate; candidate++) {
    trial t = {0};
    csv->delimiter = *candidate;
    ty_status status = ty_csv_scan(csv, SAMPLE_ROWS, try_row, &t);
    if (status != TY_OK && status != TY_DATA_LOSS) return status; /* a wrong delimiter makes quotes look stray */
    if (merit(&t) <= best_merit) continue;
    best_merit = merit(&t);
    best = csv->delimiter;
  }
  csv->delimiter = best;
  return TY_OK;
}
