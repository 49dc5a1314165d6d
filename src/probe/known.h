/* The faults that a backend is known to have. docs/conformance.md has the file's format. */
#ifndef DEPUTY_PROBE_KNOWN_H
#define DEPUTY_PROBE_KNOWN_H

#include "probe/case_run.h"

/* One of the globs in one of the file's entries. */
typedef struct known_fault {
    const char *cases, *mode, *device, *reason;
    case_outcome outcome;
    int sometimes; /* It depends on the machine, so its absence proves nothing. */
    bool was_tried, was_seen;
} known_fault;

/* Zeroed, it is empty. */
typedef struct known_list {
    pool pool;
    known_fault *faults;
    size_t count;
} known_list;

/* Reads `path`, or if that is NULL the list that is installed for the kind, if there is one. */
MUST_CHECK deputy_status known_read(const char *path, const char *kind, known_list *out);

/* Takes note of an outcome. Gives the reason if it is a listed fault, or else NULL. */
const char *known_note(known_list *k, const case_run *e, uint32_t mode, case_outcome outcome);

/* Whether its cases have been tried without showing the fault, or do not exist. */
bool known_is_stale(const known_fault *f);

#endif
