/* Reads the fields of a description. The first failure goes to the scope, and after it the results mean nothing. */
#ifndef TY_FORMATS_ONNX_SCANNER_H
#define TY_FORMATS_ONNX_SCANNER_H

#include "core/region.h"
#include "formats/stream.h"

typedef struct ty_scanner {
  ty_scope *scope;
  ty_region *memory; /* for text */
  const char *next;
} ty_scanner;

/* Fails, saying what was wanted, unless the condition holds. Tells whether all is still well. */
bool ty_scan_require(ty_scanner *in, bool condition, const char *wanted);

/* Both pass over exactly these characters. The first does so only if they are next. */
bool ty_scan_if(ty_scanner *in, const char *literal);
void ty_scan(ty_scanner *in, const char *literal);

/* Only the first has no space before it. */
int64_t ty_scan_digits(ty_scanner *in, int64_t least, int64_t most);
int64_t ty_scan_integer(ty_scanner *in, int64_t least, int64_t most);
const char *ty_scan_text(ty_scanner *in);
void ty_scan_bytes(ty_scanner *in, void *bytes, size_t size);
ty_ints ty_scan_ints(ty_scanner *in);
ty_shape ty_scan_shape(ty_scanner *in);

/* TY_NO_DTYPE for empty text. */
ty_dtype ty_scan_dtype(ty_scanner *in);

#endif
