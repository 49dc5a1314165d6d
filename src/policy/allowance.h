/* What a session may spend on tuning that nobody has asked for or is waiting on. It has a first
 * allowance, and earns more as a small share of the time that the application spends in calls. */
#ifndef DEPUTY_POLICY_ALLOWANCE_H
#define DEPUTY_POLICY_ALLOWANCE_H

#include "base/clock.h"

#define FIRST_ALLOWANCE (12 * SECOND)
#define TUNING_SHARE 0.03

/* A zeroed allowance is untouched. */
typedef struct allowance {
    double owed_ns; /* Calls pay it off, down to 0, so that no burst is ever saved up. */
} allowance;

void allowance_earn(allowance *a, int64_t call_ns);
void allowance_spend(allowance *a, int64_t tuning_ns);
/* Whether a job may begin. One that has begun is finished, and later calls pay for the excess. */
bool allowance_is_left(const allowance *a);

#endif
