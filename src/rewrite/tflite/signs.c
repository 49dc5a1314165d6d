/* An activation changes its type by a shift of its zero point. Weights cannot: signed kernels want
 * a zero point of 0, and a uint8 weight less its zero point may be anywhere from -255 to 255. */
#include "rewrite/tflite/signs.h"

#include "rewrite/tflite/retype.h"

#include <math.h>
#include <stdlib.h>

#define LARGEST_WEIGHT 127
#define LEVELS (UINT8_MAX + 1)
/* A channel that does not fit tries this many steps, up to a quarter above the least that fits. */
#define STEPS_TRIED 200
#define MOST_WIDENING 0.25

/* The weights of one output channel lie in `runs` runs of `length`, which are `stride` apart. */
typedef struct channel_layout {
    size_t channels, runs, length, stride;
} channel_layout;

static channel_layout layout_of(const deputy_tensor *weights, int32_t axis)
{
    size_t channels = (size_t)tensor_length(weights, axis), each = weights->bytes / channels;
    return axis == 0 ? (channel_layout){channels, 1, each, 0}
                     : (channel_layout){channels, each, 1, channels};
}

/* A weight's inputs are much like its neighbours', as pixels are and as anything is after a ReLU.
 * So errors that lean one way add up, and their sum counts beside their squares. */
static double rounding_error(const uint32_t counts[LEVELS], int32_t zero_point, double step)
{
    double sum = 0, squares = 0;
    for (int32_t level = 0; level < LEVELS; level++) {
        double value = level - zero_point;
        double error = counts[level] ? value - step * nearbyint(value / step) : 0;
        sum += counts[level] * error;
        squares += counts[level] * error * error;
    }
    return squares + sum * sum;
}

/* How many old steps make one new step, for a channel whose weights are up to `peak` from 0. */
static double best_step(const uint8_t *first, const channel_layout *at, int32_t zero_point,
                        int32_t peak)
{
    uint32_t counts[LEVELS] = {0};
    for (size_t run = 0; run < at->runs; run++)
        for (size_t i = 0; i < at->length; i++)
            counts[first[run * at->stride + i]]++;
    double best = 0, least_error = INFINITY;
    for (int i = 0; i < STEPS_TRIED; i++) {
        double step = peak * (1 + MOST_WIDENING * i / STEPS_TRIED) / LARGEST_WEIGHT;
        double error = rounding_error(counts, zero_point, step);
        best = error < least_error ? step : best;
        least_error = fmin(error, least_error);
    }
    return best;
}

/* Writes one channel as int8, and gives how many old steps make one of its own. */
static double convert_channel(const uint8_t *from, int8_t *to, const channel_layout *at,
                              int32_t zero_point)
{
    int32_t peak = 0;
    for (size_t run = 0; run < at->runs; run++) {
        for (size_t i = run * at->stride; i < run * at->stride + at->length; i++) {
            int32_t value = from[i] - zero_point;
            peak = abs(value) > peak ? abs(value) : peak;
            to[i] = (int8_t)value;
        }
    }
    if (peak <= LARGEST_WEIGHT)
        return 1;
    double step = best_step(from, at, zero_point, peak);
    for (size_t run = 0; run < at->runs; run++)
        for (size_t i = run * at->stride; i < run * at->stride + at->length; i++)
            to[i] = (int8_t)nearbyint((from[i] - zero_point) / step);
    return step;
}

/* The bias counts in the product of the data's scale and the weights'. */
static int32_t convert_bias(rewriter *r, const deputy_quantization *of_weights, float old_scale)
{
    int32_t t = rule_input(r->node, r->info.bias);
    double *values = retype_stored_values(r, t);
    float *scales = POOL_NEW(&r->scratch, float, of_weights->count);
    if (!values || !scales)
        return DEPUTY_NO_TENSOR;
    float data_scale = rule_tensor(r, r->x)->quantization.scales[0];
    for (uint32_t c = 0; c < of_weights->count; c++) {
        scales[c] = data_scale * of_weights->scales[c];
        values[c] *= (double)scales[c] * old_scale / of_weights->scales[c];
    }
    deputy_tensor bias = *rule_tensor(r, t);
    bias.quantization =
        (deputy_quantization){of_weights->count, 0, scales, of_weights->zero_points};
    return rule_constant(r, bias, values);
}

static bool weighted_as_int8(rewriter *r)
{
    deputy_tensor weights = *rule_tensor(r, rule_input(r->node, r->info.weights));
    const deputy_tensor *bias = rule_tensor(r, rule_input(r->node, r->info.bias));
    deputy_quantization old = weights.quantization;
    int32_t axis = r->info.kind == DEPUTY_OP_DEPTHWISE_CONV ? weights.shape.rank - 1 : 0;
    if (weights.type != DEPUTY_UINT8 || old.count != 1 || (uint32_t)old.zero_points[0] >= LEVELS ||
        weights.shape.rank < 2 || weights.bytes != shape_elements(&weights.shape) ||
        (bias->data && (int64_t)shape_elements(&bias->shape) != tensor_length(&weights, axis)))
        return false;
    channel_layout at = layout_of(&weights, axis);
    const uint8_t *stored = weights.data;
    float *scales = POOL_NEW(&r->scratch, float, at.channels);
    int32_t *zeros = POOL_NEW(&r->scratch, int32_t, at.channels);
    int8_t *values = POOL_NEW(&r->scratch, int8_t, weights.bytes);
    if (r->scratch.failed)
        return false;
    for (size_t c = 0; c < at.channels; c++)
        scales[c] =
            old.scales[0] * (float)convert_channel(stored + c * at.length, values + c * at.length,
                                                   &at, old.zero_points[0]);
    weights.type = DEPUTY_INT8;
    weights.data = values;
    weights.quantization = (deputy_quantization){(uint32_t)at.channels, axis, scales, zeros};
    int32_t new_bias = convert_bias(r, &weights.quantization, old.scales[0]);
    return retype_node(r, rule_add_tensor(r, weights), new_bias, NO_ATTRIBUTES);
}

static bool has_scale_of_output(const rewriter *r, int32_t t)
{
    return !retype_concerns(r, t) || rule_are_alike(r, t, r->y);
}

/* LiteRT's uint8 concatenation rescales its inputs, and its int8 one does not. */
static bool can_follow(const rewriter *r)
{
    for (uint32_t i = 0; r->info.kind == DEPUTY_OP_CONCAT && i < r->node->input_count; i++)
        if (!has_scale_of_output(r, r->node->inputs[i]))
            return false;
    return r->info.weights == DEPUTY_NO_INPUT && retype_has_reached(r);
}

/* Only the ops with weights gain. The others follow them, so that nothing is converted between. */
static bool as_int8(rewriter *r)
{
    if (!retype_is_possible(r))
        return false;
    if (retype_is_weighted(r))
        return weighted_as_int8(r);
    return can_follow(r) && retype_node(r, DEPUTY_NO_TENSOR, DEPUTY_NO_TENSOR, NO_ATTRIBUTES);
}

static deputy_status uint8_as_int8(graph *from, void *context, graph_builder *out)
{
    (void)context;
    return retype_apply(from, as_int8, (retyping){1 << DEPUTY_UINT8, .to = DEPUTY_INT8}, out);
}

const rewrite_pass uint8_as_int8_pass = {"uint8 as int8", 2, false, uint8_as_int8};

static bool with_uint8_activations(rewriter *r)
{
    bool rounds_floats = rule_is(r->node, "QUANTIZE") && retype_concerns(r, r->y) &&
                         type_is_float(rule_tensor(r, r->x)->type);
    return retype_is_possible(r) && (retype_is_weighted(r) || rounds_floats || can_follow(r)) &&
           retype_node(r, rule_input(r->node, r->info.weights), DEPUTY_NO_TENSOR, NO_ATTRIBUTES);
}

static deputy_status unsigned_activations(graph *from, void *context, graph_builder *out)
{
    (void)context;
    return retype_apply(from, with_uint8_activations,
                        (retyping){1 << DEPUTY_INT8, .to = DEPUTY_UINT8}, out);
}

const rewrite_pass unsigned_activations_pass = {"uint8 activations", 2, false,
                                                unsigned_activations};
