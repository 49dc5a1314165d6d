/* TFLite's ops as the API's operations. To add one, add a row. The numbers are those of
 * OH_NN_OperationType and OH_NN_TensorType. The type of a parameter is the one that the runtime
 * checks for, which is not always the one in its header's prose. */
#include "hiai.h"

#include <string.h>

enum { RESHAPE = 45, QUANT_DTYPE_CAST = 52 };

/* The roles that no row has. */
enum {
    TRANSPOSE_PAD = 18,
    TRANSPOSE_OUTPUT_PADDINGS = 20,
    SPLIT_AXIS = 49,
    SPLIT_OUTPUT_NUM = 50,
    SPLIT_SIZE_SPLITS = 51,
    RESIZE_NEW_HEIGHT = 61,
    RESIZE_NEW_WIDTH = 62,
    RESIZE_TRANSFORM_MODE = 64,
    CAST_SRC_T = 72,
    CAST_DST_T = 73,
    ARG_MAX_AXIS = 75,
    SLICE_AXES = 127,
};

/* Where a parameter's values come from. */
typedef enum origin {
    FROM_NOWHERE,
    FROM_ATTRIBUTE, /* The attribute `name`, if there is one, plus `value`. */
    FROM_AXIS,      /* Likewise, and counted from the first axis. */
    FROM_ACTIVATION,
    FROM_PADDING,
    FROM_GROUPS,
    FROM_WINDOW_SIZES, /* These three are the height's, and then the width's. */
    FROM_STRIDES,
    FROM_DILATIONS,
} origin;

typedef struct parameter {
    int role;
    deputy_type type;
    origin origin;
    const char *name;
    double value;
} parameter;

typedef struct op_row {
    const char *op;
    int code;
    op_types types;
    /* A letter for each: the node's data, weights and bias; a digit for that input, which must be a
     * constant of int32; and s for the shape of its result. */
    const char *inputs;
    parameter parameters[MAX_PARAMETERS];
    const char *zeros[4];                             /* As for lowering_require_zeros. */
    deputy_status (*add)(lowering *l, parameters *p); /* For an op that needs more than that. */
} op_row;

/* ---- Parameters and inputs ------------------------------------------------------------------ */

static deputy_status add_number(lowering *l, int role, deputy_type type, double value,
                                parameters *p)
{
    return operands_add_parameter(l->b, role, type, &value, 1, p);
}

static double from_first_axis(const lowering *l, double axis)
{
    return axis < 0 ? axis + (l->data->shape.rank ? l->data->shape.rank : 1) : axis;
}

static deputy_status add_parameter(lowering *l, const parameter *a, parameters *p)
{
    const deputy_window *window = &l->info.window;
    deputy_activation fused = l->info.activation;
    double values[2] = {lowering_attribute(l, a->name) + a->value};
    if (a->origin == FROM_AXIS)
        values[0] = from_first_axis(l, values[0]);
    if (a->origin == FROM_ACTIVATION && fused > DEPUTY_ACTIVATION_RELU &&
        fused != DEPUTY_ACTIVATION_RELU6)
        return REFUSE(l->b, "fused_activation_function", "the API fuses only RELU and RELU6");
    if (a->origin == FROM_ACTIVATION)
        values[0] = fused == DEPUTY_ACTIVATION_RELU6 ? 2 : fused;
    if (a->origin == FROM_PADDING) /* SAME is 0, and VALID is 1. */
        values[0] = window->padding == DEPUTY_PADDING_EXPLICIT;
    if (a->origin == FROM_GROUPS)
        values[0] = window->groups;
    bool is_pair = a->origin >= FROM_WINDOW_SIZES;
    for (int i = 0; is_pair && i < 2; i++) {
        const deputy_window_axis *axis = &window->axes[i];
        values[i] = a->origin == FROM_WINDOW_SIZES ? axis->size
                    : a->origin == FROM_STRIDES    ? axis->stride
                                                   : axis->dilation;
        if (a->origin == FROM_DILATIONS && values[i] > (double)l->data->shape.dims[1 + i])
            return REFUSE(l->b, "dilation", "the API allows none that is greater than the input");
    }
    return operands_add_parameter(l->b, a->role, a->type, values, is_pair ? 2 : 1, p);
}

static uint32_t *next_input(lowering *l)
{
    return &l->inputs[l->input_count++];
}

static deputy_status add_tensor_input(lowering *l, int i)
{
    if (!lowering_input(l, i))
        return REFUSE(l->b, NULL, "its input %d is missing", i);
    return builder_tensor(l->b, l->node->inputs[i], next_input(l));
}

static deputy_status add_inputs(lowering *l, const char *letters)
{
    for (const char *letter = letters; *letter; letter++) {
        const deputy_tensor *constant;
        deputy_tensor bias;
        for (int i = 0; *letter == 'd' && i < l->info.data_count; i++)
            TRY(add_tensor_input(l, l->info.data + i));
        if (*letter == 'w')
            TRY(add_tensor_input(l, l->info.weights));
        if (*letter == 's')
            TRY(builder_shape(l->b, &l->result->shape, next_input(l)));
        if (*letter == 'b') {
            TRY(lowering_bias(l, &bias));
            TRY(builder_new_tensor(l->b, &bias, next_input(l)));
        }
        if (*letter >= '0' && *letter <= '9') {
            TRY(lowering_constant(l, *letter - '0', &constant));
            TRY(add_tensor_input(l, *letter - '0'));
        }
    }
    return DEPUTY_OK;
}

/* The first `count` values of an input that must be constant. */
static deputy_status read_constant(lowering *l, int i, int32_t count, int32_t *out)
{
    const deputy_tensor *t;
    TRY(lowering_constant(l, i, &t));
    if (t->bytes != (size_t)count * sizeof *out)
        return REFUSE(l->b, "indexes", "its input %d must have %d values", i, count);
    memcpy(out, t->data, t->bytes);
    return DEPUTY_OK;
}

/* ---- Operations ----------------------------------------------------------------------------- */

static deputy_status add_reshape(lowering *l, uint32_t from, const deputy_shape *shape, uint32_t to)
{
    uint32_t operands[] = {from, 0, to};
    TRY(builder_shape(l->b, shape, &operands[1]));
    return operands_add_operation(l->b, RESHAPE, NULL, (oh_indexes){operands, 2},
                                  (oh_indexes){operands + 2, 1});
}

/* The row's operation, on the inputs so far and then the row's own. */
static deputy_status add_into(lowering *l, parameters *p, oh_indexes outputs)
{
    TRY(add_inputs(l, l->row->inputs));
    for (const parameter *a = l->row->parameters; a->origin != FROM_NOWHERE; a++)
        TRY(add_parameter(l, a, p));
    return operands_add_operation(l->b, l->row->code, p, (oh_indexes){l->inputs, l->input_count},
                                  outputs);
}

static deputy_status add_plain(lowering *l, parameters *p)
{
    uint32_t outputs[MAX_OPERANDS];
    for (uint32_t i = 0; i < l->node->output_count; i++)
        TRY(builder_tensor(l->b, l->node->outputs[i], &outputs[i]));
    return add_into(l, p, (oh_indexes){outputs, l->node->output_count});
}

/* For an operation whose result has this shape, which may differ from the node's in its rank. */
static deputy_status add_shaped(lowering *l, parameters *p, deputy_shape shape)
{
    if (shape.rank == l->result->shape.rank)
        return add_plain(l, p);
    uint32_t between, result;
    TRY(lowering_temporary(l, l->result, shape, &between));
    TRY(add_into(l, p, (oh_indexes){&between, 1}));
    TRY(builder_tensor(l->b, l->node->outputs[0], &result));
    return add_reshape(l, between, &l->result->shape, result);
}

/* The API wants [channels, height, width, 1], where TFLite has [1, height, width, channels]. */
static deputy_status add_depthwise(lowering *l, parameters *p)
{
    deputy_tensor w = {0};
    if (l->weights)
        TRY(builder_unpack(l->b, l->node->inputs[l->info.weights], &w));
    if (!w.data || !w.bytes || w.shape.rank != 4)
        return REFUSE(l->b, "weights", "they must be constant");
    const int64_t *dims = l->weights->shape.dims;
    size_t channels = (size_t)dims[3], taps = (size_t)(dims[1] * dims[2]);
    size_t size = w.bytes / channels / taps;
    char *moved = builder_allocate(l->b, w.bytes);
    if (!moved)
        return DEPUTY_NO_MEMORY;
    for (size_t i = 0; i < channels * taps; i++)
        memcpy(moved + (i % channels * taps + i / channels) * size, (const char *)w.data + i * size,
               size);
    w.data = moved;
    w.shape = (deputy_shape){4, {dims[3], dims[1], dims[2], 1}};
    w.quantization.axis = 0;
    TRY(add_inputs(l, "d"));
    TRY(builder_new_tensor(l->b, &w, next_input(l)));
    return add_plain(l, p);
}

/* The API takes no shape for the result, so that becomes the rows to cut off and the rows to add.
 */
static deputy_status add_transposed(lowering *l, parameters *p)
{
    double pads[4], added[2];
    for (int i = 0; i < 2; i++) {
        const deputy_window_axis *axis = &l->info.window.axes[i];
        int64_t excess = (l->data->shape.dims[1 + i] - 1) * axis->stride + axis->size -
                         l->result->shape.dims[1 + i];
        int64_t cut = excess > 0 ? excess : 0;
        int64_t before = l->info.window.padding == DEPUTY_PADDING_EXPLICIT ? 0 : cut / 2;
        if (cut - excess >= axis->stride)
            return REFUSE(l->b, "shape", "its result is larger than the API can make it");
        pads[2 * i] = (double)before;
        pads[2 * i + 1] = (double)(cut - before);
        added[i] = (double)(cut - excess);
    }
    TRY(operands_add_parameter(l->b, TRANSPOSE_PAD, DEPUTY_INT64, pads, 4, p));
    TRY(operands_add_parameter(l->b, TRANSPOSE_OUTPUT_PADDINGS, DEPUTY_INT64, added, 2, p));
    return add_plain(l, p);
}

/* The API is documented to pad with the nearest values, which TFLite leaves out of an average. */
static deputy_status add_average_pool(lowering *l, parameters *p)
{
    for (int i = 0; i < 2; i++) {
        const deputy_window_axis *axis = &l->info.window.axes[i];
        if ((l->result->shape.dims[1 + i] - 1) * axis->stride + axis->size >
            l->data->shape.dims[1 + i])
            return REFUSE(l->b, "padding", "the API would count it in the average");
    }
    return add_plain(l, p);
}

static deputy_status add_dense(lowering *l, parameters *p)
{
    if (!l->weights || l->weights->shape.rank != 2 || !l->weights->bytes)
        return REFUSE(l->b, "weights", "they must be a matrix");
    int64_t units = l->weights->shape.dims[0], depth = l->weights->shape.dims[1], rows = 1;
    for (int32_t d = 0; d + 1 < l->result->shape.rank; d++)
        rows *= l->result->shape.dims[d];
    TRY(add_inputs(l, "d"));
    if (l->data->shape.rank != 2 || l->data->shape.dims[1] != depth) {
        const deputy_shape matrix = {2, {rows, depth}};
        uint32_t whole = l->inputs[0];
        TRY(lowering_temporary(l, l->data, matrix, &l->inputs[0]));
        TRY(add_reshape(l, whole, &matrix, l->inputs[0]));
    }
    return add_shaped(l, p, (deputy_shape){2, {rows, units}});
}

static deputy_status add_matmul(lowering *l, parameters *p)
{
    const deputy_shape *a = &l->data->shape;
    if (!l->weights || l->weights->type != l->data->type || l->weights->quantization.count > 1)
        return REFUSE(l->b, "weights", "both sides must be of one type, with one scale each");
    if (a->rank < 2 || a->rank != l->weights->shape.rank ||
        memcmp(a->dims, l->weights->shape.dims, (size_t)(a->rank - 2) * sizeof *a->dims) != 0)
        return REFUSE(l->b, "shape", "the API does not say that it broadcasts batches");
    return add_plain(l, p);
}

static deputy_status add_softmax(lowering *l, parameters *p)
{
    if (lowering_attribute(l, "beta") != 1)
        return REFUSE(l->b, "beta", "the API has nothing like it");
    return add_plain(l, p);
}

static deputy_status add_concatenation(lowering *l, parameters *p)
{
    if (l->info.data_count < 2)
        return REFUSE(l->b, "operands", "the API joins two or more");
    return add_plain(l, p);
}

static deputy_status add_split(lowering *l, parameters *p)
{
    int32_t axis;
    double sizes[MAX_OPERANDS];
    TRY(read_constant(l, l->info.data == 0 ? 2 : 0, 1, &axis));
    axis = (int32_t)from_first_axis(l, axis);
    if (axis < 0 || axis >= l->data->shape.rank)
        return REFUSE(l->b, "axis", "it is out of range");
    for (uint32_t i = 0; i < l->node->output_count; i++)
        sizes[i] = (double)l->b->graph->tensors[l->node->outputs[i]].shape.dims[axis];
    TRY(add_number(l, SPLIT_AXIS, DEPUTY_INT64, axis, p));
    TRY(add_number(l, SPLIT_OUTPUT_NUM, DEPUTY_INT64, l->node->output_count, p));
    TRY(operands_add_parameter(l->b, SPLIT_SIZE_SPLITS, DEPUTY_INT64, sizes, l->node->output_count,
                               p));
    return add_plain(l, p);
}

static deputy_status add_slice(lowering *l, parameters *p)
{
    static const double axes[DEPUTY_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    TRY(operands_add_parameter(l->b, SLICE_AXES, DEPUTY_INT64, axes, (uint32_t)l->data->shape.rank,
                               p));
    return add_plain(l, p);
}

/* The API is unclear about its masks, so Deputy works out each axis itself and passes none. */
static deputy_status add_strided_slice(lowering *l, parameters *p)
{
    const deputy_shape *whole = &l->data->shape;
    int32_t begins[DEPUTY_MAX_RANK], strides[DEPUTY_MAX_RANK], kept = 0;
    TRY(read_constant(l, 1, whole->rank, begins));
    TRY(read_constant(l, 3, whole->rank, strides));
    unsigned from_start = (unsigned)lowering_attribute(l, "begin_mask");
    unsigned shrunk = (unsigned)lowering_attribute(l, "shrink_axis_mask");
    deputy_shape first = *whole, end = *whole, step = *whole, part = *whole;
    for (int32_t d = 0; d < whole->rank; d++) {
        if (strides[d] < 1)
            return REFUSE(l->b, "strides", "the API only slices forwards");
        int64_t begin = from_start >> d & 1 ? 0 : begins[d] + (begins[d] < 0 ? whole->dims[d] : 0);
        part.dims[d] = shrunk >> d & 1 ? 1 : l->result->shape.dims[kept++];
        first.dims[d] = begin > 0 ? begin : 0;
        step.dims[d] = strides[d];
        end.dims[d] = first.dims[d] + (part.dims[d] - 1) * strides[d] + 1;
    }
    TRY(add_inputs(l, "d"));
    TRY(builder_shape(l->b, &first, next_input(l)));
    TRY(builder_shape(l->b, &end, next_input(l)));
    TRY(builder_shape(l->b, &step, next_input(l)));
    return add_shaped(l, p, part);
}

/* A single index is a list of one, which leaves an axis that TFLite drops. */
static deputy_status add_gather(lowering *l, parameters *p)
{
    int32_t axis = (int32_t)from_first_axis(l, lowering_attribute(l, "axis"));
    if (axis < 0 || axis >= l->data->shape.rank)
        return REFUSE(l->b, "axis", "it is out of range");
    TRY(add_inputs(l, "d"));
    TRY(add_tensor_input(l, 1));
    TRY(builder_shape(l->b, &(deputy_shape){1, {axis}}, next_input(l)));
    if (lowering_input(l, 1)->shape.rank > 0)
        return add_plain(l, p);
    deputy_shape part = l->data->shape;
    part.dims[axis] = 1;
    return add_shaped(l, p, part);
}

static deputy_status add_arg_max(lowering *l, parameters *p)
{
    int32_t axis;
    TRY(read_constant(l, 1, 1, &axis));
    TRY(add_number(l, ARG_MAX_AXIS, DEPUTY_INT64, from_first_axis(l, axis), p));
    return add_plain(l, p);
}

static deputy_status add_resize(lowering *l, parameters *p)
{
    int transform = lowering_attribute(l, "half_pixel_centers") != 0
                        ? 2
                        : lowering_attribute(l, "align_corners") != 0;
    TRY(add_number(l, RESIZE_NEW_HEIGHT, DEPUTY_INT64, (double)l->result->shape.dims[1], p));
    TRY(add_number(l, RESIZE_NEW_WIDTH, DEPUTY_INT64, (double)l->result->shape.dims[2], p));
    TRY(add_number(l, RESIZE_TRANSFORM_MODE, DEPUTY_INT8, transform, p));
    return add_plain(l, p);
}

/* The runtime hands these two parameters on as they are, so they have the numbers that its drivers
 * give to float32 and int8, and not its own. */
static deputy_status add_cast(lowering *l, uint32_t from, uint32_t to, bool quantizes)
{
    enum { DRIVERS_INT8 = 32, DRIVERS_FLOAT32 = 43 };
    parameters p = {0};
    TRY(add_number(l, CAST_SRC_T, DEPUTY_INT64, quantizes ? DRIVERS_FLOAT32 : DRIVERS_INT8, &p));
    TRY(add_number(l, CAST_DST_T, DEPUTY_INT64, quantizes ? DRIVERS_INT8 : DRIVERS_FLOAT32, &p));
    return operands_add_operation(l->b, QUANT_DTYPE_CAST, &p, (oh_indexes){&from, 1},
                                  (oh_indexes){&to, 1});
}

/* A change from one quantisation to another goes through floats. */
static deputy_status add_casts(lowering *l, parameters *p)
{
    (void)p;
    bool from_levels = l->data->type != DEPUTY_FLOAT32,
         to_levels = l->result->type != DEPUTY_FLOAT32;
    if (l->data->quantization.count != from_levels || l->result->quantization.count != to_levels ||
        !(from_levels || to_levels))
        return REFUSE(l->b, "type", "the API converts between float32 and levels of one scale");
    uint32_t from, between, to;
    TRY(builder_tensor(l->b, l->node->inputs[0], &from));
    TRY(builder_tensor(l->b, l->node->outputs[0], &to));
    if (from_levels != to_levels)
        return add_cast(l, from, to, to_levels);
    TRY(lowering_temporary(l, &(deputy_tensor){.type = DEPUTY_FLOAT32}, l->data->shape, &between));
    TRY(add_cast(l, from, between, false));
    return add_cast(l, between, to, true);
}

/* clang-format off */
#define ROW(name, number, op_types, letters, ...) \
    .op = #name, .code = number, .types = op_types, .inputs = letters, .parameters = {__VA_ARGS__}
#define NONE {0}
#define FUSED(role) {role, DEPUTY_INT8, FROM_ACTIVATION, NULL, 0}
#define PADDING(role) {role, DEPUTY_INT8, FROM_PADDING, NULL, 0}
#define WINDOW(role, what) {role, DEPUTY_INT64, FROM_##what, NULL, 0}
#define AXIS(role, name) {role, DEPUTY_INT64, FROM_AXIS, name, 0}
#define LAST_AXIS(role) {role, DEPUTY_INT64, FROM_AXIS, NULL, -1}
#define ATTRIBUTE(role, type, name) {role, DEPUTY_##type, FROM_ATTRIBUTE, name, 0}
#define LITERAL(role, type, value) {role, DEPUTY_##type, FROM_ATTRIBUTE, NULL, value}
/* A reduction's factor would otherwise be 0. */
#define REDUCTION(keep, factor) ATTRIBUTE(keep, BOOL, "keep_dims"), LITERAL(factor, FLOAT32, 1)

static const op_row rows[] = {
    {ROW(ADD, 1, ANY, "d", FUSED(1))},
    {ROW(AVERAGE_POOL_2D, 2, ANY, "d", WINDOW(2, WINDOW_SIZES), WINDOW(3, STRIDES), PADDING(4), FUSED(6)),
     .add = add_average_pool},
    {ROW(CONCATENATION, 7, ANY, "d", AXIS(10, "axis")), .zeros = {"fused_activation_function"},
     .add = add_concatenation},
    {ROW(CONV_2D, 8, ANY, "dwb", WINDOW(11, STRIDES), WINDOW(13, DILATIONS), PADDING(14), FUSED(15),
         WINDOW(16, GROUPS))},
    {ROW(TRANSPOSE_CONV, 9, ANY, "dwb", WINDOW(17, STRIDES), WINDOW(19, DILATIONS), FUSED(22),
         LITERAL(23, INT64, 1)), .add = add_transposed},
    {ROW(DEPTHWISE_CONV_2D, 10, ANY, "b", WINDOW(24, STRIDES), WINDOW(26, DILATIONS), PADDING(27), FUSED(28)),
     .add = add_depthwise},
    {ROW(DIV, 11, FLOAT_ONLY, "d", FUSED(29))},
    {ROW(FULLY_CONNECTED, 15, ANY, "wb", FUSED(32), LITERAL(111, BOOL, 1)), .zeros = {"weights_format"},
     .add = add_dense},
    {ROW(GATHER, 16, ANY, "", NONE), .zeros = {"batch_dims"}, .add = add_gather},
    {ROW(HARD_SWISH, 17, ANY, "d", NONE)},
    {ROW(BATCH_MATMUL, 19, ANY, "dw", ATTRIBUTE(33, BOOL, "adj_x"), ATTRIBUTE(34, BOOL, "adj_y")),
     .add = add_matmul},
    {ROW(MAXIMUM, 20, FLOAT_ONLY, "d", NONE)},
    {ROW(MAX_POOL_2D, 21, ANY, "d", WINDOW(36, WINDOW_SIZES), WINDOW(37, STRIDES), PADDING(38), FUSED(40))},
    {ROW(MUL, 22, ANY, "d", FUSED(41))},
    {ROW(PAD, 24, ANY, "d1", LITERAL(43, FLOAT32, 0))},
    {ROW(MIRROR_PAD, 24, ANY, "d1", {116, DEPUTY_INT32, FROM_ATTRIBUTE, "mode", 1})},
    {ROW(LOGISTIC, 28, ANY, "d", NONE)},
    {ROW(SLICE, 29, ANY, "d1s", NONE), .add = add_slice},
    {ROW(SOFTMAX, 30, ANY, "d", LAST_AXIS(46)), .add = add_softmax},
    {ROW(SPLIT, 32, ANY, "d", NONE), .add = add_split},
    {ROW(SPLIT_V, 32, ANY, "d", NONE), .add = add_split},
    {ROW(SQRT, 33, FLOAT_ONLY, "d", NONE)},
    {ROW(SQUARED_DIFFERENCE, 34, FLOAT_ONLY, "d", NONE)},
    {ROW(STRIDED_SLICE, 37, ANY, "", NONE), .zeros = {"ellipsis_mask", "new_axis_mask", "offset"},
     .add = add_strided_slice},
    {ROW(SUB, 38, ANY, "d", FUSED(59))},
    {ROW(TANH, 39, ANY, "d", NONE)},
    {ROW(TRANSPOSE, 41, ANY, "d1", NONE)},
    {ROW(MEAN, 42, ANY, "d1", REDUCTION(60, 118))},
    {ROW(RESIZE_BILINEAR, 43, ANY, "d", NONE), .add = add_resize},
    {ROW(RSQRT, 44, FLOAT_ONLY, "d", NONE)},
    {ROW(RESHAPE, RESHAPE, ANY, "ds", NONE)},
    {ROW(SQUEEZE, RESHAPE, ANY, "ds", NONE)},
    {ROW(EXPAND_DIMS, RESHAPE, ANY, "ds", NONE)},
    {ROW(RELU, 47, ANY, "d", NONE)},
    {ROW(RELU6, 48, ANY, "d", NONE)},
    {ROW(QUANTIZE, QUANT_DTYPE_CAST, ANY, "", NONE), .add = add_casts},
    {ROW(DEQUANTIZE, QUANT_DTYPE_CAST, ANY, "", NONE), .add = add_casts},
    {ROW(ARG_MAX, 54, ANY, "d", LITERAL(76, BOOL, 0)), .add = add_arg_max},
    {ROW(GELU, 56, FLOAT_ONLY, "d", ATTRIBUTE(113, BOOL, "approximate"))},
    {ROW(ABS, 58, FLOAT_ONLY, "d", NONE)},
    {ROW(EXP, 60, FLOAT_ONLY, "d", NONE)},
    {ROW(SQUARE, 63, FLOAT_ONLY, "d", NONE)},
    {ROW(LEAKY_RELU, 74, FLOAT_ONLY, "d", ATTRIBUTE(92, FLOAT32, "alpha"))},
    {ROW(RELU_N1_TO_1, 76, FLOAT_ONLY, "d", LITERAL(103, FLOAT32, 1), LITERAL(104, FLOAT32, -1))},
    {ROW(COS, 79, FLOAT_ONLY, "d", NONE)},
    {ROW(LOG, 80, FLOAT_ONLY, "d", NONE)},
    {ROW(NEG, 84, FLOAT_ONLY, "d", NONE)},
    {ROW(SIN, 86, FLOAT_ONLY, "d", NONE)},
    {ROW(CEIL, 90, FLOAT_ONLY, "d", NONE)},
    {ROW(FLOOR, 93, FLOAT_ONLY, "d", NONE)},
    {ROW(L2_NORMALIZATION, 94, FLOAT_ONLY, "d", LAST_AXIS(141), LITERAL(142, FLOAT32, 1e-12)),
     .zeros = {"fused_activation_function"}},
    {ROW(LOG_SOFTMAX, 95, FLOAT_ONLY, "d", LAST_AXIS(144))},
    {ROW(MINIMUM, 97, FLOAT_ONLY, "d", NONE)},
    {ROW(REDUCE_MAX, 99, FLOAT_ONLY, "d1", REDUCTION(151, 153))},
    {ROW(REDUCE_MIN, 100, FLOAT_ONLY, "d1", REDUCTION(154, 156))},
    {ROW(SUM, 101, FLOAT_ONLY, "d1", REDUCTION(157, 159))},
};
/* clang-format on */

deputy_status ops_lower_node(nn_builder *b, const deputy_node *node)
{
    const op_row *row = NULL;
    for (size_t i = 0; i < COUNT_OF(rows) && !row; i++)
        row = strcmp(rows[i].op, node->op) == 0 ? &rows[i] : NULL;
    lowering l;
    parameters p = {0};
    TRY(lowering_open(b, node, row, &l));
    TRY(lowering_require_zeros(&l, l.row->zeros));
    if (l.row->types == FLOAT_ONLY && l.data->type != DEPUTY_FLOAT32)
        return REFUSE(b, "type", "the API has no %s on %s", node->op,
                      b->driver->core->type_name(l.data->type));
    return l.row->add ? l.row->add(&l, &p) : add_plain(&l, &p);
}
