/* The execution provider that the host makes for each of its sessions. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_PROVIDER_H
#define DEPUTY_HOSTS_ONNXRUNTIME_PROVIDER_H

#include "base/status.h"
#include "onnxruntime/engine.h"

MUST_CHECK deputy_status provider_create(const OrtApiBase *base,
                                         const OrtSessionOptions *host_options, OrtEp **out);
void provider_release(OrtEp *table);

#endif
