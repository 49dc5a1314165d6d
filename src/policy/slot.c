#include "policy/slot.h"

#include <assert.h>

#define ON(from, to) [SLOT_##from] = SLOT_##to
#define STAYS(state) ON(state, state)
#define WHILE_ANSWERING(to) ON(PROBATION, to), ON(SERVING, to)
/* A plan is stopped in whichever state it can exist. */
#define STOPS                                                                                      \
    WHILE_ANSWERING(SUSPENDED), ON(FAILED, SUSPENDED), ON(STANDBY, SUSPENDED),                     \
        ON(TUNING, SUSPENDED), ON(RECOVERING, SUSPENDED), ON(EVICTED, SUSPENDED), STAYS(SUSPENDED)
#define GOES_ON                                                                                    \
    STAYS(TUNING), STAYS(STANDBY), STAYS(PROBATION), STAYS(SERVING), STAYS(SUSPENDED),             \
        STAYS(RECOVERING)
#define ASKS_FOR_A_PLAN GOES_ON, ON(FAILED, TUNING), ON(EVICTED, SUSPENDED)
/* A suspended slot is left out: it was stopped after this job began, so the result is suspect. */
#define RESULT(to) WHILE_ANSWERING(to), ON(TUNING, to), ON(STANDBY, to), ON(RECOVERING, to)

/* For each event: the job that it asks for, and the next state. It is ignored in a state that has
 * no entry. */
static const struct transition {
    job_kind job;
    slot_state to[SLOT_STATE_END];
} transitions[SLOT_EVENT_COUNT] = {
    [SLOT_CALLED] = {JOB_RELOAD, {ON(EVICTED, SUSPENDED)}},
    [SLOT_SAMPLED] = {JOB_FIND_PLAN, {ON(UNTUNED, TUNING), ASKS_FOR_A_PLAN}},
    [SLOT_PASSED] = {JOB_STORE, {ON(PROBATION, SERVING)}},
    [SLOT_STOPGAP_PASSED] = {JOB_NONE, {ON(PROBATION, SERVING)}},
    [SLOT_DOUBTED] = {JOB_NONE, {ON(SERVING, PROBATION)}},
    [SLOT_FAULTED] = {JOB_RELOAD, {STOPS}},
    [SLOT_UNFIT] = {JOB_RELOAD, {STOPS}},

    [SLOT_REPLAN] = {JOB_FIND_PLAN, {ASKS_FOR_A_PLAN}},
    [SLOT_REPLAY] = {JOB_PLAN_AGAIN, {ASKS_FOR_A_PLAN}},
    [SLOT_REVIEW_ACCURACY] = {JOB_PLAN_AGAIN, {STAYS(STANDBY), STAYS(PROBATION), STAYS(SERVING)}},
    [SLOT_REVIEW_SPEED] = {JOB_PLAN_AGAIN, {STAYS(STANDBY), STAYS(PROBATION), STAYS(SERVING)}},

    [SLOT_JOB_BEGAN] = {JOB_NONE,
                        {STAYS(TUNING), STAYS(STANDBY), STAYS(PROBATION), STAYS(SERVING),
                         ON(SUSPENDED, RECOVERING)}},
    [SLOT_LOADED_PROVEN] = {JOB_NONE, {RESULT(SERVING)}},
    [SLOT_LOADED_UNPROVEN] = {JOB_NONE, {RESULT(PROBATION)}},
    [SLOT_NOTHING_LOADED] = {JOB_NONE, {RESULT(STANDBY)}},
    [SLOT_NO_PLAN] = {JOB_NONE, {ON(TUNING, FAILED), ON(RECOVERING, FAILED)}},
    [SLOT_JOB_ENDED] = {JOB_NONE, {GOES_ON, STAYS(FAILED), STAYS(CLOSED)}},

    [SLOT_POSTPONE] = {JOB_NONE, {ON(TUNING, UNTUNED)}},
    [SLOT_RETRY_LATER] = {JOB_NONE, {GOES_ON, STAYS(FAILED)}},
    [SLOT_EVICT] = {JOB_NONE, {WHILE_ANSWERING(EVICTED)}},
    [SLOT_CLOSE] = {JOB_NONE,
                    {RESULT(CLOSED), ON(UNTUNED, CLOSED), ON(FAILED, CLOSED), ON(SUSPENDED, CLOSED),
                     ON(EVICTED, CLOSED)}},
};

slot slot_new(bool holds_calls)
{
    return (slot){.state = SLOT_UNTUNED, .holds_calls = holds_calls, .retry_at = NEVER};
}

bool slot_wants_sample(const slot *s, int64_t now)
{
    return s->state == SLOT_UNTUNED || now >= s->retry_at;
}

bool slot_is_tuning(const slot *s)
{
    return s->state == SLOT_TUNING || s->state == SLOT_RECOVERING || s->next > JOB_STORE;
}

bool slot_ignores(const slot *s, slot_event event)
{
    bool needs_rest = event == SLOT_EVICT || event == SLOT_REVIEW_ACCURACY;
    return !transitions[event].to[s->state] || s->reviews & 1U << event ||
           (needs_rest && slot_has_job(s)) || (event == SLOT_POSTPONE && s->running);
}

bool slot_is_valid(const slot *s)
{
    switch (s->state) {
    case SLOT_UNTUNED:
    case SLOT_EVICTED:
        return !slot_has_job(s);
    case SLOT_TUNING:
        return s->running > JOB_STORE || s->next > JOB_STORE;
    case SLOT_FAILED:
    case SLOT_CLOSED:
        return s->next == JOB_NONE;
    case SLOT_SUSPENDED:
        return s->next > JOB_STORE;
    case SLOT_RECOVERING:
        return s->running > JOB_STORE;
    default:
        return s->state == SLOT_STANDBY || slot_plan_answers(s);
    }
}

/* A job that was asked for while this one ran may do better, so the slot has not failed yet. */
static void keep_trying(slot *s, slot_state before)
{
    if (s->next != JOB_NONE)
        s->state = before == SLOT_RECOVERING ? SLOT_SUSPENDED : SLOT_TUNING;
}

/* Whatever an event does besides changing the state and asking for a job. */
static unsigned apply(slot *s, slot_event event, slot_state before, int64_t now)
{
    switch (event) {
    case SLOT_SAMPLED:
        s->retry_at = NEVER;
        return 0;
    case SLOT_PASSED:
        s->is_distrusted = false;
        return SLOT_DROP_SAMPLES;
    case SLOT_STOPGAP_PASSED:
        return SLOT_DROP_SAMPLES;
    case SLOT_FAULTED:
        s->is_distrusted = true;
        return 0;
    case SLOT_REVIEW_ACCURACY:
    case SLOT_REVIEW_SPEED:
        s->reviews |= 1U << event;
        return 0;
    case SLOT_JOB_BEGAN:
        assert(s->running == JOB_NONE && s->next != JOB_NONE);
        s->running = s->next;
        s->next = JOB_NONE;
        return 0;
    case SLOT_LOADED_PROVEN:
    case SLOT_LOADED_UNPROVEN:
    case SLOT_NOTHING_LOADED:
        s->retry_at = NEVER;
        if (s->next == JOB_STORE) /* It was the old plan that passed its probation. */
            s->next = JOB_NONE;
        if (event != SLOT_NOTHING_LOADED)
            s->retries = (backoff){0};
        return event == SLOT_LOADED_UNPROVEN ? 0 : SLOT_DROP_SAMPLES;
    case SLOT_NO_PLAN:
        keep_trying(s, before);
        return 0;
    case SLOT_JOB_ENDED:
        s->running = JOB_NONE;
        s->holds_calls &= s->next != JOB_NONE;
        return SLOT_WAKE_WAITERS;
    case SLOT_RETRY_LATER:
        s->retry_at = now + backoff_fail(&s->retries);
        return 0;
    case SLOT_POSTPONE:
    case SLOT_CLOSE:
        s->next = JOB_NONE;
        s->retry_at = NEVER;
        return SLOT_WAKE_WAITERS;
    default:
        return 0;
    }
}

unsigned slot_step(slot *s, slot_event event, int64_t now)
{
    if (slot_ignores(s, event) || (event == SLOT_SAMPLED && !slot_wants_sample(s, now)))
        return 0;
    const struct transition *t = &transitions[event];
    slot_state before = s->state;
    s->state = t->to[before];
    unsigned actions = apply(s, event, before, now);
    if (t->job > s->next) {
        s->next = t->job;
        actions |= SLOT_WAKE_TUNER;
    }
    if (s->next > JOB_STORE) /* That job needs the samples. */
        actions &= ~(unsigned)SLOT_DROP_SAMPLES;
    assert(slot_is_valid(s));
    return actions;
}
