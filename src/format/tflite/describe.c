/* Reads a TFLite node's window, activation and axes into its description. */
#include "format/tflite/ops.h"
#include "graph/graph.h"

#include <string.h>

enum { SCHEMA_PADDING_SAME = 0, HOST_PADDING_SAME = 1 };

static const op_meaning *find_meaning(const deputy_node *node)
{
    const tflite_op *op = node->flags & DEPUTY_NODE_CUSTOM
                              ? tflite_custom_op(node->op)
                              : tflite_builtin_op(tflite_builtin_code(node->op));
    return op && op->max_version ? &op->meaning : NULL;
}

static int32_t count_groups(const deputy_op_info *info, const deputy_tensor *data,
                            const deputy_tensor *weights)
{
    int64_t channels = tensor_length(data, -1), channels_each = tensor_length(weights, -1);
    if (info->kind == DEPUTY_OP_DEPTHWISE_CONV)
        return op_window_number(channels);
    if (info->kind == DEPUTY_OP_CONV && info->window.rank == 2)
        return channels_each ? op_window_number(channels / channels_each) : 0;
    return 1;
}

/* MediaPipe's transposed convolution has the host's option struct as its custom options. */
static void read_custom_window(const deputy_node *node, deputy_window *window)
{
    const deputy_attribute *options = node_attribute(node, TFLITE_CUSTOM_OPTIONS);
    struct {
        int32_t padding, stride_w, stride_h;
    } given;
    if (!options || attribute_bytes(options) < sizeof given)
        return;
    memcpy(&given, options->values, sizeof given);
    window->padding =
        given.padding == HOST_PADDING_SAME ? DEPUTY_PADDING_SAME_UPPER : DEPUTY_PADDING_EXPLICIT;
    window->axes[0].stride = op_window_number(given.stride_h);
    window->axes[1].stride = op_window_number(given.stride_w);
}

static void read_window(const deputy_graph *view, const deputy_node *node, deputy_op_info *info)
{
    static const struct {
        const char *size, *stride, *dilation;
    } names[] = {{"", "stride_d", "dilation_d_factor"},
                 {"filter_height", "stride_h", "dilation_h_factor"},
                 {"filter_width", "stride_w", "dilation_w_factor"}};
    const deputy_tensor *weights = node_input(view, node, info->weights);
    deputy_window *window = &info->window;
    /* Weights for images begin with a channel axis, and weights for volumes end with both. */
    bool is_volume = weights && weights->shape.rank == 5;
    window->rank = is_volume ? 3 : 2;
    window->first_axis = 1;
    if (node_int(node, "padding", SCHEMA_PADDING_SAME) == SCHEMA_PADDING_SAME)
        window->padding = DEPUTY_PADDING_SAME_UPPER;
    for (int32_t i = 0; i < window->rank; i++) {
        int32_t at = is_volume ? i : i + 1;
        int64_t size = weights ? tensor_length(weights, at) : node_int(node, names[at].size, 0);
        window->axes[i] = (deputy_window_axis){
            .size = op_window_number(size),
            .stride = op_window_number(node_int(node, names[at].stride, 1)),
            .dilation = op_window_number(node_int(node, names[at].dilation, 1))};
    }
    if (weights)
        window->groups = count_groups(info, node_input(view, node, info->data), weights);
    if (node->flags & DEPUTY_NODE_CUSTOM)
        read_custom_window(node, window);
    info->mixed_axes = op_window_axes(info);
}

static void read_node(const deputy_graph *view, const deputy_node *node, deputy_op_info *info)
{
    /* The schema numbers its first activations as deputy_activation does. */
    uint64_t fused = (uint64_t)node_int(node, TFLITE_ACTIVATION, DEPUTY_ACTIVATION_NONE);
    info->activation =
        fused < DEPUTY_ACTIVATION_OTHER ? (deputy_activation)fused : DEPUTY_ACTIVATION_OTHER;

    const deputy_tensor *data = node_input(view, node, info->data);
    int32_t rank = data ? data->shape.rank : DEPUTY_OPEN;
    switch (info->kind) {
    case DEPUTY_OP_CONV:
    case DEPUTY_OP_DEPTHWISE_CONV:
    case DEPUTY_OP_TRANSPOSE_CONV:
    case DEPUTY_OP_AVERAGE_POOL:
    case DEPUTY_OP_MAX_POOL:
    case DEPUTY_OP_NORM_POOL:
        read_window(view, node, info);
        break;
    case DEPUTY_OP_DENSE: /* It flattens data whose rows are shorter than those of its weights. */
        if (tensor_length(data, -1) == tensor_length(node_input(view, node, info->weights), -1))
            info->mixed_axes = op_axis_mask(rank, -1);
        break;
    case DEPUTY_OP_MATMUL:
        info->channel_axis -= rank > 1 && node_int(node, "adj_x", 0);
        info->mixed_axes = op_axis_mask(rank, info->channel_axis);
        break;
    case DEPUTY_OP_RESIZE:
        info->mixed_axes = op_axis_mask(rank, 1) | op_axis_mask(rank, 2);
        break;
    case DEPUTY_OP_SOFTMAX:
    case DEPUTY_OP_LOG_SOFTMAX:
    case DEPUTY_OP_TOP_K:
        info->mixed_axes = op_axis_mask(rank, -1);
        break;
    default:
        if (info->traits & DEPUTY_OP_REDUCES)
            info->mixed_axes = op_listed_axes(rank, node_input(view, node, 1));
    }
}

const op_table tflite_op_table = {.find = find_meaning, .read = read_node};
