/* The plans that are loaded: what they hold, freeing the idle ones, and saving them as a bundle. */
#include "session/internal.h"

#include <stdlib.h>

static size_t service_bytes(const shape_state *state, backend **workers)
{
    runner *r = executor_runner(state->service->executor);
    size_t bytes = r->bytes;
    for (uint32_t i = 0; i < r->step_count; i++) {
        const step *st = &r->steps[i];
        if (backend_is_isolated(st->slice.backend))
            workers[st->target->backend] = st->slice.backend;
        else
            bytes += (size_t)fmax(state->tuned->plan->slices[i].figures.memory_bytes, 0);
    }
    return bytes;
}

static bool is_new_to(memory_tally *tally, const backend *worker)
{
    for (size_t i = 0; i < tally->worker_count; i++)
        if (tally->workers[i] == worker)
            return false;
    if (tally->worker_count < COUNT_OF(tally->workers))
        tally->workers[tally->worker_count++] = worker;
    return true;
}

void session_tally_memory(session *s, memory_tally *tally)
{
    if (session_is_inherited(s))
        return;
    backend *workers[MAX_BACKENDS] = {0};
    size_t bytes = 0;
    pthread_mutex_lock(&s->lock);
    for (const region *r = s->regions; r; r = r->next)
        for (const shape_state *state = r->states; state; state = state->next)
            bytes += state->service ? service_bytes(state, workers) : 0;
    for (int b = 0; b < MAX_BACKENDS; b++)
        bytes += workers[b] && is_new_to(tally, workers[b]) ? backend_memory_bytes(workers[b]) : 0;
    pthread_mutex_unlock(&s->lock);
    tally->bytes += bytes;
}

size_t session_memory_bytes(session *s)
{
    memory_tally tally = {0};
    session_tally_memory(s, &tally);
    return tally.bytes;
}

void session_evict_idle(session *s, int64_t idle_ns)
{
    if (session_is_inherited(s))
        return;
    service *evicted = NULL;
    int64_t now = clock_now();
    pthread_mutex_lock(&s->lock);
    for (const region *r = s->regions; r; r = r->next) {
        for (shape_state *state = r->states; state; state = state->next) {
            if (!state->service || state->users || state->job || state->is_working ||
                now - state->last_used < idle_ns)
                continue;
            state->service->next = evicted;
            evicted = state->service;
            state->service = NULL;
            state->is_evicted = true;
        }
    }
    pthread_mutex_unlock(&s->lock);
    if (evicted)
        journal_event(s->journal, DEPUTY_LOG_INFO, "evicted", NULL,
                      "an idle plan was unloaded to save memory; its next call loads it again");
    services_destroy(evicted);
}

/* No job runs meanwhile, so the state's plan and service stay as they are. */
static deputy_status bundle_state(session *s, const shape_state *state, bundle *b)
{
    if (state->tuned->steered || state->is_evicted)
        return fail(DEPUTY_BUSY,
                    "the plan in use is only a stopgap; save it once it has recovered");
    if (!plan_can_run(state->tuned->plan, &state->tuned->table))
        return fail(DEPUTY_UNSUPPORTED, "the plan is an estimate, and cannot be loaded anywhere");
    const char *name = s->options->model_name;
    TRY(tuned_plan_bundle(state->tuned, name ? name : s->fingerprint, b));
    environment env = session_environment(s, state->region, NULL);
    runner *r = state->service ? executor_runner(state->service->executor) : NULL;
    for (uint32_t i = 0; r && i < r->step_count; i++)
        if (r->steps[i].target->backend != CPU)
            TRY(slice_save(&env, r->steps[i].target, r->steps[i].graph, &r->steps[i].slice,
                           state->tuned->blobs, b));
    return DEPUTY_OK;
}

deputy_status session_save_bundle(session *s, const char *path)
{
    if (session_is_inherited(s))
        return fail(DEPUTY_UNSUPPORTED, "a forked child cannot use its parent's backends");
    bundle *b = NULL;
    TRY(bundle_create(&b));
    pthread_mutex_lock(&s->work_lock);
    size_t count = 0;
    shape_state **states = hold_states(s, &count);
    deputy_status status = states ? DEPUTY_OK : fail_memory();
    for (size_t i = 0; i < count && status == DEPUTY_OK; i++)
        if (states[i]->tuned)
            status = bundle_state(s, states[i], b);
    release_states(s, states, count);
    pthread_mutex_unlock(&s->work_lock);
    if (status == DEPUTY_OK && !bundle_label(b, ENTRY_PLAN))
        status =
            fail(DEPUTY_NOT_FOUND, "there is no plan to save: run the model, and wait for tuning");
    if (status == DEPUTY_OK)
        status = bundle_write(b, path);
    bundle_destroy(b);
    return status;
}
