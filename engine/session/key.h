/* What a plan is good for: the request, the feeds' dtypes, shapes and devices, and the settings that planning looks at.
 * Every run compares one, so that is inline. */
#ifndef TY_SESSION_KEY_H
#define TY_SESSION_KEY_H

#include "core/region.h"
#include "core/runtime.h"
#include "core/tensor.h"

typedef struct ty_feed_key {
  const ty_device *home;
  ty_dtype dtype;
  ty_shape shape;
} ty_feed_key;

typedef struct ty_plan_key {
  int settings;
  ty_request request;
  ty_feed_key *feeds;
} ty_plan_key;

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
        feed->dtype != values[i]->layout.dtype || !ty_shape_equal(&feed->shape, &values[i]->layout.shape))
      return false;
  }
  for (int i = 0; i < own->fetch_count; i++)
    if (own->fetches[i] != request->fetches[i]) return false;
  for (int i = 0; i < own->target_count; i++)
    if (own->targets[i] != request->targets[i]) return false;
  return true;
}

static inline ty_status ty_key_make(ty_plan_key *key, ty_region *memory, int settings, const ty_request *request,
                                    ty_tensor *const *values) {
  *key = (ty_plan_key){settings, *request, NULL};
  ty_request *own = &key->request;
  TY_TRY(ty_region_copy(memory, &own->feeds, own->feeds, (size_t)own->feed_count * sizeof(ty_tensor *)));
  TY_TRY(ty_region_copy(memory, &own->fetches, own->fetches, (size_t)own->fetch_count * sizeof(ty_tensor *)));
  TY_TRY(ty_region_copy(memory, &own->targets, own->targets, (size_t)own->target_count * sizeof(ty_node *)));
  TY_TAKE(memory, key->feeds, own->feed_count);
  for (int i = 0; i < own->feed_count; i++)
    key->feeds[i] = (ty_feed_key){ty_tensor_home(values[i]), values[i]->layout.dtype, values[i]->layout.shape};
  return TY_OK;
}

#endif
