#include "run/probation.h"

#include <string.h>

/* A budget was set on other inputs than those of a later pool, whose noise floor differs. */
#define LATER_SLACK 1.5

static void empty_pool(probation *p)
{
    memset(p->pooled, 0, p->output_count * sizeof *p->pooled);
    p->pooled_count = 0;
}

void probation_init(probation *p, pool *memory, const budget *budgets, uint32_t output_count,
                    uint32_t passed)
{
    *p = (probation){
        .budgets = budgets,
        .output_count = output_count,
        .is_on = passed < ENOUGH_SAMPLES,
        .slack = passed < ENOUGH_SAMPLES ? 1 : LATER_SLACK,
        .pooled = POOL_NEW(memory, difference, output_count),
    };
}

void probation_restart(probation *p)
{
    p->is_on = true;
    p->seen_count = 0;
    empty_pool(p);
}

static bool is_among(const hash *list, uint32_t count, hash item)
{
    for (uint32_t i = 0; i < count; i++)
        if (hash_equal(list[i], item))
            return true;
    return false;
}

bool probation_has_seen(const probation *p, hash inputs)
{
    uint32_t room = COUNT_OF(p->seen);
    return is_among(p->seen, p->seen_count < room ? p->seen_count : room, inputs);
}

/* The output that is furthest over its budget, as `over` if it is over at all. */
static judgement worst_output(const probation *p, const difference *differences, verdict over)
{
    judgement worst = {WITHIN_BUDGET, 0, 0, 1};
    for (uint32_t i = 0; i < p->output_count; i++) {
        const budget *b = &p->budgets[i];
        double error = over == POOL_IS_OVER ? budget_error(b, &differences[i])
                                            : budget_single_error(b, &differences[i]);
        double limit =
            over == WRONG ? b->single : b->pooled * (over == POOL_IS_OVER ? p->slack : 1);
        if (error * worst.budget > worst.error * limit)
            worst = (judgement){error > limit ? over : WITHIN_BUDGET, i, error, limit};
    }
    return worst;
}

judgement probation_judge(probation *p, const difference *differences, hash inputs, bool real)
{
    judgement gross = worst_output(p, differences, WRONG);
    if (gross.verdict == WRONG)
        return gross;
    judgement own = worst_output(p, differences, OVER_BUDGET);
    if (own.verdict == WITHIN_BUDGET && !probation_has_seen(p, inputs))
        p->seen[p->seen_count++ % COUNT_OF(p->seen)] = inputs;
    if (!real || is_among(p->in_pool, p->pooled_count, inputs))
        return own;

    for (uint32_t i = 0; i < p->output_count; i++)
        difference_add(&p->pooled[i], &differences[i]);
    p->in_pool[p->pooled_count] = inputs;
    if (++p->pooled_count < ENOUGH_SAMPLES)
        return own;
    judgement pooled = worst_output(p, p->pooled, POOL_IS_OVER);
    empty_pool(p);
    if (pooled.verdict == POOL_IS_OVER)
        return pooled;
    p->is_on = false;
    p->slack = LATER_SLACK;
    return own;
}
