/* A lock that is given first come, first served, and whose waiters may give up. */
#ifndef DEPUTY_BACKEND_FIFO_LOCK_H
#define DEPUTY_BACKEND_FIFO_LOCK_H

#include "base/status.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct fifo_lock {
    pthread_mutex_t mutex; /* Guards the fields below, and is held only briefly. */
    pthread_cond_t changed;
    struct waiter *waiters;
    bool taken;
    int64_t slow_from; /* When the holder starts to count as slow. */
} fifo_lock;

typedef struct fifo_lock_request {
    int64_t slow_after_ns;        /* When this holder counts as slow: at 0, or NEVER. */
    bool impatient;               /* Gets DEPUTY_BUSY rather than wait for a slow holder. */
    bool yields;                  /* Those that do not go first, whenever they come. */
    const atomic_bool *cancelled; /* It may be NULL. */
} fifo_lock_request;

void fifo_lock_init(fifo_lock *lock);
void fifo_lock_destroy(fifo_lock *lock);

/* Both are called with `mutex` held, and allocate nothing. */
MUST_CHECK deputy_status fifo_lock_take(fifo_lock *lock, fifo_lock_request wanted);
void fifo_lock_give(fifo_lock *lock);

#endif
