#include "check/acceptance.h"

#include <math.h>

#define STANDARD_ERRORS 1.9 /* Student's t at 95%, on one side, for LEAST_EVIDENCE inputs. */

void acceptance_add(error_tally *t, const tolerance *of, const difference *d)
{
    difference_add(&t->sum, d);
    t->count++;
    t->worst = fmax(t->worst, tolerance_single_error(of, d));
    for (int m = 0; m < MEASURE_COUNT; m++) {
        const ratio *r = &d->measures[m];
        t->moments[m].errors += r->error * r->error;
        t->moments[m].products += r->error * r->scale;
        t->moments[m].scales += r->scale * r->scale;
    }
}

/* The standard error of a ratio of sums, as a share of it. It is near 0 where all inputs err alike,
 * and near 1 where one of them makes up the error. */
static double doubt_of(const error_tally *t, error_measure m)
{
    const ratio *sum = &t->sum.measures[m];
    if (!(sum->error > 0 && sum->scale > 0))
        return 0;
    if (t->count < 2)
        return 1;
    const struct moments *of = &t->moments[m];
    double variance = of->errors / sum->error / sum->error -
                      2 * of->products / sum->error / sum->scale +
                      of->scales / sum->scale / sum->scale;
    return sqrt(fmax(variance, 0) * t->count / (t->count - 1));
}

error_bounds acceptance_bounds(const error_tally *t, const tolerance *of)
{
    difference lower = tolerance_forgive(of, &t->sum);
    difference upper = lower;
    double estimate = difference_error(&lower);
    for (int m = 0; m < MEASURE_COUNT; m++) {
        double factor = 1 + STANDARD_ERRORS * doubt_of(t, (error_measure)m);
        lower.measures[m].error /= factor;
        upper.measures[m].error *= factor;
    }
    return (error_bounds){difference_error(&lower), estimate, difference_error(&upper)};
}

noise_floor acceptance_floor(const error_tally *t, const tolerance *of)
{
    error_bounds bounds = acceptance_bounds(t, of);
    return t->count && isfinite(bounds.estimate)
               ? (noise_floor){bounds.estimate, bounds.upper, t->worst}
               : NO_NOISE_FLOOR;
}

acceptance acceptance_test(const error_tally *t, const tolerance *of, double budget)
{
    error_bounds bounds = acceptance_bounds(t, of);
    if (t->worst > of->single)
        return REFUSED;
    if (t->count < LEAST_EVIDENCE)
        return UNKNOWN;
    if (difference_cosine(&t->sum) < of->terms.min_cosine)
        return REFUSED;
    /* Among a few dozen rankings, one upset is no more than chance. */
    if (difference_clear_agreement(&t->sum, 1) < of->least_agreement)
        return t->count >= AMPLE_EVIDENCE ? REFUSED : UNKNOWN;
    if (t->count >= AMPLE_EVIDENCE)
        bounds.lower = bounds.upper = bounds.estimate;
    return bounds.upper <= budget ? ACCEPTED : bounds.lower > budget ? REFUSED : UNKNOWN;
}
