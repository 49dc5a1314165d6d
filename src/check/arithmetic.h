/* The coarsest arithmetic that each tensor of a graph has been through. */
#ifndef DEPUTY_CHECK_ARITHMETIC_H
#define DEPUTY_CHECK_ARITHMETIC_H

#include "graph/graph.h"

typedef enum arithmetic {
    ARITHMETIC_FLOAT32,
    ARITHMETIC_NARROW,     /* Floats of 16 bits, or a target that computes floats in fewer bits. */
    ARITHMETIC_QUANTIZED,  /* The model's own integer arithmetic on real numbers. */
    ARITHMETIC_CALIBRATED, /* Floats that Deputy has quantised, as the user has asked. */
} arithmetic;

/* One for each tensor, from `memory`, or NULL when out of memory. `of_targets` says for each node
 * how its target computes floats. NULL stands for float32. */
arithmetic *arithmetic_trace(const graph *g, const arithmetic *of_targets, pool *memory);
arithmetic arithmetic_of_type(const deputy_tensor *tensor);

#endif
