#include "session/key.h"

/* A smaller feed is quick to copy, which saves a plan for each of its orders. */
enum { LARGE_FEED = 16 << 10 };

static bool is_large(const ty_tensor *value) { return ty_layout_size(&value->layout) >= LARGE_FEED; }

bool ty_feed_keeps_order(const ty_tensor *value) {
  return ty_tensor_is_readable(value) && !ty_layout_is_packed(&value->layout) && is_large(value) &&
         ty_layout_is_dense(&value->layout);
}

TY_OUTLINED bool ty_feed_has_order(const ty_feed_key *feed, const ty_tensor *value) {
  return ty_feed_keeps_order(value) ? feed->keeps_order && ty_layout_same_strides(&feed->layout, &value->layout)
                                    : !feed->keeps_order;
}

ty_status ty_key_make(ty_plan_key *key, ty_region *memory, int settings, const ty_request *request,
                      ty_tensor *const *values) {
  *key = (ty_plan_key){settings, *request, NULL};
  ty_request *own = &key->request;
  TY_TRY(ty_region_copy(memory, &own->feeds, own->feeds, (size_t)own->feed_count * sizeof(ty_tensor *)));
  TY_TRY(ty_region_copy(memory, &own->fetches, own->fetches, (size_t)own->fetch_count * sizeof(ty_tensor *)));
  TY_TRY(ty_region_copy(memory, &own->targets, own->targets, (size_t)own->target_count * sizeof(ty_node *)));
  TY_TAKE(memory, key->feeds, own->feed_count);
  for (int i = 0; i < own->feed_count; i++)
    key->feeds[i] = (ty_feed_key){ty_tensor_home(values[i]), values[i]->layout, is_large(values[i]),
                                  ty_feed_keeps_order(values[i])};
  return TY_OK;
}
