/* The library's entry points for ONNX Runtime, and the one device that it lists there. */
#include "hosts/onnxruntime/binding.h"
#include "hosts/onnxruntime/errors.h"
#include "hosts/onnxruntime/idle.h"
#include "hosts/onnxruntime/provider.h"

#include <stdlib.h>
#include <string.h>

typedef struct factory {
    OrtEpFactory table; /* First, so that it leads back to its factory. */
    const OrtApiBase *base;
    const OrtApi *api;
    bool is_fallback;
} factory;

static const char *get_name(const OrtEpFactory *table)
{
    return ((const factory *)table)->is_fallback ? FALLBACK_NAME : PROVIDER_NAME;
}

static uint32_t get_vendor_id(const OrtEpFactory *table)
{
    (void)table;
    return 0;
}

static const char *get_version(const OrtEpFactory *table)
{
    (void)table;
    return DEPUTY_VERSION;
}

/* To the host Deputy is on the CPU: it takes and gives ordinary memory. */
static OrtStatus *list_devices(OrtEpFactory *table, const OrtHardwareDevice *const *hardware,
                               size_t hardware_count, OrtEpDevice **out, size_t room,
                               size_t *out_count)
{
    const OrtApi *api = ((factory *)table)->api;
    *out_count = 0;
    for (size_t i = 0; room > 0 && i < hardware_count; i++) {
        if (api->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU)
            continue;
        OrtStatus *status = api->GetEpApi()->CreateEpDevice(table, hardware[i], NULL, NULL, out);
        *out_count = status == NULL;
        return status;
    }
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *table, const OrtHardwareDevice *const *hardware,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *host_options, const OrtLogger *logger,
                                  OrtEp **out)
{
    (void)hardware, (void)metadata, (void)count, (void)logger;
    const factory *f = (factory *)table;
    *out = NULL;
    bool is_idle = f->is_fallback || binding_of_thread()->is_idle;
    return errors_for_host(f->api, is_idle ? idle_create(get_name(table), out)
                                           : provider_create(f->base, host_options, out));
}

static void release_provider(OrtEpFactory *table, OrtEp *provider)
{
    (void)table;
    if (!idle_release(provider))
        provider_release(provider);
}

static OrtStatus *no_allocator(OrtEpFactory *table, const OrtMemoryInfo *memory,
                               const OrtKeyValuePairs *settings, OrtAllocator **out)
{
    (void)table, (void)memory, (void)settings;
    *out = NULL;
    return NULL;
}

static OrtStatus *no_transfer(OrtEpFactory *table, OrtDataTransferImpl **out)
{
    (void)table;
    *out = NULL;
    return NULL;
}

static bool no_streams(const OrtEpFactory *table)
{
    (void)table;
    return false;
}

DEPUTY_EXPORT OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base,
                                           const OrtLogger *logger, OrtEpFactory **out, size_t room,
                                           size_t *out_count);
DEPUTY_EXPORT OrtStatus *ReleaseEpFactory(OrtEpFactory *table);

/* The host holds its environment's lock here, so nothing may ask for the environment. */
OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **out, size_t room, size_t *out_count)
{
    (void)logger;
    *out_count = 0;
    const OrtApi *api = base->GetApi(ORT_OLDEST_API);
    if (!api)
        return errors_for_host(base->GetApi(1),
                               fail(DEPUTY_UNAVAILABLE,
                                    "ONNX Runtime %s is too old: use 1.%d or later",
                                    base->GetVersionString(), ORT_OLDEST_API));
    factory *f = room ? calloc(1, sizeof *f) : NULL;
    if (!f)
        return errors_for_host(api, fail_memory());
    f->base = base;
    f->api = api;
    f->is_fallback = strcmp(name, FALLBACK_NAME) == 0;
    f->table = (OrtEpFactory){
        .ort_version_supported = ORT_OLDEST_API,
        .GetName = get_name,
        .GetVendor = get_name,
        .GetVendorId = get_vendor_id,
        .GetVersion = get_version,
        .GetSupportedDevices = list_devices,
        .CreateEp = create_provider,
        .ReleaseEp = release_provider,
        .CreateAllocator = no_allocator,
        .CreateDataTransfer = no_transfer,
        .IsStreamAware = no_streams,
    };
    out[(*out_count)++] = &f->table;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *table)
{
    free(table);
    return NULL;
}
