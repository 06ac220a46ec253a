/* Compiled kernels on disk. A file is a checksum, the text that identifies it, and the code. It appears whole, by a
 * rename, and one that fails either check is compiled again and replaced. */
#include "gpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 20 };

/* False if there is nowhere to keep it. */
static bool find_path(char path[PATH_MAX], const char *identity) {
  const char *own = secure_getenv("TYCHO_CACHE"), *caches = secure_getenv("XDG_CACHE_HOME"),
             *home = secure_getenv("HOME");
  bool has_caches = caches && *caches;
  const char *root = own          ? own
                     : has_caches ? caches
                                  : home,
             *below = own          ? ""
                      : has_caches ? "/tycho"
                                   : "/.cache/tycho";
  return root && *root &&
         snprintf(path, PATH_MAX, "%s%s/cuda/%016" PRIx64, root, below,
                  ty_hash_bytes(TY_HASH_START, identity, strlen(identity))) < PATH_MAX;
}

static char *read_whole(ty_runtime *rt, const char *path, size_t *size) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return NULL;
  struct stat status;
  bool is_plausible = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= LARGEST_FILE;
  char *bytes = is_plausible ? ty_allocate(rt, (size_t)status.st_size) : NULL;
  ssize_t got = bytes ? read(file, bytes, (size_t)status.st_size) : 0;
  *size = got > 0 ? (size_t)got : 0;
  close(file);
  return bytes;
}

void *gpu_cache_load(ty_runtime *rt, const char *identity) {
  char path[PATH_MAX];
  uint64_t checksum;
  size_t size = 0, start = sizeof checksum + strlen(identity) + 1;
  char *bytes = find_path(path, identity) ? read_whole(rt, path, &size) : NULL;
  if (bytes && size > start && memcmp(bytes + sizeof checksum, identity, start - sizeof checksum) == 0) {
    checksum = ty_hash_bytes(TY_HASH_START, bytes + start, size - start);
    if (memcmp(bytes, &checksum, sizeof checksum) == 0) return memmove(bytes, bytes + start, size - start);
  }
  ty_free(bytes);
  return NULL;
}

/* The code is run, so only its owner may write there. */
static void make_folders(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, 0700);
    *slash = '/';
  }
}

void gpu_cache_store(const char *identity, const void *code, size_t size) {
  char path[PATH_MAX], draft[PATH_MAX + 8];
  if (!find_path(path, identity)) return;
  make_folders(path);
  snprintf(draft, sizeof draft, "%s.XXXXXX", path);
  int file = mkostemp(draft, O_CLOEXEC);
  if (file < 0) return;
  uint64_t checksum = ty_hash_bytes(TY_HASH_START, code, size);
  struct iovec parts[] = {{&checksum, sizeof checksum}, {(void *)identity, strlen(identity) + 1}, {(void *)code, size}};
  bool is_whole = writev(file, parts, 3) == (ssize_t)(parts[0].iov_len + parts[1].iov_len + size);
  if (close(file) != 0 || !is_whole || rename(draft, path) != 0) unlink(draft);
}
