#include "graph/builder.h"

#include <string.h>

/* Gives `items`, or a larger copy of it that has room for `wanted`, or NULL once the pool has
 * failed. The arrays live in the graph's pool, so that finishing moves nothing. */
static void *with_room(pool *p, void *items, size_t size, size_t wanted, size_t *room)
{
    if (p->failed || wanted <= *room)
        return p->failed ? NULL : items;
    void *larger = pool_array(p, 2 * wanted, size);
    if (larger && *room)
        memcpy(larger, items, *room * size);
    *room = 2 * wanted;
    return larger;
}

deputy_status graph_builder_open(graph_builder *b, graph *from)
{
    *b =
        (graph_builder){.tensor_room = from->view.tensor_count, .node_room = from->view.node_count};
    TRY(graph_copy(from, 0, &b->graph));
    b->graph->view.node_count = 0;
    b->graph->declared = NULL;
    b->graph->declared_tensor = NULL;
    b->graph->usual_values = NULL;
    b->starts = POOL_NEW(&b->graph->pool, uint32_t, b->start_room = b->node_room + 1);
    b->origins = POOL_NEW(&b->graph->pool, int32_t, b->origin_room = b->node_room + 1);
    return DEPUTY_OK;
}

static const char *copy_text(pool *p, const char *text)
{
    return pool_text(p, text ? text : "");
}

deputy_quantization graph_builder_copy_scales(pool *p, deputy_quantization q)
{
    if (q.count) {
        q.scales = pool_copy(p, q.scales, q.count * sizeof *q.scales);
        q.zero_points = pool_copy(p, q.zero_points, q.count * sizeof *q.zero_points);
    }
    return q;
}

int32_t graph_builder_add_tensor(graph_builder *b, const deputy_tensor *tensor)
{
    graph *g = b->graph;
    deputy_tensor own = *tensor;
    own.name = copy_text(&g->pool, own.name);
    if (own.data)
        own.data = pool_copy(&g->pool, own.data, own.bytes);
    own.quantization = graph_builder_copy_scales(&g->pool, own.quantization);
    deputy_tensor *tensors =
        with_room(&g->pool, g->tensors, sizeof own, g->view.tensor_count + 1, &b->tensor_room);
    if (!tensors)
        return DEPUTY_NO_TENSOR;
    g->view.tensors = g->tensors = tensors;
    tensors[g->view.tensor_count] = own;
    return (int32_t)g->view.tensor_count++;
}

static void append_node(graph_builder *b, deputy_node node, const int32_t *origins, uint32_t count)
{
    graph *g = b->graph;
    pool *p = &g->pool;
    uint32_t n = g->view.node_count;
    deputy_node *nodes = with_room(p, g->nodes, sizeof node, n + 1, &b->node_room);
    b->starts = with_room(p, b->starts, sizeof *b->starts, n + 2, &b->start_room);
    if (!nodes || !b->starts)
        return;
    uint32_t start = b->starts[n];
    b->origins = with_room(p, b->origins, sizeof *origins, start + count, &b->origin_room);
    if (!b->origins)
        return;
    for (uint32_t i = 0; i < count; i++)
        b->origins[start + i] = origins[i];
    b->starts[n + 1] = start + count;
    g->view.nodes = g->nodes = nodes;
    nodes[g->view.node_count++] = node;
}

static const deputy_attribute *copy_attributes(pool *p, const deputy_node *node)
{
    deputy_attribute *copies = POOL_NEW(p, deputy_attribute, node->attribute_count);
    for (uint32_t i = 0; copies && i < node->attribute_count; i++) {
        const deputy_attribute *a = &node->attributes[i];
        size_t bytes = attribute_bytes(a);
        void *values = pool_array(p, bytes + 1, 1); /* One more, for the NUL after a text. */
        if (values && bytes)
            memcpy(values, a->values, bytes);
        copies[i] = (deputy_attribute){copy_text(p, a->name), a->kind, a->count, values};
    }
    return copies;
}

deputy_node graph_builder_copy_node(pool *p, const deputy_node *node)
{
    deputy_node own = *node;
    own.name = copy_text(p, own.name);
    own.op = copy_text(p, own.op);
    own.domain = copy_text(p, own.domain);
    own.inputs = pool_copy(p, own.inputs, own.input_count * sizeof *own.inputs);
    own.outputs = pool_copy(p, own.outputs, own.output_count * sizeof *own.outputs);
    own.attributes = copy_attributes(p, &own);
    return own;
}

void graph_builder_add_node(graph_builder *b, const deputy_node *node, const int32_t *origins,
                            uint32_t origin_count)
{
    append_node(b, graph_builder_copy_node(&b->graph->pool, node), origins, origin_count);
}

void graph_builder_keep_node(graph_builder *b, const deputy_node *node, int32_t origin)
{
    append_node(b, *node, &origin, origin != NO_NODE);
}

static void mark_used(bool *used, const int32_t *list, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (list[i] != DEPUTY_NO_TENSOR)
            used[list[i]] = true;
}

static int32_t *renumbered(pool *p, const int32_t *moved_to, const int32_t *list, uint32_t count)
{
    int32_t *result = POOL_NEW(p, int32_t, count);
    for (uint32_t i = 0; result && i < count; i++)
        result[i] = list[i] == DEPUTY_NO_TENSOR ? DEPUTY_NO_TENSOR : moved_to[list[i]];
    return result;
}

/* A model file would still hold such a tensor, and an engine would look for its value. */
static deputy_status drop_unused_tensors(graph *g)
{
    deputy_graph *view = &g->view;
    pool *p = &g->pool;
    bool *used = POOL_NEW(p, bool, view->tensor_count);
    int32_t *moved_to = POOL_NEW(p, int32_t, view->tensor_count);
    if (!used || !moved_to)
        return fail_memory();
    mark_used(used, g->inputs, view->input_count);
    mark_used(used, g->outputs, view->output_count);
    for (const deputy_node *node = g->nodes; node < g->nodes + view->node_count; node++) {
        mark_used(used, node->inputs, node->input_count);
        mark_used(used, node->outputs, node->output_count);
    }
    uint32_t kept = 0;
    for (uint32_t t = 0; t < view->tensor_count; t++) {
        moved_to[t] = (int32_t)kept;
        if (used[t])
            g->tensors[kept++] = g->tensors[t];
    }
    if (kept == view->tensor_count)
        return DEPUTY_OK;
    view->tensor_count = kept;
    view->inputs = g->inputs = renumbered(p, moved_to, g->inputs, view->input_count);
    view->outputs = g->outputs = renumbered(p, moved_to, g->outputs, view->output_count);
    for (deputy_node *node = g->nodes; node < g->nodes + view->node_count; node++) {
        node->inputs = renumbered(p, moved_to, node->inputs, node->input_count);
        node->outputs = renumbered(p, moved_to, node->outputs, node->output_count);
    }
    return graph_finish(g);
}

static deputy_status finish(graph_builder *b)
{
    graph *g = b->graph;
    if (g->view.node_count > MAX_NODES)
        return fail(DEPUTY_UNSUPPORTED, "%u nodes: the limit is %d", g->view.node_count, MAX_NODES);
    g->producer = POOL_NEW(&g->pool, int32_t, g->view.tensor_count);
    g->constant = POOL_NEW(&g->pool, bool, g->view.node_count);
    TRY(graph_finish(g));
    return b->keeps_positions ? DEPUTY_OK : drop_unused_tensors(g);
}

deputy_status graph_builder_finish(graph_builder *b, graph **out, node_map *out_map)
{
    deputy_status status = finish(b);
    *out = status == DEPUTY_OK ? graph_retain(b->graph) : NULL;
    if (*out && out_map)
        *out_map = (node_map){b->starts, b->origins};
    graph_builder_discard(b);
    return status;
}

void graph_builder_discard(graph_builder *b)
{
    graph_release(b->graph);
    *b = (graph_builder){0};
}
