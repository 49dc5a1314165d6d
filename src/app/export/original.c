#include "app/export/original.h"

#include "graph/builder.h"
#include "hosts/litert/import.h"
#include "run/region_shape.h"
#include "session/resources.h"
#include "tune/problem.h"

#include <stdlib.h>
#include <string.h>

typedef struct offered_graph {
    struct offered_graph *next; /* The latest comes first. */
    int subgraph;
    graph *graph;
    const char *const *refusals;
} offered_graph;

static deputy_status keep_offer(graph_reader *self, int subgraph, graph *g,
                                const char *const *refusals)
{
    original *o = (original *)self;
    offered_graph *offer = POOL_NEW(&o->pool, offered_graph, 1);
    if (!offer)
        return fail_memory();
    *offer = (offered_graph){o->offers, subgraph, graph_retain(g), refusals};
    o->offers = offer;
    /* XNNPACK replaces the scales of the weights that it takes. */
    for (deputy_tensor *t = g->tensors; t < g->tensors + g->view.tensor_count; t++)
        t->quantization = graph_builder_copy_scales(&g->pool, t->quantization);
    return g->pool.failed ? fail_memory() : DEPUTY_OK;
}

/* ---- The whole model as one graph ----------------------------------------------------------- */

/* A region leaves arithmetic on shapes to LiteRT, but here shaping folds it away. */
static deputy_status check_nodes(const offered_graph *offer)
{
    const graph *g = offer->graph;
    for (uint32_t n = 0; n < g->view.node_count; n++)
        if (offer->refusals[n] && !refusals_concern_shapes(offer->refusals[n]))
            return fail(DEPUTY_UNSUPPORTED, "%s \"%s\" cannot be written out: %s", g->nodes[n].op,
                        node_label(&g->view, &g->nodes[n]), offer->refusals[n]);
    return DEPUTY_OK;
}

static int32_t find_port(const original *o, const graph *g, size_t port)
{
    if (o->places.tensors)
        return o->places.tensors[port];
    for (int32_t t = 0; t < (int32_t)g->view.tensor_count; t++)
        if (strcmp(g->tensors[t].name, o->ports->inputs[port].name) == 0)
            return t;
    return DEPUTY_NO_TENSOR;
}

/* A host lists a graph's ports in an order of its own, and may leave some out. */
static deputy_status give_ports(const original *o, graph *whole)
{
    size_t inputs = o->ports->input_count, count = inputs + o->ports->output_count;
    int32_t *tensors = POOL_NEW(&whole->pool, int32_t, count);
    if (!tensors)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        if ((tensors[i] = find_port(o, whole, i)) != DEPUTY_NO_TENSOR)
            whole->tensors[tensors[i]].name = original_port_name(o, i);
    whole->view.inputs = whole->inputs = tensors;
    whole->view.outputs = whole->outputs = tensors + inputs;
    whole->view.input_count = (uint32_t)inputs;
    whole->view.output_count = (uint32_t)(count - inputs);
    return graph_finish(whole);
}

/* Drops the nodes and the tensors that no output needs. */
static deputy_status prune(graph *whole, pool *p, graph **out)
{
    const deputy_graph *view = &whole->view;
    bool *is_read = POOL_NEW(p, bool, view->tensor_count);
    bool *is_needed = POOL_NEW(p, bool, view->node_count);
    if (p->failed)
        return fail_memory();
    for (uint32_t i = 0; i < view->output_count; i++)
        is_read[view->outputs[i]] = true;
    for (uint32_t n = view->node_count; n-- > 0;) {
        const deputy_node *node = &view->nodes[n];
        for (uint32_t i = 0; i < node->output_count; i++)
            is_needed[n] |= node->outputs[i] != DEPUTY_NO_TENSOR && is_read[node->outputs[i]];
        for (uint32_t i = 0; is_needed[n] && i < node->input_count; i++)
            if (node->inputs[i] != DEPUTY_NO_TENSOR)
                is_read[node->inputs[i]] = true;
    }
    graph_builder b = {0};
    TRY(graph_builder_open(&b, whole));
    for (int32_t n = 0; n < (int32_t)view->node_count; n++)
        if (is_needed[n])
            graph_builder_keep_node(&b, &view->nodes[n], n);
    return graph_builder_finish(&b, out, NULL);
}

static deputy_status read_whole(original *o, graph **out)
{
    const offered_graph *offer = o->offers;
    while (offer && offer->subgraph != o->places.subgraph)
        offer = offer->next;
    if (!offer)
        return fail(DEPUTY_UNSUPPORTED, "its host has shown Deputy no node of it");
    TRY(check_nodes(offer));
    if (o->ports->stateful)
        return fail(DEPUTY_UNSUPPORTED,
                    "it keeps state between calls, which an exported model would lose; convert it "
                    "again with that state as inputs and outputs");
    graph *whole = NULL;
    TRY(graph_copy(offer->graph, 0, &whole));
    deputy_status status = give_ports(o, whole);
    if (status == DEPUTY_OK)
        status = prune(whole, &o->pool, out);
    graph_release(whole);
    return status;
}

/* ---- Shapes --------------------------------------------------------------------------------- */

/* Gives NODE_VARIES to each node whose shapes follow from more than the inputs' shapes. */
static deputy_status mark_varying(graph *g, pool *p)
{
    bool *is_foreseen = POOL_NEW(p, bool, g->view.node_count);
    if (!is_foreseen)
        return fail_memory();
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        deputy_node *node = &g->nodes[n];
        is_foreseen[n] = true;
        for (uint32_t i = 0; i < node->input_count; i++) {
            int32_t t = node->inputs[i];
            if (t == DEPUTY_NO_TENSOR || g->tensors[t].data ||
                (g->producer[t] != NO_NODE && is_foreseen[g->producer[t]]))
                continue;
            is_foreseen[n] = node->flags & DEPUTY_NODE_READS_SHAPE;
            node->flags |= node_input_decides_shape(node, i) ? NODE_VARIES : 0;
        }
        is_foreseen[n] &= !(node->flags & NODE_VARIES);
        if (node->flags & NODE_VARIES && g->view.format == DEPUTY_TFLITE)
            return fail(DEPUTY_UNSUPPORTED,
                        "the shape that %s \"%s\" gives depends on the inputs' values", node->op,
                        node_label(&g->view, node));
    }
    return DEPUTY_OK;
}

/* A plan checks in each call the shapes that it has assumed, and a file cannot. So whatever may
 * vary counts as having been seen to, and stays open. */
static deputy_status fix_shapes(original *o, graph *whole)
{
    bool *is_seen = POOL_NEW(&o->pool, bool, whole->view.tensor_count);
    TRY(is_seen ? mark_varying(whole, &o->pool) : fail_memory());
    memset(is_seen, true, whole->view.tensor_count);
    return region_shape(&o->env, o->cpu, whole, o->first, (varying_evidence){.seen = is_seen},
                        &o->graph);
}

/* ---- Opening -------------------------------------------------------------------------------- */

static deputy_status take_inputs(original *o, const deputy_buffer *inputs, size_t count)
{
    deputy_buffer *checked = NULL;
    TRY(ports_check_inputs(o->ports, inputs, count, &checked));
    o->first = sample_create(checked, (uint32_t)count);
    free(checked);
    return o->first ? DEPUTY_OK : fail_memory();
}

static deputy_status open_cpu(original *o)
{
    session *s = version_session(o->model);
    resources *r = session_parts_of(s)->resources;
    TRY(resources_open_cpu(r, session_options(s)));
    o->cpu = resources_cpu(r);
    o->env = resources_environment(r, session_options(s), 1, NULL);
    return DEPUTY_OK;
}

deputy_status original_open(const char *path, const deputy_options *given,
                            const deputy_buffer *inputs, size_t input_count, original *out)
{
    *out = (original){.reader.take = keep_offer};
    TRY(version_open(&(version_origin){.path = path, .reader = &out->reader}, given, &out->model));
    out->ports = version_ports(out->model);
    TRY(take_inputs(out, inputs, input_count));
    TRY(open_cpu(out));
    TRY(version_locate_ports(out->model, &out->pool, &out->places));
    if (out->places.signature_count > 1 && !out->env.options->signature)
        return fail(DEPUTY_INVALID,
                    "it has %u signatures, and an exported model has one: choose it with "
                    "`signature`",
                    out->places.signature_count);
    graph *whole = NULL;
    TRY(read_whole(out, &whole));
    deputy_status status = fix_shapes(out, whole);
    graph_release(whole);
    return status;
}

void original_close(original *o)
{
    graph_release(o->graph);
    sample_release(o->first);
    version_release(o->model);
    for (offered_graph *offer = o->offers; offer; offer = offer->next)
        graph_release(offer->graph);
    pool_free(&o->pool);
}

/* ---- Samples -------------------------------------------------------------------------------- */

deputy_status original_read_samples(const original *o, sample_visitor *visit, void *user)
{
    if (!o->env.options->samples)
        return DEPUTY_OK;
    uint32_t count = o->first->count;
    deputy_tensor *inputs = calloc(count + 1, sizeof *inputs);
    if (!inputs)
        return fail_memory();
    for (uint32_t i = 0; i < count; i++) {
        inputs[i] = o->graph->tensors[o->graph->inputs[i]];
        inputs[i].name = o->ports->inputs[i].name;
    }
    deputy_status status = problem_read_folder(o->env.options, inputs, count, visit, user);
    free(inputs);
    return status;
}
