#include "tune/support.h"

#include "base/bisect.h"
#include "base/text.h"
#include "format/tflite/ops.h"
#include "tune/cache_counts.h"
#include "tune/gaps.h"
#include "tune/hardware.h"
#include "tune/padding_support.h"

#include <stdlib.h>

/* A backend that fails on this many groups, and has answered for none, is asked no more. */
#define MOST_UNANSWERED 6

typedef struct inquiry {
    trials *trials;
    findings *findings;
    int target;
    int32_t *groups; /* Those that the device's capabilities leave. */
    uint32_t count;
    bool has_answered;
    uint32_t unanswered;
    char failure[300]; /* The latest. */
} inquiry;

static void take_verdicts(inquiry *q, uint32_t g, const deputy_verdict *const *of_node)
{
    const group *about = &q->trials->problem->gs->groups[g];
    for (uint32_t k = 0; k < about->node_count; k++) {
        const deputy_verdict *v = of_node[about->nodes[k]];
        if (v->support == DEPUTY_SUPPORT_YES)
            continue;
        bool partly = v->support == DEPUTY_SUPPORT_PARTLY;
        char text[300];
        text_format(text, sizeof text, "%s%s%s", partly ? v->parameter : "",
                    partly && v->parameter[0] ? ": " : "",
                    v->reason[0] ? v->reason : "the backend does not declare it");
        findings_reject(q->findings, g, q->target, partly ? REJECTED_PARTLY : REJECTED_UNSUPPORTED,
                        text);
        return;
    }
}

static void note_failure(inquiry *q, const trial_fault *seen)
{
    const tuning_problem *problem = q->trials->problem;
    bool is_first = !q->failure[0];
    text_format(q->failure, sizeof q->failure, "asking for support: %s", seen->text);
    if (is_first)
        journal_event(problem->journal, DEPUTY_LOG_WARNING, seen->kind,
                      problem_target_name(problem, q->target), "%s", q->failure);
}

static deputy_status ask(void *user, uint32_t first, uint32_t count, bool *out_answered)
{
    inquiry *q = user;
    const tuning_problem *problem = q->trials->problem;
    graph *slice = NULL;
    TRY(problem_slice(problem, q->groups + first, count, &slice));
    deputy_verdict *verdicts = calloc(slice->view.node_count, sizeof *verdicts);
    const deputy_verdict **of_node = calloc(problem->gs->graph->view.node_count, sizeof *of_node);
    trial_fault seen = NO_TRIAL_FAULT;
    deputy_status status = verdicts && of_node
                               ? trials_accept(q->trials, q->target, slice, verdicts, &seen)
                               : fail_memory();
    *out_answered = status == DEPUTY_OK && !seen.rejection;
    q->has_answered |= *out_answered;
    if (seen.rejection)
        note_failure(q, &seen);
    for (uint32_t n = 0; *out_answered && n < slice->view.node_count; n++)
        of_node[slice->node_origin[n]] = &verdicts[n];
    for (uint32_t i = first; *out_answered && i < first + count; i++)
        take_verdicts(q, (uint32_t)q->groups[i], of_node);
    free(verdicts);
    free(of_node);
    graph_release(slice);
    return status;
}

/* Groups that break a query only together have each been answered for, so they lose nothing. */
static void reject_unanswered(void *user, uint32_t first, uint32_t count, bool *stop)
{
    inquiry *q = user;
    if (count > 1)
        return;
    *stop = !q->has_answered && ++q->unanswered >= MOST_UNANSWERED;
    for (uint32_t i = first; i < (*stop ? q->count : first + 1); i++)
        findings_reject(q->findings, (uint32_t)q->groups[i], q->target, REJECTED_COMPILE,
                        q->failure);
}

/* A loop or a recurrent op that cannot be unrolled for the target would spoil a query. */
static deputy_status reject_if_unfit(inquiry *q, uint32_t g)
{
    const tuning_problem *problem = q->trials->problem;
    if (problem->gs->graph->view.format != DEPUTY_TFLITE ||
        !tflite_has_pure_form(group_node(problem->gs, g)))
        return DEPUTY_OK;
    graph *slice = NULL;
    TRY(problem_slice(problem, &(int32_t){(int32_t)g}, 1, &slice));
    variant fitted = variant_of(slice);
    deputy_status status = target_fit(&problem->table->targets[q->target], VARIANT_TO_ASK, &fitted);
    if (status == DEPUTY_UNSUPPORTED)
        findings_reject(q->findings, g, q->target, REJECTED_UNSUPPORTED, status_message());
    variant_close(&fitted);
    graph_release(slice);
    return status == DEPUTY_UNSUPPORTED ? DEPUTY_OK : status;
}

deputy_status support_ask(trials *t, findings *f, int target_number)
{
    const tuning_problem *problem = t->problem;
    trials_progress(t, "asking %s what it supports", problem_target_name(problem, target_number));
    inquiry q = {t, f, target_number, .groups = calloc(problem->gs->count, sizeof(int32_t))};
    if (!q.groups)
        return fail_memory();
    gaps_recall(problem, f, target_number);
    char text[OBJECTION_SIZE];
    deputy_status status = DEPUTY_OK;
    for (uint32_t g = 0; g < problem->gs->count && status == DEPUTY_OK; g++) {
        deputy_capabilities about =
            hardware_for_group(problem->table, target_number, problem->gs, g);
        if (!findings_cell(f, g, target_number)->equivalents &&
            hardware_check_group(&about, problem->gs, g, text)) {
            findings_reject(f, g, target_number, REJECTED_HARDWARE, text);
            continue;
        }
        status = reject_if_unfit(&q, g);
        if (findings_cell(f, g, target_number)->rejection != REJECTED_UNSUPPORTED)
            q.groups[q.count++] = (int32_t)g;
    }
    /* A query that fails is split, so that only the group that breaks it is lost. */
    if (status == DEPUTY_OK)
        status = bisect_ranges(&(bisection){q.count, ask, reject_unanswered, &q});
    if (status == DEPUTY_OK)
        status = gaps_close(t, f, target_number);
    if (status == DEPUTY_OK)
        status = padding_support_ask(t, f, target_number);
    if (status == DEPUTY_OK && t->problem->table->targets[target_number].backend != CPU)
        status = cache_counts_keep_on_cpu(t->problem->gs, f, target_number);
    f->columns[target_number].asked = status == DEPUTY_OK;
    free(q.groups);
    return status;
}
