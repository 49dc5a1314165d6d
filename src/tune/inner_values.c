#include "tune/inner_values.h"

#include "journal/log.h"

#include <stdlib.h>

#define ALIGNMENT 16

typedef struct held_tensor {
    uint32_t read_until, wanted_until; /* 1 + the last group that does so, or 0. */
    uint32_t input;                    /* 1 + its place among the region's inputs, or 0. */
    char *values;                      /* Each sample's, one after another. */
} held_tensor;

static const grouping *grouping_of(const inner_values *v)
{
    return v->trials->problem->gs;
}

static size_t stride_of(const inner_values *v, int32_t tensor)
{
    return (grouping_of(v)->graph->tensors[tensor].bytes / ALIGNMENT + 1) * ALIGNMENT;
}

deputy_status inner_values_open(inner_values *v)
{
    const grouping *gs = grouping_of(v);
    const deputy_graph *view = &gs->graph->view;
    if (!(v->tensors = calloc(view->tensor_count, sizeof *v->tensors)))
        return fail_memory();
    for (uint32_t i = 0; i < view->input_count; i++)
        v->tensors[view->inputs[i]].input = 1 + i;
    for (uint32_t g = 0; g < gs->count; g++)
        for (uint32_t i = 0; i < gs->groups[g].input_count; i++)
            v->tensors[gs->groups[g].inputs[i]].read_until = 1 + g;
    return DEPUTY_OK;
}

static void free_what_is_done(inner_values *v, uint32_t first)
{
    for (uint32_t t = 0; t < grouping_of(v)->graph->view.tensor_count; t++) {
        held_tensor *held = &v->tensors[t];
        if (held->read_until <= first && held->wanted_until <= first) {
            free(held->values);
            held->values = NULL;
        }
    }
}

void inner_values_close(inner_values *v)
{
    if (v->tensors)
        free_what_is_done(v, UINT32_MAX);
    free(v->tensors);
}

void inner_values_want(inner_values *v, int32_t tensor, uint32_t g)
{
    if (v->tensors[tensor].wanted_until <= g)
        v->tensors[tensor].wanted_until = 1 + g;
}

const void *inner_values_get(const inner_values *v, int32_t tensor, uint32_t sample_number)
{
    const held_tensor *held = &v->tensors[tensor];
    return held->input ? v->inputs[sample_number]->buffers[held->input - 1].data
                       : held->values + sample_number * stride_of(v, tensor);
}

static int target_of(const inner_values *v, uint32_t g)
{
    return v->chosen[g] ? v->target : CPU;
}

/* A tensor whose shape is open has no known size, so it cannot wait between two stretches. */
static uint32_t end_of_stretch(const inner_values *v, uint32_t end)
{
    const grouping *gs = grouping_of(v);
    uint32_t g = v->done, least = g + 1;
    for (; g < least || (g < end && target_of(v, g) == target_of(v, v->done)); g++) {
        for (uint32_t i = 0; i < gs->groups[g].output_count; i++) {
            int32_t t = gs->groups[g].outputs[i];
            if (shape_is_open(&gs->graph->tensors[t].shape) && v->tensors[t].read_until > least)
                least = v->tensors[t].read_until;
        }
    }
    return g;
}

static deputy_status cut_stretch(const inner_values *v, uint32_t end, pool *memory, graph **out)
{
    const grouping *gs = grouping_of(v);
    int32_t *groups = POOL_NEW(memory, int32_t, end - v->done);
    int32_t *wanted = POOL_NEW(memory, int32_t, gs->graph->view.tensor_count);
    if (memory->failed)
        return fail_memory();
    uint32_t wanted_count = 0;
    for (uint32_t g = v->done; g < end; g++) {
        groups[g - v->done] = (int32_t)g;
        for (uint32_t i = 0; i < gs->groups[g].output_count; i++)
            if (v->tensors[gs->groups[g].outputs[i]].wanted_until)
                wanted[wanted_count++] = gs->groups[g].outputs[i];
    }
    return grouping_slice(gs, groups, end - v->done, wanted, wanted_count, out);
}

static deputy_status run_stretch(inner_values *v, graph *slice, pool *memory)
{
    const deputy_graph *view = &slice->view;
    const void **inputs = POOL_NEW(memory, const void *, v->count * view->input_count);
    void **outputs = POOL_NEW(memory, void *, v->count * view->output_count);
    if (memory->failed)
        return fail_memory();
    for (uint32_t i = 0; i < view->output_count; i++) {
        int32_t t = slice->tensor_origin[view->outputs[i]];
        if (!(v->tensors[t].values = malloc(v->count * stride_of(v, t))))
            return fail_memory();
        for (uint32_t k = 0; k < v->count; k++)
            outputs[k * view->output_count + i] = v->tensors[t].values + k * stride_of(v, t);
    }
    for (uint32_t i = 0; i < view->input_count; i++)
        for (uint32_t k = 0; k < v->count; k++)
            inputs[k * view->input_count + i] =
                inner_values_get(v, slice->tensor_origin[view->inputs[i]], k);
    trial_fault f;
    TRY(trials_run_alone(v->trials,
                         &(lone_run){target_of(v, v->done), slice, v->count, inputs, outputs}, &f));
    v->has_stopped = f.rejection;
    if (v->has_stopped)
        log_line(DEPUTY_LOG_DEBUG, "no inner tensors are known from group %u on: %s", v->done,
                 f.text);
    return DEPUTY_OK;
}

deputy_status inner_values_advance(inner_values *v, uint32_t first, uint32_t end)
{
    free_what_is_done(v, first);
    while (v->done < end && !v->has_stopped) {
        uint32_t stretch_end = end_of_stretch(v, end);
        pool memory = {0};
        graph *slice = NULL;
        deputy_status status = cut_stretch(v, stretch_end, &memory, &slice);
        if (status == DEPUTY_OK)
            status = run_stretch(v, slice, &memory);
        graph_release(slice);
        pool_free(&memory);
        TRY(status);
        v->done = stretch_end;
    }
    return DEPUTY_OK;
}
