#include "run/region_shape.h"

#include "os/shared_memory.h"
#include "rewrite/shaping.h"
#include "run/headroom.h"

#include <private/block.h>

typedef struct engine {
    shaping_context context; /* First, so that the context leads back to its engine. */
    const environment *env;
    backend *cpu;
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

static deputy_status ask(const engine *e, graph *probe, deputy_buffer *outputs, bool wants_values)
{
    deputy_call call = {.inputs = e->context.inputs, .outputs = outputs};
    timeout limit = timeout_for(e->env, NAN, 600 * SECOND);
    compiled *c = NULL;
    TRY(headroom_make(e->env, e->cpu, graph_weight_bytes(&probe->view)));
    TRY(backend_compile(e->cpu, &(slice_request){probe, 0, 1}, limit, &c));
    deputy_status status =
        wants_values ? compiled_run(c, &call, limit, NULL) : compiled_shapes(c, &call, limit);
    compiled_release(c);
    return status;
}

static deputy_status find_shapes(shaping_context *self, graph *probe, deputy_buffer *outputs)
{
    return ask((engine *)self, probe, outputs, false);
}

static deputy_status find_values(shaping_context *self, graph *probe, deputy_buffer *outputs)
{
    deputy_buffer *shared = NULL;
    shared_memory *memory = NULL;
    TRY(share((engine *)self, outputs, probe->view.output_count, &shared, &memory));
    deputy_status status = ask((engine *)self, probe, shared, true);
    for (uint32_t i = 0; status == DEPUTY_OK && i < probe->view.output_count; i++)
        memcpy(outputs[i].data, shared[i].data, outputs[i].bytes);
    shared_memory_free(memory);
    return status;
}

deputy_status region_shape(const environment *env, backend *cpu, graph *region,
                           const sample *inputs, varying_evidence evidence, graph **out)
{
    engine e = {{.evidence = evidence, .find_shapes = find_shapes, .find_values = find_values},
                .env = env,
                .cpu = cpu};
    variant shaped = variant_of(region);
    deputy_buffer *shared = NULL;
    shared_memory *memory = NULL;
    deputy_status status = share(&e, inputs->buffers, inputs->count, &shared, &memory);
    e.context.inputs = shared;
    if (status == DEPUTY_OK)
        status = variant_apply(&shaped, &shaping_pass, &e.context);
    *out = status == DEPUTY_OK ? graph_retain(shaped.graph) : NULL;
    variant_close(&shaped);
    shared_memory_free(memory);
    pool_free(&e.pool);
    return status_context(status, "finding the region's shapes");
}
