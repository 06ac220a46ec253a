/* A small write to a large variable, such as a row of a key-value cache, is made in place even though the run may yet
 * fail, stop or pause. The run keeps what each such write replaced, and puts it back unless it reaches its end. */
#ifndef TY_SESSION_JOURNAL_H
#define TY_SESSION_JOURNAL_H

#include "core/region.h"

typedef struct ty_journal {
  struct ty_journal_entry *entries;
  int size, count; /* of the plan's writes, and of those that have begun */
} ty_journal;

/* Whether a prepared kernel of the CPU's writes a small part of its first input. */
bool ty_journal_takes(const ty_launch *write);

/* Makes room for a run's next such write. */
ty_status ty_journal_add(ty_journal *journal, ty_region *memory, const ty_launch *write);
void ty_journal_free(ty_journal *journal);

/* With the variables locked: before the next write; after a slice that did not reach the end; and before the next. */
ty_status ty_journal_record(ty_journal *journal);
void ty_journal_undo(const ty_journal *journal, bool may_redo);
void ty_journal_redo(const ty_journal *journal);

#endif
