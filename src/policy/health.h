/* Whether one backend may be planned with, across a session. A zeroed health is good. */
#ifndef DEPUTY_POLICY_HEALTH_H
#define DEPUTY_POLICY_HEALTH_H

#include "policy/backoff.h"

typedef enum health_state {
    HEALTH_GOOD,
    HEALTH_SLOWED,  /* It is priced at its new speed until the pause ends. */
    HEALTH_DROPPED, /* It is left out until the pause ends. */
    HEALTH_STATE_COUNT
} health_state;

typedef struct health {
    health_state state;
    int64_t pause_ends;
    double slowdown; /* How many times slower it is than was measured, or 0. */
    backoff pauses;
    bool has_been_wrong; /* Then only calls that were checked count as good service. */
} health;

/* Both give the length of the pause. */
int64_t health_drop(health *h, bool for_wrong_answers, int64_t now);
int64_t health_slow_down(health *h, double factor, int64_t now);

/* Ends a pause that has run out, and says whether it did. */
bool health_resume(health *h, int64_t now);
/* The time at which health_resume has something to do, or NEVER. */
int64_t health_due(const health *h);

/* Counts a call that the backend answered well. Such calls shorten its next pause. */
void health_credit(health *h, bool was_checked);

#endif
