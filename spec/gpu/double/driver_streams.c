/* Streams, events and graphs. Work runs as late as CUDA allows: when the host waits for it, or for work that does. */
#include "driver.h"

#include <pthread.h>

typedef struct work {
  struct work *next;
  double_task *task;
  size_t size;
  max_align_t arguments[];
} work;

typedef struct queue {
  work *first, *last;
} queue;

/* A graph and an executable graph are alike. */
struct CUgraph_st {
  handle handle;
  queue recorded;
};

struct CUstream_st {
  handle handle;
  CUstream next;
  bool is_blocking;
  queue pending;
  long queued, started;
  CUgraph capture;
  CUstreamCaptureMode mode;
  pthread_t capturer;
};

/* The point in a stream after so many pieces of work. */
typedef struct mark {
  CUstream stream;
  long count;
} mark;

struct CUevent_st {
  handle handle;
  mark recorded;
};

static int global_captures;
static _Thread_local int own_strict_captures;

/* ---- Queues ---- */

static void append(queue *q, double_task *task, const void *arguments, size_t size) {
  work *w = zeroed(sizeof *w + size);
  w->task = task, w->size = size;
  if (size) memcpy(w->arguments, arguments, size);
  *(q->first ? &q->last->next : &q->first) = w;
  q->last = w;
}

static work *take(queue *q) {
  work *w = q->first;
  q->first = w->next;
  return w;
}

static void reach(const void *point) {
  const mark *m = point;
  while (m->stream && m->stream->started < m->count) {
    work *w = take(&m->stream->pending);
    m->stream->started++;
    w->task(w->arguments);
    free(w);
  }
}

static mark end_of(CUstream stream) { return (mark){stream, stream->queued}; }

static void wait_on_host(mark point) {
  if (!point.stream || point.stream->started >= point.count) return;
  expose_device_memory();
  reach(&point);
  hide_device_memory();
}

static void wait_on_stream(CUstream stream, mark point) {
  append(&stream->pending, reach, &point, sizeof point);
  stream->queued++;
}

/* The legacy stream and the blocking streams of its context wait for each other. */
static void order_with_legacy(CUstream stream) {
  CUcontext context = stream->handle.context;
  for (CUstream other = context->streams; other; other = other->next) {
    bool is_ordered =
        stream == context->legacy_stream ? other->is_blocking : stream->is_blocking && other == context->legacy_stream;
    if (is_ordered && other->capture) double_refuse("the legacy stream was used while a blocking stream captures");
    if (is_ordered && other->pending.first) wait_on_stream(stream, end_of(other));
  }
}

static void link_stream(CUcontext context, CUstream stream) {
  stream->handle.context = context;
  stream->next = context->streams;
  context->streams = stream;
}

static CUstream find_stream(CUstream stream, const char *caller) {
  CUcontext context = current_context(caller);
  if (stream && stream != CU_STREAM_LEGACY) {
    if (!is_live(stream, STREAM)) double_refuse("%s needs a live stream", caller);
    return stream;
  }
  if (!context->legacy_stream) link_stream(context, context->legacy_stream = zeroed(sizeof *stream));
  return context->legacy_stream;
}

void double_enqueue(CUstream stream, double_task *task, const void *arguments, size_t size) {
  ENTER_CONTEXT();
  stream = find_stream(stream, "queued work");
  if (stream->handle.context != context) double_refuse("work was queued on a stream of another context");
  if (!stream->capture) order_with_legacy(stream);
  append(stream->capture ? &stream->capture->recorded : &stream->pending, task, arguments, size);
  stream->queued += !stream->capture;
}

void finish_context(CUcontext context) {
  for (CUstream stream = context->streams; stream; stream = stream->next) wait_on_host(end_of(stream));
}

/* ---- Streams ---- */

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
  ENTER_CONTEXT();
  REQUIRE(Flags == CU_STREAM_DEFAULT || Flags == CU_STREAM_NON_BLOCKING);
  *phStream = new_handle(STREAM, context, sizeof **phStream);
  (*phStream)->is_blocking = Flags == CU_STREAM_DEFAULT;
  link_stream(context, *phStream);
  return CUDA_SUCCESS;
}

/* Its work stays queued. */
CUresult cuStreamDestroy(CUstream hStream) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hStream, STREAM) && !hStream->capture);
  retire(&hStream->handle);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
  ENTER_CONTEXT();
  CUstream stream = find_stream(hStream, __func__);
  REQUIRE(!stream->capture);
  require_no_strict_capture(__func__);
  if (stream == context->legacy_stream) order_with_legacy(stream);
  double_counts.waits++;
  wait_on_host(end_of(stream));
  return CUDA_SUCCESS;
}

/* ---- Events. The double does not model captures that fork, so it refuses any event in one. ---- */

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
  ENTER_CONTEXT();
  REQUIRE(!(Flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)));
  *phEvent = new_handle(EVENT, context, sizeof **phEvent);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hEvent, EVENT));
  retire(&hEvent->handle);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  ENTER_CONTEXT();
  CUstream stream = find_stream(hStream, __func__);
  REQUIRE(is_live(hEvent, EVENT) && hEvent->handle.context == stream->handle.context && !stream->capture);
  order_with_legacy(stream);
  hEvent->recorded = end_of(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
  ENTER_CONTEXT();
  CUstream stream = find_stream(hStream, __func__);
  REQUIRE(is_live(hEvent, EVENT) && Flags == CU_EVENT_WAIT_DEFAULT && !stream->capture);
  wait_on_stream(stream, hEvent->recorded);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hEvent, EVENT));
  require_no_strict_capture(__func__);
  double_counts.waits++;
  wait_on_host(hEvent->recorded);
  return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

void require_no_strict_capture(const char *caller) {
  if (global_captures || own_strict_captures)
    double_refuse("%s is forbidden during a capture that is not relaxed", caller);
}

static void count_capture(CUstreamCaptureMode mode, int change) {
  if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL) global_captures += change;
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) own_strict_captures += change;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hStream, STREAM) && !hStream->capture && mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  hStream->capture = new_handle(GRAPH, hStream->handle.context, sizeof *hStream->capture);
  hStream->mode = mode, hStream->capturer = pthread_self();
  count_capture(mode, 1);
  double_counts.captures++;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
  ENTER_CONTEXT();
  *captureStatus =
      find_stream(hStream, __func__)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hStream, STREAM) && hStream->capture);
  REQUIRE(hStream->mode == CU_STREAM_CAPTURE_MODE_RELAXED || pthread_equal(hStream->capturer, pthread_self()));
  count_capture(hStream->mode, -1);
  *phGraph = hStream->capture;
  hStream->capture = NULL;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hGraph, GRAPH) && hGraph->handle.context == context && flags == 0);
  CUgraph copy = new_handle(GRAPH_EXEC, context, sizeof *copy);
  for (const work *w = hGraph->recorded.first; w; w = w->next) append(&copy->recorded, w->task, w->arguments, w->size);
  *phGraphExec = (CUgraphExec)copy;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  ENTER_CONTEXT();
  CUgraph graph = (CUgraph)hGraphExec;
  REQUIRE(is_live(graph, GRAPH_EXEC) && graph->handle.context == context && !find_stream(hStream, __func__)->capture);
  for (const work *w = graph->recorded.first; w; w = w->next) double_enqueue(hStream, w->task, w->arguments, w->size);
  double_counts.graph_launches++;
  return CUDA_SUCCESS;
}

static CUresult destroy_graph(CUgraph graph, kind of) {
  ENTER_CONTEXT();
  REQUIRE(is_live(graph, of));
  while (graph->recorded.first) free(take(&graph->recorded));
  retire(&graph->handle);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) { return destroy_graph(hGraph, GRAPH); }

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) { return destroy_graph((CUgraph)hGraphExec, GRAPH_EXEC); }
