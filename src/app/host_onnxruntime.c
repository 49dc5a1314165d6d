/* ONNX Runtime as the host. It is re-entrant, so every instance shares the first one's session. */
#include "app/ports.h"

#include "backend/services.h"
#include "base/text.h"
#include "graph/tensor.h"
#include "hosts/onnxruntime/registration.h"
#include "onnxruntime/engine.h"

#include <stdlib.h>
#include <string.h>

typedef struct library {
    ort_engine engine;
    char name[64];
} library;

typedef struct instance {
    const ort_engine *engine;
    OrtSession *session;
    bool owns_session;
    pool pool;
    model_ports ports;
    const char **names; /* There is one for every port, as in `values`. */
    OrtValue **values;
    /* The declared shapes of the outputs have come true, so they can be written in place. */
    bool shapes_hold;
} instance;

static deputy_status open_library(const options *o, bool alone, session_host *out_about,
                                  void **out_library)
{
    (void)alone;
    library *l = calloc(1, sizeof *l);
    if (!l)
        return fail_memory();
    deputy_status status = ort_open(&core_services, o->onnxruntime_library, NULL, &l->engine);
    if (status != DEPUTY_OK) {
        free(l);
        return status;
    }
    out_about->api = l->engine.base;
    out_about->name =
        text_format(l->name, sizeof l->name, "ONNX Runtime %s", l->engine.base->GetVersionString());
    *out_library = l;
    return DEPUTY_OK;
}

static void close_library(void *opened)
{
    ort_close(&((library *)opened)->engine);
    free(opened);
}

static deputy_status create_session(instance *in, const model_source *source,
                                    OrtSessionOptions *settings)
{
    const ort_engine *e = in->engine;
    TRY(ORT_CALL(e, SetIntraOpNumThreads, settings, source->threads));
    TRY(ORT_CALL(e, SetSessionLogSeverityLevel, settings, ORT_LOGGING_LEVEL_FATAL));
    /* Several models share the process, and their idle threads must leave the cores free. */
    TRY(ORT_CALL(e, AddSessionConfigEntry, settings, "session.force_spinning_stop", "1"));
    if (source->session)
        TRY(registration_attach(e, settings, source->session));
    /* A model is loaded by its path, so that weights in other files are found. */
    deputy_status status =
        source->path ? ORT_CALL(e, CreateSession, e->env, source->path, settings, &in->session)
                     : ORT_CALL(e, CreateSessionFromArray, e->env, source->data, source->bytes,
                                settings, &in->session);
    in->owns_session = status == DEPUTY_OK;
    if (status == DEPUTY_OK || status == DEPUTY_NO_MEMORY)
        return status;
    return status_context(status == DEPUTY_FAILED ? DEPUTY_INVALID : status,
                          "ONNX Runtime cannot load it");
}

static deputy_status read_type(const ort_engine *e, const OrtTypeInfo *type, deputy_port *out)
{
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXTensorElementDataType element;
    TRY(ORT_CALL(e, CastTypeInfoToTensorInfo, type, &tensor));
    if (!tensor)
        return DEPUTY_OK;
    TRY(ORT_CALL(e, GetTensorElementType, tensor, &element));
    TRY(ort_read_shape(e, tensor, &out->declared));
    out->type = ort_type_to_deputy(element);
    port_set_shape(out, &out->declared);
    return DEPUTY_OK;
}

static deputy_status read_port(instance *in, bool input, size_t index, deputy_port *out)
{
    const ort_engine *e = in->engine;
    OrtAllocator *allocator;
    OrtTypeInfo *type;
    char *name;
    TRY(ORT_CALL(e, GetAllocatorWithDefaultOptions, &allocator));
    TRY(input ? ORT_CALL(e, SessionGetInputName, in->session, index, allocator, &name)
              : ORT_CALL(e, SessionGetOutputName, in->session, index, allocator, &name));
    out->name = pool_text(&in->pool, name);
    allocator->Free(allocator, name);
    TRY(input ? ORT_CALL(e, SessionGetInputTypeInfo, in->session, index, &type)
              : ORT_CALL(e, SessionGetOutputTypeInfo, in->session, index, &type));
    deputy_status status = out->name ? read_type(e, type, out) : fail_memory();
    e->api->ReleaseTypeInfo(type);
    return status;
}

static deputy_status read_ports(instance *in)
{
    size_t inputs;
    size_t outputs;
    TRY(ORT_CALL(in->engine, SessionGetInputCount, in->session, &inputs));
    TRY(ORT_CALL(in->engine, SessionGetOutputCount, in->session, &outputs));
    TRY(ports_create(&in->pool, inputs, outputs, &in->ports));
    in->names = POOL_NEW(&in->pool, const char *, inputs + outputs);
    in->values = POOL_NEW(&in->pool, OrtValue *, inputs + outputs);
    if (in->pool.failed)
        return fail_memory();
    for (size_t i = 0; i < inputs + outputs; i++) {
        TRY(read_port(in, i < inputs, i < inputs ? i : i - inputs, &in->ports.inputs[i]));
        in->names[i] = in->ports.inputs[i].name;
    }
    return DEPUTY_OK;
}

static deputy_status set_up(instance *in, const model_source *source)
{
    if (!in->session) {
        OrtSessionOptions *settings;
        TRY(ORT_CALL(in->engine, CreateSessionOptions, &settings));
        deputy_status status = create_session(in, source, settings);
        in->engine->api->ReleaseSessionOptions(settings);
        TRY(status);
    }
    return read_ports(in);
}

static void unload(void *loaded)
{
    instance *in = loaded;
    if (in->owns_session)
        in->engine->api->ReleaseSession(in->session);
    pool_free(&in->pool);
    free(in);
}

static deputy_status load(const model_source *source, void *first, void **out_instance)
{
    instance *in = calloc(1, sizeof *in);
    if (!in)
        return fail_memory();
    in->engine = &((library *)source->library)->engine;
    in->session = first ? ((instance *)first)->session : NULL;
    deputy_status status = set_up(in, source);
    if (status == DEPUTY_OK)
        *out_instance = in;
    else
        unload(in);
    return status;
}

static deputy_status describe(void *loaded, pool *p, model_ports *out)
{
    (void)p;
    *out = ((instance *)loaded)->ports;
    return DEPUTY_OK;
}

static deputy_status bind_buffers(instance *in, deputy_call *call)
{
    const model_ports *ports = &in->ports;
    for (size_t i = 0; i < ports->input_count; i++)
        TRY(ort_wrap_buffer(in->engine, ports->inputs[i].type, &call->inputs[i], &in->values[i]));
    for (uint32_t i = 0; i < ports->output_count && in->shapes_hold; i++) {
        const deputy_port *port = &ports->outputs[i];
        if (shape_is_open(&port->declared))
            continue;
        TRY(call->allocate(call, i, &port->declared));
        TRY(ort_wrap_buffer(in->engine, port->type, &call->outputs[i],
                            &in->values[ports->input_count + i]));
    }
    return DEPUTY_OK;
}

static deputy_status collect_outputs(instance *in, deputy_call *call)
{
    bool held = true;
    for (uint32_t i = 0; i < in->ports.output_count; i++) {
        const deputy_shape *declared = &in->ports.outputs[i].declared;
        if (in->shapes_hold && !shape_is_open(declared))
            continue;
        deputy_buffer result;
        TRY(ort_read_value(in->engine, in->values[in->ports.input_count + i], &result));
        TRY(call->allocate(call, i, &result.shape));
        if (call->outputs[i].bytes)
            memcpy(call->outputs[i].data, result.data, call->outputs[i].bytes);
        held &= shape_is_open(declared) || shape_equal(declared, &result.shape);
    }
    in->shapes_hold = held;
    return DEPUTY_OK;
}

static deputy_status run_once(instance *in, deputy_call *call)
{
    size_t inputs = in->ports.input_count;
    size_t outputs = in->ports.output_count;
    deputy_status status = bind_buffers(in, call);
    if (status == DEPUTY_OK)
        status = ORT_CALL(in->engine, Run, in->session, NULL, in->names,
                          (const OrtValue *const *)in->values, inputs, in->names + inputs, outputs,
                          in->values + inputs);
    if (status == DEPUTY_OK)
        status = collect_outputs(in, call);
    for (size_t i = 0; i < inputs + outputs; i++) {
        in->engine->api->ReleaseValue(in->values[i]);
        in->values[i] = NULL;
    }
    return status;
}

static deputy_status run(void *loaded, deputy_call *call)
{
    instance *in = loaded;
    deputy_status status = run_once(in, call);
    if (status == DEPUTY_OK || !in->shapes_hold)
        return status;
    in->shapes_hold = false; /* A model may declare the shapes of one example only. */
    return run_once(in, call);
}

const host onnxruntime_host = {
    .open = open_library,
    .close = close_library,
    .load = load,
    .unload = unload,
    .describe = describe,
    .run = run,
};
