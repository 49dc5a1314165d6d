/* A background thread that starts when it is first needed, and sleeps while it has nothing to do.
 */
#ifndef DEPUTY_SESSION_HELPER_THREAD_H
#define DEPUTY_SESSION_HELPER_THREAD_H

#include "base/clock.h"
#include "base/status.h"

#include <stdatomic.h>

/* Does what is due, and gives the time at which to be called again, or NEVER. */
typedef int64_t helper_step(void *user);

typedef struct helper_thread {
    const char *name;
    helper_step *step;
    void *user;

    pthread_mutex_t lock; /* It guards the rest, and no other lock is taken under it. */
    pthread_cond_t woken;
    pthread_t thread;
    atomic_bool has_started;
    bool is_wanted, is_stopping;
} helper_thread;

void helper_thread_init(helper_thread *h, const char *name, helper_step *step, void *user);
void helper_thread_destroy(helper_thread *h);

/* Has the thread take another step soon. It fails only if the thread cannot be started. */
MUST_CHECK deputy_status helper_thread_wake(helper_thread *h);
/* Waits for the step in hand. Waking the thread does nothing afterwards. */
void helper_thread_stop(helper_thread *h);

#endif
