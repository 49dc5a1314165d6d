/* Who does a state's job, and who waits for it. planning.c has what a job is. */
#include "session/internal.h"

#include "base/text.h"
#include "os/system.h"

/* A model's regions are called one after another, so the tuner's workers wait for the next. */
#define LINGER SECOND

static bool has_job(const shape_state *state)
{
    return state->job && !state->cancelled;
}

static shape_state *next_job(const session *s)
{
    shape_state *chosen = NULL;
    for (region *r = s->regions; r; r = r->next)
        for (shape_state *state = r->states; state; state = state->next)
            if (has_job(state) && !state->is_working &&
                (!chosen || state->job < chosen->job ||
                 (state->job == chosen->job && r->work > chosen->region->work)))
                chosen = state;
    return chosen;
}

static bool expects_more_jobs(const session *s)
{
    for (const region *r = s->regions; r; r = r->next)
        if (r->references && !r->calls)
            return s->waiters == 0;
    return false;
}

/* The rest of this file's static functions are entered and left with the lock. */

static void close_tuning_workers(session *s)
{
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_lock(&s->work_lock);
    backend_set_close(&s->tuning_backends);
    pthread_mutex_unlock(&s->work_lock);
    pthread_mutex_lock(&s->lock);
    s->has_workers_for_tuning = false;
    pthread_cond_broadcast(&s->changed);
}

static void carry_out(session *s, shape_state *state)
{
    job wanted = state->job;
    state->job = NO_JOB;
    state->is_working = true;
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_lock(&s->work_lock);
    do_job(state, wanted);
    pthread_mutex_unlock(&s->work_lock);
    pthread_mutex_lock(&s->lock);
    s->has_workers_for_tuning = true;
    s->progress[0] = '\0';
    if (!next_job(s) && (!expects_more_jobs(s) || !s->jobs.is_started))
        close_tuning_workers(s);
    state->is_working = false;
    state->is_awaited &= has_job(state);
    pthread_cond_broadcast(&s->changed);
    if (!next_job(s) && !state->cancelled) {
        s->is_writing = true;
        pthread_mutex_unlock(&s->lock);
        session_write_files(s);
        pthread_mutex_lock(&s->lock);
        s->is_writing = false;
        pthread_cond_broadcast(&s->changed);
    }
}

static void *do_jobs(void *argument)
{
    session *s = argument;
    pthread_mutex_lock(&s->lock);
    while (!s->is_ending) {
        shape_state *state = next_job(s);
        if (state)
            carry_out(s, state);
        else if (!s->has_workers_for_tuning)
            clock_wait(&s->jobs.wake, &s->lock, NEVER);
        else if (!expects_more_jobs(s) ||
                 !clock_wait(&s->jobs.wake, &s->lock, clock_now() + LINGER))
            close_tuning_workers(s);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

void job_request(shape_state *state, job wanted)
{
    session *s = state->region->session;
    state->job = wanted > state->job ? wanted : state->job;
    if (s->options->isolation == ISOLATION_NONE)
        return;
    if (!s->jobs.is_started)
        s->jobs.is_started =
            system_start_thread(&s->jobs.thread, "deputy-tuner", do_jobs, s) == DEPUTY_OK;
    if (s->jobs.is_started) {
        pthread_cond_signal(&s->jobs.wake);
        return;
    }
    state->job = NO_JOB;
    state->is_awaited = false;
    pthread_cond_broadcast(&s->changed);
    text_format(state->problem, sizeof state->problem, "%s", status_message());
    journal_event(s->journal, DEPUTY_LOG_WARNING, "no_plan", NULL, "cpu answers: %s",
                  state->problem);
}

void job_suspend(shape_state *state)
{
    state->is_suspended = true;
    state->suspensions++;
}

void job_await(shape_state *state)
{
    session *s = state->region->session;
    while (has_job(state) || state->is_working || state->is_awaited) {
        if (has_job(state) && !state->is_working && !s->jobs.is_started)
            carry_out(s, state);
        else
            pthread_cond_wait(&s->changed, &s->lock);
    }
    while (s->is_writing) /* So that the report on disk is this plan's. */
        pthread_cond_wait(&s->changed, &s->lock);
}

void jobs_stop(session *s)
{
    pthread_mutex_lock(&s->lock);
    s->is_ending = true;
    pthread_cond_signal(&s->jobs.wake);
    pthread_mutex_unlock(&s->lock);
    if (s->jobs.is_started)
        pthread_join(s->jobs.thread, NULL);
    backend_set_close(&s->tuning_backends);
}

static bool is_busy(const session *s)
{
    for (const region *r = s->regions; r; r = r->next)
        for (const shape_state *state = r->states; state; state = state->next)
            if (has_job(state) || state->is_working)
                return true;
    return (s->has_workers_for_tuning && s->jobs.is_started) || s->is_writing;
}

deputy_status session_wait(session *s, int64_t deadline)
{
    if (session_is_inherited(s))
        return DEPUTY_OK;
    pthread_mutex_lock(&s->lock);
    s->waiters++;
    pthread_cond_signal(&s->jobs.wake);
    for (bool in_time = true; in_time && is_busy(s);) {
        shape_state *state = s->jobs.is_started || clock_now() >= deadline ? NULL : next_job(s);
        if (state)
            carry_out(s, state);
        else
            in_time = clock_wait(&s->changed, &s->lock, deadline);
    }
    bool busy = is_busy(s);
    s->waiters--;
    pthread_mutex_unlock(&s->lock);
    return busy ? fail(DEPUTY_TIMEOUT, "tuning has not finished") : DEPUTY_OK;
}

void session_progress(session *s, char *out, size_t size)
{
    text_format(out, size, "%s", "");
    if (session_is_inherited(s))
        return;
    pthread_mutex_lock(&s->lock);
    text_format(out, size, "%s", s->progress);
    pthread_mutex_unlock(&s->lock);
}
