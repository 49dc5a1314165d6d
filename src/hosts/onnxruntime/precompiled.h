/* Nodes that a vendor's compiler has made. No CPU engine runs one, so it is in no region, and goes
 * straight to a backend. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_PRECOMPILED_H
#define DEPUTY_HOSTS_ONNXRUNTIME_PRECOMPILED_H

#include "hosts/onnxruntime/import.h"
#include "session/claim.h"

/* `out` has an item for each node, which starts as NULL, and stays so unless a backend has taken
 * the node. The caller closes them, even after a failure. This must come before any region is made,
 * which may open the shapes of these nodes' tensors. */
MUST_CHECK deputy_status precompiled_claim(const import_source *from, const imported *model,
                                           claim *c, direct **out);

#endif
