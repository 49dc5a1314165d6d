/* Builds a runner. lane.c runs it. */
#include "run/runner.h"

#include "run/stages.h"
#include "run/varying.h"

#include <stdlib.h>
#include <string.h>

#define NO_CROSSING UINT32_MAX

/* A run may take this many times as long as it was measured to, and no less than the least. */
#define TIMEOUT_FACTOR 20
#define LEAST_TIMEOUT (500 * MILLISECOND)
#define FIRST_TIMEOUT (120 * SECOND)

static uint32_t add_crossing(runner *r, uint32_t *crossing_of, int32_t t, int producer)
{
    const deputy_tensor *tensor = &r->grouping->graph->tensors[t];
    uint32_t first = producer == NO_SLICE ? 0 : (uint32_t)producer;
    crossing *x = &r->crossings[r->crossing_count];
    *x = (crossing){tensor, -1, -1, producer, .is_assumed = grouping_assumes_shape(r->grouping, t)};
    x->is_found = producer != NO_SLICE && r->steps[producer].varies &&
                  (x->is_assumed || tensor_varies(tensor) || graph_is_range(r->grouping->graph));
    r->live_ranges[r->crossing_count] = (live_range){varying_first_room(tensor), first, first, 0};
    return crossing_of[t] = r->crossing_count++;
}

static deputy_status connect_step(runner *r, uint32_t *crossing_of, uint32_t s)
{
    step *st = &r->steps[s];
    const deputy_graph *view = &st->graph->view;
    st->crossings = POOL_NEW(&r->pool, uint32_t, view->input_count + view->output_count);
    if (!st->crossings)
        return fail_memory();
    st->varies = graph_varies(view) || graph_inputs_have_lengths(view);
    st->first_buffer = r->buffer_count;
    r->buffer_count += view->input_count + view->output_count;
    for (uint32_t i = 0; i < view->input_count + view->output_count; i++) {
        bool is_input = i < view->input_count;
        int32_t own = is_input ? view->inputs[i] : view->outputs[i - view->input_count];
        int32_t t = st->graph->tensor_origin[own];
        uint32_t c = is_input ? crossing_of[t] : add_crossing(r, crossing_of, t, (int)s);
        if (c == NO_CROSSING)
            return fail(DEPUTY_INVALID, "the plan reads \"%s\" before it is computed",
                        view->tensors[own].name);
        st->crossings[i] = c;
        r->live_ranges[c].last = s;
        r->crossings[c].foreign |= !target_is_reference(st->target);
        r->crossings[c].remote |= !st->local;
    }
    return DEPUTY_OK;
}

static deputy_status find_index_checks(runner *r, step *st)
{
    const deputy_graph *view = &st->graph->view;
    index_limits limits;
    uint32_t room = 0;
    for (uint32_t n = 0; n < view->node_count; n++)
        room += op_index_limits(view, &view->nodes[n], &limits);
    if (!(st->index_checks = POOL_NEW(&r->pool, index_limits, room)))
        return fail_memory();
    for (uint32_t n = 0; n < view->node_count; n++) {
        if (!indices_need_check(st->graph, &view->nodes[n], &limits))
            continue;
        for (uint32_t i = 0; i < view->input_count; i++) {
            if (view->inputs[i] != limits.tensor)
                continue;
            st->index_checks[st->index_check_count] = limits;
            st->index_checks[st->index_check_count++].tensor = (int32_t)i;
        }
    }
    return DEPUTY_OK;
}

static deputy_status cut_step(runner *r, const runner_request *request, uint32_t s)
{
    const plan_slice *slice = &request->plan->slices[s];
    step *st = &r->steps[r->step_count++];
    st->target = &request->table->targets[slice->target];
    TRY(target_runner(request->backends, &r->env, st->target, &st->slice.backend));
    if (!hash_equal(backend_identity(st->slice.backend),
                    request->table->backends[st->target->backend].identity) &&
        st->target->backend != CPU && !st->target->has_stand_in)
        return fail(DEPUTY_RESET, "its device or driver has changed since the plan was made");
    st->local = st->target->backend == CPU && !backend_is_isolated(st->slice.backend);
    st->expected_ns = isnan(slice->figures.ns) ? slice->wall_ns : (int64_t)slice->figures.ns;
    st->starts_slowly = slice->starts_slowly;
    st->timeout_ns =
        slice->wall_ns ? TIMEOUT_FACTOR * slice->wall_ns + LEAST_TIMEOUT : FIRST_TIMEOUT;
    size_t alignment = target_capabilities(request->table, slice->target)->alignment;
    r->alignment = alignment > r->alignment ? alignment : r->alignment;
    TRY(grouping_slice(r->grouping, request->plan->order + slice->first, slice->count,
                       request->outputs, request->output_count, &st->graph));
    st->is_padded = buckets_are_needed(request->table, slice->target, st->graph);
    return DEPUTY_OK;
}

/* A shape that was assumed may have been folded into an earlier slice, so it is checked before the
 * region's outputs count, even if its slice comes after them. */
static uint32_t slices_that_must_run(const runner_request *request)
{
    const grouping *gs = request->grouping;
    const plan *p = request->plan;
    if (request->output_count < gs->graph->view.output_count ||
        memcmp(request->outputs, gs->graph->outputs,
               gs->graph->view.output_count * sizeof(int32_t)) != 0)
        return 0;
    for (uint32_t s = p->slice_count; s > 0; s--)
        for (uint32_t i = 0; i < p->slices[s - 1].count; i++)
            if (gs->groups[p->order[p->slices[s - 1].first + i]].varies)
                return s;
    return 0;
}

static deputy_status connect_steps(runner *r, const runner_request *request, uint32_t *crossing_of,
                                   fault *out_fault)
{
    const deputy_graph *view = &r->grouping->graph->view;
    for (uint32_t t = 0; t < view->tensor_count; t++)
        crossing_of[t] = NO_CROSSING;
    for (uint32_t i = 0; i < view->input_count; i++)
        if (r->grouping->readers[view->inputs[i]])
            r->crossings[add_crossing(r, crossing_of, view->inputs[i], NO_SLICE)].input = (int)i;

    uint32_t found = 0;
    uint32_t least = slices_that_must_run(request);
    for (uint32_t s = 0; s < request->plan->slice_count && (found < r->output_count || s < least);
         s++) {
        deputy_status status = cut_step(r, request, s);
        if (status != DEPUTY_OK) {
            *out_fault =
                (fault){r->steps[s].slice.backend && status != DEPUTY_RESET ? NO_SLICE : (int)s,
                        status_name(status)};
            return status;
        }
        TRY(connect_step(r, crossing_of, s));
        if (r->steps[s].target->backend != CPU)
            TRY(find_index_checks(r, &r->steps[s]));
        while (found < r->output_count && crossing_of[request->outputs[found]] != NO_CROSSING)
            found++;
    }
    if (found < r->output_count)
        return fail(DEPUTY_INVALID, "the plan does not compute every output");
    for (uint32_t i = 0; i < r->output_count; i++) {
        uint32_t c = r->outputs[i] = crossing_of[request->outputs[i]];
        r->crossings[c].output = (int)i;
        r->live_ranges[c].last = r->step_count;
    }
    stages_form(r, request->plan);
    return layout_assign(r->live_ranges, r->crossing_count, r->alignment, &r->bytes);
}

static deputy_status compile_steps(runner *r, bool local, const bundle *handed_over,
                                   fault *out_fault)
{
    for (uint32_t s = 0; s < r->step_count; s++) {
        step *st = &r->steps[s];
        if (st->local != local || st->slice.compiled)
            continue;
        backend *b = st->slice.backend;
        deputy_status status =
            st->is_padded
                ? buckets_create(&r->env, b, st->target, st->graph, handed_over, &st->buckets)
                : slice_compile(&r->env, b, st->target, st->graph, handed_over, &st->slice);
        if (status != DEPUTY_OK) {
            *out_fault = (fault){(int)s, status_name(status)};
            return status_context(status, "compiling");
        }
    }
    return DEPUTY_OK;
}

static deputy_status set_up(runner *r, const runner_request *request, fault *out_fault)
{
    size_t tensors = r->grouping->graph->view.tensor_count;
    r->steps = POOL_NEW(&r->pool, step, request->plan->slice_count);
    r->crossings = POOL_NEW(&r->pool, crossing, tensors);
    r->live_ranges = POOL_NEW(&r->pool, live_range, tensors);
    r->outputs = POOL_NEW(&r->pool, uint32_t, r->output_count);
    uint32_t *crossing_of = POOL_NEW(&r->pool, uint32_t, tensors);
    if (r->pool.failed)
        return fail_memory();
    TRY(connect_steps(r, request, crossing_of, out_fault));
    return compile_steps(r, false, request->handed_over, out_fault);
}

deputy_status runner_create(const environment *env, const runner_request *request, runner **out,
                            fault *out_fault)
{
    *out = NULL;
    *out_fault = (fault){NO_SLICE, "error"};
    runner *r = calloc(1, sizeof *r);
    if (!r)
        return fail_memory();
    r->env = *env;
    r->grouping = request->grouping;
    r->output_count = request->output_count;
    r->alignment = 64;
    r->timed_size = (double)graph_input_bytes(&r->grouping->graph->view);
    pthread_mutex_init(&r->lock, NULL);
    pthread_cond_init(&r->lane_freed, NULL);
    deputy_status status = set_up(r, request, out_fault);
    if (status == DEPUTY_OK)
        *out = r;
    else
        runner_destroy(r);
    return status;
}

deputy_status runner_compile_local(runner *r, fault *out_fault)
{
    return compile_steps(r, true, NULL, out_fault);
}

deputy_status runner_save_step(step *st, const environment *env, const bundle *handed_over,
                               bundle *also)
{
    return st->buckets ? buckets_save(st->buckets, env, handed_over, also)
                       : slice_save(env, st->target, st->graph, &st->slice, handed_over, also);
}

bool runner_buckets_are_due(const runner *r)
{
    for (const step *st = r->steps; st < r->steps + r->step_count; st++)
        if (st->buckets && buckets_are_due(st->buckets))
            return true;
    return false;
}

static void release_steps(runner *r, bool local)
{
    for (uint32_t s = 0; s < r->step_count; s++) {
        if (r->steps[s].local == local) {
            compiled_release(r->steps[s].slice.compiled);
            r->steps[s].slice.compiled = NULL;
            buckets_destroy(r->steps[s].buckets);
            r->steps[s].buckets = NULL;
        }
    }
}

void runner_release_remote(runner *r)
{
    release_steps(r, false);
    for (int i = 0; i < MAX_LANES; i++)
        lane_free_memory(&r->lanes[i]);
}

void runner_destroy(runner *r)
{
    if (!r)
        return;
    release_steps(r, true);
    runner_release_remote(r);
    for (uint32_t s = 0; s < r->step_count; s++)
        graph_release(r->steps[s].graph);
    pthread_cond_destroy(&r->lane_freed);
    pthread_mutex_destroy(&r->lock);
    pool_free(&r->pool);
    free(r);
}
