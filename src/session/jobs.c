#include "session/jobs.h"

#include "session/bucket_review.h"
#include "session/bundling.h"
#include "session/planning.h"
#include "session/reporting.h"
#include "session/resources.h"
#include "session/rollouts.h"
#include "session/settings.h"
#include "session/tuner_queue.h"
#include "session/verdicts.h"

/* A model's regions are called one after another, so the tuner's workers wait for the next. */
#define LINGER SECOND
#define CANCEL_PERIOD (10 * MILLISECOND)

static bool can_begin(const slot_record *record)
{
    return record->slot.next && !record->slot.running;
}

/* Quick jobs come first, and then those that could save the most time. */
static slot_record *next_job_locked(const slot_table *t)
{
    slot_record *chosen = NULL;
    for (slot_record *r = NULL; (r = slot_table_next_locked(t, r));)
        if (can_begin(r) &&
            (!chosen || r->slot.next < chosen->slot.next ||
             (r->slot.next == chosen->slot.next && r->called_ns > chosen->called_ns)))
            chosen = r;
    return chosen;
}

static void postpone_what_is_unpaid_locked(slot_table *t)
{
    for (slot_record *r = NULL;
         !slot_table_can_pay_locked(t) && (r = slot_table_next_locked(t, r));)
        if (r->is_extra && !r->tuned)
            slot_table_step_locked(t, r, SLOT_POSTPONE);
}

static bool has_jobs_left_locked(const slot_table *t)
{
    for (const slot_record *r = NULL; (r = slot_table_next_locked(t, r));)
        if (r->slot.next)
            return true;
    return false;
}

static deputy_status open_resources(const session_parts *s)
{
    return resources_open(s->resources, settings_initial(s->settings));
}

static void close_workers(jobs *j)
{
    slot_table *t = j->session->table;
    tuner_queue_close_idle_workers();
    slot_table_lock(t);
    t->tuner_has_workers = false;
    pthread_cond_broadcast(&t->changed);
    slot_table_unlock(t);
}

/* Begins the job of `record`, or the most urgent job if that is NULL. It gives the record, or NULL
 * if there is no job to begin. */
static slot_record *begin_locked(slot_table *t, slot_record *record)
{
    record = !record ? next_job_locked(t) : can_begin(record) ? record : NULL;
    if (record) {
        slot_table_step_locked(t, record, SLOT_JOB_BEGAN);
        t->tuner_has_workers = true;
    }
    return record;
}

/* The last job also closes the workers and writes the files before it ends, so that whoever waited
 * for it finds the memory freed and the report on disk. */
static void carry_out(jobs *j, slot_record *record)
{
    const session_parts *s = j->session;
    pthread_mutex_lock(&j->lock);
    deputy_status status = open_resources(j->session);
    if (status == DEPUTY_OK) {
        rollouts_recall(s, &j->recalled_candidate);
        planning_do_job(s, record, record->slot.running);
        verdicts_update(s->verdicts, s);
    } else {
        planning_fail_job(s, record, status);
    }
    pthread_mutex_unlock(&j->lock);

    slot_table_lock(s->table);
    s->table->progress[0] = '\0';
    postpone_what_is_unpaid_locked(s->table);
    bool is_last = !has_jobs_left_locked(s->table);
    bool lingers = slot_table_expects_jobs_locked(s->table);
    slot_table_unlock(s->table);
    if (is_last && !lingers)
        close_workers(j);
    if (is_last && !record->cancelled)
        reporting_write_files(s);
    slot_table_lock(s->table);
    slot_table_step_locked(s->table, record, SLOT_JOB_ENDED);
    slot_table_unlock(s->table);
}

/* It says whether any plan was due. The plan is held only under the jobs' lock, since a job that
 * has that lock may be waiting for the plan's users to leave. */
static bool review_next_buckets(jobs *j)
{
    slot_table *t = j->session->table;
    pthread_mutex_lock(&j->lock);
    slot_table_lock(t);
    held_slot held = bucket_review_hold_next_locked(t);
    slot_table_unlock(t);
    if (held.record) {
        bucket_review_plan(j->session, held);
        slot_table_lock(t);
        held.loaded->buckets_are_due = false;
        pthread_cond_broadcast(&t->changed);
        slot_table_let_go_locked(t, held.record, held.loaded);
        slot_table_unlock(t);
    }
    pthread_mutex_unlock(&j->lock);
    return held.record != NULL;
}

static int64_t take_step(void *user)
{
    jobs *j = user;
    slot_table *t = j->session->table;
    if (atomic_exchange(&j->verdict_is_due, false)) {
        pthread_mutex_lock(&j->lock);
        verdicts_update(j->session->verdicts, j->session);
        pthread_mutex_unlock(&j->lock);
    }
    if (review_next_buckets(j))
        return clock_now();
    slot_table_lock(t);
    postpone_what_is_unpaid_locked(t);
    slot_record *record = begin_locked(t, NULL);
    bool has_workers = t->tuner_has_workers;
    bool lingers = slot_table_expects_jobs_locked(t);
    slot_table_unlock(t);
    if (record) {
        carry_out(j, record);
        return j->idle_since = clock_now();
    }
    if (has_workers && lingers && clock_now() < j->idle_since + LINGER)
        return j->idle_since + LINGER;
    if (has_workers)
        close_workers(j);
    return NEVER;
}

void jobs_init(jobs *j, const session_parts *s)
{
    j->session = s;
    helper_thread_init(&j->thread, "deputy-plans", take_step, j);
    pthread_mutex_init(&j->lock, NULL);
}

void jobs_stop(jobs *j)
{
    helper_thread_stop(&j->thread);
    tuner_queue_close_idle_workers();
}

void jobs_destroy(jobs *j)
{
    helper_thread_destroy(&j->thread);
    pthread_mutex_destroy(&j->lock);
}

static bool is_busy_locked(const slot_table *t, const slot_record *only)
{
    if (only)
        return slot_has_job(&only->slot);
    for (const slot_record *r = NULL; (r = slot_table_next_locked(t, r));)
        if (slot_has_job(&r->slot) || (slot_plan_answers(&r->slot) && r->loaded->buckets_are_due))
            return true;
    return t->tuner_has_workers && t->tuner->has_started;
}

/* Waits for one slot, or for all if `only` is NULL. It gives false if the deadline came first. */
static bool wait_for(jobs *j, slot_record *only, int64_t deadline)
{
    slot_table *t = j->session->table;
    for (;;) {
        slot_record *mine = NULL;
        slot_table_lock(t);
        bool helps = t->options->isolation == ISOLATION_NONE;
        while (!mine && is_busy_locked(t, only) && clock_now() < deadline)
            if (!helps || !(mine = begin_locked(t, only)))
                slot_table_wait_locked(t, deadline);
        bool is_busy = is_busy_locked(t, only);
        slot_table_unlock(t);
        if (!mine)
            return !is_busy;
        carry_out(j, mine);
    }
}

void jobs_await(jobs *j, slot_record *record, const deputy_call *call)
{
    while (!wait_for(j, record, call->cancelled ? clock_now() + CANCEL_PERIOD : NEVER))
        if (call->cancelled && *call->cancelled)
            return;
}

void jobs_review_buckets(jobs *j, planning mode)
{
    if (mode == PLANNING_WAIT)
        while (review_next_buckets(j))
            continue;
    else if (helper_thread_wake(&j->thread) != DEPUTY_OK)
        journal_event(j->session->journal, DEPUTY_LOG_WARNING, "bucket", NULL,
                      "no bucket is added for now: %s", status_message());
}

void jobs_review_verdict(jobs *j)
{
    if (!j->thread.has_started || !j->session->verdicts->may_store)
        return;
    j->verdict_is_due = true;
    if (helper_thread_wake(&j->thread) != DEPUTY_OK)
        j->verdict_is_due = false;
}

static void count_waiter(slot_table *t, int change)
{
    slot_table_lock(t);
    t->waiters += change;
    slot_table_unlock(t);
}

deputy_status jobs_wait(jobs *j, int64_t deadline)
{
    int waiters = deadline > clock_now(); /* One who only asks is no waiter. */
    count_waiter(j->session->table, waiters);
    /* Workers do not linger while someone waits. */
    deputy_status status = j->thread.has_started ? helper_thread_wake(&j->thread) : DEPUTY_OK;
    if (status == DEPUTY_OK && !wait_for(j, NULL, deadline))
        status = fail(DEPUTY_TIMEOUT, "tuning has not finished");
    count_waiter(j->session->table, -waiters);
    return status;
}

deputy_status jobs_inspect(jobs *j)
{
    pthread_mutex_lock(&j->lock);
    deputy_status status = open_resources(j->session);
    if (status == DEPUTY_OK)
        status = planning_inspect(j->session);
    tuner_queue_close_idle_workers();
    pthread_mutex_unlock(&j->lock);
    return status;
}

deputy_status jobs_save_bundle(jobs *j, const char *path)
{
    pthread_mutex_lock(&j->lock);
    deputy_status status = bundling_save(j->session, path);
    pthread_mutex_unlock(&j->lock);
    return status;
}
