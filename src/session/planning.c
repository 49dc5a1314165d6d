#include "session/planning.h"

#include "base/text.h"
#include "journal/log.h"
#include "policy/aside.h"
#include "report/limits.h"
#include "session/activity.h"
#include "session/nesting.h"
#include "session/recovery.h"
#include "session/reporting.h"
#include "session/resources.h"
#include "session/stored_ranges.h"
#include "session/tuner_queue.h"
#include "session/verdicts.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
    const session_parts *session;
    slot_table *table;
    slot_record *record;
    environment env; /* The job holds a reference to its options. */
} job;

static job begin_job(const session_parts *s, slot_record *record)
{
    slot_table_lock(s->table);
    const options *o = options_retain(s->table->options);
    slot_table_unlock(s->table);
    return (job){
        s, s->table, record,
        resources_environment(s->resources, o, record->region->threads, &record->cancelled)};
}

/* A job's turn at the process's tuner. */
typedef struct tuner_turn {
    const job *job;
    tuner_ticket ticket;
    backend_set workers;
    int64_t waited_ns;
} tuner_turn;

static const _Atomic double at_once = INFINITY;

static void show_life(void *user)
{
    tuner_queue_show_life(&((const tuner_turn *)user)->ticket);
}

static void show_progress(void *user, const char *text)
{
    const tuner_turn *turn = user;
    log_line(DEPUTY_LOG_DEBUG, "tuning: %s", text);
    slot_table_set_progress(turn->job->table, text);
}

static deputy_status wait_for_turn(tuner_turn *turn)
{
    int64_t start = clock_now();
    slot_table_set_progress(turn->job->table, "waiting for another model's tuning");
    deputy_status status = tuner_queue_enter(&turn->ticket);
    turn->waited_ns += clock_now() - start;
    return status;
}

/* To look for a stored plan is quick, so that goes before any other job. To measure is not, so the
 * job then queues again by what it could save, unless calls or a fault are waiting on it. */
static deputy_status before_measuring(void *user)
{
    tuner_turn *turn = user;
    const slot_record *record = turn->job->record;
    if (record->tuned || turn->job->env.options->planning != PLANNING_BACKGROUND)
        return DEPUTY_OK;
    tuner_queue_leave(&turn->ticket);
    turn->ticket.priority = &record->called_ns;
    return wait_for_turn(turn);
}

/* Keeps the targets for the report, and warns of named backends that cannot be used. One that has
 * opened before is tried again later, since another program may have its device for now. */
static void note_targets(slot_table *t, tuned_plan *tuned)
{
    const target_table *found = &tuned->table;
    slot_table_lock(t);
    for (uint32_t b = 1; b < found->backend_count; b++) {
        const backend_facts *facts = &found->backends[b];
        t->have_opened |= facts->status == DEPUTY_OK ? 1U << b : 0;
        tuned->to_retry |= facts->status == DEPUTY_UNAVAILABLE ? t->have_opened & 1U << b : 0;
        bool is_news = facts->status != DEPUTY_OK && t->targets.backends[b].status == DEPUTY_OK;
        if (is_news && (t->options->backends_named || facts->status == DEPUTY_CRASHED))
            journal_event(t->journal, DEPUTY_LOG_WARNING, "unusable", facts->spec->name,
                          "it cannot be used, so its work stays on cpu: %s", facts->problem);
    }
    /* Under policy=cpu only cpu is opened, and what is known of the others still holds. */
    memcpy(t->targets.backends, found->backends, found->backend_count * sizeof *found->backends);
    memcpy(t->targets.targets, found->targets, sizeof found->targets);
    t->targets.backend_count = found->backend_count;
    t->targets.count = found->count;
    slot_table_unlock(t);
}

/* The caller frees the steering's `avoided`. */
static void fill_request(const job *j, tuning_request *request)
{
    const slot_record *record = j->record;
    const region_record *r = record->region;
    double all_bytes = 0;
    uint32_t count = 0;
    slot_table_lock(j->table);
    for (const region_record *other = j->table->regions; other; other = other->next) {
        all_bytes += other->references || other == r ? other->size.bytes : 0;
        count += other->references || other == r;
    }
    request->share = r->place.work_share;
    request->memory_share = r->size.bytes / all_bytes;
    request->gain_share = nesting_gain_share_locked(j->table, r);
    request->staying_ns =
        request->share * aside_saving_ns(j->env.options, r->graph->view.format, count);
    request->gives_answers = r->place.gives_answers;
    request->error_share = r->place.error_share;
    request->steering = recovery_steering_locked(j->table);
    size_t bytes = record->avoided.groups ? r->graph->view.node_count * sizeof(backend_bits) : 0;
    if (bytes && (request->steering.avoided = malloc(bytes)))
        memcpy(request->steering.avoided, record->avoided.groups, bytes);
    slot_table_unlock(j->table);
}

/* Calls may copy the record's range meanwhile, so the tuner adds marks to a copy of its own. */
static deputy_status tune_range(const job *j, tuning_request *request, tuned_plan **out)
{
    range_record *range = j->record->range;
    if (!(request->range = shape_range_copy(range->shapes)))
        return fail_memory();
    request->has_marks = range->has_marks;
    request->probes = range->probes;
    request->probe_count = range->probe_count;
    deputy_status status = tuner_run(&j->env, request, out);
    if (status == DEPUTY_OK) {
        slot_table_lock(j->table);
        memcpy(range->shapes->marks, request->range->marks,
               range->shapes->marks_count * sizeof(length_marks));
        range->has_marks = true;
        range_record_trim(range);
        slot_table_unlock(j->table);
    }
    free(request->range);
    return status;
}

static deputy_status tune_in_turn(tuner_turn *turn, tune_mode mode, tuned_plan **out)
{
    const job *j = turn->job;
    const options *o = j->env.options;
    tuning_request request = {
        .mode = mode,
        .region = j->record->region->graph,
        .seen_varying = j->record->seen_varying,
        .samples = &j->record->samples,
        .state_outputs = j->record->region->state.outputs,
        .takes_model_inputs = j->record->region->takes_model_inputs,
        .passes_over_bundle =
            o->planning != PLANNING_OFF && settings_have_new_aims(j->session->settings, o),
        .backends = &turn->workers,
        .memo = &j->record->memo,
        .activity = activity_counter(),
        .progress = show_progress,
        .show_life = show_life,
        .before_measuring = before_measuring,
        .user = turn,
    };
    fill_request(j, &request);
    memory_tally serving = {0};
    reporting_tally_memory(j->table, &serving);
    request.serving_bytes = serving.bytes;
    deputy_status status =
        j->record->range ? tune_range(j, &request, out) : tuner_run(&j->env, &request, out);
    free(request.steering.avoided);
    TRY(status);
    note_targets(j->table, *out);
    if (plan_is_standby((*out)->plan))
        verdicts_note_drivers(j->session->verdicts, &turn->workers);
    return DEPUTY_OK;
}

static deputy_status find_plan(const job *j, tune_mode mode, tuned_plan **out)
{
    const resources *r = j->session->resources;
    tuner_turn turn = {j, .workers = resources_backends(r, j->env.options, FOR_TUNING)};
    turn.ticket = (tuner_ticket){&at_once, &j->record->cancelled, &turn.workers,
                                 resources_workers_key(r, j->env.options), NULL};
    int64_t start = clock_now();
    TRY(wait_for_turn(&turn));
    deputy_status status = tune_in_turn(&turn, mode, out);
    char cause[MESSAGE_SIZE];
    text_format(cause, sizeof cause, "%s", status_message());
    tuner_queue_leave(&turn.ticket);

    slot_table_lock(j->table);
    allowance_earn(&j->table->allowance, atomic_exchange(&j->table->called_ns, 0));
    if ((j->record->is_extra || j->record->tuned) && !j->table->waiters)
        allowance_spend(&j->table->allowance, clock_now() - start - turn.waited_ns);
    bool expects_jobs = slot_table_expects_jobs_locked(j->table);
    slot_table_unlock(j->table);
    if (!expects_jobs) /* That frees every loser before the winner is loaded. */
        tuner_queue_close_idle_workers();
    return status == DEPUTY_OK ? status : fail(status, "%s", cause);
}

static deputy_status load_plan(const job *j, tuned_plan *tuned, loaded_plan **out, fault *out_fault)
{
    slot_table_lock(j->table);
    bool is_distrusted = j->record->slot.is_distrusted;
    slot_table_unlock(j->table);
    slot_table_set_progress(j->table, "loading the plan");
    backend_set backends = resources_backends(j->session->resources, j->env.options, FOR_SERVING);
    deputy_status status =
        loaded_plan_create(&j->env, &backends, tuned, is_distrusted, out, out_fault);
    backend_set_close(&backends);
    if (*out && j->env.slice_store) { /* The cache has the blobs, should they be needed again. */
        bundle_destroy(tuned->blobs);
        tuned->blobs = NULL;
    }
    return status;
}

static void give_up_locked(slot_table *t, slot_record *record, deputy_status status,
                           const char *cause)
{
    if (record->slot.state == SLOT_CLOSED)
        return;
    text_format(record->problem, sizeof record->problem, "%s", cause);
    journal_event(t->journal, status == DEPUTY_UNSUPPORTED ? DEPUTY_LOG_INFO : DEPUTY_LOG_WARNING,
                  "no_plan", NULL, "cpu answers: %s", cause);
    if (t->options->strict && status != DEPUTY_UNSUPPORTED && !record->tuned)
        record->error = status;
    slot_table_step_locked(t, record, SLOT_NO_PLAN);
    if (status != DEPUTY_UNSUPPORTED && status != DEPUTY_NOT_FOUND)
        slot_table_step_locked(t, record, SLOT_RETRY_LATER);
}

void planning_fail_job(const session_parts *s, slot_record *record, deputy_status status)
{
    char cause[MESSAGE_SIZE];
    text_format(cause, sizeof cause, "%s", status_message());
    slot_table_lock(s->table);
    give_up_locked(s->table, record, status, cause);
    slot_table_unlock(s->table);
}

static void after_failed_load_locked(const job *j, deputy_status status, fault at,
                                     const char *cause)
{
    const tuned_plan *tuned = j->record->tuned;
    if (at.slice == NO_SLICE || j->record->slot.state == SLOT_CLOSED) {
        give_up_locked(j->table, j->record, status, cause);
        return;
    }
    journal_event(j->table->journal, DEPUTY_LOG_WARNING, at.kind,
                  tuned->table.targets[tuned->plan->slices[at.slice].target].name,
                  "the plan did not load, so cpu answers: %s", cause);
    recovery_after_fault_locked(
        j->table, j->record,
        &(outcome){.fault = FAULT_FAILED, .slice = at.slice, .status = status});
}

/* Frees what this thread may of a plan that has been replaced, once its calls have ended. */
static void retire(const job *j, loaded_plan *old)
{
    slot_table_lock(j->table);
    while (old->users)
        slot_table_wait_locked(j->table, NEVER);
    slot_table_unlock(j->table);
    executor_release_remote(old->executor);
    slot_table_lock(j->table);
    old->next = j->record->region->retired;
    j->record->region->retired = old;
    slot_table_unlock(j->table);
}

/* The plan takes the old one's place even if it does not load, since the report shows it. */
static void load_and_swap_in(const job *j, tuned_plan *tuned)
{
    slot_record *record = j->record;
    loaded_plan *loaded = NULL;
    fault at = {NO_SLICE, "error"};
    deputy_status status = load_plan(j, tuned, &loaded, &at);
    char cause[MESSAGE_SIZE];
    text_format(cause, sizeof cause, "%s", status_message());

    slot_table_lock(j->table);
    tuned_plan *old_plan = record->tuned;
    loaded_plan *old = record->loaded;
    record->tuned = tuned;
    record->loaded = loaded;
    record->problem[0] = '\0';
    slot_table_step_locked(j->table, record,
                           !loaded                                      ? SLOT_NOTHING_LOADED
                           : executor_is_on_probation(loaded->executor) ? SLOT_LOADED_UNPROVEN
                                                                        : SLOT_LOADED_PROVEN);
    if (tuned != old_plan) {
        recovery_after_tuning_locked(j->table, record);
        j->table->has_news = true;
    }
    if (status != DEPUTY_OK)
        after_failed_load_locked(j, status, at, cause);
    slot_table_unlock(j->table);

    slot_table_wake_watcher(j->table);
    if (old)
        retire(j, old);
    if (tuned != old_plan)
        tuned_plan_destroy(old_plan);
}

/* What happens in the field must not stop an application, even a strict one. So a plan that answers
 * to a fault, to heat or to the battery, rather than to the options, sets no new error. */
static void set_strict_error(const job *j, deputy_status status, bool is_first)
{
    slot_record *record = j->record;
    slot_table_lock(j->table);
    bool is_reaction = record->tuned->steered || record->slot.is_distrusted ||
                       recovery_steering_locked(j->table).policy != j->table->options->policy;
    if (is_first || record->error != DEPUTY_OK || !is_reaction) {
        record->error = status;
        text_format(record->problem, sizeof record->problem, "%s", status ? status_message() : "");
    }
    slot_table_unlock(j->table);
}

static void announce(const job *j, bool is_first)
{
    const tuned_plan *tuned = j->record->tuned;
    journal *events = j->table->journal;
    uint32_t elsewhere = 0;
    bool has_recipe = false;
    for (uint32_t g = 0; g < tuned->plan->group_count; g++) {
        elsewhere += !target_is_on_cpu(&tuned->table, tuned->plan->target[g]);
        has_recipe |= tuned->table.targets[tuned->plan->target[g]].is_rewritten;
    }
    journal_event(events, DEPUTY_LOG_INFO, is_first ? "planned" : "replanned", NULL,
                  "%u of %u groups leave cpu, in a plan of %u slice%s%s (%s)", elsewhere,
                  tuned->plan->group_count, tuned->plan->slice_count,
                  tuned->plan->slice_count == 1 ? "" : "s", has_recipe ? " with rewrites" : "",
                  tuned->origin);
    deputy_status status = tuned_plan_announce(tuned, events);
    if (status == DEPUTY_OK && limits_are_set(j->env.options)) {
        status = reporting_check_limits(j->session);
        if (status == DEPUTY_LIMIT_MISSED)
            journal_event(events, DEPUTY_LOG_WARNING, "limit_missed", NULL, "%s", status_message());
    }
    if (j->env.options->strict)
        set_strict_error(j, status, is_first);
}

/* Calls must not wait for a disk, so the faults that they have met are written down here. */
static void note_faults(const job *j)
{
    for (int b = 1; j->record->tuned && b < MAX_BACKENDS; b++) {
        slot_table_lock(j->table);
        fault_note *note = &j->table->conditions.faults[b];
        bool is_due = *note == FAULT_TO_NOTE;
        *note = is_due ? FAULT_NOTED : *note;
        slot_table_unlock(j->table);
        if (is_due)
            tuned_plan_note_fault(&j->env, j->record->tuned, b);
    }
}

static void replace_plan(const job *j, tune_mode mode)
{
    bool is_first = !j->record->tuned;
    tuned_plan *tuned = NULL;
    deputy_status status = find_plan(j, mode, &tuned);
    if (status != DEPUTY_OK) {
        planning_fail_job(j->session, j->record, status);
        return;
    }
    tuned->provisional |= j->session->verdicts->has_expired && !tuned->is_fresh;
    load_and_swap_in(j, tuned);
    if (j->record->range && tuned->is_fresh)
        stored_ranges_store(j->session, j->record->region);
    announce(j, is_first);
}

void planning_do_job(const session_parts *s, slot_record *record, job_kind kind)
{
    job j = begin_job(s, record);
    note_faults(&j);
    if (kind == JOB_STORE) {
        record->tuned->real_samples = ENOUGH_SAMPLES;
        tuned_plan_store(&j.env, record->tuned, &record->memo);
    } else if (kind == JOB_RELOAD) {
        load_and_swap_in(&j, record->tuned);
    } else {
        replace_plan(&j, kind == JOB_PLAN_AGAIN ? PLAN_AGAIN : FIND_PLAN);
    }
    options_release(j.env.options);
}

/* Gives a region that has had no call a slot for its declared shapes, with zeros for a sample. */
static slot_record *add_slot_for_declared_shapes(region_record *r, const options *o)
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
    slot_record *record =
        zeros ? region_record_add_slot(r, o, region_record_shapes_key(r, zeros->buffers)) : NULL;
    if (record)
        sample_set_offer(&record->samples, zeros->buffers, zeros->count);
    sample_release(zeros);
    free(inputs);
    return record;
}

deputy_status planning_inspect(const session_parts *s)
{
    bool failed = false;
    slot_table_lock(s->table);
    for (region_record *r = s->table->regions; r; r = r->next)
        if (r->references && !r->slots)
            failed |= !add_slot_for_declared_shapes(r, s->table->options);
    slot_table_unlock(s->table);

    held_slot *held = slot_table_hold_all(s->table);
    deputy_status status = held && !failed ? DEPUTY_OK : fail_memory();
    for (held_slot *h = held; status == DEPUTY_OK && h->record; h++) {
        bool is_latest = h == held || h[-1].record->region != h->record->region;
        if (!is_latest || h->record->tuned || (h->record->range && !h->record->calls))
            continue;
        job j = begin_job(s, h->record);
        tuned_plan *tuned = NULL;
        status = find_plan(&j, INSPECT, &tuned);
        /* The declared shapes are only a guess, which a model with control flow may refuse. */
        if ((status == DEPUTY_FAILED || status == DEPUTY_INVALID) && !h->record->last_call) {
            journal_event(s->journal, DEPUTY_LOG_WARNING, "no_plan", NULL,
                          "the backends were not asked, so give the real input shapes: %s",
                          status_message());
            status = DEPUTY_OK;
        }
        status = status == DEPUTY_UNSUPPORTED ? DEPUTY_OK : status;
        options_release(j.env.options);
        slot_table_lock(s->table);
        h->record->tuned = tuned;
        slot_table_unlock(s->table);
    }
    slot_table_let_go_all(s->table, held);
    slot_table_set_progress(s->table, "");
    return status;
}
