/* Inputs on which engines get discrete ops wrong: ties, negatives, halves, the ends of a type, and
 * integers that float32 or int32 cannot hold. They are made for the user's own node. Pure. */
#ifndef DEPUTY_CHECK_HOSTILE_H
#define DEPUTY_CHECK_HOSTILE_H

#include "graph/graph.h"

/* Each round has values of one theme, so that a failure can be explained. */
typedef enum hostile_theme {
    HOSTILE_TIES,
    HOSTILE_NEGATIVES,
    HOSTILE_BEYOND_FLOAT32,
    HOSTILE_BEYOND_INT32,
    HOSTILE_ENDS,
    HOSTILE_THEME_COUNT,
} hostile_theme;

const char *hostile_theme_name(hostile_theme theme); /* "ties" */

/* Whether the node's result is either exact or wrong. */
bool hostile_applies(const deputy_graph *view, const deputy_node *node);

/* What a verdict on the node holds for: its op, attributes, types and small constants, and the
 * length of the axes along which it chooses. Neither names nor other shapes count. */
hash hostile_key(const deputy_graph *view, const deputy_node *node);

/* A node on trial. */
typedef struct hostile_subject {
    const graph *slice; /* The node and the quantisation nodes around it, with one output. */
    const deputy_node *node;
    deputy_precision precision; /* The mode's. Floats get only values that it can hold. */
} hostile_subject;

/* Fills in one of the slice's inputs. Indices are in range, and no division can trap. */
void hostile_fill(const hostile_subject *s, uint32_t input, hostile_theme theme, uint64_t *seed,
                  void *out);

/* The first element of the output that is wrong, or SIZE_MAX. Plain integers must be equal. Other
 * values may differ as much as storing them in the mode explains. */
size_t hostile_first_wrong(const hostile_subject *s, const void *value, const void *reference);

#endif
