#include "app/remote_link.h"

#include "backend/backend.h"
#include "base/clock.h"
#include "base/text.h"
#include "os/shared_memory.h"

#include <private/block.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WORKER_TIMEOUT ((timeout){.ns = 10 * SECOND})

struct remote_link {
    deputy_format format;
    const model_ports *ports;
    size_t port_count;
    backend *backend;
    /* These are made for the shapes of the latest call. */
    compiled *compiled;
    shared_memory *memory;
    deputy_buffer buffers[];
};

static deputy_status open_worker(remote_link *l, const options *o)
{
    char ms[32];
    text_format(ms, sizeof ms, "%.0f", ceil(o->remote_timeout_ms));
    const deputy_option all[] = {{"ca_file", o->remote_ca_file},
                                 {"timeout_ms", ms},
                                 {"token_file", o->remote_token_file},
                                 {"url", o->remote}};
    deputy_option set[COUNT_OF(all)];
    backend_spec spec = {.name = "remote", .kind = "remote", .argument = "", .options = set};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].value)
            set[spec.option_count++] = all[i];
    backend_settings settings = {
        .spec = &spec, .formats = 1U << l->format, .isolated = true, .serving = true};
    return backend_open(&settings, WORKER_TIMEOUT, &l->backend);
}

deputy_status link_open(const options *o, deputy_format format, const model_ports *ports,
                        remote_link **out)
{
    size_t count = ports->input_count + ports->output_count;
    remote_link *l = calloc(1, sizeof *l + count * sizeof l->buffers[0]);
    if (!l)
        return fail_memory();
    l->format = format;
    l->ports = ports;
    l->port_count = count;
    deputy_status status = open_worker(l, o);
    if (status == DEPUTY_OK)
        *out = l;
    else
        free(l);
    return status;
}

static void drop_slice(remote_link *l)
{
    compiled_release(l->compiled);
    shared_memory_free(l->memory);
    l->compiled = NULL;
    l->memory = NULL;
}

void link_close(remote_link *l)
{
    if (!l)
        return;
    drop_slice(l);
    backend_close(l->backend);
    free(l);
}

static deputy_status fill_graph(const remote_link *l, graph *g)
{
    size_t inputs = l->ports->input_count;
    for (size_t i = 0; i < l->port_count; i++) {
        const deputy_port *port = &l->ports->inputs[i];
        g->tensors[i] = (deputy_tensor){.name = port->name,
                                        .index = (int32_t)i,
                                        .type = port->type,
                                        .shape = l->buffers[i].shape};
        *(i < inputs ? &g->inputs[i] : &g->outputs[i - inputs]) = (int32_t)i;
    }
    g->nodes[0] = (deputy_node){.op = "remote",
                                .flags = DEPUTY_NODE_CUSTOM,
                                .input_count = g->view.input_count,
                                .output_count = g->view.output_count,
                                .inputs = g->inputs,
                                .outputs = g->outputs};
    return graph_finish(g);
}

static deputy_status prepare(remote_link *l, const deputy_shape *shapes)
{
    drop_slice(l);
    for (size_t i = 0; i < l->port_count; i++)
        l->buffers[i] = (deputy_buffer){.bytes = shape_bytes(l->ports->inputs[i].type, &shapes[i]),
                                        .shape = shapes[i]};
    TRY(shared_memory_create(block_bytes(l->buffers, l->port_count, BLOCK_ALIGNMENT), false,
                             &l->memory));
    block_pack(l->memory->data, l->buffers, l->port_count, BLOCK_ALIGNMENT);
    slice_request slice = {.threads = 1};
    TRY(graph_create(l->format, l->port_count, 1, l->ports->input_count, l->ports->output_count,
                     &slice.graph));
    deputy_status status = fill_graph(l, slice.graph);
    if (status == DEPUTY_OK)
        status = backend_compile(l->backend, &slice, WORKER_TIMEOUT, &l->compiled);
    graph_release(slice.graph);
    return status;
}

deputy_status link_run(remote_link *l, const deputy_shape *shapes, const deputy_buffer *inputs,
                       int64_t limit_ns, const deputy_buffer **out_outputs)
{
    bool ready = l->compiled;
    for (size_t i = 0; i < l->port_count && ready; i++)
        ready = shape_equal(&shapes[i], &l->buffers[i].shape);
    if (!ready)
        TRY(prepare(l, shapes));
    for (size_t i = 0; i < l->ports->input_count; i++)
        if (inputs[i].bytes)
            memcpy(l->buffers[i].data, inputs[i].data, inputs[i].bytes);
    deputy_call call = {.inputs = l->buffers, .outputs = l->buffers + l->ports->input_count};
    deputy_status status = compiled_run(l->compiled, &call, (timeout){.ns = limit_ns}, NULL);
    if (status == DEPUTY_TIMEOUT || status == DEPUTY_CRASHED || status == DEPUTY_RESET)
        drop_slice(l);
    *out_outputs = call.outputs;
    return status;
}
