/* A graph as an ONNX model. The messages borrow the graph's data until they are packed. */
#include "format/onnx/body.h"
#include "format/onnx/onnx.h"
#include "format/onnx/ops.h"
#include "graph/graph.h"
#include "graph/weights.h"

#include <inttypes.h>
#include <onnx.pb-c.h>
#include <stdlib.h>
#include <string.h>

#define IR_VERSION 10    /* The first with 4-bit types. It admits every opset. */
#define DEFAULT_OPSET 13 /* For a graph without a standard op. */
#define MAX_MODEL_BYTES INT32_MAX

#define ONNX_TYPE(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
#define ATTRIBUTE_TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

static const int32_t onnx_types[] = {
    [DEPUTY_FLOAT32] = ONNX_TYPE(FLOAT),     [DEPUTY_FLOAT16] = ONNX_TYPE(FLOAT16),
    [DEPUTY_BFLOAT16] = ONNX_TYPE(BFLOAT16), [DEPUTY_FLOAT64] = ONNX_TYPE(DOUBLE),
    [DEPUTY_INT8] = ONNX_TYPE(INT8),         [DEPUTY_UINT8] = ONNX_TYPE(UINT8),
    [DEPUTY_INT16] = ONNX_TYPE(INT16),       [DEPUTY_UINT16] = ONNX_TYPE(UINT16),
    [DEPUTY_INT32] = ONNX_TYPE(INT32),       [DEPUTY_UINT32] = ONNX_TYPE(UINT32),
    [DEPUTY_INT64] = ONNX_TYPE(INT64),       [DEPUTY_UINT64] = ONNX_TYPE(UINT64),
    [DEPUTY_BOOL] = ONNX_TYPE(BOOL),         [DEPUTY_COMPLEX64] = ONNX_TYPE(COMPLEX64),
    [DEPUTY_INT4] = ONNX_TYPE(INT4),         [DEPUTY_UINT4] = ONNX_TYPE(UINT4),
};

int32_t onnx_element_type(deputy_type type)
{
    return (size_t)type < COUNT_OF(onnx_types) ? onnx_types[type] : 0;
}

typedef enum role { ROLE_LOOSE, ROLE_INNER, ROLE_BOUNDARY } role;

typedef struct writer {
    const deputy_graph *view;
    bool keeps_names;
    const deputy_location *locations; /* Or NULL. */
    const int32_t *captured;          /* NULL unless the graph is a body. */
    pool pool;
    char **names; /* For each tensor. */
    Onnx__ModelProto model;
    Onnx__GraphProto graph;
    char key[HASH_TEXT_SIZE]; /* For the graph's name, or "". */
} writer;

/* The list that protobuf-c wants: pointers to `count` fresh messages. NULL if out of memory. */
static void *new_messages(pool *p, const ProtobufCMessageDescriptor *kind, size_t count)
{
    void **list = POOL_NEW(p, void *, count);
    char *messages = pool_array(p, count, kind->sizeof_message);
    if (!list || !messages)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        list[i] = messages + i * kind->sizeof_message;
        protobuf_c_message_init(kind, list[i]);
    }
    return list;
}

#define NEW_MESSAGES(p, kind, count) new_messages(p, &onnx__##kind##__descriptor, count)

/* ---- Tensors -------------------------------------------------------------------------------- */

static deputy_status type_of(const deputy_tensor *tensor, int32_t *out)
{
    *out = onnx_element_type(tensor->type);
    if (*out == 0)
        return fail(DEPUTY_UNSUPPORTED, "tensor \"%s\" has a type that cannot be written out",
                    tensor->name);
    return DEPUTY_OK;
}

static deputy_status fill_constant(const deputy_tensor *tensor, Onnx__TensorProto *out)
{
    if (shape_is_open(&tensor->shape))
        return fail(DEPUTY_INVALID, "constant \"%s\" has an open shape", tensor->name);
    out->has_data_type = true;
    out->n_dims = (size_t)tensor->shape.rank;
    out->dims = (int64_t *)tensor->shape.dims;
    out->has_raw_data = tensor->data != NULL;
    out->raw_data = (ProtobufCBinaryData){tensor->bytes, (uint8_t *)tensor->data};
    return type_of(tensor, &out->data_type);
}

static deputy_status refer_outside(writer *w, deputy_location location, size_t bytes,
                                   Onnx__TensorProto *out)
{
    char *entries[][2] = {{"location", (char *)location.file},
                          {"offset", pool_format(&w->pool, "%" PRIu64, location.offset)},
                          {"length", pool_format(&w->pool, "%zu", bytes)}};
    out->has_raw_data = false;
    out->has_data_location = true;
    out->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    out->external_data = NEW_MESSAGES(&w->pool, string_string_entry_proto, COUNT_OF(entries));
    if (w->pool.failed)
        return fail_memory();
    for (; out->n_external_data < COUNT_OF(entries); out->n_external_data++) {
        out->external_data[out->n_external_data]->key = entries[out->n_external_data][0];
        out->external_data[out->n_external_data]->value = entries[out->n_external_data][1];
    }
    return DEPUTY_OK;
}

static deputy_status add_initializer(writer *w, uint32_t t)
{
    const deputy_tensor *tensor = &w->view->tensors[t];
    Onnx__TensorProto *out = w->graph.initializer[w->graph.n_initializer++];
    out->name = w->names[t];
    TRY(fill_constant(tensor, out));
    if (w->locations && w->locations[t].file)
        return refer_outside(w, w->locations[t], tensor->bytes, out);
    return tensor->data ? DEPUTY_OK
                        : refer_outside(w, (deputy_location){out->name, 0}, tensor->bytes, out);
}

static deputy_status fill_shape(writer *w, const deputy_tensor *tensor, Onnx__TensorShapeProto *out)
{
    onnx__tensor_shape_proto__init(out);
    out->n_dim = (size_t)tensor->shape.rank;
    out->dim = NEW_MESSAGES(&w->pool, tensor_shape_proto__dimension, out->n_dim);
    if (!out->dim)
        return fail_memory();
    for (size_t i = 0; i < out->n_dim; i++) {
        if (tensor->shape.dims[i] >= 0) {
            out->dim[i]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            out->dim[i]->dim_value = tensor->shape.dims[i];
        } else if (tensor->symbols[i]) {
            out->dim[i]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            out->dim[i]->dim_param = pool_format(&w->pool, "d%u", tensor->symbols[i]);
        }
    }
    return DEPUTY_OK;
}

static deputy_status describe(writer *w, int32_t t, Onnx__ValueInfoProto *out)
{
    const deputy_tensor *tensor = &w->view->tensors[t];
    struct description {
        Onnx__TypeProto type;
        Onnx__TypeProto__Tensor tensor;
        Onnx__TensorShapeProto shape;
    } *d = POOL_NEW(&w->pool, struct description, 1);
    if (!d)
        return fail_memory();
    onnx__type_proto__init(&d->type);
    onnx__type_proto__tensor__init(&d->tensor);
    out->name = w->names[t];
    if (tensor->type == DEPUTY_TYPE_OTHER && w->captured)
        return DEPUTY_OK;
    out->type = &d->type;
    d->type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    d->type.tensor_type = &d->tensor;
    d->tensor.has_elem_type = true;
    TRY(type_of(tensor, &d->tensor.elem_type));
    if (tensor->shape.rank == DEPUTY_OPEN)
        return DEPUTY_OK;
    d->tensor.shape = &d->shape;
    return fill_shape(w, tensor, &d->shape);
}

static void assign_role(role *roles, const int32_t *list, uint32_t count, role r)
{
    for (uint32_t i = 0; i < count; i++)
        if (list[i] != DEPUTY_NO_TENSOR)
            roles[list[i]] = r;
}

static bool is_captured(const writer *w, uint32_t t)
{
    return w->captured && w->captured[t] >= 0;
}

/* The vendor's code in such a node knows the node and its tensors by the model's own names. */
static bool is_precompiled(const deputy_graph *view)
{
    return view->node_count == 1 && view->nodes->flags & DEPUTY_NODE_NO_FALLBACK;
}

static char *name_tensor(writer *w, uint32_t t)
{
    if (is_captured(w, t))
        return pool_format(&w->pool, "%c%d", CAPTURED_PREFIX, w->captured[t]);
    return w->keeps_names || is_precompiled(w->view) ? (char *)w->view->tensors[t].name
                                                     : pool_format(&w->pool, "t%u", t);
}

static deputy_status write_tensors(writer *w)
{
    const deputy_graph *view = w->view;
    Onnx__GraphProto *g = &w->graph;
    role *roles = POOL_NEW(&w->pool, role, view->tensor_count);
    w->names = POOL_NEW(&w->pool, char *, view->tensor_count);
    g->initializer = NEW_MESSAGES(&w->pool, tensor_proto, view->tensor_count);
    g->value_info = NEW_MESSAGES(&w->pool, value_info_proto, view->tensor_count);
    g->input = NEW_MESSAGES(&w->pool, value_info_proto, view->input_count);
    g->output = NEW_MESSAGES(&w->pool, value_info_proto, view->output_count);
    for (uint32_t t = 0; w->names && t < view->tensor_count; t++)
        w->names[t] = name_tensor(w, t);
    if (!w->names || w->pool.failed)
        return fail_memory();

    for (uint32_t n = 0; n < view->node_count; n++)
        assign_role(roles, view->nodes[n].outputs, view->nodes[n].output_count, ROLE_INNER);
    assign_role(roles, view->inputs, view->input_count, ROLE_BOUNDARY);
    for (uint32_t i = 0; i < view->output_count; i++)
        if (roles[view->outputs[i]] == ROLE_INNER)
            roles[view->outputs[i]] = ROLE_BOUNDARY;

    for (uint32_t t = 0; t < view->tensor_count; t++) {
        if (roles[t] == ROLE_INNER && view->tensors[t].type != DEPUTY_TYPE_OTHER)
            TRY(describe(w, (int32_t)t, g->value_info[g->n_value_info++]));
        else if (roles[t] == ROLE_LOOSE && !is_captured(w, t) &&
                 (view->tensors[t].data || view->tensors[t].bytes))
            TRY(add_initializer(w, t));
    }
    for (; g->n_input < view->input_count; g->n_input++)
        TRY(describe(w, view->inputs[g->n_input], g->input[g->n_input]));
    for (; g->n_output < view->output_count; g->n_output++)
        TRY(describe(w, view->outputs[g->n_output], g->output[g->n_output]));
    return DEPUTY_OK;
}

/* ---- Attributes ----------------------------------------------------------------------------- */

static deputy_status pack_attribute(pool *p, Onnx__AttributeProto *proto, deputy_attribute *out)
{
    proto->has_type = true;
    uint8_t *bytes = pool_array(p, onnx__attribute_proto__get_packed_size(proto), 1);
    if (!bytes)
        return fail_memory();
    out->kind = DEPUTY_ATTRIBUTE_OPAQUE;
    out->count = onnx__attribute_proto__pack(proto, bytes);
    out->values = bytes;
    return DEPUTY_OK;
}

deputy_status onnx_tensor_attribute(pool *p, const deputy_tensor *tensor, deputy_attribute *out)
{
    Onnx__TensorProto value = ONNX__TENSOR_PROTO__INIT;
    TRY(fill_constant(tensor, &value));
    Onnx__AttributeProto proto = ONNX__ATTRIBUTE_PROTO__INIT;
    proto.type = ATTRIBUTE_TYPE(TENSOR);
    proto.t = &value;
    return pack_attribute(p, &proto, out);
}

deputy_status onnx_texts_attribute(pool *p, const char *texts, size_t bytes, deputy_attribute *out)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += texts[i] == '\0';
    Onnx__AttributeProto proto = ONNX__ATTRIBUTE_PROTO__INIT;
    proto.type = ATTRIBUTE_TYPE(STRINGS);
    proto.strings = POOL_NEW(p, ProtobufCBinaryData, count);
    if (!proto.strings)
        return fail_memory();
    for (; proto.n_strings < count; texts += strlen(texts) + 1)
        proto.strings[proto.n_strings++] = (ProtobufCBinaryData){strlen(texts), (uint8_t *)texts};
    return pack_attribute(p, &proto, out);
}

static void *allocate_from_pool(void *p, size_t bytes)
{
    return pool_array(p, bytes, 1);
}

static void leave_in_pool(void *p, void *data)
{
    (void)p, (void)data;
}

static deputy_status unpack_attribute(writer *w, const deputy_attribute *attribute,
                                      Onnx__AttributeProto *out)
{
    ProtobufCAllocator allocator = {allocate_from_pool, leave_in_pool, &w->pool};
    const Onnx__AttributeProto *proto =
        onnx__attribute_proto__unpack(&allocator, attribute->count, attribute->values);
    if (!proto)
        return w->pool.failed
                   ? fail_memory()
                   : fail(DEPUTY_INVALID, "attribute \"%s\" is malformed", attribute->name);
    *out = *proto;
    return DEPUTY_OK;
}

static deputy_status write_attribute(writer *w, const deputy_attribute *attribute,
                                     Onnx__AttributeProto *out)
{
    void *values = (void *)attribute->values;
    switch (attribute->kind) {
    case DEPUTY_ATTRIBUTE_INT:
        out->type = ATTRIBUTE_TYPE(INT);
        out->has_i = true;
        out->i = *(int64_t *)values;
        break;
    case DEPUTY_ATTRIBUTE_FLOAT:
        out->type = ATTRIBUTE_TYPE(FLOAT);
        out->has_f = true;
        out->f = *(float *)values;
        break;
    case DEPUTY_ATTRIBUTE_INTS:
        out->type = ATTRIBUTE_TYPE(INTS);
        out->n_ints = attribute->count;
        out->ints = values;
        break;
    case DEPUTY_ATTRIBUTE_FLOATS:
        out->type = ATTRIBUTE_TYPE(FLOATS);
        out->n_floats = attribute->count;
        out->floats = values;
        break;
    case DEPUTY_ATTRIBUTE_TEXT:
        out->type = ATTRIBUTE_TYPE(STRING);
        out->has_s = true;
        out->s = (ProtobufCBinaryData){attribute->count, values};
        break;
    default:
        TRY(unpack_attribute(w, attribute, out));
    }
    out->has_type = true;
    out->name = (char *)attribute->name;
    return DEPUTY_OK;
}

/* ---- Nodes and the model -------------------------------------------------------------------- */

static char **names_of(writer *w, const int32_t *list, uint32_t count)
{
    char **names = POOL_NEW(&w->pool, char *, count);
    for (uint32_t i = 0; names && i < count; i++)
        names[i] = list[i] == DEPUTY_NO_TENSOR ? "" : w->names[list[i]];
    return names;
}

static deputy_status import_opset(writer *w, const char *domain, int64_t version, bool exact)
{
    Onnx__ModelProto *model = &w->model;
    for (size_t i = 0; i < model->n_opset_import; i++) {
        const Onnx__OperatorSetIdProto *opset = model->opset_import[i];
        if (strcmp(opset->domain, domain) != 0)
            continue;
        if (exact && opset->version != version)
            return fail(DEPUTY_INVALID, "domain \"%s\" has two opsets", domain);
        return DEPUTY_OK;
    }
    Onnx__OperatorSetIdProto *opset = model->opset_import[model->n_opset_import++];
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    return DEPUTY_OK;
}

static deputy_status import_opsets_of_bodies(writer *w, const deputy_node *node)
{
    const deputy_attribute *opsets = node_attribute(node, ONNX_BODY_OPSETS);
    for (size_t i = 0; opsets && i < opsets->count && i < ONNX_DOMAIN_COUNT; i++) {
        int64_t version = ((const int64_t *)opsets->values)[i];
        if (version)
            TRY(import_opset(w, onnx_domains[i], version, true));
    }
    return DEPUTY_OK;
}

static deputy_status write_node(writer *w, uint32_t n, Onnx__NodeProto *out)
{
    const deputy_node *node = &w->view->nodes[n];
    out->name = is_precompiled(w->view) ? (char *)node->name : pool_format(&w->pool, "n%u", n);
    out->op_type = (char *)node->op;
    out->domain = node->domain[0] ? (char *)node->domain : NULL;
    out->n_input = node->input_count;
    out->input = names_of(w, node->inputs, node->input_count);
    out->n_output = node->output_count;
    out->output = names_of(w, node->outputs, node->output_count);
    out->attribute = NEW_MESSAGES(&w->pool, attribute_proto, node->attribute_count);
    if (w->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        if (strncmp(node->attributes[i].name, ONNX_OWN_PREFIX, strlen(ONNX_OWN_PREFIX)) == 0)
            continue;
        Onnx__AttributeProto *attribute = out->attribute[out->n_attribute++];
        TRY(write_attribute(w, &node->attributes[i], attribute));
        if (attribute->g)
            onnx_body_rename(&w->pool, out, attribute->g);
    }
    size_t captured = (size_t)node_int(node, ONNX_CAPTURED, 0);
    out->n_input -= captured < out->n_input ? captured : out->n_input;
    TRY(import_opsets_of_bodies(w, node));
    return import_opset(w, node->domain, node->version, true);
}

static deputy_status build_model(writer *w)
{
    uint32_t node_count = w->view->node_count;
    w->model.has_ir_version = true;
    w->model.ir_version = IR_VERSION;
    w->model.producer_name = "deputy";
    w->model.graph = &w->graph;
    w->model.opset_import =
        NEW_MESSAGES(&w->pool, operator_set_id_proto, node_count + ONNX_DOMAIN_COUNT);
    w->graph.name = w->key[0] ? pool_format(&w->pool, "slice_%s", w->key) : "slice";
    w->graph.node = NEW_MESSAGES(&w->pool, node_proto, node_count);
    TRY(write_tensors(w));
    for (; w->graph.n_node < node_count; w->graph.n_node++)
        TRY(write_node(w, (uint32_t)w->graph.n_node, w->graph.node[w->graph.n_node]));
    TRY(import_opset(w, "", DEFAULT_OPSET, false));
    return w->pool.failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status pack_model(const Onnx__ModelProto *model, void **out_model, size_t *out_bytes)
{
    size_t bytes = onnx__model_proto__get_packed_size(model);
    if (bytes > MAX_MODEL_BYTES)
        return fail(DEPUTY_UNSUPPORTED, "the model takes %zu MiB, and protobuf's limit is 2 GiB",
                    bytes >> 20);
    if (posix_memalign(out_model, 64, bytes) != 0)
        return fail_memory();
    *out_bytes = onnx__model_proto__pack(model, *out_model);
    return DEPUTY_OK;
}

static deputy_status write_graph(writer w, void **out_model, size_t *out_bytes)
{
    *out_model = NULL;
    *out_bytes = 0;
    onnx__model_proto__init(&w.model);
    onnx__graph_proto__init(&w.graph);
    deputy_status status = build_model(&w);
    if (status == DEPUTY_OK)
        status = pack_model(&w.model, out_model, out_bytes);
    pool_free(&w.pool);
    return status;
}

deputy_status onnx_body_attribute(pool *p, const deputy_graph *body, const int32_t *captured,
                                  deputy_attribute *out)
{
    writer w = {.view = body,
                .captured = captured,
                .model = ONNX__MODEL_PROTO__INIT,
                .graph = ONNX__GRAPH_PROTO__INIT};
    Onnx__AttributeProto proto = ONNX__ATTRIBUTE_PROTO__INIT;
    proto.type = ATTRIBUTE_TYPE(GRAPH);
    proto.g = &w.graph;
    deputy_status status = build_model(&w);
    if (status == DEPUTY_OK)
        status = pack_attribute(p, &proto, out);
    pool_free(&w.pool);
    return status;
}

/* A provider may keep what it compiles under the graph's name, and never look at the weights. */
static deputy_status write_model(const deputy_graph *view, void **out_model, size_t *out_bytes)
{
    writer w = {.view = view};
    if (graph_weight_bytes(view) <= MAX_MODEL_BYTES) /* Otherwise it is about to be refused. */
        hash_format(graph_hash(view), w.key);
    return write_graph(w, out_model, out_bytes);
}

static deputy_status write_light_model(const deputy_graph *view, const deputy_location *locations,
                                       void **out_model, size_t *out_bytes)
{
    return write_graph((writer){.view = view, .locations = locations}, out_model, out_bytes);
}

deputy_status onnx_write_with_names(const deputy_graph *view, void **out_model, size_t *out_bytes)
{
    return write_graph((writer){.view = view, .keeps_names = true}, out_model, out_bytes);
}

const model_format onnx_format = {
    .name = "onnx",
    .engine = "onnxruntime",
    .write = write_model,
    .write_light = write_light_model,
};
