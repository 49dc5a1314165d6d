#include "session/claim.h"

#include "base/text.h"
#include "journal/log.h"
#include "session/internal.h"

#include <stdlib.h>

struct claim {
    session *session;
    graph *graph;
    int threads;
    listing *listing;
    bool *copied; /* Nodes that only produce constants, and that can be written out. */
};

static void refuse(claim *c, int32_t node, const char *reason)
{
    const char *copy = pool_text(&c->listing->pool, reason);
    c->listing->nodes[node].refusal = copy ? copy : "out of memory";
    c->listing->nodes[node].region = NULL;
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

static void apply_refusals(claim *c, const claim_offer *offer, const char *for_all)
{
    const options *o = session_options(c->session);
    const deputy_graph *view = &c->graph->view;
    char text[256];
    for (uint32_t n = 0; n < view->node_count; n++) {
        const char *reason = offer->refusals ? offer->refusals[n] : NULL;
        reason = reason ? reason : for_all ? for_all : beyond_limits(c->graph, &view->nodes[n]);
        for (uint32_t p = 0; p < o->excluded_count; p++) {
            if (!pattern_matches(&o->excluded[p], view, &view->nodes[n]))
                continue;
            c->session->excluded_matches |= UINT64_C(1) << p % 64;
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
    if (offer->subgraph == 0)
        TRY(session_identify(s, view));
    const options *o = session_options(s);
    s->has_private_weights = s->has_private_weights || !offer->weights_are_from_file;
    c->threads = o->threads ? o->threads : offer->threads;
    c->copied = calloc(view->node_count + 1, sizeof *c->copied);
    if (!c->copied)
        return fail_memory();
    TRY(listing_create(offer->subgraph, view, &c->listing));

    deputy_status status = session_open_cpu(s);
    if (status != DEPUTY_OK && o->strict)
        return status;
    if (status != DEPUTY_OK)
        journal_event(s->journal, DEPUTY_LOG_WARNING, "no_standby", "cpu",
                      "the host runs the whole model, because there is no standby: %s",
                      status_message());
    apply_refusals(c, offer, status == DEPUTY_OK ? NULL : "there is no standby library");
    return DEPUTY_OK;
}

static void destroy(claim *c)
{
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
    c->graph = graph_retain(offer->graph);
    deputy_status status = set_up(c, offer);
    if (status == DEPUTY_OK)
        *out = c;
    else
        destroy(c);
    return status;
}

static deputy_status try_standby(claim *c, graph *g, uint32_t first, uint32_t count)
{
    graph *part = NULL;
    compiled *standby = NULL;
    deputy_status status = graph_extract_range(g, first, count, &part);
    if (status == DEPUTY_OK)
        status = backend_compile(c->session->cpu, &(slice_request){part, 0, 1}, NO_LIMIT, &standby);
    compiled_release(standby);
    graph_release(part);
    return status;
}

/* Narrows a range that the CPU engine rejects, and refuses what is left of it. */
static void refuse_guilty(claim *c, graph *g)
{
    char reason[MESSAGE_SIZE];
    uint32_t first = 0;
    uint32_t count = g->view.node_count;
    for (bool narrowed = true; narrowed;) {
        text_format(reason, sizeof reason, "the standby cannot run it: %s", status_message());
        uint32_t half = count / 2;
        if (half && try_standby(c, g, first, half) != DEPUTY_OK) {
            count = half;
        } else if (half && try_standby(c, g, first + half, count - half) != DEPUTY_OK) {
            first += half;
            count -= half;
        } else {
            narrowed = false;
        }
    }
    for (uint32_t n = first; n < first + count; n++) {
        claim_refuse(c, g->node_origin[n], reason);
        c->copied[g->node_origin[n]] = false;
    }
    status_set_message("%s", reason);
}

static region *find_shared(session *s, int subgraph, hash key)
{
    pthread_mutex_lock(&s->lock);
    region *r = s->shares_regions ? s->regions : NULL;
    while (r && !(r->references && r->subgraph == subgraph && hash_equal(r->nodes_key, key)))
        r = r->next;
    if (r)
        r->references++;
    pthread_mutex_unlock(&s->lock);
    return r;
}

static bool takes_model_inputs(const claim *c, const graph *g)
{
    if (c->listing->subgraph != 0 || g->view.input_count != c->graph->view.input_count)
        return false;
    for (uint32_t i = 0; i < g->view.input_count; i++)
        if (c->graph->producer[g->tensor_origin[g->inputs[i]]] != NO_NODE)
            return false;
    return true;
}

static void add_region(claim *c, region *r)
{
    session *s = c->session;
    r->subgraph = c->listing->subgraph;
    r->takes_model_inputs = takes_model_inputs(c, r->graph);
    pthread_mutex_lock(&s->lock);
    region **end = &s->regions;
    for (; *end; end = &(*end)->next)
        r->is_reclaimed |=
            (*end)->subgraph == r->subgraph && ((*end)->calls || (*end)->is_reclaimed);
    *end = r;
    pthread_mutex_unlock(&s->lock);
}

static bool is_wanted_throughout(const claim *c, const int32_t *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!claim_wants(c, nodes[i]))
            return false;
    return true;
}

static deputy_status make_region(claim *c, const graph_part *part, region **out)
{
    hash key = hash_bytes(HASH_START, part->nodes, part->node_count * sizeof *part->nodes);
    *out = find_shared(c->session, c->listing->subgraph, key);
    if (*out)
        return DEPUTY_OK;
    graph *g = NULL;
    TRY(graph_extract(c->graph, part, &g));
    deputy_status status = region_create(c->session, g, c->threads, out);
    if (status == DEPUTY_OK) {
        (*out)->nodes_key = key;
        add_region(c, *out);
    } else if (status != DEPUTY_NO_MEMORY) {
        refuse_guilty(c, g);
    }
    graph_release(g);
    return status;
}

deputy_status claim_region(claim *c, const int32_t *nodes, size_t node_count,
                           const int32_t *outputs, size_t output_count, region **out)
{
    graph_part part = {nodes, node_count, outputs, output_count, c->copied};
    deputy_status status = make_region(c, &part, out);
    if (status != DEPUTY_OK) {
        bool none_refused = is_wanted_throughout(c, nodes, node_count);
        for (size_t i = 0; none_refused && i < node_count; i++)
            refuse(c, nodes[i], status_message());
        return status;
    }
    const graph *g = (*out)->graph;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        listed_node *listed = &c->listing->nodes[g->node_origin[n]];
        if (!listed->refusal) {
            listed->region = *out;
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
        journal_event(c->session->journal, DEPUTY_LOG_WARNING, "no_fallback", NULL, "%s: %s",
                      c->graph->nodes[node].op, status_message());
        refuse(c, node, status_message());
    }
    return status;
}

/* Regions that the host has closed belong to an earlier claim, or to a split that it gave up. */
static void forget_closed_regions(session *s, listing *l)
{
    for (uint32_t n = 0; n < l->node_count; n++)
        if (l->nodes[n].region && !l->nodes[n].region->graph)
            l->nodes[n].region = NULL;
    for (region **link = &s->regions; *link;) {
        region *r = *link;
        if (r->subgraph != l->subgraph || r->graph) {
            link = &r->next;
            continue;
        }
        *link = r->next;
        region_destroy(r);
    }
}

void claim_close(claim *c)
{
    if (!c)
        return;
    session *s = c->session;
    listing *l = c->listing;
    listing_sort(l);
    pthread_mutex_lock(&s->listing_lock);
    pthread_mutex_lock(&s->lock);
    listing **link = &s->listings;
    while (*link && (*link)->subgraph < l->subgraph)
        link = &(*link)->next;
    c->listing = *link && (*link)->subgraph == l->subgraph ? *link : NULL;
    l->next = c->listing ? c->listing->next : *link;
    *link = l;
    forget_closed_regions(s, l);
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_unlock(&s->listing_lock);
    destroy(c);
}
