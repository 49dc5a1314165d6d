#include "lone.h"

#include <private/macros.h>

#include <string.h>

#define OPSET 13      /* For the Reshape beside a contributed op. */
#define MOST_INPUTS 3 /* The data, a scale and a zero point. */

static void add_reshape(const deputy_core *core, deputy_builder *b, const deputy_node *beside,
                        const deputy_shape *shape, int32_t from, int32_t to)
{
    deputy_tensor dims = {.type = DEPUTY_INT64,
                          .shape = {1, {shape->rank}},
                          .data = shape->dims,
                          .bytes = (size_t)shape->rank * sizeof *shape->dims};
    const int32_t inputs[] = {from, core->add_tensor(b, &dims)};
    core->add_node(b, &(deputy_node){.op = "Reshape",
                                     .version = beside->domain[0] ? OPSET : beside->version,
                                     .input_count = COUNT_OF(inputs),
                                     .output_count = 1,
                                     .inputs = inputs,
                                     .outputs = &to});
}

/* The Reshape goes on the float side, between the graph's own tensor and a new twin of it. */
static deputy_status accompany(const deputy_core *core, const deputy_graph *graph, bool quantizes,
                               const deputy_graph **out)
{
    deputy_builder *b = NULL;
    TRY(core->open_builder(graph, &b));
    deputy_node node = graph->nodes[0];
    int32_t outer = quantizes ? node.inputs[0] : node.outputs[0];
    const deputy_tensor *like = &graph->tensors[outer];
    int32_t twin = core->add_tensor(b, &(deputy_tensor){.type = like->type, .shape = like->shape});
    if (quantizes) {
        int32_t inputs[MOST_INPUTS];
        memcpy(inputs, node.inputs, node.input_count * sizeof *inputs);
        inputs[0] = twin;
        node.inputs = inputs;
        add_reshape(core, b, &node, &like->shape, outer, twin);
        core->add_node(b, &node);
    } else {
        node.outputs = &twin;
        core->add_node(b, &node);
        add_reshape(core, b, &node, &like->shape, twin, outer);
    }
    return core->finish_builder(b, out);
}

deputy_status lone_write_model(const deputy_core *core, const deputy_graph *graph, void **out_model,
                               size_t *out_bytes)
{
    bool is_lone = graph->node_count == 1 && graph->nodes->input_count <= MOST_INPUTS;
    deputy_op_kind kind = is_lone ? core->describe(graph, graph->nodes).kind : DEPUTY_OP_OTHER;
    if (kind != DEPUTY_OP_QUANTIZE && kind != DEPUTY_OP_DEQUANTIZE)
        return core->write_model(graph, out_model, out_bytes);
    const deputy_graph *accompanied = NULL;
    TRY(accompany(core, graph, kind == DEPUTY_OP_QUANTIZE, &accompanied));
    deputy_status status = core->write_model(accompanied, out_model, out_bytes);
    core->close_part(accompanied);
    return status;
}
