/* QNN accepts a QuantizeLinear or a DequantizeLinear, and then drops it if it is all that a model
 * holds. Whether a node compiles must not depend on its neighbours, or it would be blamed for
 * another's fault, so such a node is given a Reshape that changes nothing. */
#ifndef DEPUTY_QNN_LONE_H
#define DEPUTY_QNN_LONE_H

#include <deputy/backend.h>

/* As the core's write_model, but with that Reshape where it is needed. */
deputy_status lone_write_model(const deputy_core *core, const deputy_graph *graph, void **out_model,
                               size_t *out_bytes);

#endif
