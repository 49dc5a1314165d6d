#include "tune/reference.h"

#include "base/median.h"
#include "tune/plan_criteria.h"
#include "tune/synthetic.h"

#include <stdlib.h>

#define SAMPLES_NS                                                                                 \
    (300 * MILLISECOND) /* More than the least are held only while they are cheap.                 \
                         */
#define SAMPLES_BYTES (64 << 20)
/* Probabilities with a smaller root mean square are lost in the rounding of a sigmoid. */
#define FAINT 0.0005

const sample *reference_sample(const reference *ref, uint32_t i)
{
    return i < ref->count ? ref->samples[i] : ref->problem->first;
}

bool reference_has(const reference *ref, hash digest)
{
    for (uint32_t i = 0; i < ref->count; i++)
        if (hash_equal(ref->samples[i]->digest, digest))
            return true;
    return calibration_has_sample(ref->problem->table->calibration, digest);
}

bool reference_wants_synthetic(const reference *ref, uint32_t real_count)
{
    const calibration *c = ref->problem->table->calibration;
    return real_count < (c && c->sample_count ? 1 : ENOUGH_SAMPLES);
}

uint32_t reference_affordable(const reference *ref, double ns)
{
    double wanted = ns / ref->findings->standby_ns;
    for (int n = 0; n < (int)ref->problem->table->count; n++)
        if (problem_timing(ref->problem, n) != DEPUTY_TIMING_MEASURED)
            wanted = 0;
    return (uint32_t)fmin(fmax(wanted, ENOUGH_SAMPLES), MAX_SAMPLES);
}

deputy_status reference_load_standby(reference *ref, bool is_noise_floor, trial **out)
{
    uint32_t count = ref->problem->gs->count;
    plan *whole = plan_create_range(count, 0, count, CPU);
    trial_request request = {whole, ref->tensors, ref->tensor_count, is_noise_floor, NULL};
    trial_fault f;
    deputy_status status = whole ? trials_load(ref->trials, &request, out, &f) : fail_memory();
    free(whole);
    return status;
}

const deputy_buffer *reference_outputs(const reference *ref, const trial *loaded, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *tensor = &ref->problem->gs->graph->tensors[ref->tensors[i]];
        const deputy_shape *shape = tensor_varies(tensor) ? &loaded->shapes[i] : &tensor->shape;
        ref->buffers[i] =
            (deputy_buffer){(void *)loaded->outputs[i], shape_bytes(tensor->type, shape), *shape};
    }
    return ref->buffers;
}

/* ---- The judged tensors ---- */

static void add_feed(reference *ref, int32_t tensor)
{
    const grouping *gs = ref->problem->gs;
    const graph *g = gs->graph;
    while (g->producer[tensor] != NO_NODE && gs->copied[g->producer[tensor]]) {
        const deputy_node *node = &g->nodes[g->producer[tensor]];
        if (!node_input(&g->view, node, 0))
            return;
        tensor = node->inputs[0];
    }
    for (uint32_t i = 0; i < ref->tensor_count; i++)
        if (ref->tensors[i] == tensor)
            return;
    if (g->producer[tensor] != NO_NODE && g->tensors[tensor].type != DEPUTY_TYPE_OTHER)
        ref->tensors[ref->tensor_count++] = tensor;
}

static deputy_status find_parts(reference *ref)
{
    criteria_destroy(ref->criteria);
    return plan_criteria(ref->problem, NULL, ref->tensors, ref->tensor_count, &ref->criteria);
}

static deputy_status choose_tensors(reference *ref)
{
    const graph *g = ref->problem->gs->graph;
    size_t most = g->view.output_count + g->view.tensor_count;
    ref->tensors = POOL_NEW(&ref->pool, int32_t, most);
    ref->buffers = POOL_NEW(&ref->pool, deputy_buffer, most);
    if (ref->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < g->view.output_count; i++)
        ref->tensors[ref->tensor_count++] = g->outputs[i];
    TRY(find_parts(ref));
    for (uint32_t i = 0; i < ref->criteria->list.feed_count; i++)
        add_feed(ref, ref->criteria->list.feeds[i]);
    size_t bytes = 1 + graph_input_bytes(&g->view);
    for (uint32_t i = 0; i < ref->tensor_count; i++)
        bytes += g->tensors[ref->tensors[i]].bytes;
    ref->room = (uint32_t)fmin(fmax((double)SAMPLES_BYTES / (double)bytes, 1), MAX_SAMPLES);
    return find_parts(ref);
}

/* ---- Sources of samples ---- */

typedef struct reading {
    const reference *reference;
    folder_visitor *visit;
    void *user;
    deputy_status status;
} reading;

static bool read_file(void *user, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    reading *r = user;
    uint32_t count = r->reference->problem->first->count;
    hash digest = sample_digest(inputs, count);
    if (reference_has(r->reference, digest) || likeness_is_constant(inputs, count))
        return true;
    sample *s = sample_create(inputs, count);
    bool goes_on = true;
    if (s) {
        s->digest = digest;
        s->is_real = true;
    }
    r->status = s ? r->visit(r->user, s, &goes_on) : fail_memory();
    sample_release(s);
    return r->status == DEPUTY_OK && goes_on;
}

deputy_status reference_read_folder(reference *ref, folder_visitor *visit, void *user)
{
    if (!problem_takes_samples(ref->problem) || ref->folder_is_held)
        return DEPUTY_OK;
    reading r = {ref, visit, user, DEPUTY_OK};
    deputy_status status = problem_read_samples(ref->problem, read_file, &r);
    if (status == DEPUTY_NO_MEMORY) /* What was judged without them would be stored. */
        return status;
    if (status != DEPUTY_OK)
        journal_event(ref->problem->journal, DEPUTY_LOG_WARNING, "samples", NULL, "%s",
                      status_message());
    return r.status;
}

sample *reference_synthesize(reference *ref)
{
    uint64_t seed = ++ref->last_seed;
    const sample *like =
        ref->real_count ? ref->samples[(seed - 1) % ref->real_count] : ref->problem->first;
    return synthetic_sample(ref->problem->gs->graph, like, seed);
}

uint8_t reference_adopt(reference *ref, sample *inputs, sample *answer, uint32_t nth)
{
    uint32_t at = ref->count < ref->room ? ref->count++
                  : nth < ref->count     ? ref->count - 1 - nth
                                         : 0;
    ref->real_count += inputs->is_real;
    ref->real_count -= ref->samples[at] && ref->samples[at]->is_real;
    sample_release(ref->samples[at]);
    sample_release(ref->answers[at]);
    ref->samples[at] = sample_retain(inputs);
    ref->answers[at] = sample_retain(answer);
    return (uint8_t)at;
}

/* ---- The samples that are held ---- */

typedef struct gathering {
    reference *reference;
    trial *standby;
    uint32_t wanted;
} gathering;

/* A sample that the standby cannot answer is left out. */
static deputy_status add_sample(void *user, sample *inputs, bool *out_goes_on)
{
    gathering *k = user;
    reference *ref = k->reference;
    trial_fault f;
    TRY(trials_run(ref->trials, k->standby, inputs, &f));
    if (f.rejection)
        return DEPUTY_OK;
    sample *answer =
        sample_create(reference_outputs(ref, k->standby, ref->tensor_count), ref->tensor_count);
    if (!answer)
        return fail_memory();
    reference_adopt(ref, inputs, answer, 0);
    sample_release(answer);
    *out_goes_on = ref->count < k->wanted;
    return DEPUTY_OK;
}

/* Takes the samples over. */
static deputy_status add_each(gathering *k, sample **samples, uint32_t count, bool only_real)
{
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < count; i++) {
        if (status == DEPUTY_OK && k->reference->count < k->reference->room &&
            (!only_real ||
             (samples[i]->is_real && !reference_has(k->reference, samples[i]->digest))))
            status = add_sample(k, samples[i], &(bool){true});
        sample_release(samples[i]);
    }
    return status;
}

static deputy_status add_first_samples(gathering *k)
{
    reference *ref = k->reference;
    sample *live[MAX_SAMPLES];
    TRY(add_each(k, live, sample_set_take(ref->problem->samples, live), true));
    if (ref->count < k->wanted)
        TRY(reference_read_folder(ref, add_sample, k));
    ref->folder_is_held = ref->count < k->wanted;
    while (reference_wants_synthetic(ref, ref->real_count) && ref->count < k->wanted &&
           ref->last_seed < 2 * (uint64_t)k->wanted) {
        sample *made = reference_synthesize(ref);
        TRY(made ? add_each(k, &made, 1, false) : fail_memory());
    }
    return ref->count ? DEPUTY_OK : add_sample(k, ref->problem->first, &(bool){true});
}

static deputy_status answer_again(gathering *k)
{
    reference *ref = k->reference;
    sample *held[MAX_SAMPLES];
    uint32_t count = ref->count;
    for (uint32_t i = 0; i < count; i++) {
        held[i] = ref->samples[i];
        sample_release(ref->answers[i]);
        ref->samples[i] = ref->answers[i] = NULL;
    }
    ref->count = ref->real_count = 0;
    return add_each(k, held, count, false);
}

static void find_usual_norms(reference *ref)
{
    for (uint32_t k = 0; k < ref->criteria->list.count; k++) {
        const output_part *p = &ref->criteria->list.parts[k];
        double norms[MAX_SAMPLES];
        for (uint32_t i = 0; i < ref->count; i++) {
            const deputy_buffer *answer = &ref->answers[i]->buffers[p->output];
            norms[i] = sqrt(compare_part(p, answer, answer).measures[MEASURE_WHOLE].scale);
        }
        criteria_set_evidence(ref->criteria, k,
                              (part_evidence){NO_NOISE_FLOOR, median_of(norms, ref->count)});
    }
}

static deputy_status gather_samples(reference *ref, deputy_status (*add)(gathering *))
{
    trials_progress(ref->trials, "answering the samples on cpu");
    uint32_t affordable = reference_affordable(ref, SAMPLES_NS);
    gathering k = {ref, .wanted = affordable < ref->room ? affordable : ref->room};
    TRY(reference_load_standby(ref, false, &k.standby));
    deputy_status status = add(&k);
    trials_release(ref->trials, k.standby);
    TRY(status);
    if (ref->count == 0)
        return fail(DEPUTY_FAILED, "cpu answers none of the samples");
    find_usual_norms(ref);
    return DEPUTY_OK;
}

/* Where the samples show a detector nothing, a wrong target may agree with cpu that all is zero.
 * The scores behind those probabilities still tell them apart. */
static deputy_status add_scores_of_faint_parts(reference *ref)
{
    uint32_t answered = ref->tensor_count;
    for (uint32_t k = 0; k < ref->criteria->list.count; k++) {
        const output_part *p = &ref->criteria->list.parts[k];
        double least = FAINT * sqrt((double)shape_elements(&p->place.shape));
        if (p->kind == PART_MASK && p->step == 0 &&
            ref->criteria->tolerances[k].evidence.usual_norm < least)
            add_feed(ref, p->scores);
    }
    if (ref->tensor_count == answered)
        return DEPUTY_OK;
    TRY(find_parts(ref));
    return gather_samples(ref, answer_again);
}

deputy_status reference_make(reference *ref)
{
    if (ref->tensors)
        return DEPUTY_OK;
    TRY(choose_tensors(ref));
    TRY(gather_samples(ref, add_first_samples));
    return add_scores_of_faint_parts(ref);
}

/* ---- The noise floor ---- */

deputy_status reference_add_to_floor(reference *ref, trial *other, const sample *inputs,
                                     const sample *answer)
{
    trial_fault f;
    TRY(trials_run(ref->trials, other, inputs, &f));
    if (f.rejection)
        return DEPUTY_OK;
    const deputy_buffer *got = reference_outputs(ref, other, ref->tensor_count);
    for (uint32_t k = 0; k < ref->criteria->list.count; k++) {
        const output_part *p = &ref->criteria->list.parts[k];
        difference d = compare_part(p, &got[p->output], &answer->buffers[p->output]);
        acceptance_add(&ref->floor[k], &ref->criteria->tolerances[k], &d);
    }
    return DEPUTY_OK;
}

deputy_status reference_measure_floor(reference *ref)
{
    if (ref->floor_was_tried || ref->problem->table->noise_floor_mode < 0)
        return DEPUTY_OK;
    ref->floor_was_tried = true;
    trials_progress(ref->trials, "measuring the noise floor");
    trial *other = NULL;
    TRY(reference_load_standby(ref, true, &other));
    if (!other) /* Some models run only on the standby's kernels. They have no floor. */
        return DEPUTY_OK;
    ref->floor = POOL_NEW(&ref->pool, error_tally, ref->criteria->list.count);
    deputy_status status = ref->floor ? DEPUTY_OK : fail_memory();
    for (uint32_t i = 0; status == DEPUTY_OK && i < ref->count; i++)
        status = reference_add_to_floor(ref, other, ref->samples[i], ref->answers[i]);
    trials_release(ref->trials, other);
    return status;
}

part_evidence reference_evidence(const reference *ref, uint32_t part_number)
{
    const tolerance *t = &ref->criteria->tolerances[part_number];
    return (part_evidence){ref->floor ? acceptance_floor(&ref->floor[part_number], t)
                                      : NO_NOISE_FLOOR,
                           t->evidence.usual_norm};
}

void reference_destroy(reference *ref)
{
    for (uint32_t i = 0; i < ref->count; i++) {
        sample_release(ref->samples[i]);
        sample_release(ref->answers[i]);
    }
    criteria_destroy(ref->criteria);
    pool_free(&ref->pool);
}
