#include "hosts/onnxruntime/registration.h"

#include "backend/services.h"
#include "base/text.h"
#include "hosts/onnxruntime/binding.h"
#include "hosts/onnxruntime/errors.h"
#include "hosts/onnxruntime/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* A config entry of session options that have Deputy already. The Python package sets it too. */
#define APPENDED_KEY "deputy.appended"

static deputy_status find_device(const ort_engine *e, const char *name, const OrtEpDevice **out)
{
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    TRY(ORT_CALL(e, GetEpDevices, e->env, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        *out = devices[i];
        if (strcmp(e->api->EpDevice_EpName(*out), name) == 0)
            return DEPUTY_OK;
    }
    return fail(DEPUTY_NOT_FOUND, "ONNX Runtime lists no device named %s", name);
}

static deputy_status find_or_register(const ort_engine *e, const char *name,
                                      const OrtEpDevice **out)
{
    static const char anchor = 0;
    if (find_device(e, name, out) == DEPUTY_OK)
        return DEPUTY_OK;
    Dl_info self;
    if (!dladdr(&anchor, &self))
        return fail(DEPUTY_FAILED, "cannot find Deputy's own library");
    TRY(ORT_CALL(e, RegisterExecutionProviderLibrary, e->env, name, self.dli_fname));
    return find_device(e, name, out);
}

static deputy_status get_device(const ort_engine *e, const char *name, const OrtEpDevice **out)
{
    static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&registering);
    deputy_status status = find_or_register(e, name, out);
    pthread_mutex_unlock(&registering);
    return status;
}

static deputy_status append(const ort_engine *e, const char *name, OrtSessionOptions *host_options)
{
    const OrtEpDevice *device = NULL;
    TRY(get_device(e, name, &device));
    return ORT_CALL(e, SessionOptionsAppendExecutionProvider_V2, host_options, e->env, &device, 1,
                    NULL, NULL, 0);
}

deputy_status registration_attach(const ort_engine *e, OrtSessionOptions *host_options, session *s)
{
    char number[16];
    text_format(number, sizeof number, "%d", session_number(s));
    TRY(ORT_CALL(e, AddSessionConfigEntry, host_options, ATTACHED_SESSION_KEY, number));
    return append(e, PROVIDER_NAME, host_options);
}

/* ---- As a library of custom ops ------------------------------------------------------------- */

/* A registration ends with the environment. So if the program has not made one yet, which shows in
 * the registration being gone when Deputy has let go, Deputy keeps the environment for good. */
static deputy_status open_lasting(const OrtApiBase *base, ort_engine *out, bool *out_must_stay)
{
    const OrtEpDevice *device = NULL;
    TRY(ort_open(&core_services, NULL, base, out));
    deputy_status status = get_device(out, PROVIDER_NAME, &device);
    ort_close(out);
    TRY(status);
    TRY(ort_open(&core_services, NULL, base, out));
    *out_must_stay = find_device(out, PROVIDER_NAME, &device) != DEPUTY_OK;
    return DEPUTY_OK;
}

static deputy_status append_once(const ort_engine *e, OrtSessionOptions *host_options)
{
    int is_appended = 0;
    TRY(ORT_CALL(e, HasSessionConfigEntry, host_options, APPENDED_KEY, &is_appended));
    if (is_appended)
        return DEPUTY_OK;
    TRY(append(e, PROVIDER_NAME, host_options));
    TRY(append(e, FALLBACK_NAME, host_options));
    return ORT_CALL(e, AddSessionConfigEntry, host_options, APPENDED_KEY, "1");
}

static deputy_status attach_to(const OrtApiBase *base, OrtSessionOptions *host_options)
{
    ort_engine e;
    bool must_stay = false;
    TRY(open_lasting(base, &e, &must_stay));
    deputy_status status = append_once(&e, host_options);
    if (must_stay)
        e.env = NULL;
    ort_close(&e);
    return status;
}

DEPUTY_EXPORT OrtStatus *RegisterCustomOps(OrtSessionOptions *host_options, const OrtApiBase *base);

/* Every language's binding can load such a library, while few can register a provider. */
OrtStatus *RegisterCustomOps(OrtSessionOptions *host_options, const OrtApiBase *base)
{
    binding *bound = binding_of_thread();
    if (!bound->given)
        return errors_for_host(base->GetApi(1), attach_to(base, host_options));
    bound->host_options = host_options;
    return NULL;
}
