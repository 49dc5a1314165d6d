#include "rewrite/quantize/quantize.h"

#include "rewrite/equivalent/operands.h"
#include "rewrite/quantize/filters.h"
#include "rewrite/tflite/folding.h"
#include "rewrite/tflite/integer_ops.h"
#include "rewrite/tflite/signs.h"

#include <float.h>
#include <math.h>

/* With few samples, most of the error is the clipping of values that they did not show. */
#define WIDENING 1.25
#define LEAST_SPAN 1e-6

typedef struct conversion {
    const quantizer *quantizer;
    /* These are for each old tensor, and 0 stands for no new tensor. */
    int32_t *stored;  /* The tensor in int8. */
    int32_t *precise; /* The tensor in float32, if it is float16 and its node has been converted. */
    bool *has_int8_reader;
} conversion;

typedef struct span {
    double least, most;
} span;

static const quantize_scheme *scheme_of(const rewriter *r)
{
    return &((const conversion *)r->context)->quantizer->scheme;
}

static bool is_int8(const quantizer *q, const graph *g, const deputy_node *node)
{
    return node && quantizer_form(q, g, node) == FORM_INT8;
}

/* A clamp that becomes part of the op before it, so that nothing is rounded between the two. */
static bool is_absorbed(const rewriter *r, const deputy_node *node)
{
    const quantizer *q = ((const conversion *)r->context)->quantizer;
    if (!(emit_is_onnx(r) || q->scheme.has_float_results) || !is_int8(q, r->from, node) ||
        quantizer_role(r->from, node) != INT8_CLAMPS)
        return false;
    const deputy_node *before = rule_producer(r, node->inputs[0]);
    int8_role role = is_int8(q, r->from, before) ? quantizer_role(r->from, before) : INT8_NONE;
    return (role == INT8_WEIGHTED || role == INT8_JOINS) &&
           rule_sole_reader(r, node->inputs[0]) == node;
}

/* ---- Ranges --------------------------------------------------------------------------------- */

static span widened(const rewriter *r, int32_t t)
{
    const conversion *c = r->context;
    const tensor_range *seen = calibration_range(c->quantizer->calibration, rule_tensor(r, t));
    return (span){fmin(seen->least, 0) * WIDENING, fmax(seen->most, 0) * WIDENING};
}

/* What the node that is being shown can give at all. */
static span bounds_of(rewriter *r)
{
    static const span of_activations[] = {
        [DEPUTY_ACTIVATION_NONE] = {-INFINITY, INFINITY},
        [DEPUTY_ACTIVATION_RELU] = {0, INFINITY},
        [DEPUTY_ACTIVATION_RELU_N1_TO_1] = {-1, 1},
        [DEPUTY_ACTIVATION_RELU6] = {0, 6},
    };
    span own;
    if (rule_is(r->node, "HardSigmoid"))
        return (span){0, 1};
    return operand_read_clamp(r, &own.least, &own.most) ? own : of_activations[r->info.activation];
}

static deputy_tensor spanning(rewriter *r, deputy_shape shape, span s)
{
    const quantize_scheme *scheme = scheme_of(r);
    /* TFLite's integer ops are made signed, and shifted afterwards. */
    bool is_unsigned = scheme->is_unsigned && (emit_is_onnx(r) || scheme->has_float_results);
    deputy_type type = is_unsigned ? DEPUTY_UINT8 : DEPUTY_INT8;
    double peak = fmax(fmax(-s.least, s.most), LEAST_SPAN);
    if (scheme->is_symmetric)
        s = (span){peak * INT8_MIN / INT8_MAX, peak};
    return emit_spanning(r, type, shape, s.least, fmax(s.most, s.least + LEAST_SPAN));
}

/* What is joined takes the range of the whole, so that joining it only copies bytes. */
static span span_for_readers(const rewriter *r, int32_t t)
{
    const conversion *c = r->context;
    const deputy_node *reader = rule_sole_reader(r, t);
    bool is_joined = is_int8(c->quantizer, r->from, reader) &&
                     op_describe(&r->from->view, reader).kind == DEPUTY_OP_CONCAT;
    return is_joined ? span_for_readers(r, reader->outputs[0]) : widened(r, t);
}

static bool holds(const deputy_tensor *stored, const tensor_range *seen)
{
    double lowest = stored->type == DEPUTY_UINT8 ? 0 : INT8_MIN;
    double first = lowest - stored->quantization.zero_points[0];
    double scale = stored->quantization.scales[0];
    return seen->least >= (first - 1) * scale && seen->most <= (first + UINT8_MAX + 1) * scale;
}

/* Describes the int8 form of the node's result. */
static deputy_tensor describe_result(rewriter *r, int8_role role)
{
    const conversion *c = r->context;
    deputy_shape shape = emit_shape(r, r->y);
    bool keeps_steps = role == INT8_PASSES && r->info.data_count == 1 && c->stored[r->x] &&
                       (!scheme_of(r)->has_float_results || r->info.kind == DEPUTY_OP_MAX_POOL ||
                        r->info.traits & DEPUTY_OP_MOVES_DATA);
    const deputy_tensor *data = rule_tensor(r, c->stored[r->x]);
    if (keeps_steps && data->quantization.count &&
        holds(data, calibration_range(c->quantizer->calibration, rule_tensor(r, r->y))))
        return (deputy_tensor){
            .type = data->type, .shape = shape, .quantization = data->quantization};
    /* Integer kernels give these three in steps of their own. */
    if (r->info.kind == DEPUTY_OP_SIGMOID || r->info.kind == DEPUTY_OP_SOFTMAX)
        return spanning(r, shape, (span){0, 255.0 / 256});
    if (r->info.kind == DEPUTY_OP_TANH)
        return spanning(r, shape, (span){-1, 127.0 / 128});
    span s = span_for_readers(r, r->y), own = widened(r, r->y), bounds = bounds_of(r);
    if (s.least == own.least && s.most == own.most)
        s = (span){fmax(s.least, bounds.least), fmin(s.most, bounds.most)};
    return spanning(r, shape, s);
}

/* Whether rounding to this form clamps as much as the node does. */
static bool does_the_clamping(rewriter *r, const deputy_tensor *stored)
{
    span bounds;
    double scale = stored->quantization.scales[0];
    double first =
        (stored->type == DEPUTY_UINT8 ? 0 : INT8_MIN) - stored->quantization.zero_points[0];
    return operand_read_clamp(r, &bounds.least, &bounds.most) &&
           (first + 0.5) * scale >= bounds.least &&
           (first + UINT8_MAX - 0.5) * scale <= bounds.most;
}

/* ---- Operands ------------------------------------------------------------------------------- */

static int32_t in_float32(rewriter *r, int32_t t)
{
    const conversion *c = r->context;
    if (c->precise[t])
        return c->precise[t];
    return rule_tensor(r, t)->type == DEPUTY_FLOAT32
               ? t
               : emit_cast(r, t, rule_retyped(r, t, DEPUTY_FLOAT32));
}

static int32_t take_constant(rewriter *r, int32_t t, bool is_divisor)
{
    double *values = rule_values(r, t);
    span s = {0, 0};
    for (size_t i = 0; values && i < tensor_value_count(rule_tensor(r, t)); i++) {
        values[i] = fmin(fmax(is_divisor ? 1 / values[i] : values[i], -FLT_MAX / 4), FLT_MAX / 4);
        s = (span){fmin(s.least, values[i]), fmax(s.most, values[i])};
    }
    return emit_dequantize(r, rule_constant(r, spanning(r, emit_shape(r, t), s), values));
}

/* Each reader gets a conversion of its own, since an engine takes one into each op. */
static int32_t take_operand(rewriter *r, int32_t t)
{
    conversion *c = r->context;
    int32_t constant = quantizer_float_constant(r->from, t);
    if (constant != DEPUTY_NO_TENSOR)
        return take_constant(r, constant, r->info.kind == DEPUTY_OP_DIV);
    if (!c->stored[t]) {
        int32_t real = in_float32(r, t);
        int32_t stored = rule_add_tensor(r, spanning(r, emit_shape(r, t), span_for_readers(r, t)));
        c->stored[t] = emit_quantize(r, real, stored);
    }
    return emit_dequantize(r, c->stored[t]);
}

/* A float that only says how the op works, such as a bound or what to pad with. */
static int32_t take_setting(rewriter *r, int32_t t)
{
    const deputy_tensor *setting = rule_tensor(r, t);
    if (setting->type != DEPUTY_FLOAT16)
        return t;
    deputy_tensor wide = {.type = DEPUTY_FLOAT32, .shape = setting->shape};
    return setting->data ? rule_constant(r, wide, rule_values(r, t)) : in_float32(r, t);
}

static float step_of_data(rewriter *r)
{
    const conversion *c = r->context;
    deputy_tensor data = c->stored[r->x] ? *rule_tensor(r, c->stored[r->x])
                                         : spanning(r, SCALAR, span_for_readers(r, r->x));
    return data.quantization.count ? data.quantization.scales[0] : 1;
}

/* Nothing is emitted unless it returns true. */
static bool take_filter(rewriter *r, int8_form form, int32_t *inputs, uint32_t *count)
{
    const conversion *c = r->context;
    int8_filter f = filters_quantize(r, c->quantizer, form == FORM_INT8 ? step_of_data(r) : 0);
    if (f.weights == DEPUTY_NO_TENSOR)
        return false;
    inputs[r->info.weights] = emit_dequantize(r, f.weights);
    inputs[r->info.data] = form == FORM_INT8 ? take_operand(r, r->x) : in_float32(r, r->x);
    uint32_t at = r->info.bias == DEPUTY_NO_INPUT ? 2 : (uint32_t)r->info.bias;
    if (f.bias != DEPUTY_NO_TENSOR) {
        inputs[at] = emit_dequantize(r, f.bias);
        *count = *count > at ? *count : at + 1;
    }
    return true;
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

static int32_t emit_again(rewriter *r, tensor_list inputs, int32_t y)
{
    deputy_node node = *r->node;
    if (r->info.kind == DEPUTY_OP_DIV) /* No integer kernel divides. */
        node.op = emit_is_onnx(r) ? "Mul" : "MUL";
    return rule_op_like(r, &node, inputs, y, NO_ATTRIBUTES);
}

/* The old tensor keeps its type, for any reader that is still in float. */
static bool give_result(rewriter *r, int32_t real)
{
    conversion *c = r->context;
    if (rule_tensor(r, r->y)->type != DEPUTY_FLOAT32)
        emit_cast(r, c->precise[r->y] = real, r->y);
    return true;
}

static int32_t room_for_result(rewriter *r)
{
    return rule_tensor(r, r->y)->type == DEPUTY_FLOAT32 ? r->y
                                                        : rule_retyped(r, r->y, DEPUTY_FLOAT32);
}

static bool emit_rounded(rewriter *r, int8_role role, tensor_list inputs)
{
    conversion *c = r->context;
    deputy_tensor result = describe_result(r, role);
    bool is_idle =
        result.quantization.count && is_absorbed(r, r->node) && does_the_clamping(r, &result);
    int32_t real =
        is_idle ? inputs.items[0] : emit_again(r, inputs, rule_retyped(r, r->y, DEPUTY_FLOAT32));
    c->stored[r->y] = emit_quantize(r, real, rule_add_tensor(r, result));
    return give_result(r, emit_dequantize_into(r, c->stored[r->y], room_for_result(r)));
}

static bool convert_node(rewriter *r)
{
    conversion *c = r->context;
    int8_form form = quantizer_form(c->quantizer, r->from, r->node);
    uint32_t count = r->node->input_count;
    int32_t *inputs = form ? POOL_NEW(&r->scratch, int32_t, count + 1) : NULL;
    if (!inputs || r->scratch.failed)
        return false;
    int8_role role = quantizer_role(r->from, r->node);
    for (uint32_t i = 0; i < count; i++) {
        int32_t t = r->node->inputs[i];
        inputs[i] = role == INT8_WEIGHTED                        ? t
                    : !quantizer_is_operand(r->from, r->node, i) ? take_setting(r, t)
                    : is_absorbed(r, r->node)                    ? in_float32(r, t)
                                                                 : take_operand(r, t);
    }
    if (role == INT8_WEIGHTED && !take_filter(r, form, inputs, &count))
        return false;
    bool is_rounded = form == FORM_INT8 && !is_absorbed(r, rule_sole_reader(r, r->y)) &&
                      (!scheme_of(r)->has_float_results || c->has_int8_reader[r->y]);
    tensor_list list = {inputs, count};
    return is_rounded ? emit_rounded(r, role, list)
                      : give_result(r, emit_again(r, list, room_for_result(r)));
}

static deputy_status quantize(graph *from, void *context, graph_builder *out)
{
    pool scratch = {0};
    uint32_t count = from->view.tensor_count;
    conversion c = {context, POOL_NEW(&scratch, int32_t, count), POOL_NEW(&scratch, int32_t, count),
                    POOL_NEW(&scratch, bool, count)};
    for (const deputy_node *node = from->nodes;
         !scratch.failed && node < from->nodes + from->view.node_count; node++)
        for (uint32_t i = 0; i < node->input_count; i++)
            if (quantizer_is_operand(from, node, i) && is_int8(c.quantizer, from, node))
                c.has_int8_reader[node->inputs[i]] = true;
    deputy_status status = scratch.failed ? fail_memory() : rule_apply(from, convert_node, &c, out);
    pool_free(&scratch);
    return status;
}

const rewrite_pass quantize_pass = {"quantisation", 1, false, quantize};

deputy_status quantize_variant(variant *v, const quantizer *q)
{
    bool is_tflite = v->graph->view.format == DEPUTY_TFLITE;
    if (is_tflite)
        TRY(variant_apply(v, &folded_epilogues_pass, NULL));
    const graph *before = v->graph;
    TRY(variant_apply(v, &quantize_pass, (void *)q));
    if (!is_tflite || v->graph == before || q->scheme.has_float_results)
        return DEPUTY_OK;
    TRY(variant_apply(v, &integer_ops_pass, NULL));
    return q->scheme.is_unsigned ? variant_apply(v, &unsigned_activations_pass, NULL) : DEPUTY_OK;
}
