/* Whole slices are timed, and their times are shared out by
 * the engine's own profile, else by timing smaller pieces, else by work. */
#include "tune/pricing.h"

#include "run/recipes.h"
#include "tune/race.h"
#include "tune/solve.h"

#include <stdlib.h>
#include <string.h>

#define PRICING_NS (150 * MILLISECOND)
#define MOST_SLICES 16 /* Of a chopped-up plan, only the largest are compiled and timed. */
#define CPU_PIECES 128
#define OTHER_PIECES 8
/* Where a backend gives no hint: a call of an engine, and a change of layout at a cut. */
#define CALL_NS 4000
#define TRANSFER_NS_PER_BYTE 0.25
/* A node that an engine fused shows no time, but would cost some on its own. So this share of a
 * slice's time goes by work, whatever the weights say. */
#define BY_WORK 0.15

typedef struct pricing {
    const tuning_problem *problem;
    trials *trials;
    const choices *choices;
    findings *findings;
    bool was_never_quiet; /* In the latest race. */
} pricing;

static double slice_work(const pricing *pr, const plan *p, const plan_slice *slice)
{
    double work = 0;
    for (uint32_t i = 0; i < slice->count; i++)
        work += problem_nominal_ns(pr->problem, (uint32_t)p->order[slice->first + i]);
    return work;
}

/* The target's slices cut into about `pieces`: of even work, or single groups if there is room. */
static plan *cut_up(const pricing *pr, const plan *p, int target_number, uint32_t pieces)
{
    double work = 0;
    uint32_t count = 0;
    for (uint32_t g = 0; g < p->group_count; g++) {
        work += p->target[g] == target_number ? problem_nominal_ns(pr->problem, g) : 0;
        count += p->target[g] == target_number;
    }
    plan *cut = plan_create(p->group_count);
    double since_cut = 0;
    for (uint32_t i = 0; cut && i < p->group_count; i++) {
        uint32_t g = (uint32_t)p->order[i];
        bool here =
            p->target[g] == target_number && (count <= pieces || since_cut >= work / pieces);
        since_cut = (here ? 0 : since_cut) +
                    (p->target[g] == target_number ? problem_nominal_ns(pr->problem, g) : 0);
        plan_append(cut, (int32_t)g, p->target[g], here);
    }
    return cut;
}

static deputy_status race_beside_standby(pricing *pr, plan *p, trial_fault *out_fault)
{
    race r = {.count = p ? 2 : 1,
              .plans = {NULL, p},
              .length_ns = PRICING_NS,
              .is_unpaired = findings_model_is_slow(pr->findings)};
    TRY(solve_plan(pr->choices, (strategy){.greedy = CPU}, NULL, &r.plans[0]));
    deputy_status status = race_run(pr->trials, pr->choices, &r);
    *out_fault = r.fault;
    pr->was_never_quiet = r.was_never_quiet;
    free(r.plans[0]);
    return status;
}

/* Sets `weights`, for the target's groups, from the pieces' times. False if that did not work. */
static deputy_status weigh_by_pieces(pricing *pr, const plan *p, int target_number, double *weights,
                                     bool *out_done)
{
    plan *pieces = cut_up(pr, p, target_number, target_number == CPU ? CPU_PIECES : OTHER_PIECES);
    if (!pieces)
        return fail_memory();
    trial_fault f;
    deputy_status status = race_beside_standby(pr, pieces, &f);
    *out_done = status == DEPUTY_OK && !f.rejection;
    double launch = pr->findings->columns[target_number].launch_ns;
    for (uint32_t s = 0; *out_done && s < pieces->slice_count; s++) {
        const plan_slice *piece = &pieces->slices[s];
        double ns = fmax(piece->figures.ns - launch, piece->figures.ns / 10);
        double work = slice_work(pr, pieces, piece);
        for (uint32_t i = piece->first; i < piece->first + piece->count; i++)
            weights[pieces->order[i]] =
                ns * problem_nominal_ns(pr->problem, (uint32_t)pieces->order[i]) / work;
    }
    free(pieces);
    return status;
}

static deputy_status weigh_by_profile(pricing *pr, const plan *p, int target_number,
                                      double *weights, bool *out_done)
{
    trial *r = NULL;
    trial_fault f;
    TRY(trials_load(pr->trials, &(trial_request){.plan = p}, &r, &f));
    deputy_status status = r ? trials_run(pr->trials, r, pr->problem->first, &f) : DEPUTY_OK;
    for (uint32_t s = 0; status == DEPUTY_OK && r && !f.rejection && s < r->slice_count; s++)
        if (p->slices[s].target == target_number)
            status = trials_node_times(pr->trials, r, s, weights, &f);
    *out_done = r && !f.rejection;
    trials_keep(pr->trials, r);
    return status;
}

/* A recipe seldom moves a device's time from one group to another, and one that has not made cpu
 * faster will not be used. Neither is worth more than the plain target's weights. */
static bool weighs_as_plain(const pricing *pr, const plan *p, int target_number)
{
    const target *t = &pr->problem->table->targets[target_number];
    return t->is_rewritten && pr->findings->columns[t->plain].node_times &&
           (t->backend != CPU || p->figures.ns >= pr->findings->standby_ns);
}

static deputy_status weigh(pricing *pr, const plan *p, int target_number, double *weights)
{
    column *c = &pr->findings->columns[target_number];
    bool done = weighs_as_plain(pr, p, target_number);
    int plain = target_plain(pr->problem->table, target_number);
    for (uint32_t g = 0; done && g < pr->problem->gs->count; g++) {
        double ns = findings_cell(pr->findings, g, plain)->figures.ns;
        weights[g] = isnan(ns) ? problem_nominal_ns(pr->problem, g) : ns;
        c->node_times = pr->findings->columns[plain].node_times;
    }
    if (!done && !target_is_on_cpu(pr->problem->table, target_number) &&
        !trials_are_late(pr->trials) &&
        target_capabilities(pr->problem->table, target_number)->features & DEPUTY_NODE_TIMES) {
        c->node_times = FROM_ENGINE;
        TRY(weigh_by_profile(pr, p, target_number, weights, &done));
    }
    if (!done && !trials_are_late(pr->trials) && pr->problem->gs->count > 1) {
        c->node_times = FROM_PIECES;
        TRY(weigh_by_pieces(pr, p, target_number, weights, &done));
    }
    for (uint32_t g = 0; !done && g < pr->problem->gs->count; g++)
        weights[g] = problem_nominal_ns(pr->problem, g);
    c->node_times = done ? c->node_times : SHARED_OUT;
    return DEPUTY_OK;
}

static double edge_bytes(const pricing *pr, const plan *p, const plan_slice *slice)
{
    graph *g = NULL;
    if (problem_slice(pr->problem, p->order + slice->first, slice->count, &g) != DEPUTY_OK)
        return 0;
    size_t bytes = graph_input_bytes(&g->view) + graph_output_bytes(&g->view);
    graph_release(g);
    return (double)bytes;
}

/* Groups that were not timed cost what the timed ones did for the same work. */
static void share_out(pricing *pr, const plan *p, int target_number, const double *weights)
{
    const column *c = &pr->findings->columns[target_number];
    double timed_ns = 0;
    double timed_work = 0;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const plan_slice *slice = &p->slices[s];
        if (slice->target != target_number)
            continue;
        double edges = c->launch_ns + c->transfer_ns_per_byte * edge_bytes(pr, p, slice);
        double ns = fmax(slice->figures.ns - edges, slice->figures.ns / 10);
        double sum = 0;
        for (uint32_t i = slice->first; i < slice->first + slice->count; i++)
            sum += weights[p->order[i]] + 1;
        double work = slice_work(pr, p, slice);
        for (uint32_t i = slice->first; i < slice->first + slice->count; i++) {
            uint32_t g = (uint32_t)p->order[i];
            findings_cell(pr->findings, g, target_number)->figures.ns =
                ns * ((1 - BY_WORK) * (weights[g] + 1) / sum +
                      BY_WORK * problem_nominal_ns(pr->problem, g) / work);
        }
        timed_ns += ns;
        timed_work += work;
    }
    for (uint32_t g = 0; g < pr->problem->gs->count; g++) {
        figures *f = &findings_cell(pr->findings, g, target_number)->figures;
        if (p->target[g] != target_number && findings_allow(pr->findings, g, target_number))
            f->ns = problem_nominal_ns(pr->problem, g) * timed_ns / timed_work;
        f->power_mw = c->power_mw;
        f->memory_bytes = (double)recipes_weight_bytes(&pr->problem->table->targets[target_number],
                                                       pr->problem->gs, g);
    }
}

/* The least time of the trial's last slice, run alone on zeros; NaN if that does not work. */
static deputy_status time_alone(pricing *pr, trial *r, double *out_ns)
{
    uint32_t s = r->slice_count - 1;
    trial_fault f = NO_TRIAL_FAULT;
    int64_t end = trials_now(pr->trials) + PRICING_NS / 4;
    for (int run = 0; !f.rejection && (run < 2 || (run < 20 && trials_now(pr->trials) < end));
         run++) {
        TRY(trials_run_slice(pr->trials, r, s, &f));
        *out_ns = f.rejection ? NAN : fmin(*out_ns, (double)r->slices[s].wall_ns);
    }
    journal_count(pr->problem->journal, COUNTER_MEASUREMENTS, 1);
    return DEPUTY_OK;
}

static deputy_status measure_power(pricing *pr, const plan *p, int target_number)
{
    column *c = &pr->findings->columns[target_number];
    if (!pr->problem->power_meter &&
        !(target_capabilities(pr->problem->table, target_number)->features & DEPUTY_SENSES))
        return DEPUTY_OK;
    trial *r = NULL;
    trial_fault f;
    double power_mw = NAN;
    TRY(trials_load(pr->trials, &(trial_request){.plan = p}, &r, &f));
    deputy_status status = r ? trials_power(pr->trials, r, target_number, &power_mw) : DEPUTY_OK;
    trials_keep(pr->trials, r);
    c->power_is_measured = !isnan(power_mw);
    c->power_mw = isnan(power_mw) ? c->power_mw : power_mw;
    return status;
}

static deputy_status time_launch(pricing *pr, uint32_t g, int target_number)
{
    const group *about = &pr->problem->gs->groups[g];
    plan *alone = plan_create_range(pr->problem->gs->count, g, g + 1, target_number);
    if (!alone)
        return fail_memory();
    trial_request request = {alone, &about->outputs[about->output_count - 1], 1, false, NULL};
    trial *r = NULL;
    trial_fault f;
    double ns = NAN;
    deputy_status status = trials_load(pr->trials, &request, &r, &f);
    if (r)
        status = time_alone(pr, r, &ns);
    column *c = &pr->findings->columns[target_number];
    c->launch_ns = fmax(c->launch_ns, ns - problem_nominal_ns(pr->problem, g));
    trials_release(pr->trials, r);
    free(alone);
    return status;
}

/* A launch costs about what the lightest group does as a slice of its own. */
static deputy_status measure_launch(pricing *pr, const plan *p, int target_number)
{
    column *c = &pr->findings->columns[target_number];
    int32_t lightest = NO_GROUP;
    for (uint32_t g = 0; g < pr->problem->gs->count; g++)
        if (p->target[g] == target_number && pr->problem->gs->groups[g].output_count &&
            (lightest == NO_GROUP || problem_nominal_ns(pr->problem, g) <
                                         problem_nominal_ns(pr->problem, (uint32_t)lightest)))
            lightest = (int32_t)g;
    deputy_status status = DEPUTY_OK;
    if (lightest != NO_GROUP && !trials_are_late(pr->trials))
        status = time_launch(pr, (uint32_t)lightest, target_number);
    for (uint32_t s = 0; s < p->slice_count; s++)
        if (p->slices[s].target == target_number)
            c->launch_ns = fmin(c->launch_ns, 0.9 * p->slices[s].figures.ns);
    return status;
}

/* What a backend costs whatever it is given. cpu costs nothing, since the standby has paid. */
static deputy_status measure_overheads(pricing *pr, const plan *p, int target_number)
{
    column *c = &pr->findings->columns[target_number];
    int plain = target_plain(pr->problem->table, target_number);
    if (plain == CPU || (plain != target_number && pr->findings->columns[plain].node_times)) {
        c->memory_bytes = pr->findings->columns[plain].memory_bytes;
        c->launch_ns = fmax(c->launch_ns, pr->findings->columns[plain].launch_ns);
        return DEPUTY_OK;
    }
    double weight_bytes = 0;
    for (uint32_t g = 0; g < pr->problem->gs->count; g++)
        weight_bytes +=
            p->target[g] == target_number ? (double)pr->problem->gs->groups[g].weight_bytes : 0;
    c->memory_bytes =
        fmax((double)trials_memory_bytes(pr->trials, target_number) - weight_bytes, 0);
    return measure_launch(pr, p, target_number);
}

static deputy_status price_by_timing(pricing *pr, plan *p, int target_number,
                                     trial_fault *out_fault)
{
    if (target_number == CPU) {
        p->slices[0].figures.ns = pr->findings->standby_ns;
    } else {
        TRY(race_beside_standby(pr, p, out_fault));
        if (out_fault->rejection)
            return DEPUTY_OK;
        pr->findings->columns[target_number].price_is_rough = pr->was_never_quiet;
        if (choices_is_long_shot(pr->choices, target_number) &&
            p->figures.ns >= pr->findings->standby_ns) {
            pr->findings->columns[target_number].lost_at_once = true;
            return DEPUTY_OK;
        }
        TRY(measure_overheads(pr, p, target_number));
    }
    TRY(measure_power(pr, p, target_number));
    double *weights = calloc(pr->problem->gs->count, sizeof *weights);
    if (!weights)
        return fail_memory();
    deputy_status status = weigh(pr, p, target_number, weights);
    if (status == DEPUTY_OK)
        share_out(pr, p, target_number, weights);
    free(weights);
    return status;
}

static void add_node_estimate(cell *c, const deputy_cost *cost)
{
    double before = isnan(c->figures.ns) ? 0 : c->figures.ns;
    if ((double)cost->ns >= before) { /* A group takes after its heaviest node. */
        c->figures.power_mw = cost->power_mw > 0 ? cost->power_mw : c->figures.power_mw;
        c->utilization = cost->utilization > 0 ? cost->utilization : NAN;
    }
    if (cost->cycles)
        c->cycles = (isnan(c->cycles) ? 0 : c->cycles) + (double)cost->cycles;
    c->figures.ns = before + (double)cost->ns;
    c->figures.memory_bytes = fmax(c->figures.memory_bytes, 0) + (double)cost->memory_bytes;
}

static deputy_status price_by_estimate(pricing *pr, const plan *p, int target_number,
                                       trial_fault *out_fault)
{
    column *c = &pr->findings->columns[target_number];
    c->node_times = FROM_ESTIMATE;
    for (uint32_t g = 0; g < pr->problem->gs->count; g++) {
        findings_cell(pr->findings, g, target_number)->figures = (figures){NAN, c->power_mw, NAN};
        findings_cell(pr->findings, g, target_number)->cycles = NAN;
    }
    for (uint32_t s = 0; s < p->slice_count && !out_fault->rejection; s++) {
        if (p->slices[s].target != target_number)
            continue;
        const trial_estimate *e = NULL;
        TRY(trials_estimate(pr->trials, p, s, &e, out_fault));
        const graph *slice = e->graph;
        for (uint32_t n = 0; !out_fault->rejection && n < slice->view.node_count; n++) {
            int32_t g = pr->problem->gs->group_of[slice->node_origin[n]];
            if (!pr->problem->gs->copied[slice->node_origin[n]] ||
                pr->problem->gs->groups[g].nodes[0] == slice->node_origin[n])
                add_node_estimate(findings_cell(pr->findings, (uint32_t)g, target_number),
                                  &e->nodes[n]);
        }
        if (isnan(c->power_mw) && e->whole.power_mw > 0)
            c->power_mw = e->whole.power_mw;
    }
    return DEPUTY_OK;
}

static void keep_largest_slices(const pricing *pr, plan *p, int target_number)
{
    double least_kept = INFINITY;
    uint32_t kept = 0;
    while (kept < MOST_SLICES) {
        double next = 0;
        for (uint32_t s = 0; s < p->slice_count; s++) {
            double work =
                p->slices[s].target == target_number ? slice_work(pr, p, &p->slices[s]) : 0;
            next = work < least_kept && work > next ? work : next;
        }
        if (next == 0)
            break;
        least_kept = next;
        for (uint32_t s = 0; s < p->slice_count; s++)
            kept +=
                p->slices[s].target == target_number && slice_work(pr, p, &p->slices[s]) == next;
    }
    kept = 0;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const plan_slice *slice = &p->slices[s];
        if (slice->target == target_number &&
            (slice_work(pr, p, slice) < least_kept || kept++ >= MOST_SLICES))
            for (uint32_t i = slice->first; i < slice->first + slice->count; i++)
                p->target[p->order[i]] = CPU;
    }
    uint32_t count = p->group_count;
    p->group_count = p->slice_count = 0;
    for (uint32_t i = 0; i < count; i++)
        plan_append(p, p->order[i], p->target[p->order[i]], false);
}

static void take_hints(pricing *pr, int target_number)
{
    const deputy_capabilities *about = target_capabilities(pr->problem->table, target_number);
    column *c = &pr->findings->columns[target_number];
    bool measured = problem_timing(pr->problem, target_number) == DEPUTY_TIMING_MEASURED;
    c->launch_ns = fmax(about->launch_us * 1000, measured ? CALL_NS : 0);
    c->transfer_ns_per_byte =
        fmax(about->transfer_ns_per_kb / 1000, measured ? TRANSFER_NS_PER_BYTE : 0);
    c->power_mw = about->power_mw > 0 ? about->power_mw : NAN;
}

deputy_status pricing_time_standby(trials *t, const choices *ch)
{
    pricing pr = {ch->problem, t, ch, .findings = ch->findings};
    trials_progress(t, "timing cpu");
    trial_fault f;
    return isnan(ch->findings->standby_ns) ? race_beside_standby(&pr, NULL, &f) : DEPUTY_OK;
}

deputy_status pricing_try(trials *t, const choices *ch, int target_number, plan **out_faulty,
                          trial_fault *out_fault)
{
    pricing pr = {ch->problem, t, ch, .findings = ch->findings};
    deputy_timing timing = problem_timing(ch->problem, target_number);
    *out_faulty = NULL;
    *out_fault = NO_TRIAL_FAULT;
    take_hints(&pr, target_number);
    trials_progress(t, "pricing %s", problem_target_name(ch->problem, target_number));
    plan *p = NULL;
    TRY(solve_plan(ch, (strategy){.greedy = target_number}, NULL, &p));
    bool takes_any = memchr(p->target, target_number, p->group_count);
    deputy_status status = DEPUTY_OK;
    if (takes_any && timing == DEPUTY_TIMING_MEASURED) {
        keep_largest_slices(&pr, p, target_number);
        status = price_by_timing(&pr, p, target_number, out_fault);
    } else if (takes_any && timing != DEPUTY_TIMING_NONE) {
        status = price_by_estimate(&pr, p, target_number, out_fault);
    }
    ch->findings->columns[target_number].priced = status == DEPUTY_OK && !out_fault->rejection;
    if (status == DEPUTY_OK && out_fault->rejection)
        *out_faulty = p;
    else
        free(p);
    return status;
}
