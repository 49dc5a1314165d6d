#include "tune/real_trials.h"

#include "os/system.h"
#include "run/runner.h"
#include "run/scan.h"

#include <stdlib.h>
#include <string.h>

#define POWER_NS (300 * MILLISECOND) /* Sensors update only every few tens of milliseconds. */
#define LULL_NS (50 * MILLISECOND)   /* Shorter gaps come between the calls for one request. */
#define LULL_POLL_NS (5 * MILLISECOND)

typedef struct real_trial {
    trial base;
    runner *runner;
    const target *targets; /* Those of the runner's table. */
    pool pool;
} real_trial;

static int64_t now(const trials *t)
{
    (void)t;
    return clock_now();
}

static int64_t crowded_ns(const trials *t)
{
    const backend_set *set = ((const real_trials *)t)->backends;
    int64_t sum = 0;
    for (uint32_t b = 0; b < set->count; b++)
        if (set->open[b] && backend_is_isolated(set->open[b]))
            sum += system_waited_for_core_ns(backend_process(set->open[b]));
    return sum;
}

static const environment *environment_of(trials *t)
{
    real_trials *r = (real_trials *)t;
    r->env.deadline = t->deadline;
    return &r->env;
}

static deputy_status backend_of(trials *t, const target *on, backend **out)
{
    return target_backend(((real_trials *)t)->backends, environment_of(t), on, out);
}

static const target *target_of(const trials *t, int target_number)
{
    return &t->problem->table->targets[target_number];
}

static bool await_lull(const trials *t, int64_t longest_ns)
{
    int64_t at = clock_now(), until = at + longest_ns, quiet_since = at;
    while (at < until && at - quiet_since < LULL_NS && !(t->cancelled && *t->cancelled)) {
        unsigned activity = trials_activity(t);
        clock_sleep(until - at < LULL_POLL_NS ? until - at : LULL_POLL_NS);
        at = clock_now();
        quiet_since = trials_were_overlapped(t, activity) ? at : quiet_since;
    }
    return at - quiet_since >= LULL_NS;
}

/* While the application is calling, the tuner rests for as long as its work took. */
static void give_way(const trials *t, int64_t start, unsigned activity)
{
    int64_t took = clock_now() - start;
    if (trials_were_overlapped(t, activity))
        await_lull(t, took < SECOND ? took : SECOND);
}

static deputy_status accept(trials *t, int target_number, graph *slice, deputy_verdict *out)
{
    backend *b = NULL;
    TRY(backend_of(t, target_of(t, target_number), &b));
    return slice_accept(environment_of(t), b, target_of(t, target_number), slice, out);
}

static deputy_status estimate(trials *t, int target_number, graph *slice, deputy_cost *out,
                              deputy_cost *out_nodes)
{
    target on = *target_of(t, target_number);
    on.backend = problem_pricing_backend(t->problem, target_number);
    on.mode = target_number == CPU ? DEPUTY_DEVICES_CPU : on.mode;
    backend *b = NULL;
    TRY(backend_of(t, &on, &b));
    return slice_estimate(environment_of(t), b, &on, slice, out, out_nodes);
}

/* Nothing has been measured on the target yet, so the timeout comes from the standby's time. */
static int64_t first_timeout(const trials *t, int target_number)
{
    const deputy_capabilities *about = target_capabilities(t->problem->table, target_number);
    double standby = isnan(t->standby_ns) ? (double)SECOND : t->standby_ns;
    if (about->timing == DEPUTY_TIMING_NONE || target_of(t, target_number)->has_stand_in)
        return (int64_t)(5000 * standby) + 120 * SECOND;
    return (int64_t)(200 * standby) + (about->device_kind == DEPUTY_DEVICE_GPU ? 120 : 5) * SECOND;
}

static size_t edge_bytes(const runner *r, uint32_t s)
{
    const step *st = &r->steps[s];
    size_t bytes = 0;
    for (uint32_t i = 0; i < st->graph->view.input_count + st->graph->view.output_count; i++) {
        const crossing *c = &r->crossings[st->crossings[i]];
        if (c->input >= 0 || (c->output >= 0 && c->producer == (int)s))
            bytes += c->tensor->bytes;
    }
    return bytes;
}

static void free_buffers(trial *loaded)
{
    lane_free_memory(((real_trial *)loaded)->runner->lanes);
}

static void release(trials *t, trial *loaded)
{
    (void)t;
    real_trial *own = (real_trial *)loaded;
    runner_destroy(own->runner);
    pool_free(&own->pool);
    free(own);
}

static deputy_status start_runner(trials *t, const trial_request *request, real_trial *own,
                                  fault *where)
{
    environment env = *environment_of(t);
    const target_table *table = t->problem->table;
    target_table *other = NULL;
    if ((request->is_noise_floor || request->like) &&
        !(table = other = pool_copy(&own->pool, table, sizeof *table)))
        return fail_memory();
    if (request->is_noise_floor)
        other->targets[CPU].mode = table->noise_floor_mode;
    if (request->is_noise_floor && table->targets[CPU].format == DEPUTY_TFLITE)
        env.threads = 1; /* LiteRT's built-in kernels crawl with more threads than cores. */
    if (request->like) {
        other->targets[CPU].quantizer = request->like->quantizer;
        other->targets[CPU].float_recipe = request->like->float_recipe;
    }
    own->targets = table->targets;
    runner_request wanted = {
        .grouping = t->problem->gs,
        .table = table,
        .plan = request->plan,
        .backends = ((real_trials *)t)->backends,
        .outputs = request->outputs,
        .output_count = request->output_count,
    };
    lane *l = NULL;
    TRY(runner_create(&env, &wanted, &own->runner, where));
    TRY(runner_compile_local(own->runner, where));
    TRY(runner_enter(own->runner, &l));
    own->base.levels = l->levels;
    own->base.level_count = own->runner->crossing_count;
    own->base.slice_count = own->runner->step_count;
    own->base.slices = POOL_NEW(&own->pool, struct trial_slice, own->runner->step_count);
    own->base.shapes = POOL_NEW(&own->pool, deputy_shape, request->output_count);
    own->base.outputs = POOL_NEW(&own->pool, const void *, request->output_count);
    return own->pool.failed ? fail_memory() : DEPUTY_OK;
}

static void free_lone_ports(real_trials *r)
{
    shared_memory_free(r->lone_ports);
    r->lone_ports = NULL;
}

static deputy_status load(trials *t, const trial_request *request, trial **out, trial_fault *at)
{
    free_lone_ports((real_trials *)t);
    int64_t start = clock_now();
    unsigned activity = trials_activity(t);
    real_trial *own = calloc(1, sizeof *own);
    if (!own)
        return fail_memory();
    fault where = {.slice = NO_SLICE};
    deputy_status status = start_runner(t, request, own, &where);
    if (status != DEPUTY_OK) {
        release(t, &own->base);
        if (where.slice != NO_SLICE)
            *at = (trial_fault){.target = request->plan->slices[where.slice].target, where.kind};
        return status;
    }
    for (uint32_t s = 0; s < own->runner->step_count; s++) {
        own->runner->steps[s].timeout_ns = first_timeout(t, request->plan->slices[s].target);
        const compiled *made = own->runner->steps[s].slice.compiled;
        own->base.making_ns += made ? compiled_making_ns(made) : 0;
        own->base.slices[s].edge_bytes = edge_bytes(own->runner, s);
        own->base.slices[s].runs_in_turn =
            request->plan->slices[s].joins_stage && !own->runner->steps[s].joins_stage;
    }
    give_way(t, start, activity);
    *out = &own->base;
    return DEPUTY_OK;
}

static int target_number_of(const real_trial *own, uint32_t slice)
{
    return (int)(own->runner->steps[slice].target - own->targets);
}

/* Copies out what a run left in the first lane, or else where it failed. */
static deputy_status finish_run(real_trial *own, deputy_status status, const fault *where,
                                trial_fault *at)
{
    const runner *r = own->runner;
    if (status != DEPUTY_OK && where->slice != NO_SLICE)
        *at = (trial_fault){.target = target_number_of(own, (uint32_t)where->slice), where->kind};
    TRY(status);
    for (uint32_t s = 0; s < r->step_count; s++) {
        own->base.slices[s].wall_ns = r->lanes[0].times[s].wall_ns;
        own->base.slices[s].engine_ns = r->lanes[0].times[s].engine_ns;
    }
    own->base.excess_ns = r->lanes[0].excess_ns;
    for (uint32_t i = 0; i < r->output_count; i++) {
        own->base.outputs[i] = r->lanes[0].address[r->outputs[i]];
        own->base.shapes[i] = lane_buffer(r->lanes, r->outputs[i]).shape;
    }
    return DEPUTY_OK;
}

static deputy_status run(trials *t, trial *loaded, const sample *inputs, trial_fault *at)
{
    real_trial *own = (real_trial *)loaded;
    int64_t start = clock_now();
    unsigned activity = trials_activity(t);
    fault where;
    TRY(finish_run(own, runner_run(own->runner, own->runner->lanes, inputs->buffers, NULL, &where),
                   &where, at));
    give_way(t, start, activity);
    return DEPUTY_OK;
}

static deputy_status run_slice(trials *t, trial *loaded, uint32_t slice, trial_fault *at)
{
    (void)t;
    real_trial *own = (real_trial *)loaded;
    fault where;
    return finish_run(own, runner_warm_up(own->runner, own->runner->lanes, slice, &where), &where,
                      at);
}

static deputy_status time_nodes(trials *t, trial *loaded, uint32_t slice, double *group_ns,
                                trial_fault *at)
{
    real_trial *own = (real_trial *)loaded;
    const grouping *gs = t->problem->gs;
    const step *st = &own->runner->steps[slice];
    int64_t *times = calloc(st->graph->view.node_count, sizeof *times);
    if (!times)
        return fail_memory();
    at->target = target_number_of(own, slice);
    /* The slice's inputs may have been overwritten since, which changes no time that matters. */
    deputy_call call = lane_call(own->runner, own->runner->lanes, slice);
    deputy_status status =
        slice_node_times(environment_of(t), st->slice.backend, st->target, st->graph, &call, times);
    for (uint32_t n = 0; status == DEPUTY_OK && n < st->graph->view.node_count; n++)
        if (!gs->copied[st->graph->node_origin[n]])
            group_ns[gs->group_of[st->graph->node_origin[n]]] += (double)times[n];
    free(times);
    return status;
}

/* Gives the slice's inputs and then its outputs their places in one block that workers can map.
 * New pages can cost more than a light op does, so lone runs that follow each other share it. */
static deputy_status lay_out_ports(real_trials *r, const deputy_graph *view, size_t alignment,
                                   deputy_buffer *buffers)
{
    uint32_t count = view->input_count + view->output_count;
    size_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *port =
            &view->tensors[i < view->input_count ? view->inputs[i]
                                                 : view->outputs[i - view->input_count]];
        buffers[i] = (deputy_buffer){NULL, port->bytes, port->shape};
        bytes += (port->bytes / alignment + 1) * alignment;
    }
    if (r->lone_ports && r->lone_ports->bytes < bytes)
        free_lone_ports(r);
    if (!r->lone_ports)
        TRY(shared_memory_create(bytes, false, &r->lone_ports));
    char *next = r->lone_ports->data;
    for (uint32_t i = 0; i < count; i++) {
        buffers[i].data = next;
        next += (buffers[i].bytes / alignment + 1) * alignment;
    }
    return DEPUTY_OK;
}

/* A slice that leaves an output unwritten has failed, which says nothing about its nodes' errors.
 */
static deputy_status run_marked(trials *t, compiled *c, deputy_call *call, uint32_t output_count)
{
    const uint64_t mark = UINT64_C(0xD31BA7628E35F94C);
    for (uint32_t i = 0; i < output_count; i++)
        scan_mark(call->outputs[i].data, call->outputs[i].bytes, mark);
    TRY(compiled_run(c, call, compile_timeout(environment_of(t)), NULL));
    for (uint32_t i = 0; i < output_count; i++)
        if (call->outputs[i].bytes >= MARK_BYTES &&
            scan_is_marked(call->outputs[i].data, call->outputs[i].bytes, mark))
            return fail(DEPUTY_FAILED, "it left an output unwritten");
    return DEPUTY_OK;
}

static deputy_status repeat_alone(trials *t, const lone_run *runs, compiled *c,
                                  deputy_buffer *buffers)
{
    const deputy_graph *view = &runs->slice->view;
    deputy_buffer *outputs = buffers + view->input_count;
    for (size_t k = 0; k < runs->count; k++) {
        for (uint32_t i = 0; i < view->input_count; i++)
            memcpy(buffers[i].data, runs->inputs[k * view->input_count + i], buffers[i].bytes);
        TRY(run_marked(t, c, &(deputy_call){.inputs = buffers, .outputs = outputs},
                       view->output_count));
        for (uint32_t i = 0; i < view->output_count; i++)
            memcpy(runs->outputs[k * view->output_count + i], outputs[i].data, outputs[i].bytes);
    }
    return DEPUTY_OK;
}

static deputy_status run_alone(trials *t, const lone_run *runs)
{
    const deputy_graph *view = &runs->slice->view;
    const target *on = target_of(t, runs->target);
    int64_t start = clock_now();
    unsigned activity = trials_activity(t);
    backend *b = NULL;
    TRY(target_runner(((real_trials *)t)->backends, environment_of(t), on, &b));
    size_t alignment = target_capabilities(t->problem->table, runs->target)->alignment;
    deputy_buffer *buffers = calloc(view->input_count + view->output_count, sizeof *buffers);
    compiled_slice alone = {0};
    deputy_status status =
        buffers ? lay_out_ports((real_trials *)t, view, alignment > 64 ? alignment : 64, buffers)
                : fail_memory();
    if (status == DEPUTY_OK)
        status = slice_compile(environment_of(t), b, on, runs->slice, NULL, &alone);
    if (status == DEPUTY_OK)
        status = repeat_alone(t, runs, alone.compiled, buffers);
    compiled_release(alone.compiled);
    free(buffers);
    give_way(t, start, activity);
    return status;
}

static deputy_status power(trials *t, trial *loaded, int target_number, double *out_mw,
                           trial_fault *at)
{
    power_meter *meter = &((real_trials *)t)->meter;
    power_meter_start(meter);
    for (int64_t end = clock_now() + POWER_NS; clock_now() < end;) {
        TRY(run(t, loaded, t->problem->first, at));
        *out_mw = power_meter_read(meter);
    }
    if (!(target_capabilities(t->problem->table, target_number)->features & DEPUTY_SENSES))
        return DEPUTY_OK;
    at->target = target_number;
    backend *b = NULL;
    deputy_readings readings;
    TRY(backend_of(t, target_of(t, target_number), &b));
    TRY(backend_sense(b, timeout_for(environment_of(t), NAN, 10 * SECOND), &readings));
    *out_mw = readings.power_mw > 0 ? readings.power_mw : *out_mw;
    return DEPUTY_OK;
}

static size_t memory_bytes(trials *t, int target_number)
{
    backend *b = NULL;
    return backend_of(t, target_of(t, target_number), &b) == DEPUTY_OK ? backend_memory_bytes(b)
                                                                       : 0;
}

static void close_backend(trials *t, int backend_number)
{
    backend **open = &((real_trials *)t)->backends->open[backend_number];
    backend_close(*open);
    *open = NULL;
}

static deputy_status save(trials *t, trial *loaded, bundle *into)
{
    runner *r = ((real_trial *)loaded)->runner;
    for (step *st = r->steps; st < r->steps + r->step_count; st++)
        TRY(runner_save_step(st, environment_of(t), NULL, into));
    return DEPUTY_OK;
}

void real_trials_init(real_trials *r, const environment *env, const tuning_problem *problem,
                      backend_set *backends)
{
    static const trials_table table = {
        .now = now,
        .crowded_ns = crowded_ns,
        .await_lull = await_lull,
        .accept = accept,
        .estimate = estimate,
        .load = load,
        .run = run,
        .run_slice = run_slice,
        .node_times = time_nodes,
        .run_alone = run_alone,
        .power = power,
        .memory_bytes = memory_bytes,
        .close_backend = close_backend,
        .save = save,
        .free_buffers = free_buffers,
        .release = release,
    };
    *r = (real_trials){.env = *env, .backends = backends};
    trials_init(&r->base, &table, problem);
    const options *o = env->options;
    sensors machine = {.root = o->sysfs_root,
                       .warn = journal_sensor_warning,
                       .user = o->power_sensor ? env->journal : NULL};
    if (!power_meter_find(&machine, o->power_sensor, &r->meter) && o->power_sensor)
        journal_event(env->journal, DEPUTY_LOG_WARNING, "sensor", NULL,
                      "power_sensor: no readable powercap zone or hwmon chip is named %s",
                      o->power_sensor);
}

void real_trials_finish(real_trials *r)
{
    trials_finish(&r->base);
    free_lone_ports(r);
}
