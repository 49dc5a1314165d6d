/* ONNX Runtime can tell a tensor's shape only by computing it, and keeps every output until the run
 * ends. So a probe with all of a model's tensors as outputs would hold them all at once. */
#ifndef DEPUTY_REWRITE_SHAPE_READING_H
#define DEPUTY_REWRITE_SHAPE_READING_H

#include "graph/graph.h"

/* The ONNX graph with each output replaced by the list of its dimensions, in int64. Tensors keep
 * their positions. An engine that optimises it would take the declared shapes on trust. */
MUST_CHECK deputy_status shape_reading_graph(graph *probe, graph **out);

#endif
