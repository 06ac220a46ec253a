/* What a plan is good for: the request, the feeds' dtypes, shapes and devices, the order of the large ones, and the
 * settings that planning looks at. Every run compares one, so that is inline. */
#ifndef TY_SESSION_KEY_H
#define TY_SESSION_KEY_H

#include "core/region.h"
#include "core/runtime.h"
#include "core/tensor.h"

typedef struct ty_feed_key {
  const ty_device *home;
  ty_layout layout; /* its data never counts, and its strides only if it keeps its order */
  bool is_large, keeps_order;
} ty_feed_key;

typedef struct ty_plan_key {
  int settings;
  ty_request request;
  ty_feed_key *feeds;
} ty_plan_key;

/* Whether a plan reads a feed of known shape where it lies, though that is not in row-major order. */
bool ty_feed_keeps_order(const ty_tensor *value);
bool ty_feed_has_order(const ty_feed_key *feed, const ty_tensor *value);

ty_status ty_key_make(ty_plan_key *key, ty_region *memory, int settings, const ty_request *request,
                      ty_tensor *const *values);

/* A null stop stands for the one in force. */
static inline int ty_key_settings(const ty_runtime *rt, const ty_stop *stop) {
  int threads = rt->hosts_threads * TY_MAX_THREADS + rt->threads;
  int settings = 8 * threads + 4 * rt->forwarding + 2 * (rt->heap->limit != 0);
  return settings + ty_stop_is_expected(stop ? stop : ty_stop_of(rt));
}

static inline bool ty_key_matches(const ty_plan_key *key, int settings, const ty_request *request,
                                  ty_tensor *const *values) {
  const ty_request *own = &key->request;
  if (key->settings != settings || own->feed_count != request->feed_count || own->fetch_count != request->fetch_count ||
      own->target_count != request->target_count)
    return false;
  for (int i = 0; i < own->feed_count; i++) {
    const ty_feed_key *feed = &key->feeds[i];
    if (own->feeds[i] != request->feeds[i] || feed->home != ty_tensor_home(values[i]) ||
        feed->layout.dtype != values[i]->layout.dtype ||
        !ty_shape_equal(&feed->layout.shape, &values[i]->layout.shape) ||
        (feed->is_large && !ty_feed_has_order(feed, values[i])))
      return false;
  }
  for (int i = 0; i < own->fetch_count; i++)
    if (own->fetches[i] != request->fetches[i]) return false;
  for (int i = 0; i < own->target_count; i++)
    if (own->targets[i] != request->targets[i]) return false;
  return true;
}

#endif
