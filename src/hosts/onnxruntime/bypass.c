#include "hosts/onnxruntime/bypass.h"

#include "base/pool.h"
#include "onnxruntime/slice.h"

#include <stdlib.h>
#include <string.h>

struct bypass {
    const ort_engine *engine;
    deputy_graph graph;
    ort_slice *slice;
    const char **names; /* The inputs', and then the outputs'. */
    pool pool;
};

/* The session is told no shapes but those of its constants. */
static deputy_status set_up(bypass *b, int threads)
{
    deputy_graph *g = &b->graph;
    deputy_tensor *tensors = pool_copy(&b->pool, g->tensors, g->tensor_count * sizeof *tensors);
    b->names = POOL_NEW(&b->pool, const char *, g->input_count + g->output_count);
    for (uint32_t i = 0; b->names && i < g->input_count + g->output_count; i++)
        b->names[i] = pool_format(
            &b->pool, "t%d", i < g->input_count ? g->inputs[i] : g->outputs[i - g->input_count]);
    if (b->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < g->input_count; i++)
        tensors[g->inputs[i]].data = NULL;
    for (deputy_tensor *tensor = tensors; tensor < tensors + g->tensor_count; tensor++) {
        tensor->shape.rank = tensor->data ? tensor->shape.rank : DEPUTY_OPEN;
        tensor->bytes = tensor->data ? tensor->bytes : 0;
    }
    g->tensors = tensors;
    OrtSessionOptions *options = NULL;
    TRY(ort_create_options(b->engine, threads, &options));
    deputy_status status = ort_compile(b->engine, g, options, &b->slice);
    b->engine->api->ReleaseSessionOptions(options);
    return status;
}

deputy_status bypass_create(const ort_engine *e, const deputy_graph *region, const int32_t *inputs,
                            uint32_t input_count, int threads, bypass **out)
{
    bypass *b = *out = calloc(1, sizeof *b);
    if (!b)
        return fail_memory();
    *b = (bypass){.engine = e, .graph = *region};
    b->graph.inputs = inputs;
    b->graph.input_count = input_count;
    deputy_status status = set_up(b, threads);
    if (status != DEPUTY_OK) {
        bypass_destroy(b);
        *out = NULL;
    }
    return status;
}

void bypass_destroy(bypass *b)
{
    if (!b)
        return;
    ort_release(b->slice);
    pool_free(&b->pool);
    free(b);
}

static deputy_status give_output(const ort_engine *e, const OrtValue *result,
                                 OrtKernelContext *context, size_t slot)
{
    size_t rank = 0, bytes = 0;
    OrtTensorTypeAndShapeInfo *info = NULL;
    TRY(ORT_CALL(e, GetTensorTypeAndShape, result, &info));
    deputy_status status = ORT_CALL(e, GetDimensionsCount, info, &rank);
    int64_t *dims = calloc(rank + 1, sizeof *dims);
    if (status == DEPUTY_OK)
        status = dims ? ORT_CALL(e, GetDimensions, info, dims, rank) : fail_memory();
    OrtValue *output = NULL;
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, KernelContext_GetOutput, context, slot, dims, rank, &output);
    free(dims);
    e->api->ReleaseTensorTypeAndShapeInfo(info);
    TRY(status);
    const void *from = NULL;
    void *to = NULL;
    TRY(ORT_CALL(e, GetTensorSizeInBytes, result, &bytes));
    TRY(ORT_CALL(e, GetTensorData, result, &from));
    TRY(ORT_CALL(e, GetTensorMutableData, output, &to));
    if (bytes)
        memmove(to, from, bytes);
    return DEPUTY_OK;
}

static deputy_status run_values(const bypass *b, OrtKernelContext *context, const size_t *slots,
                                const OrtRunOptions *run_options, const OrtValue **inputs,
                                OrtValue **results)
{
    const ort_engine *e = b->engine;
    uint32_t input_count = b->graph.input_count, output_count = b->graph.output_count;
    for (uint32_t i = 0; i < input_count; i++)
        TRY(ORT_CALL(e, KernelContext_GetInput, context, slots[i], &inputs[i]));
    deputy_status status = ORT_CALL(e, Run, ort_session(b->slice), run_options, b->names, inputs,
                                    input_count, b->names + input_count, output_count, results);
    /* The run options may name what only the host's session has, such as a LoRA adapter's inputs.
     */
    if (status == DEPUTY_INVALID && run_options)
        status = ORT_CALL(e, Run, ort_session(b->slice), NULL, b->names, inputs, input_count,
                          b->names + input_count, output_count, results);
    for (uint32_t i = 0; status == DEPUTY_OK && i < output_count; i++)
        status = give_output(e, results[i], context, slots[input_count + i]);
    return status;
}

deputy_status bypass_run(const bypass *b, OrtKernelContext *context, const size_t *slots,
                         const OrtRunOptions *run_options)
{
    const OrtValue **inputs = calloc(b->graph.input_count + 1, sizeof *inputs);
    OrtValue **results = calloc(b->graph.output_count + 1, sizeof *results);
    deputy_status status = inputs && results
                               ? run_values(b, context, slots, run_options, inputs, results)
                               : fail_memory();
    for (uint32_t i = 0; results && i < b->graph.output_count; i++)
        b->engine->api->ReleaseValue(results[i]);
    free(inputs);
    free(results);
    return status;
}
