#include "session/activity.h"

#include "tune/tuner.h"

static atomic_uint calls;

/* The calls of the parent's other threads never end in the child. */
static void forget_calls(void)
{
    calls = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_calls);
}

void activity_call_begins(void)
{
    calls += CALL_BEGINS;
}

void activity_call_ends(void)
{
    calls -= CALL_ENDS;
}

bool activity_has_moved(unsigned *seen)
{
    unsigned before = *seen;
    *seen = calls;
    return calls_came_between(before, *seen);
}

const atomic_uint *activity_counter(void)
{
    return &calls;
}
