/* The library's entry points for ONNX Runtime, and the one device that it lists there. */
#include "hosts/onnxruntime/factory.h"

#include "base/text.h"
#include "hosts/onnxruntime/errors.h"
#include "hosts/onnxruntime/provider.h"
#include "hosts/onnxruntime/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct factory {
    OrtEpFactory table; /* First, so that it leads back to its factory. */
    const OrtApiBase *base;
    const OrtApi *api;
} factory;

static const char *get_name(const OrtEpFactory *table)
{
    (void)table;
    return PROVIDER_NAME;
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
    return errors_for_host(f->api, provider_create(f->base, host_options, out));
}

static void release_provider(OrtEpFactory *table, OrtEp *provider)
{
    (void)table;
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
    (void)name, (void)logger;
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

/* ---- For a host that Deputy runs itself ----------------------------------------------------- */

static deputy_status find_device(const ort_engine *e, const OrtEpDevice **out)
{
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    TRY(ORT_CALL(e, GetEpDevices, e->env, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        *out = devices[i];
        if (strcmp(e->api->EpDevice_EpName(*out), PROVIDER_NAME) == 0)
            return DEPUTY_OK;
    }
    return fail(DEPUTY_NOT_FOUND, "ONNX Runtime lists no device of Deputy's");
}

static deputy_status find_or_register(const ort_engine *e, const OrtEpDevice **out)
{
    static const char anchor = 0;
    if (find_device(e, out) == DEPUTY_OK)
        return DEPUTY_OK;
    Dl_info self;
    if (!dladdr(&anchor, &self))
        return fail(DEPUTY_FAILED, "cannot find Deputy's own library");
    TRY(ORT_CALL(e, RegisterExecutionProviderLibrary, e->env, PROVIDER_NAME, self.dli_fname));
    return find_device(e, out);
}

deputy_status factory_attach(const ort_engine *e, OrtSessionOptions *host_options, session *s)
{
    static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;
    const OrtEpDevice *device = NULL;
    pthread_mutex_lock(&registering);
    deputy_status status = find_or_register(e, &device);
    pthread_mutex_unlock(&registering);
    TRY(status);
    char number[16];
    text_format(number, sizeof number, "%d", session_number(s));
    TRY(ORT_CALL(e, AddSessionConfigEntry, host_options, ATTACHED_SESSION_KEY, number));
    return ORT_CALL(e, SessionOptionsAppendExecutionProvider_V2, host_options, e->env, &device, 1,
                    NULL, NULL, 0);
}
