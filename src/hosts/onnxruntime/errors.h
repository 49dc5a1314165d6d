/* Deputy's name and its failures, as ONNX Runtime shows them. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_ERRORS_H
#define DEPUTY_HOSTS_ONNXRUNTIME_ERRORS_H

#include "onnxruntime/engine.h"

#define PROVIDER_NAME "Deputy"

/* Returns the status with this thread's message, for the host to free, or NULL for DEPUTY_OK. */
OrtStatus *errors_for_host(const OrtApi *api, deputy_status status);

#endif
