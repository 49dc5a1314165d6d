#include "device.h"

#include <private/processor.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PRECISION "INFERENCE_PRECISION_HINT"
#define THREADS "INFERENCE_NUM_THREADS"
#define PASSES                                                                                     \
    "\"padding folded into convolutions\", \"one-hot product as a table\", \"HardSwish fused\""
#define UNSIGNED_PASS ", \"uint8 activations\""
/* The NPU's compiler refuses SAME where a stride is longer than the kernel. */
#define NPU_PASS ", \"SAME as VALID\""

/* The lists end with an empty entry. */
typedef struct family {
    const char *name;
    deputy_device_kind kind;
    /* Without one of these there is no device, which is far quicker to learn than by loading it. */
    const char *nodes[3];
    const char *driver_version, *memory_bytes; /* The properties that give them. */
    uint32_t mode_flags;
    ov_property_t always[5];
    ov_property_t for_float[4]; /* Empty if the device has no such mode. */
    ov_property_t remedies[3];  /* Tried in turn, for a slice that does not compile. */
} family;

static const family families[] = {
    {
        .name = "CPU",
        .kind = DEPUTY_DEVICE_CPU,
        .mode_flags = DEPUTY_MODE_FINDS_SHAPES,
        /* Pinned threads would fight the application for the first cores. Without hyper-threading
         * OpenVINO takes fewer threads than it is asked to. It keeps what it prepares for each
         * new shape, which with its default room comes to gigabytes for a speech model. */
        .always = {{"NUM_STREAMS", "1"},
                   {"ENABLE_CPU_PINNING", "NO"},
                   {"ENABLE_HYPER_THREADING", "YES"},
                   {"CPU_RUNTIME_CACHE_CAPACITY", "256"}},
        .for_float = {{PRECISION, "f32"},
                      {"LP_TRANSFORMS_MODE", "NO"},
                      {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"}},
        /* Its fuser of element-wise ops can run out of registers, as on QDQ models at 1 thread.
         * And beside bf16 it has no kernel for some int8 convolutions. */
        .remedies = {{"SNIPPETS_MODE", "DISABLE"}, {PRECISION, "f32"}},
    },
    {
        .name = "GPU",
        .kind = DEPUTY_DEVICE_GPU,
        .mode_flags = DEPUTY_MODE_FINDS_SHAPES,
        .nodes = {"/dev/dri", "/dev/dxg"},
        .driver_version = "GPU_DRIVER_VERSION",
        .memory_bytes = "GPU_DEVICE_TOTAL_MEM_SIZE",
        .always = {{"PERFORMANCE_HINT", "LATENCY"}, {"ENABLE_CPU_PINNING", "NO"}},
        .for_float = {{PRECISION, "f32"}, {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"}},
    },
    {
        .name = "NPU",
        .kind = DEPUTY_DEVICE_NPU,
        .nodes = {"/dev/accel"},
        .driver_version = "NPU_DRIVER_VERSION",
        .memory_bytes = "NPU_DEVICE_TOTAL_MEM_SIZE",
        .always = {{"PERFORMANCE_HINT", "LATENCY"}},
    },
};

static bool copy_in_capitals(const char *text, char *out, size_t size)
{
    if ((size_t)snprintf(out, size, "%s", text) >= size)
        return false;
    for (; *out; out++)
        *out = (char)toupper((unsigned char)*out);
    return true;
}

/* AUTO and HETERO are left out on purpose: they would fall back where Deputy cannot see it. */
static deputy_status choose_family(device *d, const deputy_open_arguments *arguments)
{
    const char *argument = *arguments->argument ? arguments->argument : "CPU";
    bool fits = copy_in_capitals(argument, d->name, sizeof d->name);
    for (size_t i = 0; fits && i < COUNT_OF(families); i++)
        if (strncmp(d->name, families[i].name, 3) == 0 && (!d->name[3] || d->name[3] == '.'))
            d->family = &families[i];
    if (!d->family) {
        arguments->core->fail(
            DEPUTY_INVALID, "OpenVINO has no device \"%s\": use CPU, GPU, GPU.1 or NPU", argument);
        return DEPUTY_INVALID;
    }
    const char *const *node = d->family->nodes;
    while (*node && access(*node, F_OK) != 0)
        node++;
    if (!*node && node != d->family->nodes)
        return arguments->core->fail(DEPUTY_UNAVAILABLE, "there is no Intel %s here: %s is missing",
                                     d->family->name, d->family->nodes[0]);
    return DEPUTY_OK;
}

static deputy_status read_property(const device *d, int mode, const char *key, char *out,
                                   size_t size)
{
    char *value = NULL;
    TRY(library_check(&d->ov, d->ov.core_get_property(d->cores[mode], d->name, key, &value),
                      DEPUTY_UNAVAILABLE, "use the device"));
    snprintf(out, size, "%s", value);
    d->ov.free(value);
    return DEPUTY_OK;
}

static deputy_status set_property(const device *d, int mode, ov_property_t property)
{
    char verb[256];
    snprintf(verb, sizeof verb, "set %s to \"%s\"", property.key, (const char *)property.value);
    return library_check(&d->ov, d->ov.core_set_properties(d->cores[mode], d->name, 1, &property),
                         DEPUTY_INVALID, verb);
}

static deputy_status set_properties(const device *d, int mode, const ov_property_t *list)
{
    for (; list->key; list++)
        TRY(set_property(d, mode, *list));
    return DEPUTY_OK;
}

static deputy_status set_user_properties(device *d, int mode,
                                         const deputy_open_arguments *arguments)
{
    for (uint32_t i = 0; i < arguments->option_count; i++) {
        const deputy_option *option = &arguments->options[i];
        char key[128];
        if (!copy_in_capitals(option->key, key, sizeof key))
            return d->ov.core->fail(DEPUTY_INVALID, "OpenVINO has no property %s", option->key);
        /* The C API would read that property's value as a pair of function pointers. */
        if (strcmp(key, "CACHE_ENCRYPTION_CALLBACKS") == 0)
            return d->ov.core->fail(DEPUTY_INVALID, "%s cannot be given as text", key);
        d->threads_given |= strcmp(key, THREADS) == 0;
        if (strcmp(key, "LIBRARY") != 0)
            TRY(set_property(d, mode, (ov_property_t){key, option->value}));
    }
    return DEPUTY_OK;
}

static deputy_status open_mode(device *d, int mode, const deputy_open_arguments *arguments)
{
    char *precision = d->precisions[mode];
    TRY(library_check(&d->ov, d->ov.core_create(&d->cores[mode]), DEPUTY_UNAVAILABLE, "start"));
    /* Loads the device's plug-in. Until then a core takes any property without a look. */
    TRY(read_property(d, mode, PRECISION, precision, sizeof d->precisions[mode]));
    TRY(set_properties(d, mode, d->family->always));
    TRY(set_user_properties(d, mode, arguments));
    if (mode == MODE_FLOAT)
        TRY(set_properties(d, mode, d->family->for_float));
    return read_property(d, mode, PRECISION, precision, sizeof d->precisions[mode]);
}

static bool is_from_year(const openvino_library *ov, long year)
{
    ov_version_t version;
    if (ov->get_openvino_version(&version) != OK)
        return false;
    bool is_recent = strtol(version.buildNumber, NULL, 10) >= year;
    ov->version_free(&version);
    return is_recent;
}

static deputy_status open_modes(device *d, const deputy_open_arguments *arguments)
{
    const char *library = NULL;
    for (uint32_t i = 0; i < arguments->option_count; i++)
        if (strcasecmp(arguments->options[i].key, "library") == 0)
            library = arguments->options[i].value;
    TRY(choose_family(d, arguments));
    TRY(library_open(arguments->core, library, &d->ov));
    d->in_worker = arguments->in_worker;
    d->reads_addresses = is_from_year(&d->ov, 2026);
    d->mode_count = d->family->for_float[0].key ? MODE_COUNT : 1;
    for (int mode = 0; mode < d->mode_count; mode++)
        TRY(open_mode(d, mode, arguments));
    char name[128]; /* A plug-in loads even when its device is absent, but then it has no name. */
    return read_property(d, MODE_NATIVE, "FULL_DEVICE_NAME", name, sizeof name);
}

deputy_status device_open(const deputy_open_arguments *arguments, void **out_device)
{
    device *d = calloc(1, sizeof *d);
    if (!d)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    deputy_status status = open_modes(d, arguments);
    if (status == DEPUTY_OK)
        *out_device = d;
    else
        device_close(d);
    return status;
}

void device_close(void *opened)
{
    device *d = opened;
    for (int mode = 0; mode < MODE_COUNT; mode++)
        if (d->cores[mode])
            d->ov.core_free(d->cores[mode]);
    free(d);
}

static deputy_precision declared_precision(const char *name)
{
    if (strcmp(name, "f32") == 0)
        return DEPUTY_PRECISION_FLOAT32;
    return strcmp(name, "i8") == 0 ? DEPUTY_PRECISION_INT8 : DEPUTY_PRECISION_FLOAT16;
}

static deputy_status describe_version(const device *d, deputy_capabilities *out)
{
    char driver[48];
    if (!d->family->driver_version ||
        read_property(d, MODE_NATIVE, d->family->driver_version, driver, sizeof driver))
        driver[0] = '\0';
    ov_version_t version;
    TRY(library_check(&d->ov, d->ov.get_openvino_version(&version), DEPUTY_FAILED,
                      "tell its version"));
    snprintf(out->version, sizeof out->version, "OpenVINO %s%s%s", version.buildNumber,
             *driver ? ", driver " : "", driver);
    d->ov.version_free(&version);
    return DEPUTY_OK;
}

deputy_status device_capabilities(void *opened, deputy_capabilities *out)
{
    const device *d = opened;
    TRY(read_property(d, MODE_NATIVE, "FULL_DEVICE_NAME", out->device, sizeof out->device));
    size_t length = strlen(out->device);
    if (d->family->kind == DEPUTY_DEVICE_CPU && processor_lacks_vnni())
        snprintf(out->device + length, sizeof out->device - length, " (no VNNI)");
    TRY(describe_version(d, out));
    char memory[32];
    if (d->family->memory_bytes &&
        read_property(d, MODE_NATIVE, d->family->memory_bytes, memory, sizeof memory) == DEPUTY_OK)
        out->memory_bytes = strtoull(memory, NULL, 10);
    out->device_kind = d->family->kind;
    out->timing = DEPUTY_TIMING_MEASURED;
    out->features = DEPUTY_RUNS | DEPUTY_SAVES | DEPUTY_NODE_TIMES;
    out->formats = 1 << DEPUTY_TFLITE | 1 << DEPUTY_ONNX;
    for (int type = 0; type < 64; type++)
        out->types |= (uint64_t)(library_type(type) != DYNAMIC) << type;
    out->alignment = 64;

    out->mode_count = d->mode_count;
    for (int mode = 0; mode < d->mode_count; mode++) {
        out->modes[mode].precision = declared_precision(d->precisions[mode]);
        out->modes[mode].flags = d->family->mode_flags;
    }
    if (d->mode_count > MODE_FLOAT) {
        strcpy(out->modes[MODE_FLOAT].name, "float"); // NOLINT(*.strcpy): a literal that fits.
        /* Not so where the native mode is f16 or bf16, as on Arm, newer x86 and a GPU. */
        if (strcmp(d->precisions[MODE_NATIVE], d->precisions[MODE_FLOAT]) == 0)
            out->modes[MODE_FLOAT].flags |= DEPUTY_MODE_QUANTIZED_ONLY;
    }
    /* Unsigned activations are for the int8 kernels, and gain nothing on x86 without VNNI. */
    bool saturates = d->family->kind == DEPUTY_DEVICE_CPU && processor_lacks_vnni();
    bool prefers_unsigned = d->family->kind == DEPUTY_DEVICE_CPU && !saturates;
    const char *last_pass = d->family->kind == DEPUTY_DEVICE_NPU ? NPU_PASS
                            : prefers_unsigned                   ? UNSIGNED_PASS
                                                                 : "";
    snprintf(out->extension, sizeof out->extension,
             "{\"native_precision\": \"%s\", \"recipes\": [{\"mode\": \"\", \"passes\": [" PASSES
             "%s]}, "
             "{\"mode\": \"float\", \"passes\": [" PASSES "]}], "
             "\"int8\": {\"activations\": \"uint8\", \"float_results\": true%s}}",
             d->precisions[MODE_NATIVE], last_pass,
             saturates ? ", \"weight_bits\": 7, \"gain\": 1.4" : "");
    return DEPUTY_OK;
}

static deputy_status set_threads(const device *d, const deputy_slice *slice)
{
    if (d->family->kind != DEPUTY_DEVICE_CPU || d->threads_given)
        return DEPUTY_OK;
    char threads[16];
    snprintf(threads, sizeof threads, "%d", slice->threads > 1 ? slice->threads : 1);
    return set_property(d, slice->mode, (ov_property_t){THREADS, threads});
}

/* Frees a model that came out in another precision than its mode declares. Not all devices tell. */
static deputy_status check_precision(const device *d, int mode, ov_compiled_model_t *model)
{
    char *got = NULL;
    if (d->ov.compiled_model_get_property(model, PRECISION, &got) != OK)
        return DEPUTY_OK;
    deputy_status status = DEPUTY_OK;
    if (strcmp(got, d->precisions[mode]) != 0 && strcmp(got, "f32") != 0) {
        status = d->ov.core->fail(DEPUTY_FAILED, "OpenVINO chose %s arithmetic instead of %s", got,
                                  d->precisions[mode]);
        d->ov.compiled_model_free(model);
    }
    d->ov.free(got);
    return status;
}

/* The constant that a node's weights are, or are converted from; else NULL. */
static const deputy_tensor *stored_weights(const device *d, const deputy_graph *g,
                                           const deputy_node *node)
{
    int32_t input = d->ov.core->describe(g, node).weights;
    int32_t t = input == DEPUTY_NO_INPUT ? DEPUTY_NO_TENSOR : node->inputs[input];
    while (t != DEPUTY_NO_TENSOR && !g->tensors[t].data && node-- > g->nodes)
        if (node->input_count && node->output_count == 1 && node->outputs[0] == t)
            t = node->inputs[0];
    return t != DEPUTY_NO_TENSOR && g->tensors[t].data ? &g->tensors[t] : NULL;
}

/* The layers that a quantiser has left in float are those that cannot bear 8 bits, and bf16 has no
 * more than that. */
static bool needs_f32(const device *d, const deputy_slice *slice)
{
    const deputy_graph *g = slice->graph;
    bool has_int8 = false, has_float = false;
    if (strcmp(d->precisions[slice->mode], "bf16") != 0)
        return false;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->node_count; node++) {
        deputy_op_kind kind = d->ov.core->describe(g, node).kind;
        const deputy_tensor *weights =
            kind >= DEPUTY_OP_CONV && kind <= DEPUTY_OP_DENSE ? stored_weights(d, g, node) : NULL;
        has_int8 |= weights && (weights->type == DEPUTY_INT8 || weights->type == DEPUTY_UINT8);
        has_float |=
            weights && (weights->type == DEPUTY_FLOAT32 || weights->type == DEPUTY_FLOAT16);
    }
    return has_int8 && has_float;
}

deputy_status device_compile(const device *d, const deputy_slice *slice, const ov_model_t *source,
                             bool profiled, ov_compiled_model_t **out)
{
    const ov_core_t *core = d->cores[slice->mode];
    ov_property_t more[3] = {{"PERF_COUNT", profiled ? "YES" : "NO"}, {PRECISION, "f32"}};
    size_t count = needs_f32(d, slice) ? 2 : 1;
    TRY(set_threads(d, slice));
    ov_status_e result = d->ov.core_compile_model_props(core, source, d->name, count, more, out);
    for (const ov_property_t *remedy = d->family->remedies; result != OK && remedy->key; remedy++) {
        more[count] = *remedy;
        result = d->ov.core_compile_model_props(core, source, d->name, count + 1, more, out);
    }
    TRY(library_check(&d->ov, result, DEPUTY_FAILED, "compile it"));
    return check_precision(d, slice->mode, *out);
}

static deputy_status import_blob(const device *d, int mode, const void *blob, size_t bytes,
                                 ov_compiled_model_t **out)
{
    ov_status_e result = d->ov.core_import_model(d->cores[mode], blob, bytes, d->name, out);
    TRY(library_check(&d->ov, result, DEPUTY_FAILED, "import the slice"));
    return check_precision(d, mode, *out);
}

deputy_status device_import(const device *d, const deputy_slice *slice, const void *blob,
                            size_t bytes, ov_compiled_model_t **out)
{
    int mode = slice->mode;
    TRY(set_threads(d, slice));
    deputy_status status =
        needs_f32(d, slice) ? DEPUTY_FAILED : import_blob(d, mode, blob, bytes, out);
    if (status == DEPUTY_OK || strcmp(d->precisions[mode], "bf16") != 0)
        return status;
    /* A blob does not record that it compiled only in f32. */
    TRY(set_property(d, mode, (ov_property_t){PRECISION, "f32"}));
    status = import_blob(d, mode, blob, bytes, out);
    deputy_status restored = set_property(d, mode, (ov_property_t){PRECISION, "bf16"});
    if (status == DEPUTY_OK && restored != DEPUTY_OK)
        d->ov.compiled_model_free(*out);
    return status == DEPUTY_OK ? restored : status;
}
