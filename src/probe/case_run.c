#include "probe/case_run.h"

#include "base/text.h"
#include "check/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FLOOR_MARGIN 1.3
#define QUANTIZED_ERROR 0.03

const char *const case_outcome_names[CASE_OUTCOME_COUNT] = {
    "right", "compiled", "refused", "imprecise", "skipped", "wrong", "failed", "crashed", "hung",
};

/* Each precision is allowed a relative L2 error, and a share of choices that differ. */
static const double float_errors[] = {1e-4, 1e-2, 6e-2};
static const double choice_errors[] = {0, 0.02, 0.05};

/* A case's attempt on one target. */
typedef struct attempt {
    case_run *run;
    const subject *subject;
    slice_request slice;
    case_result result;
    const char *stage; /* The slot that is being called. */
} attempt;

deputy_status case_run_open(const subject *s, const probe_case *c, case_run *out)
{
    *out = (case_run){.subject = s, .the_case = c};
    return test_model_open(&c->model, MAX_TEST_SAMPLES, &out->model);
}

void case_run_close(case_run *e)
{
    test_model_close(&e->model);
    free(e->references[0]);
    free(e->references[1]);
}

static deputy_status run_samples(case_run *e, compiled *c, timeout limit)
{
    test_model_reset(&e->model);
    for (size_t i = 0; i < e->model.sample_count; i++) {
        deputy_call call = test_model_call(&e->model, i);
        TRY(compiled_run(c, &call, limit, NULL));
    }
    return DEPUTY_OK;
}

static deputy_status make_reference(case_run *e, int mode)
{
    const shared_memory *memory = e->model.memory;
    slice_request slice = {e->model.graph, mode, 1};
    compiled *c = NULL;
    TRY(backend_compile(e->subject->cpu, &slice, NO_LIMIT, &c));
    deputy_status status = run_samples(e, c, NO_LIMIT);
    compiled_release(c);
    TRY(status);
    e->references[mode] = malloc(memory->bytes);
    if (!e->references[mode])
        return fail_memory();
    memcpy(e->references[mode], memory->data, memory->bytes);
    return DEPUTY_OK;
}

/* The second kernel set may lack an op that the first has. */
static deputy_status make_references(case_run *e)
{
    if (e->references[0])
        return DEPUTY_OK;
    TRY(make_reference(e, 0));
    deputy_status second = make_reference(e, 1);
    return second == DEPUTY_NO_MEMORY ? second : DEPUTY_OK;
}

/* ---- Judging -------------------------------------------------------------------------------- */

/* Pooled over the samples. Both are the model's memory, or copies of it. */
static difference compare_output(const test_model *s, uint32_t output, const char *values,
                                 const char *references)
{
    const deputy_tensor *tensor = &s->graph->tensors[s->graph->outputs[output]];
    difference sum = {0};
    for (size_t i = 0; i < s->sample_count; i++) {
        size_t at = (size_t)((char *)s->samples[i].outputs[output].data - (char *)s->memory->data);
        difference d = difference_between(tensor, values + at, references + at);
        difference_add(&sum, &d);
    }
    return sum;
}

static double usual_allowance(const attempt *t, const deputy_tensor *output, bool discrete)
{
    deputy_precision precision = t->subject->about->modes[t->slice.mode].precision;
    const graph *g = t->slice.graph;
    if (discrete)
        return choice_errors[precision];
    for (uint32_t i = 0; i < g->view.tensor_count; i++)
        if (g->tensors[i].quantization.count && !g->tensors[i].data &&
            type_bits(g->tensors[i].type) == 8)
            return fmax(QUANTIZED_ERROR, float_errors[precision]);
    bool is_coarse = output->type != DEPUTY_FLOAT32 && precision == DEPUTY_PRECISION_FLOAT32;
    return float_errors[is_coarse ? DEPUTY_PRECISION_FLOAT16 : precision];
}

static double error_of(bool is_discrete, const difference *d)
{
    return is_discrete ? difference_measure(d, MEASURE_CHANGES) : difference_error(d);
}

/* An answer may follow either kernel set, and may stray as far as they do from each other. */
static void judge_output(attempt *t, uint32_t output)
{
    const test_model *s = &t->run->model;
    char *const *references = t->run->references;
    const deputy_tensor *tensor = &s->graph->tensors[s->graph->outputs[output]];
    bool is_discrete = !type_is_float(tensor->type) && !tensor->quantization.count;
    double allowed = usual_allowance(t, tensor, is_discrete);
    difference d = compare_output(s, output, s->memory->data, references[0]);
    double error = error_of(is_discrete, &d);
    if (references[1]) {
        difference floor = compare_output(s, output, references[1], references[0]);
        difference second = compare_output(s, output, s->memory->data, references[1]);
        allowed = fmax(allowed, FLOOR_MARGIN * error_of(is_discrete, &floor));
        error = fmin(error, error_of(is_discrete, &second));
    }
    if (tensor->quantization.count && d.max_abs < 1.5 * tensor->quantization.scales[0])
        allowed = fmax(allowed, error); /* One step is rounding, however small the values. */
    case_result *r = &t->result;
    if (isnan(r->error) || error - allowed > r->error - r->allowed) {
        r->error = error;
        r->allowed = allowed;
    }
}

static deputy_status fail_wrong(attempt *t, const char *why)
{
    t->result.outcome = CASE_WRONG;
    return fail(DEPUTY_FAILED, "%s", why);
}

static deputy_status run_and_judge(attempt *t, compiled *c)
{
    const test_model *s = &t->run->model;
    TRY(run_samples(t->run, c, t->subject->running));
    if (!test_model_is_intact(s))
        return fail_wrong(t, "it wrote to an input, or past the end of an output");
    for (uint32_t i = 0; i < s->graph->view.output_count; i++)
        judge_output(t, i);
    if (t->result.error <= t->result.allowed)
        return DEPUTY_OK;
    for (size_t i = 0; i < s->sample_count * s->graph->view.output_count; i++)
        if (test_model_is_unwritten(&s->samples[i % s->sample_count].outputs[i / s->sample_count]))
            return fail_wrong(t, "it left an output unwritten");
    bool is_coarse = t->subject->about->modes[t->slice.mode].precision != DEPUTY_PRECISION_FLOAT32;
    t->result.outcome =
        is_coarse && t->run->the_case->row->needs_float32 ? CASE_IMPRECISE : CASE_WRONG;
    if (isinf(t->result.error))
        return fail(DEPUTY_FAILED, "NaN or infinity, where cpu has a number");
    return fail(DEPUTY_FAILED, "the error is %.3g%%, and %.3g%% is allowed", 100 * t->result.error,
                100 * t->result.allowed);
}

/* ---- The optional slots --------------------------------------------------------------------- */

static deputy_status try_saving(attempt *t, compiled *c)
{
    const subject *s = t->subject;
    void *blob = NULL;
    size_t bytes = 0;
    compiled *loaded = NULL;
    TRY(compiled_save(c, s->compiling, &blob, &bytes));
    t->stage = "load";
    deputy_status status = backend_load(s->backend, &t->slice, blob, bytes, s->compiling, &loaded);
    free(blob);
    if (status != DEPUTY_OK || !(s->about->features & DEPUTY_RUNS)) {
        compiled_release(loaded);
        return status;
    }
    t->stage = "run after load";
    status = run_and_judge(t, loaded);
    compiled_release(loaded);
    TRY(status);
    t->stage = "run after another slice's release";
    return run_and_judge(t, c);
}

static deputy_status try_node_times(attempt *t, compiled *c)
{
    (void)c;
    int64_t *ns = calloc(t->slice.graph->view.node_count, sizeof *ns);
    if (!ns)
        return fail_memory();
    deputy_call call = test_model_call(&t->run->model, 0);
    deputy_status status =
        backend_node_times(t->subject->backend, &t->slice, &call, t->subject->compiling, ns);
    free(ns);
    return status;
}

static deputy_status check_estimate(const attempt *t, const slice_request *slice)
{
    deputy_cost whole = {0};
    deputy_cost *nodes = calloc(slice->graph->view.node_count, sizeof *nodes);
    if (!nodes)
        return fail_memory();
    deputy_status status =
        backend_estimate(t->subject->backend, slice, t->subject->compiling, &whole, nodes);
    int64_t sum = 0;
    for (uint32_t n = 0; n < slice->graph->view.node_count; n++)
        sum += nodes[n].ns;
    free(nodes);
    TRY(status);
    if ((double)sum > 1.01 * (double)whole.ns + slice->graph->view.node_count)
        return fail(DEPUTY_FAILED, "the nodes take %lld ns, but the slice only %lld",
                    (long long)sum, (long long)whole.ns);
    return DEPUTY_OK;
}

static deputy_status try_estimate(attempt *t, compiled *c)
{
    (void)c;
    return check_estimate(t, &t->slice);
}

static deputy_status try_cpu_estimate(attempt *t, compiled *c)
{
    (void)c;
    return check_estimate(t, &(slice_request){t->slice.graph, DEPUTY_DEVICES_CPU, 1});
}

static deputy_status try_sensing(attempt *t, compiled *c)
{
    (void)c;
    deputy_readings r = {NAN, NAN};
    TRY(backend_sense(t->subject->backend, t->subject->running, &r));
    if (isnan(r.temperature_c) && isnan(r.power_mw))
        return fail(DEPUTY_FAILED, "it gave neither a temperature nor a power");
    return DEPUTY_OK;
}

static const struct slot_row {
    uint32_t feature;
    const char *name;
    deputy_status (*try_it)(attempt *t, compiled *c);
} slots[] = {
    {DEPUTY_SAVES, "save", try_saving},
    {DEPUTY_NODE_TIMES, "node_times", try_node_times},
    {DEPUTY_ESTIMATES, "estimate", try_estimate},
    {DEPUTY_ESTIMATES_CPU, "estimate for the CPU", try_cpu_estimate},
    {DEPUTY_SENSES, "sense", try_sensing},
};

/* ---- The attempt ---------------------------------------------------------------------------- */

static deputy_status try_compiled(attempt *t, compiled *c, bool thorough)
{
    uint32_t features = t->subject->about->features;
    t->stage = "run";
    if (features & DEPUTY_RUNS)
        TRY(run_and_judge(t, c));
    for (size_t i = 0; thorough && i < COUNT_OF(slots); i++) {
        if (!(features & slots[i].feature))
            continue;
        t->stage = slots[i].name;
        deputy_status status = slots[i].try_it(t, c);
        /* A backend may decline to profile a slice: the tuner then times its pieces. */
        if (status == DEPUTY_UNSUPPORTED && slots[i].feature == DEPUTY_NODE_TIMES)
            continue;
        TRY(status);
        t->result.features |= slots[i].feature;
    }
    t->result.outcome = features & DEPUTY_RUNS ? CASE_RIGHT : CASE_COMPILED;
    return DEPUTY_OK;
}

static deputy_status make_attempt(attempt *t, bool thorough)
{
    const subject *s = t->subject;
    deputy_verdict v;
    t->stage = "accept";
    TRY(subject_accept(s, &t->slice, &v));
    if (v.support != DEPUTY_SUPPORT_YES) {
        t->result.outcome = CASE_REFUSED;
        text_format(t->result.text, sizeof t->result.text, "%s%s%s", v.parameter,
                    v.parameter[0] ? ": " : "", v.reason);
        return DEPUTY_OK;
    }
    if (s->about->features & DEPUTY_RUNS && make_references(t->run) != DEPUTY_OK) {
        t->result.outcome = CASE_SKIPPED;
        text_format(t->result.text, sizeof t->result.text, "cpu: %s", status_message());
        return DEPUTY_OK;
    }
    compiled *c = NULL;
    t->stage = "compile";
    TRY(backend_compile(s->backend, &t->slice, s->compiling, &c));
    deputy_status status = try_compiled(t, c, thorough);
    compiled_release(c);
    return status;
}

case_result case_run_on_target(case_run *e, uint32_t mode, bool thorough)
{
    attempt t = {
        .run = e,
        .subject = e->subject,
        .slice = {e->model.graph, (int)mode, e->subject->threads},
        .result = {.outcome = CASE_FAILED, .error = NAN, .allowed = NAN},
    };
    deputy_status status = make_attempt(&t, thorough);
    if (status == DEPUTY_CRASHED || status == DEPUTY_TIMEOUT)
        t.result.outcome = status == DEPUTY_CRASHED ? CASE_CRASHED : CASE_HUNG;
    if (status != DEPUTY_OK)
        text_format(t.result.text, sizeof t.result.text, "%s: %s", t.stage, status_message());
    return t.result;
}
