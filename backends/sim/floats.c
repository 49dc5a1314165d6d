#include "floats.h"

static bool is_float(const deputy_tensor *t)
{
    return t && (t->type == DEPUTY_FLOAT32 || t->type == DEPUTY_FLOAT16 ||
                 t->type == DEPUTY_BFLOAT16 || t->type == DEPUTY_FLOAT64);
}

static const deputy_node *producer_of(const deputy_graph *g, const deputy_node *reader,
                                      const deputy_tensor *t)
{
    for (const deputy_node *node = reader; node-- > g->nodes;)
        for (uint32_t i = 0; i < node->output_count; i++)
            if (output_of(g, node, i) == t)
                return node;
    return NULL;
}

static bool reads_only_constants(const deputy_graph *g, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const deputy_tensor *t = input_of(g, node, i);
        const deputy_node *producer = t && !t->data ? producer_of(g, node, t) : NULL;
        if (t && !t->data && !(producer && reads_only_constants(g, producer)))
            return false;
    }
    return true;
}

/* A compiler folds these into the range of the integers that come next. */
static bool is_clamp(const subject *s, const deputy_node *node)
{
    deputy_op_kind kind = s->core->describe(s->graph, node).kind;
    return kind == DEPUTY_OP_RELU || kind == DEPUTY_OP_CLIP;
}

static bool is_quantized_next(const subject *s, const deputy_node *producer, const deputy_tensor *t)
{
    const deputy_graph *g = s->graph;
    for (const deputy_node *node = producer + 1; node < g->nodes + g->node_count; node++)
        if (input_of(g, node, 0) == t &&
            (node->flags & DEPUTY_NODE_JOINS_PRODUCER ||
             (is_clamp(s, node) && is_quantized_next(s, node, output_of(g, node, 0)))))
            return true;
    return false;
}

bool floats_are_computed(const subject *s)
{
    const deputy_graph *g = s->graph;
    const deputy_node *node = s->node;
    if (s->info.kind == DEPUTY_OP_QUANTIZE || s->info.kind == DEPUTY_OP_DEQUANTIZE ||
        s->info.traits & DEPUTY_OP_READS_SHAPE || reads_only_constants(g, node))
        return false;
    for (uint32_t i = 0; i < node->output_count; i++)
        if (is_float(output_of(g, node, i)) && !is_quantized_next(s, node, output_of(g, node, i)))
            return true;
    for (uint32_t i = 0; i < node->input_count && !is_clamp(s, node); i++) {
        const deputy_tensor *t = input_of(g, node, i);
        /* Other constants, such as a clip's bounds, are only parameters. */
        if (!is_float(t) || (t->data && (int32_t)i != s->info.weights))
            continue;
        const deputy_node *producer = producer_of(g, node, t);
        if (!producer ||
            !(producer->flags & DEPUTY_NODE_JOINS_CONSUMER || reads_only_constants(g, producer)))
            return true;
    }
    return false;
}
