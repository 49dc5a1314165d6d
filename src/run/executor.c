/* An executor's life, and its verdicts. call.c has a call, and upkeep.c what comes between. */
#include "run/execution.h"

#include "base/text.h"
#include "run/kv_lending.h"

#include <stdlib.h>

#define CALLS_FOR_ONE_OVER 10
#define SETTLED_CALLS 256 /* A new envelope grows often at first, whatever the inputs are. */

static void expect_times(executor *e, const executor_request *request)
{
    const plan *p = request->runner.plan;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        if (target_is_on_cpu(e->table, p->slices[s].target))
            continue;
        e->drift.expected_ns += p->slices[s].figures.ns;
        const deputy_capabilities *about = target_capabilities(e->table, p->slices[s].target);
        e->is_simulated |= about->timing != DEPUTY_TIMING_MEASURED;
        e->uses_device |= about->device_kind != DEPUTY_DEVICE_CPU || e->is_simulated;
    }
    /* An engine on the processor is slower in use than in a race, where its caches are warm. That
     * is no news until it has used up the plan's gain. */
    if (!e->uses_device)
        e->drift.tolerated = 1 + (request->standby_ns - p->figures.ns) / e->drift.expected_ns;
    e->drift.has_lengths = graph_is_range(e->runner->grouping->graph);
    e->drift.expected_standby_ns = e->is_simulated ? NAN : request->standby_ns;
    if (e->runner->env.options->policy == POLICY_FASTEST && e->pace.share < 1)
        e->payoff = payoff_expecting(p->figures.ns, request->standby_ns);
    e->runner->timed_size = request->timed_size > 0 ? request->timed_size : e->runner->timed_size;
    paired_times_add(&e->paired, (time_pair){1, p->figures.ns, request->standby_ns});
    e->runner->standby_ns = request->standby_ns >= 1 ? (int64_t)request->standby_ns : 1;
}

static deputy_status set_up(executor *e, const environment *env, const executor_request *request,
                            fault *out_fault)
{
    TRY(runner_create(env, &request->runner, &e->runner, out_fault));
    runner *r = e->runner;
    TRY(kv_lending_prepare(r, &e->lendable_caches));
    e->differences =
        POOL_NEW(&e->pool, difference, (size_t)(MAX_LANES + 1) * e->criteria->list.count);
    /* Only real samples count, and a plan that has been accepted has had no others. */
    const criteria *c = request->criteria;
    e->envelopes = request->is_accepted && c->envelope_count == r->crossing_count
                       ? pool_copy(&e->pool, c->envelopes, c->envelope_count * sizeof(envelope))
                       : envelopes_create(r, &e->pool);
    e->has_misfitted = POOL_NEW(&e->pool, atomic_bool, r->grouping->graph->view.tensor_count);
    e->copied = POOL_NEW(&e->pool, bool, r->crossing_count);
    probation_init(&e->probation, &e->pool, e->criteria, request->is_accepted);
    if (e->pool.failed)
        return fail_memory();

    lane *l = NULL;
    TRY(runner_enter(r, &l));
    deputy_status status = DEPUTY_OK;
    for (uint32_t s = 0; s < r->step_count && status == DEPUTY_OK; s++)
        if (request->runner.plan->slices[s].starts_slowly && !r->steps[s].local)
            status = runner_warm_up(r, l, s, out_fault);
    runner_leave(r, l);
    expect_times(e, request);
    r->env.cancelled = NULL; /* A call is never cut short. */
    r->env.deadline = NEVER;
    return status;
}

deputy_status executor_create(const environment *env, const executor_request *request,
                              executor **out, fault *out_fault)
{
    *out = NULL;
    *out_fault = (fault){NO_SLICE, "error"};
    executor *e = calloc(1, sizeof *e);
    if (!e)
        return fail_memory();
    e->table = request->runner.table;
    e->criteria = request->criteria;
    e->journal = env->journal;
    e->pace.share = env->options->spot_check_share;
    e->checks_itself = env->options->isolation == ISOLATION_NONE;
    pthread_mutex_init(&e->lock, NULL);
    deputy_status status = set_up(e, env, request, out_fault);
    if (status == DEPUTY_OK)
        *out = e;
    else
        executor_destroy(e);
    return status;
}

void executor_release_remote(executor *e)
{
    spot_destroy(e->spot);
    e->spot = NULL;
    runner_release_remote(e->runner);
}

void executor_destroy(executor *e)
{
    if (!e)
        return;
    spot_destroy(e->spot);
    runner_destroy(e->runner);
    pthread_mutex_destroy(&e->lock);
    pool_free(&e->pool);
    free(e);
}

/* The only slice that is not on cpu, or else NO_SLICE. */
static int only_suspect(const runner *r)
{
    int suspect = NO_SLICE;
    for (uint32_t s = 0; s < r->step_count; s++) {
        if (target_is_reference(r->steps[s].target))
            continue;
        if (suspect != NO_SLICE)
            return NO_SLICE;
        suspect = (int)s;
    }
    return suspect;
}

const char *executor_suspect(const executor *e)
{
    const runner *r = e->runner;
    uint32_t s = 0;
    while (s + 1 < r->step_count && target_is_reference(r->steps[s].target))
        s++;
    return r->steps[s].target->name;
}

const char *executor_describe(const executor *e, const judgement *j, char *text, size_t size)
{
    char label[200];
    criteria_label(e->criteria, j->part, label, sizeof label);
    if (isinf(j->error))
        return text_format(text, size, "%s disagrees with cpu on its shape, a NaN or an infinity",
                           label);
    return text_format(text, size, "%s is off by %.3g%% %s, against a %s of %.3g%%", label,
                       100 * j->error,
                       j->verdict == POOL_IS_OVER ? "over several inputs" : "on one input",
                       j->verdict == WRONG ? "limit" : "budget", 100 * j->budget);
}

judgement executor_judge(executor *e, const difference *differences, const deputy_buffer *inputs,
                         hash digest, outcome *out)
{
    bool real = !likeness_is_constant(inputs, e->runner->grouping->graph->view.input_count) &&
                !calibration_has_sample(e->table->calibration, digest);
    pthread_mutex_lock(&e->lock);
    bool was_on = e->probation.is_on;
    judgement j = probation_judge(&e->probation, differences, digest, real);
    out->error = j.error;
    out->doubts_floor =
        j.is_far_from_floor || (j.leans_on_floor && !was_on && e->good_calls > SETTLED_CALLS);
    out->is_often_over = j.verdict == OVER_BUDGET && ++e->over_budget_count >= LEAST_EVIDENCE &&
                         e->over_budget_count * CALLS_FOR_ONE_OVER > e->good_calls;
    out->probation_ended = was_on && !e->probation.is_on;
    pthread_mutex_unlock(&e->lock);
    if (j.verdict >= POOL_IS_OVER) {
        out->fault = j.verdict == WRONG ? FAULT_WRONG : FAULT_DOUBTFUL;
        out->slice = only_suspect(e->runner);
    }
    return j;
}

void executor_mark_state(executor *e, uint32_t output)
{
    pthread_mutex_lock(&e->lock);
    probation_mark_state(&e->probation, output);
    pthread_mutex_unlock(&e->lock);
}

bool executor_is_on_probation(executor *e)
{
    pthread_mutex_lock(&e->lock);
    bool is_on = e->probation.is_on;
    pthread_mutex_unlock(&e->lock);
    return is_on;
}

int64_t executor_good_calls(const executor *e)
{
    return e->good_calls;
}

runner *executor_runner(executor *e)
{
    return e->runner;
}

tensor_copy *executor_copies(executor *e, pool *p, uint32_t *out_count)
{
    const runner *r = e->runner;
    tensor_copy *copies =
        POOL_NEW(p, tensor_copy, r->grouping->graph->view.input_count + r->output_count);
    *out_count = 0;
    pthread_mutex_lock(&e->lock);
    for (uint32_t c = 0; copies && c < r->crossing_count; c++) {
        const crossing *x = &r->crossings[c];
        const char *reason = x->remote
                                 ? "the caller's buffer is not shared memory at the backend's "
                                   "alignment, or the call was compared with cpu"
                                 : "the host allocates it only once its shape is known";
        const char *name = e->copied[c] ? pool_text(p, x->tensor->name) : NULL;
        if (name)
            copies[(*out_count)++] = (tensor_copy){name, reason, x->tensor->bytes};
    }
    pthread_mutex_unlock(&e->lock);
    return copies;
}
