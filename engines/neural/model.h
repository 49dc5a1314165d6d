/* A slice, or one node of it, as a finished model of an API. */
#ifndef DEPUTY_NEURAL_MODEL_H
#define DEPUTY_NEURAL_MODEL_H

#include "neural/builder.h"

/* Replaces the builder's model with a finished one, or refuses with DEPUTY_UNSUPPORTED. */
deputy_status model_make_slice(nn_builder *b, int mode);
/* The `accept` of a backend whose state starts with its nn_driver. */
deputy_status model_accept(void *backend, const deputy_slice *slice, deputy_verdict *out);

#endif
