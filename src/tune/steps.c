/* Findings are stored after each step, so that the next start can resume. */
#include "tune/steps.h"

#include "tune/calibrating.h"
#include "tune/exactness.h"
#include "tune/pricing.h"
#include "tune/search.h"
#include "tune/summarize.h"
#include "tune/support.h"
#include "tune/survey.h"

#include <stdlib.h>

/* Without `tune_seconds`, optional work stops after this long plus so many runs of the standby.
 * With int8 there are twice as many targets, and it gets twice as long. */
#define DEFAULT_NS (12 * SECOND)
#define DEFAULT_RUNS 60
/* With `tune_seconds` it stops after this share, so that there is time left to race and to judge.
 */
#define OPTIONAL_SHARE 0.5
#define LONGEST_LOCK_WAIT (60 * SECOND)

typedef struct steps {
    const tuning_request *request;
    const tuning_problem *problem;
    trials *trials;
    findings findings;
    choices choices;
    plan_cache cache;
    int64_t start;
    end_result ends[END_COUNT];
    tuned_plan *result;
} steps;

static void checkpoint(void *user)
{
    plan_cache_store_findings(&((steps *)user)->cache);
}

static void set_deadlines(steps *s)
{
    const options *o = s->problem->options;
    trials *t = s->trials;
    t->standby_ns = s->findings.standby_ns;
    if (!isnan(o->tune_seconds)) {
        int64_t ns = (int64_t)(fmin(o->tune_seconds, 1e8) * SECOND);
        t->deadline = s->start + ns;
        t->soft_deadline = s->start + (int64_t)(OPTIONAL_SHARE * (double)ns);
    } else if (s->request->steering.policy != POLICY_COVERAGE && !o->pin_count &&
               problem_pricing_backend(s->problem, CPU) == CPU && !isnan(t->standby_ns)) {
        int64_t ns = DEFAULT_NS + (int64_t)(DEFAULT_RUNS * t->standby_ns);
        t->soft_deadline = trials_now(t) + (s->problem->table->calibration ? 2 * ns : ns);
    }
}

/* Rejections that rested on synthetic inputs are tried again once there are enough real ones. */
static void reopen_marginal_rejections(steps *s)
{
    if (s->request->mode != PLAN_AGAIN || !sample_set_has_enough(s->problem->samples))
        return;
    for (size_t i = 0; i < (size_t)s->findings.group_count * s->findings.target_count; i++)
        if (s->findings.cells[i].evidence == EVIDENCE_MARGINAL)
            findings_reopen(&s->findings.cells[i]);
}

/* A long shot that is out of the running holds no memory while the others compile. */
static void close_idle_backends(steps *s)
{
    const target_table *table = s->problem->table;
    uint32_t idle = 0, busy = 0;
    for (int n = 0; n < (int)table->count; n++)
        *(choices_passes_over(&s->choices, n) ? &idle : &busy) |= 1U << table->targets[n].backend;
    for (int b = 1; b < (int)table->backend_count; b++)
        if (idle & ~busy & 1U << b)
            trials_close_backend(s->trials, b);
}

static deputy_status ask_all(steps *s, bool *out_any_allowed)
{
    close_idle_backends(s);
    for (int n = 1; n < (int)s->problem->table->count; n++) {
        if (choices_is_left_out(&s->choices, n))
            continue;
        if (!s->findings.columns[n].asked && !target_is_on_cpu(s->problem->table, n)) {
            TRY(support_ask(s->trials, &s->findings, n));
            checkpoint(s);
        }
        if (s->request->mode != INSPECT)
            TRY(exactness_require(s->trials, s->cache.env->store, &s->findings, n));
        for (uint32_t g = 0; g < s->findings.group_count; g++)
            *out_any_allowed |= findings_allow(&s->findings, g, n);
    }
    return DEPUTY_OK;
}

static deputy_status price_all(steps *s, blame *bl, bool rewritten)
{
    for (int n = (int)s->problem->table->count; n-- > 0;) {
        if (s->problem->table->targets[n].is_rewritten != rewritten)
            continue;
        while (!s->findings.columns[n].priced && !choices_is_left_out(&s->choices, n)) {
            plan *faulty = NULL;
            trial_fault seen;
            TRY(pricing_try(s->trials, &s->choices, n, &faulty, &seen));
            deputy_status status = faulty ? blame_if_repeated(bl, faulty, &seen) : DEPUTY_OK;
            free(faulty);
            TRY(status);
            checkpoint(s);
            close_idle_backends(s);
        }
    }
    return DEPUTY_OK;
}

static deputy_status survey_targets(steps *s, reference *ref)
{
    const target_table *table = s->problem->table;
    for (int n = 1; s->problem->options->layer_errors && n < (int)table->count; n++) {
        if (s->findings.columns[n].surveyed || choices_is_left_out(&s->choices, n) ||
            !target_answers(table, n))
            continue;
        TRY(reference_make(ref));
        TRY(survey_all(ref, &s->findings, n));
        s->findings.columns[n].surveyed = true;
    }
    return DEPUTY_OK;
}

static deputy_status measure_and_search(steps *s, const search *parts)
{
    tuned_plan *result = s->result;
    bool any_allowed = false;
    set_deadlines(s);
    TRY(calibrating_run(s->trials, &s->findings, s->request->mode == PLAN_AGAIN));
    TRY(ask_all(s, &any_allowed));
    if (s->request->mode == INSPECT)
        return search_settle_for_standby(&s->choices, result->summary, &result->plan);
    TRY(pricing_time_standby(s->trials, &s->choices));
    set_deadlines(s);
    if (any_allowed || problem_pricing_backend(s->problem, CPU) != CPU || s->problem->power_meter) {
        TRY(price_all(s, parts->blame, false));
        TRY(price_all(s, parts->blame, true)); /* They borrow from the plain targets' figures. */
    }
    TRY(search_run(parts, &result->plan));
    TRY(accuracy_conclude(parts->accuracy, result->plan, &result->criteria, result->summary));
    result->real_samples = parts->accuracy->is_accepted ? ENOUGH_SAMPLES : 0;
    return survey_targets(s, parts->accuracy->reference);
}

/* Only the findings and the choices outlive an attempt, since a shortage may end it anywhere. */
static deputy_status attempt(steps *s)
{
    tuned_plan *result = s->result;
    tuned_plan_clear(result);
    result->summary = plan_summary_create();
    if (!result->summary)
        return fail_memory();
    reference ref = {.problem = s->problem, .trials = s->trials, .findings = &s->findings};
    accuracy acc = {s->problem, s->trials, &s->findings, &ref,
                    .is_for_speed = s->request->steering.policy == POLICY_FASTEST};
    search parts = {s->trials,
                    &s->choices,
                    &acc,
                    NULL,
                    checkpoint,
                    s,
                    result->summary,
                    .gain_share = s->request->gain_share,
                    .staying_ns = s->request->staying_ns,
                    .ends = s->ends};
    deputy_status status =
        blame_create(&acc, &s->choices, s->request->mode == PLAN_AGAIN, &parts.blame);
    if (status == DEPUTY_OK)
        status = measure_and_search(s, &parts);
    blame_destroy(parts.blame);
    accuracy_destroy(&acc);
    reference_destroy(&ref);
    return status;
}

static bool can_leave_out(const steps *s, int b)
{
    const target_table *table = s->problem->table;
    bool cpu_has_recipes = table->count > 1 && target_is_on_cpu(table, 1);
    return !(s->choices.to_retry & 1U << b) && (b != CPU || cpu_has_recipes);
}

/* A backend gets a second try after a shortage, and is then left out of this tuning. Of cpu, only
 * the recipes are. */
static deputy_status outlast_shortages(steps *s)
{
    for (uint32_t were_short = 0;;) {
        s->trials->short_backend = CPU;
        deputy_status status = attempt(s);
        int b = s->trials->short_backend;
        bool is_second = were_short & 1U << b;
        if (!status_is_shortage(status) || (is_second && !can_leave_out(s, b)))
            return status;
        were_short |= 1U << b;
        if (!is_second)
            continue;
        journal_event(s->problem->journal, DEPUTY_LOG_WARNING, status_name(status),
                      s->problem->table->backends[b].spec->name,
                      "it cannot be tuned for now, and will be tried again: %s", status_message());
        choices_leave_out(&s->choices, b, status_message());
    }
}

/* Saves the winner's slices, so that the worker which will serve them need not compile them. */
static deputy_status hand_over_slices(steps *s)
{
    const plan *p = s->result->plan;
    if (plan_is_standby(p) || !plan_can_run(p, s->problem->table))
        return DEPUTY_OK;
    trial *loaded = NULL;
    trial_fault ignored;
    TRY(bundle_create(&s->result->blobs));
    deputy_status status = trials_load(s->trials, &(trial_request){.plan = p}, &loaded, &ignored);
    if (loaded)
        status = trials_save(s->trials, loaded, s->result->blobs);
    trials_release(s->trials, loaded);
    return status == DEPUTY_CANCELLED ? status : DEPUTY_OK;
}

static deputy_status conclude(steps *s)
{
    tuned_plan *result = s->result;
    result->standby_ns = s->findings.standby_ns;
    result->sizes = sizes_conclude(s->problem, &s->findings, s->ends);
    result->wants_fixed_shapes = sizes_want_fixed_shapes(s->problem, &s->findings, result->plan);
    result->provisional = result->summary->region.provisional;
    result->marginal = findings_rest_on(&s->findings, EVIDENCE_MARGINAL);
    result->hurried = findings_rest_on(&s->findings, EVIDENCE_NONE);
    result->steered = s->choices.is_steered;
    result->surveyed = s->problem->options->layer_errors;
    result->cures = s->findings.cures;
    result->origin = "tuned";
    result->is_fresh = true;
    TRY(summarize_plan(&s->choices, result->plan, result->summary));
    TRY(hand_over_slices(s));
    if (s->request->mode != INSPECT)
        tuned_plan_store(s->cache.env, result, s->request->memo);
    return DEPUTY_OK;
}

static deputy_status make_new_plan(steps *s)
{
    tuned_plan *result = s->result;
    plan_cache_recall_findings(&s->cache);
    sizes_review_findings(s->problem, &s->findings);
    reopen_marginal_rejections(s);
    deputy_status status = outlast_shortages(s);
    bool out_of_time = status == DEPUTY_TIMEOUT && trials_now(s->trials) >= s->trials->deadline;
    s->trials->deadline = NEVER;
    if (!out_of_time)
        TRY(status);
    if (!result->plan) {
        journal_event(s->problem->journal, DEPUTY_LOG_WARNING, "tuning", NULL,
                      "tune_seconds ran out before any plan was proved right, so cpu answers; the "
                      "next start goes on from here");
        result->unfinished = true;
        TRY(search_settle_for_standby(&s->choices, result->summary, &result->plan));
    }
    checkpoint(s);
    return conclude(s);
}

static bool recall_plan(steps *s, bool tries_bundle)
{
    if (s->request->mode != FIND_PLAN || s->choices.is_steered)
        return false;
    bool uses_bundle = tries_bundle && !s->choices.banned && !s->request->passes_over_bundle;
    return (uses_bundle && plan_cache_recall_bundled(&s->cache)) ||
           plan_cache_recall_plan(&s->cache);
}

static bool is_measured_on(const tuning_problem *problem, int device_kind)
{
    for (int n = 0; n < (int)problem->table->count; n++)
        if ((int)target_capabilities(problem->table, n)->device_kind == device_kind &&
            problem_timing(problem, n) == DEPUTY_TIMING_MEASURED)
            return true;
    return false;
}

/* Two tuners on one device would spoil each other's timings. Locks go in a fixed order, and a
 * process that has to wait for one keeps no worker meanwhile. */
static void lock_devices(steps *s, int *locks)
{
    static const char *const devices[] = {"cpu", "gpu", "npu"};
    const environment *env = s->cache.env;
    int64_t deadline = trials_now(s->trials) + LONGEST_LOCK_WAIT;
    for (int kind = 0; kind <= DEPUTY_DEVICE_NPU && env->store; kind++) {
        if (!is_measured_on(s->problem, kind) ||
            (locks[kind] = store_lock(env->store, devices[kind], 0, NULL)) >= 0)
            continue;
        if (s->request->backends)
            backend_set_close(s->request->backends);
        locks[kind] = store_lock(env->store, devices[kind], deadline, env->cancelled);
    }
}

static deputy_status find_plan(steps *s)
{
    const environment *env = s->cache.env;
    plan_cache_make_keys(&s->cache);
    if (recall_plan(s, true))
        return DEPUTY_OK;
    if (env->options->planning == PLANNING_OFF && s->request->mode != INSPECT)
        return fail(DEPUTY_NOT_FOUND, "no plan is stored for this model and these shapes, and "
                                      "planning is off; `deputy plan` makes one");
    int locks[DEPUTY_DEVICE_NPU + 1] = {-1, -1, -1};
    int64_t waiting_since = trials_now(s->trials);
    if (s->request->before_measuring)
        TRY(s->request->before_measuring(s->request->user));
    if (!s->choices.is_steered)
        lock_devices(s, locks);
    int64_t waited = trials_now(s->trials) - waiting_since;
    s->start += waited;
    /* Whoever held the lock may have been making this very plan. */
    deputy_status status =
        waited > MILLISECOND && recall_plan(s, false) ? DEPUTY_OK : make_new_plan(s);
    for (size_t kind = 0; kind < COUNT_OF(locks); kind++)
        store_unlock(locks[kind]);
    return status;
}

deputy_status steps_find_plan(const environment *env, const tuning_request *request, trials *t,
                              int64_t start, tuned_plan *result)
{
    steps s = {request, t->problem, t, .start = start, .result = result};
    s.cache = (plan_cache){env, request->memo, &s.choices, result};
    t->cancelled = env->cancelled;
    t->activity = request->activity;
    t->progress = request->progress;
    t->show_life = request->show_life;
    t->user = request->user;
    deputy_status status =
        findings_init(&s.findings, t->problem->gs->count, t->problem->table->count);
    if (status == DEPUTY_OK)
        status = choices_init(&s.choices, t->problem, &s.findings, &request->steering);
    if (status == DEPUTY_OK)
        status = find_plan(&s);
    result->to_retry = s.choices.to_retry;
    choices_destroy(&s.choices);
    findings_destroy(&s.findings);
    return status;
}
