/* The comparison that Deputy makes of its own answers, for applications. */
#include "app/arguments.h"
#include "run/compare.h"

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
    difference_add(&d, &(difference){.error_squares = sum->sums[0],
                                     .reference_squares = sum->sums[1],
                                     .value_squares = sum->sums[2],
                                     .products = sum->sums[3],
                                     .max_abs = sum->max_abs});
    *sum = (deputy_difference){
        .error = difference_relative(&d),
        .cosine = difference_cosine(&d),
        .max_abs = d.max_abs,
        .sums = {d.error_squares, d.reference_squares, d.value_squares, d.products}};
    return DEPUTY_OK;
}
