/* Deputy's name and its failures, as ONNX Runtime shows them. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_ERRORS_H
#define DEPUTY_HOSTS_ONNXRUNTIME_ERRORS_H

#include "onnxruntime/engine.h"

#define PROVIDER_NAME "Deputy"
/* The host warns if nodes run on more providers than the program has chosen. This one takes no
 * node, and makes up the number. The CPU's own would do so too, but it leaves nothing to a provider
 * that is added later, and the host fails if the program adds it as well. */
#define FALLBACK_NAME "DeputyFallback"

/* Returns the status with this thread's message, for the host to free, or NULL for DEPUTY_OK. */
OrtStatus *errors_for_host(const OrtApi *api, deputy_status status);

#endif
