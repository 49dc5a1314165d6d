/* The third filter: whether a plan's answers are within budget. docs/concepts.md has the rules. */
#ifndef DEPUTY_TUNE_ACCURACY_H
#define DEPUTY_TUNE_ACCURACY_H

#include "tune/reference.h"

/* Set the first four, and zero the rest. */
typedef struct accuracy {
    const tuning_problem *problem;
    trials *trials;
    const findings *findings;
    reference *reference;
    difference *latest; /* For each sample and tensor, how far the latest plan was off. */
} accuracy;

typedef struct assessment {
    double score; /* The worst error over its budget: above 1 fails. Infinite for a failure. */
    double error; /* That error. */
    trial_fault fault;
    sample_subset telling; /* The samples that show the fault best. */
} assessment;

/* With `which` NULL it tries every sample, and records in `p` how long its slices took. */
MUST_CHECK deputy_status accuracy_assess(accuracy *acc, plan *p, const sample_subset *which,
                                         assessment *out);
/* From the latest full assessment, which `p` passed: the budget for each of the region's outputs,
 * and the summary's accuracy. */
MUST_CHECK deputy_status accuracy_conclude(const accuracy *acc, const plan *p, budget *out_budgets,
                                           plan_summary *summary);
void accuracy_destroy(accuracy *acc);

#endif
