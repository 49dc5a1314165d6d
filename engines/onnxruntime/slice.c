#include "onnxruntime/slice.h"

#include "onnxruntime/precompiled.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENT_BYTES 16384 /* Smaller constants are written into the model. */

typedef char tensor_name[12];

struct ort_slice {
    const ort_engine *engine;
    const deputy_graph *graph;
    OrtSession *session;
    const char **names; /* The inputs', and then the outputs'. */
    tensor_name *texts;
    /* For each output: it is an input or a constant, which a run hands back instead of writing. */
    bool *passed_through;
};

/* ---- Making one ----------------------------------------------------------------------------- */

deputy_status ort_calm_options(const ort_engine *e, OrtSessionOptions *options)
{
    /* Without the second entry, a new thread spins for tens of milliseconds. */
    static const char *const entries[][2] = {{"session.force_spinning_stop", "1"},
                                             {"session.intra_op.spin_duration_us", "1000"}};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        int is_set = 0;
        TRY(ORT_CALL(e, HasSessionConfigEntry, options, entries[i][0], &is_set));
        if (!is_set)
            TRY(ORT_CALL(e, AddSessionConfigEntry, options, entries[i][0], entries[i][1]));
    }
    return ORT_CALL(e, SetSessionLogSeverityLevel, options, ORT_LOGGING_LEVEL_FATAL);
}

deputy_status ort_create_options(const ort_engine *e, int threads, OrtSessionOptions **out)
{
    TRY(ORT_CALL(e, CreateSessionOptions, out));
    deputy_status status = ORT_CALL(e, SetIntraOpNumThreads, *out, threads > 0 ? threads : 1);
    if (status == DEPUTY_OK)
        status = ort_calm_options(e, *out);
    if (status != DEPUTY_OK) {
        e->api->ReleaseSessionOptions(*out);
        *out = NULL;
    }
    return status;
}

static const char *name_tensor(tensor_name out, int32_t t)
{
    snprintf(out, sizeof(tensor_name), "t%d", t);
    return out;
}

static deputy_status name_boundary(ort_slice *s)
{
    const deputy_graph *g = s->graph;
    size_t count = (size_t)g->input_count + g->output_count;
    s->names = calloc(count + 1, sizeof *s->names);
    s->texts = calloc(count + 1, sizeof *s->texts);
    s->passed_through = calloc(g->output_count + 1, sizeof *s->passed_through);
    if (!s->names || !s->texts || !s->passed_through)
        return ORT_NO_MEMORY(s->engine);
    for (size_t i = 0; i < count; i++) {
        int32_t t = i < g->input_count ? g->inputs[i] : g->outputs[i - g->input_count];
        s->names[i] = ort_is_precompiled(g) ? g->tensors[t].name : name_tensor(s->texts[i], t);
    }
    for (uint32_t o = 0; o < g->output_count; o++) {
        s->passed_through[o] = g->tensors[g->outputs[o]].data != NULL;
        for (uint32_t i = 0; i < g->input_count; i++)
            s->passed_through[o] |= g->inputs[i] == g->outputs[o];
    }
    return DEPUTY_OK;
}

/* ONNX Runtime's messages speak of "n3", which the user has never seen. */
static deputy_status name_failed_node(const ort_slice *s, deputy_status status)
{
    const deputy_core *core = s->engine->core;
    const char *mention = status == DEPUTY_OK ? NULL : strstr(core->message(), "Name:'");
    int32_t n = mention ? ort_find_node(s->graph, mention) : -1;
    if (n < 0)
        return status;
    const deputy_node *node = &s->graph->nodes[n];
    return core->fail(status, "node %d \"%s\": %s", node->index, ort_node_label(s->graph, node),
                      core->message());
}

deputy_status ort_load(const ort_engine *e, const deputy_graph *graph,
                       const OrtSessionOptions *options, const void *model, size_t bytes,
                       ort_slice **out)
{
    ort_slice *s = calloc(1, sizeof *s);
    if (!s)
        return ORT_NO_MEMORY(e);
    *s = (ort_slice){.engine = e, .graph = graph};
    deputy_status status = name_boundary(s);
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, CreateSessionFromArray, e->env, model, bytes, options, &s->session);
    if (status == DEPUTY_OK)
        *out = s;
    else
        ort_release(s);
    return status;
}

/* Integers stay in the model, because shape inference reads them before any file is looked for. */
static bool is_lent(const deputy_core *core, const deputy_tensor *tensor)
{
    return tensor->data && tensor->bytes >= LENT_BYTES &&
           (uintptr_t)tensor->data % core->bytes_of(tensor->type, &(deputy_shape){0}) == 0 &&
           tensor->type != DEPUTY_INT64 && tensor->type != DEPUTY_INT32;
}

/* write_model gives a constant without data a file of its own name, which here is in memory. */
static deputy_status lend_weights(const ort_engine *e, deputy_tensor *tensors, uint32_t count,
                                  OrtSessionOptions *options)
{
    for (uint32_t t = 0; t < count; t++) {
        if (!is_lent(e->core, &tensors[t]))
            continue;
        tensor_name text;
        const char *file = name_tensor(text, (int32_t)t);
        char *data = (char *)tensors[t].data;
        TRY(ORT_CALL(e, AddExternalInitializersFromFilesInMemory, options, &file, &data,
                     &tensors[t].bytes, 1));
        tensors[t].data = NULL;
    }
    return ORT_CALL(e, AddSessionConfigEntry, options,
                    "session.use_external_initializer_file_buffers_directly", "1");
}

deputy_status ort_compile(const ort_engine *e, const deputy_graph *graph,
                          OrtSessionOptions *options, ort_slice **out)
{
    deputy_tensor *tensors = calloc(graph->tensor_count + 1, sizeof *tensors);
    if (!tensors)
        return ORT_NO_MEMORY(e);
    memcpy(tensors, graph->tensors, graph->tensor_count * sizeof *tensors);
    deputy_graph light = *graph;
    light.tensors = tensors;
    void *model = NULL;
    size_t bytes = 0;
    deputy_status status = lend_weights(e, tensors, graph->tensor_count, options);
    if (status == DEPUTY_OK)
        status = e->core->write_model(&light, &model, &bytes);
    free(tensors);
    if (status == DEPUTY_OK)
        status = ort_load(e, graph, options, model, bytes, out);
    free(model);
    return status;
}

OrtSession *ort_session(const ort_slice *slice)
{
    return slice->session;
}

void ort_release(void *slice)
{
    ort_slice *s = slice;
    if (!s)
        return;
    if (s->session)
        s->engine->api->ReleaseSession(s->session);
    free(s->names);
    free(s->texts);
    free(s->passed_through);
    free(s);
}

/* ---- Running it ----------------------------------------------------------------------------- */

static deputy_status wrap(const ort_slice *s, int32_t t, const deputy_buffer *buffer,
                          OrtValue **out)
{
    return ort_wrap_buffer(s->engine, s->graph->tensors[t].type, buffer, out);
}

/* For an input that has a shape and no data. */
static deputy_status make_zeros(const ort_slice *s, int32_t t, const deputy_shape *shape,
                                OrtValue **out)
{
    const ort_engine *e = s->engine;
    OrtAllocator *allocator = NULL;
    deputy_buffer made;
    TRY(ORT_CALL(e, GetAllocatorWithDefaultOptions, &allocator));
    TRY(ORT_CALL(e, CreateTensorAsOrtValue, allocator, shape->dims, (size_t)shape->rank,
                 ort_type_from_deputy(s->graph->tensors[t].type), out));
    TRY(ort_read_value(e, *out, &made));
    if (made.bytes)
        memset(made.data, 0, made.bytes);
    return DEPUTY_OK;
}

static bool writes_in_place(const ort_slice *s, const deputy_call *call, uint32_t output)
{
    const deputy_buffer *buffer = &call->outputs[output];
    return buffer->data && buffer->shape.rank != DEPUTY_OPEN && !s->passed_through[output];
}

static deputy_status copy_out(const ort_slice *s, const OrtValue *value, deputy_call *call,
                              uint32_t output)
{
    deputy_buffer result;
    deputy_buffer *to = &call->outputs[output];
    TRY(ort_read_value(s->engine, value, &result));
    if (!to->data && call->allocate)
        TRY(call->allocate(call, output, &result.shape));
    if (to->shape.rank == DEPUTY_OPEN) { /* The caller sees from the shape if it has fitted. */
        to->shape = result.shape;
        if (to->data && result.bytes && result.bytes <= to->bytes)
            memcpy(to->data, result.data, result.bytes);
        return DEPUTY_OK;
    }
    if (result.bytes == 0)
        return DEPUTY_OK;
    if (!to->data || to->bytes != result.bytes)
        return s->engine->core->fail(DEPUTY_INVALID, "output %u takes %zu bytes, not %zu", output,
                                     result.bytes, to->data ? to->bytes : 0);
    memcpy(to->data, result.data, result.bytes);
    return DEPUTY_OK;
}

static deputy_status run_plainly(const ort_slice *s, const OrtRunOptions *run_options,
                                 OrtValue **inputs, OrtValue **outputs)
{
    const deputy_graph *g = s->graph;
    return ORT_CALL(s->engine, Run, s->session, run_options, s->names,
                    (const OrtValue *const *)inputs, g->input_count, s->names + g->input_count,
                    g->output_count, outputs);
}

static deputy_status run_binding(const ort_slice *s, const OrtRunOptions *run_options,
                                 OrtIoBinding *binding, OrtValue **inputs, OrtValue **outputs)
{
    const ort_engine *e = s->engine;
    const deputy_graph *g = s->graph;
    for (uint32_t i = 0; i < g->input_count; i++)
        TRY(ORT_CALL(e, BindInput, binding, s->names[i], inputs[i]));
    for (uint32_t o = 0; o < g->output_count; o++) {
        const char *name = s->names[g->input_count + o];
        TRY(outputs[o] ? ORT_CALL(e, BindOutput, binding, name, outputs[o])
                       : ORT_CALL(e, BindOutputToDevice, binding, name, e->memory));
    }
    TRY(ORT_CALL(e, RunWithBinding, s->session, run_options, binding));
    OrtAllocator *allocator = NULL;
    OrtValue **results = NULL;
    size_t count = 0;
    TRY(ORT_CALL(e, GetAllocatorWithDefaultOptions, &allocator));
    TRY(ORT_CALL(e, GetBoundOutputValues, binding, allocator, &results, &count));
    for (size_t o = 0; o < count; o++) {
        e->api->ReleaseValue(outputs[o]);
        outputs[o] = results[o];
    }
    allocator->Free(allocator, results);
    return DEPUTY_OK;
}

/* The run was refused before any node had started. */
static bool is_refusal(const ort_slice *s, deputy_status status)
{
    return status == DEPUTY_INVALID && !strstr(s->engine->core->message(), "while running");
}

/* The application's run options let it terminate this session's run too. They may name things that
 * only its own session has: a LoRA adapter's inputs, which a run with a binding leaves out, or
 * another device's arena. */
static deputy_status run_session(const ort_slice *s, const OrtRunOptions *run_options,
                                 OrtValue **inputs, OrtValue **outputs)
{
    deputy_status status = run_plainly(s, run_options, inputs, outputs);
    if (!run_options || !is_refusal(s, status))
        return status;
    OrtIoBinding *binding = NULL;
    TRY(ORT_CALL(s->engine, CreateIoBinding, s->session, &binding));
    status = run_binding(s, run_options, binding, inputs, outputs);
    s->engine->api->ReleaseIoBinding(binding);
    return is_refusal(s, status) ? run_plainly(s, NULL, inputs, outputs) : status;
}

static deputy_status run_values(const ort_slice *s, deputy_call *call, bool shapes_only,
                                OrtValue **inputs, OrtValue **outputs)
{
    const deputy_graph *g = s->graph;
    for (uint32_t i = 0; i < g->input_count; i++) {
        const deputy_buffer *in = &call->inputs[i];
        TRY(in->data ? wrap(s, g->inputs[i], in, &inputs[i])
                     : make_zeros(s, g->inputs[i], &in->shape, &inputs[i]));
    }
    for (uint32_t o = 0; o < g->output_count; o++)
        if (!shapes_only && writes_in_place(s, call, o))
            TRY(wrap(s, g->outputs[o], &call->outputs[o], &outputs[o]));

    const OrtRunOptions *run_options = s->engine->core->find_host_run(call);
    TRY(name_failed_node(s, run_session(s, run_options, inputs, outputs)));

    for (uint32_t o = 0; o < g->output_count; o++) {
        if (shapes_only) {
            TRY(ort_read_value(s->engine, outputs[o], &call->outputs[o]));
            call->outputs[o].data = NULL;
        } else if (!writes_in_place(s, call, o)) {
            TRY(copy_out(s, outputs[o], call, o));
        }
    }
    return DEPUTY_OK;
}

static deputy_status run(const ort_slice *s, deputy_call *call, bool shapes_only)
{
    size_t count = (size_t)s->graph->input_count + s->graph->output_count;
    OrtValue **values = calloc(count + 1, sizeof *values);
    if (!values)
        return ORT_NO_MEMORY(s->engine);
    deputy_status status = run_values(s, call, shapes_only, values, values + s->graph->input_count);
    for (size_t i = 0; i < count; i++)
        s->engine->api->ReleaseValue(values[i]);
    free(values);
    return status;
}

deputy_status ort_run(void *slice, deputy_call *call)
{
    return run(slice, call, false);
}

deputy_status ort_shapes(void *slice, deputy_call *call)
{
    return run(slice, call, true);
}

/* ---- Names ---------------------------------------------------------------------------------- */

int32_t ort_find_producer(const deputy_graph *graph, int64_t tensor)
{
    for (uint32_t n = 0; tensor >= 0 && n < graph->node_count; n++)
        for (uint32_t i = 0; i < graph->nodes[n].output_count; i++)
            if (graph->nodes[n].outputs[i] == tensor)
                return (int32_t)n;
    return -1;
}

int32_t ort_find_node(const deputy_graph *graph, const char *name)
{
    for (const char *at = name; *at; at++) {
        bool starts_word = at == name || !isalnum((unsigned char)at[-1]);
        if (!starts_word || (*at != 'n' && *at != 't') || !isdigit((unsigned char)at[1]))
            continue;
        long long number = strtoll(at + 1, NULL, 10);
        if (*at == 't')
            return ort_find_producer(graph, number);
        return number < graph->node_count ? (int32_t)number : -1;
    }
    return -1;
}

const char *ort_node_label(const deputy_graph *graph, const deputy_node *node)
{
    bool unnamed = !node->name[0] && node->output_count && node->outputs[0] != DEPUTY_NO_TENSOR;
    return unnamed ? graph->tensors[node->outputs[0]].name : node->name;
}
