#include "rewrite/emit.h"

#include <math.h>

#define CONVERSIONS_OPSET 10
#define CHANNEL_SCALES_OPSET 13

static bool is_kind(const rewriter *r, const deputy_node *node, deputy_op_kind kind)
{
    return node && op_describe(&r->from->view, node).kind == kind;
}

static bool has_one_scale(const rewriter *r, int32_t t)
{
    return rule_tensor(r, t)->quantization.count == 1;
}

static int32_t before_dequantizing(const rewriter *r, int32_t t)
{
    const deputy_node *producer = rule_producer(r, t);
    int32_t stored = rule_input(producer, 0);
    return is_kind(r, producer, DEPUTY_OP_DEQUANTIZE) && rule_tensor(r, stored)->quantization.count
               ? stored
               : t;
}

/* The QuantizeLinear after an op whose data is all dequantised, or NULL. */
static const deputy_node *closing_quantize(const rewriter *r, const deputy_node *op)
{
    if (!op || op->output_count != 1 || rule_tensor(r, op->outputs[0])->type != DEPUTY_FLOAT32)
        return NULL;
    const deputy_node *reader = rule_sole_reader(r, op->outputs[0]);
    if (!is_kind(r, reader, DEPUTY_OP_QUANTIZE) || !has_one_scale(r, reader->outputs[0]))
        return NULL;
    deputy_op_info info = op_describe(&r->from->view, op);
    for (int32_t i = 0; i < info.data_count; i++) {
        int32_t t = rule_input(op, info.data + i * info.data_step);
        if (before_dequantizing(r, t) == t || !has_one_scale(r, before_dequantizing(r, t)))
            return NULL;
    }
    return info.data_count ? reader : NULL;
}

static bool is_unwrapped(const rewriter *r)
{
    return r->node->output_count && r->y != r->node->outputs[0];
}

bool emit_as_quantized(rewriter *r, rewrite_rule *rule)
{
    if (!emit_is_onnx(r))
        return rule(r);
    if (closing_quantize(r, r->node))
        return false;
    const deputy_node *shown = r->node, *op = rule_producer(r, r->x);
    if (closing_quantize(r, op) != shown)
        return rule(r);
    r->node = op;
    r->info = op_describe(&r->from->view, op);
    r->x = emit_operand(r, r->info.data);
    bool has_changed = rule(r);
    r->node = shown;
    return has_changed;
}

int32_t emit_operand(const rewriter *r, int32_t i)
{
    int32_t t = rule_input(r->node, i);
    return is_unwrapped(r) ? before_dequantizing(r, t) : t;
}

int32_t emit_stored(const rewriter *r, int32_t t)
{
    const deputy_node *producer = rule_producer(r, t);
    const deputy_tensor *source = rule_tensor(r, rule_input(producer, 0));
    bool converts = is_kind(r, producer, DEPUTY_OP_DEQUANTIZE) &&
                    (source->quantization.count || type_is_float(source->type));
    int32_t stored = converts ? rule_input(producer, 0) : t;
    return rule_tensor(r, stored)->data ? stored : DEPUTY_NO_TENSOR;
}

/* An opset that is too old for the op gets ONNX Runtime's own, which other engines know too. */
int32_t emit_conversion(rewriter *r, int32_t from, int32_t to, int32_t quantized)
{
    deputy_tensor about = *rule_tensor(r, quantized);
    bool quantizes = rule_tensor(r, to)->type == about.type;
    const char *op = quantizes ? "QuantizeLinear" : "DequantizeLinear";
    deputy_quantization q = about.quantization;
    deputy_shape shape = q.count > 1 ? SHAPE(q.count) : SCALAR;
    double *points = POOL_NEW(&r->scratch, double, q.count);
    for (uint32_t i = 0; points && i < q.count; i++)
        points[i] = q.zero_points[i];
    int32_t scale = rule_add_tensor(
        r, (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = shape, .data = q.scales});
    int32_t point = rule_constant(r, (deputy_tensor){.type = about.type, .shape = shape}, points);
    if (r->opset < (q.count > 1 ? CHANNEL_SCALES_OPSET : CONVERSIONS_OPSET))
        op = quantizes ? "com.microsoft:QuantizeLinear" : "com.microsoft:DequantizeLinear";
    return rule_op(r, op, TENSORS(from, scale, point), to,
                   q.count > 1 ? ATTRIBUTES(INT_ATTRIBUTE("axis", q.axis)) : NO_ATTRIBUTES);
}

int32_t emit_quantize(rewriter *r, int32_t x, int32_t stored)
{
    return emit_is_onnx(r) ? emit_conversion(r, x, stored, stored)
                           : rule_op(r, "QUANTIZE", TENSORS(x), stored, NO_ATTRIBUTES);
}

int32_t emit_dequantize_into(rewriter *r, int32_t stored, int32_t y)
{
    return emit_is_onnx(r) ? emit_conversion(r, stored, y, stored)
                           : rule_op(r, "DEQUANTIZE", TENSORS(stored), y, NO_ATTRIBUTES);
}

int32_t emit_dequantize(rewriter *r, int32_t stored)
{
    if (!rule_tensor(r, stored)->quantization.count)
        return stored;
    return emit_dequantize_into(r, stored, rule_retyped(r, stored, DEPUTY_FLOAT32));
}

/* With no `op`, it is the node's own. */
static int32_t emit(rewriter *r, const char *op, tensor_list inputs, int32_t output,
                    attribute_list attributes)
{
    int32_t made = output;
    if (is_unwrapped(r)) {
        int32_t *floats = POOL_NEW(&r->scratch, int32_t, inputs.count);
        for (uint32_t i = 0; floats && i < inputs.count; i++)
            floats[i] = emit_dequantize(r, inputs.items[i]);
        inputs.items = floats ? floats : inputs.items;
        made = rule_retyped(r, output, DEPUTY_FLOAT32);
    }
    if (op)
        rule_op(r, op, inputs, made, attributes);
    else
        rule_op_like(r, r->node, inputs, made, attributes);
    return made == output ? output : emit_quantize(r, made, output);
}

int32_t emit_op(rewriter *r, const char *op, tensor_list inputs, int32_t output,
                attribute_list attributes)
{
    return emit(r, op, inputs, output, attributes);
}

int32_t emit_like(rewriter *r, tensor_list inputs, int32_t output, attribute_list changes)
{
    return emit(r, NULL, inputs, output, changes);
}

bool emit_is_quantized(const rewriter *r, int32_t t)
{
    return has_one_scale(r, t) && (!emit_is_onnx(r) || is_unwrapped(r));
}

deputy_tensor emit_spanning(rewriter *r, deputy_type type, deputy_shape shape, double least,
                            double most)
{
    deputy_tensor tensor = {.type = type, .shape = shape};
    float *scale = POOL_NEW(&r->scratch, float, 1);
    int32_t *zero_point = POOL_NEW(&r->scratch, int32_t, 1);
    if (type_is_float(type) || !scale || !zero_point)
        return tensor;
    double below = fmax(-least, 0), span = below + fmax(most, 0);
    *scale = span > 0 ? (float)(span / UINT8_MAX) : 1;
    *zero_point = (type == DEPUTY_INT8 ? INT8_MIN : 0) + (int32_t)nearbyint(below / *scale);
    tensor.quantization = (deputy_quantization){1, 0, scale, zero_point};
    return tensor;
}

int32_t emit_requantize(rewriter *r, int32_t x, int32_t like)
{
    const deputy_tensor *from = rule_tensor(r, x), *to = rule_tensor(r, like);
    const deputy_quantization *a = &from->quantization, *b = &to->quantization;
    if (!emit_is_quantized(r, x) || !emit_is_quantized(r, like) ||
        (from->type == to->type && a->scales[0] == b->scales[0] &&
         a->zero_points[0] == b->zero_points[0]))
        return x;
    int32_t y = rule_like(r, like, from->shape);
    return emit_quantize(r, emit_is_onnx(r) ? emit_dequantize(r, x) : x, y);
}
