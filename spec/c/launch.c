/* A kernel driven by hand, as a plan drives it: prepared once and run many times. */
#include "spec.h"

static ty_layout layout_of(const ty_tensor *tensor) {
  const ty_layout *layout;
  assert_ok(ty_tensor_layout(tensor, &layout));
  return *layout;
}

static void *space(ty_scope *s, size_t size) { return (void *)address_of(VARIED((int64_t)(size / sizeof(float)) + 1)); }

/* The product from broadcasting and a sum, which share no code with the matmul kernel. */
static ty_tensor *plain_product(ty_scope *s, ty_tensor *a, ty_tensor *b) {
  return OP_WITH("sum", (OP("mul", OP_WITH("unsqueeze", (a), TY_INT("axes", 2)), b)), TY_INT("axes", 1));
}

typedef struct product {
  const ty_kernel *kernel;
  ty_launch launch;
  ty_layout slots[3];
  _Alignas(64) char state[TY_KERNEL_STATE_SIZE];
} product;

/* Prepares a times b with b constant, seeing no data, and then packs b. */
static void prepare_product(ty_scope *s, product *p, ty_tensor *a, ty_tensor *b) {
  ty_device *cpu = ty_device_at(s->runtime, 0);
  ty_call call = {s->runtime, ty_op_find(s->runtime, "matmul"), TY_IN(a, b), .output_count = 1};
  p->slots[0] = layout_of(a), p->slots[1] = layout_of(b);
  p->slots[0].data = p->slots[1].data = NULL;
  assert_ok(ty_infer(&call, &p->slots[2]));
  ty_layout_pack(&p->slots[2]);
  ty_launch_init(&p->launch, &call, cpu);
  p->launch.inputs = p->slots, p->launch.outputs = p->slots + 2, p->launch.state = p->state;
  p->launch.constant = 1U << 1;
  p->kernel = ty_device_kernel(cpu, call.op);
  assert_ok(p->kernel->prepare(&p->launch));
  assert_int_not_equal(0, p->launch.packed_size);
  p->launch.scratch = space(s, p->launch.scratch_size);
  p->launch.packed = space(s, p->launch.packed_size);
  p->slots[1].data = layout_of(b).data;
  assert_ok(p->kernel->pack(&p->launch));
  p->slots[1].data = NULL;
}

static void check_two_runs(ty_runtime *rt, ty_scope *s, int64_t rows, ty_tensor *b) {
  const int64_t *dims = ty_tensor_shape(b)->dims;
  ty_tensor *inputs[] = {VARIED(rows, dims[0]), OP("cos", VARIED(rows, dims[0]))};
  product p;
  prepare_product(s, &p, inputs[0], b);
  for (int run = 0; run < 2; run++) {
    ty_tensor *result = VARIED(rows, dims[1]);
    p.slots[0].data = layout_of(inputs[run]).data;
    p.slots[2].data = layout_of(result).data;
    long requests = host.requests;
    assert_ok(p.kernel->run(&p.launch));
    assert_int_equal(requests, host.requests);
    assert_close(result, plain_product(s, inputs[run], b));
  }
}

SPEC("matmul packs a constant operand once, then runs twice on other data without it and without allocating") {
  for (int threads = 1; threads <= 2; threads++) {
    CONFIGURE(threads, threads);
    check_two_runs(rt, s, 4, VARIED(16, 16));
    check_two_runs(rt, s, 1, VARIED(37, 53));
    check_two_runs(rt, s, 29, OP("transpose", VARIED(131, 700)));
  }
}

SPEC("S1: a long kernel polls for cancellation once it has begun") {
  product p;
  prepare_product(s, &p, VARIED(256, 256), VARIED(256, 256));
  p.slots[0].data = space(s, sizeof(float[256][256]));
  p.slots[2].data = space(s, sizeof(float[256][256]));
  ty_runtime_set_cancelled(rt, true);
  assert_status(TY_CANCELLED, "cancelled", p.kernel->run(&p.launch));
}
