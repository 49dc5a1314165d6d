/* The ONNX writer, and the calls that only the tuner makes of the cpu backend. */
#include "testing.h"

#include "backend/backend.h"
#include "format/format.h"
#include "format/op_info.h"

#include <stdlib.h>
#include <string.h>

#define CHANNELS 32
#define SIDE 48

enum { IMAGE, FILTER, FILTERED, RECTIFIED, DIMENSIONS, TENSOR_COUNT };

static const deputy_shape image_shape = {4, {1, CHANNELS, SIDE, SIDE}};
static const deputy_shape filter_shape = {4, {CHANNELS, CHANNELS, 3, 3}};
static const deputy_shape result_shape = {4, {1, CHANNELS, SIDE - 2, SIDE - 2}};
static _Alignas(64) float filter[CHANNELS * CHANNELS * 9];
static float image[CHANNELS * SIDE * SIDE], result[CHANNELS * SIDE * SIDE];

/* Conv, Relu and Shape, with one output. Only the input and the filter have a known rank. */
static graph *convolution(int32_t output)
{
    static const int32_t order[] = {IMAGE, FILTER, FILTERED, RECTIFIED, DIMENSIONS};
    static const char *const ops[] = {"Conv", "Relu", "Shape"};
    graph *g = NULL;
    assert_ok(graph_create(DEPUTY_ONNX, TENSOR_COUNT, 3, 1, 1, &g));
    for (int t = 0; t < TENSOR_COUNT; t++)
        g->tensors[t] = (deputy_tensor){.type = t == DIMENSIONS ? DEPUTY_INT64 : DEPUTY_FLOAT32,
                                        .shape.rank = DEPUTY_OPEN};
    g->tensors[IMAGE].shape = image_shape;
    g->tensors[FILTER] = (deputy_tensor){
        .type = DEPUTY_FLOAT32, .shape = filter_shape, .data = filter, .bytes = sizeof filter};
    for (int n = 0; n < 3; n++)
        g->nodes[n] = (deputy_node){.op = ops[n],
                                    .version = 13,
                                    .input_count = n ? 1 : 2,
                                    .inputs = &order[n ? n + 1 : 0],
                                    .output_count = 1,
                                    .outputs = &order[n + 2]};
    g->outputs[0] = output;
    assert_ok(graph_finish(g));
    return g;
}

static int open_cpu(void **state)
{
    for (size_t i = 0; i < COUNT_OF(filter); i++)
        filter[i] = 1;
    for (size_t i = 0; i < COUNT_OF(image); i++)
        image[i] = 2;
    backend_settings settings = {.spec = &(backend_spec){"cpu", "cpu", "", NULL, 0},
                                 .formats = 1 << DEPUTY_ONNX};
    return engine_set_up(backend_open(&settings, NO_LIMIT, (backend **)state));
}

static int close_cpu(void **state)
{
    backend_close(*state);
    return 0;
}

static void shapes_are_found_without_a_rank_or_data(void **state)
{
    slice_request slice = {convolution(RECTIFIED), .threads = 1};
    compiled *c = NULL;
    assert_ok(backend_compile(*state, &slice, NO_LIMIT, &c));
    deputy_buffer out = {.shape.rank = DEPUTY_OPEN};
    deputy_call call = {&(deputy_buffer){NULL, sizeof image, image_shape}, .outputs = &out};
    assert_ok(compiled_shapes(c, &call, NO_LIMIT));
    assert_true(shape_equal(&out.shape, &result_shape));
    assert_null(out.data);
    compiled_release(c);
    graph_release(slice.graph);
}

static deputy_call call_for(deputy_buffer buffers[2], const deputy_shape *output_shape)
{
    memset(result, 0, sizeof result);
    buffers[0] = (deputy_buffer){image, sizeof image, image_shape};
    buffers[1] = (deputy_buffer){result, shape_bytes(DEPUTY_FLOAT32, output_shape), *output_shape};
    return (deputy_call){.inputs = buffers, .outputs = buffers + 1};
}

static void any_tensor_can_be_the_output_in_either_mode(void **state)
{
    const struct {
        int32_t tensor;
        const deputy_shape *shape;
        float value;
    } cases[] = {{IMAGE, &image_shape, 2},
                 {FILTER, &filter_shape, 1},
                 {RECTIFIED, &result_shape, 2 * 9 * CHANNELS}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        slice_request slice = {convolution(cases[i / 2].tensor), .mode = i % 2, .threads = 1};
        compiled *c = NULL;
        deputy_buffer buffers[2];
        deputy_call call = call_for(buffers, cases[i / 2].shape);
        assert_ok(backend_compile(*state, &slice, NO_LIMIT, &c));
        assert_ok(compiled_run(c, &call, NO_LIMIT, NULL));
        assert_float_equal(result[shape_elements(cases[i / 2].shape) - 1], cases[i / 2].value, 0);
        compiled_release(c);
        graph_release(slice.graph);
    }
}

static void a_fused_kernels_time_goes_to_its_convolution(void **state)
{
    slice_request slice = {convolution(RECTIFIED), .threads = 1};
    slice.graph->view.node_count = 2;
    slice.graph->tensors[RECTIFIED].shape = result_shape;
    assert_ok(graph_finish(slice.graph));
    deputy_buffer buffers[2];
    deputy_call call = call_for(buffers, &result_shape);
    int64_t ns[2] = {0};
    assert_ok(backend_node_times(*state, &slice, &call, NO_LIMIT, ns));
    assert_true(ns[0] > 0);
    assert_int_equal(ns[1], 0);
    graph_release(slice.graph);
}

static void work_is_counted_once_shapes_are_known(void **state)
{
    (void)state;
    graph *g = convolution(RECTIFIED);
    assert_int_equal(op_count_macs(&g->view, &g->nodes[0]), 0);
    g->tensors[FILTERED].shape = g->tensors[RECTIFIED].shape = result_shape;
    const int64_t outputs = CHANNELS * (SIDE - 2) * (SIDE - 2);
    const struct {
        const char *op;
        int64_t macs;
    } cases[] = {{"Conv", outputs * CHANNELS * 9},
                 {"ConvTranspose", COUNT_OF(image) * CHANNELS * 9},
                 {"MatMul", outputs * SIDE},
                 {"ReduceSum", COUNT_OF(image)},
                 {"Unheard", outputs},
                 {"Reshape", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        g->nodes[0].op = cases[i].op;
        assert_int_equal(op_count_macs(&g->view, &g->nodes[0]), cases[i].macs);
    }
    graph_release(g);
}

static void what_cannot_be_written_is_named(void **state)
{
    (void)state;
    graph *g = convolution(RECTIFIED);
    void *model = NULL;
    size_t bytes = 0;
    g->tensors[FILTER].bytes = (size_t)3 << 30;
    assert_fails(onnx_format.write(&g->view, &model, &bytes), DEPUTY_UNSUPPORTED, "2 GiB");
    g->nodes[1].version = 11;
    assert_fails(onnx_format.write(&g->view, &model, &bytes), DEPUTY_INVALID, "two opsets");
    g->nodes[0].attribute_count = 1;
    g->nodes[0].attributes = &(deputy_attribute){"odd", DEPUTY_ATTRIBUTE_OPAQUE, 1, "\xff"};
    assert_fails(onnx_format.write(&g->view, &model, &bytes), DEPUTY_INVALID, "\"odd\"");
    assert_null(model);
    graph_release(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_are_found_without_a_rank_or_data),
        cmocka_unit_test(any_tensor_can_be_the_output_in_either_mode),
        cmocka_unit_test(a_fused_kernels_time_goes_to_its_convolution),
        cmocka_unit_test(work_is_counted_once_shapes_are_known),
        cmocka_unit_test(what_cannot_be_written_is_named),
    };
    return cmocka_run_group_tests(tests, open_cpu, close_cpu);
}
