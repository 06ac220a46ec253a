/* What the files about graphs, sessions and compiled functions share. */
#ifndef TY_LUA_GRAPHS_H
#define TY_LUA_GRAPHS_H

#include "binding.h"

extern const ty_box_kind ty_lua_graph_kind, ty_lua_request_kind;

int ty_lua_push_node_property(lua_State *L, ty_node *node, const ty_tensor *tensor, const char *name);

/* What a session is asked again and again. */
typedef struct ty_lua_request {
  ty_session *session;
  ty_request request;
} ty_lua_request;

/* Runs it, and fills the empty handles that are at the top of the stack. */
ty_status ty_lua_run_request(ty_frame *f, const ty_lua_request *r, ty_tensor *const *values,
                             const ty_run_options *options);

/* The value of a tensor of the graph being built, which may depend on no placeholder. */
ty_status ty_lua_evaluate(ty_frame *f, ty_tensor **tensor);

#endif
