#include "app/export/calibrator.h"

#include "base/text.h"
#include "rewrite/quantize/filters.h"
#include "tune/calibrating.h"

#include <stdlib.h>
#include <string.h>

#define IN_INT8 1 /* The target after cpu. */
#define LEAST_FAILING_SCORE 1.1

/* ---- Opening -------------------------------------------------------------------------------- */

/* A calibration knows a tensor by its number, which a pass gives to none that it makes. */
static deputy_status number_tensors(draft *d, const original *of)
{
    TRY(draft_unshare(d));
    graph *g = d->graph;
    for (uint32_t t = 0; t < g->view.tensor_count; t++)
        g->tensors[t].index = (int32_t)t;
    for (uint32_t i = 0; i < g->view.input_count; i++)
        g->tensors[g->inputs[i]].name = of->ports->inputs[i].name; /* As samples name them. */
    return DEPUTY_OK;
}

/* It adds none if the scheme suits no layer. */
static deputy_status add_target(calibrator *c, quantize_scheme scheme)
{
    target_table *table = c->table;
    table->count = table->backend_count = 1;
    table->calibration = calibration_create(&c->pool, c->gs->graph);
    bool *changes = POOL_NEW(&c->pool, bool, c->gs->count);
    const quantizer *q =
        c->pool.failed ? NULL : quantizer_create(&c->pool, table->calibration, scheme, 1);
    if (!q)
        return c->pool.failed ? fail_memory() : DEPUTY_OK;
    for (uint32_t g = 0; g < c->gs->count; g++)
        changes[g] = quantizer_could_take(q, group_node(c->gs, g));
    target *t = &table->targets[table->count++];
    *t = table->targets[CPU];
    t->is_rewritten = true;
    t->changes = changes;
    t->quantizer = q;
    return DEPUTY_OK;
}

static bool is_pinned_to_cpu(const options *o, const deputy_graph *view, const deputy_node *node)
{
    for (uint32_t p = o->pin_count; p-- > 0;) /* The last one to match wins. */
        if (pattern_matches(&o->pins[p], view, node))
            return strcmp(o->pins[p].target, "cpu") == 0;
    return false;
}

/* A node has the number of the user's node that it stands for. */
static const deputy_node *origin_of(const calibrator *c, const deputy_node *node)
{
    const deputy_node *old = c->model->nodes, *last = old + c->model->view.node_count - 1;
    while (old < last && old->index != node->index)
        old++;
    return old;
}

static void keep_pinned_floats(const calibrator *c)
{
    const graph *g = c->gs->graph;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++)
        if (node_output(&g->view, node, 0) &&
            is_pinned_to_cpu(c->problem.options, &c->model->view, origin_of(c, node)))
            c->table->calibration->stays_float[node->outputs[0]] = UINT32_MAX;
}

static deputy_status calibrate(calibrator *c, fitter *f)
{
    c->problem = (tuning_problem){.options = f->env.options,
                                  .journal = f->env.journal,
                                  .region = c->gs->graph,
                                  .gs = c->gs,
                                  .table = c->table,
                                  .first = f->of->first,
                                  .samples = &c->calls,
                                  .takes_model_inputs = true};
    real_trials_init(&c->trials, &f->env, &c->problem, &f->backends);
    TRY(findings_init(&c->findings, c->gs->count, c->table->count));
    c->reference = (reference){&c->problem, &c->trials.base, &c->findings, .count = 0};
    c->accuracy =
        (accuracy){&c->problem, &c->trials.base, &c->findings, &c->reference, .criteria = NULL};
    if (!(c->plan = plan_create_range(c->gs->count, 0, c->gs->count, IN_INT8)))
        return fail_memory();
    TRY(calibrating_run(&c->trials.base, &c->findings, false));
    if (calibrating_is_awaited(&c->problem))
        return fail(DEPUTY_INVALID,
                    "quantize=int8 needs `samples`: a folder with at least %d real inputs that "
                    "differ from each other and are not blank",
                    LEAST_UNLIKE_SAMPLES);
    keep_pinned_floats(c);
    return DEPUTY_OK;
}

deputy_status calibrator_create(fitter *f, const draft *floats, calibrator **out)
{
    calibrator *c = *out = calloc(1, sizeof *c);
    if (!c)
        return fail_memory();
    sample_set_init(&c->calls);
    c->model = f->of->graph;
    c->floats = draft_copy(floats);
    TRY(number_tensors(&c->floats, f->of));
    TRY(grouping_create(c->floats.graph, &c->gs));
    c->table = pool_copy(&c->pool, f->table, sizeof *f->table);
    TRY(c->table ? add_target(c, f->scheme) : fail_memory());
    if (c->table->count > IN_INT8)
        return calibrate(c, f);
    calibrator_destroy(c);
    *out = NULL;
    return DEPUTY_OK;
}

void calibrator_destroy(calibrator *c)
{
    if (!c)
        return;
    pool_free(&c->sensitivity.pool);
    accuracy_destroy(&c->accuracy);
    reference_destroy(&c->reference);
    if (c->problem.gs)
        trials_finish(&c->trials.base);
    findings_destroy(&c->findings);
    sample_set_destroy(&c->calls);
    free(c->plan);
    grouping_destroy(c->gs);
    draft_close(&c->floats);
    pool_free(&c->pool);
    free(c);
}

/* ---- Layers --------------------------------------------------------------------------------- */

deputy_status calibrator_quantize(const calibrator *c, draft *out)
{
    const target *t = &c->table->targets[IN_INT8];
    *out = draft_copy(&c->floats);
    variant v = variant_of(out->graph);
    TRY(draft_take(out, &v, target_quantize(t, &v)));
    return t->quantizer->scheme.dense == DENSE_DYNAMIC ? draft_apply(out, &dynamic_dense_pass, NULL)
                                                       : DEPUTY_OK;
}

uint32_t calibrator_count_layers(const calibrator *c, json_t *float_names)
{
    const graph *g = c->gs->graph;
    uint32_t count = 0;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++) {
        if (quantizer_role(g, node) != INT8_WEIGHTED)
            continue;
        if (quantizer_form(c->table->targets[IN_INT8].quantizer, g, node) != FORM_FLOAT)
            count++;
        else if (float_names)
            json_array_append_new(float_names,
                                  text_json(node_label(&c->model->view, origin_of(c, node))));
    }
    return count;
}

/* The file is judged on more inputs than the layers are, and perhaps by labels. So the budgets
 * shrink until these inputs fail too. */
deputy_status calibrator_keep_floats(calibrator *c, const char *complaint, bool *out_has_kept)
{
    accuracy *acc = &c->accuracy;
    assessment failed;
    *out_has_kept = false;
    TRY(accuracy_probe(acc, c->plan, &c->table->targets[IN_INT8], NULL, &failed));
    if (!(failed.score > 0))
        return DEPUTY_OK;
    acc->strictness = fmax(acc->strictness, 1) * fmax(LEAST_FAILING_SCORE / failed.score, 1);
    failed.score = fmax(failed.score, LEAST_FAILING_SCORE);
    text_format(failed.fault.text, sizeof failed.fault.text, "%s", complaint);
    TRY(sensitivity_keep_floats(&c->sensitivity, acc, &c->findings, c->plan, &failed,
                                out_has_kept));
    *out_has_kept &= calibrator_count_layers(c, NULL) > 0;
    return DEPUTY_OK;
}
