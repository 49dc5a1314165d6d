#include "wire.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *wire_format(deputy_format format)
{
    return format == DEPUTY_TFLITE ? "tflite" : "onnx";
}

json_t *wire_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* If the text is not UTF-8, each byte over 127 becomes "?". */
static json_t *wire_text(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    if (!plain)
        return string;
    for (char *c = plain; *c; c++)
        *c = *c & 0x80 ? '?' : *c;
    string = json_string(plain);
    free(plain);
    return string;
}

static json_t *real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *int32s(const int32_t *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = wire_append(list, json_integer(values[i]));
    return list;
}

static json_t *int64s(const int64_t *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = wire_append(list, json_integer(values[i]));
    return list;
}

static json_t *floats(const float *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = wire_append(list, real(values[i]));
    return list;
}

json_t *wire_shape(const deputy_shape *shape)
{
    return shape->rank < 0 ? json_null() : int64s(shape->dims, (size_t)shape->rank);
}

static json_t *attribute_value(const deputy_attribute *a)
{
    switch (a->kind) {
    case DEPUTY_ATTRIBUTE_INT:
        return json_integer(*(const int64_t *)a->values);
    case DEPUTY_ATTRIBUTE_FLOAT:
        return real(*(const float *)a->values);
    case DEPUTY_ATTRIBUTE_INTS:
        return int64s(a->values, a->count);
    case DEPUTY_ATTRIBUTE_FLOATS:
        return floats(a->values, a->count);
    case DEPUTY_ATTRIBUTE_TEXT:
        return wire_text(a->values ? a->values : "");
    default:
        return json_null();
    }
}

/* Each name is for one bit, from the lowest on. */
static json_t *trait_names(uint32_t traits)
{
    static const char *const names[] = {"moves_data", "elementwise", "reduces",     "discrete",
                                        "selects",    "reads_shape", "keeps_scale", "takes_scales"};
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (traits >> i & 1)
            list = wire_append(list, json_string(names[i]));
    return list;
}

static json_t *window_json(const deputy_window *window)
{
    static const char *const paddings[] = {"explicit", "same_upper", "same_lower"};
    if (window->rank == 0)
        return json_null();
    json_t *axes = json_array();
    for (const deputy_window_axis *a = window->axes; a < window->axes + window->rank; a++)
        axes = wire_append(axes, json_pack("{s:i, s:i, s:i, s:i, s:i}", "size", a->size, "stride",
                                           a->stride, "dilation", a->dilation, "pad_before",
                                           a->pad_before, "pad_after", a->pad_after));
    return json_pack("{s:i, s:i, s:s, s:o}", "first_axis", window->first_axis, "groups",
                     window->groups, "padding", paddings[window->padding], "axes", axes);
}

static json_t *info_json(const deputy_graph *graph, const deputy_node *node)
{
    static const char *const activations[] = {"none",  "relu", "relu_n1_to_1",
                                              "relu6", "tanh", "other"};
    deputy_op_info info = core->describe(graph, node);
    json_t *data = json_array();
    for (int32_t i = 0; i < info.data_count; i++)
        data = wire_append(data, json_integer(info.data + i * info.data_step));
    /* With an open rank there are no axes to list, and the op may mix any. */
    int32_t rank = info.data_count ? graph->tensors[node->inputs[info.data]].shape.rank : 0;
    json_t *mixed = rank < 0 && info.mixed_axes ? json_null() : json_array();
    for (int32_t axis = 0; axis < rank; axis++)
        if (info.mixed_axes >> axis & 1)
            mixed = wire_append(mixed, json_integer(axis));
    return json_pack("{s:s, s:o, s:o, s:i, s:i, s:i, s:i, s:i, s:o, s:s, s:o}", "kind",
                     core->kind_name(info.kind), "traits", trait_names(info.traits), "data", data,
                     "weights", info.weights, "bias", info.bias, "indices", info.indices,
                     "channel_axis", info.channel_axis, "output_channel_axis",
                     info.output_channel_axis, "mixed_axes", mixed, "activation",
                     activations[info.activation], "window", window_json(&info.window));
}

static json_t *node_json(const deputy_graph *graph, const deputy_node *node)
{
    json_t *attributes = json_object();
    for (const deputy_attribute *a = node->attributes; a < node->attributes + node->attribute_count;
         a++) {
        json_t *name = wire_text(a->name);
        attributes = put(attributes, json_string_value(name), attribute_value(a));
        json_decref(name);
    }
    return json_pack("{s:o, s:o, s:o, s:i, s:o, s:o, s:o, s:I, s:o}", "name", wire_text(node->name),
                     "op", wire_text(node->op), "domain", wire_text(node->domain), "version",
                     node->version, "inputs", int32s(node->inputs, node->input_count), "outputs",
                     int32s(node->outputs, node->output_count), "attributes", attributes, "macs",
                     (json_int_t)node->macs, "info", info_json(graph, node));
}

static json_t *tensor_json(const deputy_tensor *tensor)
{
    const deputy_quantization *q = &tensor->quantization;
    return json_pack("{s:o, s:s, s:o, s:b, s:o, s:o, s:i}", "name", wire_text(tensor->name), "type",
                     core->type_name(tensor->type), "shape", wire_shape(&tensor->shape), "constant",
                     tensor->data != NULL, "scales", floats(q->scales, q->count), "zero_points",
                     int32s(q->zero_points, q->count), "axis", q->axis);
}

json_t *wire_graph(const deputy_graph *graph)
{
    json_t *tensors = json_array();
    for (uint32_t t = 0; t < graph->tensor_count; t++)
        tensors = wire_append(tensors, tensor_json(&graph->tensors[t]));
    json_t *nodes = json_array();
    for (uint32_t n = 0; n < graph->node_count; n++)
        nodes = wire_append(nodes, node_json(graph, &graph->nodes[n]));
    return json_pack("{s:s, s:o, s:o, s:o, s:o}", "format", wire_format(graph->format), "tensors",
                     tensors, "nodes", nodes, "inputs", int32s(graph->inputs, graph->input_count),
                     "outputs", int32s(graph->outputs, graph->output_count));
}

json_t *wire_opening(const deputy_open_arguments *arguments, const char *argument)
{
    json_t *options = json_object();
    for (uint32_t i = 0; i < arguments->option_count; i++)
        options = put(options, arguments->options[i].key, wire_text(arguments->options[i].value));
    json_t *formats = json_array();
    for (deputy_format format = DEPUTY_TFLITE; format <= DEPUTY_ONNX; format++)
        if (arguments->formats & 1U << format)
            formats = wire_append(formats, json_string(wire_format(format)));
    return json_pack("{s:s, s:i, s:o, s:o, s:o, s:o, s:b}", "call", "open", "protocol",
                     PROTOCOL_VERSION, "name", wire_text(arguments->name), "argument",
                     wire_text(argument), "options", options, "formats", formats, "serving",
                     arguments->serving);
}
