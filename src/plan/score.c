/* What a candidate costs, and which of two is better. */
#include "plan/search.h"

#include <math.h>
#include <string.h>

#define ROUNDING 1e-12 /* Sums that differ by a smaller share are equal. */

struct tensor_mark {
    int64_t slice; /* The last one that held it. Numbers are never used twice. */
    bool kept;     /* It has not left the slice that made it. */
};

void score_prepare(search *s)
{
    s->marks = POOL_NEW(&s->pool, struct tensor_mark, s->problem->tensor_count);
}

void candidate_create(search *s, candidate *out)
{
    *out = (candidate){
        .order = POOL_NEW(&s->pool, int32_t, s->problem->group_count),
        .target = POOL_NEW(&s->pool, uint8_t, s->problem->group_count),
        .score = {.value = INFINITY, .miss = INFINITY},
    };
}

void candidate_copy(const search *s, candidate *to, const candidate *from)
{
    memcpy(to->order, from->order, s->problem->group_count * sizeof *to->order);
    memcpy(to->target, from->target, s->problem->group_count);
    to->score = from->score;
}

prices objective_prices(const planner_problem *p)
{
    /* Time settles ties in energy, as when no power is known. */
    return p->objective == LEAST_ENERGY ? (prices){.ns = 1e-6, .energy = 1} : (prices){.ns = 1};
}

static double mean_power(const struct score *score)
{
    return score->ns > 0 ? score->energy / score->ns : 0;
}

static double excess(double value, double most)
{
    return most > 0 && value > most * (1 + ROUNDING) ? value / most - 1 : 0;
}

double score_excess(const planner_problem *p, const struct score *score, limit which)
{
    switch (which) {
    case TIME_LIMIT:
        return excess(round(score->ns), (double)p->max_ns);
    case POWER_LIMIT:
        return excess(mean_power(score), p->max_power_mw);
    case LOSS_LIMIT:
        return excess(score->loss, p->max_loss);
    default:
        return excess((double)score->memory_bytes, (double)p->max_memory_bytes);
    }
}

/* Adds, for each target, the bytes that cross a slice's edge on account of this group. */
static void count_transfers(search *s, const candidate *c, int32_t g, double *moved)
{
    const planner_problem *p = s->problem;
    const planner_group *group = &p->groups[g];
    for (uint32_t i = 0; i < group->input_count; i++) {
        int32_t t = group->inputs[i];
        struct tensor_mark *mark = &s->marks[t];
        if (mark->slice == s->slices_scored)
            continue;
        moved[c->target[g]] += (double)p->tensors[t].bytes;
        if (mark->kept)
            moved[c->target[s->producer[t]]] += (double)p->tensors[t].bytes;
        *mark = (struct tensor_mark){s->slices_scored, false};
    }
    for (uint32_t i = 0; i < group->output_count; i++) {
        const planner_tensor *tensor = &p->tensors[group->outputs[i]];
        s->marks[group->outputs[i]] = (struct tensor_mark){s->slices_scored, !tensor->is_output};
        if (tensor->is_output)
            moved[c->target[g]] += (double)tensor->bytes;
    }
}

void candidate_score(search *s, candidate *c)
{
    const planner_problem *p = s->problem;
    struct score score = {0};
    double moved[MAX_TARGETS] = {0};
    uint32_t launches[MAX_TARGETS] = {0};
    for (uint32_t at = 0, open = MAX_TARGETS; at < p->group_count; at++) {
        int32_t g = c->order[at];
        if (c->target[g] != open) {
            open = c->target[g];
            launches[open]++;
            s->slices_scored++;
        }
        const planner_cost *cost = cost_of(p, g, open);
        score.ns += (double)cost->ns;
        score.energy += (double)cost->ns * cost->power_mw;
        score.memory_bytes += cost->memory_bytes;
        score.loss += cost->loss;
        score.rank += open;
        count_transfers(s, c, g, moved);
    }
    for (uint32_t t = 0; t < p->target_count; t++) {
        if (!launches[t])
            continue;
        const planner_target *target = &p->targets[t];
        double ns =
            launches[t] * (double)target->launch_ns + moved[t] * target->transfer_ns_per_byte;
        score.ns += ns;
        score.energy += ns * target->power_mw;
        score.memory_bytes += target->memory_bytes;
        score.slice_count += launches[t];
        score.used |= 1u << t;
    }
    prices price = objective_prices(p);
    score.value = price.ns * score.ns + price.energy * score.energy;
    for (limit which = 0; which < LIMIT_COUNT; which++)
        score.miss += score_excess(p, &score, which);
    c->score = score;
}

static bool differ(double a, double b)
{
    return fabs(a - b) > ROUNDING * fmin(a, b);
}

bool score_is_better(const struct score *a, const struct score *b)
{
    if (differ(a->miss, b->miss))
        return a->miss < b->miss;
    if (differ(a->value, b->value))
        return a->value < b->value;
    return a->rank != b->rank ? a->rank < b->rank : a->slice_count < b->slice_count;
}

bool search_offer(search *s, candidate *c)
{
    candidate_score(s, c);
    if (!score_is_better(&c->score, &s->best.score))
        return false;
    candidate_copy(s, &s->best, c);
    return true;
}
