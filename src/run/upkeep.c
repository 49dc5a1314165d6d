/* An executor's work between calls: spot checks, and a look at memory. */
#include "run/execution.h"

#include "graph/weights.h"
#include "os/system_memory.h"

static void look_for_growth(executor *e, outcome *out)
{
    const runner *r = e->runner;
    bool looked[MAX_BACKENDS] = {[CPU] = true};
    for (uint32_t s = 0; s < r->step_count; s++) {
        const step *st = &r->steps[s];
        if (looked[st->target->backend])
            continue;
        looked[st->target->backend] = true;
        if (backend_check_growth(st->slice.backend) != DEPUTY_RESET)
            continue;
        journal_event(e->journal, DEPUTY_LOG_WARNING, "leak", st->target->name, "%s",
                      status_message());
        *out = (outcome){.fault = FAULT_FAILED, .slice = (int)s, .status = DEPUTY_RESET};
    }
}

static void leave_checks_to_calls(executor *e)
{
    e->spot_has_failed = true;
    pthread_mutex_lock(&e->lock);
    e->checks_itself = true;
    pthread_mutex_unlock(&e->lock);
}

static void check_on_calls_instead(executor *e)
{
    journal_event(e->journal, DEPUTY_LOG_WARNING, "spot_check", "cpu",
                  "calls make their own spot checks from now on: %s", status_message());
    leave_checks_to_calls(e);
}

static void spot_check_call(executor *e, spot *s, outcome *out)
{
    const runner *r = e->runner;
    difference *differences = e->differences + (size_t)MAX_LANES * e->criteria->list.count;
    int64_t start = clock_now();
    deputy_status status = spot_check(s, &e->criteria->list, differences);
    if (status == DEPUTY_BUSY)
        return;
    if (status != DEPUTY_OK) {
        check_on_calls_instead(e);
        return;
    }
    const deputy_buffer *inputs = spot_inputs(s);
    judgement j = executor_judge(e, differences, inputs,
                                 sample_digest(inputs, r->grouping->graph->view.input_count), out);
    out->compared = true;
    journal_count(e->journal, COUNTER_SPOT_CHECKS, 1);
    journal_gauge(e->journal, GAUGE_SPOT_CHECK_ERROR, j.error);
    journal_span(e->journal,
                 &(span){"spot checks", "check", "spot check", start, clock_now(), 0, false});
    char text[512];
    if (out->fault != FAULT_NONE)
        journal_event(e->journal, DEPUTY_LOG_WARNING, "spot_check", executor_suspect(e),
                      "an answer that has been given was wrong: %s",
                      executor_describe(e, &j, text, sizeof text));
    if (out->fault == FAULT_WRONG)
        return; /* Its inputs stay as they are, for the tuner. */
    if (out->fault == FAULT_DOUBTFUL) {
        out->fault = FAULT_NONE;
        pthread_mutex_lock(&e->lock);
        probation_restart(&e->probation);
        pthread_mutex_unlock(&e->lock);
    }
    int64_t end = clock_now();
    pthread_mutex_lock(&e->lock);
    pace_spend(&e->pace, end - start, end);
    pthread_mutex_unlock(&e->lock);
    spot_empty(s);
}

static bool is_large(const executor *e)
{
    footprint size = graph_footprint(&e->runner->grouping->graph->view);
    return size.weights + size.tensors >= HEAVY_WEIGHTS_BYTES;
}

void executor_watch(executor *e, backend_set *for_spot_checks, outcome *out,
                    const deputy_buffer **out_inputs)
{
    *out = (outcome){.slice = NO_SLICE};
    const runner *r = e->runner;
    spot *s = e->spot;
    double share = e->pace.share;
    if (!s && e->has_gone_unchecked && share > 0 && share < 1 && !e->spot_has_failed) {
        if (is_large(e)) /* A second standby would double it, so its calls use the one they have. */
            leave_checks_to_calls(e);
        else if (spot_create(&r->env, r->grouping, e->table, for_spot_checks, &s) == DEPUTY_OK)
            e->spot = s;
        else
            check_on_calls_instead(e);
    }
    if (s && !e->spot_has_failed && spot_is_waiting(s))
        spot_check_call(e, s, out);
    *out_inputs = out->fault == FAULT_WRONG ? spot_inputs(s) : NULL;
    if (out->fault == FAULT_NONE)
        look_for_growth(e, out);
    /* The heap would keep what the standby has freed, for a run that may be minutes away. */
    if (atomic_exchange(&e->has_compared, false) && is_large(e))
        system_trim_heap();
}
