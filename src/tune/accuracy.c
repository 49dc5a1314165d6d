#include "tune/accuracy.h"

#include "base/text.h"
#include "tune/plan_criteria.h"

#include <stdlib.h>
#include <string.h>

#define GROSS 4 /* A score that one sample is enough to show. */
/* The floor is dear, so it is taken only once a sample has used this share of a budget. */
#define NEEDS_FLOOR 0.5

static void update_evidence(accuracy *acc)
{
    for (uint32_t k = 0; k < acc->criteria->list.count; k++)
        criteria_set_evidence(acc->criteria, k, reference_evidence(acc->reference, k));
}

/* ---- Scores ---- */

typedef struct figure {
    const char *what; /* "an error" */
    double value, limit, score;
    bool is_certain;
} figure;

static void consider(const accuracy *acc, uint32_t k, double error, figure f, assessment *out)
{
    bool is_within_budget = f.score <= 1;
    f.score *= fmax(acc->strictness, 1);
    if (!(f.score > out->score))
        return;
    out->score = f.score;
    out->error = error;
    out->floor = fmax(acc->criteria->tolerances[k].evidence.floor.pooled, 0);
    out->is_certain = f.is_certain;
    char label[200];
    criteria_label(acc->criteria, k, label, sizeof label);
    if (isinf(error))
        text_format(out->fault.text, sizeof out->fault.text,
                    "%s disagrees with cpu on its shape, a NaN or an infinity", label);
    else if (is_within_budget && f.score > 1)
        text_format(out->fault.text, sizeof out->fault.text,
                    "%s has %s of %.3g%%, which is too much for max_accuracy_drop", label, f.what,
                    100 * f.value);
    else
        text_format(out->fault.text, sizeof out->fault.text,
                    "%s has %s of %.3g%%, where the limit is %.3g%%", label, f.what, 100 * f.value,
                    100 * f.limit);
}

static void score_part(const accuracy *acc, uint32_t k, const error_tally *t, assessment *out)
{
    const tolerance *of = &acc->criteria->tolerances[k];
    const output_part *p = &acc->criteria->list.parts[k];
    error_bounds bounds = acceptance_bounds(t, of);
    double error = t->count > 1 ? bounds.estimate : t->worst;
    const char *what = part_is_discrete(p) ? "a share of changed values" : "an error";
    if (t->count > 1 || acc->reference->count == 1)
        consider(acc, k, error,
                 (figure){what, error, of->pooled, error / of->pooled, bounds.lower > of->later},
                 out);
    consider(acc, k, error,
             (figure){"an error on one input", t->worst, of->single, t->worst / of->single, true},
             out);
    if (part_is_discrete(p))
        return;
    bool is_calibrated = of->terms.arithmetic == ARITHMETIC_CALIBRATED;
    if (acc->is_for_speed &&
        (is_calibrated || (acc->is_trimmed && of->terms.arithmetic == ARITHMETIC_NARROW)))
        consider(acc, k, error,
                 (figure){"an error on one input", t->worst, of->later, t->worst / of->later, true},
                 out);
    /* Ranges clip some inputs and not others, so a few samples can be far kinder than the next. */
    if (is_calibrated && t->count > 1)
        consider(acc, k, error,
                 (figure){"an error, on inputs like these,", bounds.upper, of->pooled,
                          bounds.upper / of->pooled, false},
                 out);
    double agreement = difference_clear_agreement(&t->sum, 0);
    if (agreement < of->least_agreement && t->count > 1)
        consider(acc, k, error,
                 (figure){"a top-1 agreement", agreement, of->least_agreement,
                          1.01 + of->least_agreement - agreement, false},
                 out);
    out->needs_audit |= of->evidence.floor.pooled > BLIND_FLOOR;
    if (p->output >= acc->problem->gs->graph->view.output_count)
        return;
    const options *o = acc->problem->options;
    double cosine = difference_cosine(&t->sum);
    double score = sqrt((1 - cosine) / fmax(1 - o->min_cosine, 1e-15));
    if (!isnan(o->min_cosine))
        consider(acc, k, error, (figure){"a cosine", cosine, o->min_cosine, score, false}, out);
    double top1 = difference_top1(&t->sum);
    double least = o->min_top1_agreement;
    if (top1 < least && t->count > 1)
        consider(acc, k, error,
                 (figure){"a top-1 agreement", top1, least, 1.01 + least - top1, false}, out);
}

void accuracy_score(accuracy *acc, const error_tally *tallies, assessment *out)
{
    *out = (assessment){.fault = NO_TRIAL_FAULT, .telling = out->telling};
    update_evidence(acc);
    for (uint32_t k = 0; k < acc->criteria->list.count && !acc->is_only_measured; k++)
        if (tallies[k].count)
            score_part(acc, k, &tallies[k], out);
    if (out->score > 1) {
        out->fault.rejection = REJECTED_INACCURATE;
        out->fault.kind = isinf(out->error) ? "non_finite" : "inaccurate";
    }
}

/* The latest run's worst error, over that part's limit for one input. */
static double score_run(const accuracy *acc)
{
    double score = 0;
    for (uint32_t k = 0; k < acc->criteria->list.count; k++) {
        const tolerance *of = &acc->criteria->tolerances[k];
        const difference *d = &acc->differences[k];
        score = fmax(score, tolerance_single_error(of, d) / of->single);
        /* A few changed choices are forgiven, and yet such a sample is the one to look at. */
        score = fmax(score, fmin(tolerance_answer_error(of, d) / of->single, 1));
    }
    return score;
}

/* Whether a call would have been given the latest run's answer. */
static bool run_is_within_budget(const accuracy *acc)
{
    for (uint32_t k = 0; k < acc->criteria->list.count; k++) {
        const tolerance *of = &acc->criteria->tolerances[k];
        if (!(tolerance_answer_error(of, &acc->differences[k]) <= of->later))
            return false;
    }
    return true;
}

deputy_status accuracy_add_run(accuracy *acc, const trial *loaded, uint32_t count,
                               const sample *answer, double *out_score)
{
    const part_list *list = &acc->criteria->list;
    const deputy_buffer *got = reference_outputs(acc->reference, loaded, count);
    memset(acc->differences, 0, list->count * sizeof *acc->differences);
    for (uint32_t k = 0; k < list->count && list->parts[k].output < count; k++) {
        const output_part *p = &list->parts[k];
        acc->differences[k] = compare_part(p, &got[p->output], &answer->buffers[p->output]);
        acceptance_add(&acc->tallies[k], &acc->criteria->tolerances[k], &acc->differences[k]);
    }
    double needed = findings_model_is_slow(acc->findings) ? 1 : NEEDS_FLOOR / SINGLE_OVER_POOLED;
    if (!acc->reference->floor_was_tried && score_run(acc) > needed) {
        TRY(reference_measure_floor(acc->reference));
        update_evidence(acc);
    }
    if (count == acc->problem->gs->graph->view.output_count && run_is_within_budget(acc))
        criteria_add_levels(acc->criteria, loaded->levels, loaded->level_count);
    *out_score = score_run(acc);
    return DEPUTY_OK;
}

/* ---- Trials ---- */

/* The worse half of the first `count`. */
static sample_subset telling_samples(const sample_subset *which, double *scores, uint32_t count)
{
    sample_subset worst = {0};
    while (worst.count < (count + 1) / 2 && worst.count < ENOUGH_SAMPLES) {
        uint32_t next = 0;
        for (uint32_t i = 1; i < count; i++)
            next = scores[i] > scores[next] ? i : next;
        worst.samples[worst.count++] = which->samples[next];
        scores[next] = -1;
    }
    return worst;
}

/* A call that is smaller than the usual one counts as if it had been as large. */
static void note_times(const trial *r, plan *p, const sample *inputs, const sample *usual,
                       bool is_first_run)
{
    double scale = call_size(usual->buffers, usual->count) /
                   fmax(call_size(inputs->buffers, inputs->count), 1);
    for (uint32_t s = 0; s < r->slice_count; s++) {
        plan_slice *slice = &p->slices[s];
        int64_t wall = (int64_t)((double)r->slices[s].wall_ns * fmax(scale, 1));
        if (is_first_run)
            slice->starts_slowly = false;
        else
            slice->starts_slowly |= slice->wall_ns > 4 * wall + 200 * MILLISECOND;
        if (is_first_run || wall < slice->wall_ns)
            slice->wall_ns = wall;
    }
}

typedef struct pass {
    const plan *runnable;
    const sample_subset *which;
    uint32_t tensor_count; /* How many of the reference's tensors the slices give. */
    plan *timed;           /* It takes the times if these are the slices that would serve. */
    const target *like;    /* As in a trial's request. */
} pass;

static deputy_status run_samples(accuracy *acc, const pass *how, trial *r, assessment *out)
{
    const reference *ref = acc->reference;
    const part_list *list = &acc->criteria->list;
    for (uint32_t k = 0; k < list->count && list->parts[k].output < how->tensor_count; k++)
        acc->tallies[k] = (error_tally){0};
    double scores[MAX_SAMPLES];
    bool is_gross = false;
    for (uint32_t i = 0; i < how->which->count && !is_gross; i++) {
        uint8_t number = how->which->samples[i];
        out->telling = (sample_subset){{number}, 1};
        TRY(trials_run(acc->trials, r, ref->samples[number], &out->fault));
        if (out->fault.rejection)
            return DEPUTY_OK;
        if (how->timed)
            note_times(r, how->timed, ref->samples[number], acc->problem->first, i == 0);
        TRY(accuracy_add_run(acc, r, how->tensor_count, ref->answers[number], &scores[i]));
        is_gross = scores[i] > GROSS && !acc->is_only_measured;
    }
    if (!is_gross)
        out->telling = telling_samples(how->which, scores, how->which->count);
    accuracy_score(acc, acc->tallies, out);
    if (out->score > 1 && !ref->floor_was_tried) {
        TRY(reference_measure_floor(acc->reference));
        accuracy_score(acc, acc->tallies, out);
    }
    return DEPUTY_OK;
}

static deputy_status run_pass(accuracy *acc, const pass *how, assessment *out)
{
    trial *r = NULL;
    const target_table *table = acc->problem->table;
    /* ONNX Runtime's own int8 kernels can saturate, where another target's would not. */
    bool is_spelt_out = how->like && how->like->backend != CPU && table->noise_floor_mode >= 0 &&
                        table->targets[CPU].format == DEPUTY_ONNX;
    trial_request request = {how->runnable, acc->reference->tensors, how->tensor_count,
                             is_spelt_out, how->like};
    TRY(trials_load(acc->trials, &request, &r, &out->fault));
    deputy_status status = r && how->which->count ? run_samples(acc, how, r, out) : DEPUTY_OK;
    if (how->timed)
        trials_keep(acc->trials, r);
    else
        trials_release(acc->trials, r);
    return status;
}

static sample_subset all_samples(const reference *ref)
{
    sample_subset all = {.count = ref->count};
    for (uint32_t i = 0; i < ref->count; i++)
        all.samples[i] = (uint8_t)i;
    return all;
}

/* Feeds show more than choices do, but extra outputs prevent fusions. So a plan with feeds is run
 * twice, and the second time as it would serve. */
static deputy_status run_in_full(accuracy *acc, plan *p, const plan *runnable, assessment *out)
{
    const reference *ref = acc->reference;
    uint32_t output_count = acc->problem->gs->graph->view.output_count;
    sample_subset all = all_samples(ref);
    acc->real_samples = ref->real_count;
    acc->synthetic_samples = ref->count - ref->real_count;
    acc->hides_feeds = false;
    if (ref->tensor_count > output_count)
        TRY(run_pass(acc, &(pass){runnable, &all, ref->tensor_count, NULL, NULL}, out));
    if (out->fault.rejection)
        return DEPUTY_OK;
    TRY(run_pass(acc, &(pass){runnable, &all, output_count, p, NULL}, out));
    acc->hides_feeds = out->fault.rejection;
    return DEPUTY_OK;
}

static void forget_plan(accuracy *acc)
{
    criteria_destroy(acc->criteria);
    acc->criteria = NULL;
    acc->is_accepted = false;
}

/* Reference kernels define what a model computes. Where they stand in on the model's own nodes, a
 * difference is the standby's rounding, and no reason to move a node unless a limit says so. */
static bool is_only_measured(const tuning_problem *problem, const plan *p)
{
    const options *o = problem->options;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const target *t = &problem->table->targets[p->slices[s].target];
        if (!target_is_reference(t) && (!t->has_stand_in || t->translates || t->is_rewritten))
            return false;
    }
    return isnan(o->max_error) && isnan(o->min_cosine) && isnan(o->min_top1_agreement) &&
           isnan(o->max_accuracy_drop);
}

static deputy_status begin_judging(accuracy *acc, const plan *p)
{
    acc->is_only_measured = is_only_measured(acc->problem, p);
    TRY(reference_make(acc->reference));
    const reference *ref = acc->reference;
    TRY(plan_criteria(acc->problem, p, ref->tensors, ref->tensor_count, &acc->criteria));
    criteria *c = acc->criteria;
    acc->tallies = POOL_NEW(&c->pool, error_tally, c->list.count);
    acc->differences = POOL_NEW(&c->pool, difference, c->list.count);
    update_evidence(acc);
    return c->pool.failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status try_plan(accuracy *acc, plan *p, const plan *runnable,
                              const sample_subset *which, assessment *out)
{
    for (uint32_t s = 0; s < p->slice_count && !out->fault.rejection; s++) {
        deputy_timing timing =
            target_capabilities(acc->problem->table, p->slices[s].target)->timing;
        const trial_estimate *ignored = NULL;
        if (timing == DEPUTY_TIMING_ESTIMATED || timing == DEPUTY_TIMING_SIMULATED)
            TRY(trials_estimate(acc->trials, p, s, &ignored, &out->fault));
    }
    bool any_runs = false;
    for (uint32_t s = 0; s < runnable->slice_count; s++)
        any_runs |= runnable->slices[s].target != CPU;
    if (out->fault.rejection || !any_runs)
        return DEPUTY_OK;
    TRY(begin_judging(acc, p));
    if (!which)
        return run_in_full(acc, p, runnable, out);
    uint32_t count = acc->hides_feeds ? acc->problem->gs->graph->view.output_count
                                      : acc->reference->tensor_count;
    return run_pass(acc, &(pass){runnable, which, count, NULL, NULL}, out);
}

static bool can_run(const tuning_problem *problem, int target_number)
{
    return target_answers(problem->table, target_number);
}

plan *accuracy_runnable(const accuracy *acc, const plan *p)
{
    return problem_stand_in(acc->problem, p, can_run);
}

bool accuracy_can_judge(const accuracy *acc, const plan *p)
{
    for (uint32_t s = 0; s < p->slice_count; s++)
        if (!can_run(acc->problem, p->slices[s].target))
            return false;
    return true;
}

deputy_status accuracy_assess(accuracy *acc, plan *p, const sample_subset *which, assessment *out)
{
    *out = (assessment){.fault = NO_TRIAL_FAULT};
    forget_plan(acc);
    plan *runnable = accuracy_runnable(acc, p);
    if (!runnable)
        return fail_memory();
    deputy_status status = try_plan(acc, p, runnable, which, out);
    free(runnable);
    if (out->fault.rejection && out->fault.rejection != REJECTED_INACCURATE)
        out->score = out->error = INFINITY;
    acc->has_refused |= which && out->fault.rejection == REJECTED_INACCURATE;
    return status;
}

deputy_status accuracy_probe(accuracy *acc, const plan *p, const target *like,
                             const sample_subset *which, assessment *out)
{
    *out = (assessment){.fault = NO_TRIAL_FAULT};
    forget_plan(acc);
    TRY(begin_judging(acc, p));
    plan *on_cpu = plan_create_range(p->group_count, 0, p->group_count, CPU);
    sample_subset all = all_samples(acc->reference);
    pass how = {on_cpu, which ? which : &all, acc->reference->tensor_count, NULL, like};
    deputy_status status = on_cpu ? run_pass(acc, &how, out) : fail_memory();
    free(on_cpu);
    if (out->fault.rejection && out->fault.rejection != REJECTED_INACCURATE)
        out->score = out->error = INFINITY;
    return status;
}

/* ---- Conclusions ---- */

static output_summary summarize_part(const accuracy *acc, uint32_t k, pool *memory)
{
    const output_part *p = &acc->criteria->list.parts[k];
    const tolerance *of = &acc->criteria->tolerances[k];
    const difference *sum = &acc->tallies[k].sum;
    bool is_output = p->output < acc->problem->gs->graph->view.output_count;
    return (output_summary){
        .role = part_is_discrete(p) && p->kind != PART_EXACT ? ROLE_CHOICE
                : is_output                                  ? ROLE_OUTPUT
                                                             : ROLE_FEED,
        .name = p->name == p->tensor->name ? pool_text(memory, p->name)
                                           : pool_format(memory, "%s/%s", p->tensor->name, p->name),
        .error = acceptance_bounds(&acc->tallies[k], of).estimate,
        .floor = of->evidence.floor.pooled,
        .budget = acc->is_only_measured ? NAN : of->pooled,
        .cosine = difference_cosine(sum),
        .max_abs = sum->max_abs,
        .top1_agreement = difference_top1(sum),
    };
}

static const char *name_stand_in(const target_table *table, const plan *p, pool *memory)
{
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const target *t = &table->targets[p->slices[s].target];
        if (t->has_stand_in)
            return pool_text(memory, table->backends[t->backend].stand_in);
    }
    return NULL;
}

deputy_status accuracy_conclude(const accuracy *acc, const plan *p, criteria **out_criteria,
                                plan_summary *summary)
{
    TRY(plan_criteria(acc->problem, p, NULL, 0, out_criteria));
    if (!acc->criteria || plan_is_standby(p) || !accuracy_can_judge(acc, p))
        return DEPUTY_OK;
    uint32_t count = acc->criteria->list.count;
    accuracy_summary *judged = POOL_NEW(&summary->pool, accuracy_summary, 1);
    output_summary *outputs = POOL_NEW(&summary->pool, output_summary, count);
    if (summary->pool.failed)
        return fail_memory();
    *judged = (accuracy_summary){acc->real_samples, acc->synthetic_samples, outputs, count,
                                 name_stand_in(acc->problem->table, p, &summary->pool)};
    summary->region.accuracy = judged;
    for (uint32_t k = 0; k < count; k++)
        outputs[k] = summarize_part(acc, k, &summary->pool);
    /* The outputs' parts come first, before those of the feeds. */
    for (uint32_t k = 0; k < (*out_criteria)->list.count; k++)
        criteria_set_evidence(*out_criteria, k, acc->criteria->tolerances[k].evidence);
    criteria_copy_envelopes(*out_criteria, acc->criteria);
    return summary->pool.failed ? fail_memory() : DEPUTY_OK;
}

void accuracy_destroy(accuracy *acc)
{
    forget_plan(acc);
}
