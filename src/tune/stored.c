/* Plans and findings as the cache and bundles hold them. docs/formats.md describes both. */
#include "tune/tuning.h"

#include "base/text.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

#define PLAN_VERSION 1
#define STARTS_TO_REMEMBER 3

static hash hash_more(hash h, hash more)
{
    return hash_bytes(h, &more, sizeof more);
}

/* ---- Faults that recur ---- */

static hash fault_key(const tuned_plan *tuned, int b)
{
    return hash_more(hash_text(tuned->region_key, "faults"), tuned->table.backends[b].identity);
}

static long faults_at_starts(const environment *env, const tuned_plan *tuned, int b)
{
    void *data = NULL;
    size_t bytes = 0;
    if (!store_get(env->store, ENTRY_FINDINGS, fault_key(tuned, b), &data, &bytes))
        return 0;
    json_t *record = json_loadb(data, bytes, 0, NULL);
    long starts = (long)json_integer_value(json_object_get(record, "starts"));
    json_decref(record);
    free(data);
    return starts;
}

void tuned_plan_note_fault(const environment *env, const tuned_plan *tuned, int b)
{
    char text[64];
    text_format(text, sizeof text, "{\"starts\":%ld}", faults_at_starts(env, tuned, b) % 1000 + 1);
    store_put(env->store, ENTRY_FINDINGS, fault_key(tuned, b), "faults at recent starts", text,
              strlen(text));
}

void tuned_plan_forget_faults(const environment *env, const tuned_plan *tuned, int b)
{
    store_remove(env->store, ENTRY_FINDINGS, fault_key(tuned, b));
}

/* ---- Keys ---- */

void make_keys(tuning *t)
{
    const options *o = t->env.options;
    tuned_plan *result = t->result;
    result->region_key = graph_hash(&t->gs->graph->view);
    hash h = hash_text(hash_text(result->region_key, DEPUTY_VERSION), system_processor());
    for (int b = 0; b < (int)t->table->backend_count; b++) {
        const backend_facts *facts = &t->table->backends[b];
        if (facts->status != DEPUTY_OK)
            continue;
        h = hash_more(hash_text(h, facts->spec->name), facts->identity);
        if (b != CPU && o->retune)
            tuned_plan_forget_faults(&t->env, result, b);
        if (b != CPU && faults_at_starts(&t->env, result, b) >= STARTS_TO_REMEMBER)
            t->remembered |= 1U << b;
    }
    const double for_findings[] = {t->env.threads, o->isolation, o->max_error, o->min_cosine,
                                   o->min_top1_agreement};
    for (size_t i = 0; i < COUNT_OF(for_findings); i++)
        h = hash_real(h, isnan(for_findings[i]) ? -1 : for_findings[i]);
    h = result->findings_key = hash_text(h, t->meter.name);

    const double for_plan[] = {t->request->steering.policy, t->remembered, o->max_power_mw,
                               o->max_latency_ms * t->request->share,
                               o->max_memory_mb * t->request->share};
    for (size_t i = 0; i < COUNT_OF(for_plan); i++)
        h = hash_real(h, isnan(for_plan[i]) ? -1 : for_plan[i]);
    result->plan_key = hash_pins(t, h);
}

/* ---- Entries ---- */

void memo_clear(memo *r)
{
    for (size_t i = 0; i < COUNT_OF(r->entries); i++) {
        free(r->entries[i].text);
        r->entries[i].text = NULL;
    }
}

/* Takes the text over. */
static void keep(const environment *env, memo *r, const tuned_plan *tuned, entry_kind kind,
                 hash key, char *text)
{
    struct remembered *entry = &r->entries[kind];
    bool is_new =
        text && !(entry->text && hash_equal(entry->key, key) && strcmp(entry->text, text) == 0);
    char label[160];
    text_format(label, sizeof label, "%s, %u nodes",
                env->options->model_name ? env->options->model_name : "a model",
                tuned->grouping->graph->view.node_count);
    if (is_new)
        store_put(env->store, kind, key, label, text, strlen(text));
    free(entry->text);
    *entry = (struct remembered){key, text};
}

/* The caller frees the text. */
static char *fetch(const tuning *t, entry_kind kind, hash key, size_t *out_bytes)
{
    const struct remembered *entry = &t->request->memo->entries[kind];
    void *data = NULL;
    if (entry->text && hash_equal(entry->key, key)) {
        *out_bytes = strlen(entry->text);
        return strdup(entry->text);
    }
    return !t->env.options->retune && store_get(t->env.store, kind, key, &data, out_bytes) ? data
                                                                                           : NULL;
}

/* A failure may have been a missed deadline, so it stands only until that is lengthened. */
static bool reopen_failures(findings *f, obstacle failure, double then_ms, double now_ms)
{
    bool any = false;
    if (isnan(then_ms) || now_ms < 1.01 * then_ms)
        return false;
    for (size_t i = 0; i < (size_t)f->group_count * f->target_count; i++) {
        column *c = &f->columns[i % f->target_count];
        if (f->cells[i].obstacle != failure)
            continue;
        findings_reopen(&f->cells[i]);
        c->asked = c->priced = false;
        any = true;
    }
    return any;
}

bool recall_findings(tuning *t)
{
    size_t bytes = 0;
    char *text = fetch(t, ENTRY_FINDINGS, t->result->findings_key, &bytes);
    findings *f = &t->findings;
    const options *o = t->env.options;
    bool reopened = false;
    if (text && findings_read(f, text, bytes)) {
        reopened = reopen_failures(f, COMPILE_FAILED, f->compile_timeout_ms, o->compile_timeout_ms);
        reopened |= reopen_failures(f, RUN_FAILED, f->run_timeout_ms, o->run_timeout_ms);
    }
    free(text);
    f->compile_timeout_ms = o->compile_timeout_ms;
    f->run_timeout_ms = o->run_timeout_ms;
    return reopened;
}

void store_findings(tuning *t)
{
    if (t->met_outage)
        return;
    keep(&t->env, t->request->memo, t->result, ENTRY_FINDINGS, t->result->findings_key,
         findings_write(&t->findings));
}

/* ---- Writing a plan ---- */

static json_t *figures_json(const figures *f)
{
    return json_pack("[ooo]", number_json(f->ns), number_json(f->power_mw),
                     number_json(f->memory_bytes));
}

static json_t *slice_json(const tuned_plan *tuned, const plan_slice *slice)
{
    const target *on = &tuned->table.targets[slice->target];
    const backend_facts *facts = &tuned->table.backends[on->backend];
    char identity[HASH_TEXT_SIZE];
    json_t *groups = json_array();
    for (uint32_t i = slice->first; i < slice->first + slice->count; i++)
        json_array_append_new(groups, json_integer(tuned->plan->order[i]));
    return json_pack("{so so so ss so so sI sb}", "target", text_json(on->name), "device",
                     text_json(facts->capabilities.device), "driver",
                     text_json(facts->capabilities.version), "identity",
                     hash_format(facts->identity, identity), "groups", groups, "figures",
                     figures_json(&slice->figures), "wall_ns", (json_int_t)slice->wall_ns,
                     "starts_slowly", slice->starts_slowly);
}

static char *write_plan(const tuned_plan *tuned)
{
    json_t *slices = json_array();
    for (uint32_t s = 0; s < tuned->plan->slice_count; s++)
        json_array_append_new(slices, slice_json(tuned, &tuned->plan->slices[s]));
    json_t *budgets = json_array();
    for (uint32_t i = 0; i < tuned->grouping->graph->view.output_count; i++) {
        const budget *b = &tuned->budgets[i];
        json_array_append_new(budgets, json_pack("[boooo]", b->discrete, number_json(b->pooled),
                                                 number_json(b->single), number_json(b->least_norm),
                                                 number_json(b->rounding)));
    }
    json_t *all =
        json_pack("{si so so so so si sb sb sb sO ss}", "version", PLAN_VERSION, "slices", slices,
                  "budgets", budgets, "figures", figures_json(&tuned->plan->figures), "standby_ns",
                  number_json(tuned->standby_ns), "real_samples", tuned->real_samples,
                  "provisional", tuned->provisional, "marginal", tuned->marginal, "surveyed",
                  tuned->surveyed, "notices", tuned->notices, "description", tuned->description);
    char *text = json_dumps(all, JSON_COMPACT);
    json_decref(all);
    return text;
}

void tuned_plan_store(const environment *env, const tuned_plan *tuned, memo *r)
{
    if (!tuned->steered && !tuned->unfinished && strcmp(tuned->origin, "bundle") != 0)
        keep(env, r, tuned, ENTRY_PLAN, tuned->plan_key, write_plan(tuned));
}

deputy_status tuned_plan_bundle(const tuned_plan *tuned, const char *model, bundle *b)
{
    char *text = write_plan(tuned);
    deputy_status status =
        text ? bundle_add(b, ENTRY_PLAN, tuned->region_key, model, text, strlen(text))
             : fail_memory();
    free(text);
    return status;
}

/* ---- Reading one ---- */

static figures figures_of(const json_t *array)
{
    return (figures){number_of(json_array_get(array, 0)), number_of(json_array_get(array, 1)),
                     number_of(json_array_get(array, 2))};
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static deputy_status find_target(const tuning *t, const json_t *slice, int *out)
{
    const char *name = text_at(slice, "target");
    *out = target_named(t->table, name);
    if (*out < 0)
        return fail(DEPUTY_UNAVAILABLE,
                    "it needs the target %s (%s), which `backends` does not give here", name,
                    text_at(slice, "device"));
    const backend_facts *facts = &t->table->backends[t->table->targets[*out].backend];
    char identity[HASH_TEXT_SIZE];
    if (*out == CPU ||
        strcmp(text_at(slice, "identity"), hash_format(facts->identity, identity)) == 0)
        return DEPUTY_OK;
    if (strcmp(text_at(slice, "device"), facts->capabilities.device) != 0)
        return fail(DEPUTY_UNSUPPORTED, "it was made for the device \"%s\", and %s is \"%s\"",
                    text_at(slice, "device"), name, facts->capabilities.device);
    if (strcmp(text_at(slice, "driver"), facts->capabilities.version) != 0)
        return fail(DEPUTY_UNSUPPORTED, "it was made for the driver \"%s\", and %s has \"%s\"",
                    text_at(slice, "driver"), name, facts->capabilities.version);
    return fail(DEPUTY_UNSUPPORTED, "it was made with another argument or other options for %s",
                name);
}

/* That groups come after what they read is checked when the plan is loaded. */
static deputy_status read_slices(const tuning *t, const json_t *slices, plan *p, bool *seen)
{
    for (size_t s = 0; s < json_array_size(slices); s++) {
        const json_t *stored = json_array_get(slices, s);
        const json_t *groups = json_object_get(stored, "groups");
        int on = CPU;
        TRY(find_target(t, stored, &on));
        for (size_t i = 0; i < json_array_size(groups); i++) {
            json_int_t g = json_integer_value(json_array_get(groups, i));
            if (g < 0 || g >= t->gs->count || seen[g])
                return fail(DEPUTY_INVALID, "its groups are not this model's");
            seen[g] = true;
            plan_append(p, (int32_t)g, on, i == 0);
        }
        if (p->slice_count != s + 1)
            return fail(DEPUTY_INVALID, "one of its slices is empty");
        p->slices[s].figures = figures_of(json_object_get(stored, "figures"));
        p->slices[s].wall_ns =
            (int64_t)fmin(fmax(number_of(json_object_get(stored, "wall_ns")), 0), 1e15);
        p->slices[s].starts_slowly = json_is_true(json_object_get(stored, "starts_slowly"));
    }
    return p->group_count == t->gs->count ? DEPUTY_OK
                                          : fail(DEPUTY_INVALID, "it leaves groups out");
}

/* Plans for other policies, pins and limits share the findings, and may have added to them. */
static deputy_status check_against_findings(const tuning *t, const plan *p)
{
    for (uint32_t g = 0; g < p->group_count; g++)
        if (!is_open_to(t, g, p->target[g]) && !cell_at(&t->findings, g, p->target[g])->marginal)
            return fail(DEPUTY_INVALID, "one of its nodes has since been found at fault on %s",
                        name_of(t, p->target[g]));
    return DEPUTY_OK;
}

static deputy_status read_fields(tuning *t, const json_t *all, plan *p)
{
    tuned_plan *result = t->result;
    const json_t *budgets = json_object_get(all, "budgets");
    if (json_integer_value(json_object_get(all, "version")) != PLAN_VERSION ||
        json_array_size(budgets) != t->gs->graph->view.output_count)
        return fail(DEPUTY_INVALID, "it is not a plan that this version of Deputy can read");
    bool *seen = POOL_NEW(&t->pool, bool, t->gs->count);
    TRY(seen ? read_slices(t, json_object_get(all, "slices"), p, seen) : fail_memory());
    TRY(check_against_findings(t, p));
    result->description = strdup(text_at(all, "description"));
    if (!result->description)
        return fail_memory();
    for (size_t i = 0; i < json_array_size(budgets); i++) {
        const json_t *b = json_array_get(budgets, i);
        result->budgets[i] = (budget){
            json_is_true(json_array_get(b, 0)), fmax(number_of(json_array_get(b, 1)), 0),
            fmax(number_of(json_array_get(b, 2)), 0), fmax(number_of(json_array_get(b, 3)), 0),
            fmax(number_of(json_array_get(b, 4)), 0)};
    }
    p->figures = figures_of(json_object_get(all, "figures"));
    result->standby_ns = number_of(json_object_get(all, "standby_ns"));
    result->real_samples = (uint32_t)json_integer_value(json_object_get(all, "real_samples"));
    result->provisional = json_is_true(json_object_get(all, "provisional"));
    result->marginal = json_is_true(json_object_get(all, "marginal"));
    result->surveyed = json_is_true(json_object_get(all, "surveyed"));
    result->notices = json_incref(json_object_get(all, "notices"));
    return DEPUTY_OK;
}

static deputy_status read_plan(tuning *t, const void *text, size_t bytes, bool from_bundle)
{
    json_t *all = json_loadb(text, bytes, 0, NULL);
    plan *p = plan_create(t->gs->count);
    deputy_status status = p ? DEPUTY_OK : fail_memory();
    if (!from_bundle && t->env.options->layer_errors &&
        !json_is_true(json_object_get(all, "surveyed")))
        status = DEPUTY_NOT_FOUND;
    if (status == DEPUTY_OK)
        status = read_fields(t, all, p);
    json_decref(all);
    if (status != DEPUTY_OK) {
        free(p);
        return status;
    }
    t->result->plan = p;
    t->result->origin = from_bundle ? "bundle" : "cache";
    if (from_bundle) /* It was proved on another machine, or on an emulator. */
        t->result->real_samples = 0;
    return DEPUTY_OK;
}

static bool recall_from_bundle(tuning *t)
{
    const void *text = NULL;
    size_t bytes = 0;
    const char *made_for = bundle_label(t->env.bundle, ENTRY_PLAN);
    deputy_status status =
        bundle_get(t->env.bundle, ENTRY_PLAN, t->result->region_key, &text, &bytes)
            ? read_plan(t, text, bytes, true)
            : fail(DEPUTY_NOT_FOUND, "it was made for another model or other input shapes: %s",
                   made_for ? made_for : "it holds no plan");
    if (status != DEPUTY_OK)
        journal_event(t->env.journal, DEPUTY_LOG_WARNING, "bundle_refused", NULL,
                      "the bundle %s is not used: %s", t->env.options->bundle, status_message());
    return status == DEPUTY_OK;
}

bool recall_plan(tuning *t)
{
    if (t->env.bundle && !t->remembered && !t->request->passes_over_bundle && recall_from_bundle(t))
        return true;
    size_t bytes = 0;
    char *text = fetch(t, ENTRY_PLAN, t->result->plan_key, &bytes);
    bool is_stale = text && recall_findings(t) && t->env.options->planning != PLANNING_OFF;
    bool found = text && !is_stale && read_plan(t, text, bytes, false) == DEPUTY_OK;
    free(text);
    return found;
}
