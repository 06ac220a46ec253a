/* Modules and launches. A module is the host's code, from the double of NVRTC, or a real cubin, whose kernels are
 * looked up and checked but never run. */
#include "driver.h"
#include "image.h"

#include <elf.h>
#include <fcntl.h>
#include <libtcc.h>
#include <stdio.h>
#include <unistd.h>

enum { LARGEST_PARAMS = 4096, LONGEST_NAME = 128 };

struct CUmod_st {
  handle handle;
  TCCState *program;
  char *cubin;
};

struct CUfunc_st {
  handle handle;
  CUmodule module;
  kernel code;
  size_t params_size;
  unsigned most_threads;
  char name[LONGEST_NAME];
};

/* ---- The host's code ---- */

static bool is_whole_image(const image *code) {
  return strncmp(code->magic, IMAGE_MAGIC, sizeof code->magic) == 0 && code->size == ~code->inverted_size &&
         code->checksum == image_checksum(code);
}

static TCCState *link_image(const image *code) {
  char path[] = P_tmpdir "/double_XXXXXX.o"; /* TinyCC goes by the suffix */
  int file = mkostemps(path, strlen(".o"), O_CLOEXEC);
  REQUIRE(write(file, code->object, code->size) == code->size);
  TCCState *program = tcc_new();
  tcc_set_options(program, "-nostdlib");
  tcc_set_output_type(program, TCC_OUTPUT_MEMORY);
  for (const struct builtin *b = builtins; b->name; b++) tcc_add_symbol(program, b->name, b->address);
  REQUIRE(tcc_add_file(program, path) == 0 &&
          tcc_relocate(program, TCC_RELOCATE_AUTO) == 0); /* NOLINT(performance-no-int-to-ptr) */
  close(file);
  unlink(path);
  return program;
}

/* builtins.h makes these symbols. */
static bool find_in_program(CUfunction f) {
  char symbol[LONGEST_NAME + 16];
  TCCState *program = f->module->program;
  snprintf(symbol, sizeof symbol, "kernel_%s", f->name);
  const struct {
    void (*entry)(const void *params);
    int params_size, most_threads;
  } *found = tcc_get_symbol(program, symbol);
  if (!found) return false;
  f->code =
      (kernel){f->name, found->entry, tcc_get_symbol(program, "shared_start"), tcc_get_symbol(program, "shared_end")};
  f->params_size = (size_t)found->params_size, f->most_threads = (unsigned)found->most_threads;
  return true;
}

/* ---- Real cubins ---- */

static bool is_cubin(const Elf64_Ehdr *elf) {
  return strncmp((const char *)elf, ELFMAG, SELFMAG) == 0 && elf->e_machine == EM_CUDA;
}

/* The table of sections follows their contents. */
static char *copy_cubin(const Elf64_Ehdr *elf) {
  size_t size = elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr);
  return memcpy(zeroed(size), elf, size);
}

/* A kernel has a section of attributes. Each is a format, a tag and 16 bits: its value, or the size of what follows. */
static bool find_in_cubin(CUfunction f) {
  enum { SIZED_FORMAT = 4, PARAMS_SIZE_TAG = 0x19 };
  char wanted[LONGEST_NAME + 16];
  snprintf(wanted, sizeof wanted, ".nv.info.%s", f->name);
  const char *cubin = f->module->cubin;
  const Elf64_Ehdr *elf = (const Elf64_Ehdr *)cubin;
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(cubin + elf->e_shoff);
  for (const Elf64_Shdr *section = sections; section < sections + elf->e_shnum; section++) {
    if (strcmp(cubin + sections[elf->e_shstrndx].sh_offset + section->sh_name, wanted) != 0) continue;
    for (size_t at = 0; at < section->sh_size; at += 4) {
      const uint8_t *attribute = (const uint8_t *)cubin + section->sh_offset + at;
      size_t value = attribute[2] | (size_t)attribute[3] << 8;
      if (attribute[1] == PARAMS_SIZE_TAG) f->params_size = value;
      if (attribute[0] == SIZED_FORMAT) at += value;
    }
    f->most_threads = MOST_THREADS;
    return true;
  }
  return false;
}

/* ---- Modules ---- */

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ENTER_CONTEXT();
  if (!is_cubin(image) && !is_whole_image(image)) return CUDA_ERROR_INVALID_IMAGE;
  if (context->memory_used >= (size_t)double_settings.memory) return CUDA_ERROR_OUT_OF_MEMORY;
  *module = new_handle(MODULE, context, sizeof **module);
  if (is_cubin(image)) (*module)->cubin = copy_cubin(image);
  else (*module)->program = link_image(image);
  double_counts.module_loads++;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hmod, MODULE) && hmod->handle.context == context);
  if (hmod->program) tcc_delete(hmod->program);
  free(hmod->cubin);
  retire(&hmod->handle);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
  ENTER_CONTEXT();
  REQUIRE(is_live(hmod, MODULE) && hmod->handle.context == context && strlen(name) < LONGEST_NAME);
  CUfunction f = new_handle(FUNCTION, context, sizeof *f);
  f->module = hmod;
  snprintf(f->name, sizeof f->name, "%s", name);
  if (!(hmod->cubin ? find_in_cubin(f) : find_in_program(f))) return CUDA_ERROR_NOT_FOUND;
  *hfunc = f;
  return CUDA_SUCCESS;
}

/* ---- Launches ---- */

typedef struct launch {
  CUfunction function;
  unsigned blocks, threads;
  char *words[LARGEST_PARAMS / sizeof(char *)];
} launch;

static void run_launch(const void *arguments) {
  const launch *l = arguments;
  CUfunction f = l->function;
  if (!f->module->handle.is_live) double_refuse("the module of kernel %s was unloaded before it ran", f->name);
  if (f->code.entry) run_grid(&f->code, l->words, l->blocks, l->threads);
}

static const void *packed_params(CUfunction f, void **extra) {
  const void *params = NULL;
  size_t size = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) { /* NOLINTBEGIN(performance-no-int-to-ptr) */
    REQUIRE(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) params = extra[1];
    else size = *(const size_t *)extra[1];
  } /* NOLINTEND(performance-no-int-to-ptr) */
  if (size != f->params_size)
    double_refuse("kernel %s takes %zu bytes of parameters, not %zu", f->name, f->params_size, size);
  return params;
}

/* An address that the device could not reach gets a high bit, so it faults if it is used, and only then. */
static void spoil_addresses(launch *l, CUcontext context) {
  for (size_t i = 0; i < l->function->params_size / sizeof *l->words; i++)
    if (is_out_of_reach(context, l->words[i])) l->words[i] += (ptrdiff_t)1 << 62;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
  ENTER_CONTEXT();
  REQUIRE(is_live(f, FUNCTION) && f->module->handle.is_live && f->handle.context == context);
  REQUIRE(gridDimX >= 1 && gridDimX <= INT32_MAX && gridDimY == 1 && gridDimZ == 1);
  REQUIRE(blockDimX >= 1 && blockDimX <= f->most_threads && blockDimY == 1 && blockDimZ == 1);
  REQUIRE(sharedMemBytes == 0 && f->params_size <= LARGEST_PARAMS && !kernelParams != !extra);
  const void *params = extra ? packed_params(f, extra) : *kernelParams;
  REQUIRE(params);
  launch l = {f, gridDimX, blockDimX, {0}};
  memcpy(l.words, params, f->params_size);
  spoil_addresses(&l, context);
  double_counts.launches++;
  double_enqueue(hStream, run_launch, &l, offsetof(launch, words) + f->params_size);
  return CUDA_SUCCESS;
}
