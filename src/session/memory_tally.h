/* A sum of sessions' memory, in which a worker that they share counts once. */
#ifndef DEPUTY_SESSION_MEMORY_TALLY_H
#define DEPUTY_SESSION_MEMORY_TALLY_H

#include <stddef.h>

/* A zeroed tally is empty. */
typedef struct memory_tally {
    size_t bytes;
    size_t worker_count;
    const void *workers[64];
} memory_tally;

#endif
