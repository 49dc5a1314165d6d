/* Makes a new graph out of an old one, node by node, and records where each node came from.
 *
 * A failure to allocate is remembered and reported by graph_builder_finish, so no step before that
 * needs a check. */
#ifndef DEPUTY_GRAPH_BUILDER_H
#define DEPUTY_GRAPH_BUILDER_H

#include "graph/graph.h"

/* For each node of one graph, the nodes of another whose work it does. It may have none, and
 * several nodes may share one. Node n has origins[starts[n]] up to origins[starts[n + 1]]. */
typedef struct node_map {
    const uint32_t *starts;
    const int32_t *origins;
} node_map;

typedef struct graph_builder {
    /* The graph so far, or NULL. Its format, tensors and ports may be edited in place, but adding a
     * tensor or a node can move that array. */
    graph *graph;
    bool keeps_positions; /* Unless it is set, the tensors that nothing uses are dropped. */
    /* Set before it is opened: the graph will be thrown away, so a pass may stop at its first
     * change. */
    bool is_a_probe;

    uint32_t *starts;
    int32_t *origins;
    size_t tensor_room, node_room, start_room, origin_room;
} graph_builder;

/* The new graph starts with the tensors and ports of `from`, at the same positions, and with no
 * node. It borrows from `from`, and keeps it alive. */
MUST_CHECK deputy_status graph_builder_open(graph_builder *b, graph *from);

/* Copies the tensor with all that it points to, and gives its position. */
int32_t graph_builder_add_tensor(graph_builder *b, const deputy_tensor *tensor);
/* Copies the node with all that it points to. Nodes must be added in dependency order. */
void graph_builder_add_node(graph_builder *b, const deputy_node *node, const int32_t *origins,
                            uint32_t origin_count);
/* Adds a node without copying what it points to, which must belong to `from`. Its origin may be
 * NO_NODE. */
void graph_builder_keep_node(graph_builder *b, const deputy_node *node, int32_t origin);

/* The node with all that it points to in the pool, for one who is not yet ready to add it. */
deputy_node graph_builder_copy_node(pool *p, const deputy_node *node);
deputy_quantization graph_builder_copy_scales(pool *p, deputy_quantization q); /* Likewise. */

/* Empties the builder even if it fails. The map belongs to the graph; `out_map` may be NULL. */
MUST_CHECK deputy_status graph_builder_finish(graph_builder *b, graph **out, node_map *out_map);
void graph_builder_discard(graph_builder *b); /* An empty builder is allowed. */

#endif
