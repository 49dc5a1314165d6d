/* The acceptance test of the plan that the search has ended with. */
#ifndef DEPUTY_TUNE_ACCEPT_H
#define DEPUTY_TUNE_ACCEPT_H

#include "tune/accuracy.h"

/* Assesses the plan in full, and then on samples that the search has not used. If it fails on
 * those, the reference takes the worst of them in, as the assessment's telling samples. If it does
 * not fail, `acc->is_accepted` says whether the evidence was enough to spare it a probation. */
MUST_CHECK deputy_status accept_plan(accuracy *acc, plan *p, assessment *out);

#endif
