/* Finds the groups that make a plan fail, in about d log n trials for d culprits.
 *
 * A trial puts one range of groups on the target and the rest on cpu, so whatever goes wrong is the
 * range's own doing. The worst range is halved until it is one group. What has been learnt is kept,
 * so a later failure goes on from there. */
#include "tune/tuning.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define CERTAIN 3 /* A score that fails a plan whatever else is in it. */
/* A target with this many certain culprits, and no range that passed, is broken. */
#define HOPELESS 4
#define MOST_ACQUITTALS 3 /* Before an op is no longer thought to be broken. */
#define MOST_FLAKES 3
#define ROUNDING_STEPS 2 /* Right kernels differ by one, or by two if they round twice. */

typedef struct range {
    uint32_t first, end;
    int target;
    bool presumed; /* Its score is its parent's, because its sibling was clean. */
    bool is_spent;
    double score;
    flaw flaw;
    struct range *next;
} range;

typedef struct suspects {
    range *ranges;
    obstacle obstacle; /* What the ranges were tried for, and with which samples. */
    exam exam;
    bool has_root[MAX_TARGETS];
    bool has_passed[MAX_TARGETS];
    uint32_t culprits[MAX_TARGETS];
    bool is_stale;
    uint32_t acquittals;      /* In a row. */
    const char *last_op;      /* Of the latest certain culprit. */
    uint32_t blamed_coarsely; /* A bit for each target. */
} suspects;

/* A group that was convicted without having failed alone. */
typedef struct appeal {
    uint32_t group;
    int target;
    uint32_t cures; /* How many there had been by then. */
    struct appeal *next;
} appeal;

static uint32_t count_open(const tuning *t, const range *r)
{
    uint32_t count = 0;
    for (uint32_t g = r->first; g < r->end; g++)
        count += is_open_to(t, g, r->target);
    return count;
}

static bool is_in_plan(const tuning *t, const range *r, const plan *p)
{
    for (uint32_t g = r->first; !r->is_spent && g < r->end; g++)
        if (p->target[g] == r->target && is_open_to(t, g, r->target))
            return true;
    return false;
}

static deputy_status try_range(tuning *t, range *r)
{
    plan *p = plan_create(t->gs->count);
    if (!p)
        return fail_memory();
    for (uint32_t g = 0; g < t->gs->count; g++)
        plan_append(p, (int32_t)g,
                    g >= r->first && g < r->end && is_open_to(t, g, r->target) ? r->target : CPU,
                    false);
    tuning_progress(t, "looking for the fault on %s among %u groups", name_of(t, r->target),
                    count_open(t, r));
    journal_count(t->env.journal, COUNTER_BLAME_TRIALS, 1);
    assessment a;
    deputy_status status = assess(t, p, &t->suspects->exam, &a);
    free(p);
    r->score = a.score;
    r->flaw = a.flaw;
    r->presumed = false;
    t->suspects->has_passed[r->target] |= a.score <= 1;
    return status;
}

static range *add_range(tuning *t, range like, uint32_t first, uint32_t end)
{
    like.first = first;
    like.end = end;
    like.next = t->suspects->ranges;
    range *r = pool_copy(&t->pool, &like, sizeof like);
    if (r)
        t->suspects->ranges = r;
    return r;
}

static deputy_status split(tuning *t, range *whole)
{
    uint32_t middle = whole->first;
    for (uint32_t left = count_open(t, whole) / 2; left > 0; middle++)
        left -= is_open_to(t, middle, whole->target);
    range *front = add_range(t, *whole, whole->first, middle);
    range *back = add_range(t, *whole, middle, whole->end);
    if (!front || !back)
        return fail_memory();
    whole->is_spent = true;
    TRY(try_range(t, front));
    back->presumed = front->score < fmin(0.3 * whole->score, 1);
    return back->presumed ? DEPUTY_OK : try_range(t, back);
}

/* Among certain ranges the smallest, so that one culprit is reached before the next is sought. */
static bool is_worse(const range *a, const range *b)
{
    if (a->score < CERTAIN || b->score < CERTAIN)
        return a->score > b->score;
    return a->end - a->first < b->end - b->first;
}

static range *worst_range(const tuning *t, const plan *p, double *out_joint_score)
{
    range *worst = NULL;
    double squares = 0;
    for (range *r = t->suspects->ranges; r; r = r->next) {
        if (!is_in_plan(t, r, p))
            continue;
        squares += r->score * r->score;
        worst = !worst || is_worse(r, worst) ? r : worst;
    }
    *out_joint_score = sqrt(squares);
    return worst;
}

static void convict(tuning *t, uint32_t g, int target_number, const flaw *f, double score,
                    const char *how)
{
    char text[600];
    obstacle o = f->obstacle ? f->obstacle : INACCURATE;
    findings_forbid(&t->findings, g, target_number, o,
                    text_format(text, sizeof text, "%s%s", how, f->text));
    cell_at(&t->findings, g, target_number)->marginal =
        o == INACCURATE && score < CERTAIN && real_sample_count(t) < ENOUGH_SAMPLES;
    t->result->cures++;
}

static void convict_range(tuning *t, range *r, const char *how)
{
    journal_event(t->env.journal, DEPUTY_LOG_WARNING, r->flaw.kind ? r->flaw.kind : "inaccurate",
                  name_of(t, r->target), "it loses %u of its groups: %s%s", count_open(t, r), how,
                  r->flaw.text);
    for (uint32_t g = r->first; g < r->end; g++)
        if (is_open_to(t, g, r->target))
            convict(t, g, r->target, &r->flaw, r->score, how);
    r->is_spent = true;
}

static deputy_status convict_group(tuning *t, uint32_t g, int target_number, const flaw *f,
                                   double score, const char *how)
{
    const deputy_node *node = group_node(t->gs, g);
    /* Choosing a more exact mode is routine. Only a gross error or a failure is a warning. */
    journal_event(t->env.journal, score >= CERTAIN ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO,
                  f->kind ? f->kind : "inaccurate", name_of(t, target_number),
                  "node %d (%s \"%s\") leaves it: %s%s", node->index, node->op,
                  node_label(&t->gs->graph->view, node), how, f->text);
    if (!f->obstacle || f->obstacle == INACCURATE)
        TRY(survey(t, target_number, (int32_t)g, &t->suspects->exam));
    convict(t, g, target_number, f, score, how);
    return DEPUTY_OK;
}

static deputy_status convict_leaf(tuning *t, range *r)
{
    suspects *s = t->suspects;
    uint32_t g = r->first;
    while (!is_open_to(t, g, r->target))
        g++;
    r->is_spent = true;
    r->first = g;
    bool is_answer = !r->flaw.obstacle || r->flaw.obstacle == INACCURATE;
    TRY(convict_group(t, g, r->target, &r->flaw, r->score,
                      is_answer ? "with it alone there, " : ""));
    s->culprits[r->target] += r->score >= CERTAIN;
    range all = {0, t->gs->count, r->target, .score = r->score, .flaw = r->flaw};
    if (s->culprits[r->target] >= HOPELESS && !s->has_passed[r->target] && count_open(t, &all))
        convict_range(t, &all, "it failed on every group tried: ");
    return DEPUTY_OK;
}

/* A culprit that is off by more than rounding shows that the target miscalculates its op, as
 * kernels that saturate do. In a quantised model's outputs the lesser cases are lost in the noise,
 * but their own errors are plain. A user who sets max_error has chosen what to put up with. */
static deputy_status convict_miscalculated(tuning *t, const range *culprit)
{
    int on = culprit->target;
    if (!(own_error_steps(t, culprit->first, on) > ROUNDING_STEPS) ||
        !isnan(t->env.options->max_error) || is_late(t))
        return DEPUTY_OK;
    const deputy_node *node = group_node(t->gs, culprit->first);
    uint8_t telling = t->suspects->exam.samples[0];
    tuning_progress(t, "measuring the error of each %s on %s", node->op, name_of(t, on));
    TRY(survey_op(t, on, node->op, &(exam){{telling, telling ? 0 : 1}, 2}));
    uint32_t count = 0;
    for (uint32_t g = 0; g < t->gs->count; g++) {
        double steps = own_error_steps(t, g, on);
        if (!is_open_to(t, g, on) || !(steps > ROUNDING_STEPS) ||
            strcmp(group_node(t->gs, g)->op, node->op) != 0)
            continue;
        flaw f = {.obstacle = INACCURATE};
        text_format(f.text, sizeof f.text,
                    "like node %d it is miscalculated, by up to %.0f quantisation steps",
                    node->index, steps);
        convict(t, g, on, &f, CERTAIN, "");
        count++;
    }
    if (count)
        journal_event(t->env.journal, DEPUTY_LOG_WARNING, "inaccurate", name_of(t, on),
                      "it loses %u more of its %s groups, whose own error is beyond rounding",
                      count, node->op);
    return DEPUTY_OK;
}

/* Two certain culprits with one op suggest that the op is broken. Its other groups are then tried
 * one by one, which takes a trial each instead of a search. */
static deputy_status try_like_groups(tuning *t, const range *culprit)
{
    suspects *s = t->suspects;
    const char *op = group_node(t->gs, culprit->first)->op;
    bool is_likely = culprit->score >= CERTAIN && s->acquittals <= MOST_ACQUITTALS && s->last_op &&
                     strcmp(s->last_op, op) == 0;
    s->last_op = culprit->score >= CERTAIN ? op : s->last_op;
    for (uint32_t g = 0; is_likely && g < t->gs->count && !is_late(t); g++) {
        range alone = {g, g + 1, .target = culprit->target};
        if (!is_open_to(t, g, alone.target) || strcmp(group_node(t->gs, g)->op, op) != 0)
            continue;
        TRY(try_range(t, &alone));
        if (alone.score > 1)
            TRY(convict_leaf(t, &alone));
        s->acquittals = alone.score > 1 ? 0 : s->acquittals + 1;
        is_likely = s->acquittals <= MOST_ACQUITTALS;
    }
    return DEPUTY_OK;
}

/* For a fault that no range shows alone, such as a size limit or a wrong fusion: the first group
 * with which the front of the plan fails. */
static deputy_status blame_by_prefix(tuning *t, const plan *p, const assessment *failed)
{
    uint32_t passes = 0;
    uint32_t fails = p->group_count;
    assessment last = *failed;
    while (p->target[p->order[fails - 1]] == CPU)
        fails--;
    while (fails - passes > 1) {
        uint32_t middle = (passes + fails) / 2;
        plan *front = plan_create(p->group_count);
        if (!front)
            return fail_memory();
        for (uint32_t i = 0; i < p->group_count; i++)
            plan_append(front, p->order[i], i < middle ? p->target[p->order[i]] : CPU, false);
        assessment a;
        journal_count(t->env.journal, COUNTER_BLAME_TRIALS, 1);
        deputy_status status = assess(t, front, &t->suspects->exam, &a);
        free(front);
        TRY(status);
        if (a.score > 1)
            last = a;
        *(a.score > 1 ? &fails : &passes) = middle;
        while (fails > 1 && p->target[p->order[fails - 1]] == CPU)
            fails--;
        passes = passes < fails ? passes : fails - 1;
    }
    uint32_t g = (uint32_t)p->order[fails - 1];
    TRY(convict_group(t, g, p->target[g], &last.flaw, last.score, "with the groups before it, "));
    appeal *lodged = pool_copy(&t->pool, &(appeal){g, p->target[g], t->result->cures, t->appeals},
                               sizeof *lodged);
    t->appeals = lodged ? lodged : t->appeals;
    return DEPUTY_OK;
}

bool has_erred(const tuning *t, int target_number)
{
    for (uint32_t g = 0; g < t->gs->count; g++)
        if (cell_at(&t->findings, g, target_number)->obstacle == INACCURATE)
            return true;
    return false;
}

/* Out of time, the ranges most to blame go whole; and if that is not enough, their target. One that
 * has been wrong before goes first, so that it does not take an innocent one with it. */
static void blame_coarsely(tuning *t, const plan *p, const range *worst)
{
    suspects *s = t->suspects;
    for (const range *r = s->ranges; r && !has_erred(t, worst->target); r = r->next)
        if (is_in_plan(t, r, p) && has_erred(t, r->target))
            worst = r;
    double least = s->blamed_coarsely & 1U << worst->target ? 0 : fmin(worst->score / 2, 1);
    s->blamed_coarsely |= 1U << worst->target;
    for (range *r = s->ranges; r; r = r->next)
        if (r->target == worst->target && is_in_plan(t, r, p) && r->score >= least)
            convict_range(t, r, "there was no time to narrow it down, and near here ");
}

static bool is_same_exam(const exam *a, const exam *b)
{
    return a->count == b->count && memcmp(a->samples, b->samples, a->count) == 0;
}

static exam exam_for(const assessment *failed)
{
    return failed->flaw.obstacle == COMPILE_FAILED ? (exam){0} : failed->telling;
}

static deputy_status take_up(tuning *t, const plan *p, const assessment *failed)
{
    if (!t->suspects && !(t->suspects = POOL_NEW(&t->pool, suspects, 1)))
        return fail_memory();
    suspects *s = t->suspects;
    exam telling = exam_for(failed);
    bool both_pooled = telling.count > 1 && s->exam.count > 1;
    if (s->is_stale || s->obstacle != failed->flaw.obstacle ||
        !(both_pooled || is_same_exam(&telling, &s->exam)))
        *s = (suspects){.obstacle = failed->flaw.obstacle,
                        .exam = telling,
                        .blamed_coarsely = s->blamed_coarsely};
    uint32_t used = 0;
    for (uint32_t i = 0; i < p->slice_count; i++)
        used |= p->slices[i].target == CPU ? 0 : 1U << p->slices[i].target;
    if (failed->flaw.target != NO_TARGET)
        used = 1U << failed->flaw.target;
    for (int n = 1; n < (int)t->table->count; n++) {
        if (!(used & 1U << n) || s->has_root[n])
            continue;
        s->has_root[n] = true;
        range like = {.target = n, .presumed = true, .score = failed->score, .flaw = failed->flaw};
        range *root = add_range(t, like, 0, t->gs->count);
        if (!root)
            return fail_memory();
        if (used != 1U << n && !is_late(t))
            TRY(try_range(t, root));
    }
    return DEPUTY_OK;
}

static deputy_status narrow_down(tuning *t, const plan *p, const assessment *failed)
{
    double last_score = NAN;
    for (;;) {
        double joint_score = 0;
        range *worst = worst_range(t, p, &joint_score);
        bool has_convicted = !isnan(last_score);
        /* Whatever is left might pass now, and only the whole plan can tell. */
        if (has_convicted && !(worst && worst->score > fmin(fmax(last_score / 2, 1.2), CERTAIN)))
            return DEPUTY_OK;
        if (!worst || joint_score < 0.5) {
            exam telling = exam_for(failed);
            if (is_same_exam(&telling, &t->suspects->exam))
                return blame_by_prefix(t, p, failed);
            t->suspects->is_stale = true; /* The earlier samples may not show this fault. */
            TRY(take_up(t, p, failed));
            continue;
        }
        if (is_late(t)) {
            blame_coarsely(t, p, worst);
            return DEPUTY_OK;
        }
        if (count_open(t, worst) > 1) {
            TRY(split(t, worst));
        } else if (worst->presumed) {
            TRY(try_range(t, worst));
        } else {
            last_score = worst->score;
            TRY(convict_leaf(t, worst));
            uint32_t cures = t->result->cures;
            TRY(convict_miscalculated(t, worst));
            if (t->result->cures == cures)
                TRY(try_like_groups(t, worst));
            if (t->result->cures != cures) { /* What is known of the ranges no longer holds. */
                t->suspects->is_stale = true;
                return DEPUTY_OK;
            }
        }
    }
}

/* A target that has served, and now fails whatever it is given, is out of order. That says nothing
 * about the groups, so its backend is only dropped for a while. */
static void notice_outages(tuning *t)
{
    const suspects *s = t->suspects;
    if (t->request->mode != PLAN_AGAIN || s->obstacle == INACCURATE)
        return;
    for (uint32_t n = 1; n < t->table->count; n++) {
        if (!s->has_root[n] || s->has_passed[n])
            continue;
        t->result->to_retry |= 1U << t->table->targets[n].backend;
        t->result->steered = t->met_outage = true;
    }
}

deputy_status blame(tuning *t, const plan *p, const assessment *failed)
{
    TRY(take_up(t, p, failed));
    TRY(narrow_down(t, p, failed));
    notice_outages(t);
    return DEPUTY_OK;
}

deputy_status look_into(tuning *t, plan *p, const flaw *seen)
{
    assessment again;
    TRY(assess(t, p, NULL, &again));
    if (again.score > 1)
        return blame(t, p, &again);
    journal_event(t->env.journal, DEPUTY_LOG_WARNING, seen->kind,
                  seen->target == NO_TARGET ? NULL : name_of(t, seen->target),
                  "it failed once while being tuned, and not again: %s", seen->text);
    if (++t->flakes < MOST_FLAKES)
        return DEPUTY_OK;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        int on = p->slices[s].target;
        if (on != CPU && (seen->target == NO_TARGET || seen->target == on))
            t->result->to_retry |= 1U << t->table->targets[on].backend;
    }
    t->result->steered = true;
    return DEPUTY_OK;
}

static deputy_status assess_choices(tuning *t, recipe how, const uint32_t *choices, assessment *out)
{
    plan *p = NULL;
    TRY(make_plan(t, how, choices, &p));
    journal_count(t->env.journal, COUNTER_BLAME_TRIALS, 1);
    deputy_status status = assess(t, p, NULL, out);
    free(p);
    return status;
}

/* A wrong fusion recurs with its op, and its lesser cases can leave a plan just within budget. So
 * if most of the remaining error goes with the op's other groups, those that bring it back move. */
static deputy_status try_like_fusions(tuning *t, recipe how, const appeal *lost)
{
    if (cell_at(&t->findings, lost->group, lost->target)->obstacle != INACCURATE ||
        !isnan(t->env.options->max_error))
        return DEPUTY_OK;
    const deputy_node *node = group_node(t->gs, lost->group);
    update_choices(t);
    uint32_t *choices = pool_copy(&t->pool, t->choices, t->gs->count * sizeof *choices);
    if (!choices)
        return fail_memory();
    uint32_t count = 0;
    for (uint32_t g = 0; g < t->gs->count; g++) {
        if (choices[g] & 1U << lost->target && strcmp(group_node(t->gs, g)->op, node->op) == 0) {
            choices[g] = 1U << CPU;
            count++;
        }
    }
    assessment with = {0};
    assessment without = {.error = INFINITY};
    if (count)
        TRY(assess_choices(t, how, t->choices, &with));
    if (with.score > 0.5 && with.score <= 1)
        TRY(assess_choices(t, how, choices, &without));
    for (uint32_t g = 0; without.error < with.error / 2 && g < t->gs->count; g++) {
        if (choices[g] == t->choices[g])
            continue;
        choices[g] = t->choices[g];
        assessment back = with;
        if (!is_late(t))
            TRY(assess_choices(t, how, choices, &back));
        if (back.error < with.error / 2)
            continue;
        choices[g] = 1U << CPU;
        flaw f = {.obstacle = INACCURATE};
        text_format(f.text, sizeof f.text,
                    "like node %d it errs among its neighbours: the error is %.3g%% without such "
                    "nodes, and %.3g%% with them",
                    node->index, 100 * without.error, 100 * with.error);
        convict(t, g, lost->target, &f, CERTAIN, "");
    }
    return DEPUTY_OK;
}

deputy_status hear_appeals(tuning *t, recipe how)
{
    for (appeal *a = t->appeals; a && !is_late(t); a = a->next) {
        if (a->cures == t->result->cures) /* Nothing has changed since. */
            continue;
        cell *c = cell_at(&t->findings, a->group, a->target);
        cell verdict = *c;
        findings_reopen(c);
        update_choices(t);
        plan *p = NULL;
        assessment retrial = {.score = INFINITY};
        deputy_status status = make_plan(t, how, t->choices, &p);
        if (status == DEPUTY_OK && p->target[a->group] == a->target)
            status = assess(t, p, NULL, &retrial);
        free(p);
        if (status != DEPUTY_OK || retrial.score > 1)
            *c = verdict;
        TRY(status);
    }
    for (const appeal *a = t->appeals; a && !is_late(t); a = a->next)
        TRY(try_like_fusions(t, how, a));
    t->appeals = NULL;
    return DEPUTY_OK;
}
