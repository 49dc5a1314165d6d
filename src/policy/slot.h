/* The life of the plan for one region and one set of input shapes. docs/architecture.md has the
 * diagram, and slot.c the table of transitions.
 *
 * A slot has a state, which says who answers a call, and up to two jobs for the tuner: the one that
 * is running and the one that is to follow. */
#ifndef DEPUTY_POLICY_SLOT_H
#define DEPUTY_POLICY_SLOT_H

#include "policy/backoff.h"

typedef enum slot_state {
    SLOT_UNTUNED = 1, /* No call has left a sample yet. */
    SLOT_TUNING,      /* A job is looking for a plan, and the slot has none that works. */
    SLOT_FAILED,      /* The job found none. */
    SLOT_STANDBY,     /* The plan is the standby, or cannot be loaded here. */
    SLOT_PROBATION,   /* The plan answers, and each new input is compared with the standby. */
    SLOT_SERVING,     /* The plan answers. */
    SLOT_SUSPENDED,   /* The plan is unfit, and the job that will replace it has not begun. */
    SLOT_RECOVERING,  /* That job is running. */
    SLOT_EVICTED,     /* The plan was unloaded to save memory. */
    SLOT_CLOSED,
    SLOT_STATE_END
} slot_state;

/* Each kind of job also does the work of those before it. */
typedef enum job_kind { JOB_NONE, JOB_STORE, JOB_RELOAD, JOB_FIND_PLAN, JOB_PLAN_AGAIN } job_kind;

typedef enum slot_event {
    /* Calls cause these. */
    SLOT_CALLED,
    SLOT_SAMPLED,        /* A call has left the sample that slot_wants_sample asked for. */
    SLOT_PASSED,         /* The plan's probation has ended. */
    SLOT_STOPGAP_PASSED, /* So has that of a plan which only answers to passing conditions. */
    SLOT_DOUBTED,        /* A spot check has put the plan back on probation. */
    SLOT_FAULTED,        /* The plan must stop, and its successors must earn trust again. */
    SLOT_UNFIT,          /* The plan must stop for a reason that leaves its answers trusted. */

    /* These ask for a job, while the plan goes on as it is. The reviews work once each. */
    SLOT_REPLAN,
    SLOT_REPLAY,
    SLOT_REVIEW_ACCURACY,
    SLOT_REVIEW_SPEED,

    /* The tuner causes these: the first, then at most one result, and then the last. */
    SLOT_JOB_BEGAN,
    SLOT_LOADED_PROVEN,
    SLOT_LOADED_UNPROVEN,
    SLOT_NOTHING_LOADED,
    SLOT_NO_PLAN,
    SLOT_JOB_ENDED,

    SLOT_POSTPONE,    /* Its first job cannot be paid for, so a later call must ask again. */
    SLOT_RETRY_LATER, /* What a job lacked may pass, so a later call starts another. */
    SLOT_EVICT,
    SLOT_CLOSE,
    SLOT_EVENT_COUNT
} slot_event;

/* slot_step gives any of these, for its caller to carry out. */
enum slot_action {
    SLOT_WAKE_TUNER = 1 << 0,
    SLOT_WAKE_WAITERS = 1 << 1,
    SLOT_DROP_SAMPLES = 1 << 2, /* The plan is settled, and needs only one. */
};

typedef struct slot {
    slot_state state;
    job_kind running, next;
    bool holds_calls;   /* Calls wait until the slot first has no job. */
    bool is_distrusted; /* A plan goes on probation when it is loaded, whatever it has passed. */
    uint32_t reviews;   /* It has a bit for each review event that has been used. */
    int64_t retry_at;   /* It is NEVER unless a retry has been asked for. */
    backoff retries;
} slot;

slot slot_new(bool holds_calls);
unsigned slot_step(slot *s, slot_event event, int64_t now);
/* Whether the event would be ignored, because of the state or because it has been used. */
bool slot_ignores(const slot *s, slot_event event);
/* Whether the invariants hold. Debug builds assert this after every step. */
bool slot_is_valid(const slot *s);

/* Whether this call should leave its inputs, and then send SLOT_SAMPLED. */
bool slot_wants_sample(const slot *s, int64_t now);

static inline bool slot_plan_answers(const slot *s)
{
    return s->state == SLOT_PROBATION || s->state == SLOT_SERVING;
}

static inline bool slot_has_job(const slot *s)
{
    return s->running != JOB_NONE || s->next != JOB_NONE;
}

/* Whether a job that may change the plan has yet to give its result. */
bool slot_is_tuning(const slot *s);

#endif
