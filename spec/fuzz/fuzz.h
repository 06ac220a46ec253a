/* Fuzz targets. Each gives one input to a reader, and aborts if the reader breaks a promise. */
#ifndef FUZZ_H
#define FUZZ_H

#include "tycho.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* scripts/fuzz counts a larger request to the C library as a way round the cap. */
enum { MEMORY_CAP = 32 << 20 };

/* The runtime is new, capped, and has a deadline. */
typedef void fuzz_target(ty_runtime *rt, const char *name, const uint8_t *bytes, size_t size);
fuzz_target fuzz_tensors, fuzz_csv, fuzz_onnx, fuzz_in_lua;

void require(bool promise, const char *what);

/* Whether it succeeded. A failure must be a refusal with a message. */
bool accepted(ty_status status);

/* Protobuf's wire format. Each gives the end of what it wrote. */
uint8_t *put_varint(uint8_t *to, uint64_t value);
uint8_t *put_bytes(uint8_t *to, uint64_t field, const void *bytes, size_t size);

/* libFuzzer's interface. The environment's TYCHO_FUZZ names the target. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
