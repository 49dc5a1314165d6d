#include "app/export/fitter.h"

#include "base/text.h"
#include "format/format.h"
#include "format/op_info.h"
#include "run/int8_offer.h"
#include "run/recipes.h"
#include "session/resources.h"
#include "tune/gaps.h"
#include "tune/real_trials.h"
#include "tune/support.h"

#include <stdlib.h>

static deputy_status choose_target(fitter *f, deputy_format format)
{
    int number = (int)f->table->backend_count - 1;
    const backend_facts *facts = &f->table->backends[number];
    if (facts->status != DEPUTY_OK)
        return fail(DEPUTY_UNAVAILABLE, "the backend %s cannot be used: %s", facts->spec->name,
                    facts->problem);
    if (facts->format != format)
        return fail(DEPUTY_INVALID, "%s takes only %s models, so the output must end in .%s",
                    facts->spec->name, format_of(facts->format)->name,
                    format_of(facts->format)->name);
    while (f->table->targets[f->target].backend != number)
        f->target++;
    return DEPUTY_OK;
}

/* A backend may have a mode of its own for int8. */
static deputy_status choose_scheme(fitter *f)
{
    const target_table *table = f->table;
    int8_offer offer;
    for (int t = f->target; t < (int)table->count; t++) {
        if (int8_offer_read(table, t, &offer)) {
            f->target = t;
            f->scheme = offer.scheme;
            return DEPUTY_OK;
        }
    }
    return fail(DEPUTY_INVALID, "%s has no use for int8, so leave out quantize=int8",
                table->targets[f->target].name);
}

/* Every op is in integers, as microcontrollers need, and as any NPU's compiler takes them. */
static quantize_scheme portable_scheme(deputy_format format)
{
    return (quantize_scheme){.is_unsigned = format == DEPUTY_ONNX,
                             .dense_has_one_scale = format == DEPUTY_TFLITE};
}

deputy_status fitter_open(const original *of, deputy_format format, fitter *out)
{
    const options *o = of->env.options;
    *out = (fitter){.of = of, .scheme = portable_scheme(format)};
    if (!o->backends_named && !o->quantize)
        return DEPUTY_OK;
    if (o->backend_count > 1)
        return fail(DEPUTY_INVALID, "a file is fitted to one backend, and `backends` names %u",
                    o->backend_count);
    if (!(out->table = malloc(sizeof *out->table)))
        return fail_memory();
    TRY(resources_create(of->env.journal, format, NULL, &out->resources));
    TRY(resources_open_cpu(out->resources, o));
    TRY(resources_open(out->resources, o));
    out->env = resources_environment(out->resources, o, 1, NULL);
    out->backends = resources_backends(out->resources, o, FOR_TUNING);
    TRY(target_table_open(out->table, &out->backends, o->backends_named ? out->backends.count : 1,
                          &out->env, format, o->quantize || graph_is_quantized(&of->graph->view)));
    TRY(choose_target(out, format));
    return o->backends_named && o->quantize ? choose_scheme(out) : DEPUTY_OK;
}

void fitter_close(fitter *f)
{
    backend_set_close(&f->backends);
    resources_destroy(f->resources);
    free(f->table);
}

/* A target knows its choices of equivalents by the nodes' numbers, which rewritten nodes share. */
static deputy_status number_nodes(draft *d)
{
    TRY(draft_unshare(d));
    for (uint32_t n = 0; n < d->graph->view.node_count; n++)
        d->graph->nodes[n].index = (int32_t)n;
    return DEPUTY_OK;
}

static bool computes(const grouping *gs, uint32_t g)
{
    deputy_op_info info = op_describe(&gs->graph->view, group_node(gs, g));
    return !(info.traits & DEPUTY_OP_MOVES_DATA) && info.kind != DEPUTY_OP_QUANTIZE &&
           info.kind != DEPUTY_OP_DEQUANTIZE;
}

static deputy_status count_groups(const tuning_problem *problem, const findings *found, int t,
                                  fit *out)
{
    const grouping *gs = problem->gs;
    const char *first_reason = NULL;
    bool takes_work = false;
    *out = (fit){gs->count, 0, json_array()};
    for (uint32_t g = 0; g < gs->count; g++) {
        const deputy_node *node = group_node(gs, g);
        const char *reason = findings_cell(found, g, t)->text;
        if (findings_allow(found, g, t)) {
            out->taken_count++;
            takes_work |= computes(gs, g);
            continue;
        }
        first_reason = !first_reason && computes(gs, g) ? reason : first_reason;
        if (json_array_append_new(out->refused,
                                  json_pack("{so so so}", "op", text_json(node->op), "name",
                                            text_json(node_label(&gs->graph->view, node)), "reason",
                                            text_json(reason))) != 0)
            return fail_memory();
    }
    if (takes_work || !first_reason)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED, "%s takes none of the model's work: %s%s",
                problem_target_name(problem, t), first_reason,
                graph_is_quantized(&gs->graph->view)
                    ? ""
                    : "; if it has only int8, add quantize=int8 and `samples`");
}

static deputy_status ask(fitter *f, const tuning_problem *problem, int t, fit *out)
{
    findings found;
    TRY(findings_init(&found, problem->gs->count, problem->table->count));
    real_trials real;
    real_trials_init(&real, &f->env, problem, &f->backends);
    deputy_status status = support_ask(&real.base, &found, t);
    if (status == DEPUTY_OK)
        status = count_groups(problem, &found, t, out);
    trials_finish(&real.base);
    findings_destroy(&found);
    return status;
}

static deputy_status fit_groups(fitter *f, bool follows_recipe, target_table *table, grouping *gs,
                                draft *d, fit *out)
{
    int t = f->target;
    if (follows_recipe) {
        TRY(recipes_add_targets(&f->env, table, gs));
        t = target_named(table, f->table->targets[t].name);
        t += t + 1 < (int)table->count && table->targets[t + 1].is_rewritten &&
             !table->targets[t + 1].quantizer;
    }
    TRY(gaps_prepare(f->env.options, table, gs));
    tuning_problem problem = {.options = f->env.options,
                              .journal = f->env.journal,
                              .region = gs->graph,
                              .gs = gs,
                              .table = table,
                              .first = f->of->first};
    TRY(ask(f, &problem, t, out));
    variant v = variant_of(d->graph);
    return draft_take(d, &v, target_fit(&table->targets[t], VARIANT_TO_ASK, &v));
}

deputy_status fitter_fit(fitter *f, bool follows_recipe, draft *d, fit *out)
{
    *out = (fit){0};
    if (!f->of->env.options->backends_named)
        return DEPUTY_OK;
    TRY(number_nodes(d));
    /* Recipes and equivalents are added to a copy, since they hold for this draft alone. */
    pool scratch = {0};
    target_table *table = pool_copy(&scratch, f->table, sizeof *table);
    grouping *gs = NULL;
    deputy_status status = table ? gaps_group(f->env.options, table, d->graph, &gs) : fail_memory();
    if (status == DEPUTY_OK)
        status = fit_groups(f, follows_recipe, table, gs, d, out);
    grouping_destroy(gs);
    pool_free(&scratch);
    return status;
}
