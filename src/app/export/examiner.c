#include "app/export/examiner.h"

#include "app/export/answers.h"
#include "base/median.h"
#include "base/text.h"
#include "check/compare.h"
#include "files/marking.h"
#include "journal/log.h"
#include "tune/synthetic.h"

#include <stdlib.h>
#include <string.h>

/* ---- Answers -------------------------------------------------------------------------------- */

/* Takes the inputs over, which may be NULL for want of memory. */
static deputy_status keep(examiner *e, sample *inputs)
{
    deputy_status status =
        inputs ? answers_find(e->of->model, NULL, e->of->ports, inputs, &e->answers[e->count])
               : fail_memory();
    if (status == DEPUTY_OK)
        e->inputs[e->count++] = inputs;
    else
        sample_release(inputs);
    return status;
}

static deputy_status add_real(examiner *e, const deputy_buffer *inputs)
{
    uint32_t count = e->of->first->count;
    hash digest = sample_digest(inputs, count);
    for (uint32_t i = 0; i < e->count; i++)
        if (hash_equal(e->inputs[i]->digest, digest))
            return DEPUTY_OK;
    if (likeness_is_constant(inputs, count) || calibration_has_sample(e->calibration, digest))
        return DEPUTY_OK;
    TRY(keep(e, sample_create(inputs, count)));
    e->inputs[e->real_count++]->digest = digest;
    return DEPUTY_OK;
}

typedef struct reading {
    examiner *examiner;
    deputy_status status;
} reading;

static bool read_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    reading *r = user;
    r->status = status_context(add_real(r->examiner, inputs), "sample %s", name);
    return r->status == DEPUTY_OK && r->examiner->count < MAX_SAMPLES;
}

deputy_status examiner_open(const original *of, const calibration *c, examiner *out)
{
    *out = (examiner){.of = of, .calibration = c};
    TRY(add_real(out, of->first->buffers));
    reading r = {out, DEPUTY_OK};
    TRY(original_read_samples(of, read_sample, &r));
    return r.status;
}

/* Ranges that suit real inputs need not suit made-up ones, which then show nothing. */
static deputy_status make_up_inputs(examiner *e, uint32_t count)
{
    while (e->count < count && !e->calibration) {
        const sample *like = e->real_count ? e->inputs[e->count % e->real_count] : e->of->first;
        TRY(status_context(keep(e, synthetic_sample(e->of->graph, like, e->count + 1)),
                           "the model fails on a made-up input, so give more `samples`"));
    }
    return DEPUTY_OK;
}

/* Some models run only on the standby's kernels. They have no floor. */
static void load_other_kernels(examiner *e)
{
    const deputy_capabilities *about = backend_capabilities(e->of->cpu);
    e->has_tried_other_kernels = true;
    for (int m = 0; m < (int)about->mode_count && !e->other_kernels; m++)
        if (about->modes[m].flags & DEPUTY_MODE_NOISE_FLOOR &&
            backend_compile(e->of->cpu, &(slice_request){e->of->graph->declared, m, 1}, NO_LIMIT,
                            &e->other_kernels) != DEPUTY_OK)
            log_line(DEPUTY_LOG_DEBUG, "there is no noise floor: %s", status_message());
}

static deputy_status find_other_answers(examiner *e)
{
    if (!e->has_tried_other_kernels)
        load_other_kernels(e);
    for (uint32_t i = 0; e->other_kernels && i < e->count; i++) {
        deputy_status status = e->other_answers[i]
                                   ? DEPUTY_OK
                                   : answers_find(NULL, e->other_kernels, e->of->ports,
                                                  e->inputs[i], &e->other_answers[i]);
        if (status == DEPUTY_NO_MEMORY)
            return status;
        if (status != DEPUTY_OK)
            log_line(DEPUTY_LOG_DEBUG, "an input has no noise floor: %s", status_message());
    }
    return DEPUTY_OK;
}

void examiner_close(examiner *e)
{
    for (uint32_t i = 0; i < e->count; i++) {
        sample_release(e->inputs[i]);
        sample_release(e->answers[i]);
        sample_release(e->other_answers[i]);
    }
    compiled_release(e->other_kernels);
    *e = (examiner){0};
}

/* ---- Verdicts ------------------------------------------------------------------------------- */

static error_tally tally_part(const examiner *e, const criteria *c, uint32_t k,
                              sample *const *answers)
{
    const output_part *p = &c->list.parts[k];
    error_tally tally = {0};
    for (uint32_t i = 0; i < e->count; i++) {
        if (!answers[i])
            continue;
        difference d =
            compare_part(p, &answers[i]->buffers[p->output], &e->answers[i]->buffers[p->output]);
        acceptance_add(&tally, &c->tolerances[k], &d);
    }
    return tally;
}

static void gather_evidence(const examiner *e, criteria *c, uint32_t k)
{
    const output_part *p = &c->list.parts[k];
    double norms[MAX_SAMPLES];
    for (uint32_t i = 0; i < e->count; i++) {
        const deputy_buffer *own = &e->answers[i]->buffers[p->output];
        norms[i] = sqrt(compare_part(p, own, own).measures[MEASURE_WHOLE].scale);
    }
    part_evidence evidence = {NO_NOISE_FLOOR, median_of(norms, e->count)};
    criteria_set_evidence(c, k, evidence);
    error_tally floor = tally_part(e, c, k, e->other_answers);
    evidence.floor = acceptance_floor(&floor, &c->tolerances[k]);
    criteria_set_evidence(c, k, evidence);
}

static void complain(verdict *v, uint32_t k, double least_agreement)
{
    const tolerance *t = &v->criteria->tolerances[k];
    const error_tally *tally = &v->tallies[k];
    double error = acceptance_bounds(tally, t).estimate;
    char part[200];
    criteria_label(v->criteria, k, part, sizeof part);
    if (difference_top1(&tally->sum) < least_agreement)
        text_format(v->complaint, sizeof v->complaint,
                    "%s keeps its top class in %.3g%% of rows, and must in %.3g%%", part,
                    100 * difference_top1(&tally->sum), 100 * least_agreement);
    else if (difference_clear_agreement(&tally->sum, 0) < t->least_agreement)
        text_format(
            v->complaint, sizeof v->complaint,
            "%s keeps its top class, near ties aside, in %.3g%% of rows, and must in %.3g%%", part,
            100 * difference_clear_agreement(&tally->sum, 0), 100 * t->least_agreement);
    else if (difference_cosine(&tally->sum) < t->terms.min_cosine)
        text_format(v->complaint, sizeof v->complaint, "%s has a cosine of %.5g, and must have %g",
                    part, difference_cosine(&tally->sum), t->terms.min_cosine);
    else if (t->evidence.floor.pooled > BLIND_FLOOR)
        text_format(v->complaint, sizeof v->complaint,
                    "%s is off by %.3g%%, and may be by %.3g%%; on these inputs the host's own two "
                    "sets of kernels differ by %.3g%%, so they may not suit the model",
                    part, 100 * error, 100 * t->pooled, 100 * t->evidence.floor.pooled);
    else if (error > t->pooled)
        text_format(v->complaint, sizeof v->complaint, "%s is off by %.3g%%, and may be by %.3g%%",
                    part, 100 * error, 100 * t->pooled);
    else if (tally->worst > t->single)
        text_format(v->complaint, sizeof v->complaint,
                    "%s is off by %.3g%% on one input, and may be by %.3g%%", part,
                    100 * tally->worst, 100 * t->single);
    else
        text_format(v->complaint, sizeof v->complaint,
                    "%s is off by up to %.3g%%, and %u inputs do not prove it within %.3g%%", part,
                    100 * tally->worst, tally->count, 100 * t->pooled);
}

/* A file has no probation in which to gather evidence. So where calibration has left few inputs,
 * each one must be within the budget by itself. */
static acceptance test_part(const examiner *e, const error_tally *tally, const tolerance *t)
{
    if (difference_top1(&tally->sum) < e->of->env.options->min_top1_agreement)
        return REFUSED;
    if (!e->calibration || tally->count >= LEAST_EVIDENCE)
        return acceptance_test(tally, t, t->pooled);
    bool is_within = tally->count && tally->worst <= t->pooled &&
                     acceptance_bounds(tally, t).upper <= t->pooled &&
                     !(difference_cosine(&tally->sum) < t->terms.min_cosine) &&
                     difference_clear_agreement(&tally->sum, 0) >= t->least_agreement;
    return is_within ? ACCEPTED : UNKNOWN;
}

static void conclude(const examiner *e, sample *const *got, verdict *v)
{
    double least_agreement = e->of->env.options->min_top1_agreement;
    v->sample_count = e->count;
    v->result = ACCEPTED;
    for (uint32_t k = 0; k < v->criteria->list.count; k++) {
        gather_evidence(e, v->criteria, k);
        v->tallies[k] = tally_part(e, v->criteria, k, got);
        const tolerance *t = &v->criteria->tolerances[k];
        acceptance found = test_part(e, &v->tallies[k], t);
        log_line(DEPUTY_LOG_DEBUG,
                 "on %u inputs, \"%s\" is off by %.3g, and its noise floor is %.3g", e->count,
                 v->criteria->list.parts[k].name, acceptance_bounds(&v->tallies[k], t).estimate,
                 t->evidence.floor.pooled);
        if (found > v->result) {
            v->result = found;
            complain(v, k, least_agreement);
        }
    }
}

/* The floor only ever widens a budget, and the kernels that give it are slow. */
static deputy_status examine(examiner *e, version *written, sample **got, verdict *v)
{
    for (uint32_t count = LEAST_EVIDENCE;; count += LEAST_EVIDENCE) {
        TRY(make_up_inputs(e, count));
        for (uint32_t i = 0; i < e->count; i++)
            if (!got[i])
                TRY(status_context(
                    answers_find(written, NULL, version_ports(written), e->inputs[i], &got[i]),
                    "the new model fails in its host"));
        conclude(e, got, v);
        if (v->result == ACCEPTED)
            return DEPUTY_OK;
        TRY(find_other_answers(e));
        conclude(e, got, v);
        if (v->result != UNKNOWN || count == MAX_SAMPLES || e->calibration)
            return DEPUTY_OK;
    }
}

static deputy_status hold_to_labels(const original *of, version *written, verdict *v)
{
    double limit = of->env.options->max_accuracy_drop;
    const grades *g = &v->grades;
    if (isnan(limit) || v->result != ACCEPTED)
        return DEPUTY_OK;
    TRY(grades_find(of, written, &v->grades));
    if (marking_drop(g->original, g->written) > limit) {
        v->result = REFUSED;
        text_format(v->complaint, sizeof v->complaint,
                    "its %s falls from %.4g%% to %.4g%%, where max_accuracy_drop is %g", g->measure,
                    100 * g->original, 100 * g->written, limit);
    }
    return DEPUTY_OK;
}

static deputy_status compare_ports(const model_ports *old, const model_ports *new)
{
    if (old->input_count != new->input_count || old->output_count != new->output_count)
        return fail(DEPUTY_FAILED, "the new model has other inputs or outputs");
    for (size_t i = 0; i < old->input_count + old->output_count; i++)
        if (old->inputs[i].type != new->inputs[i].type)
            return fail(DEPUTY_FAILED, "in the new model, \"%s\" has another type",
                        old->inputs[i].name);
    return DEPUTY_OK;
}

static deputy_status load_alone(const original *of, const void *model, size_t bytes, version **out)
{
    deputy_options *given = NULL;
    TRY(version_copy_options(of->model, &given));
    deputy_status status = given_set(given, "signature", "", true);
    if (status == DEPUTY_OK)
        status = version_open(&(version_origin){.data = model, .bytes = bytes, .host_alone = true},
                              given, out);
    given_destroy(given);
    TRY(status_context(status, "the new model cannot be checked"));
    return compare_ports(of->ports, version_ports(*out));
}

static deputy_status make_criteria(const examiner *e, verdict *v)
{
    const original *of = e->of;
    const options *o = of->env.options;
    arithmetic *of_nodes = calloc(of->graph->view.node_count + 1, sizeof *of_nodes);
    if (!of_nodes)
        return fail_memory();
    for (uint32_t n = 0; n < of->graph->view.node_count; n++)
        of_nodes[n] = e->calibration ? ARITHMETIC_CALIBRATED : ARITHMETIC_FLOAT32;
    criteria_request request = {
        .graph = of->graph,
        .tensors = of->graph->outputs,
        .tensor_count = of->graph->view.output_count,
        .of_targets = of_nodes,
        .terms = {.max_error = o->max_error,
                  .min_cosine = o->min_cosine,
                  .has_own_agreement = !isnan(o->min_top1_agreement),
                  .share = 1},
    };
    deputy_status status = criteria_create(&request, &v->criteria);
    free(of_nodes);
    TRY(status);
    v->tallies = POOL_NEW(&v->criteria->pool, error_tally, v->criteria->list.count);
    return v->tallies ? DEPUTY_OK : fail_memory();
}

deputy_status examiner_judge(examiner *e, const void *model, size_t bytes, verdict *out)
{
    *out = (verdict){.result = UNKNOWN};
    TRY(make_criteria(e, out));
    version *written = NULL;
    sample *got[MAX_SAMPLES] = {0};
    deputy_status status = load_alone(e->of, model, bytes, &written);
    if (status == DEPUTY_OK)
        status = examine(e, written, got, out);
    for (uint32_t i = 0; i < MAX_SAMPLES; i++)
        sample_release(got[i]);
    /* The caller has made no mistake if a host turns down what Deputy has written. */
    status = status == DEPUTY_INVALID ? DEPUTY_FAILED : status;
    if (status == DEPUTY_OK)
        status = hold_to_labels(e->of, written, out);
    version_release(written);
    return status;
}

void verdict_close(verdict *v)
{
    criteria_destroy(v->criteria);
    *v = (verdict){.result = UNKNOWN};
}
