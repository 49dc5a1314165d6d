/* Keeps a file of weights from staying resident in a worker beside the engine's packed copy. These
 * touch every read-only mapping of the graph's files, the engine's own too, so no other thread may
 * remove one meanwhile. That is why the application's process must not call them. */
#ifndef DEPUTY_BACKEND_STREAMING_H
#define DEPUTY_BACKEND_STREAMING_H

#include <deputy/backend.h>

/* Hands the files' pages back to the system's cache, once. */
void streaming_release(const deputy_graph *view);
/* As deputy_core's stream_weights. */
deputy_status streaming_run(const deputy_graph *view, deputy_status (*work)(void *user),
                            void *user);

#endif
