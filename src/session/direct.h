/* A node that no CPU engine can run, such as a vendor's precompiled op. It has no standby, so it is
 * in no region: one backend answers for it unchecked, and for the declared shapes only.
 * One thread at a time. */
#ifndef DEPUTY_SESSION_DIRECT_H
#define DEPUTY_SESSION_DIRECT_H

#include "graph/graph.h"
#include "session/session.h"

typedef struct direct direct;

/* Compiles the node on the first named backend that can take it. A failure says why none can. */
MUST_CHECK deputy_status direct_open(session *s, graph *parent, int32_t node, int threads,
                                     direct **out);
void direct_close(direct *d); /* NULL is allowed. */

const deputy_graph *direct_graph(const direct *d); /* As region_graph. */
const char *direct_target(const direct *d);

MUST_CHECK deputy_status direct_shapes(const direct *d, deputy_call *call);
/* After a fault it starts the backend afresh and tries once more. An input without data is the op's
 * scratch space, and an output without data is not wanted. */
MUST_CHECK deputy_status direct_run(direct *d, deputy_call *call);

#endif
