#include "session/dispatch.h"

#include "base/text.h"
#include "policy/aside.h"
#include "policy/bodies.h"
#include "report/limits.h"
#include "session/activity.h"
#include "session/catalog.h"
#include "session/recovery.h"
#include "session/resources.h"
#include "session/slot_choice.h"
#include "session/stored_ranges.h"

#define MOST_FLOORS_RETAKEN 2

/* What one call holds. */
typedef struct visit {
    jobs *jobs;
    slot_table *table;
    region_record *region;
    deputy_call *call;
    kv_call *kv; /* It may be NULL. */
    model_call *whole;
    slot_choice slots;   /* The call holds each of them. */
    slot_record *server; /* Its plan is `loaded`: the call's own slot, or the stand-in. */
    loaded_plan *loaded; /* It is NULL if the standby is to answer. */
    bool collects;       /* Its own slot wants more samples. */
    bool is_settled;     /* No job is changing the plan. */
    bool is_timed;       /* The call's time pays for tuning. */
    int64_t ns;
    outcome outcome;
} visit;

static bool matches_a_claimed_node(const slot_table *t, const pattern *p)
{
    for (const region_record *r = t->regions; r; r = r->next)
        for (uint32_t n = 0; r->references && n < r->graph->view.node_count; n++)
            if (pattern_matches(p, &r->graph->view, &r->graph->nodes[n]))
                return true;
    return false;
}

void dispatch_greet_options(const session_parts *s)
{
    slot_table *t = s->table;
    if (!t->has_new_options || !atomic_exchange(&t->has_new_options, false))
        return;
    slot_table_lock(t);
    const options *o = t->options;
    for (uint32_t i = 0; i < o->excluded_count && i < 64; i++)
        if (!(s->catalog->excluded_matches & UINT64_C(1) << i))
            journal_event(s->journal, DEPUTY_LOG_WARNING, "no_match", NULL,
                          "exclude_ops: %s matches no node; `deputy inspect` lists the ops",
                          o->excluded[i].text);
    for (uint32_t i = 0; i < o->pin_count; i++)
        if (!matches_a_claimed_node(t, &o->pins[i]))
            journal_event(
                s->journal, DEPUTY_LOG_WARNING, "no_match", NULL,
                "pin: %s matches no node that Deputy runs; `deputy inspect` lists the ops",
                o->pins[i].text);
    t->has_news = true;
    if (o->metrics || o->config || o->candidate || resources_backend_count(s->resources))
        slot_table_wake_watcher(t);
    slot_table_unlock(t);
}

static uint32_t input_count(const visit *v)
{
    return v->region->graph->view.input_count;
}

static bool must_wait_locked(const visit *v)
{
    const slot *s = &v->slots.own->slot;
    return slot_has_job(s) && (s->holds_calls || v->table->options->isolation == ISOLATION_NONE);
}

/* The plan goes back on probation if it was accepted under a looser budget than state gets. */
static void mark_state_locked(visit *v)
{
    uint64_t found = v->region->state.outputs;
    if (found == v->loaded->state_outputs)
        return;
    v->loaded->state_outputs = found;
    for (uint32_t o = 0; o < v->region->graph->view.output_count; o++)
        if (found & feedback_bit(o))
            executor_mark_state(v->loaded->executor, o);
    slot_table_follow_probation_locked(v->table, v->server);
}

/* A plan's error comes once more with each turn of a loop. */
static bool may_take_turn_locked(const visit *v)
{
    const region_place *place = &v->region->place;
    if (!place->is_in_loop)
        return true;
    const accuracy_summary *accuracy = v->server->tuned->summary->region.accuracy;
    double cost = body_turn_cost(v->table->options, accuracy, place->loop_share);
    if (model_call_take_turn(v->whole, cost))
        return true;
    if (!v->region->has_run_out_of_turns)
        journal_event(v->table->journal, DEPUTY_LOG_INFO, "long_loop", NULL,
                      "cpu finishes a loop, since the errors of its plan use up the budget by turn "
                      "%.0f; max_error sets that budget",
                      fmax(1 / cost, 1));
    v->region->has_run_out_of_turns = true;
    return false;
}

static void take_plan_locked(visit *v, slot_record *record)
{
    v->server = record;
    if (slot_plan_answers(&record->slot) && v->table->options->policy != POLICY_CPU &&
        may_take_turn_locked(v)) {
        v->loaded = record->loaded;
        v->loaded->users++;
        mark_state_locked(v);
    }
}

static deputy_status choose_plan_locked(visit *v)
{
    slot_record *record = v->slots.own;
    if (v->slots.stand_in && !(record && record->tuned))
        take_plan_locked(v, v->slots.stand_in);
    else if (record)
        take_plan_locked(v, record);
    if (!record)
        return DEPUTY_OK;
    v->collects = record->slot.state == SLOT_TUNING || record->slot.state == SLOT_PROBATION ||
                  record->wants_floor || (record->tuned && record->tuned->marginal);
    v->is_settled = !slot_has_job(&record->slot);
    return record->error == DEPUTY_OK ? DEPUTY_OK
                                      : fail(record->error, "strict: %s", record->problem);
}

/* The wait is tuning's time, and not the call's. */
static void await_job(const visit *v, slot_record *record)
{
    int64_t start = clock_now();
    jobs_await(v->jobs, record, v->call);
    model_call_account(v->whole, (double)(clock_now() - start), (call_times){0});
}

/* For a call that starts a job, or has to wait for one. A job that is tried again puts this call's
 * inputs first, since the old sample may be why it failed. */
static deputy_status arrive_slowly(visit *v, bool leaves_sample, bool is_retry)
{
    slot_record *record = v->slots.own;
    leaves_sample = leaves_sample && kv_call_copy(v->kv) == DEPUTY_OK;
    if (leaves_sample)
        (is_retry ? sample_set_insist : sample_set_offer)(&record->samples, v->call->inputs,
                                                          input_count(v));
    slot_table_lock(v->table);
    if (leaves_sample)
        slot_table_step_locked(v->table, record, SLOT_SAMPLED);
    bool waits = must_wait_locked(v);
    slot_table_unlock(v->table);
    if (waits)
        await_job(v, record);
    slot_table_lock(v->table);
    deputy_status status = choose_plan_locked(v);
    slot_table_unlock(v->table);
    return status;
}

static void hold_slots_locked(const visit *v)
{
    slot_record *all[] = {v->slots.own, v->slots.stand_in, v->slots.gatherer};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i])
            slot_table_hold_locked(all[i], NULL);
}

static void let_go_of_slots_locked(const visit *v)
{
    slot_record *all[] = {v->slots.own, v->slots.stand_in, v->slots.gatherer};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i])
            slot_table_let_go_locked(v->table, all[i], all[i] == v->server ? v->loaded : NULL);
}

static deputy_status arrive(visit *v)
{
    region_record *r = v->region;
    stored_ranges_recall(v->jobs->session, r);
    hash shapes = region_record_shapes_key(r, v->call->inputs);
    bool leaves_sample = false, is_retry = false, is_slow = false;
    slot_table_lock(v->table);
    loaded_plan *retired = r->retired;
    r->retired = NULL;
    v->is_timed = limits_need_a_plan(v->table->options);
    bool can_pay = slot_table_can_pay_locked(v->table);
    bool had_one_shape = !r->sightings;
    if (v->is_timed)
        v->slots = slot_choice_make_locked(v->table, r, v->call->inputs, shapes, can_pay);
    bool verdict_is_due = r->calls == CALLS_TO_KNOW_ONE_SHAPE || r->calls == CALLS_TO_KNOW_SHAPES ||
                          (had_one_shape && r->sightings);
    hold_slots_locked(v);
    slot_record *record = v->slots.own;
    if (record) {
        if (!slot_ignores(&record->slot, SLOT_CALLED))
            slot_table_step_locked(v->table, record, SLOT_CALLED);
        leaves_sample =
            slot_wants_sample(&record->slot, record->last_used) && (can_pay || !record->is_extra);
        is_retry = record->slot.state != SLOT_UNTUNED;
        is_slow = leaves_sample || must_wait_locked(v);
    }
    deputy_status status = is_slow ? DEPUTY_OK : choose_plan_locked(v);
    slot_table_unlock(v->table);
    if (verdict_is_due && v->is_timed)
        jobs_review_verdict(v->jobs);
    loaded_plans_destroy(retired);
    slot_records_destroy(v->slots.dropped);
    return is_slow ? arrive_slowly(v, leaves_sample, is_retry) : status;
}

static void act_on_outcome_locked(visit *v)
{
    const outcome *what = &v->outcome;
    if (what->fault != FAULT_NONE) {
        recovery_after_fault_locked(v->table, v->server, what);
        return;
    }
    if (what->varying && v->server->range)
        slot_choice_widen_locked(v->table, v->server);
    else if (what->varying)
        region_record_note_varying(v->region, what->varying);
    if (what->planned)
        recovery_after_good_call_locked(v->table, v->server, what->compared);
    if (what->probation_ended)
        slot_table_follow_probation_locked(v->table, v->server);
    if (what->needs_watching) {
        v->loaded->needs_watching = true;
        slot_table_wake_watcher(v->table);
    }
}

/* A floor says nothing about inputs unlike those that it was taken on, and neither does a plan's
 * acceptance. So both are taken again on fresh samples, at the cost of a tuning. */
static void follow_floor_locked(visit *v)
{
    slot_record *record = v->server;
    const outcome *what = &v->outcome;
    if (slot_has_job(&record->slot))
        return;
    if (record->wants_floor && sample_set_has_enough(&record->samples)) {
        record->wants_floor = false;
        slot_table_step_locked(v->table, record, SLOT_REPLAY);
    } else if ((what->is_often_over || (what->envelope_grew && what->doubts_floor)) &&
               !record->wants_floor && record->floors_retaken < MOST_FLOORS_RETAKEN) {
        record->wants_floor = true;
        record->floors_retaken++;
        sample_set_trim(&record->samples);
    }
}

/* Gives the gatherer's probe, if there is to be one. A range is planned from several calls, and one
 * that even the standby refuses would stop that. */
static sample *leave_samples(const visit *v, bool was_answered)
{
    const deputy_buffer *inputs = v->call->inputs;
    fault_kind met = v->outcome.fault;
    slot_record *own = v->slots.own, *gatherer = v->slots.gatherer;
    bool insists =
        met == FAULT_FAILED || met == FAULT_WRONG || (v->outcome.varying && v->server->range);
    bool offers =
        v->collects && (was_answered || !own->range) && !sample_set_is_full(&own->samples);
    if (!(insists || offers || gatherer) || kv_call_copy(v->kv) != DEPUTY_OK)
        return NULL;
    if (insists)
        sample_set_insist(&v->server->samples, inputs, input_count(v));
    else if (offers)
        sample_set_offer(&own->samples, inputs, input_count(v));
    if (!gatherer || !was_answered)
        return NULL;
    sample_set_offer(&gatherer->samples, inputs, input_count(v));
    return sample_create(inputs, input_count(v));
}

/* It says whether that is news. */
static bool buckets_fall_due_locked(loaded_plan *loaded)
{
    bool is_news =
        !loaded->buckets_are_due && runner_buckets_are_due(executor_runner(loaded->executor));
    loaded->buckets_are_due |= is_news;
    return is_news;
}

static void depart(visit *v, bool was_answered)
{
    sample *probe = leave_samples(v, was_answered);
    slot_record *own = v->slots.own, *server = v->server;
    fault_kind met = v->outcome.fault;
    slot_table_lock(v->table);
    if (probe)
        slot_choice_add_probe_locked(v->table, v->slots.gatherer, probe);
    if (own)
        own->called_ns = own->called_ns + (double)v->ns;
    planning mode = v->table->options->planning;
    bool is_current = v->loaded && v->loaded == server->loaded && slot_plan_answers(&server->slot);
    if (is_current)
        act_on_outcome_locked(v);
    bool reviews_buckets = is_current && mode != PLANNING_OFF && buckets_fall_due_locked(v->loaded);
    if (is_current && server == own && mode != PLANNING_OFF)
        follow_floor_locked(v);
    /* Enough real inputs can settle what synthetic ones could not. */
    if (v->collects && own->tuned && own->tuned->marginal && mode != PLANNING_OFF &&
        sample_set_is_full(&own->samples))
        slot_table_step_locked(v->table, own, SLOT_REVIEW_ACCURACY);
    /* A plan that fails its probation was not fully tuned, and planning=wait waits for tuning. */
    bool waits = is_current && server == own && v->collects && mode == PLANNING_WAIT &&
                 (met == FAULT_WRONG || met == FAULT_DOUBTFUL);
    if (waits)
        slot_table_hold_locked(own, NULL);
    let_go_of_slots_locked(v);
    slot_table_unlock(v->table);
    if (reviews_buckets)
        jobs_review_buckets(v->jobs, mode);
    if (!waits)
        return;
    await_job(v, own);
    slot_table_lock(v->table);
    slot_table_let_go_locked(v->table, own, NULL);
    slot_table_unlock(v->table);
}

static deputy_status answer(visit *v)
{
    compiled *standby = v->region->standby;
    activity_call_begins();
    deputy_status status =
        v->loaded ? executor_run(v->loaded->executor, standby, v->call, v->kv, &v->outcome)
                  : kv_call_run_standby(v->kv, standby, v->call);
    activity_call_ends();
    return status;
}

deputy_status dispatch_call(jobs *j, region_record *r, deputy_call *call, kv_call *kv,
                            model_call *whole, call_tally *out)
{
    dispatch_greet_options(j->session);
    visit v = {.jobs = j,
               .table = j->session->table,
               .region = r,
               .call = call,
               .kv = kv,
               .whole = whole,
               .is_settled = true};
    bool looks_for_state = state_finder_begin(&r->state, call->inputs);
    deputy_status status = arrive(&v);
    int64_t start = out || v.is_timed ? clock_now() : 0;
    if (status == DEPUTY_OK)
        status = answer(&v);
    v.ns = start ? clock_now() - start : 0;
    if (v.outcome.alone_ns != 0)
        model_call_account(whole, (double)v.ns,
                           (call_times){v.outcome.planned, v.outcome.is_simulated,
                                        (double)v.ns - v.outcome.simulator_ns, v.outcome.alone_ns});
    if (looks_for_state)
        state_finder_end(&r->state, status == DEPUTY_OK ? call->outputs : NULL);
    atomic_fetch_add_explicit(&v.table->called_ns, v.ns, memory_order_relaxed);
    if (out) {
        bool is_usual = v.is_settled && !v.outcome.compared && !v.outcome.fell_back;
        *out = (call_tally){.calls = 1,
                            .fallbacks = v.outcome.fell_back,
                            .timed_calls = is_usual,
                            .ns = is_usual ? (double)v.ns : 0,
                            .error = v.outcome.fell_back ? 0 : v.outcome.error};
    }
    if (!v.slots.own && !v.slots.stand_in && !v.slots.gatherer)
        return status;
    char cause[MESSAGE_SIZE];
    if (status != DEPUTY_OK)
        text_format(cause, sizeof cause, "%s", status_message());
    depart(&v, status == DEPUTY_OK);
    return status == DEPUTY_OK ? status : fail(status, "%s", cause);
}

void dispatch_count_call(const session_parts *s, bool is_first, bool is_candidate, call_tally call)
{
    if (!is_first)
        call.calls = call.timed_calls = 0;
    if (settings_count_call(s->settings, is_candidate, &call))
        slot_table_wake_watcher(s->table);
}
