/* What Deputy must know of particular ONNX ops. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_OPS_H
#define DEPUTY_HOSTS_ONNXRUNTIME_OPS_H

#include "graph/graph.h"

/* Sets the node's flags and shape inputs, and the quantisation of the tensors that it tells of.
 * Returns why the op must stay with the host, or NULL. */
const char *ops_describe(graph *g, deputy_node *node);
/* In a finished graph, ties an activation to the op before it where a QuantizeLinear follows. */
void ops_join_activations(graph *g);

#endif
