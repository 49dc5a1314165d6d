/* A spot check: a call's inputs and answer, set aside for a copy of the standby in a worker. */
#ifndef DEPUTY_RUN_SPOT_H
#define DEPUTY_RUN_SPOT_H

#include "check/compare.h"
#include "run/runner.h"

typedef struct spot spot;

MUST_CHECK deputy_status spot_create(const environment *env, const grouping *gs,
                                     const target_table *table, backend_set *backends, spot **out);
void spot_destroy(spot *s); /* NULL is allowed. */

/* For calling threads. Copies the call unless another is waiting, and says whether it did. */
bool spot_offer(spot *s, const deputy_call *call);

/* For the one thread that checks. */
bool spot_is_waiting(const spot *s);
const deputy_buffer *spot_inputs(const spot *s);
/* Gives a difference for each part. */
MUST_CHECK deputy_status spot_check(spot *s, const part_list *list, difference *out);
void spot_empty(spot *s); /* Makes room for the next call. */

#endif
