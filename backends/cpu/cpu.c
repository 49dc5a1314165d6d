/* The table, which passes each call on to the engine of the instance's format. */
#include "cpu.h"

#include <stdlib.h>
#include <string.h>

/* An engine's instance, or one of its compiled slices. */
typedef struct handle {
    const deputy_backend_table *engine;
    const deputy_core *core;
    void *inner;
} handle;

static deputy_status open_engine(const deputy_backend_table *engine,
                                 const deputy_open_arguments *arguments, void **out_backend)
{
    handle *h = calloc(1, sizeof *h);
    if (!h)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *h = (handle){.engine = engine, .core = arguments->core};
    deputy_status status = engine->open(arguments, &h->inner);
    if (status == DEPUTY_OK)
        *out_backend = h;
    else
        free(h);
    return status;
}

/* The kinds xnnpack and onnxruntime are one engine each, whatever they are shown. */
static deputy_status open_by_manifest(const deputy_open_arguments *arguments, void **out_backend)
{
    if (!arguments->in_worker)
        return arguments->core->fail(DEPUTY_UNSUPPORTED,
                                     "a second engine is never loaded into the application's "
                                     "process, so it needs isolation=process");
    bool is_xnnpack = strcmp(strrchr(arguments->manifest, '/'), "/xnnpack.json") == 0;
    return open_engine(is_xnnpack ? &cpu_tflite : &cpu_onnx, arguments, out_backend);
}

/* Shown both formats, as it is for a listing, it serves the first whose engine is installed. */
static deputy_status cpu_open(const deputy_open_arguments *arguments, void **out_backend)
{
    if (arguments->manifest)
        return open_by_manifest(arguments, out_backend);
    bool onnx = arguments->formats & 1U << DEPUTY_ONNX;
    if (arguments->formats & 1U << DEPUTY_TFLITE || !onnx) {
        deputy_status status = open_engine(&cpu_tflite, arguments, out_backend);
        if (status != DEPUTY_UNAVAILABLE || !onnx)
            return status;
    }
    return open_engine(&cpu_onnx, arguments, out_backend);
}

static void cpu_close(void *backend)
{
    handle *h = backend;
    h->engine->close(h->inner);
    free(h);
}

static deputy_status cpu_capabilities(void *backend, deputy_capabilities *out)
{
    handle *h = backend;
    return h->engine->capabilities(h->inner, out);
}

static deputy_status cpu_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    handle *h = backend;
    return h->engine->accept(h->inner, slice, out);
}

static deputy_status cpu_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    handle *h = backend;
    handle *compiled = malloc(sizeof *compiled);
    if (!compiled)
        return h->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *compiled = *h;
    deputy_status status = h->engine->compile(h->inner, slice, &compiled->inner);
    if (status == DEPUTY_OK)
        *out_compiled = compiled;
    else
        free(compiled);
    return status;
}

static deputy_status cpu_run(void *compiled, deputy_call *call)
{
    handle *h = compiled;
    return h->engine->run(h->inner, call);
}

static void cpu_release(void *compiled)
{
    handle *h = compiled;
    h->engine->release(h->inner);
    free(h);
}

static deputy_status cpu_node_times(void *backend, const deputy_slice *slice, deputy_call *call,
                                    int64_t *out_ns)
{
    handle *h = backend;
    if (!h->engine->node_times)
        return h->core->fail(DEPUTY_UNSUPPORTED, "this engine does not time single nodes");
    return h->engine->node_times(h->inner, slice, call, out_ns);
}

static deputy_status cpu_shapes(void *compiled, deputy_call *call)
{
    handle *h = compiled;
    return h->engine->shapes(h->inner, call);
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "cpu",
        .summary = "The format's own CPU engine: XNNPACK, or ONNX Runtime's CPU provider",
        .open = cpu_open,
        .close = cpu_close,
        .capabilities = cpu_capabilities,
        .accept = cpu_accept,
        .compile = cpu_compile,
        .run = cpu_run,
        .release = cpu_release,
        .node_times = cpu_node_times,
        .shapes = cpu_shapes,
    };
    return &table;
}
