/* The host's sparse weights, as dense constants. */
#ifndef DEPUTY_HOSTS_LITERT_SPARSE_H
#define DEPUTY_HOSTS_LITERT_SPARSE_H

#include "graph/graph.h"
#include "litert/tflite_abi.h"

/* For an input of the node that is sparse: why Deputy cannot take it, or NULL. The reason reads on
 * from the tensor's name. */
const char *sparse_refusal(const TfLiteContext *context, const graph *g, const deputy_node *node,
                           uint32_t input);

/* Gives dense values to the sparse weights of each node whose entry in `refusals` is NULL. */
MUST_CHECK deputy_status sparse_expand(const TfLiteContext *context, graph *g,
                                       const char *const *refusals);

#endif
