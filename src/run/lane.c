/* Runs a runner's slices in one lane. Once the lane exists, only open tensors allocate. */
#include "backend/queue.h"
#include "run/runner.h"
#include "run/scan.h"
#include "run/varying.h"

#include <string.h>

static deputy_status furnish(runner *r, lane *l)
{
    if (!l->buffers) {
        l->address = POOL_NEW(&r->pool, void *, r->crossing_count);
        l->levels = POOL_NEW(&r->pool, tensor_level, r->crossing_count);
        l->times = POOL_NEW(&r->pool, step_time, r->step_count);
        l->open_tensors = POOL_NEW(&r->pool, open_tensor, r->crossing_count);
        l->misfits = POOL_NEW(&r->pool, bool, r->crossing_count);
        if (l->address && l->levels && l->times && l->open_tensors && l->misfits)
            l->buffers = POOL_NEW(&r->pool, deputy_buffer, r->crossing_count);
    }
    return l->buffers ? shared_memory_create(r->bytes, false, &l->memory) : fail_memory();
}

deputy_status runner_enter(runner *r, lane **out)
{
    pthread_mutex_lock(&r->lock);
    lane *l = r->lanes;
    while (l->busy) {
        if (++l < r->lanes + MAX_LANES)
            continue;
        pthread_cond_wait(&r->lane_freed, &r->lock);
        l = r->lanes;
    }
    deputy_status status = l->memory ? DEPUTY_OK : furnish(r, l);
    l->busy = status == DEPUTY_OK;
    pthread_mutex_unlock(&r->lock);
    *out = status == DEPUTY_OK ? l : NULL;
    return status;
}

void runner_leave(runner *r, lane *l)
{
    pthread_mutex_lock(&r->lock);
    l->application = NULL;
    l->busy = false;
    pthread_cond_signal(&r->lane_freed);
    pthread_mutex_unlock(&r->lock);
}

static bool can_use_in_place(const runner *r, const crossing *c, const deputy_buffer *buffer)
{
    if (!buffer->data || buffer->bytes < c->tensor->bytes || shape_is_open(&c->tensor->shape))
        return false;
    return !c->remote || ((uintptr_t)buffer->data % r->alignment == 0 &&
                          shared_memory_find(buffer->data, c->tensor->bytes));
}

static void take_level(const runner *r, lane *l, uint32_t c)
{
    const crossing *x = &r->crossings[c];
    if (!x->foreign)
        return;
    int64_t start = clock_now();
    l->levels[c] = level_of(x->tensor->type, l->address[c], x->tensor->bytes);
    l->scan_ns += clock_now() - start;
}

static void bind(runner *r, lane *l, const deputy_buffer *inputs, const deputy_buffer *outputs)
{
    for (uint32_t i = 0; i < r->crossing_count; i++) {
        const crossing *c = &r->crossings[i];
        const deputy_buffer *callers = c->input >= 0               ? &inputs[c->input]
                                       : outputs && c->output >= 0 ? &outputs[c->output]
                                                                   : NULL;
        bool in_place = callers && can_use_in_place(r, c, callers);
        l->misfits[i] = false;
        l->address[i] = in_place ? callers->data : lane_home(r, l, i);
        if (!callers || c->input < 0)
            continue;
        if (!in_place && c->tensor->bytes)
            memcpy(l->address[i], callers->data, c->tensor->bytes);
        take_level(r, l, i);
    }
}

deputy_call lane_call(const runner *r, lane *l, uint32_t slice)
{
    const step *st = &r->steps[slice];
    uint32_t input_count = st->graph->view.input_count;
    for (uint32_t i = 0; i < input_count + st->graph->view.output_count; i++)
        l->buffers[i] = i < input_count ? lane_buffer(r, l, st->crossings[i])
                                        : varying_room(r, l, st->crossings[i]);
    return (deputy_call){.inputs = l->buffers,
                         .outputs = l->buffers + input_count,
                         .host_run = l->application ? l->application->host_run : NULL,
                         .cancelled = l->application ? l->application->cancelled : NULL};
}

static deputy_status scan_outputs(runner *r, lane *l, const step *st, uint64_t mark)
{
    const uint32_t *outputs = st->crossings + st->graph->view.input_count;
    for (uint32_t i = 0; i < st->graph->view.output_count; i++) {
        const deputy_tensor *tensor = r->crossings[outputs[i]].tensor;
        const void *data = l->address[outputs[i]];
        bool marked = scan_is_marked(data, tensor->bytes, mark);
        if (marked && tensor->bytes >= MARK_BYTES)
            return fail(DEPUTY_FAILED, "it reported success but left \"%s\" unwritten",
                        tensor->name);
        l->doubtful |= marked;
    }
    return DEPUTY_OK;
}

/* Tuning needs no such check, since it uses only inputs that the standby has answered. */
static deputy_status check_indices(const runner *r, lane *l, const step *st)
{
    for (uint32_t i = 0; l->application && i < st->index_check_count; i++) {
        uint32_t c = st->crossings[st->index_checks[i].tensor];
        const deputy_tensor *tensor = r->crossings[c].tensor;
        int64_t start = clock_now();
        l->has_bad_index = !indices_are_in_range(&st->index_checks[i], tensor, l->address[c]);
        l->scan_ns += clock_now() - start;
        if (l->has_bad_index)
            return fail(DEPUTY_INVALID, "\"%s\" has an index that is out of range", tensor->name);
    }
    return DEPUTY_OK;
}

static void trace_step(const runner *r, const step *st, const step_time *time, int64_t start)
{
    const deputy_capabilities *capabilities = backend_capabilities(st->slice.backend);
    const char *track = st->target->name;
    int64_t begin = start + (time->wall_ns - time->engine_ns) / 2;
    if (!st->local)
        journal_span(r->env.journal, &(span){track, "hand-over", "hand-over", start,
                                             start + time->wall_ns, 0, false});
    journal_span(r->env.journal,
                 &(span){track, "slice", node_label(&st->graph->view, &st->graph->nodes[0]), begin,
                         begin + time->engine_ns, time->device_ns,
                         capabilities->timing != DEPUTY_TIMING_MEASURED});
}

static deputy_status run_step(runner *r, lane *l, uint32_t s, timeout limit, fault *out_fault)
{
    const step *st = &r->steps[s];
    step_time *time = &l->times[s];
    deputy_call call = lane_call(r, l, s);
    if (call.cancelled && *call.cancelled)
        return fail(DEPUTY_CANCELLED, "the call was given up, since its terminate flag is set");
    *out_fault = (fault){NO_SLICE, "bad_index"};
    TRY(check_indices(r, l, st));
    bool foreign = st->target->backend != CPU;
    uint64_t mark = random_next(&l->marks);
    for (uint32_t i = 0; foreign && i < st->graph->view.output_count; i++)
        scan_mark(call.outputs[i].data, call.outputs[i].bytes, mark);

    device_queue *queue = foreign ? backend_queue(st->slice.backend) : NULL;
    *out_fault = (fault){(int)s, "late"};
    if (queue &&
        !device_queue_enter(queue, &(queue_ticket){st->expected_ns, st->rest_ns, r->standby_ns}))
        return fail(DEPUTY_BUSY, "its queue would have made the call late");
    int64_t start = clock_now();
    deputy_status status = st->varies
                               ? varying_run(r, l, st, &call, limit, &time->engine_ns)
                               : compiled_run(st->slice.compiled, &call, limit, &time->engine_ns);
    if (queue)
        device_queue_leave(queue);
    out_fault->kind = status == DEPUTY_OK ? "unwritten" : status_name(status);
    TRY(status);
    if (foreign)
        TRY(scan_outputs(r, l, st, mark));
    for (uint32_t i = 0; i < st->graph->view.output_count; i++)
        take_level(r, l, st->crossings[st->graph->view.input_count + i]);
    time->wall_ns = clock_now() - start;
    time->device_ns = call.device_ns;
    if (r->standby_ns && r->env.options->trace)
        trace_step(r, st, time, start);
    return DEPUTY_OK;
}

deputy_status runner_run(runner *r, lane *l, const deputy_buffer *inputs,
                         const deputy_buffer *outputs, fault *out_fault)
{
    l->doubtful = l->has_bad_index = false;
    l->scan_ns = 0;
    bind(r, l, inputs, outputs);
    for (uint32_t s = 0; s < r->step_count; s++) {
        const step *st = &r->steps[s];
        /* cpu has no deadline, even in a worker: there is nothing to fall back to. */
        double option_ms = st->target->backend == CPU ? NAN : r->env.options->run_timeout_ms;
        int64_t default_ns = st->target->backend == CPU ? NO_LIMIT.ns : st->timeout_ns;
        TRY(run_step(r, l, s, timeout_for(&r->env, option_ms, default_ns), out_fault));
    }
    return DEPUTY_OK;
}

deputy_status runner_warm_up(runner *r, lane *l, uint32_t slice, fault *out_fault)
{
    memset(l->memory->data, 0, r->bytes);
    for (uint32_t i = 0; i < r->crossing_count; i++)
        l->address[i] = lane_home(r, l, i);
    return run_step(r, l, slice, compile_timeout(&r->env), out_fault);
}
