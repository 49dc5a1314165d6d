#include "rewrite/quantize/filters.h"

#include "rewrite/emit.h"

#include <math.h>
#include <stdlib.h>

#define LARGEST_WEIGHT 127
#define LARGEST_NARROW_WEIGHT 63
#define LARGEST_BIAS 0x1p30
/* Kernels refuse a channel whose scale is too far below the others'. */
#define LEAST_SCALE_SHARE 0x1p-16

/* The weights as rows of one output channel each, with the input channel of every weight. */
typedef struct layout {
    size_t outputs, inputs; /* Channels, and those that one output reads. */
    size_t output_stride, input_stride;
    size_t outputs_per_group;
    int32_t output_axis;
} layout;

static size_t stride_of(const deputy_shape *shape, int32_t axis)
{
    size_t stride = 1;
    for (int32_t d = axis + 1; d < shape->rank; d++)
        stride *= (size_t)shape->dims[d];
    return stride;
}

static layout layout_of(const rewriter *r, const deputy_shape *shape)
{
    bool is_onnx = emit_is_onnx(r);
    bool is_tflite_depthwise = !is_onnx && r->info.kind == DEPUTY_OP_DEPTHWISE_CONV;
    bool has_inputs_first = is_onnx && (r->info.kind == DEPUTY_OP_TRANSPOSE_CONV ||
                                        (!r->info.window.rank && !node_int(r->node, "transB", 0)));
    int32_t output_axis = is_tflite_depthwise ? shape->rank - 1 : has_inputs_first;
    int32_t input_axis = is_tflite_depthwise ? 0 : is_onnx ? !has_inputs_first : shape->rank - 1;
    size_t outputs = (size_t)shape->dims[output_axis];
    size_t groups = r->info.window.rank ? (size_t)r->info.window.groups : 1;
    return (layout){outputs,
                    (size_t)shape->dims[input_axis],
                    stride_of(shape, output_axis),
                    stride_of(shape, input_axis),
                    outputs >= groups ? outputs / groups : 1,
                    output_axis};
}

typedef struct filter {
    layout layout;
    size_t count;
    double *weights, *bias;
    float *scales; /* For each output. */
    int8_t *rounded;
} filter;

static bool find_scales(const filter *f, int largest, bool has_one_scale, float data_scale)
{
    const layout *l = &f->layout;
    double sum = 0;
    for (size_t first = 0, o = 0; first < f->count; first += l->output_stride) {
        double peak = f->scales[o];
        for (const double *w = f->weights + first; w < f->weights + first + l->output_stride; w++) {
            peak = fabs(*w) > peak ? fabs(*w) : peak;
            sum += *w;
        }
        f->scales[o] = (float)peak;
        o = o + 1 < l->outputs ? o + 1 : 0;
    }
    float most = 0;
    for (size_t o = 0; o < l->outputs; o++) {
        double for_bias = data_scale > 0 ? fabs(f->bias[o]) / (data_scale * LARGEST_BIAS) : 0;
        f->scales[o] = (float)fmax((double)f->scales[o] / largest, for_bias);
        most = fmaxf(most, f->scales[o]);
        sum += f->bias[o];
    }
    most = isnormal(most * (float)LEAST_SCALE_SHARE) ? most : 1;
    for (size_t o = 0; o < l->outputs; o++)
        f->scales[o] = has_one_scale ? most : fmaxf(f->scales[o], most * (float)LEAST_SCALE_SHARE);
    return isfinite(sum);
}

/* On average a rounded weight adds its error times its input channel's mean, which the bias takes
 * away again. `means` may be NULL. */
static void round_weights(const filter *f, const float *means)
{
    const layout *l = &f->layout;
    size_t o = 0, input = 0, left_of_output = l->output_stride, left_of_input = l->input_stride;
    const float *of_group = means;
    for (size_t i = 0; i < f->count; i++) {
        double steps = f->weights[i] / f->scales[o];
        f->rounded[i] = (int8_t)(steps + copysign(0.5, steps));
        if (means)
            f->bias[o] -= (f->rounded[i] - steps) * f->scales[o] * of_group[input];
        if (--left_of_input == 0) {
            left_of_input = l->input_stride;
            input = input + 1 < l->inputs ? input + 1 : 0;
        }
        if (--left_of_output == 0) {
            left_of_output = l->output_stride;
            o = o + 1 < l->outputs ? o + 1 : 0;
            of_group = means ? means + o / l->outputs_per_group * l->inputs : NULL;
        }
    }
}

/* Each output of a transposed convolution meets only some of the weights, and MatMul has no bias.
 */
static const float *means_for(const rewriter *r, const quantizer *q, const layout *l)
{
    const tensor_range *range = calibration_range(q->calibration, rule_tensor(r, r->x));
    bool can_correct = r->info.kind != DEPUTY_OP_TRANSPOSE_CONV && r->info.kind != DEPUTY_OP_MATMUL;
    return can_correct && range && range->sightings && range->axis == r->info.channel_axis &&
                   l->outputs % l->outputs_per_group == 0 &&
                   range->channels == l->outputs / l->outputs_per_group * l->inputs
               ? range->means
               : NULL;
}

static int32_t add_bias(rewriter *r, const filter *f, deputy_quantization of_weights,
                        float data_scale)
{
    deputy_tensor bias = {.type = DEPUTY_FLOAT32, .shape = SHAPE((int64_t)f->layout.outputs)};
    float *scales = POOL_NEW(&r->scratch, float, of_weights.count);
    if (scales && data_scale > 0) {
        for (uint32_t o = 0; o < of_weights.count; o++)
            scales[o] = of_weights.scales[o] * data_scale;
        bias.type = DEPUTY_INT32;
        bias.quantization =
            (deputy_quantization){of_weights.count, 0, scales, of_weights.zero_points};
    }
    return rule_constant(r, bias, f->bias);
}

static int8_filter make_filter(rewriter *r, const quantizer *q, const filter *f, deputy_shape shape,
                               float data_scale)
{
    const quantize_scheme *scheme = &q->scheme;
    const layout *l = &f->layout;
    bool has_one_scale = scheme->has_one_scale || l->outputs == 1 ||
                         (scheme->dense_has_one_scale && !r->info.window.rank);
    int32_t *zeros = POOL_NEW(&r->scratch, int32_t, l->outputs);
    if (!zeros ||
        !find_scales(f, scheme->has_narrow_weights ? LARGEST_NARROW_WEIGHT : LARGEST_WEIGHT,
                     has_one_scale, data_scale))
        return (int8_filter){DEPUTY_NO_TENSOR, DEPUTY_NO_TENSOR};
    const float *means = means_for(r, q, l);
    round_weights(f, means);
    deputy_quantization steps = {has_one_scale ? 1 : (uint32_t)l->outputs,
                                 has_one_scale ? 0 : l->output_axis, f->scales, zeros};
    deputy_tensor weights = {
        .type = DEPUTY_INT8, .shape = shape, .quantization = steps, .data = f->rounded};
    int8_filter made = {rule_add_tensor(r, weights), DEPUTY_NO_TENSOR};
    bool is_integer = emit_is_onnx(r) && !scheme->has_float_results;
    if (means || r->info.bias != DEPUTY_NO_INPUT)
        made.bias = add_bias(r, f, steps, is_integer ? data_scale : 0);
    return made;
}

int8_filter filters_quantize(rewriter *r, const quantizer *q, float data_scale)
{
    const deputy_tensor *tensors = r->from->tensors;
    const deputy_tensor *weights =
        &tensors[quantizer_float_constant(r->from, r->node->inputs[r->info.weights])];
    int32_t bias = quantizer_float_constant(r->from, rule_input(r->node, r->info.bias));
    pool own = {0}; /* A large model's weights are never all held as doubles. */
    filter f = {layout_of(r, &weights->shape), tensor_value_count(weights), .weights = NULL};
    f.weights = POOL_NEW(&own, double, f.count);
    f.bias = POOL_NEW(&own, double, f.layout.outputs);
    f.scales = POOL_NEW(&own, float, f.layout.outputs);
    f.rounded = POOL_NEW(&own, int8_t, f.count);
    int8_filter made = {DEPUTY_NO_TENSOR, DEPUTY_NO_TENSOR};
    r->scratch.failed |= own.failed;
    if (!own.failed &&
        (bias == DEPUTY_NO_TENSOR || tensor_value_count(&tensors[bias]) == f.layout.outputs)) {
        tensor_read(weights, weights->data, 0, f.count, f.weights);
        if (bias != DEPUTY_NO_TENSOR)
            tensor_read(&tensors[bias], tensors[bias].data, 0, f.layout.outputs, f.bias);
        made = make_filter(r, q, &f, weights->shape, data_scale);
    }
    pool_free(&own);
    return made;
}

/* ---- Dense layers that quantise their data in each call ------------------------------------- */

static bool dense_for_litert(rewriter *r, int32_t weights)
{
    if (!rule_is(r->node, "FULLY_CONNECTED") || rule_tensor(r, weights)->quantization.axis != 0)
        return false;
    rule_op_like(r, r->node, TENSORS(r->x, weights, rule_input(r->node, r->info.bias)), r->y,
                 ATTRIBUTES(INT_ATTRIBUTE("asymmetric_quantize_inputs", 1)));
    return true;
}

/* MatMulNBits gives each block of a row its own scale, so that one large value in the data, as
 * transformers have, does not drown all the others. It takes the weights by outputs, unsigned. */
static bool dense_for_onnxruntime(rewriter *r, int32_t stored)
{
    const deputy_tensor weights = *rule_tensor(r, stored);
    const deputy_quantization *q = &weights.quantization;
    bool has_outputs_first = node_int(r->node, "transB", 0);
    int64_t outputs = weights.shape.dims[!has_outputs_first];
    int64_t inputs = weights.shape.dims[has_outputs_first];
    int64_t block = inputs % 128 ? 32 : 128, blocks = (inputs + block - 1) / block;
    int32_t bias = rule_input(r->node, r->info.bias);
    if ((q->count > 1 && q->axis != !has_outputs_first) || node_int(r->node, "transA", 0) ||
        node_float(r->node, "alpha", 1) != 1 || node_float(r->node, "beta", 1) != 1 ||
        (bias != DEPUTY_NO_TENSOR && !shape_equal(&rule_tensor(r, bias)->shape, &SHAPE(outputs))))
        return false;
    uint8_t *packed = POOL_NEW(&r->scratch, uint8_t, (size_t)(outputs * blocks * block));
    float *scales = POOL_NEW(&r->scratch, float, (size_t)(outputs * blocks));
    for (int64_t o = 0; packed && scales && o < outputs; o++) {
        for (int64_t i = 0; i < blocks * block; i++) {
            int64_t at = has_outputs_first ? o * inputs + i : i * outputs + o;
            packed[o * blocks * block + i] =
                (uint8_t)((i < inputs ? ((const int8_t *)weights.data)[at] : 0) - INT8_MIN);
        }
        for (int64_t b = 0; b < blocks; b++)
            scales[o * blocks + b] = q->scales[o % q->count];
    }
    int32_t operands[] = {r->x, 0, 0, DEPUTY_NO_TENSOR, DEPUTY_NO_TENSOR, bias};
    operands[1] = rule_add_tensor(r, (deputy_tensor){.type = DEPUTY_UINT8,
                                                     .shape = SHAPE(outputs, blocks, block),
                                                     .data = packed});
    operands[2] = rule_add_tensor(
        r,
        (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = SHAPE(outputs, blocks), .data = scales});
    rule_op(r, "com.microsoft:MatMulNBits",
            (tensor_list){operands, bias == DEPUTY_NO_TENSOR ? 3 : COUNT_OF(operands)}, r->y,
            ATTRIBUTES(INT_ATTRIBUTE("K", inputs), INT_ATTRIBUTE("N", outputs),
                       INT_ATTRIBUTE("bits", 8), INT_ATTRIBUTE("block_size", block),
                       INT_ATTRIBUTE("accuracy_level", 4)));
    return true;
}

static bool multiply_bytes(rewriter *r)
{
    if ((r->info.kind != DEPUTY_OP_DENSE && r->info.kind != DEPUTY_OP_MATMUL) ||
        !rule_is(r->node, r->node->op) || r->info.traits & DEPUTY_OP_TAKES_SCALES ||
        rule_tensor(r, r->x)->type != DEPUTY_FLOAT32)
        return false;
    int32_t given = rule_input(r->node, r->info.weights), stored = emit_stored(r, given);
    const deputy_tensor *weights = rule_tensor(r, stored);
    bool is_symmetric = weights->quantization.count;
    for (uint32_t i = 0; i < weights->quantization.count; i++)
        is_symmetric &= weights->quantization.zero_points[i] == 0;
    /* Those of the model's own have a number of the host's, and stay as they were written. */
    if (stored == given || weights->index >= 0 || weights->type != DEPUTY_INT8 ||
        weights->shape.rank != 2 || !is_symmetric)
        return false;
    return emit_is_onnx(r) ? dense_for_onnxruntime(r, stored) : dense_for_litert(r, stored);
}

RULE_PASS(dynamic_dense_pass, "int8 weights alone", 1, multiply_bytes);
