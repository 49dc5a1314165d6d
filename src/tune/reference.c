#include "tune/reference.h"

#include "base/median.h"
#include "files/samples.h"
#include "format/op_info.h"
#include "tune/synthetic.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

/* More samples than the least are judged only while they are cheap. */
#define SAMPLES_NS (300 * MILLISECOND)
#define SAMPLES_FOR_CURES_NS SECOND
#define SAMPLES_BYTES (32 << 20)
/* A tensor under this many times its rounding is too faint to show an error of float32's budget. */
#define FAINT 2000

static bool is_plain_integer(const deputy_tensor *tensor)
{
    return !type_is_float(tensor->type) && !tensor->quantization.count;
}

static bool has_trait(const graph *g, int32_t n, uint32_t trait)
{
    return op_describe(&g->view, &g->nodes[n]).traits & trait;
}

static void add_feed(reference *ref, int32_t tensor)
{
    const graph *g = ref->problem->gs->graph;
    while (g->producer[tensor] != NO_NODE && ref->problem->gs->copied[g->producer[tensor]])
        tensor = g->nodes[g->producer[tensor]].inputs[0];
    for (uint32_t i = 0; i < ref->tensor_count; i++)
        if (ref->tensors[i] == tensor)
            return;
    if (g->producer[tensor] != NO_NODE)
        ref->tensors[ref->tensor_count++] = tensor;
}

/* Walks back from an output through integers and choices, to the real numbers behind them. */
static nature trace_nature(reference *ref, int32_t output, bool *behind)
{
    const graph *g = ref->problem->gs->graph;
    nature found = is_plain_integer(&g->tensors[output]) ? EXACT : CONTINUOUS;
    memset(behind, 0, g->view.tensor_count);
    behind[output] = true;
    for (int32_t n = g->producer[output]; n >= 0; n--) {
        const deputy_node *node = &g->nodes[n];
        bool on_the_way = false;
        for (uint32_t i = 0; i < node->output_count; i++)
            on_the_way |= node->outputs[i] != DEPUTY_NO_TENSOR && behind[node->outputs[i]] &&
                          (is_plain_integer(&g->tensors[node->outputs[i]]) ||
                           has_trait(g, n, DEPUTY_OP_SELECTS));
        if (!on_the_way || has_trait(g, n, DEPUTY_OP_READS_SHAPE) || ref->problem->gs->copied[n])
            continue;
        ref->makes_choice[ref->problem->gs->group_of[n]] = true;
        for (uint32_t i = 0; i < node->input_count; i++) {
            int32_t in = node->inputs[i];
            if (in == DEPUTY_NO_TENSOR || g->tensors[in].data)
                continue;
            behind[in] = true;
            if (is_plain_integer(&g->tensors[in]))
                continue;
            found = CHOSEN;
            if (g->producer[in] == NO_NODE || !has_trait(g, g->producer[in], DEPUTY_OP_SELECTS))
                add_feed(ref, in);
        }
    }
    return found;
}

/* The sigmoid whose float results a tensor holds, perhaps rearranged; or NULL. */
static const deputy_node *probability_node(const graph *g, int32_t tensor)
{
    while (tensor != DEPUTY_NO_TENSOR && g->producer[tensor] != NO_NODE &&
           type_is_float(g->tensors[tensor].type)) {
        const deputy_node *node = &g->nodes[g->producer[tensor]];
        deputy_op_info info = op_describe(&g->view, node);
        if (info.kind == DEPUTY_OP_SIGMOID)
            return node;
        bool only_rearranges = info.traits & DEPUTY_OP_MOVES_DATA && info.data_count == 1 &&
                               shape_elements(&g->tensors[node->inputs[info.data]].shape) ==
                                   shape_elements(&g->tensors[tensor].shape);
        tensor = only_rearranges ? node->inputs[info.data] : DEPUTY_NO_TENSOR;
    }
    return NULL;
}

double reference_rounding(const reference *ref, uint32_t k)
{
    return probability_node(ref->problem->gs->graph, ref->tensors[k]) ? 2 * FLT_EPSILON : 0;
}

static deputy_status choose_tensors(reference *ref)
{
    const deputy_graph *view = &ref->problem->gs->graph->view;
    size_t room = view->output_count + view->tensor_count;
    ref->tensors = POOL_NEW(&ref->pool, int32_t, room);
    ref->natures = POOL_NEW(&ref->pool, nature, room);
    ref->makes_choice = POOL_NEW(&ref->pool, bool, ref->problem->gs->count);
    ref->least_norms = POOL_NEW(&ref->pool, double, room);
    bool *behind = POOL_NEW(&ref->pool, bool, view->tensor_count);
    if (ref->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < view->output_count; i++)
        ref->tensors[ref->tensor_count++] = view->outputs[i];
    for (uint32_t i = 0; i < view->output_count; i++)
        ref->natures[i] = trace_nature(ref, view->outputs[i], behind);
    return DEPUTY_OK;
}

typedef struct gathering {
    reference *reference;
    trial *standby;
    deputy_buffer *buffers;
    uint32_t wanted;
    deputy_status status;
} gathering;

/* Takes the sample over. One that the standby cannot answer is left out. */
static deputy_status add_sample(gathering *k, sample *s)
{
    reference *ref = k->reference;
    if (!s)
        return fail_memory();
    trial_fault f;
    deputy_status status = trials_run(ref->trials, k->standby, s, &f);
    if (status != DEPUTY_OK || f.rejection) {
        sample_release(s);
        return status;
    }
    for (uint32_t i = 0; i < ref->tensor_count; i++) {
        const deputy_tensor *tensor = &ref->problem->gs->graph->tensors[ref->tensors[i]];
        k->buffers[i] =
            (deputy_buffer){(void *)k->standby->outputs[i], tensor->bytes, tensor->shape};
    }
    ref->real_count += s->is_real;
    ref->samples[ref->count] = s;
    ref->answers[ref->count] = sample_create(k->buffers, ref->tensor_count);
    return ref->answers[ref->count++] ? DEPUTY_OK : fail_memory();
}

static bool add_file(void *user, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    gathering *k = user;
    reference *ref = k->reference;
    uint32_t count = ref->problem->first->count;
    hash digest = sample_digest(inputs, count);
    for (uint32_t i = 0; i < ref->count; i++)
        if (hash_equal(ref->samples[i]->digest, digest))
            return true;
    if (sample_is_constant(inputs, count))
        return true;
    sample *s = sample_create(inputs, count);
    if (s) {
        s->digest = digest;
        s->is_real = true;
    }
    k->status = add_sample(k, s);
    return k->status == DEPUTY_OK && ref->count < k->wanted;
}

static deputy_status add_folder(gathering *k)
{
    reference *ref = k->reference;
    const options *o = ref->problem->options;
    const graph *g = ref->problem->gs->graph;
    if (!o->samples || !ref->problem->takes_model_inputs || ref->count >= k->wanted)
        return DEPUTY_OK;
    deputy_tensor *inputs = POOL_NEW(&ref->pool, deputy_tensor, g->view.input_count);
    if (!inputs)
        return fail_memory();
    for (uint32_t i = 0; i < g->view.input_count; i++) {
        inputs[i] = g->tensors[g->inputs[i]];
        if (inputs[i].data) /* It decides a shape, so a file could not be trusted to keep it. */
            return DEPUTY_OK;
    }
    deputy_status status = samples_read(o->samples, inputs, g->view.input_count,
                                        (pixel_scale){o->mean, o->std}, add_file, k);
    if (status == DEPUTY_NO_MEMORY) /* What was judged without them would be stored. */
        return status;
    if (status != DEPUTY_OK)
        journal_event(ref->problem->journal, DEPUTY_LOG_WARNING, "samples", NULL, "%s",
                      status_message());
    return k->status;
}

static deputy_status add_live(gathering *k)
{
    const reference *ref = k->reference;
    sample *live[MAX_SAMPLES];
    uint32_t count = sample_set_take(ref->problem->samples, live);
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < count; i++) {
        if (status == DEPUTY_OK && live[i]->is_real)
            status = add_sample(k, live[i]);
        else
            sample_release(live[i]);
    }
    return status;
}

static uint32_t samples_wanted(const reference *ref, double ns)
{
    size_t bytes = 1 + graph_input_bytes(&ref->problem->gs->graph->view);
    for (uint32_t i = 0; i < ref->tensor_count; i++)
        bytes += ref->problem->gs->graph->tensors[ref->tensors[i]].bytes;
    double wanted = fmin(ns / ref->findings->standby_ns, (double)SAMPLES_BYTES / (double)bytes);
    for (int n = 0; n < (int)ref->problem->table->count; n++)
        if (problem_timing(ref->problem, n) != DEPUTY_TIMING_MEASURED)
            wanted = 0;
    return (uint32_t)fmin(fmax(wanted, ENOUGH_SAMPLES), MAX_SAMPLES);
}

static deputy_status add_synthetic(gathering *k)
{
    reference *ref = k->reference;
    uint32_t real = ref->real_count;
    for (uint32_t i = ref->count - real; ref->count < k->wanted && i < 2 * k->wanted; i++)
        TRY(add_sample(k, synthetic_sample(ref->problem->gs->graph,
                                           real ? ref->samples[i % real] : ref->problem->first,
                                           i + 1)));
    return DEPUTY_OK;
}

static deputy_status add_first_samples(gathering *k)
{
    reference *ref = k->reference;
    TRY(add_live(k));
    TRY(add_folder(k));
    if (ref->count < ENOUGH_SAMPLES)
        TRY(add_synthetic(k));
    if (ref->count == 0)
        TRY(add_sample(k, sample_retain(ref->problem->first)));
    return ref->count ? DEPUTY_OK : fail(DEPUTY_FAILED, "cpu answers none of the samples");
}

/* A tenth of the middle sample's norm; and for a quantised tensor, enough that a step is small. */
static void find_least_norms(reference *ref)
{
    for (uint32_t k = 0; k < ref->tensor_count; k++) {
        const deputy_tensor *tensor = &ref->problem->gs->graph->tensors[ref->tensors[k]];
        double norms[MAX_SAMPLES];
        for (uint32_t i = 0; i < ref->count; i++) {
            const void *answer = ref->answers[i]->buffers[k].data;
            norms[i] = sqrt(difference_between(tensor, answer, answer).reference_squares);
        }
        ref->least_norms[k] = median_of(norms, ref->count) / 10;
        if (tensor->quantization.count && !type_is_float(tensor->type))
            ref->least_norms[k] = fmax(ref->least_norms[k], 64 * tensor->quantization.scales[0]);
    }
}

/* `*out` is NULL if the model does not load on the noise floor's kernels. */
static deputy_status load_standby(reference *ref, bool is_noise_floor, trial **out)
{
    uint32_t count = ref->problem->gs->count;
    plan *whole = plan_create_range(count, 0, count, CPU, NULL, NULL);
    trial_request request = {whole, ref->tensors, ref->tensor_count, is_noise_floor};
    trial_fault f;
    deputy_status status = whole ? trials_load(ref->trials, &request, out, &f) : fail_memory();
    free(whole);
    return status;
}

static deputy_status gather_samples(reference *ref, uint32_t wanted,
                                    deputy_status (*add)(gathering *))
{
    trials_progress(ref->trials, "answering the samples on cpu");
    gathering k = {ref, .buffers = POOL_NEW(&ref->pool, deputy_buffer, ref->tensor_count),
                   .wanted = wanted};
    deputy_status status = k.buffers ? load_standby(ref, false, &k.standby) : fail_memory();
    if (status == DEPUTY_OK)
        status = add(&k);
    if (status == DEPUTY_OK)
        find_least_norms(ref);
    trials_release(ref->trials, k.standby);
    return status;
}

static deputy_status answer_again(gathering *k)
{
    reference *ref = k->reference;
    uint32_t count = ref->count;
    ref->count = ref->real_count = 0;
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < count; i++) {
        sample_release(ref->answers[i]);
        if (status == DEPUTY_OK)
            status = add_sample(k, ref->samples[i]);
        else
            sample_release(ref->samples[i]);
    }
    TRY(status);
    return ref->count ? DEPUTY_OK : fail(DEPUTY_FAILED, "cpu answers none of the samples");
}

static bool is_faint(const reference *ref, uint32_t k)
{
    double least_rms = FAINT * reference_rounding(ref, k);
    difference all = {0};
    for (uint32_t i = 0; least_rms > 0 && i < ref->count; i++) {
        const void *answer = ref->answers[i]->buffers[k].data;
        difference d =
            difference_between(&ref->problem->gs->graph->tensors[ref->tensors[k]], answer, answer);
        difference_add(&all, &d);
    }
    return all.reference_squares < least_rms * least_rms * (double)all.elements;
}

/* Where the samples show a detector nothing, a wrong target may agree with cpu that all is zero.
 * The scores behind those probabilities still tell them apart. */
static deputy_status add_scores_of_faint_tensors(reference *ref)
{
    uint32_t answered = ref->tensor_count;
    for (uint32_t k = 0; k < answered; k++)
        if (is_faint(ref, k))
            add_feed(ref, probability_node(ref->problem->gs->graph, ref->tensors[k])->inputs[0]);
    return ref->tensor_count > answered ? gather_samples(ref, ref->count, answer_again) : DEPUTY_OK;
}

deputy_status reference_make(reference *ref)
{
    if (ref->tensors)
        return DEPUTY_OK;
    TRY(choose_tensors(ref));
    TRY(gather_samples(ref, samples_wanted(ref, SAMPLES_NS), add_first_samples));
    return add_scores_of_faint_tensors(ref);
}

deputy_status reference_widen(reference *ref)
{
    uint32_t wanted = samples_wanted(ref, SAMPLES_FOR_CURES_NS);
    if (ref->count >= wanted || trials_are_late(ref->trials))
        return DEPUTY_OK;
    ref->floor = NULL;
    ref->floor_was_tried = false;
    return gather_samples(ref, wanted, add_synthetic);
}

void reference_compare(const reference *ref, const trial *r, uint32_t i, difference *table)
{
    for (uint32_t k = 0; k < ref->tensor_count; k++)
        table[i * ref->tensor_count + k] =
            difference_between(&ref->problem->gs->graph->tensors[ref->tensors[k]], r->outputs[k],
                               ref->answers[i]->buffers[k].data);
}

deputy_status reference_measure_floor(reference *ref)
{
    if (ref->floor_was_tried || ref->problem->table->noise_floor_mode < 0)
        return DEPUTY_OK;
    ref->floor_was_tried = true;
    trials_progress(ref->trials, "measuring the noise floor");
    difference *floor = POOL_NEW(&ref->pool, difference, ref->count * ref->tensor_count);
    trial *r = NULL;
    TRY(floor ? load_standby(ref, true, &r) : fail_memory());
    /* Some models run only on the standby's kernels. They have no floor. */
    bool works = r != NULL;
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; works && i < ref->count; i++) {
        trial_fault f;
        status = trials_run(ref->trials, r, ref->samples[i], &f);
        works = status == DEPUTY_OK && !f.rejection;
        if (works)
            reference_compare(ref, r, i, floor);
    }
    ref->floor = works ? floor : NULL;
    trials_release(ref->trials, r);
    return status;
}

const sample *reference_sample(const reference *ref, uint32_t i)
{
    return i < ref->count ? ref->samples[i] : ref->problem->first;
}

void reference_destroy(reference *ref)
{
    for (uint32_t i = 0; i < ref->count; i++) {
        sample_release(ref->samples[i]);
        sample_release(ref->answers[i]);
    }
    pool_free(&ref->pool);
}
