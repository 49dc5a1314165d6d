/* The simulated NPU, through the backend layer and on the real CPU engines. */
#include "testing.h"

#include "backend/backend.h"
#include "base/clock.h"
#include "os/file.h"
#include "os/shared_memory.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VALUES 64
#define BYTES (VALUES * sizeof(float))
#define AMPLE_TIMEOUT ((timeout){.ns = 60 * SECOND})
#define OPTIONS(...) ((const char *[]){__VA_ARGS__, NULL})
#define assert_near(a, b, tolerance) assert_true(fabs((double)(a) - (double)(b)) <= (tolerance))

static const deputy_format formats[] = {DEPUTY_TFLITE, DEPUTY_ONNX};
static char folder[] = "/tmp/deputy-sim-XXXXXX";
static char file[64];
static shared_memory *memory;
static float *input, *output;

typedef struct rig {
    deputy_format format;
    bool isolated, serving;
    int mode;
    backend *backend;
    graph *graph;
    compiled *compiled;
    int64_t device_ns;
} rig;

/* `options` alternates keys and values. */
static deputy_status open_sim(rig *r, const char *profile, const char *const *words)
{
    deputy_option list[8];
    backend_spec spec = {.name = "sim", .kind = "sim", .argument = profile, .options = list};
    for (; words && words[0]; words += 2)
        list[spec.option_count++] = (deputy_option){words[0], words[1]};
    backend_settings settings = {
        .spec = &spec, .formats = 1u << r->format, .isolated = r->isolated, .serving = r->serving};
    return backend_open(&settings, AMPLE_TIMEOUT, &r->backend);
}

static void close_rig(rig *r)
{
    compiled_release(r->compiled);
    backend_close(r->backend);
    graph_release(r->graph);
    r->compiled = NULL;
    r->backend = NULL;
    r->graph = NULL;
}

/* Part of y = -exp(-x), whose nodes have the indexes 10, 11 and 12. */
static graph *make_chain(deputy_format format, uint32_t first, uint32_t count)
{
    static const char *const ops[][3] = {{"NEG", "EXP", "NEG"}, {"Neg", "Exp", "Neg"}};
    static const char *const names[] = {"x", "a b", "middle", "y"};
    static const int32_t positions[] = {0, 1, 2, 3};
    graph *g;
    assert_ok(graph_create(format, count + 1, count, 1, 1, &g));
    for (uint32_t t = 0; t <= count; t++)
        g->tensors[t] = (deputy_tensor){
            .name = names[first + t], .type = DEPUTY_FLOAT32, .shape = {2, {1, VALUES}}};
    for (uint32_t n = 0; n < count; n++)
        g->nodes[n] = (deputy_node){.op = ops[format][first + n],
                                    .index = (int32_t)(10 + first + n),
                                    .version = format == DEPUTY_ONNX ? 17 : 1,
                                    .input_count = 1,
                                    .output_count = 1,
                                    .inputs = &positions[n],
                                    .outputs = &positions[n + 1],
                                    .macs = VALUES};
    g->outputs[0] = (int32_t)count;
    assert_ok(graph_finish(g));
    return g;
}

/* From 16 channels to 16, on 8 by 8 pixels. It is only ever judged and priced. */
static graph *make_convolution(deputy_format format, int64_t kernel)
{
    static const float weights[16 * 16 * 3 * 3];
    static const int32_t positions[] = {0, 1, 2};
    static const deputy_attribute pad = {"auto_pad", DEPUTY_ATTRIBUTE_TEXT, 10, "SAME_UPPER"};
    bool onnx = format == DEPUTY_ONNX;
    graph *g;
    assert_ok(graph_create(format, 3, 1, 1, 1, &g));
    g->tensors[0] = g->tensors[2] =
        (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = {4, {1, onnx ? 16 : 8, 8, onnx ? 8 : 16}}};
    g->tensors[1] =
        (deputy_tensor){.type = DEPUTY_FLOAT32,
                        .shape = {4, {16, onnx ? 16 : kernel, kernel, onnx ? kernel : 16}},
                        .data = weights,
                        .bytes = (size_t)(1024 * kernel * kernel)};
    g->nodes[0] = (deputy_node){.op = onnx ? "Conv" : "CONV_2D",
                                .input_count = 2,
                                .output_count = 1,
                                .attribute_count = onnx,
                                .inputs = positions,
                                .outputs = positions + 2,
                                .attributes = &pad,
                                .macs = 64 * 256 * kernel * kernel};
    g->outputs[0] = 2;
    assert_ok(graph_finish(g));
    return g;
}

static deputy_status compile(rig *r, graph *g)
{
    compiled_release(r->compiled);
    r->compiled = NULL;
    graph_release(r->graph);
    r->graph = g;
    return backend_compile(r->backend, &(slice_request){g, r->mode, 1}, AMPLE_TIMEOUT,
                           &r->compiled);
}

static void start(rig *r, const char *profile, const char *const *words)
{
    close_rig(r);
    assert_ok(open_sim(r, profile, words));
    assert_ok(compile(r, make_chain(r->format, 0, 3)));
    for (int i = 0; i < VALUES; i++)
        input[i] = (float)i / 17 - 2;
}

static deputy_status run_within(rig *r, timeout limit)
{
    deputy_buffer in = {input, BYTES, {2, {1, VALUES}}};
    deputy_buffer out = {output, BYTES, in.shape};
    deputy_call call = {.inputs = &in, .outputs = &out};
    deputy_status status = compiled_run(r->compiled, &call, limit, NULL);
    r->device_ns = call.device_ns;
    return status;
}

static deputy_status run(rig *r)
{
    return run_within(r, AMPLE_TIMEOUT);
}

static double relative_error(void)
{
    double error = 0;
    double size = 0;
    for (int i = 0; i < VALUES; i++) {
        error += pow(output[i] + exp(-(double)input[i]), 2);
        size += exp(-2.0 * input[i]);
    }
    return sqrt(error / size);
}

static void write_file(const char *text)
{
    assert_ok(file_replace(file, text, strlen(text), 0600));
}

static void opens_every_shipped_profile(void **state)
{
    (void)state;
    glob_t found;
    assert_int_equal(glob(SOURCE_FOLDER "/data/devices/*.json", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *name = strrchr(found.gl_pathv[i], '/') + 1;
        *strrchr(name, '.') = '\0';
        rig r = {0};
        assert_ok(open_sim(&r, name, NULL));
        const deputy_capabilities *c = backend_capabilities(r.backend);
        assert_int_equal(c->timing, DEPUTY_TIMING_SIMULATED);
        assert_non_null(strstr(c->device, "simulated"));
        assert_int_equal(!(c->features & DEPUTY_ESTIMATES_CPU), strcmp(name, "ideal") == 0);
        close_rig(&r);
    }
    globfree(&found);
}

static void lays_options_over_a_file_over_its_base(void **state)
{
    (void)state;
    write_file("\xef\xbb\xbf{\r\n\"schema\": 1, \"base\": \"generic\",\r\n\"launch_us\": 7,"
               "\"max_rank\": 2}\r\n");
    rig r = {0};
    assert_ok(open_sim(&r, file, OPTIONS("cpu", "null", "max_rank", "3", "version", "2.10")));
    const deputy_capabilities *c = backend_capabilities(r.backend);
    assert_true(c->launch_us == 7 && c->max_rank == 3 && c->tops == 4);
    assert_false(c->features & DEPUTY_ESTIMATES_CPU);
    assert_memory_equal(c->version, "2.10,", 5);
    close_rig(&r);
}

static void names_what_is_wrong_in_a_profile(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"lunch_us", "1", "unknown key \"lunch_us\": use one of"},
        {"launch_us", "-1", "\"launch_us\" must be a number from 0"},
        {"cores", "1.5", "\"cores\" must be a whole number"},
        {"alignment", "48", "power of two"},
        {"bandwidth_gb_s", "null", "\"bandwidth_gb_s\" is missing"},
        {"types", "[\"int7\"]", "\"types\" cannot be \"int7\": use float32"},
        {"modes", "[{\"precision\": \"int8\"}]", "\"modes[0].tops\" is missing"},
        {"rules", "[", "not valid JSON"},
        {"rules", "[3]", "\"rules[1]\" must be an object"},
        {"rules", "[{\"ops\": [], \"when\": {\"rank\": {}}}]", "\"rules[1].when.rank\" must be"},
        {"thermal", "{}", "\"thermal.rise_c_per_w\" is missing"},
        {"faults", "crush", "unknown kind \"crush\": use one of"},
        {"faults", "crash hang", "put \";\" between"},
        {"faults", "crash call=3-2", "give N, N-M or N-"},
        {"faults", "crash on=run", "unknown key \"on\""},
        {"faults", "nan in=compile", "leave out in="},
        {"faults", "crash size=2", "leave out size="},
        {"faults", "crash mode=fp16", "one of the profile's modes"},
    };
    static const char *const files[][2] = {
        {"", "line 1"},
        {"[]", "\"schema\" must be 1"},
        {"{\"schema\": 2}", "upgrade Deputy"},
        {"{\"schema\": 1, \"base\": \"./file\"}", "circle"},
    };
    rig r = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(open_sim(&r, "ideal", OPTIONS(cases[i][0], cases[i][1])), DEPUTY_INVALID,
                     cases[i][2]);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_file(files[i][0]);
        assert_fails(open_sim(&r, file, NULL), DEPUTY_INVALID, files[i][1]);
    }
    assert_fails(open_sim(&r, "rk9999", NULL), DEPUTY_INVALID, "no device profile \"rk9999\"");
}

static deputy_verdict judge(deputy_format format, int64_t kernel, const char *key,
                            const char *value)
{
    rig r = {.format = format, .graph = make_convolution(format, kernel)};
    deputy_verdict verdict;
    assert_ok(open_sim(&r, "ideal", OPTIONS(key, value)));
    assert_ok(backend_accept(r.backend, &(slice_request){r.graph, 0, 1}, AMPLE_TIMEOUT, &verdict));
    if (verdict.support == DEPUTY_SUPPORT_PARTLY)
        assert_fails(compile(&r, graph_retain(r.graph)), DEPUTY_UNSUPPORTED, verdict.reason);
    close_rig(&r);
    return verdict;
}

static void judges_nodes_by_its_rules(void **state)
{
    (void)state;
    const char *small =
        "[{\"ops\": [\"CONV_2D\", \"Conv\"], \"when\": {\"output_channels\": 16,"
        "\"depthwise\": 0}, \"limits\": {\"stride\": 1, \"kernel\": {\"max\": 2}}}]";
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        assert_int_equal(judge(formats[i], 1, "rules", small).support, DEPUTY_SUPPORT_YES);
        deputy_verdict v = judge(formats[i], 3, "rules", small);
        assert_int_equal(v.support, DEPUTY_SUPPORT_PARTLY);
        assert_string_equal(v.parameter, "kernel");
        assert_string_equal(v.reason, "kernel is 3; the device allows {\"max\": 2}");
        v = judge(formats[i], 1, "max_tensor_bytes", "4095");
        assert_int_equal(v.support, DEPUTY_SUPPORT_NO);
        assert_string_equal(v.reason, "a tensor has 4096 bytes; the limit is 4095");
        v = judge(formats[i], 1, "types", "[\"int8\"]");
        assert_string_equal(v.reason, "the device has no float32");
        v = judge(formats[i], 1, "modes", "[{\"precision\": \"int8\", \"tops\": 1}]");
        assert_int_equal(v.support, DEPUTY_SUPPORT_NO);
        assert_string_equal(v.reason, "an int8 mode computes no floats");
        v = judge(formats[i], 1, "rules", "[{\"ops\": [\"C*\"], \"supported\": false}]");
        assert_int_equal(v.support, DEPUTY_SUPPORT_NO);
        assert_string_equal(judge(formats[i], 1, "faults", "refuse op=C*").reason,
                            "injected refusal");
    }
    const char *valid = "[{\"ops\": [\"*\"], \"limits\": {\"auto_pad\": [\"VALID\"]}}]";
    assert_string_equal(judge(DEPUTY_ONNX, 1, "rules", valid).parameter, "auto_pad");
    assert_int_equal(judge(DEPUTY_TFLITE, 1, "rules", valid).support, DEPUTY_SUPPORT_YES);
}

/* The 1x1 convolution has 32,768 operations, 1,024 bytes of weights and 8,192 of activations. */
static deputy_cost price(int mode, const char *const *words, deputy_cost *out_slice)
{
    write_file("{\"schema\": 1, \"name\": \"x\", \"bandwidth_gb_s\": 2, \"sram_bytes\": 8192,"
               "\"launch_us\": 10, \"transfer_ns_per_kb\": 100, \"power_mw\": 900,"
               "\"idle_power_mw\": 100, \"modes\": [{\"precision\": \"float32\", \"tops\": 0.032}],"
               "\"cpu\": {\"tops\": 0.004, \"cores\": 4, \"bandwidth_gb_s\": 100}}");
    rig r = {.graph = make_convolution(DEPUTY_TFLITE, 1)};
    deputy_cost node;
    assert_ok(open_sim(&r, file, words));
    assert_ok(backend_estimate(r.backend, &(slice_request){r.graph, mode, 2}, AMPLE_TIMEOUT,
                               out_slice, &node));
    close_rig(&r);
    return node;
}

static void prices_nodes_by_the_roofline(void **state)
{
    (void)state;
    deputy_cost slice;
    deputy_cost node = price(0, NULL, &slice);
    assert_int_equal(node.ns, 1024);
    assert_near(node.utilization, 1, 1e-9);
    assert_near(node.power_mw, 900, 1e-6);
    assert_int_equal(slice.ns, 10000 + 800 + 1024);
    assert_int_equal(slice.memory_bytes, 1024 + 8192);
    node = price(0, OPTIONS("sram_bytes", "0"), &slice);
    assert_int_equal(node.ns, (1024 + 8192) / 2);
    assert_near(node.power_mw, 500, 1e-6);
    assert_int_equal(price(0, OPTIONS("channel_block", "64"), &slice).ns, 4096);
    assert_int_equal(price(0, OPTIONS("cores", "128"), &slice).ns, 1024);
    node = price(0,
                 OPTIONS("rules",
                         "[{\"ops\": [\"*\"], \"efficiency\": 0.5, \"scratch\": 1},"
                         "{\"ops\": [\"*\"], \"when\": {\"kernel\": 1}, \"efficiency\": 0.1}]"),
                 &slice);
    assert_int_equal(node.ns, 10240);
    assert_int_equal(node.memory_bytes, 1024 + 4096);
    assert_near(node.utilization, 0.1, 1e-9);
    assert_int_equal(price(DEPUTY_DEVICES_CPU, NULL, &slice).ns, 16384);
}

static void rounds_results_to_the_modes_precision(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const char *all = "[{\"ops\": [\"*\"], \"supported\": true}]";
        rig r = {.format = formats[i]};
        start(&r, "ideal", NULL);
        assert_ok(run(&r));
        assert_true(relative_error() < 1e-6);
        r.mode = 1;
        start(&r, "generic", OPTIONS("rules", all));
        assert_ok(run(&r));
        assert_true(relative_error() > 1e-5 && relative_error() < 1e-3);
        deputy_tensor half = {.type = DEPUTY_FLOAT16, .shape = {1, {1}}};
        for (int v = 0; v < VALUES; v++) {
            double value = output[v];
            uint16_t bits;
            tensor_write(&half, &bits, 0, 1, &value);
            tensor_read(&half, &bits, 0, 1, &value);
            assert_true(value == output[v]);
        }
        input[0] = -12;
        assert_ok(run(&r));
        assert_true(isinf(output[0]) && isfinite(output[1]));
        close_rig(&r);
    }
}

static void a_nodes_error_is_the_same_however_the_model_is_sliced(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        rig r = {.format = formats[i]};
        start(&r, "ideal", OPTIONS("faults", "noise name=middle size=0.2"));
        assert_ok(run(&r));
        assert_near(relative_error(), 0.2, 0.04);
        float whole[VALUES];
        memcpy(whole, output, BYTES);
        for (uint32_t n = 0; n < 3; n++) {
            assert_ok(compile(&r, make_chain(r.format, n, 1)));
            assert_ok(run(&r));
            memcpy(input, output, BYTES);
        }
        assert_memory_equal(whole, output, BYTES);
        close_rig(&r);
    }
}

static void spoils_values_as_told(void **state)
{
    (void)state;
    const double first = exp(2);
    const struct {
        const char *fault;
        double first, second; /* Outputs 0 and 34, whose inputs are -2 and 0. */
    } cases[] = {
        {"zero", 0, 0},
        {"zero name=a\\ b", -1, -1},
        {"scale index=10 size=1", -first * first, -1},
        {"scale op=NEG size=1", -2 * first * first, -2},
        {"nan index=11", NAN, NAN},
        {"overflow op=EXP size=5", -INFINITY, -1},
        {"overflow", -first, -1},
        {"saturate index=11-12 size=5", -5, -1},
        {"wrong", -exp(2 - 63.0 / 17), -exp(1.0 / 17)},
        {"unwritten op=EXP", 7, 7},
        {"late size=1", 0x1.b4b4b4p53, 0x1.b4b4b4p53},
        {"zero index=13-; zero op=ADD; zero serving=true; zero call=2", -first, -1},
    };
    rig r = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(&r, "ideal", OPTIONS("faults", cases[i].fault));
        output[0] = output[34] = 7;
        assert_ok(run(&r));
        for (int at = 0; at <= 34; at += 34) {
            double wanted = at ? cases[i].second : cases[i].first;
            if (!(output[at] == wanted || fabs(output[at] - wanted) < 1e-4 ||
                  (isnan(wanted) && isnan(output[at]))))
                fail_msg("%s: %g, not %g", cases[i].fault, output[at], wanted);
        }
    }
    close_rig(&r);
}

/* Its Exp is wrapped as QDQ models have it, so a fault must reach past the QuantizeLinear. */
static void spoils_a_quantized_group_as_a_whole(void **state)
{
    (void)state;
    static const float scale = 0.125f;
    static const uint8_t zero_point = 100;
    static const int32_t ends[][4] = {
        {0, 6, 7, 1}, {1, 6, 7, 2}, {2, 0, 0, 3}, {3, 6, 7, 4}, {4, 6, 7, 5}};
    static const char *const ops[] = {"QuantizeLinear", "DequantizeLinear", "Exp", "QuantizeLinear",
                                      "DequantizeLinear"};
    static const uint32_t flags[] = {0, DEPUTY_NODE_JOINS_CONSUMER, 0, DEPUTY_NODE_JOINS_PRODUCER,
                                     0};
    graph *g;
    assert_ok(graph_create(DEPUTY_ONNX, 8, 5, 1, 1, &g));
    for (int t = 0; t < 6; t++)
        g->tensors[t] = (deputy_tensor){.type = t % 3 == 1 ? DEPUTY_UINT8 : DEPUTY_FLOAT32,
                                        .shape = {2, {1, VALUES}}};
    g->tensors[6] = (deputy_tensor){.type = DEPUTY_FLOAT32, .data = &scale, .bytes = 4};
    g->tensors[7] = (deputy_tensor){.type = DEPUTY_UINT8, .data = &zero_point, .bytes = 1};
    for (int n = 0; n < 5; n++)
        g->nodes[n] = (deputy_node){.op = ops[n],
                                    .version = 17,
                                    .flags = flags[n],
                                    .input_count = n == 2 ? 1 : 3,
                                    .output_count = 1,
                                    .inputs = ends[n],
                                    .outputs = &ends[n][3]};
    g->outputs[0] = 5;
    assert_ok(graph_finish(g));
    rig r = {.format = DEPUTY_ONNX};
    start(&r, "ideal", OPTIONS("faults", "scale op=Exp size=2"));
    assert_ok(compile(&r, g));
    assert_ok(run(&r));
    assert_true(output[34] == 3);
    close_rig(&r);
}

static void strikes_on_the_chosen_calls(void **state)
{
    (void)state;
    char faults[128];
    unlink(file);
    snprintf(faults, sizeof faults, "error call=2-6 every=2 serving=yes; reset while=%s", file);
    rig r = {.serving = true};
    start(&r, "ideal", OPTIONS("faults", faults));
    for (int call = 1; call <= 8; call++)
        assert_int_equal(run(&r), call % 2 == 0 && call <= 6 ? DEPUTY_FAILED : DEPUTY_OK);
    write_file("");
    assert_fails(run(&r), DEPUTY_RESET, "injected");
    unlink(file);
    assert_int_equal(run(&r), DEPUTY_RESET);
    assert_ok(compile(&r, make_chain(r.format, 0, 3)));
    assert_ok(run(&r));
    close_rig(&r);

    assert_fails(open_sim(&r, "", OPTIONS("faults", "error in=open")), DEPUTY_FAILED, "injected");
    assert_ok(open_sim(&r, "ideal", OPTIONS("faults", "error in=compile op=EXP")));
    assert_ok(compile(&r, make_chain(r.format, 0, 1)));
    assert_fails(compile(&r, make_chain(r.format, 0, 2)), DEPUTY_FAILED, "injected");
    close_rig(&r);
}

static void ends_its_worker_once_across_restarts(void **state)
{
    (void)state;
    static const char *const kinds[] = {"crash", "abort", "exit", "hang"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char faults[128];
        unlink(file);
        snprintf(faults, sizeof faults, "%s call=2 counter=%s", kinds[i], file);
        rig r = {.isolated = true};
        start(&r, "ideal", OPTIONS("faults", faults));
        assert_ok(run(&r));
        bool hangs = strcmp(kinds[i], "hang") == 0;
        assert_int_equal(run_within(&r, hangs ? (timeout){.ns = SECOND} : AMPLE_TIMEOUT),
                         hangs ? DEPUTY_TIMEOUT : DEPUTY_CRASHED);
        assert_ok(compile(&r, make_chain(r.format, 0, 3)));
        assert_ok(run(&r));
        assert_ok(run(&r));
        assert_true(relative_error() < 1e-6);
        struct stat calls;
        assert_int_equal(stat(file, &calls), 0);
        assert_int_equal(calls.st_size, 4);
        close_rig(&r);
    }
}

static int lowest_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    assert_true(descriptor >= 0 && close(descriptor) == 0);
    return descriptor;
}

static void leaks_as_told(void **state)
{
    (void)state;
    rig r = {0};
    start(&r, "ideal", OPTIONS("faults", "leak_files size=5"));
    int free_before = lowest_free_descriptor();
    assert_ok(run(&r));
    assert_true(lowest_free_descriptor() >= free_before + 5);
    r.isolated = true;
    start(&r, "ideal", OPTIONS("faults", "leak_memory size=16"));
    size_t bytes_before = backend_memory_bytes(r.backend);
    assert_ok(run(&r));
    assert_true(backend_memory_bytes(r.backend) > bytes_before + (12 << 20));
    close_rig(&r);
}

static void *run_elsewhere(void *r)
{
    return run(r) == DEPUTY_FAILED && strstr(status_message(), "thread") ? r : NULL;
}

static void can_be_bound_to_one_thread(void **state)
{
    (void)state;
    rig r = {0};
    start(&r, "ideal", OPTIONS("faults", "one_call; one_thread"));
    assert_ok(run(&r));
    pthread_t thread;
    void *refused;
    assert_int_equal(pthread_create(&thread, NULL, run_elsewhere, &r), 0);
    assert_int_equal(pthread_join(thread, &refused), 0);
    assert_non_null(refused);
    close_rig(&r);
}

static void loads_only_what_the_same_device_saved(void **state)
{
    (void)state;
    rig r = {0};
    void *blob;
    size_t bytes;
    compiled *loaded;
    start(&r, "ideal", NULL);
    assert_ok(compiled_save(r.compiled, AMPLE_TIMEOUT, &blob, &bytes));
    slice_request slice = {r.graph, 0, 1};
    assert_fails(backend_load(r.backend, &slice, blob, bytes - 1, AMPLE_TIMEOUT, &loaded),
                 DEPUTY_INVALID, "compile again");
    compiled_release(r.compiled);
    assert_ok(backend_load(r.backend, &slice, blob, bytes, AMPLE_TIMEOUT, &r.compiled));
    assert_ok(run(&r));
    assert_true(relative_error() < 1e-6);
    start(&r, "ideal", OPTIONS("version", "2"));
    slice.graph = r.graph;
    assert_fails(backend_load(r.backend, &slice, blob, bytes, AMPLE_TIMEOUT, &loaded),
                 DEPUTY_INVALID, "compile again");
    free(blob);
    close_rig(&r);
}

static void takes_its_simulated_time(void **state)
{
    (void)state;
    rig r = {0};
    int64_t began = clock_now();
    start(&r, "ideal",
          OPTIONS("compile_ms", "30", "faults", "slow call=2 size=3; slow call=3 op=EXP size=5",
                  "node_us", "2000", "real_time", "on"));
    assert_true(clock_now() - began >= 30 * MILLISECOND);
    static const int64_t wanted_ms[] = {6, 18, 14};
    for (size_t i = 0; i < COUNT_OF(wanted_ms); i++) {
        began = clock_now();
        assert_ok(run(&r));
        assert_near(r.device_ns, wanted_ms[i] * MILLISECOND, 10 * MICROSECOND);
        assert_true(clock_now() - began >= wanted_ms[i] * MILLISECOND);
    }
    close_rig(&r);
}

static double temperature(const rig *r)
{
    deputy_readings readings;
    assert_ok(backend_sense(r->backend, AMPLE_TIMEOUT, &readings));
    return readings.temperature_c;
}

static void heats_throttles_and_cools(void **state)
{
    (void)state;
    rig r = {0};
    /* A run is 100 simulated seconds at one watt, so real time hardly counts. */
    start(&r, "ideal",
          OPTIONS("launch_us", "1e8", "thermal",
                  "{\"rise_c_per_w\": 100, \"time_constant_s\": 1000}"));
    assert_near(temperature(&r), 25, 1e-9);
    assert_ok(run(&r));
    int64_t cold_ns = r.device_ns;
    assert_near(temperature(&r), 25 + 100 * (1 - exp(-0.1)), 0.5);
    for (int i = 0; i < 50; i++)
        assert_ok(run(&r));
    /* It settles where the throttled power holds the temperature. */
    double slowdown = (double)r.device_ns / (double)cold_ns;
    double hot = temperature(&r);
    assert_true(slowdown > 1.5);
    assert_near(hot, 25 + 100 / slowdown, 0.5);
    clock_sleep(10 * MILLISECOND);
    assert_true(temperature(&r) < hot);
    close_rig(&r);
}

static int set_up(void **state)
{
    (void)state;
    if (!mkdtemp(folder) || shared_memory_create(8192, false, &memory) != DEPUTY_OK)
        return -1;
    snprintf(file, sizeof file, "%s/file", folder);
    input = memory->data;
    output = input + 1024;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    shared_memory_free(memory);
    unlink(file);
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opens_every_shipped_profile),
        cmocka_unit_test(lays_options_over_a_file_over_its_base),
        cmocka_unit_test(names_what_is_wrong_in_a_profile),
        cmocka_unit_test(judges_nodes_by_its_rules),
        cmocka_unit_test(prices_nodes_by_the_roofline),
        cmocka_unit_test(rounds_results_to_the_modes_precision),
        cmocka_unit_test(a_nodes_error_is_the_same_however_the_model_is_sliced),
        cmocka_unit_test(spoils_values_as_told),
        cmocka_unit_test(spoils_a_quantized_group_as_a_whole),
        cmocka_unit_test(strikes_on_the_chosen_calls),
        cmocka_unit_test(ends_its_worker_once_across_restarts),
        cmocka_unit_test(leaks_as_told),
        cmocka_unit_test(can_be_bound_to_one_thread),
        cmocka_unit_test(loads_only_what_the_same_device_saved),
        cmocka_unit_test(takes_its_simulated_time),
        cmocka_unit_test(heats_throttles_and_cools),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
