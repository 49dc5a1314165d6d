/* One call: the plan runs, the standby checks it if need be, and one of their answers is given. */
#include "run/execution.h"

#include "base/text.h"

#include <string.h>

#define CALLS_BETWEEN_WATCHES 64
#define LEAST_MISFITS 3
#define CALLS_FOR_A_MISFIT 10

typedef struct planned_call {
    executor *executor;
    lane *lane;
    deputy_call *call;
    kv_call *kv;
    outcome *outcome;
    int64_t start, now;
    hash digest;
    double standby_ns; /* NaN unless it ran. */
} planned_call;

static const char *target_of(const executor *e, int slice)
{
    return slice == NO_SLICE ? NULL : e->runner->steps[slice].target->name;
}

/* An engine chooses other kernels for other sizes. */
static uint64_t size_bit(const lane *l)
{
    return UINT64_C(1) << (32 + ilogb(fmin(fmax(l->growth, 0x1p-32), 0x1p31)));
}

/* Only a call that is about as large as the one that was timed, and no larger, shows a slowdown. */
static bool is_like_timed_call(const lane *l)
{
    return l->growth >= 0.5 && l->growth <= 1.1;
}

static bool is_due_for_comparison(const planned_call *p, bool *out_on_probation)
{
    executor *e = p->executor;
    pthread_mutex_lock(&e->lock);
    bool must = !(e->checked_sizes & size_bit(p->lane)) || e->pace.share >= 1 ||
                payoff_is_none(&e->payoff) || p->lane->doubtful ||
                !envelopes_hold(e->envelopes, e->runner, p->lane->levels) ||
                (e->checks_itself && pace_is_due(&e->pace, p->now)) ||
                (is_like_timed_call(p->lane) && drift_wants_standby(&e->drift, p->now));
    *out_on_probation = e->probation.is_on;
    pthread_mutex_unlock(&e->lock);
    return must;
}

static bool must_compare(planned_call *p)
{
    executor *e = p->executor;
    uint32_t input_count = e->runner->grouping->graph->view.input_count;
    bool on_probation = false, must = is_due_for_comparison(p, &on_probation);
    if (!must && !on_probation)
        return false;
    p->digest = sample_digest(p->call->inputs, input_count);
    pthread_mutex_lock(&e->lock);
    must = must || !probation_has_seen(&e->probation, p->digest);
    pthread_mutex_unlock(&e->lock);
    return must;
}

/* Frees the caller's buffers for the standby's answer. */
static void take_outputs_home(const runner *r, lane *l)
{
    for (uint32_t i = 0; i < r->output_count; i++) {
        uint32_t c = r->outputs[i];
        void *home = lane_home(l, c);
        if (l->address[c] != home)
            l->address[c] = memcpy(home, l->address[c], l->extents[c].bytes);
    }
}

/* Leaves the standby's answer in the call, and judges the plan's. */
static deputy_status compare(planned_call *p, compiled *standby, verdict *out)
{
    executor *e = p->executor;
    const runner *r = e->runner;
    take_outputs_home(r, p->lane);
    int64_t start = clock_now();
    TRY(compiled_run(standby, p->call, NO_LIMIT, NULL));
    p->standby_ns = (double)(clock_now() - start);
    const part_list *list = &e->criteria->list;
    difference *differences = e->differences + (p->lane - r->lanes) * list->count;
    for (uint32_t k = 0; k < list->count; k++) {
        const output_part *of = &list->parts[k];
        deputy_buffer got = lane_buffer(p->lane, r->outputs[of->output]);
        differences[k] = compare_part(of, &got, &p->call->outputs[of->output]);
    }
    judgement j = executor_judge(e, differences, p->call->inputs, p->digest, p->outcome);
    p->outcome->compared = true;
    e->has_compared = true;
    journal_count(e->journal, COUNTER_CHECKS, 1);
    journal_span(e->journal, &(span){"calls", "check", "compare", start, clock_now(), 0, false});

    char text[512];
    *out = j.verdict;
    p->outcome->fell_back = j.verdict != WITHIN_BUDGET;
    if (p->outcome->fell_back)
        journal_fallback(e->journal, DEPUTY_LOG_WARNING,
                         isinf(j.error)       ? "non_finite"
                         : j.verdict == WRONG ? "wrong_answer"
                                              : "over_budget",
                         executor_suspect(e), "%s; answered from cpu",
                         executor_describe(e, &j, text, sizeof text));
    return DEPUTY_OK;
}

/* On probation the envelope is still so small that every call is new to it, so a failure says
 * nothing about that call's levels. */
static void learn_from_comparison(planned_call *p, bool has_passed)
{
    executor *e = p->executor;
    int64_t end = clock_now();
    pthread_mutex_lock(&e->lock);
    pace_spend(&e->pace, (end - p->now) * e->runner->env.threads, end);
    e->checked_sizes |= has_passed ? size_bit(p->lane) : 0;
    if (has_passed)
        p->outcome->envelope_grew = envelopes_widen(e->envelopes, e->runner, p->lane->levels);
    else if (!e->probation.is_on)
        envelopes_bar(e->envelopes, e->runner, p->lane->levels);
    pthread_mutex_unlock(&e->lock);
}

/* Says whether the call has been set aside for a spot check. */
static bool earn_spot_check(planned_call *p)
{
    executor *e = p->executor;
    pthread_mutex_lock(&e->lock);
    pace_earn(&e->pace, p->now - p->start, p->lane->scan_ns);
    bool is_due = pace_is_due(&e->pace, p->now);
    pthread_mutex_unlock(&e->lock);
    spot *s = e->spot;
    return is_due && s && !p->lane->lent_inputs && spot_offer(s, p->call);
}

/* After a comparison the host has made the outputs in the standby's shapes, for good. */
static bool can_deliver(const planned_call *p)
{
    const runner *r = p->executor->runner;
    for (uint32_t i = 0; p->outcome->compared && i < r->output_count; i++) {
        deputy_buffer answer = lane_buffer(p->lane, r->outputs[i]);
        if (tensor_varies(r->crossings[r->outputs[i]].tensor) &&
            !shape_equal(&answer.shape, &p->call->outputs[i].shape))
            return false;
    }
    return true;
}

static deputy_status deliver(planned_call *p)
{
    const runner *r = p->executor->runner;
    for (uint32_t i = 0; i < r->output_count; i++) {
        if (lane_borrows(p->lane, &r->crossings[r->outputs[i]]))
            continue;
        const deputy_tensor *tensor = r->crossings[r->outputs[i]].tensor;
        deputy_buffer answer = lane_buffer(p->lane, r->outputs[i]);
        deputy_buffer *output = &p->call->outputs[i];
        if (!output->data && p->call->allocate && !p->outcome->compared)
            TRY(p->call->allocate(p->call, i, &answer.shape));
        if (output->bytes < answer.bytes || (!output->data && answer.bytes))
            return fail(DEPUTY_INVALID, "the buffer for \"%s\" is too small", tensor->name);
        if (output->data != answer.data && answer.bytes)
            memcpy(output->data, answer.data, answer.bytes);
    }
    return DEPUTY_OK;
}

/* An emulator has no time of its own, which leaves the plan's unknown. */
static void estimate_time_alone(planned_call *p)
{
    executor *e = p->executor;
    outcome *out = p->outcome;
    double device_ns = 0;
    for (uint32_t s = 0; e->is_simulated && s < e->runner->step_count; s++) {
        const step_time *time = &p->lane->times[s];
        if (backend_capabilities(e->runner->steps[s].slice.backend)->timing ==
            DEPUTY_TIMING_MEASURED)
            continue;
        out->simulator_ns += time->device_ns ? (double)(time->wall_ns - time->device_ns) : NAN;
        device_ns = fmax(device_ns, (double)time->device_ns);
    }
    double wall_ns = (double)(p->now - p->start);
    if (out->simulator_ns > wall_ns - device_ns) /* Simulators have run side by side. */
        out->simulator_ns = wall_ns - device_ns;
    out->is_simulated = e->is_simulated;
    double plan_ns = wall_ns - out->simulator_ns;
    pthread_mutex_lock(&e->lock);
    paired_times_add(&e->paired, (time_pair){p->lane->growth, plan_ns, p->standby_ns});
    /* A race repeats a few shapes, and some engines prepare anew for each that they meet. */
    if (out->compared && e->drift.has_lengths && !e->is_simulated)
        payoff_revise(&e->payoff, paired_times_plan_cost(&e->paired, LEAST_EVIDENCE));
    out->alone_ns = out->compared ? p->standby_ns
                                  : paired_times_standby_ns(&e->paired, p->lane->growth, plan_ns);
    pthread_mutex_unlock(&e->lock);
}

static void account(planned_call *p)
{
    executor *e = p->executor;
    const runner *r = e->runner;
    double ns = 0;
    int slowest = NO_SLICE;
    double most_excess = -INFINITY;
    for (uint32_t s = 0; s < r->step_count; s++) {
        if (r->steps[s].target->backend == CPU)
            continue;
        const step_time *time = &p->lane->times[s];
        double own = (double)(e->is_simulated && time->device_ns ? time->device_ns : time->wall_ns);
        ns += own;
        if (own - (double)r->steps[s].expected_ns > most_excess) {
            most_excess = own - (double)r->steps[s].expected_ns;
            slowest = (int)s;
        }
    }
    size_t copied_bytes = 0;
    pthread_mutex_lock(&e->lock);
    double slowdown =
        is_like_timed_call(p->lane) ? drift_observe(&e->drift, ns, p->standby_ns, p->now) : 0;
    for (uint32_t c = 0; c < r->crossing_count; c++) {
        const crossing *x = &r->crossings[c];
        e->copied[c] = !lane_borrows(p->lane, x) && (x->input >= 0 || x->output >= 0) &&
                       p->lane->address[c] == lane_home(p->lane, c);
        copied_bytes += e->copied[c] ? p->lane->extents[c].bytes : 0;
    }
    pthread_mutex_unlock(&e->lock);
    journal_count(e->journal, COUNTER_COPIED_BYTES, (int64_t)copied_bytes);
    if (slowdown > 0 && p->outcome->fault == FAULT_NONE) {
        journal_event(e->journal, e->uses_device ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO, "slowdown",
                      target_of(e, slowest), "it takes %.1f times as long as when it was planned",
                      slowdown);
        p->outcome->fault = FAULT_SLOW;
        p->outcome->slice = slowest;
        p->outcome->slowdown = slowdown;
    }
}

static deputy_status finish_call(planned_call *p, compiled *standby)
{
    executor *e = p->executor;
    /* The scans came between the slices, and are shown as one span. */
    journal_span(e->journal, &(span){"checks", "scan", "scan", p->start,
                                     p->start + p->lane->scan_ns, 0, false});
    verdict found = WITHIN_BUDGET;
    if (!p->lane->lent_inputs && must_compare(p)) {
        TRY(compare(p, standby, &found));
        learn_from_comparison(p, found <= WITHIN_NOISE);
    }
    account(p);
    estimate_time_alone(p);
    if (found != WITHIN_BUDGET || !can_deliver(p))
        return DEPUTY_OK;
    TRY(deliver(p));
    p->outcome->planned = true;
    if (p->lane->lent_inputs)
        p->kv->answer_is_in_place = true;
    bool offered = !p->outcome->compared && earn_spot_check(p);
    bool first_unchecked = !p->outcome->compared && !atomic_exchange(&e->has_gone_unchecked, true);
    p->outcome->needs_watching =
        e->good_calls++ % CALLS_BETWEEN_WATCHES == 0 || offered || first_unchecked;
    return DEPUTY_OK;
}

/* Under the runner's lock, which a report does not need. */
static deputy_status compile_once(executor *e, fault *out_fault)
{
    if (e->is_compiled)
        return DEPUTY_OK;
    pthread_mutex_lock(&e->runner->lock);
    deputy_status status = runner_compile_local(e->runner, out_fault);
    pthread_mutex_unlock(&e->runner->lock);
    e->is_compiled = status == DEPUTY_OK;
    return status;
}

/* Says whether the run may have stopped at a shape that was assumed, which is no backend's fault.
 */
static bool note_misfits(executor *e, const lane *l)
{
    const runner *r = e->runner;
    bool any = false;
    for (uint32_t c = 0; c < r->crossing_count; c++) {
        if (l->misfits[c])
            e->has_misfitted[r->crossings[c].tensor - r->grouping->graph->tensors] = true;
        any |= l->misfits[c];
    }
    return any;
}

/* A rare shape is cheaper on the standby than a plan that leaves all after it to cpu. */
static bool misfits_are_common(executor *e)
{
    int64_t count = ++e->misfit_calls;
    return count >= LEAST_MISFITS && count * CALLS_FOR_A_MISFIT > e->good_calls;
}

static deputy_status fall_back(const planned_call *p, compiled *standby)
{
    int64_t start = clock_now();
    deputy_status status = kv_call_run_standby(p->kv, standby, p->call);
    p->outcome->alone_ns = (double)(clock_now() - start);
    return status;
}

/* A check needs the caches as they were before the call, and as each side leaves them. */
static bool may_run_in_place(const planned_call *p)
{
    executor *e = p->executor;
    if (!kv_call_may_run_in_place(p->kv) || p->kv->caches.count != e->lendable_caches)
        return false;
    pthread_mutex_lock(&e->lock);
    bool may = e->checked_sizes && !e->probation.is_on && e->pace.share < 1 &&
               !pace_is_due(&e->pace, clock_now());
    pthread_mutex_unlock(&e->lock);
    return may;
}

static deputy_status run_slices(planned_call *p, fault *out_fault)
{
    p->start = clock_now();
    TRY(runner_run(p->executor->runner, p->lane, p->call->inputs, p->call->outputs, out_fault));
    p->now = clock_now();
    return DEPUTY_OK;
}

/* A run in place that turns out to need a comparison is repeated on copies. */
static deputy_status run_in_lane(planned_call *p, fault *out_fault)
{
    p->lane->application = p->call;
    if (may_run_in_place(p)) {
        bool on_probation = false;
        p->lane->lent_inputs = p->kv->whole;
        TRY(run_slices(p, out_fault));
        if (!is_due_for_comparison(p, &on_probation) && !on_probation)
            return DEPUTY_OK;
        p->lane->lent_inputs = NULL;
    }
    *out_fault = (fault){NO_SLICE, "no_memory"};
    TRY(kv_call_copy(p->kv));
    return run_slices(p, out_fault);
}

static deputy_status answer_without_bucket(const planned_call *p, compiled *standby, int slice)
{
    executor *e = p->executor;
    if (!atomic_exchange(&e->has_lacked_a_bucket, true))
        journal_event(e->journal, DEPUTY_LOG_INFO, "bucket", target_of(e, slice),
                      "%s; cpu answers such calls", status_message());
    return fall_back(p, standby);
}

static deputy_status run_plan(executor *e, compiled *standby, deputy_call *call, kv_call *kv,
                              outcome *out)
{
    planned_call p = {.executor = e, .call = call, .kv = kv, .outcome = out, .standby_ns = NAN};
    fault m = {NO_SLICE, "no_memory"};
    bool has_bad_index = false, has_misfit = false;
    deputy_status status = compile_once(e, &m);
    if (status == DEPUTY_OK)
        status = runner_enter(e->runner, &p.lane);
    if (status == DEPUTY_OK) {
        status = run_in_lane(&p, &m);
        deputy_status answered = status == DEPUTY_OK ? finish_call(&p, standby) : DEPUTY_OK;
        has_bad_index = p.lane->has_bad_index;
        out->has_no_bucket = p.lane->has_no_bucket;
        has_misfit = status != DEPUTY_OK && note_misfits(e, p.lane);
        runner_leave(e->runner, p.lane);
        if (status == DEPUTY_OK)
            return answered;
        if (out->has_no_bucket)
            return answer_without_bucket(&p, standby, m.slice);
        if (call->cancelled && *call->cancelled && !backend_lost_worker(status))
            return status;
    }
    char cause[MESSAGE_SIZE];
    text_format(cause, sizeof cause, "%s", status_message());
    /* A worker that is loading another plan has done nothing wrong. */
    bool is_routine = strcmp(m.kind, status_name(DEPUTY_BUSY)) == 0;
    /* If the standby fails too then the input is at fault, such as an index out of range. */
    deputy_status answered = fall_back(&p, standby);
    if (answered == DEPUTY_OK)
        journal_fallback(e->journal, is_routine ? DEPUTY_LOG_INFO : DEPUTY_LOG_WARNING,
                         has_misfit ? "other_shape" : m.kind, target_of(e, m.slice),
                         "%s; answered from cpu", cause);
    if (backend_lost_worker(status) ||
        (status != DEPUTY_BUSY && !has_bad_index && !has_misfit && answered == DEPUTY_OK))
        *out = (outcome){
            .fault = FAULT_FAILED, .slice = m.slice, .status = status, .alone_ns = out->alone_ns};
    out->is_bystander = m.slice != NO_SLICE && backend_was_reset_by_tuning(
                                                   e->runner->steps[m.slice].slice.backend, status);
    if (has_misfit && answered == DEPUTY_OK && misfits_are_common(e))
        out->varying = e->has_misfitted;
    out->fell_back = answered == DEPUTY_OK;
    return answered;
}

static void count_payoff(executor *e, who_ran who)
{
    pthread_mutex_lock(&e->lock);
    payoff_count(&e->payoff, who);
    e->rests = payoff_rests(&e->payoff);
    bool is_news = e->rests && !e->has_rested;
    e->has_rested |= is_news;
    pthread_mutex_unlock(&e->lock);
    if (is_news)
        journal_event(e->journal, DEPUTY_LOG_INFO, "resting", executor_suspect(e),
                      "the plan loses time in use, or too many calls need cpu as well; cpu answers "
                      "alone, and the plan is tried now and then until it gains again");
}

deputy_status executor_run(executor *e, compiled *standby, deputy_call *call, kv_call *kv,
                           outcome *out)
{
    *out = (outcome){.slice = NO_SLICE};
    bool rests = e->rests;
    deputy_status status =
        rests ? kv_call_run_standby(kv, standby, call) : run_plan(e, standby, call, kv, out);
    who_ran who = !out->planned ? RAN_IN_VAIN : out->compared ? RAN_BOTH : RAN_PLAN;
    if (!out->has_no_bucket)
        count_payoff(e, rests ? RAN_STANDBY : who);
    return status;
}
