#include "check/arithmetic.h"

#include "format/op_info.h"

#define LEAST_WEIGHTS 16 /* A smaller constant is a setting, such as a zero point. */

arithmetic arithmetic_of_type(const deputy_tensor *tensor)
{
    if (type_is_float(tensor->type))
        return type_bits(tensor->type) < 32 ? ARITHMETIC_NARROW : ARITHMETIC_FLOAT32;
    return tensor->quantization.count ? ARITHMETIC_QUANTIZED : ARITHMETIC_FLOAT32;
}

static bool is_narrow_constant(const graph *g, int32_t t)
{
    while (t != DEPUTY_NO_TENSOR && g->producer[t] != NO_NODE && g->constant[g->producer[t]] &&
           g->nodes[g->producer[t]].input_count)
        t = g->nodes[g->producer[t]].inputs[0];
    const deputy_tensor *tensor = t == DEPUTY_NO_TENSOR ? NULL : &g->tensors[t];
    return tensor && tensor->data && !type_is_float(tensor->type) && tensor->type != DEPUTY_BOOL &&
           type_bits(tensor->type) <= 8 && shape_elements(&tensor->shape) >= LEAST_WEIGHTS;
}

/* An engine may quantise an op's floats on the fly to match its integer weights. */
static bool computes_in_integers(const graph *g, const deputy_node *node)
{
    deputy_op_info info = op_describe(&g->view, node);
    if (info.kind == DEPUTY_OP_DEQUANTIZE)
        return false;
    if (info.kind == DEPUTY_OP_QUANTIZE || info.traits & DEPUTY_OP_TAKES_SCALES)
        return true;
    bool has_weights = false;
    for (uint32_t i = 0; i < node->input_count; i++)
        has_weights |= is_narrow_constant(g, node->inputs[i]);
    return has_weights && !(info.traits & (DEPUTY_OP_MOVES_DATA | DEPUTY_OP_ELEMENTWISE));
}

static arithmetic coarser(arithmetic a, arithmetic b)
{
    return a > b ? a : b;
}

arithmetic *arithmetic_trace(const graph *g, const arithmetic *of_targets, pool *memory)
{
    arithmetic *of = POOL_NEW(memory, arithmetic, g->view.tensor_count);
    for (uint32_t n = 0; of && n < g->view.node_count; n++) {
        const deputy_node *node = &g->nodes[n];
        if (g->constant[n] || op_describe(&g->view, node).traits & DEPUTY_OP_READS_SHAPE)
            continue;
        arithmetic worst = of_targets ? of_targets[n] : ARITHMETIC_FLOAT32;
        if (computes_in_integers(g, node))
            worst = coarser(worst, ARITHMETIC_QUANTIZED);
        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != DEPUTY_NO_TENSOR)
                worst = coarser(worst, of[node->inputs[i]]);
        for (uint32_t i = 0; i < node->output_count; i++)
            if (node->outputs[i] != DEPUTY_NO_TENSOR)
                of[node->outputs[i]] =
                    coarser(worst, arithmetic_of_type(&g->tensors[node->outputs[i]]));
    }
    return of;
}
