/* The backend that is being probed, open for one format, with cpu beside it. */
#ifndef DEPUTY_PROBE_SUBJECT_H
#define DEPUTY_PROBE_SUBJECT_H

#include "backend/backend.h"

#define TARGET_NAME_SIZE 96

typedef struct subject {
    pool pool;
    backend_spec spec, cpu_spec;
    deputy_format format;
    backend *backend, *cpu;
    const deputy_capabilities *about;
    timeout compiling, running;
    int threads;
} subject;

/* Calls `visit` for each format that the backend takes. Fails if there is none. */
MUST_CHECK deputy_status subject_each_format(const options *o,
                                             deputy_status (*visit)(void *user, subject *s),
                                             void *user);

bool subject_has_target(const subject *s, uint32_t mode);
char *subject_target_name(const subject *s, uint32_t mode, char out[TARGET_NAME_SIZE]);

/* The worst verdict on any of the graph's nodes, the declared limits of the device included. */
MUST_CHECK deputy_status subject_accept(const subject *s, const slice_request *slice,
                                        deputy_verdict *out);

#endif
