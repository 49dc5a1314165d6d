#include "rewrite/open_shapes.h"

static bool fits(const deputy_shape *declared, const deputy_shape *actual)
{
    for (int32_t i = 0; i < declared->rank; i++)
        if (i >= actual->rank || (declared->dims[i] >= 0 && declared->dims[i] != actual->dims[i]))
            return false;
    return declared->rank == actual->rank;
}

static const deputy_tensor *as_declared(const graph *slice, uint32_t t)
{
    return &slice->declared->tensors[graph_declared_position(slice, (int32_t)t)];
}

static bool can_open(const graph *slice)
{
    bool any_open = false;
    for (uint32_t t = 0; slice->declared && t < slice->view.tensor_count; t++) {
        const deputy_tensor *declared = as_declared(slice, t);
        if (declared->data != slice->tensors[t].data ||
            !fits(&declared->shape, &slice->tensors[t].shape))
            return false;
        any_open |= shape_is_open(&declared->shape);
    }
    return any_open;
}

static deputy_status open_shapes(graph *slice, void *context, graph_builder *out)
{
    (void)context;
    if (!can_open(slice))
        return DEPUTY_OK;
    TRY(graph_builder_open(out, slice));
    out->keeps_positions = true;
    for (uint32_t t = 0; t < slice->view.tensor_count; t++)
        out->graph->tensors[t] = *as_declared(slice, t);
    for (uint32_t n = 0; n < slice->view.node_count; n++)
        graph_builder_keep_node(out, &slice->nodes[n], (int32_t)n);
    return DEPUTY_OK;
}

const rewrite_pass open_shapes_pass = {"open shapes", 1, true, open_shapes};

static bool is_listed(const int32_t *list, uint32_t count, int32_t t)
{
    while (count && list[count - 1] != t)
        count--;
    return count;
}

static bool are_all_listed(const graph *slice, const int32_t *own, const int32_t *list,
                           uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!is_listed(list, count, graph_declared_position(slice, own[i])))
            return false;
    return true;
}

static bool is_whole_open_region(const graph *slice)
{
    const graph *region = slice->declared;
    const deputy_graph *own = &slice->view;
    bool any_open = false;
    for (uint32_t i = 0; region && i < region->view.input_count; i++)
        any_open |= shape_is_open(&region->tensors[region->inputs[i]].shape);
    return any_open && own->input_count == region->view.input_count &&
           own->output_count == region->view.output_count &&
           are_all_listed(slice, own->inputs, region->inputs, own->input_count) &&
           are_all_listed(slice, own->outputs, region->outputs, own->output_count);
}

/* For each of the region's nodes, the slice's own, or NO_NODE for one that shaping has folded. */
static const int32_t *match_nodes(const graph *slice, pool *p)
{
    const graph *region = slice->declared;
    int32_t *matches = POOL_NEW(p, int32_t, region->view.node_count);
    for (uint32_t n = 0; matches && n < region->view.node_count; n++)
        matches[n] = NO_NODE;
    for (uint32_t t = 0; matches && t < slice->view.tensor_count; t++)
        if (slice->producer[t] != NO_NODE)
            matches[region->producer[graph_declared_position(slice, (int32_t)t)]] =
                slice->producer[t];
    return matches;
}

static deputy_status open_region(graph *slice, void *context, graph_builder *out)
{
    (void)context;
    if (!is_whole_open_region(slice))
        return DEPUTY_OK;
    graph *region = slice->declared;
    TRY(graph_builder_open(out, region));
    out->keeps_positions = true;
    for (uint32_t i = 0; i < slice->view.input_count; i++)
        out->graph->inputs[i] = graph_declared_position(slice, slice->inputs[i]);
    for (uint32_t i = 0; i < slice->view.output_count; i++)
        out->graph->outputs[i] = graph_declared_position(slice, slice->outputs[i]);
    const int32_t *matches = match_nodes(slice, &out->graph->pool);
    if (!matches)
        return fail_memory();
    for (uint32_t n = 0; n < region->view.node_count; n++)
        graph_builder_keep_node(out, &region->nodes[n], matches[n]);
    return DEPUTY_OK;
}

const rewrite_pass open_region_pass = {"open region", 1, true, open_region};
