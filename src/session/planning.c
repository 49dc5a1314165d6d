/* A job: find a state's plan, load it, and swap it in between calls. */
#include "session/internal.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define MOST_RETRIES 6

static void show_progress(void *user, const char *text)
{
    session *s = user;
    pthread_mutex_lock(&s->lock);
    text_format(s->progress, sizeof s->progress, "%s", text);
    pthread_mutex_unlock(&s->lock);
}

static deputy_status find_plan(shape_state *state, const environment *env,
                               tune_mode purpose_of_tuning, tuned_plan **out)
{
    region *r = state->region;
    session *s = r->session;
    tuning_request request = {
        .mode = purpose_of_tuning,
        .region = r->graph,
        .samples = &state->samples,
        .takes_model_inputs = r->takes_model_inputs,
        .backends = &s->tuning_backends,
        .memo = &state->memo,
        .activity = &call_activity,
        .progress = show_progress,
        .user = s,
    };
    double work = 0;
    pthread_mutex_lock(&s->lock);
    for (const region *other = s->regions; other; other = other->next)
        work += other->references || other == r ? other->work : 0;
    request.share = r->work / work;
    request.steering = steering_of(s);
    request.passes_over_bundle = s->options->planning != PLANNING_OFF && session_has_new_aims(s);
    size_t group_count = state->avoided && state->tuned ? state->tuned->grouping->count : 0;
    if (group_count && (request.steering.avoided = malloc(group_count)))
        memcpy(request.steering.avoided, state->avoided, group_count);
    pthread_mutex_unlock(&s->lock);
    deputy_status status = tuner_run(env, &request, out);
    free(request.steering.avoided);
    if (status == DEPUTY_OK)
        session_note_backends(s, &(*out)->table);
    return status;
}

static deputy_status load(session *s, const environment *env, tuned_plan *tuned, bool distrusted,
                          service **out, fault *out_fault)
{
    if (plan_is_standby(tuned->plan) || !plan_can_run(tuned->plan, &tuned->table))
        return DEPUTY_OK;
    show_progress(s, "loading the plan");
    const deputy_graph *view = &tuned->grouping->graph->view;
    backend_set backends = session_backends(s, FOR_SERVING);
    executor_request request = {
        .runner = {tuned->grouping, &tuned->table, tuned->plan, &backends, view->outputs,
                   view->output_count, tuned->blobs},
        .budgets = tuned->budgets,
        .standby_ns = tuned->standby_ns,
        .real_samples = distrusted ? 0 : tuned->real_samples,
    };
    service *made = calloc(1, sizeof *made);
    deputy_status status =
        made ? executor_create(env, &request, &made->executor, out_fault) : fail_memory();
    backend_set_close(&backends);
    if (status != DEPUTY_OK) {
        free(made);
        return status;
    }
    if (env->slice_store) {
        bundle_destroy(tuned->blobs);
        tuned->blobs = NULL;
    }
    *out = made;
    return DEPUTY_OK;
}

/* Puts the plan and its service in place of the old ones, which go once their calls have ended.
 * Entered and left with the lock. */
static void swap_in(shape_state *state, tuned_plan *tuned, service *loaded)
{
    session *s = state->region->session;
    tuned_plan *old_plan = state->tuned == tuned ? NULL : state->tuned;
    service *old = state->service;
    state->tuned = tuned;
    state->service = loaded;
    while (old && old->users)
        pthread_cond_wait(&s->changed, &s->lock);
    pthread_mutex_unlock(&s->lock);
    if (old)
        executor_release_remote(old->executor);
    tuned_plan_destroy(old_plan);
    pthread_mutex_lock(&s->lock);
    if (old) {
        old->next = state->region->spent;
        state->region->spent = old;
    }
}

static void settle(shape_state *state, bool is_new_plan)
{
    session *s = state->region->session;
    const tuned_plan *tuned = state->tuned;
    bool on_probation = state->service && executor_is_on_probation(state->service->executor);
    state->is_collecting = on_probation || tuned->marginal;
    if (!state->is_collecting && !state->job)
        trim_samples(state);
    if (is_new_plan && tuned->cures) {
        memset(state->failures, 0, sizeof state->failures);
        memset(state->wrong_answers, 0, sizeof state->wrong_answers);
    }
    for (int b = 1; is_new_plan && b < (int)tuned->table.backend_count; b++)
        if (tuned->to_retry & 1U << b && !s->backend_states[b].restraint.dropped)
            drop_backend(s, b);
    if (state->service)
        state->service->needs_watching = true;
    s->has_news |= is_new_plan;
    watch_wake(s);
}

static void give_up(shape_state *state, deputy_status status, const char *cause)
{
    session *s = state->region->session;
    text_format(state->problem, sizeof state->problem, "%s", cause);
    journal_event(s->journal, status == DEPUTY_UNSUPPORTED ? DEPUTY_LOG_INFO : DEPUTY_LOG_WARNING,
                  "no_plan", NULL, "cpu answers: %s", cause);
    if (s->options->strict && status != DEPUTY_UNSUPPORTED && !state->tuned)
        state->error = status;
    state->is_collecting = false;
    if (status != DEPUTY_UNSUPPORTED && status != DEPUTY_NOT_FOUND &&
        state->retries < MOST_RETRIES) {
        state->wants_new_sample = true;
        state->retry_at = clock_now() + pause_after(state->retries++);
        watch_wake(s);
    }
}

/* Whether the plan answers to a fault, to heat or to the battery, rather than to the options. */
static bool is_reaction(const shape_state *state)
{
    const session *s = state->region->session;
    return state->tuned->steered || state->is_distrusted ||
           steering_of(s).policy != s->options->policy;
}

static void announce(shape_state *state, bool is_first)
{
    session *s = state->region->session;
    const tuned_plan *tuned = state->tuned;
    uint32_t elsewhere = 0;
    for (uint32_t g = 0; g < tuned->plan->group_count; g++)
        elsewhere += tuned->plan->target[g] != CPU;
    journal_event(s->journal, DEPUTY_LOG_INFO, is_first ? "planned" : "replanned", NULL,
                  "%u of %u groups leave cpu, in a plan of %u slice%s (%s)", elsewhere,
                  tuned->plan->group_count, tuned->plan->slice_count,
                  tuned->plan->slice_count == 1 ? "" : "s", tuned->origin);
    deputy_status status = tuned_plan_announce(tuned, s->journal);
    if (status == DEPUTY_OK && has_limits(s->options)) {
        status = session_check_limits(s);
        if (status == DEPUTY_LIMIT_MISSED)
            journal_event(s->journal, DEPUTY_LOG_WARNING, "limit_missed", NULL, "%s",
                          status_message());
    }
    if (!s->options->strict)
        return;
    pthread_mutex_lock(&s->lock);
    /* What happens in the field must not stop the application, even a strict one. */
    if (is_first || state->error != DEPUTY_OK || !is_reaction(state)) {
        state->error = status;
        text_format(state->problem, sizeof state->problem, "%s", status ? status_message() : "");
    }
    pthread_mutex_unlock(&s->lock);
}

/* What calls have found out is written down here, since they must not wait for a disk. */
static void note_faults(shape_state *state, const environment *env)
{
    session *s = state->region->session;
    for (int b = 1; state->tuned && b < (int)s->spec_count; b++) {
        pthread_mutex_lock(&s->lock);
        bool is_news = s->backend_states[b].has_faulted && !s->backend_states[b].fault_is_noted;
        s->backend_states[b].fault_is_noted |= is_news;
        pthread_mutex_unlock(&s->lock);
        if (is_news)
            tuned_plan_note_fault(env, state->tuned, b);
    }
}

void do_job(shape_state *state, job wanted)
{
    session *s = state->region->session;
    pthread_mutex_lock(&s->lock);
    unsigned suspensions = state->suspensions;
    bool distrusted = state->is_distrusted;
    bool is_first = !state->tuned;
    pthread_mutex_unlock(&s->lock);

    deputy_status status = session_equip(s);
    if (status == DEPUTY_OK)
        rollout_recall(s);
    environment env = session_environment(s, state->region, &state->cancelled);
    note_faults(state, &env);
    tuned_plan *tuned = state->tuned;
    if (wanted == JOB_STORE && tuned) { /* Its probation has ended. */
        pthread_mutex_lock(&s->lock);
        tuned->real_samples = ENOUGH_SAMPLES;
        pthread_mutex_unlock(&s->lock);
        tuned_plan_store(&env, tuned, &state->memo);
        return;
    }
    bool is_new_plan = wanted != JOB_RELOAD || !tuned;
    if (status == DEPUTY_OK && is_new_plan)
        status = find_plan(state, &env, wanted == JOB_PLAN_AGAIN ? PLAN_AGAIN : FIND_PLAN, &tuned);
    bool has_plan = status == DEPUTY_OK;
    service *loaded = NULL;
    fault m = {NO_SLICE, "error"};
    if (has_plan)
        status = load(s, &env, tuned, distrusted, &loaded, &m);
    char cause[MESSAGE_SIZE];
    text_format(cause, sizeof cause, "%s", status_message());

    pthread_mutex_lock(&s->lock);
    if (has_plan) {
        state->is_suspended &= state->suspensions != suspensions;
        state->problem[0] = '\0';
        swap_in(state, tuned, loaded);
        settle(state, is_new_plan);
    }
    if (status != DEPUTY_OK && !state->cancelled && m.slice != NO_SLICE) {
        journal_event(s->journal, DEPUTY_LOG_WARNING, m.kind,
                      tuned->table.targets[tuned->plan->slices[m.slice].target].name,
                      "the plan did not load, so cpu answers: %s", cause);
        recover(state, &(outcome){.trouble = TROUBLE_FAILED, .slice = m.slice, .status = status});
    } else if (status != DEPUTY_OK && !state->cancelled) {
        give_up(state, status, cause);
    }
    pthread_mutex_unlock(&s->lock);
    if (has_plan && is_new_plan)
        announce(state, is_first);
}

/* ---- Work that the application asks for ---- */

static shape_state *state_for_declared_shapes(region *r)
{
    const deputy_graph *view = &r->graph->view;
    deputy_buffer *inputs = calloc(view->input_count + 1, sizeof *inputs);
    for (uint32_t i = 0; inputs && i < view->input_count; i++) {
        const deputy_tensor *tensor = &view->tensors[view->inputs[i]];
        inputs[i].shape = tensor->shape;
        inputs[i].shape.rank = tensor->shape.rank < 0 ? 0 : tensor->shape.rank;
        for (int32_t d = 0; d < tensor->shape.rank; d++)
            inputs[i].shape.dims[d] = tensor->shape.dims[d] < 0 ? 1 : tensor->shape.dims[d];
        inputs[i].bytes = shape_bytes(tensor->type, &inputs[i].shape);
    }
    sample *zeros = inputs ? sample_create(inputs, view->input_count) : NULL;
    shape_state *state = zeros ? shape_state_create(r, shapes_key(r, zeros->buffers)) : NULL;
    if (state)
        sample_set_offer(&state->samples, zeros->buffers, zeros->count);
    sample_release(zeros);
    free(inputs);
    return state;
}

/* Entered and left with the lock, and with work_lock. */
static deputy_status inspect_region(region *r)
{
    session *s = r->session;
    shape_state *state = r->states ? r->states : state_for_declared_shapes(r);
    if (!state)
        return fail_memory();
    if (state->tuned)
        return DEPUTY_OK;
    state->users++;
    pthread_mutex_unlock(&s->lock);
    environment env = session_environment(s, r, &state->cancelled);
    tuned_plan *tuned = NULL;
    deputy_status status = find_plan(state, &env, INSPECT, &tuned);
    pthread_mutex_lock(&s->lock);
    state->tuned = tuned;
    state->users--;
    pthread_cond_broadcast(&s->changed);
    return status == DEPUTY_UNSUPPORTED ? DEPUTY_OK : status;
}

deputy_status session_inspect(session *s)
{
    if (session_is_inherited(s))
        return fail(DEPUTY_UNSUPPORTED, "a forked child cannot use its parent's backends");
    pthread_mutex_lock(&s->work_lock);
    deputy_status status = session_equip(s);
    pthread_mutex_lock(&s->lock);
    for (region *r = s->regions; r && status == DEPUTY_OK; r = r->next)
        if (r->references)
            status = inspect_region(r);
    s->progress[0] = '\0';
    pthread_mutex_unlock(&s->lock);
    backend_set_close(&s->tuning_backends);
    pthread_mutex_unlock(&s->work_lock);
    return status;
}
