/* A model in the classic C library, libtensorflowlite_c.so, which boards ship. Inputs and outputs
 * are copied, since only some builds can run on a caller's buffers. */
#include "litert/engine.h"
#include "litert/greeting.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_MINOR_VERSION 14

typedef void reporter(void *user, const char *format, va_list arguments);

/* Each is exported with "TfLite" before its name. */
#define CLASSIC_FUNCTIONS(F)                                                                       \
    F(const char *, Version, void)                                                                 \
    F(void *, ModelCreateWithErrorReporter, const void *, size_t, reporter *, void *)              \
    F(void, ModelDelete, void *)                                                                   \
    F(void *, InterpreterOptionsCreate, void)                                                      \
    F(void, InterpreterOptionsDelete, void *)                                                      \
    F(void, InterpreterOptionsSetNumThreads, void *, int32_t)                                      \
    F(void, InterpreterOptionsAddDelegate, void *, TfLiteDelegate *)                               \
    F(void, InterpreterOptionsSetErrorReporter, void *, reporter *, void *)                        \
    F(void *, InterpreterCreate, const void *, const void *)                                       \
    F(void, InterpreterDelete, void *)                                                             \
    F(int32_t, InterpreterGetInputTensorCount, const void *)                                       \
    F(int32_t, InterpreterGetOutputTensorCount, const void *)                                      \
    F(const int *, InterpreterInputTensorIndices, const void *)                                    \
    F(const int *, InterpreterOutputTensorIndices, const void *)                                   \
    F(TfLiteStatus, InterpreterResizeInputTensor, void *, int32_t, const int *, int32_t)           \
    F(TfLiteStatus, InterpreterAllocateTensors, void *)                                            \
    F(TfLiteStatus, InterpreterInvoke, void *)

/* A build may leave these out. */
#define SIGNATURE_FUNCTIONS(F)                                                                     \
    F(int32_t, InterpreterGetSignatureCount, const void *)                                         \
    F(const char *, InterpreterGetSignatureKey, const void *, int32_t)                             \
    F(void *, InterpreterGetSignatureRunner, const void *, const char *)                           \
    F(void, SignatureRunnerDelete, void *)                                                         \
    F(size_t, SignatureRunnerGetInputCount, const void *)                                          \
    F(size_t, SignatureRunnerGetOutputCount, const void *)                                         \
    F(const char *, SignatureRunnerGetInputName, const void *, int32_t)                            \
    F(const char *, SignatureRunnerGetOutputName, const void *, int32_t)                           \
    F(const TfLiteTensor *, SignatureRunnerGetInputTensor, void *, const char *)                   \
    F(const TfLiteTensor *, SignatureRunnerGetOutputTensor, void *, const char *)                  \
    F(TfLiteStatus, SignatureRunnerResizeInputTensor, void *, const char *, const int *, int32_t)  \
    F(TfLiteStatus, SignatureRunnerAllocateTensors, void *)                                        \
    F(TfLiteStatus, SignatureRunnerInvoke, void *)

/* It grows from release to release, and has always begun with the number of threads. */
typedef struct xnnpack_options {
    int32_t threads;
    uint64_t rest[64];
} xnnpack_options;

typedef struct functions {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(*-macro-parentheses) */
    CLASSIC_FUNCTIONS(DECLARE)
    SIGNATURE_FUNCTIONS(DECLARE)
    bool has_signatures;
    /* NULL in a build that has no XNNPACK, or that keeps it to itself and applies it unasked. */
    xnnpack_options (*xnnpack_defaults)(void);
    TfLiteDelegate *(*xnnpack_create)(const xnnpack_options *options);
    void (*xnnpack_delete)(TfLiteDelegate *delegate);
} functions;

typedef struct classic_model {
    void *source, *interpreter;
    void *runner; /* Of the chosen signature, or NULL. */
    TfLiteDelegate *xnnpack;
    char report[512]; /* What the library has said since the last failure. */
} classic_model;

static deputy_status open_library(litert *library)
{
#define SYMBOL(result, name, ...) {"TfLite" #name, offsetof(functions, name)},
    static const litert_symbol symbols[] = {CLASSIC_FUNCTIONS(SYMBOL)};
    static const litert_symbol more[] = {SIGNATURE_FUNCTIONS(SYMBOL)};
    functions *f = library->state = calloc(1, sizeof *f);
    if (!f)
        return litert_fail_memory(library);
    deputy_status status =
        litert_find_symbols(library, symbols, sizeof symbols / sizeof *symbols, f);
    if (status != DEPUTY_OK)
        return status;
    f->has_signatures =
        litert_find_symbols(library, more, sizeof more / sizeof *more, f) == DEPUTY_OK;
    f->xnnpack_defaults = dlsym(library->handle, "TfLiteXNNPackDelegateOptionsDefault");
    f->xnnpack_create = dlsym(library->handle, "TfLiteXNNPackDelegateCreate");
    f->xnnpack_delete = dlsym(library->handle, "TfLiteXNNPackDelegateDelete");
    const char *version = f->Version();
    if (strncmp(version, "2.", 2) != 0 || strtol(version + 2, NULL, 10) < OLDEST_MINOR_VERSION)
        return litert_fail(library, DEPUTY_UNAVAILABLE, "it is version %s", version);
    snprintf(library->version, sizeof library->version, "TensorFlow Lite %s", version);
    return DEPUTY_OK;
}

static void close_library(litert *library)
{
    free(library->state);
}

DEPUTY_PRINTF(2, 0) static void note(void *user, const char *format, va_list arguments)
{
    classic_model *m = user;
    size_t used = strlen(m->report);
    if (used > 0 && used + 1 < sizeof m->report)
        m->report[used++] = ' ';
    vsnprintf(m->report + used, sizeof m->report - used, format, arguments);
    for (char *c = strchr(m->report, '\n'); c; c = strchr(c, '\n'))
        *c = ' ';
}

static deputy_status fail_with_report(const litert_model *model, deputy_status status,
                                      const char *what)
{
    classic_model *m = model->state;
    model->library->core->fail(status, "LiteRT could not %s%s%s", what, *m->report ? ": " : "",
                               m->report);
    *m->report = '\0';
    return status;
}

/* The library does not say which subgraph a signature runs, but that one holds its tensors. */
static int locate(const litert_probe *probe, const TfLiteTensor *tensor, int *out_subgraph)
{
    for (int s = 0; s < probe->subgraph_count; s++) {
        const TfLiteContext *context = probe->subgraphs[s];
        size_t index =
            context ? ((uintptr_t)tensor - (uintptr_t)context->tensors) / sizeof *tensor : 0;
        if (context && index < context->tensors_size) {
            *out_subgraph = s;
            return (int)index;
        }
    }
    return -1;
}

static deputy_status list_signature(litert_model *model, const char *name, void *runner)
{
    const functions *f = model->library->state;
    size_t inputs = f->SignatureRunnerGetInputCount(runner);
    size_t outputs = f->SignatureRunnerGetOutputCount(runner);
    litert_signature *s = NULL;
    deputy_status status = litert_add_signature(model, name, inputs, outputs, &s);
    for (size_t p = 0; s && p < inputs + outputs; p++) {
        litert_named_port *port = &s->ports[p];
        port->name = p < inputs ? f->SignatureRunnerGetInputName(runner, (int32_t)p)
                                : f->SignatureRunnerGetOutputName(runner, (int32_t)(p - inputs));
        const TfLiteTensor *tensor = p < inputs
                                         ? f->SignatureRunnerGetInputTensor(runner, port->name)
                                         : f->SignatureRunnerGetOutputTensor(runner, port->name);
        port->tensor = locate(&model->probe, tensor, &s->subgraph);
    }
    return status;
}

static deputy_status find_signature(litert_model *model)
{
    const functions *f = model->library->state;
    classic_model *m = model->state;
    if (model->settings.signature && !f->has_signatures)
        return litert_fail(model->library, DEPUTY_UNSUPPORTED,
                           "this build of LiteRT's library cannot run signatures");
    bool lists = model->settings.lists_signatures && f->has_signatures;
    for (int32_t i = 0; lists && i < f->InterpreterGetSignatureCount(m->interpreter); i++) {
        const char *name = f->InterpreterGetSignatureKey(m->interpreter, i);
        void *runner = f->InterpreterGetSignatureRunner(m->interpreter, name);
        deputy_status status = runner ? list_signature(model, name, runner) : DEPUTY_OK;
        if (!m->runner && model->settings.signature && strcmp(name, model->settings.signature) == 0)
            m->runner = runner;
        else if (runner)
            f->SignatureRunnerDelete(runner);
        if (status != DEPUTY_OK)
            return status;
    }
    return litert_choose_signature(model);
}

static deputy_status find_ports(litert_model *model)
{
    const functions *f = model->library->state;
    const classic_model *m = model->state;
    deputy_status status = find_signature(model);
    if (status != DEPUTY_OK || model->chosen)
        return status;
    status = litert_create_ports(model, f->InterpreterGetInputTensorCount(m->interpreter),
                                 f->InterpreterGetOutputTensorCount(m->interpreter));
    for (uint32_t i = 0; i < model->input_count; i++)
        model->ports[i] = f->InterpreterInputTensorIndices(m->interpreter)[i];
    for (uint32_t o = 0; o < model->output_count; o++)
        model->ports[model->input_count + o] = f->InterpreterOutputTensorIndices(m->interpreter)[o];
    return status;
}

static TfLiteDelegate *create_xnnpack(const functions *f, const litert_settings *settings)
{
    if (settings->kernels != LITERT_XNNPACK || !f->xnnpack_defaults || !f->xnnpack_create ||
        !f->xnnpack_delete)
        return NULL;
    xnnpack_options options = f->xnnpack_defaults();
    options.threads = settings->threads;
    bool is_held = greeting_hold();
    TfLiteDelegate *created = f->xnnpack_create(&options);
    greeting_drop(is_held);
    return created;
}

static deputy_status load(litert_model *model, const void *bytes, size_t size)
{
    const functions *f = model->library->state;
    classic_model *m = model->state = calloc(1, sizeof *m);
    if (!m)
        return litert_fail_memory(model->library);
    m->source = f->ModelCreateWithErrorReporter(bytes, size, note, m);
    if (!m->source)
        return fail_with_report(model, DEPUTY_INVALID,
                                "read the model, which is damaged or cut short");
    void *options = f->InterpreterOptionsCreate();
    if (!options)
        return litert_fail_memory(model->library);
    f->InterpreterOptionsSetNumThreads(options, model->settings.threads);
    f->InterpreterOptionsSetErrorReporter(options, note, m);
    f->InterpreterOptionsAddDelegate(options, &model->probe.delegate);
    m->xnnpack = create_xnnpack(f, &model->settings);
    if (m->xnnpack)
        f->InterpreterOptionsAddDelegate(options, m->xnnpack);
    m->interpreter = f->InterpreterCreate(m->source, options);
    f->InterpreterOptionsDelete(options);
    if (m->interpreter)
        return find_ports(model);
    return model->probe.context ? fail_with_report(model, DEPUTY_FAILED, "apply the delegate")
                                : fail_with_report(model, DEPUTY_UNSUPPORTED, "build the model");
}

static void unload(litert_model *model)
{
    const functions *f = model->library->state;
    classic_model *m = model->state;
    if (m->runner)
        f->SignatureRunnerDelete(m->runner);
    if (m->interpreter)
        f->InterpreterDelete(m->interpreter);
    if (m->xnnpack)
        f->xnnpack_delete(m->xnnpack);
    if (m->source)
        f->ModelDelete(m->source);
    free(m);
}

static deputy_status resize(litert_model *model, uint32_t input, const int *dims, int rank)
{
    const functions *f = model->library->state;
    const classic_model *m = model->state;
    TfLiteStatus result =
        m->runner ? f->SignatureRunnerResizeInputTensor(m->runner, model->chosen->ports[input].name,
                                                        dims, rank)
                  : f->InterpreterResizeInputTensor(m->interpreter, (int32_t)input, dims, rank);
    if (result != TFLITE_OK)
        return fail_with_report(model, DEPUTY_FAILED, "resize an input");
    return DEPUTY_OK;
}

static deputy_status allocate(litert_model *model)
{
    const functions *f = model->library->state;
    const classic_model *m = model->state;
    TfLiteStatus result = m->runner ? f->SignatureRunnerAllocateTensors(m->runner)
                                    : f->InterpreterAllocateTensors(m->interpreter);
    if (result != TFLITE_OK)
        return fail_with_report(model, DEPUTY_FAILED, "prepare the model");
    return DEPUTY_OK;
}

static deputy_status invoke(litert_model *model, const deputy_call *call)
{
    const functions *f = model->library->state;
    const classic_model *m = model->state;
    for (uint32_t i = 0; i < model->input_count; i++) {
        TfLiteTensor *tensor = litert_port(model, i);
        if (tensor->bytes > 0 && tensor->data && tensor->allocation_type != TFLITE_CONSTANT)
            memcpy(tensor->data, call->inputs[i].data, tensor->bytes);
    }
    TfLiteStatus result =
        m->runner ? f->SignatureRunnerInvoke(m->runner) : f->InterpreterInvoke(m->interpreter);
    if (result != TFLITE_OK)
        return fail_with_report(model, DEPUTY_FAILED, "run the model");
    return DEPUTY_OK;
}

const litert_api litert_classic_api = {
    .symbol = "TfLiteInterpreterCreate",
    .open = open_library,
    .close = close_library,
    .load = load,
    .unload = unload,
    .resize = resize,
    .allocate = allocate,
    .invoke = invoke,
};
