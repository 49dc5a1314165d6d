#include "onnxruntime/provider.h"

#include "onnxruntime/precompiled.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define NAME_SUFFIX "ExecutionProvider"

const deputy_graph ort_trial_graph = {
    .format = DEPUTY_ONNX,
    .tensor_count = 2,
    .node_count = 1,
    .input_count = 1,
    .output_count = 1,
    .tensors = (deputy_tensor[]){{.name = "x", .type = DEPUTY_FLOAT32, .shape = {2, {1, 4}}},
                                 {.name = "y", .type = DEPUTY_FLOAT32, .shape = {2, {1, 4}}}},
    .nodes = &(deputy_node){.name = "trial",
                            .op = "Relu",
                            .domain = "",
                            .version = 13,
                            .input_count = 1,
                            .output_count = 1,
                            .inputs = (int32_t[]){0},
                            .outputs = (int32_t[]){1}},
    .inputs = (int32_t[]){0},
    .outputs = (int32_t[]){1},
};

deputy_status ort_provider_open(const deputy_open_arguments *arguments, ort_provider *out)
{
    *out = (ort_provider){0};
    TRY(ort_open(arguments->core, arguments->onnxruntime_library, arguments->host_api,
                 &out->engine));
    out->engine.api->CreateKeyValuePairs(&out->options);
    for (uint32_t i = 0; i < arguments->option_count; i++)
        ort_provider_set(out, arguments->options[i].key, arguments->options[i].value);
    return DEPUTY_OK;
}

void ort_provider_close(ort_provider *p)
{
    if (p->options)
        p->engine.api->ReleaseKeyValuePairs(p->options);
    ort_close(&p->engine);
}

const char *ort_provider_get(const ort_provider *p, const char *key)
{
    return p->engine.api->GetKeyValue(p->options, key);
}

void ort_provider_set(ort_provider *p, const char *key, const char *value)
{
    p->engine.api->AddKeyValuePair(p->options, key, value);
}

/* ---- Choosing ------------------------------------------------------------------------------- */

static bool is_called(const char *full_name, const char *name)
{
    size_t length = strlen(name);
    return strncasecmp(full_name, name, length) == 0 &&
           (!full_name[length] || strcmp(full_name + length, NAME_SUFFIX) == 0);
}

/* Which of ONNX Runtime's devices count: those with this name, those from this library, and those
 * from `first_new` on, since not every version says where a device came from. */
typedef struct wanted {
    const char *name, *path;
    size_t first_new;
} wanted;

static deputy_status choose_device(ort_provider *p, const wanted *w, size_t *out_count)
{
    static const char *const kinds[] = {[OrtHardwareDeviceType_CPU] = "cpu",
                                        [OrtHardwareDeviceType_GPU] = "gpu",
                                        [OrtHardwareDeviceType_NPU] = "npu"};
    const OrtApi *api = p->engine.api;
    const char *hardware = ort_provider_get(p, "hardware");
    const OrtEpDevice *const *devices = NULL;
    TRY(ORT_CALL(&p->engine, GetEpDevices, p->engine.env, &devices, out_count));
    int best = -1;
    bool any = false;
    for (size_t i = 0; i < *out_count; i++) {
        const char *name = api->EpDevice_EpName(devices[i]);
        const char *path = api->GetKeyValue(api->EpDevice_EpMetadata(devices[i]), "library_path");
        if (i < w->first_new && !(w->name && is_called(name, w->name)) &&
            !(w->path && path && strcmp(path, w->path) == 0))
            continue;
        any = true;
        int kind = (int)api->HardwareDevice_Type(api->EpDevice_Device(devices[i]));
        if (kind <= best || kind > OrtHardwareDeviceType_NPU ||
            (hardware && strcasecmp(hardware, kinds[kind]) != 0))
            continue;
        best = kind;
        p->device = devices[i];
        snprintf(p->name, sizeof p->name, "%s", name);
    }
    if (any && !p->device)
        return p->engine.core->fail(DEPUTY_UNAVAILABLE, "it drives no hardware of the kind \"%s\"",
                                    hardware ? hardware : "npu, gpu or cpu");
    return DEPUTY_OK;
}

deputy_status ort_provider_choose_library(ort_provider *p, const char *named, const char *in_python,
                                          const char *soname, const char *fix)
{
    const deputy_core *core = p->engine.core;
    void *handle = NULL;
    TRY(core->open_library(named, in_python, soname, fix, &handle));
    void *entry = dlsym(handle, "CreateEpFactories");
    Dl_info library;
    struct stat file;
    if (!entry || !dladdr(entry, &library) || stat(library.dli_fname, &file) != 0)
        return core->fail(DEPUTY_UNAVAILABLE,
                          "%s is not a plugin execution provider: it lacks CreateEpFactories",
                          named ? named : soname);
    p->library = library.dli_fname;
    snprintf(p->build, sizeof p->build, "%lld bytes", (long long)file.st_size);

    wanted w = {p->alias, library.dli_fname, SIZE_MAX};
    size_t count = 0;
    TRY(choose_device(p, &w, &count));
    if (p->device)
        return DEPUTY_OK;
    /* It stays registered for as long as the environment lasts. */
    char numbered[32];
    snprintf(numbered, sizeof numbered, "plugin%zu", count);
    const char *alias = p->alias ? p->alias : numbered;
    TRY(ORT_CALL(&p->engine, RegisterExecutionProviderLibrary, p->engine.env, alias, w.path));
    w.first_new = count;
    TRY(choose_device(p, &w, &count));
    if (p->device)
        return DEPUTY_OK;
    p->engine.api->ReleaseStatus(
        p->engine.api->UnregisterExecutionProviderLibrary(p->engine.env, alias));
    return core->fail(DEPUTY_UNAVAILABLE, "%s finds none of its devices here", w.path);
}

deputy_status ort_provider_choose_name(ort_provider *p, const char *name)
{
    size_t device_count = 0;
    TRY(choose_device(p, &(wanted){.name = name, .first_new = SIZE_MAX}, &device_count));
    if (p->device)
        return DEPUTY_OK;
    char **names = NULL;
    int count = 0;
    char list[512] = "";
    TRY(ORT_CALL(&p->engine, GetAvailableProviders, &names, &count));
    for (int i = 0; i < count; i++) {
        if (is_called(names[i], name))
            snprintf(p->name, sizeof p->name, "%s", names[i]);
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "", names[i]);
    }
    TRY(ORT_CALL(&p->engine, ReleaseAvailableProviders, names, count));
    return p->name[0]
               ? DEPUTY_OK
               : p->engine.core->fail(DEPUTY_NOT_FOUND, "this ONNX Runtime has only %s", list);
}

/* ---- Sessions ------------------------------------------------------------------------------- */

typedef struct settings {
    const char **keys, **values;
    size_t count;
} settings;

/* Built-in providers that the general call does not know have calls and a struct of their own. */
#define DEFINE_APPEND(Name, Options, append)                                                       \
    static deputy_status append_##Name(const ort_engine *e, OrtSessionOptions *to,                 \
                                       const settings *s)                                          \
    {                                                                                              \
        struct Options *own = NULL;                                                                \
        TRY(ORT_CALL(e, Create##Name##ProviderOptions, &own));                                     \
        deputy_status status =                                                                     \
            ORT_CALL(e, Update##Name##ProviderOptions, own, s->keys, s->values, s->count);         \
        if (status == DEPUTY_OK)                                                                   \
            status = ORT_CALL(e, SessionOptionsAppendExecutionProvider_##append, to, own);         \
        e->api->Release##Name##ProviderOptions(own);                                               \
        return status;                                                                             \
    }

DEFINE_APPEND(CUDA, OrtCUDAProviderOptionsV2, CUDA_V2)
DEFINE_APPEND(TensorRT, OrtTensorRTProviderOptionsV2, TensorRT_V2)
DEFINE_APPEND(CANN, OrtCANNProviderOptions, CANN)
DEFINE_APPEND(Dnnl, OrtDnnlProviderOptions, Dnnl)

/* Others are added by a function that the library exports, and take no options. */
static deputy_status append_by_symbol(const ort_engine *e, OrtSessionOptions *to, const char *name)
{
    char symbol[96];
    snprintf(symbol, sizeof symbol, "OrtSessionOptionsAppendExecutionProvider_%s", name);
    Dl_info library;
    void *handle =
        dladdr(e->base, &library) ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    OrtStatus *(*append)(OrtSessionOptions *) = NULL;
    if (handle) {
        *(void **)&append = dlsym(handle, symbol);
        dlclose(handle);
    }
    return append
               ? ort_check(e, append(to))
               : e->core->fail(DEPUTY_UNAVAILABLE, "this ONNX Runtime does not export %s", symbol);
}

static deputy_status append_provider(const ort_provider *p, OrtSessionOptions *to,
                                     const settings *s)
{
    static const struct {
        const char *name;
        deputy_status (*append)(const ort_engine *, OrtSessionOptions *, const settings *);
    } special[] = {{"CUDA", append_CUDA},
                   {"TensorRT", append_TensorRT},
                   {"CANN", append_CANN},
                   {"Dnnl", append_Dnnl}};
    const ort_engine *e = &p->engine;
    if (p->device)
        return ORT_CALL(e, SessionOptionsAppendExecutionProvider_V2, to, e->env, &p->device, 1,
                        s->keys, s->values, s->count);
    for (size_t i = 0; i < sizeof special / sizeof special[0]; i++)
        if (is_called(p->name, special[i].name))
            return special[i].append(e, to, s);
    static const char *const exported[] = {"VSINPU", "Rknpu"};
    for (size_t i = 0; i < sizeof exported / sizeof exported[0]; i++)
        if (is_called(p->name, exported[i]))
            return append_by_symbol(e, to, exported[i]);
    return ORT_CALL(e, SessionOptionsAppendExecutionProvider, to, p->name, s->keys, s->values,
                    s->count);
}

static deputy_status apply_options(const ort_provider *p, OrtSessionOptions *to)
{
    const ort_engine *e = &p->engine;
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    e->api->GetKeyValuePairs(p->options, &keys, &values, &count);
    const char **room = calloc(2 * count + 1, sizeof *room);
    if (!room)
        return ORT_NO_MEMORY(e);
    settings own = {room, room + count, 0};
    deputy_status status = DEPUTY_OK;
    for (size_t i = 0; status == DEPUTY_OK && i < count; i++) {
        if (strncmp(keys[i], "session.", 8) == 0 || strncmp(keys[i], "ep.", 3) == 0) {
            status = ORT_CALL(e, AddSessionConfigEntry, to, keys[i], values[i]);
        } else if (strcmp(keys[i], "hardware") != 0) {
            own.keys[own.count] = keys[i];
            own.values[own.count++] = values[i];
        }
    }
    if (status == DEPUTY_OK)
        status = append_provider(p, to, &own);
    free(room);
    return status;
}

deputy_status ort_provider_options(const ort_provider *p, int threads, bool lenient,
                                   OrtSessionOptions **out)
{
    TRY(ort_create_options(&p->engine, threads, out));
    TRY(apply_options(p, *out));
    return ORT_CALL(&p->engine, AddSessionConfigEntry, *out, "session.disable_cpu_ep_fallback",
                    lenient ? "0" : "1");
}

deputy_status ort_provider_compile(const ort_provider *p, const deputy_graph *graph,
                                   OrtSessionOptions *options, ort_slice **out)
{
    void *model = NULL;
    size_t bytes = 0;
    TRY(ort_locate_context(&p->engine, graph, options));
    TRY(p->engine.core->write_model(graph, &model, &bytes));
    deputy_status status = ort_load(&p->engine, graph, options, model, bytes, out);
    free(model);
    return status;
}
