#include "rig.h"

#include "backend/scratch.h"
#include "base/text.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char temporary[] = "/tmp/deputy-test-XXXXXX";

int rig_set_up(void **state)
{
    (void)state;
    setenv("DEPUTY_BACKEND_PATH", BUILD_FOLDER "/fixtures/backends", 1);
    return mkdtemp(temporary) ? setenv("TMPDIR", temporary, 1) : -1;
}

int rig_tear_down(void **state)
{
    (void)state;
    scratch_remove(temporary);
    return 0;
}

graph *rig_graph(uint32_t count)
{
    static const float ramp[RIG_WIDTH] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    static const int32_t operands[] = {0, 1};
    graph *g = NULL;
    assert_ok(graph_create(DEPUTY_TFLITE, count + 2, count, 1, count, &g));
    for (uint32_t t = 0; t < count + 2; t++)
        g->tensors[t] = (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = {1, {RIG_WIDTH}}};
    g->tensors[1].data = ramp;
    g->tensors[1].bytes = sizeof ramp;
    for (uint32_t n = 0; n < count; n++) {
        g->outputs[n] = (int32_t)n + 2;
        g->nodes[n] = (deputy_node){.name = pool_format(&g->pool, "add%u", n),
                                    .op = "ADD",
                                    .version = 1,
                                    .input_count = 2,
                                    .inputs = operands,
                                    .output_count = 1,
                                    .outputs = &g->outputs[n]};
    }
    assert_ok(graph_finish(g));
    return g;
}

deputy_status rig_open_backend(const char *argument, backend_settings settings, backend **out)
{
    backend_spec spec = {.name = "faulty", .kind = "faulty", .argument = argument};
    settings.spec = &spec;
    settings.formats = 1U << DEPUTY_TFLITE;
    return backend_open(&settings, AMPLE, out);
}

void rig_open(rig *r, const char *argument, bool isolated)
{
    *r = (rig){.slice = {.graph = rig_graph(1), .threads = 1}};
    assert_ok(rig_open_backend(argument, (backend_settings){.isolated = isolated}, &r->backend));
    size_t bytes = RIG_WIDTH * sizeof(float);
    assert_ok(shared_memory_create(2 * bytes, false, &r->memory));
    r->input = r->memory->data;
    r->output = r->input + RIG_WIDTH;
    r->buffers[0] = (deputy_buffer){r->input, bytes, {1, {RIG_WIDTH}}};
    r->buffers[1] = (deputy_buffer){r->output, bytes, {1, {RIG_WIDTH}}};
    r->call = (deputy_call){.inputs = r->buffers, .outputs = r->buffers + 1};
}

void rig_compile(rig *r)
{
    compiled_release(r->compiled);
    assert_ok(backend_compile(r->backend, &r->slice, AMPLE, &r->compiled));
}

deputy_status rig_run(rig *r, timeout limit)
{
    static atomic_int serial;
    float value = (float)(++serial % 100000);
    for (int i = 0; i < RIG_WIDTH; i++)
        r->input[i] = value;
    TRY(compiled_run(r->compiled, &r->call, limit, NULL));
    for (int i = 0; i < RIG_WIDTH; i++)
        if (r->output[i] != value + (float)i)
            return fail(DEPUTY_LIMIT_MISSED, "a wrong answer");
    return DEPUTY_OK;
}

void rig_close(rig *r)
{
    compiled_release(r->compiled);
    backend_close(r->backend);
    graph_release(r->slice.graph);
    shared_memory_free(r->memory);
}

int rig_fact(const backend *b, const char *name)
{
    json_t *facts = json_loads(backend_capabilities(b)->extension, 0, NULL);
    assert_non_null(json_object_get(facts, name));
    int value = (int)json_integer_value(json_object_get(facts, name));
    json_decref(facts);
    return value;
}

int count_files(const char *folder)
{
    DIR *opened = opendir(folder);
    if (!opened)
        return -1;
    int count = 0;
    while (readdir(opened))
        count++;
    closedir(opened);
    return count - 2;
}

bool process_is_running(int process)
{
    char text[512];
    FILE *file = fopen(text_format(text, sizeof text, "/proc/%d/stat", process), "re");
    if (!file)
        return false;
    const char *state = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return state && state[2] != 'Z';
}
