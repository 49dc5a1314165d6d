/* Notices a backend that has become slow, as apart from a machine that is busy. Pure. */
#ifndef DEPUTY_RUN_DRIFT_H
#define DEPUTY_RUN_DRIFT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct drift {
    double expected_ns;         /* Of the slices that are not on cpu. NaN: nothing is watched. */
    double expected_standby_ns; /* NaN if a busy machine cannot slow those slices. */
    double tolerated;           /* A slowdown by up to this factor is never told. It may be 0. */
    /* The calls differ in size, and an engine is slower on shapes that are new. */
    bool has_lengths;
    uint32_t slow_calls; /* In a row. */
    int64_t slow_since;
    double quickest_ns; /* Among them. */
    uint32_t standby_runs;
    double quickest_standby_ns;
} drift;

/* Whether the next call should time the standby too. */
bool drift_wants_standby(const drift *d, int64_t now);

/* Takes one call's time, and the standby's or NaN. Gives how many times slower the backend has
 * become, once, when that is certain; otherwise 0. */
double drift_observe(drift *d, double ns, double standby_ns, int64_t now);

#endif
