/* Profiles as OpenVINO words them, with times that no machine's speed can change. */
#include "testing.h"

#include "format/op_info.h"
#include "layers.h"

#define NODES 3

static deputy_status refuse(deputy_status status, const char *format, ...)
{
    (void)format;
    return status;
}

static deputy_status attribute(deputy_format format, ov_profiling_info_t *layers, size_t count,
                               int64_t *out_ns)
{
    const deputy_node nodes[NODES] = {
        {.op = "CONV_2D", .output_count = 1, .outputs = (int32_t[]){1}},
        {.op = "DEPTHWISE_CONV_2D", .output_count = 1, .outputs = (int32_t[]){2}},
        {.op = "CONV_2D", .output_count = 1, .outputs = (int32_t[]){3}},
    };
    static const deputy_tensor tensors[4];
    deputy_graph g = {.format = format,
                      .tensor_count = 4,
                      .node_count = NODES,
                      .tensors = tensors,
                      .nodes = nodes};
    for (size_t i = 0; i < count; i++)
        layers[i].status = EXECUTED;
    return layers_to_nodes(&(deputy_core){.fail = refuse, .describe = op_describe}, &g,
                           &(ov_profiling_info_list_t){layers, count}, out_ns);
}

static void a_change_of_layout_counts_towards_the_node_that_feeds_it(void **state)
{
    (void)state;
    ov_profiling_info_t tflite[] = {
        {.node_name = "tensor_0_f32_bf16_Transpose_11", .real_time = 1},
        {.node_name = "Convolution_14", .real_time = 2},
        {.node_name = "0", .real_time = 4},
        {.node_name = "GroupConvolution_31", .real_time = 8},
        {.node_name = "Convolution_41", .real_time = 16},
        {.node_name = "Convolution_41_acdb_abcd_Result_45", .real_time = 32},
        {.node_name = "0_acdb_abcd_Result_46", .real_time = 64},
    };
    int64_t ns[NODES];
    assert_int_equal(attribute(DEPUTY_TFLITE, tflite, COUNT_OF(tflite), ns), DEPUTY_OK);
    assert_memory_equal(ns, ((int64_t[]){71000, 8000, 48000}), sizeof ns);

    ov_profiling_info_t onnx[] = {
        {.node_name = "n0/WithoutBiases", .real_time = 1},
        {.node_name = "t2", .real_time = 2},
        {.node_name = "n2", .real_time = 4},
        {.node_name = "t2_acdb_abcd_t2/sink_port_0", .real_time = 8},
    };
    assert_int_equal(attribute(DEPUTY_ONNX, onnx, COUNT_OF(onnx), ns), DEPUTY_OK);
    assert_memory_equal(ns, ((int64_t[]){1000, 10000, 4000}), sizeof ns);
}

static void a_profile_that_is_mostly_nameless_is_set_aside(void **state)
{
    (void)state;
    ov_profiling_info_t layers[] = {
        {.node_name = "0", .real_time = 1},
        {.node_name = "Transpose_2_abcd_acdb_Result_1", .real_time = 2},
    };
    int64_t ns[NODES];
    assert_int_equal(attribute(DEPUTY_TFLITE, layers, COUNT_OF(layers), ns), DEPUTY_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_of_layout_counts_towards_the_node_that_feeds_it),
        cmocka_unit_test(a_profile_that_is_mostly_nameless_is_set_aside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
