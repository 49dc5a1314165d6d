#include "hosts/onnxruntime/import.h"

#include "format/onnx/ops.h"
#include "format/op_info.h"
#include "hosts/onnxruntime/bodies.h"
#include "hosts/onnxruntime/ops.h"

#include <string.h>

typedef struct value_list {
    const OrtValueInfo **items;
    size_t count;
} value_list;

typedef struct node_values {
    value_list inputs, outputs;
    value_list captured; /* What the node's bodies read from this graph. */
} node_values;

typedef struct importer {
    const ort_engine *engine;
    const import_source *from;
    const weight_override *overrides;
    imported *out;
    pool scratch;
    json_t *tensors, *symbols, *opsets; /* From names to numbers. */
    const OrtNode **host_nodes;
    size_t node_count;
    node_values *values;
    value_list inputs, outputs;
    const char **tensor_refusals; /* For each tensor: why it cannot be in a region, or NULL. */
    bool is_body; /* It is written out at once, so it borrows the host's constants. */
} importer;

/* The host gives every list through two calls. */
#define READ_LIST(im, from, count_call, list_call, out_items, out_count)                           \
    do {                                                                                           \
        TRY(ORT_CALL((im)->engine, count_call, from, &(out_count)));                               \
        (out_items) = pool_array(&(im)->scratch, out_count, sizeof(void *));                       \
        TRY((out_items) ? ORT_CALL((im)->engine, list_call, from, out_items, out_count)            \
                        : fail_memory());                                                          \
    } while (0)

static deputy_status remember(json_t *map, const char *name, int64_t number)
{
    return json_object_set_new_nocheck(map, name, json_integer(number)) ? fail_memory() : DEPUTY_OK;
}

/* ---- Tensors -------------------------------------------------------------------------------- */

static deputy_status read_symbols(importer *im, const OrtTensorTypeAndShapeInfo *info,
                                  deputy_tensor *tensor)
{
    const char *names[DEPUTY_MAX_RANK] = {0};
    int32_t rank = tensor->shape.rank;
    if (rank > 0)
        TRY(ORT_CALL(im->engine, GetSymbolicDimensions, info, names, (size_t)rank));
    for (int32_t i = 0; i < rank; i++) {
        if (tensor->shape.dims[i] != DEPUTY_OPEN || !names[i] || !names[i][0])
            continue;
        size_t known = json_object_size(im->symbols);
        if (!json_object_get(im->symbols, names[i]) && known < UINT16_MAX)
            TRY(remember(im->symbols, names[i], (int64_t)known + 1));
        tensor->symbols[i] = (uint16_t)json_integer_value(json_object_get(im->symbols, names[i]));
    }
    return DEPUTY_OK;
}

static deputy_status read_type(importer *im, const OrtValueInfo *value, deputy_tensor *tensor)
{
    const ort_engine *e = im->engine;
    const OrtTypeInfo *type = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    TRY(ORT_CALL(e, GetValueInfoTypeInfo, value, &type));
    if (type)
        TRY(ORT_CALL(e, GetOnnxTypeFromTypeInfo, type, &kind));
    if (kind != ONNX_TYPE_TENSOR)
        return fail(DEPUTY_UNSUPPORTED, "it is a sequence, a map, optional or sparse");

    const OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    TRY(ORT_CALL(e, CastTypeInfoToTensorInfo, type, &info));
    TRY(ORT_CALL(e, GetTensorElementType, info, &element));
    if (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return fail(DEPUTY_UNSUPPORTED, "it holds strings");
    tensor->type = ort_type_to_deputy(element);
    if (tensor->type == DEPUTY_TYPE_OTHER)
        return fail(DEPUTY_UNSUPPORTED, "Deputy lacks ONNX's element type %d", element);
    TRY(ort_read_shape(e, info, &tensor->shape));
    return read_symbols(im, info, tensor);
}

/* An initializer that a call may override is an input like any other. */
static deputy_status borrow_constant(importer *im, const OrtValueInfo *value, deputy_tensor *tensor)
{
    bool constant = false;
    const OrtValue *held = NULL;
    TRY(ORT_CALL(im->engine, ValueInfo_IsConstantInitializer, value, &constant));
    if (!constant && im->from->is_only_read)
        TRY(ORT_CALL(im->engine, ValueInfo_IsOptionalGraphInput, value, &constant));
    if (!constant)
        return DEPUTY_OK;
    TRY(ORT_CALL(im->engine, ValueInfo_GetInitializerValue, value, &held));
    if (!held)
        return fail(DEPUTY_UNSUPPORTED, "the host does not show its value");
    deputy_buffer buffer;
    TRY(ort_read_value(im->engine, held, &buffer));
    tensor->shape = buffer.shape;
    tensor->bytes = buffer.bytes;
    tensor->data = buffer.bytes ? buffer.data : "";
    return DEPUTY_OK;
}

static deputy_status apply_override(const weight_override *override, deputy_tensor *tensor)
{
    if (override->refusal)
        return fail(DEPUTY_UNSUPPORTED, "%s", override->refusal);
    if (override->is_input || override->data)
        tensor->data = override->is_input ? NULL : override->data;
    return DEPUTY_OK;
}

/* Only the engine meets such a value, so it may be of any type and rank. */
static bool is_inner(const importer *im, const OrtValueInfo *value)
{
    bool is_weight = true, is_input = true, has_default = true, is_output = true, is_outer = true;
    const ort_engine *e = im->engine;
    return ORT_CALL(e, ValueInfo_IsConstantInitializer, value, &is_weight) == DEPUTY_OK &&
           ORT_CALL(e, ValueInfo_IsRequiredGraphInput, value, &is_input) == DEPUTY_OK &&
           ORT_CALL(e, ValueInfo_IsOptionalGraphInput, value, &has_default) == DEPUTY_OK &&
           ORT_CALL(e, ValueInfo_IsGraphOutput, value, &is_output) == DEPUTY_OK &&
           ORT_CALL(e, ValueInfo_IsFromOuterScope, value, &is_outer) == DEPUTY_OK && !is_weight &&
           !has_default && (im->is_body || !(is_input || is_output || is_outer));
}

static deputy_status find_tensor(importer *im, const OrtValueInfo *value, int32_t *out)
{
    const char *name = "";
    if (value)
        TRY(ORT_CALL(im->engine, GetValueInfoName, value, &name));
    const json_t *known = json_object_get(im->tensors, name);
    if (known || !name[0]) {
        *out = known ? (int32_t)json_integer_value(known) : DEPUTY_NO_TENSOR;
        return DEPUTY_OK;
    }
    graph *g = im->out->graph;
    *out = (int32_t)g->view.tensor_count++;
    deputy_tensor *tensor = &g->tensors[*out];
    *tensor = (deputy_tensor){
        .name = pool_text(&g->pool, name), .index = *out, .shape.rank = DEPUTY_OPEN};
    deputy_status status = read_type(im, value, tensor);
    if (status == DEPUTY_UNSUPPORTED && is_inner(im, value)) {
        *tensor = (deputy_tensor){.name = tensor->name, .index = *out, .shape.rank = DEPUTY_OPEN};
        return remember(im->tensors, name, *out);
    }
    if (status == DEPUTY_OK)
        status = borrow_constant(im, value, tensor);
    if (status == DEPUTY_OK && im->overrides) {
        status = apply_override(&im->overrides[*out], tensor);
        im->out->is_watched[*out] = im->overrides[*out].is_watched;
    }
    if (status == DEPUTY_NO_MEMORY)
        return status;
    if (status != DEPUTY_OK)
        im->tensor_refusals[*out] =
            pool_format(&g->pool, "\"%s\" cannot be in a region: %s", name, status_message());
    return remember(im->tensors, name, *out);
}

static deputy_status find_tensors(importer *im, const value_list *list, int32_t *out)
{
    for (size_t i = 0; i < list->count; i++)
        TRY(find_tensor(im, list->items[i], &out[i]));
    return DEPUTY_OK;
}

static int32_t tensor_at(const deputy_node *node, uint32_t i)
{
    return i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

static const char *plain_domain(const char *domain)
{
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static deputy_status name_node(importer *im, const OrtNode *from, deputy_node *node)
{
    const ort_engine *e = im->engine;
    pool *p = &im->out->graph->pool;
    size_t id = 0;
    TRY(ORT_CALL(e, Node_GetId, from, &id));
    TRY(ORT_CALL(e, Node_GetName, from, &node->name));
    TRY(ORT_CALL(e, Node_GetOperatorType, from, &node->op));
    TRY(ORT_CALL(e, Node_GetDomain, from, &node->domain));
    node->index = (int32_t)id;
    node->name = pool_text(p, node->name);
    node->op = pool_text(p, node->op);
    node->domain = pool_text(p, plain_domain(node->domain));
    if (p->failed)
        return fail_memory();
    node->version = (int32_t)json_integer_value(json_object_get(im->opsets, node->domain));
    return DEPUTY_OK;
}

static deputy_status connect_node(importer *im, const node_values *values, deputy_node *node)
{
    pool *p = &im->out->graph->pool;
    node->input_count = (uint32_t)(values->inputs.count + values->captured.count);
    node->output_count = (uint32_t)values->outputs.count;
    int32_t *inputs = POOL_NEW(p, int32_t, node->input_count);
    int32_t *outputs = POOL_NEW(p, int32_t, node->output_count);
    if (!inputs || !outputs)
        return fail_memory();
    node->inputs = inputs;
    node->outputs = outputs;
    TRY(find_tensors(im, &values->inputs, inputs));
    TRY(find_tensors(im, &values->captured, inputs + values->inputs.count));
    return find_tensors(im, &values->outputs, outputs);
}

/* A value of DEPUTY_TYPE_OTHER cannot cross a cut, so its node is copied to each of its readers. */
static void mark_other_types(const graph *g, deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        int32_t t = tensor_at(node, i);
        if (t != DEPUTY_NO_TENSOR && g->tensors[t].type == DEPUTY_TYPE_OTHER)
            node->flags |= NODE_VARIES | (i < node->input_count ? 0 : DEPUTY_NODE_JOINS_CONSUMER);
    }
}

/* Returns DEPUTY_UNSUPPORTED, with the reason, for a node that must stay with the host. */
static deputy_status check_node(importer *im, const OrtNode *from, deputy_node *node)
{
    graph *g = im->out->graph;
    const char *provider = NULL;
    TRY(ORT_CALL(im->engine, Node_GetEpName, from, &provider));
    if (provider && provider[0])
        return fail(DEPUTY_UNSUPPORTED, "%s has taken it", provider);
    if (im->from->is_apart && im->from->is_apart[node - g->nodes])
        return fail(DEPUTY_UNSUPPORTED, "the host runs it, and its bodies are planned apart");
    bodies_owner owner = {im->engine, im->from->settings, from, g, node, import_body};
    TRY(bodies_import(&owner));
    const char *refusal = ops_describe(g, node);
    bool is_precompiled = refusal == onnx_precompiled;
    refusal = is_precompiled ? NULL : refusal;
    mark_other_types(g, node);
    for (const char *const *domain = im->from->settings->custom_domains; !refusal && *domain;
         domain++)
        if (strcmp(*domain, node->domain) == 0)
            refusal = "the application has kernels of its own in this op's domain";
    for (uint32_t i = 0; !refusal && i < node->input_count + node->output_count; i++)
        refusal =
            tensor_at(node, i) == DEPUTY_NO_TENSOR ? NULL : im->tensor_refusals[tensor_at(node, i)];
    if (is_precompiled && !refusal) {
        im->out->is_precompiled[node - g->nodes] = !im->from->settings->refusal;
        refusal = im->from->settings->refusal ? im->from->settings->refusal : onnx_precompiled;
    }
    return refusal ? fail(DEPUTY_UNSUPPORTED, "%s", refusal) : DEPUTY_OK;
}

static deputy_status import_node(importer *im, size_t n)
{
    graph *g = im->out->graph;
    deputy_node *node = &g->nodes[n];
    TRY(name_node(im, im->host_nodes[n], node));
    TRY(connect_node(im, &im->values[n], node));
    node->macs = op_count_macs(&g->view, node);
    deputy_status status = check_node(im, im->host_nodes[n], node);
    if (status == DEPUTY_NO_MEMORY)
        return status;
    im->out->refusals[n] =
        status == DEPUTY_OK ? im->from->settings->refusal : pool_text(&g->pool, status_message());
    for (uint32_t i = 0; im->overrides && i < node->input_count; i++)
        if (node->inputs[i] != DEPUTY_NO_TENSOR)
            im->out->reads_initializer[n] |= im->overrides[node->inputs[i]].is_input ||
                                             im->overrides[node->inputs[i]].is_watched;
    return DEPUTY_OK;
}

/* ---- The graph ------------------------------------------------------------------------------ */

static deputy_status read_opsets(importer *im)
{
    size_t count = 0;
    TRY(ORT_CALL(im->engine, Graph_GetNumOperatorSets, im->from->graph, &count));
    const char **domains = POOL_NEW(&im->scratch, const char *, count);
    int64_t *versions = POOL_NEW(&im->scratch, int64_t, count);
    if (!domains || !versions)
        return fail_memory();
    TRY(ORT_CALL(im->engine, Graph_GetOperatorSets, im->from->graph, domains, versions, count));
    for (size_t i = 0; i < count; i++)
        TRY(remember(im->opsets, plain_domain(domains[i]), versions[i]));
    return DEPUTY_OK;
}

static deputy_status read_node_values(importer *im, const OrtNode *node, node_values *v)
{
    READ_LIST(im, node, Node_GetNumInputs, Node_GetInputs, v->inputs.items, v->inputs.count);
    READ_LIST(im, node, Node_GetNumOutputs, Node_GetOutputs, v->outputs.items, v->outputs.count);
    READ_LIST(im, node, Node_GetNumImplicitInputs, Node_GetImplicitInputs, v->captured.items,
              v->captured.count);
    return DEPUTY_OK;
}

static deputy_status read_lists(importer *im)
{
    const OrtGraph *from = im->from->graph;
    READ_LIST(im, from, Graph_GetNumNodes, Graph_GetNodes, im->host_nodes, im->node_count);
    READ_LIST(im, from, Graph_GetNumInputs, Graph_GetInputs, im->inputs.items, im->inputs.count);
    READ_LIST(im, from, Graph_GetNumOutputs, Graph_GetOutputs, im->outputs.items,
              im->outputs.count);
    im->values = POOL_NEW(&im->scratch, node_values, im->node_count);
    if (!im->values)
        return fail_memory();
    for (size_t n = 0; n < im->node_count; n++)
        TRY(read_node_values(im, im->host_nodes[n], &im->values[n]));
    return read_opsets(im);
}

static deputy_status make_room(importer *im)
{
    size_t tensors = im->inputs.count + im->outputs.count;
    for (const node_values *v = im->values; v < im->values + im->node_count; v++)
        tensors += v->inputs.count + v->outputs.count + v->captured.count;
    TRY(graph_create(DEPUTY_ONNX, tensors, im->node_count, im->inputs.count, im->outputs.count,
                     &im->out->graph));
    graph *g = im->out->graph;
    g->view.tensor_count = 0;
    im->out->host_nodes = pool_copy(&g->pool, im->host_nodes, im->node_count * sizeof(void *));
    im->out->refusals = POOL_NEW(&g->pool, const char *, im->node_count);
    im->out->is_precompiled = POOL_NEW(&g->pool, bool, im->node_count);
    im->out->reads_initializer = POOL_NEW(&g->pool, bool, im->node_count);
    im->out->is_watched = POOL_NEW(&g->pool, bool, tensors);
    im->tensor_refusals = POOL_NEW(&im->scratch, const char *, tensors);
    return g->pool.failed || !im->tensor_refusals ? fail_memory() : DEPUTY_OK;
}

static deputy_status import_all(importer *im)
{
    if (!im->tensors || !im->symbols || !im->opsets)
        return fail_memory();
    TRY(read_lists(im));
    TRY(make_room(im));
    graph *g = im->out->graph;
    TRY(find_tensors(im, &im->inputs, g->inputs));
    for (size_t n = 0; n < im->node_count; n++)
        TRY(import_node(im, n));
    TRY(find_tensors(im, &im->outputs, g->outputs));
    if (!im->is_body)
        TRY(constants_keep(g, im->out->refusals, im->from->earlier));
    TRY(graph_finish(g));
    ops_join_activations(g);
    return DEPUTY_OK;
}

static deputy_status import_any(const import_source *from, const weight_override *overrides,
                                bool is_body, imported *out)
{
    *out = (imported){0};
    importer im = {.engine = from->engine,
                   .from = from,
                   .overrides = overrides,
                   .is_body = is_body,
                   .out = out,
                   .tensors = json_object(),
                   .symbols = json_object(),
                   .opsets = json_object()};
    deputy_status status = import_all(&im);
    json_decref(im.tensors);
    json_decref(im.symbols);
    json_decref(im.opsets);
    pool_free(&im.scratch);
    if (status != DEPUTY_OK) {
        graph_release(out->graph);
        *out = (imported){0};
    }
    return status;
}

deputy_status import_body(const import_source *from, imported *out)
{
    return import_any(from, NULL, true, out);
}

deputy_status import_graph(const import_source *from, const weight_override *overrides,
                           imported *out)
{
    return import_any(from, overrides, false, out);
}
