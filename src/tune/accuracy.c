#include "tune/accuracy.h"

#include "base/text.h"

#include <stdlib.h>

#define FLOAT32_BUDGET 0.0005
#define FLOAT16_BUDGET 0.01
#define QUANTIZED_BUDGET 0.03
#define OVER_FLOOR 1.3
#define SINGLE_OVER_POOLED 3
#define SINGLE_OVER_FLOOR 2.5
#define GROSS 4 /* A score that one sample is enough to show. */

static bool has_narrow_floats(const deputy_graph *view)
{
    for (uint32_t i = 0; i < view->tensor_count; i++)
        if (!view->tensors[i].data && type_is_float(view->tensors[i].type) &&
            type_bits(view->tensors[i].type) < 32)
            return true;
    return false;
}

static double base_budget(const accuracy *acc, const plan *p)
{
    const deputy_graph *view = &acc->problem->gs->graph->view;
    if (graph_is_quantized(view))
        return QUANTIZED_BUDGET;
    bool coarse = has_narrow_floats(view);
    for (uint32_t s = 0; s < p->slice_count; s++)
        coarse |= target_mode(acc->problem->table, p->slices[s].target)->precision !=
                  DEPUTY_PRECISION_FLOAT32;
    return coarse ? FLOAT16_BUDGET : FLOAT32_BUDGET;
}

static sample_subset first_samples(uint32_t count)
{
    sample_subset first = {.count = count};
    for (uint32_t i = 0; i < count; i++)
        first.samples[i] = (uint8_t)i;
    return first;
}

/* One tensor over the samples of a subset. */
typedef struct subset_errors {
    difference pooled;
    double worst_single;
} subset_errors;

static subset_errors errors_of(const reference *ref, const difference *table,
                               const sample_subset *which, uint32_t k, const budget *b)
{
    subset_errors s = {0};
    for (uint32_t i = 0; table && i < which->count; i++) {
        const difference *d = &table[which->samples[i] * ref->tensor_count + k];
        difference_add(&s.pooled, d);
        s.worst_single = fmax(s.worst_single, budget_single_error(b, d));
    }
    return s;
}

/* The pooled error's upper bound, two standard errors away, over the error. It is near 1 where
 * all samples err alike, and larger where a few near ties make up most of the error. */
static double doubt_of(const accuracy *acc, const sample_subset *which, uint32_t k,
                       const difference *pooled)
{
    if (!(pooled->error_squares > 0 && pooled->reference_squares > 0))
        return 1;
    double variance = 0;
    for (uint32_t i = 0; i < which->count; i++) {
        const difference *d = &acc->latest[which->samples[i] * acc->reference->tensor_count + k];
        variance += pow(d->error_squares / pooled->error_squares -
                            d->reference_squares / pooled->reference_squares,
                        2);
    }
    return sqrt(1 + 2 * sqrt(variance));
}

static double floor_of(const reference *ref, const sample_subset *basis, uint32_t k,
                       const budget *b, double *out_worst)
{
    subset_errors s = errors_of(ref, ref->floor, basis, k, b);
    double floor = budget_error(b, &s.pooled);
    *out_worst = isfinite(floor) ? s.worst_single : 0;
    return ref->floor && isfinite(floor) ? floor : NAN;
}

static budget budget_for(const accuracy *acc, const sample_subset *basis, double base, uint32_t k)
{
    const reference *ref = acc->reference;
    budget b = {.discrete = ref->natures[k] != CONTINUOUS,
                .least_norm = ref->least_norms[k],
                .rounding = reference_rounding(acc->reference, k)};
    double worst_floor = 0;
    double floor = floor_of(ref, basis, k, &b, &worst_floor);
    double elements =
        fmax((double)shape_elements(&acc->problem->gs->graph->tensors[ref->tensors[k]].shape), 1);
    if (ref->natures[k] == CONTINUOUS) {
        double asked = acc->problem->options->max_error;
        b.pooled = isnan(asked) ? fmax(base, OVER_FLOOR * floor) : asked;
        b.single = fmax(SINGLE_OVER_POOLED * b.pooled, SINGLE_OVER_FLOOR * worst_floor);
    } else if (ref->natures[k] == CHOSEN) { /* Loose, since a near tie may fall either way. */
        b.pooled = fmax(QUANTIZED_BUDGET + 2 / (elements * ENOUGH_SAMPLES), 2 * floor);
        b.single = fmax(4 * b.pooled + 2 / elements, SINGLE_OVER_FLOOR * worst_floor);
    }
    b.pooled = fmax(b.pooled, 1e-15);
    b.single = fmax(b.single, 1e-15);
    return b;
}

/* A choice that cpu makes is as right as what feeds it. */
static bool is_judged(const accuracy *acc, const plan *p, uint32_t k)
{
    if (acc->reference->natures[k] != CHOSEN)
        return true;
    for (uint32_t g = 0; g < acc->problem->gs->count; g++)
        if (acc->reference->makes_choice[g] && p->target[g] != CPU)
            return true;
    return false;
}

static void consider(assessment *out, double score, double error, const char *name,
                     const char *measure, double value, double limit)
{
    if (!(score > out->score))
        return;
    out->score = score;
    out->error = error;
    if (isinf(error))
        text_format(out->fault.text, sizeof out->fault.text,
                    "\"%s\" disagrees with cpu on NaN or infinity", name);
    else
        text_format(out->fault.text, sizeof out->fault.text,
                    "\"%s\" has %s of %.3g%%, against %.3g%%", name, measure, 100 * value,
                    100 * limit);
}

/* Raises the score, against budgets that rest on the floor of the samples in `basis`. */
static void score_against(const accuracy *acc, const plan *p, const sample_subset *which,
                          const sample_subset *basis, assessment *out)
{
    const reference *ref = acc->reference;
    const options *o = acc->problem->options;
    double base = base_budget(acc, p);
    bool needs_proof = false; /* A target that has been wrong must pass beyond doubt. */
    for (uint32_t s = 0; which->count == ref->count && !needs_proof && s < p->slice_count; s++)
        needs_proof = findings_has_erred(acc->findings, p->slices[s].target);
    for (uint32_t k = 0; k < ref->tensor_count; k++) {
        if (!is_judged(acc, p, k))
            continue;
        const char *name = acc->problem->gs->graph->tensors[ref->tensors[k]].name;
        budget b = budget_for(acc, basis, base, k);
        subset_errors s = errors_of(ref, acc->latest, which, k, &b);
        double error = which->count > 1 ? budget_error(&b, &s.pooled) : s.worst_single;
        if (which->count > 1 || ref->count == 1)
            consider(out, error / b.pooled, error, name, "an error", error, b.pooled);
        double worst_floor = 0;
        if (needs_proof && !b.discrete && error <= b.pooled &&
            !(error <= floor_of(ref, basis, k, &b, &worst_floor))) {
            double bound = error * doubt_of(acc, which, k, &s.pooled);
            consider(out, bound / b.pooled, error, name, "a likely error", bound, b.pooled);
        }
        consider(out, s.worst_single / b.single, error, name, "an error on one input",
                 s.worst_single, b.single);
        if (b.discrete || k >= acc->problem->gs->graph->view.output_count)
            continue;
        double cosine = difference_cosine(&s.pooled);
        consider(out, sqrt((1 - cosine) / fmax(1 - o->min_cosine, 1e-15)) * !isnan(o->min_cosine),
                 error, name, "a cosine", cosine, o->min_cosine);
        double top1 = difference_top1(&s.pooled);
        if (top1 < o->min_top1_agreement && which->count > 1)
            consider(out, 1.01 + o->min_top1_agreement - top1, error, name, "a top-1 agreement",
                     top1, o->min_top1_agreement);
    }
}

static void score_subset(const accuracy *acc, const plan *p, const sample_subset *which,
                         assessment *out)
{
    const reference *ref = acc->reference;
    sample_subset all = first_samples(ref->count);
    sample_subset real = first_samples(ref->real_count);
    out->score = out->error = 0;
    score_against(acc, p, which, &all, out);
    /* Synthetic samples never outvote enough real ones. */
    if (which->count == ref->count && real.count >= ENOUGH_SAMPLES && real.count < all.count)
        score_against(acc, p, &real, &real, out);
}

static double score_sample(const accuracy *acc, const plan *p, uint8_t i)
{
    assessment one;
    score_subset(acc, p, &(sample_subset){{i}, 1}, &one);
    return one.score;
}

/* The worse half, so that a cure can be confirmed on samples that did not point to it. */
static sample_subset telling_samples(const accuracy *acc, const plan *p, const sample_subset *which)
{
    double scores[MAX_SAMPLES];
    for (uint32_t i = 0; i < which->count; i++)
        scores[i] = score_sample(acc, p, which->samples[i]);
    sample_subset worst = {0};
    while (worst.count < (which->count + 1) / 2 && worst.count < ENOUGH_SAMPLES) {
        uint32_t next = 0;
        for (uint32_t i = 1; i < which->count; i++)
            next = scores[i] > scores[next] ? i : next;
        worst.samples[worst.count++] = which->samples[next];
        scores[next] = -1;
    }
    return worst;
}

static void note_times(const trial *r, plan *p, bool is_first_run)
{
    for (uint32_t s = 0; s < r->slice_count; s++) {
        plan_slice *slice = &p->slices[s];
        int64_t wall = r->slices[s].wall_ns;
        if (is_first_run)
            slice->starts_slowly = false;
        else
            slice->starts_slowly |= slice->wall_ns > 4 * wall + 200 * MILLISECOND;
        if (is_first_run || wall < slice->wall_ns)
            slice->wall_ns = wall;
    }
}

static deputy_status run_subset(accuracy *acc, plan *p, trial *r, const sample_subset *which,
                                bool is_full, assessment *out)
{
    const reference *ref = acc->reference;
    for (uint32_t i = 0; i < which->count; i++) {
        uint8_t number = which->samples[i];
        out->telling = (sample_subset){{number}, 1};
        TRY(trials_run(acc->trials, r, ref->samples[number], &out->fault));
        if (out->fault.rejection)
            return DEPUTY_OK;
        if (is_full)
            note_times(r, p, i == 0);
        reference_compare(acc->reference, r, number, acc->latest);
        /* The floor is dear, and matters only to a plan that is near its budget or over it. */
        if (score_sample(acc, p, number) >
            (findings_model_is_slow(acc->findings) ? 1 : 0.5 / SINGLE_OVER_POOLED))
            TRY(reference_measure_floor(acc->reference));
        score_subset(acc, p, &out->telling, out);
        if (out->score > GROSS)
            break;
    }
    if (out->score <= GROSS) {
        score_subset(acc, p, which, out);
        if (out->score > 1) {
            TRY(reference_measure_floor(acc->reference));
            score_subset(acc, p, which, out);
        }
        out->telling = telling_samples(acc, p, which);
    }
    if (out->score > 1) {
        out->fault.rejection = REJECTED_INACCURATE;
        out->fault.kind = isinf(out->error) ? "non_finite" : "inaccurate";
    }
    return DEPUTY_OK;
}

static bool can_run(const tuning_problem *problem, int target_number)
{
    return target_capabilities(problem->table, target_number)->features & DEPUTY_RUNS;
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
    TRY(reference_make(acc->reference));
    const reference *ref = acc->reference;
    if (!acc->latest)
        acc->latest = calloc((size_t)MAX_SAMPLES * ref->tensor_count, sizeof *acc->latest);
    if (!acc->latest)
        return fail_memory();
    trial *r = NULL;
    TRY(trials_load(acc->trials, &(trial_request){runnable, ref->tensors, ref->tensor_count, false},
                    &r, &out->fault));
    sample_subset all = first_samples(acc->reference->count);
    const sample_subset *chosen = which ? which : &all;
    deputy_status status =
        r && chosen->count ? run_subset(acc, p, r, chosen, !which, out) : DEPUTY_OK;
    if (which)
        trials_release(acc->trials, r);
    else
        trials_keep(acc->trials, r);
    return status;
}

deputy_status accuracy_assess(accuracy *acc, plan *p, const sample_subset *which, assessment *out)
{
    *out = (assessment){.fault.target = NO_TARGET};
    plan *runnable = problem_stand_in(acc->problem, p, can_run);
    if (!runnable)
        return fail_memory();
    deputy_status status = try_plan(acc, p, runnable, which, out);
    free(runnable);
    if (out->fault.rejection && out->fault.rejection != REJECTED_INACCURATE)
        out->score = out->error = INFINITY;
    return status;
}

/* For calls, which show only the region's outputs: a choice may differ as much as it did here. */
static budget live_budget(const accuracy *acc, budget b, const subset_errors *s)
{
    if (b.discrete && b.pooled > 1e-15) {
        b.pooled = fmax(b.pooled, 1.5 * budget_error(&b, &s->pooled));
        b.single = fmax(b.single, SINGLE_OVER_FLOOR * s->worst_single);
    } else if (!b.discrete) {
        b.single = fmax(b.single, 1.5 * s->worst_single);
        b.pooled = fmin(b.pooled, fmax(sqrt(2 * (1 - acc->problem->options->min_cosine)),
                                       isnan(acc->problem->options->min_cosine)
                                           ? b.pooled
                                           : budget_error(&b, &s->pooled)));
    }
    return b;
}

deputy_status accuracy_conclude(const accuracy *acc, const plan *p, budget *out_budgets,
                                plan_summary *summary)
{
    const reference *ref = acc->reference;
    const graph *g = acc->problem->gs->graph;
    if (!acc->latest || plan_is_standby(p) || !plan_can_run(p, acc->problem->table))
        return DEPUTY_OK;
    accuracy_summary *judged = POOL_NEW(&summary->pool, accuracy_summary, 1);
    output_summary *outputs = POOL_NEW(&summary->pool, output_summary, ref->tensor_count);
    if (summary->pool.failed)
        return fail_memory();
    *judged = (accuracy_summary){ref->real_count, ref->count - ref->real_count, outputs, 0};
    summary->region.accuracy = judged;
    sample_subset all = first_samples(ref->count);
    for (uint32_t k = 0; k < ref->tensor_count; k++) {
        budget b = budget_for(acc, &all, base_budget(acc, p), k);
        subset_errors s = errors_of(ref, acc->latest, &all, k, &b);
        bool is_output = k < g->view.output_count;
        if (is_output)
            out_budgets[k] = live_budget(acc, b, &s);
        double worst_floor = 0;
        if (is_judged(acc, p, k))
            outputs[judged->outputs_count++] = (output_summary){
                .role = !is_output                  ? ROLE_FEED
                        : ref->natures[k] == CHOSEN ? ROLE_CHOICE
                                                    : ROLE_OUTPUT,
                .name = pool_text(&summary->pool, g->tensors[ref->tensors[k]].name),
                .error = budget_error(&b, &s.pooled),
                .floor = floor_of(ref, &all, k, &b, &worst_floor),
                .budget = b.pooled,
                .cosine = difference_cosine(&s.pooled),
                .max_abs = s.pooled.max_abs,
                .top1_agreement = difference_top1(&s.pooled),
            };
    }
    return summary->pool.failed ? fail_memory() : DEPUTY_OK;
}

void accuracy_destroy(accuracy *acc)
{
    free(acc->latest);
}
