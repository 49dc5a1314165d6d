/* A slice on XNNPACK has LiteRT's built-in kernels behind it. They work out the true shapes, since
 * XNNPACK believes the declared ones, and they take over whatever XNNPACK refuses. */
#include "litert/slice.h"

#include "litert/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct litert_slice {
    litert *library;
    const deputy_graph *graph;
    litert_settings settings;
    litert_written written; /* Both models borrow it. */
    bool has_loop;          /* A run may be needed to tell its outputs' shapes. */
    bool is_given;   /* The bytes came from the caller, and cannot be written for other shapes. */
    bool is_unaided; /* The built-in kernels are not behind XNNPACK. */
    /* The model that runs. It is NULL until the inputs have shapes, and after a failure to load. */
    litert_model *model;
    bool has_fallen_back; /* `model` has the built-in kernels, in XNNPACK's place. */
    /* The same model with the built-in kernels, or NULL. It is kept once a slice has been resized,
     * and takes little memory because it has not run. */
    litert_model *builtin;
} litert_slice;

static bool is_for_cpu(const litert_settings *settings)
{
    return !settings->delegate &&
           (settings->kernels == LITERT_XNNPACK || settings->kernels == LITERT_BUILTIN);
}

static bool is_on_xnnpack(const litert_slice *slice)
{
    return slice->settings.kernels == LITERT_XNNPACK && !slice->settings.delegate &&
           !slice->is_given && !slice->is_unaided && !slice->has_fallen_back;
}

static void drop(litert_model **model)
{
    litert_unload(*model);
    *model = NULL;
}

static void unload(litert_slice *slice)
{
    drop(&slice->model);
    drop(&slice->builtin);
    free(slice->written.bytes);
    free(slice->written.lent);
    slice->written = (litert_written){0};
    slice->has_fallen_back = false;
}

static deputy_status write_anew(litert_slice *slice, const deputy_shape *shapes)
{
    unload(slice);
    return litert_write(slice->library, slice->graph, shapes, is_for_cpu(&slice->settings),
                        &slice->written);
}

/* The caller frees the probe's `claimed`, after a failure too. */
static deputy_status load_probed(const litert_slice *slice, const litert_settings *settings,
                                 litert_probe *probe, litert_model **out)
{
    probe->node_count = slice->graph->node_count;
    probe->claimed = calloc(probe->node_count + 1, sizeof *probe->claimed);
    if (!probe->claimed)
        return litert_fail_memory(slice->library);
    probe->lent = slice->written.lent;
    probe->lent_count = probe->lent ? slice->graph->tensor_count : 0;
    probe->results = slice->has_loop ? slice->graph->outputs : NULL;
    probe->result_count = slice->graph->output_count;
    return litert_load_probed(slice->library, slice->written.bytes, slice->written.size, settings,
                              probe, out);
}

deputy_status litert_accept(litert *library, const deputy_graph *graph,
                            const litert_settings *settings, const char *who, deputy_verdict *out)
{
    litert_slice slice = {.library = library, .graph = graph, .settings = *settings};
    litert_probe probe = {.only_asks = true};
    deputy_status status = write_anew(&slice, NULL);
    if (status == DEPUTY_OK)
        status = load_probed(&slice, settings, &probe, &slice.model);
    for (uint32_t n = 0; n < graph->node_count && status == DEPUTY_OK; n++) {
        const deputy_node *node = &graph->nodes[n];
        if (probe.claimed[n] || litert_reads_only_constants(graph, node))
            out[n].support = DEPUTY_SUPPORT_YES;
        else
            snprintf(out[n].reason, sizeof out[n].reason, "%s does not claim this %s (version %d)",
                     who, node->op, node->version);
    }
    free(probe.claimed);
    unload(&slice);
    return status;
}

/* ---- Loading one model ---------------------------------------------------------------------- */

static deputy_status check_claim(const litert_model *model, const deputy_graph *graph,
                                 const bool *claimed)
{
    for (uint32_t n = 0; model->probe.inner && n < graph->node_count; n++) {
        const deputy_node *node = &graph->nodes[n];
        if (!claimed[n] && !litert_reads_only_constants(graph, node))
            return litert_fail(model->library, DEPUTY_UNSUPPORTED,
                               "the delegate left node %d (%s) to the CPU", node->index, node->op);
    }
    return DEPUTY_OK;
}

static deputy_status prepare(litert_model *model, const deputy_buffer *inputs)
{
    deputy_status status = litert_resize(model, inputs);
    if (status == DEPUTY_OK && litert_is_dynamic(model) && !model->probe.results)
        return litert_fail(model->library, DEPUTY_UNSUPPORTED,
                           "LiteRT cannot tell a shape before the slice has run");
    return status;
}

/* Some kernels set their output's type themselves, whatever the model says. */
static deputy_status check_output_types(const litert_model *model, const deputy_graph *graph)
{
    const deputy_core *core = model->library->core;
    for (uint32_t o = 0; o < graph->output_count; o++) {
        const deputy_tensor *tensor = &graph->tensors[graph->outputs[o]];
        deputy_type type = litert_type(litert_output(model, o)->type);
        if (type != tensor->type)
            return litert_fail(model->library, DEPUTY_UNSUPPORTED,
                               "tensor \"%s\" is declared as %s, and its kernel makes it %s",
                               tensor->name, core->type_name(tensor->type), core->type_name(type));
    }
    return DEPUTY_OK;
}

/* LiteRT's own kernel for this op prepares without complaint, and fails only when it is run. */
static deputy_status check_stubs(const litert_model *model)
{
    const litert_probe *probe = &model->probe;
    TfLiteIntArray *plan = NULL;
    if (probe->get_plan(probe->context, &plan) != TFLITE_OK)
        return litert_fail(model->library, DEPUTY_FAILED, "LiteRT did not give its plan");
    for (int i = 0; i < plan->size; i++) {
        TfLiteNode *node = NULL;
        TfLiteRegistration *kernel = NULL;
        if (probe->get_node(probe->context, plan->data[i], &node, &kernel) == TFLITE_OK &&
            kernel->builtin_code == TFLITE_CUSTOM_CODE && kernel->custom_name &&
            strcmp(kernel->custom_name, LITERT_XNNPACK_ONLY_OP) == 0)
            return litert_fail(model->library, DEPUTY_UNSUPPORTED,
                               "XNNPACK does not take this " LITERT_XNNPACK_ONLY_OP
                               ", and LiteRT has no other kernel for it");
    }
    return DEPUTY_OK;
}

/* Loads the slice's bytes, ready to run on the shapes that they declare. */
static deputy_status load(const litert_slice *slice, litert_kernels kernels, litert_model **out)
{
    litert_settings settings = slice->settings;
    settings.kernels = kernels;
    litert_probe probe = {.is_cpu_slice = is_for_cpu(&settings)};
    deputy_status status = load_probed(slice, &settings, &probe, out);
    if (status == DEPUTY_OK)
        status = check_claim(*out, slice->graph, probe.claimed);
    free(probe.claimed);
    if (status == DEPUTY_OK)
        status = check_stubs(*out);
    if (status == DEPUTY_OK)
        status = prepare(*out, NULL);
    if (status == DEPUTY_OK)
        status = check_output_types(*out, slice->graph);
    if (status != DEPUTY_OK)
        drop(out);
    return status;
}

/* ---- The built-in kernels behind XNNPACK ---------------------------------------------------- */

static bool prepare_builtin(litert_slice *slice, const deputy_buffer *inputs)
{
    return (slice->builtin || load(slice, LITERT_BUILTIN, &slice->builtin) == DEPUTY_OK) &&
           prepare(slice->builtin, inputs) == DEPUTY_OK;
}

/* An empty result tells nothing of XNNPACK's, whose windows always give at least one value. */
static bool is_telling(const TfLiteTensor *found)
{
    return found->bytes > 0 && litert_shape(found->dims).rank != DEPUTY_OPEN;
}

/* Puts the shapes that the built-in kernels have found into `shapes`. True if any was different. */
static bool correct_shapes(const litert_slice *slice, deputy_shape *shapes)
{
    bool has_changed = false;
    for (uint32_t t = 0; t < slice->graph->tensor_count; t++) {
        const TfLiteTensor *found = &slice->builtin->probe.context->tensors[t];
        deputy_shape shape = litert_shape(found->dims);
        if (!is_telling(found) || litert_has_shape(found, &shapes[t]))
            continue;
        shapes[t] = shape;
        has_changed = true;
    }
    return has_changed;
}

/* XNNPACK fixes some sizes when it compiles, and can keep them through a resize without a word. */
static bool has_followed_resize(litert_slice *slice, const deputy_buffer *inputs)
{
    if (!is_on_xnnpack(slice) || slice->has_loop || !prepare_builtin(slice, inputs))
        return true;
    for (uint32_t o = 0; o < slice->graph->output_count; o++) {
        const TfLiteTensor *found = litert_output(slice->builtin, o);
        deputy_shape shape = litert_shape(found->dims);
        if (is_telling(found) && !litert_has_shape(litert_output(slice->model, o), &shape))
            return false;
    }
    return true;
}

/* After `failure`, the built-in kernels become the slice's model, provided that they can prepare
 * and that they can run `call`, which may be NULL. Otherwise the failure stands. */
static deputy_status fall_back(litert_slice *slice, deputy_status failure, deputy_call *call)
{
    const deputy_core *core = slice->library->core;
    if (!is_on_xnnpack(slice) || (failure != DEPUTY_FAILED && failure != DEPUTY_UNSUPPORTED))
        return failure;
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", core->message());
    if (!prepare_builtin(slice, call ? call->inputs : NULL) ||
        (call && litert_run(slice->builtin, call) != DEPUTY_OK))
        return core->fail(failure, "%s", cause);
    core->log(DEPUTY_LOG_INFO, "the built-in kernels run these shapes in XNNPACK's place: %s",
              cause);
    litert_unload(slice->model);
    slice->model = slice->builtin;
    slice->builtin = NULL;
    slice->has_fallen_back = true;
    return DEPUTY_OK;
}

/* ---- A slice's life ------------------------------------------------------------------------- */

/* Writes the slice for the shapes of `inputs`, or for the graph's if that is NULL. */
static deputy_status write_for(litert_slice *slice, const deputy_buffer *inputs)
{
    const deputy_graph *graph = slice->graph;
    deputy_shape *shapes = calloc(graph->tensor_count + 1, sizeof *shapes);
    if (!shapes)
        return litert_fail_memory(slice->library);
    for (uint32_t t = 0; t < graph->tensor_count; t++)
        shapes[t] = graph->tensors[t].shape;
    for (uint32_t i = 0; inputs && i < graph->input_count; i++)
        shapes[graph->inputs[i]] = inputs[i].shape;
    deputy_status status = write_anew(slice, shapes);
    if (status == DEPUTY_OK && is_on_xnnpack(slice) && !slice->has_loop &&
        prepare_builtin(slice, NULL) && correct_shapes(slice, shapes))
        status = write_anew(slice, shapes);
    free(shapes);
    return status;
}

static bool has_empty_input(const deputy_graph *graph, const deputy_buffer *inputs)
{
    for (uint32_t i = 0; inputs && i < graph->input_count; i++)
        for (int32_t d = 0; d < inputs[i].shape.rank; d++)
            if (inputs[i].shape.dims[d] == 0)
                return true;
    return false;
}

/* XNNPACK skips an op whose input is empty, and leaves the sizes of its output uninitialised. */
static bool avoids_xnnpack(litert_slice *slice, const deputy_buffer *inputs)
{
    return has_empty_input(slice->graph, inputs) &&
           fall_back(slice, litert_fail(slice->library, DEPUTY_UNSUPPORTED, "an input is empty"),
                     NULL) == DEPUTY_OK;
}

static deputy_status build(litert_slice *slice, const deputy_buffer *inputs)
{
    deputy_status status = write_for(slice, inputs);
    if (status == DEPUTY_OK && !avoids_xnnpack(slice, inputs)) {
        status = load(slice, slice->settings.kernels, &slice->model);
        if (status != DEPUTY_OK)
            status = fall_back(slice, status, NULL);
    }
    drop(&slice->builtin);
    if (status != DEPUTY_OK)
        unload(slice);
    return status;
}

static bool has_open_input(const deputy_graph *graph)
{
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const deputy_shape *shape = &graph->tensors[graph->inputs[i]].shape;
        bool open = shape->rank == DEPUTY_OPEN;
        for (int32_t d = 0; d < shape->rank; d++)
            open |= shape->dims[d] == DEPUTY_OPEN;
        if (open)
            return true;
    }
    return false;
}

/* The shapes that a model declares around a loop are often placeholders, on which its body does not
 * prepare. So this only checks that the library has the ops, and the first call builds the slice.
 */
static deputy_status check_loop(litert_slice *slice)
{
    litert_settings settings = slice->settings;
    settings.kernels = LITERT_BUILTIN;
    litert_probe probe = {.is_cpu_slice = true};
    deputy_status status = write_anew(slice, NULL);
    if (status == DEPUTY_OK)
        status = load_probed(slice, &settings, &probe, &slice->model);
    free(probe.claimed);
    unload(slice);
    return status;
}

static deputy_status compile(litert *library, const deputy_graph *graph,
                             const litert_settings *settings, bool is_unaided, void **out)
{
    *out = NULL;
    litert_slice *slice = calloc(1, sizeof *slice);
    if (!slice)
        return litert_fail_memory(library);
    *slice = (litert_slice){
        .library = library, .graph = graph, .settings = *settings, .is_unaided = is_unaided};
    slice->has_loop = litert_has_loop(graph);
    deputy_status status = slice->has_loop         ? check_loop(slice)
                           : has_open_input(graph) ? DEPUTY_OK
                                                   : build(slice, NULL);
    if (status == DEPUTY_OK)
        *out = slice;
    else
        litert_slice_release(slice);
    return status;
}

deputy_status litert_compile(litert *library, const deputy_graph *graph,
                             const litert_settings *settings, void **out)
{
    return compile(library, graph, settings, false, out);
}

deputy_status litert_compile_unaided(litert *library, const deputy_graph *graph,
                                     const litert_settings *settings, void **out)
{
    return compile(library, graph, settings, true, out);
}

static deputy_status check_given(const litert_slice *slice)
{
    const deputy_graph *graph = slice->graph;
    const litert_model *model = slice->model;
    if (model->probe.left_over > 0)
        return litert_fail(slice->library, DEPUTY_UNSUPPORTED,
                           "the delegate left %d of the compiled model's nodes to the CPU",
                           model->probe.left_over);
    bool same =
        model->input_count == graph->input_count && model->output_count == graph->output_count;
    for (uint32_t p = 0; same && p < graph->input_count + graph->output_count; p++) {
        int32_t t =
            p < graph->input_count ? graph->inputs[p] : graph->outputs[p - graph->input_count];
        deputy_tensor port = litert_describe(litert_port(model, p));
        same = port.type == graph->tensors[t].type && port.bytes == graph->tensors[t].bytes;
    }
    if (!same)
        return litert_fail(slice->library, DEPUTY_FAILED,
                           "the compiled model's inputs and outputs are not the slice's");
    return prepare(slice->model, NULL);
}

deputy_status litert_compile_file(litert *library, const deputy_graph *graph, const void *file,
                                  size_t size, const litert_settings *settings, void **out)
{
    *out = NULL;
    litert_slice *slice = calloc(1, sizeof *slice);
    if (!slice)
        return litert_fail_memory(library);
    *slice = (litert_slice){.library = library,
                            .graph = graph,
                            .is_given = true,
                            .written.bytes = aligned_alloc(64, (size / 64 + 2) * 64)};
    deputy_status status = slice->written.bytes
                               ? litert_load(library, memcpy(slice->written.bytes, file, size),
                                             size, settings, &slice->model)
                               : litert_fail_memory(library);
    if (status == DEPUTY_OK)
        status = check_given(slice);
    if (status == DEPUTY_OK)
        *out = slice;
    else
        litert_slice_release(slice);
    return status;
}

void litert_slice_release(void *compiled)
{
    if (compiled)
        unload(compiled);
    free(compiled);
}

/* XNNPACK resolves axes when it compiles, so a new rank needs a new compilation. */
static bool can_resize(const litert_slice *slice, const deputy_buffer *inputs)
{
    if (slice->has_fallen_back || has_empty_input(slice->graph, inputs))
        return false;
    for (uint32_t i = 0; is_on_xnnpack(slice) && i < slice->graph->input_count; i++)
        if (litert_input(slice->model, i)->dims->size != inputs[i].shape.rank)
            return false;
    return true;
}

/* A resize that fails may still work as a new model. For one, LiteRT will not resize to a scalar or
 * to an empty tensor, but it loads a model that has them. */
static deputy_status follow_shapes(litert_slice *slice, const deputy_call *call)
{
    if (slice->is_given || (slice->model && litert_is_ready_for(slice->model, call->inputs)))
        return DEPUTY_OK;
    if (slice->model && can_resize(slice, call->inputs) &&
        prepare(slice->model, call->inputs) == DEPUTY_OK &&
        has_followed_resize(slice, call->inputs))
        return DEPUTY_OK;
    return build(slice, call->inputs);
}

static bool has_values(const deputy_graph *graph, const deputy_buffer *inputs)
{
    for (uint32_t i = 0; i < graph->input_count; i++)
        if (!inputs[i].data && inputs[i].bytes > 0)
            return false;
    return true;
}

deputy_status litert_slice_shapes(void *compiled, deputy_call *call)
{
    litert_slice *slice = compiled;
    deputy_status status = follow_shapes(slice, call);
    if (status == DEPUTY_OK && litert_is_dynamic(slice->model) && slice->has_loop) {
        for (uint32_t o = 0; o < slice->graph->output_count; o++)
            call->outputs[o].shape.rank = DEPUTY_OPEN;
        if (!has_values(slice->graph, call->inputs))
            return DEPUTY_OK;
        status = litert_run_for_shapes(slice->model, call);
    }
    for (uint32_t o = 0; o < slice->graph->output_count && status == DEPUTY_OK; o++) {
        call->outputs[o].shape = litert_shape(litert_output(slice->model, o)->dims);
        if (call->outputs[o].shape.rank == DEPUTY_OPEN)
            return litert_fail(slice->library, DEPUTY_UNSUPPORTED,
                               "output %u has more than %d dimensions", o, DEPUTY_MAX_RANK);
    }
    return status;
}

deputy_status litert_slice_run(void *compiled, deputy_call *call)
{
    litert_slice *slice = compiled;
    deputy_status status = follow_shapes(slice, call);
    if (status != DEPUTY_OK)
        return status;
    status = litert_run(slice->model, call);
    return status == DEPUTY_OK ? status : fall_back(slice, status, call);
}

deputy_status litert_slice_warm_up(void *compiled)
{
    litert_slice *slice = compiled;
    if (!slice->model)
        return DEPUTY_OK;
    uint32_t count = slice->model->input_count + slice->model->output_count;
    deputy_buffer *buffers = calloc(count + 1, sizeof *buffers);
    bool has_memory = buffers != NULL;
    for (uint32_t p = 0; has_memory && p < count; p++) {
        const TfLiteTensor *port = litert_port(slice->model, p);
        buffers[p] =
            (deputy_buffer){calloc(port->bytes + 1, 1), port->bytes, litert_shape(port->dims)};
        has_memory = buffers[p].data != NULL;
    }
    deputy_status status = DEPUTY_OK;
    if (has_memory)
        status = litert_run(
            slice->model,
            &(deputy_call){.inputs = buffers, .outputs = buffers + slice->model->input_count});
    for (uint32_t p = 0; buffers && p < count; p++)
        free(buffers[p].data);
    free(buffers);
    return status;
}
