#include "session/claim.h"

#include "base/bisect.h"
#include "base/text.h"
#include "format/op_info.h"
#include "format/tflite/ops.h"
#include "journal/log.h"
#include "policy/bodies.h"
#include "session/bundling.h"
#include "session/catalog.h"
#include "session/nesting.h"
#include "session/released_standby.h"
#include "session/resources.h"
#include "session/slot_table.h"
#include "session/verdicts.h"

#include <stdlib.h>

struct claim {
    session *session;
    const session_parts *parts;
    graph *graph;
    int threads;
    listing *listing;
    bool *copied;              /* Nodes that only produce constants, and that can be written out. */
    backend *released_standby; /* NULL until a region has needed it. */
};

static void refuse(claim *c, int32_t node, const char *reason)
{
    const char *copy = pool_text(&c->listing->pool, reason);
    c->listing->nodes[node].refusal = copy ? copy : "out of memory";
    c->listing->nodes[node].region = 0;
}

void claim_refuse(claim *c, int32_t node, const char *reason)
{
    refuse(c, node, reason);
    log_line(DEPUTY_LOG_DEBUG, "node %d stays with the host: %s", c->graph->nodes[node].index,
             reason);
}

bool claim_wants(const claim *c, int32_t node)
{
    return !c->listing->nodes[node].refusal;
}

static const char *beyond_limits(const graph *g, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        int32_t t = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (t != DEPUTY_NO_TENSOR && g->tensors[t].bytes > MAX_TENSOR_BYTES)
            return "one of its tensors is over the limit of 4 GiB";
    }
    return NULL;
}

/* A constant can be copied only if everything that it is made from can be. */
static bool can_be_copied(const claim *c, uint32_t n)
{
    const deputy_node *node = &c->graph->nodes[n];
    for (uint32_t i = 0; c->graph->constant[n] && i < node->input_count; i++) {
        int32_t t = node->inputs[i];
        if (t != DEPUTY_NO_TENSOR && !c->graph->tensors[t].data &&
            !c->copied[c->graph->producer[t]])
            return false;
    }
    return c->graph->constant[n] && claim_wants(c, (int32_t)n);
}

/* A region has a loop or a recurrent op only so that it can be unrolled. */
static const char *why_not_unrolled(const claim *c, const options *o, const deputy_node *node)
{
    if (c->graph->view.format != DEPUTY_TFLITE || !tflite_has_pure_form(node))
        return NULL;
    if (!o->rewrites)
        return "with rewrites=off, it would not be unrolled";
    return bundling_regions(c->parts, o) == BUNDLED_RELEASED
               ? "the bundle is of release 0.1, which left it to the host"
               : NULL;
}

static void apply_refusals(claim *c, const claim_offer *offer, const char *for_all)
{
    const options *o = session_options(c->session);
    const deputy_graph *view = &c->graph->view;
    char text[256];
    for (uint32_t n = 0; n < view->node_count; n++) {
        const char *reason = offer->refusals ? offer->refusals[n] : NULL;
        reason = for_all ? for_all : reason ? reason : beyond_limits(c->graph, &view->nodes[n]);
        reason = reason ? reason : why_not_unrolled(c, o, &view->nodes[n]);
        for (uint32_t p = 0; p < o->excluded_count; p++) {
            if (!pattern_matches(&o->excluded[p], view, &view->nodes[n]))
                continue;
            c->parts->catalog->excluded_matches |= UINT64_C(1) << p % 64;
            c->listing->nodes[n].excluded = true;
            reason = text_format(text, sizeof text, "exclude_ops has %s", o->excluded[p].text);
        }
        if (reason)
            refuse(c, (int32_t)n, reason);
        c->copied[n] = can_be_copied(c, n);
    }
}

static deputy_status set_up(claim *c, const claim_offer *offer)
{
    session *s = c->session;
    const deputy_graph *view = &c->graph->view;
    if (offer->subgraph == 0) {
        char fingerprint[HASH_TEXT_SIZE];
        const deputy_graph *written = offer->as_written ? &offer->as_written->view : view;
        TRY(catalog_set_model(c->parts->catalog, view,
                              hash_format(graph_fingerprint(written), fingerprint)));
        TRY(session_identify(s, fingerprint));
    }
    const options *o = session_options(s);
    c->threads = o->threads ? o->threads : offer->threads;
    c->copied = calloc(view->node_count + 1, sizeof *c->copied);
    if (!c->copied)
        return fail_memory();
    TRY(listing_create(offer->subgraph, view, &c->listing));
    graph_reader *reader = session_host_of(s)->reader;
    if (reader) {
        apply_refusals(c, offer, "the model is only being read");
        return reader->take(reader, offer->subgraph, offer->graph, offer->refusals);
    }
    if (offer->why_only_listed || catalog_is_in_a_region(c->parts->catalog, offer->subgraph)) {
        apply_refusals(c, offer,
                       offer->why_only_listed ? offer->why_only_listed
                                              : "the region that has its loop runs it");
        return DEPUTY_OK;
    }
    if (!offer->weights_are_from_file)
        resources_keep_weights_private(c->parts->resources);

    /* A body that comes first says nothing of the size of its model's inputs. */
    verdicts *decided = c->parts->verdicts;
    verdicts_decide(decided, c->parts, c->graph, offer->inputs_may_grow || offer->subgraph != 0,
                    c->threads);
    if (decided->why_aside) {
        c->listing->has_stepped_aside = true;
        apply_refusals(c, offer, decided->why_aside);
        return DEPUTY_OK;
    }
    deputy_status status = resources_open_cpu(c->parts->resources, o);
    if (status != DEPUTY_OK && o->strict)
        return status;
    if (status != DEPUTY_OK)
        journal_event(c->parts->journal, DEPUTY_LOG_WARNING, "no_standby", "cpu",
                      "the host runs the whole model, because there is no standby: %s",
                      status_message());
    apply_refusals(c, offer, status == DEPUTY_OK ? NULL : "there is no standby library");
    return DEPUTY_OK;
}

static void destroy(claim *c)
{
    backend_close(c->released_standby);
    listing_destroy(c->listing);
    graph_release(c->graph);
    session_release(c->session);
    free(c->copied);
    free(c);
}

deputy_status claim_open(session *s, const claim_offer *offer, claim **out)
{
    *out = NULL;
    claim *c = calloc(1, sizeof *c);
    if (!c)
        return fail_memory();
    c->session = session_retain(s);
    c->parts = session_parts_of(s);
    c->graph = graph_retain(offer->graph);
    deputy_status status = set_up(c, offer);
    if (status == DEPUTY_OK)
        *out = c;
    else
        destroy(c);
    return status;
}

/* Whether a node computes from the outputs of node `from`, or from a mere rearrangement of them. */
static deputy_status find_if_computed_from(const graph *g, int32_t from, bool *out)
{
    bool *passes_on = calloc(g->view.node_count, sizeof *passes_on);
    if (!passes_on)
        return fail_memory();
    passes_on[from] = true;
    for (uint32_t n = (uint32_t)from + 1; n < g->view.node_count && !*out; n++) {
        const deputy_node *node = &g->nodes[n];
        for (uint32_t i = 0; i < node->input_count; i++) {
            int32_t source = node->inputs[i] < 0 ? NO_NODE : g->producer[node->inputs[i]];
            if (source == NO_NODE || !passes_on[source] || node->flags & DEPUTY_NODE_READS_SHAPE)
                continue;
            deputy_op_kind kind = op_describe(&g->view, node).kind;
            passes_on[n] = true;
            *out |= kind != DEPUTY_OP_RESHAPE && kind != DEPUTY_OP_TRANSPOSE;
        }
    }
    free(passes_on);
    return DEPUTY_OK;
}

deputy_status claim_body(claim *c, int32_t node, int subgraph, const char *role, bool repeats)
{
    listed_body body = {.subgraph = subgraph,
                        .parent = c->listing->subgraph,
                        .node = c->graph->nodes[node].index,
                        .repeats = repeats};
    text_format(body.role, sizeof body.role, "%s", role);
    TRY(find_if_computed_from(c->graph, node, &body.is_inner));
    return catalog_add_body(c->parts->catalog, &body);
}

/* A bundle is given the regions that it was made for, whatever the policy is now. */
static const char *why_not_worth_entering(const claim *c, body_work work, bool is_in_loop)
{
    const options *o = session_options(c->session);
    bundled_regions bundled = bundling_regions(c->parts, o);
    bool is_in_body = c->listing->subgraph != 0;
    bool wants_small = body_wants_small_regions(o) || bundled == BUNDLED_SMALL ||
                       (bundled == BUNDLED_RELEASED && !is_in_body);
    if (bundled == BUNDLED_RELEASED && is_in_body && o->planning == PLANNING_OFF &&
        (c->graph->view.format == DEPUTY_ONNX || !body_region_repays(work, is_in_loop, false)))
        return "planning is off, and the bundle is too old to have a plan for it; save it again";
    if (!body_region_repays(work, is_in_loop, wants_small))
        return is_in_loop
                   ? "its region is too small to repay being entered in each turn of a loop"
                   : "its region, which control flow cuts off, is too small to repay being entered";
    if (!body_region_repays(work, is_in_loop, false))
        c->parts->catalog->has_small_regions = true;
    return NULL;
}

bool claim_refuse_if_small(claim *c, const int32_t *nodes, size_t node_count, bool is_in_loop)
{
    body_work work = {0};
    for (size_t i = 0; i < node_count; i++)
        body_work_add(&work, &c->graph->view, &c->graph->nodes[nodes[i]]);
    const char *reason = why_not_worth_entering(c, work, is_in_loop);
    for (size_t i = 0; reason && i < node_count; i++)
        claim_refuse(c, nodes[i], reason);
    return reason != NULL;
}

/* A search for the nodes that the CPU engine rejects. */
typedef struct rejection_search {
    claim *claim;
    backend *engine;
    graph *graph;
    char reason[MESSAGE_SIZE]; /* It is from the latest range that failed. */
} rejection_search;

static deputy_status try_standby(void *user, uint32_t first, uint32_t count, bool *out_passed)
{
    rejection_search *search = user;
    graph *part = NULL;
    compiled *standby = NULL;
    bool is_all = count == search->graph->view.node_count; /* That has just failed. */
    *out_passed = !is_all && graph_extract_range(search->graph, first, count, &part) == DEPUTY_OK &&
                  backend_compile(search->engine, &(slice_request){part, 0, 1}, NO_LIMIT,
                                  &standby) == DEPUTY_OK;
    if (!*out_passed)
        text_format(search->reason, sizeof search->reason, "the standby cannot run it: %s",
                    status_message());
    compiled_release(standby);
    graph_release(part);
    return DEPUTY_OK;
}

static void refuse_range(void *user, uint32_t first, uint32_t count, bool *stop)
{
    rejection_search *search = user;
    for (uint32_t n = first; n < first + count; n++) {
        claim_refuse(search->claim, search->graph->node_origin[n], search->reason);
        search->claim->copied[search->graph->node_origin[n]] = false;
    }
    *stop = true;
}

/* Refuses the first smallest range of nodes that the CPU engine rejects, and fails with why. */
static deputy_status refuse_rejected(claim *c, backend *engine, graph *g, deputy_status status)
{
    rejection_search search = {.claim = c, .engine = engine, .graph = g};
    TRY(bisect_ranges(&(bisection){g->view.node_count, try_standby, refuse_range, &search}));
    return fail(status, "%s", search.reason);
}

/* An old ONNX file lists its weights among its inputs. */
static bool takes_model_inputs(const claim *c, const graph *g)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < c->graph->view.input_count; i++)
        count += !c->graph->tensors[c->graph->inputs[i]].data;
    if (c->listing->subgraph != 0 || g->view.input_count != count)
        return false;
    for (uint32_t i = 0; i < g->view.input_count; i++)
        if (c->graph->producer[g->tensor_origin[g->inputs[i]]] != NO_NODE)
            return false;
    return true;
}

static bool is_inner(const claim *c, const graph *g)
{
    bool *is_own = calloc(c->graph->view.node_count + 1, sizeof *is_own);
    bool is_read = !is_own;
    for (uint32_t n = 0; !is_read && n < g->view.node_count; n++)
        is_own[g->node_origin[n]] = true;
    for (uint32_t n = 0; !is_read && n < c->graph->view.node_count; n++) {
        const deputy_node *node = &c->graph->nodes[n];
        for (uint32_t i = 0; !is_own[n] && i < node->input_count; i++) {
            int32_t from = node->inputs[i] < 0 ? NO_NODE : c->graph->producer[node->inputs[i]];
            is_read |= from != NO_NODE && is_own[from] && !c->graph->constant[from];
        }
    }
    free(is_own);
    return is_read;
}

static bool is_wanted_throughout(const claim *c, const int32_t *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!claim_wants(c, nodes[i]))
            return false;
    return true;
}

/* Only an input that another node gives can have a placeholder for its shape. */
static deputy_status refuse_as_released(claim *c, graph *g)
{
    if (g->view.format != DEPUTY_TFLITE || takes_model_inputs(c, g) ||
        !claim_has_released_bundle(c->session))
        return DEPUTY_OK;
    if (!c->released_standby)
        TRY(released_standby_open(session_options(c->session), &c->released_standby));
    compiled *standby = NULL;
    deputy_status status =
        backend_compile(c->released_standby, &(slice_request){g, 0, 1}, NO_LIMIT, &standby);
    compiled_release(standby);
    return status == DEPUTY_OK || status == DEPUTY_NO_MEMORY
               ? status
               : refuse_rejected(c, c->released_standby, g, status);
}

static deputy_status create_record(claim *c, graph *g, region_record **out)
{
    TRY(refuse_as_released(c, g));
    backend *cpu = resources_cpu(c->parts->resources);
    deputy_status status = region_record_create(cpu, g, c->threads, out);
    return status == DEPUTY_OK || status == DEPUTY_NO_MEMORY ? status
                                                             : refuse_rejected(c, cpu, g, status);
}

static deputy_status make_record(claim *c, const graph_part *part, region_record **out)
{
    slot_table *t = c->parts->table;
    hash key = hash_bytes(HASH_START, part->nodes, part->node_count * sizeof *part->nodes);
    if (session_host_of(c->session)->shares_regions &&
        (*out = slot_table_share_region(t, c->listing->subgraph, key)))
        return DEPUTY_OK;
    graph *g = NULL;
    TRY(graph_extract(c->graph, part, &g));
    deputy_status status = create_record(c, g, out);
    if (status == DEPUTY_OK) {
        (*out)->nodes_key = key;
        (*out)->subgraph = c->listing->subgraph;
        (*out)->takes_model_inputs = takes_model_inputs(c, g);
        (*out)->is_inner = is_inner(c, g);
        slot_table_add_region(t, *out);
    }
    graph_release(g);
    return status;
}

deputy_status claim_region(claim *c, const int32_t *nodes, size_t node_count,
                           const int32_t *outputs, size_t output_count, region **out)
{
    graph_part part = {nodes, node_count, outputs, output_count, c->copied};
    region_record *record = NULL;
    *out = NULL;
    deputy_status status = make_record(c, &part, &record);
    if (status == DEPUTY_OK)
        status = region_open(c->session, record, out);
    if (status != DEPUTY_OK) {
        bool none_refused = is_wanted_throughout(c, nodes, node_count);
        for (size_t i = 0; none_refused && i < node_count; i++)
            refuse(c, nodes[i], status_message());
        return status;
    }
    const graph *g = record->graph;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        listed_node *listed = &c->listing->nodes[g->node_origin[n]];
        if (!listed->refusal) {
            listed->region = record->number;
            listed->position = (int32_t)n;
        }
    }
    return DEPUTY_OK;
}

deputy_status claim_direct(claim *c, int32_t node, direct **out)
{
    deputy_status status = status_context(direct_open(c->session, c->graph, node, c->threads, out),
                                          "no CPU engine has this op, and no backend took it");
    if (status == DEPUTY_OK) {
        refuse(c, node, "no CPU engine has this op: its answers are unchecked, with no fallback");
        c->listing->nodes[node].direct_target = pool_text(&c->listing->pool, direct_target(*out));
    } else {
        journal_event(c->parts->journal, DEPUTY_LOG_WARNING, "no_fallback", NULL, "%s: %s",
                      c->graph->nodes[node].op, status_message());
        refuse(c, node, status_message());
    }
    return status;
}

static double work_left_to_host(const claim *c)
{
    double work = 0;
    for (uint32_t n = 0; n < c->graph->view.node_count; n++)
        if (!c->listing->nodes[n].region && !c->graph->constant[n])
            work += (double)c->listing->nodes[n].macs + (double)c->listing->nodes[n].weight_bytes;
    return work;
}

void claim_close(claim *c)
{
    if (!c)
        return;
    slot_table_forget_closed_regions(c->parts->table, c->listing->subgraph);
    c->listing->host_work = work_left_to_host(c);
    catalog_add(c->parts->catalog, c->listing);
    c->listing = NULL;
    nesting_update(c->parts);
    destroy(c);
}

bool claim_has_stepped_aside(const session *s)
{
    return session_parts_of(s)->verdicts->why_aside != NULL;
}

bool claim_has_released_bundle(session *s)
{
    return bundling_regions(session_parts_of(s), session_options(s)) == BUNDLED_RELEASED;
}

void claim_forget(session *s, int subgraph)
{
    const session_parts *parts = session_parts_of(s);
    slot_table_forget_closed_regions(parts->table, subgraph);
    catalog_remove(parts->catalog, subgraph);
}
