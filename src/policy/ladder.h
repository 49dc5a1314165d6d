/* The least fallback that works. One ladder follows one backend's faults in one slot, and each
 * fault that comes soon after another gets a stronger remedy. A zeroed ladder has seen none. */
#ifndef DEPUTY_POLICY_LADDER_H
#define DEPUTY_POLICY_LADDER_H

#include "policy/backoff.h"
#include "run/fault.h"

typedef enum remedy {
    REMEDY_NONE,
    REMEDY_RECHECK, /* The tuner judges the plan again, and the backend is not blamed. */
    REMEDY_RELOAD,  /* The plan is loaded again, in a new worker if the old one is gone. */
    REMEDY_REPLAY,  /* The tuner replays the input, and moves the group if the fault repeats. */
    REMEDY_AVOID,   /* The slice leaves the backend for a while. */
    REMEDY_DROP,    /* The backend is left out for a while. */
    REMEDY_COUNT
} remedy;

typedef struct ladder {
    remedy for_failure, for_wrong_answer; /* Each is the latest that was tried. */
    unsigned rechecks;
    unsigned good_calls, good_checks; /* Both count from the latest fault. */
} ladder;

/* These say which remedies are possible. */
typedef struct ladder_means {
    bool may_tune;
    bool may_avoid; /* The slice at fault is known, and the backend has another. */
} ladder_means;

/* The fault is FAULT_FAILED, FAULT_WRONG or FAULT_DOUBTFUL. */
remedy ladder_climb(ladder *l, fault_kind kind, ladder_means means);
/* Counts a call without a fault. CALLS_TO_FORGIVE of them forgive failures, and as many that were
 * checked against the standby forgive doubts. Wrong answers are not forgiven. */
void ladder_credit(ladder *l, bool was_checked);
/* For when the tuner has found the cause of the faults, and has moved it off the backend. */
void ladder_cured(ladder *l);

#endif
