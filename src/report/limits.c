#include "report/limits.h"

#include "base/text.h"
#include "files/marking.h"
#include "report/unused.h"

#include <string.h>

#define ROW(option, figure) #option, offsetof(options, option), offsetof(totals, figure)

static const struct limit_row {
    const char *name;
    size_t in_options, in_totals;
    bool is_least, is_accuracy;
} rows[LIMIT_COUNT] = {
    {ROW(max_latency_ms, latency_ms), false, false},
    {ROW(max_power_mw, power_mw), false, false},
    {ROW(max_memory_mb, memory_mb), false, false},
    {ROW(max_error, error), false, true},
    {ROW(min_cosine, cosine), true, true},
    {ROW(min_top1_agreement, top1_agreement), true, true},
    {ROW(max_accuracy_drop, accuracy_drop), false, true},
};

static double figure_at(const void *record, size_t offset)
{
    return *(const double *)((const char *)record + offset);
}

bool limits_are_set(const options *o)
{
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (!isnan(figure_at(o, rows[i].in_options)))
            return true;
    return false;
}

bool limits_need_a_plan(const options *o)
{
    return o->policy != POLICY_CPU || limits_are_set(o);
}

/* Returns the region's worst error. */
static double add_accuracy(totals *sum, const accuracy_summary *accuracy)
{
    double error = 0;
    for (uint32_t i = 0; accuracy && i < accuracy->outputs_count; i++) {
        const output_summary *output = &accuracy->outputs[i];
        if (output->role != ROLE_CHOICE)
            error = fmax(error, output->error);
        if (output->role == ROLE_OUTPUT) {
            sum->cosine = fmin(sum->cosine, output->cosine);
            sum->top1_agreement = fmin(sum->top1_agreement, output->top1_agreement);
        }
    }
    return error;
}

/* A figure that is not known stays so. */
static double worse(double a, double b)
{
    return isnan(a) || a > b ? a : b;
}

/* A region that is on the standby loses nothing, whether or not it has been marked. */
static void add_truth(totals *sum, const region_snapshot *r)
{
    const truth_summary *marked = r->plan->region.truth;
    bool is_standby = !r->plan->region.accuracy && r->state != REGION_ESTIMATE;
    sum->accuracy_drop += marked ? marking_drop(marked->host, marked->plan) : is_standby ? 0 : NAN;
    if (marked && marked->problem)
        sum->truth_problem = marked->problem;
}

static int outermost(const session_snapshot *s, const region_snapshot *r)
{
    int subgraph = r->subgraph;
    for (const listed_body *body; (body = listed_body_find(s->bodies, subgraph));)
        subgraph = body->parent;
    return subgraph;
}

/* Adds up the regions that a call of this subgraph may enter. */
static totals add_regions(const session_snapshot *s, int subgraph)
{
    totals sum = {.cosine = 1, .top1_agreement = 1, .is_verified = true, .source = SOURCE_NONE};
    double energy = 0;
    double inner_error = 0;
    for (size_t i = 0; i < s->region_count; i++) {
        const region_summary *r = s->regions[i]->plan ? &s->regions[i]->plan->region : NULL;
        if (!r || r->source == SOURCE_NONE || outermost(s, s->regions[i]) != subgraph)
            continue;
        double turns = session_snapshot_turns(s, s->regions[i]);
        sum.latency_ms += turns * r->latency_ms;
        sum.cpu_latency_ms += turns * r->cpu_latency_ms;
        energy += turns * r->latency_ms * r->power_mw;
        sum.memory_mb += r->memory_mb;
        sum.source = r->source > sum.source ? r->source : sum.source;
        add_truth(&sum, s->regions[i]);
        double error = add_accuracy(&sum, r->accuracy);
        if (s->regions[i]->is_inner)
            inner_error += fmin(turns, 1) * error;
        else
            sum.error = fmax(sum.error, error);
        /* Later nodes may amplify an error, and an estimate is judged only on a stand-in. */
        sum.is_verified &=
            r->accuracy ? !s->regions[i]->is_inner : s->regions[i]->state != REGION_ESTIMATE;
    }
    sum.error += inner_error;
    sum.power_mw = energy / sum.latency_ms;
    return sum;
}

/* A call runs one signature, so the worst of them counts, but all of them hold memory. */
static totals join_signatures(totals a, totals b)
{
    totals joined = isnan(a.latency_ms) || a.latency_ms > b.latency_ms ? a : b;
    joined.power_mw = worse(a.power_mw, b.power_mw);
    joined.memory_mb = a.memory_mb + b.memory_mb;
    joined.error = worse(a.error, b.error);
    joined.cosine = fmin(a.cosine, b.cosine);
    joined.top1_agreement = fmin(a.top1_agreement, b.top1_agreement);
    joined.accuracy_drop = worse(a.accuracy_drop, b.accuracy_drop);
    joined.truth_problem = a.truth_problem ? a.truth_problem : b.truth_problem;
    joined.is_verified = a.is_verified && b.is_verified;
    joined.source = a.source > b.source ? a.source : b.source;
    return joined;
}

totals limits_totals(const session_snapshot *s)
{
    totals sum = {.source = SOURCE_NONE};
    for (size_t i = 0; i < s->region_count; i++) {
        int subgraph = outermost(s, s->regions[i]);
        size_t first = 0;
        while (outermost(s, s->regions[first]) != subgraph)
            first++;
        totals one = first == i ? add_regions(s, subgraph) : (totals){.source = SOURCE_NONE};
        if (one.source != SOURCE_NONE)
            sum = sum.source == SOURCE_NONE ? one : join_signatures(sum, one);
    }
    sum.lacks_named_backends = limits_are_set(s->options) && unused_voids_limits(s);
    return sum.source == SOURCE_NONE
               ? (totals){NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, .source = SOURCE_MEASURED}
               : sum;
}

static limit_result judge_row(const struct limit_row *row, const options *o, const totals *sum)
{
    limit_result r = {row->name, figure_at(o, row->in_options), figure_at(sum, row->in_totals),
                      LIMIT_UNVERIFIED, .is_error = true};
    bool needs_truth = row->in_totals == offsetof(totals, accuracy_drop);
    if (row->is_least ? r.value < r.limit : r.value > r.limit) {
        r.standing = LIMIT_MISSED;
    } else if (needs_truth ? sum->truth_problem != NULL : isnan(r.value)) {
        r.note = needs_truth ? sum->truth_problem
                             : "nothing gives that figure for every target in the plan";
    } else {
        r.is_error = false;
        if (row->is_accuracy && (!sum->is_verified || isnan(r.value)))
            r.note = "the model's outputs were not judged; `deputy check` measures them";
        else if (sum->lacks_named_backends)
            r.note = "no backend that was named has a node, so the figure is the CPU's alone";
        else
            r.standing = LIMIT_MET;
    }
    return r;
}

size_t limits_judge(const options *o, const totals *sum, limit_result out[LIMIT_COUNT])
{
    size_t count = 0;
    for (size_t i = 0; i < LIMIT_COUNT && !isnan(sum->memory_mb); i++)
        if (!isnan(figure_at(o, rows[i].in_options)))
            out[count++] = judge_row(&rows[i], o, sum);
    return count;
}

deputy_status limits_check(const session_snapshot *s)
{
    totals sum = limits_totals(s);
    limit_result results[LIMIT_COUNT];
    size_t count = limits_judge(s->options, &sum, results);
    char missed[MESSAGE_SIZE] = "";
    for (const limit_result *r = results; r < results + count; r++) {
        if (!r->is_error)
            continue;
        char why[MESSAGE_SIZE];
        if (r->note)
            text_format(why, sizeof why, "cannot be checked, because %s", r->note);
        else
            text_format(why, sizeof why,
                        "is missed by %.3g%%: the closest plan that is right has %.4g",
                        100 * fabs(r->value / r->limit - 1), r->value);
        size_t used = strlen(missed);
        text_format(missed + used, sizeof missed - used, "%s%s=%g %s", used ? "; " : "", r->name,
                    r->limit, why);
    }
    return missed[0] ? fail(DEPUTY_LIMIT_MISSED, "%s", missed) : DEPUTY_OK;
}
