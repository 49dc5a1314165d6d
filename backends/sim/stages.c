#include "stages.h"

#include "values.h"

#include <private/block.h>

#include <stdlib.h>
#include <string.h>

#define NONE (-1)

/* What the device does to the results of one group. */
typedef struct change {
    bool rounds;
    fault_set faults;
    fault_set habits;        /* From FAULT_TIES on. The group then has a stage to itself. */
    const deputy_node *node; /* The node that has the habits. */
} change;

typedef struct tensor_place {
    int32_t producer;
    bool stays_in_group; /* Only its own group reads it, so a device never stores it. */
    bool is_output, is_owned;
    void *data;
} tensor_place;

typedef struct stage {
    const deputy_graph *view;
    const int32_t *origins; /* For each tensor, its position in the slice. */
    deputy_buffer *buffers; /* Inputs, then outputs. */
    void **copies;          /* Of the inputs, for a group that misreads them; else NULL. */
    const change *last;     /* That of its last group. */
    void *compiled;
} stage;

struct pipeline {
    engine cpu;
    const injector *in;
    const deputy_graph *graph;
    deputy_precision precision;
    const deputy_groups *groups;
    change *changes; /* For each group. */
    tensor_place *tensors;
    stage *stages;
    uint32_t stage_count;
    void *whole; /* It stands in for the stages when nothing is changed. */
};

static void place_tensors(pipeline *p)
{
    const deputy_graph *g = p->graph;
    const int32_t *group_of = p->groups->group_of;
    for (uint32_t t = 0; t < g->tensor_count; t++)
        p->tensors[t].producer = NONE;
    for (uint32_t i = 0; i < g->output_count; i++)
        p->tensors[g->outputs[i]].is_output = true;
    for (int32_t n = 0; n < (int32_t)g->node_count; n++) {
        const deputy_node *node = &g->nodes[n];
        tensor_place *fed = input_of(g, node, 0) ? &p->tensors[node->inputs[0]] : NULL;
        if (fed && fed->producer != NONE && group_of[fed->producer] == group_of[n])
            fed->stays_in_group = true;
        for (uint32_t i = 0; i < node->output_count; i++)
            if (output_of(g, node, i))
                p->tensors[node->outputs[i]].producer = n;
    }
}

static void note_changes(const pipeline *p, const deputy_node *node, fault_set selected,
                         change *out)
{
    const deputy_graph *g = p->graph;
    for (uint32_t i = 0; i < p->in->count; i++) {
        const fault *f = &p->in->faults[i];
        if (!(selected >> i & 1) || f->kind < FAULT_ZERO || !f->picks_nodes ||
            !fault_picks(f, g, node))
            continue;
        *(f->kind >= FAULT_TIES ? &out->habits : &out->faults) |= 1u << i;
        if (f->kind >= FAULT_TIES && !out->node)
            out->node = node;
    }
    /* Dequantised values are as coarse as the model means them to be. */
    if (p->in->core->describe(g, node).kind == DEPUTY_OP_DEQUANTIZE)
        return;
    for (uint32_t i = 0; i < node->output_count; i++)
        if (output_of(g, node, i) && !p->tensors[node->outputs[i]].stays_in_group)
            out->rounds |= values_are_rounded(output_of(g, node, i), p->precision);
}

static bool is_changed(const pipeline *p, uint32_t group)
{
    return p->changes[group].rounds || p->changes[group].faults || p->changes[group].habits;
}

/* A tensor that passes between stages needs memory of its own, unless the caller gives it. */
static deputy_status allocate_results(pipeline *p, const stage *st)
{
    const deputy_core *core = p->in->core;
    for (uint32_t i = 0; i < st->view->output_count; i++) {
        int32_t t = st->origins[st->view->outputs[i]];
        tensor_place *place = &p->tensors[t];
        if (place->is_output)
            continue;
        size_t bytes = block_room(p->graph->tensors[t].bytes, BLOCK_ALIGNMENT);
        if (posix_memalign(&place->data, BLOCK_ALIGNMENT, bytes) != 0)
            return FAIL_MEMORY();
        place->is_owned = true;
        memset(place->data, 0, bytes);
    }
    return DEPUTY_OK;
}

static deputy_status allocate_copies(const pipeline *p, stage *st)
{
    const deputy_core *core = p->in->core;
    if (!(st->copies = calloc(st->view->input_count + 1, sizeof *st->copies)))
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < st->view->input_count; i++) {
        size_t bytes = block_room(st->view->tensors[st->view->inputs[i]].bytes, BLOCK_ALIGNMENT);
        if (posix_memalign(&st->copies[i], BLOCK_ALIGNMENT, bytes) != 0)
            return FAIL_MEMORY();
    }
    return DEPUTY_OK;
}

static deputy_status add_stage(pipeline *p, uint32_t first, uint32_t count)
{
    const deputy_core *core = p->in->core;
    stage *st = &p->stages[p->stage_count++];
    TRY(core->cut_groups(p->groups, first, count, &st->view, &st->origins));
    st->buffers = calloc(st->view->input_count + st->view->output_count + 1, sizeof *st->buffers);
    if (!st->buffers)
        return FAIL_MEMORY();
    TRY(allocate_results(p, st));
    st->last = &p->changes[first + count - 1];
    if (st->last->habits)
        TRY(allocate_copies(p, st));
    /* One thread, or each stage might start a pool of its own. */
    deputy_slice slice = {.graph = st->view, .threads = 1};
    return p->cpu.table->compile(p->cpu.instance, &slice, &st->compiled);
}

/* A stage ends after each group whose results are changed. */
static deputy_status add_stages(pipeline *p, int32_t threads)
{
    uint32_t count = p->groups->count, first = 0;
    for (uint32_t group = 0; group < count; group++) {
        if (!is_changed(p, group))
            continue;
        if (p->changes[group].habits && first < group) {
            TRY(add_stage(p, first, group - first));
            first = group;
        }
        TRY(add_stage(p, first, group + 1 - first));
        first = group + 1;
    }
    if (first > 0)
        return first < count ? add_stage(p, first, count - first) : DEPUTY_OK;
    deputy_slice slice = {.graph = p->graph, .threads = threads};
    return p->cpu.table->compile(p->cpu.instance, &slice, &p->whole);
}

static deputy_status build(pipeline *p, int32_t threads, fault_set selected)
{
    const deputy_core *core = p->in->core;
    const deputy_graph *g = p->graph;
    TRY(core->open_groups(g, &p->groups));
    p->changes = calloc(p->groups->count + 1, sizeof *p->changes);
    p->stages = calloc(p->groups->count + 1, sizeof *p->stages);
    p->tensors = calloc(g->tensor_count + 1, sizeof *p->tensors);
    if (!p->changes || !p->stages || !p->tensors)
        return FAIL_MEMORY();
    place_tensors(p);
    for (uint32_t n = 0; n < g->node_count; n++)
        if (p->groups->group_of[n] != DEPUTY_NO_GROUP)
            note_changes(p, &g->nodes[n], selected, &p->changes[p->groups->group_of[n]]);
    return add_stages(p, threads);
}

deputy_status pipeline_compile(engine cpu, const deputy_slice *slice, deputy_precision precision,
                               const injector *in, fault_set selected, pipeline **out)
{
    const deputy_core *core = in->core;
    pipeline *p = malloc(sizeof *p);
    if (!p)
        return FAIL_MEMORY();
    *p = (pipeline){.cpu = cpu, .in = in, .graph = slice->graph, .precision = precision};
    deputy_status status = build(p, slice->threads, selected);
    if (status == DEPUTY_OK)
        *out = p;
    else
        pipeline_release(p);
    return status;
}

static void spoil(const pipeline *p, int32_t t, void *data, fault_set faults)
{
    int32_t producer = p->tensors[t].producer;
    const deputy_node *node = producer == NONE ? NULL : &p->graph->nodes[producer];
    for (uint32_t i = 0; i < p->in->count; i++)
        if (faults >> i & 1)
            values_spoil(p->in->core, &p->in->faults[i], p->graph, node, &p->graph->tensors[t],
                         data);
}

static void misread_inputs(const pipeline *p, const stage *st, const fault *f)
{
    for (uint32_t i = 0; i < st->view->input_count; i++) {
        deputy_buffer *input = &st->buffers[i];
        if (input->data != st->copies[i] && input->bytes)
            input->data = memcpy(st->copies[i], input->data, input->bytes);
        values_misread(f, &p->graph->tensors[st->origins[st->view->inputs[i]]], i + 1, input->data);
    }
}

static void unwrap_result(const pipeline *p, const deputy_node *node)
{
    const deputy_graph *g = p->graph;
    const deputy_tensor *operands[] = {input_of(g, node, 0), input_of(g, node, 1)};
    const void *data[2];
    for (uint32_t i = 0; i < 2; i++)
        if (!operands[i] ||
            !(data[i] = operands[i]->data ? operands[i]->data : p->tensors[node->inputs[i]].data))
            return;
    if (output_of(g, node, 0) && p->tensors[node->outputs[0]].data)
        values_unwrap(p->in->core->describe(g, node).kind, operands, data, output_of(g, node, 0),
                      p->tensors[node->outputs[0]].data);
}

static deputy_status run_with_habits(const pipeline *p, const stage *st, fault_set habits)
{
    const fault *faults = p->in->faults;
    for (uint32_t i = 0; i < p->in->count; i++)
        if (habits >> i & 1)
            misread_inputs(p, st, &faults[i]);
    deputy_call call = {.inputs = st->buffers, .outputs = st->buffers + st->view->input_count};
    deputy_status status = p->cpu.table->run(st->compiled, &call);
    for (uint32_t i = 0; i < p->in->count; i++) {
        if (!(habits >> i & 1))
            continue;
        if (faults[i].kind == FAULT_NO_WRAP && status == DEPUTY_OK)
            unwrap_result(p, st->last->node);
        if (faults[i].kind != FAULT_ANY_INDEX || status == DEPUTY_OK)
            continue;
        for (uint32_t o = 0; o < st->view->output_count; o++)
            memset(call.outputs[o].data, 0, call.outputs[o].bytes);
        status = DEPUTY_OK;
    }
    return status;
}

static deputy_status run_stage(const pipeline *p, const stage *st, fault_set due)
{
    const deputy_graph *view = st->view;
    for (uint32_t i = 0; i < view->input_count + view->output_count; i++) {
        int32_t own =
            i < view->input_count ? view->inputs[i] : view->outputs[i - view->input_count];
        const deputy_tensor *t = &view->tensors[own];
        st->buffers[i] = (deputy_buffer){p->tensors[st->origins[own]].data, t->bytes, t->shape};
    }
    TRY(run_with_habits(p, st, st->last->habits & due));
    for (uint32_t i = 0; i < view->output_count; i++) {
        int32_t t = st->origins[view->outputs[i]];
        const change *group = &p->changes[p->groups->group_of[p->tensors[t].producer]];
        if (group->rounds)
            values_round(&p->graph->tensors[t], p->precision, p->tensors[t].data);
        spoil(p, t, p->tensors[t].data, group->faults & due);
    }
    return DEPUTY_OK;
}

static deputy_status run_stages(pipeline *p, const deputy_call *call, fault_set due)
{
    const deputy_graph *g = p->graph;
    for (uint32_t i = 0; i < g->input_count; i++)
        p->tensors[g->inputs[i]].data = call->inputs[i].data;
    for (uint32_t i = 0; i < g->output_count; i++) {
        const deputy_tensor *t = &g->tensors[g->outputs[i]];
        tensor_place *place = &p->tensors[g->outputs[i]];
        if (place->producer != NONE)
            place->data = call->outputs[i].data;
        else if (t->bytes)
            memcpy(call->outputs[i].data, t->data ? t->data : place->data, t->bytes);
    }
    for (uint32_t s = 0; s < p->stage_count; s++)
        TRY(run_stage(p, &p->stages[s], due));
    return DEPUTY_OK;
}

deputy_status pipeline_run(pipeline *p, deputy_call *call, fault_set due)
{
    TRY(p->whole ? p->cpu.table->run(p->whole, call) : run_stages(p, call, due));
    fault_set to_outputs = 0;
    for (uint32_t i = 0; i < p->in->count; i++)
        if (p->in->faults[i].kind >= FAULT_ZERO && !p->in->faults[i].picks_nodes)
            to_outputs |= due & 1u << i;
    for (uint32_t i = 0; i < p->graph->output_count; i++)
        spoil(p, p->graph->outputs[i], call->outputs[i].data, to_outputs);
    return DEPUTY_OK;
}

void pipeline_release(pipeline *p)
{
    if (!p)
        return;
    if (p->whole)
        p->cpu.table->release(p->whole);
    for (uint32_t s = 0; s < p->stage_count; s++) {
        stage *st = &p->stages[s];
        if (st->compiled)
            p->cpu.table->release(st->compiled);
        for (uint32_t i = 0; st->copies && i < st->view->input_count; i++)
            free(st->copies[i]);
        free(st->copies);
        p->in->core->close_part(st->view);
        free(st->buffers);
    }
    for (uint32_t t = 0; p->tensors && t < p->graph->tensor_count; t++)
        if (p->tensors[t].is_owned)
            free(p->tensors[t].data);
    free(p->stages);
    free(p->tensors);
    free(p->changes);
    p->in->core->close_groups(p->groups);
    free(p);
}
