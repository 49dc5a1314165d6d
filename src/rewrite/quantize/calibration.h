/* What real inputs have shown of a region's float tensors, and which of its layers must stay in
 * float. It knows a tensor in any slice of the region, and through any pass that keeps the tensor.
 */
#ifndef DEPUTY_REWRITE_QUANTIZE_CALIBRATION_H
#define DEPUTY_REWRITE_QUANTIZE_CALIBRATION_H

#include "graph/graph.h"

#define MOST_CALIBRATED 64 /* Samples. More would hardly move a range. */

typedef struct tensor_range {
    float least, most; /* The wrong way round until the tensor has been seen. */
    /* The mean of each channel, for a tensor that weights are applied to; else NULL. */
    float *means;
    uint32_t channels, sightings;
    int32_t axis;
} tensor_range;

typedef struct calibration {
    const graph *graph;
    tensor_range *ranges; /* For each of its tensors. */
    /* Likewise, with a bit for each quantizer that is to leave the tensor's node in float. */
    uint32_t *stays_float;
    /* The samples that the ranges come from, which can therefore prove nothing. With none, there is
     * no calibration yet. */
    uint32_t digests[MOST_CALIBRATED], sample_count;
    struct sample_source {
        uint32_t folder, contents, scale; /* Digests, which are 0 if they came from no folder. */
    } source;

    int32_t *position_of; /* For each of the host's numbers. */
    int32_t index_count;
} calibration;

/* An empty one, which lives in the pool and borrows the graph. NULL when out of memory. */
calibration *calibration_create(pool *p, const graph *region);
void calibration_forget(calibration *c);

/* The tensor's position in the region, or DEPUTY_NO_TENSOR if a pass has made it. */
int32_t calibration_find(const calibration *c, const deputy_tensor *tensor);
/* NULL unless the tensor has been seen, and was always finite. */
const tensor_range *calibration_range(const calibration *c, const deputy_tensor *tensor);

/* Takes in one value of the region's tensor `t`. */
void calibration_observe(calibration *c, int32_t t, const deputy_buffer *value);
void calibration_add_sample(calibration *c, hash digest);
bool calibration_has_sample(const calibration *c, hash digest); /* NULL has none. */

/* Text that holds every bit of it, from the pool. NULL if it is NULL or empty. */
char *calibration_write(const calibration *c, pool *p);
/* False if the text is no calibration of this region, and the calibration is then empty. */
bool calibration_read(calibration *c, const char *text);

#endif
