#include "run/targets.h"

#include "backend/registry.h"
#include "base/text.h"
#include "format/format.h"
#include "format/tflite/ops.h"
#include "rewrite/onnx/opset.h"
#include "rewrite/open_shapes.h"
#include "rewrite/quantize/filters.h"
#include "rewrite/quantize/quantize.h"
#include "rewrite/tflite/edges.h"
#include "rewrite/tflite/unrolling.h"
#include "rewrite/translate/translate.h"

#include <string.h>

deputy_status backend_set_open(backend_set *set, const environment *env, int number,
                               deputy_format format, backend **out)
{
    *out = number == CPU && set->borrowed_cpu ? set->borrowed_cpu : set->open[number];
    if (*out)
        return DEPUTY_OK;
    static const backend_spec stand_in = {"stand-in", "cpu", "reference", NULL, 0};
    const options *o = env->options;
    bool isolated = o->isolation == ISOLATION_PROCESS;
    /* In this process there is one instance for every purpose: some devices open only once. */
    purpose use = isolated ? set->purpose : FOR_SERVING;
    backend_settings settings = {
        .spec = number < MAX_BACKENDS ? &set->specs[number] : &stand_in,
        .formats = 1U << format,
        .litert_library = o->litert_library,
        .onnxruntime_library = o->onnxruntime_library,
        .host_api = isolated ? NULL : env->host_api,
        .isolated = isolated,
        .serving = use == FOR_SERVING,
        .yielding =
            use == FOR_SPOT_CHECKS || (use == FOR_TUNING && o->planning == PLANNING_BACKGROUND),
        .shared = use != FOR_TUNING,
    };
    /* `compile_timeout_ms` may be short, and opening includes starting a process. */
    TRY(backend_open(&settings, timeout_for(env, NAN, 120 * SECOND), &set->open[number]));
    *out = set->open[number];
    return DEPUTY_OK;
}

void backend_set_close(backend_set *set)
{
    for (uint32_t b = 0; b < COUNT_OF(set->open); b++) {
        backend_close(set->open[b]);
        set->open[b] = NULL;
    }
}

/* Translation needs fixed shapes. On the way to TFLite it also widens float16, and signs uint8. */
static void allow_for_translation(backend_facts *facts)
{
    deputy_capabilities *about = &facts->capabilities;
    for (uint32_t m = 0; m < about->mode_count; m++)
        about->modes[m].flags &= ~(uint32_t)(DEPUTY_MODE_OPEN_SHAPES | DEPUTY_MODE_FINDS_SHAPES);
    if (facts->format == DEPUTY_TFLITE)
        about->types |= (about->types >> DEPUTY_FLOAT32 & 1) << DEPUTY_FLOAT16 |
                        (about->types >> DEPUTY_INT8 & 1) << DEPUTY_UINT8;
}

static deputy_status open_for(backend_facts *facts, backend_set *set, const environment *env,
                              int number, deputy_format format)
{
    backend *b = NULL;
    TRY(backend_set_open(set, env, number, format, &b));
    facts->capabilities = *backend_capabilities(b);
    facts->identity = backend_identity(b);
    facts->format = format;
    return DEPUTY_OK;
}

/* A backend that lacks the model's format is opened again, for the other. The other format's engine
 * is known to lack it. */
static deputy_status open_in_its_format(backend_facts *facts, backend_set *set,
                                        const environment *env, int number, deputy_format format)
{
    deputy_format other = format_other(format);
    uint32_t formats = 1U << other;
    if (!registry_is_engine_of(facts->spec->kind, other)) {
        TRY(open_for(facts, set, env, number, format));
        formats = facts->capabilities.formats;
        if (formats & 1U << format)
            return DEPUTY_OK;
        backend_close(set->open[number]);
        set->open[number] = NULL;
    }
    if (!(formats & 1U << other) || !env->options->rewrites)
        return fail(DEPUTY_UNSUPPORTED, "it does not take %s models%s", format_of(format)->name,
                    formats & 1U << other ? ", and rewrites=off forbids translating them" : "");
    TRY(status_context(open_for(facts, set, env, number, other), "it takes only %s models",
                       format_of(other)->name));
    allow_for_translation(facts);
    return DEPUTY_OK;
}

/* Without an engine for its format, a device's plan is made all the same, and is not judged. */
static deputy_status find_stand_in(backend_facts *facts, backend_set *set, const environment *env)
{
    backend *b = NULL;
    deputy_status status = backend_set_open(set, env, STAND_IN(facts->format), facts->format, &b);
    if (status != DEPUTY_OK)
        return status == DEPUTY_UNAVAILABLE ? DEPUTY_OK : status;
    text_format(facts->stand_in, sizeof facts->stand_in, "%s", backend_capabilities(b)->device);
    facts->identity = hash_bytes(facts->identity, &(hash[]){backend_identity(b)}, sizeof(hash));
    return DEPUTY_OK;
}

static deputy_status learn_facts(backend_facts *facts, backend_set *set, const environment *env,
                                 int number, deputy_format format)
{
    TRY(open_in_its_format(facts, set, env, number, format));
    deputy_capabilities *capabilities = &facts->capabilities;
    if (!(capabilities->features & DEPUTY_RUNS) && !env->options->estimates)
        return fail(DEPUTY_UNSUPPORTED,
                    "it only estimates here, and serves no call; `deputy plan` can use it");
    if (capabilities->timing != DEPUTY_TIMING_MEASURED &&
        !(capabilities->features & DEPUTY_ESTIMATES))
        capabilities->timing = DEPUTY_TIMING_NONE;
    return capabilities->features & DEPUTY_RUNS ? DEPUTY_OK : find_stand_in(facts, set, env);
}

/* Only cpu knows the pure form of a loop or of a recurrent op. */
static deputy_status unroll_pure_forms(variant *slice)
{
    if (!tflite_find_pure_form(&slice->graph->view))
        return DEPUTY_OK;
    TRY(variant_apply(slice, &unroll_loop_pass, NULL));
    TRY(variant_apply(slice, &unroll_recurrent_pass, NULL));
    const deputy_node *left = tflite_find_pure_form(&slice->graph->view);
    if (left)
        return fail(DEPUTY_UNSUPPORTED, "only cpu takes a %s that cannot be unrolled", left->op);
    return DEPUTY_OK;
}

deputy_status target_quantize(const target *t, variant *slice)
{
    TRY(variant_follow(slice, &t->float_recipe, VARIANT_TO_ASK));
    if (t->quantizer && !t->translates)
        TRY(variant_apply(slice, &opset_13_pass, NULL));
    return t->quantizer ? quantize_variant(slice, t->quantizer) : DEPUTY_OK;
}

deputy_status target_prepare(const target *t, variant *slice)
{
    TRY(target_quantize(t, slice));
    TRY(equivalents_follow(t->equivalents, slice));
    return t->backend == CPU ? DEPUTY_OK : unroll_pure_forms(slice);
}

deputy_status target_fit(const target *t, variant_use use, variant *slice)
{
    TRY(target_prepare(t, slice));
    if (t->translates)
        TRY(translate_variant(slice));
    if (t->quantizer && t->quantizer->scheme.dense == DENSE_DYNAMIC)
        TRY(variant_apply(slice, &dynamic_dense_pass, NULL));
    TRY(variant_follow(slice, &t->recipe, use));
    return t->has_edges ? variant_apply(slice, &edges_pass, NULL) : DEPUTY_OK;
}

static rewrite_recipe recipe_for(int number, const deputy_mode *mode)
{
    rewrite_recipe recipe = {0};
    if (mode->flags & DEPUTY_MODE_OPEN_SHAPES)
        recipe.passes[recipe.count++] = number == CPU ? &open_region_pass : &open_shapes_pass;
    return recipe;
}

static void add_targets(target_table *table, int number, deputy_format format, bool quantized)
{
    const backend_facts *facts = &table->backends[number];
    for (uint32_t m = 0; m < facts->capabilities.mode_count && table->count < MAX_TARGETS; m++) {
        const deputy_mode *mode = &facts->capabilities.modes[m];
        if (mode->flags & DEPUTY_MODE_NOISE_FLOOR && number == CPU)
            table->noise_floor_mode = (int)m;
        if (mode->flags & DEPUTY_MODE_NOISE_FLOOR ||
            (m > 0 && !quantized && mode->flags & DEPUTY_MODE_QUANTIZED_ONLY))
            continue;
        target *t = &table->targets[table->count++];
        *t = (target){.backend = number,
                      .mode = (int)m,
                      .recipe = recipe_for(number, mode),
                      .format = facts->format,
                      .translates = facts->format != format};
        t->has_stand_in = facts->stand_in[0] && !(mode->flags & DEPUTY_MODE_FINDS_SHAPES);
        t->has_edges = t->translates && t->format == DEPUTY_TFLITE &&
                       facts->capabilities.device_kind == DEPUTY_DEVICE_NPU;
        text_format(t->name, sizeof t->name, "%s%s%s", facts->spec->name, mode->name[0] ? "/" : "",
                    mode->name);
    }
}

deputy_status target_table_open(target_table *table, backend_set *set, uint32_t count,
                                const environment *env, deputy_format format, bool quantized)
{
    memset(table, 0, sizeof *table);
    table->backend_count = count;
    table->noise_floor_mode = -1;
    for (int b = 0; b < (int)count; b++) {
        backend_facts *facts = &table->backends[b];
        facts->spec = &set->specs[b];
        facts->status = learn_facts(facts, set, env, b, format);
        if (facts->status == DEPUTY_OK)
            add_targets(table, b, format, quantized);
        else if (b == CPU || facts->status == DEPUTY_CANCELLED)
            return facts->status;
        else
            text_format(facts->problem, sizeof facts->problem, "%s", status_message());
    }
    return DEPUTY_OK;
}

int target_named(const target_table *table, const char *name)
{
    for (uint32_t t = 0; name && t < table->count; t++)
        if (strcmp(table->targets[t].name, name) == 0)
            return (int)t;
    return -1;
}

int target_cpu_pricer(const target_table *table)
{
    for (int b = 1; b < (int)table->backend_count; b++) {
        const backend_facts *facts = &table->backends[b];
        if (facts->status == DEPUTY_OK && facts->capabilities.features & DEPUTY_ESTIMATES_CPU &&
            facts->capabilities.timing != DEPUTY_TIMING_MEASURED &&
            facts->capabilities.timing != DEPUTY_TIMING_NONE)
            return b;
    }
    return CPU;
}

const char *timing_name(deputy_timing timing)
{
    return timing == DEPUTY_TIMING_MEASURED    ? "measured"
           : timing == DEPUTY_TIMING_ESTIMATED ? "estimated"
                                               : "simulated";
}
