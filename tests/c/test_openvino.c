/* What the OpenVINO backend promises beyond right answers, which tests/test_openvino.py checks. */
#include "testing.h"

#include "backend/backend.h"
#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

#define LENGTH 65536

static const timeout forever = {.ns = NEVER / 2};
static const deputy_shape row = {2, {1, LENGTH}};

static deputy_status try_open(const char *device, const deputy_option *option, backend **out)
{
    backend_spec spec = {"openvino", "openvino", device, option, option != NULL};
    backend_settings settings = {.spec = &spec, .formats = 1 << DEPUTY_TFLITE | 1 << DEPUTY_ONNX};
    return backend_open(&settings, forever, out);
}

static backend *open_cpu(const deputy_option *option)
{
    backend *b = NULL;
    deputy_status status = try_open("", option, &b);
    if (status == DEPUTY_UNAVAILABLE && strstr(status_message(), "cannot load")) {
        print_message("Skipped: %s\n", status_message());
        skip();
    }
    assert_ok(status);
    return b;
}

/* t2 = t0 - t1, t3 = t0 + t1 and t4 = LAST_OP(t2, t3). Inputs and outputs are listed backwards. */
static graph *three_nodes(deputy_format format, const char *last_op)
{
    static const int32_t reads[3][2] = {{0, 1}, {0, 1}, {2, 3}}, writes[] = {2, 3, 4};
    static const int64_t none = 0;
    static const deputy_attribute activation = {"fused_activation_function", DEPUTY_ATTRIBUTE_INT,
                                                1, &none};
    bool onnx = format == DEPUTY_ONNX;
    const char *ops[] = {onnx ? "Sub" : "SUB", onnx ? "Add" : "ADD", last_op};
    graph *g = NULL;
    assert_ok(graph_create(format, 5, 3, 2, 3, &g));
    for (int i = 0; i < 5; i++)
        g->tensors[i] = (deputy_tensor){.index = i, .type = DEPUTY_FLOAT32, .shape = row};
    for (int i = 0; i < 3; i++) {
        g->nodes[i] = (deputy_node){.op = ops[i],
                                    .domain = "",
                                    .index = i,
                                    .version = onnx ? 17 : 1,
                                    .input_count = 2,
                                    .inputs = reads[i],
                                    .output_count = 1,
                                    .outputs = &writes[i],
                                    .attribute_count = !onnx,
                                    .attributes = &activation};
        g->outputs[i] = 4 - i;
    }
    g->inputs[0] = 1;
    g->inputs[1] = 0;
    assert_ok(graph_finish(g));
    return g;
}

static graph *arithmetic(deputy_format format)
{
    return three_nodes(format, format == DEPUTY_ONNX ? "Mul" : "MUL");
}

typedef struct buffers {
    float data[5][LENGTH];
    deputy_buffer list[5];
    deputy_call call;
} buffers;

static buffers *make_buffers(float t0, float t1)
{
    buffers *b = calloc(1, sizeof *b);
    if (!b)
        fail_msg("out of memory");
    for (int i = 0; i < 5; i++)
        b->list[i] = (deputy_buffer){b->data[i], sizeof b->data[i], row};
    for (int i = 0; i < LENGTH; i++) {
        b->data[0][i] = t1;
        b->data[1][i] = t0;
    }
    b->call = (deputy_call){.inputs = b->list, .outputs = b->list + 2};
    return b;
}

/* Runs on two sets of buffers in turn, so that each must be bound again. */
static void check_answers(compiled *c)
{
    buffers *sets[] = {make_buffers(5, 3), make_buffers(4, 1)};
    static const float wanted[2][5] = {{3, 5, 16, 8, 2}, {1, 4, 15, 5, 3}};
    for (int run = 0; run < 6; run++) {
        int which = run / 2 % 2;
        memset(sets[which]->data[2], 0, 3 * sizeof sets[which]->data[2]);
        assert_ok(compiled_run(c, &sets[which]->call, forever, NULL));
        for (int i = 0; i < 5; i++)
            assert_float_equal(sets[which]->data[i][LENGTH - 1], wanted[which][i], 0);
    }
    free(sets[0]);
    free(sets[1]);
}

static void ports_keep_their_order_when_compiled_and_when_loaded(void **state)
{
    (void)state;
    backend *b = open_cpu(NULL);
    for (deputy_format format = DEPUTY_TFLITE; format <= DEPUTY_ONNX; format++) {
        slice_request slice = {arithmetic(format), .mode = 1, .threads = 1};
        compiled *c = NULL;
        void *blob = NULL;
        size_t bytes = 0;
        assert_ok(backend_compile(b, &slice, forever, &c));
        check_answers(c);
        assert_ok(compiled_save(c, forever, &blob, &bytes));
        compiled_release(c);

        assert_fails(backend_load(b, &slice, blob, 16, forever, &c), DEPUTY_FAILED, "import");
        assert_ok(backend_load(b, &slice, blob, bytes, forever, &c));
        memset(blob, 0xff, bytes); /* It was only borrowed. */
        check_answers(c);
        free(blob);
        compiled_release(c);
        graph_release(slice.graph);
    }
    backend_close(b);
}

static void a_loaded_slice_does_not_read_its_weights_from_the_callers_blob(void **state)
{
    (void)state;
    static float weights[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        weights[i] = (float)(i % 7);
    backend *b = open_cpu(NULL);
    slice_request slice = {arithmetic(DEPUTY_TFLITE), .mode = 1, .threads = 1};
    slice.graph->tensors[1].data = weights;
    slice.graph->inputs[0] = 0;
    slice.graph->view.input_count = 1;
    compiled *c = NULL;
    void *blob = NULL;
    size_t bytes = 0;
    assert_ok(backend_compile(b, &slice, forever, &c));
    assert_ok(compiled_save(c, forever, &blob, &bytes));
    compiled_release(c);
    assert_ok(backend_load(b, &slice, blob, bytes, forever, &c));
    memset(blob, 0xff, bytes);

    buffers *set = make_buffers(5, 3);
    assert_ok(compiled_run(c, &set->call, forever, NULL));
    assert_true(set->data[3][3] == set->data[0][3] + weights[3]);
    free(set);
    free(blob);
    compiled_release(c);
    graph_release(slice.graph);
    backend_close(b);
}

/* The outputs keep a declared length that no call has, and the last has too little room. */
static void check_length(compiled *c, int64_t length)
{
    buffers *b = make_buffers(5, 3);
    size_t bytes = (size_t)length * sizeof(float);
    for (int i = 0; i < 2; i++)
        b->list[i] = (deputy_buffer){b->data[i], bytes, {2, {1, length}}};
    b->list[2].shape.rank = b->list[4].shape.rank = DEPUTY_OPEN;
    b->list[3] = (deputy_buffer){b->data[3], bytes, b->list[0].shape};
    b->list[4].bytes = bytes / 2;
    assert_ok(compiled_run(c, &b->call, forever, NULL));
    for (int i = 2; i < 5; i++)
        assert_true(shape_equal(&b->list[i].shape, &b->list[0].shape));
    for (int64_t i = 0; i <= length; i++) {
        assert_float_equal(b->data[2][i], i < length ? 16 : 0, 0);
        assert_float_equal(b->data[3][i], i < length ? 8 : 0, 0);
        assert_float_equal(b->data[4][i], 0, 0);
    }
    free(b);
}

static void one_compilation_serves_every_length(void **state)
{
    (void)state;
    backend *b = open_cpu(NULL);
    for (deputy_format format = DEPUTY_TFLITE; format <= DEPUTY_ONNX; format++) {
        slice_request slice = {arithmetic(format), .mode = 1, .threads = 1};
        for (deputy_tensor *input = slice.graph->tensors; input < slice.graph->tensors + 2;
             input++) {
            input->shape.dims[1] = DEPUTY_OPEN;
            input->bytes = 0;
        }
        compiled *c = NULL;
        void *blob = NULL;
        size_t bytes = 0;
        assert_ok(backend_compile(b, &slice, forever, &c));
        static const int64_t lengths[] = {7, 300, 1, 0, 7};
        for (size_t i = 0; i < COUNT_OF(lengths); i++)
            check_length(c, lengths[i]);
        assert_ok(compiled_save(c, forever, &blob, &bytes));
        compiled_release(c);
        assert_ok(backend_load(b, &slice, blob, bytes, forever, &c));
        check_length(c, 12);
        free(blob);
        compiled_release(c);
        graph_release(slice.graph);
    }
    backend_close(b);
}

static void only_the_unreadable_op_is_refused(void **state)
{
    (void)state;
    backend *b = open_cpu(NULL);
    slice_request slice = {three_nodes(DEPUTY_ONNX, "Unheard"), .threads = 1};
    deputy_verdict verdicts[3] = {0};
    assert_ok(backend_accept(b, &slice, forever, verdicts));
    assert_int_equal(verdicts[0].support, DEPUTY_SUPPORT_YES);
    assert_int_equal(verdicts[1].support, DEPUTY_SUPPORT_YES);
    assert_int_equal(verdicts[2].support, DEPUTY_SUPPORT_NO);
    assert_non_null(strstr(verdicts[2].reason, "Unheard"));
    assert_null(strstr(verdicts[2].reason, ".cpp"));
    graph_release(slice.graph);
    backend_close(b);
}

static void a_wrong_output_type_or_shape_fails_to_compile(void **state)
{
    (void)state;
    backend *b = open_cpu(NULL);
    compiled *c = NULL;
    slice_request slice = {arithmetic(DEPUTY_ONNX), .threads = 1};
    slice.graph->tensors[4].shape = (deputy_shape){2, {2, LENGTH / 2}};
    assert_fails(backend_compile(b, &slice, forever, &c), DEPUTY_UNSUPPORTED, "another shape");
    slice.graph->tensors[4].shape = row;
    slice.graph->tensors[4].type = DEPUTY_INT32;
    assert_fails(backend_compile(b, &slice, forever, &c), DEPUTY_UNSUPPORTED, "as int32");
    graph_release(slice.graph);
    backend_close(b);
}

static void layers_are_timed_as_nodes(void **state)
{
    (void)state;
    backend *b = open_cpu(NULL);
    buffers *set = make_buffers(5, 3);
    for (deputy_format format = DEPUTY_TFLITE; format <= DEPUTY_ONNX; format++) {
        slice_request slice = {arithmetic(format), .threads = 1};
        int64_t ns[3] = {0};
        assert_ok(backend_node_times(b, &slice, &set->call, forever, ns));
        assert_true(ns[0] + ns[1] + ns[2] > 0);
        graph_release(slice.graph);
    }
    free(set);
    backend_close(b);
}

static void precision_is_declared_as_read_back(void **state)
{
    (void)state;
    backend *b = open_cpu(&(deputy_option){"inference_precision_hint", "f32"});
    const deputy_capabilities *able = backend_capabilities(b);
    assert_int_equal(able->modes[0].precision, DEPUTY_PRECISION_FLOAT32);
    assert_int_equal(able->modes[1].flags, DEPUTY_MODE_FINDS_SHAPES | DEPUTY_MODE_QUANTIZED_ONLY);
    backend_close(b);

    /* A processor without bf16 stays at f32, and says so. */
    b = open_cpu(&(deputy_option){"inference_precision_hint", "bf16"});
    able = backend_capabilities(b);
    bool coarse = strstr(able->extension, "bf16") != NULL;
    assert_int_equal(able->modes[0].precision == DEPUTY_PRECISION_FLOAT16, coarse);
    assert_int_equal(able->modes[1].flags,
                     DEPUTY_MODE_FINDS_SHAPES | (coarse ? 0 : DEPUTY_MODE_QUANTIZED_ONLY));
    assert_int_equal(able->modes[1].precision, DEPUTY_PRECISION_FLOAT32);
    backend_close(b);
}

static void wrong_settings_are_named(void **state)
{
    (void)state;
    backend *b = NULL;
    assert_fails(try_open("AUTO", NULL, &b), DEPUTY_INVALID, "no device \"AUTO\"");
    assert_fails(try_open("", &(deputy_option){"library", "/absent.so"}, &b), DEPUTY_UNAVAILABLE,
                 "openvino.library");
    backend_close(open_cpu(NULL));
    assert_fails(try_open("cpu", &(deputy_option){"colour", "red"}, &b), DEPUTY_INVALID, "COLOUR");
    assert_fails(try_open("", &(deputy_option){"num_streams", "x"}, &b), DEPUTY_INVALID,
                 "NUM_STREAMS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_keep_their_order_when_compiled_and_when_loaded),
        cmocka_unit_test(a_loaded_slice_does_not_read_its_weights_from_the_callers_blob),
        cmocka_unit_test(one_compilation_serves_every_length),
        cmocka_unit_test(only_the_unreadable_op_is_refused),
        cmocka_unit_test(a_wrong_output_type_or_shape_fails_to_compile),
        cmocka_unit_test(layers_are_timed_as_nodes),
        cmocka_unit_test(precision_is_declared_as_read_back),
        cmocka_unit_test(wrong_settings_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
