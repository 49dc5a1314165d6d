#include "tune/problem.h"

#include "base/text.h"
#include "files/marking.h"
#include "graph/range.h"

#include <stdlib.h>
#include <string.h>

#define IMAGE_RANK 4

int problem_pricing_backend(const tuning_problem *p, int target_number)
{
    return target_number == CPU ? target_cpu_pricer(p->table)
                                : p->table->targets[target_number].backend;
}

deputy_timing problem_timing(const tuning_problem *p, int target_number)
{
    return p->table->backends[problem_pricing_backend(p, target_number)].capabilities.timing;
}

deputy_timing problem_plan_timing(const tuning_problem *p, const plan *of)
{
    deputy_timing weakest = DEPUTY_TIMING_MEASURED;
    for (uint32_t s = 0; s < of->slice_count; s++)
        if (problem_timing(p, of->slices[s].target) > weakest)
            weakest = problem_timing(p, of->slices[s].target);
    return weakest;
}

figure_source problem_source(deputy_timing timing)
{
    return timing == DEPUTY_TIMING_MEASURED    ? SOURCE_MEASURED
           : timing == DEPUTY_TIMING_ESTIMATED ? SOURCE_ESTIMATED
                                               : SOURCE_SIMULATED;
}

double problem_nominal_ns(const tuning_problem *p, uint32_t g)
{
    const group *about = &p->gs->groups[g];
    return 200 + (double)about->macs / 30 +
           (double)(about->activation_bytes + about->weight_bytes) / 8;
}

uint32_t problem_leader(const tuning_problem *p, uint32_t g)
{
    return (uint32_t)p->gs->graph->node_origin[p->gs->groups[g].nodes[0]];
}

const char *problem_group_name(const tuning_problem *p, uint32_t g, char out[GROUP_NAME_SIZE])
{
    const deputy_node *node = group_node(p->gs, g);
    const char *label = node_label(&p->gs->graph->view, node);
    int length = (int)strnlen(label, 40);
    while (length && (label[length] & 0xC0) == 0x80) /* Not within a UTF-8 character. */
        length--;
    return text_format(out, GROUP_NAME_SIZE, "node %d (%s \"%.*s%s\")", node->index, node->op,
                       length, label, label[length] ? "..." : "");
}

bool problem_group_has_op(const tuning_problem *p, uint32_t g, const char *op)
{
    return strcmp(group_node(p->gs, g)->op, op) == 0;
}

bool problem_takes_samples(const tuning_problem *p)
{
    const graph *g = p->gs->graph;
    /* An input that decides a shape has data, and a file could not be trusted to keep it. */
    for (uint32_t i = 0; i < g->view.input_count; i++)
        if (g->tensors[g->inputs[i]].data)
            return false;
    return p->options->samples && p->takes_model_inputs;
}

typedef struct sieve {
    const char *truth;
    sample_visitor *visit;
    void *user;
} sieve;

static bool visit_unless_mask(void *user, const char *name, const deputy_buffer *inputs)
{
    const sieve *s = user;
    return marking_is_mask(s->truth, name) || s->visit(s->user, name, inputs);
}

deputy_status problem_read_folder(const options *o, const deputy_tensor *inputs, uint32_t count,
                                  sample_visitor *visit, void *user)
{
    return samples_read(o->samples, inputs, count, (pixel_scale){o->mean, o->std},
                        visit_unless_mask, &(sieve){o->truth, visit, user});
}

deputy_status problem_read_samples(const tuning_problem *p, sample_visitor *visit, void *user)
{
    const graph *g = p->gs->graph;
    deputy_tensor *inputs = calloc(g->view.input_count + 1, sizeof *inputs);
    if (!inputs)
        return fail_memory();
    for (uint32_t i = 0; i < g->view.input_count; i++) {
        inputs[i] = g->tensors[g->inputs[i]];
        if (inputs[i].shape.rank < IMAGE_RANK) /* A picture is resized, and a text is not. */
            inputs[i].shape = tensor_open_shape(&inputs[i]);
    }
    deputy_status status =
        problem_read_folder(p->options, inputs, g->view.input_count, visit, user);
    free(inputs);
    return status;
}

deputy_status problem_slice(const tuning_problem *p, const int32_t *groups, uint32_t count,
                            graph **out)
{
    const deputy_graph *view = &p->gs->graph->view;
    return grouping_slice(p->gs, groups, count, view->outputs, view->output_count, out);
}

plan *problem_stand_in(const tuning_problem *p, const plan *like,
                       bool (*runs)(const tuning_problem *, int))
{
    plan *copy = plan_create(like->group_count);
    bool is_same = true;
    for (uint32_t s = 0; copy && s < like->slice_count; s++) {
        const plan_slice *slice = &like->slices[s];
        int on = runs(p, slice->target) ? slice->target : CPU;
        for (uint32_t i = 0; i < slice->count; i++)
            plan_append(copy, like->order[slice->first + i], on, i == 0);
        is_same &= on == slice->target;
    }
    for (uint32_t s = 0; copy && is_same && s < like->slice_count; s++)
        copy->slices[s].joins_stage = like->slices[s].joins_stage;
    return copy;
}
