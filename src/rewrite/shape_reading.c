#include "rewrite/shape_reading.h"

#include "graph/builder.h"
#include "rewrite/rule.h"

deputy_status shape_reading_graph(graph *probe, graph **out)
{
    graph_builder b;
    TRY(graph_builder_open(&b, probe));
    b.keeps_positions = true;
    for (int32_t n = 0; n < (int32_t)probe->view.node_count; n++)
        graph_builder_keep_node(&b, &probe->nodes[n], n);
    deputy_tensor dimensions = {.type = DEPUTY_INT64, .shape = {1, {DEPUTY_OPEN}}};
    deputy_node node = {
        .op = "Shape", .version = rule_opset_of(probe, ""), .input_count = 1, .output_count = 1};
    /* ONNX Runtime works towards the last node first. In this order it reads each tensor's shape as
     * soon as it has the tensor, and can then free that. */
    for (uint32_t o = probe->view.output_count; o-- > 0;) {
        b.graph->outputs[o] = graph_builder_add_tensor(&b, &dimensions);
        node.inputs = &probe->outputs[o];
        node.outputs = &b.graph->outputs[o];
        graph_builder_add_node(&b, &node, NULL, 0);
    }
    return graph_builder_finish(&b, out, NULL);
}
