/* The values of a region's inner tensors on a few samples. The groups run in their order, a stretch
 * at a time, so each runs once and only the tensors that are still needed take memory. */
#ifndef DEPUTY_TUNE_INNER_VALUES_H
#define DEPUTY_TUNE_INNER_VALUES_H

#include "tune/trials.h"

typedef struct inner_values {
    /* The caller sets these, and they are borrowed. The samples have the usual shapes. */
    trials *trials;
    const sample *const *inputs;
    uint32_t count;
    int target; /* It runs the `chosen` groups, and cpu runs the others. */
    const bool *chosen;

    bool has_stopped; /* A stretch has failed to run, so no value may be asked for any more. */
    uint32_t done;    /* How many groups have run. */
    struct held_tensor *tensors;
} inner_values;

MUST_CHECK deputy_status inner_values_open(inner_values *v);
void inner_values_close(inner_values *v); /* It allows one that was never opened. */

/* Before the first advance: the tensor will be asked for on behalf of that group. */
void inner_values_want(inner_values *v, int32_t tensor, uint32_t g);
/* Gives values to all that the groups [first, end) want, and frees what only earlier ones did. */
MUST_CHECK deputy_status inner_values_advance(inner_values *v, uint32_t first, uint32_t end);
const void *inner_values_get(const inner_values *v, int32_t tensor, uint32_t sample_number);

#endif
