#include "neural/model.h"

#include "neural/ops.h"

/* The operands of those of the tensors that are not constant, each once. */
static deputy_status list_ports(nn_builder *b, const int32_t *tensors, uint32_t *count,
                                uint32_t **out)
{
    uint32_t listed = 0;
    *out = builder_allocate(b, *count * sizeof **out);
    if (!*out)
        return DEPUTY_NO_MEMORY;
    for (uint32_t i = 0; i < *count; i++) {
        int32_t t = tensors[i];
        bool is_port = t >= 0 && !b->graph->tensors[t].data && !b->slots[t].packed;
        for (uint32_t k = 0; is_port && k < i; k++)
            is_port = tensors[k] != t;
        if (is_port)
            TRY(builder_tensor(b, t, &(*out)[listed++]));
    }
    *count = listed;
    return DEPUTY_OK;
}

static deputy_status finish(nn_builder *b, int mode, const int32_t *inputs, uint32_t input_count,
                            const int32_t *outputs, uint32_t output_count)
{
    uint32_t *in = NULL, *out = NULL, wanted = output_count;
    TRY(list_ports(b, inputs, &input_count, &in));
    TRY(list_ports(b, outputs, &output_count, &out));
    if (input_count == 0 || output_count != wanted)
        return REFUSE(b, NULL, "the API has no use for a result that is constant");
    TRY(NN_CALL(b->neural, identify, b->model, input_count, in, output_count, out));
    TRY(NN_CALL(b->neural, allow_float16, b->model, mode == MODE_RELAXED));
    return NN_CALL(b->neural, model_finish, b->model);
}

deputy_status model_make_slice(nn_builder *b, int mode)
{
    const deputy_graph *g = b->graph;
    TRY(builder_begin(b));
    for (const deputy_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        if (!builder_packed_source(b, node))
            TRY(ops_add_node(b, node));
    return finish(b, mode, g->inputs, g->input_count, g->outputs, g->output_count);
}

static void forget(nn_builder *b, const int32_t *tensors, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (tensors[i] >= 0)
            b->slots[tensors[i]].operand = 0;
}

deputy_status model_make_node(nn_builder *b, const deputy_node *node, int mode)
{
    TRY(builder_begin(b));
    if (builder_packed_source(b, node))
        return DEPUTY_OK;
    forget(b, node->inputs, node->input_count);
    forget(b, node->outputs, node->output_count);
    TRY(ops_add_node(b, node));
    return finish(b, mode, node->inputs, node->input_count, node->outputs, node->output_count);
}
