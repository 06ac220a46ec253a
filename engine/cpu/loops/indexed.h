/* The walk that reading, writing and adding at positions share. Both functions are constants in each use. */

typedef void element_move(size_t width, char *in_x, char *value);
typedef void run_move(size_t width, char *in_x, char *values, int64_t count);

/* Goes in order, so that the last write to a place wins. */
INLINE void walk_indexed(const ty_indexed *given, size_t width, element_move *move, run_move *move_run) {
  ty_indexed at = *given; /* a copy, which no store can change */
  int64_t size = (int64_t)width, x_offset = -at.origin * at.place_stride;
  const int64_t *places = at.places.data;
  char *x = at.x.data, *values = at.values.data;
  bool moves_runs = at.places.step == 0 && at.x.step == 1 && at.values.step == 1;
  bool is_plain = at.places.step == 1 && at.x.step == 0 && at.values.step == 1 && at.place_stride == 1;
  for (; at.rows; at.rows--) {
    if (moves_runs) {
      move_run(width, x + (x_offset + *places * at.place_stride) * size, values, at.columns);
    } else if (is_plain) {
#pragma GCC unroll 2
      for (int64_t i = 0; i < at.columns; i++) move(width, x + (x_offset + places[i]) * size, values + i * size);
    } else {
      for (int64_t i = 0; i < at.columns; i++)
        move(width, x + (x_offset + i * at.x.step + places[i * at.places.step] * at.place_stride) * size,
             values + i * at.values.step * size);
    }
    x_offset += at.x.row_stride, places += at.places.row_stride, values += at.values.row_stride * size;
  }
}
