/* Finds the plan for one region and one set of input shapes: stored, or else measured. */
#ifndef DEPUTY_TUNE_TUNER_H
#define DEPUTY_TUNE_TUNER_H

#include "tune/steps.h"

/* DEPUTY_NOT_FOUND if `planning` is off and nothing is stored. A shortage's status if cpu itself
 * met one, so try again later. It calls no engine in this process unless `isolation` is none. */
MUST_CHECK deputy_status tuner_run(const environment *env, const tuning_request *request,
                                   tuned_plan **out);

#endif
