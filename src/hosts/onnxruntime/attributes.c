#include "hosts/onnxruntime/attributes.h"

#include "format/onnx/onnx.h"
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    deputy_attribute_kind kind;
    size_t size;
} plain_kinds[] = {
    [ORT_OP_ATTR_INT] = {DEPUTY_ATTRIBUTE_INT, sizeof(int64_t)},
    [ORT_OP_ATTR_INTS] = {DEPUTY_ATTRIBUTE_INTS, sizeof(int64_t)},
    [ORT_OP_ATTR_FLOAT] = {DEPUTY_ATTRIBUTE_FLOAT, sizeof(float)},
    [ORT_OP_ATTR_FLOATS] = {DEPUTY_ATTRIBUTE_FLOATS, sizeof(float)},
    [ORT_OP_ATTR_STRING] = {DEPUTY_ATTRIBUTE_TEXT, 1},
    [ORT_OP_ATTR_STRINGS] = {DEPUTY_ATTRIBUTE_TEXT, 1},
};

static deputy_status read_plain(const ort_engine *e, const OrtOpAttr *from, OrtOpAttrType type,
                                pool *p, deputy_attribute *out)
{
    /* Asking for the size is an error whenever the size is not 0. */
    size_t bytes = 0;
    e->api->ReleaseStatus(e->api->ReadOpAttr(from, type, NULL, 0, &bytes));
    void *values = pool_array(p, bytes + 1, 1);
    if (!values)
        return fail_memory();
    if (bytes)
        TRY(ORT_CALL(e, ReadOpAttr, from, type, values, bytes, &bytes));
    if (type == ORT_OP_ATTR_STRINGS)
        return onnx_texts_attribute(p, values, bytes, out);
    out->kind = plain_kinds[type].kind;
    out->count = bytes / plain_kinds[type].size;
    out->values = values;
    return DEPUTY_OK;
}

static deputy_status pack_value(const ort_engine *e, const OrtValue *value, pool *p,
                                deputy_attribute *out)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    TRY(ORT_CALL(e, GetTensorTypeAndShape, value, &info));
    deputy_status status = ORT_CALL(e, GetTensorElementType, info, &type);
    e->api->ReleaseTensorTypeAndShapeInfo(info);
    TRY(status);
    deputy_buffer buffer;
    TRY(ort_read_value(e, value, &buffer));
    deputy_tensor tensor = {.name = out->name,
                            .type = ort_type_to_deputy(type),
                            .shape = buffer.shape,
                            .data = buffer.data,
                            .bytes = buffer.bytes};
    return onnx_tensor_attribute(p, &tensor, out);
}

static deputy_status read_attribute(const ort_engine *e, const OrtOpAttr *from, pool *p,
                                    deputy_attribute *out)
{
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    TRY(ORT_CALL(e, OpAttr_GetType, from, &type));
    if (type == ORT_OP_ATTR_TENSOR) {
        OrtValue *value = NULL;
        TRY(ORT_CALL(e, OpAttr_GetTensorAttributeAsOrtValue, from, &value));
        deputy_status status = pack_value(e, value, p, out);
        e->api->ReleaseValue(value);
        return status;
    }
    if ((size_t)type >= COUNT_OF(plain_kinds) || plain_kinds[type].size == 0)
        return fail(DEPUTY_UNSUPPORTED, "the host does not show values of its kind");
    return read_plain(e, from, type, p, out);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const deputy_attribute *)a)->name, ((const deputy_attribute *)b)->name);
}

deputy_status attributes_import(const ort_engine *e, const OrtNode *host_node,
                                const deputy_attribute *more, size_t more_count, pool *p,
                                deputy_node *node)
{
    size_t count = 0;
    TRY(ORT_CALL(e, Node_GetNumAttributes, host_node, &count));
    const OrtOpAttr **from = POOL_NEW(p, const OrtOpAttr *, count);
    deputy_attribute *attributes = POOL_NEW(p, deputy_attribute, count + more_count);
    if (p->failed)
        return fail_memory();
    TRY(ORT_CALL(e, Node_GetAttributes, host_node, from, count));
    size_t kept = 0;
    for (; kept < more_count; kept++)
        attributes[kept] = more[kept];
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        TRY(ORT_CALL(e, OpAttr_GetName, from[i], &name));
        if (node_attribute(
                &(deputy_node){.attributes = more, .attribute_count = (uint32_t)more_count}, name))
            continue;
        deputy_attribute *own = &attributes[kept++];
        own->name = pool_text(p, name);
        deputy_status status = p->failed ? fail_memory() : read_attribute(e, from[i], p, own);
        if (status != DEPUTY_OK)
            return status_context(status == DEPUTY_NO_MEMORY ? status : DEPUTY_UNSUPPORTED,
                                  "attribute \"%s\" cannot be written out", name);
    }
    /* The host's order is a hash table's, and a graph's hash must not depend on it. */
    qsort(attributes, kept, sizeof *attributes, compare_names);
    node->attributes = attributes;
    node->attribute_count = (uint32_t)kept;
    return DEPUTY_OK;
}
