#include "tune/reference.h"

#include "files/samples.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

/* More samples than the least are judged only while they are cheap. */
#define SAMPLES_NS (300 * MILLISECOND)
#define SAMPLES_FOR_CURES_NS SECOND
#define SAMPLES_BYTES (32 << 20)
#define FAINT 2000 /* Times its rounding, under which a tensor cannot show float32's budget. */

static bool is_plain_integer(const deputy_tensor *tensor)
{
    return !type_is_float(tensor->type) && !tensor->quantization.count;
}

static void add_feed(tuning *t, int32_t tensor)
{
    accuracy *a = t->accuracy;
    const graph *g = t->gs->graph;
    while (g->producer[tensor] != NO_NODE && t->gs->copied[g->producer[tensor]])
        tensor = g->nodes[g->producer[tensor]].inputs[0];
    for (uint32_t i = 0; i < a->tensor_count; i++)
        if (a->tensors[i] == tensor)
            return;
    if (g->producer[tensor] != NO_NODE)
        a->tensors[a->tensor_count++] = tensor;
}

/* Walks back from an output through integers and choices, to the real numbers behind them. */
static nature trace_nature(tuning *t, int32_t output, bool *behind)
{
    const graph *g = t->gs->graph;
    nature found = is_plain_integer(&g->tensors[output]) ? EXACT : CONTINUOUS;
    memset(behind, 0, g->view.tensor_count);
    behind[output] = true;
    for (int32_t n = g->producer[output]; n >= 0; n--) {
        const deputy_node *node = &g->nodes[n];
        bool on_the_way = false;
        for (uint32_t i = 0; i < node->output_count; i++)
            on_the_way |= node->outputs[i] != DEPUTY_NO_TENSOR && behind[node->outputs[i]] &&
                          (is_plain_integer(&g->tensors[node->outputs[i]]) ||
                           node->flags & DEPUTY_NODE_SELECTS);
        if (!on_the_way || node->flags & DEPUTY_NODE_READS_SHAPE || t->gs->copied[n])
            continue;
        t->accuracy->makes_choice[t->gs->group_of[n]] = true;
        for (uint32_t i = 0; i < node->input_count; i++) {
            int32_t in = node->inputs[i];
            if (in == DEPUTY_NO_TENSOR || g->tensors[in].data)
                continue;
            behind[in] = true;
            if (is_plain_integer(&g->tensors[in]))
                continue;
            found = CHOSEN;
            if (g->producer[in] == NO_NODE ||
                !(g->nodes[g->producer[in]].flags & DEPUTY_NODE_SELECTS))
                add_feed(t, in);
        }
    }
    return found;
}

/* The node whose float probabilities a tensor holds, perhaps rearranged; or NULL. */
static const deputy_node *probability_node(const graph *g, int32_t tensor)
{
    size_t elements = shape_elements(&g->tensors[tensor].shape);
    while (tensor != DEPUTY_NO_TENSOR && g->producer[tensor] != NO_NODE &&
           type_is_float(g->tensors[tensor].type) &&
           shape_elements(&g->tensors[tensor].shape) == elements) {
        const deputy_node *node = &g->nodes[g->producer[tensor]];
        if (node->flags & DEPUTY_NODE_PROBABILITY)
            return node;
        tensor = node->macs == 0 && node->input_count ? node->inputs[0] : DEPUTY_NO_TENSOR;
    }
    return NULL;
}

double rounding_of(const tuning *t, uint32_t k)
{
    return probability_node(t->gs->graph, t->accuracy->tensors[k]) ? 2 * FLT_EPSILON : 0;
}

static deputy_status choose_tensors(tuning *t)
{
    accuracy *a = t->accuracy;
    const deputy_graph *view = &t->gs->graph->view;
    size_t room = view->output_count + view->tensor_count;
    a->tensors = POOL_NEW(&t->pool, int32_t, room);
    a->natures = POOL_NEW(&t->pool, nature, room);
    a->makes_choice = POOL_NEW(&t->pool, bool, t->gs->count);
    a->least_norms = POOL_NEW(&t->pool, double, room);
    bool *behind = POOL_NEW(&t->pool, bool, view->tensor_count);
    if (t->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < view->output_count; i++)
        a->tensors[a->tensor_count++] = view->outputs[i];
    for (uint32_t i = 0; i < view->output_count; i++)
        a->natures[i] = trace_nature(t, view->outputs[i], behind);
    return DEPUTY_OK;
}

typedef struct gathering {
    tuning *tuning;
    runner *standby;
    deputy_buffer *buffers;
    uint32_t wanted;
    deputy_status status;
} gathering;

/* Takes the sample over. One that the standby cannot answer is left out. */
static deputy_status add_sample(gathering *k, sample *s)
{
    accuracy *a = k->tuning->accuracy;
    if (!s)
        return fail_memory();
    flaw f;
    deputy_status status = trial_run(k->tuning, k->standby, s, &f);
    if (status != DEPUTY_OK || f.obstacle) {
        sample_release(s);
        return status;
    }
    for (uint32_t i = 0; i < a->tensor_count; i++) {
        const deputy_tensor *tensor = &k->tuning->gs->graph->tensors[a->tensors[i]];
        k->buffers[i] = (deputy_buffer){k->standby->lanes[0].address[k->standby->outputs[i]],
                                        tensor->bytes, tensor->shape};
    }
    a->real_count += s->is_real;
    a->samples[a->count] = s;
    a->answers[a->count] = sample_create(k->buffers, a->tensor_count);
    return a->answers[a->count++] ? DEPUTY_OK : fail_memory();
}

static bool add_file(void *user, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    gathering *k = user;
    const accuracy *a = k->tuning->accuracy;
    uint32_t count = k->tuning->first->count;
    hash digest = inputs_digest(inputs, count);
    for (uint32_t i = 0; i < a->count; i++)
        if (hash_equal(a->samples[i]->digest, digest))
            return true;
    if (inputs_are_constant(inputs, count))
        return true;
    sample *s = sample_create(inputs, count);
    if (s) {
        s->digest = digest;
        s->is_real = true;
    }
    k->status = add_sample(k, s);
    return k->status == DEPUTY_OK && a->count < k->wanted;
}

static deputy_status add_folder(gathering *k)
{
    tuning *t = k->tuning;
    const options *o = t->env.options;
    const graph *g = t->gs->graph;
    if (!o->samples || !t->request->takes_model_inputs || t->accuracy->count >= k->wanted)
        return DEPUTY_OK;
    deputy_tensor *inputs = POOL_NEW(&t->pool, deputy_tensor, g->view.input_count);
    if (!inputs)
        return fail_memory();
    for (uint32_t i = 0; i < g->view.input_count; i++) {
        inputs[i] = g->tensors[g->inputs[i]];
        if (inputs[i].data) /* It decides a shape, so a file could not be trusted to keep it. */
            return DEPUTY_OK;
    }
    if (samples_read(o->samples, inputs, g->view.input_count, (pixel_scale){o->mean, o->std},
                     add_file, k) != DEPUTY_OK)
        journal_event(t->env.journal, DEPUTY_LOG_WARNING, "samples", NULL, "%s", status_message());
    return k->status;
}

static deputy_status add_live(gathering *k)
{
    sample *live[MAX_SAMPLES];
    uint32_t count = sample_set_take(k->tuning->request->samples, live);
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < count; i++) {
        if (status == DEPUTY_OK && live[i]->is_real)
            status = add_sample(k, live[i]);
        else
            sample_release(live[i]);
    }
    return status;
}

static uint32_t samples_wanted(const tuning *t, double ns)
{
    const accuracy *a = t->accuracy;
    size_t bytes = 1 + graph_input_bytes(&t->gs->graph->view);
    for (uint32_t i = 0; i < a->tensor_count; i++)
        bytes += t->gs->graph->tensors[a->tensors[i]].bytes;
    double wanted = fmin(ns / t->findings.standby_ns, (double)SAMPLES_BYTES / (double)bytes);
    for (int n = 0; n < (int)t->table->count; n++)
        if (timing_of(t, n) != DEPUTY_TIMING_MEASURED)
            wanted = 0;
    return (uint32_t)fmin(fmax(wanted, ENOUGH_SAMPLES), MAX_SAMPLES);
}

static deputy_status add_synthetic(gathering *k)
{
    tuning *t = k->tuning;
    accuracy *a = t->accuracy;
    uint32_t real = a->real_count;
    for (uint32_t i = a->count - real; a->count < k->wanted && i < 2 * k->wanted; i++)
        TRY(add_sample(k, synthesize(t->gs->graph, real ? a->samples[i % real] : t->first, i + 1)));
    return DEPUTY_OK;
}

static deputy_status add_first_samples(gathering *k)
{
    accuracy *a = k->tuning->accuracy;
    TRY(add_live(k));
    TRY(add_folder(k));
    if (a->count < ENOUGH_SAMPLES)
        TRY(add_synthetic(k));
    if (a->count == 0)
        TRY(add_sample(k, sample_retain(k->tuning->first)));
    return a->count ? DEPUTY_OK : fail(DEPUTY_FAILED, "cpu answers none of the samples");
}

/* A tenth of the middle sample's norm; and for a quantised tensor, enough that a step is small. */
static void find_least_norms(tuning *t)
{
    accuracy *a = t->accuracy;
    for (uint32_t k = 0; k < a->tensor_count; k++) {
        const deputy_tensor *tensor = &t->gs->graph->tensors[a->tensors[k]];
        double norms[MAX_SAMPLES];
        for (uint32_t i = 0; i < a->count; i++) {
            const void *answer = a->answers[i]->buffers[k].data;
            norms[i] = sqrt(difference_between(tensor, answer, answer).reference_squares);
        }
        a->least_norms[k] = median(norms, a->count) / 10;
        if (tensor->quantization.count && !type_is_float(tensor->type))
            a->least_norms[k] = fmax(a->least_norms[k], 64 * tensor->quantization.scales[0]);
    }
}

static deputy_status gather_samples(tuning *t, uint32_t wanted, deputy_status (*add)(gathering *))
{
    const accuracy *a = t->accuracy;
    tuning_progress(t, "answering the samples on cpu");
    gathering k = {t, .buffers = POOL_NEW(&t->pool, deputy_buffer, a->tensor_count),
                   .wanted = wanted};
    plan *standby = NULL;
    TRY(k.buffers ? make_plan(t, (recipe){CPU, 0}, NULL, &standby) : fail_memory());
    flaw f;
    deputy_status status = trial_load(t, standby, a->tensors, a->tensor_count, &k.standby, &f);
    if (status == DEPUTY_OK)
        status = add(&k);
    if (status == DEPUTY_OK)
        find_least_norms(t);
    runner_destroy(k.standby);
    free(standby);
    return status;
}

static deputy_status answer_again(gathering *k)
{
    accuracy *a = k->tuning->accuracy;
    uint32_t count = a->count;
    a->count = a->real_count = 0;
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < count; i++) {
        sample_release(a->answers[i]);
        if (status == DEPUTY_OK)
            status = add_sample(k, a->samples[i]);
        else
            sample_release(a->samples[i]);
    }
    TRY(status);
    return a->count ? DEPUTY_OK : fail(DEPUTY_FAILED, "cpu answers none of the samples");
}

static bool is_faint(const tuning *t, uint32_t k)
{
    const accuracy *a = t->accuracy;
    double least_rms = FAINT * rounding_of(t, k);
    difference all = {0};
    for (uint32_t i = 0; least_rms > 0 && i < a->count; i++) {
        const void *answer = a->answers[i]->buffers[k].data;
        difference d = difference_between(&t->gs->graph->tensors[a->tensors[k]], answer, answer);
        difference_add(&all, &d);
    }
    return all.reference_squares < least_rms * least_rms * (double)all.elements;
}

/* Where the samples show a detector nothing, a wrong target may agree with cpu that all is zero.
 * The scores behind those probabilities still tell them apart. */
static deputy_status add_scores_of_faint_tensors(tuning *t)
{
    accuracy *a = t->accuracy;
    uint32_t answered = a->tensor_count;
    for (uint32_t k = 0; k < answered; k++)
        if (is_faint(t, k))
            add_feed(t, probability_node(t->gs->graph, a->tensors[k])->inputs[0]);
    return a->tensor_count > answered ? gather_samples(t, a->count, answer_again) : DEPUTY_OK;
}

deputy_status make_reference(tuning *t)
{
    if (t->accuracy)
        return DEPUTY_OK;
    t->accuracy = POOL_NEW(&t->pool, accuracy, 1);
    if (!t->accuracy)
        return fail_memory();
    TRY(choose_tensors(t));
    TRY(gather_samples(t, samples_wanted(t, SAMPLES_NS), add_first_samples));
    TRY(add_scores_of_faint_tensors(t));
    t->accuracy->latest = POOL_NEW(&t->pool, difference, MAX_SAMPLES * t->accuracy->tensor_count);
    return t->accuracy->latest ? DEPUTY_OK : fail_memory();
}

deputy_status widen_reference(tuning *t)
{
    accuracy *a = t->accuracy;
    uint32_t wanted = samples_wanted(t, SAMPLES_FOR_CURES_NS);
    if (a->count >= wanted || is_late(t))
        return DEPUTY_OK;
    a->floor = NULL;
    a->floor_was_tried = false;
    return gather_samples(t, wanted, add_synthetic);
}

void compare_with_answers(const tuning *t, const runner *r, uint32_t i, difference *table)
{
    const accuracy *a = t->accuracy;
    for (uint32_t k = 0; k < a->tensor_count; k++)
        table[i * a->tensor_count + k] =
            difference_between(&t->gs->graph->tensors[a->tensors[k]],
                               r->lanes[0].address[r->outputs[k]], a->answers[i]->buffers[k].data);
}

deputy_status measure_floor(tuning *t)
{
    accuracy *a = t->accuracy;
    if (a->floor_was_tried || t->table->noise_floor_mode < 0)
        return DEPUTY_OK;
    a->floor_was_tried = true;
    tuning_progress(t, "measuring the noise floor");
    difference *floor = POOL_NEW(&t->pool, difference, a->count * a->tensor_count);
    target_table *table = pool_copy(&t->pool, t->table, sizeof *table);
    plan *whole = NULL;
    TRY(floor && table ? make_plan(t, (recipe){CPU, 0}, NULL, &whole) : fail_memory());
    table->targets[CPU].mode = table->noise_floor_mode;
    environment env = t->env;
    env.threads = 1; /* LiteRT's built-in kernels crawl when they have more threads than cores. */
    runner_request request = {t->gs,      table,           whole, t->request->backends,
                              a->tensors, a->tensor_count, NULL};
    runner *r = NULL;
    lane *l = NULL;
    fault m;
    /* Some models run only on the standby's kernels. They have no floor. */
    bool works = runner_create(&env, &request, &r, &m) == DEPUTY_OK &&
                 runner_compile_local(r, &m) == DEPUTY_OK && runner_enter(r, &l) == DEPUTY_OK;
    for (uint32_t i = 0; works && i < a->count; i++) {
        works = runner_run(r, l, a->samples[i]->buffers, NULL, &m) == DEPUTY_OK;
        if (works)
            compare_with_answers(t, r, i, floor);
    }
    a->floor = works ? floor : NULL;
    runner_destroy(r);
    free(whole);
    return tuning_may_go_on(t);
}

uint32_t real_sample_count(const tuning *t)
{
    return t->accuracy ? t->accuracy->real_count : 0;
}

const sample *sample_at(const tuning *t, uint32_t i)
{
    return t->accuracy && i < t->accuracy->count ? t->accuracy->samples[i] : t->first;
}

void accuracy_destroy(accuracy *a)
{
    for (uint32_t i = 0; a && i < a->count; i++) {
        sample_release(a->samples[i]);
        sample_release(a->answers[i]);
    }
}
