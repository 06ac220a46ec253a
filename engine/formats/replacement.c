/* Atomic saves. The new file is written beside the old one, reaches the disk, and only then takes its name, so a
 * reader or a crash finds the old contents or the new and never a mixture. Where the system can, the draft has
 * no name until it is whole, so a killed process leaves nothing behind. */
#include "formats/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40, PERMISSIONS = 0777, FOR_ALL = 0666, FOR_OWNER = 0600 };

typedef struct path_text {
  char chars[PATH_MAX];
} path_text;

/* Gives `name` as seen from the folder that holds `path`. */
static ty_status beside(path_text *out, const char *path, const char *name) {
  const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
  path_text joined;
  int length = snprintf(joined.chars, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
  *out = joined;
  return length < PATH_MAX ? TY_OK : TY_INVALID("the path is too long");
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static ty_status follow_links(path_text *target, const char *path) {
  TY_TRY(beside(target, "", path));
  for (int links = 0; links < MOST_LINKS; links++) {
    path_text link;
    ssize_t length = readlink(target->chars, link.chars, PATH_MAX - 1);
    if (length < 0) return TY_OK;
    link.chars[length] = '\0';
    TY_TRY(beside(target, target->chars, link.chars));
  }
  errno = ELOOP;
  return ty_fail_errno();
}

/* Leaves about->st_mode zero if there is no file yet. */
static ty_status inspect(const char *target, struct stat *about) {
  about->st_mode = 0;
  if (stat(target, about) != 0) return errno == ENOENT ? TY_OK : ty_fail_errno();
  if (!S_ISREG(about->st_mode)) return TY_INVALID("not a regular file");
  return access(target, W_OK) == 0 ? TY_OK : ty_fail_errno();
}

typedef struct draft {
  int file;
  path_text path; /* empty while it has no name */
} draft;

static ty_text link_to(int file) {
  ty_text link;
  snprintf(link.chars, sizeof link.chars, "/proc/self/fd/%d", file);
  return link;
}

/* Makes the file, if there is none yet. Unlike mkstemp, this lets the umask decide its permissions. */
static ty_status name_draft(draft *d, const char *target, mode_t mode) {
  static atomic_uint drafts;
  path_text path;
  int result;
  do {
    char name[64];
    snprintf(name, sizeof name, ".tycho-%ld-%u.tmp", (long)getpid(), atomic_fetch_add(&drafts, 1));
    TY_TRY(beside(&path, target, name));
    if (d->file < 0) result = d->file = open(path.chars, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    else result = linkat(AT_FDCWD, link_to(d->file).chars, AT_FDCWD, path.chars, AT_SYMLINK_FOLLOW);
  } while (result < 0 && errno == EEXIST);
  if (result < 0) return ty_fail_errno();
  d->path = path;
  return TY_OK;
}

static ty_status create_draft(draft *d, const char *target, mode_t mode) {
  path_text folder;
  TY_TRY(beside(&folder, target, "."));
  d->file = open(folder.chars, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (d->file >= 0 && access(link_to(d->file).chars, F_OK) == 0) return TY_OK;
  if (d->file >= 0) close(d->file);
  d->file = -1;
  return name_draft(d, target, mode);
}

/* Not every user may give a file away, and not every file system has permissions; neither is a reason to lose a save.
 */
static void inherit_access(int file, const struct stat *old) {
  if (fchown(file, old->st_uid, old->st_gid) != 0) (void)!fchown(file, (uid_t)-1, old->st_gid);
  fchmod(file, old->st_mode & PERMISSIONS);
}

/* Makes the rename itself last. The save has happened by now, so this cannot fail it. */
static void sync_folder(const char *target) {
  path_text folder;
  int file = beside(&folder, target, ".") == TY_OK ? open(folder.chars, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return;
  fsync(file);
  close(file);
}

ty_status ty_replace_file(ty_runtime *rt, const char *path, ty_status (*write)(ty_stream *stream, const void *context),
                          const void *context) {
  path_text target;
  struct stat old;
  draft d = {0};
  TY_TRY(follow_links(&target, path));
  TY_TRY(inspect(target.chars, &old));
  TY_TRY(create_draft(&d, target.chars, old.st_mode ? FOR_OWNER : FOR_ALL));
  if (old.st_mode) inherit_access(d.file, &old);

  ty_status status = write(&(ty_stream){.rt = rt, .file = d.file}, context);
  if (status == TY_OK && fsync(d.file) != 0) status = ty_fail_errno();
  if (status == TY_OK && !d.path.chars[0]) status = name_draft(&d, target.chars, 0);
  if (close(d.file) != 0 && status == TY_OK) status = ty_fail_errno();
  if (status == TY_OK && rename(d.path.chars, target.chars) != 0) status = ty_fail_errno();
  if (status == TY_OK) sync_folder(target.chars);
  else if (d.path.chars[0]) unlink(d.path.chars);
  return status;
}

static ty_status write_span(ty_stream *stream, const void *context) {
  const ty_span *contents = context;
  return ty_stream_write(stream, contents->data, contents->size);
}

ty_status ty_save_bytes(ty_runtime *rt, const char *path, const void *bytes, size_t size) {
  TY_REQUIRE(rt && path && bytes);
  return ty_fail_within(ty_replace_file(rt, path, write_span, &(ty_span){(void *)bytes, size}), path);
}
