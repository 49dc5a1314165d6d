/* Deputy as an ONNX Runtime execution provider. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_FACTORY_H
#define DEPUTY_HOSTS_ONNXRUNTIME_FACTORY_H

#include "onnxruntime/engine.h"
#include "session/session.h"

/* Makes the host's session that is created from `host_options` use `s`, which must be alive then
 * and have the engine's `base` as its host's `api`. Registers the provider if nobody has. */
MUST_CHECK deputy_status factory_attach(const ort_engine *e, OrtSessionOptions *host_options,
                                        session *s);

#endif
