#include "tune/reasons.h"

#include "base/text.h"
#include "tune/calibrating.h"

static node_reason make_reason(pool *memory, const char *code, const char *text)
{
    return (node_reason){code, pool_text(memory, text)};
}

static double cost_of(const choices *ch, uint32_t g, int n)
{
    const figures *f = &findings_cell(ch->findings, g, n)->figures;
    bool by_energy = ch->steering->policy == POLICY_ENERGY && !isnan(f->power_mw);
    return f->ns * choices_slowdown(ch, n) * (by_energy ? f->power_mw : 1);
}

/* Why the target is ruled out, as a reason code, with how telling that is; NULL if it is not. */
static const char *objection(const choices *ch, uint32_t g, int n, const char **out_text,
                             int *out_rank)
{
    const cell *c = findings_cell(ch->findings, g, n);
    *out_rank = 0;
    if ((*out_text = choices_passes_over(ch, n)))
        return "passed_over";
    *out_text = c->text;
    *out_rank = (int)c->rejection;
    if (c->rejection)
        return c->evidence == EVIDENCE_NONE ? "untuned" : rejection_codes[c->rejection];
    *out_rank = REJECTED_COMPILE;
    return choices_restraint(ch, g, n, out_text);
}

static node_reason reason_by_cost(const choices *ch, uint32_t g, int here, int rival,
                                  bool is_in_stage, pool *memory)
{
    char text[400];
    double here_ms =
        findings_cell(ch->findings, g, here)->figures.ns * choices_slowdown(ch, here) / MILLISECOND;
    double rival_ms = findings_cell(ch->findings, g, rival)->figures.ns *
                      choices_slowdown(ch, rival) / MILLISECOND;
    if (isnan(here_ms) || isnan(rival_ms))
        return make_reason(memory, "untuned", "its costs have not been measured");
    bool by_energy =
        cost_of(ch, g, here) != here_ms * MILLISECOND && ch->steering->policy == POLICY_ENERGY;
    bool is_cheaper = cost_of(ch, g, here) <= cost_of(ch, g, rival);
    if (!is_cheaper && is_in_stage)
        return make_reason(memory, "side_by_side",
                           text_format(text, sizeof text,
                                       "%.3g ms here, %.3g ms on %s, but here it runs at the same "
                                       "time as another branch",
                                       here_ms, rival_ms, problem_target_name(ch->problem, rival)));
    if (!is_cheaper && ch->gains_too_little)
        return make_reason(memory, "small_gain",
                           text_format(text, sizeof text,
                                       "%.3g ms here, %.3g ms on %s, but no plan makes the model's "
                                       "call clearly faster, by 5%% or more",
                                       here_ms, rival_ms, problem_target_name(ch->problem, rival)));
    const options *o = ch->problem->options;
    bool limited = !isnan(o->max_memory_mb) || !isnan(o->max_power_mw) ||
                   (by_energy && !isnan(o->max_latency_ms));
    char energy[100] = "";
    if (by_energy)
        text_format(energy, sizeof energy, " (%.3g against %.3g microjoules)",
                    cost_of(ch, g, here) / 1e6, cost_of(ch, g, rival) / 1e6);
    text_format(text, sizeof text, "%.3g ms here, %.3g ms on %s%s%s", here_ms, rival_ms,
                problem_target_name(ch->problem, rival), energy,
                is_cheaper ? ""
                : limited  ? ", but the limits and the cuts weigh more"
                           : ", but not once launches and cuts are paid for");
    return make_reason(memory,
                       !is_cheaper ? (limited ? "limit" : "hand_over")
                       : by_energy ? "less_energy"
                                   : "faster",
                       text);
}

static bool is_idle_recipe(const choices *ch, uint32_t g, int n)
{
    const target *t = &ch->problem->table->targets[n];
    return t->is_rewritten && !t->changes[g];
}

static node_reason group_reason(const choices *ch, uint32_t g, int here, bool is_in_stage,
                                pool *memory)
{
    char text[800];
    if (ch->steering->policy == POLICY_CPU)
        return make_reason(memory, "policy", "policy=cpu");
    if (ch->compulsions[g] == BY_PIN && ch->allowed[g] & 1U << here)
        return make_reason(memory, "pinned",
                           text_format(text, sizeof text, "pin has %s=%s", choices_pin(ch, g)->text,
                                       choices_pin(ch, g)->target));
    bool is_on_cpu = target_is_on_cpu(ch->problem->table, here);
    int rival = NO_TARGET;
    int untimed = NO_TARGET;
    int worst_rank = -1;
    const char *code = NULL;
    for (int n = 0; n < (int)ch->problem->table->count; n++) {
        const char *why = NULL;
        int rank = 0;
        if (n != here && is_idle_recipe(ch, g, n))
            continue;
        const char *objected = n == here ? NULL : objection(ch, g, n, &why, &rank);
        if (objected && rank > worst_rank) {
            worst_rank = rank;
            code = objected;
            text_format(text, sizeof text, "not on %s: %s", problem_target_name(ch->problem, n),
                        why);
        } else if (!objected && n != here && problem_timing(ch->problem, n) == DEPUTY_TIMING_NONE) {
            untimed = n;
        } else if (!objected && n != here &&
                   (rival == NO_TARGET || cost_of(ch, g, n) < cost_of(ch, g, rival))) {
            rival = n;
        }
    }
    /* A fault is always worth telling; a refusal, only when it left no other place to go. */
    if (code && (worst_rank > 0 || (rival == NO_TARGET && untimed == NO_TARGET)) &&
        (worst_rank >= REJECTED_COMPILE ||
         (is_on_cpu && (rival == NO_TARGET || target_is_on_cpu(ch->problem->table, rival)))))
        return make_reason(memory, code, text);
    if (ch->compulsions[g] == BY_POLICY && !is_on_cpu)
        return make_reason(memory, "coverage", "the first listed backend that gets it right");
    if (rival != NO_TARGET)
        return reason_by_cost(ch, g, here, rival, is_in_stage, memory);
    if (untimed != NO_TARGET)
        return make_reason(memory, "untimed",
                           text_format(text, sizeof text,
                                       "%s is an emulator, without a device's "
                                       "speed; policy=coverage or a pin uses it",
                                       problem_target_name(ch->problem, untimed)));
    return make_reason(memory, "no_backend", "no other backend can be used");
}

static const layer_error *copy_error(const layer_error *e, pool *memory)
{
    layer_error finite = {fmin(e->relative, 1e30), e->cosine, e->max_abs};
    return isnan(e->relative) ? NULL : pool_copy(memory, &finite, sizeof finite);
}

static option_summary describe_option(const choices *ch, uint32_t g, int n, pool *memory)
{
    const cell *c = findings_cell(ch->findings, g, n);
    const char *text = "";
    int rank = 0;
    const char *code = objection(ch, g, n, &text, &rank);
    return (option_summary){
        .target = pool_text(memory, problem_target_name(ch->problem, n)),
        .filter = choices_passes_over(ch, n) ? "cost"
                  : c->rejection             ? rejection_filters[c->rejection]
                  : code                     ? "fault"
                                             : NULL,
        .code = code ? code : rejection_codes[NOT_REJECTED],
        .text = pool_text(memory, text),
        .latency_ms = c->figures.ns / MILLISECOND,
        .power_mw = isnan(c->figures.ns) ? NAN : c->figures.power_mw,
        .utilization = c->utilization,
        .cycles = c->cycles,
        .memory_mb = c->figures.memory_bytes / MEGABYTE,
        .own_error = copy_error(&c->own, memory),
        .inherited_error = copy_error(&c->inherited, memory),
    };
}

void reasons_explain(const choices *ch, uint32_t g, int placed_on, bool is_in_stage, pool *memory,
                     node_summary *out)
{
    out->reason = group_reason(ch, g, placed_on, is_in_stage, memory);
    out->targets = POOL_NEW(memory, option_summary, ch->problem->table->count);
    for (int n = 0; out->targets && n < (int)ch->problem->table->count; n++)
        out->targets[out->targets_count++] = describe_option(ch, g, n, memory);
}

/* ---- Notices ---- */

static void add_notice(plan_summary *s, notice_kind kind, const char *on, const char *text)
{
    s->notices[s->notices_count++] =
        (plan_notice){kind, pool_text(&s->pool, on), pool_text(&s->pool, text)};
}

static void notice_idle_backend(const choices *ch, int b, plan_summary *s)
{
    char text[700];
    const char *first_refusal = NULL;
    for (int n = 0; n < (int)ch->problem->table->count; n++) {
        for (uint32_t g = 0;
             ch->problem->table->targets[n].backend == b && g < ch->problem->gs->count; g++) {
            if (findings_allow(ch->findings, g, n))
                return;
            /* Whoever asks for int8 knows that the device has no floats. */
            if (!first_refusal || (g == 0 && ch->problem->table->targets[n].quantizer))
                first_refusal = findings_cell(ch->findings, g, n)->text;
        }
    }
    if (first_refusal)
        add_notice(s, NOTICE_ACCEPTS_NOTHING, ch->problem->table->backends[b].spec->name,
                   text_format(text, sizeof text,
                               "it can run none of the nodes, so they stay on cpu: %s",
                               first_refusal));
}

static void notice_refused_pin(const choices *ch, const pattern *pin, plan_summary *s)
{
    uint32_t refused = 0;
    const deputy_node *first = NULL;
    const char *why = "there is no such target here; `deputy backends` lists them";
    for (uint32_t g = 0; g < ch->problem->gs->count; g++) {
        if (choices_pin(ch, g) != pin || ch->compulsions[g] == BY_PIN || refused++)
            continue;
        first = group_node(ch->problem->gs, g);
        int rank = 0;
        for (int n = 0; n < (int)ch->problem->table->count; n++)
            if (choices_pin_names(ch, pin, n))
                objection(ch, g, n, &why, &rank);
    }
    char text[900];
    if (first)
        add_notice(s, NOTICE_PIN_REFUSED, pin->target,
                   text_format(text, sizeof text,
                               "the pin %s=%s is refused for %u group%s, first node %d (%s): %s",
                               pin->text, pin->target, refused, refused == 1 ? "" : "s",
                               first->index, first->op, why));
}

void reasons_add_notices(const choices *ch, plan_summary *s)
{
    const options *o = ch->problem->options;
    s->notices =
        POOL_NEW(&s->pool, plan_notice, 2 * ch->problem->table->backend_count + o->pin_count + 2);
    if (!s->notices)
        return;
    bool waits = calibrating_is_awaited(ch->problem);
    for (int n = 0; waits && !s->notices_count; n++)
        if (ch->problem->table->targets[n].quantizer)
            add_notice(s, NOTICE_UNCALIBRATED, "cpu", findings_cell(ch->findings, 0, n)->text);
    for (int b = 1; b < (int)ch->problem->table->backend_count; b++) {
        if (!waits && o->backends_named && ch->problem->time_share >= 0.5)
            notice_idle_backend(ch, b, s);
        if (ch->banned & 1U << b)
            add_notice(s, NOTICE_DROPPED, ch->problem->table->backends[b].spec->name,
                       "it faulted at three starts in a row, and is left out until its version "
                       "changes; `retune` tries it again");
    }
    for (uint32_t p = 0; p < o->pin_count && !waits && ch->steering->policy != POLICY_CPU; p++)
        notice_refused_pin(ch, &o->pins[p], s);
    if (ch->steering->policy == POLICY_ENERGY && isnan(ch->findings->columns[CPU].power_mw))
        add_notice(s, NOTICE_NO_POWER, "cpu",
                   "the plan is the fastest, not the thriftiest: nothing gives cpu's power");
}
