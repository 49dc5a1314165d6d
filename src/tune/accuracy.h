/* The third filter: whether a plan's answers are within budget. docs/accuracy.md explains it. */
#ifndef DEPUTY_TUNE_ACCURACY_H
#define DEPUTY_TUNE_ACCURACY_H

#include "tune/reference.h"

/* Set the first four, and zero the rest. */
typedef struct accuracy {
    const tuning_problem *problem;
    trials *trials;
    const findings *findings;
    reference *reference;

    /* These are about the latest plan to be judged. */
    criteria *criteria;
    error_tally *tallies;    /* For each part. */
    difference *differences; /* For each part, on the latest sample. */
    uint32_t real_samples, synthetic_samples;
    bool is_only_measured; /* Its error is reported, and held to no budget. */
    bool is_accepted;      /* It has passed the acceptance test, on real inputs. */

    /* A plan that only just fits its budget would be over on many an input, and each of those that
     * is compared costs two runs. So where speed is the aim, a plan that is trimmed to its budget,
     * as a calibrated one always is, must be within it on every sample. */
    bool is_for_speed, is_trimmed;
    double strictness; /* Above 1, labels have shown that budgets must shrink by this factor. */
    bool has_refused;  /* Some plan has failed, so the search has used the reference's samples. */
    bool hides_feeds;  /* The latest failure shows only in slices that have no extra outputs. */
} accuracy;

typedef struct assessment {
    double score; /* The worst error over its budget: above 1 fails. Infinite for a failure. */
    double error; /* That error. */
    double floor; /* The noise floor of the part that has it, or 0 if that is not known. */
    trial_fault fault;
    sample_subset telling; /* The samples that show the fault best, the worst first. */
    bool is_certain;       /* Other samples would not be likely to undo the failure. */
    /* The noise floor is too high for outputs to tell right from wrong, so the plan must also be
     * free of defects. */
    bool needs_audit;
} assessment;

/* Judges a plan on the reference's samples. With `which` NULL it tries them all, on the slices that
 * would serve, and records in `p` how long those took. */
MUST_CHECK deputy_status accuracy_assess(accuracy *acc, plan *p, const sample_subset *which,
                                         assessment *out);
/* Judges, by the budgets of `p`, the whole region on cpu and quantised as `like` would have it. */
MUST_CHECK deputy_status accuracy_probe(accuracy *acc, const plan *p, const target *like,
                                        const sample_subset *which, assessment *out);
/* From the latest assessment, which `p` passed: the criteria for its calls, and the summary's
 * accuracy. */
MUST_CHECK deputy_status accuracy_conclude(const accuracy *acc, const plan *p,
                                           criteria **out_criteria, plan_summary *summary);
void accuracy_destroy(accuracy *acc);

/* The steps of an assessment, for the acceptance test to go on with. */

bool accuracy_can_judge(const accuracy *acc, const plan *p); /* Whether all its targets answer. */
/* The plan with cpu in place of each target that gives no answers. NULL when out of memory. */
plan *accuracy_runnable(const accuracy *acc, const plan *p);
/* Adds the trial's latest run, which has the first `count` of the reference's tensors, to the
 * tallies. It takes the noise floor if the run needs it, and gives the run's own score. */
MUST_CHECK deputy_status accuracy_add_run(accuracy *acc, const trial *loaded, uint32_t count,
                                          const sample *answer, double *out_score);
/* Scores these tallies, one for each part, against the budgets. It leaves `telling` alone. */
void accuracy_score(accuracy *acc, const error_tally *tallies, assessment *out);

#endif
