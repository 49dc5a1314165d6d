/* One call of a model, whose buffers have been checked. */
#ifndef DEPUTY_APP_INFERENCE_H
#define DEPUTY_APP_INFERENCE_H

#include "app/versions.h"
#include "backend/queue.h"

typedef struct inference {
    versions *versions;
    const model_ports *ports;
    deputy_buffer *inputs; /* Its own copy of the array, which inference_close frees. */
    deputy_buffer *outputs;
    urgency urgency;
    int version_number; /* That of the version which answered, or 0. */
} inference;

MUST_CHECK deputy_status inference_run(inference *call);
void inference_close(inference *call);

#endif
