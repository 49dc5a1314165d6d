#include "tune/recheck.h"

#include "base/text.h"

#include <stdlib.h>

typedef struct pending {
    uint32_t group;
    int target;
    uint32_t cures; /* How many there had been when the group was rejected. */
    struct pending *next;
} pending;

deputy_status recheck_add(recheck *rc, uint32_t g, int target_number)
{
    pending *added = POOL_NEW(&rc->pool, pending, 1);
    if (!added)
        return fail_memory();
    *added = (pending){g, target_number, rc->choices->findings->cures, rc->pending};
    rc->pending = added;
    return DEPUTY_OK;
}

void recheck_destroy(recheck *rc)
{
    pool_free(&rc->pool);
}

static deputy_status assess_choices(recheck *rc, strategy how, const uint32_t *allowed,
                                    assessment *out)
{
    plan *p = NULL;
    TRY(solve_plan(rc->choices, how, allowed, &p));
    journal_count(rc->choices->problem->journal, COUNTER_BLAME_TRIALS, 1);
    deputy_status status = accuracy_assess(rc->accuracy, p, NULL, out);
    free(p);
    return status;
}

/* A wrong fusion recurs with its op, and its lesser cases can leave a plan just within budget. So
 * if most of the remaining error goes with the op's other groups, those that bring it back move. */
static deputy_status try_like_fusions(recheck *rc, strategy how, const pending *lost)
{
    if (findings_cell(rc->choices->findings, lost->group, lost->target)->rejection !=
            REJECTED_INACCURATE ||
        !isnan(rc->choices->problem->options->max_error))
        return DEPUTY_OK;
    const deputy_node *node = group_node(rc->choices->problem->gs, lost->group);
    choices_update(rc->choices);
    uint32_t *narrowed = pool_copy(&rc->pool, rc->choices->allowed,
                                   rc->choices->problem->gs->count * sizeof *narrowed);
    if (!narrowed)
        return fail_memory();
    uint32_t count = 0;
    for (uint32_t g = 0; g < rc->choices->problem->gs->count; g++) {
        if (narrowed[g] & 1U << lost->target &&
            problem_group_has_op(rc->choices->problem, g, node->op)) {
            narrowed[g] = 1U << CPU;
            count++;
        }
    }
    assessment with = {0};
    assessment without = {.error = INFINITY};
    if (count)
        TRY(assess_choices(rc, how, rc->choices->allowed, &with));
    if (with.score > 0.5 && with.score <= 1)
        TRY(assess_choices(rc, how, narrowed, &without));
    for (uint32_t g = 0; without.error < with.error / 2 && g < rc->choices->problem->gs->count;
         g++) {
        if (narrowed[g] == rc->choices->allowed[g])
            continue;
        narrowed[g] = rc->choices->allowed[g];
        assessment back = with;
        bool is_tried = !trials_are_late(rc->accuracy->trials);
        if (is_tried)
            TRY(assess_choices(rc, how, narrowed, &back));
        if (back.error < with.error / 2)
            continue;
        narrowed[g] = 1U << CPU;
        char text[400];
        text_format(text, sizeof text,
                    "like node %d it errs among its neighbours: the error is %.3g%% without such "
                    "nodes, and %.3g%% with them",
                    node->index, 100 * without.error, 100 * with.error);
        findings_blame(rc->choices->findings, g, lost->target, REJECTED_INACCURATE, text,
                       is_tried ? EVIDENCE_FIRM : EVIDENCE_NONE);
    }
    return DEPUTY_OK;
}

deputy_status recheck_run(recheck *rc, strategy how)
{
    for (pending *a = rc->pending; a && !trials_are_late(rc->accuracy->trials); a = a->next) {
        if (a->cures == rc->choices->findings->cures) /* Nothing has changed since. */
            continue;
        cell *c = findings_cell(rc->choices->findings, a->group, a->target);
        cell before = *c;
        findings_reopen(c);
        choices_update(rc->choices);
        plan *p = NULL;
        assessment again = {.score = INFINITY};
        deputy_status status = solve_plan(rc->choices, how, rc->choices->allowed, &p);
        if (status == DEPUTY_OK && p->target[a->group] == a->target)
            status = accuracy_assess(rc->accuracy, p, NULL, &again);
        free(p);
        if (status != DEPUTY_OK || again.score > 1)
            *c = before;
        TRY(status);
    }
    for (const pending *a = rc->pending; a && !trials_are_late(rc->accuracy->trials); a = a->next)
        TRY(try_like_fusions(rc, how, a));
    rc->pending = NULL;
    return DEPUTY_OK;
}
