/* What a node means, whatever its format. Each function works from the node and its tensors as they
 * are now, copes with open and with nonsensical shapes, and needs no finished graph. */
#ifndef DEPUTY_FORMAT_OP_INFO_H
#define DEPUTY_FORMAT_OP_INFO_H

#include "graph/graph.h"

deputy_op_info op_describe(const deputy_graph *view, const deputy_node *node);
const char *op_kind_name(deputy_op_kind kind); /* "depthwise_conv" */

/* Multiply-accumulates, or elementary operations. It gives 0 while shapes are open. */
int64_t op_count_macs(const deputy_graph *view, const deputy_node *node);

/* Sets the node's `shape_inputs` and `macs`, and adds the flags that follow from its op. A TFLite
 * custom op must have DEPUTY_NODE_CUSTOM already, since its name alone does not tell. */
void op_annotate(const deputy_graph *view, deputy_node *node);
void op_annotate_all(graph *g);

#endif
