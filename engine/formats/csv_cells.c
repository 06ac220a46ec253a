/* The number in a cell. Its digits are gathered as an integer, so integer dtypes never pass through a double. */
#include "formats/csv_parts.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MINUS_SIGN "\u2212"
#define NO_BREAK_SPACE "\u00a0"
#define NARROW_NO_BREAK_SPACE "\u202f"

enum { GROUP = 3, FAR_EXPONENT = 1000 * 1000 * 1000 };

/* digits * 10^exponent, where the digits do not end in zero. */
typedef struct numeral {
  bool is_negative;
  bool is_long;  /* the digits did not fit */
  bool is_plain; /* it has no fraction or exponent */
  uint64_t digits;
  int64_t exponent;
} numeral;

/* ---- Parsing. Each function moves *at past what it reads. ---- */

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool take(const char **at, const char *token) {
  bool is_next = **at == *token && strncmp(*at, token, strlen(token)) == 0;
  if (is_next) *at += strlen(token);
  return is_next;
}

static bool take_sign(const char **at) { return !take(at, "+") && (take(at, "-") || take(at, MINUS_SIGN)); }

static bool take_thousands(const char **at, char mark) {
  return take(at, (char[]){mark, '\0'}) ||
         (mark == ' ' && (take(at, NO_BREAK_SPACE) || take(at, NARROW_NO_BREAK_SPACE)));
}

/* False on overflow. */
static bool scale(uint64_t *digits, int64_t exponent) {
  for (; exponent > 0 && *digits; exponent--)
    if (__builtin_mul_overflow(*digits, 10, digits)) return false;
  return true;
}

/* Gives their count. Zeros wait in the exponent until another digit follows them. */
static int64_t take_digits(const char **at, numeral *n) {
  const char *start = *at;
  for (; is_digit(**at); ++*at) {
    n->exponent++;
    if (**at == '0') continue;
    n->is_long =
        n->is_long || !scale(&n->digits, n->exponent) || __builtin_add_overflow(n->digits, **at - '0', &n->digits);
    n->exponent = 0;
  }
  return *at - start;
}

static bool take_exponent(const char **at, numeral *n) {
  bool is_negative = take_sign(at), has_digits = is_digit(**at);
  int64_t exponent = 0;
  for (; is_digit(**at); ++*at) exponent = ty_min(10 * exponent + (**at - '0'), FAR_EXPONENT);
  n->exponent += is_negative ? -exponent : exponent;
  return has_digits;
}

/* Thousands come in groups of exactly three, which is what tells most decimal commas from them. */
static bool parse_numeral(const ty_cell *cell, ty_notation notation, numeral *n) {
  const char *at = cell->text, *end = at + cell->length;
  *n = (numeral){.is_negative = take_sign(&at)};
  bool starts_with_zero = *at == '0';
  int64_t whole = take_digits(&at, n), fraction = 0;
  while (whole >= 1 && whole <= GROUP && !starts_with_zero && take_thousands(&at, notation.thousands))
    if (take_digits(&at, n) != GROUP) return false;
  n->is_plain = at == end;
  if (*at == notation.decimal) {
    at++;
    fraction = take_digits(&at, n);
    n->exponent -= fraction;
    if (!fraction && notation.decimal == ',') return false;
  }
  if ((take(&at, "e") || take(&at, "E")) && !take_exponent(&at, n)) return false;
  return whole + fraction > 0 && at == end;
}

static bool is_word(const char *text, size_t length, const char *word) {
  return length == strlen(word) && strcasecmp(text, word) == 0;
}

static bool parse_word(const ty_cell *cell, double *out) {
  static const struct {
    const char *word;
    double value;
  } words[] = {{"nan", NAN}, {"inf", INFINITY}, {"infinity", INFINITY}, {"true", 1}, {"false", 0}};
  const char *at = cell->text;
  bool is_negative = take_sign(&at);
  for (int i = 0; i < TY_LENGTH(words); i++) {
    if (!is_word(at, cell->length - (size_t)(at - cell->text), words[i].word)) continue;
    *out = is_negative ? -words[i].value : words[i].value;
    return true;
  }
  return false;
}

bool ty_cell_is_missing(const ty_cell *cell) {
  static const char *const words[] = {"", "na", "n/a", "#n/a", "null"};
  for (int i = 0; i < TY_LENGTH(words); i++)
    if (is_word(cell->text, cell->length, words[i])) return true;
  return false;
}

bool ty_cell_is_number(const ty_cell *cell, ty_notation notation) {
  return parse_numeral(cell, notation, &(numeral){0}) || parse_word(cell, &(double){0});
}

bool ty_cell_may_be_grouped(const ty_cell *cell) {
  return strspn(cell->text, "0123456789+-.,_' " NO_BREAK_SPACE NARROW_NO_BREAK_SPACE) == cell->length &&
         strpbrk(cell->text, "_' " NO_BREAK_SPACE NARROW_NO_BREAK_SPACE);
}

/* ---- Converting ---- */

/* Rewrites a numeral as C spells it. */
static void respell(char *text, ty_notation notation) {
  char *next = text;
  for (const char *at = text; *at;) {
    if (take_thousands(&at, notation.thousands)) continue;
    if (take(&at, MINUS_SIGN)) *next++ = '-';
    else if (take(&at, (char[]){notation.decimal, '\0'})) *next++ = '.';
    else *next++ = *at++;
  }
  *next = '\0';
}

/* Where the digits and the power of ten are both exact doubles, one operation rounds correctly. */
static double to_real(const numeral *n, const ty_cell *cell, ty_notation notation) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  if (n->is_long || n->digits > UINT64_C(1) << 53 || ty_abs(n->exponent) >= TY_LENGTH(powers)) {
    respell(cell->text, notation);
    return strtod(cell->text, NULL);
  }
  double magnitude =
      n->exponent < 0 ? (double)n->digits / powers[-n->exponent] : (double)n->digits * powers[n->exponent];
  return n->is_negative ? -magnitude : magnitude;
}

/* False unless it is a whole number that int64 or uint64 holds. */
static bool to_integer(const numeral *n, ty_number *out) {
  uint64_t magnitude = n->digits;
  if (n->is_long || (magnitude && n->exponent < 0) || !scale(&magnitude, n->exponent)) return false;
  *out = (ty_number){.kind = n->is_negative ? TY_KIND_SIGNED : TY_KIND_UNSIGNED,
                     .natural = n->is_negative ? -magnitude : magnitude};
  return !n->is_negative || magnitude <= UINT64_C(1) << 63;
}

static bool double_would_round(const numeral *n) {
  ty_number whole;
  if (!n->is_plain || !to_integer(n, &whole)) return false;
  uint64_t magnitude = n->is_negative ? -whole.natural : whole.natural;
  return magnitude && magnitude >> __builtin_ctzll(magnitude) >> 53;
}

static ty_status cannot_hold(ty_dtype dtype, const ty_cell *cell) {
  if (!cell->length) return TY_DAMAGED("%s cannot hold an empty cell; a float dtype gives NaN", ty_dtype_name(dtype));
  return TY_DAMAGED("%s cannot hold %.60s", ty_dtype_name(dtype), cell->text);
}

static bool store_numeral(const numeral *n, const ty_cell *cell, ty_notation notation, ty_dtype dtype, void *element) {
  ty_number number;
  if (!ty_is_float(dtype)) return to_integer(n, &number) && ty_number_store(number, dtype, element) == TY_OK;
  ty_number_store(TY_REAL(to_real(n, cell, notation)), dtype, element);
  return isfinite(ty_number_load(dtype, element).real);
}

ty_status ty_cell_store(const ty_cell *cell, ty_notation notation, ty_dtype dtype, void *element) {
  numeral n;
  double value = NAN;
  bool is_default = dtype == TY_NO_DTYPE;
  if (is_default) dtype = TY_FLOAT64;
  if (parse_numeral(cell, notation, &n)) {
    if (is_default && double_would_round(&n))
      return TY_DAMAGED("float64, the default, would round %.60s; give a dtype such as int64", cell->text);
    return store_numeral(&n, cell, notation, dtype, element) ? TY_OK : cannot_hold(dtype, cell);
  }
  if (!ty_cell_is_missing(cell) && !parse_word(cell, &value)) return TY_NOT_FOUND;
  return ty_number_store(TY_REAL(value), dtype, element) == TY_OK ? TY_OK : cannot_hold(dtype, cell);
}

ty_status ty_in_c_locale(ty_status (*work)(void *context), void *context) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return ty_fail_errno();
  locale_t previous = uselocale(plain);
  ty_status status = work(context);
  uselocale(previous);
  freelocale(plain);
  return status;
}
