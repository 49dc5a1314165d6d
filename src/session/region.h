/* Nodes claimed from the host, as the host calls them. */
#ifndef DEPUTY_SESSION_REGION_H
#define DEPUTY_SESSION_REGION_H

#include "graph/graph.h"

typedef struct region region;

/* Its inputs and outputs give the order of a call's buffers; a tensor's `index` is the host's. */
const deputy_graph *region_graph(const region *r);

/* For a host that allocates before it calls: sets the outputs' shapes from the inputs' shapes. */
MUST_CHECK deputy_status region_shapes(region *r, deputy_call *call);

/* Answers one call, from any number of threads at once. Every input has its shape. An output has
 * its shape and data, or else is left to the call's `allocate`. Fails only when the standby does,
 * or under `strict`. */
MUST_CHECK deputy_status region_run(region *r, deputy_call *call);

/* The host has overwritten constants that the graph borrows, or now has this many threads. This
 * drops every plan and compiles the standby again. No call of the region may be in flight. */
MUST_CHECK deputy_status region_renew(region *r, int threads);

/* Stops its tuning, after which the host's constants are not read again. NULL is allowed. */
void region_close(region *r);

#endif
