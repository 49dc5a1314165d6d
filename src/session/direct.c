#include "session/direct.h"

#include "backend/backend.h"
#include "base/clock.h"
#include "base/text.h"
#include "os/shared_memory.h"
#include "os/system.h"

#include <private/block.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 4096
/* Generous, since giving up gains nothing when nothing else can answer. */
#define COMPILE_TIMEOUT (600 * SECOND)
#define RUN_TIMEOUT (30 * SECOND)
#define MOST_LOSSES 32 /* In one call, to faults that are not the op's own. */

struct direct {
    session *session;
    unsigned fork_count; /* The backend and the memory belong to the process that had this count. */
    slice_request request;
    backend *backend;
    compiled *compiled; /* NULL after a fault. */
    char target[96];
    shared_memory *memory;
    deputy_buffer *buffers; /* The inputs, and then the outputs. */
};

static timeout timeout_in_force(const direct *d, bool for_run)
{
    const options *o = session_hold_options(d->session);
    double ms = for_run ? o->run_timeout_ms : o->compile_timeout_ms;
    options_release(o);
    int64_t otherwise = for_run ? RUN_TIMEOUT : COMPILE_TIMEOUT;
    return (timeout){.ns = isnan(ms) ? otherwise : (int64_t)(fmin(ms, 1e9) * MILLISECOND)};
}

static timeout slow_timeout(const direct *d)
{
    return timeout_in_force(d, false);
}

const deputy_graph *direct_graph(const direct *d)
{
    return &d->request.graph->view;
}

const char *direct_target(const direct *d)
{
    return d->target;
}

static deputy_status compile(direct *d)
{
    journal_count(session_journal(d->session), COUNTER_COMPILES, 1);
    TRY(backend_compile(d->backend, &d->request, slow_timeout(d), &d->compiled));
    compiled_make_patient(d->compiled);
    return DEPUTY_OK;
}

static deputy_status try_backend(direct *d, const backend_spec *spec)
{
    const options *o = session_options(d->session);
    const backend_settings settings = {.spec = spec,
                                       .formats = 1U << direct_graph(d)->format,
                                       .litert_library = o->litert_library,
                                       .onnxruntime_library = o->onnxruntime_library,
                                       .host_api = session_host_of(d->session)->api,
                                       .isolated = o->isolation == ISOLATION_PROCESS,
                                       .serving = true,
                                       .shared = true};
    TRY(backend_open(&settings, slow_timeout(d), &d->backend));
    const deputy_capabilities *offers = backend_capabilities(d->backend);
    if (!(offers->features & DEPUTY_RUNS) || !(offers->formats & settings.formats))
        return fail(DEPUTY_UNSUPPORTED, "it does not run such models here");
    deputy_verdict verdict = {0};
    TRY(backend_accept(d->backend, &d->request, slow_timeout(d), &verdict));
    if (verdict.support != DEPUTY_SUPPORT_YES)
        return fail(DEPUTY_UNSUPPORTED, "%s", verdict.reason);
    const char *mode = offers->modes[0].name;
    text_format(d->target, sizeof d->target, "%s%s%s", spec->name, *mode ? "/" : "", mode);
    return compile(d);
}

static deputy_status choose_backend(direct *d)
{
    const options *o = session_options(d->session);
    const deputy_graph *view = direct_graph(d);
    for (uint32_t p = 0; p < o->excluded_count; p++)
        if (pattern_matches(&o->excluded[p], view, view->nodes))
            return fail(DEPUTY_UNSUPPORTED, "exclude_ops has %s", o->excluded[p].text);
    if (o->policy == POLICY_CPU)
        return fail(DEPUTY_UNSUPPORTED, "the policy is cpu");
    if (!o->backends_named || o->backend_count == 0)
        return fail(DEPUTY_UNSUPPORTED, "name the backend that runs it with the option backends");
    char reasons[MESSAGE_SIZE] = "";
    for (uint32_t b = 0; b < o->backend_count; b++) {
        if (try_backend(d, &o->backends[b]) == DEPUTY_OK)
            return DEPUTY_OK;
        size_t used = strlen(reasons);
        text_format(reasons + used, sizeof reasons - used, "%s%s: %s", used ? "; " : "",
                    o->backends[b].name, status_message());
        backend_close(d->backend);
        d->backend = NULL;
    }
    return fail(DEPUTY_UNSUPPORTED, "%s", reasons);
}

static deputy_status list_buffers(direct *d)
{
    const deputy_graph *view = direct_graph(d);
    uint32_t count = view->input_count + view->output_count;
    d->buffers = calloc(count + 1, sizeof *d->buffers);
    for (uint32_t b = 0; d->buffers && b < count; b++) {
        int32_t t = b < view->input_count ? view->inputs[b] : view->outputs[b - view->input_count];
        d->buffers[b] = (deputy_buffer){NULL, view->tensors[t].bytes, view->tensors[t].shape};
    }
    return d->buffers ? DEPUTY_OK : fail_memory();
}

/* Gives this process a backend and memory of its own. Those of a parent are left alone. */
static deputy_status take_up_backend(direct *d)
{
    uint32_t count = direct_graph(d)->input_count + direct_graph(d)->output_count;
    d->backend = NULL;
    d->compiled = NULL;
    d->memory = NULL;
    TRY(choose_backend(d));
    for (uint32_t b = 0; b < count; b++)
        d->buffers[b].data = NULL;
    TRY(shared_memory_create(block_bytes(d->buffers, count, ALIGNMENT), false, &d->memory));
    block_pack(d->memory->data, d->buffers, count, ALIGNMENT);
    d->fork_count = system_fork_count();
    return DEPUTY_OK;
}

deputy_status direct_open(session *s, graph *parent, int32_t node, int threads, direct **out)
{
    *out = NULL;
    direct *d = calloc(1, sizeof *d);
    if (!d)
        return fail_memory();
    d->session = session_retain(s);
    d->request.threads = threads;
    d->fork_count = system_fork_count();
    const graph_part part = {&node, 1, parent->nodes[node].outputs,
                             parent->nodes[node].output_count, NULL};
    deputy_status status = graph_extract(parent, &part, &d->request.graph);
    if (status == DEPUTY_OK) {
        d->request.graph->nodes[0].flags |= DEPUTY_NODE_NO_FALLBACK;
        status = list_buffers(d);
    }
    if (status == DEPUTY_OK)
        status = take_up_backend(d);
    if (status != DEPUTY_OK) {
        direct_close(d);
        return status;
    }
    journal_event(session_journal(s), DEPUTY_LOG_WARNING, "no_fallback", d->target,
                  "no CPU engine can run %s, so its answers go unchecked, and have no fallback",
                  parent->nodes[node].op);
    *out = d;
    return DEPUTY_OK;
}

void direct_close(direct *d)
{
    if (!d || session_is_inherited(d->session))
        return;
    if (d->fork_count == system_fork_count()) {
        compiled_release(d->compiled);
        backend_close(d->backend);
        shared_memory_free(d->memory);
    }
    graph_release(d->request.graph);
    session_release(d->session);
    free(d->buffers);
    free(d);
}

deputy_status direct_shapes(const direct *d, deputy_call *call)
{
    const deputy_graph *view = direct_graph(d);
    char declared[SHAPE_TEXT_SIZE], given[SHAPE_TEXT_SIZE];
    for (uint32_t i = 0; i < view->input_count; i++)
        if (!shape_equal(&call->inputs[i].shape, &d->buffers[i].shape))
            return fail(DEPUTY_INVALID, "%s was compiled for \"%s\" as %s, and cannot take %s",
                        view->nodes[0].op, view->tensors[view->inputs[i]].name,
                        shape_format(&d->buffers[i].shape, declared),
                        shape_format(&call->inputs[i].shape, given));
    for (uint32_t o = 0; o < view->output_count; o++)
        call->outputs[o].shape = d->buffers[view->input_count + o].shape;
    return DEPUTY_OK;
}

static void drop_slice(direct *d)
{
    compiled_release(d->compiled);
    d->compiled = NULL;
}

/* The worker is shared, so another model's fault, or a tuning's, may have taken the slice. */
static deputy_status run_or_reload(direct *d, deputy_call *own)
{
    for (int losses = 0;; losses++) {
        if (d->compiled && compiled_is_lost(d->compiled))
            drop_slice(d);
        if (!d->compiled)
            TRY(compile(d));
        deputy_status status = compiled_run(d->compiled, own, timeout_in_force(d, true), NULL);
        if (!backend_was_reset_by_tuning(d->backend, status) || losses == MOST_LOSSES)
            return status;
    }
}

static deputy_status attempt(direct *d, const deputy_call *call)
{
    const deputy_graph *view = direct_graph(d);
    for (uint32_t i = 0; i < view->input_count; i++)
        if (call->inputs[i].data)
            memcpy(d->buffers[i].data, call->inputs[i].data, d->buffers[i].bytes);
    deputy_call own = {.inputs = d->buffers, .outputs = d->buffers + view->input_count};
    deputy_status status = run_or_reload(d, &own);
    if (status != DEPUTY_OK && d->compiled) {
        journal_event(session_journal(d->session), DEPUTY_LOG_WARNING, "no_fallback", d->target,
                      "%s failed: %s", view->nodes[0].op, status_message());
        bool has_new_worker = compiled_is_lost(d->compiled);
        drop_slice(d);
        if (!has_new_worker)
            backend_restart(d->backend);
    }
    return status;
}

deputy_status direct_run(direct *d, deputy_call *call)
{
    const deputy_graph *view = direct_graph(d);
    if (d->fork_count != system_fork_count())
        TRY(status_context(take_up_backend(d), "%s has no backend in this forked process",
                           view->nodes[0].op));
    if (attempt(d, call) != DEPUTY_OK)
        TRY(status_context(attempt(d, call), "%s failed twice on %s, which has no fallback",
                           d->target, view->nodes[0].op));
    for (uint32_t o = 0; o < view->output_count; o++) {
        const deputy_buffer *answer = &d->buffers[view->input_count + o];
        if (call->outputs[o].data)
            memcpy(call->outputs[o].data, answer->data, answer->bytes);
    }
    return DEPUTY_OK;
}
