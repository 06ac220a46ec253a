#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>

void ty_print(ty_printer *printer, const char *format, ...) {
  va_list measured, written;
  va_start(measured, format);
  va_copy(written, measured);
  size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
  if (printer->status == TY_OK)
    printer->status = ty_reserve(printer->runtime, &printer->chars, printer->length + size, 1);
  if (printer->status == TY_OK)
    printer->length += (size_t)vsnprintf(printer->chars + printer->length, size, format, written);
  va_end(written);
  va_end(measured);
}

void ty_print_escaped(ty_printer *printer, const char *text) {
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (*c < ' ' || *c == 0x7f) ty_print(printer, "\\\\x%02x", *c);
    else ty_print(printer, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
  }
}

ty_status ty_printer_end(ty_printer *printer, char **out) {
  ty_print(printer, "%s", "");
  if (printer->status == TY_OK) *out = printer->chars;
  else ty_free(printer->chars);
  return printer->status;
}

void ty_text_free(char *text) { ty_free(text); }
