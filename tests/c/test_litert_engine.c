/* The LiteRT engine, and cpu on top of it, at the edges of what they promise about buffers. */
#include "testing.h"

#include "backend/backend.h"
#include "backend/services.h"
#include "format/format.h"
#include "format/op_info.h"
#include "hosts/litert/delegate.h"
#include "litert/slice.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LENGTH 64

enum { X, HALVES, WEIGHTS, SUM, Y, TENSOR_COUNT };

static const int32_t positions[] = {X, HALVES, WEIGHTS, SUM, Y};
static const int32_t addends[] = {X, WEIGHTS};
static const uint16_t half_two = 0x4000;

static deputy_node node(const char *op, const int32_t *inputs, uint32_t count, int32_t output)
{
    return (deputy_node){.op = op,
                         .version = 2,
                         .inputs = inputs,
                         .input_count = count,
                         .outputs = &positions[output],
                         .output_count = 1};
}

/* y = |x + 2|, with the 2 in half precision. Every tensor is an output if `all_out`. */
static graph *sample(bool all_out)
{
    graph *g = NULL;
    assert_ok(graph_create(DEPUTY_TFLITE, TENSOR_COUNT, 3, 1, all_out ? TENSOR_COUNT : 1, &g));
    for (int t = 0; t < TENSOR_COUNT; t++)
        g->tensors[t] = (deputy_tensor){
            .index = t, .type = DEPUTY_FLOAT32, .shape = {1, {t == WEIGHTS ? 1 : LENGTH}}};
    g->tensors[HALVES] = (deputy_tensor){
        .type = DEPUTY_FLOAT16, .shape = {1, {1}}, .data = &half_two, .bytes = sizeof half_two};
    g->nodes[0] = node("DEQUANTIZE", &positions[HALVES], 1, WEIGHTS);
    g->nodes[1] = node("ADD", addends, 2, SUM);
    g->nodes[2] = node("ABS", &positions[SUM], 1, Y);
    g->inputs[0] = X;
    g->outputs[0] = Y;
    if (all_out)
        memcpy(g->outputs, positions, sizeof positions);
    assert_ok(graph_finish(g));
    return g;
}

static deputy_buffer vector(void *data, int64_t length)
{
    return (deputy_buffer){data, (size_t)length * sizeof(float), {1, {length}}};
}

static void fill(float *x, int length)
{
    for (int i = 0; i < length; i++)
        x[i] = (float)-i;
}

static void check(const float *y, int length)
{
    for (int i = 0; i < length; i++)
        assert_true(y[i] == (float)abs(2 - i));
}

static int open_library(void **state)
{
    return engine_set_up(litert_open(&core_services, NULL, (litert **)state));
}

static int close_library(void **state)
{
    litert_close(*state);
    return 0;
}

static void *compile(void **state, const graph *g)
{
    void *slice = NULL;
    assert_ok(litert_compile(*state, &g->view, &(litert_settings){0}, &slice));
    return slice;
}

static void a_buffer_may_end_at_a_guard_page_or_be_unaligned(void **state)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && !mprotect(pages + page, page, PROT_NONE) &&
                !mprotect(pages + 3 * page, page, PROT_NONE));
    graph *g = sample(false);
    void *slice = compile(state, g);
    for (int length = 1; length <= LENGTH; length++) {
        float *x = (float *)(pages + page) - length;
        float *y = (float *)(pages + 3 * page) - length;
        deputy_buffer input = vector(x, length), output = vector(y, length);
        fill(x, length);
        assert_ok(litert_slice_run(slice, &(deputy_call){.inputs = &input, .outputs = &output}));
        check(y, length);
    }
    litert_slice_release(slice);
    graph_release(g);
    munmap(pages, 4 * page);
}

static void an_output_never_outgrows_its_buffer(void **state)
{
    _Alignas(64) float x[2 * LENGTH], y[2 * LENGTH] = {0};
    graph *g = sample(false);
    void *slice = compile(state, g);
    deputy_buffer input = vector(x, 2 * LENGTH), output = vector(y, LENGTH);
    deputy_call call = {.inputs = &input, .outputs = &output};
    fill(x, 2 * LENGTH);
    assert_fails(litert_slice_run(slice, &call), DEPUTY_INVALID, "needs 512 bytes");
    assert_true(y[LENGTH] == 0);
    output = vector(y, 2 * LENGTH);
    input.bytes--;
    assert_fails(litert_slice_run(slice, &call), DEPUTY_INVALID, "input 0 has 511 bytes");
    input.bytes++;
    assert_ok(litert_slice_run(slice, &call));
    check(y, 2 * LENGTH);
    litert_slice_release(slice);
    graph_release(g);
}

static void shapes_follow_scalars_and_empty_inputs(void **state)
{
    static const deputy_shape shapes[] = {{2, {3, 5}}, {1, {0}}, {0, {0}}, {1, {7}}};
    graph *g = sample(false);
    void *slice = compile(state, g);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        deputy_buffer input = {.shape = shapes[i]}, output = {0};
        assert_ok(litert_slice_shapes(slice, &(deputy_call){.inputs = &input, .outputs = &output}));
        assert_true(
            shape_equal(&output.shape, shapes[i].rank ? &shapes[i] : &g->tensors[WEIGHTS].shape));
    }
    litert_slice_release(slice);
    graph_release(g);
}

static void every_tensor_may_be_an_output_in_every_run(void **state)
{
    _Alignas(64) float x[LENGTH], values[2][TENSOR_COUNT][LENGTH] = {0};
    graph *g = sample(true);
    void *slice = compile(state, g);
    fill(x, LENGTH);
    for (int run = 0; run < 2; run++) {
        deputy_buffer input = vector(x, 16 + run), outputs[TENSOR_COUNT];
        for (int t = 0; t < TENSOR_COUNT; t++)
            outputs[t] = vector(values[run][t], LENGTH);
        assert_ok(litert_slice_run(slice, &(deputy_call){.inputs = &input, .outputs = outputs}));
        assert_int_equal(outputs[SUM].shape.dims[0], 16 + run);
        assert_memory_equal(values[run][X], x, input.bytes);
        assert_memory_equal(values[run][HALVES], &half_two, sizeof half_two);
        assert_true(values[run][WEIGHTS][0] == 2 && values[run][SUM][5] == -3);
        check(values[run][Y], 16 + run);
    }
    litert_slice_release(slice);
    graph_release(g);
}

static int thread_count(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void slices_of_cpu_share_their_threads(void **state)
{
    (void)state;
    const backend_spec spec = {.name = "cpu", .kind = "cpu", .argument = ""};
    const backend_settings settings = {.spec = &spec, .formats = 1U << DEPUTY_TFLITE};
    backend *cpu = NULL;
    graph *whole = sample(false), *last = NULL;
    compiled *slices[8];
    assert_ok(backend_open(&settings, NO_LIMIT, &cpu));
    assert_ok(graph_extract_range(whole, 2, 1, &last));
    int before = thread_count();
    for (size_t i = 0; i < COUNT_OF(slices); i++)
        assert_ok(backend_compile(cpu, &(slice_request){last, 0, 3}, NO_LIMIT, &slices[i]));
    assert_int_equal(thread_count() - before, 2);
    /* Each still runs when those before it have gone. */
    for (size_t i = 0; i < COUNT_OF(slices); i++) {
        float x[LENGTH], y[LENGTH];
        deputy_buffer input = vector(x, LENGTH), output = vector(y, LENGTH);
        fill(x, LENGTH);
        assert_ok(compiled_run(slices[i], &(deputy_call){.inputs = &input, .outputs = &output},
                               NO_LIMIT, NULL));
        assert_true(y[9] == 9);
        compiled_release(slices[i]);
    }
    backend_close(cpu);
    graph_release(last);
    graph_release(whole);
}

/* As in a C++ application that uses CompiledModel. */
static void the_host_may_be_the_standbys_own_library(void **state)
{
    deputy_options *given = NULL;
    session *s = NULL;
    litert_settings settings = {0};
    assert_ok(given_create(&given));
    assert_ok(given_set(given, "policy", "cpu", true));
    assert_ok(given_set(given, "cache_dir", "off", true));
    assert_ok(session_create(given, &(session_host){.name = "LiteRT"}, &s));
    assert_ok(delegate_create(s, DELEGATE_COPY_OF_BUFFER, &settings.delegate));

    graph *g = sample(false);
    void *slice = NULL;
    float x[LENGTH], y[LENGTH];
    deputy_buffer input = vector(x, LENGTH), output = vector(y, LENGTH);
    fill(x, LENGTH);
    assert_ok(litert_compile(*state, &g->view, &settings, &slice));
    assert_ok(litert_slice_run(slice, &(deputy_call){.inputs = &input, .outputs = &output}));
    check(y, LENGTH);
    assert_int_equal(journal_counter(session_journal(s), COUNTER_RUNS), 1);

    litert_slice_release(slice);
    delegate_destroy(settings.delegate);
    session_release(s);
    given_destroy(given);
    graph_release(g);
}

static void a_model_that_is_cut_short_is_invalid(void **state)
{
    graph *g = sample(false);
    void *bytes = NULL;
    size_t size = 0;
    litert_model *model = NULL;
    assert_ok(tflite_format.write(&g->view, &bytes, &size));
    assert_fails(litert_load(*state, bytes, size / 2, &(litert_settings){0}, &model),
                 DEPUTY_INVALID, "cut short");
    free(bytes);
    graph_release(g);
}

static void work_is_counted_from_shapes(void **state)
{
    (void)state;
    static const struct {
        const char *op;
        deputy_shape first, second, third, output;
        int64_t macs;
    } rows[] = {
        {"CONV_2D", {4, {1, 8, 8, 3}}, {4, {5, 3, 3, 3}}, {0}, {4, {1, 4, 4, 5}}, 4 * 4 * 5 * 27},
        {"DEPTHWISE_CONV_2D",
         {4, {1, 8, 8, 3}},
         {4, {1, 3, 3, 3}},
         {0},
         {4, {1, 8, 8, 3}},
         192 * 9},
        {"TRANSPOSE_CONV",
         {1, {4}},
         {4, {5, 2, 2, 3}},
         {4, {1, 4, 4, 3}},
         {4, {1, 8, 8, 5}},
         48 * 20},
        {"FULLY_CONNECTED", {2, {2, 7}}, {2, {5, 7}}, {0}, {2, {2, 5}}, 70},
        {"BATCH_MATMUL", {3, {2, 3, 4}}, {3, {2, 4, 5}}, {0}, {3, {2, 3, 5}}, 120},
        {"CONV_2D", {DEPUTY_OPEN, {0}}, {0}, {0}, {1, {DEPUTY_OPEN}}, 0},
    };
    for (size_t r = 0; r < COUNT_OF(rows); r++) {
        const deputy_tensor tensors[] = {{.shape = rows[r].first},
                                         {.shape = rows[r].second},
                                         {.shape = rows[r].third},
                                         {.shape = rows[r].output}};
        const deputy_node one = node(rows[r].op, positions, 3, 3);
        assert_int_equal(op_count_macs(&(deputy_graph){.tensors = tensors}, &one), rows[r].macs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_may_end_at_a_guard_page_or_be_unaligned),
        cmocka_unit_test(an_output_never_outgrows_its_buffer),
        cmocka_unit_test(shapes_follow_scalars_and_empty_inputs),
        cmocka_unit_test(every_tensor_may_be_an_output_in_every_run),
        cmocka_unit_test(slices_of_cpu_share_their_threads),
        cmocka_unit_test(the_host_may_be_the_standbys_own_library),
        cmocka_unit_test(a_model_that_is_cut_short_is_invalid),
        cmocka_unit_test(work_is_counted_from_shapes),
    };
    return cmocka_run_group_tests(tests, open_library, close_library);
}
