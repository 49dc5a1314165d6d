/* Builds the JSON report (docs/report.md) from the listings and from each plan's description. */
#include "session/internal.h"

#include "base/text.h"
#include "format/format.h"
#include "os/system.h"
#include "report/report.h"

#include <stdlib.h>
#include <string.h>

static json_t *describe_tensors(const deputy_graph *view, const int32_t *list, uint32_t count)
{
    json_t *tensors = json_array();
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *tensor = &view->tensors[list[i]];
        json_array_append_new(tensors, json_pack("{so ss so}", "name", text_json(tensor->name),
                                                 "type", type_name(tensor->type), "shape",
                                                 shape_json(&tensor->shape)));
    }
    return tensors;
}

json_t *describe_model(const deputy_graph *view, const char *fingerprint)
{
    return json_pack("{ss ss so so}", "format", format_of(view->format)->name, "fingerprint",
                     fingerprint, "inputs", describe_tensors(view, view->inputs, view->input_count),
                     "outputs", describe_tensors(view, view->outputs, view->output_count));
}

static const char *state_name(const shape_state *state)
{
    if (!state)
        return "untuned";
    if (!state->cancelled &&
        (state->job > JOB_STORE || (state->is_working && (!state->tuned || state->is_suspended))))
        return "tuning";
    if (!state->tuned)
        return state->problem[0] ? "standby" : "untuned";
    if (!plan_can_run(state->tuned->plan, &state->tuned->table))
        return "estimate";
    if (!state->service || state->is_suspended)
        return "standby";
    return executor_is_on_probation(state->service->executor) ? "probation" : "serving";
}

json_t *region_snapshot(const region *r)
{
    const shape_state *latest = needs_no_plan(r->session->options) ? NULL : r->states;
    const shape_state *shown = NULL;
    int planned = 0;
    for (const shape_state *state = latest; state; state = state->next) {
        planned += state->tuned != NULL;
        shown = shown || !state->tuned ? shown : state;
    }
    json_t *snapshot = json_pack(
        "{si ss si}", "subgraph", r->subgraph, "state",
        needs_no_plan(r->session->options) ? "standby" : state_name(shown ? shown : latest),
        "shape_count", planned);
    if (!shown && latest && latest->problem[0])
        json_object_set_new(snapshot, "problem", text_json(latest->problem));
    if (!shown)
        return snapshot;
    json_object_set_new(snapshot, "origin", json_string(shown->tuned->origin));
    json_object_set_new(snapshot, "description", json_string(shown->tuned->description));
    if (shown->service)
        json_object_set_new(snapshot, "copies", executor_copies(shown->service->executor));
    return snapshot;
}

/* One region, while its report is being put together. */
typedef struct account {
    const region *region;
    json_t *snapshot;    /* Borrowed from the report's regions. */
    json_t *description; /* Or NULL. */
} account;

typedef struct assembly {
    const options *options;
    account *accounts;
    size_t count;
    json_t *report;
    int failed;
} assembly;

static json_t *names_json(const char **names)
{
    json_t *list = json_array();
    for (; *names; names++)
        json_array_append_new(list, text_json(*names));
    return list;
}

static json_t *reason_without_plan(const assembly *a, const listed_node *node, const account *of)
{
    const char *problem = of ? json_string_value(json_object_get(of->snapshot, "problem")) : NULL;
    const char *code = "untuned";
    const char *text = problem ? problem : "there is no plan yet";
    if (!of) {
        code = node->direct_target ? "no_fallback" : node->excluded ? "excluded" : "not_claimed";
        text = node->refusal ? node->refusal : "the host kept it";
    } else if (a->options->policy == POLICY_CPU) {
        code = "policy";
        text = "policy=cpu";
    }
    return json_pack("{ss so}", "code", code, "text", text_json(text));
}

static void add_node(assembly *a, const listing *l, const listed_node *node, const account *of)
{
    json_t *described =
        json_pack("{si si so so so so sI sI so ss sn sn}", "subgraph", l->subgraph, "index",
                  node->index, "name", text_json(node->name), "op", text_json(node->op), "inputs",
                  names_json(node->inputs), "outputs", names_json(node->outputs), "macs",
                  (json_int_t)node->macs, "weight_bytes", (json_int_t)node->weight_bytes, "region",
                  of ? json_integer(of - a->accounts) : json_null(), "target",
                  of                    ? "cpu"
                  : node->direct_target ? node->direct_target
                                        : "host",
                  "latency_ms", "power_mw");
    json_t *planned =
        of ? json_array_get(json_object_get(of->description, "nodes"), (size_t)node->position)
           : NULL;
    a->failed |= planned
                     ? json_object_update(described, planned)
                     : json_object_set_new(described, "reason", reason_without_plan(a, node, of));
    a->failed |= json_array_append_new(json_object_get(a->report, "nodes"), described);
}

static void add_nodes(assembly *a, const listing *l)
{
    const account *of = a->accounts;
    for (uint32_t n = 0; n < l->node_count; n++) {
        const listed_node *node = &l->nodes[n];
        for (size_t i = 0; node->region && of->region != node->region; i++)
            of = &a->accounts[i];
        add_node(a, l, node, node->region ? of : NULL);
    }
}

/* A description numbers nodes by their position in the region, since it outlives this host. */
static json_t *host_indexes(const region *r, const json_t *positions)
{
    json_t *indexes = json_array();
    for (size_t i = 0; i < (positions ? json_array_size(positions) : r->node_count); i++) {
        size_t position = positions ? (size_t)json_integer_value(json_array_get(positions, i)) : i;
        if (position < r->node_count)
            json_array_append_new(indexes, json_integer(r->indexes[position]));
    }
    return indexes;
}

static void add_parts(assembly *a, const account *of, const char *key)
{
    const json_t *parts = json_object_get(of->description, key);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        json_t *part = json_array_get(parts, i);
        json_object_set_new(part, "region", json_integer(of - a->accounts));
        json_object_set_new(part, "nodes",
                            host_indexes(of->region, json_object_get(part, "nodes")));
        a->failed |= json_array_append(json_object_get(a->report, key), part);
    }
}

static void add_region(assembly *a, account *of)
{
    const char *text = json_string_value(json_object_get(of->snapshot, "description"));
    of->description = text ? json_loads(text, 0, NULL) : NULL;
    json_object_del(of->snapshot, "description");
    json_object_set_new(of->snapshot, "region", json_integer(of - a->accounts));
    json_object_update_missing(of->snapshot, json_object_get(of->description, "region"));
    add_parts(a, of, "slices");
    add_parts(a, of, "advice");
    if (!of->description)
        a->failed |= json_array_append_new(
            json_object_get(a->report, "slices"),
            json_pack("{sI ss so sn ss}", "region", (json_int_t)(of - a->accounts), "target", "cpu",
                      "nodes", host_indexes(of->region, NULL), "latency_ms", "source", "measured"));
}

static deputy_status take_snapshots(session *s, assembly *a)
{
    size_t room = 1;
    int threads = a->options->threads;
    bool is_tuned = true;
    for (const region *r = s->regions; r; r = r->next)
        room++;
    a->accounts = calloc(room, sizeof *a->accounts);
    json_t *regions = json_array();
    for (const region *r = s->regions; a->accounts && r; r = r->next) {
        json_t *snapshot =
            r->final_snapshot ? json_deep_copy(r->final_snapshot) : region_snapshot(r);
        const char *state = json_string_value(json_object_get(snapshot, "state"));
        is_tuned &=
            state && strcmp(state, "tuning") != 0 && (strcmp(state, "untuned") != 0 || r->subgraph);
        bool is_kept = json_array_append_new(regions, snapshot) == 0;
        a->accounts[a->count++] = (account){r, is_kept ? snapshot : NULL, NULL};
        a->failed |= !is_kept;
        threads = r->threads;
    }
    json_t *model = s->model ? json_deep_copy(s->model) : json_object();
    json_object_set_new(model, "name",
                        a->options->model_name ? text_json(a->options->model_name) : json_null());
    a->report =
        json_pack("{si ss so so so ss si sb so so so s[] s[] s[]}", "schema", REPORT_SCHEMA,
                  "version", DEPUTY_VERSION, "model", model, "host", text_json(s->host_name),
                  "processor", text_json(system_processor()), "policy",
                  policy_name(steering_of(s).policy), "threads", threads, "tuned", is_tuned,
                  "backends", s->backends ? json_deep_copy(s->backends) : json_array(), "rollout",
                  rollout_json(s), "regions", regions, "slices", "nodes", "advice");
    return a->accounts && a->report && !a->failed ? DEPUTY_OK : fail_memory();
}

deputy_status session_report(session *s, json_t **out)
{
    *out = NULL;
    if (session_is_inherited(s))
        return fail(DEPUTY_UNSUPPORTED,
                    "in a forked child only cpu answers, and there is no report");
    if (!s->regions && s->listings)
        session_greet_options(s);
    assembly a = {.options = s->options};
    pthread_mutex_lock(&s->listing_lock);
    pthread_mutex_lock(&s->lock);
    deputy_status status = take_snapshots(s, &a);
    pthread_mutex_unlock(&s->lock);
    for (size_t i = 0; status == DEPUTY_OK && i < a.count; i++)
        add_region(&a, &a.accounts[i]);
    for (const listing *l = s->listings; status == DEPUTY_OK && l; l = l->next)
        add_nodes(&a, l);
    pthread_mutex_unlock(&s->listing_lock);
    for (size_t i = 0; i < a.count; i++)
        json_decref(a.accounts[i].description);
    free(a.accounts);
    if (status == DEPUTY_OK) {
        add_totals(a.report, a.options);
        a.failed |= json_object_set_new(a.report, "events", journal_events_json(s->journal));
        a.failed |= json_object_set_new(a.report, "counters", journal_counters_json(s->journal));
    }
    if (status == DEPUTY_OK && !a.failed) {
        *out = a.report;
        return DEPUTY_OK;
    }
    json_decref(a.report);
    return fail_memory();
}
