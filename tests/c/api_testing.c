#include "api_testing.h"

#include "base/hash.h"
#include "format/format.h"
#include "graph/graph.h"
#include "os/file.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    deputy_format format;
    char *folder;
    pool pool;
    json_t *reports;
    deputy_options *options[64];
    size_t option_count;
    int model_count;
} test;

deputy_status api_take_message(deputy_status status)
{
    return fail(status, "%s", deputy_message());
}

static int set_up(deputy_format format)
{
    const char *temporary = getenv("TMPDIR");
    memset(&test, 0, sizeof test);
    test.format = format;
    test.reports = json_array();
    test.folder = pool_format(&test.pool, "%s/deputy-api-XXXXXX", temporary ? temporary : "/tmp");
    return !mkdtemp(test.folder) || setenv("XDG_CACHE_HOME", test.folder, 1) ||
           setenv("XDG_CONFIG_HOME", test.folder, 1);
}

int api_use_tflite(void **state)
{
    (void)state;
    return set_up(DEPUTY_TFLITE);
}

int api_use_onnx(void **state)
{
    (void)state;
    return set_up(DEPUTY_ONNX);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

int api_clean_up(void **state)
{
    (void)state;
    nftw(test.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    while (test.option_count)
        deputy_options_destroy(test.options[--test.option_count]);
    json_decref(test.reports);
    pool_free(&test.pool);
    return 0;
}

deputy_format api_format(void)
{
    return test.format;
}

void api_switch_format(void)
{
    test.format = test.format == DEPUTY_ONNX ? DEPUTY_TFLITE : DEPUTY_ONNX;
}

const char *api_path(const char *name)
{
    return pool_format(&test.pool, "%s/%s", test.folder, name);
}

const char *api_write_model(float factor, int64_t rows, int64_t width)
{
    static const int32_t links[] = {0, 1, 2, 3, 4};
    const float one = 1;
    bool onnx = test.format == DEPUTY_ONNX;
    graph *g;
    assert_ok(graph_create(test.format, 5, 2, 1, 1, &g));
    for (int i = 0; i < 5; i++)
        g->tensors[i] = (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = {2, {rows, width}}};
    for (int i = 0; i < 2; i++) {
        g->tensors[2 * i + 1] = (deputy_tensor){
            .type = DEPUTY_FLOAT32, .shape = {1, {1}}, .data = i ? &one : &factor, .bytes = 4};
        g->nodes[i] = (deputy_node){.op = onnx ? (i ? "Add" : "Mul") : (i ? "ADD" : "MUL"),
                                    .version = onnx ? 17 : 1,
                                    .input_count = 2,
                                    .inputs = &links[2 * i],
                                    .output_count = 1,
                                    .outputs = &links[2 * i + 2]};
    }
    g->inputs[0] = 0;
    g->outputs[0] = 4;
    assert_ok(graph_finish(g));
    void *model;
    size_t bytes;
    assert_ok(format_of(test.format)->write(&g->view, &model, &bytes));
    const char *path = api_path(pool_format(&test.pool, "model-%d", test.model_count++));
    assert_ok(file_replace(path, model, bytes, 0600));
    free(model);
    graph_release(g);
    return path;
}

deputy_options *api_options(const char *items, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, items);
    vsnprintf(text, sizeof text, items, arguments);
    va_end(arguments);
    assert_true(test.option_count < COUNT_OF(test.options));
    deputy_options **options = &test.options[test.option_count++];
    assert_ok(deputy_options_create(options));
    assert_ok(deputy_options_set(*options, "log_level", "error"));
    char *rest;
    for (char *item = strtok_r(text, "|", &rest); item; item = strtok_r(NULL, "|", &rest)) {
        char *value = strchr(item, '=');
        *value++ = '\0';
        assert_ok(deputy_options_set(*options, item, value));
    }
    return *options;
}

deputy_model *api_open(float factor, const deputy_options *options)
{
    deputy_model *model;
    assert_ok(deputy_model_open(api_write_model(factor, 1, WIDTH), options, 0, &model));
    return model;
}

deputy_model *api_open_on_npu(float factor, const char *items)
{
    deputy_model *model =
        api_open(factor, api_options("backends=sim:ideal|policy=coverage|planning=wait|threads=1|"
                                     "spot_check_share=0|run_timeout_ms=%d|%s",
                                     PATIENT_MS, items));
    for (int i = 0; i < 10; i++)
        api_run(model, -1 - i, factor);
    assert_true(api_counter(model, "planned_runs") > 0);
    return model;
}

void frame_fill(frame *f, int seed)
{
    uint64_t state = (uint64_t)seed;
    for (int i = 0; i < WIDTH; i++) {
        f->x[i] = (float)(1 + random_unit(&state));
        f->y[i] = NAN;
    }
    f->input = (deputy_buffer){.data = f->x, .bytes = sizeof f->x};
    f->output = (deputy_buffer){.data = f->y, .bytes = sizeof f->y};
}

bool frame_is_right(const frame *f, float factor)
{
    for (int i = 0; i < WIDTH; i++)
        if (!(fabsf(f->y[i] - (f->x[i] * factor + 1)) < 1e-4F))
            return false;
    return true;
}

void api_run(deputy_model *model, int seed, float factor)
{
    frame f;
    frame_fill(&f, seed);
    assert_ok(deputy_model_run(model, &f.input, 1, &f.output, 1));
    assert_true(frame_is_right(&f, factor));
}

void api_submit(deputy_model *model, frame *f, int seed)
{
    frame_fill(f, seed);
    assert_ok(deputy_model_submit(model, &f->input, 1, &f->output, 1, &f->request));
}

void api_wait(deputy_model *model)
{
    deputy_session *session;
    assert_ok(deputy_model_session(model, &session));
    assert_ok(deputy_session_wait(session, PATIENT_MS));
    deputy_session_release(session);
}

void api_reconfigure(deputy_model *model, const char *items)
{
    deputy_session *session;
    assert_ok(deputy_model_session(model, &session));
    assert_ok(deputy_session_reconfigure(session, api_options("%s", items)));
    deputy_session_release(session);
    deputy_options_destroy(test.options[--test.option_count]);
}

json_t *api_report(deputy_model *model)
{
    deputy_session *session;
    char *text;
    assert_ok(deputy_model_session(model, &session));
    assert_ok(deputy_session_report(session, DEPUTY_AS_JSON, &text));
    deputy_session_release(session);
    json_t *report = json_loads(text, 0, NULL);
    deputy_free(text);
    assert_int_equal(json_array_append_new(test.reports, report), 0);
    return report;
}

int64_t api_counter(deputy_model *model, const char *name)
{
    json_t *counter = json_object_get(json_object_get(api_report(model), "counters"), name);
    assert_true(json_is_integer(counter));
    return json_integer_value(counter);
}

bool api_has_event(deputy_model *model, const char *kind)
{
    json_t *events = json_object_get(api_report(model), "events");
    for (size_t i = 0; i < json_array_size(events); i++)
        if (!strcmp(json_string_value(json_object_get(json_array_get(events, i), "kind")), kind))
            return true;
    return false;
}
