/* deputy.h: opening a model, its ports, and runs that wait for their answer. */
#include "api_testing.h"

#include "os/file.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define ON_CPU api_options("policy=cpu|threads=1")

static void describes_and_runs_a_model(void **state)
{
    (void)state;
    deputy_model *model = api_open(3, ON_CPU);
    assert_int_equal(deputy_model_format(model), api_format());
    assert_int_equal(deputy_model_input_count(model), 1);
    assert_int_equal(deputy_model_output_count(model), 1);
    deputy_port port;
    assert_ok(deputy_model_output(model, 0, &port));
    assert_string_equal(port.name, "t4");
    assert_int_equal(port.type, DEPUTY_FLOAT32);
    assert_int_equal(port.bytes, WIDTH * sizeof(float));
    assert_fails(deputy_model_input(model, 1, &port), DEPUTY_INVALID, "no input 1");
    for (int i = 0; i < 3; i++)
        api_run(model, i, 3);
    assert_int_equal(api_counter(model, "runs"), 3);
    assert_ok(deputy_model_close(model));
}

static void opens_from_memory_and_without_deputy(void **state)
{
    (void)state;
    void *data;
    size_t bytes;
    deputy_model *model;
    deputy_session *session;
    assert_ok(file_read(api_write_model(2, 1, WIDTH), SIZE_MAX, &data, &bytes));
    assert_ok(deputy_model_open_memory(data, bytes, ON_CPU, DEPUTY_HOST_ALONE, &model));
    memset(data, 0, bytes);
    free(data);
    api_run(model, 1, 2);
    assert_fails(deputy_model_session(model, &session), DEPUTY_NOT_FOUND, "host alone");
    assert_ok(deputy_model_close(model));
}

static void follows_the_shapes_of_its_inputs(void **state)
{
    (void)state;
    deputy_model *model;
    assert_ok(deputy_model_open(api_write_model(2, DEPUTY_OPEN, 4), ON_CPU, 0, &model));
    float x[5][4] = {[4][3] = 10};
    for (int64_t rows = 1; rows <= 5; rows += 2) {
        deputy_buffer input = {x[5 - rows], rows * sizeof x[0], {2, {rows, 4}}};
        deputy_buffer output = {0};
        assert_ok(deputy_model_run(model, &input, 1, &output, 1));
        assert_int_equal(output.shape.dims[0], rows);
        assert_int_equal(output.bytes, input.bytes);
        assert_true(((float *)output.data)[4 * rows - 1] == 21);
        deputy_free(output.data);
    }

    deputy_port port;
    assert_ok(deputy_model_set_shape(model, 0, &(deputy_shape){2, {5, 4}}));
    assert_ok(deputy_model_output(model, 0, &port));
    assert_int_equal(port.declared.dims[0], DEPUTY_OPEN);
    assert_int_equal(port.bytes, api_format() == DEPUTY_TFLITE ? sizeof x : 0);
    assert_fails(deputy_model_set_shape(model, 0, &(deputy_shape){2, {5, 3}}), DEPUTY_INVALID,
                 "takes the shape [?,4], not [5,3]");

    float y[6][4] = {[4][3] = -1};
    deputy_buffer input = {.data = x, .bytes = sizeof x};
    deputy_buffer output = {.data = y, .bytes = sizeof x - 1};
    assert_fails(deputy_model_run(model, &input, 1, &output, 1), DEPUTY_INVALID, "needs 80 bytes");
    assert_true(y[4][3] == -1 && output.bytes == sizeof x - 1);
    output.bytes = sizeof y;
    assert_ok(deputy_model_run(model, &input, 1, &output, 1));
    assert_true(y[4][3] == 21 && output.bytes == sizeof x);
    assert_ok(deputy_model_close(model));
}

static void takes_buffers_at_any_address(void **state)
{
    (void)state;
    deputy_model *model = api_open(2, ON_CPU);
    for (size_t offset = 0; offset < 6; offset++) {
        frame f;
        frame_fill(&f, 1);
        char *x = malloc(offset + sizeof f.x);
        char *y = malloc(offset + sizeof f.y);
        f.input.data = memcpy(x + offset, f.x, sizeof f.x);
        f.output.data = y + offset;
        assert_ok(deputy_model_run(model, &f.input, 1, &f.output, 1));
        memcpy(f.y, y + offset, sizeof f.y);
        assert_true(frame_is_right(&f, 2));
        free(x);
        free(y);
    }
    assert_ok(deputy_model_close(model));
}

static void refuses_wrong_buffers(void **state)
{
    (void)state;
    deputy_model *model = api_open(2, ON_CPU);
    frame f;
    frame_fill(&f, 1);
    const size_t size = sizeof f.x;
    const struct {
        deputy_buffer input, output;
        const char *message;
    } cases[] = {
        {{NULL, size, {0}}, f.output, "is NULL"},
        {{f.x, size - 1, {0}}, f.output, "takes 256 bytes, not 255"},
        {{f.x, size + 4, {0}}, f.output, "takes 256 bytes, not 260"},
        {{f.x, size, {1, {WIDTH}}}, f.output, "takes the shape [1,64], not [64]"},
        {{f.x, size, {2, {-1, WIDTH}}}, f.output, "open shape"},
        {{f.x, size, {99, {0}}}, f.output, "rank 99"},
        {f.input, {NULL, size, {0}}, "give 0 bytes"},
        {f.input, {f.y, size - 1, {0}}, "needs 256 bytes, and has 255"},
        {f.input, {f.x + 1, size, {0}}, "overlaps"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        deputy_buffer output = cases[i].output;
        assert_fails(deputy_model_run(model, &cases[i].input, 1, &output, 1), DEPUTY_INVALID,
                     cases[i].message);
        assert_fails(deputy_model_submit(model, &cases[i].input, 1, &output, 1, &f.request),
                     DEPUTY_INVALID, cases[i].message);
        assert_null(f.request);
    }
    assert_fails(deputy_model_run(model, NULL, 1, &f.output, 1), DEPUTY_INVALID, "NULL");
    assert_fails(deputy_model_run(model, &f.input, 1, NULL, 1), DEPUTY_INVALID, "NULL");
    assert_fails(deputy_model_run(model, &f.input, 2, &f.output, 1), DEPUTY_INVALID, "1 input,");
    assert_fails(deputy_model_run(model, &f.input, 1, &f.output, 0), DEPUTY_INVALID, "1 output,");
    assert_fails(deputy_model_set_urgency(model, 9, 0), DEPUTY_INVALID, "priority");
    assert_fails(deputy_model_set_urgency(model, 0, NAN), DEPUTY_INVALID, "deadline");
    api_run(model, 1, 2);
    assert_ok(deputy_model_close(model));
}

static void refuses_what_is_not_a_model(void **state)
{
    (void)state;
    const char *path = api_write_model(2, 1, WIDTH);
    deputy_model *model;
    void *data;
    size_t bytes;
    assert_fails(deputy_model_open(api_path("absent"), NULL, 0, &model), DEPUTY_NOT_FOUND,
                 "absent");
    assert_fails(deputy_model_open(api_path(""), NULL, 0, &model), DEPUTY_INVALID, "folder");
    assert_fails(deputy_model_open(path, NULL, 2, &model), DEPUTY_INVALID, "flags");
    assert_fails(deputy_model_open_memory("", 0, NULL, 0, &model), DEPUTY_INVALID, "empty");
    deputy_options *nowhere =
        api_options("litert_library=/nonexistent/l.so|onnxruntime_library=/nonexistent/l.so");
    assert_fails(deputy_model_open(path, nowhere, 0, &model), DEPUTY_UNAVAILABLE, "/nonexistent");
    assert_ok(file_read(path, SIZE_MAX, &data, &bytes));
    deputy_options *options = ON_CPU;
    for (size_t kept = 1; kept < bytes / 2; kept += 13) {
        assert_int_equal(deputy_model_open_memory(data, kept, options, 0, &model), DEPUTY_INVALID);
        assert_null(model);
    }
    free(data);
}

static void takes_null_handles(void **state)
{
    (void)state;
    deputy_session *session;
    deputy_port port;
    char *text;
    int descriptor;
    bool regressed;
    const deputy_status statuses[] = {
        deputy_options_create(NULL),
        deputy_options_set(NULL, "threads", "1"),
        deputy_model_open("model", NULL, 0, NULL),
        deputy_model_session(NULL, &session),
        deputy_model_input(NULL, 0, &port),
        deputy_model_set_shape(NULL, 0, &port.shape),
        deputy_model_set_urgency(NULL, 0, 0),
        deputy_model_run(NULL, NULL, 0, NULL, 0),
        deputy_model_update(NULL, "model", NULL, NULL, 0, 0),
        deputy_model_submit(NULL, NULL, 0, NULL, 0, NULL),
        deputy_model_descriptor(NULL, &descriptor),
        deputy_request_wait(NULL, 0),
        deputy_request_cancel(NULL),
        deputy_memory_create(1, NULL),
        deputy_session_report(NULL, DEPUTY_AS_JSON, &text),
        deputy_session_metrics(NULL, &text),
        deputy_session_inspect(NULL),
        deputy_session_wait(NULL, 0),
        deputy_session_check_limits(NULL),
        deputy_session_save_bundle(NULL, "bundle"),
        deputy_session_reconfigure(NULL, NULL),
        deputy_report_render(NULL, DEPUTY_AS_TEXT, &text),
        deputy_report_render("{", DEPUTY_AS_TEXT, &text),
        deputy_report_render("{\"schema\": 1}", (deputy_form)-1, &text),
        deputy_report_compare("{}", NULL, 0.1, &text, &regressed),
        deputy_list_backends(NULL, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_int_equal(statuses[i], DEPUTY_INVALID);
    assert_fails(deputy_session_find(-1, &session), DEPUTY_NOT_FOUND, "no session");
    assert_ok(deputy_model_close(NULL));
    deputy_request_release(NULL);
    deputy_session_release(NULL);
    deputy_memory_free(NULL);
    deputy_options_destroy(NULL);
}

static void a_session_outlives_its_model(void **state)
{
    (void)state;
    deputy_model *model = api_open(2, ON_CPU);
    deputy_session *session;
    char *json;
    char *html;
    api_run(model, 1, 2);
    assert_ok(deputy_model_session(model, &session));
    assert_ok(deputy_model_close(model));
    assert_ok(deputy_session_report(session, DEPUTY_AS_JSON, &json));
    assert_ok(deputy_report_render(json, DEPUTY_AS_HTML, &html));
    assert_non_null(strstr(html, "model-0"));
    deputy_free(html);
    deputy_free(json);
    deputy_session_release(session);
}

typedef struct caller {
    deputy_model *model;
    pthread_t thread;
    int first_seed, right;
} caller;

static void *call_often(void *argument)
{
    caller *c = argument;
    for (int i = 0; i < 200; i++) {
        frame f;
        frame_fill(&f, c->first_seed + i);
        c->right += deputy_model_run(c->model, &f.input, 1, &f.output, 1) == DEPUTY_OK &&
                    frame_is_right(&f, 2);
    }
    return NULL;
}

static void threads_share_a_model_from_its_first_call(void **state)
{
    (void)state;
    deputy_model *model =
        api_open(2, api_options("backends=sim:ideal|policy=coverage|in_flight=3|threads=1"));
    caller callers[5];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        callers[i] = (caller){.model = model, .first_seed = 1000 * (int)i};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call_often, &callers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        pthread_join(callers[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        assert_int_equal(callers[i].right, 200);
    assert_int_equal(json_array_size(json_object_get(api_report(model), "regions")), 1);
    assert_ok(deputy_model_close(model));
}

static void note_line(void *user, deputy_log_level level, const char *line)
{
    *(_Atomic int *)user += level == DEPUTY_LOG_WARNING && strstr(line, "nothing_like_it");
}

static void warnings_reach_the_callback(void **state)
{
    (void)state;
    static _Atomic int lines;
    lines = 0;
    deputy_set_log_callback(note_line, (void *)&lines);
    deputy_model *model =
        api_open(2, api_options("backends=nothing_like_it|planning=wait|log_level=warning"));
    api_run(model, 1, 2);
    assert_ok(deputy_model_close(model));
    deputy_set_log_callback(NULL, NULL);
    assert_true(lines > 0);
}

static void options_can_be_listed_and_resolved(void **state)
{
    (void)state;
    deputy_option_info info;
    size_t count = 0;
    for (; deputy_option_describe(count, &info) == DEPUTY_OK; count++) {
        assert_non_null(info.help);
        assert_int_equal(info.kind == DEPUTY_OPTION_SWITCH, info.values == NULL);
    }
    assert_fails(deputy_option_describe(count, &info), DEPUTY_NOT_FOUND, "options");

    deputy_options *given =
        api_options("threads=3|max_error=0.5|strict=on|samples=/x|backends=cpu");
    deputy_options *in_force = NULL;
    setenv("DEPUTY_THREADS", "2", 1);
    assert_ok(deputy_options_resolve(given, &in_force));
    unsetenv("DEPUTY_THREADS");
    assert_string_equal(deputy_options_get(given, "threads"), "3");
    assert_string_equal(deputy_options_get(in_force, "threads"), "2");
    assert_string_equal(deputy_options_get(in_force, "max_error"), "0.5");
    assert_string_equal(deputy_options_get(in_force, "policy"), "fastest");
    assert_null(deputy_options_get(in_force, "bundle"));
    deputy_options_destroy(in_force);

    deputy_model *model = api_open(2, api_options("policy=cpu"));
    deputy_session *session = NULL;
    api_reconfigure(model, "max_error=0.25");
    assert_ok(deputy_model_session(model, &session));
    assert_ok(deputy_session_options(session, &in_force));
    assert_string_equal(deputy_options_get(in_force, "max_error"), "0.25");
    deputy_options_destroy(in_force);
    deputy_session_release(session);
    assert_ok(deputy_model_close(model));
}

static void differences_are_pooled_over_runs(void **state)
{
    (void)state;
    const deputy_port port = {.type = DEPUTY_FLOAT32};
    float values[] = {3, 0}, references[] = {3, 0};
    deputy_buffer got = {values, sizeof values, {1, {2}}};
    deputy_buffer wanted = {references, sizeof references, {1, {2}}};
    deputy_difference d = {0};
    assert_ok(deputy_difference_add(&d, &port, &got, &wanted));
    assert_true(d.error == 0 && d.cosine == 1);
    values[0] = 5, references[0] = 4;
    assert_ok(deputy_difference_add(&d, &port, &got, &wanted));
    assert_float_equal(d.error, 0.2, 1e-6);
    assert_true(d.max_abs == 1);
    got.shape.dims[0] = 3;
    assert_fails(deputy_difference_add(&d, &port, &got, &wanted), DEPUTY_INVALID, "bytes");
    got.shape.dims[0] = 1;
    assert_ok(deputy_difference_add(&d, &port, &got, &wanted));
    assert_true(isinf(d.error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(describes_and_runs_a_model),
        API_TEST(opens_from_memory_and_without_deputy),
        API_TEST(follows_the_shapes_of_its_inputs),
        API_TEST(takes_buffers_at_any_address),
        API_TEST(refuses_wrong_buffers),
        API_TEST(refuses_what_is_not_a_model),
        cmocka_unit_test(takes_null_handles),
        API_TEST(a_session_outlives_its_model),
        API_TEST(threads_share_a_model_from_its_first_call),
        API_TEST(options_can_be_listed_and_resolved),
        cmocka_unit_test(differences_are_pooled_over_runs),
        API_TEST(warnings_reach_the_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
