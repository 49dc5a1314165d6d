/* Tensors and nodes, in no particular format. A graph is built once and then only read. */
#ifndef DEPUTY_GRAPH_GRAPH_H
#define DEPUTY_GRAPH_GRAPH_H

#include "base/hash.h"
#include "base/pool.h"
#include "base/status.h"
#include "graph/tensor.h"

#include <stdatomic.h>

#define MAX_NODES 1000000
#define NO_NODE (-1)

/* Flags beside deputy_node_flags, which only Deputy reads. */
enum {
    /* The shapes of a region's inputs do not decide those of the node's outputs, or one of its
     * values is no plain tensor. Only cpu takes such a node. */
    NODE_VARIES = 1 << 16,
    NODE_SIZED_BY_DATA =
        1 << 17, /* The values of every input decide its shapes, as NonZero's do. */
    /* In a range's graph, it computes a few numbers from shapes and constants alone. Each slice
     * that reads them has a copy of it. */
    NODE_SHAPE_ARITHMETIC = 1 << 18,
    NODE_AT_EDGE = 1 << 24, /* Deputy runs it itself, for the backend (backend/edges.h). */
};

enum { RELEASED_TO_HOST = -1, RELEASED_AS_COPY = -2 };

typedef struct graph {
    deputy_graph view; /* First, so that a view of ours leads back to its graph. */
    /* The view's arrays, for whoever creates the graph to fill in. */
    deputy_tensor *tensors;
    deputy_node *nodes;
    int32_t *inputs, *outputs;
    pool pool; /* The pool holds whatever the arrays point to and do not borrow. */

    /* Set by graph_finish. */
    int32_t *producer; /* For each tensor, its node or NO_NODE. */
    bool *constant;    /* For each node, whether it depends on constants alone. */

    /* A graph that was made from another keeps that one alive. A part also has the position in its
     * parent of each tensor and node. */
    struct graph *parent;
    int32_t *tensor_origin, *node_origin;

    /* Shaping sets these, and parts and copies inherit them: the region with the shapes that its
     * model declares, or NULL. Use graph_declared_position to find a tensor in it. */
    struct graph *declared;
    const int32_t *declared_tensor;
    /* NULL unless the graph is a range's (graph/range.h). By declared position, the values that
     * each output of a NODE_SHAPE_ARITHMETIC node has in the usual call. */
    const void *const *usual_values;

    /* A host sets this in a model that release 0.1 cut into other regions: each node's region then,
     * in the order in which they ran, or a RELEASED_ value. Bundles of that release need it. */
    const int32_t *released_region;

    atomic_int references;
} graph;

/* A zeroed graph with room for these counts. The caller may lower the view's counts. */
MUST_CHECK deputy_status graph_create(deputy_format format, size_t tensors, size_t nodes,
                                      size_t inputs, size_t outputs, graph **out);
/* Checks ranks, positions and dependency order, sets the `bytes` of tensors that are not
 * constants, and replaces NULL names with "". */
MUST_CHECK deputy_status graph_finish(graph *g);

graph *graph_retain(graph *g);
void graph_release(graph *g); /* NULL is allowed. */

/* What to take out of a graph. */
typedef struct graph_part {
    const int32_t *nodes; /* In any order, without repeats. */
    size_t node_count;
    const int32_t *outputs; /* In the order that the part will have them, without repeats. */
    size_t output_count;
    /* Which nodes outside `nodes` are copied in when the part reads them; NULL for none. */
    const bool *copied;
} graph_part;

/* The part as a finished graph that borrows from, and keeps alive, its parent. Its inputs are the
 * tensors that it reads and neither holds nor computes, in the parent's order. */
MUST_CHECK deputy_status graph_extract(graph *parent, const graph_part *part, graph **out);

/* Nodes [first, first + count), with the constants that they need. Its outputs are whatever they
 * compute and do not use up among themselves. */
MUST_CHECK deputy_status graph_extract_range(graph *parent, uint32_t first, uint32_t count,
                                             graph **out);

/* The nodes whose refusal is NULL. Their outputs are what the graph gives, or a refused node reads.
 * It gives NULL if there are no such tensors. */
MUST_CHECK deputy_status graph_extract_unrefused(graph *parent, const char *const *refusals,
                                                 graph **out);

/* An unfinished copy with the same positions, and room for `extra_outputs` more outputs. */
MUST_CHECK deputy_status graph_copy(graph *parent, size_t extra_outputs, graph **out);

/* The position in `g->declared` of one of the graph's tensors. */
static inline int32_t graph_declared_position(const graph *g, int32_t t)
{
    return g->declared_tensor ? g->declared_tensor[t] : t;
}

/* Covers all that decides the graph's answers, weights included, and no name or host's index. A
 * length counts as open, whatever it is in the usual call. */
hash graph_hash(const deputy_graph *view);
/* Quick enough for start-up: ops, shapes and the first bytes of each constant. */
hash graph_fingerprint(const deputy_graph *view);

/* How many inputs of nodes the tensor is. It looks at every node. */
uint32_t graph_count_readers(const graph *g, int32_t t);

/* Both give NULL for a tensor that the node leaves out, and for a position that it lacks. */
const deputy_tensor *node_input(const deputy_graph *view, const deputy_node *node, int32_t i);
const deputy_tensor *node_output(const deputy_graph *view, const deputy_node *node, int32_t i);
const deputy_attribute *node_attribute(const deputy_node *node, const char *name); /* Or NULL. */
/* An attribute that is one integer, or `otherwise` if the node has no such attribute. */
int64_t node_int(const deputy_node *node, const char *name, int64_t otherwise);
/* Likewise for a float, a text, and item i of a list of integers. */
double node_float(const deputy_node *node, const char *name, double otherwise);
const char *node_text(const deputy_node *node, const char *name, const char *otherwise);
int64_t node_item(const deputy_node *node, const char *name, size_t i, int64_t otherwise);
size_t attribute_bytes(const deputy_attribute *attribute); /* Without a text's NUL. */
/* The node's own name, or else its first output's. */
const char *node_label(const deputy_graph *view, const deputy_node *node);
size_t node_weight_bytes(const deputy_graph *view, const deputy_node *node);
size_t graph_input_bytes(const deputy_graph *view);
size_t graph_output_bytes(const deputy_graph *view);
bool node_input_decides_shape(const deputy_node *node, uint32_t i);
bool graph_varies(const deputy_graph *view); /* One of its nodes has NODE_VARIES. */
/* Marks, in a zeroed array, each tensor whose values decide a shape that does not vary. */
void graph_find_shape_inputs(const deputy_graph *view, bool *deciding);
bool graph_has_open_shapes(const deputy_graph *view);
bool graph_is_quantized(const deputy_graph *view);

#endif
