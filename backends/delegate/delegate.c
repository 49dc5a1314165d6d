/* delegate:LIBRARY: any vendor's classic TFLite delegate, hosted in LiteRT. Each slice gets an
 * instance of its own, since many delegates keep one model's state in theirs. */
#include "litert/slice.h"

#include <private/macros.h>
#include <private/placeholders.h>
#include <private/warm_up.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct vendor {
    const deputy_core *core;
    litert *library;
    tflite_plugin_create *create;
    tflite_plugin_destroy *destroy;
    char name[128]; /* The library's file name. */
    size_t option_count;
    char **keys, **values;
    /* A library may close its device with its last delegate, and lose it or reset it to reopen. */
    struct instance *first;
} vendor;

/* A delegate, and the options that it was made with, which it may go on reading. */
typedef struct instance {
    TfLiteDelegate *delegate;
    char *values[];
} instance;

typedef struct compiled_slice {
    const vendor *vendor;
    instance *instance;
    void *slice;
} compiled_slice;

/* The vendor's callback has no argument of ours. */
static _Thread_local char complaint[256];

static void note_complaint(const char *message)
{
    snprintf(complaint, sizeof complaint, ": %s", message ? message : "");
}

static void destroy_instance(const vendor *v, instance *in)
{
    if (in && in->delegate)
        v->destroy(in->delegate);
    for (size_t i = 0; in && i < v->option_count; i++)
        free(in->values[i]);
    free(in);
}

/* The caller destroys the instance even if this fails. */
static deputy_status create_instance(const vendor *v, const deputy_slice *slice,
                                     deputy_status failure, instance **out)
{
    instance *in = *out = calloc(1, sizeof *in + (v->option_count + 1) * sizeof *in->values);
    bool is_filled = in != NULL;
    for (size_t i = 0; is_filled && i < v->option_count; i++)
        is_filled = (in->values[i] = placeholders_fill(v->core, v->values[i], slice)) != NULL;
    if (!is_filled) {
        v->core->fail(DEPUTY_NO_MEMORY, "out of memory");
        return DEPUTY_NO_MEMORY;
    }
    snprintf(complaint, sizeof complaint, "; check its options, and that the device is attached");
    in->delegate = v->create(v->keys, in->values, v->option_count, note_complaint);
    return in->delegate ? DEPUTY_OK
                        : v->core->fail(failure, "%s made no delegate%s", v->name, complaint);
}

/* These keys are a convention among delegates, none of which looks at the weights before it takes
 * a model from its cache. So they get the slice's key even without a preset that says so. */
static char *copy_value(const deputy_option *option)
{
    bool names_cache =
        strcmp(option->key, "cache_file_path") == 0 || strcmp(option->key, "model_token") == 0;
    const char *suffix = names_cache ? placeholders_key_suffix(option->value) : "";
    char *copy = NULL;
    return asprintf(&copy, "%s%s", option->value, suffix) < 0 ? NULL : copy;
}

static deputy_status copy_options(vendor *v, const deputy_open_arguments *arguments)
{
    v->keys = calloc(arguments->option_count + 1, sizeof *v->keys);
    v->values = calloc(arguments->option_count + 1, sizeof *v->values);
    bool copied = v->keys && v->values;
    for (; copied && v->option_count < arguments->option_count; v->option_count++) {
        v->keys[v->option_count] = strdup(arguments->options[v->option_count].key);
        v->values[v->option_count] = copy_value(&arguments->options[v->option_count]);
        copied = v->keys[v->option_count] && v->values[v->option_count];
    }
    return copied ? DEPUTY_OK : v->core->fail(DEPUTY_NO_MEMORY, "out of memory");
}

static deputy_status load_vendor(vendor *v, const char *path)
{
    if (!*path)
        return v->core->fail(DEPUTY_INVALID,
                             "name the vendor's library, as in delegate:libvx_delegate.so");
    const char *slash = strrchr(path, '/');
    snprintf(v->name, sizeof v->name, "%s", slash ? slash + 1 : path);
    void *handle = NULL;
    deputy_status status = v->core->open_library(
        path, NULL, NULL, "install the vendor's runtime, or give the library's full path", &handle);
    if (status != DEPUTY_OK)
        return status;
    v->create = (tflite_plugin_create *)dlsym(handle, "tflite_plugin_create_delegate");
    v->destroy = (tflite_plugin_destroy *)dlsym(handle, "tflite_plugin_destroy_delegate");
    if (!v->create || !v->destroy)
        return v->core->fail(DEPUTY_UNAVAILABLE,
                             "%s is not an external TFLite delegate: it does not export "
                             "tflite_plugin_create_delegate and tflite_plugin_destroy_delegate",
                             path);
    if (dlsym(handle, "deputy_delegate_session"))
        return v->core->fail(DEPUTY_INVALID, "%s is Deputy itself; name a vendor's delegate", path);
    return create_instance(v, &(deputy_slice){0}, DEPUTY_UNAVAILABLE, &v->first);
}

static void delegate_close(void *backend)
{
    vendor *v = backend;
    destroy_instance(v, v->first);
    litert_close(v->library);
    for (size_t i = 0; i < v->option_count; i++) {
        free(v->keys[i]);
        free(v->values[i]);
    }
    free(v->keys);
    free(v->values);
    free(v);
}

static deputy_status delegate_open(const deputy_open_arguments *arguments, void **out_backend)
{
    vendor *v = calloc(1, sizeof *v);
    if (!v)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    v->core = arguments->core;
    deputy_status status = copy_options(v, arguments);
    if (status == DEPUTY_OK)
        status = load_vendor(v, arguments->argument);
    if (status == DEPUTY_OK)
        status = litert_open(v->core, arguments->litert_library, &v->library);
    if (status == DEPUTY_OK)
        *out_backend = v;
    else
        delegate_close(v);
    return status;
}

static deputy_status delegate_capabilities(void *backend, deputy_capabilities *out)
{
    const vendor *v = backend;
    *out = (deputy_capabilities){
        .device_kind = DEPUTY_DEVICE_NPU,
        .features = DEPUTY_RUNS,
        .formats = 1U << DEPUTY_TFLITE,
        .types = LITERT_TYPES,
        .alignment = 64,
        .mode_count = 1,
        /* A delegate does not say, and most devices compute floats in half precision. */
        .modes = {{"", DEPUTY_PRECISION_FLOAT16, 0}},
    };
    char stamp[64];
    litert_stamp_library((const void *)v->create, stamp, sizeof stamp);
    snprintf(out->device, sizeof out->device, "%s", v->name);
    snprintf(out->version, sizeof out->version, "a delegate %s, in %s", stamp,
             litert_version(v->library));
    return DEPUTY_OK;
}

static deputy_status delegate_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    const vendor *v = backend;
    instance *in = NULL;
    deputy_status status = create_instance(v, slice, DEPUTY_FAILED, &in);
    if (status == DEPUTY_OK) {
        const litert_settings settings = {
            .threads = slice->threads, .kernels = LITERT_BUILTIN, .delegate = in->delegate};
        status = litert_accept(v->library, slice->graph, &settings, v->name, out);
    }
    destroy_instance(v, in);
    return status;
}

static void delegate_release(void *compiled)
{
    compiled_slice *c = compiled;
    litert_slice_release(c->slice);
    destroy_instance(c->vendor, c->instance);
    free(c);
}

static deputy_status prepare_slice(compiled_slice *c, const deputy_slice *slice, const void *blob,
                                   size_t bytes)
{
    const vendor *v = c->vendor;
    TRY(create_instance(v, slice, DEPUTY_FAILED, &c->instance));
    const litert_settings settings = {
        .threads = slice->threads, .kernels = LITERT_BUILTIN, .delegate = c->instance->delegate};
    TRY(blob ? litert_compile_file(v->library, slice->graph, blob, bytes, &settings, &c->slice)
             : litert_compile(v->library, slice->graph, &settings, &c->slice));
    return warm_up_result(v->core, slice->graph, litert_slice_warm_up(c->slice));
}

/* A blob is a .tflite file that a vendor's compiler has made of the slice. This backend saves none:
 * those that build on it do. */
static deputy_status delegate_load(void *backend, const deputy_slice *slice, const void *blob,
                                   size_t bytes, void **out_compiled)
{
    const vendor *v = backend;
    compiled_slice *c = calloc(1, sizeof *c);
    if (!c)
        return v->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    c->vendor = v;
    deputy_status status = prepare_slice(c, slice, blob, bytes);
    if (status == DEPUTY_OK)
        *out_compiled = c;
    else
        delegate_release(c);
    return status;
}

static deputy_status delegate_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    return delegate_load(backend, slice, NULL, 0, out_compiled);
}

static deputy_status delegate_run(void *compiled, deputy_call *call)
{
    const compiled_slice *c = compiled;
    return litert_slice_run(c->slice, call);
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "delegate",
        .summary = "Any vendor's classic TFLite delegate: delegate:LIBRARY",
        .open = delegate_open,
        .close = delegate_close,
        .capabilities = delegate_capabilities,
        .accept = delegate_accept,
        .compile = delegate_compile,
        .run = delegate_run,
        .release = delegate_release,
        .load = delegate_load,
    };
    return &table;
}
