/* Compiling is the dear part, so groups are not measured one by one. Groups that do not read each
 * other's outputs go into one slice, whose inputs are all the standby's. Two or three such slices
 * cover a chain of any length. A second pass runs each epilogue, such as an Add or a Relu, together
 * with its producers, since that is where engines fuse. */
#include "tune/survey.h"

#include "base/bisect.h"
#include "check/defect.h"
#include "run/recipes.h"
#include "tune/inner_values.h"

#include <stdlib.h>

#define SURVEY_SAMPLES 3
#define SURVEY_BYTES (512 << 20) /* Of tensors to compare. Past it there are fewer samples. */
#define WINDOW_BYTES (16 << 20)  /* Of the standby's tensors that are held for one sample. */
#define UNIT_GROUPS 3            /* An epilogue and two producers. */
#define BATCH_UNITS 64           /* Devices limit the inputs and outputs of a slice. */
/* A calibrated range may clip a sample, which is no fault of the target's. */
#define CLIPPING_SLACK 3

typedef struct survey {
    const reference *reference;
    trials *trials;
    const grouping *gs;
    findings *findings;
    int target;
    const bool *chosen; /* For each group. */
    const sample *inputs[SURVEY_SAMPLES];
    uint32_t input_count;
    bool with_inherited;
    bool *is_output; /* For each tensor: whether the region gives it. */

    uint32_t first, end; /* The window: the groups in hand, whose tensors' values are held. */
    bool *ends_window;   /* For each group. */
    uint32_t *window_of; /* For each tensor: 1 + where the last window that wants it starts. */
    inner_values wanted, inherited; /* On cpu, and with the chosen groups on the target. */

    uint32_t batch[BATCH_UNITS];
    uint32_t *batch_of; /* For each group: the number of its latest batch, from 1; or 0. */
    uint32_t batch_count;
    bool is_fusing; /* In the second pass. */
    pool pool;
} survey;

static const deputy_tensor *tensor_of(const survey *v, int32_t tensor)
{
    return &v->gs->graph->tensors[tensor];
}

static const void *standbys_value(const survey *v, int32_t tensor, uint32_t sample_number)
{
    return inner_values_get(&v->wanted, tensor, sample_number);
}

/* The group that computes this input of `g` for it alone, and could be fused with it; or NO_GROUP.
 */
static int32_t fusable_producer(const survey *v, uint32_t g, uint32_t input)
{
    int32_t tensor = v->gs->groups[g].inputs[input];
    int32_t node = v->gs->graph->producer[tensor];
    if (node == NO_NODE || v->gs->readers[tensor] > 1 || v->is_output[tensor] ||
        !findings_allow(v->findings, (uint32_t)v->gs->group_of[node], v->target) ||
        !defect_is_epilogue(v->gs, g))
        return NO_GROUP;
    const group *from = &v->gs->groups[v->gs->group_of[node]];
    for (uint32_t i = 0; i < from->output_count; i++)
        if (from->outputs[i] != tensor && v->gs->readers[from->outputs[i]])
            return NO_GROUP;
    return v->gs->group_of[node];
}

/* Likewise, if it runs with `g` in this pass. One with a defect of its own would take the blame. */
static int32_t fused_producer(const survey *v, uint32_t g, uint32_t input)
{
    int32_t from = v->is_fusing ? fusable_producer(v, g, input) : NO_GROUP;
    return from != NO_GROUP && findings_cell(v->findings, (uint32_t)from, v->target)->excess <= 1
               ? from
               : NO_GROUP;
}

/* ---- The standby's tensors ---- */

/* Each of these gives the bytes that this adds to the window which starts at `v->first`. */
static size_t want(survey *v, int32_t tensor, uint32_t g)
{
    inner_values_want(&v->wanted, tensor, g);
    if (v->with_inherited)
        inner_values_want(&v->inherited, tensor, g);
    bool is_new = v->window_of[tensor] != 1 + v->first;
    v->window_of[tensor] = 1 + v->first;
    return is_new ? tensor_of(v, tensor)->bytes : 0;
}

static size_t want_inputs(survey *v, const group *about, uint32_t g)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < about->input_count; i++)
        bytes += want(v, about->inputs[i], g);
    return bytes;
}

static bool is_read(const survey *v, int32_t tensor)
{
    return v->gs->readers[tensor] || v->is_output[tensor];
}

static size_t want_group(survey *v, uint32_t g)
{
    const group *about = &v->gs->groups[g];
    size_t bytes = want_inputs(v, about, g);
    for (uint32_t i = 0; i < about->input_count; i++) {
        int32_t from = fusable_producer(v, g, i);
        bytes += from == NO_GROUP ? 0 : want_inputs(v, &v->gs->groups[from], g);
    }
    for (uint32_t i = 0; i < about->output_count; i++)
        bytes += is_read(v, about->outputs[i]) ? want(v, about->outputs[i], g) : 0;
    return bytes;
}

/* Marks the last group of each window, which is a chosen one. */
static void divide_into_windows(survey *v)
{
    size_t bytes = 0;
    bool *last = NULL;
    for (uint32_t g = 0; g < v->gs->count; g++) {
        if (!v->chosen[g])
            continue;
        if (bytes >= WINDOW_BYTES) {
            v->first = g;
            bytes = 0;
        } else if (last) {
            *last = false;
        }
        bytes += want_group(v, g);
        *(last = &v->ends_window[g]) = true;
    }
}

/* ---- Own errors ---- */

/* An earlier survey may have had the inputs that show the error best. */
static void keep_worst(layer_error *known, const difference *d)
{
    double relative = difference_relative(d);
    double max_abs = fmax(known->max_abs, d->max_abs);
    if (!(relative < known->relative))
        *known = (layer_error){.relative = relative, .cosine = difference_cosine(d)};
    known->max_abs = max_abs;
}

static double input_peak(const survey *v, const group *about, uint32_t k)
{
    double peak = 0;
    double chunk[256];
    for (uint32_t i = 0; i < about->input_count; i++) {
        const deputy_tensor *t = tensor_of(v, about->inputs[i]);
        size_t total = type_is_float(t->type) ? tensor_value_count(t) : 0;
        for (size_t first = 0; first < total; first += COUNT_OF(chunk)) {
            size_t count = total - first < COUNT_OF(chunk) ? total - first : COUNT_OF(chunk);
            tensor_read(t, standbys_value(v, about->inputs[i], k), first, count, chunk);
            for (size_t n = 0; n < count; n++)
                peak = isfinite(chunk[n]) && fabs(chunk[n]) > peak ? fabs(chunk[n]) : peak;
        }
    }
    return peak;
}

static allowance allowance_of(const survey *v, uint32_t g, int32_t tensor, uint32_t k)
{
    const target_table *table = v->trials->problem->table;
    deputy_precision precision = table->targets[v->target].quantizer
                                     ? DEPUTY_PRECISION_INT8
                                     : target_mode(table, v->target)->precision;
    const group *about = &v->gs->groups[g];
    double peak = input_peak(v, about, k);
    allowance allowed = defect_allowance(v->gs, g, tensor_of(v, tensor), precision, peak);
    for (uint32_t i = 0; i < about->input_count; i++) {
        int32_t from = fused_producer(v, g, i);
        if (from == NO_GROUP)
            continue;
        allowance before = defect_allowance(v->gs, (uint32_t)from, tensor_of(v, about->inputs[i]),
                                            precision, input_peak(v, &v->gs->groups[from], k));
        defect_allow_for(&allowed, &before, peak);
    }
    if (target_form(&table->targets[v->target], v->gs, g))
        allowed.relative *= CLIPPING_SLACK;
    return allowed;
}

/* About how far off the group and its fused producers would be if they were not fused. */
static double error_apart(const survey *v, uint32_t g)
{
    double sum = fmax(findings_cell(v->findings, g, v->target)->own.relative, 0);
    for (uint32_t i = 0; i < v->gs->groups[g].input_count; i++) {
        int32_t from = fused_producer(v, g, i);
        sum += from == NO_GROUP
                   ? 0
                   : findings_cell(v->findings, (uint32_t)from, v->target)->own.relative;
    }
    return sum;
}

/* A defect may show on one sample only, so each is held to the allowance by itself. */
static void record_output(survey *v, const lone_run *run, uint32_t output)
{
    const deputy_graph *view = &run->slice->view;
    int32_t tensor = run->slice->tensor_origin[view->outputs[output]];
    if (!is_read(v, tensor))
        return;
    uint32_t g = (uint32_t)v->gs->group_of[v->gs->graph->producer[tensor]];
    cell *c = findings_cell(v->findings, g, v->target);
    double *excess = v->is_fusing ? &c->fused_excess : &c->excess;
    difference pooled = {0};
    for (uint32_t k = 0; k < run->count; k++) {
        difference d =
            difference_between(tensor_of(v, tensor), run->outputs[k * view->output_count + output],
                               standbys_value(v, tensor, k));
        allowance allowed = d.max_abs > 0 ? allowance_of(v, g, tensor, k) : (allowance){0};
        if (recipes_round_weights(&v->trials->problem->table->targets[v->target], g))
            defect_allow_for_weights(&allowed);
        *excess = fmax(*excess, defect_excess(&allowed, difference_relative(&d), d.max_abs));
        difference_add(&pooled, &d);
    }
    if (v->is_fusing)
        c->fused_error =
            fmax(c->fused_error, fmax(difference_relative(&pooled) - error_apart(v, g), 0));
    else
        keep_worst(&c->own, &pooled);
}

static deputy_status run_batch(survey *v, graph *slice, pool *memory, bool *out_has_run)
{
    const deputy_graph *view = &slice->view;
    const void **inputs = POOL_NEW(memory, const void *, v->input_count * view->input_count);
    void **outputs = POOL_NEW(memory, void *, v->input_count * view->output_count);
    for (uint32_t k = 0; !memory->failed && k < v->input_count; k++) {
        for (uint32_t i = 0; i < view->input_count; i++)
            inputs[k * view->input_count + i] =
                standbys_value(v, slice->tensor_origin[view->inputs[i]], k);
        for (uint32_t i = 0; i < view->output_count; i++)
            outputs[k * view->output_count + i] =
                pool_array(memory, view->tensors[view->outputs[i]].bytes, 1);
    }
    if (memory->failed)
        return fail_memory();
    lone_run run = {v->target, slice, v->input_count, inputs, outputs};
    trial_fault f;
    TRY(trials_run_alone(v->trials, &run, &f));
    *out_has_run = !f.rejection;
    for (uint32_t i = 0; *out_has_run && i < view->output_count; i++)
        record_output(v, &run, i);
    return DEPUTY_OK;
}

/* Lists the group after the producers that are run with it, and gives their number. */
static uint32_t list_unit(const survey *v, uint32_t g, int32_t out[UNIT_GROUPS])
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < v->gs->groups[g].input_count; i++) {
        int32_t from = fused_producer(v, g, i);
        if (from != NO_GROUP && count + 1 < UNIT_GROUPS)
            out[count++] = from;
    }
    out[count++] = (int32_t)g;
    return count;
}

static deputy_status try_batch(void *user, uint32_t first, uint32_t count, bool *out_has_run)
{
    survey *v = user;
    int32_t groups[BATCH_UNITS * UNIT_GROUPS];
    uint32_t group_count = 0;
    for (uint32_t i = first; i < first + count; i++)
        group_count += list_unit(v, v->batch[i], groups + group_count);
    graph *slice = NULL;
    TRY(problem_slice(v->trials->problem, groups, group_count, &slice));
    pool memory = {0};
    deputy_status status = run_batch(v, slice, &memory, out_has_run);
    pool_free(&memory);
    graph_release(slice);
    return status;
}

static void leave_unmeasured(void *user, uint32_t first, uint32_t count, bool *stop)
{
    (void)first, (void)count;
    *stop = trials_are_late(((survey *)user)->trials);
}

/* Whether a group of the latest batch computes one of this group's inputs. */
static bool reads_batch(const survey *v, const group *about)
{
    for (uint32_t i = 0; i < about->input_count; i++) {
        int32_t from = v->gs->graph->producer[about->inputs[i]];
        if (from != NO_NODE && v->batch_of[v->gs->group_of[from]] == v->batch_count)
            return true;
    }
    return false;
}

static bool joins_batch(const survey *v, uint32_t g)
{
    int32_t unit[UNIT_GROUPS];
    uint32_t count = list_unit(v, g, unit);
    for (uint32_t i = 0; i < count; i++)
        if (reads_batch(v, &v->gs->groups[unit[i]]))
            return false;
    return v->gs->groups[g].output_count && (!v->is_fusing || count > 1);
}

static deputy_status measure_pass(survey *v, bool is_fusing)
{
    v->is_fusing = is_fusing;
    for (uint32_t earlier_batches = v->batch_count;;) {
        uint32_t count = 0;
        v->batch_count++;
        for (uint32_t g = v->first; g < v->end && count < BATCH_UNITS; g++) {
            if (!v->chosen[g] || v->batch_of[g] > earlier_batches || !joins_batch(v, g))
                continue;
            v->batch_of[g] = v->batch_count;
            v->batch[count++] = g;
        }
        if (!count)
            return DEPUTY_OK;
        TRY(bisect_ranges(&(bisection){count, try_batch, leave_unmeasured, v}));
    }
}

/* ---- The whole survey ---- */

static void record_inherited(survey *v, uint32_t g)
{
    const group *about = &v->gs->groups[g];
    for (uint32_t i = 0; i < about->input_count; i++) {
        int32_t tensor = about->inputs[i];
        difference pooled = {0};
        for (uint32_t k = 0; k < v->input_count; k++) {
            difference d =
                difference_between(tensor_of(v, tensor), inner_values_get(&v->inherited, tensor, k),
                                   standbys_value(v, tensor, k));
            difference_add(&pooled, &d);
        }
        keep_worst(&findings_cell(v->findings, g, v->target)->inherited, &pooled);
    }
}

static deputy_status measure_window(survey *v)
{
    TRY(inner_values_advance(&v->wanted, v->first, v->end));
    if (v->wanted.has_stopped)
        return DEPUTY_OK;
    TRY(measure_pass(v, false));
    TRY(measure_pass(v, true));
    if (!v->with_inherited)
        return DEPUTY_OK;
    TRY(inner_values_advance(&v->inherited, v->first, v->end));
    for (uint32_t g = v->first; !v->inherited.has_stopped && g < v->end; g++)
        if (v->chosen[g])
            record_inherited(v, g);
    return DEPUTY_OK;
}

static deputy_status measure_windows(survey *v)
{
    const deputy_graph *view = &v->gs->graph->view;
    v->is_output = POOL_NEW(&v->pool, bool, view->tensor_count);
    v->window_of = POOL_NEW(&v->pool, uint32_t, view->tensor_count);
    v->ends_window = POOL_NEW(&v->pool, bool, v->gs->count);
    v->batch_of = POOL_NEW(&v->pool, uint32_t, v->gs->count);
    if (v->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < view->output_count; i++)
        v->is_output[view->outputs[i]] = true;
    v->wanted = (inner_values){v->trials, v->inputs, v->input_count, CPU, .chosen = v->chosen};
    v->inherited = v->wanted;
    v->inherited.target = v->target;
    TRY(inner_values_open(&v->wanted));
    if (v->with_inherited)
        TRY(inner_values_open(&v->inherited));
    divide_into_windows(v);
    for (uint32_t g = 0; g < v->gs->count; g++) {
        if (!v->ends_window[g])
            continue;
        v->first = v->end;
        v->end = g + 1;
        TRY(measure_window(v));
    }
    return DEPUTY_OK;
}

/* Groups are run alone at the usual shapes, which other values may not keep. */
static bool has_usual_shapes(const survey *v, const sample *inputs)
{
    const sample *usual = v->trials->problem->first;
    return !graph_is_range(v->gs->graph) || inputs == usual ||
           (sample_has_shapes(usual, inputs->buffers) && !graph_varies(&v->gs->graph->view));
}

static void add_input(survey *v, const sample *inputs)
{
    if (!has_usual_shapes(v, inputs))
        return;
    for (uint32_t k = 0; k < v->input_count; k++)
        if (v->inputs[k] == inputs)
            return;
    size_t bytes = 0;
    for (uint32_t g = 0; g < v->gs->count; g++)
        bytes += v->gs->groups[g].activation_bytes * (v->input_count + 1);
    if (!v->input_count || (v->input_count < SURVEY_SAMPLES && bytes <= SURVEY_BYTES))
        v->inputs[v->input_count++] = inputs;
}

static deputy_status survey_run(survey *v, const sample_subset *telling)
{
    v->trials = v->reference->trials;
    v->gs = v->trials->problem->gs;
    for (uint32_t i = 0; i < telling->count; i++)
        add_input(v, reference_sample(v->reference, telling->samples[i]));
    for (uint32_t i = 0; i < v->reference->count; i++)
        add_input(v, reference_sample(v->reference, i));
    if (graph_is_range(v->gs->graph))
        add_input(v, v->trials->problem->first);
    trials_progress(v->trials, "measuring each node's own error on %s",
                    problem_target_name(v->trials->problem, v->target));
    deputy_status status = v->input_count ? measure_windows(v) : DEPUTY_OK;
    inner_values_close(&v->wanted);
    inner_values_close(&v->inherited);
    pool_free(&v->pool);
    return status;
}

deputy_status survey_groups(const reference *ref, findings *f, int target_number,
                            const bool *chosen, const sample_subset *telling)
{
    return survey_run(&(survey){ref, .findings = f, .target = target_number, .chosen = chosen},
                      telling);
}

deputy_status survey_all(const reference *ref, findings *f, int target_number)
{
    bool *runs = calloc(f->group_count, sizeof *runs);
    if (!runs)
        return fail_memory();
    for (uint32_t g = 0; g < f->group_count; g++)
        runs[g] = !ref->problem->gs->groups[g].varies &&
                  (findings_allow(f, g, target_number) ||
                   findings_cell(f, g, target_number)->rejection == REJECTED_INACCURATE);
    survey v = {ref, .findings = f, .target = target_number, .chosen = runs,
                .with_inherited = true};
    deputy_status status = survey_run(&v, &(sample_subset){.count = 0});
    free(runs);
    return status;
}
