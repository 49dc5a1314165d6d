#include "rewrite/translate/closer_forms.h"

#include "rewrite/emit.h"

#define LEAST_SPAN 1e-30 /* For a row of zeros. */

static int32_t shifted(rewriter *r, double *values, deputy_shape shape)
{
    for (size_t i = 0; values && i < shape_elements(&shape); i++)
        values[i] -= INT8_MIN;
    return rule_constant(r, (deputy_tensor){.type = DEPUTY_UINT8, .shape = shape}, values);
}

static bool make_unsigned(rewriter *r)
{
    int32_t scale = rule_input(r->node, 1), zero_point = rule_input(r->node, 2);
    deputy_tensor stored = *rule_tensor(r, r->x);
    if (!rule_is(r->node, "DequantizeLinear") || !stored.data || stored.type != DEPUTY_INT8 ||
        !rule_tensor(r, zero_point)->data)
        return false;
    stored.quantization = (deputy_quantization){0};
    int32_t weights = shifted(r, rule_read(r, &stored), stored.shape);
    zero_point = shifted(r, rule_values(r, zero_point), emit_shape(r, zero_point));
    rule_op_like(r, r->node, TENSORS(weights, scale, zero_point), r->y, NO_ATTRIBUTES);
    return true;
}

RULE_PASS(unsigned_weights_pass, "unsigned weights", 1, make_unsigned);

static bool rescale_in_float(rewriter *r)
{
    const deputy_quantization *from = &rule_tensor(r, r->x)->quantization;
    const deputy_quantization *to = &rule_tensor(r, r->y)->quantization;
    if (!rule_is(r->node, "QUANTIZE") || from->count != 1 || to->count != 1 ||
        from->scales[0] == to->scales[0])
        return false;
    int32_t real = rule_op(r, "DEQUANTIZE", TENSORS(r->x), rule_retyped(r, r->x, DEPUTY_FLOAT32),
                           NO_ATTRIBUTES);
    rule_op(r, "QUANTIZE", TENSORS(real), r->y, NO_ATTRIBUTES);
    return true;
}

RULE_PASS(rescaling_in_float_pass, "changes of scale in float", 1, rescale_in_float);

/* The steps are counted from zero, so the zero point makes no difference. */
static int32_t round_rows(rewriter *r, int32_t rows)
{
    int32_t zero = rule_scalar(r, DEPUTY_FLOAT32, 0);
    int32_t most = emit_reduce(r, DEPUTY_OP_REDUCE_MAX, rows, 1U << 1, rows);
    int32_t least = emit_reduce(r, DEPUTY_OP_REDUCE_MIN, rows, 1U << 1, rows);
    most = emit_binary(r, "MAXIMUM", most, zero);
    int32_t span = emit_sub(r, most, emit_binary(r, "MINIMUM", least, zero));
    span = emit_binary(r, "MAXIMUM", span, rule_scalar(r, DEPUTY_FLOAT32, LEAST_SPAN));
    int32_t factor = emit_binary(r, "DIV", rule_scalar(r, DEPUTY_FLOAT32, UINT8_MAX), span);
    return emit_binary(r, "DIV", emit_unary(r, "ROUND", emit_mul(r, rows, factor)), factor);
}

static bool round_inputs(rewriter *r)
{
    deputy_op_kind kind = r->info.kind;
    deputy_tensor x = *rule_tensor(r, r->x);
    deputy_tensor weights = *rule_tensor(r, rule_input(r->node, r->info.weights));
    if ((kind != DEPUTY_OP_DENSE && kind != DEPUTY_OP_CONV && kind != DEPUTY_OP_DEPTHWISE_CONV) ||
        x.type != DEPUTY_FLOAT32 || weights.type != DEPUTY_INT8 || !x.bytes || !weights.bytes)
        return false;
    int64_t count = (int64_t)shape_elements(&x.shape);
    int64_t length =
        kind == DEPUTY_OP_DENSE ? tensor_length(&weights, -1) : count / x.shape.dims[0];
    int32_t rounded = round_rows(r, emit_reshape(r, r->x, SHAPE(count / length, length)));
    rounded = emit_reshape(r, rounded, x.shape);
    rule_op_like(
        r, r->node,
        TENSORS(rounded, rule_input(r->node, r->info.weights), rule_input(r->node, r->info.bias)),
        r->y, NO_ATTRIBUTES);
    return true;
}

RULE_PASS(rounded_inputs_pass, "inputs rounded as LiteRT does", 1, round_inputs);
