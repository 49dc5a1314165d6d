/* Tells a worker that leaks from one that is merely large. Only growth over stretches of plain runs
 * counts: compiling, and a slice's first runs, may take what they need. */
#ifndef DEPUTY_BACKEND_GROWTH_H
#define DEPUTY_BACKEND_GROWTH_H

#include "os/system_ipc.h"

/* Zeroed, it has seen nothing. */
typedef struct growth {
    process_usage last, grown;
    uint64_t epoch, runs;
    int rises; /* Looks that found more memory than the one before. */
} growth;

typedef struct growth_sample {
    process_usage usage;
    uint64_t epoch; /* Above 0, and changed by whatever gives a worker good cause to grow. */
    uint64_t runs;
    int64_t mapped_bytes; /* Buffers, which become resident bit by bit. */
} growth_sample;

/* DEPUTY_RESET, with the figures, once the worker has grown too much. */
MUST_CHECK deputy_status growth_judge(growth *g, const growth_sample *now);

#endif
