#include "check/tolerance.h"

static const struct {
    double values, choices;
} base_budgets[] = {
    [ARITHMETIC_FLOAT32] = {0.0005, 0.03},
    [ARITHMETIC_NARROW] = {0.01, 0.03},
    [ARITHMETIC_QUANTIZED] = {0.03, 0.1},
    /* An error of sin(x) turns a vector by at most x, so this one keeps a cosine of 0.99. */
    [ARITHMETIC_CALIBRATED] = {0.141, 0.03},
};

#define CALIBRATED_AGREEMENT 0.97
#define NEAR_TIES 2 /* So many changed choices prove nothing, however few there are in all. */
#define OVER_FLOOR 1.3
#define SINGLE_OVER_FLOOR 2.5
#define CLEAR_MARGIN 4   /* A margin of so many times the noise is clear of it. */
#define LEAST_NORM 0.1   /* Of the usual norm. */
#define LEAST_STEPS 64   /* A quantised part's least norm, so that one step is a small error. */
#define LEAST_ELEMENTS 8 /* Fewer values may all be near zero by chance. */
#define NO_ERROR                                                                                   \
    1e-15 /* The budget of what must be exact, so that errors can be divided by it.                \
           */

double tolerance_base(arithmetic of)
{
    return base_budgets[of].values;
}

static double base_budget(const output_part *p, const tolerance_terms *terms)
{
    bool accumulates = terms->is_state && !terms->has_own_noise;
    arithmetic counted = accumulates ? ARITHMETIC_FLOAT32 : terms->arithmetic;
    bool is_calibrated = counted == ARITHMETIC_CALIBRATED;
    if (is_calibrated && p->kind == PART_LIST) /* Its rows hold real numbers, and not classes. */
        return base_budgets[ARITHMETIC_QUANTIZED].choices;
    if (part_is_discrete(p))
        return p->kind == PART_EXACT ? 0 : base_budgets[counted].choices;
    if (is_calibrated && !isnan(terms->min_cosine))
        return sqrt((1 - pow(fmax(terms->min_cosine, 0), 2)) * terms->share);
    /* Rounding errors are independent, so those of regions in series add up in squares. */
    return tolerance_base(counted) * (accumulates ? 1 : sqrt(terms->share));
}

tolerance tolerance_make(const output_part *p, tolerance_terms terms, part_evidence evidence)
{
    tolerance t = {p->kind, terms, evidence, .base = fmax(base_budget(p, &terms), NO_ERROR)};
    noise_floor floor =
        p->kind == PART_EXACT || terms.skips_rounding ? NO_NOISE_FLOOR : evidence.floor;
    t.pooled = fmin(fmax(t.base, OVER_FLOOR * floor.pooled), MOST_BUDGET);
    t.later = fmin(fmax(t.pooled, OVER_FLOOR * floor.upper), MOST_BUDGET);
    t.noise = isnan(terms.max_error) ? fmin(fmax(OVER_FLOOR * floor.worst, 0), MOST_BUDGET) : 0;
    /* A limit has to hold even if the regions' errors all point the same way. */
    if (!isnan(terms.max_error) && !part_is_discrete(p))
        t.base = t.pooled = t.later = fmax(terms.max_error * terms.share, NO_ERROR);
    t.single = fmax(SINGLE_OVER_POOLED * t.later, SINGLE_OVER_FLOOR * floor.worst);
    if (terms.arithmetic == ARITHMETIC_CALIBRATED && !terms.has_own_agreement)
        t.least_agreement = CALIBRATED_AGREEMENT;
    t.least_norm = fmax(LEAST_NORM * evidence.usual_norm, LEAST_STEPS * p->step);
    return t;
}

difference tolerance_forgive(const tolerance *t, const difference *d)
{
    difference rest = *d;
    ratio *changes = &rest.measures[MEASURE_CHANGES];
    if (t->kind != PART_EXACT)
        changes->error = fmax(changes->error - NEAR_TIES, 0);
    return rest;
}

/* The quiet channels shrink with the rest, so their scales are raised by the same factor. */
static double error_above(difference d, double least_norm)
{
    double whole = d.measures[MEASURE_WHOLE].scale;
    double least = least_norm * least_norm;
    if (whole >= least)
        return fmax(difference_error(&d), d.lost_margin / CLEAR_MARGIN);
    for (int m = 0; m < MEASURE_CHANGES; m++)
        d.measures[m].scale = whole > 0 ? d.measures[m].scale / whole * least : least;
    return fmax(difference_error(&d), d.lost_margin * sqrt(whole / least) / CLEAR_MARGIN);
}

double tolerance_single_error(const tolerance *t, const difference *d)
{
    return error_above(tolerance_forgive(t, d), t->least_norm);
}

double tolerance_answer_error(const tolerance *t, const difference *d)
{
    /* Its ties and its small outputs are all noise. */
    if (t->terms.arithmetic >= ARITHMETIC_QUANTIZED)
        return tolerance_single_error(t, d);
    bool has_own_scale = t->kind == PART_VALUES && d->elements >= LEAST_ELEMENTS;
    return error_above(*d, has_own_scale ? 0 : t->least_norm);
}
