/* Errors layer by layer. A group's own error is what it makes of the standby's inputs; its
 * inherited error is how far off its inputs are when all before it runs on the target too. */
#include "tune/tuning.h"

#include <stdlib.h>
#include <string.h>

#define SURVEY_SAMPLES 2
#define NOT_EXPOSED (-1)

typedef struct surveying {
    tuning *tuning;
    int target;
    uint32_t first, end; /* Groups. */
    const char *op;      /* If set, only its groups that are still open to the target. */
    int32_t *exposed;    /* The tensors that enter and leave those groups. */
    uint32_t exposed_count;
    int32_t *place;                   /* For each tensor: where it is in `exposed`. */
    runner *standbys[SURVEY_SAMPLES]; /* Each holds one sample's tensors, or is NULL. */
    difference *own;                  /* For each group. */
    difference *inherited;            /* For each exposed tensor. */
    pool pool;
} surveying;

static bool is_surveyed(const surveying *v, uint32_t g)
{
    obstacle o = cell_at(&v->tuning->findings, g, v->target)->obstacle;
    if (v->op && (o != NO_OBSTACLE || strcmp(group_node(v->tuning->gs, g)->op, v->op) != 0))
        return false;
    return (o == NO_OBSTACLE || o == INACCURATE) && v->tuning->gs->groups[g].output_count;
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

static void *address_of(const surveying *v, const runner *r, int32_t tensor)
{
    return r->lanes[0].address[r->outputs[v->place[tensor]]];
}

static deputy_status run_alone(surveying *v, const runner *standby, uint32_t g, graph *slice,
                               compiled *c)
{
    tuning *t = v->tuning;
    const deputy_graph *view = &slice->view;
    deputy_buffer *buffers =
        POOL_NEW(&v->pool, deputy_buffer, view->input_count + view->output_count);
    shared_memory **memories = POOL_NEW(&v->pool, shared_memory *, view->output_count);
    deputy_status status = v->pool.failed ? fail_memory() : DEPUTY_OK;
    for (uint32_t i = 0; status == DEPUTY_OK && i < view->input_count; i++) {
        const deputy_tensor *in = &view->tensors[view->inputs[i]];
        buffers[i] = (deputy_buffer){address_of(v, standby, slice->tensor_origin[view->inputs[i]]),
                                     in->bytes, in->shape};
    }
    for (uint32_t i = 0; status == DEPUTY_OK && i < view->output_count; i++) {
        const deputy_tensor *out = &view->tensors[view->outputs[i]];
        status = shared_memory_create(out->bytes + 1, false, &memories[i]);
        if (status == DEPUTY_OK)
            buffers[view->input_count + i] =
                (deputy_buffer){memories[i]->data, out->bytes, out->shape};
    }
    deputy_call call = {.inputs = buffers, .outputs = buffers + view->input_count};
    if (status == DEPUTY_OK &&
        compiled_run(c, &call, compile_timeout(&t->env), NULL) == DEPUTY_OK) {
        int32_t last = last_output(&t->gs->groups[g]);
        difference d = difference_between(&t->gs->graph->tensors[last],
                                          call.outputs[view->output_count - 1].data,
                                          address_of(v, standby, last));
        difference_add(&v->own[g], &d);
    }
    for (uint32_t i = 0; memories && i < view->output_count; i++)
        shared_memory_free(memories[i]);
    return status;
}

static deputy_status measure_own(surveying *v, uint32_t g)
{
    tuning *t = v->tuning;
    backend *b = NULL;
    graph *slice = NULL;
    TRY(tuning_backend(t, v->target, &b));
    TRY(grouping_slice(t->gs, &(int32_t){(int32_t)g}, 1, &(int32_t){last_output(&t->gs->groups[g])},
                       1, &slice));
    compiled_slice alone;
    deputy_status status = DEPUTY_OK;
    if (slice_compile(&t->env, b, &t->table->targets[v->target], slice, NULL, &alone) == DEPUTY_OK)
        for (uint32_t i = 0; status == DEPUTY_OK && i < SURVEY_SAMPLES; i++)
            if (v->standbys[i])
                status = run_alone(v, v->standbys[i], g, slice, alone.compiled);
    compiled_release(alone.compiled);
    graph_release(slice);
    return status == DEPUTY_OK ? tuning_may_go_on(t) : status;
}

/* `*out` is NULL if the plan does not work with its inner tensors exposed. */
static deputy_status run_exposed(surveying *v, int target_number, const sample *inputs,
                                 runner **out)
{
    tuning *t = v->tuning;
    plan *p = plan_create(t->gs->count);
    if (!p)
        return fail_memory();
    for (uint32_t g = 0; g < t->gs->count; g++) /* What comes after the last group is left out. */
        plan_append(p, (int32_t)g, is_surveyed(v, g) ? target_number : CPU, g == v->end);
    flaw f;
    deputy_status status = trial_load(t, p, v->exposed, v->exposed_count, out, &f);
    if (status == DEPUTY_OK && *out)
        status = trial_run(t, *out, inputs, &f);
    if (status != DEPUTY_OK || f.obstacle) {
        runner_destroy(*out);
        *out = NULL;
    }
    free(p);
    return status == DEPUTY_OK ? status : tuning_may_go_on(t);
}

static deputy_status measure_inherited(surveying *v, const runner *standby, const sample *inputs)
{
    runner *greedy = NULL;
    TRY(run_exposed(v, v->target, inputs, &greedy));
    for (uint32_t i = 0; greedy && i < v->exposed_count; i++) {
        int32_t tensor = v->exposed[i];
        difference d =
            difference_between(&v->tuning->gs->graph->tensors[tensor],
                               address_of(v, greedy, tensor), address_of(v, standby, tensor));
        difference_add(&v->inherited[i], &d);
    }
    runner_destroy(greedy);
    return DEPUTY_OK;
}

/* Compiling is the dear part, so each group meets all the samples at once. */
static deputy_status measure_all(surveying *v, const exam *which, bool with_inherited)
{
    bool any_answered = false;
    for (uint32_t i = 0; i < which->count && i < SURVEY_SAMPLES; i++) {
        const sample *inputs = sample_at(v->tuning, which->samples[i]);
        TRY(run_exposed(v, CPU, inputs, &v->standbys[i]));
        any_answered |= v->standbys[i] != NULL;
        if (v->standbys[i] && with_inherited)
            TRY(measure_inherited(v, v->standbys[i], inputs));
    }
    for (uint32_t g = v->first; any_answered && g < v->end && !(v->op && is_late(v->tuning)); g++)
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
        const group *about = &v->tuning->gs->groups[g];
        cell *c = cell_at(&v->tuning->findings, g, v->target);
        if (!is_surveyed(v, g))
            continue;
        keep_worst(&c->own, &v->own[g]);
        for (uint32_t i = 0; i < about->input_count; i++)
            keep_worst(&c->inherited, &v->inherited[v->place[about->inputs[i]]]);
    }
}

static deputy_status carry_out(surveying *v, const exam *which, bool with_inherited)
{
    const grouping *gs = v->tuning->gs;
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
        runner_destroy(v->standbys[i]);
    if (status == DEPUTY_OK)
        record(v);
    return status;
}

deputy_status survey(tuning *t, int target_number, int32_t only, const exam *which)
{
    surveying v = {.tuning = t, .target = target_number, .end = t->gs->count};
    exam chosen = *which;
    if (only != NO_GROUP) {
        v.first = (uint32_t)only;
        v.end = v.first + 1;
        chosen.count = chosen.count ? 1 : 0;
    }
    deputy_status status = carry_out(&v, &chosen, only == NO_GROUP);
    pool_free(&v.pool);
    return status;
}

deputy_status survey_op(tuning *t, int target_number, const char *op, const exam *which)
{
    surveying v = {.tuning = t, .target = target_number, .end = t->gs->count, .op = op};
    deputy_status status = carry_out(&v, which, false);
    pool_free(&v.pool);
    return status;
}

double own_error_steps(const tuning *t, uint32_t g, int target_number)
{
    const group *about = &t->gs->groups[g];
    const deputy_tensor *out =
        about->output_count ? &t->gs->graph->tensors[last_output(about)] : NULL;
    if (!out || out->quantization.count != 1 || type_bits(out->type) > 8)
        return NAN;
    return round(cell_at(&t->findings, g, target_number)->own.max_abs /
                 out->quantization.scales[0]);
}
