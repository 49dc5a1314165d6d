/* qnn[:SOC]: Qualcomm's NPU through its execution provider. On x86, that is an emulator. */
#include "lone.h"
#include "onnxruntime/precompiled.h"
#include "validation.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#define EMULATED true
#else
#define EMULATED false
#endif

/* Without a chip the emulator computes in float32, as no device does. */
#define DEFAULT_EMULATED_SOC "SM8650"
#define PROVIDER_LIBRARY "libonnxruntime_providers_qnn.so"
#define SKELETON_PATH "ADSP_LIBRARY_PATH"
#define RPC_LIBRARY "libcdsprpc.so"
#define PERFORMANCE_MODES                                                                          \
    "default, burst, sustained_high_performance, high_performance, balanced, low_balanced, "       \
    "high_power_saver, power_saver, low_power_saver, extreme_power_saver, "

typedef struct backend {
    ort_provider provider;
    char soc[64];
    char version[48];
} backend;

typedef struct compiled {
    const backend *backend;
    const deputy_graph *graph;
    ort_slice *slice;
    void *context; /* A model of EPContext nodes, held until it is saved. */
    size_t context_bytes;
} compiled;

/* ---- Opening -------------------------------------------------------------------------------- */

static void set_default(ort_provider *p, const char *key, const char *value)
{
    if (!ort_provider_get(p, key))
        ort_provider_set(p, key, value);
}

/* QNN itself only warns of a mode that it does not know. */
static deputy_status set_performance_mode(ort_provider *p)
{
    const char *mode = ort_provider_get(p, "performance_mode");
    if (!mode)
        return DEPUTY_OK;
    char item[64];
    snprintf(item, sizeof item, " %s,", mode);
    if (!strstr(" " PERFORMANCE_MODES, item))
        return p->engine.core->fail(
            DEPUTY_INVALID, "performance_mode is one of " PERFORMANCE_MODES "not \"%s\"", mode);
    ort_provider_set(p, "htp_performance_mode", mode);
    p->engine.api->RemoveKeyValuePair(p->options, "performance_mode");
    return DEPUTY_OK;
}

static void name_this_chip(char *out, int size)
{
    FILE *file = fopen("/sys/devices/soc0/machine", "re");
    if (!file || !fgets(out, size, file))
        snprintf(out, (size_t)size, "Snapdragon");
    out[strcspn(out, "\n")] = '\0';
    if (file)
        fclose(file);
}

/* The DSP's half of QNN must match the other, which it lies beside. The provider says where that is
 * only if the variable is not set, and a board's image sets it to a QNN of its own. */
static deputy_status put_own_skeletons_first(const ort_provider *p)
{
    const char *before = getenv(SKELETON_PATH), *backend_path = ort_provider_get(p, "backend_path");
    const char *beside = backend_path ? backend_path : p->library, *end = strrchr(beside, '/');
    if (!before || !end)
        return DEPUTY_OK;
    char *list = NULL;
    if (asprintf(&list, "%.*s;%s", (int)(end - beside), beside, before) < 0)
        return ORT_NO_MEMORY(&p->engine);
    int result = setenv(SKELETON_PATH, list, 1);
    free(list);
    return result == 0 ? DEPUTY_OK : ORT_NO_MEMORY(&p->engine);
}

static deputy_status configure(backend *b, const char *soc)
{
    ort_provider *p = &b->provider;
    TRY(set_performance_mode(p));
    p->alias = "QNNExecutionProvider"; /* Under any other it does not know its own contexts. */
    TRY(ort_provider_choose_library(p, ort_provider_get(p, "library"),
                                    "onnxruntime_qnn/" PROVIDER_LIBRARY, PROVIDER_LIBRARY,
                                    "pip install 'npu-deputy[qnn]', which on Arm needs glibc 2.34, "
                                    "or set the backend's option library"));
    p->engine.api->RemoveKeyValuePair(p->options, "library");

    if (soc[0])
        ort_provider_set(p, "soc_model", soc);
    else if (EMULATED)
        set_default(p, "soc_model", DEFAULT_EMULATED_SOC);
    if (ort_provider_get(p, "soc_model"))
        snprintf(b->soc, sizeof b->soc, "%s", ort_provider_get(p, "soc_model"));
    else
        name_this_chip(b->soc, sizeof b->soc);

    if (!ort_provider_get(p, "backend_path"))
        set_default(p, "backend_type", "htp");
    /* Otherwise it leaves the QuantizeLinear and DequantizeLinear at a slice's ends to the CPU. */
    set_default(p, "offload_graph_io_quantization", "0");
    return DEPUTY_OK;
}

static bool loads(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (handle)
        dlclose(handle);
    return handle != NULL;
}

/* QNN reaches the DSP through a library that it knows only by its unversioned name. */
static const char *advice_on_starting(void)
{
    if (loads(RPC_LIBRARY))
        return "";
    if (loads(RPC_LIBRARY ".1"))
        return "; it needs " RPC_LIBRARY ", so link that name to " RPC_LIBRARY ".1";
    return EMULATED ? "" : "; it needs " RPC_LIBRARY ", from Qualcomm's FastRPC";
}

/* With no device, or for a chip that it does not know, QNN logs an error and takes nothing. */
static deputy_status check_it_starts(backend *b)
{
    deputy_verdict verdict = {0};
    qnn_findings found;
    TRY(qnn_validate(&b->provider, &ort_trial_graph, &verdict, &found));
    if (found.unknown_chip[0])
        return b->provider.engine.core->fail(DEPUTY_INVALID, "%s", found.unknown_chip);
    if (!found.judged)
        return b->provider.engine.core->fail(DEPUTY_UNAVAILABLE, "QNN does not start for %s: %s%s",
                                             b->soc, found.error, advice_on_starting());
    snprintf(b->version, sizeof b->version, "%s", found.version);
    return DEPUTY_OK;
}

static void qnn_close(void *self)
{
    backend *b = self;
    ort_provider_close(&b->provider);
    free(b);
}

static deputy_status qnn_open(const deputy_open_arguments *arguments, void **out_backend)
{
    backend *b = calloc(1, sizeof *b);
    if (!b)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    deputy_status status = ort_provider_open(arguments, &b->provider);
    if (status == DEPUTY_OK)
        status = configure(b, arguments->argument);
    if (status == DEPUTY_OK && arguments->in_worker) /* The application's variables are its own. */
        status = put_own_skeletons_first(&b->provider);
    if (status == DEPUTY_OK)
        status = check_it_starts(b);
    if (status == DEPUTY_OK)
        *out_backend = b;
    else
        qnn_close(b);
    return status;
}

static deputy_status qnn_capabilities(void *self, deputy_capabilities *out)
{
    const backend *b = self;
    *out = (deputy_capabilities){
        .device_kind = DEPUTY_DEVICE_NPU,
        .timing = EMULATED ? DEPUTY_TIMING_NONE : DEPUTY_TIMING_MEASURED,
        .features = DEPUTY_RUNS | DEPUTY_SAVES,
        .formats = 1U << DEPUTY_ONNX,
        .types = ort_all_types(),
        .mode_count = 1,
        .modes = {{.precision = DEPUTY_PRECISION_FLOAT16}},
        .extension = "{\"recipes\": [{\"passes\": [\"moves between conversions\"]}], "
                     "\"int8\": {\"activations\": \"uint8\"}}",
    };
    snprintf(out->device, sizeof out->device, "Qualcomm %s%s", b->soc,
             EMULATED ? " (emulated)" : "");
    snprintf(out->version, sizeof out->version, "QNN %s (provider of %s), ONNX Runtime %s",
             b->version, b->provider.build, b->provider.engine.base->GetVersionString());
    return DEPUTY_OK;
}

static deputy_status qnn_accept(void *self, const deputy_slice *slice, deputy_verdict *out)
{
    if (ort_is_precompiled(slice->graph)) { /* Only loading it can tell. */
        out->support = DEPUTY_SUPPORT_YES;
        return DEPUTY_OK;
    }
    qnn_findings found;
    return qnn_validate(&((backend *)self)->provider, slice->graph, out, &found);
}

/* ---- Slices --------------------------------------------------------------------------------- */

/* So that whoever takes a context over can free() it. */
typedef struct plain_allocator {
    OrtAllocator table;
    const OrtMemoryInfo *memory;
} plain_allocator;

static const OrtMemoryInfo *describe_memory(const OrtAllocator *allocator)
{
    return ((const plain_allocator *)allocator)->memory;
}

static void *allocate(OrtAllocator *allocator, size_t bytes)
{
    (void)allocator;
    return malloc(bytes);
}

static void deallocate(OrtAllocator *allocator, void *data)
{
    (void)allocator;
    free(data);
}

static deputy_status run_compiler(compiled *c, OrtModelCompilationOptions *job, const void *model,
                                  size_t bytes)
{
    const ort_engine *e = &c->backend->provider.engine;
    const OrtCompileApi *api = e->api->GetCompileApi();
    plain_allocator from_malloc = {
        {.version = 1, .Alloc = allocate, .Free = deallocate, .Info = describe_memory}, e->memory};
    TRY(ort_check(e, api->ModelCompilationOptions_SetInputModelFromBuffer(job, model, bytes)));
    TRY(ort_check(e, api->ModelCompilationOptions_SetEpContextEmbedMode(job, true)));
    /* The level that qnn_validate judges by. */
    TRY(ort_check(e, api->ModelCompilationOptions_SetGraphOptimizationLevel(job, ORT_ENABLE_ALL)));
    TRY(ort_check(e, api->ModelCompilationOptions_SetOutputModelBuffer(
                         job, &from_malloc.table, &c->context, &c->context_bytes)));
    return ort_check(e, api->CompileModel(e->env, job));
}

static deputy_status make_context(compiled *c)
{
    const ort_provider *p = &c->backend->provider;
    const ort_engine *e = &p->engine;
    const OrtCompileApi *api = e->api->GetCompileApi();
    void *model = NULL;
    size_t bytes = 0;
    OrtSessionOptions *options = NULL;
    OrtModelCompilationOptions *job = NULL;
    TRY(lone_write_model(e->core, c->graph, &model, &bytes));
    deputy_status status = ort_provider_options(p, 1, false, &options);
    if (status == DEPUTY_OK)
        status = ort_check(
            e, api->CreateModelCompilationOptionsFromSessionOptions(e->env, options, &job));
    if (status == DEPUTY_OK)
        status = run_compiler(c, job, model, bytes);
    api->ReleaseModelCompilationOptions(job);
    e->api->ReleaseSessionOptions(options);
    free(model);
    return status;
}

/* `context` is NULL for a slice that is itself a context. */
static deputy_status load_context(compiled *c, const void *context, size_t bytes)
{
    const ort_provider *p = &c->backend->provider;
    OrtSessionOptions *options = NULL;
    deputy_status status = ort_provider_options(p, 1, false, &options);
    if (status == DEPUTY_OK)
        status = context ? ort_load(&p->engine, c->graph, options, context, bytes, &c->slice)
                         : ort_provider_compile(p, c->graph, options, &c->slice);
    p->engine.api->ReleaseSessionOptions(options);
    return status;
}

static void qnn_release(void *self)
{
    compiled *c = self;
    ort_release(c->slice);
    free(c->context);
    free(c);
}

/* A slice always runs from a context, so the one that is saved is the one that was checked. */
static deputy_status qnn_load(void *self, const deputy_slice *slice, const void *blob, size_t bytes,
                              void **out_compiled)
{
    const backend *b = self;
    compiled *c = malloc(sizeof *c);
    if (!c)
        return ORT_NO_MEMORY(&b->provider.engine);
    *c = (compiled){.backend = b, .graph = slice->graph};
    deputy_status status = blob || ort_is_precompiled(c->graph) ? DEPUTY_OK : make_context(c);
    if (status == DEPUTY_OK)
        status = load_context(c, blob ? blob : c->context, blob ? bytes : c->context_bytes);
    if (status == DEPUTY_OK)
        *out_compiled = c;
    else
        qnn_release(c);
    return status;
}

static deputy_status qnn_compile(void *self, const deputy_slice *slice, void **out_compiled)
{
    return qnn_load(self, slice, NULL, 0, out_compiled);
}

static deputy_status qnn_save(void *self, void **out_blob, size_t *out_bytes)
{
    compiled *c = self;
    if (!c->context)
        TRY(make_context(c));
    *out_blob = c->context;
    *out_bytes = c->context_bytes;
    c->context = NULL;
    return DEPUTY_OK;
}

static deputy_status qnn_run(void *self, deputy_call *call)
{
    return ort_run(((compiled *)self)->slice, call);
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "qnn",
        .summary = "Qualcomm's NPU for ONNX models; on x86, its emulator",
        .priority = 80,
        .default_arguments = EMULATED ? NULL : "",
        .open = qnn_open,
        .close = qnn_close,
        .capabilities = qnn_capabilities,
        .accept = qnn_accept,
        .compile = qnn_compile,
        .run = qnn_run,
        .release = qnn_release,
        .save = qnn_save,
        .load = qnn_load,
    };
    return &table;
}
