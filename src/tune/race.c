/* Times plans against each other. A machine's speed drifts within seconds, so the plans take short
 * turns, and each round counts only through its ratios to one of them, the baseline. */
#include "tune/race.h"

#include "base/median.h"
#include "tune/solve.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_ROUNDS 3
#define CROWDED_SHARE 0.3 /* Other programs spoil a round that waits this much for a core. */
#define MOST_ROUNDS 41
#define TURN_NS (3 * MILLISECOND)
#define MOST_RUNS_IN_A_TURN 24
#define MOST_RETAKES 2 /* Of one turn. */
#define MOST_LULLS_IN_VAIN 6
/* A plan leaves once it is behind by this, over the root of the number of rounds. */
#define LOSING_MARGIN 0.5

typedef struct entrant {
    plan *plan;
    trial *loaded;                      /* NULL if nothing in the plan is measured. */
    double *times;                      /* [round][slice], and then the round's total. */
    double *scratch;                    /* A time for each slice. */
    double usual_ns, end_ns[END_COUNT]; /* The least, or NaN. */
    bool skips_ends;
    uint32_t rounds;
    bool has_left;
} entrant;

typedef struct timing_run {
    trials *trials;
    const choices *choices;
    race *race;
    entrant entrants[MAX_RACED];
    const entrant *baseline; /* The standby, and later the leader. It runs in every round. */
    bool disturbed[MOST_ROUNDS];
    uint32_t clean_rounds;
    pool pool;
} timing_run;

static bool is_measured(const tuning_problem *problem, int target_number)
{
    return problem_timing(problem, target_number) == DEPUTY_TIMING_MEASURED;
}

static double *round_of(const entrant *r, uint32_t round)
{
    return r->times + round * (r->plan->slice_count + 1);
}

static deputy_status prepare(timing_run *k, entrant *r, bool is_standby)
{
    bool any_measured = is_standby;
    for (uint32_t s = 0; s < r->plan->slice_count && !k->race->fault.rejection; s++) {
        plan_slice *slice = &r->plan->slices[s];
        deputy_timing timing = problem_timing(k->trials->problem, slice->target);
        any_measured |= timing == DEPUTY_TIMING_MEASURED;
        slice->figures = NO_FIGURES;
        if (timing == DEPUTY_TIMING_MEASURED || timing == DEPUTY_TIMING_NONE)
            continue;
        const trial_estimate *estimate = NULL;
        TRY(trials_estimate(k->trials, r->plan, s, &estimate, &k->race->fault));
        deputy_cost cost = estimate->whole;
        slice->figures = (figures){(double)cost.ns, cost.power_mw > 0 ? cost.power_mw : NAN,
                                   cost.memory_bytes ? (double)cost.memory_bytes : NAN};
    }
    if (!any_measured || k->race->fault.rejection || (is_standby && k->race->is_unpaired))
        return DEPUTY_OK;
    r->times = POOL_NEW(&k->pool, double, MOST_ROUNDS *(r->plan->slice_count + 1));
    r->scratch = POOL_NEW(&k->pool, double, r->plan->slice_count);
    plan *runnable =
        !k->pool.failed ? problem_stand_in(k->trials->problem, r->plan, is_measured) : NULL;
    if (!runnable)
        return fail_memory();
    deputy_status status =
        trials_load(k->trials, &(trial_request){.plan = runnable}, &r->loaded, &k->race->fault);
    free(runnable);
    for (uint32_t s = 0; r->loaded && s < r->loaded->slice_count; s++)
        r->plan->slices[s].joins_stage &= !r->loaded->slices[s].runs_in_turn;
    return status;
}

/* cpu is in a worker here, but will not be when it serves. */
static double slice_time(const timing_run *k, const entrant *r, uint32_t s)
{
    const struct trial_slice *slice = &r->loaded->slices[s];
    bool is_on_cpu = target_is_on_cpu(k->trials->problem->table, r->plan->slices[s].target);
    return (double)(is_on_cpu ? slice->engine_ns : slice->wall_ns);
}

/* It also leaves each slice's time in the entrant's `scratch`. */
static double latest_time(const timing_run *k, entrant *r)
{
    for (uint32_t s = 0; s < r->loaded->slice_count; s++)
        r->scratch[s] = slice_time(k, r, s);
    return fmax(plan_time(r->plan, r->scratch) + (double)r->loaded->excess_ns, 1);
}

/* Engines are quicker on the shapes that they have just had, which calls of a range seldom repeat.
 * So the ends come before each run of the usual call: both at first, and then the cheaper one. An
 * end may have inner shapes that the plan was not made for, so a failure there only stops this. */
static deputy_status time_ends(timing_run *k, entrant *r, bool wants_both)
{
    sample *const *ends = k->trials->problem->ends;
    for (int e = END_COUNT; k->race->tries_ends && !r->skips_ends && e-- > 0;) {
        if (!ends[e] || !(wants_both || e == SHORT_END || !ends[SHORT_END]))
            continue;
        trial_fault met;
        TRY(trials_run(k->trials, r->loaded, ends[e], &met));
        r->skips_ends = met.rejection;
        r->end_ns[e] = met.rejection ? NAN : fmin(r->end_ns[e], latest_time(k, r));
    }
    return DEPUTY_OK;
}

static deputy_status take_turn(timing_run *k, entrant *r, uint32_t round)
{
    double *times = round_of(r, round);
    uint32_t count = r->plan->slice_count;
    double spent = 0;
    times[count] = INFINITY;
    for (int run = 0; run < MOST_RUNS_IN_A_TURN && spent < TURN_NS; run++) {
        if (run)
            TRY(time_ends(k, r, round < LEAST_ROUNDS));
        TRY(trials_run(k->trials, r->loaded, k->trials->problem->first, &k->race->fault));
        if (k->race->fault.rejection)
            return plan_is_standby(r->plan) ? fail(DEPUTY_FAILED, "cpu: %s", k->race->fault.text)
                                            : DEPUTY_OK;
        double total = latest_time(k, r);
        spent += total;
        for (uint32_t s = 0; total < times[count] && s < r->loaded->slice_count; s++)
            times[s] = r->scratch[s];
        times[count] = fmin(times[count], total);
        r->usual_ns = fmin(r->usual_ns, total);
    }
    r->rounds = round + 1;
    journal_count(k->trials->problem->journal, COUNTER_MEASUREMENTS, 1);
    return DEPUTY_OK;
}

static double baseline_ns(const timing_run *k, uint32_t round)
{
    return k->race->is_unpaired ? k->choices->findings->standby_ns
                                : round_of(k->baseline, round)[k->baseline->plan->slice_count];
}

/* The times of one slice, or of the whole, in the rounds that count; over the baseline's if
 * `relative`. */
static uint32_t gather(const timing_run *k, const entrant *r, uint32_t slice, bool relative,
                       double *out)
{
    uint32_t clean = 0;
    for (uint32_t round = 0; round < r->rounds; round++)
        clean += !k->disturbed[round];
    uint32_t count = 0;
    for (uint32_t round = 0; round < r->rounds; round++)
        if (clean < LEAST_ROUNDS || !k->disturbed[round])
            out[count++] = round_of(r, round)[slice] / (relative ? baseline_ns(k, round) : 1);
    return count;
}

static double ratio_of(const timing_run *k, const entrant *r, uint32_t slice)
{
    double values[MOST_ROUNDS];
    return median_of(values, gather(k, r, slice, true, values));
}

static bool is_contending(const timing_run *k, const entrant *r)
{
    return r->loaded && !r->has_left &&
           problem_plan_timing(k->trials->problem, r->plan) == DEPUTY_TIMING_MEASURED;
}

/* Drops the plans that are clearly slower, and says whether more than one is left. */
static bool drop_losers(timing_run *k, uint32_t rounds)
{
    entrant *end = k->entrants + k->race->count;
    for (const entrant *r = k->entrants; r < end; r++)
        if (is_contending(k, r) && ratio_of(k, r, r->plan->slice_count) < 1)
            k->baseline = r;
    uint32_t staying = 0;
    for (entrant *r = k->entrants; r < end; r++) {
        if (is_contending(k, r) && r != k->baseline)
            r->has_left = ratio_of(k, r, r->plan->slice_count) > 1 + LOSING_MARGIN / sqrt(rounds);
        staying += r->loaded && !r->has_left;
    }
    return staying > 1;
}

typedef struct disturbance {
    bool was_overlapped;
    int64_t ns, crowded_ns;
} disturbance;

static deputy_status take_watched_turn(timing_run *k, entrant *r, uint32_t round, disturbance *out)
{
    const trials *t = k->trials;
    unsigned activity = trials_activity(t);
    int64_t start = trials_now(t), crowded = trials_crowded_ns(t);
    TRY(take_turn(k, r, round));
    *out = (disturbance){trials_were_overlapped(t, activity), trials_now(t) - start,
                         trials_crowded_ns(t) - crowded};
    return DEPUTY_OK;
}

/* A slow model gets few rounds, and a whole one seldom fits between the application's requests. So
 * a turn that met a call is taken again in the next lull, unless that keeps proving useless. */
static deputy_status retake_in_lulls(timing_run *k, entrant *r, uint32_t round, disturbance *met)
{
    trials *t = k->trials;
    if (round_of(r, round)[r->plan->slice_count] < SLOW_NS)
        return DEPUTY_OK;
    for (int i = 0; i < MOST_RETAKES && met->was_overlapped && !k->race->fault.rejection &&
                    t->lulls_in_vain < MOST_LULLS_IN_VAIN;
         i++) {
        if (trials_await_lull(t))
            TRY(take_watched_turn(k, r, round, met));
        t->lulls_in_vain = met->was_overlapped ? t->lulls_in_vain + 1 : 0;
    }
    return DEPUTY_OK;
}

static deputy_status run_round(timing_run *k, uint32_t round, bool is_warm_up)
{
    disturbance all = {0};
    for (uint32_t i = 0; i < k->race->count && !k->race->fault.rejection; i++) {
        k->race->faulty = (i + round) % k->race->count;
        entrant *r = &k->entrants[k->race->faulty];
        bool is_warm = r == k->entrants && !isnan(k->choices->findings->standby_ns);
        if (!r->loaded || r->has_left || (is_warm_up && is_warm))
            continue;
        disturbance met;
        TRY(time_ends(k, r, round < LEAST_ROUNDS));
        TRY(take_watched_turn(k, r, round, &met));
        if (!is_warm_up)
            TRY(retake_in_lulls(k, r, round, &met));
        all = (disturbance){all.was_overlapped || met.was_overlapped, all.ns + met.ns,
                            all.crowded_ns + met.crowded_ns};
    }
    k->disturbed[round] =
        all.was_overlapped || (double)all.crowded_ns > CROWDED_SHARE * (double)all.ns;
    k->clean_rounds += !k->disturbed[round];
    return DEPUTY_OK;
}

static deputy_status run_rounds(timing_run *k)
{
    TRY(run_round(k, 0, true));
    k->clean_rounds = 0;
    int64_t end = trials_now(k->trials) + k->race->length_ns;
    for (uint32_t round = 0; round < MOST_ROUNDS && !k->race->fault.rejection; round++) {
        if (round >= (k->race->is_unpaired ? 1 : LEAST_ROUNDS) && trials_now(k->trials) > end)
            break;
        if (k->race->is_contest && k->clean_rounds >= LEAST_ROUNDS &&
            !drop_losers(k, k->clean_rounds))
            break;
        TRY(run_round(k, round, false));
    }
    return DEPUTY_OK;
}

/* From the median absolute deviation, as for a normal distribution. */
static double noise_of(const timing_run *k, const entrant *r)
{
    double values[MOST_ROUNDS];
    uint32_t count = gather(k, r, r->plan->slice_count, true, values);
    double middle = median_of(values, count);
    for (uint32_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - middle) / middle;
    return 1.86 * median_of(values, count) / sqrt(count);
}

/* What the executor spends on copying and scanning the region's own inputs and outputs. */
static double edge_ns(const entrant *r, uint32_t s)
{
    const double ns_per_byte = 0.12;
    return r->plan->slices[s].target == CPU ? 0
                                            : ns_per_byte * (double)r->loaded->slices[s].edge_bytes;
}

static void record(timing_run *k, uint32_t i)
{
    const entrant *r = &k->entrants[i];
    plan *p = r->plan;
    if (r->loaded) {
        for (uint32_t s = 0; s < p->slice_count; s++)
            r->scratch[s] = ratio_of(k, r, s);
        double standby = k->race->is_unpaired ? 1 : ratio_of(k, k->entrants, 1);
        double scale = k->choices->findings->standby_ns / standby * ratio_of(k, r, p->slice_count) /
                       fmax(plan_time(p, r->scratch), 1e-12);
        for (uint32_t s = 0; s < p->slice_count; s++)
            if (is_measured(k->trials->problem, p->slices[s].target))
                p->slices[s].figures.ns =
                    s < r->loaded->slice_count ? r->scratch[s] * scale + edge_ns(r, s) : 0;
        k->race->noise[i] = problem_plan_timing(k->trials->problem, p) == DEPUTY_TIMING_MEASURED
                                ? noise_of(k, r)
                                : 0;
    } else if (i == 0 && is_measured(k->trials->problem, CPU)) { /* It has sat this race out. */
        p->slices[0].figures.ns = k->choices->findings->standby_ns;
    }
    for (int e = 0; e < END_COUNT; e++)
        k->race->end_ratios[i][e] = r->end_ns[e] / r->usual_ns;
    solve_totals(k->choices, p);
}

static deputy_status time_plans(timing_run *k)
{
    race *r = k->race;
    for (uint32_t i = 0; i < r->count && !r->fault.rejection; i++) {
        r->faulty = i;
        r->noise[i] = 0;
        k->entrants[i] = (entrant){r->plans[i], .usual_ns = NAN, .end_ns = {NAN, NAN}};
        TRY(prepare(k, &k->entrants[i], i == 0));
    }
    if (!r->fault.rejection)
        TRY(run_rounds(k));
    if (r->fault.rejection)
        return DEPUTY_OK;
    double values[MOST_ROUNDS];
    r->contended = k->clean_rounds < LEAST_ROUNDS;
    r->was_never_quiet = !k->clean_rounds;
    if (isnan(k->choices->findings->standby_ns))
        k->choices->findings->standby_ns =
            median_of(values, gather(k, k->entrants, 1, false, values));
    for (uint32_t i = 0; i < r->count; i++)
        record(k, i);
    return DEPUTY_OK;
}

static deputy_status race_together(trials *t, const choices *ch, race *r)
{
    timing_run k = {.trials = t, .choices = ch, .race = r};
    k.baseline = k.entrants;
    r->fault = NO_TRIAL_FAULT;
    int64_t start = trials_now(t);
    deputy_status status = time_plans(&k);
    journal_span(ch->problem->journal,
                 &(span){"tuner", "race", "race", start, trials_now(t), 0, false});
    for (uint32_t i = r->count; i-- > 0;)
        trials_keep(t, k.entrants[i].loaded);
    pool_free(&k.pool);
    return status;
}

/* Races the standby and plans [first, first + count), and puts their results into the whole race.
 */
static deputy_status race_some(trials *t, const choices *ch, race *whole, uint32_t first,
                               uint32_t count, bool is_unpaired)
{
    race some = *whole;
    some.count = 1 + count;
    some.is_unpaired = is_unpaired;
    for (uint32_t i = 0; i < count; i++)
        some.plans[1 + i] = whole->plans[first + i];
    TRY(race_together(t, ch, &some));
    for (uint32_t i = 0; i < count; i++)
        whole->noise[first + i] = some.noise[1 + i];
    for (uint32_t i = is_unpaired; i <= count; i++)
        memcpy(whole->end_ratios[i ? first + i - 1 : 0], some.end_ratios[i],
               sizeof some.end_ratios[i]);
    whole->contended |= some.contended;
    whole->was_never_quiet |= some.was_never_quiet;
    whole->fault = some.fault;
    whole->faulty = some.faulty ? first + some.faulty - 1 : 0;
    return DEPUTY_OK;
}

/* Where not even two plans fit, a contest times the standby again, so that the times which it
 * compares are taken one soon after the other. */
static deputy_status time_standby_again(trials *t, const choices *ch, race *r)
{
    double before = ch->findings->standby_ns;
    ch->findings->standby_ns = NAN;
    deputy_status status = race_some(t, ch, r, 1, 0, false);
    if (isnan(ch->findings->standby_ns))
        ch->findings->standby_ns = before;
    return status;
}

deputy_status race_run(trials *t, const choices *ch, race *r)
{
    uint32_t most = trials_most_loaded(t);
    if (r->count <= most)
        return race_together(t, ch, r);
    bool is_unpaired = r->is_unpaired || most == 1;
    uint32_t step = is_unpaired ? most : most - 1;
    r->contended = r->was_never_quiet = false;
    r->noise[0] = 0;
    r->fault = NO_TRIAL_FAULT;
    if (is_unpaired && r->is_contest && !r->is_unpaired)
        TRY(time_standby_again(t, ch, r));
    for (uint32_t first = 1; first < r->count && !r->fault.rejection; first += step)
        TRY(race_some(t, ch, r, first, step < r->count - first ? step : r->count - first,
                      is_unpaired));
    return DEPUTY_OK;
}
