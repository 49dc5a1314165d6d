/* The planner's entry points, and its search over orders. */
#include "plan/search.h"

#include <math.h>

#define ROUNDS 4
#define NO_FAVOURITE MAX_TARGETS

static deputy_status trace_group(search *s, int32_t g)
{
    const planner_problem *p = s->problem;
    const planner_group *group = &p->groups[g];
    for (uint32_t i = 0; i < group->input_count + group->output_count; i++) {
        bool is_input = i < group->input_count;
        int32_t t = is_input ? group->inputs[i] : group->outputs[i - group->input_count];
        if ((uint32_t)t >= p->tensor_count)
            return fail(DEPUTY_INVALID, "group %d names tensor %d, which does not exist", g, t);
        if (is_input)
            s->reader_count[t]++;
        else if (s->reader_count[t] || s->producer[t] != NO_GROUP)
            return fail(DEPUTY_INVALID, "group %d writes tensor %d after its first use", g, t);
        else
            s->producer[t] = g;
    }
    return DEPUTY_OK;
}

/* The caller frees the pool, whatever the result. */
static deputy_status search_open(search *s)
{
    const planner_problem *p = s->problem;
    if (p->target_count == 0 || p->target_count > MAX_TARGETS)
        return fail(DEPUTY_INVALID, "%u targets: a plan takes from 1 to %d", p->target_count,
                    MAX_TARGETS);
    s->producer = POOL_NEW(&s->pool, int32_t, p->tensor_count);
    s->reader_count = POOL_NEW(&s->pool, int32_t, p->tensor_count);
    if (s->pool.failed)
        return fail_memory();
    for (uint32_t t = 0; t < p->tensor_count; t++)
        s->producer[t] = NO_GROUP;
    for (uint32_t g = 0; g < p->group_count; g++)
        TRY(trace_group(s, (int32_t)g));
    candidate_create(s, &s->best);
    candidate_create(s, &s->trial);
    score_prepare(s);
    order_prepare(s);
    return s->pool.failed ? fail_memory() : DEPUTY_OK;
}

static void use_given_order(const search *s, candidate *c)
{
    for (uint32_t g = 0; g < s->problem->group_count; g++)
        c->order[g] = (int32_t)g;
}

static planner_problem without_limits(const planner_problem *problem)
{
    planner_problem p = *problem;
    p.max_ns = p.max_memory_bytes = 0;
    p.max_power_mw = p.max_loss = 0;
    return p;
}

static deputy_status hand_over(const search *s, placement *out)
{
    const struct score *score = &s->best.score;
    if (!(score->value < (double)INFINITY && score->ns < (double)INT64_MAX))
        return fail(DEPUTY_INVALID, "the costs do not add up to a finite time");
    if (s->problem->group_count)
        candidate_copy(s, &(candidate){.order = out->order, .target = out->target}, &s->best);
    out->totals = (planner_totals){
        .ns = llround(score->ns),
        .power_mw = score->ns > 0 ? score->energy / score->ns : 0,
        .memory_bytes = score->memory_bytes,
        .loss = score->loss,
        .slice_count = score->slice_count,
    };
    return DEPUTY_OK;
}

/* Each group goes to `favourite` if it can, and else to where its own cost is least. */
static deputy_status choose_greedily(const planner_problem *p, uint32_t favourite, uint8_t *out)
{
    prices price = objective_prices(p);
    for (int32_t g = 0; g < (int32_t)p->group_count; g++) {
        double least = INFINITY;
        for (uint32_t t = 0; t < p->target_count; t++) {
            double cost = t == favourite ? -1 : price_of(price, cost_of(p, g, t));
            if (is_allowed(p, g, t) && cost < least) {
                least = cost;
                out[g] = (uint8_t)t;
            }
        }
        if (least == INFINITY)
            return fail(DEPUTY_INVALID, "no target can run group %d", g);
    }
    return DEPUTY_OK;
}

/* Finds targets for the trial's order, then an order for those targets, while that helps. */
static void alternate(search *s, direction way, int rounds)
{
    for (double last = INFINITY; sweep_targets(s, &s->trial, objective_prices(s->problem), 0);) {
        search_offer(s, &s->trial);
        if (--rounds == 0 || !(s->trial.score.value < last))
            return;
        last = s->trial.score.value;
        way = way == FORWARD ? BACKWARD : FORWARD;
        order_by_target(s, &s->trial, way);
    }
}

/* A poor order hides a good plan from the sweep, so it also starts from each greedy plan's order.
 * In a large graph only the best start is followed up. */
static deputy_status explore(search *s)
{
    const planner_problem *p = s->problem;
    int rounds = is_large(p) ? 1 : ROUNDS;
    use_given_order(s, &s->trial);
    alternate(s, BACKWARD, rounds);
    for (uint32_t i = 0; i <= p->target_count; i++) {
        for (direction way = FORWARD; way <= (is_large(p) ? FORWARD : BACKWARD); way++) {
            TRY(choose_greedily(p, i < p->target_count ? i : NO_FAVOURITE, s->trial.target));
            order_by_target(s, &s->trial, way);
            search_offer(s, &s->trial); /* In case the beam loses it. */
            alternate(s, way, rounds);
        }
    }
    if (is_large(p)) {
        candidate_copy(s, &s->trial, &s->best);
        order_by_target(s, &s->trial, BACKWARD);
        alternate(s, BACKWARD, ROUNDS);
    }
    return DEPUTY_OK;
}

static deputy_status apply_limits(search *s)
{
    const planner_problem *p = s->problem;
    candidate_score(s, &s->best);
    if (s->best.score.miss == 0)
        return DEPUTY_OK;
    candidate unlimited;
    candidate_create(s, &unlimited);
    if (s->pool.failed)
        return fail_memory();
    candidate_copy(s, &unlimited, &s->best);
    for (uint32_t t = 0; t < p->target_count; t++) {
        TRY(choose_greedily(p, t, s->trial.target));
        order_by_target(s, &s->trial, FORWARD);
        search_offer(s, &s->trial);
    }
    return limits_meet(s, &unlimited);
}

static deputy_status solve(search *s, const planner_problem *limited, placement *out)
{
    TRY(search_open(s));
    sweep_prepare(s);
    if (s->pool.failed)
        return fail_memory();
    TRY(explore(s));
    TRY(hand_over(s, out));
    s->problem = limited;
    TRY(apply_limits(s));
    return hand_over(s, out);
}

deputy_status planner_solve(const planner_problem *problem, placement *out)
{
    planner_problem unlimited = without_limits(problem);
    search s = {.problem = &unlimited};
    deputy_status status = solve(&s, problem, out);
    pool_free(&s.pool);
    return status;
}

static deputy_status arrange(search *s, placement *in_out)
{
    const planner_problem *p = s->problem;
    TRY(search_open(s));
    for (int32_t g = 0; g < (int32_t)p->group_count; g++) {
        uint8_t target = in_out->target[g];
        if (target >= p->target_count || !is_allowed(p, g, target))
            return fail(DEPUTY_INVALID, "target %u cannot run group %d", target, g);
        s->trial.target[g] = target;
    }
    use_given_order(s, &s->trial);
    search_offer(s, &s->trial);
    for (direction way = FORWARD; way <= BACKWARD; way++) {
        order_by_target(s, &s->trial, way);
        search_offer(s, &s->trial);
    }
    return hand_over(s, in_out);
}

deputy_status planner_arrange(const planner_problem *problem, placement *in_out)
{
    planner_problem unlimited = without_limits(problem);
    search s = {.problem = &unlimited};
    deputy_status status = arrange(&s, in_out);
    pool_free(&s.pool);
    return status;
}
