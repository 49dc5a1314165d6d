#include "check/pace.h"

#include "base/clock.h"

#include <math.h>

/* However cheap a check is, it counts as this long, since it also wakes threads. */
#define LEAST_COST_NS (500 * MICROSECOND)
/* Scans are free up to this part of the share. Beyond it they come out of the share, down to the
 * least part. */
#define FREE_SCANS 0.25
#define LEAST_PART 0.1
/* Probation compares many calls in a row. Spot checks do not wait until all of those are paid for.
 */
#define MOST_CHECKS_OWED 4
/* Rare calls earn little, so they are checked as if they took this part of the clock's time. */
#define LEAST_LOAD 0.01
#define LEAST_WAIT_NS (10 * SECOND)

void pace_earn(pace *p, int64_t call_ns, int64_t scan_ns)
{
    double whole = p->share * (double)call_ns;
    double left = whole - fmax((double)scan_ns - FREE_SCANS * whole, 0);
    p->debt_ns = fmax(p->debt_ns - fmax(left, LEAST_PART * whole), 0);
}

void pace_spend(pace *p, int64_t cost_ns, int64_t now)
{
    if (p->share <= 0)
        return;
    double cost = fmax((double)cost_ns, LEAST_COST_NS);
    p->debt_ns = fmax(p->debt_ns, fmin(p->debt_ns + cost, MOST_CHECKS_OWED * cost));
    p->latest = now + (int64_t)fmin(fmax(cost / p->share / LEAST_LOAD, LEAST_WAIT_NS), 1e18);
}

bool pace_is_due(const pace *p, int64_t now)
{
    return p->share > 0 && (p->debt_ns <= 0 || now >= p->latest);
}
