/* dtypes, their promotion, and single elements. */
#include "core/dtype.h"

#include "core/half.h"

#include <inttypes.h>
#include <math.h>

#define AS_INFO(id, name, type, kind) {name, sizeof(type), kind},
const ty_dtype_info ty_dtypes[TY_DTYPE_COUNT] = {TY_DTYPES(AS_INFO)};

const char *ty_dtype_name(ty_dtype dtype) { return ty_dtype_is_valid(dtype) ? ty_dtypes[dtype].name : "no dtype"; }
size_t ty_dtype_size(ty_dtype dtype) { return ty_dtype_is_valid(dtype) ? (size_t)ty_dtypes[dtype].size : 0; }
ty_kind ty_dtype_kind(ty_dtype dtype) { return ty_dtype_is_valid(dtype) ? ty_dtypes[dtype].kind : TY_KIND_BOOL; }

ty_status ty_dtype_find(ty_dtype *out, const char *name) {
  TY_REQUIRE(out && name);
  for (int dtype = 0; dtype < TY_DTYPE_COUNT; dtype++) {
    if (strcmp(name, ty_dtypes[dtype].name) != 0) continue;
    *out = dtype;
    return TY_OK;
  }
#define AS_LISTED(id, name, type, kind) " " name
  return ty_fail(TY_NOT_FOUND, "unknown dtype '%s'; the dtypes are" TY_DTYPES(AS_LISTED), name);
}

ty_dtype ty_dtype_promote(ty_dtype a, ty_dtype b) {
  if (a == b) return a;
  if (ty_category(a) != ty_category(b)) return ty_category(a) > ty_category(b) ? a : b;
  if (ty_is_half(a) && ty_is_half(b)) return TY_FLOAT32;
  if (ty_dtypes[a].kind == ty_dtypes[b].kind) return ty_width(a) > ty_width(b) ? a : b;
  ty_dtype with_sign = ty_dtypes[a].kind == TY_KIND_SIGNED ? a : b, without = with_sign == a ? b : a;
  while (with_sign <= TY_INT64 && ty_width(with_sign) <= ty_width(without)) with_sign++;
  return with_sign <= TY_INT64 ? with_sign : TY_NO_DTYPE;
}

ty_number ty_number_load(ty_dtype dtype, const void *element) {
  if (!element) return TY_REAL(NAN);
  if (dtype == TY_FLOAT16) return TY_REAL(ty_float16_load(*(const uint16_t *)element));
  if (dtype == TY_BFLOAT16) return TY_REAL(ty_bfloat16_load(*(const uint16_t *)element));
#define LOAD(id, name, type, its_kind)                                               \
  case id:                                                                           \
    if ((its_kind) == TY_KIND_FLOAT) return TY_REAL((double)*(const type *)element); \
    return (ty_number){.kind = (its_kind), .integer = (int64_t) * (const type *)element};
  switch (dtype) {
    TY_DTYPES(LOAD) /* NOLINT(bugprone-branch-clone): some dtypes share a storage type */
  default: return TY_REAL(NAN);
  }
}

double ty_number_real(ty_number number) {
  if (number.kind == TY_KIND_FLOAT) return number.real;
  return number.kind == TY_KIND_UNSIGNED ? (double)number.natural : (double)number.integer;
}

bool ty_dtype_holds(ty_dtype integer_dtype, ty_number whole_number) {
  bool has_sign = ty_dtypes[integer_dtype].kind == TY_KIND_SIGNED;
  uint64_t most = integer_dtype == TY_BOOL ? 1 : UINT64_MAX >> (64 - 8 * ty_width(integer_dtype) + has_sign);
  if (whole_number.kind == TY_KIND_SIGNED && whole_number.integer < 0) return has_sign && ~whole_number.natural <= most;
  return whole_number.natural <= most;
}

static ty_status make_whole(ty_number *number, ty_dtype dtype) {
  if (number->kind == TY_KIND_FLOAT) {
    double real = number->real;
    if (real != floor(real) || real < -0x1p63 || real >= 0x1p64)
      return TY_INVALID("%s cannot hold %.15g", ty_dtype_name(dtype), real);
    *number = real < 0 ? TY_INTEGER((int64_t)real) : (ty_number){.kind = TY_KIND_UNSIGNED, .natural = (uint64_t)real};
  }
  if (ty_dtype_holds(dtype, *number)) return TY_OK;
  if (number->kind == TY_KIND_SIGNED)
    return TY_INVALID("%s cannot hold %" PRId64, ty_dtype_name(dtype), number->integer);
  return TY_INVALID("%s cannot hold %" PRIu64, ty_dtype_name(dtype), number->natural);
}

ty_status ty_number_store(ty_number number, ty_dtype dtype, void *element) {
  TY_REQUIRE(element);
  if (!ty_dtype_is_valid(dtype)) return TY_INVALID("%d is not a dtype", dtype);
  if (!ty_is_float(dtype)) TY_TRY(make_whole(&number, dtype));
  if (ty_is_half(dtype)) {
    float real = (float)ty_number_real(number);
    *(uint16_t *)element = dtype == TY_FLOAT16 ? ty_float16_round(real) : ty_bfloat16_round(real);
    return TY_OK;
  }
  /* An integer goes straight to its type: by way of a double it would round twice. */
#define STORE(id, name, type, its_kind)                                              \
  case id:                                                                           \
    if (number.kind == TY_KIND_FLOAT) *(type *)element = (type)number.real;          \
    else if (number.kind == TY_KIND_SIGNED) *(type *)element = (type)number.integer; \
    else *(type *)element = (type)number.natural;                                    \
    break;
  switch (dtype) {
    TY_DTYPES(STORE) /* NOLINT(bugprone-branch-clone): some dtypes share a storage type */
  default: break;
  }
  return TY_OK;
}

ty_status ty_number_check_default(ty_number number) {
  if (number.kind != TY_KIND_SIGNED) return TY_OK;
  float rounded = (float)number.integer;
  if (rounded < 0x1p63F && (int64_t)rounded == number.integer) return TY_OK;
  return TY_INVALID("float32, the default, would round %" PRId64 "; give a dtype such as int64", number.integer);
}
