#include "backend/fifo_lock.h"

#include "base/clock.h"

#define CANCEL_CHECK_NS (5 * MILLISECOND)

typedef struct waiter {
    struct waiter *next;
    bool yields;
} waiter;

void fifo_lock_init(fifo_lock *lock)
{
    *lock = (fifo_lock){0};
    pthread_mutex_init(&lock->mutex, NULL);
    clock_init_condition(&lock->changed);
}

void fifo_lock_destroy(fifo_lock *lock)
{
    pthread_cond_destroy(&lock->changed);
    pthread_mutex_destroy(&lock->mutex);
}

static waiter **link_to(fifo_lock *lock, const waiter *w)
{
    waiter **link = &lock->waiters;
    while (*link != w)
        link = &(*link)->next;
    return link;
}

static deputy_status wait_in_line(fifo_lock *lock, const waiter *self, fifo_lock_request wanted)
{
    while (lock->taken || lock->waiters != self) {
        int64_t now = clock_now();
        int64_t until = wanted.impatient && lock->taken ? lock->slow_from : NEVER;
        if (now >= until)
            return DEPUTY_BUSY;
        if (wanted.cancelled && *wanted.cancelled)
            return DEPUTY_CANCELLED;
        if (wanted.cancelled && until - now > CANCEL_CHECK_NS)
            until = now + CANCEL_CHECK_NS;
        clock_wait(&lock->changed, &lock->mutex, until);
    }
    return DEPUTY_OK;
}

deputy_status fifo_lock_take(fifo_lock *lock, fifo_lock_request wanted)
{
    waiter **link = &lock->waiters;
    while (*link && (wanted.yields || !(*link)->yields))
        link = &(*link)->next;
    waiter self = {*link, wanted.yields};
    *link = &self;
    deputy_status status = wait_in_line(lock, &self, wanted);
    *link_to(lock, &self) = self.next;
    if (status == DEPUTY_OK) {
        lock->taken = true;
        lock->slow_from =
            wanted.slow_after_ns == NEVER ? NEVER : clock_now() + wanted.slow_after_ns;
    }
    if (lock->waiters && (status != DEPUTY_OK || lock->slow_from != NEVER))
        pthread_cond_broadcast(&lock->changed);
    return status;
}

void fifo_lock_give(fifo_lock *lock)
{
    lock->taken = false;
    if (lock->waiters)
        pthread_cond_broadcast(&lock->changed);
}
