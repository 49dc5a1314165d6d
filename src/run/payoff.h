/* Whether a plan still pays, as calls really come. A call that is compared or falls back runs both
 * the plan and the standby, so a plan that won its race can lose in use. It then rests: the standby
 * answers alone, and the plan is tried only as often as costs next to nothing. Pure. */
#ifndef DEPUTY_RUN_PAYOFF_H
#define DEPUTY_RUN_PAYOFF_H

#include <stdbool.h>

/* The figures count in runs of the standby. A zeroed one never rests. */
typedef struct payoff {
    double plan_cost; /* What one run of the plan takes. */
    double debt;      /* What recent calls have lost against the standby alone. */
    double waste;     /* The same, as if the comparisons that passed had been free. */
} payoff;

typedef enum who_ran {
    RAN_PLAN,
    RAN_STANDBY,
    RAN_BOTH,    /* The plan's answer was given. */
    RAN_IN_VAIN, /* Both ran, and it was thrown away. */
} who_ran;

/* A plan that is not the faster was chosen for something else, and never rests. */
payoff payoff_expecting(double plan_ns, double standby_ns);
/* Takes what calls have shown a run of the plan to cost, unless that is NaN. */
void payoff_revise(payoff *p, double plan_cost);
/* The plan is then worth running only beside the standby, to see whether that still holds. */
bool payoff_is_none(const payoff *p);
bool payoff_rests(const payoff *p);
void payoff_count(payoff *p, who_ran who);

#endif
