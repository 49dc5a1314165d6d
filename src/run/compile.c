#include "run/compile.h"

#include <stdlib.h>

/* A compilation this long is saved at once, so that an interrupted tuning does not lose it. So is
 * one with open shapes, for the tuning of the next shape. */
#define WORTH_SAVING SECOND

static bool fits(const deputy_shape *declared, const deputy_shape *actual)
{
    for (int32_t i = 0; i < declared->rank; i++)
        if (i >= actual->rank || (declared->dims[i] >= 0 && declared->dims[i] != actual->dims[i]))
            return false;
    return declared->rank == actual->rank;
}

/* The slice with the shapes that its region declares, or NULL if this call's shapes are baked into
 * it. A slice's parent is the region for one set of shapes, whose own parent is the region. */
static graph *with_open_shapes(graph *slice)
{
    const graph *region = slice->parent->parent;
    bool any_open = false;
    for (uint32_t t = 0; region && t < slice->view.tensor_count; t++) {
        const deputy_tensor *declared = &region->tensors[slice->tensor_origin[t]];
        if (declared->data != slice->tensors[t].data ||
            !fits(&declared->shape, &slice->tensors[t].shape))
            return NULL;
        any_open |= shape_is_open(&declared->shape);
    }
    graph *open = NULL;
    if (!any_open || graph_copy(slice, 0, &open) != DEPUTY_OK)
        return NULL;
    for (uint32_t t = 0; t < slice->view.tensor_count; t++)
        open->tensors[t] = region->tensors[slice->tensor_origin[t]];
    if (graph_finish(open) == DEPUTY_OK)
        return open;
    graph_release(open);
    return NULL;
}

static bool is_listed(const int32_t *list, uint32_t count, int32_t t)
{
    while (count && list[count - 1] != t)
        count--;
    return count;
}

/* The region as declared, if the slice is all of it; else NULL. An engine optimises a model with
 * open shapes differently, and plans must be compared with the standby that really serves. */
static graph *as_the_standby(const graph *slice)
{
    graph *region = slice->parent->parent;
    const deputy_graph *own = &slice->view;
    bool any_open = false;
    for (uint32_t i = 0; region && i < region->view.input_count; i++)
        any_open |= shape_is_open(&region->tensors[region->inputs[i]].shape);
    graph *whole = NULL;
    if (!any_open || own->input_count != region->view.input_count ||
        own->output_count != region->view.output_count ||
        graph_copy(region, 0, &whole) != DEPUTY_OK)
        return NULL;
    bool is_all = true;
    for (uint32_t i = 0; i < own->input_count; i++) {
        whole->inputs[i] = slice->tensor_origin[own->inputs[i]];
        is_all &= is_listed(region->inputs, own->input_count, whole->inputs[i]);
    }
    for (uint32_t i = 0; i < own->output_count; i++) {
        whole->outputs[i] = slice->tensor_origin[own->outputs[i]];
        is_all &= is_listed(region->outputs, own->output_count, whole->outputs[i]);
    }
    if (is_all && graph_finish(whole) == DEPUTY_OK)
        return whole;
    graph_release(whole);
    return NULL;
}

/* Where a slice's blob may be, in the order in which they are tried. The cache comes before the
 * application's bundle because it drops a blob that does not load, which a bundle cannot. */
typedef enum blob_source { HANDED_OVER, IN_CACHE, IN_BUNDLE, SOURCE_COUNT } blob_source;

typedef struct blob {
    const void *data;
    size_t bytes;
    void *owned; /* The same memory as `data`, if the holder must free it. */
} blob;

static bool find_blob(const environment *env, const bundle *handed_over, blob_source source,
                      hash key, blob *out)
{
    *out = (blob){0};
    if (source != IN_CACHE)
        return bundle_get(source == HANDED_OVER ? handed_over : env->bundle, ENTRY_SLICE, key,
                          &out->data, &out->bytes);
    bool found = store_get(env->slice_store, ENTRY_SLICE, key, &out->owned, &out->bytes);
    out->data = out->owned;
    return found;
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
        free(found.owned);
        out->is_stored = status == DEPUTY_OK;
        journal_count(env->journal, COUNTER_LOADS, status == DEPUTY_OK);
        if (status == DEPUTY_OK || status == DEPUTY_CANCELLED)
            return status;
        journal_event(env->journal, DEPUTY_LOG_WARNING, "cache", t->name,
                      "a stored slice did not load, so it is compiled again: %s", status_message());
        if (source == IN_CACHE)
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
    free(saved.owned);
    return status;
}

static deputy_status obtain(const environment *env, const target *t, const slice_request *request,
                            const bundle *handed_over, bool is_open, compiled_slice *out)
{
    out->key = hash_bytes(graph_hash(&request->graph->view),
                          &(hash[]){backend_identity(out->backend)}, sizeof(hash));
    out->key = hash_int(out->key, t->mode);
    hash live_key = hash_int(out->key, request->threads);
    out->compiled = backend_find(out->backend, live_key);
    if (out->compiled)
        return DEPUTY_OK;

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
    return is_open || end - start > WORTH_SAVING ? save(env, t, request, out, handed_over, NULL)
                                                 : DEPUTY_OK;
}

/* The graph to compile in the slice's place, or NULL. The caller releases it. */
static graph *opened_for(const backend *b, const target *t, graph *slice)
{
    if (!(backend_capabilities(b)->modes[t->mode].flags & DEPUTY_MODE_OPEN_SHAPES))
        return NULL;
    return t->backend == CPU ? as_the_standby(slice) : with_open_shapes(slice);
}

deputy_status slice_compile(const environment *env, backend *b, const target *t, graph *slice,
                            const bundle *handed_over, compiled_slice *out)
{
    *out = (compiled_slice){.backend = b};
    graph *open = opened_for(b, t, slice);
    slice_request request = {open ? open : slice, t->mode, env->threads};
    deputy_status status = obtain(env, t, &request, handed_over, open != NULL, out);
    graph_release(open);
    return status;
}

deputy_status slice_save(const environment *env, const target *t, graph *slice,
                         compiled_slice *made, const bundle *handed_over, bundle *also)
{
    graph *open = opened_for(made->backend, t, slice);
    slice_request request = {open ? open : slice, t->mode, env->threads};
    deputy_status status = save(env, t, &request, made, handed_over, also);
    graph_release(open);
    return status;
}
