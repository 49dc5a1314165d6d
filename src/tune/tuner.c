/* Opens the backends and shapes the region, so that steps.c can tune it on real trials. */
#include "tune/tuner.h"

#include "os/system_memory.h"
#include "run/compile.h"
#include "run/headroom.h"
#include "run/recipes.h"
#include "run/region_shape.h"
#include "store/findings_entry.h"
#include "tune/gaps.h"
#include "tune/real_trials.h"
#include "tune/released_plans.h"
#include "tune/sizes.h"

#include <stdlib.h>

/* For one set of shapes, the only call is the first sample. */
static range_calls choose_calls(const tuning_request *request)
{
    if (request->range)
        return range_calls_choose(request->range, request->probes, request->probe_count,
                                  request->samples);
    sample *first = sample_set_first(request->samples);
    return (range_calls){{first}, .count = first != NULL};
}

static double memory_share(const tuning_request *request)
{
    return request->memory_share > 0 ? request->memory_share : request->share;
}

/* What the host or the tuner has read and freed in this process goes back to the system. */
static void give_memory_back(const graph *g)
{
    footprint size = graph_footprint(&g->view);
    graph_release_weight_pages(&g->view);
    if (size.weights + size.tensors >= LARGE_WEIGHTS_BYTES)
        system_trim_heap();
}

static deputy_status shape_range_of(const environment *env, backend *cpu,
                                    const tuning_request *request, const range_calls *calls,
                                    graph **out)
{
    shape_range *range = request->range;
    for (uint32_t i = 0; i < range->inputs_count; i++)
        range->marks[request->region->inputs[i]] |=
            range_marks_between(&range->inputs[i], &calls->calls[0]->buffers[i].shape);
    return region_shape_range(env, cpu, request->region, calls->calls,
                              request->has_marks ? 1 : calls->count, range->marks, out);
}

static deputy_status prepare(const environment *env, const tuning_request *request,
                             const range_calls *calls, pool *memory, released_plan **out_released,
                             tuned_plan *result)
{
    const deputy_graph *view = &request->region->view;
    TRY(graph_check_weights(view));
    if (env->slice_store && request->mode != INSPECT)
        graph_move_weights_to_disk(view, store_folder(env->slice_store));
    give_memory_back(request->region);
    request->progress(request->user, "opening the backends");
    bool cpu_alone = request->steering.policy == POLICY_CPU && request->mode != INSPECT;
    TRY(target_table_open(&result->table, request->backends,
                          cpu_alone ? 1 : request->backends->count, env, view->format,
                          graph_is_quantized(view)));
    *env->headroom = headroom_begin(env->options, request->backends, &result->table, view,
                                    memory_share(request), (double)request->serving_bytes);
    backend *cpu = NULL;
    graph *shaped = NULL;
    TRY(target_backend(request->backends, env, &result->table.targets[CPU], &cpu));
    TRY(request->range
            ? shape_range_of(env, cpu, request, calls, &shaped)
            : released_plans_shape(env, cpu, request->region, calls->calls[0],
                                   request->seen_varying, memory, out_released, &shaped));
    deputy_status status = gaps_group(env->options, &result->table, shaped, &result->grouping);
    graph_release(shaped);
    TRY(status);
    headroom_set_shapes(env->headroom, &result->grouping->graph->view);
    if (result->grouping->count == 0 || result->grouping->graph->view.output_count == 0)
        return fail(DEPUTY_UNSUPPORTED, "the region computes nothing");
    TRY(recipes_add_targets(env, &result->table, result->grouping));
    return gaps_prepare(env->options, &result->table, result->grouping);
}

/* What calls have shown is stored, so that later starts plan for it before their first call. With
 * planning off only the stored outputs count, since a stored plan was made for those. */
static uint64_t all_state_outputs(const environment *env, const tuning_request *request)
{
    hash key = hash_text(graph_fingerprint(&request->region->view), "state");
    uint64_t stored = env->options->retune ? 0 : findings_entry_get_state(env->store, key);
    if (env->options->planning == PLANNING_OFF || !(request->state_outputs & ~stored))
        return stored;
    findings_entry_put_state(env->store, key, stored | request->state_outputs);
    return stored | request->state_outputs;
}

static deputy_status find_plan(const environment *env, const tuning_request *request,
                               const range_calls *calls, int64_t start, pool *memory,
                               tuned_plan *result)
{
    released_plan *released = NULL;
    TRY(prepare(env, request, calls, memory, &released, result));
    tuning_problem problem = {
        .options = env->options,
        .journal = env->journal,
        .region = request->region,
        .gs = result->grouping,
        .table = &result->table,
        .released_plans = released,
        .first = calls->calls[0],
        .ends = {calls->ends[SHORT_END], calls->ends[LONG_END]},
        .sizes = request->range ? request->range->sizes : ALL_SIZES,
        .samples = request->samples,
        .state_outputs = all_state_outputs(env, request),
        .takes_model_inputs = request->takes_model_inputs,
        .gives_answers = request->gives_answers,
        .time_share = request->share,
        .error_share = request->error_share,
        .memory_share = memory_share(request),
    };
    real_trials real;
    real_trials_init(&real, env, &problem, request->backends);
    trials_use_headroom(&real.base, env->headroom);
    problem.power_meter = real.meter.path[0] ? real.meter.name : NULL;
    deputy_status status = steps_find_plan(env, request, &real.base, start, result);
    real_trials_finish(&real);
    return status;
}

deputy_status tuner_run(const environment *env, const tuning_request *request, tuned_plan **out)
{
    int64_t start = clock_now();
    environment tuning = *env;
    tuning.headroom = &(headroom){0};
    tuning.stopgaps = &(stopgaps){0};
    tuned_plan *result = calloc(1, sizeof *result);
    pool memory = {0};
    range_calls calls = choose_calls(request);
    deputy_status status = result && calls.count
                               ? find_plan(&tuning, request, &calls, start, &memory, result)
                               : fail_memory();
    pool_free(&memory);
    journal_span(env->journal, &(span){"tuner", "tune", "tune", start, clock_now(), 0, false});
    range_calls_release(&calls);
    slice_end_stopgaps(&tuning, status == DEPUTY_OK && !result->unfinished && !result->to_retry);
    give_memory_back(result && result->grouping ? result->grouping->graph : request->region);
    if (status != DEPUTY_OK)
        tuned_plan_destroy(result);
    *out = status == DEPUTY_OK ? result : NULL;
    return status;
}
