/* A slice's life. Its ports are tensors in the driver's own memory, which every run copies. */
#include "hiai.h"

#include "neural/folder.h"
#include "neural/model.h"

#include <stdlib.h>
#include <string.h>

typedef struct hiai_slice {
    const hiai *hiai;
    const deputy_graph *graph;
    /* The cache's files do not say which model they are of, so no two slices share a folder. The
     * runtime unloads an idle model and reads them again, so the folder lasts as long as the slice.
     */
    nn_folder folder;
    oh_executor *executor;
    oh_tensor *ports[]; /* The inputs, and then the outputs. */
} hiai_slice;

static const deputy_tensor *tensor_at(const deputy_graph *g, uint32_t port)
{
    return &g->tensors[port < g->input_count ? g->inputs[port] : g->outputs[port - g->input_count]];
}

static deputy_status make_port(hiai_slice *s, oh_description *d, uint32_t port)
{
    const hiai *h = s->hiai;
    size_t bytes = 0, wanted = tensor_at(s->graph, port)->bytes;
    TRY(OH_CALL(h, byte_size, d, &bytes));
    if (bytes != wanted)
        return h->driver.core->fail(DEPUTY_FAILED, "the driver has %zu bytes for a port of %zu",
                                    bytes, wanted);
    s->ports[port] = h->api.tensor_create(h->device, d);
    TRY(hiai_made(h, s->ports[port], "tensor for a port"));
    return hiai_made(h, h->api.tensor_data(s->ports[port]), "memory for a port");
}

static deputy_status make_ports(hiai_slice *s, bool are_outputs)
{
    const hiai *h = s->hiai;
    uint32_t wanted = are_outputs ? s->graph->output_count : s->graph->input_count;
    size_t count = 0;
    TRY(driver_check(&h->driver, h->api.port_count[are_outputs](s->executor, &count), "its ports"));
    if (count != wanted)
        return h->driver.core->fail(DEPUTY_FAILED, "the driver has %zu %s for a slice of %u", count,
                                    are_outputs ? "outputs" : "inputs", wanted);
    for (uint32_t i = 0; i < wanted; i++) {
        oh_description *d = h->api.describe_port[are_outputs](s->executor, i);
        TRY(hiai_made(h, d, "description of a port"));
        deputy_status status = make_port(s, d, are_outputs ? s->graph->input_count + i : i);
        h->api.description_destroy(&d);
        TRY(status);
    }
    return DEPUTY_OK;
}

/* The model and the compilation each hold a copy of the weights, and an executor needs neither. */
static deputy_status make_executor(hiai_slice *s, int mode, bool from_cache)
{
    const hiai *h = s->hiai;
    oh_compilation *c = NULL;
    nn_builder b;
    deputy_status status = builder_open(&h->driver, s->graph, &b);
    if (status == DEPUTY_OK && !from_cache)
        status = model_make_slice(&b, mode);
    if (status == DEPUTY_OK)
        status = compilation_build(h, b.model, mode, s->folder.path, &c);
    if (status == DEPUTY_OK)
        status = hiai_made(h, s->executor = h->api.executor_create(c), "executor");
    if (c)
        h->api.compilation_destroy(&c);
    builder_close(&b);
    return status;
}

static deputy_status fill_slice(hiai_slice *s, int mode, const void *blob, size_t bytes)
{
    if (s->hiai->granted.cache)
        TRY(folder_create(s->hiai->driver.core, &s->folder));
    bool from_cache = blob && s->hiai->granted.cache;
    if (from_cache)
        TRY(folder_unpack(&s->folder, blob, bytes));
    TRY(make_executor(s, mode, from_cache));
    TRY(make_ports(s, false));
    return make_ports(s, true);
}

deputy_status slice_load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                         void **out_compiled)
{
    const hiai *h = backend;
    const deputy_graph *g = slice->graph;
    hiai_slice *s = calloc(1, sizeof *s + (g->input_count + g->output_count) * sizeof(oh_tensor *));
    if (!s)
        return h->driver.core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *s = (hiai_slice){.hiai = h, .graph = g};
    deputy_status status = fill_slice(s, slice->mode, blob, bytes);
    if (status != DEPUTY_OK) {
        slice_release(s);
        return status;
    }
    *out_compiled = s;
    return DEPUTY_OK;
}

deputy_status slice_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    return slice_load(backend, slice, NULL, 0, out_compiled);
}

deputy_status slice_save(void *compiled, void **out_blob, size_t *out_bytes)
{
    return folder_pack(&((hiai_slice *)compiled)->folder, out_blob, out_bytes);
}

void slice_release(void *compiled)
{
    hiai_slice *s = compiled;
    for (uint32_t i = 0; i < s->graph->input_count + s->graph->output_count && s->ports[i]; i++)
        s->hiai->api.tensor_destroy(&s->ports[i]);
    if (s->executor)
        s->hiai->api.executor_destroy(&s->executor);
    folder_remove(&s->folder);
    free(s);
}

static void copy_port(void *to, const void *from, const deputy_tensor *t)
{
    if (t->type == DEPUTY_UINT8)
        operands_flip_signs(to, from, t->bytes);
    else
        memcpy(to, from, t->bytes);
}

deputy_status slice_run(void *compiled, deputy_call *call)
{
    hiai_slice *s = compiled;
    const hiai *h = s->hiai;
    const deputy_graph *g = s->graph;
    oh_tensor **outputs = s->ports + g->input_count;
    for (uint32_t i = 0; i < g->input_count; i++)
        copy_port(h->api.tensor_data(s->ports[i]), call->inputs[i].data, tensor_at(g, i));
    int result = h->api.run(s->executor, s->ports, g->input_count, outputs, g->output_count);
    deputy_status status = driver_check(&h->driver, result, "run");
    /* That is all that the runtime says once the driver's service has died, and only a new process
     * gets a new connection to it. */
    if (result == OH_UNAVAILABLE_DEVICE || result == OH_UNAVALIDABLE_DEVICE)
        return DEPUTY_RESET;
    for (uint32_t i = 0; status == DEPUTY_OK && i < g->output_count; i++)
        copy_port(call->outputs[i].data, h->api.tensor_data(outputs[i]),
                  tensor_at(g, g->input_count + i));
    return status;
}
