/* Tensors and the buffers under them. A tensor never changes once another part of the program can see it. */
#ifndef TY_CORE_TENSOR_H
#define TY_CORE_TENSOR_H

#include "core/device.h"
#include "core/shape.h"

struct ty_tensor {
  ty_layout layout;
  ty_buffer *buffer; /* null for a symbolic tensor */
  atomic_int references;
  bool is_number; /* made by ty_tensor_from_number */
};

/* What a tensor with no buffer is the first member of. */
typedef struct ty_symbolic {
  ty_tensor tensor;
  ty_ints known;
  ty_object *owner; /* if not null, is counted in the tensor's place */
  void *meaning;    /* its node in a graph, or its value in a plan */
  int index, id;    /* among its node's outputs, and among its graph's tensors */
  ty_device *home;
} ty_symbolic;

static inline ty_symbolic *ty_as_symbolic(const ty_tensor *tensor) { return (ty_symbolic *)tensor; }

struct ty_buffer {
  ty_tensor first; /* room for the tensor that it is made for, so that an op's result is one allocation */
  atomic_int references;
  int size_class; /* negative if it is never cached */
  ty_device *device;
  void *data;
  size_t size, capacity;
  ty_buffer *next_cached;
  size_t touched; /* how many of its bytes are known to have pages */

  /* Caller memory. */
  bool is_wrapped;
  bool is_lent, is_writable; /* to a variable; and for it to write */
  atomic_bool is_revoked;
  void (*release)(void *context);
  void *context; /* on a custom device, the payload */
  int wrappings; /* how many custom tensors deep that is: 0 for a pointer */
};

/* ---- buffer.c ---- */

ty_status ty_buffer_new(ty_device *device, ty_buffer **out, size_t size);

/* Where a stop is expected, makes the system give a large new buffer its pages, in order and polling. A kernel that
 * scatters its writes could otherwise wait for hundreds of them between two polls. */
ty_status ty_buffer_touch(ty_buffer *buffer, const ty_stop *stop);

/* Does not call `release` on failure. */
ty_status ty_buffer_wrap(ty_device *device, ty_buffer **out, void *data, size_t size, void (*release)(void *),
                         void *context);
void ty_buffer_revoke(ty_buffer *buffer);
void ty_buffer_release(ty_buffer *buffer);

/* Caches or frees a buffer that no one holds. */
void ty_buffer_return(ty_buffer *buffer);

/* Counts a buffer's passing from an input to a result. */
void ty_buffer_note_forwarded(ty_buffer *buffer);

/* ---- custom_tensor.c and device_life.c ---- */

void ty_custom_release(ty_buffer *buffer);

/* Whether a buffer that no one holds has been put aside for ty_custom_collect. */
bool ty_custom_defer(ty_buffer *buffer);

/* ---- tensor.c ---- */

/* Checks a dtype and a shape, and gives them row-major strides. */
ty_status ty_packed_layout(ty_layout *layout, ty_dtype dtype, const ty_shape *shape);

/* The tensor that a new buffer was made for. */
ty_tensor *ty_first_tensor(ty_buffer *buffer, const ty_layout *layout);

/* A tensor on a new buffer. The layout must be dense, with a checked shape. */
ty_status ty_tensor_allocate(ty_device *device, ty_tensor **out, const ty_layout *layout);

/* A tensor of any layout on memory that stays the caller's. */
ty_status ty_tensor_lend(ty_device *device, ty_tensor **out, const ty_layout *layout);

/* A row-major one. Does not call `release` on failure. */
ty_status ty_tensor_adopt_memory(ty_device *device, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                                 ty_span memory, void (*release)(void *), void *context);

/* Another tensor on the buffer of `source`. */
ty_status ty_tensor_view(ty_tensor **out, const ty_tensor *source, const ty_layout *layout);

/* Whether the engine may write the buffer and only this reference can read it. */
bool ty_tensor_is_sole_holder(const ty_tensor *tensor);

/* Whether the host can read its data. */
bool ty_tensor_is_readable(const ty_tensor *tensor);

/* The value of a one-element tensor, if the host can read it. */
bool ty_tensor_known_number(const ty_tensor *tensor, ty_number *out);

/* Reads up to 2 * TY_MAX_RANK integers from host memory. */
void ty_layout_read_ints(const ty_layout *layout, ty_ints *out);

#endif
