/* What each group costs on each target. Whole slices are timed, and their times are shared out by
 * the engine's own profile, else by timing smaller pieces, else by work. */
#include "tune/tuning.h"

#include <stdlib.h>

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

double nominal_ns(const tuning *t, uint32_t g)
{
    const group *about = &t->gs->groups[g];
    return 200 + (double)about->macs / 30 +
           (double)(about->activation_bytes + about->weight_bytes) / 8;
}

static double slice_work(const tuning *t, const plan *p, const plan_slice *slice)
{
    double work = 0;
    for (uint32_t i = 0; i < slice->count; i++)
        work += nominal_ns(t, (uint32_t)p->order[slice->first + i]);
    return work;
}

/* The target's slices cut into about `pieces`: of even work, or single groups if there is room. */
static plan *cut_up(const tuning *t, const plan *p, int target_number, uint32_t pieces)
{
    double work = 0;
    uint32_t count = 0;
    for (uint32_t g = 0; g < p->group_count; g++) {
        work += p->target[g] == target_number ? nominal_ns(t, g) : 0;
        count += p->target[g] == target_number;
    }
    plan *cut = plan_create(p->group_count);
    double since_cut = 0;
    for (uint32_t i = 0; cut && i < p->group_count; i++) {
        uint32_t g = (uint32_t)p->order[i];
        bool here =
            p->target[g] == target_number && (count <= pieces || since_cut >= work / pieces);
        since_cut = (here ? 0 : since_cut) + (p->target[g] == target_number ? nominal_ns(t, g) : 0);
        plan_append(cut, (int32_t)g, p->target[g], here);
    }
    return cut;
}

static deputy_status race_beside_standby(tuning *t, plan *p, flaw *out_flaw)
{
    race r = {
        .count = p ? 2 : 1, .plans = {NULL, p}, .budget_ns = PRICING_NS, .is_unpaired = is_slow(t)};
    TRY(make_plan(t, (recipe){CPU, 0}, NULL, &r.plans[0]));
    deputy_status status = run_race(t, &r);
    *out_flaw = r.flaw;
    free(r.plans[0]);
    return status;
}

/* Sets `weights`, for the target's groups, from the pieces' times. False if that did not work. */
static deputy_status weigh_by_pieces(tuning *t, const plan *p, int target_number, double *weights,
                                     bool *out_done)
{
    plan *pieces = cut_up(t, p, target_number, target_number == CPU ? CPU_PIECES : OTHER_PIECES);
    if (!pieces)
        return fail_memory();
    flaw f;
    deputy_status status = race_beside_standby(t, pieces, &f);
    *out_done = status == DEPUTY_OK && !f.obstacle;
    double launch = t->findings.columns[target_number].launch_ns;
    for (uint32_t s = 0; *out_done && s < pieces->slice_count; s++) {
        const plan_slice *piece = &pieces->slices[s];
        double ns = fmax(piece->figures.ns - launch, piece->figures.ns / 10);
        double work = slice_work(t, pieces, piece);
        for (uint32_t i = piece->first; i < piece->first + piece->count; i++)
            weights[pieces->order[i]] = ns * nominal_ns(t, (uint32_t)pieces->order[i]) / work;
    }
    free(pieces);
    return status;
}

static deputy_status profile_step(tuning *t, runner *r, uint32_t s, double *weights, bool *out_done)
{
    const step *st = &r->steps[s];
    int64_t *times = calloc(st->graph->view.node_count, sizeof *times);
    if (!times)
        return fail_memory();
    /* Its inputs may have been overwritten since, which changes no time that matters here. */
    deputy_call call = lane_call(r, r->lanes, s);
    slice_request request = {st->graph, st->target->mode, t->env.threads};
    *out_done = backend_node_times(st->slice.backend, &request, &call, compile_timeout(&t->env),
                                   times) == DEPUTY_OK;
    for (uint32_t n = 0; *out_done && n < st->graph->view.node_count; n++)
        if (!t->gs->copied[st->graph->node_origin[n]])
            weights[t->gs->group_of[st->graph->node_origin[n]]] += (double)times[n];
    free(times);
    return tuning_may_go_on(t);
}

static deputy_status weigh_by_profile(tuning *t, const plan *p, int target_number, double *weights,
                                      bool *out_done)
{
    runner *r = NULL;
    flaw f;
    TRY(trial_load(t, p, NULL, 0, &r, &f));
    deputy_status status = r ? trial_run(t, r, t->first, &f) : DEPUTY_OK;
    *out_done = r && !f.obstacle;
    for (uint32_t s = 0; status == DEPUTY_OK && *out_done && s < r->step_count; s++)
        if (p->slices[s].target == target_number)
            status = profile_step(t, r, s, weights, out_done);
    trial_keep(t, r);
    return status;
}

static deputy_status weigh(tuning *t, const plan *p, int target_number, double *weights)
{
    column *c = &t->findings.columns[target_number];
    bool done = false;
    if (target_number != CPU && !is_late(t) &&
        target_capabilities(t->table, target_number)->features & DEPUTY_NODE_TIMES) {
        c->node_times = FROM_ENGINE;
        TRY(weigh_by_profile(t, p, target_number, weights, &done));
    }
    if (!done && !is_late(t) && t->gs->count > 1) {
        c->node_times = FROM_PIECES;
        TRY(weigh_by_pieces(t, p, target_number, weights, &done));
    }
    for (uint32_t g = 0; !done && g < t->gs->count; g++)
        weights[g] = nominal_ns(t, g);
    c->node_times = done ? c->node_times : SHARED_OUT;
    return DEPUTY_OK;
}

static double edge_bytes(const tuning *t, const plan *p, const plan_slice *slice)
{
    const deputy_graph *view = &t->gs->graph->view;
    graph *g = NULL;
    if (grouping_slice(t->gs, p->order + slice->first, slice->count, view->outputs,
                       view->output_count, &g) != DEPUTY_OK)
        return 0;
    size_t bytes = graph_input_bytes(&g->view) + graph_output_bytes(&g->view);
    graph_release(g);
    return (double)bytes;
}

/* Groups that were not timed cost what the timed ones did for the same work. */
static void share_out(tuning *t, const plan *p, int target_number, const double *weights)
{
    const column *c = &t->findings.columns[target_number];
    double timed_ns = 0;
    double timed_work = 0;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const plan_slice *slice = &p->slices[s];
        if (slice->target != target_number)
            continue;
        double edges = c->launch_ns + c->transfer_ns_per_byte * edge_bytes(t, p, slice);
        double ns = fmax(slice->figures.ns - edges, slice->figures.ns / 10);
        double sum = 0;
        for (uint32_t i = slice->first; i < slice->first + slice->count; i++)
            sum += weights[p->order[i]] + 1;
        double work = slice_work(t, p, slice);
        for (uint32_t i = slice->first; i < slice->first + slice->count; i++) {
            uint32_t g = (uint32_t)p->order[i];
            cell_at(&t->findings, g, target_number)->figures.ns =
                ns * ((1 - BY_WORK) * (weights[g] + 1) / sum + BY_WORK * nominal_ns(t, g) / work);
        }
        timed_ns += ns;
        timed_work += work;
    }
    for (uint32_t g = 0; g < t->gs->count; g++) {
        figures *f = &cell_at(&t->findings, g, target_number)->figures;
        if (p->target[g] != target_number && is_open_to(t, g, target_number))
            f->ns = nominal_ns(t, g) * timed_ns / timed_work;
        f->power_mw = c->power_mw;
        f->memory_bytes = (double)t->gs->groups[g].weight_bytes;
    }
}

/* The least time of one slice, run alone on zeros; NaN if that does not work. */
static double time_alone(tuning *t, runner *r, uint32_t s)
{
    double least = NAN;
    fault ignored;
    int64_t end = clock_now() + PRICING_NS / 4;
    for (int run = 0; run < 2 || (run < 20 && clock_now() < end); run++) {
        if (runner_warm_up(r, r->lanes, s, &ignored) != DEPUTY_OK)
            return NAN;
        least = fmin(least, (double)r->lanes[0].times[s].wall_ns);
    }
    journal_count(t->env.journal, COUNTER_MEASUREMENTS, 1);
    return least;
}

/* A launch costs about what the lightest group does as a slice of its own. */
static deputy_status measure_launch(tuning *t, const plan *p, int target_number)
{
    column *c = &t->findings.columns[target_number];
    int32_t lightest = NO_GROUP;
    for (uint32_t g = 0; g < t->gs->count; g++)
        if (p->target[g] == target_number && t->gs->groups[g].output_count &&
            (lightest == NO_GROUP || nominal_ns(t, g) < nominal_ns(t, (uint32_t)lightest)))
            lightest = (int32_t)g;
    plan *alone = plan_create(t->gs->count);
    if (!alone)
        return fail_memory();
    for (int32_t g = 0; g < (int32_t)t->gs->count; g++)
        plan_append(alone, g, g == lightest ? target_number : CPU, false);
    runner *r = NULL;
    flaw f;
    deputy_status status = DEPUTY_OK;
    if (lightest != NO_GROUP && !is_late(t)) {
        const group *g = &t->gs->groups[lightest];
        status = trial_load(t, alone, &g->outputs[g->output_count - 1], 1, &r, &f);
    }
    if (r)
        c->launch_ns = fmax(c->launch_ns, time_alone(t, r, r->step_count - 1) -
                                              nominal_ns(t, (uint32_t)lightest));
    for (uint32_t s = 0; s < p->slice_count; s++)
        if (p->slices[s].target == target_number)
            c->launch_ns = fmin(c->launch_ns, 0.9 * p->slices[s].figures.ns);
    runner_destroy(r);
    free(alone);
    return status;
}

static deputy_status price_by_timing(tuning *t, plan *p, int target_number, flaw *out_flaw)
{
    column *c = &t->findings.columns[target_number];
    backend *b = NULL;
    TRY(tuning_backend(t, target_number, &b));
    if (target_number == CPU) {
        p->slices[0].figures.ns = t->findings.standby_ns;
    } else {
        TRY(race_beside_standby(t, p, out_flaw));
        if (out_flaw->obstacle)
            return DEPUTY_OK;
        double weight_bytes = 0;
        for (uint32_t g = 0; g < t->gs->count; g++)
            weight_bytes +=
                p->target[g] == target_number ? (double)t->gs->groups[g].weight_bytes : 0;
        c->memory_bytes = fmax((double)backend_memory_bytes(b) - weight_bytes, 0);
        TRY(measure_launch(t, p, target_number));
    }
    TRY(measure_power(t, p, target_number));
    double *weights = calloc(t->gs->count, sizeof *weights);
    if (!weights)
        return fail_memory();
    deputy_status status = weigh(t, p, target_number, weights);
    if (status == DEPUTY_OK)
        share_out(t, p, target_number, weights);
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

static deputy_status price_by_estimate(tuning *t, const plan *p, int target_number, flaw *out_flaw)
{
    column *c = &t->findings.columns[target_number];
    c->node_times = FROM_ESTIMATE;
    for (uint32_t g = 0; g < t->gs->count; g++) {
        cell_at(&t->findings, g, target_number)->figures = (figures){NAN, c->power_mw, NAN};
        cell_at(&t->findings, g, target_number)->cycles = NAN;
    }
    for (uint32_t s = 0; s < p->slice_count && !out_flaw->obstacle; s++) {
        if (p->slices[s].target != target_number)
            continue;
        deputy_cost whole;
        const deputy_cost *nodes = NULL;
        const graph *slice = NULL;
        TRY(trial_estimate(t, p, s, &whole, &nodes, &slice, out_flaw));
        for (uint32_t n = 0; !out_flaw->obstacle && n < slice->view.node_count; n++) {
            int32_t g = t->gs->group_of[slice->node_origin[n]];
            if (!t->gs->copied[slice->node_origin[n]] ||
                t->gs->groups[g].nodes[0] == slice->node_origin[n])
                add_node_estimate(cell_at(&t->findings, (uint32_t)g, target_number), &nodes[n]);
        }
        if (isnan(c->power_mw) && whole.power_mw > 0)
            c->power_mw = whole.power_mw;
    }
    return DEPUTY_OK;
}

static void keep_largest_slices(const tuning *t, plan *p, int target_number)
{
    double least_kept = INFINITY;
    uint32_t kept = 0;
    while (kept < MOST_SLICES) {
        double next = 0;
        for (uint32_t s = 0; s < p->slice_count; s++) {
            double work =
                p->slices[s].target == target_number ? slice_work(t, p, &p->slices[s]) : 0;
            next = work < least_kept && work > next ? work : next;
        }
        if (next == 0)
            break;
        least_kept = next;
        for (uint32_t s = 0; s < p->slice_count; s++)
            kept += p->slices[s].target == target_number && slice_work(t, p, &p->slices[s]) == next;
    }
    kept = 0;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const plan_slice *slice = &p->slices[s];
        if (slice->target == target_number &&
            (slice_work(t, p, slice) < least_kept || kept++ >= MOST_SLICES))
            for (uint32_t i = slice->first; i < slice->first + slice->count; i++)
                p->target[p->order[i]] = CPU;
    }
    uint32_t count = p->group_count;
    p->group_count = p->slice_count = 0;
    for (uint32_t i = 0; i < count; i++)
        plan_append(p, p->order[i], p->target[p->order[i]], false);
}

static void take_hints(tuning *t, int target_number)
{
    const deputy_capabilities *about = target_capabilities(t->table, target_number);
    column *c = &t->findings.columns[target_number];
    bool measured = timing_of(t, target_number) == DEPUTY_TIMING_MEASURED;
    c->launch_ns = fmax(about->launch_us * 1000, measured ? CALL_NS : 0);
    c->transfer_ns_per_byte =
        fmax(about->transfer_ns_per_kb / 1000, measured ? TRANSFER_NS_PER_BYTE : 0);
    c->power_mw = about->power_mw > 0 ? about->power_mw : NAN;
}

deputy_status price_standby(tuning *t)
{
    tuning_progress(t, "timing cpu");
    flaw f;
    return isnan(t->findings.standby_ns) ? race_beside_standby(t, NULL, &f) : DEPUTY_OK;
}

deputy_status price_target(tuning *t, int target_number)
{
    deputy_timing timing = timing_of(t, target_number);
    take_hints(t, target_number);
    for (bool again = timing != DEPUTY_TIMING_NONE; again;) {
        if (t->result->to_retry & 1U << t->table->targets[target_number].backend)
            return DEPUTY_OK;
        tuning_progress(t, "pricing %s", name_of(t, target_number));
        plan *p = NULL;
        TRY(make_plan(t, (recipe){target_number, 0}, NULL, &p));
        flaw f = {.target = NO_TARGET};
        deputy_status status = DEPUTY_OK;
        if (target_number != CPU && plan_is_standby(p)) {
            /* It takes nothing. */
        } else if (timing == DEPUTY_TIMING_MEASURED) {
            keep_largest_slices(t, p, target_number);
            status = price_by_timing(t, p, target_number, &f);
        } else {
            status = price_by_estimate(t, p, target_number, &f);
        }
        again = status == DEPUTY_OK && f.obstacle;
        if (again)
            status = look_into(t, p, &f);
        free(p);
        TRY(status);
    }
    t->findings.columns[target_number].priced = true;
    return DEPUTY_OK;
}
