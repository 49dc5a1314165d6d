/* A call's way through a region: to its shapes' plan if one is serving, and else to the standby. */
#include "session/internal.h"

#include "base/text.h"

#include <stdlib.h>

atomic_uint call_activity;

deputy_status region_create(session *s, graph *g, int threads, region **out)
{
    *out = NULL;
    region *r = calloc(1, sizeof *r);
    if (!r)
        return fail_memory();
    r->decides_shapes = calloc(g->view.tensor_count + 1, sizeof *r->decides_shapes);
    r->indexes = calloc(g->view.node_count + 1, sizeof *r->indexes);
    deputy_status status =
        r->decides_shapes && r->indexes
            ? backend_compile(s->cpu, &(slice_request){g, 0, threads}, NO_LIMIT, &r->standby)
            : fail_memory();
    if (status != DEPUTY_OK) {
        region_destroy(r);
        return status;
    }
    graph_find_shape_inputs(&g->view, r->decides_shapes);
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        r->indexes[r->node_count++] = g->nodes[n].index;
        r->work += 1000 + (double)node_weight_bytes(&g->view, &g->nodes[n]);
    }
    r->session = session_retain(s);
    r->graph = graph_retain(g);
    r->threads = threads;
    r->references = 1;
    *out = r;
    return DEPUTY_OK;
}

const deputy_graph *region_graph(const region *r)
{
    return &r->graph->view;
}

deputy_status region_shapes(region *r, deputy_call *call)
{
    return compiled_shapes(r->standby, call, NO_LIMIT);
}

/* What one call holds. */
typedef struct visit {
    shape_state *state;
    service *service;
    bool collects;
    bool insists;    /* Its inputs become the first sample. */
    bool is_settled; /* No job is changing its plan. */
    outcome outcome;
} visit;

/* A job needs a sample, so the first is copied before there is one. Called with the lock. */
static void begin_planning(shape_state *state, const deputy_call *call)
{
    session *s = state->region->session;
    state->is_awaited = s->options->planning != PLANNING_BACKGROUND;
    pthread_mutex_unlock(&s->lock);
    sample_set_offer(&state->samples, call->inputs, state->region->graph->view.input_count);
    pthread_mutex_lock(&s->lock);
    job_request(state, JOB_FIND_PLAN);
}

static deputy_status arrive(region *r, const deputy_call *call, visit *v)
{
    session *s = r->session;
    hash key = shapes_key(r, call->inputs);
    shape_state *evicted = NULL;
    deputy_status status = DEPUTY_OK;
    pthread_mutex_lock(&s->lock);
    service *spent = r->spent;
    r->spent = NULL;
    shape_state *state = v->state = shape_state_for(r, key, &evicted);
    if (state) {
        bool is_new = state->last_call == 0;
        state->users++;
        state->last_call = r->calls;
        state->last_used = clock_now();
        v->insists = state->wants_new_sample;
        state->wants_new_sample = false;
        if (is_new)
            begin_planning(state, call);
        if (state->is_evicted)
            job_request(state, JOB_RELOAD);
        state->is_evicted = false;
        if (state->is_awaited || s->options->isolation == ISOLATION_NONE)
            job_await(state);
        v->service =
            state->is_suspended || s->options->policy == POLICY_CPU ? NULL : state->service;
        v->collects = state->is_collecting;
        v->is_settled = !state->job && !state->is_working;
        if (v->service)
            v->service->users++;
        if (state->error != DEPUTY_OK)
            status = fail(state->error, "strict: %s", state->problem);
    }
    pthread_mutex_unlock(&s->lock);
    services_destroy(spent);
    shape_state_destroy(evicted);
    return status;
}

/* Once there are enough real inputs, they settle what synthetic ones could not. */
static void use_samples(shape_state *state, bool probation_ended)
{
    tuned_plan *tuned = state->tuned;
    if (!tuned || state->job || state->is_working)
        return;
    if (tuned->marginal && !state->has_judged_again &&
        state->samples.real_count >= ENOUGH_SAMPLES &&
        state->region->session->options->planning != PLANNING_OFF) {
        state->has_judged_again = true;
        job_request(state, JOB_PLAN_AGAIN);
    } else if (probation_ended && !tuned->marginal) {
        state->is_collecting = false;
        trim_samples(state);
    }
}

static void depart(region *r, const deputy_call *call, visit *v)
{
    session *s = r->session;
    shape_state *state = v->state;
    const outcome *what = &v->outcome;
    uint32_t input_count = r->graph->view.input_count;
    if (v->insists || what->trouble == TROUBLE_FAILED || what->trouble == TROUBLE_WRONG)
        sample_set_insist(&state->samples, call->inputs, input_count);
    else if (v->collects)
        sample_set_offer(&state->samples, call->inputs, input_count);

    pthread_mutex_lock(&s->lock);
    bool is_current = v->service && v->service == state->service && !state->is_suspended;
    if (is_current && what->trouble != NO_TROUBLE)
        recover(state, what);
    else if (v->collects)
        use_samples(state, what->probation_ended);
    if (is_current && what->probation_ended && !state->is_suspended && !state->tuned->steered)
        state->is_distrusted = false;
    if (is_current && (what->needs_watching || what->probation_ended)) {
        v->service->needs_watching = true;
        watch_wake(s);
    }
    if (v->service && --v->service->users == 0 && v->service != state->service)
        pthread_cond_broadcast(&s->changed);
    /* Probation is the end of tuning, so whoever waits for the one waits for the other. */
    if (is_current && v->collects && s->options->planning == PLANNING_WAIT &&
        (what->trouble == TROUBLE_WRONG || what->trouble == TROUBLE_DOUBTFUL))
        job_await(state);
    state->users--;
    pthread_mutex_unlock(&s->lock);
}

static deputy_status answer(region *r, deputy_call *call, visit *v)
{
    call_activity += CALL_BEGINS;
    deputy_status status = v->service
                               ? executor_run(v->service->executor, r->standby, call, &v->outcome)
                               : compiled_run(r->standby, call, NO_LIMIT, NULL);
    call_activity -= CALL_ENDS;
    return status;
}

deputy_status region_answer(region *r, deputy_call *call, arm_tally *out)
{
    session *s = r->session;
    if (!s->options_are_greeted)
        session_greet_options(s);
    visit v = {.is_settled = true};
    deputy_status status = needs_no_plan(s->options) ? DEPUTY_OK : arrive(r, call, &v);
    int64_t start = out ? clock_now() : 0;
    if (status == DEPUTY_OK)
        status = answer(r, call, &v);
    if (out) {
        bool is_timed = v.is_settled && !v.outcome.compared && !v.outcome.fell_back;
        *out = (arm_tally){1, v.outcome.fell_back, is_timed,
                           is_timed ? (double)(clock_now() - start) : 0,
                           v.outcome.fell_back ? 0 : v.outcome.error};
    }
    if (!v.state)
        return status;
    char cause[MESSAGE_SIZE];
    if (status != DEPUTY_OK)
        text_format(cause, sizeof cause, "%s", status_message());
    depart(r, call, &v);
    return status == DEPUTY_OK ? status : fail(status, "%s", cause);
}

deputy_status region_run(region *r, deputy_call *call)
{
    session *s = r->session;
    if (session_is_inherited(s)) /* Its workers, threads and locks are the parent's. */
        return compiled_run(r->standby, call, NO_LIMIT, NULL);
    int64_t start = journal_is_timing(s->journal) ? clock_now() : 0;
    journal_count(s->journal, COUNTER_RUNS, 1);
    arm taken = s->rollout.arm;
    bool is_counted = s->options->candidate;
    arm_tally counted;
    deputy_status status = region_answer(r, call, is_counted ? &counted : NULL);
    if (start) {
        int64_t end = clock_now();
        journal_latency(s->journal, end - start);
        journal_span(s->journal, &(span){"calls", "call", "call", start, end, 0, false});
    }
    if (status == DEPUTY_OK && is_counted)
        session_count_call(s, r, taken == CANDIDATE, counted);
    if (status == DEPUTY_OK && taken == IN_SHADOW)
        shadow_call(r, call);
    return status;
}

static bool is_in_use(const region *r)
{
    for (const shape_state *state = r->states; state; state = state->next)
        if (state->is_working || state->users)
            return true;
    return false;
}

/* A start without a fault ends a run of starts with one. */
static void forgive_backends(region *r, const shape_state *state)
{
    session *s = r->session;
    if (!state->service || executor_good_calls(state->service->executor) == 0)
        return;
    environment env = session_environment(s, r, NULL);
    for (int b = 1; b < (int)s->spec_count; b++)
        if (!s->backend_states[b].has_faulted &&
            plan_uses_backend(state->tuned->plan, &state->tuned->table, b))
            tuned_plan_forget_faults(&env, state->tuned, b);
}

/* Called with the lock. The caller destroys the states. */
static shape_state *take_states(region *r)
{
    for (shape_state *state = r->states; state; state = state->next)
        state->cancelled = true;
    while (is_in_use(r))
        pthread_cond_wait(&r->session->changed, &r->session->lock);
    shape_state *states = r->states;
    r->states = NULL;
    r->state_count = 0;
    r->calls = 0;
    pthread_cond_broadcast(&r->session->changed);
    return states;
}

deputy_status region_renew(region *r, int threads)
{
    session *s = r->session;
    if (s->options->threads)
        threads = s->options->threads;
    if (!session_is_inherited(s)) {
        pthread_mutex_lock(&s->lock);
        shape_state *states = take_states(r);
        r->threads = threads;
        pthread_mutex_unlock(&s->lock);
        for (shape_state *next; states; states = next) {
            next = states->next;
            shape_state_destroy(states);
        }
        region_close(r->shadow);
        r->shadow = NULL;
    }
    compiled *standby = NULL;
    TRY(backend_compile(s->cpu, &(slice_request){r->graph, 0, threads}, NO_LIMIT, &standby));
    compiled_release(r->standby);
    r->standby = standby;
    return DEPUTY_OK;
}

void region_close(region *r)
{
    if (!r || session_is_inherited(r->session))
        return;
    session *s = r->session;
    pthread_mutex_lock(&s->lock);
    if (--r->references > 0) {
        pthread_mutex_unlock(&s->lock);
        return;
    }
    for (shape_state *state = r->states; state; state = state->next)
        state->cancelled = true;
    while (is_in_use(r))
        pthread_cond_wait(&s->changed, &s->lock);
    if (s->rollout.leader == r)
        s->rollout.leader = NULL;
    r->final_snapshot = region_snapshot(r);
    shape_state *states = r->states;
    r->states = NULL;
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);

    for (shape_state *next; states; states = next) {
        next = states->next;
        forgive_backends(r, states);
        shape_state_destroy(states);
    }
    region_close(r->shadow);
    services_destroy(r->spent);
    compiled_release(r->standby);
    pthread_mutex_lock(&s->lock);
    graph *g = r->graph;
    r->graph = NULL; /* From here on a claim may free the region. */
    pthread_mutex_unlock(&s->lock);
    graph_release(g);
    session_release(s);
}

void region_destroy(region *r)
{
    json_decref(r->final_snapshot);
    free(r->decides_shapes);
    free(r->indexes);
    free(r->sightings);
    free(r);
}
