/* Decides, while a region is shaped, which of its tensors have no shape that a plan can count on.
 *
 * Such a tensor is left open. Any other output of a node with NODE_VARIES is assumed to keep the
 * shape that it has now, and the runner checks that in each call. So a wrong guess here costs
 * time, and never an answer. */
#ifndef DEPUTY_REWRITE_VARYING_H
#define DEPUTY_REWRITE_VARYING_H

#include "graph/graph.h"

typedef struct varying_evidence {
    const bool *seen;      /* NULL, or for each tensor: calls have given it several shapes. */
    bool is_only_evidence; /* No op, not even NonZero, is expected to vary until it is seen to. */
} varying_evidence;

/* `shaped` has the region's tensors with the shapes of one call, and those that vary are opened.
 * `out_varies` has an item for each node: whether it gets NODE_VARIES. */
MUST_CHECK deputy_status varying_open_tensors(const graph *region, varying_evidence evidence,
                                              deputy_tensor *shaped, bool *out_varies);

#endif
