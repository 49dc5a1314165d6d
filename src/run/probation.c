#include "run/probation.h"

#include <string.h>

#define FAR 4 /* Between two norms. */

static void begin_test(probation *p)
{
    memset(p->tallies, 0, p->list->count * sizeof *p->tallies);
    p->test_count = 0;
}

void probation_init(probation *p, pool *memory, const criteria *c, bool is_accepted)
{
    *p = (probation){
        .list = &c->list,
        .tolerances = pool_copy(memory, c->tolerances, c->list.count * sizeof(tolerance)),
        .is_on = !is_accepted,
        .tallies = POOL_NEW(memory, error_tally, c->list.count),
    };
}

void probation_restart(probation *p)
{
    p->is_on = true;
    p->seen_count = 0;
    begin_test(p);
}

void probation_mark_state(probation *p, uint32_t output)
{
    for (uint32_t i = 0; i < p->list->count; i++) {
        tolerance *t = &p->tolerances[i];
        if (p->list->parts[i].output != output)
            continue;
        double before = t->later;
        t->terms.is_state = true;
        *t = tolerance_make(&p->list->parts[i], t->terms, t->evidence);
        if (t->later < before)
            probation_restart(p);
    }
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

static void keep_worse(judgement *worst, judgement other)
{
    if (other.verdict > worst->verdict ||
        (other.verdict == worst->verdict &&
         other.error * worst->budget > worst->error * other.budget))
        *worst = other;
}

static judgement judge_one_input(const probation *p, const difference *differences)
{
    judgement worst = {.budget = 1};
    bool leans_on_floor = false;
    bool is_far = false;
    for (uint32_t i = 0; i < p->list->count; i++) {
        const tolerance *t = &p->tolerances[i];
        double single = tolerance_single_error(t, &differences[i]);
        double error = tolerance_answer_error(t, &differences[i]);
        verdict own = !(error > t->later) ? WITHIN_BUDGET
                      : error > t->noise  ? OVER_BUDGET
                                          : WITHIN_NOISE;
        keep_worse(&worst, single > t->single ? (judgement){WRONG, i, single, .budget = t->single}
                                              : (judgement){own, i, error, .budget = t->later});
        if (error <= t->base || t->later <= t->base)
            continue;
        double size = sqrt(differences[i].measures[MEASURE_WHOLE].scale) / t->evidence.usual_norm;
        leans_on_floor = true;
        is_far |= t->evidence.floor.pooled > BLIND_FLOOR && t->evidence.usual_norm > 0 &&
                  (size > FAR || size < 1.0 / FAR);
    }
    worst.leans_on_floor = leans_on_floor;
    worst.is_far_from_floor = is_far;
    return worst;
}

/* Returns POOL_IS_OVER if the test refuses the plan, and ends the probation if it accepts it. */
static judgement add_to_test(probation *p, const difference *differences, hash inputs)
{
    judgement worst = {.budget = 1};
    bool is_accepted = true;
    p->in_test[p->test_count++] = inputs;
    for (uint32_t i = 0; i < p->list->count; i++) {
        const tolerance *t = &p->tolerances[i];
        acceptance_add(&p->tallies[i], t, &differences[i]);
        acceptance found = acceptance_test(&p->tallies[i], t, t->later);
        is_accepted &= found == ACCEPTED;
        if (found == REFUSED)
            keep_worse(&worst,
                       (judgement){POOL_IS_OVER, i, acceptance_bounds(&p->tallies[i], t).estimate,
                                   .budget = t->later});
    }
    if (is_accepted || worst.verdict == POOL_IS_OVER)
        begin_test(p);
    p->is_on &= !is_accepted;
    return worst;
}

judgement probation_judge(probation *p, const difference *differences, hash inputs, bool real)
{
    judgement own = judge_one_input(p, differences);
    if (own.verdict == WRONG)
        return own;
    /* A floor may excuse such an answer once, but the calls after it are compared. */
    const tolerance *worst = &p->tolerances[own.part];
    if (own.verdict == OVER_BUDGET && !p->is_on &&
        tolerance_single_error(worst, &differences[own.part]) > fmax(2 * MOST_BUDGET, worst->later))
        probation_restart(p);
    if (own.verdict <= WITHIN_NOISE && !probation_has_seen(p, inputs))
        p->seen[p->seen_count++ % COUNT_OF(p->seen)] = inputs;
    if (!real || is_among(p->in_test, p->test_count, inputs))
        return own;
    judgement pooled = add_to_test(p, differences, inputs);
    return pooled.verdict == POOL_IS_OVER ? pooled : own;
}
