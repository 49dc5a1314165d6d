/* To add an op, add a row. Its operands, window and activation come from its description. */
#include "neural/nnapi/ops.h"

#include "neural/nnapi/arguments.h"

#include <string.h>

enum {
    CONV_2D = 3,
    DEPTHWISE_CONV_2D = 4,
    DEQUANTIZE = 6,
    RESHAPE = 22,
    GROUPED_CONV_2D = 55,
    QUANTIZE = 72
};

static deputy_status add_reshape(lowering *l, uint32_t from, const deputy_shape *shape, uint32_t to)
{
    uint32_t inputs[2] = {from};
    TRY(builder_shape(l->b, shape, &inputs[1]));
    return operands_operation(l->b, RESHAPE, 2, inputs, 1, &to);
}

/* The operation, with a result of this shape, and then a reshape to the node's own. */
static deputy_status add_reshaped(lowering *l, int32_t code, deputy_shape shape)
{
    uint32_t between, result;
    TRY(lowering_temporary(l, l->result, shape, &between));
    TRY(operands_operation(l->b, code, l->input_count, l->inputs, 1, &between));
    TRY(builder_tensor(l->b, l->node->outputs[0], &result));
    return add_reshape(l, between, &l->result->shape, result);
}

/* clang-format off */
#define IN(i) {ARG_TENSOR, i, NULL}
#define CONSTANT(i) {ARG_CONSTANT, i, NULL}
#define NUMBER(i) {ARG_NUMBER, i, NULL}
#define DATA {ARG_DATA, 0, NULL}
#define WEIGHTS {ARG_WEIGHTS, 0, NULL}
#define BIAS {ARG_BIAS, 0, NULL}
#define INT(name) {ARG_INT, 0, name}
#define LITERAL(value) {ARG_INT, value, NULL}
#define BOOL(name) {ARG_BOOL, 0, name}
#define FUSED "fused_activation_function"
#define ACTIVATION {ARG_ACTIVATION, 0, FUSED}
#define OUTPUT_SHAPE {ARG_OUTPUT_SHAPE, 0, NULL}
#define NHWC BOOL(NULL)
#define WIDTH_THEN_HEIGHT(kind) {kind, 1, NULL}, {kind, 0, NULL}
#define WINDOW {ARG_PADDING, 0, NULL}, WIDTH_THEN_HEIGHT(ARG_STRIDE)
#define DILATIONS WIDTH_THEN_HEIGHT(ARG_DILATION)
#define POOL DATA, WINDOW, WIDTH_THEN_HEIGHT(ARG_WINDOW_SIZE), ACTIVATION
#define RESIZE DATA, {ARG_OUTPUT_DIM, 2, NULL}, {ARG_OUTPUT_DIM, 1, NULL}, NHWC

static const argument pointwise[] = {BIAS, LITERAL(2), LITERAL(1), LITERAL(1), ACTIVATION, {0}};
static const argument averaging[] = {BIAS, LITERAL(2), LITERAL(1), LITERAL(1), LITERAL(1), ACTIVATION, {0}};
static const op_row grouped = {"CONV_2D", GROUPED_CONV_2D, ANY,
    .arguments = {DATA, WEIGHTS, BIAS, WINDOW, {ARG_GROUPS, 0, NULL}, ACTIVATION, NHWC}};
/* clang-format on */

static deputy_status add_convolution(lowering *l)
{
    const deputy_window *window = &l->info.window;
    if (window->groups == 1)
        return arguments_add_plain(l);
    if (window->axes[0].dilation != 1 || window->axes[1].dilation != 1)
        return REFUSE(l->b, "dilation", "the API cannot dilate a grouped convolution");
    l->row = &grouped;
    return arguments_add_plain(l);
}

/* The API's dense layer has one scale, and a result of rank 2. A 1x1 convolution may have many. */
static deputy_status add_dense(lowering *l)
{
    const deputy_tensor *data = l->data, *weights = l->weights;
    if (!weights || weights->shape.rank != 2 || !weights->bytes)
        return REFUSE(l->b, "weights", "they must be a matrix");
    int64_t units = weights->shape.dims[0], depth = weights->shape.dims[1];
    int64_t rows = 1;
    for (int32_t d = 0; d + 1 < l->result->shape.rank; d++)
        rows *= l->result->shape.dims[d];
    if (weights->quantization.count <= 1 && l->result->shape.rank == 2)
        return arguments_add_plain(l);
    if (weights->quantization.count <= 1) {
        TRY(arguments_add(l, l->row->arguments));
        return add_reshaped(l, l->row->code, (deputy_shape){2, {rows, units}});
    }
    if (!weights->data)
        return REFUSE(l->b, "weights", "with several scales they must be constant");
    deputy_shape image = {4, {1, rows, 1, depth}};
    deputy_tensor filter = *weights;
    filter.shape = (deputy_shape){4, {units, 1, 1, depth}};
    uint32_t flat;
    TRY(builder_tensor(l->b, l->node->inputs[l->info.data], &flat));
    TRY(lowering_temporary(l, data, image, &l->inputs[l->input_count++]));
    TRY(add_reshape(l, flat, &image, l->inputs[0]));
    TRY(builder_new_tensor(l->b, &filter, &l->inputs[l->input_count++]));
    TRY(arguments_add(l, pointwise));
    return add_reshaped(l, CONV_2D, (deputy_shape){4, {1, rows, 1, units}});
}

/* The API quantises only floats. */
static deputy_status add_quantize(lowering *l)
{
    const deputy_tensor *data = l->data;
    if (data->type == DEPUTY_FLOAT32)
        return arguments_add_plain(l);
    uint32_t from, between, to;
    TRY(builder_tensor(l->b, l->node->inputs[0], &from));
    TRY(lowering_temporary(l, &(deputy_tensor){.type = DEPUTY_FLOAT32}, data->shape, &between));
    TRY(builder_tensor(l->b, l->node->outputs[0], &to));
    TRY(operands_operation(l->b, DEQUANTIZE, 1, &from, 1, &between));
    return operands_operation(l->b, QUANTIZE, 1, &between, 1, &to);
}

/* The API's mean keeps its input's quantisation, and converters seldom do. An average pool would
 * lose precision, so a mean over an image becomes a depthwise convolution with equal weights. */
static deputy_status add_mean(lowering *l)
{
    const deputy_tensor *data = l->data;
    if (data->quantization.count != 1 || data->shape.rank != 4 || !data->bytes ||
        l->info.mixed_axes != (1 << 1 | 1 << 2))
        return arguments_add_plain(l);
    const deputy_quantization *in = &data->quantization, *out = &l->result->quantization;
    if (out->count != 1 ||
        (in->scales[0] == out->scales[0] && in->zero_points[0] == out->zero_points[0]))
        return arguments_add_plain(l);
    const int64_t *dims = data->shape.dims;
    size_t count = (size_t)(dims[1] * dims[2] * dims[3]);
    void *ones = builder_allocate(l->b, count);
    if (!ones)
        return DEPUTY_NO_MEMORY;
    float scale = 1 / (float)(dims[1] * dims[2]);
    const deputy_tensor filter = {.type = data->type,
                                  .shape = {4, {1, dims[1], dims[2], dims[3]}},
                                  .quantization = {1, 0, &scale, &(int32_t){0}},
                                  .data = memset(ones, 1, count)};
    lowering conv = *l;
    TRY(builder_tensor(l->b, l->node->inputs[l->info.data], &conv.inputs[conv.input_count++]));
    TRY(builder_new_tensor(l->b, &filter, &conv.inputs[conv.input_count++]));
    conv.weights = &filter;
    TRY(arguments_add(&conv, averaging));
    return add_reshaped(&conv, DEPTHWISE_CONV_2D, (deputy_shape){4, {dims[0], 1, 1, dims[3]}});
}

/* The two flags came with Android 11, so they are passed only when they are needed. */
static deputy_status add_resize(lowering *l)
{
    op_row row = *l->row;
    if (lowering_attribute(l, "align_corners") == 0 &&
        lowering_attribute(l, "half_pixel_centers") == 0)
        row.arguments[4].kind = ARG_END;
    lowering shorter = *l;
    shorter.row = &row;
    return arguments_add_plain(&shorter);
}

/* clang-format off */
#define ROW(name, number, op_types, ...) .op = #name, .code = number, .types = op_types, .arguments = {__VA_ARGS__}

static const op_row rows[] = {
    {ROW(ADD, 0, ANY, DATA, ACTIVATION)},
    {ROW(AVERAGE_POOL_2D, 1, ANY, POOL)},
    {ROW(CONCATENATION, 2, ANY, DATA, INT("axis")), .zeros = {FUSED}},
    {ROW(CONV_2D, CONV_2D, ANY, DATA, WEIGHTS, BIAS, WINDOW, ACTIVATION, NHWC, DILATIONS),
     .add = add_convolution},
    {ROW(DEPTHWISE_CONV_2D, DEPTHWISE_CONV_2D, ANY, DATA, WEIGHTS, BIAS, WINDOW, {ARG_MULTIPLIER, 0, NULL},
         ACTIVATION, NHWC, DILATIONS)},
    {ROW(DEPTH_TO_SPACE, 5, ANY, DATA, INT("block_size"))},
    {ROW(DEQUANTIZE, DEQUANTIZE, ANY, DATA)},
    {ROW(FLOOR, 8, FLOAT_ONLY, DATA)},
    {ROW(FULLY_CONNECTED, 9, ANY, DATA, WEIGHTS, BIAS, ACTIVATION), .zeros = {"weights_format"},
     .add = add_dense},
    {ROW(L2_NORMALIZATION, 11, FLOAT_ONLY, DATA), .zeros = {FUSED}},
    {ROW(LOGISTIC, 14, ANY, DATA)},
    {ROW(MAX_POOL_2D, 17, ANY, POOL)},
    {ROW(MUL, 18, ANY, DATA, ACTIVATION)},
    {ROW(RELU, 19, ANY, DATA)},
    {ROW(RELU_N1_TO_1, 20, ANY, DATA)},
    {ROW(RELU6, 21, ANY, DATA)},
    {ROW(RESHAPE, RESHAPE, ANY, DATA, OUTPUT_SHAPE)},
    {ROW(SQUEEZE, RESHAPE, ANY, DATA, OUTPUT_SHAPE)},
    {ROW(EXPAND_DIMS, RESHAPE, ANY, DATA, OUTPUT_SHAPE)},
    {ROW(RESIZE_BILINEAR, 23, ANY, RESIZE, BOOL("align_corners"), BOOL("half_pixel_centers")),
     .add = add_resize},
    {ROW(SOFTMAX, 25, ANY, DATA, {ARG_FLOAT, 0, "beta"})},
    {ROW(SPACE_TO_DEPTH, 26, ANY, DATA, INT("block_size"))},
    {ROW(TANH, 28, ANY, DATA)},
    {ROW(DIV, 30, FLOAT_ONLY, DATA, ACTIVATION)},
    {ROW(MEAN, 31, ANY, DATA, CONSTANT(1), INT("keep_dims")), .add = add_mean},
    {ROW(PAD, 32, ANY, DATA, CONSTANT(1))},
    {ROW(STRIDED_SLICE, 35, ANY, DATA, CONSTANT(1), CONSTANT(2), CONSTANT(3),
         INT("begin_mask"), INT("end_mask"), INT("shrink_axis_mask")),
     .zeros = {"ellipsis_mask", "new_axis_mask", "offset"}},
    {ROW(SUB, 36, ANY, DATA, ACTIVATION)},
    {ROW(TRANSPOSE, 37, ANY, DATA, CONSTANT(1))},
    {ROW(ABS, 38, FLOAT_ONLY, DATA)},
    {ROW(ARG_MAX, 39, ANY, DATA, NUMBER(1))},
    {ROW(EXP, 49, FLOAT_ONLY, DATA)},
    {ROW(GATHER, 51, ANY, DATA, INT("axis"), IN(1)), .zeros = {"batch_dims"}},
    {ROW(LOG, 60, FLOAT_ONLY, DATA)},
    {ROW(MAXIMUM, 65, ANY, DATA)},
    {ROW(MINIMUM, 66, ANY, DATA)},
    {ROW(NEG, 67, FLOAT_ONLY, DATA)},
    {ROW(PRELU, 71, ANY, DATA, WEIGHTS)},
    {ROW(LEAKY_RELU, 71, ANY, DATA, {ARG_SLOPE, 0, "alpha"})},
    {ROW(QUANTIZE, QUANTIZE, ANY, DATA), .add = add_quantize},
    {ROW(REDUCE_MAX, 77, ANY, DATA, CONSTANT(1), BOOL("keep_dims"))},
    {ROW(SUM, 80, FLOAT_ONLY, DATA, CONSTANT(1), BOOL("keep_dims"))},
    {ROW(RSQRT, 83, FLOAT_ONLY, DATA)},
    {ROW(SLICE, 86, ANY, DATA, CONSTANT(1), OUTPUT_SHAPE)},
    {ROW(SPLIT, 87, ANY, DATA, NUMBER(0), INT("num_splits"))},
    {ROW(SQRT, 88, FLOAT_ONLY, DATA)},
    {ROW(TRANSPOSE_CONV, 91, ANY, DATA, WEIGHTS, BIAS, OUTPUT_SHAPE, WINDOW, ACTIVATION, NHWC)},
    {ROW(RESIZE_NEAREST_NEIGHBOR, 94, ANY, RESIZE, BOOL("align_corners"),
         BOOL("half_pixel_centers")), .add = add_resize},
    {ROW(HARD_SWISH, 99, ANY, DATA)},
    {ROW(BATCH_MATMUL, 102, ANY, DATA, WEIGHTS, BOOL("adj_x"), BOOL("adj_y"))},
};
/* clang-format on */

deputy_status ops_add_node(nn_builder *b, const deputy_node *node)
{
    const op_row *row = rows, *end = rows + sizeof rows / sizeof rows[0];
    while (row < end && strcmp(row->op, node->op) != 0)
        row++;
    lowering l;
    TRY(lowering_open(b, node, row < end ? row : NULL, &l));
    TRY(lowering_require_zeros(&l, row->zeros));
    return row->add ? row->add(&l) : arguments_add_plain(&l);
}
