/* Real TFLite models, cut at random and run slice by slice on cpu, answer as they do whole. */
#include "testing.h"

#include "backend/backend.h"
#include "backend/services.h"
#include "hosts/litert/import.h"
#include "litert/litert.h"
#include "os/file.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MODELS SOURCE_FOLDER "/../shared/models/tflite/*.tflite"
/* Larger models add time, and no other op. */
#define MOST_MACS (EMULATED ? 15000000 : 400000000)
#define ROUNDS 2
#define MEAN_SLICE_NODES 8

typedef struct trial {
    backend *cpu;
    graph *graph;
    void **values; /* For each tensor that has been computed. */
    unsigned seed;
} trial;

static TfLiteStatus capture(TfLiteContext *context, TfLiteDelegate *delegate)
{
    imported *in = delegate->data;
    return in->graph || import_subgraph(context, false, in) == DEPUTY_OK ? TFLITE_OK : TFLITE_ERROR;
}

static bool suits(const imported *in)
{
    int64_t macs = 0;
    for (uint32_t n = 0; n < in->graph->view.node_count; n++) {
        if (in->refusals[n])
            return false;
        macs += in->graph->nodes[n].macs;
    }
    return macs <= MOST_MACS;
}

/* At an odd address, and without padding, so that a sanitizer sees any copy that strays. */
static void *new_values(size_t bytes)
{
    char *block = malloc(bytes + 1);
    assert_non_null(block);
    return memset(block + 1, 0xff, bytes);
}

static void free_values(void *values)
{
    if (values)
        free((char *)values - 1);
}

static void fill_input(trial *t, int32_t input)
{
    const deputy_tensor *tensor = &t->graph->tensors[input];
    t->values[input] = new_values(tensor->bytes);
    size_t count = shape_elements(&tensor->shape);
    for (size_t i = 0; i < count; i++) {
        int32_t index = rand_r(&t->seed) % 100;
        float real = (float)index / 50 - 1;
        if (type_bits(tensor->type) == 32)
            memcpy((char *)t->values[input] + 4 * i,
                   tensor->type == DEPUTY_FLOAT32 ? (void *)&real : &index, 4);
        else
            memset((char *)t->values[input] + i * (tensor->bytes / count), rand_r(&t->seed),
                   tensor->bytes / count);
    }
}

static void run_slice(trial *t, uint32_t first, uint32_t count)
{
    graph *g = NULL;
    compiled *c = NULL;
    assert_ok(graph_extract_range(t->graph, first, count, &g));
    assert_ok(backend_compile(t->cpu, &(slice_request){g, 0, 2}, NO_LIMIT, &c));
    deputy_buffer *buffers = calloc(g->view.input_count + g->view.output_count, sizeof *buffers);
    assert_non_null(buffers);
    deputy_call call = {.inputs = buffers, .outputs = buffers + g->view.input_count};
    for (uint32_t i = 0; i < g->view.input_count; i++) {
        const deputy_tensor *tensor = &g->tensors[g->inputs[i]];
        buffers[i] = (deputy_buffer){t->values[tensor->index], tensor->bytes, tensor->shape};
    }
    assert_ok(compiled_shapes(c, &call, NO_LIMIT));
    for (uint32_t o = 0; o < g->view.output_count; o++) {
        int32_t index = g->tensors[g->outputs[o]].index;
        t->graph->tensors[index].shape = call.outputs[o].shape;
        t->graph->tensors[index].bytes = call.outputs[o].bytes;
        free_values(t->values[index]);
        call.outputs[o].data = t->values[index] = new_values(call.outputs[o].bytes);
    }
    assert_ok(compiled_run(c, &call, NO_LIMIT, NULL));
    free(buffers);
    compiled_release(c);
    graph_release(g);
}

static void run_in_slices(trial *t)
{
    uint32_t count = t->graph->view.node_count;
    for (uint32_t first = 0, end = 1; first < count; end++) {
        if (end < count && rand_r(&t->seed) % MEAN_SLICE_NODES != 0)
            continue;
        run_slice(t, first, end - first);
        first = end;
    }
}

static double relative_error(const deputy_tensor *tensor, const void *got, const void *wanted)
{
    double difference = 0, size = 1e-30;
    for (size_t i = 0; i < tensor_value_count(tensor); i++) {
        double a = 0, b = 0;
        tensor_read(tensor, got, i, 1, &a);
        tensor_read(tensor, wanted, i, 1, &b);
        difference += (a - b) * (a - b);
        size += b * b;
    }
    return sqrt(difference / size);
}

static void check_model(backend *cpu, const char *path, graph *g)
{
    trial t = {.cpu = cpu, .graph = g, .values = calloc(g->view.tensor_count, sizeof(void *))};
    void **whole = calloc(g->view.output_count, sizeof *whole);
    assert_true(t.values && whole);
    for (uint32_t i = 0; i < g->view.input_count; i++)
        fill_input(&t, g->inputs[i]);
    run_slice(&t, 0, g->view.node_count);
    for (uint32_t o = 0; o < g->view.output_count; o++) {
        whole[o] = t.values[g->outputs[o]];
        t.values[g->outputs[o]] = NULL;
    }
    for (unsigned seed = 1; seed <= ROUNDS; seed++) {
        t.seed = seed;
        run_in_slices(&t);
        for (uint32_t o = 0; o < g->view.output_count; o++) {
            int32_t output = g->outputs[o];
            double error = relative_error(&g->tensors[output], t.values[output], whole[o]);
            if (!(error <= 1e-4))
                fail_msg("%s, seed %u: output %u is off by %g", path, seed, o, error);
        }
    }
    for (uint32_t i = 0; i < g->view.tensor_count; i++)
        free_values(t.values[i]);
    for (uint32_t o = 0; o < g->view.output_count; o++)
        free_values(whole[o]);
    free(t.values);
    free(whole);
}

static bool check_file(litert *library, backend *cpu, const char *path)
{
    void *bytes = NULL;
    size_t size = 0;
    imported in = {0};
    litert_model *model = NULL;
    TfLiteDelegate delegate = {.data = &in, .Prepare = capture};
    const litert_settings settings = {.kernels = LITERT_BUILTIN, .delegate = &delegate};
    assert_ok(file_read(path, INT32_MAX, &bytes, &size));
    bool checked =
        litert_load(library, bytes, size, &settings, &model) == DEPUTY_OK && in.graph && suits(&in);
    if (checked)
        check_model(cpu, path, in.graph);
    graph_release(in.graph);
    litert_unload(model);
    free(bytes);
    return checked;
}

static void random_cuts_change_no_answer(void **state)
{
    (void)state;
    glob_t models;
    if (glob(MODELS, 0, NULL, &models) != 0) {
        print_message("needs the real models in ../shared\n");
        skip();
    }
    litert *library = NULL;
    backend *cpu = NULL;
    const backend_spec spec = {.name = "cpu", .kind = "cpu", .argument = ""};
    const backend_settings settings = {.spec = &spec, .formats = 1U << DEPUTY_TFLITE};
    assert_ok(litert_open(&core_services, NULL, &library));
    assert_ok(backend_open(&settings, NO_LIMIT, &cpu));
    size_t checked = 0;
    for (size_t i = 0; i < models.gl_pathc; i++)
        checked += check_file(library, cpu, models.gl_pathv[i]);
    print_message("%zu of %zu models\n", checked, models.gl_pathc);
    assert_true(checked > (EMULATED ? 0 : models.gl_pathc / 2));
    backend_close(cpu);
    litert_close(library);
    globfree(&models);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_cuts_change_no_answer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
