#include "rules.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define VALUE_SIZE 48

typedef enum outcome { ABSENT, HOLDS, BROKEN } outcome;

static bool is_condition(const json_t *c)
{
    for (size_t i = 0; i < json_array_size(c); i++)
        if (!json_is_number(json_array_get(c, i)) && !json_is_string(json_array_get(c, i)))
            return false;
    if (!json_is_object(c))
        return json_is_number(c) || json_is_string(c) || json_array_size(c) > 0;
    size_t bounds = (size_t)json_is_number(json_object_get(c, "min")) +
                    (size_t)json_is_number(json_object_get(c, "max"));
    return bounds > 0 && bounds == json_object_size(c);
}

deputy_status rules_check_conditions(const deputy_core *core, const char *where, const char *key,
                                     json_t *conditions)
{
    const char *name;
    json_t *condition;
    json_object_foreach (conditions, name, condition)
        if (!is_condition(condition))
            return FAIL(DEPUTY_INVALID,
                        "\"%s%s.%s\" must be a number, a text, a list of those, or an object with "
                        "\"min\" or \"max\"",
                        where, key, name);
    return DEPUTY_OK;
}

/* The value is `text`, or if that is NULL, `number`. */
static bool allows(const json_t *condition, const char *text, double number)
{
    for (size_t i = 0; i < json_array_size(condition); i++)
        if (allows(json_array_get(condition, i), text, number))
            return true;
    if (text)
        return json_is_string(condition) && fnmatch(json_string_value(condition), text, 0) == 0;
    if (!json_is_object(condition))
        return json_is_number(condition) && (float)json_number_value(condition) == (float)number;
    const json_t *min = json_object_get(condition, "min");
    const json_t *max = json_object_get(condition, "max");
    return (!min || number >= json_number_value(min)) && (!max || number <= json_number_value(max));
}

static outcome test_value(const json_t *condition, const char *text, double number,
                          char value[VALUE_SIZE])
{
    if (!text && isnan(number))
        return ABSENT;
    if (allows(condition, text, number))
        return HOLDS;
    if (text)
        snprintf(value, VALUE_SIZE, "%s", text);
    else
        snprintf(value, VALUE_SIZE, "%.10g", number);
    return BROKEN;
}

static outcome test_attribute(const deputy_attribute *a, const json_t *condition,
                              char value[VALUE_SIZE])
{
    if (!a || a->kind == DEPUTY_ATTRIBUTE_OPAQUE)
        return ABSENT;
    if (a->kind == DEPUTY_ATTRIBUTE_TEXT)
        return test_value(condition, a->values, 0, value);
    bool is_whole = a->kind == DEPUTY_ATTRIBUTE_INT || a->kind == DEPUTY_ATTRIBUTE_INTS;
    bool is_list = a->kind == DEPUTY_ATTRIBUTE_INTS || a->kind == DEPUTY_ATTRIBUTE_FLOATS;
    for (size_t i = 0; i < (is_list ? a->count : 1); i++) {
        double number =
            is_whole ? (double)((const int64_t *)a->values)[i] : ((const float *)a->values)[i];
        if (test_value(condition, NULL, number, value) == BROKEN)
            return BROKEN;
    }
    return HOLDS;
}

/* The input as it is stored: an ONNX op behind a DequantizeLinear works on that node's input. */
static const deputy_tensor *stored_input(const subject *s)
{
    const deputy_tensor *input = subject_data(s);
    for (const deputy_node *node = s->node; input && node-- > s->graph->nodes;)
        if (node->flags & DEPUTY_NODE_JOINS_CONSUMER && output_of(s->graph, node, 0) == input)
            return input_of(s->graph, node, 0);
    return input;
}

/* A value that breaks the condition is written out. */
static outcome test(const subject *s, const char *name, const json_t *condition,
                    char value[VALUE_SIZE])
{
    parameter *read = parameter_named(name);
    if (read)
        return test_value(condition, NULL, read(s), value);
    if (strcmp(name, "type") != 0)
        return test_attribute(s->core->attribute(s->node, name), condition, value);
    const deputy_tensor *input = stored_input(s);
    return input ? test_value(condition, s->core->type_name(input->type), 0, value) : ABSENT;
}

static bool matches(const rule *r, const subject *s)
{
    if (!allows(r->ops, s->node->op, 0) || (r->modes && !allows(r->modes, s->mode, 0)))
        return false;
    char value[VALUE_SIZE];
    const char *name;
    json_t *condition;
    json_object_foreach (r->when, name, condition)
        if (test(s, name, condition, value) != HOLDS)
            return false;
    return true;
}

static double latest(double newer, double older)
{
    return isnan(newer) ? older : newer;
}

rule rules_combine(const processor *on, const subject *s)
{
    rule all = {.efficiency = 1, .power_mw = NAN};
    for (const rule *r = on->rules; r < on->rules + on->rule_count; r++) {
        if (!matches(r, s))
            continue;
        all.supported = r->supported ? r->supported : all.supported;
        all.efficiency = latest(r->efficiency, all.efficiency);
        all.extra_us = latest(r->extra_us, all.extra_us);
        all.scratch = latest(r->scratch, all.scratch);
        all.power_mw = latest(r->power_mw, all.power_mw);
    }
    return all;
}

#define REFUSE(...) (snprintf(out->reason, sizeof out->reason, __VA_ARGS__), false)

static bool tensor_fits(const profile *p, const subject *s, const deputy_tensor *t,
                        deputy_verdict *out)
{
    if (!t || t->data)
        return true;
    if (!(p->types >> t->type & 1))
        return REFUSE("the device has no %s", s->core->type_name(t->type));
    bool is_open = t->shape.rank < 0;
    int64_t longest = 0;
    for (int32_t i = 0; i < t->shape.rank; i++) {
        is_open = is_open || t->shape.dims[i] < 0;
        longest = t->shape.dims[i] > longest ? t->shape.dims[i] : longest;
    }
    if (is_open)
        return REFUSE("the device needs fixed shapes");
    if (p->max_rank > 0 && t->shape.rank > p->max_rank)
        return REFUSE("a tensor has rank %d; the limit is %.0f", t->shape.rank, p->max_rank);
    if (p->max_dimension > 0 && (double)longest > p->max_dimension)
        return REFUSE("a tensor has a dimension of %" PRId64 "; the limit is %.0f", longest,
                      p->max_dimension);
    if (p->max_tensor_bytes > 0 && (double)t->bytes > p->max_tensor_bytes)
        return REFUSE("a tensor has %zu bytes; the limit is %.0f", t->bytes, p->max_tensor_bytes);
    return true;
}

static bool node_fits(const profile *p, const subject *s, deputy_verdict *out)
{
    if (!(p->formats >> s->graph->format & 1))
        return REFUSE("the device does not read this model format");
    if (s->node->flags & DEPUTY_NODE_NO_FALLBACK)
        return REFUSE("no CPU engine can simulate %s", s->node->op);
    const json_t *supported = rules_combine(&p->npu, s).supported;
    if (!json_is_true(supported))
        return REFUSE("the device does not support %s", s->node->op);
    for (uint32_t i = 0; i < s->node->input_count; i++)
        if (!tensor_fits(p, s, input_of(s->graph, s->node, i), out))
            return false;
    for (uint32_t i = 0; i < s->node->output_count; i++)
        if (!tensor_fits(p, s, output_of(s->graph, s->node, i), out))
            return false;
    return true;
}

static bool within_limits(const rule *r, const subject *s, deputy_verdict *out)
{
    char value[VALUE_SIZE];
    const char *name;
    json_t *condition;
    json_object_foreach (r->limits, name, condition) {
        if (test(s, name, condition, value) != BROKEN)
            continue;
        char allowed[96] = "";
        json_dumpb(condition, allowed, sizeof allowed - 1, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        snprintf(out->parameter, sizeof out->parameter, "%s", name);
        return REFUSE("%s is %s; the device allows %s", name, value, allowed);
    }
    return true;
}

void rules_judge(const profile *p, const subject *s, deputy_verdict *out)
{
    *out = (deputy_verdict){.support = DEPUTY_SUPPORT_NO};
    if (!node_fits(p, s, out))
        return;
    out->support = DEPUTY_SUPPORT_PARTLY;
    for (const rule *r = p->npu.rules; r < p->npu.rules + p->npu.rule_count; r++)
        if (r->limits && matches(r, s) && !within_limits(r, s, out))
            return;
    out->support = DEPUTY_SUPPORT_YES;
}
