/* Both sides of each write are kept in one buffer, which a run has from its start. */
#include "session/journal.h"

#include "core/runtime.h"
#include "core/tensor.h"
#include "cpu/kernels.h"
#include "ops/rules.h"

enum { POSITIONS = 1 };         /* of put and put_add */
enum { START = 2, LENGTH = 3 }; /* of update_slice */
enum { MOST_PARTS = 4096, SMALL_SHARE = 4 };

typedef enum side { BEFORE, AFTER } side;

/* A write changes parts of one shape: a slice's window, or what lies at each position of a put. */
typedef struct ty_journal_entry {
  const ty_launch *write;
  ty_layout part;
  int64_t *offsets; /* of the parts in the variable, in elements */
  int count;
  ty_buffer *contents; /* the parts before the write, and then after it */
} ty_journal_entry;

static bool writes_window(const ty_launch *write) { return ty_launch_is(write, "update_slice"); }

/* Positions are read here as a plain list. */
static bool writes_positions(const ty_launch *write) {
  return (ty_launch_is(write, "put") || ty_launch_is(write, "put_add")) && write->inputs[POSITIONS].dtype == TY_INT64 &&
         ty_layout_is_dense(&write->inputs[POSITIONS]);
}

static int64_t most_parts(const ty_launch *write) {
  return writes_window(write) ? 1 : ty_count(&write->inputs[POSITIONS].shape);
}

bool ty_journal_takes(const ty_launch *write) {
  return (writes_window(write) || writes_positions(write)) && most_parts(write) <= MOST_PARTS &&
         write->in_place_work <= ty_count(&write->outputs->shape) / SMALL_SHARE;
}

ty_status ty_journal_add(ty_journal *journal, ty_region *memory, const ty_launch *write) {
  ty_journal_entry entry = {.write = write};
  size_t size = (size_t)(write->in_place_work * ty_width(write->outputs->dtype));
  TY_TRY(ty_reserve(memory->runtime, &journal->entries, (size_t)journal->size + 1, sizeof entry));
  TY_TAKE(memory, entry.offsets, most_parts(write));
  TY_TRY(ty_buffer_new(ty_runtime_cpu(memory->runtime), &entry.contents, 2 * size));
  journal->entries[journal->size++] = entry;
  return TY_OK;
}

void ty_journal_free(ty_journal *journal) {
  for (int i = 0; i < journal->size; i++) ty_buffer_release(journal->entries[i].contents);
  ty_free(journal->entries);
}

static void find_window(ty_journal_entry *entry, const ty_launch *launch) {
  ty_slice_window(launch->op, launch->attrs, &launch->inputs[START], &launch->inputs[LENGTH], &entry->part);
  entry->offsets[entry->count++] =
      ((char *)entry->part.data - (char *)launch->outputs->data) / ty_width(entry->part.dtype);
}

/* A position that is out of range has no part, since the kernel will refuse it. */
static void find_positions(ty_journal_entry *entry, const ty_launch *launch) {
  int axis = ty_axis(TY_ATTR(launch, "axis").integer, entry->part.shape.rank);
  int64_t length = entry->part.shape.dims[axis], origin = TY_ATTR(launch, "origin").integer;
  bool from_end = TY_ATTR(launch, "from_end").integer;
  const int64_t *positions = launch->inputs[POSITIONS].data;
  entry->part.shape.dims[axis] = 1;
  for (int64_t i = 0; i < most_parts(entry->write); i++) {
    int64_t place = ty_place(positions[i], length, origin, from_end);
    if (place >= 0) entry->offsets[entry->count++] = place * entry->part.strides[axis];
  }
}

static ty_status copy_parts(const ty_journal_entry *entry, const ty_launch *launch, side side, bool to_variable) {
  ty_layout part = entry->part, kept = entry->part;
  ty_layout_pack(&kept);
  kept.data = (char *)entry->contents->data + side * (entry->contents->size / 2);
  ty_poller poller = {.stop = launch->stop};
  for (int i = 0; i < entry->count && !ty_poll(&poller, 100 + (double)ty_count(&part.shape)); i++) {
    part.data = ty_element_at(launch->outputs, entry->offsets[i]);
    TY_TRY(to_variable ? ty_cpu_copy(launch, &part, &kept) : ty_cpu_copy(launch, &kept, &part));
    kept.data = ty_element_at(&kept, ty_count(&part.shape));
  }
  return ty_poller_status(&poller);
}

TY_OUTLINED ty_status ty_journal_record(ty_journal *journal) {
  ty_journal_entry *entry = &journal->entries[journal->count];
  entry->part = *entry->write->outputs, entry->count = 0;
  (writes_window(entry->write) ? find_window : find_positions)(entry, entry->write);
  TY_TRY(copy_parts(entry, entry->write, BEFORE, false));
  journal->count++;
  return TY_OK;
}

/* With no stop a copy cannot fail. */
static void copy_all_parts(const ty_journal_entry *entry, side side, bool to_variable) {
  ty_launch launch = *entry->write;
  launch.stop = NULL;
  copy_parts(entry, &launch, side, to_variable);
}

TY_OUTLINED void ty_journal_undo(const ty_journal *journal, bool may_redo) {
  for (int i = journal->count - 1; i >= 0; i--) {
    if (may_redo) copy_all_parts(&journal->entries[i], AFTER, false);
    copy_all_parts(&journal->entries[i], BEFORE, true);
  }
}

TY_OUTLINED void ty_journal_redo(const ty_journal *journal) {
  for (int i = 0; i < journal->count; i++) copy_all_parts(&journal->entries[i], AFTER, true);
}
