#include "run/drift.h"

#include "base/clock.h"

#include <math.h>

#define SLOW 1.5
#define SLOW_WITH_LENGTHS 3
#define JITTER (100 * MICROSECOND) /* What waking an idle core can add. */
#define STANDBY_RUNS 3

static bool has_lasted(const drift *d, int64_t now)
{
    int64_t lasted = now - d->slow_since;
    return (d->slow_calls >= 12 && lasted >= 100 * MILLISECOND) ||
           (d->slow_calls >= 4 && lasted >= 2 * SECOND);
}

bool drift_wants_standby(const drift *d, int64_t now)
{
    return has_lasted(d, now) && !isnan(d->expected_standby_ns);
}

double drift_observe(drift *d, double ns, double standby_ns, int64_t now)
{
    double slow = fmax(d->has_lengths ? SLOW_WITH_LENGTHS : SLOW, d->tolerated);
    if (!(ns > slow * d->expected_ns + JITTER)) {
        d->slow_calls = 0;
        return 0;
    }
    if (d->slow_calls++ == 0) {
        d->slow_since = now;
        d->standby_runs = 0;
        d->quickest_ns = d->quickest_standby_ns = NAN;
    }
    d->quickest_ns = fmin(d->quickest_ns, ns);
    d->quickest_standby_ns = fmin(d->quickest_standby_ns, standby_ns);
    d->standby_runs += !isnan(standby_ns);
    if (!has_lasted(d, now) || (!isnan(d->expected_standby_ns) && d->standby_runs < STANDBY_RUNS))
        return 0;

    double machine = fmax(d->quickest_standby_ns / d->expected_standby_ns, 1);
    double factor = d->quickest_ns / d->expected_ns / machine;
    d->expected_ns = d->quickest_ns;
    d->expected_standby_ns *= machine;
    d->slow_calls = 0;
    return factor > slow ? factor : 0;
}
