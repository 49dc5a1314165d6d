/* A staged rollout on one device: whether it tries a candidate's options, in earnest or in shadow,
 * and when it takes them back. docs/field.md gives the rules. A zeroed rollout has no candidate. */
#ifndef DEPUTY_POLICY_ROLLOUT_H
#define DEPUTY_POLICY_ROLLOUT_H

#include "base/clock.h"
#include "base/hash.h"

#define CALLS_TO_JUDGE 20

typedef enum rollout_state {
    ROLLOUT_BASELINE,  /* There is no candidate, or this device is not among those that try it. */
    ROLLOUT_CANDIDATE, /* The candidate's options serve. */
    ROLLOUT_SHADOW,    /* The baseline serves, and the candidate repeats some calls. */
    ROLLOUT_WITHDRAWN, /* The candidate broke its limits, so the baseline serves. */
    ROLLOUT_STATE_COUNT
} rollout_state;

/* What the options ask of this device. */
typedef struct rollout_offer {
    hash candidate;       /* It covers the candidate's text and the model. */
    rollout_state wanted; /* It is never ROLLOUT_WITHDRAWN. */
} rollout_offer;

typedef struct call_tally {
    int64_t calls, fallbacks;
    int64_t timed_calls; /* These were neither compared nor made while tuning. */
    double ns;           /* The sum over the timed calls. */
    double error;        /* The largest that was seen. */
} call_tally;

typedef struct rollout {
    rollout_state state;
    hash candidate, withdrawn;
    char reason[400]; /* Why the present candidate was withdrawn, or "". */
    call_tally baseline_calls, candidate_calls;
    call_tally window; /* The candidate's calls since it was last judged. */
} rollout;

/* A device always draws the same lot for a candidate, so a rising share only adds devices. One
 * whose id is "" takes part only at 100. */
bool rollout_enrols(const char *device_id, const char *candidate, double percent);

/* The state that rollout_accept would lead to. */
rollout_state rollout_state_for(const rollout *r, rollout_offer offer);
void rollout_accept(rollout *r, rollout_offer offer);
/* Does nothing, and says so, unless this candidate is still being tried. */
bool rollout_withdraw(rollout *r, hash candidate, const char *reason);

static inline bool rollout_is_trying(const rollout *r)
{
    return r->state == ROLLOUT_CANDIDATE || r->state == ROLLOUT_SHADOW;
}

/* Says whether the candidate is now due to be judged. */
bool rollout_count(rollout *r, bool is_candidate, const call_tally *call);
/* Hands over the window and starts another, if the candidate is due to be judged. */
bool rollout_take_window(rollout *r, call_tally *out);
/* Whether the calls break a limit, which is NaN if it is not set, and if so why. */
bool rollout_window_fails(const call_tally *window, double max_error, double max_latency_ms,
                          char *why, size_t size);

/* When the shadow may next repeat a call, after one that took from `start` to `end`, so that it
 * keeps to its share of the time. `due` is the previous such time. */
int64_t rollout_next_repeat(int64_t due, int64_t start, int64_t end, double share);

#endif
