/* The delegate by which the engine looks into a model, and sees what another delegate takes. */
#include "litert/engine.h"

#include <string.h>

/* The context's replace function has no argument that leads back to the probe. */
static _Thread_local litert_probe *asking;

static void mark(litert_probe *probe, const TfLiteIntArray *nodes, bool claimed)
{
    for (int i = 0; i < nodes->size; i++)
        if ((uint32_t)nodes->data[i] < probe->node_count)
            probe->claimed[nodes->data[i]] = claimed;
}

static TfLiteStatus only_note(TfLiteContext *context, TfLiteRegistration registration,
                              const TfLiteIntArray *nodes, TfLiteDelegate *delegate)
{
    (void)context, (void)registration, (void)delegate;
    if (!asking)
        return TFLITE_ERROR;
    mark(asking, nodes, true);
    return TFLITE_OK;
}

static _Thread_local tflite_replace *hosts_replace;

/* A delegate that was built on an old TensorFlow, as Coral's is, passes a struct that ends at
 * `version`, and the interpreter would follow whatever lies behind it. A kernel with a function of
 * its own has no need of those fields. */
static TfLiteStatus replace_safely(TfLiteContext *context, TfLiteRegistration given,
                                   const TfLiteIntArray *nodes, TfLiteDelegate *delegate)
{
    /* What lies behind a short struct is the caller's own stack, which must not be written. Being
     * volatile, this copy cannot share that place. */
    volatile TfLiteRegistration whole = given;
    if (given.invoke) {
        whole.registration_external = NULL;
        whole.async_kernel = NULL;
        whole.inplace_operator = 0;
    }
    /* Nor may this become a tail call, which would pass the copy there. */
    volatile TfLiteStatus status =
        hosts_replace ? hosts_replace(context, whole, nodes, delegate) : TFLITE_ERROR;
    return status;
}

static TfLiteStatus prepare_inner(TfLiteContext *context, TfLiteDelegate *inner)
{
    const TfLiteOpaqueDelegateBuilder *builder =
        inner->Prepare ? NULL : inner->opaque_delegate_builder;
    if (!inner->Prepare)
        return builder && builder->Prepare ? builder->Prepare(context, inner, builder->data)
                                           : TFLITE_ERROR;
    tflite_replace *outer = hosts_replace;
    hosts_replace = context->ReplaceNodeSubsetsWithDelegateKernels;
    context->ReplaceNodeSubsetsWithDelegateKernels = replace_safely;
    TfLiteStatus status = inner->Prepare(context, inner);
    if (context->ReplaceNodeSubsetsWithDelegateKernels == replace_safely)
        context->ReplaceNodeSubsetsWithDelegateKernels = hosts_replace;
    hosts_replace = outer;
    return status;
}

static TfLiteStatus ask(litert_probe *probe, TfLiteContext *context)
{
    tflite_replace *replace = context->ReplaceNodeSubsetsWithDelegateKernels;
    context->ReplaceNodeSubsetsWithDelegateKernels = only_note;
    asking = probe;
    TfLiteStatus status = prepare_inner(context, probe->inner);
    asking = NULL;
    context->ReplaceNodeSubsetsWithDelegateKernels = replace;
    return status;
}

/* A node has been taken if it is no longer in the plan that the interpreter will follow. */
static TfLiteStatus apply_and_confirm(litert_probe *probe, TfLiteContext *context)
{
    TfLiteIntArray *plan = NULL;
    if (prepare_inner(context, probe->inner) != TFLITE_OK ||
        context->GetExecutionPlan(context, &plan) != TFLITE_OK)
        return TFLITE_ERROR;
    for (uint32_t n = 0; n < probe->node_count; n++)
        probe->claimed[n] = true;
    mark(probe, plan, false);
    for (int i = 0; i < plan->size; i++) {
        TfLiteNode *node = NULL;
        TfLiteRegistration *kernel = NULL;
        probe->left_over +=
            context->GetNodeAndRegistration(context, plan->data[i], &node, &kernel) != TFLITE_OK ||
            kernel->builtin_code != TFLITE_DELEGATE_CODE;
    }
    return TFLITE_OK;
}

bool litert_has_custom_op(const char *name)
{
    return name && (strcmp(name, "TFLite_Detection_PostProcess") == 0 ||
                    strcmp(name, LITERT_XNNPACK_ONLY_OP) == 0);
}

bool litert_is_unresolved(const TfLiteRegistration *kernel)
{
    return kernel->builtin_code == TFLITE_CUSTOM_CODE && !kernel->init && !kernel->prepare &&
           !kernel->registration_external;
}

static TfLiteStatus do_nothing(TfLiteContext *context, TfLiteNode *node)
{
    (void)context, (void)node;
    return TFLITE_OK;
}

static const TfLiteRegistration *find_kernel(const litert_probe *probe, const char *name)
{
    static const TfLiteRegistration keep = {.prepare = do_nothing, .invoke = do_nothing};
    if (probe->results && name && strcmp(name, LITERT_KEEP_OP) == 0)
        return &keep;
    return probe->custom_ops ? probe->custom_ops(name) : NULL;
}

/* No API that both libraries have takes a classic kernel, so it goes where the stand-in was. */
static void resolve(const litert_probe *probe, TfLiteContext *context, TfLiteNode *node,
                    TfLiteRegistration *kernel)
{
    const TfLiteRegistration *found =
        litert_is_unresolved(kernel) ? find_kernel(probe, kernel->custom_name) : NULL;
    if (!found)
        return;
    kernel->init = found->init;
    kernel->free = found->free;
    kernel->prepare = found->prepare;
    kernel->invoke = found->invoke;
    if (found->init)
        node->user_data =
            found->init(context, node->custom_initial_data, (size_t)node->custom_initial_data_size);
}

static TfLiteStatus look_over(litert_probe *probe, TfLiteContext *context)
{
    for (size_t t = 0; t < context->tensors_size; t++)
        probe->saw_state |=
            context->tensors[t].is_variable || context->tensors[t].type == TFLITE_RESOURCE;
    TfLiteIntArray *plan = NULL;
    if (context->GetExecutionPlan(context, &plan) != TFLITE_OK)
        return TFLITE_ERROR;
    for (int i = 0; i < plan->size; i++) {
        TfLiteNode *node = NULL;
        TfLiteRegistration *kernel = NULL;
        if (context->GetNodeAndRegistration(context, plan->data[i], &node, &kernel) != TFLITE_OK)
            return TFLITE_ERROR;
        if (probe->is_cpu_slice && litert_wrap_recurrent(node, kernel) != TFLITE_OK)
            return TFLITE_ERROR;
        if (kernel->builtin_code != TFLITE_CUSTOM_CODE || litert_has_custom_op(kernel->custom_name))
            continue;
        probe->saw_state = true;
        resolve(probe, context, node, kernel);
    }
    return TFLITE_OK;
}

void litert_probe_forget_shapes(const litert_probe *probe)
{
    enum { SLICE_CODE = 65 };
    TfLiteIntArray *plan = NULL;
    if (!probe->is_cpu_slice || probe->get_plan(probe->context, &plan) != TFLITE_OK)
        return;
    for (int i = 0; i < plan->size; i++) {
        TfLiteNode *node = NULL;
        TfLiteRegistration *kernel = NULL;
        if (probe->get_node(probe->context, plan->data[i], &node, &kernel) == TFLITE_OK &&
            kernel->builtin_code == SLICE_CODE && node->outputs->size == 1 &&
            node->outputs->data[0] >= 0)
            probe->context->tensors[node->outputs->data[0]].dims->size = 0;
    }
}

/* The probe is the first delegate, so no kernel has read a constant yet. */
static TfLiteStatus lend_weights(const litert_probe *probe, TfLiteContext *context)
{
    for (uint32_t t = 0; t < probe->lent_count; t++) {
        if (!probe->lent[t])
            continue;
        if (t >= context->tensors_size || context->tensors[t].allocation_type != TFLITE_CONSTANT)
            return TFLITE_ERROR;
        context->tensors[t].data = (void *)probe->lent[t];
    }
    return TFLITE_OK;
}

static TfLiteStatus prepare(TfLiteContext *context, TfLiteDelegate *delegate)
{
    litert_probe *probe = delegate->data;
    if (!probe->context) {
        probe->context = context;
        probe->get_plan = context->GetExecutionPlan;
        probe->get_node = context->GetNodeAndRegistration;
        if (lend_weights(probe, context) != TFLITE_OK)
            return TFLITE_ERROR;
        if (probe->is_builtin)
            litert_probe_forget_shapes(probe);
    }
    if (look_over(probe, context) != TFLITE_OK ||
        (probe->notes_subgraphs && !litert_note_subgraph(probe, context)))
        return TFLITE_ERROR;
    if (!probe->inner)
        return TFLITE_OK;
    if (context != probe->context)
        return prepare_inner(context, probe->inner);
    return probe->only_asks ? ask(probe, context) : apply_and_confirm(probe, context);
}

void litert_probe_init(litert_probe *probe, const litert_settings *settings)
{
    /* Without the flag, the interpreter would prepare every node before a delegate had seen it,
     * and so reject the custom ops that only the delegate knows. */
    probe->delegate =
        (TfLiteDelegate){.data = probe, .Prepare = prepare, .flags = TFLITE_ALLOW_DYNAMIC_TENSORS};
    probe->inner = settings->delegate;
    probe->notes_subgraphs = settings->lists_signatures;
    probe->is_builtin = settings->kernels == LITERT_BUILTIN;
    probe->custom_ops = settings->custom_ops;
}
