#include "formats/onnx/onnx_scanner.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool ty_scan_require(ty_scanner *in, bool condition, const char *wanted) {
  if (in->scope->status == TY_OK && !condition) in->scope->status = TY_DAMAGED("expected %s", wanted);
  return condition && in->scope->status == TY_OK;
}

bool ty_scan_if(ty_scanner *in, const char *literal) {
  bool is_next = in->scope->status == TY_OK && strncmp(in->next, literal, strlen(literal)) == 0;
  if (is_next) in->next += strlen(literal);
  return is_next;
}

void ty_scan(ty_scanner *in, const char *literal) {
  ty_scan_require(in, ty_scan_if(in, literal), *literal == '\n' ? "the end of the line" : "another kind of field");
}

int64_t ty_scan_digits(ty_scanner *in, int64_t least, int64_t most) {
  if (!ty_scan_require(in, isdigit((unsigned char)in->next[*in->next == '-']), "an integer")) return least;
  char *end;
  errno = 0;
  int64_t value = strtoll(in->next, &end, 10);
  in->next = end;
  return ty_scan_require(in, errno == 0 && value >= least && value <= most, "an integer in range") ? value : least;
}

int64_t ty_scan_integer(ty_scanner *in, int64_t least, int64_t most) {
  ty_scan(in, " ");
  return ty_scan_digits(in, least, most);
}

static uint8_t scan_byte(ty_scanner *in) {
  if (!ty_scan_require(in, isxdigit((unsigned char)in->next[0]) && isxdigit((unsigned char)in->next[1]), "a byte"))
    return 0;
  in->next += 2;
  return (uint8_t)strtol((char[]){in->next[-2], in->next[-1], '\0'}, NULL, 16);
}

const char *ty_scan_text(ty_scanner *in) {
  ty_scan(in, " \"");
  const char *end = in->scope->status == TY_OK ? in->next + strcspn(in->next, "\"\n") : in->next;
  char *text = ty_region_take(in->memory, (size_t)(end - in->next) + 1);
  if (!ty_scope_check(in->scope, text ? TY_OK : TY_OUT_OF_MEMORY) || !text) return "";
  for (uint8_t *c = (uint8_t *)text; in->next < end && in->scope->status == TY_OK; c++)
    *c = ty_scan_if(in, "%") ? scan_byte(in) : (uint8_t)*in->next++;
  ty_scan(in, "\"");
  return text;
}

void ty_scan_bytes(ty_scanner *in, void *bytes, size_t size) {
  ty_scan(in, " #");
  for (size_t i = 0; i < size; i++) ((uint8_t *)bytes)[i] = scan_byte(in);
}

ty_ints ty_scan_ints(ty_scanner *in) {
  ty_ints list = {0};
  if (ty_scan_if(in, " ?")) return (ty_ints){.count = TY_UNKNOWN};
  ty_scan(in, " [");
  while (!ty_scan_if(in, " ]") && ty_scan_require(in, list.count < TY_LENGTH(list.values), "a shorter list"))
    list.values[list.count++] = ty_scan_integer(in, INT64_MIN, INT64_MAX);
  return list;
}

ty_shape ty_scan_shape(ty_scanner *in) {
  ty_ints dims = ty_scan_ints(in);
  ty_shape shape = {.rank = dims.count};
  memcpy(shape.dims, dims.values, sizeof shape.dims);
  return in->scope->status == TY_OK && ty_scope_check(in->scope, ty_shape_check_partial(&shape)) ? shape
                                                                                                 : (ty_shape){0};
}

ty_dtype ty_scan_dtype(ty_scanner *in) {
  const char *name = ty_scan_text(in);
  ty_dtype dtype = TY_NO_DTYPE;
  if (*name && in->scope->status == TY_OK) in->scope->status = ty_dtype_find(&dtype, name);
  return dtype;
}
