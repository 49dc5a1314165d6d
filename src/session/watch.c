#include "session/watch.h"

#include "os/stamp.h"
#include "session/activity.h"
#include "session/recovery.h"
#include "session/reporting.h"
#include "session/resources.h"
#include "session/rollouts.h"

#include <string.h>

#define CONFIG_PERIOD (500 * MILLISECOND)
#define METRICS_PERIOD (5 * SECOND)
#define IDLE_BEFORE_RACE (2 * SECOND)

static void look_at_config(watch *w, const char *path)
{
    const session_parts *s = w->session;
    hash stamp = stamp_file(HASH_START, path);
    if (hash_equal(stamp, w->config_stamp))
        return;
    w->config_stamp = stamp;
    if (settings_reread_config(s->settings, s->journal) == DEPUTY_OK)
        recovery_follow_settings(s->table, s->settings);
    else
        journal_event(s->journal, DEPUTY_LOG_WARNING, "config_rejected", NULL,
                      "the edit is rejected, and the old settings stand: %s", status_message());
}

static int64_t read_sensors(watch *w, const options *o)
{
    if (!w->sensing && resources_backend_count(w->session->resources))
        w->sensing = sensing_create(w->session);
    return w->sensing ? sensing_take_turn(w->sensing, o) : NEVER;
}

/* Gives the time at which the next of them is due. */
static int64_t do_chores(watch *w, const options *o)
{
    const session_parts *s = w->session;
    int64_t now = clock_now();
    if (atomic_exchange(&s->table->has_news, false) || now >= w->due.sensors)
        w->due.sensors = read_sensors(w, o);
    if (now >= w->due.config) {
        w->due.config = o->config ? now + CONFIG_PERIOD : NEVER;
        if (o->config)
            look_at_config(w, o->config);
    }
    if (now >= w->due.metrics) {
        w->due.metrics = o->metrics ? now + METRICS_PERIOD : NEVER;
        if (o->metrics)
            reporting_write_metrics(s);
    }
    if (o->candidate && resources_open(s->resources, settings_initial(s->settings)) == DEPUTY_OK) {
        rollouts_recall(s, &w->recalled_candidate);
        rollouts_review(s, w->shadow);
    }
    return clock_earlier(w->due.sensors, clock_earlier(w->due.config, w->due.metrics));
}

/* A plan that was timed on a busy machine is raced again when all the process's calls pause, once
 * at each start until a race has been quiet. */
static int64_t review_provisional_plans_locked(watch *w, slot_table *t, int64_t now)
{
    if (activity_has_moved(&w->activity))
        w->quiet_since = now;
    int64_t next = NEVER;
    for (slot_record *record = NULL; (record = slot_table_next_locked(t, record));) {
        const tuned_plan *tuned = record->tuned;
        if (!tuned || !tuned->provisional || t->options->planning == PLANNING_OFF ||
            strcmp(tuned->origin, "bundle") == 0 || !slot_table_can_pay_locked(t) ||
            slot_ignores(&record->slot, SLOT_REVIEW_SPEED))
            continue;
        int64_t due = w->quiet_since + IDLE_BEFORE_RACE;
        if (due <= now)
            slot_table_step_locked(t, record, SLOT_REVIEW_SPEED);
        else
            next = clock_earlier(next, due);
    }
    return next;
}

/* The record is NULL if no plan needs watching. */
static held_slot hold_next_to_watch_locked(const slot_table *t)
{
    for (slot_record *record = NULL; (record = slot_table_next_locked(t, record));) {
        if (slot_plan_answers(&record->slot) && record->loaded->needs_watching) {
            record->loaded->needs_watching = false;
            slot_table_hold_locked(record, record->loaded);
            return (held_slot){record, record->loaded, record->slot.state};
        }
    }
    return (held_slot){0};
}

static void watch_plan(const session_parts *s, const options *o, held_slot held)
{
    slot_record *record = held.record;
    outcome what = {.fault = FAULT_NONE};
    const deputy_buffer *inputs = NULL;
    backend_set backends = resources_backends(s->resources, o, FOR_SPOT_CHECKS);
    if (o->isolation == ISOLATION_PROCESS)
        executor_watch(held.loaded->executor, &backends, &what, &inputs);
    backend_set_close(&backends);
    if (inputs)
        sample_set_insist(&record->samples, inputs, record->region->graph->view.input_count);

    slot_table_lock(s->table);
    bool is_current = held.loaded == record->loaded && slot_plan_answers(&record->slot);
    if (is_current && what.fault != FAULT_NONE) {
        recovery_after_fault_locked(s->table, record, &what);
    } else if (is_current) {
        if (what.compared)
            recovery_after_good_call_locked(s->table, record, true);
        slot_table_follow_probation_locked(s->table, record);
    }
    slot_table_let_go_locked(s->table, record, held.loaded);
    slot_table_unlock(s->table);
}

static int64_t take_step(void *user)
{
    watch *w = user;
    slot_table *t = w->session->table;
    const options *o = settings_hold(w->session->settings, NULL);
    int64_t due = do_chores(w, o);
    slot_table_lock(t);
    int64_t now = clock_now();
    due = clock_earlier(due, recovery_resume_locked(t, now));
    due = clock_earlier(due, review_provisional_plans_locked(w, t, now));
    held_slot held = hold_next_to_watch_locked(t);
    slot_table_unlock(t);
    if (held.record)
        watch_plan(w->session, o, held);
    options_release(o);
    return held.record ? now : due;
}

void watch_init(watch *w, const session_parts *s)
{
    w->session = s;
    helper_thread_init(&w->thread, "deputy-watch", take_step, w);
}

void watch_destroy(watch *w)
{
    sensing_destroy(w->sensing);
    helper_thread_destroy(&w->thread);
}
