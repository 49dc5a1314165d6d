#include "run/compile.h"

#include "base/text.h"
#include "format/format.h"
#include "graph/range.h"
#include "rewrite/open_shapes.h"
#include "rewrite/translate/translate.h"
#include "run/headroom.h"

#include <stdlib.h>

/* A compilation is slow if it takes this long, and this much more for each byte of weights. */
#define SLOW_NS SECOND
#define SLOW_NS_PER_BYTE 60
/* A blob is about as large as the weights, and is held this many times on its way to the cache. */
#define BLOB_COPIES 2

/* Where a slice's blob may be, in the order in which they are tried. The cache comes before the
 * application's bundle because it drops a blob that does not load, which a bundle cannot. */
typedef enum blob_source { HANDED_OVER, IN_CACHE, IN_BUNDLE, SOURCE_COUNT } blob_source;

typedef struct blob {
    const void *data;
    size_t bytes;
    void *owned;      /* It holds `data` if a backend has just saved it. */
    readonly *mapped; /* It holds `data` if that is in the cache. */
} blob;

static void free_blob(const blob *b)
{
    free(b->owned);
    readonly_free(b->mapped);
}

static bool find_blob(const environment *env, const bundle *handed_over, blob_source source,
                      hash key, blob *out)
{
    *out = (blob){0};
    if (source != IN_CACHE)
        return bundle_get(source == HANDED_OVER ? handed_over : env->bundle, ENTRY_SLICE, key,
                          &out->data, &out->bytes);
    out->mapped = store_map(env->slice_store, ENTRY_SLICE, key, &out->data, &out->bytes);
    return out->mapped != NULL;
}

static deputy_status load_stored(const environment *env, const target *t,
                                 const slice_request *request, const bundle *handed_over,
                                 compiled_slice *out)
{
    for (blob_source source = 0; source < SOURCE_COUNT; source++) {
        blob found;
        if ((source == IN_CACHE && env->options->retune) ||
            !find_blob(env, handed_over, source, out->key, &found))
            continue;
        deputy_status status = backend_load(out->backend, request, found.data, found.bytes,
                                            compile_timeout(env), &out->compiled);
        free_blob(&found);
        out->is_stored = status == DEPUTY_OK;
        journal_count(env->journal, COUNTER_LOADS, status == DEPUTY_OK);
        if (status == DEPUTY_OK || status == DEPUTY_CANCELLED)
            return status;
        journal_event(env->journal, DEPUTY_LOG_WARNING, "cache", t->name,
                      "a stored slice did not load, so it is compiled again: %s", status_message());
        if (source == IN_CACHE && !status_is_shortage(status))
            store_remove(env->slice_store, ENTRY_SLICE, out->key);
    }
    return DEPUTY_NOT_FOUND;
}

static deputy_status compile_anew(const environment *env, const target *t,
                                  const slice_request *request, backend *b, compiled **out)
{
    journal_count(env->journal, COUNTER_COMPILES, t->backend != CPU);
    return backend_compile(b, request, compile_timeout(env), out);
}

/* An engine may export rubbish for a slice that it imported, as OpenVINO does. So a slice that was
 * loaded gives the bytes that it was loaded from, and is compiled anew if those are gone. */
static deputy_status get_blob(const environment *env, const target *t, const slice_request *request,
                              const compiled_slice *slice, const bundle *handed_over, blob *out)
{
    bool was_loaded = compiled_was_loaded(slice->compiled);
    for (blob_source source = 0; was_loaded && source < SOURCE_COUNT; source++)
        if (find_blob(env, handed_over, source, slice->key, out))
            return DEPUTY_OK;
    compiled *fresh = NULL;
    if (was_loaded)
        TRY(compile_anew(env, t, request, slice->backend, &fresh));
    deputy_status status = compiled_save(fresh ? fresh : slice->compiled, compile_timeout(env),
                                         &out->owned, &out->bytes);
    out->data = out->owned;
    compiled_release(fresh);
    return status;
}

static deputy_status save(const environment *env, const target *t, const slice_request *request,
                          compiled_slice *slice, const bundle *handed_over, bundle *also)
{
    bool to_cache = env->slice_store && !slice->is_stored;
    if (!(backend_capabilities(slice->backend)->features & DEPUTY_SAVES) || !(to_cache || also))
        return DEPUTY_OK;
    blob saved = {0};
    deputy_status status = get_blob(env, t, request, slice, handed_over, &saved);
    if (status == DEPUTY_UNSUPPORTED || status == DEPUTY_FAILED) {
        journal_event(env->journal, DEPUTY_LOG_INFO, "cache", t->name,
                      "a slice cannot be saved, so each start compiles it: %s", status_message());
        return DEPUTY_OK;
    }
    TRY(status);
    if (to_cache)
        store_put(env->slice_store, ENTRY_SLICE, slice->key, t->name, saved.data, saved.bytes);
    slice->is_stored = true;
    if (also)
        status = bundle_add(also, ENTRY_SLICE, slice->key, t->name, saved.data, saved.bytes);
    free_blob(&saved);
    return status;
}

/* ---- Which slices reach the cache ------------------------------------------------------------ */

static bool was_slow(const slice_request *request, const compiled *c)
{
    return compiled_making_ns(c) >
           SLOW_NS + SLOW_NS_PER_BYTE * (int64_t)graph_weight_bytes(&request->graph->view);
}

/* A heavy blob is a second copy of the weights, which loads no faster than they compile. */
static bool is_worth_a_blob(const environment *env, const slice_request *request,
                            const compiled_slice *slice)
{
    size_t weights = graph_weight_bytes(&request->graph->view);
    if (compiled_was_loaded(slice->compiled) || weights < LARGE_WEIGHTS_BYTES)
        return true;
    return (weights < HEAVY_WEIGHTS_BYTES || was_slow(request, slice->compiled)) &&
           headroom_make(env, slice->backend, BLOB_COPIES * weights) == DEPUTY_OK;
}

struct stopgap {
    hash key;
    bool has_won;
    struct stopgap *next;
};

static void note_stopgap(stopgaps *list, hash key)
{
    struct stopgap *added = POOL_NEW(&list->pool, struct stopgap, 1);
    if (!added)
        return;
    *added = (struct stopgap){key, false, list->first};
    list->first = added;
}

static void note_winner(stopgaps *list, hash key)
{
    for (struct stopgap *s = list->first; s; s = s->next)
        s->has_won |= hash_equal(s->key, key);
}

void slice_end_stopgaps(const environment *env, bool has_finished)
{
    for (const struct stopgap *s = env->stopgaps->first; s && has_finished; s = s->next)
        if (!s->has_won)
            store_remove(env->slice_store, ENTRY_SLICE, s->key);
    pool_free(&env->stopgaps->pool);
}

static bool has_open_input(const deputy_graph *view)
{
    for (uint32_t i = 0; i < view->input_count; i++)
        if (shape_is_open(&view->tensors[view->inputs[i]].shape))
            return true;
    return false;
}

/* A slow compilation is saved so that an interrupted tuning does not lose it. One with open shapes
 * is saved for good, since the tuning of every further shape needs it. */
static deputy_status save_if_needed_again(const environment *env, const target *t,
                                          const slice_request *request, compiled_slice *slice)
{
    bool is_open = t->backend != CPU && has_open_input(&request->graph->view);
    if (slice->is_stored || !env->slice_store || !(is_open || was_slow(request, slice->compiled)) ||
        !is_worth_a_blob(env, request, slice))
        return DEPUTY_OK;
    if (env->stopgaps && !is_open)
        note_stopgap(env->stopgaps, slice->key);
    return save(env, t, request, slice, NULL, NULL);
}

static deputy_status make_room_for(const environment *env, const backend *b, const graph *slice)
{
    footprint size = graph_footprint(&slice->view);
    return headroom_make(env, b, size.weights + size.tensors);
}

static deputy_status obtain(const environment *env, const target *t, const slice_request *request,
                            const bundle *handed_over, compiled_slice *out)
{
    out->key = hash_bytes(graph_hash(&request->graph->view),
                          &(hash[]){backend_identity(out->backend)}, sizeof(hash));
    out->key = hash_int(out->key, t->mode);
    hash live_key = hash_int(out->key, request->threads);
    out->compiled = backend_find(out->backend, live_key);
    graph_release_weight_pages(&request->graph->view);
    if (out->compiled)
        return DEPUTY_OK;

    TRY(make_room_for(env, out->backend, request->graph));
    int64_t start = clock_now();
    deputy_status status = backend_capabilities(out->backend)->features & DEPUTY_SAVES
                               ? load_stored(env, t, request, handed_over, out)
                               : DEPUTY_NOT_FOUND;
    if (status == DEPUTY_NOT_FOUND)
        status = compile_anew(env, t, request, out->backend, &out->compiled);
    int64_t end = clock_now();
    journal_span(env->journal, &(span){"tuner", "compile", t->name, start, end, 0, false});
    TRY(status);
    compiled_name(out->compiled, live_key);
    return save_if_needed_again(env, t, request, out);
}

/* ---- From the user's slice to the target's variant, and back ----------------------------------
 */

/* A slice of a range keeps its lengths only to be compiled for a target that can follow them. The
 * whole region on cpu is the standby, which is compiled as the model declares it. */
static deputy_status settle_lengths(const backend *b, const target *t, variant_use use, variant *v)
{
    bool stays_open = use == VARIANT_TO_COMPILE && graph_follows_lengths(v->graph) &&
                      !t->translates &&
                      (t->backend == CPU ||
                       backend_capabilities(b)->modes[t->mode].flags & DEPUTY_MODE_FINDS_SHAPES);
    if (stays_open && t->backend == CPU)
        TRY(variant_apply(v, &open_region_pass, NULL));
    return variant_apply(v, stays_open ? &open_lengths_pass : &usual_shapes_pass, NULL);
}

/* The caller closes the variant even if this fails. */
static deputy_status make_request(const environment *env, const backend *b, const target *t,
                                  graph *slice, variant_use use, variant *out_variant,
                                  slice_request *out)
{
    *out_variant = variant_of(slice);
    TRY(graph_check_weights(&slice->view));
    TRY(settle_lengths(b, t, use, out_variant));
    TRY(target_fit(t, use, out_variant));
    *out = (slice_request){out_variant->graph, t->mode, env->threads};
    return DEPUTY_OK;
}

deputy_status slice_compile(const environment *env, backend *b, const target *t, graph *slice,
                            const bundle *handed_over, compiled_slice *out)
{
    *out = (compiled_slice){.backend = b};
    variant v;
    slice_request request;
    deputy_status status = make_request(env, b, t, slice, VARIANT_TO_COMPILE, &v, &request);
    if (t->has_stand_in)
        request.mode = 0;
    if (status == DEPUTY_OK)
        status = obtain(env, t, &request, handed_over, out);
    variant_close(&v);
    return status;
}

deputy_status slice_save(const environment *env, const target *t, graph *slice,
                         compiled_slice *made, const bundle *handed_over, bundle *also)
{
    variant v;
    slice_request request;
    deputy_status status =
        make_request(env, made->backend, t, slice, VARIANT_TO_COMPILE, &v, &request);
    if (env->stopgaps)
        note_winner(env->stopgaps, made->key);
    if (status == DEPUTY_OK && (!env->headroom || is_worth_a_blob(env, &request, made)))
        status = save(env, t, &request, made, handed_over, also);
    variant_close(&v);
    return status;
}

/* A request whose answer has one item for each node of the variant. */
typedef struct query {
    variant variant;
    slice_request request;
    void *answers;
} query;

/* The caller closes the query's variant even if this fails. */
static deputy_status open_query(const environment *env, const backend *b, const target *t,
                                graph *slice, size_t answer_size, query *out)
{
    TRY(make_request(env, b, t, slice, VARIANT_TO_ASK, &out->variant, &out->request));
    out->answers = pool_array(&out->variant.pool, out->variant.graph->view.node_count, answer_size);
    return out->answers ? DEPUTY_OK : fail_memory();
}

static deputy_status ask_for_support(const environment *env, backend *b, const target *t,
                                     graph *slice, deputy_verdict *out)
{
    query q;
    deputy_status status = open_query(env, b, t, slice, sizeof *out, &q);
    if (status == DEPUTY_OK)
        status = headroom_make(env, b, 0);
    if (status == DEPUTY_OK)
        status = backend_accept(b, &q.request, compile_timeout(env), q.answers);
    if (status == DEPUTY_OK)
        variant_trace_verdicts(&q.variant, q.answers, out);
    variant_close(&q.variant);
    return status;
}

/* `prepared` is as target_prepare leaves a slice. The backend hears only of what is translated. */
static deputy_status ask_in_translation(const environment *env, backend *b, target t,
                                        variant *prepared, deputy_verdict *out)
{
    uint32_t count = prepared->graph->view.node_count;
    const char **refusals = POOL_NEW(&prepared->pool, const char *, count);
    deputy_verdict *answers = POOL_NEW(&prepared->pool, deputy_verdict, count);
    deputy_verdict *verdicts = POOL_NEW(&prepared->pool, deputy_verdict, count);
    graph *part = NULL;
    TRY(prepared->pool.failed ? fail_memory()
                              : translate_find_part(prepared->graph, refusals, &part));
    t.equivalents = NULL;
    deputy_status status = part ? ask_for_support(env, b, &t, part, answers) : DEPUTY_OK;
    for (uint32_t n = 0; part && n < part->view.node_count; n++)
        verdicts[part->node_origin[n]] = answers[n];
    graph_release(part);
    for (uint32_t n = 0; n < count; n++)
        if (refusals[n])
            text_format(verdicts[n].reason, sizeof verdicts->reason,
                        "it cannot be translated to %s: %s", format_of(t.format)->name,
                        refusals[n]);
    variant_trace_verdicts(prepared, verdicts, out);
    return status;
}

deputy_status slice_accept(const environment *env, backend *b, const target *t, graph *slice,
                           deputy_verdict *out)
{
    if (!t->translates)
        return ask_for_support(env, b, t, slice, out);
    variant v = variant_of(slice);
    deputy_status status = settle_lengths(b, t, VARIANT_TO_ASK, &v);
    if (status == DEPUTY_OK)
        status = target_prepare(t, &v);
    if (status == DEPUTY_OK)
        status = ask_in_translation(env, b, *t, &v, out);
    variant_close(&v);
    return status;
}

deputy_status slice_estimate(const environment *env, backend *b, const target *t, graph *slice,
                             deputy_cost *out_slice, deputy_cost *out_nodes)
{
    query q;
    deputy_status status = open_query(env, b, t, slice, sizeof *out_nodes, &q);
    if (status == DEPUTY_OK)
        status = backend_estimate(b, &q.request, compile_timeout(env), out_slice, q.answers);
    if (status == DEPUTY_OK && out_nodes)
        variant_trace_costs(&q.variant, q.answers, out_nodes);
    variant_close(&q.variant);
    return status;
}

deputy_status slice_node_times(const environment *env, backend *b, const target *t, graph *slice,
                               deputy_call *call, int64_t *out_ns)
{
    query q;
    deputy_status status = open_query(env, b, t, slice, sizeof *out_ns, &q);
    if (status == DEPUTY_OK)
        status = make_room_for(env, b, slice);
    if (status == DEPUTY_OK)
        status = backend_node_times(b, &q.request, call, compile_timeout(env), q.answers);
    if (status == DEPUTY_OK)
        variant_trace_times(&q.variant, q.answers, out_ns);
    variant_close(&q.variant);
    return status;
}
