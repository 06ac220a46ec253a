/* IDX, the format of MNIST: two zero bytes, a type, a rank, 32-bit dimensions and the data, all big-endian. */
#include "formats/format.h"

static ty_dtype dtype_of(uint8_t code) {
  switch (code) {
  case 0x08: return TY_UINT8;
  case 0x09: return TY_INT8;
  case 0x0b: return TY_INT16;
  case 0x0c: return TY_INT32;
  case 0x0d: return TY_FLOAT32;
  case 0x0e: return TY_FLOAT64;
  default: return TY_NO_DTYPE;
  }
}

static ty_status scan_idx(ty_reader *reader, void *out) {
  uint8_t magic[4];
  TY_TRY(ty_read(reader, magic, sizeof magic, "the IDX header"));
  ty_stored stored = {.dtype = dtype_of(magic[2]), .is_big_endian = true};
  if (magic[0] || magic[1]) return TY_DAMAGED("not an IDX file: it does not start with two zero bytes");
  if (stored.dtype == TY_NO_DTYPE) return TY_DAMAGED("0x%02x is not an IDX element type", magic[2]);
  TY_TRY(ty_stored_set_rank(&stored, magic[3]));
  uint32_t dims[TY_MAX_RANK];
  TY_TRY(ty_read(reader, dims, magic[3] * sizeof *dims, "the shape"));
  for (int axis = 0; axis < stored.shape.rank; axis++) stored.shape.dims[axis] = __builtin_bswap32(dims[axis]);
  TY_TRY(ty_read_tensor(reader, out, &stored));
  return ty_read_end(reader);
}

static ty_status read_idx(ty_stream *stream, ty_loaded *loaded, const ty_file_options *options) {
  (void)options;
  return ty_scan_inflated(stream, scan_idx, (void *)&loaded->contents.tensor);
}

const ty_format ty_idx_format = {.name = "idx", .read = read_idx};
