/* The one wrapper around each of the table's functions. It sorts their failures into faults, which
 * are results, and all else, which stops the work in hand. */
#include "tune/trials.h"

#include "base/text.h"
#include "run/headroom.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct estimate {
    struct estimate *next;
    hash key; /* It stays zero unless the estimate worked. */
    trial_estimate result;
} estimate;

void trials_init(trials *t, const trials_table *table, const tuning_problem *problem)
{
    *t = (trials){table, problem, .deadline = NEVER, .soft_deadline = NEVER, .standby_ns = NAN};
}

void trials_finish(trials *t)
{
    for (int i = 0; i < KEPT_TRIALS; i++)
        trials_release(t, t->kept[i]);
    for (int i = 0; i < ESTIMATE_BUCKETS; i++)
        for (estimate *e = t->estimates[i]; e; e = e->next)
            graph_release(e->result.graph);
    pool_free(&t->pool);
}

int64_t trials_now(const trials *t)
{
    return t->table->now(t);
}

bool trials_are_late(const trials *t)
{
    return trials_now(t) > t->soft_deadline;
}

int64_t trials_crowded_ns(const trials *t)
{
    return t->table->crowded_ns ? t->table->crowded_ns(t) : 0;
}

unsigned trials_activity(const trials *t)
{
    return t->activity ? *t->activity : 0;
}

bool trials_were_overlapped(const trials *t, unsigned activity)
{
    return calls_came_between(activity, trials_activity(t));
}

bool trials_await_lull(const trials *t)
{
    return t->table->await_lull(t, SECOND);
}

void trials_progress(const trials *t, const char *format, ...)
{
    char text[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (t->progress)
        t->progress(t->user, text);
}

static deputy_status may_go_on(const trials *t)
{
    if (t->cancelled && *t->cancelled)
        return fail(DEPUTY_CANCELLED, "tuning was cancelled");
    if (trials_now(t) >= t->deadline)
        return fail(DEPUTY_TIMEOUT, "tune_seconds ran out");
    return DEPUTY_OK;
}

/* `at` says where the call failed, if it did, and becomes the fault. */
static deputy_status sort_out(trials *t, deputy_status status, rejection why, trial_fault *at)
{
    int target_number = at->target;
    const char *kind = at->kind ? at->kind : status_name(status);
    *at = NO_TRIAL_FAULT;
    if (t->show_life)
        t->show_life(t->user);
    if (status == DEPUTY_OK)
        return DEPUTY_OK;
    TRY(may_go_on(t));
    if (target_number != NO_TARGET && status_is_shortage(status))
        t->short_backend = t->problem->table->targets[target_number].backend;
    if (target_number == NO_TARGET || status_is_shortage(status))
        return status;
    *at = (trial_fault){why, target_number == CPU ? NO_TARGET : target_number, kind, ""};
    text_format(at->text, sizeof at->text, "%s", status_message());
    return DEPUTY_OK;
}

deputy_status trials_accept(trials *t, int target_number, graph *slice, deputy_verdict *out,
                            trial_fault *out_fault)
{
    *out_fault = (trial_fault){.target = target_number};
    return sort_out(t, t->table->accept(t, target_number, slice, out), REJECTED_COMPILE, out_fault);
}

static deputy_status make_estimate(trials *t, const plan *p, const plan_slice *slice,
                                   trial_estimate *e, trial_fault *out_fault)
{
    TRY(problem_slice(t->problem, p->order + slice->first, slice->count, &e->graph));
    e->nodes = POOL_NEW(&t->pool, deputy_cost, e->graph->view.node_count);
    if (!e->nodes)
        return fail_memory();
    /* No group can be moved off cpu, so a failure to price it is an error. */
    out_fault->target = slice->target == CPU ? NO_TARGET : slice->target;
    return sort_out(t, t->table->estimate(t, slice->target, e->graph, &e->whole, e->nodes),
                    REJECTED_COMPILE, out_fault);
}

deputy_status trials_estimate(trials *t, const plan *p, uint32_t slice, const trial_estimate **out,
                              trial_fault *out_fault)
{
    const plan_slice *s = &p->slices[slice];
    *out_fault = NO_TRIAL_FAULT;
    hash key = hash_bytes(hash_int(HASH_START, s->target), p->order + s->first,
                          s->count * sizeof *p->order);
    estimate **bucket = &t->estimates[key.low % ESTIMATE_BUCKETS];
    estimate *e = *bucket;
    while (e && !hash_equal(e->key, key))
        e = e->next;
    if (!e) {
        e = POOL_NEW(&t->pool, estimate, 1);
        if (!e)
            return fail_memory();
        e->next = *bucket;
        *bucket = e;
        TRY(make_estimate(t, p, s, &e->result, out_fault));
        if (!out_fault->rejection)
            e->key = key;
    }
    *out = &e->result;
    return DEPUTY_OK;
}

static hash key_of(const trial_request *request)
{
    const plan *p = request->plan;
    hash h = hash_bytes(hash_int(HASH_START, request->is_noise_floor), request->outputs,
                        request->output_count * sizeof *request->outputs);
    for (const plan_slice *s = p->slices; s < p->slices + p->slice_count; s++)
        h = hash_bytes(hash_int(h, s->target), p->order + s->first, s->count * sizeof *p->order);
    return h;
}

deputy_status trials_load(trials *t, const trial_request *request, trial **out,
                          trial_fault *out_fault)
{
    const deputy_graph *view = &t->problem->gs->graph->view;
    trial_request full = *request;
    if (!full.outputs) {
        full.outputs = view->outputs;
        full.output_count = view->output_count;
    }
    *out = NULL;
    *out_fault = NO_TRIAL_FAULT;
    deputy_status status = t->table->load(t, &full, out, out_fault);
    if (*out)
        (*out)->key = key_of(&full);
    for (uint32_t s = 0; *out && s < full.plan->slice_count; s++)
        (*out)->backends |= 1U << t->problem->table->targets[full.plan->slices[s].target].backend;
    if (plan_is_standby(full.plan) && !full.is_noise_floor && !full.like)
        out_fault->target = NO_TARGET;
    return sort_out(t, status, REJECTED_COMPILE, out_fault);
}

deputy_status trials_run(trials *t, trial *loaded, const sample *inputs, trial_fault *out_fault)
{
    *out_fault = NO_TRIAL_FAULT;
    TRY(may_go_on(t));
    return sort_out(t, t->table->run(t, loaded, inputs, out_fault), REJECTED_RUN, out_fault);
}

deputy_status trials_run_slice(trials *t, trial *loaded, uint32_t slice, trial_fault *out_fault)
{
    *out_fault = NO_TRIAL_FAULT;
    return sort_out(t, t->table->run_slice(t, loaded, slice, out_fault), REJECTED_RUN, out_fault);
}

deputy_status trials_node_times(trials *t, trial *loaded, uint32_t slice, double *group_ns,
                                trial_fault *out_fault)
{
    *out_fault = NO_TRIAL_FAULT;
    return sort_out(t, t->table->node_times(t, loaded, slice, group_ns, out_fault), REJECTED_RUN,
                    out_fault);
}

deputy_status trials_run_alone(trials *t, const lone_run *run, trial_fault *out_fault)
{
    *out_fault = (trial_fault){.target = run->target};
    TRY(may_go_on(t));
    return sort_out(t, t->table->run_alone(t, run), REJECTED_RUN, out_fault);
}

deputy_status trials_power(trials *t, trial *loaded, int target_number, double *out_mw)
{
    trial_fault at = NO_TRIAL_FAULT;
    *out_mw = NAN;
    return sort_out(t, t->table->power(t, loaded, target_number, out_mw, &at), REJECTED_RUN, &at);
}

size_t trials_memory_bytes(trials *t, int target_number)
{
    return t->table->memory_bytes(t, target_number);
}

deputy_status trials_save(trials *t, trial *loaded, bundle *into)
{
    return t->table->save(t, loaded, into);
}

uint32_t trials_most_loaded(const trials *t)
{
    return t->headroom ? headroom_most_plans(t->headroom) : UINT32_MAX;
}

/* The place of the kept trial that would be the quickest to load again, or NULL if none is kept. */
static trial **cheapest_kept(trials *t)
{
    trial **cheapest = NULL;
    for (trial **place = t->kept; place < t->kept + KEPT_TRIALS; place++)
        if (*place && (!cheapest || (*place)->making_ns < (*cheapest)->making_ns))
            cheapest = place;
    return cheapest;
}

static bool release_one_kept(void *user)
{
    trial **place = cheapest_kept(user);
    if (place) {
        trials_release(user, *place);
        *place = NULL;
    }
    return place;
}

static trial **place_to_keep(trials *t, const trial *loaded)
{
    trial **empty = NULL;
    for (trial **place = t->kept; place < t->kept + KEPT_TRIALS; place++) {
        if (*place && hash_equal((*place)->key, loaded->key))
            return place;
        empty = *place ? empty : place;
    }
    return empty ? empty : cheapest_kept(t);
}

void trials_use_headroom(trials *t, headroom *h)
{
    t->headroom = h;
    h->free_one = release_one_kept;
    h->user = t;
}

void trials_close_backend(trials *t, int backend_number)
{
    for (trial **place = t->kept; place < t->kept + KEPT_TRIALS; place++) {
        if (*place && (*place)->backends & 1U << backend_number) {
            trials_release(t, *place);
            *place = NULL;
        }
    }
    if (t->table->close_backend)
        t->table->close_backend(t, backend_number);
}

void trials_keep(trials *t, trial *loaded)
{
    if (!loaded)
        return;
    if (t->table->free_buffers)
        t->table->free_buffers(loaded);
    trial **place = place_to_keep(t, loaded);
    trials_release(t, *place);
    *place = loaded;
}

void trials_release(trials *t, trial *loaded)
{
    if (loaded)
        t->table->release(t, loaded);
}
