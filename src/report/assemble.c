#include "report/assemble.h"

#include "base/text.h"
#include "format/format.h"
#include "journal/recent_calls.h"
#include "os/system.h"
#include "report/journal_json.h"
#include "report/limits.h"
#include "report/report.h"
#include "report/unused.h"
#include "store/summary_json.h"

static const char *const state_names[] = {
    [REGION_UNTUNED] = "untuned", [REGION_TUNING] = "tuning",   [REGION_PROBATION] = "probation",
    [REGION_SERVING] = "serving", [REGION_STANDBY] = "standby", [REGION_ESTIMATE] = "estimate",
};

typedef struct assembly {
    const session_snapshot *session;
    json_t *plans; /* It has each region's summary_json_write, or null. */
    json_t *report;
    int failed;
} assembly;

/* Takes the item over. */
static void append(assembly *a, const char *list, json_t *item)
{
    a->failed |= json_array_append_new(json_object_get(a->report, list), item);
}

static json_t *text_or_null(const char *text)
{
    return text && text[0] ? text_json(text) : json_null();
}

static json_t *ports_json(const listed_port *ports, uint32_t count)
{
    json_t *list = json_array();
    for (const listed_port *p = ports; p < ports + count; p++)
        json_array_append_new(list, json_pack("{so ss so}", "name", text_json(p->name), "type",
                                              type_name(p->type), "shape", shape_json(&p->shape)));
    return list;
}

static json_t *signatures_json(const listed_signature *s)
{
    json_t *list = json_array();
    for (; s; s = s->next)
        json_array_append_new(list, json_pack("{so si so so}", "name", text_json(s->name),
                                              "subgraph", s->subgraph, "inputs",
                                              ports_json(s->inputs, s->input_count), "outputs",
                                              ports_json(s->outputs, s->output_count)));
    return list;
}

static json_t *model_json(const listed_model *m, const char *name)
{
    if (!m)
        return json_pack("{so}", "name", text_or_null(name));
    return json_pack("{ss ss so so so so so}", "format", format_of(m->format)->name, "fingerprint",
                     m->fingerprint, "inputs", ports_json(m->inputs, m->input_count), "outputs",
                     ports_json(m->outputs, m->output_count), "name", text_or_null(name),
                     "signature", text_or_null(m->chosen ? m->chosen->name : NULL), "signatures",
                     signatures_json(m->signatures));
}

static json_t *backend_json(const session_snapshot *s, int b)
{
    const target_table *table = &s->targets;
    const backend_facts *facts = &table->backends[b];
    json_t *described = json_pack("{ss ss sb}", "name", facts->spec->name, "kind",
                                  facts->spec->kind, "usable", facts->status == DEPUTY_OK);
    unused_backend why;
    if (unused_explain(s, b, &why))
        json_object_set_new(described, "unused",
                            json_pack("{ss so ss}", "code", why.code, "text", text_json(why.text),
                                      "remedy", why.remedy));
    if (facts->status != DEPUTY_OK) {
        json_object_set_new(described, "problem", text_json(facts->problem));
        return described;
    }
    json_t *targets = json_array();
    for (uint32_t t = 0; t < table->count; t++)
        if (table->targets[t].backend == b)
            json_array_append_new(targets, text_json(table->targets[t].name));
    json_object_update_new(
        described, json_pack("{so so ss so}", "device", text_json(facts->capabilities.device),
                             "version", text_json(facts->capabilities.version), "source",
                             timing_name(facts->capabilities.timing), "targets", targets));
    return described;
}

static json_t *tally_json(const call_tally *t)
{
    return json_pack("{sI so sI so}", "calls", (json_int_t)t->calls, "latency_ms",
                     number_json(t->ns / (double)t->timed_calls / MILLISECOND), "fallbacks",
                     (json_int_t)t->fallbacks, "error", number_json(fmin(t->error, 1e30)));
}

static json_t *rollout_json(const rollout *r)
{
    const char *arm = r->state == ROLLOUT_CANDIDATE ? "candidate"
                      : r->state == ROLLOUT_SHADOW  ? "shadow"
                                                    : "baseline";
    return json_pack("{ss so so so}", "arm", arm, "rolled_back", text_or_null(r->reason),
                     "baseline", tally_json(&r->baseline_calls), "candidate",
                     tally_json(&r->candidate_calls));
}

/* A plan numbers nodes by their position in the region, since it outlives this host. With
 * `positions` NULL this gives every node. */
static json_t *host_indexes(const region_snapshot *r, const json_t *positions)
{
    json_t *indexes = json_array();
    for (size_t i = 0; i < (positions ? json_array_size(positions) : r->node_count); i++) {
        size_t position = positions ? (size_t)json_integer_value(json_array_get(positions, i)) : i;
        if (position < r->node_count)
            json_array_append_new(indexes, json_integer(r->indexes[position]));
    }
    return indexes;
}

/* Adds the plan's slices, or its advice. */
static void add_parts(assembly *a, size_t number, const json_t *plan_json, const char *list)
{
    const json_t *parts = json_object_get(plan_json, list);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        json_t *part = json_array_get(parts, i);
        json_object_set_new(part, "region", json_integer((json_int_t)number));
        json_object_set_new(
            part, "nodes",
            host_indexes(a->session->regions[number], json_object_get(part, "nodes")));
        append(a, list, json_incref(part));
    }
}

static json_t *copies_json(const region_snapshot *r)
{
    json_t *list = json_array();
    for (const tensor_copy *c = r->copies; c < r->copies + r->copy_count; c++)
        json_array_append_new(list, json_pack("{so sI ss}", "tensor", text_json(c->name), "bytes",
                                              (json_int_t)c->bytes, "reason", c->reason));
    return list;
}

static void add_region(assembly *a, size_t number)
{
    const region_snapshot *r = a->session->regions[number];
    json_t *plan_json = r->plan ? summary_json_write(r->plan) : json_null();
    json_t *described =
        json_pack("{sI si ss si}", "region", (json_int_t)number, "subgraph", r->subgraph, "state",
                  state_names[r->state], "shape_count", r->shape_count);
    if (r->is_in_body)
        json_object_set_new(described, "turns", number_json(session_snapshot_turns(a->session, r)));
    if (r->problem)
        json_object_set_new(described, "problem", text_json(r->problem));
    if (r->copies)
        json_object_set_new(described, "copies", copies_json(r));
    if (r->plan) {
        json_object_set_new(described, "origin", json_string(r->origin));
        json_object_update_missing(described, json_object_get(plan_json, "region"));
        add_parts(a, number, plan_json, "slices");
        add_parts(a, number, plan_json, "advice");
    } else {
        append(a, "slices",
               json_pack("{sI ss so sn ss}", "region", (json_int_t)number, "target", "cpu", "nodes",
                         host_indexes(r, NULL), "latency_ms", "source", "measured"));
    }
    append(a, "regions", described);
    a->failed |= json_array_append_new(a->plans, plan_json);
}

static json_t *names_json(const char **names)
{
    json_t *list = json_array();
    for (; *names; names++)
        json_array_append_new(list, text_json(*names));
    return list;
}

static json_t *reason_without_plan(const options *o, const listing *l, const listed_node *node,
                                   const region_snapshot *r)
{
    node_reason why = {"untuned", r && r->problem ? r->problem : "there is no plan yet"};
    if (!r)
        why = (node_reason){node->direct_target    ? "no_fallback"
                            : node->excluded       ? "excluded"
                            : l->has_stepped_aside ? "stepped_aside"
                                                   : "not_claimed",
                            node->refusal ? node->refusal : "the host kept it"};
    else if (o->policy == POLICY_CPU)
        why = (node_reason){"policy", "policy=cpu"};
    return json_pack("{ss so}", "code", why.code, "text", text_json(why.text));
}

static void add_node(assembly *a, const listing *l, const listed_node *node)
{
    const session_snapshot *s = a->session;
    size_t number = 0;
    while (number < s->region_count && s->regions[number]->number != node->region)
        number++;
    const region_snapshot *r = number < s->region_count ? s->regions[number] : NULL;
    json_t *described =
        json_pack("{si si so so so so sI sI so ss sn sn s[]}", "subgraph", l->subgraph, "index",
                  node->index, "name", text_json(node->name), "op", text_json(node->op), "inputs",
                  names_json(node->inputs), "outputs", names_json(node->outputs), "macs",
                  (json_int_t)node->macs, "weight_bytes", (json_int_t)node->weight_bytes, "region",
                  r ? json_integer((json_int_t)number) : json_null(), "target",
                  r                     ? "cpu"
                  : node->direct_target ? node->direct_target
                                        : "host",
                  "latency_ms", "power_mw", "rewrites");
    json_t *planned = json_array_get(json_object_get(json_array_get(a->plans, number), "nodes"),
                                     (size_t)node->position);
    a->failed |= planned ? json_object_update(described, planned)
                         : json_object_set_new(described, "reason",
                                               reason_without_plan(s->options, l, node, r));
    append(a, "nodes", described);
}

static json_t *find_node(const assembly *a, int subgraph, int32_t index)
{
    const json_t *nodes = json_object_get(a->report, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        if (json_integer_value(json_object_get(node, "subgraph")) == subgraph &&
            json_integer_value(json_object_get(node, "index")) == index)
            return node;
    }
    return NULL;
}

/* Gives the node of a region that holds the body, at any depth, or NULL if the host runs it. */
static json_t *find_holder(const assembly *a, const listed_body *body)
{
    json_t *holder = NULL;
    for (; body; body = listed_body_find(a->session->bodies, body->parent)) {
        json_t *node = find_node(a, body->parent, body->node);
        holder = json_is_integer(json_object_get(node, "region")) ? node : holder;
    }
    return holder;
}

static void follow_holder(assembly *a, int subgraph, const json_t *holder)
{
    char text[160];
    text_format(text, sizeof text, "it goes wherever node %d (%s) of subgraph %d does",
                (int)json_integer_value(json_object_get(holder, "index")),
                json_string_value(json_object_get(holder, "op")),
                (int)json_integer_value(json_object_get(holder, "subgraph")));
    const json_t *nodes = json_object_get(a->report, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        if (json_integer_value(json_object_get(node, "subgraph")) == subgraph)
            a->failed |= json_object_update_new(
                node, json_pack("{sO sO s{ss so}}", "region", json_object_get(holder, "region"),
                                "target", json_object_get(holder, "target"), "reason", "code",
                                "in_body", "text", text_json(text)));
    }
}

static void add_body(assembly *a, const listed_body *body)
{
    append(a, "bodies",
           json_pack("{si si si so sb}", "subgraph", body->subgraph, "parent", body->parent, "node",
                     body->node, "role", text_json(body->role), "repeats", body->repeats));
    const json_t *holder = find_holder(a, body);
    if (holder)
        follow_holder(a, body->subgraph, holder);
}

static json_t *summary_json(const totals *sum, recent_totals recent, size_t loaded_bytes)
{
    figure_source of_speedup = recent.is_simulated ? SOURCE_SIMULATED : SOURCE_MEASURED;
    return json_pack(
        "{so si so ss? so so so so ss so}", "planned_share", number_json(recent.planned_share),
        "recent_calls", (int)recent.calls, "speedup", number_json(recent.speedup), "speedup_source",
        isnan(recent.speedup) ? NULL : figure_source_names[of_speedup], "latency_ms",
        number_json(sum->latency_ms), "cpu_latency_ms", number_json(sum->cpu_latency_ms),
        "power_mw", number_json(sum->power_mw), "memory_mb", number_json(sum->memory_mb), "source",
        figure_source_names[sum->source], "loaded_memory_mb",
        number_json((double)loaded_bytes / MEGABYTE));
}

static void add_totals(assembly *a, journal *j)
{
    totals sum = limits_totals(a->session);
    recent_totals recent = recent_calls_total(journal_recent_calls(j));
    a->failed |= json_object_set_new(a->report, "summary",
                                     summary_json(&sum, recent, a->session->loaded_bytes));
    limit_result results[LIMIT_COUNT];
    size_t count = limits_judge(a->session->options, &sum, results);
    for (const limit_result *r = results; r < results + count; r++)
        append(a, "limits",
               json_pack("{ss sf so so so*}", "name", r->name, "limit", r->limit, "value",
                         number_json(r->value), "met",
                         r->standing == LIMIT_UNVERIFIED ? json_null()
                                                         : json_boolean(r->standing == LIMIT_MET),
                         "note", r->note ? text_json(r->note) : NULL));
}

/* A subgraph other than the main one may never be called, so it need not have been tuned. */
static bool is_tuned(const session_snapshot *s)
{
    int main_subgraph = s->model && s->model->chosen ? s->model->chosen->subgraph : 0;
    for (size_t i = 0; i < s->region_count; i++) {
        const region_snapshot *r = s->regions[i];
        bool is_needed = r->subgraph == main_subgraph || s->calls == 0;
        if (r->state == REGION_TUNING || (r->state == REGION_UNTUNED && is_needed))
            return false;
    }
    return true;
}

deputy_status report_assemble(const session_snapshot *s, journal *j, json_t **out)
{
    const options *o = s->options;
    assembly a = {.session = s, .plans = json_array()};
    a.report = json_pack(
        "{si ss so so so ss si sb s[] so s[] s[] s[] s[] s[] s[] so so}", "schema", REPORT_SCHEMA,
        "version", DEPUTY_VERSION, "model", model_json(s->model, o->model_name), "host",
        text_json(s->host_name), "processor", text_json(system_processor()), "policy",
        policy_name(s->policy), "threads",
        s->region_count ? s->regions[s->region_count - 1]->threads : o->threads, "tuned",
        is_tuned(s), "backends", "rollout", o->candidate ? rollout_json(&s->rollout) : json_null(),
        "regions", "slices", "nodes", "bodies", "advice", "limits", "events",
        journal_events_json(j), "counters", journal_counters_json(j));
    for (uint32_t b = 0; b < s->targets.backend_count; b++)
        append(&a, "backends", backend_json(s, (int)b));
    for (size_t i = 0; i < s->region_count; i++)
        add_region(&a, i);
    for (const listing *l = s->listings; l && !a.failed; l = l->next)
        for (uint32_t n = 0; n < l->node_count; n++)
            add_node(&a, l, &l->nodes[n]);
    for (const listed_body *body = s->bodies; body && !a.failed; body = body->next)
        add_body(&a, body);
    add_totals(&a, j);
    json_decref(a.plans);
    *out = a.failed ? NULL : a.report;
    if (!a.failed)
        return DEPUTY_OK;
    json_decref(a.report);
    return fail_memory();
}
