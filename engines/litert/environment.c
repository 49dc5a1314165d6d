/* An environment of libLiteRt.so's with two accelerators of ours: first the probe, which carries
 * any other delegate, and then XNNPACK. */
#include "litert/compiled.h"
#include "litert/greeting.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TAG_AUTOMATIC_ACCELERATORS = 24, TAG_LOG_LEVEL = 25, TAG_GPU_ACCELERATOR = 30 };
enum { KIND_NUMBER = 2, KIND_POINTER = 9 };
enum { LOG_SILENT = 4 };

/* No argument of an accelerator's leads back to the model that this thread is compiling. */
static _Thread_local litert_model *compiling;
static _Thread_local litert_compilation *compilation;

static bool wants_gpu(const litert_settings *settings)
{
    return settings->kernels == LITERT_GPU_FLOAT32 || settings->kernels == LITERT_GPU_FLOAT16;
}

static int get_hardware(void *accelerator, int *out)
{
    (void)accelerator;
    *out = LITERT_HARDWARE_CPU;
    return LITERT_SUCCESS;
}

static int create_probe(const litert_runtime *runtime, void *environment, void *accelerator,
                        void *options, void **out_wrapper)
{
    if (wants_gpu(&compiling->settings) &&
        (compiling->library->gpu->create_delegate(runtime, environment, accelerator, options,
                                                  &compilation->gpu) ||
         !compilation->gpu || runtime->unwrap_delegate(compilation->gpu, &compiling->probe.inner)))
        return LITERT_RUNTIME_FAILURE;
    return runtime->wrap_delegate(&compiling->probe.delegate, litert_keep_delegate, out_wrapper);
}

static int create_quietly(const litert_runtime *runtime, void *environment, void *accelerator,
                          void *options, void **out_wrapper)
{
    const litert_environment *e = compiling->library->state;
    bool is_held = greeting_hold();
    int status =
        e->xnnpack->create_delegate(runtime, environment, accelerator, options, out_wrapper);
    greeting_drop(is_held);
    return status;
}

static int create_xnnpack(const litert_runtime *runtime, void *environment, void *accelerator,
                          void *options, void **out_wrapper)
{
    litert_environment *e = compiling->library->state;
    const litert_settings *settings = &compiling->settings;
    *out_wrapper = NULL;
    if (settings->kernels != LITERT_XNNPACK)
        return LITERT_SUCCESS;
    if (!settings->shares_threads || (e->shared_xnnpack && e->shared_threads != settings->threads))
        return create_quietly(runtime, environment, accelerator, options, out_wrapper);

    int status = e->shared_xnnpack ? LITERT_SUCCESS
                                   : create_quietly(runtime, environment, accelerator, options,
                                                    &e->shared_xnnpack);
    e->shared_threads = settings->threads;
    TfLiteDelegate *shared = NULL;
    if (status == LITERT_SUCCESS)
        status = runtime->unwrap_delegate(e->shared_xnnpack, &shared);
    return status == LITERT_SUCCESS
               ? runtime->wrap_delegate(shared, litert_keep_delegate, out_wrapper)
               : status;
}

static bool add_xnnpack(const litert_environment *e)
{
    void *a = NULL;
    return !(e->CreateAccelerator(&a) || e->SetAcceleratorGetName(a, litert_accelerator_name) ||
             e->SetAcceleratorGetVersion(a, litert_accelerator_version) ||
             e->SetAcceleratorGetHardwareSupport(a, get_hardware) ||
             e->SetIsAcceleratorDelegateResponsibleForJitCompilation(
                 a, litert_accelerator_always_applies) ||
             e->SetDelegateFunction(a, create_xnnpack) ||
             e->RegisterAccelerator(e->handle, a, NULL, NULL));
}

static deputy_status bind_library(litert *library, litert_environment *e)
{
#define SYMBOL(result, name, ...) {"LiteRt" #name, offsetof(litert_environment, name)},
    static const litert_symbol symbols[] = {LITERT_FUNCTIONS(SYMBOL)};
    deputy_status status =
        litert_find_symbols(library, symbols, sizeof symbols / sizeof *symbols, e);
    if (status != DEPUTY_OK)
        return status;
    const char *abi = NULL;
    if (e->GetRuntimeAbiVersion(&abi) != LITERT_SUCCESS || !abi || strncmp(abi, "1.", 2) != 0)
        return litert_fail(library, DEPUTY_UNAVAILABLE, "its ABI is %s, not 1.x",
                           abi ? abi : "unknown");
    snprintf(library->version, sizeof library->version, "LiteRT, ABI %s", abi);
    const litert_accelerator **xnnpack =
        dlsym(library->handle, "LiteRtStaticLinkedAcceleratorXnnpackDef");
    if (!xnnpack || !*xnnpack || (*xnnpack)->major_version != 1)
        return litert_fail(library, DEPUTY_UNAVAILABLE, "it was built without XNNPACK");
    e->xnnpack = *xnnpack;
    return DEPUTY_OK;
}

deputy_status litert_open_environment(litert *library)
{
    litert_environment *e = library->state = calloc(1, sizeof *e);
    if (!e)
        return litert_fail_memory(library);
    /* With a GPU the probe takes over its table, for the sake of the buffer types that it lists. */
    e->probe = library->gpu
                   ? *library->gpu
                   : (litert_accelerator){.major_version = 1,
                                          .get_name = litert_accelerator_name,
                                          .get_version = litert_accelerator_version,
                                          .get_hardware = get_hardware,
                                          .compiles_itself = litert_accelerator_always_applies};
    e->probe.size = sizeof e->probe;
    e->probe.create_delegate = create_probe;
    const litert_environment_option options[] = {
        {TAG_LOG_LEVEL, KIND_NUMBER, {.number = LOG_SILENT}},
        {TAG_AUTOMATIC_ACCELERATORS, KIND_NUMBER, {.number = LITERT_HARDWARE_GPU}},
        {TAG_GPU_ACCELERATOR, KIND_POINTER, {.pointer = &e->probe}},
    };
    deputy_status status = bind_library(library, e);
    if (status != DEPUTY_OK)
        return status;
    if (e->CreateEnvironment(sizeof options / sizeof *options, options, &e->handle) ||
        !add_xnnpack(e))
        return litert_fail(library, DEPUTY_UNAVAILABLE, "it could not make an environment");
    return DEPUTY_OK;
}

void litert_close_environment(litert *library)
{
    litert_environment *e = library->state;
    if (e->shared_xnnpack)
        e->DestroyDelegateWrapper(e->shared_xnnpack);
    if (e->handle)
        e->DestroyEnvironment(e->handle);
    free(e);
}

bool litert_has_reference_kernels(const litert *library)
{
    return library->api->open == litert_open_environment;
}

deputy_status litert_add_gpu(litert *library, const char *named)
{
    if (library->api->open != litert_open_environment)
        return litert_fail(library, DEPUTY_UNAVAILABLE,
                           "the GPU accelerator needs libLiteRt.so, not %s: " LITERT_OTHER,
                           library->version);
    void *handle = NULL;
    deputy_status status = library->core->open_library(
        named, "ai_edge_litert/libLiteRtWebGpuAccelerator.so", "libLiteRtWebGpuAccelerator.so",
        "pip install 'npu-deputy[litert]', or name it as gpu:LIBRARY", &handle);
    if (status != DEPUTY_OK)
        return status;
    const litert_accelerator *gpu = dlsym(handle, "LiteRtAcceleratorImpl");
    if (!gpu || gpu->major_version != 1 || gpu->size < sizeof *gpu)
        return litert_fail(library, DEPUTY_UNAVAILABLE,
                           "%s is not a GPU accelerator for %s: use the one that came with it",
                           named ? named : "libLiteRtWebGpuAccelerator.so", library->version);
    litert_close_environment(library);
    library->gpu = gpu;
    return litert_open_environment(library);
}

/* Options are lines of text, under a name. LiteRT ignores a name that it does not know. */
static bool add_options(const litert_environment *e, void *options, const char *name,
                        const char *text)
{
    char *copy = strdup(text);
    void *opaque = NULL;
    if (!copy || e->CreateOpaqueOptions(name, copy, free, &opaque) != LITERT_SUCCESS) {
        free(copy);
        return false;
    }
    return e->AddOpaqueOptions(options, opaque) == LITERT_SUCCESS;
}

static bool fill_options(const litert_model *model, void *options)
{
    const litert_environment *e = model->library->state;
    const litert_settings *settings = &model->settings;
    int hardware = LITERT_HARDWARE_CPU | (model->library->gpu ? LITERT_HARDWARE_GPU : 0);
    const char *precision =
        settings->kernels == LITERT_GPU_FLOAT16 ? "precision = 1\n" : "precision = 2\n";
    char cpu[64];
    snprintf(cpu, sizeof cpu, "num_threads = %d\n%s", settings->threads,
             settings->prefers_reference ? "kernel_mode = \"reference\"\n" : "");
    return e->SetOptionsHardwareAccelerators(options, hardware) == LITERT_SUCCESS &&
           add_options(e, options, "cpu_options", cpu) &&
           add_options(e, options, "runtime_options_string", "error_reporter_mode = 2\n") &&
           (!wants_gpu(settings) || add_options(e, options, "gpu_options", precision));
}

void litert_destroy_compilation(const litert_environment *e, litert_compilation *done)
{
    if (done->handle)
        e->DestroyCompiledModel(done->handle);
    if (done->gpu)
        e->DestroyDelegateWrapper(done->gpu);
}

deputy_status litert_compile_source(litert_model *model, void *source, litert_compilation *out)
{
    const litert_environment *e = model->library->state;
    void *options = NULL;
    if (e->CreateOptions(&options) != LITERT_SUCCESS)
        return litert_fail_memory(model->library);
    if (!fill_options(model, options)) {
        e->DestroyOptions(options);
        return litert_fail_memory(model->library);
    }
    compiling = model;
    compilation = out;
    int result = e->CreateCompiledModel(e->handle, source, options, &out->handle);
    compiling = NULL;
    compilation = NULL;
    e->DestroyOptions(options);
    if (result == LITERT_SUCCESS)
        return DEPUTY_OK;
    out->handle = NULL;
    if (wants_gpu(&model->settings))
        return litert_fail(model->library, DEPUTY_FAILED,
                           "the GPU accelerator failed to compile the model (status %d)", result);
    if (!model->probe.context)
        return litert_fail(model->library, DEPUTY_UNSUPPORTED,
                           "LiteRT could not build the model (status %d): an op or its version is "
                           "newer than the library, or a tensor is malformed",
                           result);
    return litert_fail(model->library, DEPUTY_FAILED, "%s failed to compile the model (status %d)",
                       model->probe.inner ? "the delegate" : "XNNPACK", result);
}
