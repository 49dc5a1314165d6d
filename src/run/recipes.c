#include "run/recipes.h"

#include "base/text.h"
#include "format/op_info.h"
#include "rewrite/passes.h"
#include "rewrite/tflite/floats.h"
#include "rewrite/tflite/signs.h"
#include "run/int8_offer.h"

#include <stdlib.h>
#include <string.h>

#define MOST_RECIPES 4 /* For one mode. */
/* With fewer operations than this, what could be gained is not worth any of the accuracy. */
#define LEAST_WORK_UNROUNDED 1000000
/* An engine keeps int8 weights that have become float twice: as they are, and packed. */
#define GROWTH_AS_FLOAT 8

typedef struct named_recipe {
    char name[24];
    rewrite_recipe recipe;
} named_recipe;

static bool has_pass(const rewrite_recipe *recipe, const rewrite_pass *pass)
{
    for (uint32_t i = 0; i < recipe->count; i++)
        if (recipe->passes[i] == pass)
            return true;
    return false;
}

bool recipes_skip_rounding(const rewrite_recipe *recipe)
{
    return has_pass(recipe, &int8_as_float_pass);
}

bool recipes_round_weights(const target *t, uint32_t g)
{
    return t->is_rewritten && t->changes[g] && has_pass(&t->recipe, &uint8_as_int8_pass);
}

size_t recipes_weight_bytes(const target *t, const grouping *gs, uint32_t g)
{
    const deputy_tensor *result = node_output(&gs->graph->view, group_node(gs, g), 0);
    bool is_widened = t->is_rewritten && t->changes[g] && result && tensor_is_quantized(result) &&
                      (result->type == DEPUTY_INT16 || recipes_skip_rounding(&t->recipe));
    return gs->groups[g].weight_bytes * (is_widened ? GROWTH_AS_FLOAT : 1);
}

static bool is_worth_trying(const rewrite_recipe *recipe, const graph *model)
{
    double work = 0;
    for (uint32_t n = 0; n < model->view.node_count; n++)
        work += (double)op_count_macs(&model->view, &model->nodes[n]);
    return recipe->count && (work >= LEAST_WORK_UNROUNDED || !recipes_skip_rounding(recipe));
}

/* A pass that this release lacks, or that is for another format, is passed over. */
static rewrite_recipe read_passes(const json_t *names, deputy_format format)
{
    rewrite_recipe recipe = {0};
    for (size_t i = 0; i < json_array_size(names) && recipe.count + 1 < MAX_RECIPE_PASSES; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const rewrite_pass *pass = name ? passes_find(name, format) : NULL;
        if (pass)
            recipe.passes[recipe.count++] = pass;
    }
    return recipe;
}

static uint32_t read_recipes(const deputy_capabilities *about, int mode, const graph *model,
                             named_recipe out[MOST_RECIPES])
{
    json_t *extension = json_loads(about->extension, 0, NULL);
    const json_t *listed = json_object_get(extension, "recipes");
    uint32_t count = 0;
    for (size_t i = 0; i < json_array_size(listed) && count < MOST_RECIPES; i++) {
        const char *name = "rewrites", *mode_name = about->modes[mode].name;
        json_t *passes = NULL;
        if (json_unpack(json_array_get(listed, i), "{s?s s?s so}", "name", &name, "mode",
                        &mode_name, "passes", &passes) != 0 ||
            strcmp(mode_name, about->modes[mode].name) != 0)
            continue;
        text_format(out[count].name, sizeof out->name, "%s", name);
        out[count].recipe = read_passes(passes, model->view.format);
        count += is_worth_trying(&out[count].recipe, model);
    }
    json_decref(extension);
    return count;
}

/* ---- Targets -------------------------------------------------------------------------------- */

typedef struct listing {
    target_table *table; /* It gets the targets anew, in their final order. */
    grouping *gs;
    journal *journal;
    uint32_t room; /* For targets with recipes. */
    bool rewrites;
} listing;

static deputy_status add_target(listing *l, int plain, const named_recipe *offered,
                                const variant *v, const quantizer *q)
{
    bool *changes = POOL_NEW(&l->gs->pool, bool, l->gs->count);
    if (!changes)
        return fail_memory();
    for (uint32_t g = 0; g < l->gs->count; g++) {
        changes[g] = q && quantizer_could_take(q, group_node(l->gs, g));
        for (uint32_t k = 0; k < l->gs->groups[g].node_count; k++)
            changes[g] |= variant_has_changed(v, l->gs->groups[g].nodes[k]);
    }
    const target *base = &l->table->targets[plain];
    target *t = &l->table->targets[l->table->count++];
    *t = *base;
    t->is_rewritten = true;
    t->plain = plain;
    t->changes = changes;
    t->quantizer = q;
    text_format(t->name, sizeof t->name, "%s+%s", base->name, offered->name);
    t->recipe = offered->recipe;
    for (uint32_t i = 0; i < base->recipe.count; i++)
        t->recipe.passes[t->recipe.count++] = base->recipe.passes[i];
    l->room--;
    return DEPUTY_OK;
}

static deputy_status add_targets(listing *l, int plain)
{
    const target *base = &l->table->targets[plain];
    named_recipe offered[MOST_RECIPES];
    uint32_t count =
        read_recipes(target_capabilities(l->table, plain), base->mode, l->gs->graph, offered);
    /* Two recipes are the same to a graph if the same passes change it. */
    hash seen[1 + MOST_RECIPES] = {HASH_START};
    for (uint32_t i = 0; i < count && l->room; i++) {
        variant v = variant_of(l->gs->graph);
        deputy_status status = variant_follow(&v, &offered[i].recipe, VARIANT_TO_ASK);
        uint32_t same = 0;
        seen[1 + i] = v.recipe;
        while (!hash_equal(seen[same], v.recipe))
            same++;
        if (status == DEPUTY_OK && same == 1 + i)
            status = add_target(l, plain, &offered[i], &v, NULL);
        variant_close(&v);
        if (status_is_shortage(status))
            return status;
        if (status != DEPUTY_OK)
            journal_event(l->journal, DEPUTY_LOG_WARNING, "rewrite_failed", base->name,
                          "it gets the model as it was written: %s", status_message());
    }
    return DEPUTY_OK;
}

/* The backend's first recipe still applies. In ONNX it fuses floats, which conversions would come
 * between, and in TFLite it mends integer ops. */
static deputy_status add_int8_target(listing *l, int plain)
{
    target_table *table = l->table;
    const graph *region = l->gs->graph;
    int8_offer offer;
    if (!l->room || !int8_offer_read(table, plain, &offer))
        return DEPUTY_OK;
    calibration *c =
        table->calibration ? table->calibration : calibration_create(&l->gs->pool, region);
    const quantizer *q =
        c ? quantizer_create(&l->gs->pool, c, offer.scheme, 1U << table->count) : NULL;
    if (!q)
        return l->gs->pool.failed ? fail_memory() : DEPUTY_OK;
    named_recipe offered[MOST_RECIPES], own = {.name = "int8"};
    rewrite_recipe first = {0};
    if (l->rewrites && !table->targets[plain].translates &&
        read_recipes(target_capabilities(table, plain), table->targets[plain].mode, region,
                     offered))
        first = offered[0].recipe;
    bool goes_before = region->view.format == DEPUTY_ONNX || offer.scheme.has_float_results;
    own.recipe = goes_before ? own.recipe : first;
    variant v = variant_of(l->gs->graph);
    deputy_status status = variant_follow(&v, &first, VARIANT_TO_ASK);
    if (!status_is_shortage(status))
        status = add_target(l, plain, &own, &v, q);
    variant_close(&v);
    TRY(status);
    target *t = &table->targets[table->count - 1];
    t->float_recipe = goes_before ? first : t->float_recipe;
    t->has_edges = t->format == DEPUTY_TFLITE &&
                   target_capabilities(table, plain)->device_kind == DEPUTY_DEVICE_NPU;
    table->calibration = c;
    return DEPUTY_OK;
}

deputy_status recipes_add_targets(const environment *env, target_table *table, grouping *gs)
{
    const options *o = env->options;
    if (!(o->rewrites || o->quantize) || o->policy == POLICY_CPU)
        return DEPUTY_OK;
    uint32_t count = table->count;
    target *plain = malloc(count * sizeof *plain);
    if (!plain)
        return fail_memory();
    memcpy(plain, table->targets, count * sizeof *plain);
    listing l = {table, gs, env->journal, MAX_TARGETS - count, o->rewrites};
    deputy_status status = DEPUTY_OK;
    table->count = 0;
    for (uint32_t n = 0; n < count && status == DEPUTY_OK; n++) {
        int number = (int)table->count++;
        table->targets[number] = plain[n];
        /* A real time could not be compared with a simulated one. */
        if (n == CPU && target_cpu_pricer(table) != CPU)
            continue;
        if (o->rewrites && !plain[n].translates)
            status = add_targets(&l, number);
        if (o->quantize && status == DEPUTY_OK)
            status = add_int8_target(&l, number);
    }
    free(plain);
    return status;
}

/* ---- A quick look --------------------------------------------------------------------------- */

/* Passes leave open shapes alone, and so they are shown each open length as 1. */
static deputy_status close_shapes(graph *model, graph **out)
{
    TRY(graph_copy(model, 0, out));
    for (deputy_tensor *t = (*out)->tensors; t < (*out)->tensors + model->view.tensor_count; t++)
        for (int32_t d = 0; d < t->shape.rank; d++)
            t->shape.dims[d] = t->shape.dims[d] < 0 ? 1 : t->shape.dims[d];
    return graph_finish(*out);
}

bool recipes_may_change(const deputy_capabilities *about, graph *model)
{
    named_recipe offered[MOST_RECIPES];
    graph *closed = NULL;
    bool may = close_shapes(model, &closed) != DEPUTY_OK;
    uint32_t count = may ? 0 : read_recipes(about, 0, closed, offered);
    for (uint32_t i = 0; i < count && !may; i++)
        may = rewrite_recipe_would_change(&offered[i].recipe, closed);
    graph_release(closed);
    return may;
}
