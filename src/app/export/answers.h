/* A model's answer to one sample, as a copy. */
#ifndef DEPUTY_APP_EXPORT_ANSWERS_H
#define DEPUTY_APP_EXPORT_ANSWERS_H

#include "app/version.h"
#include "backend/backend.h"
#include "run/sample.h"

/* `engine` answers, or `kernels` if that is NULL. */
MUST_CHECK deputy_status answers_find(version *engine, compiled *kernels, const model_ports *ports,
                                      const sample *inputs, sample **out);

#endif
