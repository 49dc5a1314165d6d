#include "session/reporting.h"

#include "base/text.h"
#include "journal/log.h"
#include "os/file.h"
#include "os/platform.h"
#include "report/assemble.h"
#include "report/limits.h"
#include "report/report.h"
#include "session/catalog.h"
#include "session/recovery.h"

#include <private/exec.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* The caller frees the snapshot, even after a failure. */
static deputy_status take_snapshot(slot_table *t, session_snapshot *out)
{
    slot_table_lock(t);
    *out = (session_snapshot){.options = options_retain(t->options),
                              .policy = recovery_steering_locked(t).policy,
                              .targets = t->targets,
                              .calls = journal_counter(t->journal, COUNTER_RUNS)};
    size_t room = 1;
    for (const region_record *r = t->regions; r; r = r->next)
        room++;
    out->regions = calloc(room, sizeof(region_snapshot *));
    bool failed = !out->regions;
    for (const region_record *r = t->regions; r && !failed; r = r->next) {
        region_snapshot *taken = r->references ? region_record_snapshot(r, t->options, false)
                                               : region_snapshot_retain(r->final_snapshot);
        if (taken)
            out->regions[out->region_count++] = taken;
        failed = !taken && r->references;
    }
    slot_table_unlock(t);
    return failed ? fail_memory() : DEPUTY_OK;
}

deputy_status reporting_report(const session_parts *s, json_t **out)
{
    *out = NULL;
    session_snapshot snapshot;
    memory_tally loaded = {0};
    reporting_tally_memory(s->table, &loaded);
    pthread_mutex_lock(&s->catalog->lock);
    deputy_status status = take_snapshot(s->table, &snapshot);
    snapshot.loaded_bytes = loaded.bytes;
    snapshot.host_name = s->host_name;
    snapshot.rollout = settings_rollout(s->settings);
    snapshot.model = s->catalog->model;
    snapshot.listings = s->catalog->listings;
    snapshot.bodies = s->catalog->bodies;
    if (status == DEPUTY_OK)
        status = report_assemble(&snapshot, s->journal, out);
    pthread_mutex_unlock(&s->catalog->lock);
    session_snapshot_clear(&snapshot);
    return status;
}

deputy_status reporting_check_limits(const session_parts *s)
{
    session_snapshot snapshot;
    pthread_mutex_lock(&s->catalog->lock);
    deputy_status status = take_snapshot(s->table, &snapshot);
    snapshot.bodies = s->catalog->bodies;
    if (status == DEPUTY_OK)
        status = limits_check(&snapshot);
    pthread_mutex_unlock(&s->catalog->lock);
    session_snapshot_clear(&snapshot);
    return status;
}

static void tally_worker(memory_tally *tally, backend *worker)
{
    for (size_t i = 0; i < tally->worker_count; i++)
        if (tally->workers[i] == worker)
            return;
    if (tally->worker_count < COUNT_OF(tally->workers))
        tally->workers[tally->worker_count++] = worker;
    tally->bytes += backend_memory_bytes(worker);
}

void reporting_tally_memory(slot_table *t, memory_tally *tally)
{
    held_slot *held = slot_table_hold_all(t);
    for (const held_slot *h = held; h && h->record; h++) {
        tally->bytes += h->loaded ? h->loaded->bytes : 0;
        for (int b = 0; h->loaded && b < MAX_BACKENDS; b++)
            if (h->loaded->workers[b])
                tally_worker(tally, h->loaded->workers[b]);
    }
    slot_table_let_go_all(t, held);
}

/* Frees the text. */
static void save(const session_parts *s, const char *path, deputy_status made, char *text)
{
    if (made != DEPUTY_OK || report_save(path, s->number, text) != DEPUTY_OK)
        journal_event(s->journal, DEPUTY_LOG_WARNING, "report", NULL, "%s", status_message());
    free(text);
}

static void write_report(const session_parts *s, const char *path)
{
    const char *suffix = strrchr(path, '.');
    json_t *report = NULL;
    char *text = NULL;
    deputy_status status = reporting_report(s, &report);
    if (status == DEPUTY_OK)
        status =
            (suffix && strcasecmp(suffix, ".html") == 0 ? report_html : report_json)(report, &text);
    json_decref(report);
    save(s, path, status, text);
}

void reporting_write_metrics(const session_parts *s)
{
    const options *o = settings_initial(s->settings);
    memory_tally memory = {0};
    char *text = NULL;
    reporting_tally_memory(s->table, &memory);
    journal_gauge(s->journal, GAUGE_MEMORY_BYTES, (double)memory.bytes);
    deputy_status status =
        report_metrics(s->journal, o->model_name ? o->model_name : "", s->number, &text);
    save(s, o->metrics, status, text);
}

/* The process may outlive `deputy exec` and its folder, so a failure is worth no warning. */
void reporting_write_exit_line(const session_parts *s)
{
    const char *folder = platform_getenv(EXEC_FOLDER_VARIABLE);
    if (!folder || s->is_shadow || catalog_is_empty(s->catalog))
        return;
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%010d-%010d.json", folder, (int)getpid(), s->number);
    json_t *report = NULL;
    char *text = NULL;
    if (reporting_report(s, &report) != DEPUTY_OK || report_exit_line(report, &text) != DEPUTY_OK ||
        file_replace(path, text, strlen(text), 0600) != DEPUTY_OK)
        log_line(DEPUTY_LOG_DEBUG, "%s", status_message());
    json_decref(report);
    free(text);
}

void reporting_write_files(const session_parts *s)
{
    reporting_write_exit_line(s);
    const options *o = settings_hold(s->settings, NULL);
    if (o->report)
        write_report(s, o->report);
    if (o->metrics)
        reporting_write_metrics(s);
    if (o->trace) {
        char *text = NULL;
        deputy_status status = report_trace(s->journal, &text);
        save(s, o->trace, status, text);
    }
    options_release(o);
}
