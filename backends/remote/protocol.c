#include "protocol.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the protocol is little-endian");

typedef enum number_kind { BINARY_ONLY, REAL, INTEGER, TRUTH } number_kind;

typedef struct datatype {
    const char *name;
    size_t size;
    number_kind kind;
    int64_t least, most;
} datatype;

static const datatype datatypes[DEPUTY_UINT4 + 1] = {
    [DEPUTY_FLOAT32] = {"FP32", 4, REAL, 0, 0},
    [DEPUTY_FLOAT64] = {"FP64", 8, REAL, 0, 0},
    [DEPUTY_FLOAT16] = {"FP16", 2, BINARY_ONLY, 0, 0},
    [DEPUTY_BFLOAT16] = {"BF16", 2, BINARY_ONLY, 0, 0},
    [DEPUTY_INT8] = {"INT8", 1, INTEGER, INT8_MIN, INT8_MAX},
    [DEPUTY_UINT8] = {"UINT8", 1, INTEGER, 0, UINT8_MAX},
    [DEPUTY_INT16] = {"INT16", 2, INTEGER, INT16_MIN, INT16_MAX},
    [DEPUTY_UINT16] = {"UINT16", 2, INTEGER, 0, UINT16_MAX},
    [DEPUTY_INT32] = {"INT32", 4, INTEGER, INT32_MIN, INT32_MAX},
    [DEPUTY_UINT32] = {"UINT32", 4, INTEGER, 0, UINT32_MAX},
    [DEPUTY_INT64] = {"INT64", 8, INTEGER, INT64_MIN, INT64_MAX},
    [DEPUTY_UINT64] = {"UINT64", 8, INTEGER, 0, INT64_MAX},
    [DEPUTY_BOOL] = {"BOOL", 1, TRUTH, 0, 1},
};

bool protocol_offers_binary(const http_body *metadata)
{
    json_t *root = json_loadb(metadata->data, metadata->bytes, 0, NULL);
    json_t *extensions = json_object_get(root, "extensions");
    bool found = false;
    for (size_t i = 0; i < json_array_size(extensions); i++) {
        const char *name = json_string_value(json_array_get(extensions, i));
        found |= name && strcmp(name, "binary_tensor_data") == 0;
    }
    json_decref(root);
    return found;
}

/* NULL for a value that JSON cannot hold. */
static json_t *write_element(const datatype *type, const char *element)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {0};
    memcpy(&value, element, type->size);
    if (type->kind == REAL)
        return json_real(type->size == sizeof(float) ? value.narrow : value.wide);
    if (type->kind == TRUTH)
        return json_boolean(value.bits);
    if (value.bits <= (uint64_t)type->most)
        return json_integer((json_int_t)value.bits);
    return type->least ? json_integer((json_int_t)(value.bits | (uint64_t)type->least)) : NULL;
}

static bool read_element(const datatype *type, const json_t *value, char *element)
{
    if (type->kind == REAL) {
        double wide = json_number_value(value);
        float narrow = (float)wide;
        memcpy(element, type->size == sizeof narrow ? (void *)&narrow : (void *)&wide, type->size);
        return json_is_number(value) && (type->size == sizeof wide || isfinite(narrow));
    }
    int64_t whole = json_is_true(value) ? 1 : json_integer_value(value);
    memcpy(element, &whole, type->size);
    return (json_is_integer(value) || (type->kind == TRUTH && json_is_boolean(value))) &&
           whole >= type->least && whole <= type->most;
}

static json_t *write_shape(const deputy_shape *shape)
{
    json_t *dims = json_array();
    for (int32_t i = 0; i < shape->rank && dims; i++) {
        if (json_array_append_new(dims, json_integer(shape->dims[i])) != 0) {
            json_decref(dims);
            dims = NULL;
        }
    }
    return dims;
}

static json_t *write_input(const deputy_tensor *tensor, const deputy_buffer *buffer, bool binary)
{
    const datatype *type = &datatypes[tensor->type];
    json_t *data =
        binary ? json_pack("{sI}", "binary_data_size", (json_int_t)buffer->bytes) : json_array();
    for (size_t at = 0; !binary && data && at < buffer->bytes; at += type->size) {
        if (json_array_append_new(data, write_element(type, (char *)buffer->data + at)) != 0) {
            json_decref(data);
            data = NULL;
        }
    }
    return json_pack("{sssssoso}", "name", tensor->name, "datatype", type->name, "shape",
                     write_shape(&tensor->shape), binary ? "parameters" : "data", data);
}

static deputy_status check_types(const deputy_core *core, const deputy_graph *graph, bool binary)
{
    for (uint32_t i = 0; i < graph->tensor_count; i++) {
        const deputy_tensor *tensor = &graph->tensors[i];
        const datatype *type = &datatypes[tensor->type];
        if (!type->name || (!binary && type->kind == BINARY_ONLY))
            return core->fail(DEPUTY_UNSUPPORTED, "\"%s\" is %s, which %s", tensor->name,
                              core->type_name(tensor->type),
                              type->name ? "needs a server with the binary_tensor_data extension"
                                         : "the protocol cannot carry");
    }
    return DEPUTY_OK;
}

static char *write_json(const deputy_graph *graph, const deputy_call *call, bool binary)
{
    json_t *request = json_pack("{s[]s[]}", "inputs", "outputs");
    bool failed = !request;
    int digits = 9;
    for (uint32_t i = 0; i < graph->input_count && !failed; i++) {
        const deputy_tensor *tensor = &graph->tensors[graph->inputs[i]];
        digits = tensor->type == DEPUTY_FLOAT64 ? 17 : digits;
        failed = json_array_append_new(json_object_get(request, "inputs"),
                                       write_input(tensor, &call->inputs[i], binary));
    }
    for (uint32_t i = 0; i < graph->output_count && !failed; i++) {
        const char *name = graph->tensors[graph->outputs[i]].name;
        failed = json_array_append_new(
            json_object_get(request, "outputs"),
            binary ? json_pack("{sss{sb}}", "name", name, "parameters", "binary_data", 1)
                   : json_pack("{ss}", "name", name));
    }
    char *text = failed ? NULL : json_dumps(request, JSON_COMPACT | JSON_REAL_PRECISION(digits));
    json_decref(request);
    return text;
}

deputy_status protocol_write(const deputy_core *core, const deputy_graph *graph,
                             const deputy_call *call, bool binary, http_body *out)
{
    deputy_status status = check_types(core, graph, binary);
    if (status != DEPUTY_OK)
        return status;
    char *text = write_json(graph, call, binary);
    if (!text)
        return core->fail(DEPUTY_UNSUPPORTED, "an input holds what JSON cannot, such as NaN");
    size_t bytes = strlen(text);
    *out = (http_body){.bytes = bytes, .json_bytes = bytes};
    for (uint32_t i = 0; binary && i < graph->input_count; i++)
        bytes += call->inputs[i].bytes;
    char *grown = realloc(text, bytes + 1);
    if (!grown) {
        free(text);
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    }
    out->data = grown;
    for (uint32_t i = 0; binary && i < graph->input_count; i++) {
        if (call->inputs[i].bytes)
            memcpy(out->data + out->bytes, call->inputs[i].data, call->inputs[i].bytes);
        out->bytes += call->inputs[i].bytes;
    }
    return DEPUTY_OK;
}

/* The data may be flat, or nested like the shape. */
static bool read_elements(const datatype *type, const json_t *data, int depth,
                          const deputy_buffer *buffer, size_t *at)
{
    if (json_is_array(data)) {
        bool valid = depth <= DEPUTY_MAX_RANK;
        for (size_t i = 0; valid && i < json_array_size(data); i++)
            valid = read_elements(type, json_array_get(data, i), depth + 1, buffer, at);
        return valid;
    }
    *at += type->size;
    return type->kind != BINARY_ONLY && *at <= buffer->bytes &&
           read_element(type, data, (char *)buffer->data + *at - type->size);
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

static const json_t *raw_size(const json_t *output)
{
    return json_object_get(json_object_get(output, "parameters"), "binary_data_size");
}

/* Servers add and drop dimensions of 1, which moves no element. */
static bool has_layout(const json_t *theirs, const deputy_shape *ours)
{
    int32_t axis = 0;
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        const json_t *size = json_array_get(theirs, i);
        if (!json_is_integer(size))
            return false;
        if (json_integer_value(size) == 1)
            continue;
        while (axis < ours->rank && ours->dims[axis] == 1)
            axis++;
        if (axis >= ours->rank || ours->dims[axis++] != json_integer_value(size))
            return false;
    }
    while (axis < ours->rank && ours->dims[axis] == 1)
        axis++;
    return json_is_array(theirs) && axis == ours->rank;
}

/* `raw` is the raw data from this output's on. Gives what is wrong, or NULL. */
static const char *read_output(const deputy_tensor *tensor, const json_t *output, const char *raw,
                               deputy_buffer *buffer)
{
    const datatype *type = &datatypes[tensor->type];
    if (!has_text(output, "datatype", type->name))
        return "has another type";
    if (!has_layout(json_object_get(output, "shape"), &tensor->shape))
        return "has another shape";
    if (raw_size(output)) {
        if ((size_t)json_integer_value(raw_size(output)) != buffer->bytes)
            return "has the wrong size";
        if (buffer->bytes)
            memcpy(buffer->data, raw, buffer->bytes);
        return NULL;
    }
    size_t at = 0;
    bool valid = read_elements(type, json_object_get(output, "data"), 0, buffer, &at);
    return valid && at == buffer->bytes ? NULL : "has too many, too few or impossible values";
}

static const char *find_output(const deputy_tensor *tensor, const json_t *outputs,
                               const http_body *reply, deputy_buffer *buffer)
{
    size_t at = reply->json_bytes;
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        size_t bytes = (size_t)json_integer_value(raw_size(output));
        if (bytes > reply->bytes - at)
            return "is cut short";
        if (has_text(output, "name", tensor->name))
            return read_output(tensor, output, reply->data + at, buffer);
        at += bytes;
    }
    return "is missing";
}

deputy_status protocol_read(const deputy_core *core, const deputy_graph *graph,
                            const http_body *reply, deputy_call *call)
{
    json_t *root = json_loadb(reply->data, reply->json_bytes, 0, NULL);
    deputy_status status = root ? DEPUTY_OK : core->fail(DEPUTY_FAILED, "the reply is not JSON");
    for (uint32_t i = 0; i < graph->output_count && status == DEPUTY_OK; i++) {
        const deputy_tensor *tensor = &graph->tensors[graph->outputs[i]];
        const char *fault =
            find_output(tensor, json_object_get(root, "outputs"), reply, &call->outputs[i]);
        if (fault)
            status = core->fail(DEPUTY_FAILED, "in the reply, \"%s\" %s", tensor->name, fault);
    }
    json_decref(root);
    return status;
}
