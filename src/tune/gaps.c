/* The search goes in rounds, each of which asks about every open gap at once, since one question
 * can cost a run of a vendor's compiler. A gap's candidates are tried from the fewest equivalents
 * up, and a candidate is extended only by equivalents of the very nodes that were refused in it. */
#include "tune/gaps.h"

#include "base/bisect.h"
#include "graph/range.h"
#include "rewrite/adapters.h"
#include "rewrite/equivalent/rules.h"
#include "rewrite/open_shapes.h"
#include "tune/hardware.h"

#define MOST_CANDIDATES 16
#define MOST_FAILURES 8 /* After this many failed questions, the backend is asked no more. */

static bool may_have_equivalents(const options *o, const target_table *table, int t, const graph *g)
{
    /* An equivalent is made for fixed shapes. */
    return o->rewrites && !target_is_on_cpu(table, t) &&
           !(graph_is_range(g) && target_mode(table, t)->flags & DEPUTY_MODE_FINDS_SHAPES);
}

static bool lacks_floats(const target_table *table, int t)
{
    uint64_t types = target_capabilities(table, t)->types;
    return types ? !(types & UINT64_C(1) << DEPUTY_FLOAT32)
                 : target_mode(table, t)->precision == DEPUTY_PRECISION_INT8;
}

deputy_status gaps_group(const options *o, const target_table *table, graph *shaped, grouping **out)
{
    bool joins = false;
    for (int t = 0; t < (int)table->count; t++)
        joins |= may_have_equivalents(o, table, t, shaped) && lacks_floats(table, t);
    if (!joins)
        return grouping_create(shaped, out);
    pool memory = {0};
    uint32_t *flags = POOL_NEW(&memory, uint32_t, shaped->view.node_count);
    deputy_status status = flags ? equivalent_mark_islands(shaped, flags) : fail_memory();
    if (status == DEPUTY_OK)
        status = grouping_create_with(shaped, flags, out);
    pool_free(&memory);
    return status;
}

deputy_status gaps_prepare(const options *o, target_table *table, grouping *gs)
{
    for (int t = 0; t < (int)table->count; t++)
        if (may_have_equivalents(o, table, t, gs->graph))
            table->targets[t].equivalents = equivalents_create_choices(&gs->pool, gs->graph);
    return gs->pool.failed ? fail_memory() : DEPUTY_OK;
}

void gaps_recall(const tuning_problem *problem, const findings *f, int target_number)
{
    equivalent_choices *chosen = problem->table->targets[target_number].equivalents;
    const grouping *gs = problem->gs;
    if (!chosen)
        return;
    equivalents_forget(chosen);
    for (uint32_t g = 0; g < gs->count; g++) {
        for (const int32_t *n = gs->groups[g].nodes;
             n < gs->groups[g].nodes + gs->groups[g].node_count; n++)
            if (!gs->graph->constant[*n])
                equivalents_choose(chosen, &gs->graph->nodes[*n],
                                   findings_cell(f, g, target_number)->equivalents);
    }
}

/* ---- One round ------------------------------------------------------------------------------ */

typedef struct gap {
    uint32_t group;
    equivalent_set allowed;
    equivalent_set candidates[MOST_CANDIDATES]; /* The first is the group as it was written. */
    uint32_t count, current;
} gap;

typedef struct search {
    trials *trials;
    findings *findings;
    int target;
    gap *gaps; /* Those that are open, in the order of their groups. */
    uint32_t count, failures;
    bool asks;         /* Otherwise only the capabilities judge. */
    bool has_advanced; /* Some gap has gone on to another candidate. */
} search;

/* What a round has shown of a node, or of all that computes a group. */
typedef struct outcome {
    bool is_refused;
    equivalent_set remedies;
} outcome;

/* Some gaps as one slice, with each one's current candidate in its place. */
typedef struct offer {
    variant variant;
    bool is_as_written; /* It is so in the first round, and then every node counts as refused. */
    bool *is_refused;   /* For each of the variant's nodes. */
    outcome *of_group;
    pool pool;
} offer;

static const grouping *grouping_of(const search *s)
{
    return s->trials->problem->gs;
}

static deputy_status make_offer(const search *s, const gap *gaps, uint32_t count, offer *out)
{
    const grouping *gs = grouping_of(s);
    int32_t *groups = POOL_NEW(&out->pool, int32_t, count);
    equivalent_set *of_node = POOL_NEW(&out->pool, equivalent_set, gs->graph->view.node_count);
    equivalent_set *sets = POOL_NEW(&out->pool, equivalent_set, gs->graph->view.node_count);
    out->of_group = POOL_NEW(&out->pool, outcome, gs->count);
    if (out->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < count; i++) {
        const group *about = &gs->groups[groups[i] = (int32_t)gaps[i].group];
        for (const int32_t *n = about->nodes; n < about->nodes + about->node_count; n++)
            of_node[*n] |= gs->graph->constant[*n] ? 0 : gaps[i].candidates[gaps[i].current];
    }
    out->is_as_written = gaps->current == 0;
    graph *slice = NULL;
    TRY(problem_slice(s->trials->problem, groups, count, &slice));
    out->variant = variant_of(slice);
    graph_release(slice);
    for (uint32_t n = 0; n < slice->view.node_count; n++)
        sets[n] = of_node[slice->node_origin[n]];
    TRY(variant_apply(&out->variant, &usual_shapes_pass, NULL));
    TRY(target_quantize(&s->trials->problem->table->targets[s->target], &out->variant));
    TRY(equivalents_apply(&out->variant, sets));
    out->is_refused = POOL_NEW(&out->pool, bool, out->variant.graph->view.node_count);
    return out->is_refused ? DEPUTY_OK : fail_memory();
}

/* The floats around a QDQ model's op never exist on a device, but their ranks do. */
static bool is_ruled_out(const deputy_capabilities *about, const graph *g, const deputy_node *node)
{
    char text[OBJECTION_SIZE];
    bool is_wrapped = node->flags & (DEPUTY_NODE_JOINS_CONSUMER | DEPUTY_NODE_JOINS_PRODUCER);
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        int32_t t = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (t == DEPUTY_NO_TENSOR || g->tensors[t].data)
            continue;
        is_wrapped |= g->producer[t] != NO_NODE &&
                      g->nodes[g->producer[t]].flags & DEPUTY_NODE_JOINS_CONSUMER;
        deputy_capabilities lenient = {.max_rank = about->max_rank};
        if (hardware_check_tensor(is_wrapped && type_is_float(g->tensors[t].type) ? &lenient
                                                                                  : about,
                                  &g->tensors[t], text))
            return true;
    }
    return false;
}

static void judge_by_capabilities(const search *s, offer *o)
{
    const deputy_capabilities *about = target_capabilities(s->trials->problem->table, s->target);
    const graph *g = o->variant.graph;
    bool quantizes = s->trials->problem->table->targets[s->target].quantizer;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        deputy_op_kind kind = op_describe(&g->view, &g->nodes[n]).kind;
        bool is_at_edge =
            adapter_is(&g->nodes[n]) ||
            (quantizes && (kind == DEPUTY_OP_QUANTIZE || kind == DEPUTY_OP_DEQUANTIZE));
        o->is_refused[n] = o->is_as_written ||
                           (!g->constant[n] && !is_at_edge && is_ruled_out(about, g, &g->nodes[n]));
    }
}

/* An adapter is here only because of a neighbour's candidate, so its verdict does not count. */
static deputy_status judge_by_backend(search *s, offer *o, bool *out_answered)
{
    const tuning_problem *problem = s->trials->problem;
    graph *g = o->variant.graph;
    deputy_verdict *verdicts = POOL_NEW(&o->pool, deputy_verdict, g->view.node_count);
    trial_fault seen = NO_TRIAL_FAULT;
    TRY(verdicts ? trials_accept(s->trials, s->target, g, verdicts, &seen) : fail_memory());
    *out_answered = !seen.rejection;
    if (seen.rejection && !s->failures++)
        journal_event(problem->journal, DEPUTY_LOG_WARNING, seen.kind,
                      problem_target_name(problem, s->target),
                      "asking for support of rewritten nodes: %s", seen.text);
    for (uint32_t n = 0; n < g->view.node_count; n++)
        o->is_refused[n] = verdicts[n].support != DEPUTY_SUPPORT_YES && !adapter_is(&g->nodes[n]);
    return DEPUTY_OK;
}

static void merge(outcome *into, outcome more)
{
    *into = (outcome){into->is_refused || more.is_refused, into->remedies | more.remedies};
}

/* A copied node counts against each group that still reads it. */
static deputy_status trace_to_groups(const search *s, offer *o)
{
    const grouping *gs = grouping_of(s);
    const variant *v = &o->variant;
    equivalent_set *remedies = POOL_NEW(&o->pool, equivalent_set, v->graph->view.node_count);
    outcome *of_copy = POOL_NEW(&o->pool, outcome, v->graph->view.node_count);
    TRY(o->pool.failed ? fail_memory() : equivalents_find(v->graph, o->is_refused, remedies));
    for (uint32_t n = 0; n < v->graph->view.node_count; n++) {
        const deputy_node *node = &v->graph->nodes[n];
        outcome found = {o->is_refused[n], remedies[n]};
        for (const int32_t *t = node->inputs; t < node->inputs + node->input_count; t++)
            if (*t != DEPUTY_NO_TENSOR && v->graph->producer[*t] != NO_NODE)
                merge(&found, of_copy[v->graph->producer[*t]]);
        int32_t origin = v->source->node_origin[equivalents_origin(v, n)];
        if (gs->copied[origin])
            of_copy[n] = found;
        if (!gs->copied[origin] || gs->groups[gs->group_of[origin]].nodes[0] == origin)
            merge(&o->of_group[gs->group_of[origin]], found);
    }
    return DEPUTY_OK;
}

/* Equivalents are applied in their order, so only a later one can mend what a candidate made. */
static void advance(gap *g, equivalent_set remedies)
{
    equivalent_set tried = g->candidates[g->current++];
    for (equivalent_set bit = 1; bit && g->count < MOST_CANDIDATES; bit <<= 1)
        if (bit > tried && bit & remedies & g->allowed)
            g->candidates[g->count++] = tried | bit;
}

static void conclude(search *s, gap *g, outcome found)
{
    if (found.is_refused) {
        advance(g, found.remedies);
        s->has_advanced = true;
    } else if (s->asks) {
        cell *c = findings_cell(s->findings, g->group, s->target);
        findings_reopen(c);
        c->equivalents = g->candidates[g->current];
        g->current = g->count;
    }
}

static deputy_status examine(void *user, uint32_t first, uint32_t count, bool *out_answered)
{
    search *s = user;
    offer o = {0};
    *out_answered = true;
    deputy_status status = make_offer(s, s->gaps + first, count, &o);
    if (status == DEPUTY_OK && s->asks)
        status = judge_by_backend(s, &o, out_answered);
    else if (status == DEPUTY_OK)
        judge_by_capabilities(s, &o);
    if (status == DEPUTY_OK && *out_answered)
        status = trace_to_groups(s, &o);
    for (gap *g = s->gaps + first; status == DEPUTY_OK && *out_answered && count--; g++)
        conclude(s, g, o.of_group[g->group]);
    variant_close(&o.variant);
    pool_free(&o.pool);
    /* A rule that makes nonsense of some odd node costs only that node its equivalent. */
    *out_answered &= status == DEPUTY_OK;
    return status == DEPUTY_INVALID || status == DEPUTY_UNSUPPORTED ? DEPUTY_OK : status;
}

static void pass_over(void *user, uint32_t first, uint32_t count, bool *stop)
{
    search *s = user;
    if (count == 1)
        conclude(s, &s->gaps[first], (outcome){.is_refused = true});
    *stop = s->failures >= MOST_FAILURES;
}

/* ---- The search ----------------------------------------------------------------------------- */

/* Only a rank or an int64 can be changed on the way into a slice, or out of it. */
static bool can_cross(const deputy_capabilities *about, deputy_tensor tensor)
{
    char text[OBJECTION_SIZE];
    tensor.shape.rank = 0;
    return tensor.type == DEPUTY_INT64 || !hardware_check_tensor(about, &tensor, text);
}

static bool is_gap(const search *s, uint32_t g)
{
    const grouping *gs = grouping_of(s);
    deputy_capabilities for_group = hardware_for_group(s->trials->problem->table, s->target, gs, g);
    const deputy_capabilities *about = &for_group;
    const group *all = &gs->groups[g];
    const cell *c = findings_cell(s->findings, g, s->target);
    bool is_open =
        c->rejection && c->rejection <= REJECTED_PARTLY && !c->equivalents && !all->varies &&
        !(about->memory_bytes && all->weight_bytes + all->activation_bytes > about->memory_bytes);
    for (uint32_t i = 0; i < all->input_count; i++)
        is_open &= can_cross(about, gs->graph->tensors[all->inputs[i]]);
    for (uint32_t i = 0; i < all->output_count; i++)
        is_open &=
            hardware_is_inner(gs, g, i) || can_cross(about, gs->graph->tensors[all->outputs[i]]);
    return is_open;
}

static void drop_finished(search *s)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->count; i++)
        if (s->gaps[i].current < s->gaps[i].count)
            s->gaps[kept++] = s->gaps[i];
    s->count = kept;
}

deputy_status gaps_close(trials *t, findings *f, int target_number)
{
    const grouping *gs = t->problem->gs;
    if (!t->problem->table->targets[target_number].equivalents)
        return DEPUTY_OK;
    pool memory = {0};
    search s = {t, f, target_number, POOL_NEW(&memory, gap, gs->count), .count = 0};
    deputy_status status = s.gaps ? DEPUTY_OK : fail_memory();
    for (uint32_t g = 0; s.gaps && g < gs->count; g++)
        if (is_gap(&s, g))
            s.gaps[s.count++] =
                (gap){g, equivalents_allowed(gs->graph, group_node(gs, g)), .count = 1};
    /* The backend is asked only when the capabilities object to no gap's candidate. */
    while (status == DEPUTY_OK && s.count && s.failures < MOST_FAILURES) {
        s.has_advanced = false;
        status = bisect_ranges(&(bisection){s.count, examine, pass_over, &s});
        s.asks = !s.asks && !s.has_advanced;
        drop_finished(&s);
    }
    pool_free(&memory);
    gaps_recall(t->problem, f, target_number);
    return status;
}
