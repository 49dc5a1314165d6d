#include "tune/plan_cache.h"

#include "base/text.h"
#include "options/option_table.h"
#include "os/system.h"
#include "rewrite/quantize/quantize.h"
#include "store/findings_entry.h"
#include "tune/calibrating.h"
#include "tune/gaps.h"
#include "tune/labels.h"
#include "tune/plan_codec.h"

#include <stdlib.h>
#include <string.h>

#define STARTS_TO_BAN 3
#define JUDGING_VERSION 2 /* Verdicts that were reached by other rules are not used. */

static hash hash_more(hash h, hash more)
{
    return hash_bytes(h, &more, sizeof more);
}

/* ---- Faults that recur ---- */

static hash fault_key(const tuned_plan *tuned, int b)
{
    return hash_more(hash_text(tuned->region_key, "faults"), tuned->table.backends[b].identity);
}

void tuned_plan_note_fault(const environment *env, const tuned_plan *tuned, int b)
{
    uint32_t starts = findings_entry_get_faults(env->store, fault_key(tuned, b));
    if (starts < STARTS_TO_BAN)
        findings_entry_put_faults(env->store, fault_key(tuned, b), starts + 1);
}

void tuned_plan_forget_faults(const environment *env, const tuned_plan *tuned, int b)
{
    store_remove(env->store, ENTRY_FINDINGS, fault_key(tuned, b));
}

/* ---- Keys ---- */

static hash hash_options(hash h, const options *o, option_keying keying)
{
    for (size_t i = 0; i < option_row_count; i++)
        if (option_rows[i].keying == keying)
            h = hash_more(h, option_hash(&option_rows[i], o));
    return h;
}

static hash findings_key(const plan_cache *cache)
{
    const tuning_problem *problem = cache->choices->problem;
    const target_table *table = problem->table;
    hash h = hash_text(hash_text(cache->result->region_key, DEPUTY_VERSION), system_processor());
    for (const backend_facts *b = table->backends; b < table->backends + table->backend_count; b++)
        if (b->status == DEPUTY_OK)
            h = hash_more(hash_text(h, b->spec->name), b->identity);
    for (uint32_t n = 0; n < table->count; n++)
        h = hash_more(h, rewrite_recipe_hash(&table->targets[n].recipe));
    if (table->calibration)
        h = hash_int(h, quantize_pass.version);
    if (problem->options->rewrites && table->backend_count > 1)
        h = hash_more(h, equivalents_hash());
    h = hash_text(hash_int(h, cache->env->threads), problem->power_meter);
    h = labels_stamp(h, problem->options);
    return hash_options(hash_int(h, JUDGING_VERSION), problem->options, KEYS_FINDINGS);
}

/* The policy and the pins count as they apply here, and not as the options spell them. */
static hash plan_key(const plan_cache *cache)
{
    const choices *ch = cache->choices;
    const tuning_problem *problem = ch->problem;
    const options *o = problem->options;
    hash h = hash_options(cache->result->findings_key, o, KEYS_PLAN);
    h = hash_int(hash_int(h, ch->steering->policy), ch->banned);
    h = hash_int(h, (int64_t)problem->state_outputs);
    h = hash_real(h, isnan(o->max_latency_ms) ? 0 : problem->time_share);
    h = hash_real(h, problem->error_share);
    h = hash_real(h, isnan(o->max_memory_mb) ? 0 : problem->memory_share);
    for (uint32_t g = 0; o->pin_count && g < problem->gs->count; g++) {
        const pattern *pin = choices_pin(ch, g);
        h = hash_text(h, pin ? pin->target : NULL);
    }
    return h;
}

void plan_cache_make_keys(const plan_cache *cache)
{
    tuned_plan *result = cache->result;
    result->region_key = graph_hash(&result->grouping->graph->view);
    if (graph_is_range(result->grouping->graph))
        result->region_key = size_span_hash(result->region_key, cache->choices->problem->sizes);
    for (int b = 1; b < (int)result->table.backend_count; b++) {
        if (result->table.backends[b].status != DEPUTY_OK)
            continue;
        if (cache->env->options->retune)
            tuned_plan_forget_faults(cache->env, result, b);
        if (findings_entry_get_faults(cache->env->store, fault_key(result, b)) >= STARTS_TO_BAN)
            cache->choices->banned |= 1U << b;
    }
    result->findings_key = findings_key(cache);
    result->plan_key = plan_key(cache);
}

/* ---- Entries ---- */

void memo_clear(memo *m)
{
    for (size_t i = 0; i < COUNT_OF(m->entries); i++) {
        free(m->entries[i].text);
        m->entries[i].text = NULL;
    }
}

/* Takes the text over. */
static void keep(const environment *env, memo *m, const tuned_plan *tuned, entry_kind kind,
                 hash key, char *text)
{
    struct memo_entry *entry = &m->entries[kind];
    bool is_new =
        text && !(entry->text && hash_equal(entry->key, key) && strcmp(entry->text, text) == 0);
    char label[160];
    text_format(label, sizeof label, "%s, %u nodes",
                env->options->model_name ? env->options->model_name : "a model",
                tuned->grouping->graph->view.node_count);
    if (is_new)
        store_put(env->store, kind, key, label, text, strlen(text));
    free(entry->text);
    *entry = (struct memo_entry){key, text};
}

static bool is_in_memo(const plan_cache *cache, entry_kind kind, hash key)
{
    return cache->memo->entries[kind].text && hash_equal(cache->memo->entries[kind].key, key);
}

/* The caller frees the text. */
static char *fetch(const plan_cache *cache, entry_kind kind, hash key, size_t *out_bytes)
{
    void *data = NULL;
    if (is_in_memo(cache, kind, key)) {
        *out_bytes = strlen(cache->memo->entries[kind].text);
        return strdup(cache->memo->entries[kind].text);
    }
    const environment *env = cache->env;
    return !env->options->retune && store_get(env->store, kind, key, &data, out_bytes) ? data
                                                                                       : NULL;
}

/* ---- Findings ---- */

/* A failure may have been a timeout, so it stands only until the timeout is lengthened. */
static bool reopen_failures(findings *f, rejection failure, double then_ms, double now_ms)
{
    bool any = false;
    if (isnan(then_ms) || now_ms < 1.01 * then_ms)
        return false;
    for (size_t i = 0; i < (size_t)f->group_count * f->target_count; i++) {
        column *c = &f->columns[i % f->target_count];
        if (f->cells[i].rejection != failure)
            continue;
        findings_reopen(&f->cells[i]);
        c->asked = c->priced = false;
        any = true;
    }
    return any;
}

bool plan_cache_recall_findings(const plan_cache *cache)
{
    size_t bytes = 0;
    char *text = fetch(cache, ENTRY_FINDINGS, cache->result->findings_key, &bytes);
    findings *f = cache->choices->findings;
    const options *o = cache->env->options;
    bool reopened = false;
    if (text && findings_entry_read(f, text, bytes)) {
        reopened =
            reopen_failures(f, REJECTED_COMPILE, f->compile_timeout_ms, o->compile_timeout_ms);
        reopened |= reopen_failures(f, REJECTED_RUN, f->run_timeout_ms, o->run_timeout_ms);
    }
    free(text);
    if (cache->choices->problem->table->calibration)
        calibration_read(cache->choices->problem->table->calibration, f->calibration);
    for (int n = 0; n < (int)f->target_count; n++)
        gaps_recall(cache->choices->problem, f, n);
    f->compile_timeout_ms = o->compile_timeout_ms;
    f->run_timeout_ms = o->run_timeout_ms;
    return reopened;
}

void plan_cache_store_findings(const plan_cache *cache)
{
    findings f = *cache->choices->findings;
    pool memory = {0};
    f.calibration = calibration_write(cache->choices->problem->table->calibration, &memory);
    if (!f.is_tainted && !memory.failed)
        keep(cache->env, cache->memo, cache->result, ENTRY_FINDINGS, cache->result->findings_key,
             findings_entry_write(&f));
    pool_free(&memory);
}

/* ---- Plans ---- */

void tuned_plan_store(const environment *env, const tuned_plan *tuned, memo *m)
{
    if (!tuned->steered && !tuned->unfinished && strcmp(tuned->origin, "bundle") != 0)
        keep(env, m, tuned, ENTRY_PLAN, tuned->plan_key, plan_codec_encode(tuned, false));
}

deputy_status tuned_plan_bundle(const tuned_plan *tuned, const char *model, bundle *b)
{
    char *text = plan_codec_encode(tuned, true);
    deputy_status status =
        text ? bundle_add(b, ENTRY_PLAN, tuned->region_key, model, text, strlen(text))
             : fail_memory();
    free(text);
    return status;
}

bool plan_cache_recall_bundled(const plan_cache *cache)
{
    const environment *env = cache->env;
    tuned_plan *result = cache->result;
    if (!env->bundle)
        return false;
    const void *text = NULL;
    size_t bytes = 0;
    deputy_status status = bundle_get(env->bundle, ENTRY_PLAN, result->region_key, &text, &bytes)
                               ? plan_codec_decode(cache->choices, text, bytes, result)
                               : plan_codec_join(cache->choices, env->bundle, result);
    const char *made_for = bundle_label(env->bundle, ENTRY_PLAN);
    if (status == DEPUTY_NOT_FOUND)
        status_set_message("it was made for another model or other input shapes: %s",
                           made_for ? made_for : "it holds no plan");
    if (status != DEPUTY_OK) {
        journal_event(env->journal, DEPUTY_LOG_WARNING, "bundle_refused", NULL,
                      "the bundle %s is not used: %s", env->options->bundle, status_message());
        return false;
    }
    result->origin = "bundle";
    result->real_samples = 0; /* The plan was proved on another machine, or on an emulator. */
    return true;
}

/* Plans for other policies, pins and limits share the findings, and may have added to them. */
static bool agrees_with_findings(const findings *f, const plan *p)
{
    for (uint32_t g = 0; g < p->group_count; g++) {
        const cell *c = findings_cell(f, g, p->target[g]);
        if (c->rejection && c->evidence == EVIDENCE_FIRM)
            return false;
    }
    return true;
}

bool plan_cache_recall_plan(const plan_cache *cache)
{
    const options *o = cache->env->options;
    tuned_plan *result = cache->result;
    size_t bytes = 0;
    char *text = fetch(cache, ENTRY_PLAN, result->plan_key, &bytes);
    bool is_stale = text && plan_cache_recall_findings(cache) && o->planning != PLANNING_OFF;
    bool is_read =
        text && !is_stale && plan_codec_decode(cache->choices, text, bytes, result) == DEPUTY_OK;
    free(text);
    if (!is_read)
        return false;
    /* What an earlier start had no time to try is tried by this one: at once if the program is
     * waiting for the plan, and otherwise while the stored plan serves. */
    bool is_due = result->hurried && !is_in_memo(cache, ENTRY_PLAN, result->plan_key);
    result->marginal |= is_due && o->planning == PLANNING_BACKGROUND;
    result->origin = "cache";
    if (agrees_with_findings(cache->choices->findings, result->plan) &&
        (o->planning == PLANNING_OFF || !calibrating_is_stale(cache->choices->problem)) &&
        (result->surveyed || !o->layer_errors) && !(is_due && o->planning == PLANNING_WAIT))
        return true;
    tuned_plan_clear(result);
    return false;
}
