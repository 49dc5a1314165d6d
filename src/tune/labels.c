/* Labels say that a plan's error is too large, but not which nodes it comes from: a few changed
 * answers are too coarse a measure to search by. So they only set the bar for the error. */
#include "tune/labels.h"

#include "base/text.h"
#include "files/marking.h"
#include "options/option_table.h"
#include "os/stamp.h"
#include "tune/culprits.h"

#include <stdlib.h>

/* About as many answers change as the error is large, so it is cut by as much as the drop is over
 * the limit, within these bounds. */
#define LEAST_CUT 1.25
#define MOST_CUT 2
#define SAMPLE_FOLDER_DEPTH 2

enum { HOST, PLAN, SIDES };

typedef struct exam {
    accuracy *accuracy;
    marking marking;
    trial *trials[SIDES]; /* The plan's is NULL if that is the standby. */
    marks marks[SIDES];
    deputy_tensor *outputs;
    deputy_status status;       /* Of the trials. */
    trial_fault fault;          /* Of the plan. */
    char problem[MESSAGE_SIZE]; /* With the labels or the samples. */
} exam;

/* Labels that do not fit are the user's to mend, and do not stop the tuning. */
static deputy_status note_problem(exam *e, deputy_status status)
{
    if (status_is_shortage(status))
        return status;
    if (status != DEPUTY_OK && !e->problem[0])
        text_format(e->problem, sizeof e->problem, "%s", status_message());
    return DEPUTY_OK;
}

static deputy_status mark_run(exam *e, const trial *ran, int side, const char *name)
{
    const graph *g = e->accuracy->problem->gs->graph;
    for (uint32_t i = 0; i < g->view.output_count; i++) {
        deputy_tensor *output = &e->outputs[i];
        *output = g->tensors[g->outputs[i]];
        output->shape = ran->shapes[i];
        output->data = ran->outputs[i];
        output->bytes = shape_bytes(output->type, &output->shape);
    }
    return note_problem(
        e, marking_add(&e->marking, name, e->outputs, g->view.output_count, &e->marks[side]));
}

/* A sample that the standby cannot answer is left out. */
static deputy_status mark_sample(exam *e, const char *name, const sample *inputs)
{
    trial_fault unanswered;
    TRY(trials_run(e->accuracy->trials, e->trials[HOST], inputs, &unanswered));
    if (unanswered.rejection)
        return DEPUTY_OK;
    if (e->trials[PLAN])
        TRY(trials_run(e->accuracy->trials, e->trials[PLAN], inputs, &e->fault));
    if (e->fault.rejection)
        return DEPUTY_OK;
    TRY(mark_run(e, e->trials[HOST], HOST, name));
    return mark_run(e, e->trials[PLAN] ? e->trials[PLAN] : e->trials[HOST], PLAN, name);
}

static bool visit_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    exam *e = user;
    sample *s = sample_create(inputs, e->accuracy->problem->first->count);
    e->status = s ? mark_sample(e, name, s) : fail_memory();
    sample_release(s);
    return e->status == DEPUTY_OK && !e->fault.rejection && !e->problem[0];
}

static deputy_status sit(exam *e, const plan *p)
{
    const tuning_problem *problem = e->accuracy->problem;
    const options *o = problem->options;
    trials *t = e->accuracy->trials;
    TRY(note_problem(e, marking_open(&e->marking, o->truth, o->truth_offset)));
    if (e->problem[0])
        return DEPUTY_OK;
    trials_progress(t, "marking the plan's answers against the truth");
    uint32_t count = problem->gs->count;
    e->outputs = POOL_NEW(&e->marking.pool, deputy_tensor, problem->gs->graph->view.output_count);
    plan *standby = e->outputs ? plan_create_range(count, 0, count, CPU) : NULL;
    deputy_status status =
        standby ? trials_load(t, &(trial_request){.plan = standby}, &e->trials[HOST], &e->fault)
                : fail_memory();
    free(standby);
    TRY(status);
    if (!plan_is_standby(p))
        TRY(trials_load(t, &(trial_request){.plan = p}, &e->trials[PLAN], &e->fault));
    if (e->fault.rejection)
        return DEPUTY_OK;
    TRY(note_problem(e, problem_read_samples(problem, visit_sample, e)));
    TRY(e->status);
    if (e->problem[0] || e->fault.rejection)
        return DEPUTY_OK;
    return note_problem(e, marking_finish(&e->marking, &e->marks[HOST]));
}

static truth_summary figures_of(const exam *e, pool *memory)
{
    if (e->problem[0])
        return (truth_summary){pool_text(memory, e->problem), .host = NAN, .plan = NAN};
    const graph *g = e->accuracy->problem->gs->graph;
    return (truth_summary){
        .measure = marking_measure(&e->marking),
        .output = pool_text(memory, g->tensors[g->outputs[e->marks[HOST].output]].name),
        .samples = (uint32_t)e->marks[HOST].marked,
        .host = marking_score(&e->marking, &e->marks[HOST]),
        .plan = marking_score(&e->marking, &e->marks[PLAN]),
    };
}

static deputy_status refuse(accuracy *acc, plan *p, const truth_summary *found, bool is_miou,
                            assessment *out)
{
    double limit = acc->problem->options->max_accuracy_drop;
    double cut = fmin(fmax(marking_drop(found->host, found->plan) / limit, LEAST_CUT), MOST_CUT);
    TRY(accuracy_assess(acc, p, NULL, out));
    if (is_failure(&out->fault))
        return DEPUTY_OK;
    double factor = out->score > 0 ? fmax(cut / out->score, LEAST_CUT) : cut;
    acc->strictness = fmax(acc->strictness, 1) * factor;
    out->score = fmax(out->score * factor, cut);
    out->fault = (trial_fault){REJECTED_INACCURATE, NO_TARGET, "inaccurate", ""};
    text_format(out->fault.text, sizeof out->fault.text,
                "%s falls from %.4g%% to %.4g%%, where max_accuracy_drop is %g",
                is_miou ? "mIoU" : "top-1 accuracy", 100 * found->host, 100 * found->plan, limit);
    return DEPUTY_OK;
}

static deputy_status conclude(exam *e, plan *p, plan_summary *summary, assessment *judged)
{
    if (e->fault.rejection) {
        *judged = (assessment){INFINITY, INFINITY, .fault = e->fault, .telling = judged->telling};
        return DEPUTY_OK;
    }
    truth_summary found = figures_of(e, &summary->pool);
    if (marking_drop(found.host, found.plan) > e->accuracy->problem->options->max_accuracy_drop)
        return refuse(e->accuracy, p, &found, e->marking.masks, judged);
    summary->region.truth = pool_copy(&summary->pool, &found, sizeof found);
    return summary->pool.failed ? fail_memory() : DEPUTY_OK;
}

deputy_status labels_judge(accuracy *acc, plan *p, plan_summary *summary, assessment *judged)
{
    const options *o = acc->problem->options;
    if (isnan(o->max_accuracy_drop))
        return DEPUTY_OK;
    exam e = {acc, .fault = NO_TRIAL_FAULT};
    if (!o->samples || !o->truth)
        text_format(e.problem, sizeof e.problem, "it needs the options samples and truth");
    else if (!problem_takes_samples(acc->problem) || !acc->problem->gives_answers ||
             !accuracy_can_judge(acc, p))
        return DEPUTY_OK;
    deputy_status status = e.problem[0] ? DEPUTY_OK : sit(&e, p);
    for (int side = 0; side < SIDES; side++)
        trials_keep(acc->trials, e.trials[side]);
    if (status == DEPUTY_OK)
        status = conclude(&e, p, summary, judged);
    marking_close(&e.marking);
    return status;
}

hash labels_stamp(hash h, const options *o)
{
    static const char *const keys[] = {"truth_offset", "mean", "std"};
    if (isnan(o->max_accuracy_drop))
        return h;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        h = hash_bytes(h, &(hash[]){option_hash(option_find(keys[i]), o)}, sizeof(hash));
    h = o->truth ? stamp_tree(h, o->truth, SAMPLE_FOLDER_DEPTH) : h;
    return o->samples ? stamp_tree(h, o->samples, SAMPLE_FOLDER_DEPTH) : h;
}
