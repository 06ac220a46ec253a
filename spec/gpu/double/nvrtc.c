/* The double of NVRTC, which compiles kernels for the host with TinyCC. */
#include "double.h"
#include "image.h"

#include <libtcc.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEEPEST_INCLUDE = 16 };

/* builtins.h and what it includes, from scripts/embed. */
extern const char *const double_file_names[], *const double_file_texts[];
extern const int double_file_count;

typedef struct files {
  int count;
  const char *const *names, *const *texts;
} files;

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier) */
  char *source, log[4096];
  image *code;
};

static const char *find_header(files known, const char *name) {
  for (int i = 0; i < known.count; i++)
    if (strcmp(known.names[i], name) == 0) return known.texts[i];
  return NULL;
}

/* TinyCC reads headers only from disk, so each is written in place of its #include. */
static void expand(FILE *out, files known, const char *name, const char *text, int depth) {
  REQUIRE(depth < DEEPEST_INCLUDE);
  fprintf(out, "#line 1 \"%s\"\n", name);
  for (int line = 1; *text; line++) {
    char included[128];
    size_t length = strcspn(text, "\n");
    bool includes =
        strncmp(text, "#include", strlen("#include")) == 0 && sscanf(text, "#include \"%127[^\"]", included) == 1;
    const char *header = includes ? find_header(known, included) : NULL;
    if (header) {
      expand(out, known, included, header, depth + 1);
      fprintf(out, "#line %d \"%s\"", line + 1, name);
    } else {
      fwrite(text, 1, length, out);
    }
    fputc('\n', out);
    text += length + (text[length] == '\n');
  }
}

/* No real version is 0. The minor one follows the builtins, so that a cache never holds code made with others. */
nvrtcResult nvrtcVersion(int *major, int *minor) {
  uLong checksum = 0;
  for (int i = 0; i < double_file_count; i++)
    checksum = crc32(checksum, (const Bytef *)double_file_texts[i], (uInt)strlen(double_file_texts[i]));
  *major = 0, *minor = (int)(checksum >> 1);
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR unknown";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name, int numHeaders,
                               const char *const *headers, const char *const *includeNames) {
  REQUIRE(prog && src && numHeaders >= 0 && (numHeaders == 0 || (headers && includeNames)));
  *prog = calloc(1, sizeof **prog);
  REQUIRE(*prog);
  size_t size;
  FILE *out = open_memstream(&(*prog)->source, &size);
  files own = {double_file_count, double_file_names, double_file_texts};
  expand(out, own, "builtins.h", find_header(own, "builtins.h"), 0);
  expand(out, (files){numHeaders, includeNames, headers}, name ? name : "default_program", src, 0);
  fputs("__attribute__((section(\".shared\"))) char shared_end = 0;\n", out);
  fclose(out);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
  REQUIRE(prog && *prog);
  free((*prog)->source);
  free((*prog)->code);
  free(*prog);
  *prog = NULL;
  return NVRTC_SUCCESS;
}

static void add_to_log(void *program, const char *message) {
  char *log = ((nvrtcProgram)program)->log;
  snprintf(log + strlen(log), sizeof((nvrtcProgram)program)->log - strlen(log), "%s\n", message);
}

static image *write_image(TCCState *compiler) {
  char path[32];
  int file = memfd_create("object", MFD_CLOEXEC);
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  REQUIRE(tcc_output_file(compiler, path) == 0);
  uint32_t size = (uint32_t)lseek(file, 0, SEEK_END);
  image *code = malloc(sizeof *code + size);
  REQUIRE(code);
  *code = (image){IMAGE_MAGIC, size, ~size, 0};
  REQUIRE(pread(file, code->object, size, 0) == size);
  code->checksum = image_checksum(code);
  close(file);
  return code;
}

/* Only a real architecture gives a cubin. The real NVRTC, which the specs also run, judges the other options. */
nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  bool names_the_architecture = false;
  for (int i = 0; i < numOptions; i++) names_the_architecture |= strcmp(options[i], "--gpu-architecture=sm_90") == 0;
  REQUIRE(prog && !prog->code && names_the_architecture);
  double_counts.compilations++;
  pthread_mutex_lock(&lock);
  TCCState *compiler = tcc_new();
  tcc_set_error_func(compiler, prog, add_to_log);
  tcc_set_options(compiler, "-nostdinc -nostdlib");
  tcc_set_output_type(compiler, TCC_OUTPUT_OBJ);
  if (tcc_compile_string(compiler, prog->source) == 0 && !strstr(prog->log, "implicit declaration"))
    prog->code = write_image(compiler);
  tcc_delete(compiler);
  pthread_mutex_unlock(&lock);
  return prog->code ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
  *logSizeRet = strlen(prog->log) + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
  memcpy(log, prog->log, strlen(prog->log) + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
  REQUIRE(prog && prog->code);
  *cubinSizeRet = sizeof *prog->code + prog->code->size;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
  REQUIRE(prog && prog->code);
  memcpy(cubin, prog->code, sizeof *prog->code + prog->code->size);
  return NVRTC_SUCCESS;
}
