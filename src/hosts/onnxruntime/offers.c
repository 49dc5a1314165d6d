#include "hosts/onnxruntime/offers.h"

#include "hosts/onnxruntime/precompiled.h"
#include "hosts/onnxruntime/split.h"
#include "hosts/onnxruntime/weights.h"
#include "policy/bodies.h"

#include <string.h>

/* One graph, while it is being answered. */
typedef struct offer {
    offers *all;
    import_source source;
    int number;
    bool is_loop; /* It is the body of one. */
    const char *why_only_listed;
    imported model;
    claim *claim;
    pool pool;
} offer;

/* ---- Regions -------------------------------------------------------------------------------- */

static bool refuse_small_regions(const offer *f, const int32_t *regions, int32_t region_count,
                                 int32_t *nodes)
{
    bool refused = false;
    for (int32_t i = 0; i < region_count && (f->number || f->source.is_apart); i++) {
        size_t count = 0;
        for (int32_t n = 0; n < (int32_t)f->model.graph->view.node_count; n++)
            if (regions[n] == i)
                nodes[count++] = n;
        refused |= claim_refuse_if_small(f->claim, nodes, count, f->is_loop);
    }
    return refused;
}

/* A region that fails leaves at least one more node to the host, and the rest are split anew. */
static deputy_status make_kernels(offer *f, int32_t *regions, int32_t *out_count)
{
    offers *o = f->all;
    graph *g = f->model.graph;
    int32_t *scratch = POOL_NEW(&f->pool, int32_t, g->view.node_count);
    if (!scratch)
        return fail_memory();
    for (bool complete = false; !complete;) {
        kernel_close_all(&o->proposed);
        TRY(split_nodes(f->claim, g, regions, out_count));
        complete = !refuse_small_regions(f, regions, *out_count, scratch);
        for (int32_t i = 0; complete && i < *out_count; i++) {
            region *r = NULL;
            deputy_status status = split_make_region(f->claim, g, regions, i, &r);
            if (status == DEPUTY_NO_MEMORY)
                return status;
            complete = status == DEPUTY_OK;
            if (complete)
                TRY(kernel_add(&o->proposed, o->engine, o->runs, r, f->model.is_watched,
                               o->settings->threads));
        }
    }
    return DEPUTY_OK;
}

static deputy_status claim_regions(offer *f, OrtEpGraphSupportInfo *support)
{
    const imported *model = &f->model;
    uint32_t node_count = model->graph->view.node_count;
    int32_t *regions = POOL_NEW(&f->pool, int32_t, node_count);
    const OrtNode **members = POOL_NEW(&f->pool, const OrtNode *, node_count);
    if (!regions || !members)
        return fail_memory();
    int32_t region_count = 0;
    TRY(make_kernels(f, regions, &region_count));
    if (f->number && region_count)
        TRY(constants_offer(&f->all->kept, model->graph));

    const ort_engine *e = f->all->engine;
    for (int32_t i = 0; i < region_count; i++) {
        size_t count = 0;
        OrtNodeFusionOptions fusion = {ORT_OLDEST_API, .drop_constant_initializers = true};
        for (uint32_t n = 0; n < node_count; n++) {
            if (regions[n] != i)
                continue;
            members[count++] = model->host_nodes[n];
            fusion.drop_constant_initializers &= !model->reads_initializer[n];
        }
        TRY(ort_check(e, e->api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, members,
                                                                               count, &fusion)));
    }
    return DEPUTY_OK;
}

/* `directs` has an item for each node. Those that become kernels are taken out of it. */
static deputy_status add_precompiled(offer *f, direct **directs, OrtEpGraphSupportInfo *support)
{
    const ort_engine *e = f->all->engine;
    const OrtNodeFusionOptions fusion = {ORT_OLDEST_API, .drop_constant_initializers = false};
    for (uint32_t n = 0; n < f->model.graph->view.node_count; n++) {
        direct *d = directs[n];
        if (!d)
            continue;
        directs[n] = NULL;
        TRY(kernel_add_direct(&f->all->proposed, e, d));
        TRY(ort_check(e, e->api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(
                             support, &f->model.host_nodes[n], 1, &fusion)));
    }
    return DEPUTY_OK;
}

static deputy_status claim_nodes(offer *f, OrtEpGraphSupportInfo *support)
{
    uint32_t node_count = f->model.graph->view.node_count;
    direct **directs = POOL_NEW(&f->pool, direct *, node_count);
    if (!directs)
        return fail_memory();
    deputy_status status = precompiled_claim(&f->source, &f->model, f->claim, directs);
    if (status == DEPUTY_OK)
        status = claim_regions(f, support);
    if (status == DEPUTY_OK)
        status = add_precompiled(f, directs, support);
    for (uint32_t n = 0; n < node_count; n++)
        direct_close(directs[n]);
    return status;
}

static deputy_status claim_graph(offer *f, OrtEpGraphSupportInfo *support)
{
    offers *o = f->all;
    bool from_file = false;
    if (!f->why_only_listed)
        TRY(weights_import(&f->source, &f->model, &from_file));
    claim_offer offered = {.subgraph = f->number,
                           .graph = f->model.graph,
                           .refusals = f->model.refusals,
                           .threads = o->settings->threads,
                           .weights_are_from_file = from_file,
                           .why_only_listed = f->why_only_listed};
    deputy_status status = claim_open(o->session, &offered, &f->claim);
    if (status == DEPUTY_OK)
        status = subgraphs_declare(&o->subgraphs, f->number, f->claim);
    if (status == DEPUTY_OK && !f->why_only_listed)
        status = claim_nodes(f, support);
    if (status != DEPUTY_OK) {
        kernel_close_all(&o->proposed);
        for (int32_t n = 0; f->claim && n < (int32_t)f->model.graph->view.node_count; n++)
            if (claim_wants(f->claim, n))
                claim_refuse(f->claim, n, status_message());
    }
    claim_close(f->claim);
    graph_release(f->model.graph);
    return status;
}

/* ---- Bodies --------------------------------------------------------------------------------- */

/* A body that is only to be listed is left in `f->model`. */
static deputy_status weigh_body(offer *f, const OrtNode *parent)
{
    const char *op = NULL, *domain = NULL;
    TRY(ORT_CALL(f->all->engine, Node_GetOperatorType, parent, &op));
    TRY(ORT_CALL(f->all->engine, Node_GetDomain, parent, &domain));
    TRY(import_body(&f->source, &f->model));
    const deputy_graph *view = &f->model.graph->view;
    body_work work = {0};
    bool has_precompiled = false;
    for (uint32_t n = 0; n < view->node_count; n++) {
        body_work_add(&work, view, &view->nodes[n]);
        has_precompiled |= f->model.is_precompiled[n];
    }
    f->is_loop = strcmp(op, "If") != 0;
    if (domain[0] && strcmp(domain, "ai.onnx") != 0)
        f->why_only_listed = "it is in the body of an op that manages that body's memory itself";
    else if (f->source.is_only_read)
        f->why_only_listed = "it is read as a part of its node";
    else if (!f->source.is_apart && !has_precompiled && !body_is_planned_apart(work))
        f->why_only_listed = "its body has too little work to be planned apart";
    if (!f->why_only_listed) {
        subgraphs_set_apart(&f->all->subgraphs, f->number);
        graph_release(f->model.graph);
    }
    return DEPUTY_OK;
}

static deputy_status answer(offer *f, const OrtNode *parent, OrtEpGraphSupportInfo *support)
{
    offers *o = f->all;
    if (parent)
        TRY(subgraphs_add(&o->subgraphs, o->engine, parent, f->source.graph, &f->number));
    TRY(subgraphs_adopt(&o->subgraphs, o->engine, f->source.graph, f->number, &f->pool,
                        &f->source.is_apart));
    if (parent)
        TRY(weigh_body(f, parent));
    return claim_graph(f, support);
}

/* ---- The host's rounds ---------------------------------------------------------------------- */

/* The host offers every graph again whenever it has inlined a function. Once it has fused nodes,
 * the round in which it did so is the last that counts. */
deputy_status offers_take(offers *o, const OrtGraph *host_graph, OrtEpGraphSupportInfo *support)
{
    if (o->bound && !o->is_at_body)
        return DEPUTY_OK;
    const OrtNode *parent = NULL;
    TRY(ORT_CALL(o->engine, Graph_GetParentNode, host_graph, &parent));
    o->is_at_body = parent != NULL;
    kernel_close_all(&o->proposed);
    offer f = {.all = o, .source = {o->engine, o->settings, host_graph, .earlier = o->kept}};
    f.source.is_only_read = session_host_of(o->session)->reader != NULL;
    deputy_status status = answer(&f, parent, support);
    pool_free(&f.pool);
    if (!parent) {
        subgraphs_forget_unreachable(&o->subgraphs, o->session);
        constants_release(&o->kept);
    }
    return status;
}

deputy_status offers_bind(offers *o, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **out_kernels)
{
    for (size_t i = 0; i < count; i++)
        TRY(kernel_bind(o->proposed, fused[i], &out_kernels[i]));
    kernel_move_all(&o->proposed, &o->bound);
    return DEPUTY_OK;
}

void offers_close(offers *o)
{
    kernel_close_all(&o->proposed);
    kernel_close_all(&o->bound);
    constants_release(&o->kept);
    subgraphs_free(&o->subgraphs);
}
