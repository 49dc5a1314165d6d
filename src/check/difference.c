#include "check/difference.h"

#include <math.h>

#define LEAST_SCALE 1e-60 /* Keeps an error against all zeros finite, since infinity means NaN. */

void difference_add(difference *sum, const difference *d)
{
    for (int m = 0; m < MEASURE_COUNT; m++) {
        sum->measures[m].error += d->measures[m].error;
        sum->measures[m].scale += d->measures[m].scale;
    }
    sum->products += d->products;
    sum->max_abs = fmax(sum->max_abs, d->max_abs);
    sum->lost_margin = fmax(sum->lost_margin, d->lost_margin);
    sum->elements += d->elements;
    sum->rows += d->rows;
    sum->rows_agreeing += d->rows_agreeing;
    sum->rankings += d->rankings;
    sum->upsets += d->upsets;
}

double difference_measure(const difference *d, error_measure which)
{
    if (isinf(d->max_abs))
        return INFINITY;
    double share = d->measures[which].error / fmax(d->measures[which].scale, LEAST_SCALE);
    return which == MEASURE_CHANGES ? share : sqrt(share);
}

double difference_error(const difference *d)
{
    double worst = 0;
    for (int m = 0; m < MEASURE_COUNT; m++)
        worst = fmax(worst, difference_measure(d, (error_measure)m));
    return worst;
}

double difference_relative(const difference *d)
{
    return difference_measure(d, MEASURE_WHOLE);
}

double difference_cosine(const difference *d)
{
    const ratio *whole = &d->measures[MEASURE_WHOLE];
    if (isinf(d->max_abs))
        return 0;
    if (whole->error == 0)
        return 1;
    double norms = sqrt(whole->scale + 2 * d->products + whole->error) * sqrt(whole->scale);
    return norms > 0 ? fmin((whole->scale + d->products) / norms, 1) : 0;
}

double difference_top1(const difference *d)
{
    return d->rows ? (double)d->rows_agreeing / (double)d->rows : NAN;
}

double difference_clear_agreement(const difference *d, uint64_t forgiven)
{
    return d->upsets > forgiven ? 1 - (double)(d->upsets - forgiven) / (double)d->rankings : 1;
}
