/* A host's option struct as attributes, under the schema's names and with its values. */
#include "hosts/litert/import.h"
#include "litert/litert.h"

#include <string.h>

#define MAX_AXES 8

typedef enum reading { READ, ABSENT, UNREADABLE } reading;

static int int_at(const char *options, size_t offset)
{
    int value = 0;
    memcpy(&value, options + offset, sizeof value);
    return value;
}

static reading give_int(pool *p, int64_t value, deputy_attribute *out)
{
    out->kind = DEPUTY_ATTRIBUTE_INT;
    out->values = pool_copy(p, &value, sizeof value);
    return READ;
}

static reading read_axes(pool *p, const char *axes, bool optional, deputy_attribute *out)
{
    int count = int_at(axes, MAX_AXES * sizeof(int));
    if (count < 0 || count > MAX_AXES)
        return UNREADABLE;
    int64_t *values = POOL_NEW(p, int64_t, count);
    for (int i = 0; values && i < count; i++)
        values[i] = int_at(axes, i * sizeof(int));
    *out = (deputy_attribute){out->name, DEPUTY_ATTRIBUTE_INTS, (size_t)count, values};
    return count == 0 && optional ? ABSENT : READ;
}

static reading read_floats(pool *p, const char *field, deputy_attribute *out)
{
    struct {
        int count;
        const float *values;
    } vector;
    memcpy(&vector, field, sizeof vector);
    if (vector.count < 0 || !vector.values)
        return UNREADABLE;
    *out = (deputy_attribute){out->name, DEPUTY_ATTRIBUTE_FLOATS, (size_t)vector.count,
                              pool_copy(p, vector.values, vector.count * sizeof(float))};
    return READ;
}

static reading read_type(pool *p, int host_type, deputy_attribute *out)
{
    int type = tflite_schema_type(litert_type(host_type));
    return host_type == 0 ? ABSENT : type < 0 ? UNREADABLE : give_int(p, type, out);
}

static reading read_field(pool *p, const char *options, const tflite_field *field,
                          deputy_attribute *out)
{
    const char *at = options + field->offset;
    *out = (deputy_attribute){.name = field->name, .count = 1};
    switch (field->kind) {
    case FIELD_BOOL:
        return give_int(p, *at != 0, out);
    case FIELD_FLOAT:
        out->kind = DEPUTY_ATTRIBUTE_FLOAT;
        out->values = pool_copy(p, at, sizeof(float));
        return READ;
    case FIELD_ENUM_FROM_1:
        return int_at(at, 0) < 1 ? UNREADABLE : give_int(p, int_at(at, 0) - 1, out);
    case FIELD_TYPE:
        return read_type(p, int_at(at, 0), out);
    case FIELD_AXES:
    case FIELD_SHAPE:
        return read_axes(p, at, field->kind == FIELD_SHAPE, out);
    case FIELD_FLOAT_VECTOR:
        return read_floats(p, at, out);
    default:
        return give_int(p, int_at(at, 0), out);
    }
}

static const int64_t *read_arena_offsets(pool *p, const TfLiteContext *context,
                                         const deputy_node *node)
{
    const char *plan = NULL;
    size_t bytes = 0;
    if (!context->GetModelMetadata ||
        context->GetModelMetadata(context, TFLITE_ARENA_METADATA, &plan, &bytes) != TFLITE_OK ||
        bytes / sizeof(int) < TFLITE_ARENA_HEADER)
        return NULL;
    /* A longer plan covers other subgraphs too, and does not say which entries are whose. */
    size_t count = bytes / sizeof(int) - TFLITE_ARENA_HEADER;
    if (count > context->tensors_size)
        return NULL;
    int64_t *offsets = POOL_NEW(p, int64_t, node->input_count + node->output_count);
    for (uint32_t i = 0; offsets && i < node->input_count + node->output_count; i++) {
        size_t t = (size_t)(i < node->input_count ? node->inputs[i]
                                                  : node->outputs[i - node->input_count]);
        offsets[i] = t < count ? int_at(plan, (TFLITE_ARENA_HEADER + t) * sizeof(int)) : -1;
    }
    return offsets;
}

void attributes_read_custom(pool *p, const TfLiteContext *context, const TfLiteNode *host,
                            deputy_node *node)
{
    deputy_attribute *attributes = POOL_NEW(p, deputy_attribute, 2);
    if (p->failed)
        return;
    node->attributes = attributes;
    if (host->custom_initial_data && host->custom_initial_data_size > 0)
        attributes[node->attribute_count++] =
            (deputy_attribute){TFLITE_CUSTOM_OPTIONS, DEPUTY_ATTRIBUTE_OPAQUE,
                               (size_t)host->custom_initial_data_size, host->custom_initial_data};
    const int64_t *offsets =
        tflite_custom_op(node->op) ? NULL : read_arena_offsets(p, context, node);
    if (offsets)
        attributes[node->attribute_count++] =
            (deputy_attribute){TFLITE_ARENA_OFFSETS, DEPUTY_ATTRIBUTE_INTS,
                               node->input_count + node->output_count, offsets};
}

const char *attributes_read_builtin(pool *p, const TfLiteNode *host, const tflite_op *op,
                                    deputy_node *node)
{
    if (!op || !op->options)
        return NULL;
    if (!host->builtin_data)
        return "it has no options";
    deputy_attribute attributes[TFLITE_MAX_FIELDS];
    uint32_t count = 0;
    for (const tflite_field *field = op->options->fields; field->name; field++) {
        if (node->version < field->since)
            continue;
        reading result = read_field(p, host->builtin_data, field, &attributes[count]);
        if (result == UNREADABLE)
            return pool_format(p, "its option %s has a value that Deputy does not know",
                               field->name);
        count += result == READ;
    }
    node->attributes = pool_copy(p, attributes, count * sizeof *attributes);
    node->attribute_count = p->failed ? 0 : count;
    return NULL;
}
