/* The whole search, against a fake machine: no engine runs, and no test sleeps. */
#include "fake_trials.h"

#include "base/bisect.h"

#include <string.h>

#define ALL NODES(0, FAKE_NODES)
#define GROSS 0.5
#define BUDGET 0.0005 /* For float32. */

static void assert_near(double value, double wanted, double share)
{
    if (!(fabs(value / wanted - 1) <= share))
        fail_msg("%g is not within %g%% of %g", value, 100 * share, wanted);
}

static int64_t blame_trials(const fake *f)
{
    return journal_counter(f->env.journal, COUNTER_BLAME_TRIALS);
}

/* ---- Support ---- */

static void a_sound_device_gets_everything_and_the_next_start_runs_nothing(void **state)
{
    fake *f = *state;
    assert_int_equal(fake_tune(f), 0);
    assert_int_equal(f->queries, 1);
    assert_int_equal(blame_trials(f), 0);
    assert_false(f->tuned->provisional || f->tuned->marginal || f->tuned->steered);
    uint32_t calls = f->calls;
    fake_restart(f);
    assert_int_equal(fake_tune(f), 0);
    assert_string_equal(f->tuned->origin, "cache");
    assert_int_equal(f->calls, calls);
}

static void only_refused_nodes_and_those_that_break_the_query_stay_on_cpu(void **state)
{
    fake *f = *state;
    f->unsupported = NODE(5);
    f->breaks_query = NODE(20);
    assert_int_equal(fake_tune(f), NODE(5) | NODE(20));
    assert_string_equal(fake_reason(f, 5), "unsupported");
    assert_string_equal(fake_reason(f, 20), "compile_failed");
    assert_int_equal(f->tuned->summary->advice_count, 2);
}

static void a_backend_that_answers_no_query_is_soon_left_alone(void **state)
{
    fake *f = *state;
    f->breaks_query = ALL;
    assert_int_equal(fake_tune(f), ALL);
    assert_true(f->queries < FAKE_NODES / 2);
    assert_string_equal(fake_reason(f, FAKE_NODES - 1), "compile_failed");
}

/* ---- Ranges of shapes ---- */

/* Gives the size of the usual call. The long one is four times as large. */
static double add_long_call(fake *f, double npu_factor)
{
    size_t usual = f->samples.samples[0]->buffers[0].bytes;
    f->long_call = sample_create(&(deputy_buffer){NULL, 4 * usual, {1, {(int64_t)usual}}}, 1);
    f->long_npu_factor = npu_factor;
    return (double)usual;
}

static void a_plan_that_wins_throughout_holds_well_beyond_the_calls_raced(void **state)
{
    fake *f = *state;
    double usual = add_long_call(f, 2);
    assert_int_equal(fake_tune(f), 0);
    assert_true(size_span_has(f->tuned->sizes.chosen, 30 * usual));
    assert_false(size_span_has(f->tuned->sizes.chosen, 40 * usual));
    assert_true(size_span_has(f->tuned->sizes.allowed, 1e9));
}

static void a_plan_that_loses_on_long_calls_ends_between_them_and_the_usual(void **state)
{
    fake *f = *state;
    double usual = add_long_call(f, 20);
    for (int start = 0; start < 2; start++, fake_restart(f)) {
        assert_int_equal(fake_tune(f), 0);
        assert_string_equal(f->tuned->origin, start ? "cache" : "tuned");
        assert_true(size_span_has(f->tuned->sizes.allowed, 1.9 * usual));
        assert_false(size_span_has(f->tuned->sizes.allowed, 2.1 * usual));
    }
}

static void an_end_that_does_not_fit_the_plan_is_nobodys_fault(void **state)
{
    fake *f = *state;
    add_long_call(f, 1);
    f->breaks_on_long_call = true;
    assert_int_equal(fake_tune(f), 0);
    assert_int_equal(blame_trials(f), 0);
}

/* ---- Pricing, the race and the search ---- */

static void a_slices_time_is_shared_out_by_the_engines_profile(void **state)
{
    fake *f = *state;
    f->npu_ns[7] = 90 * MICROSECOND;
    fake_tune(f);
    const plan_summary *s = f->tuned->summary;
    assert_near(s->region.cpu_latency_ms, 3.2, 0.01);
    assert_near(s->region.latency_ms, 0.42, 0.01);
    assert_near(s->nodes[7].latency_ms, 0.09, 0.2);
    assert_near(s->nodes[8].latency_ms, 0.01, 0.2);
    assert_near(s->nodes[8].targets[CPU].latency_ms, 0.1, 0.1);
}

static void each_part_goes_where_it_is_fastest(void **state)
{
    fake *f = *state;
    for (int n = 20; n < FAKE_NODES; n++)
        f->npu_ns[n] = 300 * MICROSECOND;
    assert_int_equal(fake_tune(f), NODES(20, FAKE_NODES));
    assert_near(f->tuned->summary->region.latency_ms, 1.42, 0.01);
}

static void a_gain_that_a_cut_would_eat_is_not_taken(void **state)
{
    fake *f = *state;
    f->launch_ns = 400 * MICROSECOND;
    f->npu_ns[16] = 200 * MICROSECOND;
    assert_int_equal(fake_tune(f), 0);
    assert_string_equal(fake_reason(f, 16), "hand_over");
}

static void a_device_must_clearly_beat_cpu(void **state)
{
    fake *f = *state;
    for (int n = 0; n < FAKE_NODES; n++)
        f->npu_ns[n] = 90 * MICROSECOND;
    assert_int_equal(fake_tune(f), 0);
    fake_clear_cache(f);
    for (int n = 0; n < FAKE_NODES; n++)
        f->npu_ns[n] = 98 * MICROSECOND;
    assert_int_equal(fake_tune(f), ALL);
}

static void a_plan_must_make_the_whole_call_faster(void **state)
{
    fake *f = *state;
    for (int n = 0; n < FAKE_NODES; n++)
        f->npu_ns[n] = 70 * MICROSECOND;
    f->request.gain_share = 0.2;
    assert_int_equal(fake_tune(f), 0);
    fake_clear_cache(f);
    f->request.gain_share = 0.15;
    assert_int_equal(fake_tune(f), ALL);
    f->request.steering.policy = POLICY_COVERAGE;
    assert_int_equal(fake_tune(f), 0);
}

static void a_plan_must_make_up_for_what_stepping_aside_would_save(void **state)
{
    fake *f = *state;
    for (int n = 0; n < FAKE_NODES; n++)
        f->npu_ns[n] = 80 * MICROSECOND;
    f->request.staying_ns = FAKE_NODES * 10 * MICROSECOND;
    assert_int_equal(fake_tune(f), 0);
    fake_clear_cache(f);
    f->request.staying_ns = FAKE_NODES * 20 * MICROSECOND;
    assert_int_equal(fake_tune(f), ALL);
}

static void a_candidate_is_named_for_what_it_holds(void **state)
{
    fake *f = *state;
    fake_tune(f);
    assert_string_equal(f->tuned->summary->region.candidates[1].name, "all on npu");
    fake_clear_cache(f);
    f->unsupported = NODES(3, FAKE_NODES);
    fake_tune(f);
    assert_string_equal(f->tuned->summary->region.candidates[1].name, "3 of 32 nodes on npu");
}

static void a_machine_that_slows_down_does_not_change_the_ratio(void **state)
{
    fake *f = *state;
    f->drift = 0.004;
    assert_int_equal(fake_tune(f), 0);
    assert_true(f->slowness > 1.5);
    const region_summary *r = &f->tuned->summary->region;
    assert_near(r->cpu_latency_ms / r->latency_ms, 3.2 / 0.34, 0.05);
}

static void a_plan_that_was_timed_beside_calls_is_provisional(void **state)
{
    fake *f = *state;
    f->application_is_busy = true;
    fake_tune(f);
    assert_true(f->tuned->provisional);
    f->application_is_busy = false;
    f->request.mode = PLAN_AGAIN;
    fake_tune(f);
    assert_false(f->tuned->provisional);
}

/* The NPU is twice as fast as cpu, and half as fast while the application is in a call. */
static void make_slow_and_busy(fake *f)
{
    for (int n = 0; n < FAKE_NODES; n++) {
        f->cpu_ns[n] = 4 * MILLISECOND;
        f->npu_ns[n] = 2 * MILLISECOND;
    }
    f->application_is_busy = true;
    f->npu_delay_by_calls = 3;
}

static void a_slow_model_is_timed_in_the_applications_lulls(void **state)
{
    fake *f = *state;
    make_slow_and_busy(f);
    f->application_has_lulls = true;
    assert_int_equal(fake_tune(f), 0);
    assert_false(f->tuned->provisional);
}

static void a_price_from_a_busy_machine_keeps_no_target_from_later_races(void **state)
{
    fake *f = *state;
    make_slow_and_busy(f);
    assert_int_equal(fake_tune(f), NODES(0, FAKE_NODES));
    assert_true(f->tuned->provisional);
    assert_in_range(f->lull_waits, 1, 6);
    f->application_is_busy = false;
    f->request.mode = PLAN_AGAIN;
    assert_int_equal(fake_tune(f), 0);
}

static void a_steered_plan_is_not_stored(void **state)
{
    fake *f = *state;
    f->request.steering.backends[NPU].relief = 0.5;
    assert_int_equal(fake_tune(f), NODES(16, FAKE_NODES));
    assert_string_equal(fake_reason(f, 20), "governor");
    f->request.steering.backends[NPU].relief = 0;
    assert_int_equal(fake_tune(f), 0);
}

/* ---- Blame ---- */

static void exactly_the_culprits_are_found_in_few_trials(void **state)
{
    fake *f = *state;
    static const char *const codes[] = {"inaccurate", "compile_failed", "run_failed"};
    for (uint64_t seed = 0; seed < 60; seed++) {
        uint64_t random = seed << 32;
        uint32_t culprits = 0;
        for (uint64_t i = 0; i <= seed % 4 && i < 3; i++)
            culprits |= NODE(random_next(&random) % FAKE_NODES);
        for (int n = 0; n < FAKE_NODES; n++)
            f->error[n] = seed % 3 == 0 && culprits & NODE(n) ? GROSS : 0;
        f->breaks_compile = seed % 3 == 1 ? culprits : 0;
        f->breaks_run = seed % 3 == 2 ? culprits : 0;
        f->request.steering.policy = POLICY_COVERAGE;
        fake_clear_cache(f);
        int64_t before = blame_trials(f);
        uint32_t found = fake_tune(f);
        int64_t spent = blame_trials(f) - before;
        if (found != culprits || spent > 2 * __builtin_popcount(culprits) * 5 + 4)
            fail_msg("seed %d: found %x for %x, in %d trials", (int)seed, found, culprits,
                     (int)spent);
        assert_string_equal(fake_reason(f, (uint32_t)__builtin_ctz(culprits)), codes[seed % 3]);
    }
}

static void wrong_nodes_cost_a_few_slices_however_many_they_are(void **state)
{
    fake *f = *state;
    f->request.steering.policy = POLICY_COVERAGE;
    for (int n = 1; n < FAKE_NODES; n += 2)
        f->error[n] = GROSS;
    assert_int_equal(fake_tune(f), 0xAAAAAAAA);
    assert_int_equal(blame_trials(f), 0);
    assert_in_range(f->lone_slices, 2, 5);
    assert_false(f->tuned->marginal);
}

static void an_op_that_crashes_costs_about_one_trial_for_each_of_its_nodes(void **state)
{
    fake *f = *state;
    f->request.steering.policy = POLICY_COVERAGE;
    f->breaks_run = 0x55555555;
    assert_int_equal(fake_tune(f), 0x55555555);
    assert_true(blame_trials(f) < FAKE_NODES);
}

static void defects_that_nearly_cancel_are_still_found(void **state)
{
    fake *f = *state;
    f->error[4] = 0.25;
    f->error[11] = (1 + BUDGET / 2) / 1.25 - 1;
    assert_int_equal(fake_tune(f), NODE(4) | NODE(11));
}

static void max_error_says_what_a_node_may_be_off_by(void **state)
{
    fake *f = *state;
    f->error[4] = 0.02;
    f->error[20] = 0.2;
    fake_set_option(f, "max_error", "0.05");
    assert_int_equal(fake_tune(f), NODE(20));
}

/* Any two of the three losses fit the budget. */
static void the_budget_is_spent_where_it_buys_most_speed(void **state)
{
    fake *f = *state;
    static const int lossy[] = {6, 15, 24};
    for (size_t cheapest = 0; cheapest < COUNT_OF(lossy); cheapest++) {
        for (size_t i = 0; i < COUNT_OF(lossy); i++) {
            f->error[lossy[i]] = 0.4 * BUDGET;
            f->cpu_ns[lossy[i]] = (i == cheapest ? 100 : 900) * MICROSECOND;
        }
        fake_clear_cache(f);
        assert_int_equal(fake_tune(f), NODE(lossy[cheapest]));
        assert_string_equal(fake_reason(f, (uint32_t)lossy[cheapest]), "inaccurate");
    }
    assert_int_equal(blame_trials(f), 0);
}

static void many_small_losses_cost_no_more_nodes_than_they_must(void **state)
{
    fake *f = *state;
    for (int n = 0; n < FAKE_NODES; n++)
        f->error[n] = BUDGET / 16.5;
    assert_in_range(__builtin_popcount(fake_tune(f)), 16, 17);
    assert_true(blame_trials(f) < FAKE_NODES / 2);
}

static void a_plan_that_is_trimmed_for_speed_fits_on_every_sample(void **state)
{
    fake *f = *state;
    f->is_float16 = true;
    f->hard_input_extra = 0.5;
    for (int n = 0; n < FAKE_NODES; n++)
        f->error[n] = tolerance_base(ARITHMETIC_NARROW) / 16;
    fake_offer_real_samples(f);
    assert_in_range(FAKE_NODES - __builtin_popcount(fake_tune(f)), 5, 10);
}

static void a_fault_that_only_a_cut_brings_out_costs_no_node(void **state)
{
    fake *f = *state;
    for (int n = 12; n < 16; n++)
        f->npu_ns[n] = 140 * MICROSECOND;
    assert_int_equal(fake_tune(f), NODES(12, 16));
    fake_clear_cache(f);
    for (int n = 0; n < FAKE_NODES; n++)
        f->cut_error[n] = GROSS;
    assert_int_equal(fake_tune(f), 0);
    assert_int_equal(blame_trials(f), 0);
}

static void a_size_limit_cuts_the_slices_and_spares_the_rest(void **state)
{
    fake *f = *state;
    f->most_nodes = 20;
    assert_int_equal(fake_tune(f), NODE(20));
}

static void a_wrong_fusion_is_cut_in_two(void **state)
{
    fake *f = *state;
    f->fusion_error[16] = GROSS;
    f->fusion_error[25] = 0.01;
    assert_int_equal(fake_tune(f), NODE(16) | NODE(25));
    assert_int_equal(blame_trials(f), 0);
    assert_string_equal(fake_reason(f, 16), "inaccurate");
}

static void a_long_wrong_fusion_among_losses_costs_only_its_own_node(void **state)
{
    fake *f = *state;
    for (int n = 0; n < FAKE_NODES; n++)
        f->error[n] = BUDGET / 100;
    f->fusion_length = 4;
    f->fusion_error[16] = 2 * BUDGET;
    f->fusion_error[25] = GROSS;
    assert_int_equal(fake_tune(f), NODE(16) | NODE(25));
    assert_non_null(strstr(f->tuned->summary->nodes[16].reason.text, "from 13 (Tanh)"));
}

static void a_narrow_miss_on_synthetic_inputs_is_judged_again_on_real_ones(void **state)
{
    fake *f = *state;
    f->error[9] = 1.5 * BUDGET;
    assert_int_equal(fake_tune(f), NODE(9));
    assert_true(f->tuned->marginal);
    f->error[9] = 0.1 * BUDGET;
    fake_offer_real_samples(f);
    f->request.mode = PLAN_AGAIN;
    assert_int_equal(fake_tune(f), 0);
    assert_false(f->tuned->marginal);
}

static void a_device_that_fails_now_and_then_is_left_out_and_no_node_is_blamed(void **state)
{
    fake *f = *state;
    f->flaky_every = 50;
    assert_int_equal(fake_tune(f), ALL);
    assert_int_equal(f->tuned->to_retry, 1 << NPU);
    f->flaky_every = 0;
    fake_restart(f);
    assert_int_equal(fake_tune(f), 0);
}

static void a_device_that_has_served_and_now_fails_everything_is_only_left_out(void **state)
{
    fake *f = *state;
    fake_tune(f);
    f->breaks_run = ALL;
    f->request.mode = PLAN_AGAIN;
    assert_int_equal(fake_tune(f), ALL);
    assert_int_equal(f->tuned->to_retry, 1 << NPU);
    f->breaks_run = 0;
    fake_restart(f);
    assert_int_equal(fake_tune(f), 0);
}

/* ---- What must not be remembered ---- */

static void nodes_that_there_was_no_time_to_try_are_tried_by_a_later_start(void **state)
{
    fake *f = *state;
    f->fusion_length = 3;
    f->fusion_error[9] = GROSS;
    f->compile_ns = 2 * SECOND;
    uint32_t on_cpu = fake_tune(f);
    assert_true(on_cpu & NODE(9) && on_cpu & NODE(10) && f->tuned->hurried);
    assert_string_equal(fake_reason(f, 10), "untuned");

    /* A start that does not wait serves the stored plan, and has it judged again. */
    fake_restart(f);
    fake_set_option(f, "planning", "background");
    assert_int_equal(fake_tune(f), on_cpu);
    assert_true(f->tuned->marginal);

    fake_restart(f);
    fake_set_option(f, "planning", "wait");
    f->compile_ns = 0;
    assert_int_equal(fake_tune(f), NODE(9));
    assert_false(f->tuned->hurried);
}

static void amplified_rounding_is_settled_though_there_is_no_time_to_seek_a_culprit(void **state)
{
    fake *f = *state;
    f->is_float16 = true;
    for (int n = 0; n < FAKE_NODES; n++)
        f->error[n] = 0.001;
    f->compile_ns = 20 * SECOND;
    uint32_t on_cpu = fake_tune(f);
    assert_true(on_cpu && on_cpu != NODES(0, FAKE_NODES));
    assert_false(f->tuned->hurried);
}

static void a_defect_gets_its_verdict_however_slowly_the_device_compiles(void **state)
{
    fake *f = *state;
    f->error[9] = GROSS;
    f->compile_ns = 60 * SECOND;
    assert_int_equal(fake_tune(f), NODE(9));
    assert_false(f->tuned->hurried);
}

static void running_out_of_time_leaves_cpu_and_the_next_start_resumes(void **state)
{
    fake *f = *state;
    fake_set_option(f, "tune_seconds", "1");
    f->compile_ns = 2 * SECOND;
    assert_int_equal(fake_tune(f), ALL);
    assert_true(f->tuned->unfinished);
    fake_restart(f);
    f->compile_ns = 0;
    assert_int_equal(fake_tune(f), 0);
    assert_int_equal(f->queries, 1);
}

/* The shortage begins at each of the device's calls in turn, so it meets every step. */
static void sweep_shortages(fake *f, bool lasts)
{
    static const deputy_status kinds[] = {DEPUTY_NO_MEMORY, DEPUTY_KILLED, DEPUTY_UNAVAILABLE,
                                          DEPUTY_BUSY};
    const uint32_t right = NODE(2) | NODE(9) | NODE(21);
    f->unsupported = NODE(2);
    f->error[9] = GROSS;
    f->breaks_compile = NODE(21);
    for (int n = 0; n < FAKE_NODES; n++) { /* A slow model is run few times. */
        f->cpu_ns[n] *= 100;
        f->npu_ns[n] *= 100;
    }
    fake_set_option(f, "layer_errors", "on");
    assert_int_equal(fake_tune(f), right);
    for (uint32_t calls = f->calls, first = 1; first <= calls; first++) {
        fake_clear_cache(f);
        f->calls = 0;
        f->shortage = kinds[first % COUNT_OF(kinds)];
        f->short_from = first;
        f->short_to = lasts ? UINT32_MAX : first;
        uint32_t during = fake_tune(f);
        bool is_left_out = lasts && during == ALL && f->tuned->to_retry == 1 << NPU;
        f->short_to = 0;
        fake_restart(f);
        uint32_t after = fake_tune(f);
        if ((during != right && !is_left_out) || after != right)
            fail_msg("from call %u: %x on cpu, and %x at the next start", first, during, after);
    }
}

static void a_shortage_that_passes_at_once_changes_nothing(void **state)
{
    sweep_shortages(*state, false);
}

static void a_lasting_shortage_at_any_step_is_not_remembered(void **state)
{
    sweep_shortages(*state, true);
}

/* ---- Bisection ---- */

typedef struct items {
    uint32_t bad, pair, found;
} items;

static deputy_status test_items(void *user, uint32_t first, uint32_t count, bool *out_passed)
{
    const items *it = user;
    uint32_t range = NODES(first, first + count);
    *out_passed = !(range & it->bad) && (!it->pair || (range & it->pair) != it->pair);
    return DEPUTY_OK;
}

static void note_found(void *user, uint32_t first, uint32_t count, bool *stop)
{
    ((items *)user)->found |= NODES(first, first + count);
    *stop = false;
}

static void bisection_finds_each_bad_item(void **state)
{
    (void)state;
    for (uint64_t seed = 0, random = 0; seed < 500; seed++) {
        uint32_t count = 1 + (uint32_t)(random_next(&random) % 32);
        uint32_t some = (uint32_t)random_next(&random);
        items it = {.bad = some & (uint32_t)random_next(&random) & NODES(0, count)};
        assert_ok(bisect_ranges(&(bisection){count, test_items, note_found, &it}));
        assert_int_equal(it.found, it.bad);
    }
    items together = {.pair = NODE(1) | NODE(2)};
    assert_ok(bisect_ranges(&(bisection){16, test_items, note_found, &together}));
    assert_int_equal(together.found, NODES(0, 4));
}

#define ON_FAKE(test) cmocka_unit_test_setup_teardown(test, fake_set_up, fake_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_FAKE(a_sound_device_gets_everything_and_the_next_start_runs_nothing),
        ON_FAKE(only_refused_nodes_and_those_that_break_the_query_stay_on_cpu),
        ON_FAKE(a_backend_that_answers_no_query_is_soon_left_alone),
        ON_FAKE(a_plan_that_wins_throughout_holds_well_beyond_the_calls_raced),
        ON_FAKE(a_plan_that_loses_on_long_calls_ends_between_them_and_the_usual),
        ON_FAKE(an_end_that_does_not_fit_the_plan_is_nobodys_fault),
        ON_FAKE(a_slices_time_is_shared_out_by_the_engines_profile),
        ON_FAKE(each_part_goes_where_it_is_fastest),
        ON_FAKE(a_gain_that_a_cut_would_eat_is_not_taken),
        ON_FAKE(a_device_must_clearly_beat_cpu),
        ON_FAKE(a_plan_must_make_the_whole_call_faster),
        ON_FAKE(a_plan_must_make_up_for_what_stepping_aside_would_save),
        ON_FAKE(a_candidate_is_named_for_what_it_holds),
        ON_FAKE(a_machine_that_slows_down_does_not_change_the_ratio),
        ON_FAKE(a_plan_that_was_timed_beside_calls_is_provisional),
        ON_FAKE(a_slow_model_is_timed_in_the_applications_lulls),
        ON_FAKE(a_price_from_a_busy_machine_keeps_no_target_from_later_races),
        ON_FAKE(a_steered_plan_is_not_stored),
        ON_FAKE(exactly_the_culprits_are_found_in_few_trials),
        ON_FAKE(wrong_nodes_cost_a_few_slices_however_many_they_are),
        ON_FAKE(an_op_that_crashes_costs_about_one_trial_for_each_of_its_nodes),
        ON_FAKE(defects_that_nearly_cancel_are_still_found),
        ON_FAKE(max_error_says_what_a_node_may_be_off_by),
        ON_FAKE(the_budget_is_spent_where_it_buys_most_speed),
        ON_FAKE(many_small_losses_cost_no_more_nodes_than_they_must),
        ON_FAKE(a_plan_that_is_trimmed_for_speed_fits_on_every_sample),
        ON_FAKE(a_fault_that_only_a_cut_brings_out_costs_no_node),
        ON_FAKE(a_size_limit_cuts_the_slices_and_spares_the_rest),
        ON_FAKE(a_wrong_fusion_is_cut_in_two),
        ON_FAKE(a_long_wrong_fusion_among_losses_costs_only_its_own_node),
        ON_FAKE(a_narrow_miss_on_synthetic_inputs_is_judged_again_on_real_ones),
        ON_FAKE(a_device_that_fails_now_and_then_is_left_out_and_no_node_is_blamed),
        ON_FAKE(a_device_that_has_served_and_now_fails_everything_is_only_left_out),
        ON_FAKE(nodes_that_there_was_no_time_to_try_are_tried_by_a_later_start),
        ON_FAKE(amplified_rounding_is_settled_though_there_is_no_time_to_seek_a_culprit),
        ON_FAKE(a_defect_gets_its_verdict_however_slowly_the_device_compiles),
        ON_FAKE(running_out_of_time_leaves_cpu_and_the_next_start_resumes),
        ON_FAKE(a_shortage_that_passes_at_once_changes_nothing),
        ON_FAKE(a_lasting_shortage_at_any_step_is_not_remembered),
        cmocka_unit_test(bisection_finds_each_bad_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
