/* A graph as the model that LiteRT is given. */
#include "litert/engine.h"
#include "litert/slice.h"

#include <stdlib.h>
#include <string.h>

bool litert_reads_only_constants(const deputy_graph *graph, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] != DEPUTY_NO_TENSOR && !graph->tensors[node->inputs[i]].data)
            return false;
    return node->input_count > 0;
}

/* A graph with room to add nodes, each with one input and one output of its own. */
typedef struct draft {
    deputy_graph graph;
    deputy_tensor *tensors;
    deputy_node *nodes;
    int32_t *outputs, *edges;
} draft;

/* LiteRT computes a node of constants once, or XNNPACK absorbs it, so an output that comes from one
 * would go unwritten. A BITCAST, which neither does away with, copies it in every run. */
static void copy_constant_outputs(const deputy_graph *given, draft *d)
{
    int32_t *edge = d->edges;
    for (uint32_t n = 0; n < given->node_count; n++) {
        const deputy_node *node = &given->nodes[n];
        if (node->output_count != 1 || !litert_reads_only_constants(given, node))
            continue;
        for (uint32_t o = 0; o < given->output_count; o++) {
            if (given->outputs[o] != node->outputs[0])
                continue;
            edge[0] = given->outputs[o];
            edge[1] = d->outputs[o] = (int32_t)d->graph.tensor_count++;
            d->tensors[edge[1]] = d->tensors[edge[0]];
            d->nodes[d->graph.node_count++] = (deputy_node){.name = "",
                                                            .op = "BITCAST",
                                                            .domain = "",
                                                            .input_count = 1,
                                                            .output_count = 1,
                                                            .inputs = edge,
                                                            .outputs = edge + 1};
            edge += 2;
        }
    }
}

static void *copy_with_room(const void *items, size_t count, size_t room, size_t size)
{
    void *copy = calloc(count + room + 1, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

deputy_status litert_write(const litert *library, const deputy_graph *given,
                           const deputy_shape *shapes, void **out_bytes, size_t *out_size)
{
    size_t room = given->output_count;
    draft d = {.graph = *given};
    d.graph.tensors = d.tensors =
        copy_with_room(given->tensors, given->tensor_count, room, sizeof *d.tensors);
    d.graph.nodes = d.nodes =
        copy_with_room(given->nodes, given->node_count, room, sizeof *d.nodes);
    d.graph.outputs = d.outputs = copy_with_room(given->outputs, room, 2 * room, sizeof *d.outputs);
    deputy_status status = DEPUTY_OK;
    if (d.tensors && d.nodes && d.outputs) {
        for (uint32_t t = 0; shapes && t < given->tensor_count; t++)
            d.tensors[t].shape = shapes[t];
        d.edges = d.outputs + room;
        copy_constant_outputs(given, &d);
        status = library->core->write_model(&d.graph, out_bytes, out_size);
    } else {
        status = litert_fail_memory(library);
    }
    free(d.tensors);
    free(d.nodes);
    free(d.outputs);
    return status;
}
