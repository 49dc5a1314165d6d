#include "run/paired_times.h"

#include "base/median.h"

#include <math.h>

#define NEAREST 3 /* Their median leaves out a run that met cold caches or a busy machine. */

void paired_times_add(paired_times *t, time_pair pair)
{
    if (pair.plan_ns > 0 && pair.standby_ns > 0)
        t->pairs[t->added++ % KEPT_PAIRS] = pair;
}

double paired_times_plan_cost(const paired_times *t, uint32_t least)
{
    double ratios[KEPT_PAIRS];
    uint32_t count = 0;
    for (; count < t->added && count < KEPT_PAIRS; count++)
        ratios[count] = t->pairs[count].plan_ns / t->pairs[count].standby_ns;
    return count < least ? NAN : median_of(ratios, count);
}

double paired_times_standby_ns(const paired_times *t, double size, double plan_ns)
{
    double distances[NEAREST] = {INFINITY, INFINITY, INFINITY}, ratios[NEAREST] = {NAN, NAN, NAN};
    for (uint64_t age = 1; age <= t->added && age <= KEPT_PAIRS; age++) {
        const time_pair *pair = &t->pairs[(t->added - age) % KEPT_PAIRS];
        int furthest = 0;
        for (int i = 1; i < NEAREST; i++)
            furthest = distances[i] > distances[furthest] ? i : furthest;
        if (fabs(pair->size - size) < distances[furthest]) {
            distances[furthest] = fabs(pair->size - size);
            ratios[furthest] = pair->standby_ns / pair->plan_ns;
        }
    }
    double low = fmin(ratios[0], ratios[1]), high = fmax(ratios[0], ratios[1]);
    return plan_ns * (isnan(ratios[2]) ? low : fmax(low, fmin(high, ratios[2])));
}
