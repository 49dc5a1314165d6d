/* Where release 0.1 cut a subgraph with sparse weights, so that its bundles can be read. */
#ifndef DEPUTY_HOSTS_LITERT_RELEASED_SPLIT_H
#define DEPUTY_HOSTS_LITERT_RELEASED_SPLIT_H

#include "session/claim.h"

/* Sets the graph's `released_region` if a sparse node is wanted. */
MUST_CHECK deputy_status released_split_note(const claim *c, graph *g);

#endif
