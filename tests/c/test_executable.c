/* Backends that are programs, through tests/fixtures/script. */
#include "rig.h"

#include <math.h>
#include <stdlib.h>

static deputy_status open_script(const char *kind, const char *argument, bool isolated,
                                 backend **out)
{
    static const deputy_option option = {"device", "chosen"};
    backend_spec spec = {"script", kind, argument, &option, 1};
    backend_settings settings = {.spec = &spec, .formats = 1, .isolated = isolated};
    return backend_open(&settings, AMPLE, out);
}

static void rig_script(rig *r, const char *fault, bool isolated)
{
    rig_open(r, "", false);
    backend_close(r->backend);
    assert_ok(open_script("scripted", fault, isolated, &r->backend));
    rig_compile(r);
}

/* qemu-user does not let the keeper adopt the program, so there it is killed but not waited for. */
static void assert_ended(int process)
{
    if (EMULATED)
        assert_eventually(!process_is_running(process));
    assert_false(process_is_running(process));
}

static void every_call_crosses(void **isolated)
{
    rig r;
    rig_script(&r, "", *isolated);
    const deputy_capabilities *c = backend_capabilities(r.backend);
    assert_string_equal(c->device, "chosen");
    assert_true(c->timing == DEPUTY_TIMING_NONE &&
                c->modes[0].precision == DEPUTY_PRECISION_FLOAT16);
    assert_int_equal(c->types, 1U << DEPUTY_FLOAT32 | 1U << DEPUTY_INT8);
    deputy_verdict verdicts[2];
    assert_ok(backend_accept(r.backend, &r.slice, AMPLE, verdicts));
    assert_string_equal(verdicts[0].reason, "add0");
    slice_request two = {.graph = rig_graph(2)};
    assert_fails(backend_accept(r.backend, &two, AMPLE, verdicts), DEPUTY_FAILED, "1 items for 2");
    graph_release(two.graph);

    void *blob = NULL;
    size_t bytes = 0;
    assert_ok(compiled_save(r.compiled, AMPLE, &blob, &bytes));
    compiled_release(r.compiled);
    assert_ok(backend_load(r.backend, &r.slice, blob, bytes, AMPLE, &r.compiled));
    free(blob);
    assert_ok(rig_run(&r, AMPLE));
    assert_int_equal(r.call.device_ns, 77);

    int64_t ns = 0;
    deputy_cost costs[2];
    deputy_readings readings;
    assert_ok(backend_node_times(r.backend, &r.slice, &r.call, AMPLE, &ns));
    assert_ok(backend_estimate(r.backend, &r.slice, AMPLE, &costs[0], &costs[1]));
    assert_ok(backend_sense(r.backend, AMPLE, &readings));
    assert_true(ns == RIG_WIDTH && costs[0].ns == 10000 && costs[1].cycles == 12);
    assert_true(readings.power_mw == 1.5 && isnan(readings.temperature_c));
    int process = rig_fact(r.backend, "process");
    rig_close(&r);
    assert_ended(process);
}

static void faults_in_a_run_are_named(void **state)
{
    (void)state;
    static const struct {
        const char *fault;
        deputy_status status;
        const char *text;
    } cases[] = {
        {"raise", DEPUTY_FAILED, "ValueError: bad tensor"},
        {"reset", DEPUTY_RESET, "the device restarted"},
        {"abort", DEPUTY_CRASHED, "died of signal 6; it last printed: out of DMA memory"},
        {"garbage", DEPUTY_CRASHED, "broke the protocol"},
        {"hang", DEPUTY_TIMEOUT, "no answer"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig r;
        rig_script(&r, cases[i].fault, true);
        timeout limit = cases[i].status == DEPUTY_TIMEOUT ? (timeout){.ns = SECOND / 2} : AMPLE;
        assert_fails(rig_run(&r, limit), cases[i].status, cases[i].text);
        int process = rig_fact(r.backend, "process");
        rig_close(&r);
        assert_ended(process);
        assert_int_equal(count_files(getenv("TMPDIR")), 0);
    }
}

static void an_unwritten_output_stays_as_it_was(void **state)
{
    (void)state;
    rig r;
    rig_script(&r, "unwritten", true);
    r.output[5] = 123;
    assert_ok(compiled_run(r.compiled, &r.call, AMPLE, NULL));
    assert_true(r.output[5] == 123);
    rig_close(&r);
}

static void a_program_that_cannot_serve_says_why(void **state)
{
    (void)state;
    backend *b = NULL;
    assert_fails(open_script("script", "no-module", true, &b), DEPUTY_UNAVAILABLE,
                 "no_such_vendor");
    assert_fails(open_script("script", "early-exit", true, &b), DEPUTY_UNAVAILABLE, "has expired");
    assert_fails(open_script("script", "newer", true, &b), DEPUTY_UNAVAILABLE, "version 2 of");
    assert_fails(open_script("script", "odd-word", true, &b), DEPUTY_FAILED, "cpu, gpu, npu");
    assert_fails(open_script("executable", "/no/such/program", true, &b), DEPUTY_UNAVAILABLE,
                 "cannot start /no/such/program");
    assert_fails(open_script("executable", "", true, &b), DEPUTY_UNAVAILABLE, "executable:PATH");
}

static int set_up(void **state)
{
    return rig_set_up(state) ||
           setenv("DEPUTY_BACKEND_PATH",
                  BUILD_FOLDER "/fixtures/backends:" SOURCE_FOLDER "/tests/fixtures/script", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_in_a_run_are_named),
        cmocka_unit_test(an_unwritten_output_stays_as_it_was),
        cmocka_unit_test(a_program_that_cannot_serve_says_why),
        cmocka_unit_test_prestate(every_call_crosses, "isolated"),
        cmocka_unit_test(every_call_crosses),
    };
    return cmocka_run_group_tests(tests, set_up, rig_tear_down);
}
