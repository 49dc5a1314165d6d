#include "tune/defects.h"

#include "base/text.h"
#include "check/defect.h"
#include "tune/survey.h"

#include <stdlib.h>

/* An engine that fuses two quantised ops may skip the rounding between them. That is a loss, but
 * where the outputs are too noisy to show what it costs, no more than this is taken on trust. */
#define MOST_UNSEEN_FUSION_ERROR 0.005

typedef struct audit {
    const reference *reference;
    const tuning_problem *problem;
    findings *findings;
    const assessment *judged;
    uint32_t *measured;
    bool *chosen; /* Working space, with a flag for each group. */
    int target;
} audit;

/* A user who allows the model's outputs an error has allowed each node as much. */
static bool is_defect(const audit *a, double excess, double error)
{
    return excess > 1 && !(error <= a->problem->options->max_error);
}

static bool has_defect(const audit *a, uint32_t g)
{
    const cell *c = findings_cell(a->findings, g, a->target);
    double unseen = a->judged->needs_audit ? c->fused_error / MOST_UNSEEN_FUSION_ERROR : 0;
    return !c->rejection && (is_defect(a, c->excess, c->own.relative) ||
                             is_defect(a, fmax(c->fused_excess, unseen), c->fused_error));
}

/* Measures the groups that the plan has on the target, or with NULL all that it may have. */
static deputy_status measure(audit *a, const plan *p)
{
    bool any = false;
    for (uint32_t g = 0; g < a->findings->group_count; g++) {
        a->chosen[g] = (!p || p->target[g] == a->target) &&
                       findings_allow(a->findings, g, a->target) &&
                       !a->problem->gs->groups[g].varies &&
                       !target_is_reference_for(&a->problem->table->targets[a->target], g) &&
                       !(a->measured[g] & 1U << a->target);
        a->measured[g] |= (uint32_t)a->chosen[g] << a->target;
        any |= a->chosen[g];
    }
    return any ? survey_groups(a->reference, a->findings, a->target, a->chosen, &a->judged->telling)
               : DEPUTY_OK;
}

static const char *describe_defect(const audit *a, uint32_t g, char *out, size_t size)
{
    const grouping *gs = a->problem->gs;
    const cell *c = findings_cell(a->findings, g, a->target);
    const group *about = &gs->groups[g];
    const deputy_tensor *last = &gs->graph->tensors[about->outputs[about->output_count - 1]];
    double step = defect_allowance(gs, g, last, DEPUTY_PRECISION_FLOAT32, 0).step;
    bool is_own = is_defect(a, c->excess, c->own.relative);
    const char *when = is_own ? "on the same inputs as cpu" : "when fused with the node before it";
    double error = is_own ? c->own.relative : c->fused_error;
    if (isinf(is_own ? c->excess : c->fused_excess) && isinf(error))
        return text_format(out, size, "%s, it disagrees with cpu on NaN or infinity", when);
    if (is_own && step > 0)
        return text_format(out, size, "%s, its error reaches %.0f quantisation steps", when,
                           c->own.max_abs / step);
    if (is_own && (!type_is_float(last->type) || isinf(error)))
        return text_format(out, size, "%s, its error reaches %.3g", when, c->own.max_abs);
    return text_format(out, size, "%s, its error is %.3g%%", when, 100 * error);
}

static double worst_excess(const audit *a, uint32_t g)
{
    const cell *c = findings_cell(a->findings, g, a->target);
    return fmax(c->excess, c->fused_excess);
}

/* One event tells of them all. */
static void reject_all(audit *a)
{
    char detail[120];
    char text[200];
    uint32_t count = 0;
    uint32_t worst = 0;
    for (uint32_t g = 0; g < a->findings->group_count; g++) {
        if (!has_defect(a, g))
            continue;
        worst = !count++ || worst_excess(a, g) > worst_excess(a, worst) ? g : worst;
        text_format(text, sizeof text, "%s, which is more than rounding may cost",
                    describe_defect(a, g, detail, sizeof detail));
        findings_blame(a->findings, g, a->target, REJECTED_INACCURATE, text, EVIDENCE_FIRM);
    }
    char name[GROUP_NAME_SIZE];
    problem_group_name(a->problem, worst, name);
    if (count > 1)
        text_format(text, sizeof text, "%u nodes, which will run elsewhere. The worst is %s", count,
                    name);
    else
        text_format(text, sizeof text, "%s, which will run elsewhere", name);
    bool is_finite = !isinf(findings_cell(a->findings, worst, a->target)->own.max_abs);
    /* A rewrite that rounds weights again may well go too far, and no driver is at fault then. */
    const target *t = &a->problem->table->targets[a->target];
    bool is_routine = is_finite && t->is_rewritten && t->backend == CPU;
    journal_event(a->problem->journal, is_routine ? DEPUTY_LOG_INFO : DEPUTY_LOG_WARNING,
                  is_finite ? "inaccurate" : "non_finite", t->name, "it %s %s: %s",
                  is_routine ? "rounds too coarsely in" : "miscalculates", text,
                  describe_defect(a, worst, detail, sizeof detail));
}

static deputy_status audit_target(audit *a, const plan *p, bool *out_any)
{
    TRY(measure(a, p));
    bool any = false;
    for (uint32_t g = 0; g < p->group_count; g++)
        any |= p->target[g] == a->target && has_defect(a, g);
    if (!any)
        return DEPUTY_OK;
    *out_any = true;
    TRY(measure(a, NULL));
    reject_all(a);
    return DEPUTY_OK;
}

deputy_status defects_reject(const reference *ref, findings *f, const plan *p,
                             const assessment *judged, uint32_t *measured, bool *out_any)
{
    *out_any = false;
    audit a = {ref, ref->problem, f, judged, .chosen = calloc(f->group_count, sizeof(bool))};
    a.measured = measured;
    deputy_status status = a.chosen ? DEPUTY_OK : fail_memory();
    for (a.target = 1; status == DEPUTY_OK && a.target < (int)f->target_count; a.target++)
        if (target_answers(a.problem->table, a.target))
            status = audit_target(&a, p, out_any);
    free(a.chosen);
    return status;
}
