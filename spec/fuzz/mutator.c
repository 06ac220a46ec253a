/* Mutations that leave an ONNX input well formed. A changed length breaks every message around it, so libFuzzer's own
 * seldom get past protobuf, and they seldom spell the integers that overflow. */
#include "fuzz.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room); /* replay.c has none */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, GROWTH = 64 };

static bool one_in(int count) { return random() % count == 0; }

static uint64_t awkward_integer(void) {
  static const int powers[] = {4, 8, 16, 20, 30, 31, 32, 40, 62, 63};
  if (one_in(2)) return (uint64_t)(random() % 13 - 3);
  uint64_t value = (UINT64_C(1) << powers[random() % LENGTH(powers)]) - one_in(2);
  return one_in(4) ? -value : value;
}

static bool take_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
  *value = 0;
  for (int shift = 0; *at < end && shift < 64; shift += 7) {
    *value |= (uint64_t)(**at & 127) << shift;
    if (*(*at)++ < 128) return true;
  }
  return false;
}

typedef struct field {
  const uint8_t *start, *contents, *end;
  uint64_t tag;
} field;

/* Favours long fields. False if the bytes are no message. */
static bool pick_field(field *picked, const uint8_t *at, const uint8_t *end) {
  long total = 0;
  while (at < end) {
    field f = {.start = at};
    uint64_t size = 0;
    if (!take_varint(&at, end, &f.tag) || f.tag >> 3 == 0) return false;
    int type = (int)(f.tag & 7);
    if (type == FIXED32 || type == FIXED64) size = type == FIXED32 ? 4 : 8;
    else if ((type != VARINT && type != DELIMITED) || !take_varint(&at, end, &size)) return false;
    if (type == VARINT) size = 0;
    if (size > (uint64_t)(end - at)) return false;
    f.contents = at, f.end = at += size;
    long weight = 20 + (size < 200 ? (long)size : 200);
    if (random() % (total += weight) < weight) *picked = f;
  }
  return total > 0;
}

/* Each writes at most 2 * size + GROWTH bytes, and gives their end. */
static uint8_t *mutate_message(uint8_t *to, const uint8_t *bytes, size_t size);

static uint8_t *mutate_field(uint8_t *to, field f) {
  size_t whole = (size_t)(f.end - f.start), size = (size_t)(f.end - f.contents);
  if (one_in(12)) return one_in(2) ? to : mempcpy(mempcpy(to, f.start, whole), f.start, whole);
  if ((f.tag & 7) == VARINT) return put_varint(put_varint(to, f.tag), awkward_integer());
  if ((f.tag & 7) != DELIMITED) {
    to = mempcpy(to, f.start, whole);
    LLVMFuzzerMutate(to - size, size, size);
    return to;
  }
  uint8_t *inner = malloc(2 * size + GROWTH);
  to = put_bytes(to, f.tag >> 3, inner, (size_t)(mutate_message(inner, f.contents, size) - inner));
  free(inner);
  return to;
}

static uint8_t *mutate_message(uint8_t *to, const uint8_t *bytes, size_t size) {
  field f = {bytes, bytes, bytes, 0};
  if (pick_field(&f, bytes, bytes + size)) {
    to = mutate_field(mempcpy(to, bytes, (size_t)(f.start - bytes)), f);
    return mempcpy(to, f.end, (size_t)(bytes + size - f.end));
  }
  uint64_t integer = awkward_integer();
  memcpy(to, bytes, size);
  if (!size || size % sizeof integer || one_in(3)) return to + LLVMFuzzerMutate(to, size, size + GROWTH / 2);
  memcpy(to + random() % (size / sizeof integer) * sizeof integer, &integer, sizeof integer);
  return to + size;
}

static uint8_t *mutate_description(uint8_t *to, const uint8_t *bytes, size_t size) {
  size_t start = 1 + random() % strnlen((const char *)bytes, size);
  while (start < size && !(isdigit(bytes[start]) && bytes[start - 1] == ' ')) start++;
  size_t end = start;
  while (end < size && isdigit(bytes[end])) end++;
  to = mempcpy(to, bytes, start);
  to += snprintf((char *)to, GROWTH, "%" PRId64, (int64_t)awkward_integer());
  return mempcpy(to, bytes + end, size - end);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
  const char *target = getenv("TYCHO_FUZZ");
  srandom(seed);
  if (!target || strcmp(target, "onnx") != 0 || !size || one_in(6)) return LLVMFuzzerMutate(bytes, size, room);
  uint8_t *mutant = malloc(2 * size + GROWTH);
  size_t length = (size_t)((bytes[0] == '#' ? mutate_description : mutate_message)(mutant, bytes, size) - mutant);
  if (length <= room) memcpy(bytes, mutant, size = length);
  free(mutant);
  return size;
}
