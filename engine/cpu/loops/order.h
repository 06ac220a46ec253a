/* Sort keys. They use only as many bits as the element has, so a radix sort can skip the rest. */

INLINE uint64_t key_of(scalar x) {
  uint64_t sign = (uint64_t)1 << (8 * sizeof x - 1), all = sign | (sign - 1);
  if (is_nan(x)) return all;
  scalar_mask bits;
  x = x == 0 ? 0 : x; /* the two zeros tie */
  memcpy(&bits, &x, sizeof bits);
  return ((uint64_t)bits ^ (IS_FLOAT && bits < 0 ? all : IS_SIGNED ? sign : 0)) & all;
}

static void sort_keys(ty_sort_item *items, const void *x, int64_t first, int64_t count, bool reversed) {
  uint64_t flip = reversed ? UINT64_MAX : 0;
  for (int64_t i = 0; i < count; i++)
    items[i] = (ty_sort_item){key_of(((const scalar *)x)[first + i]) ^ flip, first + i};
}
