/* Finds, by trying parts of a plan, the groups behind a fault that their own errors do not explain:
 * a crash, a size limit, a wrong fusion, or rounding that the rest of the model amplifies. */
#ifndef DEPUTY_TUNE_CULPRITS_H
#define DEPUTY_TUNE_CULPRITS_H

#include "tune/accuracy.h"

/* Whether the fault is a failure to compile or to run, and not a wrong answer. */
static inline bool is_failure(const trial_fault *f)
{
    return f->rejection && f->rejection != REJECTED_INACCURATE;
}

typedef struct culprit {
    int32_t group;   /* With it the plan begins to fail. NO_GROUP if time ran out first. */
    int32_t partner; /* The furthest group that it needs in order to fail, or NO_GROUP. */
    bool fails_alone;
    bool is_last_straw; /* Most of the error was there before it. */
    bool any_passed;    /* Some part of the plan worked. */
    assessment shown;   /* Of the smallest part that failed. */
} culprit;

/* `p` has failed as `failed` says. If time runs out, the groups that are still under suspicion are
 * marked in `out_suspects`, which has a zeroed flag for each group. */
MUST_CHECK deputy_status culprits_find(accuracy *acc, const plan *p, const assessment *failed,
                                       culprit *out, bool *out_suspects);
/* Tries one group on the target, with the rest on cpu, for a failure to compile or to run like
 * `failed`. `out->rejection` is NOT_REJECTED if there is none. */
MUST_CHECK deputy_status culprits_try_alone(accuracy *acc, uint32_t g, int target_number,
                                            const assessment *failed, trial_fault *out);

#endif
