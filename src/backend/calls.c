/* Each call of backend.h as a job, and the compiled slices that some of them make. */
#include "backend/internal.h"

#include "base/clock.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

/* For a shorter run, lending the worker a core costs more system calls than it saves. */
#define WORTH_A_CORE_NS (500 * MICROSECOND)

static deputy_status check_request(const backend *b, operation op, const slice_request *slice)
{
    const deputy_capabilities *c = &b->capabilities;
    bool devices_cpu = slice->mode == DEPUTY_DEVICES_CPU && op == OP_ESTIMATE &&
                       (c->features & DEPUTY_ESTIMATES_CPU);
    if (!devices_cpu && (slice->mode < 0 || (uint32_t)slice->mode >= c->mode_count))
        return fail(DEPUTY_INVALID, "%s has no mode %d", b->spec.name, slice->mode);
    if (!(c->formats & 1U << slice->graph->view.format))
        return fail(DEPUTY_UNSUPPORTED, "%s does not take %s models", b->spec.name,
                    slice->graph->view.format == DEPUTY_TFLITE ? "TFLite" : "ONNX");
    return DEPUTY_OK;
}

/* An optional slot may be filled and yet not be offered by this instance. */
static deputy_status check_feature(const backend *b, operation op, uint32_t features)
{
    if (b->capabilities.features & features)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED, "%s has no way of %s", b->spec.name, job_activity(op));
}

deputy_status backend_accept(backend *b, const slice_request *slice, timeout limit,
                             deputy_verdict *out)
{
    TRY(check_request(b, OP_ACCEPT, slice));
    job j = {.op = OP_ACCEPT,
             .slice = *slice,
             .result = out,
             .result_bytes = slice->graph->view.node_count * sizeof *out};
    deputy_status status = backend_perform(b, &j, NULL, limit);
    if (status != DEPUTY_OK && j.result_bytes)
        memset(out, 0, j.result_bytes);
    return status;
}

static deputy_status make_slice(backend *b, job *j, timeout limit, compiled **out)
{
    TRY(check_request(b, j->op, &j->slice));
    const deputy_graph *view = &j->slice.graph->view;
    compiled *c = calloc(1, sizeof *c + view->output_count * sizeof *c->output_types);
    if (!c)
        return fail_memory();
    deputy_status status = backend_perform(b, j, c, limit);
    if (status != DEPUTY_OK) {
        free(c);
        return status;
    }
    backend_retain(b);
    c->backend = b;
    c->handle = j->compiled;
    c->fork_count = system_fork_count();
    c->graph = b->settings.isolated ? NULL : graph_retain(j->slice.graph);
    c->was_loaded = j->op == OP_LOAD;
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
    return make_slice(b, &(job){.op = OP_COMPILE, .slice = *slice}, limit, out);
}

deputy_status backend_load(backend *b, const slice_request *slice, const void *blob, size_t bytes,
                           timeout limit, compiled **out)
{
    *out = NULL;
    TRY(check_feature(b, OP_LOAD, DEPUTY_SAVES));
    job j = {.op = OP_LOAD, .slice = *slice, .blob = (void *)blob, .blob_bytes = bytes};
    return make_slice(b, &j, limit, out);
}

deputy_status backend_estimate(backend *b, const slice_request *slice, timeout limit,
                               deputy_cost *out_slice, deputy_cost *out_nodes)
{
    TRY(check_feature(b, OP_ESTIMATE, DEPUTY_ESTIMATES | DEPUTY_ESTIMATES_CPU));
    TRY(check_request(b, OP_ESTIMATE, slice));
    size_t count = slice->graph->view.node_count;
    deputy_cost *costs = calloc(count + 1, sizeof *costs);
    if (!costs)
        return fail_memory();
    job j = {.op = OP_ESTIMATE,
             .slice = *slice,
             .result = costs,
             .result_bytes = (count + 1) * sizeof *costs};
    deputy_status status = backend_perform(b, &j, NULL, limit);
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
    TRY(check_feature(b, OP_NODE_TIMES, DEPUTY_NODE_TIMES));
    TRY(check_request(b, OP_NODE_TIMES, slice));
    const deputy_graph *view = &slice->graph->view;
    job j = {.op = OP_NODE_TIMES,
             .slice = *slice,
             .call = call,
             .input_count = view->input_count,
             .output_count = view->output_count,
             .result = out_ns,
             .result_bytes = view->node_count * sizeof *out_ns};
    return backend_perform(b, &j, NULL, limit);
}

deputy_status backend_sense(backend *b, timeout limit, deputy_readings *out)
{
    TRY(check_feature(b, OP_SENSE, DEPUTY_SENSES));
    job j = {.op = OP_SENSE, .result = out, .result_bytes = sizeof *out};
    return backend_perform(b, &j, NULL, limit);
}

deputy_status compiled_save(compiled *c, timeout limit, void **out_blob, size_t *out_bytes)
{
    *out_blob = NULL;
    *out_bytes = 0;
    TRY(check_feature(c->backend, OP_SAVE, DEPUTY_SAVES));
    job j = {.op = OP_SAVE, .compiled = c->handle};
    TRY(backend_perform(c->backend, &j, c, limit));
    *out_blob = j.blob;
    *out_bytes = j.blob_bytes;
    return DEPUTY_OK;
}

bool compiled_was_loaded(const compiled *c)
{
    return c->was_loaded;
}

static job job_on_buffers(operation op, const compiled *c, deputy_call *call)
{
    return (job){.op = op,
                 .compiled = c->handle,
                 .call = call,
                 .input_count = c->input_count,
                 .output_count = c->output_count};
}

deputy_status compiled_shapes(compiled *c, deputy_call *call, timeout limit)
{
    job j = job_on_buffers(OP_SHAPES, c, call);
    TRY(backend_perform(c->backend, &j, c, limit));
    for (uint32_t i = 0; i < c->output_count; i++)
        call->outputs[i].bytes = shape_bytes(c->output_types[i], &call->outputs[i].shape);
    return DEPUTY_OK;
}

deputy_status compiled_run(compiled *c, deputy_call *call, timeout limit, int64_t *out_engine_ns)
{
    job j = job_on_buffers(OP_RUN, c, call);
    j.lends_core = c->takes_long;
    deputy_status status = backend_perform(c->backend, &j, c, limit);
    if (j.lends_core != (j.engine_ns > WORTH_A_CORE_NS))
        c->takes_long = !j.lends_core;
    if (out_engine_ns)
        *out_engine_ns = j.engine_ns;
    return status;
}

void compiled_name(compiled *c, hash key)
{
    backend *b = c->backend;
    pthread_mutex_lock(&b->turn.lock);
    if (!c->has_key) {
        c->next = b->named;
        b->named = c;
    }
    c->has_key = true;
    c->key = key;
    pthread_mutex_unlock(&b->turn.lock);
}

compiled *backend_find(backend *b, hash key)
{
    pthread_mutex_lock(&b->turn.lock);
    compiled *c = b->doomed ? NULL : b->named;
    while (c && !(hash_equal(c->key, key) && c->generation == b->generation &&
                  c->fork_count == system_fork_count()))
        c = c->next;
    if (c)
        c->references++;
    pthread_mutex_unlock(&b->turn.lock);
    return c;
}

void compiled_release(compiled *c)
{
    if (!c)
        return;
    backend *b = c->backend;
    pthread_mutex_lock(&b->turn.lock);
    bool last = --c->references == 0;
    if (last && c->has_key) {
        compiled **link = &b->named;
        while (*link != c)
            link = &(*link)->next;
        *link = c->next;
    }
    pthread_mutex_unlock(&b->turn.lock);
    if (!last)
        return;
    backend_discard(c);
    backend_close(b);
}
