#include "fake_trials.h"

#include "backend/scratch.h"
#include "base/text.h"
#include "journal/log.h"

#include <stdlib.h>
#include <string.h>

#define HARD_STEP 5
#define WIDTH 16

typedef struct fake_trial {
    trial base;
    plan *plan;
    struct trial_slice slices[FAKE_NODES];
    const void *outputs[FAKE_NODES + 1];
    float values[FAKE_NODES + 1][WIDTH];
} fake_trial;

static int64_t now(const trials *t)
{
    return ((const fake *)t)->now;
}

static bool await_lull(const trials *t, int64_t longest_ns)
{
    fake *f = (fake *)t;
    f->lull_waits++;
    f->is_in_lull = f->application_has_lulls;
    f->now += f->is_in_lull ? 0 : longest_ns;
    return f->is_in_lull;
}

static deputy_status call_device(fake *f)
{
    f->calls++;
    bool is_short = f->calls >= f->short_from && f->calls <= f->short_to;
    return is_short ? fail(f->shortage, "the machine is short of something") : DEPUTY_OK;
}

static uint32_t nodes_of(const plan *p, uint32_t s)
{
    uint32_t nodes = 0;
    for (uint32_t i = 0; i < p->slices[s].count; i++)
        nodes |= NODE(p->order[p->slices[s].first + i]);
    return nodes;
}

static deputy_status accept(trials *t, int target_number, graph *slice, deputy_verdict *out)
{
    fake *f = (fake *)t;
    assert_int_equal(target_number, NPU);
    TRY(call_device(f));
    f->queries++;
    for (uint32_t n = 0; n < slice->view.node_count; n++) {
        uint32_t node = NODE(slice->nodes[n].index);
        if (f->breaks_query & node)
            return fail(DEPUTY_CRASHED, "the query crashed");
        out[n].support = f->unsupported & node ? DEPUTY_SUPPORT_NO : DEPUTY_SUPPORT_YES;
    }
    return DEPUTY_OK;
}

static deputy_status load(trials *t, const trial_request *request, trial **out, trial_fault *at)
{
    fake *f = (fake *)t;
    const plan *p = request->plan;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        if (p->slices[s].target == CPU)
            continue;
        at->target = NPU;
        TRY(call_device(f));
        f->now += f->compile_ns;
        if (nodes_of(p, s) & f->breaks_compile ||
            (f->most_nodes && p->slices[s].count > f->most_nodes))
            return fail(DEPUTY_FAILED, "it does not compile");
    }
    fake_trial *own = calloc(1, sizeof *own);
    assert_non_null(own);
    own->base = (trial){.slices = own->slices, .outputs = own->outputs};
    own->plan = plan_copy(p);
    uint32_t wanted = 0;
    for (uint32_t i = 0; i < request->output_count; i++) {
        own->outputs[i] = own->values[request->outputs[i]];
        wanted |= request->outputs[i] ? NODE(request->outputs[i] - 1) : 0;
    }
    while (wanted)
        wanted &= ~nodes_of(p, own->base.slice_count++);
    f->loaded_count++;
    *out = &own->base;
    return DEPUTY_OK;
}

/* Each node passes its input on, so an output's error is about the sum of the errors before it. */
static void compute(const float *in, double error, float *out)
{
    for (int i = 0; i < WIDTH; i++)
        out[i] = (float)(in[i] * (1 + error));
}

static double error_of(const fake *f, int n, uint32_t slice)
{
    int first = n + 1 - f->fusion_length;
    bool is_fused = first >= 0 && (slice & NODES(first, n)) == NODES(first, n);
    bool is_cut = n > 0 && !(slice & NODE(n - 1));
    return f->error[n] + (is_fused ? f->fusion_error[n] : 0) + (is_cut ? f->cut_error[n] : 0);
}

static deputy_status run_slice(trials *t, trial *loaded, uint32_t s, trial_fault *at)
{
    fake *f = (fake *)t;
    fake_trial *own = (fake_trial *)loaded;
    uint32_t nodes = nodes_of(own->plan, s);
    bool on_npu = own->plan->slices[s].target == NPU;
    at->target = own->plan->slices[s].target;
    if (on_npu) {
        TRY(call_device(f));
        f->runs++;
        if (nodes & f->breaks_run || (f->flaky_every && f->runs % f->flaky_every == 0))
            return fail(DEPUTY_CRASHED, "the run crashed");
    }
    int64_t ns = on_npu ? f->launch_ns : 0;
    double gain = own->values[0][1] == 1 + HARD_STEP ? 1 + f->hard_input_extra : 1;
    for (int n = 0; n < FAKE_NODES; n++) {
        if (!(nodes & NODE(n)))
            continue;
        compute(own->values[n], on_npu ? gain * error_of(f, n, nodes) : 0, own->values[n + 1]);
        ns += on_npu ? f->npu_ns[n] : f->cpu_ns[n];
    }
    if (f->is_on_long_call && f->breaks_on_long_call)
        return fail(DEPUTY_UNSUPPORTED, "a tensor has another shape");
    if (f->is_on_long_call && on_npu)
        ns = (int64_t)((double)ns * f->long_npu_factor);
    if (f->meets_call && on_npu)
        ns = (int64_t)((double)ns * (1 + f->npu_delay_by_calls));
    own->slices[s].wall_ns = own->slices[s].engine_ns = (int64_t)((double)ns * f->slowness);
    f->now += own->slices[s].wall_ns;
    return DEPUTY_OK;
}

static deputy_status run(trials *t, trial *loaded, const sample *inputs, trial_fault *at)
{
    fake *f = (fake *)t;
    memcpy(((fake_trial *)loaded)->values[0], inputs->buffers[0].data, sizeof(float[WIDTH]));
    f->meets_call = f->application_is_busy && !f->is_in_lull;
    f->is_in_lull = false;
    f->activity += f->meets_call ? CALL_BEGINS - CALL_ENDS : 0;
    f->slowness *= 1 + f->drift;
    f->is_on_long_call = inputs == f->long_call;
    for (uint32_t s = 0; s < loaded->slice_count; s++)
        TRY(run_slice(t, loaded, s, at));
    return DEPUTY_OK;
}

static deputy_status time_nodes(trials *t, trial *loaded, uint32_t s, double *group_ns,
                                trial_fault *at)
{
    fake *f = (fake *)t;
    at->target = NPU;
    TRY(call_device(f));
    for (int n = 0; n < FAKE_NODES; n++)
        group_ns[n] +=
            nodes_of(((fake_trial *)loaded)->plan, s) & NODE(n) ? (double)f->npu_ns[n] : 0;
    return DEPUTY_OK;
}

static deputy_status run_alone(trials *t, const lone_run *runs)
{
    fake *f = (fake *)t;
    const deputy_graph *view = &runs->slice->view;
    if (runs->target != CPU) {
        TRY(call_device(f));
        f->now += f->compile_ns;
        f->lone_slices++;
    }
    uint32_t nodes = 0;
    for (uint32_t n = 0; n < view->node_count; n++)
        nodes |= NODE(view->nodes[n].index);
    float values[FAKE_NODES + 1][WIDTH] = {0};
    for (uint32_t k = 0; k < runs->count; k++) {
        for (uint32_t i = 0; i < view->input_count; i++)
            memcpy(values[view->tensors[view->inputs[i]].index],
                   runs->inputs[k * view->input_count + i], sizeof *values);
        for (int n = 0; n < FAKE_NODES; n++)
            if (nodes & NODE(n))
                compute(values[n], runs->target == CPU ? 0 : error_of(f, n, nodes), values[n + 1]);
        for (uint32_t i = 0; i < view->output_count; i++)
            memcpy(runs->outputs[k * view->output_count + i],
                   values[view->tensors[view->outputs[i]].index], sizeof *values);
    }
    return DEPUTY_OK;
}

static size_t memory_bytes(trials *t, int target_number)
{
    (void)t, (void)target_number;
    return 0;
}

static deputy_status save(trials *t, trial *loaded, bundle *into)
{
    (void)loaded, (void)into;
    return call_device((fake *)t);
}

static void release(trials *t, trial *loaded)
{
    ((fake *)t)->loaded_count--;
    free(((fake_trial *)loaded)->plan);
    free(loaded);
}

static graph *make_chain(void)
{
    graph *g = NULL;
    assert_ok(graph_create(DEPUTY_ONNX, FAKE_NODES + 1, FAKE_NODES, 1, 1, &g));
    int32_t *ports = POOL_NEW(&g->pool, int32_t, FAKE_NODES + 1);
    for (int32_t t = 0; t <= FAKE_NODES; t++) {
        ports[t] = t;
        g->tensors[t] = (deputy_tensor){.index = t, .type = DEPUTY_FLOAT32, .shape = {1, {WIDTH}}};
    }
    for (int32_t n = 0; n < FAKE_NODES; n++)
        g->nodes[n] = (deputy_node){.index = n,
                                    .op = n % 2 ? "Tanh" : "Relu",
                                    .input_count = 1,
                                    .output_count = 1,
                                    .inputs = ports + n,
                                    .outputs = ports + n + 1};
    g->outputs[0] = FAKE_NODES;
    assert_ok(graph_finish(g));
    return g;
}

static void fill_table(const fake *f, target_table *table)
{
    static const backend_spec specs[] = {{.name = "cpu"}, {.name = "npu"}};
    *table = (target_table){.backend_count = 2, .count = 2, .noise_floor_mode = 1};
    for (int b = 0; b < 2; b++) {
        table->backends[b].spec = &specs[b];
        table->backends[b].capabilities = (deputy_capabilities){
            .features = DEPUTY_RUNS | DEPUTY_NODE_TIMES,
            .timing = DEPUTY_TIMING_MEASURED,
            .mode_count = 1,
            .modes = {{.precision = DEPUTY_PRECISION_FLOAT32}},
        };
        table->targets[b].backend = b;
        text_format(table->targets[b].name, sizeof table->targets[b].name, "%s", specs[b].name);
    }
    if (f->is_float16)
        table->backends[NPU].capabilities.modes[0].precision = DEPUTY_PRECISION_FLOAT16;
}

static void offer(fake *f, float step)
{
    float values[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        values[i] = 1 + step * (float)i;
    sample_set_offer(&f->samples, &(deputy_buffer){values, sizeof values, {1, {WIDTH}}}, 1);
}

void fake_offer_real_samples(fake *f)
{
    for (int i = 0; i < ENOUGH_SAMPLES; i++)
        offer(f, (float)i + 2);
}

void fake_set_option(fake *f, const char *key, const char *value)
{
    options *resolved = NULL;
    assert_ok(given_set(f->given, key, value, true));
    assert_ok(options_resolve(f->given, NULL, &resolved));
    options_release(f->env.options);
    f->env.options = resolved;
}

int fake_set_up(void **state)
{
    fake *f = *state = calloc(1, sizeof *f);
    assert_non_null(f);
    for (int n = 0; n < FAKE_NODES; n++) {
        f->cpu_ns[n] = 100 * MICROSECOND;
        f->npu_ns[n] = 10 * MICROSECOND;
    }
    f->launch_ns = 20 * MICROSECOND;
    f->slowness = 1;
    f->fusion_length = 2;
    f->region = make_chain();
    f->env = (environment){.threads = 1, .deadline = NEVER};
    assert_non_null(mkdtemp(text_format(f->folder, sizeof f->folder, "/tmp/deputy-fake-XXXXXX")));
    assert_ok(journal_create(false, false, &f->env.journal));
    assert_ok(store_open(f->folder, 1 << 24, NULL, &f->env.store));
    assert_ok(given_create(&f->given));
    fake_set_option(f, "planning", "wait");
    log_set_level(DEPUTY_LOG_OFF);
    sample_set_init(&f->samples);
    offer(f, 1);
    f->request = (tuning_request){
        .memo = &f->memo, .activity = &f->activity, .steering.policy = POLICY_FASTEST};
    return 0;
}

void fake_restart(fake *f)
{
    memo_clear(&f->memo);
    f->request.mode = FIND_PLAN;
}

void fake_clear_cache(fake *f)
{
    fake_restart(f);
    assert_ok(store_clear(f->env.store));
}

int fake_tear_down(void **state)
{
    fake *f = *state;
    memo_clear(&f->memo);
    tuned_plan_destroy(f->tuned);
    store_close(f->env.store);
    scratch_remove(f->folder);
    journal_destroy(f->env.journal);
    options_release(f->env.options);
    given_destroy(f->given);
    sample_set_destroy(&f->samples);
    sample_release(f->long_call);
    graph_release(f->region);
    free(f);
    return 0;
}

uint32_t fake_tune(fake *f)
{
    static const trials_table table = {
        .now = now,
        .await_lull = await_lull,
        .accept = accept,
        .load = load,
        .run = run,
        .run_slice = run_slice,
        .node_times = time_nodes,
        .run_alone = run_alone,
        .memory_bytes = memory_bytes,
        .save = save,
        .release = release,
    };
    tuned_plan_destroy(f->tuned);
    f->tuned = calloc(1, sizeof *f->tuned);
    assert_non_null(f->tuned);
    graph *shaped = NULL;
    assert_ok(graph_extract_range(f->region, 0, FAKE_NODES, &shaped));
    static const void *const no_values[FAKE_NODES + 1];
    shaped->usual_values = f->long_call ? no_values : NULL;
    assert_ok(grouping_create(shaped, &f->tuned->grouping));
    graph_release(shaped);
    fill_table(f, &f->tuned->table);
    f->problem = (tuning_problem){f->env.options,     f->env.journal,   f->region,
                                  f->tuned->grouping, &f->tuned->table, f->samples.samples[0],
                                  &f->samples,        .time_share = 1,  .memory_share = 1};
    f->problem.ends[LONG_END] = f->long_call;
    f->problem.sizes = ALL_SIZES;
    trials_init(&f->base, &table, &f->problem);
    assert_ok(steps_find_plan(&f->env, &f->request, &f->base, f->now, f->tuned));
    trials_finish(&f->base);
    assert_int_equal(f->loaded_count, 0);
    uint32_t on_cpu = 0;
    for (int n = 0; n < FAKE_NODES; n++)
        on_cpu |= f->tuned->plan->target[n] == CPU ? NODE(n) : 0;
    return on_cpu;
}

const char *fake_reason(const fake *f, uint32_t node)
{
    return f->tuned->summary->nodes[node].reason.code;
}
