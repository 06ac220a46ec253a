/* What is sorted: a key and the index that it came from. Items compare by both, so every sort is stable. Unless WIDE,
 * each fits in 32 bits, and no index has all of them set. */
#ifndef GPU_ITEM_H
#define GPU_ITEM_H

#if WIDE
typedef struct __attribute__((aligned(16))) item {
  uint64_t key, index;
} item;

FUNCTION item item_of(uint64_t key, int64_t index) {
  item made = {key, (uint64_t)index};
  return made;
}
FUNCTION uint64_t item_key(item x) { return x.key; }
FUNCTION int64_t item_index(item x) { return (int64_t)x.index; }
FUNCTION int precedes(item a, item b) { return a.key < b.key || (a.key == b.key && a.index < b.index); }
#else
typedef uint64_t item;

FUNCTION item item_of(uint64_t key, int64_t index) { return key << 32 | (uint32_t)index; }
FUNCTION uint64_t item_key(item x) { return x >> 32; }
FUNCTION int64_t item_index(item x) { return (uint32_t)x; }
FUNCTION int precedes(item a, item b) { return a < b; }
#endif

#define AFTER_EVERY_ITEM item_of(~0ULL, -1)

#endif
