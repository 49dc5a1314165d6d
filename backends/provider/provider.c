/* provider:NAME-OR-LIBRARY: any of ONNX Runtime's other execution providers. */
#include "onnxruntime/provider.h"
#include "vulkan/vulkan.h"

#include <private/placeholders.h>
#include <private/warm_up.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CPU_PROVIDER "CPUExecutionProvider"
#define WEBGPU_PROVIDER "WebGpuExecutionProvider"

/* A plug-in's wheel is onnxruntime-ep-NAME, by convention. */
static deputy_status choose_installed(ort_provider *p, const char *name)
{
    char lower[48], in_python[192], soname[96], fix[768];
    size_t length = 0;
    for (; isalnum((unsigned char)name[length]) && length < sizeof lower - 1; length++)
        lower[length] = (char)tolower((unsigned char)name[length]);
    lower[length] = '\0';
    char *suffix = strstr(lower, "executionprovider");
    if (suffix)
        *suffix = '\0';
    snprintf(in_python, sizeof in_python, "onnxruntime_ep_%s/libonnxruntime_providers_%s*.so",
             lower, lower);
    snprintf(soname, sizeof soname, "libonnxruntime_providers_%s.so", lower);
    snprintf(fix, sizeof fix, "%s; install the provider's plug-in, or give its library's path",
             p->engine.core->message());
    return ort_provider_choose_library(p, NULL, in_python, soname, fix);
}

static deputy_status choose(ort_provider *p, const char *argument)
{
    const deputy_core *core = p->engine.core;
    if (!argument[0])
        return core->fail(DEPUTY_INVALID, "name one, as in provider:NAME or provider:LIBRARY");
    deputy_status status =
        strchr(argument, '/') || strstr(argument, ".so")
            ? ort_provider_choose_library(p, argument, NULL, NULL, "check the library's path")
            : ort_provider_choose_name(p, argument);
    TRY(status == DEPUTY_NOT_FOUND ? choose_installed(p, argument) : status);
    if (strcmp(p->name, CPU_PROVIDER) == 0)
        return core->fail(DEPUTY_INVALID,
                          "that provider is the backend cpu, which is always there");
    return DEPUTY_OK;
}

/* Makes session options from the provider's, with their placeholders filled in. */
static deputy_status options_for(const ort_provider *p, const deputy_slice *slice, bool lenient,
                                 OrtSessionOptions **out)
{
    const ort_engine *e = &p->engine;
    const char *const *keys = NULL, *const *values = NULL;
    size_t count = 0;
    e->api->GetKeyValuePairs(p->options, &keys, &values, &count);
    ort_provider own = *p;
    e->api->CreateKeyValuePairs(&own.options);
    bool is_filled = true;
    for (size_t i = 0; is_filled && i < count; i++) {
        char *value = placeholders_fill(e->core, values[i], slice);
        is_filled = value != NULL;
        if (value)
            ort_provider_set(&own, keys[i], value);
        free(value);
    }
    deputy_status status =
        is_filled ? ort_provider_options(&own, slice->threads, lenient, out) : ORT_NO_MEMORY(e);
    e->api->ReleaseKeyValuePairs(own.options);
    return status;
}

/* `lenient` lets the CPU take what the provider will not, and records who took what. */
static deputy_status create(const ort_provider *p, const deputy_slice *slice, bool lenient,
                            ort_slice **out)
{
    OrtSessionOptions *options = NULL;
    deputy_status status = options_for(p, slice, lenient, &options);
    if (status == DEPUTY_OK && lenient)
        status = ORT_CALL(&p->engine, AddSessionConfigEntry, options,
                          "session.record_ep_graph_assignment_info", "1");
    if (status == DEPUTY_OK)
        status = ort_provider_compile(p, slice->graph, options, out);
    p->engine.api->ReleaseSessionOptions(options);
    return status;
}

static void provider_close(void *backend)
{
    ort_provider_close(backend);
    free(backend);
}

/* WebGPU's plug-in lists only the GPUs that ONNX Runtime has noticed, unless it is told to allow a
 * software driver. Vulkan is the better judge of what is there, and describe_gpu tells them apart.
 */
static deputy_status prepare_webgpu(const deputy_open_arguments *arguments)
{
    TRY(vulkan_find_device(arguments->core, &(gpu_device){0}));
    if (arguments->in_worker)
        setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1", false);
    return DEPUTY_OK;
}

static deputy_status provider_open(const deputy_open_arguments *arguments, void **out_backend)
{
    if (strcasestr(arguments->argument, "webgpu"))
        TRY(prepare_webgpu(arguments));
    ort_provider *p = malloc(sizeof *p);
    if (!p)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    ort_slice *trial = NULL;
    deputy_status status = ort_provider_open(arguments, p);
    if (status == DEPUTY_OK)
        status = choose(p, arguments->argument);
    if (status == DEPUTY_OK)
        status = create(p, &(deputy_slice){.graph = &ort_trial_graph}, true, &trial);
    ort_release(trial);
    if (status == DEPUTY_OK)
        *out_backend = p;
    else
        provider_close(p);
    return status;
}

typedef struct known_provider {
    const char *prefix;
    deputy_device_kind kind; /* Only a plug-in tells its hardware. */
    bool finds_shapes;       /* Off an NPU, it takes open shapes without compiling for each. */
} known_provider;

static known_provider recognise(const char *name)
{
    static const known_provider known[] = {
        {"Xnnpack", DEPUTY_DEVICE_CPU, false},  {"Dnnl", DEPUTY_DEVICE_CPU, true},
        {"CUDA", DEPUTY_DEVICE_GPU, true},      {"Tensorrt", DEPUTY_DEVICE_GPU, false},
        {"MIGraphX", DEPUTY_DEVICE_GPU, false}, {"WebGpu", DEPUTY_DEVICE_GPU, true},
        {"OpenVINO", DEPUTY_DEVICE_NPU, true}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strncmp(name, known[i].prefix, strlen(known[i].prefix)) == 0)
            return known[i];
    return (known_provider){.kind = DEPUTY_DEVICE_NPU};
}

static void describe_device(const ort_provider *p, deputy_capabilities *out)
{
    static const deputy_device_kind kinds[] = {[OrtHardwareDeviceType_CPU] = DEPUTY_DEVICE_CPU,
                                               [OrtHardwareDeviceType_GPU] = DEPUTY_DEVICE_GPU,
                                               [OrtHardwareDeviceType_NPU] = DEPUTY_DEVICE_NPU};
    const OrtApi *api = p->engine.api;
    const OrtHardwareDevice *hardware = api->EpDevice_Device(p->device);
    const char *version = api->GetKeyValue(api->EpDevice_EpMetadata(p->device), "version");
    out->device_kind = kinds[api->HardwareDevice_Type(hardware)];
    snprintf(out->device, sizeof out->device, "%s on %s device %x", p->name,
             api->HardwareDevice_Vendor(hardware), api->HardwareDevice_DeviceId(hardware));
    snprintf(out->version, sizeof out->version, "%s (%s), ONNX Runtime %s",
             version ? version : "unversioned", p->build[0] ? p->build : "built in",
             p->engine.base->GetVersionString());
}

static deputy_status describe_gpu(const ort_provider *p, deputy_capabilities *out)
{
    gpu_device gpu;
    TRY(vulkan_find_device(p->engine.core, &gpu));
    out->device_kind = DEPUTY_DEVICE_GPU;
    out->timing = gpu.is_software ? DEPUTY_TIMING_NONE : DEPUTY_TIMING_MEASURED;
    snprintf(out->device, sizeof out->device, "WebGPU on %s", gpu.name);
    size_t used = strlen(out->version);
    snprintf(out->version + used, sizeof out->version - used, ", driver %#x", gpu.driver_version);
    return DEPUTY_OK;
}

static deputy_status provider_capabilities(void *backend, deputy_capabilities *out)
{
    const ort_provider *p = backend;
    known_provider known = recognise(p->name);
    *out = (deputy_capabilities){.device_kind = known.kind,
                                 .timing = DEPUTY_TIMING_MEASURED,
                                 .features = DEPUTY_RUNS,
                                 .formats = 1U << DEPUTY_ONNX,
                                 .types = ort_all_types(),
                                 .mode_count = 1};
    snprintf(out->device, sizeof out->device, "%s", p->name);
    snprintf(out->version, sizeof out->version, "ONNX Runtime %s",
             p->engine.base->GetVersionString());
    if (p->device)
        describe_device(p, out);
    if (strcmp(p->name, WEBGPU_PROVIDER) == 0)
        TRY(describe_gpu(p, out));
    if (out->device_kind != DEPUTY_DEVICE_CPU)
        out->modes[0].precision = DEPUTY_PRECISION_FLOAT16;
    if (known.finds_shapes && out->device_kind != DEPUTY_DEVICE_NPU)
        out->modes[0].flags = DEPUTY_MODE_FINDS_SHAPES;
    return DEPUTY_OK;
}

static deputy_status refuse_part(const ort_provider *p, const OrtEpAssignedSubgraph *part,
                                 const deputy_graph *graph, deputy_verdict *out)
{
    const ort_engine *e = &p->engine;
    const OrtEpAssignedNode *const *nodes = NULL;
    size_t count = 0;
    TRY(ORT_CALL(e, EpAssignedSubgraph_GetNodes, part, &nodes, &count));
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        TRY(ORT_CALL(e, EpAssignedNode_GetName, nodes[i], &name));
        int32_t n = ort_find_node(graph, name);
        if (n < 0)
            continue;
        out[n].support = DEPUTY_SUPPORT_NO;
        snprintf(out[n].reason, sizeof out[n].reason, "%s leaves it to the CPU", p->name);
    }
    return DEPUTY_OK;
}

static deputy_status refuse_what_the_cpu_took(const ort_provider *p, const ort_slice *trial,
                                              const deputy_graph *graph, deputy_verdict *out)
{
    const OrtEpAssignedSubgraph *const *parts = NULL;
    size_t count = 0;
    TRY(ORT_CALL(&p->engine, Session_GetEpGraphAssignmentInfo, ort_session(trial), &parts, &count));
    for (size_t i = 0; i < count; i++) {
        const char *taker = NULL;
        TRY(ORT_CALL(&p->engine, EpAssignedSubgraph_GetEpName, parts[i], &taker));
        if (strcmp(taker, CPU_PROVIDER) == 0)
            TRY(refuse_part(p, parts[i], graph, out));
    }
    return DEPUTY_OK;
}

/* A node that was optimised away is accepted. So is every node if the trial fails, because Deputy
 * finds the one at fault when the same happens to `compile`. */
static deputy_status provider_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    const ort_provider *p = backend;
    for (uint32_t n = 0; n < slice->graph->node_count; n++)
        out[n].support = DEPUTY_SUPPORT_YES;
    ort_slice *trial = NULL;
    if (create(p, slice, true, &trial) != DEPUTY_OK)
        return DEPUTY_OK;
    deputy_status status = refuse_what_the_cpu_took(p, trial, slice->graph, out);
    ort_release(trial);
    return status;
}

/* Inputs without data are zeros to ort_shapes. With open shapes, no size is the one to try. */
static deputy_status warm_up(const ort_provider *p, const deputy_graph *graph, ort_slice *compiled)
{
    deputy_buffer *ports = calloc(graph->input_count + graph->output_count + 1, sizeof *ports);
    if (!ports)
        return ORT_NO_MEMORY(&p->engine);
    bool is_fixed = true;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const deputy_tensor *input = &graph->tensors[graph->inputs[i]];
        ports[i].shape = input->shape;
        is_fixed &= p->engine.core->bytes_of(input->type, &input->shape) > 0;
    }
    deputy_call call = {.inputs = ports, .outputs = ports + graph->input_count};
    deputy_status status = is_fixed ? ort_shapes(compiled, &call) : DEPUTY_OK;
    free(ports);
    return warm_up_result(p->engine.core, graph, status);
}

static deputy_status provider_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    ort_slice *compiled = NULL;
    TRY(create(backend, slice, false, &compiled));
    deputy_status status = warm_up(backend, slice->graph, compiled);
    if (status == DEPUTY_OK)
        *out_compiled = compiled;
    else
        ort_release(compiled);
    return status;
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "provider",
        .summary = "Any ONNX Runtime execution provider, built in or plug-in",
        .open = provider_open,
        .close = provider_close,
        .capabilities = provider_capabilities,
        .accept = provider_accept,
        .compile = provider_compile,
        .run = ort_run,
        .release = ort_release,
    };
    return &table;
}
