/* A wrong answer has three possible causes, which are tried from the cheapest to find: defects, the
 * sum of the losses, and a culprit that only shows among other groups. A failure to compile or to
 * run has only the last. */
#include "tune/blame.h"

#include "base/text.h"
#include "run/recipes.h"
#include "tune/culprits.h"
#include "tune/defects.h"
#include "tune/sensitivity.h"
#include "tune/solve.h"

#include <stdlib.h>

#define MOST_FLAKES 3
/* A plan that passes on less of its budget than this has no defect that matters. */
#define NOTICEABLE 0.25
/* Losses explain an error of up to this many times the root of the sum of their squares. */
#define LOSS_GAIN 2
#define MOST_LOSS_GAIN 16 /* Some models amplify them this much. */
#define LEAST_LOSS_CUT 1.25

struct blame {
    const tuning_problem *problem;
    findings *findings;
    choices *choices;
    accuracy *accuracy;
    bool has_served;
    uint32_t *measured; /* For each group, a bit for each target that this tuning has surveyed. */
    uint32_t working;   /* A bit for each target on which some trial has passed. */
    double loss_gain;   /* How far the model is known to amplify its groups' losses. */
    uint32_t loss_cuts; /* How often the limit on the losses has been lowered. */
    uint32_t flakes;    /* Faults that did not repeat. */
    sensitivity sensitivity;
};

deputy_status blame_create(accuracy *acc, choices *ch, bool has_served, blame **out)
{
    *out = calloc(1, sizeof **out + ch->problem->gs->count * sizeof(uint32_t));
    if (!*out)
        return fail_memory();
    **out = (blame){ch->problem,   ch->findings, ch, acc, has_served, (uint32_t *)(*out + 1),
                    .loss_gain = 1};
    return DEPUTY_OK;
}

void blame_destroy(blame *bl)
{
    if (bl)
        pool_free(&bl->sensitivity.pool);
    free(bl);
}

/* How much error reaches the outputs depends on the inputs, so synthetic ones do not settle it.
 * Real ones do once there are enough, or no room for more. */
static evidence evidence_of(const blame *bl, const trial_fault *f)
{
    const reference *ref = bl->accuracy->reference;
    bool is_settled = is_failure(f) || ref->real_count >= ref->room ||
                      ref->real_count >= sample_set_at_most(bl->problem->samples, ENOUGH_SAMPLES);
    return is_settled ? EVIDENCE_FIRM : EVIDENCE_MARGINAL;
}

static const char *plural(uint32_t count)
{
    return count == 1 ? "" : "s";
}

/* ---- Losses ---- */

/* The noise floor shows what the model makes of the least difference in rounding. */
static bool losses_explain(const blame *bl, const plan *p, const assessment *failed)
{
    double loss = solve_loss(bl->choices, p);
    return loss > 0 && failed->error <= LOSS_GAIN * fmax(bl->loss_gain * sqrt(loss), failed->floor);
}

/* Lowers the limit on the sum of the losses, and lets the planner choose which to give up. Errors
 * add up only roughly, so the first cut is a hopeful one and each later cut is deeper. */
static deputy_status cut_losses(blame *bl, const plan *p, const assessment *failed)
{
    double cut = pow(fmax(failed->score, LEAST_LOSS_CUT), ++bl->loss_cuts);
    bl->accuracy->is_trimmed = true;
    bool *leaves = calloc(p->group_count, sizeof *leaves);
    deputy_status status =
        leaves ? solve_within_loss(bl->choices, p, solve_loss(bl->choices, p) / cut, leaves)
               : fail_memory();
    uint32_t count = 0;
    for (uint32_t g = 0; status == DEPUTY_OK && g < p->group_count; g++) {
        if (!leaves[g])
            continue;
        char text[200];
        text_format(text, sizeof text,
                    "the plan's rounding adds up to more than the accuracy budget, and this node's "
                    "(%.2g%% of its result) is among the cheapest to do without",
                    100 * solve_own_error(bl->choices, g, p->target[g]));
        findings_blame(bl->findings, g, p->target[g], REJECTED_INACCURATE, text,
                       evidence_of(bl, &failed->fault));
        count++;
    }
    free(leaves);
    TRY(status);
    journal_event(bl->problem->journal, DEPUTY_LOG_INFO, "inaccurate", NULL,
                  "rounding adds up until %s; more exact arithmetic takes over %u node%s",
                  failed->fault.text, count, plural(count));
    return DEPUTY_OK;
}

/* ---- Recipes that skip rounding ---- */

/* The plan's first target with such a recipe, or NO_TARGET. */
static int find_unrounded(const blame *bl, const plan *p)
{
    for (const plan_slice *slice = p->slices; slice < p->slices + p->slice_count; slice++)
        if (recipes_skip_rounding(&bl->problem->table->targets[slice->target].recipe))
            return slice->target;
    return NO_TARGET;
}

static bool is_alone_in(const plan *p, int on)
{
    for (const plan_slice *slice = p->slices; slice < p->slices + p->slice_count; slice++)
        if (slice->target != on && slice->target != CPU)
            return false;
    return true;
}

static deputy_status withdraw(blame *bl, int on, const trial_fault *f)
{
    char text[500];
    text_format(text, sizeof text, "without the rounding between nodes, %s", f->text);
    for (uint32_t g = 0; g < bl->findings->group_count; g++)
        if (findings_allow(bl->findings, g, on))
            findings_blame(bl->findings, g, on, REJECTED_INACCURATE, text, evidence_of(bl, f));
    journal_event(bl->problem->journal, DEPUTY_LOG_INFO, f->kind,
                  problem_target_name(bl->problem, on), "it is not used: %s", text);
    return DEPUTY_OK;
}

/* ---- Culprits ---- */

static void reject_untried(blame *bl, const plan *p, const bool *suspects, const trial_fault *f)
{
    char text[500];
    text_format(text, sizeof text,
                "tuning ran out of time before it found which node is at fault: %s", f->text);
    int on = CPU;
    uint32_t count = 0;
    for (uint32_t g = 0; g < p->group_count; g++) {
        if (!suspects[g] || (on != CPU && p->target[g] != on))
            continue;
        on = p->target[g];
        findings_blame(bl->findings, g, on, f->rejection, text, EVIDENCE_NONE);
        count++;
    }
    journal_event(
        bl->problem->journal, DEPUTY_LOG_WARNING, f->kind, problem_target_name(bl->problem, on),
        "it is kept off %u node%s until the next start, or a larger tune_seconds, because %s",
        count, plural(count), text);
}

/* A target that has served, and now fails whatever it is given, is out of order. That says nothing
 * about the groups, so its backend is only left out for a while. */
static void give_up_target(blame *bl, int on, const trial_fault *f)
{
    char text[500];
    text_format(text, sizeof text, "it failed on every kind of node that was tried: %s", f->text);
    journal_event(bl->problem->journal, DEPUTY_LOG_WARNING, f->kind,
                  problem_target_name(bl->problem, on), "%s", text);
    if (bl->has_served) {
        choices_leave_out(bl->choices, bl->problem->table->targets[on].backend, f->text);
        bl->findings->is_tainted = true;
    }
    for (uint32_t g = 0; g < bl->findings->group_count; g++)
        if (findings_allow(bl->findings, g, on))
            findings_blame(bl->findings, g, on, f->rejection, text, EVIDENCE_FIRM);
}

static bool is_last_of_its_op(const blame *bl, uint32_t g, int on)
{
    const char *op = group_node(bl->problem->gs, g)->op;
    for (uint32_t later = g + 1; later < bl->findings->group_count; later++)
        if (findings_allow(bl->findings, later, on) && problem_group_has_op(bl->problem, later, op))
            return false;
    return true;
}

/* Tries one group of each op, until one of them works. */
static deputy_status check_target_works(blame *bl, const culprit *c, int on)
{
    for (uint32_t g = bl->findings->group_count; g-- > 0 && !(bl->working & 1U << on);) {
        if ((int32_t)g == c->group || !findings_allow(bl->findings, g, on) ||
            !is_last_of_its_op(bl, g, on))
            continue;
        trial_fault f;
        TRY(culprits_try_alone(bl->accuracy, g, on, &c->shown, &f));
        bl->working |= f.rejection ? 0 : 1U << on;
    }
    return DEPUTY_OK;
}

/* An op that fails once is likely to fail again, and one trial is cheaper than another search. */
static deputy_status reject_like_groups(blame *bl, const culprit *c, int on, uint32_t *count)
{
    const char *op = group_node(bl->problem->gs, (uint32_t)c->group)->op;
    for (uint32_t g = 0; g < bl->findings->group_count && !trials_are_late(bl->accuracy->trials);
         g++) {
        if (!findings_allow(bl->findings, g, on) || !problem_group_has_op(bl->problem, g, op))
            continue;
        trial_fault f;
        TRY(culprits_try_alone(bl->accuracy, g, on, &c->shown, &f));
        if (!f.rejection)
            break;
        findings_blame(bl->findings, g, on, f.rejection, f.text, EVIDENCE_FIRM);
        ++*count;
    }
    return DEPUTY_OK;
}

static const char *describe_culprit(const blame *bl, const culprit *c, char *out, size_t size)
{
    const trial_fault *f = &c->shown.fault;
    if (c->fails_alone)
        return text_format(out, size, "%s%s", is_failure(f) ? "" : "with only this node there, ",
                           f->text);
    if (c->partner == NO_GROUP)
        return text_format(out, size, "together with the nodes before it, %s", f->text);
    const deputy_node *partner = group_node(bl->problem->gs, (uint32_t)c->partner);
    return text_format(out, size, "together with the nodes from %d (%s) on, %s", partner->index,
                       partner->op, f->text);
}

static deputy_status reject_culprit(blame *bl, const culprit *c, int on, bool may_be_rounding)
{
    const trial_fault *f = &c->shown.fault;
    bool fails_alone = is_failure(f) && c->fails_alone;
    bl->working |= c->any_passed ? 1U << on : 0;
    if (fails_alone)
        TRY(check_target_works(bl, c, on));
    if (fails_alone && !(bl->working & 1U << on)) {
        give_up_target(bl, on, f);
        return DEPUTY_OK;
    }
    char text[600];
    findings_blame(bl->findings, (uint32_t)c->group, on, f->rejection,
                   describe_culprit(bl, c, text, sizeof text), evidence_of(bl, f));
    uint32_t more = 0;
    if (fails_alone)
        TRY(reject_like_groups(bl, c, on, &more));
    char others[60] = "";
    if (more)
        text_format(others, sizeof others, " and %u more like it", more);
    char name[GROUP_NAME_SIZE];
    /* A right node whose rounding the model amplifies is no fault of the target's. */
    bool is_routine =
        !is_failure(f) && isfinite(c->shown.error) &&
        (c->fails_alone || may_be_rounding || target_is_on_cpu(bl->problem->table, on));
    journal_event(bl->problem->journal, is_routine ? DEPUTY_LOG_INFO : DEPUTY_LOG_WARNING, f->kind,
                  problem_target_name(bl->problem, on), "%s%s will run elsewhere: %s",
                  problem_group_name(bl->problem, (uint32_t)c->group, name), others, text);
    return DEPUTY_OK;
}

static deputy_status blame_culprit(blame *bl, const plan *p, const assessment *failed,
                                   bool *suspects)
{
    culprit c;
    TRY(culprits_find(bl->accuracy, p, failed, &c, suspects));
    double gain = failed->error / sqrt(solve_loss(bl->choices, p));
    bool may_be_rounding = gain <= MOST_LOSS_GAIN; /* If time ran out, it is taken to be. */
    if (c.group == NO_GROUP ? may_be_rounding : c.is_last_straw && isfinite(gain)) {
        bl->loss_gain = gain;
        return cut_losses(bl, p, failed);
    }
    if (c.group != NO_GROUP)
        return reject_culprit(bl, &c, p->target[c.group], may_be_rounding);
    reject_untried(bl, p, suspects, &failed->fault);
    return DEPUTY_OK;
}

/* ---- The entry points ---- */

deputy_status blame_plan(blame *bl, const plan *p, const assessment *failed)
{
    if (!is_failure(&failed->fault)) {
        bool has_kept_floats = false;
        TRY(sensitivity_keep_floats(&bl->sensitivity, bl->accuracy, bl->findings, p, failed,
                                    &has_kept_floats));
        if (has_kept_floats)
            return DEPUTY_OK;
        int unrounded = find_unrounded(bl, p);
        bool has_defects = false;
        if (unrounded == NO_TARGET || !is_alone_in(p, unrounded))
            TRY(defects_reject(bl->accuracy->reference, bl->findings, p, failed, bl->measured,
                               &has_defects));
        if (has_defects)
            return DEPUTY_OK;
        if (unrounded != NO_TARGET)
            return withdraw(bl, unrounded, &failed->fault);
        if (losses_explain(bl, p, failed))
            return cut_losses(bl, p, failed);
    }
    bool *suspects = calloc(p->group_count, sizeof *suspects);
    deputy_status status = suspects ? blame_culprit(bl, p, failed, suspects) : fail_memory();
    free(suspects);
    return status;
}

static bool computes_as_written(const tuning_problem *problem, int target_number)
{
    return !problem->table->targets[target_number].quantizer;
}

deputy_status blame_hidden_defects(blame *bl, const plan *p, const assessment *passed,
                                   bool *out_found)
{
    *out_found = false;
    if (passed->score < NOTICEABLE && !passed->needs_audit)
        return DEPUTY_OK;
    bool is_explained = false;
    TRY(sensitivity_explains(bl->accuracy, p, passed, &is_explained));
    plan *audited =
        is_explained ? problem_stand_in(bl->problem, p, computes_as_written) : plan_copy(p);
    deputy_status status = audited ? defects_reject(bl->accuracy->reference, bl->findings, audited,
                                                    passed, bl->measured, out_found)
                                   : fail_memory();
    free(audited);
    return status;
}

deputy_status blame_if_repeated(blame *bl, plan *p, const trial_fault *seen)
{
    assessment again;
    TRY(accuracy_assess(bl->accuracy, p, NULL, &again));
    if (again.score > 1)
        return blame_plan(bl, p, &again);
    journal_event(bl->problem->journal, DEPUTY_LOG_WARNING, seen->kind,
                  seen->target == NO_TARGET ? NULL : problem_target_name(bl->problem, seen->target),
                  "it failed once while being tuned, and not again: %s", seen->text);
    if (++bl->flakes < MOST_FLAKES)
        return DEPUTY_OK;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        int on = p->slices[s].target;
        if (on != CPU && (seen->target == NO_TARGET || seen->target == on))
            choices_leave_out(bl->choices, bl->problem->table->targets[on].backend, seen->text);
    }
    return DEPUTY_OK;
}
