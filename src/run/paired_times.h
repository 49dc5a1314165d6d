/* What the standby would have taken for a call that a plan has answered. The evidence is the calls
 * that both have run, one after the other, so a drift in the machine's speed cancels out. A plan's
 * gain differs with a call's size, so the calls of the nearest sizes count. Pure. */
#ifndef DEPUTY_RUN_PAIRED_TIMES_H
#define DEPUTY_RUN_PAIRED_TIMES_H

#include <stdint.h>

#define KEPT_PAIRS 24

typedef struct time_pair {
    double size; /* It is in any unit, so long as all the pairs have the same. */
    double plan_ns, standby_ns;
} time_pair;

/* It is empty when zeroed. */
typedef struct paired_times {
    time_pair pairs[KEPT_PAIRS];
    uint64_t added;
} paired_times;

/* The oldest pair makes room. One that lacks a time is left out. */
void paired_times_add(paired_times *t, time_pair pair);
/* The median of the plan's time over the standby's, or NaN while there are under `least` pairs. */
double paired_times_plan_cost(const paired_times *t, uint32_t least);
/* It gives NaN if there is no pair. */
double paired_times_standby_ns(const paired_times *t, double size, double plan_ns);

#endif
