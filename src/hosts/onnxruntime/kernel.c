#include "hosts/onnxruntime/kernel.h"

#include "graph/graph.h"
#include "hosts/onnxruntime/bypass.h"
#include "hosts/onnxruntime/errors.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define NO_SLOT SIZE_MAX /* For an output of a precompiled node that nothing reads. */

struct kernel {
    OrtNodeComputeInfo table; /* First, so that it leads back to its kernel. */
    kernel *next;
    const ort_engine *engine;
    runs *runs;
    const deputy_graph *view;
    region *region; /* NULL for a precompiled node, which has these two instead. */
    direct *direct;
    pthread_mutex_t turn;
    /* A call with the declared input shapes has borne out those of the outputs, so such calls may
     * make their outputs beforehand. Until then a declared shape is only a hint. */
    atomic_bool shapes_hold;
    bool varies; /* Values decide some of its shapes, so no call bears them out for another. */
    int threads;
    _Atomic(bypass *) bypass; /* It is NULL until a call needs it. */
    int32_t *inputs;          /* The region's, and then its watched weights. */
    uint32_t input_count;
    size_t slots[]; /* The fused node's number for each of those inputs, then each output. */
};

typedef struct host_call {
    const kernel *kernel;
    OrtKernelContext *context;
} host_call;

static deputy_status allocate(deputy_call *call, uint32_t output, const deputy_shape *shape)
{
    const host_call *host = call->owner;
    const kernel *k = host->kernel;
    const deputy_graph *view = k->view;
    OrtValue *value = NULL;
    TRY(ORT_CALL(k->engine, KernelContext_GetOutput, host->context,
                 k->slots[k->input_count + output], shape->dims, (size_t)shape->rank, &value));
    if (!value)
        return fail(DEPUTY_FAILED, "the host made no room for output %u", output);
    deputy_buffer *buffer = &call->outputs[output];
    buffer->shape = *shape;
    buffer->bytes = shape_bytes(view->tensors[view->outputs[output]].type, shape);
    return ORT_CALL(k->engine, GetTensorMutableData, value, &buffer->data);
}

/* An open shape equals that of no buffer. */
static bool has_declared_shapes(const deputy_graph *view, const int32_t *tensors, uint32_t count,
                                const deputy_buffer *buffers)
{
    for (uint32_t i = 0; i < count; i++)
        if (!shape_equal(&view->tensors[tensors[i]].shape, &buffers[i].shape))
            return false;
    return true;
}

static deputy_status read_inputs(const kernel *k, OrtKernelContext *context, deputy_buffer *out)
{
    const deputy_graph *view = k->view;
    for (uint32_t i = 0; i < view->input_count; i++) {
        const OrtValue *value = NULL;
        TRY(ORT_CALL(k->engine, KernelContext_GetInput, context, k->slots[i], &value));
        if (!value)
            return fail(DEPUTY_INVALID, "\"%s\" is missing", view->tensors[view->inputs[i]].name);
        TRY(ort_read_value(k->engine, value, &out[i]));
    }
    return DEPUTY_OK;
}

static deputy_status call_direct(kernel *k, deputy_call *call)
{
    TRY(direct_shapes(k->direct, call));
    for (uint32_t i = 0; i < k->view->output_count; i++) {
        call->outputs[i].data = NULL;
        if (k->slots[k->input_count + i] != NO_SLOT)
            TRY(allocate(call, i, &k->view->tensors[k->view->outputs[i]].shape));
    }
    pthread_mutex_lock(&k->turn);
    deputy_status status = direct_run(k->direct, call);
    pthread_mutex_unlock(&k->turn);
    return status;
}

static deputy_status call_region(kernel *k, deputy_call *call)
{
    const deputy_graph *view = k->view;
    model_call *whole = runs_describe_call(k->runs, call);
    bool as_declared =
        !k->varies && has_declared_shapes(view, view->inputs, view->input_count, call->inputs);
    bool trusted = as_declared && k->shapes_hold;
    for (uint32_t i = 0; i < view->output_count; i++) {
        const deputy_shape *shape = &view->tensors[view->outputs[i]].shape;
        call->outputs[i] = (deputy_buffer){.shape.rank = DEPUTY_OPEN};
        if (trusted)
            TRY(allocate(call, i, shape));
    }
    TRY(region_run(k->region, call, whole));
    if (as_declared && !trusted)
        k->shapes_hold =
            has_declared_shapes(view, view->outputs, view->output_count, call->outputs);
    /* The host looks at the flag before each node, and the whole model may be this one. */
    return call->cancelled && *call->cancelled ? fail(DEPUTY_CANCELLED, ORT_TERMINATED) : DEPUTY_OK;
}

static deputy_status compare_watched_weights(const kernel *k, OrtKernelContext *context,
                                             bool *out_have_changed)
{
    const deputy_graph *view = k->view;
    for (uint32_t i = view->input_count; i < k->input_count && !*out_have_changed; i++) {
        const deputy_tensor *copy = &view->tensors[k->inputs[i]];
        const OrtValue *value = NULL;
        deputy_buffer now;
        TRY(ORT_CALL(k->engine, KernelContext_GetInput, context, k->slots[i], &value));
        TRY(ort_read_value(k->engine, value, &now));
        *out_have_changed =
            now.bytes != copy->bytes || (now.bytes && memcmp(now.data, copy->data, now.bytes) != 0);
    }
    return DEPUTY_OK;
}

/* Calls that need it at the same moment each make one, and the first to finish is kept. */
static deputy_status call_bypass(kernel *k, OrtKernelContext *context)
{
    if (!k->bypass) {
        bypass *made = NULL, *none = NULL;
        TRY(bypass_create(k->engine, k->view, k->inputs, k->input_count, k->threads, &made));
        if (!atomic_compare_exchange_strong(&k->bypass, &none, made))
            bypass_destroy(made);
    }
    deputy_call call = {0};
    runs_describe_call(k->runs, &call);
    return bypass_run(k->bypass, context, k->slots, call.host_run);
}

static deputy_status answer(kernel *k, OrtKernelContext *context, deputy_buffer *buffers)
{
    bool have_changed = false;
    TRY(compare_watched_weights(k, context, &have_changed));
    if (have_changed)
        return call_bypass(k, context);
    deputy_call call = {.inputs = buffers,
                        .outputs = buffers + k->view->input_count,
                        .allocate = allocate,
                        .owner = &(host_call){k, context}};
    deputy_status status = read_inputs(k, context, buffers);
    if (status == DEPUTY_OK)
        status = k->direct ? call_direct(k, &call) : call_region(k, &call);
    return k->region && status == DEPUTY_UNSUPPORTED && strstr(status_message(), ORT_RANK_LIMIT)
               ? call_bypass(k, context)
               : status;
}

static OrtStatus *compute(OrtNodeComputeInfo *table, void *state, OrtKernelContext *context)
{
    (void)state;
    kernel *k = (kernel *)table;
    const deputy_graph *view = k->view;
    deputy_buffer few[8];
    size_t count = (size_t)view->input_count + view->output_count;
    deputy_buffer *buffers = count <= COUNT_OF(few) ? few : calloc(count, sizeof *buffers);
    deputy_status status = buffers ? answer(k, context, buffers) : fail_memory();
    if (buffers != few)
        free(buffers);
    return errors_for_host(k->engine->api, status);
}

static OrtStatus *create_state(OrtNodeComputeInfo *table, OrtNodeComputeContext *context,
                               void **out_state)
{
    (void)context;
    *out_state = table;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *table, void *state)
{
    (void)table, (void)state;
}

/* Returns NULL if out of memory. `is_watched` may be NULL. */
static kernel *add(kernel **list, const ort_engine *e, const deputy_graph *view,
                   const bool *is_watched)
{
    uint32_t input_count = view->input_count;
    for (uint32_t t = 0; is_watched && t < view->tensor_count; t++)
        input_count += is_watched[view->tensors[t].index];
    kernel *k = calloc(1, sizeof *k + (input_count + view->output_count) * sizeof(size_t));
    int32_t *inputs = calloc(input_count + 1, sizeof *inputs);
    if (!k || !inputs) {
        free(k);
        free(inputs);
        return NULL;
    }
    k->table = (OrtNodeComputeInfo){ORT_OLDEST_API, create_state, compute, release_state};
    k->next = *list;
    k->engine = e;
    k->view = view;
    k->turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    k->inputs = memcpy(inputs, view->inputs, view->input_count * sizeof *inputs);
    k->input_count = view->input_count;
    for (uint32_t t = 0; is_watched && t < view->tensor_count; t++)
        if (is_watched[view->tensors[t].index])
            k->inputs[k->input_count++] = (int32_t)t;
    return *list = k;
}

deputy_status kernel_add(kernel **list, const ort_engine *e, runs *active, region *r,
                         const bool *is_watched, int threads)
{
    kernel *k = add(list, e, region_graph(r), is_watched);
    if (!k) {
        region_close(r);
        return fail_memory();
    }
    k->runs = active;
    k->region = r;
    k->threads = threads;
    k->varies = graph_varies(k->view);
    return DEPUTY_OK;
}

deputy_status kernel_add_direct(kernel **list, const ort_engine *e, direct *d)
{
    kernel *k = add(list, e, direct_graph(d), NULL);
    if (!k) {
        direct_close(d);
        return fail_memory();
    }
    k->direct = d;
    return DEPUTY_OK;
}

static deputy_status find_slot(const kernel *k, int32_t tensor, const OrtValueInfo **values,
                               size_t value_count, size_t *out)
{
    for (*out = 0; *out < value_count; ++*out) {
        const char *name = "";
        if (values[*out])
            TRY(ORT_CALL(k->engine, GetValueInfoName, values[*out], &name));
        if (strcmp(name, k->view->tensors[tensor].name) == 0)
            return DEPUTY_OK;
    }
    *out = NO_SLOT;
    return DEPUTY_OK;
}

static deputy_status find_slots(const kernel *k, const int32_t *tensors, uint32_t tensor_count,
                                const OrtValueInfo **values, size_t value_count, size_t *out)
{
    bool may_lack = k->direct && tensors == k->view->outputs;
    for (uint32_t i = 0; i < tensor_count; i++) {
        TRY(find_slot(k, tensors[i], values, value_count, &out[i]));
        if (out[i] == NO_SLOT && !may_lack)
            return fail(DEPUTY_NOT_FOUND, "the host's fused node lacks \"%s\"",
                        k->view->tensors[tensors[i]].name);
    }
    return DEPUTY_OK;
}

static deputy_status bind_from(kernel *list, const OrtNode *fused, pool *p,
                               OrtNodeComputeInfo **out)
{
    const ort_engine *e = list->engine;
    size_t input_count = 0;
    size_t output_count = 0;
    TRY(ORT_CALL(e, Node_GetNumInputs, fused, &input_count));
    TRY(ORT_CALL(e, Node_GetNumOutputs, fused, &output_count));
    const OrtValueInfo **inputs = POOL_NEW(p, const OrtValueInfo *, input_count);
    const OrtValueInfo **outputs = POOL_NEW(p, const OrtValueInfo *, output_count);
    if (p->failed)
        return fail_memory();
    TRY(ORT_CALL(e, Node_GetInputs, fused, inputs, input_count));
    TRY(ORT_CALL(e, Node_GetOutputs, fused, outputs, output_count));
    for (kernel *k = list; k; k = k->next) {
        const deputy_graph *view = k->view;
        size_t any = NO_SLOT;
        for (uint32_t i = 0; any == NO_SLOT && i < view->output_count; i++)
            TRY(find_slot(k, view->outputs[i], outputs, output_count, &any));
        if (any == NO_SLOT)
            continue;
        *out = &k->table;
        TRY(find_slots(k, k->inputs, k->input_count, inputs, input_count, k->slots));
        return find_slots(k, view->outputs, view->output_count, outputs, output_count,
                          k->slots + k->input_count);
    }
    return fail(DEPUTY_FAILED, "the host has fused nodes that are not one of Deputy's regions");
}

deputy_status kernel_bind(kernel *list, const OrtNode *fused, OrtNodeComputeInfo **out)
{
    if (!list)
        return fail(DEPUTY_FAILED, "the host has fused nodes that Deputy did not claim");
    pool p = {0};
    deputy_status status = bind_from(list, fused, &p, out);
    pool_free(&p);
    return status;
}

void kernel_move_all(kernel **from, kernel **to)
{
    for (kernel *k; (k = *from); *to = k) {
        *from = k->next;
        k->next = *to;
    }
}

void kernel_close_all(kernel **list)
{
    for (kernel *k; (k = *list);) {
        *list = k->next;
        bypass_destroy(k->bypass);
        region_close(k->region);
        direct_close(k->direct);
        free(k->inputs);
        free(k);
    }
}
