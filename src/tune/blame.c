/* Finds d culprits among n groups in at most about 2 d log n trials.
 *
 * A trial puts one range of groups on the target and the rest on cpu, so whatever goes wrong is the
 * range's own doing. The worst range is halved until it is one group. What has been learnt is kept,
 * so a later failure goes on from there. */
#include "tune/blame.h"

#include "base/bisect.h"
#include "base/text.h"
#include "tune/survey.h"

#include <stdlib.h>
#include <string.h>

#define CERTAIN 3 /* A score that fails a plan whatever else is in it. */
/* A target with this many certain culprits, and no range that passed, is broken. */
#define MOST_CULPRITS 4
#define MOST_PASSES 3 /* After more in a row, an op is no longer thought to be broken. */
#define MOST_FLAKES 3
#define ROUNDING_STEPS 2 /* Right kernels differ by one, or by two if they round twice. */

typedef struct range {
    uint32_t first, end;
    int target;
    bool presumed; /* Its score is its parent's, because its sibling was clean. */
    bool is_spent;
    double score;
    trial_fault fault;
    struct range *next;
} range;

typedef struct suspects {
    range *ranges;
    rejection rejection; /* What the ranges were tried for, and with which samples. */
    sample_subset subset;
    bool has_root[MAX_TARGETS];
    bool has_passed[MAX_TARGETS];
    uint32_t culprits[MAX_TARGETS];
    bool is_stale;
    uint32_t passes;          /* Of that op's groups, in a row. */
    const char *last_op;      /* Of the latest certain culprit. */
    uint32_t blamed_coarsely; /* A bit for each target. */
} suspects;

struct blame {
    const tuning_problem *problem;
    trials *trials;
    findings *findings;
    choices *choices;
    accuracy *accuracy;
    recheck *recheck;
    bool has_served;
    uint32_t flakes; /* Faults that did not repeat. */
    suspects suspects;
    pool pool;
};

deputy_status blame_create(recheck *rc, bool has_served, blame **out)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return fail_memory();
    choices *ch = rc->choices;
    **out = (blame){ch->problem, rc->accuracy->trials, ch->findings, ch, rc->accuracy,
                    rc,          has_served,           .flakes = 0};
    return DEPUTY_OK;
}

void blame_destroy(blame *bl)
{
    if (bl)
        pool_free(&bl->pool);
    free(bl);
}

static uint32_t count_open(const blame *bl, const range *r)
{
    uint32_t count = 0;
    for (uint32_t g = r->first; g < r->end; g++)
        count += findings_allow(bl->findings, g, r->target);
    return count;
}

static bool is_in_plan(const blame *bl, const range *r, const plan *p)
{
    for (uint32_t g = r->first; !r->is_spent && g < r->end; g++)
        if (p->target[g] == r->target && findings_allow(bl->findings, g, r->target))
            return true;
    return false;
}

typedef struct column_view {
    const findings *findings;
    int target;
} column_view;

static bool is_allowed(const void *user, uint32_t g)
{
    const column_view *view = user;
    return findings_allow(view->findings, g, view->target);
}

static deputy_status try_range(blame *bl, range *r)
{
    plan *p = plan_create_range(bl->problem->gs->count, r->first, r->end, r->target, is_allowed,
                                &(column_view){bl->findings, r->target});
    if (!p)
        return fail_memory();
    trials_progress(bl->trials, "looking for the fault on %s among %u groups",
                    problem_target_name(bl->problem, r->target), count_open(bl, r));
    journal_count(bl->problem->journal, COUNTER_BLAME_TRIALS, 1);
    assessment a;
    deputy_status status = accuracy_assess(bl->accuracy, p, &bl->suspects.subset, &a);
    free(p);
    r->score = a.score;
    r->fault = a.fault;
    r->presumed = false;
    bl->suspects.has_passed[r->target] |= a.score <= 1;
    return status;
}

static range *add_range(blame *bl, range like, uint32_t first, uint32_t end)
{
    like.first = first;
    like.end = end;
    like.next = bl->suspects.ranges;
    range *r = pool_copy(&bl->pool, &like, sizeof like);
    if (r)
        bl->suspects.ranges = r;
    return r;
}

static deputy_status split(blame *bl, range *whole)
{
    uint32_t middle = whole->first;
    for (uint32_t left = count_open(bl, whole) / 2; left > 0; middle++)
        left -= findings_allow(bl->findings, middle, whole->target);
    range *front = add_range(bl, *whole, whole->first, middle);
    range *back = add_range(bl, *whole, middle, whole->end);
    if (!front || !back)
        return fail_memory();
    whole->is_spent = true;
    TRY(try_range(bl, front));
    back->presumed = front->score < fmin(0.3 * whole->score, 1);
    return back->presumed ? DEPUTY_OK : try_range(bl, back);
}

/* Among certain ranges the smallest, so that one culprit is reached before the next is sought. */
static bool is_worse(const range *a, const range *b)
{
    if (a->score < CERTAIN || b->score < CERTAIN)
        return a->score > b->score;
    return a->end - a->first < b->end - b->first;
}

static range *worst_range(const blame *bl, const plan *p, double *out_joint_score)
{
    range *worst = NULL;
    double squares = 0;
    for (range *r = bl->suspects.ranges; r; r = r->next) {
        if (!is_in_plan(bl, r, p))
            continue;
        squares += r->score * r->score;
        worst = !worst || is_worse(r, worst) ? r : worst;
    }
    *out_joint_score = sqrt(squares);
    return worst;
}

static evidence evidence_of(const blame *bl, const trial_fault *f, double score)
{
    bool is_narrow = (!f->rejection || f->rejection == REJECTED_INACCURATE) && score < CERTAIN;
    return is_narrow && bl->accuracy->reference->real_count < ENOUGH_SAMPLES ? EVIDENCE_MARGINAL
                                                                             : EVIDENCE_FIRM;
}

static void reject(blame *bl, uint32_t g, int target_number, const trial_fault *f,
                   evidence how_firm, const char *how)
{
    char text[600];
    findings_blame(bl->findings, g, target_number,
                   f->rejection ? f->rejection : REJECTED_INACCURATE,
                   text_format(text, sizeof text, "%s%s", how, f->text), how_firm);
}

static void reject_range(blame *bl, range *r, evidence how_firm, const char *how)
{
    journal_event(bl->problem->journal, DEPUTY_LOG_WARNING,
                  r->fault.kind ? r->fault.kind : "inaccurate",
                  problem_target_name(bl->problem, r->target), "it loses %u of its groups: %s%s",
                  count_open(bl, r), how, r->fault.text);
    for (uint32_t g = r->first; g < r->end; g++)
        if (findings_allow(bl->findings, g, r->target))
            reject(bl, g, r->target, &r->fault, how_firm, how);
    r->is_spent = true;
}

static deputy_status reject_group(blame *bl, uint32_t g, int target_number, const trial_fault *f,
                                  double score, const char *how)
{
    const deputy_node *node = group_node(bl->problem->gs, g);
    /* Choosing a more exact mode is routine. Only a gross error or a failure is a warning. */
    journal_event(bl->problem->journal, score >= CERTAIN ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO,
                  f->kind ? f->kind : "inaccurate", problem_target_name(bl->problem, target_number),
                  "node %d (%s \"%s\") leaves it: %s%s", node->index, node->op,
                  node_label(&bl->problem->gs->graph->view, node), how, f->text);
    if ((!f->rejection || f->rejection == REJECTED_INACCURATE) && bl->suspects.subset.count)
        TRY(survey_group(bl->accuracy->reference, bl->findings, target_number, g,
                         bl->suspects.subset.samples[0]));
    reject(bl, g, target_number, f, evidence_of(bl, f, score), how);
    return DEPUTY_OK;
}

static deputy_status reject_leaf(blame *bl, range *r)
{
    suspects *s = &bl->suspects;
    uint32_t g = r->first;
    while (!findings_allow(bl->findings, g, r->target))
        g++;
    r->is_spent = true;
    r->first = g;
    bool is_answer = !r->fault.rejection || r->fault.rejection == REJECTED_INACCURATE;
    TRY(reject_group(bl, g, r->target, &r->fault, r->score,
                     is_answer ? "with it alone there, " : ""));
    s->culprits[r->target] += r->score >= CERTAIN;
    range all = {0, bl->problem->gs->count, r->target, .score = r->score, .fault = r->fault};
    if (s->culprits[r->target] >= MOST_CULPRITS && !s->has_passed[r->target] &&
        count_open(bl, &all))
        reject_range(bl, &all, evidence_of(bl, &r->fault, r->score),
                     "it failed on every group tried: ");
    return DEPUTY_OK;
}

/* A culprit that is off by more than rounding shows that the target miscalculates its op, as
 * kernels that saturate do. In a quantised model's outputs the lesser cases are lost in the noise,
 * but their own errors are plain. A user who sets max_error has chosen what to put up with. */
static deputy_status reject_miscalculated(blame *bl, const range *culprit)
{
    int on = culprit->target;
    if (!(survey_error_steps(bl->problem->gs, bl->findings, culprit->first, on) > ROUNDING_STEPS) ||
        !isnan(bl->problem->options->max_error) || trials_are_late(bl->trials))
        return DEPUTY_OK;
    const deputy_node *node = group_node(bl->problem->gs, culprit->first);
    uint8_t telling = bl->suspects.subset.samples[0];
    trials_progress(bl->trials, "measuring the error of each %s on %s", node->op,
                    problem_target_name(bl->problem, on));
    TRY(survey_op(bl->accuracy->reference, bl->findings, on, node->op,
                  &(sample_subset){{telling, telling ? 0 : 1}, 2}));
    uint32_t count = 0;
    for (uint32_t g = 0; g < bl->problem->gs->count; g++) {
        double steps = survey_error_steps(bl->problem->gs, bl->findings, g, on);
        if (!findings_allow(bl->findings, g, on) || !(steps > ROUNDING_STEPS) ||
            !problem_group_has_op(bl->problem, g, node->op))
            continue;
        trial_fault f = {.rejection = REJECTED_INACCURATE};
        text_format(f.text, sizeof f.text,
                    "like node %d it is miscalculated, by up to %.0f quantisation steps",
                    node->index, steps);
        reject(bl, g, on, &f, EVIDENCE_FIRM, "");
        count++;
    }
    if (count)
        journal_event(bl->problem->journal, DEPUTY_LOG_WARNING, "inaccurate",
                      problem_target_name(bl->problem, on),
                      "it loses %u more of its %s groups, whose own error is beyond rounding",
                      count, node->op);
    return DEPUTY_OK;
}

/* Two certain culprits with one op suggest that the op is broken. Its other groups are then tried
 * one by one, which takes a trial each instead of a search. */
static deputy_status try_like_groups(blame *bl, const range *culprit)
{
    suspects *s = &bl->suspects;
    const char *op = group_node(bl->problem->gs, culprit->first)->op;
    bool is_likely = culprit->score >= CERTAIN && s->passes <= MOST_PASSES && s->last_op &&
                     strcmp(s->last_op, op) == 0;
    s->last_op = culprit->score >= CERTAIN ? op : s->last_op;
    for (uint32_t g = 0; is_likely && g < bl->problem->gs->count && !trials_are_late(bl->trials);
         g++) {
        range alone = {g, g + 1, .target = culprit->target};
        if (!findings_allow(bl->findings, g, alone.target) ||
            !problem_group_has_op(bl->problem, g, op))
            continue;
        TRY(try_range(bl, &alone));
        if (alone.score > 1)
            TRY(reject_leaf(bl, &alone));
        s->passes = alone.score > 1 ? 0 : s->passes + 1;
        is_likely = s->passes <= MOST_PASSES;
    }
    return DEPUTY_OK;
}

typedef struct front_search {
    blame *blame;
    const plan *plan;
    assessment failed; /* Of the shortest front that has failed. */
} front_search;

/* Tries the plan with only its first `count` groups off cpu. */
static deputy_status try_front(void *user, uint32_t first, uint32_t count, bool *out_passed)
{
    front_search *f = user;
    const plan *p = f->plan;
    plan *front = plan_create(p->group_count);
    if (!front)
        return fail_memory();
    for (uint32_t i = 0, moved = first; i < p->group_count; i++) {
        int on = p->target[p->order[i]];
        moved += on != CPU;
        plan_append(front, p->order[i], moved <= count ? on : CPU, false);
    }
    journal_count(f->blame->problem->journal, COUNTER_BLAME_TRIALS, 1);
    assessment a;
    deputy_status status =
        accuracy_assess(f->blame->accuracy, front, &f->blame->suspects.subset, &a);
    free(front);
    *out_passed = a.score <= 1;
    if (!*out_passed)
        f->failed = a;
    return status;
}

/* For a fault that no range shows alone, such as a size limit or a wrong fusion: the first group
 * with which the front of the plan fails. */
static deputy_status blame_by_prefix(blame *bl, const plan *p, const assessment *failed)
{
    uint32_t count = 0;
    for (uint32_t g = 0; g < p->group_count; g++)
        count += p->target[g] != CPU;
    front_search f = {bl, p, *failed};
    uint32_t length = 0;
    TRY(bisect_front(count, try_front, &f, &length));
    uint32_t g = 0;
    for (uint32_t i = 0; length > 0; i++) {
        g = (uint32_t)p->order[i];
        length -= p->target[g] != CPU;
    }
    TRY(reject_group(bl, g, p->target[g], &f.failed.fault, f.failed.score,
                     "with the groups before it, "));
    return recheck_add(bl->recheck, g, p->target[g]);
}

/* Out of time, the ranges most to blame go whole; and if that is not enough, their target. One that
 * has been wrong before goes first, so that it does not take a sound one with it. */
static void blame_coarsely(blame *bl, const plan *p, const range *worst)
{
    suspects *s = &bl->suspects;
    for (const range *r = s->ranges; r && !findings_has_erred(bl->findings, worst->target);
         r = r->next)
        if (is_in_plan(bl, r, p) && findings_has_erred(bl->findings, r->target))
            worst = r;
    double least = s->blamed_coarsely & 1U << worst->target ? 0 : fmin(worst->score / 2, 1);
    s->blamed_coarsely |= 1U << worst->target;
    for (range *r = s->ranges; r; r = r->next)
        if (r->target == worst->target && is_in_plan(bl, r, p) && r->score >= least)
            reject_range(bl, r, EVIDENCE_NONE,
                         "there was no time to narrow it down, and near here ");
}

static bool is_same_subset(const sample_subset *a, const sample_subset *b)
{
    return a->count == b->count && memcmp(a->samples, b->samples, a->count) == 0;
}

static sample_subset subset_for(const assessment *failed)
{
    return failed->fault.rejection == REJECTED_COMPILE ? (sample_subset){0} : failed->telling;
}

static deputy_status add_suspects(blame *bl, const plan *p, const assessment *failed)
{
    suspects *s = &bl->suspects;
    sample_subset telling = subset_for(failed);
    bool both_pooled = telling.count > 1 && s->subset.count > 1;
    if (s->is_stale || s->rejection != failed->fault.rejection ||
        !(both_pooled || is_same_subset(&telling, &s->subset)))
        *s = (suspects){.rejection = failed->fault.rejection,
                        .subset = telling,
                        .blamed_coarsely = s->blamed_coarsely};
    uint32_t used = 0;
    for (uint32_t i = 0; i < p->slice_count; i++)
        used |= p->slices[i].target == CPU ? 0 : 1U << p->slices[i].target;
    if (failed->fault.target != NO_TARGET)
        used = 1U << failed->fault.target;
    for (int n = 1; n < (int)bl->problem->table->count; n++) {
        if (!(used & 1U << n) || s->has_root[n])
            continue;
        s->has_root[n] = true;
        range like = {
            .target = n, .presumed = true, .score = failed->score, .fault = failed->fault};
        range *root = add_range(bl, like, 0, bl->problem->gs->count);
        if (!root)
            return fail_memory();
        if (used != 1U << n && !trials_are_late(bl->trials))
            TRY(try_range(bl, root));
    }
    return DEPUTY_OK;
}

static deputy_status narrow_down(blame *bl, const plan *p, const assessment *failed)
{
    double last_score = NAN;
    for (;;) {
        double joint_score = 0;
        range *worst = worst_range(bl, p, &joint_score);
        bool has_rejected = !isnan(last_score);
        /* Whatever is left might pass now, and only the whole plan can tell. */
        if (has_rejected && !(worst && worst->score > fmin(fmax(last_score / 2, 1.2), CERTAIN)))
            return DEPUTY_OK;
        if (!worst || joint_score < 0.5) {
            sample_subset telling = subset_for(failed);
            if (is_same_subset(&telling, &bl->suspects.subset))
                return blame_by_prefix(bl, p, failed);
            bl->suspects.is_stale = true; /* The earlier samples may not show this fault. */
            TRY(add_suspects(bl, p, failed));
            continue;
        }
        if (trials_are_late(bl->trials)) {
            blame_coarsely(bl, p, worst);
            return DEPUTY_OK;
        }
        if (count_open(bl, worst) > 1) {
            TRY(split(bl, worst));
        } else if (worst->presumed) {
            TRY(try_range(bl, worst));
        } else {
            last_score = worst->score;
            TRY(reject_leaf(bl, worst));
            uint32_t cures = bl->findings->cures;
            TRY(reject_miscalculated(bl, worst));
            if (bl->findings->cures == cures)
                TRY(try_like_groups(bl, worst));
            if (bl->findings->cures != cures) { /* What is known of the ranges no longer holds. */
                bl->suspects.is_stale = true;
                return DEPUTY_OK;
            }
        }
    }
}

/* A target that has served, and now fails whatever it is given, is out of order. That says nothing
 * about the groups, so its backend is only dropped for a while. */
static void leave_out_broken_devices(blame *bl)
{
    const suspects *s = &bl->suspects;
    if (!bl->has_served || s->rejection == REJECTED_INACCURATE)
        return;
    for (uint32_t n = 1; n < bl->problem->table->count; n++) {
        if (!s->has_root[n] || s->has_passed[n])
            continue;
        choices_leave_out(bl->choices, bl->problem->table->targets[n].backend);
        bl->findings->is_tainted = true;
    }
}

deputy_status blame_plan(blame *bl, const plan *p, const assessment *failed)
{
    TRY(add_suspects(bl, p, failed));
    TRY(narrow_down(bl, p, failed));
    leave_out_broken_devices(bl);
    return DEPUTY_OK;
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
            choices_leave_out(bl->choices, bl->problem->table->targets[on].backend);
    }
    return DEPUTY_OK;
}
