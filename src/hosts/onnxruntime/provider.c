#include "hosts/onnxruntime/provider.h"

#include "backend/services.h"
#include "base/text.h"
#include "hosts/onnxruntime/errors.h"
#include "hosts/onnxruntime/kernel.h"
#include "hosts/onnxruntime/split.h"
#include "hosts/onnxruntime/weights.h"

#include <deputy/deputy.h>

#include <stdlib.h>
#include <string.h>

typedef struct provider {
    OrtEp table; /* First, so that it leads back to its provider. */
    ort_engine engine;
    host_settings settings;
    session *session;
    runs *runs;
    kernel *kernels;
    bool compiled;
    char failure[MESSAGE_SIZE]; /* Under `strict`, why every call fails; otherwise empty. */
} provider;

static _Thread_local int identified_session;

/* ---- Claiming ------------------------------------------------------------------------------- */

/* A region that fails leaves at least one more node to the host, and the rest are split anew. */
static deputy_status make_kernels(provider *p, claim *c, const imported *model, int32_t *regions,
                                  int32_t *out_count)
{
    graph *g = model->graph;
    for (bool complete = false; !complete;) {
        kernel_close_all(&p->kernels);
        TRY(split_nodes(c, g, regions, out_count));
        complete = true;
        for (int32_t i = 0; complete && i < *out_count; i++) {
            region *r = NULL;
            deputy_status status = split_make_region(c, g, regions, i, &r);
            if (status == DEPUTY_NO_MEMORY)
                return status;
            complete = status == DEPUTY_OK;
            if (complete)
                TRY(kernel_add(&p->kernels, &p->engine, p->runs, r, model->is_watched,
                               p->settings.threads));
        }
    }
    return DEPUTY_OK;
}

static deputy_status claim_regions(provider *p, claim *c, const imported *model,
                                   OrtEpGraphSupportInfo *support)
{
    graph *g = model->graph;
    int32_t *regions = POOL_NEW(&g->pool, int32_t, g->view.node_count);
    const OrtNode **members = POOL_NEW(&g->pool, const OrtNode *, g->view.node_count);
    if (!regions || !members)
        return fail_memory();
    int32_t region_count = 0;
    TRY(make_kernels(p, c, model, regions, &region_count));

    const OrtEpApi *api = p->engine.api->GetEpApi();
    for (int32_t i = 0; i < region_count; i++) {
        size_t count = 0;
        OrtNodeFusionOptions fusion = {ORT_OLDEST_API, .drop_constant_initializers = true};
        for (uint32_t n = 0; n < g->view.node_count; n++) {
            if (regions[n] != i)
                continue;
            members[count++] = model->host_nodes[n];
            fusion.drop_constant_initializers &= !model->reads_initializer[n];
        }
        TRY(ort_check(&p->engine,
                      api->EpGraphSupportInfo_AddNodesToFuse(support, members, count, &fusion)));
    }
    return DEPUTY_OK;
}

static deputy_status offer_graph(provider *p, const OrtGraph *host_graph,
                                 OrtEpGraphSupportInfo *support)
{
    imported model;
    bool from_file = false;
    TRY(weights_import(&p->engine, &p->settings, host_graph, &model, &from_file));
    claim *c = NULL;
    deputy_status status = claim_open(p->session,
                                      &(claim_offer){.graph = model.graph,
                                                     .refusals = model.refusals,
                                                     .threads = p->settings.threads,
                                                     .weights_are_from_file = from_file},
                                      &c);
    if (status == DEPUTY_OK)
        status = claim_regions(p, c, &model, support);
    if (status != DEPUTY_OK) {
        kernel_close_all(&p->kernels);
        for (int32_t n = 0; c && n < (int32_t)model.graph->view.node_count; n++)
            if (claim_wants(c, n))
                claim_refuse(c, n, status_message());
    }
    claim_close(c);
    graph_release(model.graph);
    return status;
}

/* The host offers the bodies of control flow too, and offers the main graph again whenever it has
 * inlined a function. On a failure it runs the model without us, whatever we return. */
static OrtStatus *get_capability(OrtEp *table, const OrtGraph *host_graph,
                                 OrtEpGraphSupportInfo *support)
{
    provider *p = (provider *)table;
    const OrtNode *parent = NULL;
    deputy_status status = ORT_CALL(&p->engine, Graph_GetParentNode, host_graph, &parent);
    if (status == DEPUTY_OK && !parent && !p->compiled)
        status = offer_graph(p, host_graph, support);
    if (status == DEPUTY_OK)
        return NULL;
    OrtStatus *result = errors_for_host(p->engine.api, status);
    if (session_options(p->session)->strict)
        text_format(p->failure, sizeof p->failure, "%s", status_message());
    journal_event(session_journal(p->session), DEPUTY_LOG_WARNING, "not_claimed", NULL,
                  "the host runs the whole model: %s", status_message());
    return result;
}

static OrtStatus *compile(OrtEp *table, const OrtGraph **graphs, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **out_kernels, OrtNode **out_contexts)
{
    (void)graphs, (void)out_contexts;
    provider *p = (provider *)table;
    p->compiled = true;
    deputy_status status = DEPUTY_OK;
    for (size_t i = 0; status == DEPUTY_OK && i < count; i++)
        status = kernel_bind(p->kernels, fused[i], &out_kernels[i]);
    return errors_for_host(p->engine.api, status);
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
    runs_end(((provider *)table)->runs);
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
    kernel_close_all(&p->kernels);
    session_release(p->session);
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
    if (status == DEPUTY_OK)
        status = settings_read(&p->engine, host_options, &p->settings, &p->session);
    if (status != DEPUTY_OK) {
        provider_release(&p->table);
        return status;
    }
    if (p->settings.refusal)
        journal_event(session_journal(p->session), DEPUTY_LOG_WARNING, "not_claimed", NULL,
                      "the host runs the whole model: %s", p->settings.refusal);
    *out = &p->table;
    return DEPUTY_OK;
}
