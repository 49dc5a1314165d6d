#include "slice.h"

#include "layers.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>

#define PROFILED_RUNS 3

/* An input or an output, and the buffer that OpenVINO reads or writes for it. */
typedef struct port {
    const deputy_tensor *tensor;
    deputy_shape shape; /* OpenVINO's, which may differ from the tensor's by dimensions of 1. */
    bool open;          /* OpenVINO learns the shape only as it runs. */
    ov_tensor_t *bound;
    const void *address;
    uint64_t memory; /* Its id, or 0 for plain memory. */
} port;

typedef struct compiled {
    const device *device;
    const deputy_graph *graph;
    ov_compiled_model_t *model;
    ov_infer_request_t *request;
    void *blob;   /* The copy that the model was imported from, or NULL. */
    bool is_open; /* An input's shape is open, so the outputs' declared shapes are only hints. */
    port ports[]; /* The inputs, then the outputs. */
} compiled;

static uint32_t port_count(const deputy_graph *graph)
{
    return graph->input_count + graph->output_count;
}

static bool same_shape(const deputy_shape *a, const deputy_shape *b)
{
    for (int32_t i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i])
            return false;
    return a->rank == b->rank;
}

static bool same_layout(const deputy_shape *ours, const ov_shape_t *theirs)
{
    for (int64_t i = 0, j = 0;; i++, j++) {
        while (i < ours->rank && ours->dims[i] == 1)
            i++;
        while (j < theirs->rank && theirs->dims[j] == 1)
            j++;
        if (i == ours->rank || j == theirs->rank)
            return i == ours->rank && j == theirs->rank;
        if (ours->dims[i] != theirs->dims[j])
            return false;
    }
}

/* Frees `theirs`. */
static deputy_status adopt_shape(const openvino_library *ov, port *p, ov_shape_t *theirs)
{
    bool same = theirs->rank <= DEPUTY_MAX_RANK && same_layout(&p->tensor->shape, theirs);
    if (same) {
        p->shape.rank = (int32_t)theirs->rank;
        for (int32_t i = 0; i < p->shape.rank; i++)
            p->shape.dims[i] = theirs->dims[i];
    }
    ov->shape_free(theirs);
    return same ? DEPUTY_OK
                : ov->core->fail(DEPUTY_UNSUPPORTED, "OpenVINO gives \"%s\" another shape",
                                 p->tensor->name);
}

static bool is_open(const deputy_shape *shape)
{
    bool any = shape->rank == DEPUTY_OPEN;
    for (int32_t i = 0; i < shape->rank; i++)
        any |= shape->dims[i] == DEPUTY_OPEN;
    return any;
}

static deputy_status match_port(const openvino_library *ov, port *p,
                                const ov_output_const_port_t *theirs, bool has_fixed_shape)
{
    ov_element_type_e type = DYNAMIC;
    if (ov->port_get_element_type(theirs, &type) != OK || type != library_type(p->tensor->type))
        return ov->core->fail(DEPUTY_UNSUPPORTED, "OpenVINO does not keep \"%s\" as %s",
                              p->tensor->name, ov->core->type_name(p->tensor->type));
    ov_shape_t shape = {0};
    p->shape = p->tensor->shape;
    /* This call also fails for a scalar. */
    p->open = !has_fixed_shape || ov->const_port_get_shape(theirs, &shape) != OK;
    return p->open ? DEPUTY_OK : adopt_shape(ov, p, &shape);
}

static deputy_status match_ports(compiled *c)
{
    const openvino_library *ov = &c->device->ov;
    const deputy_graph *graph = c->graph;
    size_t inputs = 0, outputs = 0;
    if (ov->compiled_model_inputs_size(c->model, &inputs) != OK || inputs != graph->input_count ||
        ov->compiled_model_outputs_size(c->model, &outputs) != OK || outputs != graph->output_count)
        return ov->core->fail(DEPUTY_UNSUPPORTED,
                              "OpenVINO found %zu inputs and %zu outputs instead of %u and %u",
                              inputs, outputs, graph->input_count, graph->output_count);
    for (size_t i = 0; i < inputs + outputs; i++) {
        ov_output_const_port_t *theirs = NULL;
        TRY(library_check(ov,
                          i < inputs
                              ? ov->compiled_model_input_by_index(c->model, i, &theirs)
                              : ov->compiled_model_output_by_index(c->model, i - inputs, &theirs),
                          DEPUTY_FAILED, "describe the slice"));
        c->ports[i].tensor =
            &graph->tensors[i < inputs ? graph->inputs[i] : graph->outputs[i - inputs]];
        bool varies = i < inputs ? is_open(&c->ports[i].tensor->shape) : c->is_open;
        c->is_open |= varies;
        deputy_status status = match_port(ov, &c->ports[i], theirs, !varies);
        ov->output_const_port_free(theirs);
        TRY(status);
    }
    return DEPUTY_OK;
}

/* Takes over `model`, even on failure. */
static deputy_status wrap(const device *d, const deputy_slice *slice, ov_compiled_model_t *model,
                          void **out)
{
    compiled *c = calloc(1, sizeof *c + port_count(slice->graph) * sizeof(port));
    if (!c) {
        d->ov.compiled_model_free(model);
        return d->ov.core->fail(DEPUTY_NO_MEMORY, "out of memory");
    }
    *c = (compiled){.device = d, .graph = slice->graph, .model = model};
    deputy_status status = match_ports(c);
    if (status == DEPUTY_OK)
        status =
            library_check(&d->ov, d->ov.compiled_model_create_infer_request(model, &c->request),
                          DEPUTY_FAILED, "prepare the slice");
    if (status == DEPUTY_OK)
        *out = c;
    else
        slice_release(c);
    return status;
}

typedef struct compilation {
    const device *device;
    const deputy_slice *slice;
    bool profiled;
    ov_model_t *source;
    ov_compiled_model_t *model;
} compilation;

static deputy_status compile_source(void *user)
{
    compilation *c = user;
    return device_compile(c->device, c->slice, c->source, c->profiled, &c->model);
}

/* The source keeps OpenVINO's mappings of the weights alive. */
static deputy_status compile(const device *d, const deputy_slice *slice, bool profiled, void **out)
{
    compilation c = {.device = d, .slice = slice, .profiled = profiled};
    TRY(model_read(d, slice->graph, &c.source));
    deputy_status status = d->in_worker
                               ? d->ov.core->stream_weights(slice->graph, compile_source, &c)
                               : compile_source(&c);
    d->ov.model_free(c.source);
    return status == DEPUTY_OK ? wrap(d, slice, c.model, out) : status;
}

deputy_status slice_compile(void *opened, const deputy_slice *slice, void **out_compiled)
{
    return compile(opened, slice, false, out_compiled);
}

/* An imported model goes on reading some of its weights from the blob, which is only borrowed. */
deputy_status slice_load(void *opened, const deputy_slice *slice, const void *blob, size_t bytes,
                         void **out_compiled)
{
    const device *d = opened;
    void *copy = malloc(bytes + 1);
    if (!copy)
        return d->ov.core->fail(DEPUTY_NO_MEMORY, "out of memory");
    memcpy(copy, blob, bytes);
    ov_compiled_model_t *model = NULL;
    deputy_status status = device_import(d, slice, copy, bytes, &model);
    if (status == DEPUTY_OK)
        status = wrap(d, slice, model, out_compiled);
    if (status == DEPUTY_OK)
        ((compiled *)*out_compiled)->blob = copy;
    else
        free(copy);
    return status;
}

deputy_status slice_save(void *handle, void **out_blob, size_t *out_bytes)
{
    const compiled *c = handle;
    return model_export(c->device, c->model, out_blob, out_bytes);
}

void slice_release(void *handle)
{
    compiled *c = handle;
    const openvino_library *ov = &c->device->ov;
    if (c->request)
        ov->infer_request_free(c->request);
    for (uint32_t i = 0; i < port_count(c->graph); i++)
        if (c->ports[i].bound)
            ov->tensor_free(c->ports[i].bound);
    ov->compiled_model_free(c->model);
    free(c->blob);
    free(c);
}

static deputy_status bind(compiled *c, uint32_t index, const deputy_buffer *buffer)
{
    const openvino_library *ov = &c->device->ov;
    port *p = &c->ports[index];
    if (is_open(&p->tensor->shape) && !same_shape(&p->shape, &buffer->shape)) {
        p->shape = buffer->shape;
        p->address = NULL;
    }
    size_t bytes = ov->core->bytes_of(p->tensor->type, &p->shape);
    if (buffer->bytes < bytes)
        return ov->core->fail(DEPUTY_INVALID, "\"%s\" needs %zu bytes, and its buffer has %zu",
                              p->tensor->name, bytes, buffer->bytes);
    void *address = buffer->data ? buffer->data : p; /* Even an empty tensor needs one. */
    /* New memory may lie where freed memory did, and a device that imported the old pages keeps
     * them. Plain memory has no id, so only a CPU, which goes by the address, stays bound to it. */
    deputy_shared shared = {0};
    bool is_known = ov->core->find_shared(buffer, &shared) || strcmp(c->device->name, "CPU") == 0;
    if (is_known && address == p->address && shared.id == p->memory)
        return DEPUTY_OK;

    if (p->bound)
        ov->tensor_free(p->bound);
    p->bound = NULL;
    p->address = NULL;
    ov_shape_t shape = {p->shape.rank, p->shape.dims};
    uint32_t inputs = c->graph->input_count;
    ov_status_e result =
        ov->tensor_create_from_host_ptr(library_type(p->tensor->type), shape, address, &p->bound);
    if (result == OK && index < inputs)
        result = ov->infer_request_set_input_tensor_by_index(c->request, index, p->bound);
    else if (result == OK)
        result = ov->infer_request_set_output_tensor_by_index(c->request, index - inputs, p->bound);
    TRY(library_check(ov, result, DEPUTY_FAILED, "bind a buffer"));
    p->address = address;
    p->memory = shared.id;
    return DEPUTY_OK;
}

static deputy_status copy_answer(const openvino_library *ov, const port *p,
                                 const ov_tensor_t *answer, const ov_shape_t *shape,
                                 deputy_buffer *to)
{
    if (to->shape.rank == DEPUTY_OPEN && shape->rank <= DEPUTY_MAX_RANK) {
        to->shape.rank = (int32_t)shape->rank;
        for (int32_t i = 0; i < to->shape.rank; i++)
            to->shape.dims[i] = shape->dims[i];
    } else if (to->shape.rank == DEPUTY_OPEN || !same_layout(&to->shape, shape)) {
        return ov->core->fail(DEPUTY_FAILED, "OpenVINO gives \"%s\" another shape",
                              p->tensor->name);
    }
    size_t bytes = ov->core->bytes_of(p->tensor->type, &to->shape);
    void *data = NULL;
    if (bytes == 0 || bytes > to->bytes)
        return DEPUTY_OK;
    TRY(library_check(ov, ov->tensor_data(answer, &data), DEPUTY_FAILED, "give an output"));
    memcpy(to->data, data, bytes);
    return DEPUTY_OK;
}

static deputy_status fetch_output(const compiled *c, uint32_t output, deputy_buffer *to)
{
    const openvino_library *ov = &c->device->ov;
    ov_tensor_t *answer = NULL;
    ov_shape_t shape = {0};
    TRY(library_check(ov, ov->infer_request_get_output_tensor_by_index(c->request, output, &answer),
                      DEPUTY_FAILED, "give an output"));
    ov->tensor_get_shape(answer, &shape); /* It fails for a scalar, and leaves the rank at 0. */
    deputy_status status =
        copy_answer(ov, &c->ports[c->graph->input_count + output], answer, &shape, to);
    ov->shape_free(&shape);
    ov->tensor_free(answer);
    return status;
}

/* OpenVINO computes an output of open shape in its own memory even if a buffer is bound to it. So
 * binding would save no copy, and would make a buffer that is too small an error. */
static deputy_status run_open(compiled *c, deputy_call *call)
{
    const openvino_library *ov = &c->device->ov;
    for (uint32_t i = 0; i < c->graph->input_count; i++)
        TRY(bind(c, i, &call->inputs[i]));
    TRY(library_check(ov, ov->infer_request_infer(c->request), DEPUTY_FAILED, "run the slice"));
    for (uint32_t o = 0; o < c->graph->output_count; o++)
        TRY(fetch_output(c, o, &call->outputs[o]));
    return DEPUTY_OK;
}

/* Gives each output that has only room its fixed shape, and says whether all of those fit. */
static bool shape_outputs(const compiled *c, deputy_call *call)
{
    bool fit = true;
    for (uint32_t o = 0; o < c->graph->output_count; o++) {
        const deputy_tensor *tensor = c->ports[c->graph->input_count + o].tensor;
        if (call->outputs[o].shape.rank == DEPUTY_OPEN) {
            call->outputs[o].shape = tensor->shape;
            fit &= tensor->bytes <= call->outputs[o].bytes;
        }
    }
    return fit;
}

deputy_status slice_run(void *handle, deputy_call *call)
{
    compiled *c = handle;
    const openvino_library *ov = &c->device->ov;
    uint32_t inputs = c->graph->input_count;
    if (c->is_open)
        return run_open(c, call);
    if (!shape_outputs(c, call))
        return DEPUTY_OK;
    for (uint32_t i = 0; i < port_count(c->graph); i++)
        TRY(bind(c, i, i < inputs ? &call->inputs[i] : &call->outputs[i - inputs]));
    TRY(library_check(ov, ov->infer_request_infer(c->request), DEPUTY_FAILED, "run the slice"));
    /* An answer that is too large has failed already. One that is too small would pass unseen. */
    for (uint32_t i = inputs; i < port_count(c->graph); i++) {
        ov_shape_t shape = {0};
        if (c->ports[i].open && ov->tensor_get_shape(c->ports[i].bound, &shape) == OK)
            TRY(adopt_shape(ov, &c->ports[i], &shape));
    }
    return DEPUTY_OK;
}

static deputy_status run_and_read_profile(compiled *c, deputy_call *call, int runs,
                                          ov_profiling_info_list_t *out)
{
    const openvino_library *ov = &c->device->ov;
    for (int i = 0; i < runs; i++)
        TRY(slice_run(c, call));
    return library_check(ov, ov->infer_request_get_profiling_info(c->request, out), DEPUTY_FAILED,
                         "profile the slice");
}

deputy_status slice_node_times(void *opened, const deputy_slice *slice, deputy_call *call,
                               int64_t *out_ns)
{
    const device *d = opened;
    void *c = NULL;
    ov_profiling_info_list_t cold = {0}, all = {0};
    deputy_status status = compile(d, slice, true, &c);
    if (!c)
        return status;
    status = run_and_read_profile(c, call, 1, &cold);
    if (status == DEPUTY_OK)
        status = run_and_read_profile(c, call, PROFILED_RUNS, &all);
    if (status == DEPUTY_OK) {
        /* The times are means over all runs so far, and the first is many times slower. */
        for (size_t i = 0; cold.size == all.size && i < all.size; i++) {
            int64_t *us = &all.profiling_infos[i].real_time;
            int64_t warm = *us * (PROFILED_RUNS + 1) - cold.profiling_infos[i].real_time;
            *us = warm > 0 ? (warm + PROFILED_RUNS / 2) / PROFILED_RUNS : 0;
        }
        status = layers_to_nodes(d->ov.core, slice->graph, &all, out_ns);
    }
    d->ov.profiling_info_list_free(&cold);
    d->ov.profiling_info_list_free(&all);
    slice_release(c);
    return status;
}
