/* Shapes a region for one call's inputs, with the CPU engine's help. */
#ifndef DEPUTY_RUN_REGION_SHAPE_H
#define DEPUTY_RUN_REGION_SHAPE_H

#include "rewrite/varying.h"
#include "run/environment.h"
#include "run/sample.h"

/* The result is as shaping_pass makes it. The caller releases it. */
MUST_CHECK deputy_status region_shape(const environment *env, backend *cpu, graph *region,
                                      const sample *inputs, varying_evidence evidence, graph **out);

#endif
