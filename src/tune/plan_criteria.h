/* The criteria that follow from a plan's arithmetic and from the options. */
#ifndef DEPUTY_TUNE_PLAN_CRITERIA_H
#define DEPUTY_TUNE_PLAN_CRITERIA_H

#include "check/criteria.h"
#include "tune/problem.h"

/* `p` is NULL for the standby, and `tensors` is NULL for the region's outputs. */
MUST_CHECK deputy_status plan_criteria(const tuning_problem *problem, const plan *p,
                                       const int32_t *tensors, uint32_t count, criteria **out);

#endif
