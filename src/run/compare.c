#include "run/compare.h"

#include <math.h>

#define CHUNK 512

/* The largest value of the row so far on both sides, and the reference where the value's is. */
typedef struct ranking {
    size_t length, seen;
    double value, reference, reference_at_value;
} ranking;

static void rank(ranking *r, difference *d, double value, double reference)
{
    if (r->seen == 0 || value > r->value) {
        r->value = value;
        r->reference_at_value = reference;
    }
    if (r->seen == 0 || reference > r->reference)
        r->reference = reference;
    if (++r->seen < r->length)
        return;
    d->rows++;
    d->rows_agreeing += !(r->reference_at_value < r->reference); /* A tie agrees. */
    r->seen = 0;
}

static void add_chunk(difference *d, ranking *r, const double *values, const double *references,
                      size_t count, double tolerance)
{
    difference sum = {.elements = count};
    for (size_t i = 0; i < count; i++) {
        double value = values[i];
        double reference = references[i];
        if (r->length > 1)
            rank(r, &sum, value, reference);
        double error = fabs(value - reference);
        if (!isfinite(error)) {
            if (value == reference || (isnan(value) && isnan(reference)))
                continue;
            sum.max_abs = INFINITY;
            sum.elements_differing++;
            continue;
        }
        sum.error_squares += error * error;
        sum.reference_squares += reference * reference;
        sum.value_squares += value * value;
        sum.products += value * reference;
        sum.max_abs = error > sum.max_abs ? error : sum.max_abs;
        sum.elements_differing += error > tolerance * fabs(reference);
    }
    difference_add(d, &sum);
}

difference difference_between(const deputy_tensor *tensor, const void *value, const void *reference)
{
    difference d = {0};
    bool is_real = type_is_float(tensor->type) || tensor->quantization.count;
    ranking r = {0};
    if (is_real && tensor->shape.rank > 0)
        r.length = (size_t)tensor->shape.dims[tensor->shape.rank - 1];
    double values[CHUNK];
    double references[CHUNK];
    size_t total = tensor_value_count(tensor);
    for (size_t first = 0; first < total; first += CHUNK) {
        size_t count = total - first < CHUNK ? total - first : CHUNK;
        tensor_read(tensor, value, first, count, values);
        tensor_read(tensor, reference, first, count, references);
        add_chunk(&d, &r, values, references, count, is_real ? 0.1 : 0);
    }
    return d;
}

void difference_add(difference *sum, const difference *d)
{
    sum->error_squares += d->error_squares;
    sum->reference_squares += d->reference_squares;
    sum->value_squares += d->value_squares;
    sum->products += d->products;
    sum->max_abs = fmax(sum->max_abs, d->max_abs);
    sum->elements += d->elements;
    sum->elements_differing += d->elements_differing;
    sum->rows += d->rows;
    sum->rows_agreeing += d->rows_agreeing;
}

double difference_relative(const difference *d)
{
    if (isinf(d->max_abs))
        return INFINITY;
    return d->error_squares == 0 ? 0 : sqrt(d->error_squares / d->reference_squares);
}

double difference_cosine(const difference *d)
{
    if (isinf(d->max_abs))
        return 0;
    if (d->error_squares == 0)
        return 1;
    double norms = sqrt(d->value_squares) * sqrt(d->reference_squares);
    return norms > 0 ? fmin(d->products / norms, 1) : 0;
}

double difference_top1(const difference *d)
{
    return d->rows ? (double)d->rows_agreeing / (double)d->rows : NAN;
}

static double error_of(const budget *b, const difference *d, double least_norm)
{
    if (isinf(d->max_abs))
        return INFINITY;
    if (b->discrete)
        return d->elements ? (double)d->elements_differing / (double)d->elements : 0;
    if (b->rounding > 0 && d->max_abs <= b->rounding)
        return 0;
    return sqrt(d->error_squares) / fmax(sqrt(d->reference_squares), fmax(least_norm, 1e-30));
}

double budget_error(const budget *b, const difference *d)
{
    return error_of(b, d, 0);
}

double budget_single_error(const budget *b, const difference *d)
{
    return error_of(b, d, b->least_norm);
}
