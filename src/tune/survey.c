#include "tune/survey.h"

#include <stdlib.h>
#include <string.h>

#define SURVEY_SAMPLES 2
#define NOT_EXPOSED (-1)

typedef struct surveying {
    const reference *reference;
    const grouping *gs;
    findings *findings;
    int target;
    uint32_t first, end; /* Groups. */
    const char *op;      /* If set, only its groups that are still open to the target. */
    int32_t *exposed;    /* The tensors that enter and leave those groups. */
    uint32_t exposed_count;
    int32_t *place;                  /* For each tensor: where it is in `exposed`. */
    trial *standbys[SURVEY_SAMPLES]; /* Each holds one sample's tensors. */
    uint32_t standby_count;
    difference *own;       /* For each group. */
    difference *inherited; /* For each exposed tensor. */
    pool pool;
} surveying;

static bool is_surveyed(const void *user, uint32_t g)
{
    const surveying *v = user;
    rejection o = findings_cell(v->findings, g, v->target)->rejection;
    if (v->op && (o != NOT_REJECTED || strcmp(group_node(v->gs, g)->op, v->op) != 0))
        return false;
    return (o == NOT_REJECTED || o == REJECTED_INACCURATE) && v->gs->groups[g].output_count;
}

static int32_t last_output(const group *g)
{
    return g->outputs[g->output_count - 1];
}

static void expose(surveying *v, int32_t tensor)
{
    if (v->place[tensor] != NOT_EXPOSED)
        return;
    v->place[tensor] = (int32_t)v->exposed_count;
    v->exposed[v->exposed_count++] = tensor;
}

static const void *address_of(const surveying *v, const trial *r, int32_t tensor)
{
    return r->outputs[v->place[tensor]];
}

static deputy_status run_alone(surveying *v, uint32_t g, graph *slice, pool *memory)
{
    const deputy_graph *view = &slice->view;
    int32_t last = last_output(&v->gs->groups[g]);
    const deputy_tensor *tensor = &v->gs->graph->tensors[last];
    const void **inputs =
        POOL_NEW(memory, const void *, (size_t)v->standby_count * view->input_count);
    void *outputs[SURVEY_SAMPLES];
    for (uint32_t k = 0; k < v->standby_count; k++)
        outputs[k] = pool_array(memory, tensor->bytes, 1);
    if (memory->failed)
        return fail_memory();
    for (uint32_t k = 0; k < v->standby_count; k++)
        for (uint32_t i = 0; i < view->input_count; i++)
            inputs[k * view->input_count + i] =
                address_of(v, v->standbys[k], slice->tensor_origin[view->inputs[i]]);
    trial_fault f;
    TRY(trials_run_alone(v->reference->trials,
                         &(lone_run){v->target, slice, v->standby_count, inputs, outputs}, &f));
    for (uint32_t k = 0; !f.rejection && k < v->standby_count; k++) {
        difference d = difference_between(tensor, outputs[k], address_of(v, v->standbys[k], last));
        difference_add(&v->own[g], &d);
    }
    return DEPUTY_OK;
}

static deputy_status measure_own(surveying *v, uint32_t g)
{
    graph *slice = NULL;
    TRY(grouping_slice(v->gs, &(int32_t){(int32_t)g}, 1, &(int32_t){last_output(&v->gs->groups[g])},
                       1, &slice));
    pool memory = {0};
    deputy_status status = run_alone(v, g, slice, &memory);
    pool_free(&memory);
    graph_release(slice);
    return status;
}

/* `*out` is NULL if the plan does not work with its inner tensors exposed. */
static deputy_status run_exposed(surveying *v, int target_number, const sample *inputs, trial **out)
{
    plan *p = plan_create_range(v->gs->count, v->first, v->end, target_number, is_surveyed, v);
    if (!p)
        return fail_memory();
    trial_fault f;
    deputy_status status = trials_load(
        v->reference->trials, &(trial_request){p, v->exposed, v->exposed_count, false}, out, &f);
    if (status == DEPUTY_OK && *out)
        status = trials_run(v->reference->trials, *out, inputs, &f);
    if (status != DEPUTY_OK || f.rejection) {
        trials_release(v->reference->trials, *out);
        *out = NULL;
    }
    free(p);
    /* An engine may refuse to show inner tensors, and that is no reason to stop tuning. */
    bool must_stop =
        status_is_shortage(status) || status == DEPUTY_CANCELLED || status == DEPUTY_TIMEOUT;
    return must_stop ? status : DEPUTY_OK;
}

static deputy_status measure_inherited(surveying *v, const trial *standby, const sample *inputs)
{
    trial *greedy = NULL;
    TRY(run_exposed(v, v->target, inputs, &greedy));
    for (uint32_t i = 0; greedy && i < v->exposed_count; i++) {
        int32_t tensor = v->exposed[i];
        difference d =
            difference_between(&v->gs->graph->tensors[tensor], address_of(v, greedy, tensor),
                               address_of(v, standby, tensor));
        difference_add(&v->inherited[i], &d);
    }
    trials_release(v->reference->trials, greedy);
    return DEPUTY_OK;
}

/* Compiling is the dear part, so each group meets all the samples at once. */
static deputy_status measure_all(surveying *v, const sample_subset *which, bool with_inherited)
{
    for (uint32_t i = 0; i < which->count && i < SURVEY_SAMPLES; i++) {
        const sample *inputs = reference_sample(v->reference, which->samples[i]);
        trial *standby = NULL;
        TRY(run_exposed(v, CPU, inputs, &standby));
        if (standby)
            v->standbys[v->standby_count++] = standby;
        if (standby && with_inherited)
            TRY(measure_inherited(v, standby, inputs));
    }
    for (uint32_t g = v->first;
         v->standby_count && g < v->end && !(v->op && trials_are_late(v->reference->trials)); g++)
        if (is_surveyed(v, g))
            TRY(measure_own(v, g));
    return DEPUTY_OK;
}

/* An earlier survey may have had the inputs that show the error best. */
static void keep_worst(layer_error *known, const difference *d)
{
    if (d->elements == 0)
        return;
    double relative = budget_error(&(budget){0}, d);
    double max_abs = fmax(known->max_abs, d->max_abs);
    if (!(relative < known->relative))
        *known = (layer_error){.relative = relative, .cosine = difference_cosine(d)};
    known->max_abs = max_abs;
}

static void record(surveying *v)
{
    for (uint32_t g = v->first; g < v->end; g++) {
        const group *about = &v->gs->groups[g];
        cell *c = findings_cell(v->findings, g, v->target);
        if (!is_surveyed(v, g))
            continue;
        keep_worst(&c->own, &v->own[g]);
        for (uint32_t i = 0; i < about->input_count; i++)
            keep_worst(&c->inherited, &v->inherited[v->place[about->inputs[i]]]);
    }
}

static deputy_status measure(surveying *v, const sample_subset *which, bool with_inherited)
{
    const grouping *gs = v->gs;
    uint32_t tensor_count = gs->graph->view.tensor_count;
    v->exposed = POOL_NEW(&v->pool, int32_t, tensor_count);
    v->place = POOL_NEW(&v->pool, int32_t, tensor_count);
    v->own = POOL_NEW(&v->pool, difference, gs->count);
    v->inherited = POOL_NEW(&v->pool, difference, tensor_count);
    if (v->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < tensor_count; i++)
        v->place[i] = NOT_EXPOSED;
    for (uint32_t g = v->first; g < v->end; g++) {
        for (uint32_t i = 0; is_surveyed(v, g) && i < gs->groups[g].input_count; i++)
            expose(v, gs->groups[g].inputs[i]);
        if (is_surveyed(v, g))
            expose(v, last_output(&gs->groups[g]));
    }
    deputy_status status = v->exposed_count ? measure_all(v, which, with_inherited) : DEPUTY_OK;
    for (uint32_t i = 0; i < SURVEY_SAMPLES; i++)
        trials_release(v->reference->trials, v->standbys[i]);
    if (status == DEPUTY_OK)
        record(v);
    return status;
}

static deputy_status survey(surveying v, const sample_subset *which, bool with_inherited)
{
    v.gs = v.reference->problem->gs;
    deputy_status status = measure(&v, which, with_inherited);
    pool_free(&v.pool);
    return status;
}

deputy_status survey_all(const reference *ref, findings *f, int target_number)
{
    return survey((surveying){ref, .findings = f, .target = target_number, .end = f->group_count},
                  &(sample_subset){{0, 1}, 2}, true);
}

deputy_status survey_group(const reference *ref, findings *f, int target_number, uint32_t g,
                           uint8_t sample_number)
{
    return survey(
        (surveying){ref, .findings = f, .target = target_number, .first = g, .end = g + 1},
        &(sample_subset){{sample_number}, 1}, false);
}

deputy_status survey_op(const reference *ref, findings *f, int target_number, const char *op,
                        const sample_subset *which)
{
    return survey(
        (surveying){ref, .findings = f, .target = target_number, .end = f->group_count, .op = op},
        which, false);
}

double survey_error_steps(const grouping *gs, const findings *f, uint32_t g, int target_number)
{
    const group *about = &gs->groups[g];
    const deputy_tensor *out = about->output_count ? &gs->graph->tensors[last_output(about)] : NULL;
    if (!out || out->quantization.count != 1 || type_bits(out->type) > 8)
        return NAN;
    return round(findings_cell(f, g, target_number)->own.max_abs / out->quantization.scales[0]);
}
