#include "tune/advice.h"

#include "base/text.h"
#include "run/int8_offer.h"
#include "tune/solve.h"

#include <stdlib.h>

#define MOST_QUESTIONS 12
#define LEAST_GAIN 0.02
/* Quantising costs accuracy, and has to be asked for, so it is worth telling of less often. */
#define LEAST_INT8_GAIN 0.15
#define LEAST_INT8_MACS 1000000

typedef struct question {
    int target;
    const char *op;
    uint32_t count;
} question;

static bool concerns(const choices *ch, const question *q, uint32_t g)
{
    return !findings_allow(ch->findings, g, q->target) && ch->compulsions[g] != BY_PIN &&
           problem_group_has_op(ch->problem, g, q->op);
}

/* The target's time over cpu's, for the groups that both have. */
static double speed_of(const choices *ch, int n)
{
    double here = 0;
    double on_cpu = 0;
    for (uint32_t g = 0; g < ch->problem->gs->count; g++) {
        if (findings_allow(ch->findings, g, n)) {
            here += findings_cell(ch->findings, g, n)->figures.ns;
            on_cpu += findings_cell(ch->findings, g, CPU)->figures.ns;
        }
    }
    return here / on_cpu;
}

typedef struct outlook {
    double ns;
    uint32_t slices; /* Of the target's greedy plan, on that target. */
} outlook;

static deputy_status look_ahead(const choices *ch, int n, const uint32_t *allowed, outlook *out)
{
    plan *best = NULL;
    plan *greedy = NULL;
    TRY(solve_plan(ch, (strategy){.greedy = NO_TARGET}, allowed, &best));
    *out = (outlook){best->figures.ns, 0};
    free(best);
    TRY(solve_plan(ch, (strategy){.greedy = n}, allowed, &greedy));
    for (uint32_t s = 0; s < greedy->slice_count; s++)
        out->slices += greedy->slices[s].target == n;
    free(greedy);
    return DEPUTY_OK;
}

static deputy_status look_past_rejection(const choices *ch, const question *q, advice_summary *item,
                                         outlook *out)
{
    pool memory = {0};
    uint32_t *allowed = pool_copy(&memory, ch->allowed, ch->problem->gs->count * sizeof *allowed);
    double *known_ns = POOL_NEW(&memory, double, ch->problem->gs->count);
    deputy_status status = memory.failed ? fail_memory() : DEPUTY_OK;
    double speed = speed_of(ch, q->target);
    for (uint32_t g = 0; status == DEPUTY_OK && g < ch->problem->gs->count; g++) {
        figures *f = &findings_cell(ch->findings, g, q->target)->figures;
        known_ns[g] = f->ns;
        if (!concerns(ch, q, g))
            continue;
        allowed[g] = (ch->compulsions[g] == BY_POLICY ? 0 : allowed[g]) | 1U << q->target;
        f->ns = isnan(f->ns) ? speed * findings_cell(ch->findings, g, CPU)->figures.ns : f->ns;
        item->nodes[item->nodes_count++] = problem_leader(ch->problem, g);
    }
    if (status == DEPUTY_OK) {
        status = look_ahead(ch, q->target, allowed, out);
        for (uint32_t g = 0; g < ch->problem->gs->count; g++)
            findings_cell(ch->findings, g, q->target)->figures.ns = known_ns[g];
    }
    pool_free(&memory);
    return status;
}

static void insert_by_gain(plan_summary *s, const advice_summary *item)
{
    uint32_t at = s->advice_count++;
    for (; at > 0 && s->advice[at - 1].gain_ms <= item->gain_ms; at--)
        s->advice[at] = s->advice[at - 1];
    s->advice[at] = *item;
}

static deputy_status answer(const choices *ch, const question *q, const outlook *now,
                            plan_summary *s)
{
    outlook then = {0};
    advice_summary item = {.nodes = POOL_NEW(&s->pool, uint32_t, q->count)};
    TRY(item.nodes ? look_past_rejection(ch, q, &item, &then) : fail_memory());
    if (!(now->ns - then.ns > LEAST_GAIN * now->ns))
        return DEPUTY_OK;
    char cuts[80] = "that would";
    if (then.slices < now->slices)
        text_format(cuts, sizeof cuts, "%u slices would become %u and", now->slices, then.slices);
    char count[32] = "this";
    if (q->count > 1)
        text_format(count, sizeof count, "these %u", q->count);
    item.target = pool_text(&s->pool, problem_target_name(ch->problem, q->target));
    item.op = pool_text(&s->pool, q->op);
    item.gain_ms = (now->ns - then.ns) / MILLISECOND;
    item.text = pool_format(&s->pool, "if %s took %s %s node%s, %s save about %.2g ms",
                            problem_target_name(ch->problem, q->target), count, q->op,
                            q->count > 1 ? "s" : "", cuts, item.gain_ms);
    insert_by_gain(s, &item);
    return DEPUTY_OK;
}

static deputy_status advise_on(const choices *ch, int n, plan_summary *s)
{
    question questions[MOST_QUESTIONS];
    uint32_t count = 0;
    for (uint32_t g = 0; g < ch->problem->gs->count; g++) {
        uint32_t i = 0;
        while (i < count && !concerns(ch, &questions[i], g))
            i++;
        question q = {n, group_node(ch->problem->gs, g)->op, 1};
        if (i < count)
            questions[i].count++;
        else if (count < MOST_QUESTIONS && concerns(ch, &q, g))
            questions[count++] = q;
    }
    outlook now = {0};
    if (count)
        TRY(look_ahead(ch, n, ch->allowed, &now));
    for (uint32_t i = 0; i < count; i++)
        TRY(answer(ch, &questions[i], &now, s));
    return DEPUTY_OK;
}

/* ---- What equivalents have saved ------------------------------------------------------------- */

static equivalent_set rewrites_of(const choices *ch, const plan *p, uint32_t g)
{
    return findings_cell(ch->findings, g, p->target[g])->equivalents;
}

static bool are_rewritten_alike(const choices *ch, const plan *p, uint32_t a, uint32_t b)
{
    return p->target[a] == p->target[b] && rewrites_of(ch, p, a) == rewrites_of(ch, p, b) &&
           problem_group_has_op(ch->problem, a, group_node(ch->problem->gs, b)->op);
}

static const char *describe_saving(const advice_summary *item, outlook without, outlook with,
                                   pool *memory)
{
    char count[32] = "this", cuts[80] = "", time[48] = "";
    if (item->nodes_count > 1)
        text_format(count, sizeof count, "these %u", item->nodes_count);
    if (with.slices < without.slices)
        text_format(cuts, sizeof cuts, " makes %u slices into %u and", without.slices, with.slices);
    text_format(time, sizeof time, "%s about %.2g ms", item->gain_ms < 0 ? "costs" : "saves",
                fabs(item->gain_ms));
    return pool_format(memory, "rewriting %s %s node%s for %s (%s)%s %s", count, item->op,
                       item->nodes_count > 1 ? "s" : "", item->target, item->rewrite, cuts, time);
}

/* Tells of the groups that are rewritten as `first` is, and marks them in `is_told`. */
static deputy_status tell_saving(const choices *ch, const plan *p, uint32_t first, bool *is_told,
                                 plan_summary *s)
{
    const tuning_problem *problem = ch->problem;
    int n = p->target[first];
    char names[EQUIVALENT_NAMES_SIZE];
    advice_summary item = {
        .target = pool_text(&s->pool, problem_target_name(problem, n)),
        .op = pool_text(&s->pool, group_node(problem->gs, first)->op),
        .rewrite = pool_text(&s->pool, equivalents_format(rewrites_of(ch, p, first), names)),
        .nodes = POOL_NEW(&s->pool, uint32_t, p->group_count - first)};
    uint32_t *allowed = s->pool.failed ? NULL : calloc(p->group_count, sizeof *allowed);
    if (!allowed)
        return fail_memory();
    for (uint32_t g = 0; g < p->group_count; g++) {
        allowed[g] = ch->allowed[g];
        if (!are_rewritten_alike(ch, p, first, g))
            continue;
        for (int other = 1; other < (int)problem->table->count; other++)
            allowed[g] &=
                ~((uint32_t) !!findings_cell(ch->findings, g, other)->equivalents << other);
        allowed[g] |= 1U << CPU;
        item.nodes[item.nodes_count++] = problem_leader(problem, g);
        is_told[g] = true;
    }
    outlook with = {0}, without = {0};
    deputy_status status = look_ahead(ch, n, allowed, &without);
    free(allowed);
    TRY(status);
    TRY(look_ahead(ch, n, ch->allowed, &with));
    item.gain_ms = (without.ns - with.ns) / MILLISECOND;
    item.text = describe_saving(&item, without, with, &s->pool);
    if (isfinite(item.gain_ms))
        insert_by_gain(s, &item);
    return DEPUTY_OK;
}

static deputy_status tell_savings(const choices *ch, const plan *p, plan_summary *s)
{
    bool *is_told = calloc(p->group_count, sizeof *is_told);
    deputy_status status = is_told ? DEPUTY_OK : fail_memory();
    for (uint32_t g = 0, told = 0;
         status == DEPUTY_OK && g < p->group_count && told < MOST_QUESTIONS; g++) {
        if (!is_told[g] && rewrites_of(ch, p, g) && ch->findings->columns[p->target[g]].priced) {
            status = tell_saving(ch, p, g, is_told, s);
            told++;
        }
    }
    free(is_told);
    return status;
}

/* ---- What quantising would gain -------------------------------------------------------------- */

static bool is_float_layer(const tuning_problem *problem, uint32_t g)
{
    return quantizer_role(problem->gs->graph, group_node(problem->gs, g)) == INT8_WEIGHTED;
}

/* Whether a target that has only integers may take the group too, once it is quantised. */
static bool could_follow(const choices *ch, uint32_t g, int n)
{
    const grouping *gs = ch->problem->gs;
    return target_mode(ch->problem->table, n)->precision == DEPUTY_PRECISION_INT8 &&
           quantizer_role(gs->graph, group_node(gs, g)) != INT8_NONE;
}

/* The model's time with its weighted layers in int8 on this target. A target that takes none of
 * them in float has no times, and its peak rate stands in. */
static double time_in_int8(const choices *ch, int n, double gain, bool *out_takes_floats)
{
    const tuning_problem *problem = ch->problem;
    double ns = 0, all_work = ch->work_before[problem->gs->count];
    const deputy_capabilities *about = target_capabilities(problem->table, n);
    double launch_ns = fmax(ch->findings->columns[n].launch_ns, about->launch_us * 1000);
    bool was_there = *out_takes_floats = false;
    for (uint32_t g = 0; g < problem->gs->count; g++)
        *out_takes_floats |= is_float_layer(problem, g) && findings_allow(ch->findings, g, n);
    for (uint32_t g = 0; g < problem->gs->count; g++) {
        int on = findings_allow(ch->findings, g, n) ? n : CPU;
        double here = findings_cell(ch->findings, g, on)->figures.ns;
        if (isnan(here) && on == CPU)
            here = ch->findings->standby_ns * problem_nominal_ns(problem, g) / all_work;
        bool is_there =
            on == n || is_float_layer(problem, g) || (was_there && could_follow(ch, g, n));
        ns += is_there && !was_there ? launch_ns : 0;
        was_there = is_there;
        if (is_float_layer(problem, g) && !*out_takes_floats && about->tops > 0)
            ns += 2 * (double)problem->gs->groups[g].macs / (about->tops * 1000);
        else
            ns += is_float_layer(problem, g) ? here / gain : here;
    }
    return ns;
}

static deputy_status advise_on_int8(const choices *ch, const plan *p, plan_summary *s)
{
    const tuning_problem *problem = ch->problem;
    advice_summary layers = {.nodes = POOL_NEW(&s->pool, uint32_t, p->group_count)};
    double macs = 0, all_macs = 0;
    for (uint32_t g = 0; layers.nodes && g < p->group_count; g++) {
        all_macs += (double)problem->gs->groups[g].macs;
        if (!is_float_layer(problem, g))
            continue;
        macs += (double)problem->gs->groups[g].macs;
        layers.op = layers.op ? layers.op : pool_text(&s->pool, group_node(problem->gs, g)->op);
        layers.nodes[layers.nodes_count++] = problem_leader(problem, g);
    }
    advice_summary best = {.gain_ms = LEAST_INT8_GAIN * p->figures.ns / MILLISECOND};
    for (int n = 0; macs > 0 && n < (int)problem->table->count; n++) {
        int8_offer offer;
        bool takes_floats = false;
        if (problem->table->targets[n].is_rewritten ||
            (n == CPU && target_cpu_pricer(problem->table) != CPU) ||
            !int8_offer_read(problem->table, n, &offer))
            continue;
        advice_summary item = layers;
        item.target = pool_text(&s->pool, problem_target_name(problem, n));
        item.gain_ms =
            (p->figures.ns - time_in_int8(ch, n, offer.gain, &takes_floats)) / MILLISECOND;
        if (!takes_floats && target_mode(problem->table, n)->precision == DEPUTY_PRECISION_INT8) {
            item.gain_ms = fmax(item.gain_ms, 0);
            item.text = pool_format(&s->pool,
                                    "with quantize=int8 and real samples, %s could take the float "
                                    "layers, which are %.0f%% of the work",
                                    item.target, floor(100 * macs / all_macs));
            insert_by_gain(s, &item);
        } else if (takes_floats && macs >= LEAST_INT8_MACS && item.gain_ms > best.gain_ms) {
            best = item;
        }
    }
    if (!best.target)
        return s->pool.failed ? fail_memory() : DEPUTY_OK;
    best.text = pool_format(&s->pool,
                            "with quantize=int8 and real samples, %s might save about %.2g ms, at "
                            "some cost in accuracy",
                            best.target, best.gain_ms);
    insert_by_gain(s, &best);
    return DEPUTY_OK;
}

deputy_status advice_give(const choices *ch, const plan *p, plan_summary *s)
{
    /* cpu is never asked about, and its share of the room is for the savings. */
    s->advice = POOL_NEW(&s->pool, advice_summary,
                         (size_t)(MOST_QUESTIONS + 1) * ch->problem->table->count);
    if (!s->advice)
        return fail_memory();
    for (int n = 1; n < (int)ch->problem->table->count; n++)
        if (!ch->problem->table->targets[n].is_rewritten && !choices_passes_over(ch, n) &&
            ch->findings->columns[n].priced && ch->findings->columns[CPU].priced &&
            isfinite(speed_of(ch, n)))
            TRY(advise_on(ch, n, s));
    if (!ch->problem->options->quantize && ch->steering->policy != POLICY_CPU)
        TRY(advise_on_int8(ch, p, s));
    return ch->findings->columns[CPU].priced ? tell_savings(ch, p, s) : DEPUTY_OK;
}
