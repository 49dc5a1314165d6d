/* Why each group is where it is, in the report's words; and the warnings that go with a plan. */
#include "tune/tuning.h"

#include "base/text.h"

#include <string.h>

static json_t *make_reason(const char *code, const char *text)
{
    return json_pack("{ss so}", "code", code, "text", text_json(text));
}

static double cost_of(const tuning *t, uint32_t g, int n)
{
    const figures *f = &cell_at(&t->findings, g, n)->figures;
    bool by_energy = t->request->steering.policy == POLICY_ENERGY && !isnan(f->power_mw);
    return f->ns * slowdown_of(t, n) * (by_energy ? f->power_mw : 1);
}

/* Why the target is ruled out, as a reason code, with how telling that is; NULL if it is not. */
static const char *objection(const tuning *t, uint32_t g, int n, const char **out_text,
                             int *out_rank)
{
    const cell *c = cell_at(&t->findings, g, n);
    *out_text = c->text;
    *out_rank = (int)c->obstacle;
    if (c->obstacle)
        return obstacle_code(c->obstacle);
    *out_rank = COMPILE_FAILED;
    return restraint_on(t, g, n, out_text);
}

static json_t *reason_by_cost(const tuning *t, uint32_t g, int here, int rival)
{
    char text[400];
    double here_ms =
        cell_at(&t->findings, g, here)->figures.ns * slowdown_of(t, here) / MILLISECOND;
    double rival_ms =
        cell_at(&t->findings, g, rival)->figures.ns * slowdown_of(t, rival) / MILLISECOND;
    if (isnan(here_ms) || isnan(rival_ms))
        return make_reason("untuned", "its costs have not been measured");
    bool by_energy = cost_of(t, g, here) != here_ms * MILLISECOND &&
                     t->request->steering.policy == POLICY_ENERGY;
    bool is_cheaper = cost_of(t, g, here) <= cost_of(t, g, rival);
    const options *o = t->env.options;
    bool limited = !isnan(o->max_memory_mb) || !isnan(o->max_power_mw) ||
                   (by_energy && !isnan(o->max_latency_ms));
    char energy[100] = "";
    if (by_energy)
        text_format(energy, sizeof energy, " (%.3g against %.3g microjoules)",
                    cost_of(t, g, here) / 1e6, cost_of(t, g, rival) / 1e6);
    text_format(text, sizeof text, "%.3g ms here, %.3g ms on %s%s%s", here_ms, rival_ms,
                name_of(t, rival), energy,
                is_cheaper ? ""
                : limited  ? ", but the limits and the cuts weigh more"
                           : ", but not once launches and cuts are paid for");
    return make_reason(!is_cheaper ? (limited ? "limit" : "hand_over")
                       : by_energy ? "less_energy"
                                   : "faster",
                       text);
}

json_t *group_reason(const tuning *t, uint32_t g)
{
    char text[800];
    int here = t->result->plan->target[g];
    if (t->request->steering.policy == POLICY_CPU)
        return make_reason("policy", "policy=cpu");
    if (t->compulsions[g] == BY_PIN && t->choices[g] & 1U << here)
        return make_reason("pinned", text_format(text, sizeof text, "pin has %s=%s",
                                                 pin_of(t, g)->text, pin_of(t, g)->target));
    int rival = NO_TARGET;
    int untimed = NO_TARGET;
    int worst_rank = 0;
    const char *code = NULL;
    for (int n = 0; n < (int)t->table->count; n++) {
        const char *why = NULL;
        int rank = 0;
        const char *objected = n == here ? NULL : objection(t, g, n, &why, &rank);
        if (objected && rank > worst_rank) {
            worst_rank = rank;
            code = objected;
            text_format(text, sizeof text, "not on %s: %s", name_of(t, n), why);
        } else if (!objected && n != here && timing_of(t, n) == DEPUTY_TIMING_NONE) {
            untimed = n;
        } else if (!objected && n != here &&
                   (rival == NO_TARGET || cost_of(t, g, n) < cost_of(t, g, rival))) {
            rival = n;
        }
    }
    /* A fault is always worth telling; a refusal, only when it left no other place to go. */
    if (code && (worst_rank >= COMPILE_FAILED || (here == CPU && rival == NO_TARGET)))
        return make_reason(code, text);
    if (t->compulsions[g] == BY_POLICY && here != CPU)
        return make_reason("coverage", "the first listed backend that gets it right");
    if (rival != NO_TARGET)
        return reason_by_cost(t, g, here, rival);
    if (untimed != NO_TARGET)
        return make_reason("untimed", text_format(text, sizeof text,
                                                  "%s is an emulator, without a device's "
                                                  "speed; policy=coverage or a pin uses it",
                                                  name_of(t, untimed)));
    return make_reason("no_backend", "no other backend can be used");
}

static json_t *error_json(const layer_error *e)
{
    if (isnan(e->relative))
        return json_null();
    return json_pack("{so so so}", "relative", number_json(fmin(e->relative, 1e30)), "cosine",
                     number_json(e->cosine), "max_abs", number_json(e->max_abs));
}

json_t *group_targets(const tuning *t, uint32_t g)
{
    json_t *targets = json_object();
    for (int n = 0; n < (int)t->table->count; n++) {
        const cell *c = cell_at(&t->findings, g, n);
        const char *text = "";
        int rank = 0;
        const char *code = objection(t, g, n, &text, &rank);
        const char *filter = c->obstacle ? obstacle_filter(c->obstacle) : code ? "fault" : NULL;
        json_object_set_new(
            targets, name_of(t, n),
            json_pack("{ss? ss so so so so so so so so}", "filter", filter, "code",
                      code ? code : "supported", "text", text_json(text), "latency_ms",
                      number_json(c->figures.ns / MILLISECOND), "power_mw",
                      number_json(isnan(c->figures.ns) ? NAN : c->figures.power_mw), "utilization",
                      number_json(c->utilization), "cycles",
                      isfinite(c->cycles) ? json_integer((json_int_t)c->cycles) : json_null(),
                      "memory_mb", number_json(c->figures.memory_bytes / MEGABYTE), "own_error",
                      error_json(&c->own), "inherited_error", error_json(&c->inherited)));
    }
    return targets;
}

/* ---- Notices ---- */

/* An event's kind must be a literal, and a notice may have come from a file. */
static const struct {
    const char *kind;
    bool is_strict;
} notice_kinds[] = {
    {"accepts_nothing", true}, {"pin_refused", true}, {"dropped", true}, {"no_power", false}};

static void add_notice(tuning *t, const char *kind, const char *on, const char *text)
{
    json_array_append_new(
        t->result->notices,
        json_pack("[soo]", kind, on ? text_json(on) : json_null(), text_json(text)));
}

static void notice_idle_backend(tuning *t, int b)
{
    char text[700];
    const char *first_refusal = NULL;
    for (int n = 0; n < (int)t->table->count; n++) {
        for (uint32_t g = 0; t->table->targets[n].backend == b && g < t->gs->count; g++) {
            if (is_open_to(t, g, n))
                return;
            first_refusal = first_refusal ? first_refusal : cell_at(&t->findings, g, n)->text;
        }
    }
    if (first_refusal)
        add_notice(t, "accepts_nothing", t->table->backends[b].spec->name,
                   text_format(text, sizeof text,
                               "it can run none of the nodes, so they stay on cpu: %s",
                               first_refusal));
}

static void notice_refused_pin(tuning *t, const pattern *pin)
{
    uint32_t refused = 0;
    const deputy_node *first = NULL;
    const char *why = "there is no such target here; `deputy backends` lists them";
    for (uint32_t g = 0; g < t->gs->count; g++) {
        if (pin_of(t, g) != pin || t->compulsions[g] == BY_PIN || refused++)
            continue;
        first = group_node(t->gs, g);
        int rank = 0;
        for (int n = 0; n < (int)t->table->count; n++)
            if (pin_names(t, pin, n))
                objection(t, g, n, &why, &rank);
    }
    char text[900];
    if (first)
        add_notice(t, "pin_refused", pin->target,
                   text_format(text, sizeof text,
                               "the pin %s=%s is refused for %u group%s, first node %d (%s): %s",
                               pin->text, pin->target, refused, refused == 1 ? "" : "s",
                               first->index, first->op, why));
}

void gather_notices(tuning *t)
{
    const options *o = t->env.options;
    t->result->notices = json_array();
    for (int b = 1; b < (int)t->table->backend_count; b++) {
        if (o->backends_named && t->request->share >= 0.5)
            notice_idle_backend(t, b);
        if (t->remembered & 1U << b)
            add_notice(t, "dropped", t->table->backends[b].spec->name,
                       "it faulted at three starts in a row, and is left out until its version "
                       "changes; `retune` tries it again");
    }
    for (uint32_t p = 0; p < o->pin_count && t->request->steering.policy != POLICY_CPU; p++)
        notice_refused_pin(t, &o->pins[p]);
    if (t->request->steering.policy == POLICY_ENERGY && isnan(t->findings.columns[CPU].power_mw))
        add_notice(t, "no_power", "cpu",
                   "the plan is the fastest, not the thriftiest: nothing gives cpu's power");
}

deputy_status tuned_plan_announce(const tuned_plan *tuned, journal *j)
{
    deputy_status status = DEPUTY_OK;
    for (size_t i = json_array_size(tuned->notices); i-- > 0;) {
        const json_t *notice = json_array_get(tuned->notices, i);
        const char *kind = json_string_value(json_array_get(notice, 0));
        const char *on = json_string_value(json_array_get(notice, 1));
        const char *text = json_string_value(json_array_get(notice, 2));
        for (size_t k = 0; kind && text && k < COUNT_OF(notice_kinds); k++) {
            if (strcmp(kind, notice_kinds[k].kind) != 0)
                continue;
            journal_event(j, DEPUTY_LOG_WARNING, notice_kinds[k].kind, on, "%s", text);
            if (notice_kinds[k].is_strict)
                status = fail(DEPUTY_UNSUPPORTED, "%s: %s", on ? on : "", text);
        }
    }
    return status;
}
