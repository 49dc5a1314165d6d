/* The one seam between a slice and a backend. The backend sees the variant that the target's recipe
 * makes of the slice, and every answer comes back in terms of the slice's own nodes. */
#ifndef DEPUTY_RUN_COMPILE_H
#define DEPUTY_RUN_COMPILE_H

#include "run/targets.h"

typedef struct compiled_slice {
    compiled *compiled;
    backend *backend;
    hash key;
    bool is_stored; /* It came from a blob, or has been put in the cache. */
} compiled_slice;

/* A tuning puts slices that were slow to compile into the cache at once, so that it need not hold
 * them, and does not lose them if it is interrupted. Zeroed, the list is empty. */
typedef struct stopgaps {
    struct stopgap *first;
    pool pool;
} stopgaps;

/* Frees the environment's list. If the tuning has finished, all but the winners leave the cache. */
void slice_end_stopgaps(const environment *env, bool has_finished);

/* Compiles the slice only if nobody has: in this process, in a bundle or in the cache.
 * `handed_over` holds blobs that the tuner has just made, and may be NULL. */
MUST_CHECK deputy_status slice_compile(const environment *env, backend *b, const target *t,
                                       graph *slice, const bundle *handed_over,
                                       compiled_slice *out);

/* Puts the blob of what slice_compile made into the cache, and into `also` unless that is NULL. A
 * backend that cannot save leaves both as they are, and so does a tuning for a heavy slice that is
 * quick to compile. */
MUST_CHECK deputy_status slice_save(const environment *env, const target *t, graph *slice,
                                    compiled_slice *made, const bundle *handed_over, bundle *also);

/* These are the backend's functions of the same names. Each array has an item for each node of
 * `slice`, and `out_nodes` may be NULL. */
MUST_CHECK deputy_status slice_accept(const environment *env, backend *b, const target *t,
                                      graph *slice, deputy_verdict *out);
MUST_CHECK deputy_status slice_estimate(const environment *env, backend *b, const target *t,
                                        graph *slice, deputy_cost *out_slice,
                                        deputy_cost *out_nodes);
MUST_CHECK deputy_status slice_node_times(const environment *env, backend *b, const target *t,
                                          graph *slice, deputy_call *call, int64_t *out_ns);

#endif
