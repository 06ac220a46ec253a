/* Questions about the tapes that are recording on the calling thread. */
#ifndef TY_EAGER_TAPE_H
#define TY_EAGER_TAPE_H

#include <stdbool.h>

bool ty_has_open_tape(void);

/* Whether one of them watches that tensor or variable, or saw it computed from one that it watches. */
bool ty_is_tracked(const void *source);

#endif
