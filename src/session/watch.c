/* The thread that does what no call should wait for, and what happens by the clock. It sleeps
 * whenever there is neither. */
#include "session/internal.h"

#include "os/system.h"

#include <sys/stat.h>

#define CONFIG_PERIOD (500 * MILLISECOND)
#define METRICS_PERIOD (5 * SECOND)
#define IDLE_BEFORE_RACE (2 * SECOND)

static shape_state *next_to_watch(const session *s)
{
    for (const region *r = s->regions; r; r = r->next)
        for (shape_state *state = r->states; state; state = state->next)
            if (state->service && state->service->needs_watching && !state->is_suspended &&
                !state->cancelled)
                return state;
    return NULL;
}

/* Entered and left with the lock. */
static void watch_state(session *s, shape_state *state)
{
    service *watched = state->service;
    watched->needs_watching = false;
    watched->users++;
    state->users++;
    bool is_isolated = s->options->isolation == ISOLATION_PROCESS;
    pthread_mutex_unlock(&s->lock);

    outcome what = {.trouble = NO_TROUBLE};
    const deputy_buffer *inputs = NULL;
    backend_set backends = session_backends(s, FOR_SPOT_CHECKS);
    if (is_isolated)
        executor_watch(watched->executor, &backends, &what, &inputs);
    backend_set_close(&backends);
    if (inputs)
        sample_set_insist(&state->samples, inputs, state->region->graph->view.input_count);
    bool is_trusted = !executor_is_on_probation(watched->executor);

    pthread_mutex_lock(&s->lock);
    if (watched == state->service && !state->is_suspended) {
        if (what.trouble != NO_TROUBLE)
            recover(state, &what);
        else if (is_trusted && state->tuned->real_samples < ENOUGH_SAMPLES && !state->is_working)
            job_request(state, JOB_STORE);
    }
    watched->users--;
    state->users--;
    pthread_cond_broadcast(&s->changed);
}

/* A plan whose every timing overlapped a call is raced again, once, when the calls pause. */
static int64_t race_provisional_plans(session *s, int64_t now)
{
    int64_t next = NEVER;
    for (const region *r = s->regions; r; r = r->next) {
        for (shape_state *state = r->states; state; state = state->next) {
            if (!state->tuned || !state->tuned->provisional || !state->tuned->is_fresh ||
                state->has_raced_again)
                continue;
            int64_t due = state->last_used + IDLE_BEFORE_RACE;
            state->has_raced_again = due <= now;
            if (state->has_raced_again)
                job_request(state, JOB_PLAN_AGAIN);
            else
                next = due < next ? due : next;
        }
    }
    return next;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* When each chore is next due. */
typedef struct rota {
    int64_t governor, config, metrics;
    hash config_stamp;
} rota;

static void look_at_config(session *s, rota *due)
{
    struct stat about = {0};
    stat(s->options->config, &about);
    const int64_t facts[] = {(int64_t)about.st_ino, about.st_size, about.st_mtim.tv_sec,
                             about.st_mtim.tv_nsec};
    hash stamp = hash_bytes(HASH_START, facts, sizeof facts);
    if (!hash_equal(stamp, due->config_stamp) && session_reread_config(s) != DEPUTY_OK)
        journal_event(s->journal, DEPUTY_LOG_WARNING, "config_rejected", NULL,
                      "the edit is rejected, and the old settings stand: %s", status_message());
    due->config_stamp = stamp;
}

/* Without the lock. */
static void do_chores(session *s, rota *due, int64_t now)
{
    const options *o = s->options;
    if (now >= due->governor)
        due->governor = govern(s);
    if (now >= due->config) {
        due->config = o->config ? now + CONFIG_PERIOD : NEVER;
        if (o->config)
            look_at_config(s, due);
    }
    if (now >= due->metrics) {
        due->metrics = o->metrics ? now + METRICS_PERIOD : NEVER;
        if (o->metrics)
            write_metrics(s);
    }
    if (o->candidate && session_is_equipped(s))
        rollout_review(s);
}

static void *keep_watch(void *argument)
{
    session *s = argument;
    rota due = {0};
    pthread_mutex_lock(&s->lock);
    while (!s->is_ending) {
        due.governor = s->has_news ? 0 : due.governor;
        s->has_news = s->watch_is_wanted = false;
        pthread_mutex_unlock(&s->lock);
        do_chores(s, &due, clock_now());
        pthread_mutex_lock(&s->lock);
        int64_t now = clock_now();
        int64_t next = earlier(lift_restraints(s, now), race_provisional_plans(s, now));
        next = earlier(earlier(next, due.governor), earlier(due.config, due.metrics));
        shape_state *state = next_to_watch(s);
        if (state)
            watch_state(s, state);
        else if (!s->watch_is_wanted && !s->is_ending)
            clock_wait(&s->watch.wake, &s->lock, next);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

void watch_wake(session *s)
{
    s->watch_is_wanted = true;
    if (s->watch.is_started) {
        pthread_cond_signal(&s->watch.wake);
        return;
    }
    if (s->is_ending)
        return;
    s->watch.is_started =
        system_start_thread(&s->watch.thread, "deputy-watch", keep_watch, s) == DEPUTY_OK;
    if (!s->watch.is_started)
        journal_event(s->journal, DEPUTY_LOG_WARNING, "spot_check", NULL,
                      "there are no spot checks for now: %s", status_message());
}

void watch_stop(session *s)
{
    pthread_mutex_lock(&s->lock);
    s->is_ending = true;
    pthread_cond_signal(&s->watch.wake);
    pthread_mutex_unlock(&s->lock);
    if (s->watch.is_started)
        pthread_join(s->watch.thread, NULL);
}
