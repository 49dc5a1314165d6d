/* The comparison that Deputy makes of its own answers, for applications. */
#include "app/arguments.h"
#include "check/compare.h"
#include "check/tolerance.h"

#include <math.h>

static deputy_status check_buffer(const deputy_port *port, const deputy_buffer *b)
{
    if (b->shape.rank > DEPUTY_MAX_RANK || shape_is_open(&b->shape) || (b->bytes && !b->data) ||
        b->bytes < shape_bytes(port->type, &b->shape))
        return fail(DEPUTY_INVALID, "a buffer to compare needs a shape, and the bytes for it");
    return DEPUTY_OK;
}

deputy_status deputy_difference_add(deputy_difference *sum, const deputy_port *port,
                                    const deputy_buffer *got, const deputy_buffer *wanted)
{
    REQUIRE(sum);
    REQUIRE(port);
    REQUIRE(got);
    REQUIRE(wanted);
    TRY(check_buffer(port, got));
    TRY(check_buffer(port, wanted));
    deputy_tensor tensor = {
        .type = port->type, .shape = got->shape, .quantization = port->quantization};
    difference d = shape_equal(&got->shape, &wanted->shape)
                       ? difference_between(&tensor, got->data, wanted->data)
                       : (difference){.max_abs = INFINITY};
    /* The sums have no room for every measure, so each run adds its worst, weighted by its norm. */
    d.measures[MEASURE_CHANGES] = (ratio){0};
    ratio own = d.measures[MEASURE_WHOLE];
    double worst = tolerance_single_error(&(tolerance){0}, &d);
    double weighted = isfinite(worst) ? fmax(worst * worst * own.scale, own.error) : 0;
    difference_add(&d, &(difference){.measures[MEASURE_WHOLE] = {sum->sums[0], sum->sums[1]},
                                     .products = sum->sums[2],
                                     .max_abs = sum->max_abs});
    const ratio *whole = &d.measures[MEASURE_WHOLE];
    *sum = (deputy_difference){
        .error = difference_relative(&d),
        .cosine = difference_cosine(&d),
        .max_abs = d.max_abs,
        .sums = {whole->error, whole->scale, d.products, sum->sums[3] + weighted}};
    return DEPUTY_OK;
}

double deputy_difference_judged(const deputy_difference *sum)
{
    if (!sum)
        return NAN;
    return difference_relative(&(difference){
        .measures[MEASURE_WHOLE] = {sum->sums[3], sum->sums[1]}, .max_abs = sum->max_abs});
}
