/* How long to wait before trying again. Each pause is twice the last, from 2 s to 17 minutes, and
 * good service halves it again. A zeroed backoff is at its shortest pause. */
#ifndef DEPUTY_POLICY_BACKOFF_H
#define DEPUTY_POLICY_BACKOFF_H

#include "base/clock.h"

#define BACKOFF_FIRST_PAUSE (2 * SECOND)
#define CALLS_TO_FORGIVE 100

typedef struct backoff {
    unsigned doublings;
    unsigned good_calls; /* These count towards the next halving. */
} backoff;

/* Gives the pause that a failure has earned, and doubles the next one. */
int64_t backoff_fail(backoff *b);
/* Counts one good call. Every CALLS_TO_FORGIVE of them halve the next pause. */
void backoff_credit(backoff *b);

#endif
