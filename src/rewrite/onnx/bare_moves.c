#include "rewrite/onnx/bare_moves.h"

#include "rewrite/emit.h"

/* Whether each of its results is one of the 8-bit values of its first input. */
static bool is_bare_move(const rewriter *r, const deputy_node *node)
{
    if (!node)
        return false;
    deputy_op_info info = op_describe(&r->from->view, node);
    const deputy_tensor *x = rule_tensor(r, rule_input(node, 0));
    bool picks = info.kind == DEPUTY_OP_MAX_POOL || info.kind == DEPUTY_OP_REDUCE_MAX ||
                 (info.traits & DEPUTY_OP_MOVES_DATA && info.traits & DEPUTY_OP_KEEPS_SCALE &&
                  info.kind != DEPUTY_OP_PAD);
    for (uint32_t o = 0; o < node->output_count; o++)
        picks &= rule_tensor(r, node->outputs[o])->type == x->type;
    return picks && info.data == 0 && info.data_count == 1 && !x->data &&
           (x->type == DEPUTY_UINT8 || x->type == DEPUTY_INT8);
}

static bool has_scale(const rewriter *r, int32_t t)
{
    const deputy_quantization *q = &rule_tensor(r, t)->quantization;
    return q->count == 1 && q->scales[0] > 0;
}

/* The nearest tensor whose scale the node's values have, or DEPUTY_NO_TENSOR. */
static int32_t find_scale(const rewriter *r)
{
    int32_t t = r->x;
    while (!has_scale(r, t) && is_bare_move(r, rule_producer(r, t)))
        t = rule_producer(r, t)->inputs[0];
    for (uint32_t o = 0; !has_scale(r, t) && o < r->node->output_count; o++)
        t = r->node->outputs[o];
    return has_scale(r, t) ? t : DEPUTY_NO_TENSOR;
}

static bool move_between_conversions(rewriter *r)
{
    int32_t scaled = is_bare_move(r, r->node) ? find_scale(r) : DEPUTY_NO_TENSOR;
    if (scaled == DEPUTY_NO_TENSOR)
        return false;
    deputy_node made = *r->node;
    int32_t *inputs = pool_copy(&r->scratch, made.inputs, made.input_count * sizeof *inputs);
    int32_t *floats = POOL_NEW(&r->scratch, int32_t, made.output_count);
    if (!inputs || !floats)
        return false;
    inputs[0] = emit_conversion(r, r->x, rule_retyped(r, r->x, DEPUTY_FLOAT32), scaled);
    for (uint32_t o = 0; o < made.output_count; o++)
        floats[o] = rule_retyped(r, made.outputs[o], DEPUTY_FLOAT32);
    made.inputs = inputs;
    made.outputs = floats;
    rule_add_node(r, &made);
    for (uint32_t o = 0; o < made.output_count; o++)
        emit_conversion(r, floats[o], r->node->outputs[o], scaled);
    return true;
}

RULE_PASS(scaled_moves_pass, "moves between conversions", 1, move_between_conversions);
