/* Watches a region's calls, whoever answers them, for outputs that come back as inputs. It is safe
 * from any thread, and no call waits for another. */
#ifndef DEPUTY_SESSION_STATE_FINDER_H
#define DEPUTY_SESSION_STATE_FINDER_H

#include "check/feedback.h"

typedef struct state_finder {
    _Atomic uint64_t outputs; /* Those that are state, each as its feedback_bit. */
    _Atomic uint64_t calls;
    atomic_bool is_looking; /* The call that sets this has `feedback` to itself. */
    feedback feedback;
    pool pool;
} state_finder;

/* The finder must be zeroed, and needs state_finder_destroy whatever the result. It borrows `view`.
 */
MUST_CHECK deputy_status state_finder_init(state_finder *f, const deputy_graph *view);
void state_finder_destroy(state_finder *f);

/* If the first gives true then the second must follow the call, with NULL if the call has failed.
 */
bool state_finder_begin(state_finder *f, const deputy_buffer *inputs);
void state_finder_end(state_finder *f, const deputy_buffer *outputs);

#endif
