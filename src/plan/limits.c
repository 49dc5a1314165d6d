/* Meeting limits. Each limit gets a price, found by bisection, and the sweep does the rest. Prices
 * reach only plans on the convex hull of the trade-off, so those are then spliced and repaired. */
#include "plan/search.h"

#include <math.h>

#define BISECTIONS 9
#define FEWER_BISECTIONS 7
#define LEAST_EXPONENT (-12.0) /* Multipliers are powers of two. */
#define MOST_EXPONENT 20.0
#define MAX_BANS 24
/* Work is counted in groups visited, so the result does not depend on the machine. */
#define ENOUGH_WORK 100000
#define REPAIR_WORK 250000

typedef struct limiter {
    search *s;
    const candidate *unlimited;
    candidate missing, meeting; /* The two sides of a bisection. */
    double multipliers[LIMIT_COUNT];
    target_set banned;
    target_set used; /* By any sweep under this ban. */
    uint64_t work;
    uint64_t random;
} limiter;

/* A multiplier of 1 makes a whole limit worth as much as the unlimited objective. */
static prices current_prices(const limiter *l)
{
    const planner_problem *p = l->s->problem;
    double scale = fmax(l->unlimited->score.value, 1);
    prices price = objective_prices(p);
    if (p->max_ns > 0)
        price.ns += scale * l->multipliers[TIME_LIMIT] / (double)p->max_ns;
    if (p->max_memory_bytes > 0)
        price.memory += scale * l->multipliers[MEMORY_LIMIT] / (double)p->max_memory_bytes;
    if (p->max_loss > 0)
        price.loss += scale * l->multipliers[LOSS_LIMIT] / p->max_loss;
    if (p->max_power_mw > 0) { /* As energy - max_power * time <= 0. */
        double weight = scale * l->multipliers[POWER_LIMIT] / fmax(l->unlimited->score.ns, 1);
        price.energy += weight / p->max_power_mw;
        price.ns -= weight;
    }
    return price;
}

/* Leaves its result in the search's trial. */
static bool sweep_and_offer(limiter *l)
{
    search *s = l->s;
    l->work += s->problem->group_count;
    if (!sweep_targets(s, &s->trial, current_prices(l), l->banned))
        return false;
    search_offer(s, &s->trial);
    l->used |= s->trial.score.used;
    return true;
}

static bool trial_misses(const limiter *l, limit which)
{
    return score_excess(l->s->problem, &l->s->trial.score, which) > 0;
}

/* Like groups all change target at the same price. This finds how few of them need to, by taking
 * the start or the end of the order from the plan that meets the limit, and the rest from the
 * other. */
static void splice(limiter *l, limit which, direction way)
{
    search *s = l->s;
    uint32_t count = s->problem->group_count;
    for (uint32_t too_few = 0, enough = count; too_few + 1 < enough;) {
        uint32_t taken = too_few + (enough - too_few) / 2;
        for (uint32_t i = 0; i < count; i++) {
            int32_t g = s->trial.order[way == FORWARD ? i : count - 1 - i];
            s->trial.target[g] = (i < taken ? l->meeting : l->missing).target[g];
        }
        search_offer(s, &s->trial);
        *(trial_misses(l, which) ? &too_few : &enough) = taken;
    }
}

/* Raises one multiplier until the trial, which misses that limit, just meets it. */
static void bisect(limiter *l, limit which)
{
    search *s = l->s;
    double before = l->multipliers[which];
    double low = before > 0 ? log2(before) : LEAST_EXPONENT;
    double high = MOST_EXPONENT;
    candidate_copy(s, &l->missing, &s->trial);
    l->multipliers[which] = exp2(high);
    if (!sweep_and_offer(l) || trial_misses(l, which)) {
        l->multipliers[which] = before;
        candidate_copy(s, &s->trial, &l->missing);
        return;
    }
    candidate_copy(s, &l->meeting, &s->trial);
    for (int i = 0; i < (is_large(s->problem) ? FEWER_BISECTIONS : BISECTIONS); i++) {
        double middle = (low + high) / 2;
        l->multipliers[which] = exp2(middle);
        bool misses = !sweep_and_offer(l) || trial_misses(l, which);
        candidate_copy(s, misses ? &l->missing : &l->meeting, &s->trial);
        *(misses ? &low : &high) = middle;
    }
    l->multipliers[which] = exp2(high);
    splice(l, which, FORWARD);
    if (!is_large(s->problem))
        splice(l, which, BACKWARD);
    candidate_copy(s, &s->trial, &l->meeting);
}

/* Returns the targets that it might help to ban as well. */
static target_set price_limits(limiter *l, target_set banned)
{
    search *s = l->s;
    l->banned = banned;
    l->used = 0;
    for (limit which = 0; which < LIMIT_COUNT; which++)
        l->multipliers[which] = 0;
    candidate_copy(s, &s->trial, l->unlimited);
    if (!sweep_and_offer(l))
        return 0;
    /* Prices and further bans only make the objective worse. */
    if (s->best.score.miss == 0 && s->trial.score.value >= s->best.score.value)
        return 0;
    for (int round = 0; round < 2; round++)
        for (limit which = 0; which < LIMIT_COUNT; which++)
            if (trial_misses(l, which))
                bisect(l, which);
    return l->used;
}

/* A target's fixed memory has no price per group: it is saved only by doing without the target. */
static void try_bans(limiter *l)
{
    const planner_problem *p = l->s->problem;
    target_set bans[MAX_BANS] = {0};
    uint32_t count = 1;
    for (uint32_t i = 0; i < count; i++) {
        if (l->work > ENOUGH_WORK && (l->s->best.score.miss == 0 || i > p->target_count))
            return;
        target_set used = price_limits(l, bans[i]);
        for (uint32_t t = 0; p->max_memory_bytes > 0 && t < p->target_count; t++) {
            bool is_new = used >> t & 1 && p->targets[t].memory_bytes > 0;
            for (uint32_t j = 0; j < count; j++)
                is_new = is_new && bans[j] != (bans[i] | 1u << t);
            if (is_new && count < MAX_BANS)
                bans[count++] = bans[i] | 1u << t;
        }
    }
}

static uint32_t random_below(limiter *l, uint32_t bound)
{
    l->random = l->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((l->random >> 32) * bound >> 32);
}

/* Moves a run of groups to one target. Short runs are likelier, as are those at a slice's edge. */
static void move_run(limiter *l, candidate *c)
{
    const planner_problem *p = l->s->problem;
    int64_t count = p->group_count;
    int64_t at = random_below(l, p->group_count);
    int64_t stride = random_below(l, 2) ? 1 : -1;
    uint32_t target = random_below(l, p->target_count);
    if (random_below(l, 2))
        while (at - stride >= 0 && at - stride < count &&
               c->target[c->order[at - stride]] == c->target[c->order[at]])
            at -= stride;
    uint32_t longest = 1;
    while (longest < count && random_below(l, 3))
        longest *= 2;
    for (uint32_t n = 1 + random_below(l, longest); n && at >= 0 && at < count; n--, at += stride)
        if (is_allowed(p, c->order[at], target))
            c->target[c->order[at]] = (uint8_t)target;
}

/* Tries a few moves at a time, since making room for one group may take moving another. */
static void repair(limiter *l)
{
    search *s = l->s;
    uint64_t count = s->problem->group_count;
    uint64_t trials = 100 * count * s->problem->target_count;
    if (trials > REPAIR_WORK / count)
        trials = REPAIR_WORK / count;
    for (uint64_t i = 0; i < trials; i++) {
        candidate_copy(s, &s->trial, &s->best);
        for (uint32_t moves = i < 2 ? 0 : 1 + random_below(l, 4); moves; moves--)
            move_run(l, &s->trial);
        if (i % 8 < 2)
            order_by_target(s, &s->trial, i % 8 ? BACKWARD : FORWARD);
        search_offer(s, &s->trial);
    }
}

deputy_status limits_meet(search *s, const candidate *unlimited)
{
    limiter l = {.s = s, .unlimited = unlimited};
    candidate_create(s, &l.missing);
    candidate_create(s, &l.meeting);
    if (s->pool.failed)
        return fail_memory();
    try_bans(&l);
    repair(&l);
    return DEPUTY_OK;
}
