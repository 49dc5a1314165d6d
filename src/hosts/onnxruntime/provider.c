#include "hosts/onnxruntime/provider.h"

#include "backend/services.h"
#include "base/text.h"
#include "hosts/onnxruntime/binding.h"
#include "hosts/onnxruntime/errors.h"
#include "hosts/onnxruntime/offers.h"
#include "os/system_mapping.h"

#include <deputy/deputy.h>

#include <stdlib.h>
#include <string.h>

typedef struct provider {
    OrtEp table; /* First, so that it leads back to its provider. */
    ort_engine engine;
    host_settings settings;
    session *session;
    runs *runs;
    offers offers;
    char failure[MESSAGE_SIZE]; /* Under `strict`, why every call fails; otherwise empty. */
} provider;

static _Thread_local int identified_session;

/* ---- Claiming ------------------------------------------------------------------------------- */

/* A model from bytes has an empty path, or a made-up one. */
static deputy_status take_name(const provider *p, const OrtGraph *host_graph)
{
    const char *path = NULL;
    TRY(ORT_CALL(&p->engine, Graph_GetModelPath, host_graph, &path));
    return path && system_is_stored_file(path) ? session_name_after(p->session, path) : DEPUTY_OK;
}

/* On a failure the host runs the graph without us, whatever we return. */
static OrtStatus *get_capability(OrtEp *table, const OrtGraph *host_graph,
                                 OrtEpGraphSupportInfo *support)
{
    provider *p = (provider *)table;
    deputy_status status = take_name(p, host_graph);
    if (status == DEPUTY_OK)
        status = offers_take(&p->offers, host_graph, support);
    if (status == DEPUTY_OK)
        return NULL;
    OrtStatus *result = errors_for_host(p->engine.api, status);
    if (session_options(p->session)->strict)
        text_format(p->failure, sizeof p->failure, "%s", status_message());
    journal_event(session_journal(p->session), DEPUTY_LOG_WARNING, "not_claimed", NULL,
                  "the host runs %s: %s", p->offers.is_at_body ? "a whole body" : "the whole model",
                  status_message());
    return result;
}

static OrtStatus *compile(OrtEp *table, const OrtGraph **graphs, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **out_kernels, OrtNode **out_contexts)
{
    (void)graphs, (void)out_contexts;
    provider *p = (provider *)table;
    return errors_for_host(p->engine.api, offers_bind(&p->offers, fused, count, out_kernels));
}

/* The kernels are freed with the provider. */
static void keep_kernels(OrtEp *table, OrtNodeComputeInfo **kernels, size_t count)
{
    (void)table, (void)kernels, (void)count;
}

/* ---- The rest of the table ------------------------------------------------------------------ */

static const char *get_name(const OrtEp *table)
{
    (void)table;
    return PROVIDER_NAME;
}

static OrtStatus *keep_layout(OrtEp *table, OrtEpDataLayout *out)
{
    (void)table;
    *out = OrtEpDataLayout_NCHW;
    return NULL;
}

static OrtStatus *allow_concurrency(OrtEp *table, bool *out)
{
    (void)table;
    *out = true;
    return NULL;
}

static OrtStatus *on_run_start(OrtEp *table, const OrtRunOptions *run_options)
{
    const provider *p = (provider *)table;
    return errors_for_host(p->engine.api, p->failure[0] ? fail(DEPUTY_FAILED, "%s", p->failure)
                                                        : runs_begin(p->runs, run_options));
}

static OrtStatus *on_run_end(OrtEp *table, const OrtRunOptions *run_options, bool synchronizes)
{
    (void)run_options, (void)synchronizes;
    const provider *p = (provider *)table;
    runs_end(p->runs, p->offers.bound ? session_parts_of(p->session) : NULL);
    return NULL;
}

/* This is the only call through which an application reaches the provider of one session. */
static OrtStatus *set_dynamic_options(OrtEp *table, const char *const *keys,
                                      const char *const *values, size_t count)
{
    (void)values;
    for (size_t i = 0; i < count; i++)
        if (strcmp(keys[i], "deputy.identify") == 0)
            identified_session = session_number(((provider *)table)->session);
    return NULL;
}

int deputy_provider_session(void)
{
    int number = identified_session;
    identified_session = 0;
    return number;
}

void provider_release(OrtEp *table)
{
    provider *p = (provider *)table;
    offers_close(&p->offers);
    session_release_for_host(p->session);
    runs_destroy(p->runs);
    settings_clear(&p->engine, &p->settings);
    ort_close(&p->engine);
    free(p);
}

deputy_status provider_create(const OrtApiBase *base, const OrtSessionOptions *host_options,
                              OrtEp **out)
{
    provider *p = calloc(1, sizeof *p);
    if (!p)
        return fail_memory();
    p->table = (OrtEp){
        .ort_version_supported = ORT_OLDEST_API,
        .GetName = get_name,
        .GetCapability = get_capability,
        .Compile = compile,
        .ReleaseNodeComputeInfos = keep_kernels,
        .GetPreferredDataLayout = keep_layout,
        .SetDynamicOptions = set_dynamic_options,
        .OnRunStart = on_run_start,
        .OnRunEnd = on_run_end,
        .IsConcurrentRunSupported = allow_concurrency,
    };
    deputy_status status = ort_open(&core_services, NULL, base, &p->engine);
    if (status == DEPUTY_OK)
        status = runs_create(&p->engine, &p->runs);
    session *s = NULL;
    if (status == DEPUTY_OK)
        status = settings_read(&p->engine, host_options, &p->settings, &s);
    if (status != DEPUTY_OK) {
        provider_release(&p->table);
        return status;
    }
    p->session = session_retain_for_host(s);
    session_release(s);
    binding_of_thread()->session = session_number(s);
    p->offers = (offers){
        .engine = &p->engine, .settings = &p->settings, .session = p->session, .runs = p->runs};
    if (p->settings.refusal)
        journal_event(session_journal(p->session), DEPUTY_LOG_WARNING, "not_claimed", NULL,
                      "the host runs the whole model: %s", p->settings.refusal);
    *out = &p->table;
    return DEPUTY_OK;
}
