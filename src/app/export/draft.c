#include "app/export/draft.h"

#include "base/text.h"
#include "format/onnx/onnx.h"
#include "format/tflite/write.h"
#include "rewrite/equivalents.h"
#include "rewrite/tflite/unrolling.h"
#include "rewrite/translate/translate.h"

#include <string.h>

#define USUAL_SIGNATURE "serving_default"

draft draft_of(graph *g)
{
    return (draft){.graph = graph_retain(g)};
}

draft draft_copy(const draft *d)
{
    graph_retain(d->graph);
    return *d;
}

void draft_close(draft *d)
{
    graph_release(d->graph);
    *d = (draft){0};
}

deputy_status draft_unshare(draft *d)
{
    graph *copy = NULL;
    TRY(graph_copy(d->graph, 0, &copy));
    graph_release(d->graph);
    d->graph = copy;
    copy->declared = NULL;
    return graph_finish(copy);
}

static void note_pass(draft *d, const char *name)
{
    uint32_t i = 0;
    while (i < d->pass_count && strcmp(d->passes[i], name) != 0)
        i++;
    if (i == d->pass_count && i < MOST_DRAFT_PASSES)
        d->passes[d->pass_count++] = name;
}

deputy_status draft_take(draft *d, variant *v, deputy_status status)
{
    if (status == DEPUTY_OK) {
        graph_release(d->graph);
        d->graph = graph_retain(v->graph);
        for (const applied_pass *p = v->applied; p; p = p->next)
            note_pass(d, p->name);
    }
    variant_close(v);
    return status;
}

deputy_status draft_apply(draft *d, const rewrite_pass *pass, void *context)
{
    variant v = variant_of(d->graph);
    return draft_take(d, &v, variant_apply(&v, pass, context));
}

deputy_status draft_standardise(draft *d)
{
    if (d->graph->view.format == DEPUTY_TFLITE) {
        TRY(draft_apply(d, &unroll_loop_pass, NULL));
        TRY(draft_apply(d, &unroll_recurrent_pass, NULL));
    }
    return draft_apply(d, &standard_op_pass, NULL);
}

/* ---- Translation ---------------------------------------------------------------------------- */

/* Gives each node without a translation the first of its equivalents from `*least` on, if that is
 * the first that any has. It then moves `*least` past that one, or sets it to 0 if there is none.
 */
static deputy_status replace_refused(draft *d, pool *p, equivalent_set *least)
{
    uint32_t count = d->graph->view.node_count;
    const char **refusals = POOL_NEW(p, const char *, count);
    bool *is_refused = POOL_NEW(p, bool, count);
    equivalent_set *sets = POOL_NEW(p, equivalent_set, count), found = 0;
    TRY(p->failed ? fail_memory() : translate_find_refusals(d->graph, refusals));
    for (uint32_t n = 0; n < count; n++)
        is_refused[n] = refusals[n];
    TRY(equivalents_find(d->graph, is_refused, sets));
    for (uint32_t n = 0; n < count; n++)
        if (sets[n])
            found |= sets[n] &= equivalents_allowed(d->graph, &d->graph->nodes[n]) & -*least;
    equivalent_set first = found & -found;
    for (uint32_t n = 0; n < count; n++)
        sets[n] &= first;
    *least = first << 1;
    variant v = variant_of(d->graph);
    return draft_take(d, &v, equivalents_apply(&v, sets));
}

static deputy_status translate_as_it_is(draft *d)
{
    variant v = variant_of(d->graph);
    return draft_take(d, &v, translate_for_file(&v));
}

/* Equivalents are applied in their order, so only a later one can mend what an earlier one made. */
deputy_status draft_translate(draft *d)
{
    deputy_status status = translate_as_it_is(d);
    if (status != DEPUTY_UNSUPPORTED)
        return status;
    pool scratch = {0};
    status = DEPUTY_OK;
    for (equivalent_set least = 1; least && status == DEPUTY_OK;)
        status = replace_refused(d, &scratch, &least);
    pool_free(&scratch);
    return status == DEPUTY_OK ? translate_as_it_is(d) : status;
}

/* ---- Writing -------------------------------------------------------------------------------- */

/* ONNX knows a tensor by its name, so one that is empty or taken gets a number. */
static const char *distinct_name(graph *g, json_t *taken, const char *wanted, int32_t t)
{
    const char *name = wanted;
    for (int32_t number = t; name && (!name[0] || json_object_get(taken, name)); number++)
        name = pool_format(&g->pool, "%s%s%d", wanted, wanted[0] ? "_" : "t", number);
    g->pool.failed |= !name || json_object_set_new_nocheck(taken, name, json_true()) != 0;
    return name;
}

static int32_t port_tensor(const graph *g, uint32_t port)
{
    return port < g->view.input_count ? g->inputs[port] : g->outputs[port - g->view.input_count];
}

/* The ports are named first, so that an inner tensor takes no name from them. */
static deputy_status name_tensors(graph *g, const original *of, const char **out_ports)
{
    bool *is_named = POOL_NEW(&g->pool, bool, g->view.tensor_count);
    json_t *taken = json_object();
    for (uint32_t i = 0; is_named && i < g->view.input_count + g->view.output_count; i++) {
        int32_t t = port_tensor(g, i);
        if (!is_named[t])
            g->tensors[t].name = distinct_name(g, taken, original_port_name(of, i), t);
        is_named[t] = true;
        out_ports[i] = g->tensors[t].name;
        if (g->tensors[t].shape.rank == DEPUTY_OPEN)
            g->tensors[t].shape = of->ports->inputs[i].declared;
    }
    for (int32_t t = 0; is_named && t < (int32_t)g->view.tensor_count; t++)
        if (!is_named[t])
            g->tensors[t].name = distinct_name(g, taken, g->tensors[t].name, t);
    json_decref(taken);
    return graph_finish(g);
}

static deputy_status write_named(graph *g, const original *of, void **out_model, size_t *out_bytes)
{
    const char **names =
        POOL_NEW(&g->pool, const char *, g->view.input_count + g->view.output_count);
    TRY(names ? name_tensors(g, of, names) : fail_memory());
    if (g->view.format == DEPUTY_ONNX)
        return onnx_write_with_names(&g->view, out_model, out_bytes);
    tflite_signature signature = {USUAL_SIGNATURE, names};
    if (of->graph->view.format == DEPUTY_TFLITE)
        signature = (tflite_signature){of->places.signature, of->places.aliases};
    return tflite_write_with_names(&g->view, signature.name ? &signature : NULL, out_model,
                                   out_bytes);
}

/* A builder drops the constants that shaping has left without a reader. */
deputy_status draft_write(const draft *d, const original *of, void **out_model, size_t *out_bytes)
{
    graph_builder b = {0};
    graph *copy = NULL;
    TRY(graph_builder_open(&b, d->graph));
    for (int32_t n = 0; n < (int32_t)d->graph->view.node_count; n++)
        graph_builder_keep_node(&b, &d->graph->nodes[n], n);
    TRY(graph_builder_finish(&b, &copy, NULL));
    deputy_status status = write_named(copy, of, out_model, out_bytes);
    graph_release(copy);
    return status;
}
