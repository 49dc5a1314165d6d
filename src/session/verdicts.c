#include "session/verdicts.h"

#include "options/option_table.h"
#include "os/stamp.h"
#include "os/system.h"
#include "rewrite/passes.h"
#include "run/headroom.h"
#include "run/recipes.h"
#include "session/recovery.h"
#include "session/resources.h"
#include "session/settings.h"
#include "session/slot_table.h"
#include "store/verdict_entry.h"

#include <stdlib.h>
#include <time.h>

/* A backend's argument or option may name a file, such as a library or a device profile. */
static hash stamp_backends(hash h, const options *o)
{
    h = hash_int(hash_bytes(h, &(hash[]){option_hash(option_find("backends"), o)}, sizeof(hash)),
                 o->backends_named);
    for (uint32_t i = 0; i < o->backend_count; i++)
        h = stamp_file(h, o->backends[i].argument);
    for (uint32_t i = 0; i < o->backend_option_count; i++)
        h = stamp_file(h, o->backend_options[i].value);
    return hash_text(hash_text(h, o->litert_library), o->onnxruntime_library);
}

static void make_keys(verdicts *v, const session_parts *s, deputy_format format, int threads)
{
    const options *o = settings_initial(s->settings);
    hash h = hash_text(hash_text(HASH_START, "cpu wins " DEPUTY_VERSION), system_processor());
    h = hash_int(hash_int(h, o->rewrites), o->isolation); /* Translation depends on both. */
    v->keys[VERDICT_NO_BACKEND] = stamp_machine(stamp_backends(hash_int(h, format), o));
    h = hash_bytes(hash_text(v->keys[VERDICT_NO_BACKEND], s->host_name), &v->first_graph,
                   sizeof(hash));
    h = hash_bytes(h, &(hash[]){option_hash(option_find("exclude_ops"), o)}, sizeof(hash));
    h = hash_text(h, o->signature);
    h = hash_real(hash_real(h, o->compile_timeout_ms), o->run_timeout_ms);
    h = hash_bytes(h, &(hash[]){o->rewrites ? passes_hash() : HASH_START}, sizeof(hash));
    v->keys[VERDICT_CPU_WINS] = hash_int(h, threads);
}

static hash stamp_files(const char **files, uint32_t count)
{
    hash h = HASH_START;
    for (uint32_t i = 0; i < count; i++)
        h = stamp_file(h, files[i]);
    return h;
}

static bool holds(verdicts *v, store *cache, verdict_kind kind)
{
    pool p = {0};
    cpu_verdict found;
    bool is_current = verdict_entry_get(cache, v->keys[kind], &p, &found) &&
                      hash_equal(found.stamp, stamp_files(found.files, found.files_count));
    bool is_old = is_current && aside_verdict_is_old(kind, found.made, (double)time(NULL));
    pool_free(&p);
    v->has_expired |= is_old;
    return is_current && !is_old;
}

static hash reconfigured_key(const verdicts *v)
{
    return hash_bytes(hash_text(HASH_START, "reconfigured"), &v->first_graph, sizeof(hash));
}

static bool is_reconfigured(const verdicts *v, const session_parts *s)
{
    void *data = NULL;
    size_t bytes = 0;
    bool found = store_get(resources_store(s->resources), ENTRY_FINDINGS, reconfigured_key(v),
                           &data, &bytes);
    free(data);
    return found;
}

static bool may_gain_by_rewriting(const session_parts *s, graph *model)
{
    const options *o = settings_initial(s->settings);
    return o->rewrites && resources_open_cpu(s->resources, o) == DEPUTY_OK &&
           recipes_may_change(backend_capabilities(resources_cpu(s->resources)), model);
}

static const char *why_step_aside(verdicts *v, const session_parts *s, graph *model)
{
    const options *o = settings_initial(s->settings);
    store *cache = resources_store(s->resources);
    if (is_reconfigured(v, s))
        return NULL;
    /* A backend that the user has named is tried at least once, whatever the model. */
    if (o->backend_count == 0 && !v->shapes_may_vary && aside_has_too_little_work(&model->view))
        return "the whole model takes less time than a hand-over to a backend";
    if (holds(v, cache, VERDICT_CPU_WINS))
        return "cpu was fastest at an earlier start, and no driver has changed since";
    const char *why_alone =
        o->backends_named && o->backend_count == 0 ? "`backends` names no backend but cpu"
        : holds(v, cache, VERDICT_NO_BACKEND)
            ? "an earlier start found no usable backend, and no driver has changed since"
            : NULL;
    return why_alone && !may_gain_by_rewriting(s, model) ? why_alone : NULL;
}

void verdicts_decide(verdicts *v, const session_parts *s, graph *first_graph, bool inputs_may_grow,
                     int threads)
{
    if (v->is_decided)
        return;
    v->is_decided = true;
    const deputy_graph *view = &first_graph->view;
    const options *o = settings_initial(s->settings);
    if (headroom_check_standby(o, view) != DEPUTY_OK) {
        const char *cause = pool_text(&v->pool, status_message());
        v->why_aside = cause ? cause : "memory is short";
        journal_event(s->journal, DEPUTY_LOG_WARNING, status_name(DEPUTY_NO_MEMORY), NULL,
                      "the host runs the whole model, because %s", v->why_aside);
        return;
    }
    if (!aside_is_allowed(o) || resources_open_store(s->resources, o) != DEPUTY_OK)
        return;
    v->has_signature = o->signature != NULL;
    v->first_graph = graph_fingerprint(view);
    v->shapes_may_vary = inputs_may_grow || o->signature; /* It may run another subgraph. */
    for (uint32_t i = 0; i < view->input_count; i++)
        v->shapes_may_vary |= shape_is_open(&view->tensors[view->inputs[i]].shape);
    v->may_store = resources_store(s->resources) != NULL;
    if (v->may_store)
        make_keys(v, s, view->format, threads);
    v->why_aside = o->step_aside ? why_step_aside(v, s, first_graph) : NULL;
    if (v->why_aside)
        journal_event(s->journal, DEPUTY_LOG_INFO, "stepped_aside", NULL,
                      "the host runs the whole model, because %s", v->why_aside);
}

void verdicts_destroy(verdicts *v)
{
    pool_free(&v->pool);
}

void verdicts_note_drivers(verdicts *v, const backend_set *workers)
{
    if (v->may_store && !v->libraries)
        v->libraries = POOL_NEW(&v->pool, const char *, MOST_LIBRARIES);
    for (uint32_t b = 0; v->libraries && b < workers->count; b++)
        if (workers->open[b])
            v->library_count = stamp_list_libraries(backend_process(workers->open[b]), &v->pool,
                                                    v->libraries, v->library_count, MOST_LIBRARIES);
}

/* A plan with a notice has something to warn of at every start. */
static bool cpu_won_for_good(const slot_record *record)
{
    const tuned_plan *tuned = record->tuned;
    return record->slot.state == SLOT_STANDBY && !slot_is_tuning(&record->slot) &&
           plan_is_standby(tuned->plan) && !tuned->steered && !tuned->unfinished &&
           !tuned->provisional && !tuned->marginal && !tuned->hurried && !tuned->to_retry &&
           tuned->summary->notices_count == 0;
}

/* A range has none while it gathers, nor if it was recalled and its calls have not come. */
static bool has_calls_of_its_own(const slot_record *record)
{
    return record->slot.state != SLOT_CLOSED &&
           (!record->range || record->calls || record->slot.state != SLOT_UNTUNED);
}

static bool cpu_won_in_locked(const verdicts *v, const region_record *r, uint64_t model_calls)
{
    if (!r->slots) /* The program may never call any subgraph but the one that it is known to run.
                    */
        return !r->calls && (r->subgraph != 0 || v->has_signature);
    uint64_t calls_needed = v->shapes_may_vary ? CALLS_TO_KNOW_ONE_SHAPE : 0;
    if (r->had_other_shapes || r->sightings)
        calls_needed = CALLS_TO_KNOW_SHAPES;
    if ((r->subgraph == 0 ? r->calls : model_calls) < calls_needed)
        return false;
    for (const slot_record *record = r->slots; record; record = record->next)
        if (has_calls_of_its_own(record) && !cpu_won_for_good(record))
            return false;
    return true;
}

/* A backend that is simply not there is a fact about the machine. One that the user has named, or
 * that failed in some other way, deserves another try and a warning at the next start. */
static bool backends_are_settled_locked(const slot_table *t)
{
    for (uint32_t b = 1; b < t->targets.backend_count; b++) {
        deputy_status opened = t->targets.backends[b].status;
        if (opened != DEPUTY_OK && (t->options->backends_named ||
                                    (opened != DEPUTY_UNAVAILABLE && opened != DEPUTY_UNSUPPORTED)))
            return false;
    }
    return true;
}

static void find_verdicts(const verdicts *v, const session_parts *s, bool *out_holds)
{
    slot_table *t = s->table;
    slot_table_lock(t);
    bool is_settled = t->options == settings_initial(s->settings) && t->targets.count > 0 &&
                      recovery_steering_locked(t).policy == POLICY_FASTEST &&
                      backends_are_settled_locked(t);
    bool cpu_wins = is_settled;
    uint64_t model_calls =
        (uint64_t)journal_counter(s->journal, COUNTER_RUNS) + 1; /* One may be under way. */
    for (const region_record *r = t->regions; r; r = r->next)
        cpu_wins &= !r->references || cpu_won_in_locked(v, r, model_calls);
    out_holds[VERDICT_CPU_WINS] = cpu_wins;
    out_holds[VERDICT_NO_BACKEND] =
        is_settled && target_is_on_cpu(&t->targets, (int)t->targets.count - 1);
    slot_table_unlock(t);
}

void verdicts_update(verdicts *v, const session_parts *s)
{
    if (!v->libraries)
        return;
    bool now[COUNT_OF(v->is_stored)];
    find_verdicts(v, s, now);
    store *cache = resources_store(s->resources);
    for (verdict_kind kind = VERDICT_CPU_WINS; kind <= VERDICT_NO_BACKEND; kind++) {
        if (now[kind] == v->is_stored[kind])
            continue;
        v->is_stored[kind] = now[kind];
        cpu_verdict made = {(double)time(NULL), v->libraries, v->library_count,
                            stamp_files(v->libraries, v->library_count)};
        const char *label =
            kind == VERDICT_CPU_WINS ? "cpu is fastest for a model" : "no backend is usable";
        if (now[kind])
            verdict_entry_put(cache, v->keys[kind], label, &made);
        else
            store_remove(cache, ENTRY_FINDINGS, v->keys[kind]);
    }
}

void verdicts_keep_claiming(const verdicts *v, const session_parts *s)
{
    if (v->may_store)
        store_put(resources_store(s->resources), ENTRY_FINDINGS, reconfigured_key(v),
                  "a model whose options are changed while it runs", "{}", 2);
    if (v->why_aside)
        journal_event(s->journal, DEPUTY_LOG_WARNING, "stepped_aside", NULL,
                      "the new options cannot apply, since the host runs the whole model; load it "
                      "again, with step_aside=false");
}
