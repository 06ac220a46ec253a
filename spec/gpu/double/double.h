/* What the double of libcuda.so.1 offers to the doubles of CUDA's other libraries. Any thread may call these. */
#ifndef DOUBLE_H
#define DOUBLE_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

/* Reports a misuse of CUDA and ends the process with status 70. A result code could be ignored. */
_Noreturn void double_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Refuses, in the name of the calling function, unless a condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : double_refuse("%s needs %s", __func__, #condition))

/* Queues a function on a stream of the current context, or records it if the stream is capturing. It runs once
 * something waits for it, with device memory accessible, on a copy of the arguments that is made now. */
typedef void double_task(const void *arguments);
void double_enqueue(CUstream stream, double_task *task, const void *arguments, size_t size);

/* Whether a range lies within one live allocation of the current context's device. */
bool double_is_device_range(const void *start, size_t size);

/* clang-format off */
#define DOUBLE_COUNTERS(X) \
  X(launches) X(graph_launches) X(captures) X(waits) X(uploads) X(downloads) X(device_copies) X(allocations) \
  X(pinned_allocations) X(compilations) X(module_loads) X(cublas_calls) X(cudnn_calls)
/* clang-format on */

/* Calls so far, for specs to read. A launch that is recorded counts once, however often its graph is launched. */
#define DOUBLE_AS_COUNTER(name) _Atomic long name; /* NOLINT(bugprone-macro-parentheses) */
extern struct double_counts { DOUBLE_COUNTERS(DOUBLE_AS_COUNTER) } double_counts;

/* These start from the environment: see README.md. */
extern struct double_settings { long gpus, memory, blocks; } double_settings;

/* Lists what has been made and not destroyed, as in "2 streams, 1 events". The text lasts until the next call. */
const char *double_leaks(void);

#endif
