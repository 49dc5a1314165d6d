/* The coarsest arithmetic that each tensor of a graph has been through. */
#ifndef DEPUTY_CHECK_ARITHMETIC_H
#define DEPUTY_CHECK_ARITHMETIC_H

#include "graph/graph.h"

typedef enum arithmetic {
    ARITHMETIC_FLOAT32,
    ARITHMETIC_NARROW,    /* Floats of 16 bits, or a target that computes floats in fewer bits. */
    ARITHMETIC_QUANTIZED, /* The model's own integer arithmetic on real numbers. */
} arithmetic;

/* One for each tensor, from `memory`, or NULL when out of memory. `is_narrowed` says for each node
 * whether its target computes floats in under 32 bits. It may be NULL for none. */
arithmetic *arithmetic_trace(const graph *g, const bool *is_narrowed, pool *memory);
arithmetic arithmetic_of_type(const deputy_tensor *tensor);

#endif
