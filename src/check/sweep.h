/* One pass over two sets of real numbers, seen as rows along one axis. This is the part of a
 * comparison that has to be fast. */
#ifndef DEPUTY_CHECK_SWEEP_H
#define DEPUTY_CHECK_SWEEP_H

#include "check/difference.h"
#include "check/strided.h"

#include <deputy/backend.h>

#define MOST_CHANNELS 1024 /* Longer rows hold classes or places, and not channels. */

typedef struct operands {
    const deputy_tensor *tensor; /* It gives the type and the quantisation of both. */
    const void *got, *wanted;
} operands;

/* Every sum is of the errors or of the wanted values. */
typedef struct sweep {
    ratio whole;
    ratio offsets; /* How much of `whole` is the rows' means. */
    double products, max_abs;
    uint64_t rows, rows_changed; /* In their top class. */
    uint64_t upsets;             /* Changes that are no near tie. */
    bool has_no_offsets;         /* Set it if a top score counts from 0, and not from the mean. */
    /* Of the changed rows: the widest margin, and the widest over its row's top score. */
    double widest_margin, widest_share;
    bool finds_crossings;   /* Set it to get the next. */
    double widest_crossing; /* The furthest that a value was from one half, and still crossed it. */
    double channel_errors[MOST_CHANNELS], channel_scales[MOST_CHANNELS];
} sweep;

/* Adds to `sums`. With DEPUTY_NO_AXIS, each row is one element. */
void sweep_rows(const operands *both, const strided *place, int32_t axis, sweep *sums);

#endif
