/* A second look, once a plan is right, at the groups that were rejected without failing alone. */
#ifndef DEPUTY_TUNE_RECHECK_H
#define DEPUTY_TUNE_RECHECK_H

#include "tune/accuracy.h"
#include "tune/solve.h"

/* Set the first two, and zero the rest. */
typedef struct recheck {
    accuracy *accuracy;
    choices *choices;
    struct pending *pending;
    pool pool;
} recheck;

MUST_CHECK deputy_status recheck_add(recheck *rc, uint32_t g, int target_number);
/* Call it once the strategy's plan is right. It lets back each group that only shared another's
 * fault, and looks for the like of those that stay rejected. */
MUST_CHECK deputy_status recheck_run(recheck *rc, strategy how);
void recheck_destroy(recheck *rc);

#endif
