/* What running and tuning borrow from their session. */
#ifndef DEPUTY_RUN_ENVIRONMENT_H
#define DEPUTY_RUN_ENVIRONMENT_H

#include "backend/backend.h"
#include "base/clock.h"
#include "store/bundle.h"

#include <math.h>

typedef struct headroom headroom;

typedef struct environment {
    const options *options;
    journal *journal;
    store *store;
    store *slice_store; /* The same cache, or NULL if the model's weights must stay off the disk. */
    const bundle *bundle;
    const void *host_api;
    int threads;
    const atomic_bool *cancelled; /* Or NULL. */
    int64_t deadline;             /* For all the work in hand, or NEVER. */
    /* These two are NULL except in a tuning. */
    headroom *headroom;
    struct stopgaps *stopgaps;
} environment;

/* `option_ms` if the user set it, else `default_ns`; and no longer than the work may last. */
static inline timeout timeout_for(const environment *env, double option_ms, int64_t default_ns)
{
    int64_t ns = isnan(option_ms) ? default_ns : (int64_t)(fmin(option_ms, 1e9) * MILLISECOND);
    int64_t left = env->deadline == NEVER ? ns : env->deadline - clock_now() + MILLISECOND;
    return (timeout){left < ns ? (left > 0 ? left : 1) : ns, env->cancelled,
                     (const memory_guard *)env->headroom};
}

/* NPU compilers take minutes, and nobody waits for them. */
static inline timeout compile_timeout(const environment *env)
{
    return timeout_for(env, env->options->compile_timeout_ms, 600 * SECOND);
}

#endif
