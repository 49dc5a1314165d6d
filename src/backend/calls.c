/* Each call of backend.h as an invocation, and the compiled slices that some of them make. */
#include "backend/backend.h"

#include "backend/channel.h"
#include "base/clock.h"
#include "graph/weights.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* For a shorter run, moving the worker to its caller's core costs more system calls than it saves.
 */
#define WORTH_A_CORE_NS (500 * MICROSECOND)

struct compiled {
    backend *backend;
    channel *channel;
    channel_slice *slice;
    bool was_loaded, is_patient;
    int64_t making_ns;
    atomic_bool takes_long;

    /* These are guarded by `named_lock`. */
    int references;
    bool has_key;
    hash key;
    compiled *next;

    uint32_t input_count, output_count;
    deputy_type output_types[];
};

static pthread_mutex_t named_lock = PTHREAD_MUTEX_INITIALIZER;
static compiled *named; /* The slices that have a key. */

static void lock_named(void)
{
    pthread_mutex_lock(&named_lock);
}

static void unlock_named(void)
{
    pthread_mutex_unlock(&named_lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_named, unlock_named, unlock_named);
}

static deputy_status check_request(const backend *b, operation op, const slice_request *slice)
{
    const deputy_capabilities *c = backend_capabilities(b);
    bool devices_cpu = slice->mode == DEPUTY_DEVICES_CPU && op == INVOKE_ESTIMATE &&
                       (c->features & DEPUTY_ESTIMATES_CPU);
    if (!devices_cpu && (slice->mode < 0 || (uint32_t)slice->mode >= c->mode_count))
        return fail(DEPUTY_INVALID, "%s has no mode %d", backend_name(b), slice->mode);
    /* The chip's CPU runs the model as it was written, whatever its device takes. */
    if (!devices_cpu && !(c->formats & 1U << slice->graph->view.format))
        return fail(DEPUTY_UNSUPPORTED, "%s does not take %s models", backend_name(b),
                    slice->graph->view.format == DEPUTY_TFLITE ? "TFLite" : "ONNX");
    return DEPUTY_OK;
}

/* An optional slot may be filled and yet not be offered by this instance. */
static deputy_status check_feature(const backend *b, operation op, uint32_t features)
{
    if (backend_capabilities(b)->features & features)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED, "%s has no way of %s", backend_name(b),
                invocation_activity(op));
}

/* Makes a call that concerns no compiled slice, or makes the slice `made`. A worker that could not
 * be replaced may have shown the device to be exclusive, and the call then goes to its holder. */
static deputy_status invoke(backend *b, invocation *inv, timeout limit, compiled *made)
{
    for (channel *ch = backend_channel(b);; ch = backend_channel(b)) {
        inv->is_guest = backend_is_guest(b);
        if (made)
            made->channel = ch;
        deputy_status status = made ? channel_make_slice(ch, inv, limit, &made->slice)
                                    : channel_invoke(ch, inv, NULL, limit);
        if (status != DEPUTY_UNAVAILABLE || backend_channel(b) == ch)
            return status;
    }
}

deputy_status backend_accept(backend *b, const slice_request *slice, timeout limit,
                             deputy_verdict *out)
{
    TRY(check_request(b, INVOKE_ACCEPT, slice));
    invocation inv = {.op = INVOKE_ACCEPT,
                      .slice = *slice,
                      .result = out,
                      .result_bytes = slice->graph->view.node_count * sizeof *out};
    deputy_status status = invoke(b, &inv, limit, NULL);
    if (status != DEPUTY_OK && inv.result_bytes)
        memset(out, 0, inv.result_bytes);
    return status;
}

static deputy_status make_slice(backend *b, invocation *inv, timeout limit, compiled **out)
{
    TRY(check_request(b, inv->op, &inv->slice));
    const deputy_graph *view = &inv->slice.graph->view;
    compiled *c = calloc(1, sizeof *c + view->output_count * sizeof *c->output_types);
    if (!c)
        return fail_memory();
    int64_t start = clock_now();
    deputy_status status = invoke(b, inv, limit, c);
    graph_release_weight_pages(view);
    if (status != DEPUTY_OK) {
        free(c);
        return status;
    }
    backend_retain(b);
    c->backend = b;
    c->was_loaded = inv->op == INVOKE_LOAD;
    c->making_ns = clock_now() - start;
    c->references = 1;
    c->input_count = view->input_count;
    c->output_count = view->output_count;
    for (uint32_t i = 0; i < view->output_count; i++)
        c->output_types[i] = view->tensors[view->outputs[i]].type;
    *out = c;
    return DEPUTY_OK;
}

deputy_status backend_compile(backend *b, const slice_request *slice, timeout limit, compiled **out)
{
    *out = NULL;
    return make_slice(b, &(invocation){.op = INVOKE_COMPILE, .slice = *slice}, limit, out);
}

deputy_status backend_load(backend *b, const slice_request *slice, const void *blob, size_t bytes,
                           timeout limit, compiled **out)
{
    *out = NULL;
    TRY(check_feature(b, INVOKE_LOAD, DEPUTY_SAVES));
    invocation inv = {
        .op = INVOKE_LOAD, .slice = *slice, .blob = (void *)blob, .blob_bytes = bytes};
    return make_slice(b, &inv, limit, out);
}

deputy_status backend_estimate(backend *b, const slice_request *slice, timeout limit,
                               deputy_cost *out_slice, deputy_cost *out_nodes)
{
    TRY(check_feature(b, INVOKE_ESTIMATE, DEPUTY_ESTIMATES | DEPUTY_ESTIMATES_CPU));
    TRY(check_request(b, INVOKE_ESTIMATE, slice));
    size_t count = slice->graph->view.node_count;
    deputy_cost *costs = calloc(count + 1, sizeof *costs);
    if (!costs)
        return fail_memory();
    invocation inv = {.op = INVOKE_ESTIMATE,
                      .slice = *slice,
                      .result = costs,
                      .result_bytes = (count + 1) * sizeof *costs};
    deputy_status status = invoke(b, &inv, limit, NULL);
    if (status == DEPUTY_OK)
        *out_slice = costs[0];
    if (status == DEPUTY_OK && out_nodes)
        memcpy(out_nodes, costs + 1, count * sizeof *costs);
    free(costs);
    return status;
}

deputy_status backend_node_times(backend *b, const slice_request *slice, deputy_call *call,
                                 timeout limit, int64_t *out_ns)
{
    TRY(check_feature(b, INVOKE_NODE_TIMES, DEPUTY_NODE_TIMES));
    TRY(check_request(b, INVOKE_NODE_TIMES, slice));
    const deputy_graph *view = &slice->graph->view;
    invocation inv = {.op = INVOKE_NODE_TIMES,
                      .slice = *slice,
                      .call = call,
                      .input_count = view->input_count,
                      .output_count = view->output_count,
                      .result = out_ns,
                      .result_bytes = view->node_count * sizeof *out_ns};
    return invoke(b, &inv, limit, NULL);
}

deputy_status backend_sense(backend *b, timeout limit, deputy_readings *out)
{
    TRY(check_feature(b, INVOKE_SENSE, DEPUTY_SENSES));
    invocation inv = {.op = INVOKE_SENSE, .result = out, .result_bytes = sizeof *out};
    return invoke(b, &inv, limit, NULL);
}

deputy_status compiled_save(compiled *c, timeout limit, void **out_blob, size_t *out_bytes)
{
    *out_blob = NULL;
    *out_bytes = 0;
    TRY(check_feature(c->backend, INVOKE_SAVE, DEPUTY_SAVES));
    invocation inv = {.op = INVOKE_SAVE, .is_guest = backend_is_guest(c->backend)};
    TRY(channel_invoke(c->channel, &inv, c->slice, limit));
    *out_blob = inv.blob;
    *out_bytes = inv.blob_bytes;
    return DEPUTY_OK;
}

bool compiled_is_lost(const compiled *c)
{
    return !channel_holds(c->channel, c->slice);
}

void compiled_make_patient(compiled *c)
{
    c->is_patient = true;
}

bool compiled_was_loaded(const compiled *c)
{
    return c->was_loaded;
}

int64_t compiled_making_ns(const compiled *c)
{
    return c->making_ns;
}

static invocation on_buffers(operation op, const compiled *c, deputy_call *call)
{
    return (invocation){.op = op,
                        .call = call,
                        .input_count = c->input_count,
                        .output_count = c->output_count,
                        .is_guest = backend_is_guest(c->backend),
                        .is_patient = c->is_patient};
}

deputy_status compiled_shapes(compiled *c, deputy_call *call, timeout limit)
{
    invocation inv = on_buffers(INVOKE_SHAPES, c, call);
    TRY(channel_invoke(c->channel, &inv, c->slice, limit));
    for (uint32_t i = 0; i < c->output_count; i++)
        call->outputs[i].bytes = shape_bytes(c->output_types[i], &call->outputs[i].shape);
    return DEPUTY_OK;
}

deputy_status compiled_run(compiled *c, deputy_call *call, timeout limit, int64_t *out_engine_ns)
{
    invocation inv = on_buffers(INVOKE_RUN, c, call);
    inv.follows_caller = c->takes_long;
    deputy_status status = channel_invoke(c->channel, &inv, c->slice, limit);
    if (inv.follows_caller != (inv.engine_ns > WORTH_A_CORE_NS))
        c->takes_long = !inv.follows_caller;
    if (out_engine_ns)
        *out_engine_ns = inv.engine_ns;
    return status;
}

/* The caller stays at work, so the worker does not move to the caller's core. */
deputy_status compiled_submit(compiled *c, deputy_call *call, timeout limit)
{
    invocation inv = on_buffers(INVOKE_RUN, c, call);
    return channel_submit(c->channel, &inv, c->slice, limit);
}

deputy_status compiled_wait(compiled *c, deputy_call *call, int64_t *out_engine_ns)
{
    invocation inv = on_buffers(INVOKE_RUN, c, call);
    deputy_status status = channel_wait(c->channel, &inv);
    *out_engine_ns = inv.engine_ns;
    return status;
}

void compiled_name(compiled *c, hash key)
{
    lock_named();
    if (!c->has_key) {
        c->next = named;
        named = c;
    }
    c->has_key = true;
    c->key = key;
    unlock_named();
}

compiled *backend_find(backend *b, hash key)
{
    lock_named();
    compiled *c = named;
    while (c && !(c->backend == b && hash_equal(c->key, key) && !compiled_is_lost(c)))
        c = c->next;
    if (c)
        c->references++;
    unlock_named();
    return c;
}

void compiled_release(compiled *c)
{
    if (!c)
        return;
    backend *b = c->backend;
    lock_named();
    bool last = --c->references == 0;
    if (last && c->has_key) {
        compiled **link = &named;
        while (*link != c)
            link = &(*link)->next;
        *link = c->next;
    }
    unlock_named();
    if (!last)
        return;
    channel_release_slice(c->channel, c->slice);
    free(c);
    backend_close(b);
}
