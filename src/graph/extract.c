/* Graphs made from other graphs. The work grows with the part, not with its parent. */
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

/* Positions in the parent: gathered in any order, then sorted and made distinct. */
typedef struct set {
    int32_t *items;
    size_t count, room;
    bool failed;
} set;

static void set_add(set *s, int32_t item)
{
    if (s->count == s->room) {
        size_t room = 2 * s->room + 64;
        int32_t *items = realloc(s->items, room * sizeof *items);
        if (!items) {
            s->failed = true;
            return;
        }
        s->items = items;
        s->room = room;
    }
    s->items[s->count++] = item;
}

static int compare_positions(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static void set_settle(set *s)
{
    if (s->count == 0)
        return;
    qsort(s->items, s->count, sizeof *s->items, compare_positions);
    size_t kept = 1;
    for (size_t i = 1; i < s->count; i++)
        if (s->items[i] != s->items[kept - 1])
            s->items[kept++] = s->items[i];
    s->count = kept;
}

/* The item's place among the first `settled` items, or -1. */
static int32_t set_find(const set *s, size_t settled, int32_t item)
{
    const int32_t *found =
        settled ? bsearch(&item, s->items, settled, sizeof item, compare_positions) : NULL;
    return found ? (int32_t)(found - s->items) : -1;
}

static void gather_nodes(const graph *parent, const graph_part *part, set *nodes)
{
    for (size_t i = 0; i < part->node_count; i++)
        set_add(nodes, part->nodes[i]);
    /* Each round copies in one more level of producers. */
    for (size_t settled = 0; settled < nodes->count && !nodes->failed;) {
        set_settle(nodes);
        settled = nodes->count;
        for (size_t n = 0; part->copied && n < settled; n++) {
            const deputy_node *node = &parent->nodes[nodes->items[n]];
            for (uint32_t i = 0; i < node->input_count; i++) {
                int32_t t = node->inputs[i];
                int32_t from = t == DEPUTY_NO_TENSOR ? NO_NODE : parent->producer[t];
                if (from != NO_NODE && part->copied[from] && set_find(nodes, settled, from) < 0)
                    set_add(nodes, from);
            }
        }
    }
}

static void add_tensors(set *tensors, const int32_t *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] != DEPUTY_NO_TENSOR)
            set_add(tensors, list[i]);
}

static const int32_t *renumber(graph *g, const set *tensors, const int32_t *list, size_t count)
{
    int32_t *result = POOL_NEW(&g->pool, int32_t, count);
    for (size_t i = 0; result && i < count; i++)
        result[i] = set_find(tensors, tensors->count, list[i]);
    return result;
}

static void inherit_declared(graph *g, const set *tensors)
{
    if (!g->parent->declared)
        return;
    int32_t *positions = POOL_NEW(&g->pool, int32_t, tensors->count);
    for (size_t t = 0; positions && t < tensors->count; t++)
        positions[t] = graph_declared_position(g->parent, tensors->items[t]);
    g->declared = g->parent->declared;
    g->declared_tensor = positions;
    g->usual_values = g->parent->usual_values;
}

static deputy_status fill_part(graph *g, const graph_part *part, const set *nodes,
                               const set *tensors)
{
    const graph *parent = g->parent;
    g->node_origin = pool_copy(&g->pool, nodes->items, nodes->count * sizeof(int32_t));
    g->tensor_origin = pool_copy(&g->pool, tensors->items, tensors->count * sizeof(int32_t));
    inherit_declared(g, tensors);
    g->view.input_count = 0;
    for (size_t t = 0; t < tensors->count; t++) {
        g->tensors[t] = parent->tensors[tensors->items[t]];
        int32_t from = parent->producer[tensors->items[t]];
        if (!g->tensors[t].data && set_find(nodes, nodes->count, from) < 0)
            g->inputs[g->view.input_count++] = (int32_t)t;
    }
    for (size_t n = 0; n < nodes->count; n++) {
        deputy_node *node = &g->nodes[n];
        *node = parent->nodes[nodes->items[n]];
        node->inputs = renumber(g, tensors, node->inputs, node->input_count);
        node->outputs = renumber(g, tensors, node->outputs, node->output_count);
    }
    for (size_t i = 0; i < part->output_count; i++)
        g->outputs[i] = set_find(tensors, tensors->count, part->outputs[i]);
    return graph_finish(g);
}

deputy_status graph_extract(graph *parent, const graph_part *part, graph **out)
{
    *out = NULL;
    set nodes = {0};
    set tensors = {0};
    gather_nodes(parent, part, &nodes);
    for (size_t n = 0; n < nodes.count; n++) {
        const deputy_node *node = &parent->nodes[nodes.items[n]];
        add_tensors(&tensors, node->inputs, node->input_count);
        add_tensors(&tensors, node->outputs, node->output_count);
    }
    add_tensors(&tensors, part->outputs, part->output_count);
    set_settle(&tensors);

    graph *g = NULL;
    deputy_status status = nodes.failed || tensors.failed
                               ? fail_memory()
                               : graph_create(parent->view.format, tensors.count, nodes.count,
                                              tensors.count, part->output_count, &g);
    if (status == DEPUTY_OK) {
        g->parent = graph_retain(parent);
        status = fill_part(g, part, &nodes, &tensors);
    }
    free(nodes.items);
    free(tensors.items);
    if (status == DEPUTY_OK)
        *out = g;
    else
        graph_release(g);
    return status;
}

enum { READ_INSIDE = 1, READ_OUTSIDE = 2 };

deputy_status graph_extract_range(graph *parent, uint32_t first, uint32_t count, graph **out)
{
    *out = NULL;
    const deputy_graph *view = &parent->view;
    uint8_t *read = calloc(view->tensor_count + 1, 1);
    if (!read)
        return fail_memory();
    for (uint32_t i = 0; i < view->output_count; i++)
        read[view->outputs[i]] |= READ_OUTSIDE;
    for (uint32_t n = first; n < view->node_count; n++)
        for (uint32_t i = 0; i < view->nodes[n].input_count; i++)
            if (view->nodes[n].inputs[i] != DEPUTY_NO_TENSOR)
                read[view->nodes[n].inputs[i]] |= n < first + count ? READ_INSIDE : READ_OUTSIDE;
    set nodes = {0};
    set outputs = {0};
    for (uint32_t n = first; n < first + count; n++) {
        set_add(&nodes, (int32_t)n);
        for (uint32_t i = 0; i < view->nodes[n].output_count; i++) {
            int32_t t = view->nodes[n].outputs[i];
            if (t != DEPUTY_NO_TENSOR && read[t] != READ_INSIDE)
                set_add(&outputs, t);
        }
    }
    graph_part part = {nodes.items, nodes.count, outputs.items, outputs.count, parent->constant};
    deputy_status status =
        nodes.failed || outputs.failed ? fail_memory() : graph_extract(parent, &part, out);
    free(read);
    free(nodes.items);
    free(outputs.items);
    return status;
}

deputy_status graph_extract_unrefused(graph *parent, const char *const *refusals, graph **out)
{
    *out = NULL;
    const deputy_graph *view = &parent->view;
    set nodes = {0};
    set outputs = {0};
    add_tensors(&outputs, view->outputs, view->output_count);
    for (uint32_t n = 0; n < view->node_count; n++) {
        if (refusals[n])
            add_tensors(&outputs, view->nodes[n].inputs, view->nodes[n].input_count);
        else
            set_add(&nodes, (int32_t)n);
    }
    set_settle(&outputs);
    graph_part part = {.nodes = nodes.items, .node_count = nodes.count, .outputs = outputs.items};
    for (size_t i = 0; i < outputs.count; i++) {
        int32_t from = parent->producer[outputs.items[i]];
        if (from != NO_NODE && !refusals[from])
            outputs.items[part.output_count++] = outputs.items[i];
    }
    deputy_status status = nodes.failed || outputs.failed ? fail_memory() : DEPUTY_OK;
    if (status == DEPUTY_OK && part.output_count)
        status = graph_extract(parent, &part, out);
    free(nodes.items);
    free(outputs.items);
    return status;
}

deputy_status graph_copy(graph *parent, size_t extra_outputs, graph **out)
{
    const deputy_graph *view = &parent->view;
    TRY(graph_create(view->format, view->tensor_count, view->node_count, view->input_count,
                     view->output_count + extra_outputs, out));
    graph *g = *out;
    g->parent = graph_retain(parent);
    g->declared = parent->declared;
    g->declared_tensor = parent->declared_tensor;
    g->usual_values = parent->usual_values;
    g->view.output_count = view->output_count;
    memcpy(g->tensors, view->tensors, view->tensor_count * sizeof *g->tensors);
    memcpy(g->nodes, view->nodes, view->node_count * sizeof *g->nodes);
    memcpy(g->inputs, view->inputs, view->input_count * sizeof *g->inputs);
    memcpy(g->outputs, view->outputs, view->output_count * sizeof *g->outputs);
    return DEPUTY_OK;
}
