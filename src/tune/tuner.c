/* The order of a tuning's steps. Findings are stored after each, so the next start can resume. */
#include "tune/reference.h"

#include "store/summary_json.h"

#include <stdlib.h>

/* Without `tune_seconds`, optional work stops after this long plus so many runs of the standby. */
#define DEFAULT_NS (12 * SECOND)
#define DEFAULT_RUNS 60
/* With it, after this share, so that there is time left to race and to judge. */
#define OPTIONAL_SHARE 0.5
#define LONGEST_LOCK_WAIT (60 * SECOND)

static bool is_steered(const tuning *t)
{
    const steering *s = &t->request->steering;
    bool steered = s->avoided != NULL;
    for (int b = 0; b < MAX_BACKENDS; b++)
        steered |=
            s->backends[b].dropped || s->backends[b].slowdown > 0 || s->backends[b].relief > 0;
    return steered;
}

static deputy_status prepare_tables(tuning *t)
{
    uint32_t count = t->gs->count;
    t->choices = POOL_NEW(&t->pool, uint32_t, count);
    t->compulsions = POOL_NEW(&t->pool, compulsion, count);
    t->work_before = POOL_NEW(&t->pool, double, count + 1);
    t->result->budgets = calloc(t->gs->graph->view.output_count + 1, sizeof(budget));
    t->rejected = json_array();
    if (t->pool.failed || !t->result->budgets || !t->rejected)
        return fail_memory();
    for (uint32_t g = 0; g < count; g++)
        t->work_before[g + 1] = t->work_before[g] + nominal_ns(t, g);
    for (int b = (int)t->table->backend_count - 1; b > CPU; b--) {
        const backend_facts *facts = &t->table->backends[b];
        if (facts->status == DEPUTY_OK && facts->capabilities.features & DEPUTY_ESTIMATES_CPU &&
            facts->capabilities.timing != DEPUTY_TIMING_MEASURED &&
            facts->capabilities.timing != DEPUTY_TIMING_NONE)
            t->cpu_estimator = b;
    }
    return findings_init(&t->findings, count, t->table->count);
}

static deputy_status prepare(tuning *t)
{
    tuned_plan *result = t->result;
    const tuning_request *request = t->request;
    sample *samples[MAX_SAMPLES];
    for (uint32_t i = sample_set_take(request->samples, samples); i-- > 0;) {
        sample_release(t->first);
        t->first = samples[i];
    }
    if (!t->first)
        return fail_memory();
    tuning_progress(t, "opening the backends");
    t->table = &result->table;
    bool cpu_alone = request->steering.policy == POLICY_CPU && request->mode != INSPECT;
    TRY(target_table_fill(&result->table, request->backends,
                          cpu_alone ? 1 : request->backends->count, &t->env,
                          graph_is_quantized(&request->region->view)));
    backend *cpu = NULL;
    graph *shaped = NULL;
    TRY(tuning_backend(t, CPU, &cpu));
    TRY(shape_region(&t->env, cpu, request->region, t->first, &shaped));
    deputy_status status = grouping_create(shaped, &result->grouping);
    graph_release(shaped);
    TRY(status);
    t->gs = result->grouping;
    if (t->gs->count == 0 || t->gs->graph->view.output_count == 0)
        return fail(DEPUTY_UNSUPPORTED, "the region computes nothing");
    for (uint32_t b = 1; b < t->table->backend_count; b++) {
        deputy_status opened = t->table->backends[b].status;
        if (opened == DEPUTY_CRASHED || opened == DEPUTY_TIMEOUT || opened == DEPUTY_RESET ||
            opened == DEPUTY_BUSY || opened == DEPUTY_FAILED)
            result->to_retry |= 1U << b;
    }
    result->steered = is_steered(t);
    TRY(prepare_tables(t));
    find_power_meter(t);
    make_keys(t);
    return DEPUTY_OK;
}

static void set_deadlines(tuning *t, int64_t start)
{
    double seconds = t->env.options->tune_seconds;
    if (!isnan(seconds)) {
        int64_t ns = (int64_t)(fmin(seconds, 1e8) * SECOND);
        t->env.deadline = start + ns;
        t->soft_deadline = start + (int64_t)(OPTIONAL_SHARE * (double)ns);
    } else if (t->request->steering.policy != POLICY_COVERAGE && !t->env.options->pin_count &&
               t->cpu_estimator == CPU && !isnan(t->findings.standby_ns)) {
        t->soft_deadline =
            clock_now() + DEFAULT_NS + (int64_t)(DEFAULT_RUNS * t->findings.standby_ns);
    }
}

/* Verdicts that rested on synthetic inputs are taken again once there are enough real ones. */
static void reopen_marginal_verdicts(tuning *t)
{
    if (t->request->mode != PLAN_AGAIN || t->request->samples->real_count < ENOUGH_SAMPLES)
        return;
    for (size_t i = 0; i < (size_t)t->gs->count * t->table->count; i++) {
        cell *c = &t->findings.cells[i];
        if (c->marginal)
            findings_reopen(c);
    }
}

static deputy_status ask_all(tuning *t, bool *out_any_open)
{
    for (int n = 1; n < (int)t->table->count; n++) {
        if (!t->findings.columns[n].asked) {
            TRY(ask_for_support(t, n));
            store_findings(t);
        }
        for (uint32_t g = 0; g < t->gs->count; g++)
            *out_any_open |= is_open_to(t, g, n);
    }
    return DEPUTY_OK;
}

static deputy_status price_all(tuning *t)
{
    for (int n = (int)t->table->count; n-- > 0;) {
        if (t->findings.columns[n].priced)
            continue;
        TRY(price_target(t, n));
        store_findings(t);
    }
    return DEPUTY_OK;
}

static deputy_status survey_all(tuning *t)
{
    for (int n = 1; t->env.options->layer_errors && n < (int)t->table->count; n++) {
        if (t->findings.columns[n].surveyed ||
            !(target_capabilities(t->table, n)->features & DEPUTY_RUNS))
            continue;
        TRY(make_reference(t));
        tuning_progress(t, "measuring each layer's error on %s", name_of(t, n));
        TRY(survey(t, n, NO_GROUP, &(exam){{0, 1}, 2}));
        t->findings.columns[n].surveyed = true;
    }
    return DEPUTY_OK;
}

/* The winner's slices, so that the worker which will serve them need not compile them again. */
static deputy_status hand_over_slices(tuning *t)
{
    const plan *p = t->result->plan;
    if (plan_is_standby(p) || !plan_can_run(p, t->table))
        return DEPUTY_OK;
    runner *r = NULL;
    flaw f;
    TRY(bundle_create(&t->result->blobs));
    TRY(trial_load(t, p, NULL, 0, &r, &f));
    deputy_status status = DEPUTY_OK;
    for (uint32_t s = 0; r && status == DEPUTY_OK && s < r->step_count; s++)
        status = slice_save(&t->env, r->steps[s].target, r->steps[s].graph, &r->steps[s].slice,
                            NULL, t->result->blobs);
    runner_destroy(r);
    return status == DEPUTY_CANCELLED ? status : DEPUTY_OK;
}

static deputy_status measure_and_search(tuning *t, int64_t start)
{
    bool any_open = false;
    set_deadlines(t, start);
    TRY(ask_all(t, &any_open));
    if (t->request->mode == INSPECT)
        return settle_for_standby(t);
    TRY(price_standby(t));
    set_deadlines(t, start);
    if (any_open || t->cpu_estimator != CPU || t->meter.path[0])
        TRY(price_all(t));
    TRY(search(t));
    return survey_all(t);
}

static deputy_status make_new_plan(tuning *t, int64_t start)
{
    recall_findings(t);
    reopen_marginal_verdicts(t);
    deputy_status status = measure_and_search(t, start);
    bool out_of_time = status != DEPUTY_OK && clock_now() >= t->env.deadline;
    t->env.deadline = NEVER;
    if (out_of_time && !t->result->plan) {
        journal_event(t->env.journal, DEPUTY_LOG_WARNING, "tuning", NULL,
                      "tune_seconds ran out before any plan was proved right, so cpu answers; the "
                      "next start goes on from here");
        t->result->unfinished = true;
        status = settle_for_standby(t);
    } else if (out_of_time) {
        status = DEPUTY_OK;
    }
    TRY(status);
    store_findings(t);
    for (size_t i = 0; i < (size_t)t->gs->count * t->table->count; i++)
        t->result->marginal |= t->findings.cells[i].marginal;
    t->result->standby_ns = t->findings.standby_ns;
    t->result->origin = "tuned";
    t->result->is_fresh = true;
    TRY(describe(t));
    TRY(hand_over_slices(t));
    if (t->request->mode != INSPECT)
        tuned_plan_store(&t->env, t->result, t->request->memo);
    return DEPUTY_OK;
}

static deputy_status find_plan(tuning *t, int64_t start)
{
    TRY(prepare(t));
    bool may_recall = t->request->mode == FIND_PLAN && !t->result->steered;
    if (may_recall && recall_plan(t))
        return DEPUTY_OK;
    if (t->env.options->planning == PLANNING_OFF && t->request->mode != INSPECT)
        return fail(DEPUTY_NOT_FOUND, "no plan is stored for this model and these shapes, and "
                                      "planning is off; `deputy plan` makes one");
    /* Two tuners on one device would spoil each other's timings. Locks go in a fixed order. */
    int locks[DEPUTY_DEVICE_NPU + 1] = {-1, -1, -1};
    static const char *const devices[] = {"cpu", "gpu", "npu"};
    int64_t waiting_since = clock_now();
    for (int kind = 0; kind <= DEPUTY_DEVICE_NPU && !t->result->steered; kind++) {
        bool is_used = false;
        for (int n = 0; n < (int)t->table->count; n++)
            is_used |= (int)target_capabilities(t->table, n)->device_kind == kind &&
                       timing_of(t, n) == DEPUTY_TIMING_MEASURED;
        if (is_used)
            locks[kind] = store_lock(t->env.store, devices[kind], waiting_since + LONGEST_LOCK_WAIT,
                                     t->env.cancelled);
    }
    int64_t waited = clock_now() - waiting_since;
    /* Whoever held the lock may have been making this very plan. */
    deputy_status status = may_recall && waited > 20 * MILLISECOND && recall_plan(t)
                               ? DEPUTY_OK
                               : make_new_plan(t, start + waited);
    for (size_t kind = 0; kind < COUNT_OF(locks); kind++)
        store_unlock(locks[kind]);
    return status;
}

static deputy_status summarize(tuned_plan *tuned)
{
    tuned->summary = plan_summary_create();
    if (!tuned->summary)
        return fail_memory();
    json_t *all = json_loads(tuned->description, 0, NULL);
    json_object_set(all, "notices", tuned->notices);
    schema_read(&plan_summary_schema, all, &tuned->summary->pool, tuned->summary);
    json_decref(all);
    return all && !tuned->summary->pool.failed ? DEPUTY_OK : fail_memory();
}

deputy_status tuner_run(const environment *env, const tuning_request *request, tuned_plan **out)
{
    tuning t = {.env = *env, .request = request, .soft_deadline = NEVER};
    t.result = calloc(1, sizeof *t.result);
    int64_t start = clock_now();
    deputy_status status = t.result ? find_plan(&t, start) : fail_memory();
    if (status == DEPUTY_OK)
        status = summarize(t.result);
    journal_span(env->journal, &(span){"tuner", "tune", "tune", start, clock_now(), 0, false});
    trial_release_all(&t);
    accuracy_destroy(t.accuracy);
    findings_destroy(&t.findings);
    json_decref(t.candidates);
    json_decref(t.rejected);
    json_decref(t.accuracy_json);
    sample_release(t.first);
    pool_free(&t.pool);
    if (status != DEPUTY_OK)
        tuned_plan_destroy(t.result);
    *out = status == DEPUTY_OK ? t.result : NULL;
    return status;
}

void tuned_plan_destroy(tuned_plan *tuned)
{
    if (!tuned)
        return;
    grouping_destroy(tuned->grouping);
    bundle_destroy(tuned->blobs);
    json_decref(tuned->notices);
    free(tuned->description);
    plan_summary_release(tuned->summary);
    free(tuned->budgets);
    free(tuned->plan);
    free(tuned);
}
