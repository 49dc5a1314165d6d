#include "neural/nnapi/arguments.h"

#include <math.h>
#include <string.h>

enum { PADDING_SAME = 1, PADDING_VALID = 2 };

/* ---- Arguments ------------------------------------------------------------------------------ */

/* The API wants the product of the two scales on a bias, or none if the weights have several. */
static deputy_status add_bias(lowering *l, uint32_t *out)
{
    const deputy_quantization *in = &l->data->quantization, *w = &l->weights->quantization;
    deputy_tensor bias;
    TRY(lowering_bias(l, &bias));
    bool has_scale = l->data->type != DEPUTY_FLOAT32 && in->count == 1 && w->count == 1;
    float scale = has_scale ? in->scales[0] * w->scales[0] : 0;
    bias.quantization = (deputy_quantization){has_scale, 0, &scale, &(int32_t){0}};
    return builder_new_tensor(l->b, &bias, out);
}

/* A quantised slope is one step of a scale of its own size. */
static deputy_status add_slope(lowering *l, float slope, uint32_t *out)
{
    deputy_tensor t = {.type = l->data->type, .shape = {1, {1}}, .data = &slope};
    int32_t zero_point = 1;
    uint8_t level = slope > 0 ? 2 : slope == 0;
    float scale = slope != 0 ? fabsf(slope) : 1;
    if (t.type != DEPUTY_FLOAT32) {
        t.quantization = (deputy_quantization){1, 0, &scale, &zero_point};
        t.data = &level;
    }
    return builder_new_tensor(l->b, &t, out);
}

static deputy_status add_input(lowering *l, const argument *a, uint32_t *out)
{
    const deputy_tensor *t = lowering_input(l, a->index);
    if (!t)
        return REFUSE(l->b, NULL, "its input %d is missing", a->index);
    if (a->kind == ARG_TENSOR)
        return builder_tensor(l->b, l->node->inputs[a->index], out);
    TRY(lowering_constant(l, a->index, &t));
    if (a->kind == ARG_CONSTANT)
        return builder_tensor(l->b, l->node->inputs[a->index], out);
    int32_t number;
    memcpy(&number, t->data, sizeof number);
    return operands_scalar(l->b, NN_INT32, number, out);
}

static deputy_status add_argument(lowering *l, const argument *a, uint32_t *out)
{
    const deputy_window *window = &l->info.window;
    double value = lowering_attribute(l, a->name);
    switch (a->kind) {
    case ARG_WEIGHTS:
        if (!l->weights)
            return REFUSE(l->b, "weights", "they are missing");
        return builder_tensor(l->b, l->node->inputs[l->info.weights], out);
    case ARG_BIAS:
        return add_bias(l, out);
    case ARG_ACTIVATION: /* The API numbers those that it has as Deputy does. */
        if (l->info.activation > DEPUTY_ACTIVATION_RELU6)
            return REFUSE(l->b, a->name, "the API fuses only RELU, RELU_N1_TO_1 and RELU6");
        return operands_scalar(l->b, NN_INT32, l->info.activation, out);
    case ARG_PADDING:
        return operands_scalar(
            l->b, NN_INT32,
            window->padding == DEPUTY_PADDING_EXPLICIT ? PADDING_VALID : PADDING_SAME, out);
    case ARG_WINDOW_SIZE:
        return operands_scalar(l->b, NN_INT32, window->axes[a->index].size, out);
    case ARG_STRIDE:
        return operands_scalar(l->b, NN_INT32, window->axes[a->index].stride, out);
    case ARG_DILATION:
        return operands_scalar(l->b, NN_INT32, window->axes[a->index].dilation, out);
    case ARG_INT:
        return operands_scalar(l->b, NN_INT32, value + a->index, out);
    case ARG_BOOL:
        return operands_scalar(l->b, NN_BOOL, value, out);
    case ARG_FLOAT:
        return operands_scalar(l->b, NN_FLOAT32, value, out);
    case ARG_SLOPE:
        return add_slope(l, (float)value, out);
    case ARG_GROUPS:
        return operands_scalar(l->b, NN_INT32, window->groups, out);
    case ARG_MULTIPLIER:
        return operands_scalar(
            l->b, NN_INT32,
            (double)lowering_channels(l->result) / (double)lowering_channels(l->data), out);
    case ARG_OUTPUT_DIM:
        return operands_scalar(l->b, NN_INT32, (double)l->result->shape.dims[a->index], out);
    case ARG_OUTPUT_SHAPE:
        return builder_shape(l->b, &l->result->shape, out);
    default:
        return add_input(l, a, out);
    }
}

deputy_status arguments_add(lowering *l, const argument *list)
{
    for (const argument *a = list; a->kind != ARG_END; a++) {
        for (int i = 0; a->kind == ARG_DATA && i < l->info.data_count; i++)
            TRY(add_input(l, &(argument){ARG_TENSOR, l->info.data + i, NULL},
                          &l->inputs[l->input_count++]));
        if (a->kind != ARG_DATA)
            TRY(add_argument(l, a, &l->inputs[l->input_count++]));
    }
    return DEPUTY_OK;
}

/* ---- Operations ----------------------------------------------------------------------------- */

typedef enum scale_rule {
    ANY_SCALE,
    SAME_SCALE,  /* The output is quantised as the input is. */
    UNIT_SCALE,  /* The output covers 0 to 1. */
    SIGNED_UNIT, /* The output covers -1 to 1. */
} scale_rule;

/* The API requantises only where an op computes new values, or joins several tensors. */
static scale_rule rule_for(const deputy_op_info *info)
{
    if (info->kind == DEPUTY_OP_SIGMOID || info->kind == DEPUTY_OP_SOFTMAX)
        return UNIT_SCALE;
    if (info->kind == DEPUTY_OP_TANH)
        return SIGNED_UNIT;
    bool joins = info->kind == DEPUTY_OP_CONCAT || info->data_count > 1;
    return info->traits & DEPUTY_OP_KEEPS_SCALE && !joins ? SAME_SCALE : ANY_SCALE;
}

/* A runtime may find a breach of these rules only when it runs, or not at all. */
static deputy_status check_rules(lowering *l, const deputy_tensor *result)
{
    scale_rule rule = rule_for(&l->info);
    const deputy_quantization *in = &l->data->quantization, *out = &result->quantization;
    if ((rule == ANY_SCALE && l->row->types == ANY) || l->data->type == DEPUTY_FLOAT32)
        return DEPUTY_OK;
    if (l->row->types == FLOAT_ONLY || l->data->type == DEPUTY_INT32)
        return REFUSE(l->b, "type", "the API has no %s on %s", l->row->op,
                      l->b->driver->core->type_name(l->data->type));
    int32_t lowest = result->type == DEPUTY_INT8 ? -128 : 0;
    float scale = rule == SAME_SCALE ? in->scales[0] : rule == UNIT_SCALE ? 1.F / 256 : 1.F / 128;
    int32_t zero = rule == SAME_SCALE ? in->zero_points[0] : lowest + 128 * (rule == SIGNED_UNIT);
    if (out->count != 1 || out->scales[0] != scale || out->zero_points[0] != zero)
        return REFUSE(l->b, "quantization",
                      "the API needs scale %g and zero point %d on its output", scale, zero);
    return DEPUTY_OK;
}

deputy_status arguments_add_plain(lowering *l)
{
    uint32_t outputs[MAX_OPERANDS];
    TRY(arguments_add(l, l->row->arguments));
    for (uint32_t i = 0; i < l->node->output_count; i++) {
        TRY(builder_tensor(l->b, l->node->outputs[i], &outputs[i]));
        TRY(check_rules(l, &l->b->graph->tensors[l->node->outputs[i]]));
    }
    return operands_operation(l->b, l->row->code, l->input_count, l->inputs, l->node->output_count,
                              outputs);
}
