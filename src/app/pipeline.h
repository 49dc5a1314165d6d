/* A model's asynchronous runs. Safe from any thread. */
#ifndef DEPUTY_APP_PIPELINE_H
#define DEPUTY_APP_PIPELINE_H

#include "app/inference.h"

typedef struct pipeline pipeline;

MUST_CHECK deputy_status pipeline_create(pipeline **out);
/* Gives DEPUTY_CANCELLED if a request had not started. NULL is allowed. */
deputy_status pipeline_close(pipeline *p);

/* Takes the call over, even on failure. `width` is how many requests may run at once. */
MUST_CHECK deputy_status pipeline_submit(pipeline *p, inference *call, int width,
                                         deputy_request **out);
int pipeline_descriptor(const pipeline *p);

#endif
