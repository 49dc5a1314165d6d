/* How far a plan is trusted, from the calls that have been compared with the standby.
 * The caller keeps calls from overlapping. */
#ifndef DEPUTY_RUN_PROBATION_H
#define DEPUTY_RUN_PROBATION_H

#include "check/acceptance.h"
#include "check/criteria.h"

typedef struct probation {
    const part_list *list;
    tolerance *tolerances; /* Its own copy, which calls may tighten. */
    bool is_on;
    error_tally *tallies; /* For each part, over the inputs of the test in hand. */
    hash in_test[AMPLE_EVIDENCE];
    uint32_t test_count;
    hash seen[2 * LEAST_EVIDENCE]; /* Inputs that have passed. */
    uint32_t seen_count;
} probation;

typedef enum verdict {
    WITHIN_BUDGET,
    /* Over budget, so this call gets the standby's answer. But the host's own kernels differ as
     * much on some inputs, so the plan has passed. */
    WITHIN_NOISE,
    OVER_BUDGET,  /* As rounding makes some inputs: this call gets the standby's answer. */
    POOL_IS_OVER, /* Several together are over: the tuner must judge the plan again. */
    WRONG,        /* Beyond anything that rounding explains. */
} verdict;

typedef struct judgement {
    verdict verdict;
    uint32_t part; /* The worst one, with its figures. */
    double error, budget;
    bool leans_on_floor; /* Only the noise floor keeps some part within its budget. */
    /* That floor is high, and the part's size is far from what it was where the floor was taken. */
    bool is_far_from_floor;
} judgement;

/* It borrows the criteria's parts. Fails through the pool. */
void probation_init(probation *p, pool *memory, const criteria *c, bool is_accepted);
void probation_restart(probation *p);
bool probation_has_seen(const probation *p, hash inputs);
/* Gives an output the budget of a state. The plan has to pass again if that is tighter. */
void probation_mark_state(probation *p, uint32_t output);

/* Takes one call's differences, one for each part. `inputs` is their digest. Only distinct inputs
 * that are `real` are evidence. */
judgement probation_judge(probation *p, const difference *differences, hash inputs, bool real);

#endif
