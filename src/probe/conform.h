/* Every case on every target of the one backend that the options name. */
#ifndef DEPUTY_PROBE_CONFORM_H
#define DEPUTY_PROBE_CONFORM_H

#include "probe/known.h"

typedef struct conformance_row {
    const char *case_name, *target, *text;
    const char *known; /* The reason under which its fault is listed, or NULL. */
    case_outcome outcome;
    double error, allowed; /* As in case_result. */
    struct conformance_row *next;
} conformance_row;

typedef struct conformance {
    pool pool;
    const char *backend, *device, *version;
    conformance_row *rows;
    known_list known;
    int unlisted_faults;
    bool given_up;     /* The backend kept hanging. */
    uint32_t features; /* The optional slots that were called and passed. */
} conformance;

/* Any of these may be NULL. */
typedef struct conformance_terms {
    const char *cases, *known_path; /* As for deputy_conform. */
    /* It is asked before each case, and gives the backend up by returning false. */
    bool (*may_try)(void *user, const conformance *so_far, const char *case_name);
    void *user;
} conformance_terms;

/* Free the result in any case. */
MUST_CHECK deputy_status conformance_run(const options *o, const conformance_terms *terms,
                                         conformance *out);
void conformance_free(conformance *c);

#endif
