/* How far a plan is trusted, from the calls that have been compared with the standby.
 * The caller keeps calls from overlapping. */
#ifndef DEPUTY_RUN_PROBATION_H
#define DEPUTY_RUN_PROBATION_H

#include "base/pool.h"
#include "run/compare.h"
#include "run/sample.h"

typedef struct probation {
    const budget *budgets;
    uint32_t output_count;
    bool is_on;
    double slack;       /* On the pooled budget. */
    difference *pooled; /* For each output, over `pooled_count` inputs. */
    hash in_pool[ENOUGH_SAMPLES];
    uint32_t pooled_count;
    hash seen[2 * ENOUGH_SAMPLES]; /* Inputs that have passed. */
    uint32_t seen_count;
} probation;

typedef enum verdict {
    WITHIN_BUDGET,
    OVER_BUDGET,  /* As rounding makes some inputs: this call gets the standby's answer. */
    POOL_IS_OVER, /* Several together are over: the tuner must judge the plan again. */
    WRONG,        /* Beyond anything that rounding explains. */
} verdict;

typedef struct judgement {
    verdict verdict;
    uint32_t output; /* The worst one, with its figures. */
    double error, budget;
} judgement;

/* `passed` is how many real inputs passed in tuning. Fails through the pool. */
void probation_init(probation *p, pool *memory, const budget *budgets, uint32_t output_count,
                    uint32_t passed);
void probation_restart(probation *p);
bool probation_has_seen(const probation *p, hash inputs);

/* Takes one call's differences, one for each output. `inputs` is their digest. Only
 * distinct inputs that are `real` are pooled. */
judgement probation_judge(probation *p, const difference *differences, hash inputs, bool real);

#endif
