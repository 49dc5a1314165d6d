/* Deputy adds itself to a host's session options: for a host that it runs itself, and for any
 * program that loads it as a library of custom ops. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_REGISTRATION_H
#define DEPUTY_HOSTS_ONNXRUNTIME_REGISTRATION_H

#include "onnxruntime/engine.h"
#include "session/session.h"

/* Makes the host's session that is created from `host_options` use `s`, which must be alive then
 * and have the engine's `base` as its host's `api`. Registers the provider if nobody has. */
MUST_CHECK deputy_status registration_attach(const ort_engine *e, OrtSessionOptions *host_options,
                                             session *s);

#endif
