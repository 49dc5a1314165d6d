/* deputy.h: replacing a model, and reconfiguring it, while it serves. */
#include "api_testing.h"

#include "base/clock.h"
#include "os/file.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

static deputy_status update(deputy_model *model, const char *path, const deputy_options *changes,
                            int timeout_ms)
{
    frame f;
    frame_fill(&f, 0);
    return deputy_model_update(model, path, changes, &f.input, 1, timeout_ms);
}

static const char *policy_of(const json_t *report)
{
    return json_string_value(json_object_get(report, "policy"));
}

static void the_new_version_arrives_tuned(void **state)
{
    (void)state;
    deputy_model *model = api_open_on_npu(2, "in_flight=2");
    deputy_port port;
    assert_ok(deputy_model_input(model, 0, &port));
    assert_ok(update(model, api_write_model(3, 1, WIDTH), api_options("planning=background"),
                     PATIENT_MS));
    assert_int_equal(deputy_model_version(model), 2);
    int64_t planned = api_counter(model, "planned_runs");
    for (int i = 0; i < 20; i++)
        api_run(model, i, 3);
    assert_int_equal(api_counter(model, "planned_runs"), planned + 20);
    assert_string_equal(port.name, "t0");
    assert_ok(deputy_model_close(model));
}

static void a_failed_update_leaves_the_old_version(void **state)
{
    (void)state;
    deputy_model *model = api_open(2, api_options("policy=cpu"));
    const char *good = api_write_model(3, 1, WIDTH);
    assert_ok(file_replace(api_path("page"), "<html>404</html>", 16, 0600));
    assert_fails(update(model, api_path("absent"), NULL, PATIENT_MS), DEPUTY_NOT_FOUND, "absent");
    assert_fails(update(model, api_path("page"), NULL, PATIENT_MS), DEPUTY_INVALID, "page");
    assert_fails(update(model, api_write_model(3, 2, WIDTH), NULL, PATIENT_MS), DEPUTY_INVALID,
                 "was float32[1,64] and is now float32[2,64]");
    assert_fails(update(model, api_write_model(NAN, 1, WIDTH), NULL, PATIENT_MS), DEPUTY_FAILED,
                 "NaN");
    assert_fails(update(model, good,
                        api_options("backends=sim:ideal|policy=fastest|max_latency_ms=0.000001"),
                        PATIENT_MS),
                 DEPUTY_LIMIT_MISSED, "max_latency_ms");
    assert_fails(update(model, good,
                        api_options("backends=sim:ideal|policy=coverage|"
                                    "sim.faults=hang in=compile"),
                        50),
                 DEPUTY_TIMEOUT, "");
    assert_int_equal(deputy_model_version(model), 1);
    assert_true(api_has_event(model, "rollback"));
    api_run(model, 1, 2);
    assert_ok(deputy_model_close(model));
}

static void a_reconfiguration_outlasts_an_update(void **state)
{
    (void)state;
    const char *path = api_path("report.json");
    deputy_model *model =
        api_open(2, api_options("backends=sim:ideal|policy=coverage|report=%s", path));
    api_reconfigure(model, "policy=cpu");
    assert_ok(
        update(model, api_write_model(3, 1, WIDTH), api_options("model_name=second"), PATIENT_MS));
    assert_string_equal(policy_of(api_report(model)), "cpu");
    for (int i = 0; i < 20; i++)
        api_run(model, i, 3);
    json_t *written = json_load_file(path, 0, NULL);
    json_t *name = json_object_get(json_object_get(written, "model"), "name");
    assert_string_equal(json_string_value(name), "second");
    json_decref(written);
    assert_ok(deputy_model_close(model));
}

#define FACTORS 3
#define CALLERS 2
#define LEAST_CALLS (EMULATED ? 2000 : 10000)
#define LEAST_SWAPS (EMULATED ? 3 : 8)

typedef struct storm {
    deputy_model *model;
    atomic_int calls, wrong;
    atomic_bool over;
} storm;

static float factor_of(int version)
{
    return (float)(2 + version % FACTORS);
}

static void *call_throughout(void *argument)
{
    storm *s = argument;
    while (!s->over) {
        frame frames[3];
        for (size_t i = 0; i < COUNT_OF(frames); i++) {
            frame *f = &frames[i];
            frame_fill(f, s->calls++);
            deputy_model_submit(s->model, &f->input, 1, &f->output, 1, &f->request);
        }
        for (size_t i = 0; i < COUNT_OF(frames); i++) {
            deputy_request *request = frames[i].request;
            s->wrong += deputy_request_wait(request, PATIENT_MS) != DEPUTY_OK ||
                        !frame_is_right(&frames[i], factor_of(deputy_request_version(request)));
            deputy_request_release(request);
        }
        clock_sleep(MILLISECOND);
    }
    return NULL;
}

static void ten_thousand_calls_survive_swaps_and_reconfigurations(void **state)
{
    (void)state;
    static const char *const settings[] = {"policy=cpu", "policy=coverage|pin=index:0=cpu",
                                           "policy=fastest|pin=", "policy=coverage"};
    const char *paths[FACTORS];
    for (int i = 0; i < FACTORS; i++)
        paths[i] = api_write_model(factor_of(i), 1, WIDTH);
    storm s = {0};
    assert_ok(deputy_model_open(
        paths[1], api_options("backends=sim:ideal|policy=coverage|threads=1"), 0, &s.model));
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_throughout, &s), 0);

    int64_t planned = 0;
    for (int next = 2; next < 2 + LEAST_SWAPS || s.calls < LEAST_CALLS; next++) {
        for (int i = 0; i < 3; i++) {
            api_reconfigure(s.model, settings[(3 * next + i) % COUNT_OF(settings)]);
            for (int goal = s.calls + 200; s.calls < goal;)
                clock_sleep(5 * MILLISECOND);
        }
        planned += api_counter(s.model, "planned_runs");
        assert_ok(update(s.model, paths[next % FACTORS], NULL, PATIENT_MS));
        assert_int_equal(deputy_model_version(s.model), next);
    }
    s.over = true;
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    assert_int_equal(s.wrong, 0);
    assert_true(planned > 0);
    assert_ok(deputy_model_close(s.model));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(the_new_version_arrives_tuned),
        API_TEST(a_failed_update_leaves_the_old_version),
        API_TEST(a_reconfiguration_outlasts_an_update),
        API_TEST(ten_thousand_calls_survive_swaps_and_reconfigurations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
