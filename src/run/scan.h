/* Finds outputs that a backend has left unwritten. */
#ifndef DEPUTY_RUN_SCAN_H
#define DEPUTY_RUN_SCAN_H

#include <deputy/types.h>

/* Marks an output in a few places before a run. If a mark is still there afterwards the output was
 * not written: for certain if it has MARK_BYTES or more, and otherwise perhaps. */
#define MARK_BYTES 8
void scan_mark(void *data, size_t bytes, uint64_t mark);
bool scan_is_marked(const void *data, size_t bytes, uint64_t mark);

#endif
