/* TFLite's ops as the API's operations. */
#ifndef DEPUTY_NEURAL_NNAPI_OPS_H
#define DEPUTY_NEURAL_NNAPI_OPS_H

#include "neural/builder.h"

/* Adds the node's operations to the builder's model, or refuses with DEPUTY_UNSUPPORTED. */
deputy_status ops_add_node(nn_builder *b, const deputy_node *node);

#endif
