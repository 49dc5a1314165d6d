/* Each kernel prepares a copy of its node in a copy of the context, so the host's own are
 * untouched. */
#include "hosts/litert/inference.h"

#include "litert/litert.h"

#include <stdlib.h>

#define MOST_SCRATCH_TENSORS 256 /* For one node. */
#define WIDEST_ELEMENT 16
#define FIRST_STABLEHLO_CODE 162

typedef struct context_copy {
    TfLiteContext context; /* First, so that a kernel's context leads back to the copy. */
    void *later_fields[16];
    size_t named_count; /* The model's tensors. Those after them are one kernel's scratch. */
} context_copy;

static bool owns_data(const TfLiteTensor *tensor)
{
    return tensor->allocation_type == TFLITE_DYNAMIC ||
           tensor->allocation_type == TFLITE_PERSISTENT_CONSTANT;
}

/* A kernel that can work out its result while it prepares, as SHAPE does, gets memory for it. */
static TfLiteStatus resize_tensor(TfLiteContext *context, TfLiteTensor *tensor,
                                  TfLiteIntArray *dims)
{
    (void)context;
    if (dims != tensor->dims)
        free(tensor->dims);
    tensor->dims = dims;
    deputy_shape shape = litert_shape(dims);
    deputy_type type = litert_type(tensor->type);
    tensor->bytes = shape_bytes(type, &shape);
    if (!owns_data(tensor))
        return TFLITE_OK;
    free(tensor->data);
    bool has_size =
        type != DEPUTY_TYPE_OTHER && !shape_is_open(&shape) && tensor->bytes <= MAX_TENSOR_BYTES;
    tensor->data = has_size ? calloc(1, tensor->bytes + WIDEST_ELEMENT) : NULL;
    return tensor->data ? TFLITE_OK : TFLITE_ERROR;
}

static TfLiteStatus add_tensors(TfLiteContext *context, int count, int *out_first)
{
    const context_copy *copy = (const context_copy *)context;
    if (context->tensors_size + (size_t)count > copy->named_count + MOST_SCRATCH_TENSORS)
        return TFLITE_ERROR;
    if (out_first)
        *out_first = (int)context->tensors_size;
    for (int i = 0; i < count; i++)
        context->tensors[context->tensors_size++] = (TfLiteTensor){.buffer_handle = -1};
    return TFLITE_OK;
}

static void ignore_error(TfLiteContext *context, const char *format, ...)
{
    (void)context, (void)format;
}

static void free_tensors_from(TfLiteContext *context, size_t first)
{
    while (context->tensors_size > first) {
        TfLiteTensor *tensor = &context->tensors[--context->tensors_size];
        if (owns_data(tensor))
            free(tensor->data);
        free(tensor->dims);
    }
}

static deputy_status copy_tensors(const TfLiteContext *host, const deputy_shape *shapes,
                                  context_copy *copy)
{
    for (size_t t = 0; t < copy->named_count; t++) {
        TfLiteTensor tensor = host->tensors[t];
        if (tensor.allocation_type != TFLITE_CONSTANT) {
            tensor.allocation_type = TFLITE_IN_ARENA;
            tensor.data = NULL;
        }
        tensor.dims = litert_dims(&shapes[t]);
        if (!tensor.dims)
            return fail_memory();
        copy->context.tensors[copy->context.tensors_size++] = tensor;
    }
    return DEPUTY_OK;
}

/* The others may reach past the context, into the interpreter or into the program. */
static bool keeps_to_its_context(const TfLiteNode *node, const TfLiteRegistration *kernel)
{
    return kernel->prepare && !kernel->registration_external && !node->might_have_side_effect &&
           kernel->builtin_code != TFLITE_CUSTOM_CODE &&
           kernel->builtin_code != TFLITE_DELEGATE_CODE &&
           kernel->builtin_code < FIRST_STABLEHLO_CODE;
}

/* A node that cannot be prepared leaves its outputs as they were declared. */
static void prepare_node(context_copy *copy, TfLiteNode node, const TfLiteRegistration *kernel)
{
    TfLiteContext *context = &copy->context;
    node.temporaries = calloc(1, sizeof *node.temporaries);
    if (!node.temporaries)
        return;
    node.user_data = kernel->init ? kernel->init(context, node.builtin_data, 0) : NULL;
    kernel->prepare(context, &node);
    if (kernel->free)
        kernel->free(context, node.user_data);
    free(node.temporaries);
    free_tensors_from(context, copy->named_count);
}

static void prepare_nodes(TfLiteContext *host, const graph *g, context_copy *copy)
{
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        TfLiteNode *node = NULL;
        TfLiteRegistration *kernel = NULL;
        if (host->GetNodeAndRegistration(host, g->nodes[n].index, &node, &kernel) == TFLITE_OK &&
            keeps_to_its_context(node, kernel))
            prepare_node(copy, *node, kernel);
    }
}

deputy_status inference_correct_shapes(TfLiteContext *context, const graph *g, deputy_shape *shapes,
                                       bool *out_changed)
{
    *out_changed = false;
    context_copy copy = {.context = *context, .named_count = g->view.tensor_count};
    copy.context.ResizeTensor = resize_tensor;
    copy.context.AddTensors = add_tensors;
    copy.context.ReportError = ignore_error;
    copy.context.tensors_size = 0;
    copy.context.tensors = calloc(copy.named_count + MOST_SCRATCH_TENSORS, sizeof(TfLiteTensor));
    deputy_status status =
        copy.context.tensors ? copy_tensors(context, shapes, &copy) : fail_memory();
    if (status == DEPUTY_OK)
        prepare_nodes(context, g, &copy);
    for (size_t t = 0; t < copy.named_count && status == DEPUTY_OK; t++) {
        deputy_shape found = litert_shape(copy.context.tensors[t].dims);
        if (g->producer[t] == NO_NODE || shapes[t].rank == DEPUTY_OPEN ||
            shape_equal(&found, &shapes[t]))
            continue;
        shapes[t] = found;
        *out_changed = true;
    }
    free_tensors_from(&copy.context, 0);
    free(copy.context.tensors);
    return status;
}
