/* Text that grows as it is printed to. It remembers a failure, so only its end needs checking. */
#ifndef TY_CORE_TEXT_H
#define TY_CORE_TEXT_H

#include "core/base.h"

typedef struct ty_printer {
  ty_runtime *runtime;
  ty_status status;
  char *chars;
  size_t length;
} ty_printer;

void ty_print(ty_printer *printer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints a user's text so that it stays on its line and inside double quotes. */
void ty_print_escaped(ty_printer *printer, const char *text);

/* Gives the text to the caller, or frees it on failure. */
ty_status ty_printer_end(ty_printer *printer, char **out);

#endif
