#include "run/region_shape.h"

#include "os/shared_memory.h"
#include "plan/shape_range.h"
#include "rewrite/shape_reading.h"
#include "rewrite/shaping.h"
#include "run/headroom.h"

#include <private/block.h>

typedef struct engine {
    shaping_context context; /* First, so that the context leads back to its engine. */
    const environment *env;
    backend *cpu;
    sample *const *others; /* A range's other calls. */
    uint32_t other_count;
    pool pool;
} engine;

/* Copies the buffers into shared memory, where a worker can reach them. */
static deputy_status share(engine *e, const deputy_buffer *buffers, uint32_t count,
                           deputy_buffer **out, shared_memory **out_memory)
{
    *out = pool_copy(&e->pool, buffers, count * sizeof *buffers);
    if (!*out)
        return fail_memory();
    TRY(shared_memory_create(block_bytes(buffers, count, BLOCK_ALIGNMENT) + 1, false, out_memory));
    block_pack((*out_memory)->data, *out, count, BLOCK_ALIGNMENT);
    return DEPUTY_OK;
}

static timeout limit_of(const engine *e)
{
    return timeout_for(e->env, NAN, 600 * SECOND);
}

static deputy_status compile(const engine *e, graph *probe, int mode, compiled **out)
{
    TRY(headroom_make(e->env, e->cpu, graph_weight_bytes(&probe->view)));
    return backend_compile(e->cpu, &(slice_request){probe, mode, 1}, limit_of(e), out);
}

static int unoptimised_mode(const backend *cpu)
{
    const deputy_capabilities *about = backend_capabilities(cpu);
    for (uint32_t m = 0; m < about->mode_count; m++)
        if (about->modes[m].flags & DEPUTY_MODE_NOISE_FLOOR)
            return (int)m;
    return 0;
}

static deputy_status compile_for_shapes(const engine *e, graph *probe, compiled **out)
{
    if (probe->view.format != DEPUTY_ONNX)
        return compile(e, probe, 0, out);
    graph *reading = NULL;
    TRY(shape_reading_graph(probe, &reading));
    deputy_status status = compile(e, reading, unoptimised_mode(e->cpu), out);
    graph_release(reading);
    return status;
}

static deputy_status take_shape(const deputy_buffer *list, deputy_type type, deputy_buffer *out)
{
    int64_t rank = list->shape.dims[0];
    if (list->shape.rank != 1 || rank < 0 || rank > DEPUTY_MAX_RANK)
        return fail(DEPUTY_UNSUPPORTED, "a tensor has more than %d dimensions", DEPUTY_MAX_RANK);
    out->shape = (deputy_shape){.rank = (int32_t)rank};
    memcpy(out->shape.dims, list->data, (size_t)rank * sizeof(int64_t));
    out->bytes = shape_bytes(type, &out->shape);
    return DEPUTY_OK;
}

/* Sets the shapes of the call's outputs. `c` is from compile_for_shapes. */
static deputy_status read_shapes(engine *e, compiled *c, const graph *probe, deputy_call *call)
{
    if (probe->view.format != DEPUTY_ONNX)
        return compiled_shapes(c, call, limit_of(e));
    uint32_t count = probe->view.output_count;
    deputy_buffer *lists = POOL_NEW(&e->pool, deputy_buffer, count);
    if (!lists)
        return fail_memory();
    for (uint32_t o = 0; o < count; o++)
        lists[o] = (deputy_buffer){NULL, sizeof(int64_t[DEPUTY_MAX_RANK]), {.rank = DEPUTY_OPEN}};
    shared_memory *memory = NULL;
    TRY(share(e, lists, count, &lists, &memory));
    deputy_status status = compiled_run(c, &(deputy_call){.inputs = call->inputs, .outputs = lists},
                                        limit_of(e), NULL);
    for (uint32_t o = 0; status == DEPUTY_OK && o < count; o++)
        status = take_shape(&lists[o], probe->tensors[probe->outputs[o]].type, &call->outputs[o]);
    shared_memory_free(memory);
    return status;
}

/* Marks each port of the probe whose shape in the other call differs from the usual one. */
static deputy_status compare_call(engine *e, compiled *c, const graph *probe,
                                  const deputy_buffer *usual, const sample *other)
{
    deputy_buffer *inputs = NULL;
    deputy_buffer *outputs = POOL_NEW(&e->pool, deputy_buffer, probe->view.output_count);
    shared_memory *memory = NULL;
    TRY(outputs ? share(e, other->buffers, other->count, &inputs, &memory) : fail_memory());
    deputy_status status =
        read_shapes(e, c, probe, &(deputy_call){.inputs = inputs, .outputs = outputs});
    shared_memory_free(memory);
    TRY(status);
    length_marks *marks = e->context.marks;
    for (uint32_t i = 0; i < probe->view.input_count; i++)
        marks[probe->inputs[i]] |=
            range_marks_between(&e->context.inputs[i].shape, &inputs[i].shape);
    for (uint32_t i = 0; i < probe->view.output_count; i++)
        marks[probe->outputs[i]] |= range_marks_between(&usual[i].shape, &outputs[i].shape);
    return DEPUTY_OK;
}

/* A probe may have all its outputs in memory at once. A call that is left out for that reason may
 * leave some lengths unmarked, which costs calls their plan until the range is widened. */
static bool has_room_for(const engine *e, const graph *probe, const deputy_buffer *usual,
                         const sample *other)
{
    double growth = call_size(other->buffers, other->count) /
                    fmax(call_size(e->context.inputs, other->count), 1);
    double bytes = growth * call_size(usual, probe->view.output_count);
    return growth <= 1 || headroom_make(e->env, e->cpu, (size_t)fmin(bytes, 1e18)) == DEPUTY_OK;
}

static deputy_status find_shapes(shaping_context *self, graph *probe, deputy_buffer *outputs)
{
    engine *e = (engine *)self;
    compiled *c = NULL;
    TRY(compile_for_shapes(e, probe, &c));
    deputy_status status =
        read_shapes(e, c, probe, &(deputy_call){.inputs = self->inputs, .outputs = outputs});
    for (uint32_t i = 0; status == DEPUTY_OK && i < e->other_count; i++)
        if (has_room_for(e, probe, outputs, e->others[i]))
            status = compare_call(e, c, probe, outputs, e->others[i]);
    compiled_release(c);
    return status;
}

static deputy_status run(const engine *e, graph *probe, deputy_buffer *outputs)
{
    compiled *c = NULL;
    TRY(compile(e, probe, 0, &c));
    deputy_call call = {.inputs = e->context.inputs, .outputs = outputs};
    deputy_status status = compiled_run(c, &call, limit_of(e), NULL);
    compiled_release(c);
    return status;
}

static deputy_status find_values(shaping_context *self, graph *probe, deputy_buffer *outputs)
{
    deputy_buffer *shared = NULL;
    shared_memory *memory = NULL;
    TRY(share((engine *)self, outputs, probe->view.output_count, &shared, &memory));
    deputy_status status = run((engine *)self, probe, shared);
    for (uint32_t i = 0; status == DEPUTY_OK && i < probe->view.output_count; i++)
        memcpy(outputs[i].data, shared[i].data, outputs[i].bytes);
    shared_memory_free(memory);
    return status;
}

static deputy_status shape(engine *e, graph *region, const sample *inputs, graph **out)
{
    variant shaped = variant_of(region);
    deputy_buffer *shared = NULL;
    shared_memory *memory = NULL;
    deputy_status status = share(e, inputs->buffers, inputs->count, &shared, &memory);
    e->context.inputs = shared;
    e->context.find_shapes = find_shapes;
    e->context.find_values = find_values;
    if (status == DEPUTY_OK)
        status = variant_apply(&shaped, &shaping_pass, &e->context);
    *out = status == DEPUTY_OK ? graph_retain(shaped.graph) : NULL;
    variant_close(&shaped);
    shared_memory_free(memory);
    pool_free(&e->pool);
    return status_context(status, "finding the region's shapes");
}

deputy_status region_shape(const environment *env, backend *cpu, graph *region,
                           const sample *inputs, varying_evidence evidence, graph **out)
{
    return shape(&(engine){{.evidence = evidence}, .env = env, .cpu = cpu}, region, inputs, out);
}

deputy_status region_shape_range(const environment *env, backend *cpu, graph *region,
                                 sample *const *calls, uint32_t call_count, length_marks *marks,
                                 graph **out)
{
    engine e = {.env = env, .cpu = cpu, .others = calls + 1, .other_count = call_count - 1};
    e.context.marks = marks;
    return shape(&e, region, calls[0], out);
}
