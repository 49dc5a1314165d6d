/* The backend `executable:PROGRAM`, which also serves manifests that name a "program": it passes
 * each call on to another process, which may be written in any language. */
#include "peer.h"

#include <limits.h>
#include <private/block.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct bridge {
    peer peer;
    deputy_capabilities capabilities;
    int last_id;
} bridge;

typedef struct held_slice {
    bridge *bridge;
    const deputy_graph *graph;
    int id;
} held_slice;

/* ---- Opening --------------------------------------------------------------------------------- */

static deputy_status find_program(const deputy_open_arguments *arguments, char out[PATH_MAX])
{
    if (!arguments->manifest) {
        snprintf(out, PATH_MAX, "%s", arguments->argument);
        return out[0] ? DEPUTY_OK
                      : core->fail(DEPUTY_UNAVAILABLE, "name a program: executable:PATH");
    }
    json_t *manifest = json_load_file(arguments->manifest, 0, NULL);
    const char *name = json_string_value(json_object_get(manifest, "program"));
    int folder = (int)(strrchr(arguments->manifest, '/') + 1 - arguments->manifest);
    if (name)
        snprintf(out, PATH_MAX, "%.*s%s", name[0] == '/' ? 0 : folder, arguments->manifest, name);
    json_decref(manifest);
    return name ? DEPUTY_OK
                : core->fail(DEPUTY_UNAVAILABLE, "%s lacks \"program\"", arguments->manifest);
}

static void close_bridge(void *backend)
{
    peer_stop(&((bridge *)backend)->peer);
    free(backend);
}

static deputy_status open_bridge(const deputy_open_arguments *arguments, void **out)
{
    core = arguments->core;
    char path[PATH_MAX];
    TRY(find_program(arguments, path));
    const char *python = NULL;
    for (uint32_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].key, "python") == 0)
            python = arguments->options[i].value;
    bridge *b = calloc(1, sizeof *b);
    if (!b)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    json_t *reply = NULL;
    const char *argument = arguments->manifest ? arguments->argument : "";
    deputy_status status = peer_start(path, python, &b->peer);
    if (status == DEPUTY_OK)
        status = peer_ask(&b->peer, wire_opening(arguments, argument), &reply);
    if (status == DEPUTY_OK)
        status = wire_read_capabilities(reply, &b->capabilities);
    json_decref(reply);
    if (status == DEPUTY_OK)
        *out = b;
    else
        close_bridge(b);
    return status == DEPUTY_CRASHED ? DEPUTY_UNAVAILABLE : status;
}

static deputy_status capabilities(void *backend, deputy_capabilities *out)
{
    *out = ((bridge *)backend)->capabilities;
    return DEPUTY_OK;
}

/* ---- Calls about a slice --------------------------------------------------------------------- */

static deputy_status write_model_file(const deputy_graph *graph, char out[PATH_MAX])
{
    void *model = NULL;
    size_t bytes = 0;
    TRY(core->write_model(graph, &model, &bytes));
    const char *suffix = graph->format == DEPUTY_TFLITE ? ".tflite" : ".onnx";
    deputy_status status = program_write_file(core, suffix, model, bytes, out, PATH_MAX);
    free(model);
    return status;
}

/* As peer_ask, with the slice added to the request. */
static deputy_status ask_about(bridge *b, const deputy_slice *slice, json_t *request,
                               json_t **out_reply)
{
    *out_reply = NULL;
    char path[PATH_MAX];
    deputy_status status = write_model_file(slice->graph, path);
    if (status != DEPUTY_OK) {
        json_decref(request);
        return status;
    }
    json_t *described = json_pack("{s:s, s:i, s:i, s:o}", "model", path, "mode", slice->mode,
                                  "threads", slice->threads, "graph", wire_graph(slice->graph));
    if (json_object_set_new(request, "slice", described) != 0) {
        json_decref(request);
        request = NULL;
    }
    status = peer_ask(&b->peer, request, out_reply);
    unlink(path);
    return status;
}

static deputy_status accept_nodes(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    json_t *reply = NULL;
    deputy_status status = ask_about(backend, slice, json_pack("{s:s}", "call", "accept"), &reply);
    if (status == DEPUTY_OK)
        status = wire_read_verdicts(reply, slice->graph->node_count, out);
    json_decref(reply);
    return status;
}

/* Compiles, or loads from `path`. */
static deputy_status make_slice(bridge *b, const deputy_slice *slice, const char *path, void **out)
{
    held_slice *held = malloc(sizeof *held);
    if (!held)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *held = (held_slice){b, slice->graph, ++b->last_id};
    json_t *request = json_pack("{s:s, s:i, s:s*}", "call", path ? "load" : "compile", "id",
                                held->id, "path", path);
    json_t *reply = NULL;
    deputy_status status = ask_about(b, slice, request, &reply);
    json_decref(reply);
    if (status == DEPUTY_OK)
        *out = held;
    else
        free(held);
    return status;
}

static deputy_status compile(void *backend, const deputy_slice *slice, void **out)
{
    return make_slice(backend, slice, NULL, out);
}

static deputy_status load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                          void **out)
{
    char path[PATH_MAX];
    TRY(program_write_file(core, ".compiled", blob, bytes, path, sizeof path));
    deputy_status status = make_slice(backend, slice, path, out);
    unlink(path);
    return status;
}

static deputy_status save(void *compiled, void **out_blob, size_t *out_bytes)
{
    const held_slice *held = compiled;
    char path[PATH_MAX];
    TRY(program_write_file(core, ".compiled", NULL, 0, path, sizeof path));
    json_t *request = json_pack("{s:s, s:i, s:s}", "call", "save", "id", held->id, "path", path);
    json_t *reply = NULL;
    deputy_status status = peer_ask(&held->bridge->peer, request, &reply);
    json_decref(reply);
    if (status == DEPUTY_OK)
        status = program_read_file(core, path, out_blob, out_bytes);
    unlink(path);
    return status;
}

static void release(void *compiled)
{
    held_slice *held = compiled;
    json_t *request = json_pack("{s:s, s:i}", "call", "release", "id", held->id);
    json_t *reply = NULL;
    if (peer_ask(&held->bridge->peer, request, &reply) != DEPUTY_OK)
        core->log(DEPUTY_LOG_DEBUG, "while releasing a slice: %s", core->message());
    json_decref(reply);
    free(held);
}

static deputy_status estimate(void *backend, const deputy_slice *slice, deputy_cost *out_slice,
                              deputy_cost *out_nodes)
{
    json_t *reply = NULL;
    const json_t *nodes = NULL;
    deputy_status status =
        ask_about(backend, slice, json_pack("{s:s}", "call", "estimate"), &reply);
    if (status == DEPUTY_OK)
        status = wire_read_list(reply, "nodes", slice->graph->node_count, &nodes);
    *out_slice = wire_read_cost(json_object_get(reply, "slice"));
    for (uint32_t n = 0; n < slice->graph->node_count; n++)
        out_nodes[n] = wire_read_cost(json_array_get(nodes, n));
    json_decref(reply);
    return status;
}

static deputy_status sense(void *backend, deputy_readings *out)
{
    json_t *reply = NULL;
    deputy_status status =
        peer_ask(&((bridge *)backend)->peer, json_pack("{s:s}", "call", "sense"), &reply);
    const json_t *temperature = json_object_get(reply, "temperature_c");
    const json_t *power = json_object_get(reply, "power_mw");
    if (json_is_number(temperature))
        out->temperature_c = json_number_value(temperature);
    if (json_is_number(power))
        out->power_mw = json_number_value(power);
    json_decref(reply);
    return status;
}

/* ---- Calls with tensors: the outputs lie first in the memory, and then the inputs ------------ */

static json_t *copy_in(peer *p, const deputy_graph *graph, const int32_t *tensors,
                       const deputy_buffer *buffers, uint32_t count, size_t *offset)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < count; i++) {
        if (buffers[i].bytes)
            memcpy(p->mapped + *offset, buffers[i].data, buffers[i].bytes);
        list = wire_append(list, json_pack("{s:I, s:I, s:s, s:o}", "offset", (json_int_t)*offset,
                                           "bytes", (json_int_t)buffers[i].bytes, "type",
                                           core->type_name(graph->tensors[tensors[i]].type),
                                           "shape", wire_shape(&buffers[i].shape)));
        *offset += block_room(buffers[i].bytes, BLOCK_ALIGNMENT);
    }
    return list;
}

/* The outputs are copied too, so that Deputy can tell if the program leaves one unwritten. */
static deputy_status request_with_tensors(peer *p, const char *name, int id, const deputy_graph *g,
                                          const deputy_call *call, json_t **out)
{
    TRY(peer_reserve(p, block_bytes(call->outputs, g->output_count, BLOCK_ALIGNMENT) +
                            block_bytes(call->inputs, g->input_count, BLOCK_ALIGNMENT)));
    size_t offset = 0;
    json_t *outputs = copy_in(p, g, g->outputs, call->outputs, g->output_count, &offset);
    json_t *inputs = copy_in(p, g, g->inputs, call->inputs, g->input_count, &offset);
    *out = json_pack("{s:s, s:i, s:I, s:o, s:o}", "call", name, "id", id, "memory_bytes",
                     (json_int_t)p->mapped_bytes, "inputs", inputs, "outputs", outputs);
    return DEPUTY_OK;
}

static deputy_status run(void *compiled, deputy_call *call)
{
    const held_slice *held = compiled;
    peer *p = &held->bridge->peer;
    json_t *request = NULL;
    json_t *reply = NULL;
    TRY(request_with_tensors(p, "run", held->id, held->graph, call, &request));
    deputy_status status = peer_ask(p, request, &reply);
    call->device_ns = wire_read_count(json_object_get(reply, "device_ns"));
    json_decref(reply);
    size_t offset = 0;
    for (uint32_t i = 0; status == DEPUTY_OK && i < held->graph->output_count; i++) {
        if (call->outputs[i].bytes)
            memcpy(call->outputs[i].data, p->mapped + offset, call->outputs[i].bytes);
        offset += block_room(call->outputs[i].bytes, BLOCK_ALIGNMENT);
    }
    return status;
}

static deputy_status node_times(void *backend, const deputy_slice *slice, deputy_call *call,
                                int64_t *out_ns)
{
    bridge *b = backend;
    json_t *request = NULL;
    json_t *reply = NULL;
    const json_t *times = NULL;
    TRY(request_with_tensors(&b->peer, "node_times", 0, slice->graph, call, &request));
    deputy_status status = ask_about(b, slice, request, &reply);
    if (status == DEPUTY_OK)
        status = wire_read_list(reply, "ns", slice->graph->node_count, &times);
    for (uint32_t n = 0; n < slice->graph->node_count; n++)
        out_ns[n] = wire_read_count(json_array_get(times, n));
    json_decref(reply);
    return status;
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "executable",
        .summary = "A backend that is a program, such as a Python script",
        .open = open_bridge,
        .close = close_bridge,
        .capabilities = capabilities,
        .accept = accept_nodes,
        .compile = compile,
        .run = run,
        .release = release,
        .save = save,
        .load = load,
        .node_times = node_times,
        .estimate = estimate,
        .sense = sense,
    };
    return &table;
}
