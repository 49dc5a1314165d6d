#include "neural/model.h"

#include <stdio.h>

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
    return b->driver->family->finish(b, mode, in, input_count, out, output_count);
}

deputy_status model_make_slice(nn_builder *b, int mode)
{
    const deputy_graph *g = b->graph;
    TRY(builder_begin(b));
    for (const deputy_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        if (!builder_packed_source(b, node))
            TRY(b->driver->family->add_node(b, node));
    return finish(b, mode, g->inputs, g->input_count, g->outputs, g->output_count);
}

static void forget(nn_builder *b, const int32_t *tensors, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (tensors[i] >= 0)
            b->slots[tensors[i]].operand = 0;
}

/* A node that only unpacks a constant needs no operation, and then gets no finished model. */
static deputy_status make_node(nn_builder *b, const deputy_node *node, int mode)
{
    TRY(builder_begin(b));
    if (builder_packed_source(b, node))
        return DEPUTY_OK;
    forget(b, node->inputs, node->input_count);
    forget(b, node->outputs, node->output_count);
    TRY(b->driver->family->add_node(b, node));
    return finish(b, mode, node->inputs, node->input_count, node->outputs, node->output_count);
}

/* Each node is a model of its own, so one that the library finds invalid spoils no other. */
static deputy_status judge(nn_builder *b, const deputy_node *node, int mode, deputy_verdict *out)
{
    deputy_status status = make_node(b, node, mode);
    bool is_taken = true;
    if (status == DEPUTY_OK && b->operation_count)
        status = b->driver->family->ask_devices(b, mode, &is_taken);
    if (status == DEPUTY_OK && !is_taken)
        status = REFUSE(b, NULL, "the driver of %s does not take it, and gives no reason",
                        b->driver->device_names);
    if (status == DEPUTY_OK)
        out->support = DEPUTY_SUPPORT_YES;
    if (status != DEPUTY_UNSUPPORTED && status != DEPUTY_FAILED)
        return status;
    out->support = b->parameter ? DEPUTY_SUPPORT_PARTLY : DEPUTY_SUPPORT_NO;
    snprintf(out->parameter, sizeof out->parameter, "%s", b->parameter ? b->parameter : "");
    snprintf(out->reason, sizeof out->reason, "%s", b->driver->core->message());
    return DEPUTY_OK;
}

deputy_status model_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    nn_builder b;
    deputy_status status = builder_open(backend, slice->graph, &b);
    for (uint32_t i = 0; status == DEPUTY_OK && i < slice->graph->node_count; i++)
        status = judge(&b, &slice->graph->nodes[i], slice->mode, &out[i]);
    builder_close(&b);
    return status;
}
