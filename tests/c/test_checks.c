/* The executor's pure parts: the buffer plan, scans, drift and payoff. */
#include "testing.h"

#include "base/clock.h"
#include "base/random.h"
#include "graph/tensor.h"
#include "run/drift.h"
#include "run/layout.h"
#include "run/paired_times.h"
#include "run/payoff.h"
#include "run/scan.h"

#include <math.h>
#include <string.h>

static void test_live_buffers_never_overlap_and_dead_ones_are_reused(void **state)
{
    (void)state;
    enum { COUNT = 60 };
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed << 32;
        size_t alignment = (size_t)64 << seed % 4;
        live_range t[COUNT];
        size_t sum = 0;
        for (uint32_t i = 0; i < COUNT; i++) {
            t[i] = (live_range){random_next(&random) % 5000, i / 2,
                                i / 2 + (uint32_t)(random_next(&random) % 4), 0};
            sum += t[i].bytes;
        }
        size_t bytes = 0;
        assert_ok(layout_assign(t, COUNT, alignment, &bytes));
        assert_true(bytes < sum / 2);
        for (int a = 0; a < COUNT; a++) {
            size_t end = t[a].offset + t[a].bytes + DEPUTY_BUFFER_PADDING;
            assert_true(t[a].offset % alignment == 0 && end <= bytes);
            for (int b = 0; b < COUNT; b++)
                if (a != b && t[a].first <= t[b].last && t[b].first <= t[a].last &&
                    t[a].offset <= t[b].offset && end > t[b].offset)
                    fail_msg("seed %d: %d and %d overlap", (int)seed, a, b);
        }
    }
}

static void test_marks_show_an_output_that_is_partly_unwritten(void **state)
{
    (void)state;
    for (size_t bytes = 1; bytes < 600; bytes++) {
        char data[601] = {0};
        scan_mark(data, bytes, UINT64_MAX);
        assert_int_equal(data[bytes], 0);
        assert_true(scan_is_marked(data, bytes, UINT64_MAX));
        memset(data, 0, bytes / 2);
        assert_true(bytes < 32 || scan_is_marked(data, bytes, UINT64_MAX));
        memset(data, 0, bytes);
        assert_false(scan_is_marked(data, bytes, UINT64_MAX));
    }
}

/* The slowdown that 100 calls lead to, if the plan and the standby take so many times as long. */
static double slowdown(double plan, double standby, int every, double tolerated)
{
    drift d = {10 * MILLISECOND, 30 * MILLISECOND, .tolerated = tolerated};
    double found = 0;
    for (int64_t call = 0; call < 100; call++) {
        int64_t now = call * 40 * MILLISECOND;
        double standby_ns = drift_wants_standby(&d, now) ? standby * 30 * MILLISECOND : NAN;
        found += drift_observe(&d, (call % every ? 1 : plan) * 10 * MILLISECOND, standby_ns, now);
    }
    return found;
}

static void test_drift_is_told_from_a_busy_machine_and_from_spikes(void **state)
{
    (void)state;
    assert_true(slowdown(4, 1, 1, 0) == 4);
    assert_true(slowdown(4, 2, 1, 0) == 2);
    assert_true(slowdown(4, 4, 1, 0) == 0);
    assert_true(slowdown(50, 1, 3, 0) == 0);
    assert_true(slowdown(2.5, 1, 1, 3) == 0);
    assert_true(slowdown(4, 1, 1, 3) == 4);
}

/* The time of 20,000 calls as a share of the standby's, if `needy` in 8 need the standby too. */
static double time_in_use(payoff *p, int needy)
{
    double time = 0;
    for (int call = 0; call < 20000; call++) {
        who_ran who = payoff_rests(p) ? RAN_STANDBY : call % 8 < needy ? RAN_BOTH : RAN_PLAN;
        time += (who == RAN_STANDBY ? 0 : p->plan_cost) + (who == RAN_PLAN ? 0 : 1);
        payoff_count(p, who);
    }
    return time / 20000;
}

static void test_a_plan_never_loses_much_and_keeps_what_it_gains(void **state)
{
    (void)state;
    for (int percent = 5; percent < 100; percent += 10) {
        for (int needy = 0; needy <= 8; needy++) {
            payoff p = payoff_expecting(percent, 100);
            double if_never_resting = percent / 100.0 + needy / 8.0;
            assert_true(time_in_use(&p, needy) < fmin(if_never_resting + 1e-6, 1.01));
            assert_true(time_in_use(&p, 0) < percent / 100.0 + 0.01);
        }
    }
}

/* Likewise, for a plan that was expected to take half the standby's time, and takes `cost`. */
static double time_when_it_takes(payoff *p, paired_times *pairs, double cost)
{
    double time = 0;
    for (int call = 0; call < 20000; call++) {
        bool compares = pairs->added < 8 || payoff_is_none(p);
        who_ran who = payoff_rests(p) ? RAN_STANDBY : compares ? RAN_BOTH : RAN_PLAN;
        time += (who == RAN_STANDBY ? 0 : cost) + (who == RAN_PLAN ? 0 : 1);
        if (who == RAN_BOTH) {
            paired_times_add(pairs, (time_pair){1, cost, 1});
            payoff_revise(p, paired_times_plan_cost(pairs, 8));
        }
        payoff_count(p, who);
    }
    return time / 20000;
}

static void test_a_plan_that_is_slower_in_use_rests_until_it_gains_again(void **state)
{
    (void)state;
    payoff p = payoff_expecting(50, 100);
    paired_times pairs = {0};
    assert_true(time_when_it_takes(&p, &pairs, 1.2) < 1.01);
    assert_true(time_when_it_takes(&p, &pairs, 0.5) < 0.6);
}

static int calls_until_it_rests(who_ran who)
{
    payoff p = payoff_expecting(70, 100);
    int calls = 0;
    for (; !payoff_rests(&p); calls++)
        payoff_count(&p, who);
    return calls;
}

static void test_a_probation_is_borne_but_answers_that_are_thrown_away_are_not(void **state)
{
    (void)state;
    assert_in_range(calls_until_it_rests(RAN_BOTH), 64, 100);
    assert_in_range(calls_until_it_rests(RAN_IN_VAIN), 4, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_live_buffers_never_overlap_and_dead_ones_are_reused),
        cmocka_unit_test(test_marks_show_an_output_that_is_partly_unwritten),
        cmocka_unit_test(test_drift_is_told_from_a_busy_machine_and_from_spikes),
        cmocka_unit_test(test_a_plan_never_loses_much_and_keeps_what_it_gains),
        cmocka_unit_test(test_a_plan_that_is_slower_in_use_rests_until_it_gains_again),
        cmocka_unit_test(test_a_probation_is_borne_but_answers_that_are_thrown_away_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
