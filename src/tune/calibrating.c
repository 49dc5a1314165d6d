#include "tune/calibrating.h"

#include "base/text.h"
#include "files/likeness.h"
#include "os/stamp.h"
#include "tune/reference.h"

#include <stdlib.h>

#define MOST_GATHERED (MOST_CALIBRATED / 2 * 3)
#define GATHERED_BYTES (96 << 20)
#define WINDOW_BYTES (32 << 20) /* Of the tensors that one trial shows. */

typedef struct gathering {
    const deputy_graph *view;
    const calibration *calibration;
    sample *samples[MOST_GATHERED];
    uint32_t count, alike_count;
    size_t bytes;
} gathering;

static struct sample_source source_of(const tuning_problem *problem)
{
    const options *o = problem->options;
    if (!o->samples || !problem->takes_model_inputs)
        return (struct sample_source){0};
    hash scale =
        hash_bytes(hash_bytes(HASH_START, &o->mean, sizeof o->mean), &o->std, sizeof o->std);
    return (struct sample_source){(uint32_t)hash_text(HASH_START, o->samples).low | 1,
                                  (uint32_t)stamp_file(HASH_START, o->samples).low,
                                  (uint32_t)scale.low};
}

/* Another folder leaves the ranges alone, so that they can be checked on it. */
bool calibrating_is_stale(const tuning_problem *problem)
{
    const calibration *c = problem->table->calibration;
    struct sample_source now = c ? source_of(problem) : (struct sample_source){0};
    if (!now.folder || !c->sample_count)
        return now.folder;
    return c->source.folder == now.folder &&
           (c->source.contents != now.contents || c->source.scale != now.scale);
}

bool calibrating_is_awaited(const tuning_problem *problem)
{
    return problem->table->calibration && !problem->table->calibration->sample_count;
}

/* ---- Samples ---- */

static deputy_status gather(void *user, sample *inputs, bool *out_goes_on)
{
    gathering *k = user;
    bool is_new = inputs->is_real && !calibration_has_sample(k->calibration, inputs->digest);
    for (uint32_t i = 0; is_new && i < k->count; i++) {
        is_new = !sample_is_like(k->samples[i], inputs->buffers, k->view);
        k->alike_count += !is_new && !hash_equal(k->samples[i]->digest, inputs->digest);
    }
    if (is_new) {
        k->samples[k->count++] = sample_retain(inputs);
        k->bytes += graph_input_bytes(k->view);
    }
    *out_goes_on =
        k->count < MOST_GATHERED && (k->count < LEAST_UNLIKE_SAMPLES || k->bytes < GATHERED_BYTES);
    return DEPUTY_OK;
}

static deputy_status gather_all(const tuning_problem *problem, bool reads_folder, gathering *k)
{
    reference reader = {.problem = problem};
    deputy_status status = reads_folder ? reference_read_folder(&reader, gather, k) : DEPUTY_OK;
    reference_destroy(&reader);
    sample *live[MAX_SAMPLES];
    uint32_t count = sample_set_take(problem->samples, live);
    bool goes_on = k->count < MOST_GATHERED;
    for (uint32_t i = 0; i < count; i++) {
        if (status == DEPUTY_OK && goes_on)
            status = gather(k, live[i], &goes_on);
        sample_release(live[i]);
    }
    return status;
}

/* Folders are often sorted by class, so the two uses take turns. */
static bool is_for_judging(uint32_t i)
{
    return i % 3 == 1;
}

/* ---- Ranges ---- */

static bool is_quantized_anywhere(const target_table *table, const deputy_node *node)
{
    for (const target *t = table->targets; t < table->targets + table->count; t++)
        if (t->quantizer && quantizer_could_take(t->quantizer, node))
            return true;
    return false;
}

/* Lists each float that a slice could give, and that some target may round. */
static uint32_t list_tensors(const tuning_problem *problem, bool *is_wanted, int32_t *out)
{
    const graph *g = problem->gs->graph;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++) {
        if (!is_quantized_anywhere(problem->table, node))
            continue;
        is_wanted[node->outputs[0]] = true;
        for (uint32_t i = 0; i < node->input_count; i++)
            if (quantizer_is_operand(g, node, i))
                is_wanted[node->inputs[i]] = true;
    }
    for (const deputy_node *node = g->nodes + g->view.node_count; node-- > g->nodes;)
        if (node->output_count == 1 && node_output(&g->view, node, 0) &&
            is_wanted[node->outputs[0]] && quantizer_role(g, node) == INT8_PASSES)
            is_wanted[node->inputs[0]] |= quantizer_is_operand(g, node, 0);
    uint32_t count = 0;
    for (int32_t t = 0; t < (int32_t)g->view.tensor_count; t++)
        if (is_wanted[t] && !g->tensors[t].data &&
            (g->producer[t] == NO_NODE || !problem->gs->copied[g->producer[t]]))
            out[count++] = t;
    return count;
}

/* A sample that the standby cannot answer shows nothing. */
static deputy_status observe_samples(trials *t, trial *loaded, const gathering *k,
                                     const int32_t *tensors, uint32_t count)
{
    calibration *c = t->problem->table->calibration;
    for (uint32_t s = 0; s < k->count; s++) {
        trial_fault f = NO_TRIAL_FAULT;
        if (is_for_judging(s))
            continue;
        TRY(trials_run(t, loaded, k->samples[s], &f));
        for (uint32_t i = 0; !f.rejection && i < count; i++) {
            const deputy_tensor *tensor = &c->graph->tensors[tensors[i]];
            calibration_observe(c, tensors[i],
                                &(deputy_buffer){.data = (void *)loaded->outputs[i],
                                                 .shape = tensor_varies(tensor) ? loaded->shapes[i]
                                                                                : tensor->shape});
        }
    }
    return DEPUTY_OK;
}

static deputy_status observe_window(trials *t, const gathering *k, const int32_t *tensors,
                                    uint32_t count)
{
    uint32_t groups = t->problem->gs->count;
    plan *whole = plan_create_range(groups, 0, groups, CPU);
    trial *loaded = NULL;
    trial_fault f;
    trial_request request = {.plan = whole, .outputs = tensors, .output_count = count};
    deputy_status status = whole ? trials_load(t, &request, &loaded, &f) : fail_memory();
    if (loaded)
        status = observe_samples(t, loaded, k, tensors, count);
    trials_release(t, loaded);
    free(whole);
    /* If an engine refuses to show some inner tensors, their nodes only stay in float. */
    bool must_stop =
        status_is_shortage(status) || status == DEPUTY_CANCELLED || status == DEPUTY_TIMEOUT;
    return must_stop ? status : DEPUTY_OK;
}

static deputy_status observe(trials *t, const gathering *k, pool *memory)
{
    const deputy_graph *view = k->view;
    bool *is_wanted = POOL_NEW(memory, bool, view->tensor_count);
    int32_t *tensors = POOL_NEW(memory, int32_t, view->tensor_count);
    if (memory->failed)
        return fail_memory();
    trials_progress(t, "finding each tensor's range");
    uint32_t count = list_tensors(t->problem, is_wanted, tensors);
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        for (size_t bytes = 0; end < count && bytes < WINDOW_BYTES; end++)
            bytes += view->tensors[tensors[end]].bytes;
        TRY(observe_window(t, k, tensors + first, end - first));
    }
    return DEPUTY_OK;
}

/* ---- Findings ---- */

/* What was found of a target holds only for the ranges that it had then. */
static void start_afresh(const tuning_problem *problem, findings *f, const char *why_not)
{
    for (int n = 0; n < (int)problem->table->count; n++) {
        if (!problem->table->targets[n].quantizer)
            continue;
        findings_forget_target(f, n);
        for (uint32_t g = 0; why_not && g < f->group_count; g++) {
            findings_reject(f, g, n, REJECTED_PARTLY, why_not);
            findings_cell(f, g, n)->evidence = EVIDENCE_MARGINAL;
        }
        f->columns[n].asked = why_not != NULL;
    }
}

static deputy_status calibrate(trials *t, findings *f, gathering *k, pool *memory)
{
    const tuning_problem *problem = t->problem;
    calibration *c = problem->table->calibration;
    bool is_first = !c->sample_count;
    TRY(gather_all(problem, is_first, k));
    if (is_first && k->count < LEAST_UNLIKE_SAMPLES) {
        char text[200];
        start_afresh(problem, f,
                     text_format(text, sizeof text,
                                 "quantize=int8 waits for %d real inputs that differ, and has %u%s",
                                 LEAST_UNLIKE_SAMPLES, k->count,
                                 k->alike_count ? ", since the others are alike" : ""));
        return DEPUTY_OK;
    }
    deputy_status status = k->count ? observe(t, k, memory) : DEPUTY_OK;
    if (status != DEPUTY_OK && is_first)
        calibration_forget(c);
    TRY(status);
    /* The first call is the one that a plan failed on, if any did, so it is still judged on. */
    for (uint32_t i = !is_first; i < k->count; i++)
        if (!is_for_judging(i))
            calibration_add_sample(c, k->samples[i]->digest);
    if (!is_first)
        return DEPUTY_OK;
    c->source = source_of(problem);
    start_afresh(problem, f, NULL);
    journal_event(problem->journal, DEPUTY_LOG_INFO, "calibrated", NULL,
                  "%u of %u real inputs give the ranges for int8, and the others judge",
                  c->sample_count, k->count);
    return DEPUTY_OK;
}

deputy_status calibrating_run(trials *t, findings *f, bool takes_more)
{
    calibration *c = t->problem->table->calibration;
    if (calibrating_is_stale(t->problem))
        calibration_forget(c);
    if (!c || (c->sample_count && !takes_more))
        return DEPUTY_OK;
    gathering k = {&t->problem->gs->graph->view, c, .count = 0};
    pool memory = {0};
    deputy_status status = calibrate(t, f, &k, &memory);
    pool_free(&memory);
    while (k.count)
        sample_release(k.samples[--k.count]);
    return status;
}
