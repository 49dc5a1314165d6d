#include "backend/views.h"

#include "format/op_info.h"
#include "graph/builder.h"
#include "graph/groups.h"

#include <stdlib.h>

/* A graph of our own, which borrows all that the view's tensors and nodes point to. */
static deputy_status adopt(const deputy_graph *view, graph **out)
{
    TRY(graph_create(view->format, view->tensor_count, view->node_count, view->input_count,
                     view->output_count, out));
    graph *g = *out;
    for (uint32_t t = 0; t < view->tensor_count; t++)
        g->tensors[t] = view->tensors[t];
    for (uint32_t n = 0; n < view->node_count; n++)
        g->nodes[n] = view->nodes[n];
    for (uint32_t i = 0; i < view->input_count; i++)
        g->inputs[i] = view->inputs[i];
    for (uint32_t i = 0; i < view->output_count; i++)
        g->outputs[i] = view->outputs[i];
    return graph_finish(g);
}

static deputy_status check_range(const char *what, uint32_t total, uint32_t first, uint32_t count)
{
    if (count == 0 || first > total || count > total - first)
        return fail(DEPUTY_INVALID, "a graph of %u %s has no %u %s from position %u", total, what,
                    count, what, first);
    return DEPUTY_OK;
}

deputy_status views_open_part(const deputy_graph *view, uint32_t first, uint32_t count,
                              const deputy_graph **out_part)
{
    *out_part = NULL;
    TRY(check_range("nodes", view->node_count, first, count));
    deputy_graph without_inputs = *view; /* A part finds its own, so the view need not list any. */
    without_inputs.input_count = 0;
    graph *whole = NULL;
    graph *part = NULL;
    deputy_status status = adopt(&without_inputs, &whole);
    if (status == DEPUTY_OK)
        status = graph_extract_range(whole, first, count, &part);
    graph_release(whole);
    *out_part = part ? &part->view : NULL;
    return status;
}

void views_close_part(const deputy_graph *part)
{
    graph_release((graph *)part);
}

/* ---- Groups --------------------------------------------------------------------------------- */

typedef struct open_groups {
    deputy_groups view; /* First, so that the view leads back here. */
    grouping *grouping;
    int32_t *numbers; /* 0, 1, 2 and so on, so that any range of groups is a list. */
} open_groups;

static deputy_status fill_groups(open_groups *groups, graph *whole)
{
    TRY(grouping_create(whole, &groups->grouping));
    grouping *gs = groups->grouping;
    int32_t *group_of = POOL_NEW(&gs->pool, int32_t, whole->view.node_count);
    groups->numbers = POOL_NEW(&gs->pool, int32_t, gs->count);
    if (gs->pool.failed)
        return fail_memory();
    for (uint32_t n = 0; n < whole->view.node_count; n++)
        group_of[n] = DEPUTY_NO_GROUP;
    for (int32_t g = 0; g < (int32_t)gs->count; g++) {
        groups->numbers[g] = g;
        for (uint32_t k = 0; k < gs->groups[g].own_count; k++)
            group_of[gs->groups[g].nodes[k]] = g;
    }
    groups->view = (deputy_groups){gs->count, group_of};
    return DEPUTY_OK;
}

deputy_status views_open_groups(const deputy_graph *view, const deputy_groups **out_groups)
{
    *out_groups = NULL;
    open_groups *groups = calloc(1, sizeof *groups);
    if (!groups)
        return fail_memory();
    graph *whole = NULL;
    deputy_status status = adopt(view, &whole);
    if (status == DEPUTY_OK)
        status = fill_groups(groups, whole);
    graph_release(whole);
    if (status == DEPUTY_OK)
        *out_groups = &groups->view;
    else
        views_close_groups(&groups->view);
    return status;
}

deputy_status views_cut_groups(const deputy_groups *groups, uint32_t first, uint32_t count,
                               const deputy_graph **out_part, const int32_t **out_origins)
{
    *out_part = NULL;
    TRY(check_range("groups", groups->count, first, count));
    const open_groups *own = (const open_groups *)groups;
    const deputy_graph *whole = &own->grouping->graph->view;
    graph *part = NULL;
    TRY(grouping_slice(own->grouping, own->numbers + first, count, whole->outputs,
                       whole->output_count, &part));
    *out_part = &part->view;
    *out_origins = part->tensor_origin;
    return DEPUTY_OK;
}

void views_close_groups(const deputy_groups *groups)
{
    open_groups *own = (open_groups *)groups;
    if (own)
        grouping_destroy(own->grouping);
    free(own);
}

/* ---- Building ------------------------------------------------------------------------------- */

struct deputy_builder {
    graph_builder inner;
};

deputy_status views_open_builder(const deputy_graph *view, deputy_builder **out_builder)
{
    *out_builder = NULL;
    deputy_builder *builder = malloc(sizeof *builder);
    if (!builder)
        return fail_memory();
    graph *from = NULL;
    deputy_status status = adopt(view, &from);
    if (status == DEPUTY_OK)
        status = graph_builder_open(&builder->inner, from);
    graph_release(from);
    if (status == DEPUTY_OK)
        *out_builder = builder;
    else
        free(builder);
    return status;
}

int32_t views_add_tensor(deputy_builder *builder, const deputy_tensor *tensor)
{
    return graph_builder_add_tensor(&builder->inner, tensor);
}

void views_add_node(deputy_builder *builder, const deputy_node *node)
{
    graph_builder_add_node(&builder->inner, node, NULL, 0);
}

deputy_status views_finish_builder(deputy_builder *builder, const deputy_graph **out_graph)
{
    graph *made = NULL;
    deputy_status status = graph_builder_finish(&builder->inner, &made, NULL);
    free(builder);
    if (made)
        op_annotate_all(made);
    *out_graph = made ? &made->view : NULL;
    return status;
}
