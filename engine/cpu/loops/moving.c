/* Moving elements without looking at them. `width` is a constant in each use, so each memcpy of it is one move. */
#include "cpu/loops/isa.h"

#define AT(base, index) ((char *)(base) + (index) * (int64_t)width)

typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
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
  for (int64_t i = 0; i < count; i++) memcpy(AT(to, i * to_step), AT(from, i * from_step), width);
}

INLINE void copy(size_t width, ty_block to, ty_block from, int64_t rows, int64_t columns) {
  if (width == 4 && rows >= 4 && columns >= 4 && to.step == 1 && from.row_stride == 1 && from.step != 1 &&
      from.step != 0) {
    transpose(to.data, to.row_stride, from.data, from.step, rows, columns);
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

INLINE void read_at(size_t width, void *out, const void *x, const int64_t *offsets, int64_t count) {
  for (int64_t i = 0; i < count; i++) memcpy(AT(out, i), AT(x, offsets[i]), width);
}

INLINE void write_at(size_t width, void *out, const int64_t *offsets, const void *values, int64_t step, int64_t count) {
  for (int64_t i = 0; i < count; i++) memcpy(AT(out, offsets[i]), AT(values, i * step), width);
}

static bool find_places(int64_t *places, const int64_t *positions, int64_t count, int64_t length, int64_t origin,
                        bool from_end) {
  int64_t shift = from_end ? length : 0, signs = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t place = places[i] = positions[i] + (positions[i] < 0 ? shift : -origin);
    signs |= place | (length - 1 - place);
  }
  return signs >= 0;
}

#define WIDTHS(X) X(1) X(2) X(4) X(8)
#define DEFINE_WIDTH(width)                                                                                          \
  static void copy_##width(ty_block to, ty_block from, int64_t rows, int64_t columns) {                              \
    copy(width, to, from, rows, columns);                                                                            \
  }                                                                                                                  \
  static void read_at_##width(void *out, const void *x, const int64_t *offsets, int64_t count) {                     \
    read_at(width, out, x, offsets, count);                                                                          \
  }                                                                                                                  \
  static void write_at_##width(void *out, const int64_t *offsets, const void *values, int64_t step, int64_t count) { \
    write_at(width, out, offsets, values, step, count);                                                              \
  }
WIDTHS(DEFINE_WIDTH)

FILL(moving) {
  loops->find_places = find_places;
#define SET_WIDTH(width) loops->moving[width] = (ty_moving_loops){copy_##width, read_at_##width, write_at_##width};
  WIDTHS(SET_WIDTH)
}
