/* Resamples one axis. The filter widens by the factor that the axis shrinks by, which is what antialiases. Bytes are
 * weighted in the fixed point that Pillow uses, since models are trained on its results. */
#include "image.h"

#include <math.h>
#include <string.h>

enum { FRACTION_BITS = 22, BLOCK = 256 };
typedef enum filter { NEAREST, BILINEAR, BICUBIC, LANCZOS } filter; /* each is its own radius */

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

static double weight_at(filter filter, double offset) {
  const double a = -0.5, x = fabs(offset);
  if (filter == NEAREST) return 1;
  if (x >= filter) return 0;
  if (filter == BILINEAR) return 1 - x;
  if (filter == LANCZOS) return sinc(x) * sinc(x / LANCZOS);
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

/* The input is [outer, length, inner]. */
typedef struct axis {
  size_t outer, length, inner, new_length;
  filter filter;
  double scale, widening;
} axis;

/* The inputs of one position of the output. */
typedef struct window {
  size_t first, count;
  double *weights;
  int32_t *fixed_weights;
} window;

static void place_window(window *w, const axis *a, size_t position) {
  double center = ((double)position + 0.5) * a->scale, radius = a->filter * a->widening, total = 0;
  w->first = (size_t)(a->filter == NEAREST ? center : fmax(center - radius + 0.5, 0));
  w->count = a->filter == NEAREST ? 1 : (size_t)fmin(center + radius + 0.5, (double)a->length) - w->first;
  for (size_t i = 0; i < w->count; i++)
    total += w->weights[i] = weight_at(a->filter, ((double)(w->first + i) - center + 0.5) / a->widening);
  for (size_t i = 0; i < w->count; i++) {
    w->weights[i] /= total;
    w->fixed_weights[i] = (int32_t)lround(w->weights[i] * (1 << FRACTION_BITS));
  }
}

static uint8_t weigh_bytes(const window *w, const char *first, size_t stride) {
  int32_t sum = 1 << (FRACTION_BITS - 1);
  for (size_t i = 0; i < w->count; i++) sum += (uint8_t)first[i * stride] * w->fixed_weights[i];
  return (uint8_t)(sum < 0 ? 0 : sum >> FRACTION_BITS > UINT8_MAX ? UINT8_MAX : sum >> FRACTION_BITS);
}

static float weigh_floats(const window *w, const char *first, size_t stride) {
  double sum = 0;
  for (size_t i = 0; i < w->count; i++) {
    float value;
    memcpy(&value, first + i * stride, sizeof value);
    sum += value * w->weights[i];
  }
  return (float)sum;
}

static void apply_window(char *out, const char *in, const window *w, size_t inner, size_t item) {
  for (size_t i = 0; i < inner; i++) {
    if (item == 1) out[i] = (char)weigh_bytes(w, in + i, inner);
    else memcpy(out + i * item, &(float){weigh_floats(w, in + i * item, inner * item)}, sizeof(float));
  }
}

/* A block of rows at a time stays in the cache while every window passes over it. */
static void resample(lua_State *L, char *out, const char *in, const axis *a, window *w, size_t item) {
  size_t step = a->inner * item;
  for (size_t block = 0; block < a->outer; block += BLOCK)
    for (size_t position = 0; position < a->new_length; position++) {
      ty_watch_turn(L, 0);
      place_window(w, a, position);
      for (size_t row = block; row < a->outer && row < block + BLOCK; row++)
        apply_window(out + (row * a->new_length + position) * step, in + (row * a->length + w->first) * step, w,
                     a->inner, item);
    }
}

static size_t check_length(lua_State *L, int index) {
  lua_Integer length = luaL_checkinteger(L, index);
  luaL_argcheck(L, length > 0 && length <= INT32_MAX, index, "not a length");
  return (size_t)length;
}

/* resample(bytes, dtype, length, inner, new_length, filter): the bytes of the result. */
int ty_image_resample(lua_State *L) {
  static const char *const dtypes[] = {"uint8", "float32", NULL};
  static const char *const filters[] = {"nearest", "bilinear", "bicubic", "lanczos", NULL};
  size_t size, new_size;
  const char *in = luaL_checklstring(L, 1, &size);
  size_t item = luaL_checkoption(L, 2, NULL, dtypes) ? sizeof(float) : 1;
  axis a = {.length = check_length(L, 3), .inner = check_length(L, 4), .new_length = check_length(L, 5)};
  a.filter = luaL_checkoption(L, 6, NULL, filters);
  a.outer = size / a.length / a.inner / item;
  a.scale = (double)a.length / (double)a.new_length, a.widening = fmax(a.scale, 1);
  luaL_argcheck(L, !__builtin_mul_overflow(a.outer * a.inner * item, a.new_length, &new_size), 5, "too long");

  size_t widest = (size_t)(2 * a.filter * a.widening) + 2;
  window w = {.weights = lua_newuserdata(L, widest * sizeof(double))};
  w.fixed_weights = lua_newuserdata(L, widest * sizeof(int32_t));
  luaL_Buffer out;
  resample(L, luaL_buffinitsize(L, &out, new_size), in, &a, &w, item);
  luaL_pushresultsize(&out, new_size);
  return 1;
}
