/* Summed costs mispredict, since cuts lose fusion and change layouts. So the planner only proposes
 * plans, and a race decides. */
#include "tune/search.h"

#include "base/text.h"
#include "tune/accept.h"
#include "tune/labels.h"
#include "tune/race.h"
#include "tune/solve.h"

#include <stdlib.h>
#include <string.h>

#define RACE_NS (2500 * MILLISECOND)
#define LEAST_MARGIN 0.02
/* Of the model's call. A plan changes answers a little, and has costs that a race does not see:
 * workers, checks and cold caches. */
#define LEAST_GAIN 0.05
#define MOST_MARGIN 0.08
/* The ends of a range get few runs, and a better plan there costs another search. */
#define END_MARGIN 0.15
/* On a real device a plan of more slices than this loses, whatever was predicted. */
#define MANY_SLICES 12
#define MOST_MIXED 4
#define CHEAP_TO_RACE_NS (5 * MILLISECOND) /* A model that is quicker compiles quickly too. */
#define LEAST_WORTH_VETTING 2              /* Mixed plans. */
/* When time is dear, a plan predicted to lose by this much is not raced. */
#define FAR_BEHIND 1.4
#define ROUGHLY_FAR_BEHIND 4 /* Likewise, if it was priced on a busy machine. */
#define UNCUT_MARGIN 1.25    /* A mixed plan that gains more than this is worth curing. */

typedef struct candidate {
    strategy strategy;
    plan *plan;
    bool is_eligible; /* It keeps to the choices. */
    bool was_raced;
    double noise;
    double end_ns[END_COUNT]; /* At the ends of a range, if it was raced there; else 0 or NaN. */
} candidate;

typedef struct shortlist {
    candidate candidates[MAX_RACED];
    uint32_t count, mixed_count;
    /* Greedy plans that won an earlier round, and were wrong. */
    candidate_summary wrong[MAX_TARGETS];
    uint32_t wrong_count;
    bool distrusts_cuts; /* A mixed plan has been wrong where the same nodes uncut were right. */
} shortlist;

static void clear_shortlist(shortlist *f)
{
    while (f->count)
        free(f->candidates[--f->count].plan);
    f->mixed_count = 0;
}

static bool is_new_to(const shortlist *f, const plan *p)
{
    for (uint32_t i = 0; i < f->count; i++)
        if (plan_equal(f->candidates[i].plan, p))
            return false;
    return true;
}

/* Whether no plan so far keeps to the choices and comes as close to the limits. */
static bool is_needed(const search *s, const shortlist *f, const plan *p)
{
    for (const candidate *c = f->candidates; c < f->candidates + f->count; c++)
        if (c->is_eligible && solve_miss(s->choices, c->plan) <= solve_miss(s->choices, p))
            return false;
    return true;
}

static deputy_status enter(const search *s, shortlist *f, strategy how, const uint32_t *allowed)
{
    plan *p = NULL;
    TRY(solve_plan(s->choices, how, allowed, &p));
    bool is_mixed = how.greedy == NO_TARGET && !how.forms_stages;
    bool is_far_fetched = is_mixed &&
                          problem_plan_timing(s->choices->problem, p) == DEPUTY_TIMING_MEASURED &&
                          (p->slice_count > MANY_SLICES || f->mixed_count >= MOST_MIXED);
    /* A target that gets nothing would lend its name to a plan that is another's. */
    bool is_misnamed =
        how.greedy > CPU && !how.forms_stages && !memchr(p->target, how.greedy, p->group_count);
    if (is_misnamed || !is_new_to(f, p) || (is_far_fetched && !is_needed(s, f, p))) {
        free(p);
        return DEPUTY_OK;
    }
    bool is_eligible = true;
    for (uint32_t g = 0; g < p->group_count; g++)
        is_eligible &= (s->choices->allowed[g] >> p->target[g]) & 1;
    f->candidates[f->count++] = (candidate){how, p, .is_eligible = is_eligible};
    f->mixed_count += is_mixed;
    return DEPUTY_OK;
}

/* Simpler plans come first, and keep their place unless they are clearly beaten. What a cut really
 * costs is not known, so the planner is asked under a falling toll on each slice. */
static deputy_status make_shortlist(const search *s, shortlist *f)
{
    static const double tolls[] = {0.08, 0.04, 0.02, 0.01, 0.005, 0.002, 0};
    choices_update(s->choices);
    TRY(enter(s, f, (strategy){.greedy = CPU}, NULL));
    for (int n = 1; n < (int)s->choices->problem->table->count; n++)
        TRY(enter(s, f, (strategy){.greedy = n}, s->choices->allowed));
    double quickest = s->choices->findings->standby_ns;
    for (uint32_t i = 0; i < f->count; i++)
        quickest = fmin(quickest, f->candidates[i].plan->figures.ns);
    bool mixes = s->choices->problem->table->count > 1 && !f->distrusts_cuts;
    for (size_t i = 0; mixes && i < COUNT_OF(tolls); i++)
        TRY(enter(s, f, (strategy){NO_TARGET, .toll_ns = tolls[i] * quickest},
                  s->choices->allowed));
    return DEPUTY_OK;
}

/* The standby's rival is the host alone, which is quicker by what it takes to enter a region. Gives
 * that as a share of the standby's time, unless the plan's own time is not a real one. */
static double cost_of_staying(const search *s, const plan *p, const plan *standby)
{
    for (uint32_t i = 0; i < p->slice_count; i++)
        if (target_capabilities(s->choices->problem->table, p->slices[i].target)->timing !=
            DEPUTY_TIMING_MEASURED)
            return 0;
    return s->staying_ns > 0 ? s->staying_ns / standby->figures.ns : 0;
}

static bool beats(const search *s, const candidate *other, const candidate *best)
{
    double missed = solve_miss(s->choices, other->plan) - solve_miss(s->choices, best->plan);
    bool is_timed = other->noise > 0 || best->noise > 0;
    double least = plan_is_standby(best->plan) ? LEAST_GAIN : LEAST_MARGIN;
    double margin =
        fmin(fmax(2 * hypot(other->noise, best->noise), is_timed ? least : 0), MOST_MARGIN);
    if (missed != 0 && (fabs(missed) > margin || !solve_miss(s->choices, other->plan) ||
                        !solve_miss(s->choices, best->plan)))
        return missed < 0;
    double score = solve_score(s->choices, other->plan);
    if (isnan(score) || isnan(solve_score(s->choices, best->plan)))
        return other->plan->slice_count < best->plan->slice_count;
    if (plan_is_standby(best->plan) && s->choices->steering->policy == POLICY_FASTEST)
        margin = fmax(margin, LEAST_GAIN / (s->gain_share > 0 ? s->gain_share : 1)) +
                 cost_of_staying(s, other->plan, best->plan);
    return score < solve_score(s->choices, best->plan) * (1 - margin);
}

/* Before the race, only a greedy plan's time rests on a measurement. */
static bool is_greedy(const candidate *c)
{
    return c->strategy.greedy != NO_TARGET && !c->strategy.forms_stages;
}

static bool was_raced(const candidate *c)
{
    return c->was_raced;
}

/* `among` may be NULL. */
static candidate *best_of(const search *s, shortlist *f, bool (*among)(const candidate *))
{
    candidate *best = NULL;
    for (candidate *c = f->candidates; c < f->candidates + f->count; c++)
        if (c->is_eligible && (!among || among(c)) && (!best || beats(s, c, best)))
            best = c;
    return best;
}

/* Adds the plan that looks best, with its independent branches at the same time. Devices may hold
 * each other up, which only a race shows. */
static deputy_status enter_with_stages(const search *s, shortlist *f)
{
    const candidate *best = best_of(s, f, NULL);
    if (!best || s->choices->is_steered)
        return DEPUTY_OK;
    strategy how = best->strategy;
    how.forms_stages = true;
    return enter(s, f, how, s->choices->allowed);
}

static bool is_worth_racing(const search *s, const candidate *c, const candidate *expected)
{
    if (plan_is_standby(c->plan) ||
        problem_plan_timing(s->choices->problem, c->plan) != DEPUTY_TIMING_MEASURED ||
        solve_miss(s->choices, c->plan) < solve_miss(s->choices, expected->plan))
        return true;
    /* Cuts only ever cost more than was predicted, and each slice has to be compiled first. */
    if ((!is_greedy(c) || c->plan->slice_count > MANY_SLICES) && c != expected &&
        s->choices->findings->standby_ns > CHEAP_TO_RACE_NS)
        return solve_score(s->choices, c->plan) <
               (1 - LEAST_MARGIN) * solve_score(s->choices, expected->plan);
    bool is_rough =
        is_greedy(c) && s->choices->findings->columns[c->strategy.greedy].price_is_rough;
    bool is_far_behind =
        solve_score(s->choices, c->plan) >
        (is_rough ? ROUGHLY_FAR_BEHIND : FAR_BEHIND) * solve_score(s->choices, expected->plan);
    return !is_far_behind || !(findings_model_is_slow(s->choices->findings) ||
                               trials_are_late(s->trials) || c->plan->slice_count > MANY_SLICES);
}

static deputy_status race_shortlist(const search *s, shortlist *f, bool *out_met_fault)
{
    race r = {.is_contest = true, .length_ns = trials_are_late(s->trials) ? RACE_NS / 4 : RACE_NS};
    const candidate *expected = best_of(s, f, is_greedy);
    uint32_t eligible = 0;
    bool any_measured = false;
    for (candidate *c = f->candidates; c < f->candidates + f->count; c++) {
        c->was_raced = !expected || is_worth_racing(s, c, expected);
        if (!c->was_raced)
            continue;
        eligible += c->is_eligible;
        any_measured |=
            r.count && problem_plan_timing(s->choices->problem, c->plan) == DEPUTY_TIMING_MEASURED;
        r.plans[r.count++] = c->plan;
    }
    r.tries_ends = eligible >= 2 && any_measured;
    if (!r.tries_ends)
        r.length_ns = RACE_NS / 40;
    trials_progress(s->trials, "racing %u plans", r.count);
    TRY(race_run(s->trials, s->choices, &r));
    *out_met_fault = r.fault.rejection;
    if (*out_met_fault)
        return blame_if_repeated(s->blame, r.plans[r.faulty], &r.fault);
    uint32_t raced = 0;
    for (candidate *c = f->candidates; c < f->candidates + f->count; c++) {
        if (!c->was_raced)
            continue;
        for (int e = 0; e < END_COUNT; e++)
            c->end_ns[e] = c->plan->figures.ns * r.end_ratios[raced][e];
        c->noise = r.noise[raced++];
    }
    s->summary->region.provisional = r.contended && eligible > 1 && any_measured;
    return DEPUTY_OK;
}

static const char *name_of(const search *s, const candidate *c)
{
    const grouping *gs = s->choices->problem->gs;
    int greedy = c->strategy.greedy;
    if (plan_has_stages(c->plan))
        return "side by side";
    if (greedy == NO_TARGET || greedy == CPU)
        return greedy == CPU ? "cpu" : "mixed";
    uint32_t there = 0;
    uint32_t count = 0;
    for (uint32_t n = 0; n < gs->graph->view.node_count; n++) {
        count += gs->group_of[n] != NO_GROUP;
        there += gs->group_of[n] != NO_GROUP && c->plan->target[gs->group_of[n]] == greedy;
    }
    const char *name = problem_target_name(s->choices->problem, greedy);
    return there == count
               ? pool_format(&s->summary->pool, "all on %s", name)
               : pool_format(&s->summary->pool, "%u of %u nodes on %s", there, count, name);
}

static candidate_summary describe(const search *s, const candidate *c, double error)
{
    deputy_timing timing = problem_plan_timing(s->choices->problem, c->plan);
    if (timing == DEPUTY_TIMING_MEASURED && !c->was_raced && !plan_is_standby(c->plan))
        timing = DEPUTY_TIMING_ESTIMATED;
    return (candidate_summary){
        .name = name_of(s, c),
        .slices = c->plan->slice_count,
        .latency_ms = c->plan->figures.ns / MILLISECOND,
        .power_mw = c->plan->figures.power_mw,
        .source = problem_source(timing),
        .error = error,
    };
}

static bool is_timed_rival(const search *s, const candidate *c)
{
    return c->is_eligible && c->was_raced &&
           problem_plan_timing(s->choices->problem, c->plan) == DEPUTY_TIMING_MEASURED;
}

static end_result result_at_end(const search *s, const shortlist *f, const candidate *winner, int e)
{
    end_result result = END_NOT_TIMED;
    if (s->choices->steering->policy != POLICY_FASTEST || !is_timed_rival(s, winner))
        return result;
    for (const candidate *c = f->candidates; c < f->candidates + f->count; c++) {
        if (c == winner || !is_timed_rival(s, c))
            continue;
        bool is_standby = plan_is_standby(c->plan);
        double margin = is_standby ? LEAST_GAIN : END_MARGIN;
        bool is_faster = c->end_ns[e] > 0 && c->end_ns[e] < (1 - margin) * winner->end_ns[e];
        end_result own = !is_faster ? END_HOLDS : is_standby ? END_LOSES_TO_CPU : END_HAS_BETTER;
        result = own > result ? own : result;
    }
    return result;
}

static deputy_status choose(const search *s, const shortlist *f, const candidate *winner,
                            double error, plan **out)
{
    region_summary *region = &s->summary->region;
    region->candidates = POOL_NEW(&s->summary->pool, candidate_summary, f->count + f->wrong_count);
    if (!region->candidates)
        return fail_memory();
    for (const candidate *c = f->candidates; c < f->candidates + f->count; c++) {
        candidate_summary *described = &region->candidates[region->candidates_count++];
        *described = describe(s, c, c == winner ? error : plan_is_standby(c->plan) ? 0 : NAN);
        described->chosen = c == winner;
        s->choices->gains_too_little |=
            plan_is_standby(winner->plan) && s->choices->steering->policy == POLICY_FASTEST &&
            c->is_eligible && c->was_raced &&
            solve_miss(s->choices, c->plan) <= solve_miss(s->choices, winner->plan) &&
            solve_score(s->choices, c->plan) < solve_score(s->choices, winner->plan);
    }
    for (uint32_t i = 0; i < f->wrong_count; i++)
        region->candidates[region->candidates_count++] = f->wrong[i];
    *out = s->summary->pool.failed ? NULL : plan_copy(winner->plan);
    return *out ? DEPUTY_OK : fail_memory();
}

/* Unless the plan is right, this narrows the choices. A failure is tried again before anything is
 * blamed for it. */
static deputy_status judge(const search *s, plan *p, bool is_final, assessment *out,
                           bool *out_is_right)
{
    *out_is_right = false;
    TRY(is_final ? accept_plan(s->accuracy, p, out) : accuracy_assess(s->accuracy, p, NULL, out));
    if (out->score <= 1) {
        bool has_defects = false;
        TRY(blame_hidden_defects(s->blame, p, out, &has_defects));
        if (has_defects)
            text_format(out->fault.text, sizeof out->fault.text, "some nodes are miscalculated");
        else if (is_final)
            TRY(labels_judge(s->accuracy, p, s->summary, out));
        *out_is_right = !has_defects && out->score <= 1;
        if (out->score <= 1)
            return DEPUTY_OK;
    }
    return out->fault.rejection == REJECTED_INACCURATE
               ? blame_plan(s->blame, p, out)
               : blame_if_repeated(s->blame, p, &out->fault);
}

/* Makes the plan again and again, without what is to blame, until it is right or no longer
 * looks better than `rival`, which may be NULL. */
static deputy_status cure(const search *s, strategy how, const plan *rival)
{
    for (bool is_right = false; !is_right;) {
        s->checkpoint(s->user);
        choices_update(s->choices);
        plan *p = NULL;
        TRY(solve_plan(s->choices, how, s->choices->allowed, &p));
        if (rival && solve_miss(s->choices, rival) <= solve_miss(s->choices, p) &&
            solve_score(s->choices, rival) < solve_score(s->choices, p)) {
            free(p);
            break;
        }
        assessment a;
        deputy_status status = judge(s, p, false, &a, &is_right);
        free(p);
        TRY(status);
    }
    return DEPUTY_OK;
}

static bool keeps_to_findings(const search *s, const plan *p)
{
    for (uint32_t g = 0; g < p->group_count; g++)
        if (!findings_allow(s->choices->findings, g, p->target[g]))
            return false;
    return true;
}

/* For a plan that has been judged wrong. Its cure must beat the best of the others `among`. */
static deputy_status set_aside(const search *s, shortlist *f, candidate *wrong, const assessment *a,
                               bool (*among)(const candidate *))
{
    if (is_greedy(wrong) && f->wrong_count < s->choices->problem->table->count) {
        f->wrong[f->wrong_count] = describe(s, wrong, a->error);
        f->wrong[f->wrong_count++].note = pool_text(&s->summary->pool, a->fault.text);
    }
    wrong->is_eligible = false;
    for (candidate *c = f->candidates; c < f->candidates + f->count; c++)
        c->is_eligible &= keeps_to_findings(s, c->plan);
    const candidate *rival = best_of(s, f, among);
    return cure(s, wrong->strategy, rival ? rival->plan : NULL);
}

/* In a quantised model the quickest target is often wrong, and so are the mixed plans that lean on
 * it. Each of those costs a compilation, so the likely winner is judged before they are raced. */
static deputy_status vet_favourite(const search *s, shortlist *f, bool *out_is_wrong)
{
    const tuning_problem *problem = s->choices->problem;
    candidate *favourite = best_of(s, f, is_greedy);
    if (!favourite || plan_is_standby(favourite->plan) || f->mixed_count < LEAST_WORTH_VETTING ||
        !graph_is_quantized(&problem->gs->graph->view) ||
        problem_plan_timing(problem, favourite->plan) != DEPUTY_TIMING_MEASURED)
        return DEPUTY_OK;
    trials_progress(s->trials, "checking the likely winner's answers");
    assessment a;
    bool is_right = false;
    TRY(judge(s, favourite->plan, false, &a, &is_right));
    *out_is_wrong = !is_right;
    return is_right ? DEPUTY_OK : set_aside(s, f, favourite, &a, is_greedy);
}

/* A greedy plan that has all of the mixed plan's work off cpu on the same target, or NULL. */
static candidate *find_uncut(const search *s, shortlist *f, const candidate *mixed)
{
    const plan *p = mixed->plan;
    for (candidate *c = f->candidates; c < f->candidates + f->count; c++) {
        bool covers = is_greedy(c) && is_timed_rival(s, c) && !plan_is_standby(c->plan) &&
                      solve_miss(s->choices, c->plan) <= solve_miss(s->choices, p);
        for (uint32_t g = 0; covers && g < p->group_count; g++)
            covers = p->target[g] == c->plan->target[g] ||
                     target_is_on_cpu(s->choices->problem->table, p->target[g]);
        if (covers &&
            solve_score(s->choices, c->plan) < UNCUT_MARGIN * solve_score(s->choices, mixed->plan))
            return c;
    }
    return NULL;
}

/* Engines fuse other patterns where a cut falls, and some of those wrongly. Blaming nodes for that
 * would spoil an uncut plan that is right, and nearly as quick. */
static deputy_status vet_cuts(const search *s, shortlist *f, const candidate *winner)
{
    candidate *uncut = winner->strategy.greedy == NO_TARGET ? find_uncut(s, f, winner) : NULL;
    if (!uncut)
        return DEPUTY_OK;
    assessment a;
    TRY(accuracy_assess(s->accuracy, winner->plan, NULL, &a));
    if (a.score <= 1)
        return DEPUTY_OK;
    TRY(accuracy_assess(s->accuracy, uncut->plan, NULL, &a));
    f->distrusts_cuts = a.score <= 1;
    for (candidate *c = f->candidates; f->distrusts_cuts && c < f->candidates + f->count; c++)
        c->is_eligible &= c->strategy.greedy != NO_TARGET;
    return DEPUTY_OK;
}

/* Leaves `*out` alone unless the round's winner is right. */
static deputy_status try_round(const search *s, shortlist *f, plan **out)
{
    TRY(make_shortlist(s, f));
    TRY(enter_with_stages(s, f));
    /* Passing conditions call for a plan at once, and its probation makes up for the haste. */
    bool races = !s->choices->is_steered && f->count > 1;
    bool met_fault = false;
    if (races)
        TRY(vet_favourite(s, f, &met_fault));
    if (races && !met_fault)
        TRY(race_shortlist(s, f, &met_fault));
    if (met_fault)
        return DEPUTY_OK;
    trials_progress(s->trials, "checking the winner's answers");
    if (races)
        TRY(vet_cuts(s, f, best_of(s, f, was_raced)));
    candidate *winner = best_of(s, f, races ? was_raced : NULL);
    assessment a;
    bool is_right = false;
    TRY(judge(s, winner->plan, true, &a, &is_right));
    for (int e = 0; is_right && e < END_COUNT; e++)
        s->ends[e] = result_at_end(s, f, winner, e);
    if (is_right)
        return choose(s, f, winner, a.error, out);
    return set_aside(s, f, winner, &a, races ? was_raced : NULL);
}

deputy_status search_run(const search *s, plan **out)
{
    shortlist f = {.count = 0};
    deputy_status status = DEPUTY_OK;
    for (*out = NULL; status == DEPUTY_OK && !*out; clear_shortlist(&f))
        status = try_round(s, &f, out);
    return status;
}

deputy_status search_settle_for_standby(choices *ch, plan_summary *summary, plan **out)
{
    search s = {.choices = ch, .summary = summary};
    shortlist f = {.count = 0};
    choices_update(ch);
    TRY(enter(&s, &f, (strategy){.greedy = CPU}, NULL));
    deputy_status status = choose(&s, &f, f.candidates, 0, out);
    clear_shortlist(&f);
    return status;
}
