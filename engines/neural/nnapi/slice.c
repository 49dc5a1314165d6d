/* A slice's life. */
#include "neural/nnapi/neural.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define MAX_MEMORIES 16
#define MAX_RETRIES 3
#define RETRY_PAUSE_NS 500000L

/* Some of Deputy's shared memory, as the library knows it. */
typedef struct import {
    uint64_t id;       /* 0 while this entry is free. */
    nn_memory *memory; /* NULL if the library would not have it. */
    uint64_t last_run;
} import;

typedef struct nn_slice {
    nn_network network;
    nn_builder builder; /* The builder owns the model, unless the model was restored. */
    nn_execution *execution;
import imports[MAX_MEMORIES];
    uint64_t runs;
    bool has_bound_memory; /* In the latest run. */
    bool needs_pointers;   /* The library took memory, and then could not use it. */
} nn_slice;

/* ---- Compiling ------------------------------------------------------------------------------ */

/* A compilation for named devices never falls back to the runtime's own CPU kernels. */
static deputy_status compile(nn_slice *s, int mode)
{
    nn_network *w = &s->network;
    const neural *n = w->neural;
    TRY(model_make_slice(&s->builder, mode));
    TRY(NN_CALL(n, compilation_create, s->builder.model, n->devices, n->driver.device_count,
                &w->compilation));
    TRY(NN_CALL(n, set_preference, w->compilation, n->preference));
    if (n->priority)
        TRY(NN_CALL(n, set_priority, w->compilation, n->priority));
    TRY(n->dialect->prepare(w));
    TRY(NN_CALL(n, compilation_finish, w->compilation));
    return n->dialect->store ? n->dialect->store(w) : DEPUTY_OK;
}

static deputy_status fill_slice(nn_slice *s, const deputy_slice *slice, const void *blob,
                                size_t bytes)
{
    const neural *n = s->network.neural;
    TRY(builder_open(&n->driver, slice->graph, &s->builder));
    TRY(folder_create(n->driver.core, &s->network.folder));
    if (blob)
        TRY(folder_unpack(&s->network.folder, blob, bytes));
    return blob && neural_restores(n) ? n->dialect->restore(&s->network) : compile(s, slice->mode);
}

deputy_status neural_load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                          void **out_compiled)
{
    const neural *n = backend;
    nn_slice *s = calloc(1, sizeof *s);
    if (!s)
        return n->driver.core->fail(DEPUTY_NO_MEMORY, "out of memory");
    s->network.neural = n;
    deputy_status status = fill_slice(s, slice, blob, bytes);
    if (status == DEPUTY_OK)
        *out_compiled = s;
    else
        neural_release(s);
    return status;
}

deputy_status neural_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    return neural_load(backend, slice, NULL, 0, out_compiled);
}

deputy_status neural_save(void *compiled, void **out_blob, size_t *out_bytes)
{
    return folder_pack(&((nn_slice *)compiled)->network.folder, out_blob, out_bytes);
}

static void drop_execution(nn_slice *s)
{
    if (s->execution)
        s->network.neural->api.execution_free(s->execution);
    s->execution = NULL;
}

void neural_release(void *compiled)
{
    nn_slice *s = compiled;
    const nn_api *api = &s->network.neural->api;
    drop_execution(s);
    for (const import *i = s->imports; i < s->imports + MAX_MEMORIES; i++)
        if (i->memory)
            api->memory_free(i->memory);
    if (s->network.compilation)
        api->compilation_free(s->network.compilation);
    if (s->network.model)
        api->model_free(s->network.model);
    free(s->network.held);
    builder_close(&s->builder);
    folder_remove(&s->network.folder);
    free(s);
}

/* ---- Running -------------------------------------------------------------------------------- */

/* NULL if the buffer has to be copied. A kept execution may still name what the run before this one
 * used, so only older entries are replaced. */
static const nn_memory *import_memory(nn_slice *s, const deputy_shared *shared)
{
    const nn_api *api = &s->network.neural->api;
    import *oldest = s->imports;
    for (import *i = s->imports; i < s->imports + MAX_MEMORIES; i++) {
        if (i->id == shared->id) {
            i->last_run = s->runs;
            return i->memory;
        }
        oldest = i->last_run < oldest->last_run ? i : oldest;
    }
    if (oldest->id && oldest->last_run + 1 >= s->runs)
        return NULL;
    if (oldest->memory)
        api->memory_free(oldest->memory);
    *oldest = (import){.id = shared->id, .last_run = s->runs};
    bool is_memfd = fcntl(shared->descriptor, F_GET_SEALS) >= 0;
    if ((is_memfd && !s->network.neural->shares_memfds) ||
        api->memory_create(shared->size, PROT_READ | PROT_WRITE, shared->descriptor, 0,
                           &oldest->memory) != 0)
        oldest->memory = NULL;
    return oldest->memory;
}

static deputy_status bind_port(nn_slice *s, bool is_output, uint32_t port, const deputy_buffer *b)
{
    const neural *n = s->network.neural;
    deputy_shared shared;
    bool is_shared = n->shares_memory && !s->needs_pointers &&
                     n->driver.core->find_shared(b, &shared) &&
                     (!n->dialect->padded_bytes ||
                      n->dialect->padded_bytes(&s->network, is_output, port) == b->bytes);
    const nn_memory *memory = is_shared ? import_memory(s, &shared) : NULL;
    s->has_bound_memory |= memory != NULL;
    int result = memory
                     ? n->api.bind_memory[is_output](s->execution, (int32_t)port, NULL, memory,
                                                     shared.offset, b->bytes)
                     : n->api.bind[is_output](s->execution, (int32_t)port, NULL, b->data, b->bytes);
    return driver_check(&n->driver, result, is_output ? "an output" : "an input");
}

static deputy_status execute(nn_slice *s, const deputy_call *call, bool *out_is_transient)
{
    const neural *n = s->network.neural;
    const deputy_graph *g = s->builder.graph;
    s->runs++;
    s->has_bound_memory = *out_is_transient = false;
    if (!s->execution)
        TRY(NN_CALL(n, execution_create, s->network.compilation, &s->execution));
    for (uint32_t i = 0; i < g->input_count; i++)
        TRY(bind_port(s, false, i, &call->inputs[i]));
    for (uint32_t i = 0; i < g->output_count; i++)
        TRY(bind_port(s, true, i, &call->outputs[i]));
    int result = n->api.compute(s->execution);
    *out_is_transient = neural_is_transient(n, result);
    return driver_check(&n->driver, result, "compute");
}

static deputy_status execute_patiently(nn_slice *s, const deputy_call *call)
{
    for (int retries = 0;; retries++) {
        bool is_transient = false;
        deputy_status status = execute(s, call, &is_transient);
        if (status != DEPUTY_OK || !s->network.neural->dialect->reuses_executions)
            drop_execution(s);
        if (!is_transient || retries == MAX_RETRIES)
            return status;
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE_NS << retries}, NULL);
    }
}

/* A library may first look at a descriptor when it binds or computes. If pointers then do better,
 * the slice keeps to them. */
deputy_status neural_run(void *compiled, deputy_call *call)
{
    nn_slice *s = compiled;
    deputy_status status = execute_patiently(s, call);
    if (status != DEPUTY_FAILED || !s->has_bound_memory)
        return status;
    s->needs_pointers = true;
    status = execute_patiently(s, call);
    s->needs_pointers = status == DEPUTY_OK;
    return status;
}
