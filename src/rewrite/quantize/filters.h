/* A weighted layer's weights in int8, and the bias that makes up for their rounding. */
#ifndef DEPUTY_REWRITE_QUANTIZE_FILTERS_H
#define DEPUTY_REWRITE_QUANTIZE_FILTERS_H

#include "rewrite/quantize/quantizer.h"
#include "rewrite/rule.h"

/* New constants. The bias is DEPUTY_NO_TENSOR if the op is to have none. */
typedef struct int8_filter {
    int32_t weights, bias;
} int8_filter;

/* For the node that is being shown. `data_scale` is its data's step, or 0 if that stays in float.
 * The bias is int32 where a QDQ model would have it so, and float32 otherwise. The weights are
 * DEPUTY_NO_TENSOR if they are not all finite, or when out of memory. */
int8_filter filters_quantize(rewriter *r, const quantizer *q, float data_scale);

/* Gives a dense layer its int8 weights directly, so that it multiplies bytes. Only a format's own
 * CPU engine is sure to have such an op. */
extern const rewrite_pass dynamic_dense_pass;

#endif
