/* The last error. It belongs to the calling thread, and setting it allocates nothing. */
#include "tycho_plugin.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[1024];

const char *ty_status_name(ty_status status) {
#define AS_NAME(id, name) name,
  static const char *const names[] = {TY_STATUSES(AS_NAME)};
  return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *ty_error_message(void) { return message; }

const char *ty_set_error(const char *format, ...) {
  if (!format) return message;
  char draft[sizeof message];
  va_list arguments;
  va_start(arguments, format);
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* with a decimal comma, lists of numbers make no sense */
  locale_t hosts = uselocale(plain);
  vsnprintf(draft, sizeof draft, format, arguments);
  uselocale(hosts);
  if (plain) freelocale(plain);
  va_end(arguments);
  memcpy(message, draft, strlen(draft) + 1);
  return message;
}

ty_status ty_fail_unnamed(ty_status status) {
  if (status != TY_INVALID_ARGUMENT && status != TY_OUT_OF_MEMORY) return status;
  const char *rest = message + strspn(message, "abcdefghijklmnopqrstuvwxyz0123456789_");
  return strncmp(rest, ": ", 2) == 0 ? ty_fail(status, "%s", rest + 2) : status;
}
