/* Doubly linked rings. An empty one is a head that points to itself. */
#ifndef TY_LUA_RING_H
#define TY_LUA_RING_H

#include <stdbool.h>

typedef struct ty_link {
  struct ty_link *previous, *next;
} ty_link;

static inline void ty_link_insert(ty_link *ring, ty_link *link) {
  *link = (ty_link){ring, ring->next};
  ring->next->previous = link;
  ring->next = link;
}

static inline void ty_link_remove(ty_link link) {
  link.previous->next = link.next, link.next->previous = link.previous;
}

static inline bool ty_ring_is_empty(const ty_link *ring) { return ring->next == ring; }

#endif
