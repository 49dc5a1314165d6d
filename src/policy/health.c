#include "policy/health.h"

#include <assert.h>
#include <math.h>

typedef enum event { SLOWS, KEEPS_FAILING, PAUSE_ENDS, EVENT_COUNT } event;

static const health_state transitions[HEALTH_STATE_COUNT][EVENT_COUNT] = {
    [HEALTH_GOOD] = {HEALTH_SLOWED, HEALTH_DROPPED, HEALTH_GOOD},
    [HEALTH_SLOWED] = {HEALTH_SLOWED, HEALTH_DROPPED, HEALTH_GOOD},
    [HEALTH_DROPPED] = {HEALTH_DROPPED, HEALTH_DROPPED, HEALTH_GOOD},
};

static void step(health *h, event e)
{
    h->state = transitions[h->state][e];
    assert(h->state != HEALTH_GOOD || h->slowdown == 0);
    assert(h->state != HEALTH_SLOWED || h->slowdown > 0);
}

static int64_t begin_pause(health *h, event cause, int64_t now)
{
    int64_t pause = backoff_fail(&h->pauses);
    h->pause_ends = now + pause;
    step(h, cause);
    return pause;
}

int64_t health_drop(health *h, bool for_wrong_answers, int64_t now)
{
    h->has_been_wrong |= for_wrong_answers;
    return begin_pause(h, KEEPS_FAILING, now);
}

int64_t health_slow_down(health *h, double factor, int64_t now)
{
    h->slowdown = fmax(h->slowdown, 1) * factor;
    return begin_pause(h, SLOWS, now);
}

int64_t health_due(const health *h)
{
    return h->state == HEALTH_GOOD ? NEVER : h->pause_ends;
}

bool health_resume(health *h, int64_t now)
{
    if (now < health_due(h))
        return false;
    h->slowdown = 0;
    step(h, PAUSE_ENDS);
    return true;
}

void health_credit(health *h, bool was_checked)
{
    if (h->state == HEALTH_GOOD && (was_checked || !h->has_been_wrong))
        backoff_credit(&h->pauses);
    h->has_been_wrong &= h->pauses.doublings > 0;
}
