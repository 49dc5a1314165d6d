/* gpu[:LIBRARY]: LiteRT's WebGPU accelerator, in full or in half precision. */
#include "litert/slice.h"
#include "vulkan/vulkan.h"

#include <private/macros.h>
#include <private/warm_up.h>

#include <stdio.h>
#include <stdlib.h>

enum { MODE_FLOAT32, MODE_FLOAT16 };

typedef struct gpu {
    const deputy_core *core;
    litert *library;
    gpu_device device;
} gpu;

static void gpu_close(void *backend)
{
    gpu *g = backend;
    litert_close(g->library);
    free(g);
}

static deputy_status gpu_open(const deputy_open_arguments *arguments, void **out_backend)
{
    const deputy_core *core = arguments->core;
    if (arguments->option_count > 0)
        return core->fail(DEPUTY_INVALID, "%s has no options, and was given \"%s\"",
                          arguments->name, arguments->options[0].key);
    gpu *g = calloc(1, sizeof *g);
    if (!g)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    g->core = core;
    deputy_status status = vulkan_find_device(core, &g->device);
    if (status == DEPUTY_OK)
        status = litert_open(core, arguments->litert_library, &g->library);
    if (status == DEPUTY_OK)
        status = litert_add_gpu(g->library, *arguments->argument ? arguments->argument : NULL);
    if (status == DEPUTY_OK)
        *out_backend = g;
    else
        gpu_close(g);
    return status;
}

static deputy_status gpu_capabilities(void *backend, deputy_capabilities *out)
{
    const gpu *g = backend;
    *out = (deputy_capabilities){
        .device_kind = DEPUTY_DEVICE_GPU,
        .timing = g->device.is_software ? DEPUTY_TIMING_NONE : DEPUTY_TIMING_MEASURED,
        .features = DEPUTY_RUNS,
        .formats = 1U << DEPUTY_TFLITE,
        .types = LITERT_TYPES,
        .alignment = 64,
        .mode_count = 2,
        .modes = {[MODE_FLOAT32] = {"fp32", DEPUTY_PRECISION_FLOAT32, 0},
                  [MODE_FLOAT16] = {"fp16", DEPUTY_PRECISION_FLOAT16, 0}},
    };
    snprintf(out->device, sizeof out->device, "%s", g->device.name);
    snprintf(out->version, sizeof out->version, "%s, driver %#x", litert_version(g->library),
             g->device.driver_version);
    return DEPUTY_OK;
}

static litert_settings settings_for(const deputy_slice *slice)
{
    return (litert_settings){.kernels = slice->mode == MODE_FLOAT16 ? LITERT_GPU_FLOAT16
                                                                    : LITERT_GPU_FLOAT32};
}

static deputy_status gpu_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    const gpu *g = backend;
    const litert_settings settings = settings_for(slice);
    return litert_accept(g->library, slice->graph, &settings, "the GPU accelerator", out);
}

static deputy_status gpu_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    const gpu *g = backend;
    const litert_settings settings = settings_for(slice);
    void *compiled = NULL;
    TRY(litert_compile(g->library, slice->graph, &settings, &compiled));
    deputy_status status = warm_up_result(g->core, slice->graph, litert_slice_warm_up(compiled));
    if (status == DEPUTY_OK)
        *out_compiled = compiled;
    else
        litert_slice_release(compiled);
    return status;
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "gpu",
        .aliases = "webgpu",
        .summary = "A GPU with a Vulkan driver, through LiteRT's WebGPU accelerator",
        .priority = 10,
        .default_arguments = "",
        .open = gpu_open,
        .close = gpu_close,
        .capabilities = gpu_capabilities,
        .accept = gpu_accept,
        .compile = gpu_compile,
        .run = litert_slice_run,
        .release = litert_slice_release,
    };
    return &table;
}
