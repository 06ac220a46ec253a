/* What the files of conv2d and its transpose share. Either op is one or more passes, and a pass runs in one of two
 * ways: by planes, with pixels in the lanes, or by pixels, with output channels in the lanes. */
#ifndef TY_CPU_CONV_H
#define TY_CPU_CONV_H

#include "cpu/finish.h"
#include "cpu/parts.h"

enum { TY_CONV_X, TY_CONV_WEIGHT, TY_CONV_BIAS };

/* How a pass uses the weight and fills the result along one axis. */
typedef struct ty_placing {
  int64_t first_tap, tap_step, first_result, result_step;
} ty_placing;

typedef struct ty_by_planes {
  ty_stage stage;
  int64_t depth;
  size_t strip_offset;
} ty_by_planes;

typedef enum ty_pixel_method {
  TY_DENSE,
  TY_TAP_BY_TAP, /* for a transpose with a steady weight */
  TY_DEPTHWISE,
  TY_UNSTAGED_DEPTHWISE,
  TY_WINOGRAD
} ty_pixel_method;

typedef struct ty_by_pixels {
  ty_pixel_method method;
  ty_parts parts;       /* for Winograd's method its results are patches of 2x2 */
  int64_t panel, chunk; /* a tile has `panel` output channels, and `chunk` input channels */
  bool reads_in_place;  /* or else each part is staged */
  bool writes_in_place; /* or else tiles write to the worker's own space, to be copied */
  size_t pixels_offset, bias_offset, weights_offset, places_offset, results_offset, spread_offset, products_offset;
} ty_by_pixels;

typedef struct ty_conv_pass {
  const ty_launch *launch;
  ty_stage_axis y, x;
  ty_placing down, along;
  int64_t groups, inputs, outputs;     /* channels are counted within a group */
  int64_t input_stride, output_stride; /* in the weight */

  /* Set by the way that it runs. A task has `block` output channels. */
  int64_t block, blocks, tasks;
  size_t workers_offset, worker_size, scratch_size;
  union {
    ty_by_planes planes;
    ty_by_pixels pixels;
  };
} ty_conv_pass;

typedef struct ty_conv_state {
  ty_window_axis window[2];
  bool is_by_pixels;
  ty_finish_plan finish;
  ty_conv_pass first_pass; /* without its launch */
} ty_conv_state;

static inline bool ty_conv_is_transposed(const ty_launch *launch) { return launch->op->input_count > TY_CONV_BIAS + 1; }

static inline int64_t ty_conv_taps(const ty_conv_pass *pass) { return pass->y.taps * pass->x.taps; }
static inline int64_t ty_conv_channels(const ty_conv_pass *pass) { return pass->groups * pass->outputs; }

/* Where a tap of the pass is, among those of one channel of the weight. */
int64_t ty_conv_tap_place(const ty_conv_pass *pass, int64_t tap);

/* Runs what is left of any epilogue on some channels of a part of the result. */
void ty_conv_finish(const ty_launch *launch, ty_part part, int64_t first_channel, int64_t channels, ty_poller *poller);

/* ---- conv_planes.c and conv_pixels.c. A cost is the time of a planned pass over that of its arithmetic alone. ---- */

/* How many products take as long as moving an element: within its row, or to another order. */
enum { TY_COPIED = 3, TY_SHUFFLED = 11 };

void ty_planes_plan(ty_conv_pass *pass);
double ty_planes_cost(const ty_conv_pass *pass);
ty_status ty_planes_run(const ty_conv_pass *pass);

bool ty_pixels_suit(const ty_conv_pass *pass);
void ty_pixels_plan(ty_conv_pass *pass);
double ty_pixels_cost(const ty_conv_pass *pass);
ty_status ty_pixels_run(const ty_conv_pass *pass);

/* A worker at one part of a pass by pixels. */
typedef struct ty_conv_work {
  const ty_conv_pass *pass;
  const ty_typed_loops *loops;
  char *own; /* its scratch space, which starts with what is staged */
  ty_poller *poller;
  ty_bounds bounds; /* if they are the whole finish, and the method's loop takes them */
  ty_part part;
} ty_conv_work;

/* ---- conv_panels.c ---- */

/* Gives the panel from that output channel a row for each tap of some input channels. */
void ty_panel_fill(const ty_conv_work *work, char *to, int64_t output, int64_t first_input, int64_t inputs);

/* A steady weight is packed whole, in that many bytes. */
size_t ty_panels_size(const ty_conv_pass *pass);
ty_status ty_panels_pack(const ty_conv_pass *pass);
char *ty_packed_panel(const ty_conv_pass *pass, int64_t output);

/* ---- depthwise.c and winograd.c, two methods of those by pixels ---- */

/* For a pass that is depthwise. */
bool ty_depthwise_suits(const ty_conv_pass *pass);
void ty_depthwise_plan(ty_conv_pass *pass);
void ty_depthwise_multiply(const ty_conv_work *work, void *out);

bool ty_winograd_suits(const ty_conv_pass *pass);
void ty_winograd_plan(ty_conv_pass *pass);

/* Lists the steps of a chunk, and then the offsets of the patches. */
void ty_winograd_list(const ty_conv_pass *pass, int64_t *offsets);
void ty_winograd_spread(const ty_conv_work *work);

/* Gives the results that a tile is set up for. */
void ty_winograd_multiply(const ty_conv_work *work, const ty_pixel_tile *panel);

/* The results of a part of patches. */
ty_part ty_winograd_results(const ty_conv_pass *pass, ty_part patches);

#endif
