/* Jobs done in a worker: their arguments go there, and their results come back. One thread at a
 * time. */
#ifndef DEPUTY_BACKEND_REMOTE_H
#define DEPUTY_BACKEND_REMOTE_H

#include "backend/worker.h"
#include "os/shared_memory.h"

/* Zeroed, it has no worker. */
typedef struct remote {
    worker *worker;
    shared_memory *desk;      /* For lists of buffers, and for results. */
    struct mapping *mappings; /* By slot: what the worker has mapped. */
    uint32_t slot_count;
    uint64_t frees_seen;
    size_t mapped_bytes;
    uint32_t mapped_count; /* The worker keeps a descriptor for each. */
} remote;

/* OP_OPEN starts the worker. */
MUST_CHECK deputy_status remote_perform(remote *r, job *j, const deadline *until);
/* Back to having no worker. */
void remote_clear(remote *r);

#endif
