/* Each of the host's settings goes to the standby, concerns the host alone, or keeps every node
 * with the host. docs/onnxruntime.md has the same table for users. */
#include "hosts/onnxruntime/settings.h"

#include "base/text.h"
#include "hosts/onnxruntime/binding.h"
#include "hosts/onnxruntime/probe.h"
#include "os/cgroup.h"

#include <deputy/deputy.h>

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define OPTION_PREFIX "ep.deputy."
#define DISABLED_OPTIMIZERS_KEY "optimization.disable_specified_optimizers"
#define LEVEL_EXTENDED 2

typedef struct entry_rule {
    const char *pattern; /* The first rule that matches a config entry's key counts. */
    bool is_inherited;   /* The standby gets the entry too. */
    const char *refusal; /* Unless the value is "0", every node stays with the host. */
} entry_rule;

static const char counts_experts[] = "the host is to count or place experts (session.moe)";

static const entry_rule entry_rules[] = {
    {"ep.context_enable", .refusal = "the host is to save a compiled model (ep.context_enable); "
                                     "use a bundle instead"},
    {"session.disable_model_compile",
     .refusal = "the host forbids compiling (session.disable_model_compile)"},
    {"session.collect_node_memory_stats_to_file",
     .refusal = "the host is to measure each node (session.collect_node_memory_stats_to_file)"},
    {"session.enable_moe_*", .refusal = counts_experts},
    {"session.moe[._]*", .refusal = counts_experts},

    /* These concern the model's file, which the standby never reads or writes. */
    {.pattern = "session.*_model_format"},
    {.pattern = "session.*ort_model*"},
    {.pattern = "session.*external*"},
    {.pattern = "session.optimized_model_*"},
    {.pattern = "session.*compile*"},
    {.pattern = "session.enable_saved_runtime_optimizations"},
    /* The host has applied these to the whole graph before Deputy sees it. */
    {.pattern = "session.strict_shape_type_inference"},
    {.pattern = "session.max_shape_override"},
    {.pattern = "session.gqa_value_layout"},
    /* These share the nodes out among providers. */
    {.pattern = "session.disable_cpu_ep_fallback"},
    {.pattern = "session.*assignment*"},
    {.pattern = "session.*partition*"},
    {.pattern = "session.debug_layout_transformation"},
    /* The probe reads these in whichever form they were set, or they are the host's own output. */
    {.pattern = "session.*_num_threads"},
    {.pattern = "session.use_per_session_threads"},
    {.pattern = "session.use_deterministic_compute"},
    {.pattern = "session.graph_optimization_level"},
    {.pattern = "session.enable_cpu_mem_arena"},
    {.pattern = "session.enable_mem_pattern"},
    {.pattern = "session.enable_profiling"},
    {.pattern = "session.log_*"},
    /* A region runs its nodes in order, and its threads must rest while other slices work. */
    {.pattern = "session.execution_mode"},
    {.pattern = "session.inter_op.*"},
    {.pattern = "session.force_spinning_stop"},

    /* Whatever else the CPU provider may read goes to the standby, so new entries do too. */
    {"session.*", .is_inherited = true},
    {"optimization.*", .is_inherited = true},
    {"mlas.*", .is_inherited = true},
    {"ep.cpu.*", .is_inherited = true},
    {.pattern = "*"},
};

/* The host's optimisers make these com.microsoft ops out of other nodes once Deputy has claimed its
 * own, so a kernel that replaces one of them may serve any part of the model. */
static const char *const fusions[] = {
    "Attention",
    "BiasDropout",
    "BiasGelu",
    "BiasSoftmax",
    "DynamicQuantizeMatMul",
    "EmbedLayerNormalization",
    "FastGelu",
    "FusedConv",
    "FusedGemm",
    "FusedMatMul",
    "Gelu",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "MultiHeadAttention",
    "NhwcFusedConv",
    "NhwcMaxPool",
    "QGemm",
    "QLinearAdd",
    "QLinearAveragePool",
    "QLinearConcat",
    "QLinearConv",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearMul",
    "QLinearSigmoid",
    "QLinearSoftmax",
    "QLinearWhere",
    "QuickGelu",
    "SkipLayerNormalization",
};

typedef struct entry_list {
    OrtKeyValuePairs *pairs;
    const char *const *keys, *const *values;
    size_t count;
} entry_list;

static const entry_rule *find_rule(const char *key)
{
    const entry_rule *rule = entry_rules;
    while (fnmatch(rule->pattern, key, 0) != 0)
        rule++;
    return rule;
}

static bool has_value(const ort_engine *e, const entry_list *entries, const char *key,
                      const char *value)
{
    const char *found = e->api->GetKeyValue(entries->pairs, key);
    return found && strcmp(found, value) == 0;
}

/* ---- Optimisers that a binding has disabled ------------------------------------------------- */

static _Atomic(deputy_optimizer_query) optimizer_query;

void deputy_provider_set_optimizer_query(deputy_optimizer_query query)
{
    optimizer_query = query;
}

/* As in the host, a list that the binding passes replaces the one in the config entry. */
static deputy_status add_disabled_optimizers(const ort_engine *e, OrtSessionOptions *copy)
{
    int attached = 0;
    char names[4096] = "";
    deputy_optimizer_query query = optimizer_query;
    TRY(ORT_CALL(e, HasSessionConfigEntry, copy, ATTACHED_SESSION_KEY, &attached));
    if (query && !attached)
        query(names, sizeof names);
    return names[0] ? ORT_CALL(e, AddSessionConfigEntry, copy, DISABLED_OPTIMIZERS_KEY, names)
                    : DEPUTY_OK;
}

/* ---- What the standby inherits -------------------------------------------------------------- */

static deputy_status set_default(deputy_options *given, const char *key, const char *value)
{
    return given_get(given, key) ? DEPUTY_OK : given_set(given, key, value, false);
}

/* The host's Java API passes text on as the JVM spells it, which would name the wrong file. */
static deputy_status take_option(deputy_options *given, const char *key, const char *value)
{
    char *text = strdup(value);
    if (!text)
        return fail_memory();
    text_join_surrogates(text);
    deputy_status status = given_set(given, key, text, false);
    free(text);
    return status;
}

static deputy_status take_entry(deputy_options *given, const char *key, const char *value)
{
    if (strncmp(key, OPTION_PREFIX, strlen(OPTION_PREFIX)) == 0)
        return take_option(given, key + strlen(OPTION_PREFIX), value);
    char ours[256];
    return find_rule(key)->is_inherited
               ? set_default(given, text_format(ours, sizeof ours, "cpu.%s", key), value)
               : DEPUTY_OK;
}

static deputy_status gather_options(const ort_engine *e, const entry_list *entries,
                                    const probe_facts *facts, deputy_options *given)
{
    static const char *const lower_levels[] = {"disable", "basic", "extended", "layout"};
    for (size_t i = 0; i < entries->count; i++)
        TRY(take_entry(given, entries->keys[i], entries->values[i]));
    if (facts->level >= 0 && facts->level < (long)COUNT_OF(lower_levels))
        TRY(set_default(given, "cpu.graph_optimization_level", lower_levels[facts->level]));
    if (facts->lacks_arena)
        TRY(set_default(given, "cpu.enable_cpu_mem_arena", "0"));
    if (facts->lacks_memory_pattern)
        TRY(set_default(given, "cpu.enable_mem_pattern", "0"));
    if (facts->shares_threads)
        TRY(set_default(given, "cpu.use_per_session_threads", "0"));

    /* Workers should load the host's own library, where it is one that they can load. */
    Dl_info library;
    if (dladdr(e->base, &library) && library.dli_fname[0] == '/' &&
        strstr(library.dli_fname, "/libonnxruntime.so"))
        TRY(set_default(given, "onnxruntime_library", library.dli_fname));
    return DEPUTY_OK;
}

static deputy_status open_session(const ort_engine *e, const entry_list *entries,
                                  const probe_facts *facts, session **out)
{
    const char *attached = e->api->GetKeyValue(entries->pairs, ATTACHED_SESSION_KEY);
    if (attached) {
        *out = session_find((int)strtol(attached, NULL, 10));
        return *out ? DEPUTY_OK : fail(DEPUTY_INVALID, "there is no session %s", attached);
    }
    char name[64];
    text_format(name, sizeof name, "ONNX Runtime %s", e->base->GetVersionString());
    deputy_options *given = NULL;
    TRY(given_copy(binding_of_thread()->given, &given));
    deputy_status status = gather_options(e, entries, facts, given);
    if (status == DEPUTY_OK)
        status = session_create(
            given, &(session_host){.format = DEPUTY_ONNX, .name = name, .api = e->base}, out);
    given_destroy(given);
    return status;
}

/* ---- What keeps nodes with the host --------------------------------------------------------- */

static const char *find_refusal(const entry_list *entries, const probe_facts *facts)
{
    for (size_t i = 0; i < entries->count; i++) {
        const char *refusal = find_rule(entries->keys[i])->refusal;
        if (refusal && entries->values[i][0] && strcmp(entries->values[i], "0") != 0)
            return refusal;
    }
    /* The host cannot write out a model in which a provider has fused nodes. */
    if (facts->saves_model)
        return "the host is to save its optimised model (optimized_model_filepath)";
    /* A call may go to a plan or to the standby, and those round differently. */
    if (facts->is_deterministic)
        return "every call must round in the same way (use_deterministic_compute)";
    if (facts->creates_threads && facts->threads > 1)
        return "the application creates the host's threads (SetCustomCreateThreadFn)";
    return NULL;
}

static deputy_status find_custom_kernels(const ort_engine *e, const probe_facts *facts,
                                         host_settings *out)
{
    static const char *const domains[] = {"", "ai.onnx.ml", "com.microsoft"};
    size_t count = 0;
    bool registered = false;
    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        TRY(probe_kernels(e, out->options, domains[i], NULL, 0, &registered));
        if (registered)
            out->custom_domains[count++] = domains[i];
    }
    if (count == 0 || (facts->level >= 0 && facts->level < LEVEL_EXTENDED))
        return DEPUTY_OK;
    TRY(probe_kernels(e, out->options, "com.microsoft", fusions, COUNT_OF(fusions), &registered));
    if (registered)
        out->refusal =
            "the application has its own kernel for an op that the host's optimisers make";
    return DEPUTY_OK;
}

/* ONNX Runtime counts the machine's cores, and knows nothing of a container's quota. */
static int count_threads(const probe_facts *facts, const options *o)
{
    if (!facts->shares_threads && !facts->chose_threads)
        return facts->threads;
    int cores = cgroup_core_count(o->sysfs_root);
    return facts->shares_threads || cores < facts->threads ? cores : facts->threads;
}

deputy_status settings_read(const ort_engine *e, const OrtSessionOptions *host_options,
                            host_settings *out, session **out_session)
{
    probe_facts facts;
    entry_list entries = {0};
    const OrtSessionOptions *shown = binding_of_thread()->host_options;
    TRY(ORT_CALL(e, CloneSessionOptions, shown ? shown : host_options, &out->options));
    TRY(add_disabled_optimizers(e, out->options));
    TRY(probe_options(e, out->options, &facts));
    TRY(ORT_CALL(e, GetSessionOptionsConfigEntries, out->options, &entries.pairs));
    e->api->GetKeyValuePairs(entries.pairs, &entries.keys, &entries.values, &entries.count);
    out->is_ort_format = has_value(e, &entries, "session.load_model_format", "ORT");
    out->packs_weights = !has_value(e, &entries, "session.disable_prepacking", "1");
    out->refusal = find_refusal(&entries, &facts);
    deputy_status status = out->refusal ? DEPUTY_OK : find_custom_kernels(e, &facts, out);
    if (status == DEPUTY_OK)
        status = open_session(e, &entries, &facts, out_session);
    if (status == DEPUTY_OK)
        out->threads = count_threads(&facts, session_options(*out_session));
    e->api->ReleaseKeyValuePairs(entries.pairs);
    return status;
}

void settings_clear(const ort_engine *e, host_settings *settings)
{
    if (settings->options)
        e->api->ReleaseSessionOptions(settings->options);
    settings->options = NULL;
}
