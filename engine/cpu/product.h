#ifndef TY_CPU_PRODUCT_H
#define TY_CPU_PRODUCT_H

#include "cpu/finish.h"

/* Strides count elements. */
typedef struct ty_matrix {
  char *data;
  ty_dtype dtype;
  int64_t row_stride, step;
} ty_matrix;

static inline ty_matrix ty_matrix_from(ty_matrix matrix, int64_t row, int64_t column) {
  matrix.data += (row * matrix.row_stride + column * matrix.step) * ty_width(matrix.dtype);
  return matrix;
}

static inline ty_matrix ty_transposed(ty_matrix m) { return (ty_matrix){m.data, m.dtype, m.step, m.row_stride}; }

/* c = a b, where a has `rows` rows of `depth` and c's rows are contiguous. */
typedef struct ty_product {
  ty_matrix a, b, c;
  int64_t rows, columns, depth;
  ty_finish finish;
} ty_product;

/* The finish of the part of the result from that row and column on. */
static inline ty_finish ty_finish_from(const ty_product *p, int64_t row, int64_t column) {
  ty_finish finish = p->finish;
  int64_t width = ty_width(p->c.dtype);
  if (finish.bias) finish.bias = (const char *)finish.bias + column * width;
  if (finish.addend) finish.addend = (const char *)finish.addend + (row * p->c.row_stride + column) * width;
  return finish;
}

/* Keeps only some of the columns. */
static inline void ty_keep_columns(ty_product *p, int64_t first, int64_t count) {
  p->columns = count;
  if (first == 0) return;
  p->finish = ty_finish_from(p, 0, first);
  p->b = ty_matrix_from(p->b, 0, first), p->c = ty_matrix_from(p->c, 0, first);
}

typedef enum ty_method {
  TY_PACKED_TILE,
  TY_STREAMING_TILE,    /* b is read where it lies: it is small, or there are too few rows to repay packing */
  TY_DOT_PRODUCTS,      /* the same when b's columns are what is contiguous */
  TY_TRANSPOSED_TILE,   /* for such a b and more rows: a is what is packed, and the result is transposed back */
  TY_TRANSPOSED_STREAM, /* the same way round for few columns, where a is streamed because its columns are contiguous */
  TY_PREPACKED_TILE,
  TY_SHORT_DOTS, /* these two take a run of small products at once */
  TY_NARROW_ROWS,
  TY_BLAS
} ty_method;

static inline bool ty_transposes(ty_method method) {
  return method == TY_TRANSPOSED_TILE || method == TY_TRANSPOSED_STREAM;
}

enum { TY_FEW_ROWS = 4 * TY_TILE_ROWS }; /* the most that may be better off without packing */

/* ---- product.c ---- */

typedef struct ty_workspace_plan {
  size_t size, group_offset, result_offset;
} ty_workspace_plan;

/* What one thread multiplies with. */
typedef struct ty_workspace {
  const ty_loops *loops;
  ty_dtype dtype;
  int64_t panel;     /* the tile's columns */
  ty_poller *poller; /* once it has stopped, products end early */
  char *panels, *group, *result;
} ty_workspace;

static inline int64_t ty_panel_of(const ty_launch *launch, ty_dtype dtype) {
  return TY_TILE_VECTORS * ty_loops_of(launch)->typed[dtype].lanes;
}

static inline ty_workspace ty_workspace_at(const ty_launch *launch, ty_dtype dtype, const ty_workspace_plan *plan,
                                           char *memory, ty_poller *poller) {
  ty_workspace w = {ty_loops_of(launch), dtype, ty_panel_of(launch, dtype), poller, .panels = memory};
  if (memory) w.group = memory + plan->group_offset, w.result = memory + plan->result_offset;
  return w;
}

/* One of the first three. */
ty_method ty_choose_method(const ty_product *p, int64_t panel);

/* How many columns of b make a block that stays in the second cache. */
int64_t ty_packed_columns(const ty_product *p);

/* Room for this product or a smaller one, with that many columns packed at once. */
void ty_plan_workspace(ty_workspace_plan *plan, const ty_product *p, int64_t packed_columns);

/* For the transposed methods: how many rows of a make such a block, and room for a product of that size. */
int64_t ty_packed_rows(const ty_product *p);
void ty_plan_transposed(ty_workspace_plan *plan, const ty_product *p, ty_method method, int64_t panel);

/* The depth is at least 1. */
void ty_multiply(const ty_workspace *w, const ty_product *p, ty_method method);

/* Whether ty_multiply_prepacked takes each panel through all the rows, which are then best not more than this. */
enum { TY_PANEL_ROWS = 22 * TY_TILE_ROWS };
bool ty_goes_by_panels(const ty_product *p, int64_t all_columns);

/* Packs all of b once, and multiplies by some of its `all_columns` from there. */
void ty_pack_whole(const ty_workspace *w, char *panels, const ty_product *p);
void ty_multiply_prepacked(const ty_workspace *w, const ty_product *p, const char *panels, int64_t all_columns);

/* For the matrix that starts at that element of the result. */
static inline ty_finish ty_finish_at(const ty_launch *launch, const ty_finish_plan *plan, int64_t first) {
  return (ty_finish){plan->bias_slot ? launch->inputs[plan->bias_slot].data : NULL,
                     plan->addend_slot ? ty_element_at(&launch->inputs[plan->addend_slot], first) : NULL,
                     plan->rectifies};
}

/* For a method other than the tile, once it has written the result. */
void ty_finish_apart(const ty_workspace *w, const ty_product *p);

/* ---- blas.c ---- */

/* Whether this build has CBLAS, and it takes these dtypes, strides and sizes. */
bool ty_blas_takes(const ty_product *product);
void ty_blas_multiply(const ty_product *product, ty_poller *poller);

#endif
