/* Wanted nodes, in as few regions as the nodes left to the host allow. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_SPLIT_H
#define DEPUTY_HOSTS_ONNXRUNTIME_SPLIT_H

#include "session/claim.h"

#define NO_REGION RELEASED_TO_HOST

/* Numbers the regions from 0 in the order in which they run, and gives each node's. Wanted nodes
 * that fit no region are refused, and those whose shapes depend on values get NODE_VARIES. */
MUST_CHECK deputy_status split_nodes(claim *c, graph *g, int32_t *out_regions, int32_t *out_count);
/* Makes one of those regions, and may open the shapes of the tensors that enter and leave it. */
MUST_CHECK deputy_status split_make_region(claim *c, graph *g, const int32_t *regions,
                                           int32_t which, region **out);

#endif
