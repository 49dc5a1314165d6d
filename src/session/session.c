/* Puts a session's parts together, and keeps the list of the process's sessions. */
#include "session/session.h"

#include "base/text.h"
#include "journal/log.h"
#include "os/system.h"
#include "session/catalog.h"
#include "session/dispatch.h"
#include "session/recovery.h"
#include "session/reporting.h"
#include "session/resources.h"
#include "session/shadow.h"
#include "session/verdicts.h"
#include "session/watch.h"

#include <stdlib.h>
#include <string.h>

struct session {
    session *next; /* The lock of the list guards this. */
    atomic_int references;
    atomic_int hosts; /* The delegates and providers among them. */
    session_host host;
    char host_name[64];
    bool is_inherited;
    atomic_flag has_said_it_is_inherited;

    session_parts parts;
    catalog catalog;
    slot_table table;
    verdicts verdicts;
    jobs jobs;
    watch watch;
    shadow shadow;
};

static struct {
    pthread_mutex_t lock;
    session *first;
    int last_number;
} sessions = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_sessions(void)
{
    pthread_mutex_lock(&sessions.lock);
}

static void unlock_sessions(void)
{
    pthread_mutex_unlock(&sessions.lock);
}

/* A session that has no threads, no plans and no lock held is whole in a forked child. Any other
 * may be halfway through anything, and its workers are the parent's. */
static bool is_at_rest(session *s)
{
    if (s->jobs.thread.has_started || s->watch.thread.has_started || s->shadow.session ||
        !system_lock_is_free(&s->table.lock) || !system_lock_is_free(&s->jobs.lock) ||
        !system_lock_is_free(&s->catalog.lock) || !settings_are_at_rest(s->parts.settings) ||
        !resources_are_at_rest(s->parts.resources))
        return false;
    for (const region_record *r = s->table.regions; r; r = r->next)
        if (r->calls)
            return false;
    return true;
}

static void sort_out_in_child(void)
{
    for (session *s = sessions.first; s; s = s->next)
        s->is_inherited = s->is_inherited || !is_at_rest(s);
    unlock_sessions();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_sessions, unlock_sessions, sort_out_in_child);
}

/* The session's threads must have ended. */
static void destroy(session *s)
{
    options_release(s->shadow.follows);
    pthread_mutex_destroy(&s->shadow.lock);
    watch_destroy(&s->watch);
    jobs_destroy(&s->jobs);
    slot_table_destroy(&s->table);
    verdicts_destroy(&s->verdicts);
    catalog_destroy(&s->catalog);
    resources_destroy(s->parts.resources);
    settings_destroy(s->parts.settings);
    journal_destroy(s->parts.journal);
    free(s);
}

static deputy_status set_up(session *s, const deputy_options *given)
{
    session_parts *parts = &s->parts;
    *parts = (session_parts){.host_name = s->host_name,
                             .catalog = &s->catalog,
                             .table = &s->table,
                             .verdicts = &s->verdicts};
    catalog_init(&s->catalog);
    slot_table_init(&s->table, &s->jobs.thread, &s->watch.thread);
    jobs_init(&s->jobs, parts);
    watch_init(&s->watch, parts);
    pthread_mutex_init(&s->shadow.lock, NULL);

    TRY(settings_create(given, &parts->settings));
    const options *o = settings_initial(parts->settings);
    TRY(journal_create(o->trace != NULL, o->metrics != NULL, &parts->journal));
    s->table.journal = parts->journal;
    recovery_follow_settings(&s->table, parts->settings);
    TRY(resources_create(parts->journal, s->host.format, s->host.api, &parts->resources));
    return resources_check_backends(parts->resources, o);
}

deputy_status session_create(const deputy_options *given, const session_host *host, session **out)
{
    *out = NULL;
    session *s = calloc(1, sizeof *s);
    if (!s)
        return fail_memory();
    s->references = 1;
    s->host = *host;
    s->host.name = text_format(s->host_name, sizeof s->host_name, "%s", host->name);
    deputy_status status = set_up(s, given);
    if (status != DEPUTY_OK) {
        destroy(s);
        return status;
    }
    lock_sessions();
    s->parts.number = ++sessions.last_number;
    s->next = sessions.first;
    sessions.first = s;
    unlock_sessions();
    *out = s;
    return DEPUTY_OK;
}

session *session_retain(session *s)
{
    s->references++;
    return s;
}

static bool drop_reference(session *s)
{
    lock_sessions();
    bool is_last = --s->references == 0;
    session **link = &sessions.first;
    while (is_last && *link != s)
        link = &(*link)->next;
    if (is_last)
        *link = s->next;
    unlock_sessions();
    return is_last;
}

void session_release(session *s)
{
    while (s && !s->is_inherited && drop_reference(s)) {
        session *candidate = s->shadow.session;
        helper_thread_stop(&s->watch.thread);
        jobs_stop(&s->jobs);
        reporting_write_files(&s->parts);
        destroy(s);
        s = candidate;
    }
}

session *session_find(int number)
{
    lock_sessions();
    session *s = sessions.first;
    while (s && s->parts.number != number)
        s = s->next;
    if (s)
        session_retain(s);
    unlock_sessions();
    return s;
}

session *session_retain_for_host(session *s)
{
    s->hosts++;
    return session_retain(s);
}

void session_release_for_host(session *s)
{
    if (s)
        s->hosts--;
    session_release(s);
}

size_t session_list(int *out_numbers, size_t room)
{
    size_t count = 0;
    lock_sessions();
    for (const session *s = sessions.first; s; s = s->next) {
        if (s->hosts && count < room)
            out_numbers[count] = s->parts.number;
        count += s->hosts != 0;
    }
    unlock_sessions();
    return count;
}

void session_notice_readings(void)
{
    lock_sessions();
    for (session *s = sessions.first; s; s = s->next) {
        if (s->is_inherited || !resources_backend_count(s->parts.resources))
            continue;
        s->table.has_news = true;
        slot_table_wake_watcher(&s->table);
    }
    unlock_sessions();
}

static deputy_status check_not_inherited(const session *s)
{
    if (!s->is_inherited)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED,
                "only cpu answers in this process, which was forked after the model had been "
                "called; make the first call after the fork, or load the model again");
}

static deputy_status check_not_aside(const session *s)
{
    if (!s->verdicts.why_aside)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED,
                "the host runs the whole model, because %s; load it with step_aside=false",
                s->verdicts.why_aside);
}

bool session_is_inherited(const session *s)
{
    return s->is_inherited;
}

void session_warn_if_inherited(session *s)
{
    if (check_not_inherited(s) != DEPUTY_OK && s->table.options->policy != POLICY_CPU &&
        !atomic_flag_test_and_set(&s->has_said_it_is_inherited))
        journal_event(s->parts.journal, DEPUTY_LOG_WARNING, "forked", NULL, "%s", status_message());
}

int session_number(const session *s)
{
    return s->parts.number;
}

journal *session_journal(session *s)
{
    return s->parts.journal;
}

const options *session_options(session *s)
{
    return settings_initial(s->parts.settings);
}

const options *session_hold_options(session *s)
{
    /* In a forked child the lock may be held for good, but nothing changes the options either. */
    return s->is_inherited ? options_retain(s->table.options)
                           : settings_hold(s->parts.settings, NULL);
}

deputy_status session_given(session *s, deputy_options **out)
{
    *out = NULL;
    TRY(check_not_inherited(s));
    return settings_given(s->parts.settings, NULL, out);
}

deputy_status session_add_option(session *s, const char *key, const char *value)
{
    if (resources_cpu(s->parts.resources))
        return DEPUTY_OK;
    TRY(settings_add(s->parts.settings, s->parts.journal, key, value));
    recovery_follow_settings(&s->table, s->parts.settings);
    return DEPUTY_OK;
}

deputy_status session_name_after(session *s, const char *path)
{
    const char *slash = strrchr(path, '/');
    return session_options(s)->model_name
               ? DEPUTY_OK
               : session_add_option(s, "model_name", slash ? slash + 1 : path);
}

deputy_status session_wait(session *s, int64_t deadline)
{
    return s->is_inherited ? DEPUTY_OK : jobs_wait(&s->jobs, deadline);
}

void session_progress(session *s, char *out, size_t size)
{
    text_format(out, size, "%s", "");
    if (s->is_inherited)
        return;
    slot_table_lock(&s->table);
    text_format(out, size, "%s", s->table.progress);
    slot_table_unlock(&s->table);
}

deputy_status session_inspect(session *s)
{
    TRY(check_not_inherited(s));
    TRY(check_not_aside(s));
    return jobs_inspect(&s->jobs);
}

deputy_status session_report(session *s, json_t **out)
{
    *out = NULL;
    TRY(check_not_inherited(s));
    slot_table_lock(&s->table);
    bool has_regions = s->table.regions != NULL;
    slot_table_unlock(&s->table);
    if (!has_regions && !catalog_is_empty(&s->catalog)) /* Then no call will ever greet them. */
        dispatch_greet_options(&s->parts);
    return reporting_report(&s->parts, out);
}

void session_write_files(session *s)
{
    if (!s->is_inherited)
        reporting_write_files(&s->parts);
}

void session_write_exit_line(session *s)
{
    if (!s->is_inherited)
        reporting_write_exit_line(&s->parts);
}

deputy_status session_check_limits(session *s)
{
    return s->is_inherited ? DEPUTY_OK : reporting_check_limits(&s->parts);
}

deputy_status session_save_bundle(session *s, const char *path)
{
    TRY(check_not_inherited(s));
    TRY(check_not_aside(s));
    return jobs_save_bundle(&s->jobs, path);
}

static deputy_status change(session *s, const deputy_options *base, const deputy_options *changes)
{
    TRY(check_not_inherited(s));
    log_defer(); /* The kill switch must hold before a slow log callback returns. */
    deputy_status status = settings_change(s->parts.settings, s->parts.journal, base, changes);
    if (status == DEPUTY_OK)
        recovery_follow_settings(&s->table, s->parts.settings);
    log_resume();
    return status;
}

deputy_status session_reconfigure(session *s, const deputy_options *changes)
{
    TRY(change(s, NULL, changes));
    const options *o = settings_hold(s->parts.settings, NULL);
    if (!aside_is_allowed(o))
        verdicts_keep_claiming(&s->verdicts, &s->parts);
    options_release(o);
    return DEPUTY_OK;
}

void session_evict_idle(session *s, int64_t idle_ns)
{
    if (!s->is_inherited)
        slot_table_evict_idle(&s->table, idle_ns);
}

void session_tally_memory(session *s, memory_tally *tally)
{
    if (!s->is_inherited)
        reporting_tally_memory(&s->table, tally);
}

const session_parts *session_parts_of(const session *s)
{
    return &s->parts;
}

const session_host *session_host_of(const session *s)
{
    return &s->host;
}

jobs *session_jobs(session *s)
{
    return &s->jobs;
}

shadow *session_shadow(session *s)
{
    return &s->shadow;
}

deputy_status session_identify(session *s, const char *fingerprint)
{
    TRY(settings_identify(s->parts.settings, s->parts.journal, fingerprint));
    recovery_follow_settings(&s->table, s->parts.settings);
    return DEPUTY_OK;
}

deputy_status session_configure_shadow(session *s, const deputy_options *given)
{
    if (s->shadow.session)
        return change(s->shadow.session, given, NULL);
    session *candidate = NULL;
    TRY(session_create(given, &s->host, &candidate));
    candidate->parts.is_shadow = true;
    if (resources_weights_are_private(s->parts.resources))
        resources_keep_weights_private(candidate->parts.resources);
    deputy_status status = session_identify(candidate, settings_fingerprint(s->parts.settings));
    if (status == DEPUTY_OK)
        status = resources_open_cpu(candidate->parts.resources, session_options(candidate));
    if (status != DEPUTY_OK) {
        session_release(candidate);
        return status;
    }
    s->shadow.session = candidate;
    s->watch.shadow = &candidate->parts;
    return DEPUTY_OK;
}
