/* Memory is checked here before it is taken. What does not fit is a shortage: DEPUTY_NO_MEMORY. */
#ifndef DEPUTY_RUN_HEADROOM_H
#define DEPUTY_RUN_HEADROOM_H

#include "graph/weights.h"
#include "run/targets.h"

/* What one tuning holds, and may hold. Only the tuner's thread uses it. */
struct headroom {
    memory_guard guard; /* First, so that the guard leads back here. */
    const options *options;
    const backend_set *workers;
    double limit_bytes; /* For the whole session, or INFINITY. */
    double
        session_bytes; /* What the session held as the tuning began, with its weights resident. */
    double process_bytes; /* What this process held then. */
    double copy_bytes;    /* What one loaded plan is expected to take. */
    /* Frees a plan that is only kept in case it is needed again, if there is one. It may be NULL.
     */
    bool (*free_one)(void *user);
    void *user;
};

/* `other_bytes` is what the session holds besides the standbys, and `share` is the region's part of
 * those. The options and the workers are borrowed. */
headroom headroom_begin(const options *o, const backend_set *workers, const target_table *table,
                        const deputy_graph *region, double share, double other_bytes);
/* For once the region's shapes are known. */
void headroom_set_shapes(headroom *h, const deputy_graph *shaped);
/* How many of the region's plans may be loaded at once. It is at least 1. */
uint32_t headroom_most_plans(const headroom *h);

/* Makes room for `bytes` more in the backend's process, or fails with what stands in the way. In a
 * tuning it frees kept plans first, and has workers watched if little room is left. */
MUST_CHECK deputy_status headroom_make(const environment *env, const backend *b, size_t bytes);

/* Fails if standbys for the model would not fit where the host's own kernels might. */
MUST_CHECK deputy_status headroom_check_standby(const options *o, const deputy_graph *model);

#endif
