/* The pure state machines of src/policy. The time is an argument, so nothing here sleeps. */
#include "testing.h"

#include "policy/allowance.h"
#include "policy/aside.h"
#include "policy/governor.h"
#include "policy/health.h"
#include "policy/ladder.h"
#include "policy/rollout.h"
#include "policy/sightings.h"
#include "policy/slot.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void do_job(slot *s, slot_event result)
{
    slot_step(s, SLOT_JOB_BEGAN, 0);
    slot_step(s, result, 0);
    slot_step(s, SLOT_JOB_ENDED, 0);
}

static slot serving_slot(void)
{
    slot s = slot_new(false);
    slot_step(&s, SLOT_SAMPLED, 0);
    do_job(&s, SLOT_LOADED_PROVEN);
    return s;
}

static void test_a_plan_is_tuned_proved_and_stored(void **state)
{
    (void)state;
    slot s = slot_new(true);
    assert_true(slot_wants_sample(&s, 0));
    assert_int_equal(slot_step(&s, SLOT_SAMPLED, 0), SLOT_WAKE_TUNER);
    assert_int_equal(slot_step(&s, SLOT_SAMPLED, 0), 0);
    assert_true(slot_is_tuning(&s) && s.holds_calls && !slot_plan_answers(&s));
    do_job(&s, SLOT_LOADED_UNPROVEN);
    assert_true(s.state == SLOT_PROBATION && !s.holds_calls && !slot_has_job(&s));
    assert_int_equal(slot_step(&s, SLOT_PASSED, 0), SLOT_WAKE_TUNER | SLOT_DROP_SAMPLES);
    assert_true(s.state == SLOT_SERVING && s.next == JOB_STORE && !slot_is_tuning(&s));
}

static void test_a_result_from_before_a_fault_does_not_serve(void **state)
{
    (void)state;
    slot s = serving_slot();
    slot_step(&s, SLOT_REPLAN, 0);
    slot_step(&s, SLOT_JOB_BEGAN, 0);
    assert_true(slot_plan_answers(&s));
    slot_step(&s, SLOT_FAULTED, 0);
    slot_step(&s, SLOT_LOADED_PROVEN, 0);
    slot_step(&s, SLOT_JOB_ENDED, 0);
    assert_true(s.state == SLOT_SUSPENDED && s.is_distrusted);
    do_job(&s, SLOT_LOADED_UNPROVEN);
    slot_step(&s, SLOT_STOPGAP_PASSED, 0);
    assert_true(s.state == SLOT_SERVING && s.is_distrusted && !slot_has_job(&s));
}

static void test_an_old_plans_probation_does_not_vouch_for_the_new_one(void **state)
{
    (void)state;
    slot s = serving_slot();
    slot_step(&s, SLOT_DOUBTED, 0);
    slot_step(&s, SLOT_REPLAN, 0);
    slot_step(&s, SLOT_JOB_BEGAN, 0);
    slot_step(&s, SLOT_PASSED, 0);
    slot_step(&s, SLOT_LOADED_UNPROVEN, 0);
    assert_true(s.state == SLOT_PROBATION && s.next == JOB_NONE);
}

static void test_a_failed_job_is_retried_after_longer_and_longer_pauses(void **state)
{
    (void)state;
    slot s = slot_new(false);
    int64_t now = 0;
    for (int64_t pause = 2 * SECOND; pause <= 16 * SECOND; now += pause, pause *= 2) {
        assert_int_equal(slot_step(&s, SLOT_SAMPLED, now), SLOT_WAKE_TUNER);
        do_job(&s, SLOT_NO_PLAN);
        assert_false(slot_wants_sample(&s, NEVER - 1));
        slot_step(&s, SLOT_RETRY_LATER, now);
        assert_true(s.state == SLOT_FAILED && !slot_wants_sample(&s, now + pause - 1));
    }
}

static void test_reviews_work_once_and_eviction_waits_for_jobs(void **state)
{
    (void)state;
    slot s = serving_slot();
    assert_int_equal(slot_step(&s, SLOT_REVIEW_SPEED, 0), SLOT_WAKE_TUNER);
    assert_true(slot_ignores(&s, SLOT_EVICT) && slot_ignores(&s, SLOT_REVIEW_ACCURACY));
    do_job(&s, SLOT_LOADED_PROVEN);
    assert_true(slot_ignores(&s, SLOT_REVIEW_SPEED) && !slot_ignores(&s, SLOT_REVIEW_ACCURACY));
    slot_step(&s, SLOT_EVICT, 0);
    assert_false(slot_plan_answers(&s));
    assert_int_equal(slot_step(&s, SLOT_CALLED, 0), SLOT_WAKE_TUNER);
    assert_int_equal(s.next, JOB_RELOAD);
}

/* The tuner's next event, in the order that slot.h states. */
static slot_event tuner_event(const slot *s, bool *has_result, uint64_t *random)
{
    if (s->running == JOB_NONE) {
        *has_result = s->next == JOB_STORE;
        return s->next ? SLOT_JOB_BEGAN : SLOT_CALLED;
    }
    if (*has_result)
        return SLOT_JOB_ENDED;
    *has_result = true;
    return SLOT_LOADED_PROVEN + (slot_event)(random_next(random) % 4);
}

static void test_no_order_of_events_strands_a_slot_or_revives_a_faulty_plan(void **state)
{
    (void)state;
    unsigned visited = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed << 32;
        slot s = slot_new(seed % 2);
        bool has_result = false, is_suspect = false, job_is_suspect = false;
        for (int64_t now = 0; now < 200 * SECOND; now += SECOND) {
            slot_event e = (slot_event)(random_next(&random) % SLOT_EVENT_COUNT);
            if ((e >= SLOT_JOB_BEGAN && e <= SLOT_JOB_ENDED) || (e == SLOT_CLOSE && seed % 8))
                e = tuner_event(&s, &has_result, &random);
            if ((e == SLOT_FAULTED || e == SLOT_UNFIT) && !slot_ignores(&s, e))
                is_suspect = job_is_suspect = true;
            job_is_suspect &= e != SLOT_JOB_BEGAN;
            is_suspect &= job_is_suspect || (e != SLOT_LOADED_PROVEN && e != SLOT_LOADED_UNPROVEN);
            job_kind waiting = s.next;
            unsigned actions = slot_step(&s, e, now);
            visited |= 1U << s.state;
            if (!slot_is_valid(&s) || (is_suspect && slot_plan_answers(&s)) ||
                (s.next > waiting && !(actions & SLOT_WAKE_TUNER)))
                fail_msg("seed %d: event %d leads to state %d", (int)seed, e, s.state);
        }
        for (int steps = 0; slot_has_job(&s); steps++) {
            assert_true(steps < 6);
            slot_step(&s, tuner_event(&s, &has_result, &random), 0);
        }
        assert_true(!slot_is_tuning(&s) && s.state != SLOT_SUSPENDED);
    }
    assert_int_equal(visited, (1U << SLOT_STATE_END) - 2);
}

static void test_each_fault_gets_a_stronger_remedy(void **state)
{
    (void)state;
    const ladder_means all = {true, true};
    const struct {
        fault_kind kind;
        ladder_means means;
        remedy expected[5];
    } cases[] = {
        {FAULT_FAILED, all, {REMEDY_RELOAD, REMEDY_REPLAY, REMEDY_AVOID, REMEDY_DROP, REMEDY_DROP}},
        {FAULT_WRONG, all, {REMEDY_REPLAY, REMEDY_AVOID, REMEDY_DROP}},
        {FAULT_DOUBTFUL, all, {REMEDY_RECHECK, REMEDY_RECHECK, REMEDY_REPLAY, REMEDY_AVOID}},
        {FAULT_FAILED, {true, false}, {REMEDY_RELOAD, REMEDY_REPLAY, REMEDY_DROP}},
        {FAULT_FAILED, {false, true}, {REMEDY_RELOAD, REMEDY_DROP, REMEDY_DROP}},
        {FAULT_DOUBTFUL, {false, true}, {REMEDY_DROP}},
    };
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        ladder l = {0};
        for (size_t i = 0; i < 5 && cases[c].expected[i]; i++)
            assert_int_equal(ladder_climb(&l, cases[c].kind, cases[c].means), cases[c].expected[i]);
    }
}

static remedy remedy_after_good_calls(fault_kind kind, int calls, bool checked)
{
    ladder l = {0};
    const ladder_means all = {true, true};
    ladder_climb(&l, kind, all);
    ladder_climb(&l, kind, all);
    while (calls--)
        ladder_credit(&l, checked);
    return ladder_climb(&l, kind, all);
}

static void test_what_good_service_forgives(void **state)
{
    (void)state;
    assert_int_equal(remedy_after_good_calls(FAULT_FAILED, 99, false), REMEDY_AVOID);
    assert_int_equal(remedy_after_good_calls(FAULT_FAILED, 100, false), REMEDY_RELOAD);
    assert_int_equal(remedy_after_good_calls(FAULT_DOUBTFUL, 1000, false), REMEDY_REPLAY);
    assert_int_equal(remedy_after_good_calls(FAULT_DOUBTFUL, 100, true), REMEDY_RECHECK);
    assert_int_equal(remedy_after_good_calls(FAULT_WRONG, 1000, true), REMEDY_DROP);
}

static int64_t pause_after_good_calls(bool was_wrong, int calls, bool checked)
{
    health h = {0};
    for (int drops = 0; drops < 30; drops++) {
        int64_t pause = health_drop(&h, was_wrong, 0);
        assert_true(pause == 2 * SECOND << (drops < 9 ? drops : 9));
        assert_true(!health_resume(&h, pause - 1) && health_resume(&h, pause));
    }
    while (calls--)
        health_credit(&h, checked);
    return health_drop(&h, false, 0) / SECOND;
}

static void test_pauses_double_and_good_service_halves_them(void **state)
{
    (void)state;
    assert_int_equal(pause_after_good_calls(false, 99, false), 1024);
    assert_int_equal(pause_after_good_calls(false, 100, false), 512);
    assert_int_equal(pause_after_good_calls(false, 5000, false), 2);
    assert_int_equal(pause_after_good_calls(true, 5000, false), 1024);
    assert_int_equal(pause_after_good_calls(true, 5000, true), 2);
}

static void test_slowdowns_multiply_until_the_pause_ends(void **state)
{
    (void)state;
    health h = {0};
    assert_true(health_due(&h) == NEVER);
    health_slow_down(&h, 2, 0);
    health_slow_down(&h, 3, SECOND);
    assert_true(h.state == HEALTH_SLOWED && h.slowdown == 6 && health_due(&h) == 5 * SECOND);
    health_drop(&h, false, SECOND);
    health_slow_down(&h, 2, SECOND);
    assert_int_equal(h.state, HEALTH_DROPPED);
    assert_true(health_resume(&h, health_due(&h)) && h.state == HEALTH_GOOD && h.slowdown == 0);
}

static void test_heat_moves_work_in_steps_and_does_not_flap(void **state)
{
    (void)state;
    const struct {
        int ms;
        double celsius;
        heat_state expected;
    } readings[] = {
        {0, 70, HEAT_COOL},      {1, 71, HEAT_WARM},      {1200, 90, HEAT_WARM},
        {1201, 90, HEAT_HOT},    {2401, 90, HEAT_IDLED},  {9000, 90, HEAT_IDLED},
        {20000, 66, HEAT_IDLED}, {21999, 65, HEAT_IDLED}, {22000, 65, HEAT_HOT},
        {23999, 20, HEAT_HOT},   {24000, NAN, HEAT_WARM}, {26000, 20, HEAT_COOL},
        {26001, 71, HEAT_WARM},
    };
    heat h = {0};
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        governor_observe_heat(&h, readings[i].celsius, 70, readings[i].ms * MILLISECOND);
        assert_int_equal(h.state, readings[i].expected);
    }
    governor_observe_heat(&h, 99, NAN, 30 * SECOND);
    assert_true(governor_relief(h.state) == 0 && governor_relief(HEAT_IDLED) == 1);
}

static void test_a_device_stays_near_throttling_until_it_is_clearly_cooler(void **state)
{
    (void)state;
    assert_false(governor_observe_headroom(false, 0.94, 0.95));
    assert_true(governor_observe_headroom(false, 0.95, 0.95));
    assert_true(governor_observe_headroom(true, 0.86, 0.95));
    assert_false(governor_observe_headroom(true, 0.84, 0.95));
    assert_false(governor_observe_headroom(true, 0, 0.05));
    assert_false(governor_observe_headroom(true, NAN, 0.95));
    assert_false(governor_observe_headroom(true, 2, 0));
}

static void test_a_low_battery_stays_low_until_it_is_clearly_fuller(void **state)
{
    (void)state;
    assert_int_equal(governor_observe_battery(BATTERY_ENOUGH, 16, false, 15), BATTERY_ENOUGH);
    assert_int_equal(governor_observe_battery(BATTERY_ENOUGH, 15, false, 15), BATTERY_LOW);
    assert_int_equal(governor_observe_battery(BATTERY_LOW, 20, false, 15), BATTERY_LOW);
    assert_int_equal(governor_observe_battery(BATTERY_LOW, 21, false, 15), BATTERY_ENOUGH);
    assert_int_equal(governor_observe_battery(BATTERY_LOW, 5, true, 15), BATTERY_ENOUGH);
    assert_int_equal(governor_observe_battery(BATTERY_LOW, NAN, false, 15), BATTERY_ENOUGH);
}

static void test_a_rising_share_only_adds_devices(void **state)
{
    (void)state;
    int enrolled = 0;
    for (int device = 0; device < 2000; device++) {
        char id[16];
        snprintf(id, sizeof id, "%d", device);
        bool is_in = rollout_enrols(id, "policy=energy", 10);
        assert_true(!is_in || rollout_enrols(id, "policy=energy", 11));
        enrolled += is_in;
    }
    assert_in_range(enrolled, 150, 250);
    assert_true(rollout_enrols("", "a", 100) && !rollout_enrols("", "a", 99.99));
}

static void test_a_withdrawn_candidate_stays_withdrawn(void **state)
{
    (void)state;
    rollout r = {0};
    const rollout_offer first = {{1, 1}, ROLLOUT_CANDIDATE}, second = {{2, 2}, ROLLOUT_SHADOW};
    rollout_accept(&r, first);
    call_tally window;
    for (int call = 1; call <= CALLS_TO_JUDGE; call++) {
        assert_false(rollout_take_window(&r, &window));
        rollout_count(&r, true, &(call_tally){1, call <= 2, 1, 3 * MILLISECOND, 0.02});
    }
    assert_true(rollout_take_window(&r, &window));
    char why[100];
    assert_false(rollout_window_fails(&window, NAN, NAN, why, sizeof why));
    assert_true(rollout_window_fails(&window, 0.01, NAN, why, sizeof why));
    assert_true(rollout_window_fails(&window, NAN, 2.9, why, sizeof why));
    window.fallbacks++;
    assert_true(rollout_window_fails(&window, NAN, NAN, why, sizeof why));

    assert_false(rollout_withdraw(&r, second.candidate, why));
    assert_true(rollout_withdraw(&r, first.candidate, why));
    rollout_accept(&r, first);
    assert_true(r.state == ROLLOUT_WITHDRAWN && strstr(r.reason, "3 of 20"));
    rollout_accept(&r, second);
    assert_true(r.state == ROLLOUT_SHADOW && !r.reason[0] && r.candidate_calls.calls == 0);
    assert_int_equal(rollout_state_for(&r, first), ROLLOUT_WITHDRAWN);
    assert_true(rollout_next_repeat(0, SECOND, 2 * SECOND, 0.25) == 5 * SECOND);
}

static void test_any_shapes_in_rotation_earn_plans_and_a_stream_earns_none(void **state)
{
    (void)state;
    for (int64_t first = 0; first < 100000; first += 1000) {
        sightings s = {0};
        for (uint32_t round = 1; round <= 3; round++)
            for (int64_t width = first; width < first + REMEMBERED_SHAPES; width++)
                assert_int_equal(sightings_count(&s, hash_int(HASH_START, width), 0), round);
        for (int64_t width = first + 200; width < first + 500; width++)
            assert_false(
                sightings_earn_a_plan(sightings_count(&s, hash_int(HASH_START, width), 0)));
    }
}

/* Gives the call at which shapes that come in every `period`th call dominate, or 0. */
static uint64_t call_of_dominance(sightings *s, uint64_t first_call, uint64_t period)
{
    for (uint64_t call = first_call; call < first_call + 5000; call++) {
        sightings_count(s, hash_int(HASH_START, call % period ? (int64_t)call : -1), call);
        if (sightings_dominate(s, call))
            return call;
    }
    return 0;
}

static void test_shapes_dominate_by_their_share_of_recent_calls(void **state)
{
    (void)state;
    assert_int_equal(call_of_dominance(&(sightings){0}, 1, 1), 32);
    assert_int_equal(call_of_dominance(&(sightings){0}, 1, 3), 96);
    sightings s = {0};
    assert_int_equal(call_of_dominance(&s, 1, 4), 0);
    assert_in_range(call_of_dominance(&s, 5001, 2), 5001, 5300); /* Its rare past is no burden. */
}

static void test_calls_pay_for_tuning_and_save_nothing_up(void **state)
{
    (void)state;
    allowance a = {0};
    allowance_earn(&a, 100000 * SECOND);
    allowance_spend(&a, 11 * SECOND);
    assert_true(allowance_is_left(&a));
    allowance_spend(&a, 4 * SECOND);
    allowance_earn(&a, 99 * SECOND);
    assert_false(allowance_is_left(&a));
    allowance_earn(&a, 2 * SECOND);
    assert_true(allowance_is_left(&a));

    slot s = slot_new(false);
    slot_step(&s, SLOT_SAMPLED, 0);
    slot_step(&s, SLOT_POSTPONE, 0);
    assert_true(!slot_has_job(&s) && slot_wants_sample(&s, 0));
}

static void test_verdicts_grow_old(void **state)
{
    (void)state;
    const double made = 1.8e9, day = 24 * 3600;
    assert_false(aside_verdict_is_old(VERDICT_CPU_WINS, made, made + 6.9 * day));
    assert_true(aside_verdict_is_old(VERDICT_CPU_WINS, made, made + 7.1 * day));
    assert_true(aside_verdict_is_old(VERDICT_NO_BACKEND, made, made + 1.1 * day));
    assert_true(aside_verdict_is_old(VERDICT_CPU_WINS, made, 0));
    assert_true(aside_verdict_is_old(VERDICT_CPU_WINS, NAN, made));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_plan_is_tuned_proved_and_stored),
        cmocka_unit_test(test_a_result_from_before_a_fault_does_not_serve),
        cmocka_unit_test(test_an_old_plans_probation_does_not_vouch_for_the_new_one),
        cmocka_unit_test(test_a_failed_job_is_retried_after_longer_and_longer_pauses),
        cmocka_unit_test(test_reviews_work_once_and_eviction_waits_for_jobs),
        cmocka_unit_test(test_no_order_of_events_strands_a_slot_or_revives_a_faulty_plan),
        cmocka_unit_test(test_each_fault_gets_a_stronger_remedy),
        cmocka_unit_test(test_what_good_service_forgives),
        cmocka_unit_test(test_pauses_double_and_good_service_halves_them),
        cmocka_unit_test(test_slowdowns_multiply_until_the_pause_ends),
        cmocka_unit_test(test_heat_moves_work_in_steps_and_does_not_flap),
        cmocka_unit_test(test_a_device_stays_near_throttling_until_it_is_clearly_cooler),
        cmocka_unit_test(test_a_low_battery_stays_low_until_it_is_clearly_fuller),
        cmocka_unit_test(test_a_rising_share_only_adds_devices),
        cmocka_unit_test(test_a_withdrawn_candidate_stays_withdrawn),
        cmocka_unit_test(test_any_shapes_in_rotation_earn_plans_and_a_stream_earns_none),
        cmocka_unit_test(test_shapes_dominate_by_their_share_of_recent_calls),
        cmocka_unit_test(test_calls_pay_for_tuning_and_save_nothing_up),
        cmocka_unit_test(test_verdicts_grow_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
