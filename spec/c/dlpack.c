/* The type codes here are those of DLPack's specification. */
#include "spec.h"

#include <dlpack/dlpack.h>

static void count_deletion(DLManagedTensor *managed) { count_call(managed->manager_ctx); }

static float grid[] = {0, 1, 2, 3, 4, 5, 6};

static DLManagedTensor managed_grid(int64_t *shape, int64_t *strides, uint64_t first, int *deletions) {
  return (DLManagedTensor){
      {grid, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, first * sizeof(float)}, deletions, count_deletion};
}

SPEC("a DLPack tensor comes in without a copy, at any offset and strides, and is deleted with its last view") {
  struct {
    int64_t strides[2];
    uint64_t first;
    double values[6];
  } cases[] = {{{3, 1}, 1, {1, 2, 3, 4, 5, 6}},
               {{1, 2}, 0, {0, 2, 4, 1, 3, 5}},
               {{-3, -1}, 6, {6, 5, 4, 3, 2, 1}},
               {{0, 2}, 1, {1, 3, 5, 1, 3, 5}}};
  for (int i = 0; i < LENGTH(cases); i++) {
    int deletions = 0;
    DLManagedTensor managed = managed_grid((int64_t[]){2, 3}, i ? cases[i].strides : NULL, cases[i].first, &deletions);
    ty_tensor *tensor;
    assert_ok(ty_tensor_from_dlpack(rt, &tensor, &managed, NULL));
    assert_ptr_equal(grid + cases[i].first, address_of(tensor));
    check_values(HERE, rt, tensor, cases[i].values, 6);
    OP("neg", DONATED(tensor));
    assert_int_equal(0, deletions);
    ty_tensor_release(tensor);
    assert_int_equal(1, deletions);
  }
  assert_memory_equal(((float[]){0, 1, 2, 3, 4, 5, 6}), grid, sizeof grid);
}

SPEC("an empty DLPack tensor may have no data") {
  int deletions = 0;
  DLManagedTensor managed = managed_grid((int64_t[]){0, 3}, (int64_t[]){3, 1}, 0, &deletions);
  managed.dl_tensor.data = NULL;
  ty_tensor *tensor;
  assert_ok(ty_tensor_from_dlpack(rt, &tensor, &managed, NULL));
  assert_shape("[0, 3]", tensor);
  ty_tensor_release(tensor);
  assert_int_equal(1, deletions);
}

SPEC("a DLPack tensor that Tycho cannot take is refused, and deleted") {
  int deletions = 0;
  ty_tensor *tensor;
#define assert_refusal(status, words, change)                                         \
  do {                                                                                \
    DLManagedTensor managed = managed_grid((int64_t[]){2, 3}, NULL, 0, &deletions);   \
    managed.dl_tensor.change;                                                         \
    assert_status(status, words, ty_tensor_from_dlpack(rt, &tensor, &managed, NULL)); \
    assert_int_equal(1, deletions--);                                                 \
  } while (0)
  assert_refusal(TY_UNIMPLEMENTED, "code 5", dtype.code = kDLComplex);
  assert_refusal(TY_UNIMPLEMENTED, "4 lanes", dtype.lanes = 4);
  assert_refusal(TY_UNIMPLEMENTED, "device type 7", device.device_type = kDLVulkan);
  assert_refusal(TY_INVALID_ARGUMENT, "rank is 9", ndim = 9);
  assert_refusal(TY_INVALID_ARGUMENT, "-2", shape[0] = -2);
  assert_refusal(TY_INVALID_ARGUMENT, "stride", strides = ((int64_t[]){INT64_MAX, 1}));
  assert_refusal(TY_INVALID_ARGUMENT, "aligned", byte_offset = 1);
  assert_refusal(TY_INVALID_ARGUMENT, "null", data = NULL);
}

SPEC("a tensor goes out as DLPack without a copy only if nothing else holds its buffer") {
  ty_tensor *shared = OP("transpose", SHAPED(FLOATS(1, 2, 3, 4, 5, 6), 2, 3)), *own;
  DLManagedTensor *managed;
  assert_ok(ty_tensor_to_dlpack(rt, &managed, ty_tensor_retain(shared), NULL));
  const DLTensor *out = &managed->dl_tensor;
  assert_true(out->ndim == 2 && out->device.device_type == kDLCPU && out->byte_offset == 0);
  assert_memory_equal(((int64_t[]){3, 2}), out->shape, 2 * sizeof(int64_t));
  assert_memory_equal(((int64_t[]){2, 1}), out->strides, 2 * sizeof(int64_t));
  assert_memory_equal(((float[]){1, 4, 2, 5, 3, 6}), out->data, 6 * sizeof(float));
  memset(out->data, 0, 6 * sizeof(float));
  managed->deleter(managed);
  assert_values(shared, 1, 4, 2, 5, 3, 6);

  assert_ok(ty_tensor_from_bytes(rt, &own, TY_FLOAT32, TY_SHAPE(7), grid, sizeof grid));
  const void *address = address_of(own);
  assert_ok(ty_tensor_to_dlpack(rt, &managed, own, NULL));
  assert_ptr_equal(address, managed->dl_tensor.data);
  managed->deleter(managed);
}

SPEC("every dtype has its DLPack type, and comes back as it went") {
  static const DLDataType types[] = {{2, 32, 1}, {2, 64, 1}, {2, 16, 1}, {4, 16, 1}, {0, 8, 1},  {0, 16, 1}, {0, 32, 1},
                                     {0, 64, 1}, {1, 8, 1},  {1, 16, 1}, {1, 32, 1}, {1, 64, 1}, {6, 8, 1}};
  assert_int_equal(TY_DTYPE_COUNT, LENGTH(types));
  for (ty_dtype dtype = 0; dtype < TY_DTYPE_COUNT; dtype++) {
    ty_tensor *x = AS(dtype, FLOATS(1, 0, 1)), *back;
    DLManagedTensor *managed;
    assert_ok(ty_tensor_to_dlpack(rt, &managed, ty_tensor_retain(x), NULL));
    assert_memory_equal(&types[dtype], &managed->dl_tensor.dtype, sizeof *types);
    assert_ok(ty_tensor_from_dlpack(rt, &back, managed, NULL));
    assert_same_bits(ty_scope_adopt(s, back), x);
  }
}

static ty_tensor *out_and_in(ty_scope *s) {
  ty_tensor *x = ty_tensor_retain(FLOATS(1, 2, 3)), *back = NULL;
  DLManagedTensor *managed;
  if (x && ty_scope_check(s, ty_tensor_to_dlpack(s->runtime, &managed, x, NULL)))
    ty_scope_check(s, ty_tensor_from_dlpack(s->runtime, &back, managed, NULL));
  else ty_tensor_release(x);
  return ty_scope_adopt(s, back);
}

SPEC("DLPack leaks nothing, whichever allocation fails") { fail_each_allocation(rt, s, out_and_in); }
