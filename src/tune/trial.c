/* Loading, running and estimating a plan for the tuner, out of the application's way. */
#include "tune/tuning.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct estimate {
    struct estimate *next;
    hash key;
    graph *graph;
    deputy_cost slice;
    deputy_cost *nodes;
} estimate;

deputy_status tuning_may_go_on(const tuning *t)
{
    if (t->env.cancelled && *t->env.cancelled)
        return fail(DEPUTY_CANCELLED, "tuning was cancelled");
    if (clock_now() >= t->env.deadline)
        return fail(DEPUTY_TIMEOUT, "tune_seconds ran out");
    return DEPUTY_OK;
}

void tuning_progress(const tuning *t, const char *format, ...)
{
    char text[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    t->request->progress(t->request->user, text);
}

deputy_status tuning_backend(tuning *t, int target_number, backend **out)
{
    return backend_set_get(t->request->backends, &t->env, t->table->targets[target_number].backend,
                           out);
}

deputy_timing timing_of(const tuning *t, int target_number)
{
    return t->table
        ->backends[target_number == CPU ? t->cpu_estimator
                                        : t->table->targets[target_number].backend]
        .capabilities.timing;
}

/* The duty cap: while the application is calling, rest for as long as the work took. */
static void give_way(const tuning *t, int64_t start, unsigned activity)
{
    int64_t now = clock_now();
    int64_t until = now + (now - start < SECOND ? now - start : SECOND);
    if (!was_overlapped(t, activity))
        return;
    for (; now < until && !(t->env.cancelled && *t->env.cancelled); now = clock_now())
        clock_sleep(until - now < 10 * MILLISECOND ? until - now : 10 * MILLISECOND);
}

static deputy_status note_flaw(const tuning *t, obstacle o, int target_number, const char *kind,
                               flaw *out)
{
    *out = (flaw){o, target_number == CPU ? NO_TARGET : target_number, kind, ""};
    text_format(out->text, sizeof out->text, "%s", status_message());
    return tuning_may_go_on(t);
}

/* Nothing has been measured on the target yet, so the deadline comes from the standby's time. */
static int64_t first_timeout(const tuning *t, int target_number)
{
    const deputy_capabilities *about = target_capabilities(t->table, target_number);
    double standby = isnan(t->findings.standby_ns) ? (double)SECOND : t->findings.standby_ns;
    if (about->timing == DEPUTY_TIMING_NONE)
        return (int64_t)(5000 * standby) + 120 * SECOND;
    return (int64_t)(200 * standby) + (about->device_kind == DEPUTY_DEVICE_GPU ? 120 : 5) * SECOND;
}

deputy_status trial_load(tuning *t, const plan *p, const int32_t *outputs, uint32_t output_count,
                         runner **out, flaw *out_flaw)
{
    const deputy_graph *view = &t->gs->graph->view;
    runner_request request = {
        .grouping = t->gs,
        .table = t->table,
        .plan = p,
        .backends = t->request->backends,
        .outputs = outputs ? outputs : view->outputs,
        .output_count = outputs ? output_count : view->output_count,
    };
    *out_flaw = (flaw){.target = NO_TARGET};
    int64_t start = clock_now();
    unsigned activity = *t->request->activity;
    fault m;
    lane *l = NULL;
    deputy_status status = runner_create(&t->env, &request, out, &m);
    if (status == DEPUTY_OK)
        status = runner_compile_local(*out, &m);
    if (status == DEPUTY_OK)
        status = runner_enter(*out, &l);
    if (status != DEPUTY_OK) {
        runner_destroy(*out);
        *out = NULL;
        return m.slice == NO_SLICE || plan_is_standby(p)
                   ? status
                   : note_flaw(t, COMPILE_FAILED, p->slices[m.slice].target, m.kind, out_flaw);
    }
    for (uint32_t s = 0; s < (*out)->step_count; s++)
        (*out)->steps[s].timeout_ns = first_timeout(t, p->slices[s].target);
    give_way(t, start, activity);
    return DEPUTY_OK;
}

deputy_status trial_run(tuning *t, runner *r, const sample *inputs, flaw *out_flaw)
{
    *out_flaw = (flaw){.target = NO_TARGET};
    TRY(tuning_may_go_on(t));
    int64_t start = clock_now();
    unsigned activity = *t->request->activity;
    fault m;
    if (runner_run(r, r->lanes, inputs->buffers, NULL, &m) != DEPUTY_OK)
        return note_flaw(t, RUN_FAILED, (int)(r->steps[m.slice].target - t->table->targets), m.kind,
                         out_flaw);
    give_way(t, start, activity);
    return DEPUTY_OK;
}

void trial_keep(tuning *t, runner *r)
{
    if (!r)
        return;
    runner **place = &t->kept[t->kept_count++ % KEPT_RUNNERS];
    runner_destroy(*place);
    *place = r;
}

void trial_release_all(tuning *t)
{
    for (int i = 0; i < KEPT_RUNNERS; i++)
        runner_destroy(t->kept[i]);
    for (estimate *e = t->estimates; e; e = e->next)
        graph_release(e->graph);
}

static deputy_status make_estimate(tuning *t, const plan *p, const plan_slice *slice, estimate *e,
                                   flaw *out_flaw)
{
    const deputy_graph *view = &t->gs->graph->view;
    const target *on = &t->table->targets[slice->target];
    backend *b = NULL;
    TRY(backend_set_get(t->request->backends, &t->env,
                        slice->target == CPU ? t->cpu_estimator : on->backend, &b));
    TRY(grouping_slice(t->gs, p->order + slice->first, slice->count, view->outputs,
                       view->output_count, &e->graph));
    e->nodes = POOL_NEW(&t->pool, deputy_cost, e->graph->view.node_count);
    if (!e->nodes)
        return fail_memory();
    slice_request request = {e->graph, slice->target == CPU ? DEPUTY_DEVICES_CPU : on->mode,
                             t->env.threads};
    deputy_status status =
        backend_estimate(b, &request, compile_timeout(&t->env), &e->slice, e->nodes);
    if (status == DEPUTY_OK || slice->target == CPU)
        return status;
    return note_flaw(t, COMPILE_FAILED, slice->target, status_name(status), out_flaw);
}

deputy_status trial_estimate(tuning *t, const plan *p, uint32_t slice, deputy_cost *out,
                             const deputy_cost **out_nodes, const graph **out_graph, flaw *out_flaw)
{
    const plan_slice *s = &p->slices[slice];
    *out_flaw = (flaw){.target = NO_TARGET};
    hash key = hash_bytes(hash_int(HASH_START, s->target), p->order + s->first,
                          s->count * sizeof *p->order);
    estimate *e = t->estimates;
    while (e && !hash_equal(e->key, key))
        e = e->next;
    if (!e) {
        e = POOL_NEW(&t->pool, estimate, 1);
        if (!e)
            return fail_memory();
        e->next = t->estimates;
        t->estimates = e;
        TRY(make_estimate(t, p, s, e, out_flaw));
        if (!out_flaw->obstacle)
            e->key = key;
    }
    *out = e->slice;
    if (out_nodes) {
        *out_nodes = e->nodes;
        *out_graph = e->graph;
    }
    return DEPUTY_OK;
}

plan *stand_in(const tuning *t, const plan *p, bool (*runs)(const tuning *, int))
{
    plan *copy = plan_create(p->group_count);
    for (uint32_t s = 0; copy && s < p->slice_count; s++) {
        const plan_slice *slice = &p->slices[s];
        int on = runs(t, slice->target) ? slice->target : CPU;
        for (uint32_t i = 0; i < slice->count; i++)
            plan_append(copy, p->order[slice->first + i], on, i == 0);
    }
    return copy;
}
