/* Providers that take no node, and have no state. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_IDLE_H
#define DEPUTY_HOSTS_ONNXRUNTIME_IDLE_H

#include "base/status.h"
#include "onnxruntime/engine.h"

/* `name` must outlive the provider. */
MUST_CHECK deputy_status idle_create(const char *name, OrtEp **out);
/* Frees the provider if it is an idle one, and says whether it was. */
bool idle_release(OrtEp *table);

#endif
