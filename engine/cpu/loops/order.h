/* Sort keys: signed integers as wide as the elements, and in their order. NaN has the greatest, and the zeros tie. */

#define MOST_KEY ((scalar_mask)(UINT64_MAX >> (65 - 8 * sizeof(scalar))))

/* Turns an element's bits into its key, and back. */
INLINE scalar_mask recoded(scalar_mask bits) {
  return (scalar_mask)(bits ^ (IS_FLOAT ? bits >> (8 * sizeof bits - 1) & MOST_KEY : IS_SIGNED ? 0 : ~MOST_KEY));
}

INLINE ty_sort_item item_at(const scalar *x, int64_t index, bool reversed) {
  scalar value = x[index] + 0; /* which leaves one zero */
  scalar_mask bits;
  memcpy(&bits, &value, sizeof bits);
  return (ty_sort_item){(int64_t)(is_nan(value) ? MOST_KEY : recoded(bits)) ^ -(int64_t)reversed, index};
}

static int64_t sort_keys(ty_sort_item *items, const void *row, int64_t first, int64_t end, bool reversed,
                         int64_t last_key) {
  const scalar *x = row;
  if (last_key >= MOST_KEY) {
    for (int64_t i = first; i < end; i++) items[i - first] = item_at(x, i, reversed);
    return end - first;
  }
  scalar_mask bits = recoded((scalar_mask)(reversed ? ~last_key : last_key));
  scalar bound;
  memcpy(&bound, &bits, sizeof bound);
  int64_t count = 0, i = first;
  for (; i + LANES <= end; i += LANES) {
    mask is_beyond = reversed ? load(x + i) < K(bound) : load(x + i) > K(bound);
    for (uint64_t left = byte_bits(~is_beyond) & FIRST_BYTES; left; left &= left - 1)
      count += (items[count] = item_at(x, i + first_lane(left), reversed)).key <= last_key;
  }
  for (; i < end; i++) count += (items[count] = item_at(x, i, reversed)).key <= last_key;
  return count;
}
