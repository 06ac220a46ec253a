/* Light float ops in a row as one AVX2 loop. A loop for each op spends most of its time storing values and loading them
 * again; here they stay in registers. The results are those of the loops to the bit, and a stretch that cannot be had
 * here simply runs on them. */
#include "cpu/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The function takes the table in rdi and the size in rsi, and counts bytes in rcx. The first few addresses have
 * registers of their own, and the rest take turns in rax. Two vector registers are kept for use within an op. */
enum { SPARE = 15, OTHER_SPARE = 14, ALLOCATABLE = 0x3fff, NONE = -1, LONGEST_CALL = 128, MOST_HOISTED = 7 };

enum { RAX = 0, RDX = 2, R8 = 8 };
static const uint8_t address_registers[] = {RDX, R8, R8 + 1, R8 + 2, R8 + 3};

enum { PREFETCH_DISTANCE = 4096, STREAMING_SIZE = 1 << 20 };

enum opcode {
  LOAD = 0x10,
  STORE = 0x11,
  STORE_PAST_CACHE = 0x2b,
  SQRT = 0x51,
  AND = 0x54,
  XOR = 0x57,
  ADD = 0x58,
  MUL = 0x59,
  SUB = 0x5c,
  MIN = 0x5d,
  DIV = 0x5e,
  MAX = 0x5f,
  COMPARE = 0xc2
};
enum predicate { UNORDERED = 3, NOT_AT_MOST = 6 };

typedef struct assembler {
  uint8_t bytes[TY_NATIVE_PAGE];
  int size;
  bool is_double;
  bool streams;        /* over more than the nearer caches hold */
  bool bypasses_cache; /* with its outputs */
  unsigned free_registers;
  uint32_t hoisted; /* the scalar inputs that are loaded before the loop */
  int8_t register_of[TY_MAX_VALUES];
  uint8_t address_of[TY_MAX_VALUES]; /* the register, or RAX */
} assembler;

#define EMIT(a, ...) emit(a, TY_LIST(const uint8_t, __VA_ARGS__))

static void emit(assembler *a, const uint8_t *bytes, int count) {
  memcpy(a->bytes + a->size, bytes, (size_t)count);
  a->size += count;
}

static void emit_word(assembler *a, int32_t word) { emit(a, (const uint8_t *)&word, sizeof word); }

/* The three-byte VEX prefix for 256 bits, and the opcode. */
static void emit_vex(assembler *a, int map, bool has_66_prefix, int opcode, int reg, int first, int rm) {
  EMIT(a, 0xc4, (uint8_t)((reg < 8) << 7 | 1 << 6 | (rm < 8) << 5 | map),
       (uint8_t)((~first & 15) << 3 | 1 << 2 | has_66_prefix), (uint8_t)opcode);
}

static void on_registers(assembler *a, int map, bool has_66_prefix, int opcode, int out, int first, int second) {
  emit_vex(a, map, has_66_prefix, opcode, out, first, second);
  EMIT(a, (uint8_t)(0xc0 | (out & 7) << 3 | (second & 7)));
}

static void arithmetic(assembler *a, enum opcode opcode, int out, int first, int second) {
  on_registers(a, 1, a->is_double, opcode, out, first, second);
}

static void compare(assembler *a, enum predicate predicate, int out, int first, int second) {
  arithmetic(a, COMPARE, out, first, second);
  EMIT(a, (uint8_t)predicate);
}

static void load_address(assembler *a, int reg, int value) {
  EMIT(a, (uint8_t)(0x48 | (reg >= R8) << 2), 0x8b, (uint8_t)(0x87 | (reg & 7) << 3)); /* mov reg, [rdi + offset] */
  emit_word(a, value * (int)sizeof(void *));
}

static void access_value(assembler *a, enum opcode opcode, int reg, int value, bool is_scalar) {
  int base = a->address_of[value];
  if (base == RAX) load_address(a, RAX, value);
  if (is_scalar) {
    emit_vex(a, 2, true, 0x18 + a->is_double, reg, 0, RAX); /* broadcast [rax] */
    EMIT(a, (uint8_t)((reg & 7) << 3));
    return;
  }
  uint8_t place = (uint8_t)(0x08 | (base & 7)); /* [base + rcx] */
  emit_vex(a, 1, false, opcode, reg, 0, base);
  EMIT(a, (uint8_t)((reg & 7) << 3 | 4), place);
  if (!a->streams || opcode == STORE_PAST_CACHE) return;
  EMIT(a, (uint8_t)(0x40 | (base >= R8)), 0x0f, 0x18, 0x8c, place); /* prefetcht0 */
  emit_word(a, PREFETCH_DISTANCE);
}

enum direction { RIGHT = 2, LEFT = 6 };

static void shift_into_spare(assembler *a, int x, enum direction direction, int bits) {
  on_registers(a, 1, true, 0x72 + a->is_double, direction, SPARE, x);
  EMIT(a, (uint8_t)bits);
}

/* Sets SPARE to the sign bit, or to all the others. */
static void sign_mask(assembler *a, bool is_inverted) {
  on_registers(a, 1, true, 0x76, SPARE, SPARE, SPARE); /* all ones */
  shift_into_spare(a, SPARE, is_inverted ? RIGHT : LEFT, is_inverted ? 1 : a->is_double ? 63 : 31);
}

/* Below NEARLY_SUBNORMAL all of the exponent's bits are 0 but the last three. */
static void fade(assembler *a, int out, int x, int y) {
  shift_into_spare(a, x, LEFT, 1);
  shift_into_spare(a, SPARE, RIGHT, a->is_double ? 56 : 27);
  if (a->is_double) on_registers(a, 1, true, 0x70, SPARE, 0, SPARE), EMIT(a, 0xa0); /* into both halves */
  on_registers(a, 2, true, 0x0a, SPARE, x, SPARE);                                  /* x where that is not 0 */
  arithmetic(a, MUL, out, SPARE, y);
}

/* The instruction gives y if either is NaN, so only a NaN in x is left to keep. */
static void extreme(assembler *a, enum opcode opcode, int out, int x, int y) {
  arithmetic(a, opcode, SPARE, x, y);
  compare(a, UNORDERED, OTHER_SPARE, x, x);
  on_registers(a, 3, true, 0x4a + a->is_double, out, SPARE, x); /* blend */
  EMIT(a, OTHER_SPARE << 4);
}

/* False for an op that is not light. `out` may be x or y. */
static bool emit_op(assembler *a, int element, int out, int x, int y) {
  switch (element) {
  case TY_ELEMENT_add: arithmetic(a, ADD, out, x, y); break;
  case TY_ELEMENT_sub: arithmetic(a, SUB, out, x, y); break;
  case TY_ELEMENT_mul: arithmetic(a, MUL, out, x, y); break;
  case TY_ELEMENT_div: arithmetic(a, DIV, out, x, y); break;
  case TY_ELEMENT_sqrt: arithmetic(a, SQRT, out, 0, x); break;
  case TY_ELEMENT_minimum: extreme(a, MIN, out, x, y); break;
  case TY_ELEMENT_maximum: extreme(a, MAX, out, x, y); break;
  case TY_ELEMENT_fade: fade(a, out, x, y); break;
  case TY_ELEMENT_neg: sign_mask(a, false), arithmetic(a, XOR, out, x, SPARE); break;
  case TY_ELEMENT_abs: sign_mask(a, true), arithmetic(a, AND, out, x, SPARE); break;
  case TY_ELEMENT_relu: arithmetic(a, XOR, SPARE, SPARE, SPARE), arithmetic(a, MAX, out, SPARE, x); break;
  case TY_ELEMENT_relu_gradient:
    arithmetic(a, XOR, SPARE, SPARE, SPARE);
    compare(a, NOT_AT_MOST, SPARE, x, SPARE);
    arithmetic(a, AND, out, SPARE, y);
    break;
  default: return false;
  }
  return true;
}

static int take_register(assembler *a, int value) {
  if (!a->free_registers) return NONE;
  a->register_of[value] = (int8_t)__builtin_ctz(a->free_registers);
  a->free_registers &= a->free_registers - 1;
  return a->register_of[value];
}

static void release_register(assembler *a, int value) {
  if (a->register_of[value] != NONE) a->free_registers |= 1U << a->register_of[value];
  a->register_of[value] = NONE;
}

/* A scalar that the program made is in a block, which an earlier turn of the loop may have written over. */
static bool can_join(const ty_code *code, int index, ty_dtype dtype, const bool *is_scalar) {
  const ty_loop_call *call = &code->instructions[index];
  for (int k = 0; k < call->arity; k++)
    if (is_scalar[call->operands[k]] && call->operands[k] >= code->input_count) return false;
  return call->loop && call->dtype == dtype && ty_is_float(dtype) && (call->output >= 0 || call->block >= 0) &&
         !is_scalar[code->input_count + index];
}

static bool emit_call(assembler *a, const ty_code *code, int index, int end, const bool *is_scalar) {
  const ty_loop_call *call = &code->instructions[index];
  int value = code->input_count + index, operands[3] = {0};
  if (a->size > TY_NATIVE_PAGE - 2 * LONGEST_CALL) return false;
  for (int k = 0; k < call->arity; k++) {
    int operand = call->operands[k];
    bool is_loaded = a->register_of[operand] != NONE;
    if ((operands[k] = is_loaded ? a->register_of[operand] : take_register(a, operand)) == NONE) return false;
    if (!is_loaded) access_value(a, LOAD, operands[k], operand, is_scalar[operand]);
  }
  for (int k = 0; k < call->arity; k++)
    if (code->last_use[call->operands[k]] == index && !ty_has_bit(a->hoisted, call->operands[k]))
      release_register(a, call->operands[k]);
  int out = take_register(a, value);
  if (out == NONE || !emit_op(a, call->element, out, operands[0], operands[call->arity > 1])) return false;
  if (call->output >= 0 || code->last_use[value] >= end)
    access_value(a, a->bypasses_cache ? STORE_PAST_CACHE : STORE, out, value, false);
  if (code->last_use[value] <= index) release_register(a, value);
  return true;
}

static void hoist_scalars(assembler *a, const ty_code *code, int first, int end, const bool *is_scalar) {
  a->hoisted = 0;
  for (const ty_loop_call *call = &code->instructions[first]; call < &code->instructions[end]; call++) {
    for (int k = 0; k < call->arity && __builtin_popcount(a->hoisted) < MOST_HOISTED; k++) {
      int value = call->operands[k];
      if (value >= code->input_count || !is_scalar[value] || ty_has_bit(a->hoisted, value)) continue;
      access_value(a, LOAD, take_register(a, value), value, true);
      a->hoisted |= 1U << value;
    }
  }
}

static void hoist_addresses(assembler *a, const ty_code *code, int first, int end, const bool *is_scalar) {
  int used = 0;
  for (int value = 0; value < code->input_count + end && used < TY_LENGTH(address_registers); value++) {
    int index = value - code->input_count;
    bool is_read = index < 0 && !is_scalar[value] && code->last_use[value] >= first;
    if (is_read || (index >= first && code->instructions[index].output >= 0))
      load_address(a, a->address_of[value] = address_registers[used++], value);
  }
}

/* Assembles the calls from `first` up to `end`, and gives the index of the first that it could not. */
static int assemble(assembler *a, const ty_code *code, int first, int end, const bool *is_scalar) {
  ty_dtype dtype = code->instructions[first].dtype;
  a->size = 0, a->is_double = dtype == TY_FLOAT64, a->free_registers = ALLOCATABLE;
  memset(a->register_of, NONE, sizeof a->register_of);
  EMIT(a, 0xf3, 0x0f, 0x1e, 0xfa, 0x31, 0xc9); /* endbr64; xor ecx, ecx */
  memset(a->address_of, RAX, sizeof a->address_of);
  hoist_scalars(a, code, first, end, is_scalar);
  hoist_addresses(a, code, first, end, is_scalar);
  int top = a->size;
  for (int index = first; index < end; index++)
    if (!can_join(code, index, dtype, is_scalar) || !emit_call(a, code, index, end, is_scalar)) return index;
  EMIT(a, 0x48, 0x83, 0xc1, TY_NATIVE_BYTES, 0x48, 0x39, 0xf1, 0x0f, 0x82); /* add rcx; cmp rcx, rsi; jb top */
  emit_word(a, top - a->size - 4);
  EMIT(a, 0xc5, 0xf8, 0x77, 0xc3); /* vzeroupper; ret */
  return end;
}

/* Null if the system refuses executable memory. */
static void *new_page(const assembler *a) {
  void *page = mmap(NULL, TY_NATIVE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return NULL;
  memcpy(page, a->bytes, (size_t)a->size);
  if (mprotect(page, TY_NATIVE_PAGE, PROT_READ | PROT_EXEC) == 0) return page;
  munmap(page, TY_NATIVE_PAGE);
  return NULL;
}

/* Null also if the device has its fill. */
static ty_native_loop *install(ty_native_pages *pages, const assembler *a) {
  uint64_t hash = ty_hash_bytes(TY_HASH_START, a->bytes, (size_t)a->size);
  void *page = NULL;
  pthread_mutex_lock(&pages->lock);
  for (int i = 0; i < pages->count && !page; i++)
    if (pages->hashes[i] == hash && memcmp(pages->pages[i], a->bytes, (size_t)a->size) == 0) page = pages->pages[i];
  if (!page && pages->count < TY_MAX_NATIVE_LOOPS && (page = new_page(a))) {
    pages->hashes[pages->count] = hash;
    pages->pages[pages->count++] = page;
  }
  pthread_mutex_unlock(&pages->lock);
  return (ty_native_loop *)page;
}

/* What one core can use, or 0. sysconf adds up a processor's separate caches. */
static size_t last_cache_size(void) {
  char kilobytes[32] = "";
  FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index3/size", "re");
  if (file && !fgets(kilobytes, sizeof kilobytes, file)) kilobytes[0] = 0;
  if (file) fclose(file);
  return strtoul(kilobytes, NULL, 10) << 10;
}

/* A store to a line that is not in cache first reads it, and pushes out the inputs. Threads share the way to memory, so
 * together they gain only where much less fits. */
static bool outgrows_cache(const ty_launch *launch) {
  size_t size = 0, cache = last_cache_size();
  for (int slot = 0; slot < launch->input_count; slot++) size += ty_layout_size(&launch->inputs[slot]);
  for (int slot = 0; slot < launch->output_count; slot++) size += ty_layout_size(&launch->outputs[slot]);
  return cache && size >= (launch->threads > 1 ? 2 : 1) * cache;
}

void ty_add_native_loops(const ty_launch *launch, ty_program_state *st) {
  ty_native_pages *pages = &((ty_cpu *)launch->device)->native;
  ty_code *code = &st->code;
  if (!pages->is_enabled || !launch->runs_often || !launch->may_allocate_outside) return;
  bool is_scalar[TY_MAX_VALUES] = {0};
  for (int slot = 0; slot < code->input_count; slot++)
    is_scalar[slot] = st->gathered[slot] < 0 && st->walk.strides[slot][0] == 0;
  for (int i = 0; i < code->count; i++) {
    is_scalar[code->input_count + i] = true;
    for (int k = 0; k < code->instructions[i].arity; k++)
      is_scalar[code->input_count + i] &= is_scalar[code->instructions[i].operands[k]];
  }
  assembler a;
  a.streams = ty_layout_size(launch->outputs) > STREAMING_SIZE;
  a.bypasses_cache = a.streams && outgrows_cache(launch);
  if (a.bypasses_cache && assemble(&a, code, 0, code->count, is_scalar) == code->count)
    st->past_cache = install(pages, &a);
  a.bypasses_cache = false;
  for (int first = 0, end; first < code->count; first = (int)ty_max(end, first + 1)) {
    end = assemble(&a, code, first, code->count, is_scalar);
    if (end - first < 2 || assemble(&a, code, first, end, is_scalar) != end) continue;
    code->instructions[first].native = install(pages, &a);
    code->instructions[first].native_end = (uint8_t)end;
  }
}

void ty_native_pages_free(ty_native_pages *pages) {
  while (pages->count) munmap(pages->pages[--pages->count], TY_NATIVE_PAGE);
  pthread_mutex_destroy(&pages->lock);
}
