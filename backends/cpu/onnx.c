/* ONNX slices on ONNX Runtime's CPU provider. */
#include "cpu.h"
#include "onnxruntime/slice.h"

#include <private/processor.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MODE_OPTIMIZED, MODE_PLAIN, MODE_COUNT };

/* A node with less work than this takes no longer than waking a thread would. */
#define WORK_FOR_THREADS 65536

#define LEVEL_KEY "graph_optimization_level"
#define AFFINITIES_KEY "session.intra_op_thread_affinities"

typedef struct backend {
    ort_engine engine;
    OrtSessionOptions *options; /* What the user's options come to. */
    char *affinities;           /* The cores of each thread but the caller's, or NULL. */
    bool is_reference;
} backend;

/* A model's declared shapes let ONNX Runtime fuse nodes and share buffers, but they may be wrong.
 * A call that contradicts them goes to a second session, which is told no shapes. */
typedef struct compiled {
    const backend *backend;
    deputy_slice slice;
    ort_slice *declared;
    _Atomic(struct shapeless *) shapeless; /* NULL until it is first needed. */
} compiled;

typedef struct shapeless {
    ort_slice *slice;
    deputy_graph graph;
    deputy_tensor tensors[];
} shapeless;

static deputy_status set_level(const backend *b, const char *value)
{
    static const struct {
        const char *name;
        GraphOptimizationLevel level;
    } levels[] = {{"disable", ORT_DISABLE_ALL},
                  {"basic", ORT_ENABLE_BASIC},
                  {"extended", ORT_ENABLE_EXTENDED},
                  {"layout", ORT_ENABLE_LAYOUT},
                  {"all", ORT_ENABLE_ALL}};
    for (size_t i = 0; i < sizeof levels / sizeof levels[0]; i++)
        if (strcmp(value, levels[i].name) == 0)
            return ORT_CALL(&b->engine, SetSessionGraphOptimizationLevel, b->options,
                            levels[i].level);
    return b->engine.core->fail(DEPUTY_INVALID,
                                "cpu." LEVEL_KEY " is \"%s\": use disable, basic, extended, layout "
                                "or all",
                                value);
}

/* A key with a dot in it is one of ONNX Runtime's session config entries. */
static deputy_status apply_option(backend *b, const deputy_option *o, bool is_in_host)
{
    const ort_engine *e = &b->engine;
    bool is_off = strcmp(o->value, "0") == 0;
    if (strcmp(o->key, LEVEL_KEY) == 0)
        return set_level(b, o->value);
    if (strcmp(o->key, "enable_cpu_mem_arena") == 0 && is_off)
        return ORT_CALL(e, DisableCpuMemArena, b->options);
    if (strcmp(o->key, "enable_mem_pattern") == 0 && is_off)
        return ORT_CALL(e, DisableMemPattern, b->options);
    /* A worker's environment has no global threads. */
    if (strcmp(o->key, "use_per_session_threads") == 0 && is_off && is_in_host)
        return ORT_CALL(e, DisablePerSessionThreads, b->options);
    if (strcmp(o->key, AFFINITIES_KEY) == 0) {
        free(b->affinities);
        b->affinities = strdup(o->value);
        return b->affinities ? DEPUTY_OK : ORT_NO_MEMORY(e);
    }
    return strchr(o->key, '.') ? ORT_CALL(e, AddSessionConfigEntry, b->options, o->key, o->value)
                               : DEPUTY_OK;
}

static deputy_status apply_options(backend *b, const deputy_open_arguments *arguments)
{
    TRY(ORT_CALL(&b->engine, CreateSessionOptions, &b->options));
    for (uint32_t i = 0; i < arguments->option_count; i++)
        TRY(apply_option(b, &arguments->options[i], arguments->host_api));
    return ort_calm_options(&b->engine, b->options);
}

static void onnx_close(void *self)
{
    backend *b = self;
    if (b->options)
        b->engine.api->ReleaseSessionOptions(b->options);
    ort_close(&b->engine);
    free(b->affinities);
    free(b);
}

static deputy_status onnx_open(const deputy_open_arguments *arguments, void **out_backend)
{
    backend *b = calloc(1, sizeof *b);
    if (!b)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    b->is_reference = strcmp(arguments->argument, CPU_REFERENCE) == 0;
    deputy_status status =
        ort_open(arguments->core, arguments->onnxruntime_library, arguments->host_api, &b->engine);
    if (status == DEPUTY_OK)
        status = apply_options(b, arguments);
    if (status == DEPUTY_OK)
        *out_backend = b;
    else
        onnx_close(b);
    return status;
}

static deputy_status onnx_capabilities(void *self, deputy_capabilities *out)
{
    const backend *b = self;
    *out = (deputy_capabilities){
        .device = "CPU",
        .device_kind = DEPUTY_DEVICE_CPU,
        .timing = DEPUTY_TIMING_MEASURED,
        .features = DEPUTY_RUNS | DEPUTY_NODE_TIMES | DEPUTY_REENTRANT,
        .formats = 1U << DEPUTY_ONNX,
        .types = ort_all_types(),
        .launch_us = 4,
        .mode_count = MODE_COUNT,
        .modes = {[MODE_OPTIMIZED] = {.flags = DEPUTY_MODE_OPEN_SHAPES},
                  [MODE_PLAIN] = {.name = "unoptimized",
                                  .flags = DEPUTY_MODE_OPEN_SHAPES | DEPUTY_MODE_NOISE_FLOOR}},
    };
    if (b->is_reference)
        snprintf(out->device, sizeof out->device, "ONNX Runtime's unoptimised kernels");
    /* ONNX Runtime fuses a HardSigmoid into the convolution before it. */
    snprintf(out->extension, sizeof out->extension,
             "{\"recipes\": [{\"passes\": [\"one-hot product as a table\", \"GELU fused\", "
             "\"HardSwish split\", \"layer norm fused\"]}], "
             "\"int8\": {\"activations\": \"uint8\", \"dense\": \"dynamic\", %s}}",
             processor_lacks_vnni() ? "\"weight_bits\": 7, \"gain\": 1" : "\"gain\": 1.3");
    snprintf(out->version, sizeof out->version, "ONNX Runtime %s",
             b->engine.base->GetVersionString());
    return DEPUTY_OK;
}

/* The host has loaded these nodes already. The rare one without a kernel fails to compile. */
static deputy_status onnx_accept(void *self, const deputy_slice *slice, deputy_verdict *out)
{
    (void)self;
    for (uint32_t n = 0; n < slice->graph->node_count; n++)
        out[n].support = DEPUTY_SUPPORT_YES;
    return DEPUTY_OK;
}

/* ONNX Runtime wants one group of cores for each thread that it starts, and a slice may have other
 * threads than the host. The groups are therefore used in turn. */
static deputy_status pin_threads(const backend *b, int threads, OrtSessionOptions *options)
{
    char *text = calloc((size_t)threads, strlen(b->affinities) + 1);
    if (!text)
        return ORT_NO_MEMORY(&b->engine);
    const char *group = b->affinities;
    char *end = text;
    for (int i = 1; i < threads; i++) {
        size_t length = strcspn(group, ";");
        end += sprintf(end, "%s%.*s", i > 1 ? ";" : "", (int)length, group);
        group = group[length] ? group + length + 1 : b->affinities;
    }
    deputy_status status =
        ORT_CALL(&b->engine, AddSessionConfigEntry, options, AFFINITIES_KEY, text);
    free(text);
    return status;
}

/* Each session has a pool of its own, so one whose every node is light goes without. */
static int threads_for(const deputy_slice *slice)
{
    const deputy_graph *graph = slice->graph;
    bool is_light = true;
    for (uint32_t t = 0; t < graph->tensor_count; t++) {
        const deputy_tensor *tensor = &graph->tensors[t];
        is_light &= (tensor->data || tensor->bytes) && tensor->bytes < WORK_FOR_THREADS;
    }
    for (const deputy_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        is_light &= node->macs < WORK_FOR_THREADS;
        for (uint32_t i = 0; i < node->attribute_count; i++) /* It may be a body, with any work. */
            is_light &= node->attributes[i].kind != DEPUTY_ATTRIBUTE_OPAQUE;
    }
    return is_light || slice->threads < 1 ? 1 : slice->threads;
}

/* The caller releases `*out`, even after a failure. */
static deputy_status options_for(const backend *b, const deputy_slice *slice,
                                 OrtSessionOptions **out)
{
    const ort_engine *e = &b->engine;
    TRY(ORT_CALL(e, CloneSessionOptions, b->options, out));
    if (slice->mode == MODE_PLAIN || b->is_reference)
        TRY(ORT_CALL(e, SetSessionGraphOptimizationLevel, *out, ORT_DISABLE_ALL));
    int threads = threads_for(slice);
    if (b->affinities && threads > 1)
        TRY(pin_threads(b, threads, *out));
    return ORT_CALL(e, SetIntraOpNumThreads, *out, threads);
}

static deputy_status create_session(const backend *b, const deputy_slice *slice, ort_slice **out)
{
    OrtSessionOptions *options = NULL;
    deputy_status status = options_for(b, slice, &options);
    if (status == DEPUTY_OK)
        status = ort_compile(&b->engine, slice->graph, options, out);
    b->engine.api->ReleaseSessionOptions(options);
    return status;
}

static void free_shapeless(shapeless *s)
{
    if (s)
        ort_release(s->slice);
    free(s);
}

static void onnx_release(void *self)
{
    compiled *c = self;
    free_shapeless(c->shapeless);
    ort_release(c->declared);
    free(c);
}

/* Calls that need it at the same moment each make one, and the first to finish is kept. */
static deputy_status make_shapeless(compiled *c)
{
    const deputy_graph *graph = c->slice.graph;
    shapeless *s = calloc(1, sizeof *s + graph->tensor_count * sizeof *s->tensors);
    if (!s)
        return ORT_NO_MEMORY(&c->backend->engine);
    s->graph = *graph;
    s->graph.tensors = memcpy(s->tensors, graph->tensors, graph->tensor_count * sizeof *s->tensors);
    for (deputy_tensor *tensor = s->tensors; tensor < s->tensors + graph->tensor_count; tensor++) {
        if (!tensor->data) {
            tensor->shape.rank = DEPUTY_OPEN;
            tensor->bytes = 0;
        }
    }
    deputy_slice slice = c->slice;
    slice.graph = &s->graph;
    deputy_status status = create_session(c->backend, &slice, &s->slice);
    shapeless *none = NULL;
    if (status != DEPUTY_OK || !atomic_compare_exchange_strong(&c->shapeless, &none, s))
        free_shapeless(s);
    return status;
}

static deputy_status onnx_compile(void *self, const deputy_slice *slice, void **out_compiled)
{
    const backend *b = self;
    compiled *c = calloc(1, sizeof *c);
    if (!c)
        return ORT_NO_MEMORY(&b->engine);
    c->backend = b;
    c->slice = *slice;
    deputy_status status = create_session(b, slice, &c->declared);
    /* Fixed shapes may not suit the arm of an If that they never take. */
    if (status != DEPUTY_OK && strstr(b->engine.core->message(), "Graph attribute inferencing"))
        status = make_shapeless(c);
    if (status == DEPUTY_OK)
        *out_compiled = c;
    else
        onnx_release(c);
    return status;
}

/* ONNX Runtime checks a call's buffers against the declarations, and plans which tensors share
 * memory by them. It also makes the outputs of a body, whose names start with "n", beforehand, and
 * turns a chain of reshapes into one to the declared shape. */
static bool blames_declarations(const char *message)
{
    static const char *const words[] = {"Invalid rank for ", "Got invalid dimensions for ",
                                        "re-use buffer", "OrtValue provided for output 'n",
                                        "_new_reshape"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(message, words[i]))
            return true;
    return false;
}

static deputy_status serve(compiled *c, deputy_status (*run)(void *, deputy_call *),
                           deputy_call *call)
{
    if (!c->shapeless) {
        deputy_status status = run(c->declared, call);
        if (status == DEPUTY_OK || !blames_declarations(c->backend->engine.core->message()))
            return status;
        TRY(make_shapeless(c));
    }
    return run(atomic_load(&c->shapeless)->slice, call);
}

static deputy_status onnx_run(void *self, deputy_call *call)
{
    return serve(self, ort_run, call);
}

static deputy_status onnx_shapes(void *self, deputy_call *call)
{
    return serve(self, ort_shapes, call);
}

static deputy_status onnx_node_times(void *self, const deputy_slice *slice, deputy_call *call,
                                     int64_t *out_ns)
{
    const backend *b = self;
    OrtSessionOptions *options = NULL;
    deputy_status status = options_for(b, slice, &options);
    if (status == DEPUTY_OK)
        status = ort_node_times(&b->engine, slice->graph, options, call, out_ns);
    b->engine.api->ReleaseSessionOptions(options);
    return status;
}

const deputy_backend_table cpu_onnx = {
    .open = onnx_open,
    .close = onnx_close,
    .capabilities = onnx_capabilities,
    .accept = onnx_accept,
    .compile = onnx_compile,
    .run = onnx_run,
    .release = onnx_release,
    .node_times = onnx_node_times,
    .shapes = onnx_shapes,
};
