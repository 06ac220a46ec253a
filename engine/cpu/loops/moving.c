/* Moving elements without looking at them. `width` is a constant in each use, so each memcpy of it is one move. */
#include "cpu/loops/isa.h"

#include "cpu/loops/indexed.h"

#define AT(base, index) ((char *)(base) + (index) * (int64_t)width)

typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

INLINE void transpose_4x4(uint32_t *to, int64_t to_stride, const uint32_t *from, int64_t from_stride) {
  quad a = *(const quad *)from, b = *(const quad *)(from + from_stride);
  quad c = *(const quad *)(from + 2 * from_stride), d = *(const quad *)(from + 3 * from_stride);
  quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
  quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
  *(quad *)to = SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
  *(quad *)(to + to_stride) = SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
  *(quad *)(to + 2 * to_stride) = SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
  *(quad *)(to + 3 * to_stride) = SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

#ifdef __AVX2__
/* Four rows of eight: the same shuffles, on two squares at once. */
INLINE void transpose_4x8(uint32_t *to, int64_t to_stride, const uint32_t *from, int64_t from_stride) {
  __m256 lines[4];
  for (int i = 0; i < 4; i++)
    lines[i] = _mm256_loadu2_m128((const float *)from + (i + 4) * from_stride, (const float *)from + i * from_stride);
  __m256 ab_low = _mm256_unpacklo_ps(lines[0], lines[1]), ab_high = _mm256_unpackhi_ps(lines[0], lines[1]);
  __m256 cd_low = _mm256_unpacklo_ps(lines[2], lines[3]), cd_high = _mm256_unpackhi_ps(lines[2], lines[3]);
  _mm256_storeu_ps((float *)to, _mm256_shuffle_ps(ab_low, cd_low, 0x44));
  _mm256_storeu_ps((float *)to + to_stride, _mm256_shuffle_ps(ab_low, cd_low, 0xee));
  _mm256_storeu_ps((float *)to + 2 * to_stride, _mm256_shuffle_ps(ab_high, cd_high, 0x44));
  _mm256_storeu_ps((float *)to + 3 * to_stride, _mm256_shuffle_ps(ab_high, cd_high, 0xee));
}
#else
INLINE void transpose_4x8(uint32_t *to, int64_t to_stride, const uint32_t *from, int64_t from_stride) {
  transpose_4x4(to, to_stride, from, from_stride);
  transpose_4x4(to + 4, to_stride, from + 4 * from_stride, from_stride);
}
#endif

/* For at least four rows and columns. The last squares overlap their neighbours. */
static void transpose(uint32_t *to, int64_t to_stride, const uint32_t *from, int64_t from_stride, int64_t rows,
                      int64_t columns) {
  /* A band is a cache line of the rows that are written, where there are that many columns left. */
  for (int64_t next = 0, band; next < columns; next += band) {
    band = columns - next >= 16 ? 16 : columns - next >= 8 ? 8 : 4;
    int64_t column = ty_min(next, columns - 4);
    for (int64_t next_row = 0; next_row < rows; next_row += 4) {
      int64_t row = ty_min(next_row, rows - 4);
      uint32_t *out = to + row * to_stride + column;
      const uint32_t *in = from + column * from_stride + row;
      if (band == 4) transpose_4x4(out, to_stride, in, from_stride);
      else transpose_4x8(out, to_stride, in, from_stride);
      if (band == 16) transpose_4x8(out + 8, to_stride, in + 8 * from_stride, from_stride);
    }
  }
}

/* A square of 16 bytes a side. Interleaving each row with the one half the square below, once for each bit of a row's
 * number, transposes it. */
typedef uint8_t line __attribute__((vector_size(16), aligned(1), may_alias));

/* The low or the high halves of two lines, an element from each in turn. */
INLINE line interleave(size_t width, line a, line b, bool is_high) {
  if (width == 1)
    return is_high ? SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                   : SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  return is_high ? SHUFFLE(a, b, 8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31)
                 : SHUFFLE(a, b, 0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23);
}

INLINE void transpose_square(size_t width, char *to, int64_t to_stride, const char *from, int64_t from_stride) {
  int side = (int)(sizeof(line) / width);
  line lines[16], mixed[16];
#pragma GCC unroll 16
  for (int i = 0; i < side; i++) lines[i] = *(const line *)AT(from, i * from_stride);
#pragma GCC unroll 4
  for (int bit = 1; bit < side; bit *= 2) {
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) mixed[i] = interleave(width, lines[i / 2], lines[(i + side) / 2], i % 2);
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) lines[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < side; i++) *(line *)AT(to, i * to_stride) = lines[i];
}

INLINE void transpose_narrow(size_t width, ty_block to, ty_block from, int64_t rows, int64_t columns) {
  int64_t side = (int64_t)(sizeof(line) / width);
  for (int64_t next_row = 0; next_row < rows; next_row += side) {
    for (int64_t next = 0; next < columns; next += side) {
      int64_t row = ty_min(next_row, rows - side), column = ty_min(next, columns - side);
      transpose_square(width, AT(to.data, row * to.row_stride + column), to.row_stride,
                       AT(from.data, column * from.step + row), from.step);
    }
  }
}

/* Pixels to planes, for a constant number of channels. */
INLINE void split_channels(size_t width, int channels, char *to, int64_t to_stride, const char *from, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; i++)
#pragma GCC unroll 4
    for (int k = 0; k < channels; k++) memcpy(AT(to, k * to_stride + i), AT(from, i * channels + k), width);
}

/* Short rows are common in images, and a call to memcpy costs more than they do. `piece` is a constant. */
INLINE void copy_short_rows(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                            size_t size, size_t piece) {
  typedef char bytes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
  for (; rows; rows--, to += to_stride, from += from_stride) {
    for (size_t i = 0;; i += piece) {
      size_t at = i + piece < size ? i : size - piece;
      if (piece == VECTOR_BYTES) *(bytes *)(to + at) = *(const bytes *)(from + at);
      else memcpy(to + at, from + at, piece);
      if (i + piece >= size) break;
    }
  }
}

static void copy_rows(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows, size_t size) {
  if (size > 512 || size < 8)
    for (int64_t row = 0; row < rows; row++) memcpy(to + row * to_stride, from + row * from_stride, size);
  else if (size >= VECTOR_BYTES) copy_short_rows(to, to_stride, from, from_stride, rows, size, VECTOR_BYTES);
  else if (size >= VECTOR_BYTES / 2) copy_short_rows(to, to_stride, from, from_stride, rows, size, VECTOR_BYTES / 2);
  else copy_short_rows(to, to_stride, from, from_stride, rows, size, 8);
}

INLINE void copy_row(size_t width, char *restrict to, int64_t to_step, const char *restrict from, int64_t from_step,
                     int64_t count) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i++) memcpy(AT(to, i * to_step), AT(from, i * from_step), width);
}

INLINE void copy(size_t width, ty_block to, ty_block from, int64_t rows, int64_t columns) {
  bool transposes = to.step == 1 && from.row_stride == 1 && from.step != 1 && from.step != 0;
  if (transposes && width < 8 && ty_min(rows, columns) >= (int64_t)(sizeof(line) / width)) {
    if (width == 4) transpose(to.data, to.row_stride, from.data, from.step, rows, columns);
    else transpose_narrow(width, to, from, rows, columns);
    return;
  }
  if (transposes && (width == 1 || width == 4) && rows == 3 && from.step == 3) {
    split_channels(width, 3, to.data, to.row_stride, from.data, columns);
    return;
  }
  if (columns < 4 && rows > 8 && rows <= 4096) { /* the longer side makes the better inner loop */
    for (int64_t column = 0; column < columns; column++)
      copy_row(width, AT(to.data, column * to.step), to.row_stride, AT(from.data, column * from.step), from.row_stride,
               rows);
    return;
  }
  if (to.step == 1 && from.step == 1) {
    copy_rows(to.data, to.row_stride * (int64_t)width, from.data, from.row_stride * (int64_t)width, rows,
              (size_t)columns * width);
    return;
  }
  for (int64_t row = 0; row < rows; row++) {
    char *out = AT(to.data, row * to.row_stride);
    const char *in = AT(from.data, row * from.row_stride);
    if (to.step == 1 && from.step == 0) copy_row(width, out, 1, in, 0, columns);
    else if (to.step == 1 && from.step == 2) copy_row(width, out, 1, in, 2, columns);
    else if (to.step == 1 && from.step == -1) copy_row(width, out, 1, in, -1, columns);
    else copy_row(width, out, to.step, in, from.step, columns);
  }
}

INLINE void copy_run(char *to, const char *from, size_t size) {
  if (size > 512 || size < 4) memcpy(to, from, size);
  else if (size >= VECTOR_BYTES) copy_short_rows(to, 0, from, 0, 1, size, VECTOR_BYTES);
  else if (size >= 8) copy_short_rows(to, 0, from, 0, 1, size, 8);
  else copy_short_rows(to, 0, from, 0, 1, size, 4);
}

INLINE void read_element(size_t width, char *in_x, char *value) { memcpy(value, in_x, width); }
INLINE void write_element(size_t width, char *in_x, char *value) { memcpy(in_x, value, width); }
INLINE void read_run(size_t width, char *in_x, char *values, int64_t count) {
  copy_run(values, in_x, (size_t)count * width);
}
INLINE void write_run(size_t width, char *in_x, char *values, int64_t count) {
  copy_run(in_x, values, (size_t)count * width);
}

static bool are_within(const int64_t *positions, int64_t count, int64_t least, int64_t most) {
  int64_t signs = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i++) signs |= (positions[i] - least) | (most - positions[i]);
  return signs >= 0;
}

typedef int32_t key_vector __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

/* Ranks some vectors of keys, a constant number. */
INLINE void rank_vectors(key_vector *ranks, const key_vector *own, int vectors, const int32_t *keys, int64_t count) {
  key_vector less[4] = {0};
  for (int64_t i = 0; i < count; i++)
    for (int v = 0; v < vectors; v++) less[v] -= own[v] > keys[i];
  for (int v = 0; v < vectors; v++) ranks[v] = less[v];
}

static void rank(int32_t *restrict ranks, const int32_t *keys, int64_t count) {
  const int64_t lanes = VECTOR_BYTES / sizeof(int32_t);
  int64_t i = 0;
  for (; count - i > 2 * lanes; i += 4 * lanes)
    rank_vectors((key_vector *)(ranks + i), (const key_vector *)(keys + i), 4, keys, count);
  if (i < count) rank_vectors((key_vector *)(ranks + i), (const key_vector *)(keys + i), 2, keys, count);
}

#define WIDTHS(X) X(1) X(2) X(4) X(8)
#define DEFINE_WIDTH(width)                                                                              \
  static void copy_##width(ty_block to, ty_block from, int64_t rows, int64_t columns) {                  \
    copy(width, to, from, rows, columns);                                                                \
  }                                                                                                      \
  static void read_at_##width(const ty_indexed *at) { walk_indexed(at, width, read_element, read_run); } \
  static void write_at_##width(const ty_indexed *at) { walk_indexed(at, width, write_element, write_run); }
WIDTHS(DEFINE_WIDTH)

FILL(moving) {
  loops->are_within = are_within;
  loops->rank = rank;
#define SET_WIDTH(width) loops->moving[width] = (ty_moving_loops){copy_##width, read_at_##width, write_at_##width};
  WIDTHS(SET_WIDTH)
}
