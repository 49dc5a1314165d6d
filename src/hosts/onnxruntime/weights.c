#include "hosts/onnxruntime/weights.h"

#include "base/text.h"
#include "format/onnx/onnx.h"
#include "format/op_info.h"
#include "hosts/onnxruntime/probe.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The constants that AddInitializer has replaced, in a graph that still has the model's values. */
typedef struct supply {
    const ort_engine *engine;
    const host_settings *settings;
    const imported *model;
    pool pool;
    int32_t *tensors;
    const char **names;
    OrtValue **values;
    uint32_t count;
} supply;

static deputy_status open_probe(const supply *s, const deputy_graph *view, bool optimizes,
                                json_t *supplied, OrtSession **out)
{
    void *model = NULL;
    size_t bytes = 0;
    TRY(supplied ? onnx_write_with_names(view, &model, &bytes) : fail_memory());
    deputy_status status =
        probe_session(s->engine, s->settings->options, model, bytes, optimizes, supplied, out);
    free(model);
    return status;
}

/* ---- Which weights, and their values -------------------------------------------------------- */

/* AddInitializer refuses a name that it already has, which is the only way to ask for one. */
static deputy_status find_supplied(supply *s)
{
    static const float anything = 0;
    const ort_engine *e = s->engine;
    const deputy_graph *view = &s->model->graph->view;
    s->tensors = POOL_NEW(&s->pool, int32_t, view->tensor_count);
    s->names = POOL_NEW(&s->pool, const char *, view->tensor_count);
    s->values = POOL_NEW(&s->pool, OrtValue *, view->tensor_count);
    if (s->pool.failed)
        return fail_memory();
    OrtSessionOptions *copy = NULL;
    OrtValue *value = NULL;
    deputy_buffer scalar = {.data = (void *)&anything, .bytes = sizeof anything};
    deputy_status status = ort_wrap_buffer(e, DEPUTY_FLOAT32, &scalar, &value);
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, CloneSessionOptions, s->settings->options, &copy);
    for (uint32_t t = 0; status == DEPUTY_OK && t < view->tensor_count; t++) {
        const deputy_tensor *tensor = &view->tensors[t];
        OrtStatus *refused =
            tensor->data ? e->api->AddInitializer(copy, tensor->name, value) : NULL;
        if (refused) {
            s->names[s->count] = tensor->name;
            s->tensors[s->count++] = (int32_t)t;
        }
        e->api->ReleaseStatus(refused);
    }
    e->api->ReleaseSessionOptions(copy);
    e->api->ReleaseValue(value);
    return status;
}

/* A model whose outputs are tiny initializers of the same names gives the application's values. */
static deputy_status read_values(supply *s)
{
    static const int64_t zero = 0;
    deputy_tensor *tensors = POOL_NEW(&s->pool, deputy_tensor, s->count);
    int32_t *outputs = POOL_NEW(&s->pool, int32_t, s->count);
    if (s->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < s->count; i++) {
        deputy_type type = s->model->graph->tensors[s->tensors[i]].type;
        tensors[i] = (deputy_tensor){.name = s->names[i], .type = type, .data = &zero};
        tensors[i].bytes = shape_bytes(type, &tensors[i].shape);
        outputs[i] = (int32_t)i;
    }
    deputy_graph view = {.format = DEPUTY_ONNX,
                         .tensor_count = s->count,
                         .output_count = s->count,
                         .tensors = tensors,
                         .outputs = outputs};
    json_t *supplied = json_object();
    OrtSession *reader = NULL;
    deputy_status status = open_probe(s, &view, false, supplied, &reader);
    if (status == DEPUTY_OK && json_object_size(supplied) != s->count)
        status = fail(DEPUTY_UNSUPPORTED, "the host does not say which of them it uses");
    if (status == DEPUTY_OK)
        status =
            ORT_CALL(s->engine, Run, reader, NULL, NULL, NULL, 0, s->names, s->count, s->values);
    s->engine->api->ReleaseSession(reader);
    json_decref(supplied);
    return status;
}

/* ---- Which of them the host would use ------------------------------------------------------- */

/* An optimiser that rewrites a weight, as the one for a Conv's layout does, reads the model's
 * value, and the host then never uses the application's. A session of the same nodes shows which
 * remain. */
static deputy_status find_used(supply *s, json_t *used)
{
    graph *writable = NULL;
    OrtSession *rehearsal = NULL;
    TRY(graph_extract_unrefused(s->model->graph, s->model->refusals, &writable));
    if (!writable)
        return DEPUTY_OK;
    deputy_status status = open_probe(s, &writable->view, true, used, &rehearsal);
    s->engine->api->ReleaseSession(rehearsal);
    graph_release(writable);
    return status;
}

static bool is_arithmetic(const deputy_op_info *info)
{
    return info->kind >= DEPUTY_OP_ADD && info->kind <= DEPUTY_OP_MINIMUM &&
           !(info->traits & DEPUTY_OP_TAKES_SCALES);
}

static bool is_packed(const deputy_op_info *info, int32_t input)
{
    bool multiplies = info->kind == DEPUTY_OP_DENSE || info->kind == DEPUTY_OP_MATMUL ||
                      info->kind == DEPUTY_OP_TRANSPOSE_CONV || info->kind == DEPUTY_OP_ATTENTION ||
                      info->traits & DEPUTY_OP_TAKES_SCALES;
    return (multiplies && input == info->weights) || info->kind == DEPUTY_OP_DEQUANTIZE ||
           (info->kind == DEPUTY_OP_RECURRENT && input < info->bias);
}

/* The application may change a weight between calls, and the host sees that unless its kernel keeps
 * a packed copy. Plain arithmetic takes any operand as an input, and a table is best left where it
 * is. The weights of other ops must be constants for a backend to take them, so they are watched.
 */
static void choose_use(const supply *s, int32_t t, weight_override *out)
{
    const deputy_graph *view = &s->model->graph->view;
    bool is_table = false;
    out->is_input = out->is_watched = true;
    for (const deputy_node *node = view->nodes; node < view->nodes + view->node_count; node++) {
        for (int32_t i = 0; i < (int32_t)node->input_count; i++) {
            if (node->inputs[i] != t)
                continue;
            deputy_op_info info = op_describe(view, node);
            out->is_input &= is_arithmetic(&info);
            out->is_watched &=
                !is_packed(&info, i) && !s->model->graph->constant[node - view->nodes];
            is_table |= (info.kind == DEPUTY_OP_GATHER && i == info.data) ||
                        node_attribute(node, ONNX_CAPTURED);
        }
    }
    if (!out->is_input && (is_table || !s->settings->packs_weights))
        out->refusal = "the application supplies it, and may change it between calls";
    out->is_watched &= !out->is_input && !out->refusal;
}

static deputy_status decide_overrides(supply *s, weight_override *overrides)
{
    bool may_differ = false;
    TRY(read_values(s));
    for (uint32_t i = 0; i < s->count; i++) {
        const deputy_tensor *own = &s->model->graph->tensors[s->tensors[i]];
        weight_override *o = &overrides[s->tensors[i]];
        deputy_buffer value;
        TRY(ort_read_value(s->engine, s->values[i], &value));
        choose_use(s, s->tensors[i], o);
        if (!shape_equal(&value.shape, &own->shape) || value.bytes != own->bytes)
            o->refusal = "the application supplies it in another shape or type than the model's";
        else if (own->bytes && memcmp(value.data, own->data, own->bytes) != 0)
            o->data = value.data;
        may_differ |= o->data || o->is_watched;
    }
    if (!may_differ)
        return DEPUTY_OK;
    json_t *used = json_object();
    deputy_status status = find_used(s, used);
    for (uint32_t i = 0; status == DEPUTY_OK && i < s->count; i++)
        if (!json_object_get(used, s->names[i]))
            overrides[s->tensors[i]] = (weight_override){0};
    json_decref(used);
    return status;
}

static deputy_status import_again(supply *s, const import_source *from, imported *model)
{
    weight_override *overrides =
        POOL_NEW(&s->pool, weight_override, model->graph->view.tensor_count);
    deputy_status status = overrides ? decide_overrides(s, overrides) : fail_memory();
    if (status == DEPUTY_NO_MEMORY)
        return status;
    char reason[MESSAGE_SIZE];
    text_format(reason, sizeof reason, "the application supplies it, and Deputy cannot read it: %s",
                status_message());
    for (uint32_t i = 0; status != DEPUTY_OK && i < s->count; i++)
        overrides[s->tensors[i]] = (weight_override){.refusal = reason};
    graph_release(model->graph);
    return import_graph(from, overrides, model);
}

/* ---- Where they come from ------------------------------------------------------------------- */

/* The host puts external initializers and files in memory into the graph before it shows it.
 * Options with either reject a model that lacks their names, or whose file they lack, with these
 * words. */
static bool has_external_weights_in_memory(const supply *s)
{
    static const deputy_tensor absent = {.name = "deputy.absent", .type = DEPUTY_UINT8, .bytes = 1};
    static const int32_t first = 0;
    static const deputy_graph view = {.format = DEPUTY_ONNX,
                                      .tensor_count = 1,
                                      .output_count = 1,
                                      .tensors = &absent,
                                      .outputs = &first};
    json_t *supplied = json_object();
    OrtSession *never = NULL;
    deputy_status status = open_probe(s, &view, false, supplied, &never);
    s->engine->api->ReleaseSession(never);
    json_decref(supplied);
    return status == DEPUTY_NO_MEMORY ||
           (status != DEPUTY_OK &&
            (strstr(status_message(), "Failed to find existing initializer") ||
             strstr(status_message(), "table user provided")));
}

/* A model from bytes has an empty path, or a made-up one if its external data has a folder. */
static bool is_from_file(const supply *s, const OrtGraph *host_graph)
{
    const char *path = NULL;
    struct stat found;
    return s->count == 0 &&
           ORT_CALL(s->engine, Graph_GetModelPath, host_graph, &path) == DEPUTY_OK && path &&
           stat(path, &found) == 0 && S_ISREG(found.st_mode) && found.st_nlink > 0 &&
           (s->settings->is_ort_format || !has_external_weights_in_memory(s));
}

deputy_status weights_import(const import_source *from, imported *out, bool *out_from_file)
{
    *out_from_file = false;
    TRY(import_graph(from, NULL, out));
    if (from->settings->refusal)
        return DEPUTY_OK;
    supply s = {.engine = from->engine, .settings = from->settings, .model = out};
    deputy_status status = find_supplied(&s);
    if (status == DEPUTY_OK && s.count)
        status = import_again(&s, from, out);
    if (status == DEPUTY_OK)
        *out_from_file = is_from_file(&s, from->graph);
    else
        graph_release(out->graph);
    for (uint32_t i = 0; i < s.count; i++)
        s.engine->api->ReleaseValue(s.values[i]);
    pool_free(&s.pool);
    return status;
}
