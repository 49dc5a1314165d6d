#include "policy/backoff.h"

#define MOST_DOUBLINGS 9

int64_t backoff_fail(backoff *b)
{
    int64_t pause = BACKOFF_FIRST_PAUSE << b->doublings;
    b->doublings += b->doublings < MOST_DOUBLINGS;
    b->good_calls = 0;
    return pause;
}

void backoff_credit(backoff *b)
{
    if (b->doublings > 0 && ++b->good_calls == CALLS_TO_FORGIVE)
        *b = (backoff){.doublings = b->doublings - 1};
}
