/* A slice, or one node of it, as a finished model of the API. */
#ifndef DEPUTY_NEURAL_MODEL_H
#define DEPUTY_NEURAL_MODEL_H

#include "neural/builder.h"

/* Each replaces the builder's model with a finished one, and refuses with DEPUTY_UNSUPPORTED. A
 * node that only unpacks a constant needs no operation, and then gets no finished model. */
deputy_status model_make_slice(nn_builder *b, int mode);
deputy_status model_make_node(nn_builder *b, const deputy_node *node, int mode);

#endif
