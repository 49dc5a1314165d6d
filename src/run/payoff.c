#include "run/payoff.h"

#include "check/acceptance.h"

#include <math.h>

/* A whole probation fits, with as many calls again to widen the envelope. */
#define MOST_DEBT (2 * AMPLE_EVIDENCE)
#define MOST_WASTE 4         /* Answers that are thrown away earn no trust, so few are borne. */
#define TOLERATED_LOSS 0.005 /* In each call. It pays for the tries of a plan that rests. */

payoff payoff_expecting(double plan_ns, double standby_ns)
{
    return (payoff){.plan_cost = plan_ns < standby_ns ? plan_ns / standby_ns : 0};
}

void payoff_revise(payoff *p, double plan_cost)
{
    if (p->plan_cost > 0 && plan_cost > 0)
        p->plan_cost = plan_cost;
}

bool payoff_is_none(const payoff *p)
{
    return p->plan_cost >= 1;
}

bool payoff_rests(const payoff *p)
{
    return p->debt > MOST_DEBT || p->waste > MOST_WASTE;
}

static double after_call(const payoff *p, double loss, who_ran who)
{
    double cost = (who == RAN_STANDBY ? 0 : p->plan_cost) + (who == RAN_PLAN ? 0 : 1);
    return fmax(loss + cost - 1 - TOLERATED_LOSS, 0);
}

void payoff_count(payoff *p, who_ran who)
{
    p->debt = after_call(p, p->debt, who);
    p->waste = after_call(p, p->waste, who == RAN_BOTH && !payoff_is_none(p) ? RAN_PLAN : who);
}
