#include "probe/arithmetic.h"

#include "journal/log.h"
#include "probe/cases.h"

#include <math.h>
#include <string.h>

/* A fault on one op says that the op is of no use, and nothing of the others. */
static deputy_status forgive(deputy_status status, const char *what)
{
    if (status == DEPUTY_NO_MEMORY)
        return status;
    if (status != DEPUTY_OK && status != DEPUTY_UNSUPPORTED)
        log_line(DEPUTY_LOG_WARNING, "%s is left out: %s", what, status_message());
    return DEPUTY_OK;
}

static deputy_status note_support(arithmetic *a, const testbed *on, const probe_case *c, graph *g)
{
    deputy_verdict verdict;
    deputy_status status =
        subject_accept(on->subject, &(slice_request){g, (int)on->mode, 1}, &verdict);
    TRY(forgive(status, c->name));
    bool accepted = status == DEPUTY_OK && verdict.support == DEPUTY_SUPPORT_YES;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        const char *op = g->nodes[n].op;
        bool is_news = accepted || (!case_is_net(c) && !json_object_get(a->support, op));
        if (is_news && json_object_set_new(a->support, op, json_boolean(accepted)) != 0)
            return fail_memory();
    }
    return DEPUTY_OK;
}

deputy_status arithmetic_ask_support(arithmetic *a, const testbed *on)
{
    if (!a->support && !(a->support = json_object()))
        return fail_memory();
    for (probe_case c = {0}; case_next(on->subject->format, &c);) {
        bool is_8_bit = c.recipe.type == DEPUTY_INT8 || c.recipe.type == DEPUTY_UINT8;
        if (on->type == DEPUTY_FLOAT32 ? c.recipe.type != DEPUTY_FLOAT32 : !is_8_bit)
            continue;
        graph *g = NULL;
        interval inputs[RECIPE_MAX_PORTS];
        TRY(recipe_build(&c.recipe, &g, inputs));
        deputy_status status = note_support(a, on, &c, g);
        graph_release(g);
        TRY(status);
    }
    return DEPUTY_OK;
}

static json_t *speed_rule(const char *op, size_t length, const char *parameter, double tops)
{
    json_t *when = parameter ? json_pack("{s:i}", parameter, 1) : json_object();
    return json_pack("{s:[s%], s:o, s:f, s:s}", "ops", op, length, "when", when, "efficiency", tops,
                     "source", MEASURED);
}

deputy_status arithmetic_time_ops(arithmetic *a, const testbed *on, const overheads *o)
{
    if (!a->speeds && !(a->speeds = json_array()))
        return fail_memory();
    for (const workload *w = op_workloads; w->texts[0]; w++) {
        const char *text = w->texts[on->subject->format];
        double tops = 0;
        log_line(DEPUTY_LOG_INFO, "timing %s", text);
        TRY(forgive(measure_tops(on, w, o, &tops), text));
        if (tops <= 0)
            continue;
        a->tops = fmax(a->tops, tops);
        if (w == op_workloads && json_array_size(a->speeds) == 0 &&
            json_array_append_new(a->speeds, speed_rule("*", 1, NULL, tops)) != 0)
            return fail_memory();
        if (json_array_append_new(a->speeds,
                                  speed_rule(text, strcspn(text, " "), w->parameter, tops)) != 0)
            return fail_memory();
    }
    return DEPUTY_OK;
}

/* ---- Rules ---------------------------------------------------------------------------------- */

/* Takes the rule, which may be NULL. */
static deputy_status append_rule(const arithmetic *a, json_t *rules, json_t *rule)
{
    bool failed =
        json_array_append_new(rules, rule) != 0 ||
        (a->mode_name && json_object_set_new(rule, "modes", json_pack("[s]", a->mode_name)));
    return failed ? fail_memory() : DEPUTY_OK;
}

static json_t *input_types(bool integers)
{
    return integers ? json_pack("[s,s]", "int8", "uint8")
                    : json_pack("[s,s,s,s]", "float*", "int32", "int64", "bool");
}

static deputy_status append_speed(const arithmetic *a, json_t *rules, const json_t *speed)
{
    json_t *rule = json_deep_copy(speed);
    TRY(append_rule(a, rules, rule));
    json_t *efficiency = json_object_get(rule, "efficiency"), *when = json_object_get(rule, "when");
    json_real_set(efficiency, json_real_value(efficiency) / a->tops);
    if (!a->mode_name && a->takes_integers &&
        json_object_set_new(when, "type", input_types(true)) != 0)
        return fail_memory();
    if (json_object_size(when) == 0)
        json_object_del(rule, "when");
    return DEPUTY_OK;
}

typedef enum op_class { OPS_REFUSED, OPS_TAKEN, OPS_CONVERTING } op_class;

static deputy_status append_support(const arithmetic *a, json_t *rules, op_class wanted)
{
    json_t *rule = json_pack("{s:[], s:b, s:s}", "ops", "supported", wanted != OPS_REFUSED,
                             "source", MEASURED);
    TRY(append_rule(a, rules, rule));
    json_t *ops = json_object_get(rule, "ops"), *accepted;
    const char *op;
    json_object_foreach (a->support, op, accepted) {
        op_class kind = json_is_false(accepted)      ? OPS_REFUSED
                        : strcasestr(op, "quantize") ? OPS_CONVERTING
                                                     : OPS_TAKEN;
        if (kind == wanted && json_array_append_new(ops, json_string(op)) != 0)
            return fail_memory();
    }
    /* Otherwise sim would run floats in the int8 mode, which the backend does not offer. */
    if (wanted == OPS_TAKEN && a->takes_floats != a->takes_integers &&
        json_object_set_new(rule, "limits",
                            json_pack("{s:o}", "type", input_types(a->takes_integers))) != 0)
        return fail_memory();
    if (json_array_size(ops) == 0)
        json_array_remove(rules, json_array_size(rules) - 1);
    return DEPUTY_OK;
}

deputy_status arithmetic_append_rules(const arithmetic *a, json_t *rules)
{
    for (op_class kind = OPS_REFUSED; a->support && kind <= OPS_CONVERTING; kind++)
        TRY(append_support(a, rules, kind));
    for (size_t i = 0; i < json_array_size(a->speeds); i++)
        TRY(append_speed(a, rules, json_array_get(a->speeds, i)));
    return DEPUTY_OK;
}

void arithmetic_clear(arithmetic *a)
{
    json_decref(a->support);
    json_decref(a->speeds);
}
