#include "tune/culprits.h"

#include "check/isolate.h"

#include <stdlib.h>

typedef struct hunt {
    accuracy *accuracy;
    const plan *plan;
    const assessment *failed;
    int32_t *groups; /* The items: those of the plan that are under suspicion, in its order. */
    uint32_t count;
    double *front_scores; /* [n] is the score with only the first n items off cpu. */
    culprit *result;
} hunt;

/* A failure to compile needs no samples, and any other fault only those that showed it. */
static deputy_status try_part(accuracy *acc, plan *part, const assessment *failed, assessment *out)
{
    sample_subset which =
        failed->fault.rejection == REJECTED_COMPILE ? (sample_subset){.count = 0} : failed->telling;
    journal_count(acc->problem->journal, COUNTER_BLAME_TRIALS, 1);
    deputy_status status = part ? accuracy_assess(acc, part, &which, out) : fail_memory();
    free(part);
    return status;
}

static plan *part_of(const hunt *h, const bool *chosen)
{
    const plan *p = h->plan;
    plan *part = plan_create(p->group_count);
    for (uint32_t i = 0, item = 0; part && i < p->group_count; i++) {
        int32_t g = p->order[i];
        bool is_item = item < h->count && h->groups[item] == g;
        plan_append(part, g, is_item && chosen[item] ? p->target[g] : CPU, false);
        item += is_item;
    }
    return part;
}

static deputy_status test_part(void *user, const bool *chosen, test_result *out)
{
    hunt *h = user;
    *out = TEST_NOT_RUN;
    if (trials_are_late(h->accuracy->trials))
        return DEPUTY_OK;
    uint32_t count = 0;
    uint32_t front = 0;
    for (uint32_t i = 0; i < h->count; i++) {
        front += chosen[i] && front == i;
        count += chosen[i];
    }
    trials_progress(h->accuracy->trials, "looking for the fault, with %u of %u groups off cpu",
                    count, h->count);
    assessment a;
    TRY(try_part(h->accuracy, part_of(h, chosen), h->failed, &a));
    if (front == count)
        h->front_scores[count] = a.score;
    bool fails = is_failure(&h->failed->fault) ? is_failure(&a.fault) : a.score > 1;
    *out = fails ? TEST_FAILED : TEST_PASSED;
    h->result->any_passed |= !fails;
    if (fails)
        h->result->shown = a;
    return DEPUTY_OK;
}

static deputy_status hunt_down(hunt *h, bool *out_suspects)
{
    const plan *p = h->plan;
    int only = h->failed->fault.target;
    for (uint32_t i = 0; i < p->group_count; i++) {
        int on = p->target[p->order[i]];
        if (on != CPU && (only == NO_TARGET || on == only))
            h->groups[h->count++] = p->order[i];
    }
    if (!h->count)
        return fail(DEPUTY_FAILED, "cpu: %s", h->failed->fault.text);
    h->front_scores[h->count] = h->failed->score;
    uint32_t members[2]; /* A set's two ends say enough, and the rest would cost more trials. */
    isolate_search search = {h->count, test_part, h, members, COUNT_OF(members), .member_count = 0};
    TRY(isolate_run(&search));
    for (uint32_t i = search.suspects_first; i < search.suspects_end; i++)
        out_suspects[h->groups[i]] = true;
    if (!search.member_count)
        return DEPUTY_OK;
    culprit *c = h->result;
    c->group = h->groups[members[0]];
    c->partner = search.member_count > 1 ? h->groups[members[1]] : NO_GROUP;
    c->fails_alone = search.is_whole && search.member_count == 1;
    c->is_last_straw = !c->fails_alone && !is_failure(&c->shown.fault) &&
                       h->front_scores[members[0]] > h->front_scores[members[0] + 1] / 2;
    return DEPUTY_OK;
}

deputy_status culprits_find(accuracy *acc, const plan *p, const assessment *failed, culprit *out,
                            bool *out_suspects)
{
    *out = (culprit){NO_GROUP, NO_GROUP, .shown = *failed};
    pool memory = {0};
    hunt h = {acc,
              p,
              failed,
              .groups = POOL_NEW(&memory, int32_t, p->group_count),
              .front_scores = POOL_NEW(&memory, double, p->group_count + 1),
              .result = out};
    deputy_status status = memory.failed ? fail_memory() : hunt_down(&h, out_suspects);
    pool_free(&memory);
    return status;
}

deputy_status culprits_try_alone(accuracy *acc, uint32_t g, int target_number,
                                 const assessment *failed, trial_fault *out)
{
    assessment a;
    TRY(try_part(acc, plan_create_range(acc->problem->gs->count, g, g + 1, target_number), failed,
                 &a));
    *out = is_failure(&a.fault) ? a.fault : NO_TRIAL_FAULT;
    return DEPUTY_OK;
}
