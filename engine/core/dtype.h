#ifndef TY_CORE_DTYPE_H
#define TY_CORE_DTYPE_H

#include "core/base.h"

typedef struct ty_dtype_info {
  const char *name;
  int size;
  ty_kind kind;
} ty_dtype_info;

extern const ty_dtype_info ty_dtypes[TY_DTYPE_COUNT];

static inline bool ty_dtype_is_valid(int64_t dtype) { return dtype >= 0 && dtype < TY_DTYPE_COUNT; }

/* These take valid dtypes only. */
static inline int64_t ty_width(ty_dtype dtype) { return ty_dtypes[dtype].size; }
static inline bool ty_is_float(ty_dtype dtype) { return ty_dtypes[dtype].kind == TY_KIND_FLOAT; }
static inline bool ty_is_half(ty_dtype dtype) { return dtype == TY_FLOAT16 || dtype == TY_BFLOAT16; }
static inline bool ty_is_integer(ty_dtype dtype) { return dtype != TY_BOOL && !ty_is_float(dtype); }

/* 0 for bool, 1 for integers and 2 for floats. */
static inline int ty_category(ty_dtype dtype) { return ty_is_float(dtype) ? 2 : dtype != TY_BOOL; }

/* The dtype of arithmetic between two others, or TY_NO_DTYPE for uint64 beside a signed integer. */
ty_dtype ty_dtype_promote(ty_dtype a, ty_dtype b);

bool ty_dtype_holds(ty_dtype integer_dtype, ty_number whole_number);

#endif
