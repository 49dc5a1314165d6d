#include "policy/allowance.h"

#include <assert.h>
#include <math.h>

void allowance_earn(allowance *a, int64_t call_ns)
{
    assert(call_ns >= 0);
    a->owed_ns = fmax(a->owed_ns - TUNING_SHARE * (double)call_ns, 0);
}

void allowance_spend(allowance *a, int64_t tuning_ns)
{
    assert(tuning_ns >= 0);
    a->owed_ns += (double)tuning_ns;
}

bool allowance_is_left(const allowance *a)
{
    return a->owed_ns < FIRST_ALLOWANCE;
}
